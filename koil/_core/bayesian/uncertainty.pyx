"""How sure the second-order learner is of its scores."""

from koil._core.bayesian.prior import overflow_error

cimport cython
from libc.math cimport isfinite, sqrt
from libc.stdlib cimport free

from koil._core.bayesian.learner cimport BayesianLearner
from koil._core.bayesian.model cimport Model
from koil._core.bayesian.prior cimport covariance, nugget
from koil._core.bayesian.scaler cimport allocate_scratch
from koil._core.bayesian.symmetric cimport padded
from koil._core.learner cimport Learner
from koil._core.row cimport Row


@cython.final
cdef class Uncertainty(Learner):
    """Scores each row with the standard deviation of a learner's score for it.

    The caller holds that learner's read lock.
    """

    cdef BayesianLearner learner
    cdef Model model

    def __init__(self, BayesianLearner learner not None):
        self.learner, self.model = learner, learner.model
        self.n_features, self.sparse = learner.n_features, learner.sparse

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        cdef double* room = allocate_scratch(x.size)
        cdef Row scaled = self.model.scaler.transform(x, room)
        try:
            score[0] = sqrt(self.variance(&scaled, scratch))
        finally:
            free(room)
        return 0

    cdef double variance(self, const Row* scaled, double* u) except -1 nogil:
        cdef Py_ssize_t i, n = self.model.buffers.size
        cdef double own = self.model.buffers.compiled_kernel.diagonal(scaled)
        cdef double variance = covariance(own) + nugget(own)
        self.model.buffers.compare(scaled, u)
        for i in range(n):
            u[i] = covariance(u[i])
        variance -= self.model.posterior.variance_removed(u, u + padded(n))
        if not isfinite(variance):
            with gil:
                raise overflow_error(self.model.buffers.kernel)
        return max(variance, nugget(own))

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return 2 * padded(self.model.buffers.size + 1)

    cdef double work(self, const Row* x) noexcept nogil:
        return self.learner.work(x)
