"""The base class of policies, and calling those that are written in Python."""

from operator import index

import numpy as np

from koil._core.kernel import for_python
from koil._core.plugin import overrides
from koil._matrices import is_sparse, stack

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pythread cimport PyThread_get_thread_ident

from koil._core cimport view as compiled
from koil._core.buffers cimport Candidates
from koil._core.simd cimport simd

cdef object frombuffer = np.frombuffer
cdef object FLOAT = np.dtype(np.float64), INTEGER = np.dtype(np.int64)


cdef class CompiledPolicy(PluginInterface1):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        with gil:
            raise NotImplementedError(
                f"{type(self).__name__} must define evict(view), or choose_leaver in "
                "Cython."
            )

    cdef Py_ssize_t choose_heir(
        self, const View* view, Py_ssize_t leaver
    ) except? -1 nogil:
        cdef const double* likeness = compiled.similarities(view, leaver)
        cdef Py_ssize_t older, newer = leaver + 1
        if leaver == view.size:
            return simd.first_largest(likeness, leaver)
        newer += simd.first_largest(likeness + newer, view.size - leaver)
        if leaver == 0:
            return newer
        older = simd.first_largest(likeness, leaver)
        return newer if likeness[newer] > likeness[older] else older

    def prepare(self):
        """Check the parameters. Called whenever a model takes its own copy."""

    def evict(self, BufferView view not None):
        """Return who leaves: 0 to `view.size - 1`, or `view.size` for the newcomer."""
        return self.choose_leaver(view.get())

    def heir(self, BufferView view not None, Py_ssize_t leaver):
        """Return who inherits the weight of `leaver`, or None to drop it."""
        heir = self.choose_heir(view.get(), leaver)
        return None if heir == NO_HEIR else heir


@cython.final
@cython.auto_pickle(False)
cdef class BufferView:
    """A full buffer and its newcomer, valid during one call of a policy.

    Vectors are numbered from the oldest, 0, to the newcomer, `size`. Every array has
    `size + 1` entries, is a read-only copy, and is computed only if asked for.
    """

    cdef const View* view  # NULL once the policy has answered
    cdef unsigned long thread

    @staticmethod
    cdef BufferView open(const View* view):
        cdef BufferView opened = BufferView.__new__(BufferView)
        opened.view, opened.thread = view, PyThread_get_thread_ident()
        return opened

    cdef const View* get(self) except NULL:
        if self.view == NULL or self.thread != PyThread_get_thread_ident():
            raise RuntimeError(
                "A view is valid only during the call, and in the thread, that it was "
                "passed to. Keep the arrays it gave instead."
            )
        return self.view

    cdef object copy(self, const void* values, dtype):
        n_bytes = 8 * (self.view.size + 1)
        return frombuffer(PyBytes_FromStringAndSize(<char*> values, n_bytes), dtype)

    @property
    def size(self):
        """The number of vectors in the buffer, and the index of the newcomer."""
        return self.get().size

    @property
    def n_seen(self):
        """The number of rows of this class so far, the newcomer included."""
        return self.get().n_seen

    @property
    def now(self):
        """Rows of either class before the newcomer; `now - ages` names the vectors."""
        return compiled.now(self.get())

    @property
    def rng(self):
        """The model's own `numpy.random.Generator`, which is saved with it."""
        return (<Candidates> self.get()._candidates).random.generator

    @property
    def vectors(self):
        """The vectors as the kernel sees them, one a row."""
        cdef Candidates candidates = <Candidates> self.get()._candidates
        stored = candidates.buffers.vectors.to_matrix(candidates.buffers.size)
        newcomer = candidates.buffers.vectors.row_to_matrix(candidates.buffers.newcomer)
        parts = [stored[candidates.buffers.slots(candidates.buffers.newcomer_side)]]
        parts.append(newcomer)
        matrix = for_python(stack(parts))
        if not is_sparse(matrix):
            matrix.flags.writeable = False
        return matrix

    @property
    def weights(self):
        """Each vector's weight, with this row's step applied."""
        return self.copy(compiled.weights(self.get()), FLOAT)

    @property
    def ages(self):
        """Rows of either class since each vector came; 0 for the newcomer."""
        return self.copy(compiled.ages(self.get()), INTEGER)

    def similarities(self, Py_ssize_t i):
        """The kernel between vector `i` and each vector."""
        return self.copy(compiled.similarities(self.get(), i), FLOAT)

    def removal_costs(self):
        """What the learner would lose with each vector, in units of its own."""
        return self.copy(compiled.removal_costs(self.get()), FLOAT)


def bad_answer(policy, method, answer, size):
    allowed = f"an integer from 0 to {size}"
    if method == "heir":
        allowed = f"None or {allowed} other than the leaver"
    return ValueError(
        f"The policy's {type(policy).__name__}.{method} must return {allowed}, "
        f"not {answer!r}."
    )


def as_compiled(CompiledPolicy policy not None):
    """`policy`, prepared, in the form that the core calls without the GIL."""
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
