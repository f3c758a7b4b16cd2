from koil._core.bayesian.symmetric cimport SymmetricMatrix
from koil._core.probit cimport Step

# The prior covariance of the scores of two rows is AMPLITUDE k(x, x') + OFFSET.
cdef enum:
    AMPLITUDE = 2
    OFFSET = 2


cdef inline double covariance(double similarity) noexcept nogil:
    return <double> AMPLITUDE * similarity + <double> OFFSET


# What a row's covariance with itself, and only that, has besides. It keeps the
# covariance of duplicates invertible, at whatever size the kernel's values have.
cdef inline double nugget(double own_similarity) noexcept nogil:
    return 1e-3 * <double> AMPLITUDE * max(own_similarity, 1.0)


# The Gaussian posterior over the weights of the stored vectors: their mean is a and
# their covariance C. Before any label C is Q, the inverse of the vectors' covariance.
#
# For a row with prior covariances u to them, the score has the mean a . u. Its variance
# has a part that they explain, u' C u, and a novel part, K(x, x) - u' Q u. Slot `size`
# stands for the newcomer.
cdef class Posterior:
    cdef readonly Py_ssize_t size
    cdef double[::1] a  # the buffers' own array of weights
    cdef readonly SymmetricMatrix C, Q

    # Of the newcomer. The caller writes `u`.
    cdef double[::1] u, d, e  # d = C u and e = Q u
    cdef double explained, novelty
    cdef Step step  # if it enters

    # Of the deferred rows: the sums of q k(v, x), of q and of |q|.
    cdef double[::1] pull
    cdef double net_pull, gross_pull

    cdef double[::1] first_scratch, second_scratch

    # These set the newcomer's fields, in this order, and change nothing that lasts.
    cdef void measure_explained(self, double prior_variance) noexcept nogil
    cdef void measure_novelty(self, double prior_variance) noexcept nogil
    # What would be lost with each slot once the newcomer had entered.
    cdef const double* costs_with_newcomer(self) noexcept nogil

    # Note the slope q of a row's log likelihood, at the cost of one dot product.
    cdef void defer(self, const double* similarities, double q) noexcept nogil
    # Move the weights as the deferred rows ask. Leaves the newcomer's fields alone.
    cdef void catch_up(self) noexcept nogil
    cdef void add_pull(self, double* weights) noexcept nogil
    # Learn the newcomer's label through the stored vectors alone.
    cdef void project(self, Step step) noexcept nogil
    # Learn the newcomer's label and keep its vector, in a new last slot. This and
    # `remove` change the basis, so they must follow `catch_up`.
    cdef void extend(self) noexcept nogil
    # Project `slot` onto the others, and move the last one into its place.
    cdef void remove(self, Py_ssize_t slot) noexcept nogil
    cdef void forget(self, double retention) noexcept nogil
    # The level is the mean of the vectors' scores; `level` has its prior covariances.
    cdef void forget_but_for_level(
        self, double retention, const double* level
    ) noexcept nogil

    # What the labels took from a score's variance. Writes only to `u` and `scratch`.
    cdef double variance_removed(self, double* u, double* scratch) noexcept nogil
