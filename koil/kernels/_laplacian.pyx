"""The Laplacian kernel."""

import numpy as np

from koil.kernels import Kernel, register_kernel, resolve_gamma

from koil.kernels cimport CompiledKernel, Row, Stored, exponentiate, manhattan_distances


cdef class _Laplacian(CompiledKernel):
    cdef double rate

    def prepare(self, n_features):
        self.rate = resolve_gamma(self.gamma, n_features)

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        manhattan_distances(stored, x, out)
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


@register_kernel("laplacian")
class Laplacian(_Laplacian, Kernel):
    """exp(-gamma |x - y|₁), as scikit-learn's `laplacian_kernel`.

    Parameters
    ----------
    gamma : float, optional
        The inverse of the width. By default 1 / n_features.
    """

    distance = "manhattan"

    def __init__(self, gamma=None):
        self.gamma = gamma
