"""The Laplacian kernel."""

from koil.kernels._base import Kernel, register_kernel, resolve_gamma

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


@register_kernel("laplacian")
class Laplacian(_Laplacian, Kernel):
    """exp(-gamma |x - y|₁), as scikit-learn's `laplacian_kernel`.

    Parameters
    ----------
    gamma : float, optional
        The inverse of the width. By default 1 / n_features.
    """

    def __init__(self, gamma=None):
        self.gamma = gamma
