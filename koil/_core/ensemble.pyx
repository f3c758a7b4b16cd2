"""The multiple-kernel step: one KOIL learner a kernel (see docs/multiple-kernels.md)."""

import numpy as np

from koil._core.state import read_array

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, NAN, isfinite

from koil._core.learner cimport Learner
from koil._core.pairwise cimport (
    DIVERGED,
    KERNEL_OVERFLOWED,
    LEARNED,
    PairwiseLearner,
)
from koil._core.row cimport Row
from koil._core.simd cimport simd

cdef enum:
    SKIPPED = 3  # beside the outcomes of a plan: the member was not sampled

# A member with less of the output than this is not asked for its score.
cdef double NEGLIGIBLE = 1e-4


cdef struct Member:
    void* learner  # borrowed from `learners`
    double log_weight  # at most 0; -inf once dropped
    bint diverged, is_news
    # Of the step in progress.
    int outcome
    double score


@cython.final
cdef class EnsembleLearner(Learner):
    cdef readonly tuple learners
    cdef readonly bint has_news  # a member has diverged since `take_news`
    cdef Member* members
    cdef Py_ssize_t n_members
    cdef double discount
    cdef bint votes
    cdef double[::1] chances  # of being sampled: w / max(w)
    cdef double[::1] shares  # of the output; they sum to 1

    def __init__(self, *, n_features, sparse, rng, kernels, discount, votes, **step):
        super().__init__(n_features=n_features, sparse=sparse, rng=rng)
        step |= {"n_features": n_features, "sparse": sparse, "rng": rng}
        self.learners = tuple(
            [PairwiseLearner(kernel=kernel, decays=False, **step) for kernel in kernels]
        )
        self.members = <Member*> PyMem_Calloc(len(kernels), sizeof(Member))
        if self.members == NULL:
            raise MemoryError
        self.n_members = len(kernels)
        for i, learner in enumerate(self.learners):
            self.members[i].learner = <void*> learner
        self.discount, self.votes = discount, votes
        self.chances, self.shares = np.empty((2, self.n_members))
        self.reweigh()

    def __dealloc__(self):
        PyMem_Free(self.members)

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.n_members):
            self.plan_member(i, x, side, weight)
        self.refuse_if_all_overflow()
        if score != NULL:
            self.combine(x, NULL, score)
        # Plug-ins have had their say, so the row is learned by all or by none.
        for i in range(self.n_members):
            if self.members[i].outcome == LEARNED:
                self.train_member(&self.members[i], side, weight)
        for i in range(self.n_members):
            if self.members[i].outcome in (DIVERGED, KERNEL_OVERFLOWED):
                self.drop_member(&self.members[i])
        self.reweigh()
        return 0

    cdef int plan_member(
        self, Py_ssize_t i, const Row* x, int side, double weight
    ) except -1 nogil:
        cdef Member* member = &self.members[i]
        cdef double loss
        member.outcome, member.score = SKIPPED, NAN
        if self.chances[i] < 1.0 and self.random.uniform() >= self.chances[i]:
            return 0
        member.outcome = (<PairwiseLearner> member.learner).plan(
            x, side, weight, &member.score
        )
        loss = weight * (<PairwiseLearner> member.learner).loss
        if member.outcome == LEARNED and not isfinite(
            member.log_weight - self.discount * loss
        ):
            member.outcome = DIVERGED
        return 0

    cdef int refuse_if_all_overflow(self) except -1 nogil:
        """Then the row is at fault, and no member should be dropped for it."""
        cdef Py_ssize_t i, last = 0
        for i in range(self.n_members):
            if self.members[i].outcome == KERNEL_OVERFLOWED:
                last = i
            elif self.members[i].log_weight > -INFINITY:
                return 0
        return (<PairwiseLearner> self.members[last].learner).fail(KERNEL_OVERFLOWED)

    cdef int train_member(self, Member* member, int side, double weight) except -1 nogil:
        cdef double loss = weight * (<PairwiseLearner> member.learner).loss
        member.log_weight -= self.discount * loss
        (<Learner> member.learner).n_rows = (<Learner> member.learner).n_rows + 1
        return (<PairwiseLearner> member.learner).carry_out()

    cdef void drop_member(self, Member* member) noexcept nogil:
        """The last one stays, so that there is always a score; it skips the row."""
        cdef Py_ssize_t i
        if not member.diverged:
            member.diverged = member.is_news = self.has_news = True
        for i in range(self.n_members):
            if &self.members[i] != member and self.members[i].log_weight > -INFINITY:
                member.log_weight = -INFINITY

    cdef void reweigh(self) noexcept nogil:
        cdef double largest = -INFINITY, total = 0.0
        cdef Py_ssize_t i
        for i in range(self.n_members):
            largest = max(largest, self.members[i].log_weight)
        for i in range(self.n_members):
            self.members[i].log_weight -= largest
            self.chances[i] = self.members[i].log_weight
        simd.exponentiate(&self.chances[0], self.n_members, 1.0)
        for i in range(self.n_members):
            total += self.chances[i]
        for i in range(self.n_members):
            self.shares[i] = self.chances[i] / total

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        return self.combine(x, scratch, score)

    cdef int combine(
        self, const Row* x, double* scratch, double* score
    ) except -1 nogil:
        """Without `scratch` this is part of a step, and uses what that has found."""
        cdef Member* member
        cdef double value, total = 0.0
        cdef bint any_finite = False
        cdef Py_ssize_t i, last = 0
        for i in range(self.n_members):
            if self.shares[i] * self.n_members < NEGLIGIBLE:
                continue
            member, last = &self.members[i], i
            if scratch != NULL:
                (<PairwiseLearner> member.learner).evaluate(x, scratch, &value)
            elif member.outcome == SKIPPED:
                (<PairwiseLearner> member.learner).evaluate(
                    x, &(<PairwiseLearner> member.learner).scratch[0], &value
                )
            else:
                value = member.score
            if isfinite(value):
                any_finite = True
                total += self.shares[i] * ((value > 0) - (value < 0) if self.votes else value)
        if not any_finite:
            (<PairwiseLearner> self.members[last].learner).fail(KERNEL_OVERFLOWED)
        score[0] = total
        return 0

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        cdef Py_ssize_t i, size = 1
        for i in range(self.n_members):
            size = max(size, (<PairwiseLearner> self.members[i].learner).scratch_size())
        return size

    cdef double work(self, const Row* x) noexcept nogil:
        return self.n_members * Learner.work(self, x)

    def weights(self):
        return np.array(self.shares)

    def diverged(self):
        return np.array([self.members[i].diverged for i in range(self.n_members)], bool)

    def take_news(self):
        """The members that have diverged since the last call."""
        news = [i for i in range(self.n_members) if self.members[i].is_news]
        for i in news:
            self.members[i].is_news = False
        self.has_news = False
        return news

    def is_blind(self):
        return all([learner.is_blind() for learner in self.learners])

    def get_state(self):
        logs = np.array([self.members[i].log_weight for i in range(self.n_members)])
        return Learner.get_state(self) | {
            "members": [learner.get_state() for learner in self.learners],
            "log_weights": np.where(np.isinf(logs), 0.0, logs),
            "dropped": np.isinf(logs),
            "diverged": self.diverged(),
        }

    def set_state(self, state):
        shape = (self.n_members,)
        logs = read_array(state, "log_weights", shape)
        dropped = read_array(state, "dropped", shape, bool)
        diverged = read_array(state, "diverged", shape, bool)
        if dropped.all() or len(state["members"]) != self.n_members:
            raise ValueError("The saved members do not match the kernels.")
        for i, learner in enumerate(self.learners):
            learner.set_state(state["members"][i])
            self.members[i].log_weight = -INFINITY if dropped[i] else logs[i]
            self.members[i].diverged = diverged[i]
        Learner.set_state(self, state)
        self.reweigh()
