"""What lies behind the view that a policy is given."""

import numpy as np


cdef class Candidates:
    def __init__(self, Buffers buffers, Random random):
        self.buffers = buffers
        self.random = random
        self.weight_scale = 1.0
        self.allocate()

    cdef int allocate(self) except -1:
        n = self.buffers.capacity + 1
        self.weights_out = np.empty(n)
        self.similarities_out = np.empty(n)
        self.costs_out = np.empty(n)
        self.ages_out = np.empty(n, dtype=np.int64)
        self.scratch = np.empty(n)
        return 0

    cdef int gather(self) except -1 nogil:
        cdef int side = self.buffers.newcomer_side
        if self.scratch.shape[0] <= self.buffers.capacity:
            with gil:
                self.allocate()
        self.slots = &self.buffers.members[side, 0]
        self.n = self.buffers.count[side] + 1
        return 0

    cdef const double* weights(self) except NULL nogil:
        cdef const double* weights = &self.buffers.weights[0]
        cdef double* out = &self.weights_out[0]
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = self.weight_scale * weights[self.slots[i]]
        return out

    cdef const int64_t* ages(self) except NULL nogil:
        cdef const int64_t* arrivals = &self.buffers.arrivals[0]
        cdef int64_t* out = &self.ages_out[0]
        cdef int64_t now = self.buffers.clock()
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = now - arrivals[self.slots[i]]
        return out

    cdef const double* similarities(self, Py_ssize_t i) except NULL nogil:
        cdef const double* row = self.buffers.similarities(
            self.slots[i], &self.scratch[0]
        )
        cdef double* out = &self.similarities_out[0]
        cdef Py_ssize_t j
        for j in range(self.n - 1):
            out[j] = row[self.slots[j]]
        out[self.n - 1] = self.buffers.newcomer_similarities[self.slots[i]]
        return out

    cdef Row vector(self, Py_ssize_t i) noexcept nogil:
        if i == self.n - 1:
            return self.buffers.newcomer[0]
        return self.buffers.vectors.get(self.slots[i])

    cdef const double* removal_costs(self) except NULL nogil:
        with gil:
            raise NotImplementedError
