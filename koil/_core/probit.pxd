# The likelihood of a label y = +1 or -1, given a score m, is Phi(y m).

from libc.math cimport M_SQRT1_2, erfc, exp, sqrt

# More would leave so small a variance that rounding could turn it negative.
cdef enum:
    MOST_COPIES = 100_000_000


# What one label does to a Gaussian belief: the weights gain q d, and their covariance
# r d d', where d is their covariance with the row's score.
cdef struct Step:
    double q
    double r
    double likelihood  # of the label, before the step


cdef inline double normal_cdf(double z) noexcept nogil:
    return 0.5 * erfc(-M_SQRT1_2 * z)


# The slope q and the curvature r of the log likelihood in the mean of a Gaussian score.
cdef inline Step derivatives(double y, double mean, double variance) noexcept nogil:
    cdef double spread = sqrt(1.0 + variance), z = y * mean / spread, hazard, excess
    cdef Step step
    if z < -8.0:  # a series, where the ratio would become 0 / 0
        excess = (2.0 / (z * z) - 1.0) / z
        hazard, step.likelihood = excess - z, 0.0
    else:
        step.likelihood = normal_cdf(z)
        hazard = 0.3989422804014327 * exp(-0.5 * z * z) / step.likelihood
        excess = hazard + z
    step.q, step.r = y * hazard / spread, -hazard * excess / (1.0 + variance)
    return step


# The step for `weight` copies of the row's Gaussian approximation.
cdef inline Step weighted_step(
    double y, double mean, double variance, double weight
) noexcept nogil:
    cdef Step step = derivatives(y, mean, variance)
    cdef double copies = min(weight, MOST_COPIES)
    cdef double factor = copies / (1.0 - (copies - 1.0) * step.r * variance)
    step.q, step.r = factor * step.q, factor * step.r
    return step


# The step that undoes the `weighted_step` which led to this mean and variance. It finds
# the belief before by iteration, and lets its variance be at most `most`.
cdef inline Step undoing_step(
    double y, double mean, double variance, double most, double weight
) noexcept nogil:
    cdef double earlier_mean = mean, earlier_variance = variance, kept
    cdef Step step
    cdef int _
    # No label that was learned can be so far out. Pushing on would never end.
    if y * mean < -5.0:
        return Step(0.0, 0.0, 0.0)
    for _ in range(16):
        step = weighted_step(y, earlier_mean, earlier_variance, weight)
        earlier_mean = mean - earlier_variance * step.q
        kept = 1.0 + earlier_variance * step.r
        earlier_variance = variance / kept if kept * most > variance else most
    step.q = (earlier_mean - mean) / variance
    step.r = (earlier_variance - variance) / (variance * variance)
    return step
