"""Asks policies, compiled or written in Python, and checks what they answer."""

from copy import deepcopy
from operator import index

from koil._core.plugin import overrides

cimport cython

from koil._core.buffers cimport NOBODY
from koil._core.policy cimport NO_HEIR, CompiledPolicy
from koil._core.python_view cimport BufferView


@cython.final
cdef class Evictor:
    def __init__(self, policy, Candidates candidates):
        self.candidates = candidates
        self.set_policies([deepcopy(policy), deepcopy(policy)])  # they may keep state

    def set_policies(self, policies):
        negative, positive = policies
        self.negative_policy = as_compiled(negative)
        self.positive_policy = as_compiled(positive)
        self.policies = negative, positive

    cdef void* policy(self) noexcept nogil:
        if self.candidates.buffers.newcomer_side:
            return <void*> self.positive_policy
        return <void*> self.negative_policy

    cdef Py_ssize_t choose_leaver(self) except -1 nogil:
        cdef int side = self.candidates.buffers.newcomer_side
        if not self.candidates.buffers.is_full(side):
            return NOBODY
        self.candidates.gather()
        self.view.size = self.candidates.n - 1
        self.view.n_seen = self.candidates.buffers.n_seen[side] + 1
        self.view._candidates = <void*> self.candidates
        self.leaver = (<CompiledPolicy> self.policy()).choose_leaver(&self.view)
        if not 0 <= self.leaver < self.candidates.n:
            self.refuse("evict", self.leaver)
        return self.candidates.slots[self.leaver]

    cdef Py_ssize_t choose_heir(self) except -1 nogil:
        cdef Py_ssize_t heir = (<CompiledPolicy> self.policy()).choose_heir(
            &self.view, self.leaver
        )
        if heir == NO_HEIR:
            return NOBODY
        if not 0 <= heir < self.candidates.n or heir == self.leaver:
            self.refuse("heir", heir)
        return self.candidates.slots[heir]

    cdef int refuse(self, const char* what, Py_ssize_t answer) except -1 with gil:
        policy = self.policies[self.candidates.buffers.newcomer_side]
        raise bad_answer(policy, what.decode(), answer, self.candidates.n - 1)


cdef object bad_answer(policy, method, answer, size):
    allowed = f"an integer from 0 to {size}"
    if method == "heir":
        allowed = f"None or {allowed} other than the leaver"
    return ValueError(
        f"The policy's {type(policy).__name__}.{method} must return {allowed}, "
        f"not {answer!r}."
    )


cdef CompiledPolicy as_compiled(CompiledPolicy policy):
    policy.prepare()
    if any([overrides(policy, CompiledPolicy, name) for name in ("evict", "heir")]):
        return PythonPolicy(policy)
    return policy


@cython.final
cdef class PythonPolicy(CompiledPolicy):
    """Takes the GIL for the decisions that a policy makes in Python."""

    cdef CompiledPolicy policy
    cdef bint heir_in_python

    def __init__(self, CompiledPolicy policy):
        self.policy = policy
        self.heir_in_python = overrides(policy, CompiledPolicy, "heir")

    cdef Py_ssize_t choose_leaver(self, const View* view) except -1 nogil:
        with gil:
            return self.ask("evict", view, ())

    cdef Py_ssize_t choose_heir(
        self, const View* view, Py_ssize_t leaver
    ) except -1 nogil:
        if not self.heir_in_python:
            return self.policy.choose_heir(view, leaver)
        with gil:
            return self.ask("heir", view, (leaver,))

    cdef Py_ssize_t ask(self, str method, const View* view, tuple arguments) except -1:
        cdef BufferView opened = BufferView.open(view)
        try:
            answer = getattr(self.policy, method)(opened, *arguments)
        finally:
            opened.view = NULL
        if answer is None and method == "heir":
            return NO_HEIR
        try:
            chosen = -1 if isinstance(answer, bool) else index(answer)
        except TypeError:
            chosen = -1
        if not 0 <= chosen <= view.size:
            raise bad_answer(self.policy, method, answer, view.size)
        return chosen
