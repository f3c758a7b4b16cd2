cimport cython
from libc.stdint cimport int64_t, uint8_t


cdef struct Lesson:
    const double* trace
    int y
    double weight


@cython.final
cdef class Timetable:
    cdef const double[:, ::1] earlier, traces
    cdef const int64_t[::1] rows, n_scored
    cdef const uint8_t[::1] y
    cdef const double[::1] weights
    cdef Py_ssize_t n_done

    cdef bint next_due(self, Py_ssize_t n_scored, Lesson* lesson) noexcept nogil
