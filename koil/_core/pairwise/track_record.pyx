"""How well a member of an ensemble has ranked new rows, and on what scale."""

import numpy as np

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memmove

from koil._core.buffers cimport NEGATIVE, POSITIVE
from koil._core.simd cimport simd

MAX_READINGS = WINDOW  # for Python
# An AUC from n readings of the scarcer side is n / (n + this) of the way from 1/2.
cdef double PRIOR_READINGS = 3.0


@cython.final
cdef class TrackRecord:
    def __init__(self, negatives=(), positives=()):
        self.summarise(NEGATIVE)
        for side, readings in enumerate([negatives, positives]):
            for reading in readings:
                self.note(side, reading)

    cdef void note(self, int side, double reading) noexcept nogil:
        cdef double* readings = self.readings[side]
        if self.count[side] == WINDOW:
            self.net_pairs -= self.net_pairs_with(side, readings[0])
            self.count[side] -= 1
            memmove(readings, readings + 1, self.count[side] * sizeof(double))
        readings[self.count[side]] = reading
        self.count[side] += 1
        self.net_pairs += self.net_pairs_with(side, reading)
        self.summarise(side)

    cdef Py_ssize_t net_pairs_with(self, int side, double reading) noexcept nogil:
        cdef int other = 1 - side
        cdef Py_ssize_t n = self.count[other]
        return (side - other) * simd.net_rank(self.readings[other], n, reading)

    cdef void summarise(self, int side) noexcept nogil:
        """Follow a change to one side. Sums start afresh: outliers leave no trace."""
        cdef const double* readings = self.readings[side]
        cdef Py_ssize_t n = self.count[side]
        cdef double n_pairs = self.count[NEGATIVE] * self.count[POSITIVE]
        cdef double scarcer = min(self.count[NEGATIVE], self.count[POSITIVE])
        cdef double square, variance, trust, error

        self.mean[side] = simd.sum(readings, n) / max(n, 1)
        self.mean_square[side] = simd.dot(readings, readings, n) / max(n, 1)
        self.centre = 0.5 * (self.mean[NEGATIVE] + self.mean[POSITIVE])
        square = 0.5 * (self.mean_square[NEGATIVE] + self.mean_square[POSITIVE])
        variance = max(square - self.centre * self.centre, DBL_EPSILON * square)
        self.spread = sqrt(variance) if 0.0 < variance < INFINITY else 1.0

        trust = scarcer / (scarcer + PRIOR_READINGS)
        error = 0.5 - 0.5 * trust * self.net_pairs / max(n_pairs, 1.0)
        self.merit = 1.0 / (error * error * error)

    cdef double standardise(self, double reading) noexcept nogil:
        cdef double offset = reading - self.centre
        return offset / (self.spread + fabs(offset))

    def get_readings(self):
        """Those of the negative and of the positive rows, oldest first."""
        return [
            np.array(self.readings[side])[:self.count[side]]
            for side in (NEGATIVE, POSITIVE)
        ]
