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
