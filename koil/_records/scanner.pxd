from libc.stdint cimport int64_t

ctypedef const unsigned char* Text


cdef class Scanner:
    cdef readonly Py_ssize_t width
    cdef public dict memo

    # Each of these writes `width` cells, which start as NaN, or returns False.
    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1
    cdef bint number(self, double value, double* out) except -1
    cdef bint whole(self, int64_t value, double* out) except -1
    cdef bint moment(self, double seconds, double* out) except -1

    cdef int quickly(self, object value, double* out) except -1
    cdef int slowly(self, object value, Py_ssize_t row, double* out) except -1


cdef inline bint is_digit(unsigned char c) noexcept nogil:
    return c'0' <= c <= c'9'


cdef inline int64_t days_from_1970(int year, int month, int day) noexcept nogil:
    # Counted from March, a year ends with its leap day.
    if month < 3:
        year, month = year - 1, month + 12
    cdef int64_t days = 365 * year + year // 4 - year // 100 + year // 400
    return days + (153 * (month - 3) + 2) // 5 + day - 719469
