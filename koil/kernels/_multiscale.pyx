"""A mean of Gaussians, so that no single width has to be right."""

import numpy as np

from koil.kernels import Kernel, register_kernel, resolve_gamma

from koil.kernels cimport (
    CompiledKernel,
    Row,
    Stored,
    exponentiate,
    mix_powers,
    squared_distances,
)


cdef class _Multiscale(CompiledKernel):
    cdef double rate  # of the widest Gaussian; the others are its powers

    def prepare(self, n_features):
        self.rate = resolve_gamma(self.gamma, n_features) / 4

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        squared_distances(stored, x, out)
        exponentiate(out, stored.size, -self.rate)
        mix_powers(out, stored.size)
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return 1.0

    def slopes(self, distances):
        """Return minus the derivative of k at each of these distances."""
        cdef double[::1] values = np.array(distances, dtype=np.float64)
        cdef double middle, narrowest
        cdef Py_ssize_t i
        if values.shape[0]:
            exponentiate(&values[0], values.shape[0], -self.rate)
        for i in range(values.shape[0]):
            middle = fourth_power(max(values[i], 1e-10))
            narrowest = fourth_power(middle)
            values[i] = self.rate / 3 * (values[i] + 4 * middle + 16 * narrowest)
        return np.asarray(values)


cdef inline double fourth_power(double x) noexcept:
    return (x * x) * (x * x)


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
