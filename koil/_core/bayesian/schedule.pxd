from libc.stdint cimport int64_t

from koil._core.bayesian.scaler cimport ColumnScaler
from koil._core.buffers cimport Buffers


# When the work that is not for every row falls due. It goes by the rows learned
# alone, so any chunking gives the same model.
cdef class Schedule:
    cdef object half_life  # in rows, or None
    cdef object budget
    cdef int64_t last_rebase, rare_at_rebase  # rows seen then: all, and rare
    cdef int64_t last_change  # the last rebase at which a column started again, or 0
    cdef int64_t rebase_period, sampling_period
    # At each forgetting; 1 if there is none.
    cdef double posterior_retention, errors_retention
    cdef readonly double statistics_retention  # over the rows until the next rebase

    cdef bint is_rebase_due(self, Buffers buffers, ColumnScaler scaler) noexcept nogil
    cdef bint is_sample_due(self, Buffers buffers) noexcept nogil
    cdef bint is_forgetting_due(self, Buffers buffers) noexcept nogil
