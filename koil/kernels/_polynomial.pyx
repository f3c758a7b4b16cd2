"""The polynomial kernel."""

from koil.kernels import (
    Kernel,
    check_integer,
    check_real,
    register_kernel,
    resolve_gamma,
)

from libc.math cimport INFINITY

from koil.kernels cimport CompiledKernel, Row, Stored, dot_products, squared_norm


cdef class _Polynomial(CompiledKernel):
    cdef long long exponent
    cdef double factor, offset

    def prepare(self, n_features):
        self.exponent = check_integer("degree", self.degree)
        self.factor = resolve_gamma(self.gamma, n_features)
        self.offset = check_real("coef0", self.coef0, above=-INFINITY)

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        cdef double factor = self.factor, offset = self.offset
        cdef Py_ssize_t i
        dot_products(stored, x, out)
        for i in range(stored.size):
            out[i] = power(factor * out[i] + offset, self.exponent)
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return power(self.factor * squared_norm(x) + self.offset, self.exponent)


cdef inline double power(double base, long long exponent) noexcept nogil:
    cdef double result = base if exponent & 1 else 1.0
    while exponent > 1:
        exponent >>= 1
        base *= base
        if exponent & 1:
            result *= base
    return result


@register_kernel("polynomial")
class Polynomial(_Polynomial, Kernel):
    """(gamma x · y + coef0) ** degree; by default the paper's (x · y) ** degree.

    Parameters
    ----------
    degree : int, default=3
    gamma : float or None, default=1.0
        None means 1 / n_features.
    coef0 : float, default=0.0
    """

    def __init__(self, degree=3, *, gamma=1.0, coef0=0.0):
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
