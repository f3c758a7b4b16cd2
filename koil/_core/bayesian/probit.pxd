# The likelihood of a label y = +1 or -1, given a score m, is Phi(y m).

from libc.math cimport M_SQRT1_2, erfc, exp, sqrt

from koil._core.bayesian.posterior cimport Step


cdef inline double normal_cdf(double z) noexcept nogil:
    return 0.5 * erfc(-M_SQRT1_2 * z)


# The slope q and the curvature r of the log likelihood in the mean of a Gaussian score.
cdef inline Step derivatives(double y, double mean, double variance) noexcept nogil:
    cdef double spread = sqrt(1.0 + variance), z = y * mean / spread, hazard, excess
    cdef Step step
    if z < -8.0:  # a series, where the ratio would become 0 / 0
        excess = (2.0 / (z * z) - 1.0) / z
        hazard = excess - z
    else:
        hazard = 0.3989422804014327 * exp(-0.5 * z * z) / normal_cdf(z)
        excess = hazard + z
    step.q, step.r = y * hazard / spread, -hazard * excess / (1.0 + variance)
    return step


# The step for `weight` copies of the row's Gaussian approximation.
cdef inline Step weighted_step(
    double y, double mean, double variance, double weight
) noexcept nogil:
    cdef Step step = derivatives(y, mean, variance)
    # More would leave so small a variance that rounding could turn it negative.
    cdef double copies = min(weight, 1e8)
    cdef double factor = copies / (1.0 - (copies - 1.0) * step.r * variance)
    step.q, step.r = factor * step.q, factor * step.r
    return step
