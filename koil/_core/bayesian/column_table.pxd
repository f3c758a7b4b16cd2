from libc.stdint cimport int32_t, int64_t

from koil._core.row cimport Row


# The fields of sentinels.SENTINEL, which describes them.
cdef struct Sentinel:
    int64_t feature
    double value
    double place
    double counts[2]
    double rows[2]
    int64_t placed


# What a column's fresh and earlier cells add up to, of both sides.
cdef struct Totals:
    double sums
    double squares
    double fresh_counted
    double fresh_squares


# The records of the columns and of their sentinels, laid out for one form of rows.
# Of sparse rows, zeros cost nothing: they are counted when the records are read.
cdef class ColumnTable:
    cdef bint sparse
    # [field, line]. Line 0 stays all zeros, for every feature without a record.
    cdef double[:, :] fields
    cdef Py_ssize_t stride  # from a field to the next, in values
    cdef double[::1] at_zero  # by line: where a raw 0 goes
    cdef int32_t[::1] line_of  # by feature
    cdef Py_ssize_t n_lines, max_lines

    cdef Sentinel[::1] sentinels  # by feature, and then one that matches none
    cdef int32_t[::1] first_sentinel  # by line, counted from 1; 0 for none

    # Both use `scratch`, for twice the row's size. The first changes nothing else.
    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil
    cdef void note(self, const Row* x, int side, double* scratch) noexcept nogil
    # Do all that could fail in noting a row.
    cdef int reserve(self, const Row* x) except -1 nogil
    cdef int make_room(self, Py_ssize_t n_lines) except -1

    cdef Totals totals(self, Py_ssize_t feature) noexcept nogil
    cdef bint is_constant(self, Py_ssize_t feature) noexcept nogil
    cdef double mean(self, Py_ssize_t feature) noexcept nogil
    # What `n` zeros that are yet to be counted would add to `totals`.
    cdef void add_zeros(
        self, Py_ssize_t feature, double n, Totals* totals
    ) noexcept nogil
