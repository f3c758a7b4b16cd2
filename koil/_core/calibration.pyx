"""A probit regression, learned online, from a learner's scores to its labels."""

import numpy as np

from koil._core.state import read_array

cimport cython
from libc.math cimport fabs, sqrt

from koil._core.bayesian.posterior cimport Step
from koil._core.bayesian.probit cimport weighted_step

# The scale of a young learner's scores changes fast, so their moments and the fit
# remember this share of the lessons so far, up to a limit.
cdef double REMEMBERED_SHARE = 0.25
cdef double MOST_REMEMBERED = 20_000.0
cdef double LEAST_REMEMBERED = 30.0
# A positive slope keeps the learner's order of the rows.
cdef double LEAST_SLOPE = 0.02
cdef double REACH = 12.0  # standardised scores stay within this


@cython.final
cdef class Calibration:
    """Maps scores, in their order, to the probit of the chance of a positive."""

    def __init__(self):
        self.intercept_variance, self.slope, self.slope_variance = 4.0, 0.3, 0.25

    cdef double standardise(self, double score) noexcept nogil:
        cdef double offset = score - self.mean
        if offset == 0.0:
            return 0.0
        return offset / (sqrt(self.variance) + fabs(offset) / REACH + 1e-12)

    cdef double apply(self, double score) noexcept nogil:
        return self.intercept + self.slope * self.standardise(score)

    cdef void learn(self, double score, int side, double weight) noexcept nogil:
        cdef double span = REMEMBERED_SHARE * self.count + LEAST_REMEMBERED
        cdef double fading = 1.0 / min(span, MOST_REMEMBERED)
        cdef double rate = max(fading, 1.0 / (self.count + 1.0))
        cdef double offset = min(max(score - self.mean, -1e100), 1e100)
        cdef double z, with_intercept, with_slope, growth
        cdef Step step

        self.count += 1.0
        self.mean += rate * offset
        self.variance = (1.0 - rate) * (self.variance + rate * offset * offset)

        z = self.standardise(score)
        with_intercept = self.intercept_variance + z * self.covariance
        with_slope = self.covariance + z * self.slope_variance
        step = weighted_step(
            2.0 * side - 1.0,
            self.intercept + self.slope * z,
            max(with_intercept + z * with_slope, 0.0),
            weight,
        )
        self.intercept += step.q * with_intercept
        self.slope = max(self.slope + step.q * with_slope, LEAST_SLOPE)
        self.intercept_variance += step.r * with_intercept * with_intercept
        self.covariance += step.r * with_intercept * with_slope
        self.slope_variance += step.r * with_slope * with_slope

        # Doubt grows back, but not past the prior's while only one class comes.
        if self.intercept_variance < 4.0 and self.slope_variance < 0.25:
            growth = 1.0 + fading
            self.intercept_variance *= growth
            self.covariance *= growth
            self.slope_variance *= growth

    def get_state(self):
        return {
            "count": self.count,
            "moments": np.array([self.mean, self.variance]),
            "line": np.array([self.intercept, self.slope]),
            "doubt": np.array(
                [self.intercept_variance, self.covariance, self.slope_variance]
            ),
        }

    @staticmethod
    def from_state(state):
        cdef Calibration self = Calibration()
        self.count = read_array(state, "count", ())
        self.mean, self.variance = read_array(state, "moments", (2,))
        self.intercept, self.slope = read_array(state, "line", (2,))
        self.intercept_variance, self.covariance, self.slope_variance = read_array(
            state, "doubt", (3,)
        )
        if min(self.count, self.variance) < 0.0 or self.slope <= 0.0:
            raise ValueError("The saved calibration is out of range.")
        return self

    @staticmethod
    def pooled(states):
        """For the mean of several learners, from the states of their calibrations."""
        counts = np.array([state["count"] for state in states])
        if not counts.any():
            return Calibration()
        means = {
            key: np.average([state[key] for state in states], axis=0, weights=counts)
            for key in ("moments", "line", "doubt")
        }
        return Calibration.from_state(means | {"count": counts.sum()})
