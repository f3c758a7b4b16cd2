from libc.stdint cimport int32_t, int64_t

from koil._core.bayesian.posterior cimport Step
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors

# Transforming a value takes room for it standardised, for it scaled, and for its index.
cdef enum:
    SCRATCH_A_VALUE = 3

# Enough to transform `n_values`; the caller frees it.
cdef double* allocate_scratch(Py_ssize_t n_values) except NULL nogil


# The fields of statistics.COLUMN, which describes them.
cdef struct Column:
    double mean
    double inverse_sd
    double factor
    double odd_place
    double low
    double high
    double fresh_sum
    double fresh_squares
    double fresh_missing
    double fresh_counted[2]
    double odd[2]
    double sums[2]
    double sizes[2]
    double squares[2]
    double variance
    double n_ignored
    double n_nonzero
    double log_gain


# Maps raw rows to the ones that the kernel sees, in a way that is fixed until the next
# rebase, and meanwhile gathers what that rebase needs. Zeros cost next to nothing.
cdef class ColumnScaler:
    cdef readonly bint enabled  # if not, it only turns NaN into 0
    cdef readonly Py_ssize_t n_features
    cdef readonly bint sparse

    # Line 0 stays all zeros and stands for every feature without a record.
    cdef Column[::1] columns
    cdef double[::1] at_zero  # by line: where a raw 0 goes
    cdef int32_t[::1] line_of  # by feature
    cdef Py_ssize_t n_lines, max_lines

    cdef Vectors sample
    cdef int64_t n_sampled
    cdef double n_fresh[2]
    cdef double misfit[5]
    cdef object n_settled, sharpness  # only handed on to the next rebase
    cdef double[::1] scratch  # of the row being learned

    # The result lives in `scratch`. Changes nothing else, so threads may share it.
    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil

    # Transform a row to be learned, and do all that could fail in noting it.
    cdef int meet(self, const Row* x, Row* scaled) except -1 nogil
    cdef int make_room(self, Py_ssize_t n_lines) except -1
    cdef void note_row(self, const Row* x, int side) noexcept nogil
    cdef void note_sample(self, const Row* x) noexcept nogil
    # The derivatives of the log likelihood, at a score given before the label was seen.
    cdef void note_fit(self, double score, Step derivatives) noexcept nogil
