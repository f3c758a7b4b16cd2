cimport cython
from libc.stdint cimport int64_t

cdef enum:
    N_KNOTS = 63
    WINDOW = 256
    STRIDE = 5


@cython.final
cdef class Ranks:
    cdef const int64_t[:, ::1] cells
    cdef double[:, ::1] knots, windows

    cdef void describe(self, double* trace) noexcept nogil
    cdef void observe(self, const double* trace, int64_t row) noexcept nogil
    cdef void review(self, double* knots, double* window) noexcept nogil
