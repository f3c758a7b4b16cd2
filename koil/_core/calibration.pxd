cdef class Calibration:
    cdef double count  # of the lessons so far
    cdef double mean, variance  # of recent scores
    # A Gaussian belief about the intercept and the slope on standardised scores.
    cdef double intercept, slope
    cdef double intercept_variance, covariance, slope_variance

    cdef double standardise(self, double score) noexcept nogil
    cdef double apply(self, double score) noexcept nogil
    # `score` is the one that the row had before it was learned.
    cdef void learn(self, double score, int side, double weight) noexcept nogil
