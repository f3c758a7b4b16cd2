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


cdef inline int check_width(Py_ssize_t width, Py_ssize_t expected) except -1:
    if width != expected:
        raise ValueError(f"A row of {width} cells was given in place of {expected}.")
    return 0


cdef inline int check_lengths(
    Py_ssize_t n_rows, Py_ssize_t n_labels, Py_ssize_t n_weights
) except -1:
    if not n_rows == n_labels == n_weights:
        raise ValueError("The rows, labels and weights differ in number.")
    return 0
