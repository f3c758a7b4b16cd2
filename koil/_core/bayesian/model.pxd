from koil._core.bayesian.posterior cimport Posterior
from koil._core.bayesian.scaler cimport ColumnScaler
from koil._core.bayesian.schedule cimport Schedule
from koil._core.buffers cimport Buffers
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors


# All that a rebase replaces. It builds a new one, so that a failure leaves the old.
cdef class Model:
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
