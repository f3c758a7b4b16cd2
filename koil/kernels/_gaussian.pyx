"""The Gaussian kernel."""

import numpy as np

from koil.kernels import Kernel, register_kernel, resolve_gamma

from koil.kernels cimport CompiledKernel, Row, Stored, exponentiate, squared_distances


cdef class _Gaussian(CompiledKernel):
    cdef double rate

    def prepare(self, n_features):
        self.rate = resolve_gamma(self.gamma, n_features)

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        squared_distances(stored, x, out)
        exponentiate(out, stored.size, -self.rate)
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return 1.0

    def slopes(self, distances):
        """Return minus the derivative of k at each of these distances."""
        cdef double[::1] values = np.array(distances, dtype=np.float64)
        if values.shape[0]:
            exponentiate(&values[0], values.shape[0], -self.rate)
        return self.rate * np.asarray(values)


@register_kernel("gaussian")
class Gaussian(_Gaussian, Kernel):
    """exp(-gamma |x - y|²).

    Parameters
    ----------
    gamma : float, optional
        1 / (2 sigma²) for a width of sigma. By default 1 / n_features.
    """

    def __init__(self, gamma=None):
        self.gamma = gamma
