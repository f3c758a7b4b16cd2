"""A member of an ensemble: a KOIL learner without decay, and its track record."""

import numpy as np

from koil._core.arrays import enlarged
from koil._core.state import read_array

cimport cython
from libc.math cimport NAN, isfinite, sqrt

from koil._core.buffers cimport NOBODY
from koil._core.pairwise.learner cimport DIVERGED, KERNEL_OVERFLOWED, LEARNED
from koil._core.simd cimport simd

# Until both classes have come, each row only adds weight. With no decay to bound it, a
# long wait would pile up more than the rare class could ever offset.
cdef Py_ssize_t START_UP_ROWS = 100


@cython.final
cdef class Member:
    def __init__(self, PairwiseLearner learner not None, bint votes):
        self.learner, self.votes = learner, votes
        self.record = TrackRecord()
        self.arrivals = np.zeros(1, dtype=np.int64)

    cdef bint is_waiting(self, int side) noexcept nogil:
        if self.learner.buffers.count[1 - side]:
            return False
        return self.learner.buffers.n_seen[side] >= START_UP_ROWS

    cdef int plan(self, const Row* x, int side, double weight) except -1 nogil:
        self.outcome = self.learner.plan(x, side, weight, NULL)
        if self.arrivals.shape[0] <= self.learner.buffers.capacity:
            with gil:
                shape = (self.learner.buffers.capacity + 1,)
                self.arrivals = enlarged(self.arrivals, shape)
        self.loss = weight * self.learner.loss
        self.reading = self.read(&self.learner.buffers.newcomer_similarities[0])
        if not isfinite(self.reading):
            self.outcome = KERNEL_OVERFLOWED
        elif self.outcome == LEARNED and not isfinite(self.loss):
            self.outcome = DIVERGED
        return 0

    cdef int carry_out(self, int side, int64_t clock) except -1 nogil:
        cdef Py_ssize_t slot = self.learner.leaver
        if self.learner.admits:
            self.arrivals[self.learner.buffers.size if slot == NOBODY else slot] = clock
        self.record.note(side, self.reading)
        self.learner.n_rows += 1
        return self.learner.carry_out()

    cdef int look(self, const Row* x) except -1 nogil:
        cdef double* similarities = &self.learner.buffers.newcomer_similarities[0]
        self.learner.buffers.compare(x, similarities)
        self.reading = self.read(similarities)
        self.outcome = READ_ONLY if isfinite(self.reading) else SKIPPED
        return 0

    cdef double opine(self, const double* similarities) noexcept nogil:
        cdef double value
        if self.votes:
            value = self.learner.to_score(self.learner.expand(similarities))
            return (value > 0.0) - (value < 0.0) if isfinite(value) else NAN
        value = self.read(similarities)
        return self.record.standardise(value) if isfinite(value) else NAN

    cdef double opine_in_step(self, const Row* x) except? -2 nogil:
        cdef double* similarities = &self.learner.buffers.newcomer_similarities[0]
        if self.outcome == SKIPPED:
            self.learner.buffers.compare(x, similarities)
        return self.opine(similarities)

    cdef double read(self, const double* similarities) noexcept nogil:
        """f over the root of the sum of its terms' sizes.

        That lifts a clear verdict from few or distant vectors over a narrow one from
        many, which f alone would take for the stronger.
        """
        cdef const double* weights = &self.learner.buffers.weights[0]
        cdef Py_ssize_t n = self.learner.buffers.size
        cdef double root = sqrt(simd.absolute_dot(weights, similarities, n))
        if root == 0.0 or not isfinite(root):
            return root
        return simd.dot(weights, similarities, n) / root

    def get_arrivals(self):
        return np.array(self.arrivals[:self.learner.buffers.size])

    def set_arrivals(self, arrivals):
        n = self.learner.buffers.size
        arrivals = read_array({"arrivals": arrivals}, "arrivals", (n,), np.int64)
        self.arrivals = enlarged(arrivals, (n + 1,))
