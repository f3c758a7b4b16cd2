"""What the KOIL learner loses with a vector: its weight moves to its neighbour."""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from koil._core.candidates cimport Candidates


@cython.final
cdef class PairwiseCandidates(Candidates):
    """Remembers each vector's nearest neighbour, so costs take O(size), not O(size²).

    All it remembers follows from the buffers, so none of it needs saving.
    """

    cdef double[::1] gaps  # by slot: the squared distance to the nearest of its side
    cdef Py_ssize_t[::1] nearest
    cdef int64_t known_until[2]  # gaps take in the vectors that arrived before this

    cdef int allocate(self) except -1:
        self.gaps = np.empty(self.buffers.capacity + 1)
        self.nearest = np.zeros(self.buffers.capacity + 1, dtype=np.intp)
        self.known_until = [0, 0]
        return Candidates.allocate(self)

    cdef const double* removal_costs(self) except NULL nogil:
        cdef const double* weights = self.weights()
        cdef const double* to_newcomer = &self.buffers.newcomer_similarities[0]
        cdef double* costs = &self.costs_out[0]
        cdef double gap, newcomer_gap = INFINITY
        cdef Py_ssize_t i, last = self.n - 1
        self.update_gaps()
        for i in range(last):
            gap = self.gap(self.slots[last], self.slots[i], to_newcomer)
            newcomer_gap = min(newcomer_gap, gap)
            costs[i] = weights[i] * weights[i] * min(gap, self.gaps[self.slots[i]])
        costs[last] = weights[last] * weights[last] * newcomer_gap
        return costs

    cdef int update_gaps(self) except -1 nogil:
        """Search anew for vectors that are new or whose neighbour was replaced."""
        cdef const int64_t* arrivals = &self.buffers.arrivals[0]
        cdef int side = self.buffers.newcomer_side
        cdef int64_t known_until = self.known_until[side]
        cdef Py_ssize_t i, slot
        for i in range(self.n - 1):  # oldest first: new vectors then amend the old
            slot = self.slots[i]
            if max(arrivals[slot], arrivals[self.nearest[slot]]) >= known_until:
                self.search(slot)
        self.known_until[side] = self.buffers.clock()
        return 0

    cdef int search(self, Py_ssize_t slot) except -1 nogil:
        cdef const double* row = self.buffers.similarities(slot, &self.scratch[0])
        cdef double gap, smallest = INFINITY
        cdef Py_ssize_t i, other, nearest = slot
        for i in range(self.n - 1):
            other = self.slots[i]
            if other != slot:
                gap = self.gap(slot, other, row)
                if gap < smallest:
                    smallest, nearest = gap, other
                if gap < self.gaps[other]:
                    self.gaps[other], self.nearest[other] = gap, slot
        self.gaps[slot], self.nearest[slot] = smallest, nearest
        return 0

    cdef inline double gap(
        self, Py_ssize_t slot, Py_ssize_t other, const double* row_of_slot
    ) noexcept nogil:
        cdef const double* diagonal = &self.buffers.diagonal[0]
        return (diagonal[slot] + diagonal[other]) - 2.0 * row_of_slot[other]
