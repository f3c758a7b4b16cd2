from libc.stdint cimport int64_t

from koil._core.bayesian.column_table cimport ColumnTable
from koil._core.bayesian.posterior cimport Step
from koil._core.bayesian.watch cimport ColumnWatch
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors

# Transforming a value takes room for it scaled, and for its index.
cdef enum:
    SCRATCH_A_VALUE = 2

# Enough to transform `n_values`; the caller frees it.
cdef double* allocate_scratch(Py_ssize_t n_values) except NULL nogil


# Maps raw rows to the ones that the kernel sees, in a way that is fixed until the next
# review, and meanwhile gathers what that review needs.
cdef class ColumnScaler:
    cdef readonly bint enabled  # if not, it only turns NaN into 0
    cdef readonly Py_ssize_t n_features
    cdef readonly bint sparse

    cdef ColumnTable table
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
    cdef void note_fit(self, double score, Step derivatives) noexcept nogil

    # Whether to review now, if the caller's plan has one due by the rows or by the
    # rare class. A column that has changed brings it on; one that may have delays it.
    cdef bint is_review_due(self, bint by_rows, bint by_rare_class) noexcept nogil
