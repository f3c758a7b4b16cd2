"""A mean of Gaussians, so that no single width has to be right."""

import numpy as np

from koil.kernels._base import Kernel, register_kernel, resolve_gamma

from koil._core.simd cimport simd
from koil.kernels cimport CompiledKernel, Row, Stored, exponentiate, squared_distances


cdef class _Multiscale(CompiledKernel):
    cdef double rate  # of the widest Gaussian; the others are its powers

    def prepare(self, n_features):
        self.rate = resolve_gamma(self.gamma, n_features) / 4

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        squared_distances(stored, x, out)
        exponentiate(out, stored.size, -self.rate)
        simd.mix_powers(out, stored.size)
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return 1.0

    def _slopes(self, distances):
        """Minus the derivative of k at these squared distances."""
        widest = np.exp(np.maximum(-self.rate * distances, -40.0))
        middle = np.square(np.square(widest))
        narrowest = np.square(np.square(middle))
        return self.rate / 3 * (widest + 4 * middle + 16 * narrowest)


@register_kernel("multiscale")
class Multiscale(_Multiscale, Kernel):
    """The mean of exp(-c gamma |x - y|²) over c = 1/4, 1 and 4.

    It costs little more than one Gaussian, and is the Bayesian learner's default.

    Parameters
    ----------
    gamma : float, optional
        That of the middle Gaussian. By default 1 / n_features.
    """

    def __init__(self, gamma=None):
        self.gamma = gamma
