from koil._core.bayesian.model cimport Model
from koil._core.bayesian.triage cimport Triage
from koil._core.evictor cimport Evictor
from koil._core.learner cimport Learner
from koil._core.row cimport Row


cdef class BayesianLearner(Learner):
    cdef Model model
    cdef Triage triage
    cdef Evictor evictor
    cdef list budgets
    # Changes of columns that the user is yet to hear of, each with the rows before it.
    cdef readonly list news

    cdef int learn_row(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil
    cdef int learn_label(
        self, const Row* x, int side, double mean, double weight
    ) except -1 nogil
    cdef int update(
        self, const Row* x, int side, double mean, double weight, double share
    ) except -1 nogil
    cdef void defer(self, int side, double mean, double weight) noexcept nogil

    cdef int rebase_and_learn(self, const Row* x, int side, double weight) except -1
    cdef int rebase(self, snapshot) except -1
    cdef void install(self, Model model) noexcept
    cdef int grow(self) except -1
