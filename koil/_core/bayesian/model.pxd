from libc.stdint cimport int64_t

from koil._core.bayesian.posterior cimport Posterior
from koil._core.buffers cimport Buffers
from koil._core.row cimport Row
from koil._core.scaling.scaler cimport ColumnScaler
from koil._core.vectors cimport Vectors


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


# All that a rebase replaces. It builds a new one, so that a failure leaves the old.
cdef class ScaledModel:
    cdef readonly ColumnScaler scaler
    cdef readonly Buffers buffers  # the scaled vectors, and their weights
    cdef Vectors raw  # the same vectors as they came
    cdef readonly Posterior posterior
    cdef readonly Schedule schedule
    cdef double total_weight

    # Call this whenever the weights have changed.
    cdef void add_up_weights(self) noexcept nogil
    # The score of a row with these similarities to the stored vectors.
    cdef int expand(self, const double* similarities, double* score) except -1 nogil
    # As `Learner.score_block`.
    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil
    # The posterior's two measures, of the buffers' prepared newcomer, and checked.
    cdef int measure_explained(self) except -1 nogil
    cdef int measure_novelty(self) except -1 nogil
    cdef void forget(self) noexcept nogil
    cdef int grow(self, Py_ssize_t capacity) except -1
    # Project a stored vector onto the others, and empty its slot.
    cdef void remove(self, Py_ssize_t slot) noexcept nogil
