# cython: cdivision=True
"""A kernel in Cython."""

from koil.kernels import Kernel, register_kernel

from koil.kernels cimport CompiledKernel, Row, Stored, squared_distances


cdef class _Cauchy(CompiledKernel):
    cdef double rate

    def prepare(self, n_features):
        if not self.gamma > 0:
            raise ValueError(f"gamma must be above 0, not {self.gamma!r}.")
        self.rate = self.gamma

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        cdef Py_ssize_t i
        squared_distances(stored, x, out)
        for i in range(stored.size):
            out[i] = 1.0 / (1.0 + self.rate * out[i])
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return 1.0


@register_kernel("cauchy")
class Cauchy(_Cauchy, Kernel):
    """1 / (1 + gamma |x - y|²)."""

    def __init__(self, gamma=1.0):
        self.gamma = gamma
