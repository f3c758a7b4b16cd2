from libc.stdint cimport int64_t

from koil._core.bayesian.column_table cimport ColumnTable
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors


# The fields of history.HABIT, which describes them.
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


# Compares each block of rows with the earlier ones, from the sums that the table keeps
# anyway. It only raises suspicions; changes.py judges them.
cdef class ColumnWatch:
    cdef bint active
    cdef ColumnTable table
    cdef const Py_ssize_t[::1] features
    cdef Habit[::1] habits
    cdef double usual_rate  # of positives
    cdef int64_t n_rows, n_positives, n_unsettled, n_witnessed  # as in History
    cdef double longest_streak
    cdef Vectors witnesses
    cdef bint has_room  # for them, which few streams ever need

    # For each row, in order, with the table's `note` between the last two.
    cdef int reserve(self, const Row* x) except -1 nogil
    cdef void begin_row(self) noexcept nogil
    cdef void end_row(self, const Row* x, int side) noexcept nogil
    cdef void end_block(self) noexcept nogil

    cdef bint is_review_due(self, bint by_rows, bint by_rare_class) noexcept nogil
