from koil._core.bayesian.posterior cimport Posterior
from koil._core.bayesian.scaler cimport Scaler
from koil._core.bayesian.schedule cimport Schedule
from koil._core.buffers cimport Buffers
from koil._core.evictor cimport Evictor
from koil._core.learner cimport Learner
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors


cdef class BayesianLearner(Learner):
    # A rebase replaces these five together.
    cdef Scaler scaler
    cdef Buffers buffers  # the scaled vectors, and their weights
    cdef Vectors raw  # the same vectors as they came
    cdef Posterior posterior
    cdef Schedule schedule

    cdef Evictor evictor
    cdef list budgets
    cdef double total_weight
    cdef double lot  # the next row's; drawn ahead, so that a failed step draws nothing

    cdef int learn_row(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil
    cdef int update(
        self, const Row* x, double y, double mean, double weight
    ) except -1 nogil
    cdef int measure_newcomer(self) except -1 nogil
    cdef int expand(self, const double* similarities, double* score) except -1 nogil
    cdef void add_up_weights(self) noexcept nogil

    cdef int rebase_and_learn(self, const Row* x, int side, double weight) except -1
    cdef object snapshot(self)
    cdef int rebase(self, snapshot) except -1
    cdef Schedule plan(self, half_life, last_rebase, rare_at_rebase)
    cdef int adopt(self, model, Schedule schedule) except -1
    cdef int install(self, tuple parts) except -1
    cdef int grow(self) except -1
