# What one label does to the posterior: weights += q s, and S += r s s'.
cdef struct Step:
    double q
    double r


# The Gaussian posterior over the score, in the basis of the stored vectors.
#
# For a row with prior covariances u to them, the score has mean a . u and variance
# K(x, x) + u' S u. Q inverts the prior covariance of the stored vectors. Slot `size`
# stands for the newcomer, and whatever lies beyond the slots in use is 0.
cdef class Posterior:
    cdef readonly Py_ssize_t size
    cdef double[::1] a  # the buffers' own array of weights
    cdef double[::1] S, Q  # packed as routines_bayesian.h describes

    # Of the newcomer, set by `meet`.
    cdef double[::1] u, s, e  # s = S u and e = Q u
    cdef double variance
    cdef double novelty  # the prior variance that the stored vectors do not explain
    cdef Step step  # if it enters

    cdef double[::1] first_scratch, second_scratch

    # Take in `u`, which the caller has written. Changes nothing that lasts.
    cdef void meet(self, double prior_variance) noexcept nogil
    # u' S u, for a `u` of `padded(size)` values. Writes only to `scratch`.
    cdef double variance_change(self, double* u, double* scratch) noexcept nogil
    # What would be lost with `slot` once the newcomer had entered.
    cdef double cost_with_newcomer(self, Py_ssize_t slot) noexcept nogil

    # Learn the newcomer's label and keep its vector, in a new last slot.
    cdef void extend(self) noexcept nogil
    # Learn the newcomer's label through the stored vectors alone.
    cdef void project(self, Step step) noexcept nogil
    # Project `slot` onto the others, and move the last one into its place.
    cdef void remove(self, Py_ssize_t slot) noexcept nogil
    cdef void forget(self, double retention) noexcept nogil


# How many values a vector over `n` slots needs.
cdef Py_ssize_t padded(Py_ssize_t n) noexcept nogil
