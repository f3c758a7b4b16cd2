from libc.stdint cimport int32_t, int64_t

from koil._core.probit cimport Step
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors

# Transforming a value takes room for it scaled, and for its index.
cdef enum:
    SCRATCH_A_VALUE = 2


# The records of statistics.py, which describes their fields.
cdef extern from "cells.h":
    ctypedef struct Column "koil_column":
        double mean, inverse_sd, floor, ceiling, factor, missing_place, low, high
        double fresh_sum, fresh_squares, fresh_ignored, last_stray
        double fresh_counted[2]
        double missing[2]
        double sums[2]
        double sizes[2]
        double squares[2]
        double variance, n_ignored, n_nonzero, log_gain


cdef struct Sentinel:
    int64_t feature
    double value
    double place
    double counts[2]
    double rows[2]
    int64_t placed


cdef struct Habit:
    double marks[4]
    double mean
    double inverse_sd
    double levels[2]
    double spreads[2]
    double level
    double spread
    double streak
    double n_blocks
    double n_still
    double n_scaled


# What a column's fresh and earlier cells add up to, of both sides.
cdef struct Totals:
    double sums
    double squares
    double fresh_counted
    double fresh_squares


# The records of the columns and of their sentinels, laid out for one form of rows.
# Of sparse rows, zeros cost nothing: they are counted when the records are read.
cdef class ColumnRecords:
    cdef bint sparse
    # [field, line]. Line 0 stays all zeros, for every feature without a record.
    cdef double[:, :] fields
    cdef Py_ssize_t stride  # from a field to the next, in values
    cdef double[::1] at_zero  # by line: where a raw 0 goes
    cdef int32_t[::1] line_of  # by feature
    cdef Py_ssize_t n_lines, max_lines

    cdef object sentinel_records
    cdef Sentinel* sentinels  # by feature, and then one that matches none
    cdef int32_t[::1] first_sentinel  # by line, counted from 1; 0 for none

    # Dense rows of one side wait to be counted together, which gives the same sums.
    cdef double[:, ::1] waiting
    cdef Py_ssize_t n_waiting
    cdef int waiting_side

    # Changes nothing but `scratch`, which has room for twice the row's size.
    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil
    cdef void note(self, const Row* x, int side) noexcept nogil
    # Call this before reading the sums.
    cdef void count_waiting(self) noexcept nogil
    # Do all that could fail in noting a row.
    cdef int reserve(self, const Row* x) except -1 nogil
    cdef int make_room(self, Py_ssize_t n_lines) except -1

    cdef Totals totals(self, Py_ssize_t feature) noexcept nogil
    cdef bint is_constant(self, Py_ssize_t feature) noexcept nogil
    # From the floor to the ceiling, in deviations.
    cdef double span(self, Py_ssize_t feature) noexcept nogil
    cdef double mean(self, Py_ssize_t feature) noexcept nogil
    # What `n` zeros that are yet to be counted would add to `totals`.
    cdef void add_zeros(
        self, Py_ssize_t feature, double n, Totals* totals
    ) noexcept nogil


# Compares each block of rows with the earlier ones, from the sums that the table keeps
# anyway. It only raises suspicions; changes.py judges them.
cdef class ColumnWatch:
    cdef bint active
    cdef ColumnRecords table
    cdef const Py_ssize_t[::1] features
    cdef object habit_records
    cdef Habit* habits
    cdef double usual_rate  # of positives
    cdef int64_t n_rows, n_positives, n_unsettled, n_witnessed  # as in ColumnHistory
    cdef double longest_streak
    cdef Vectors witnesses
    cdef bint has_room  # for them, which few streams ever need

    # For each row, in order, with the table's `note` between the last two.
    cdef int reserve(self, const Row* x) except -1 nogil
    cdef void begin_row(self) noexcept nogil
    cdef void end_row(self, const Row* x, int side) noexcept nogil
    cdef void end_block(self) noexcept nogil

    cdef bint is_review_due(self, bint by_rows, bint by_rare_class) noexcept nogil


# Maps raw rows to the ones that the kernel sees, in a way that is fixed until the next
# review, and meanwhile gathers what that review needs.
cdef class ColumnScaler:
    cdef readonly bint enabled  # if not, it only turns NaN into 0
    cdef readonly Py_ssize_t n_features
    cdef readonly bint sparse

    cdef ColumnRecords table
    cdef ColumnWatch watch
    cdef Vectors sample
    cdef int64_t n_sampled
    cdef double n_fresh[2]
    cdef double misfit[5]
    cdef object n_settled, sharpness  # only handed on to the next review
    cdef double[::1] scratch  # of the row being learned

    # The result lives in `scratch`. Changes nothing else, so threads may share it.
    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil

    # Transform a row to be learned, and do all that could fail in noting it.
    cdef int prepare_row(self, const Row* x, Row* scaled) except -1 nogil
    cdef void note_row(self, const Row* x, int side) noexcept nogil
    cdef void note_sample(self, const Row* x) noexcept nogil
    # The derivatives of the log likelihood, at a score given before the label was seen.
    cdef void note_fit(self, double score, Step fit, double weight) noexcept nogil

    # Whether to review now, if the caller's plan has one due by the rows or by the
    # rare class. A column that has changed brings it on; one that may have delays it.
    cdef bint is_review_due(self, bint by_rows, bint by_rare_class) noexcept nogil


# Enough to transform `n_values`; the caller frees it.
cdef double* allocate_scratch(Py_ssize_t n_values) except NULL nogil
# Where an array of these records starts. The caller keeps the array alive.
cdef void* address_of(records, dtype) except? NULL
