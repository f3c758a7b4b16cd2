# The contract for compiled kernels. Plug-ins cimport it from koil.kernels.

from koil._core.plugin cimport PluginInterface1
from koil._core.row cimport Row


# Some or all of the stored vectors; read them with the functions below.
cdef struct Stored:
    Py_ssize_t size
    Py_ssize_t n_features
    void* _vectors
    Py_ssize_t _first


# Both methods may run in several threads at once, so they must not change `self`.
cdef class CompiledKernel(PluginInterface1):
    # Write k(stored vector i, x) to out[i], for each i below stored.size; return 0.
    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil
    # Return k(x, x).
    cdef double diagonal(self, const Row* x) except? -1 nogil


# Each writes stored.size values, with vector instructions, for dense and sparse rows.
cdef void squared_distances(
    const Stored* stored, const Row* x, double* out
) noexcept nogil
cdef void manhattan_distances(
    const Stored* stored, const Row* x, double* out
) noexcept nogil
cdef void dot_products(const Stored* stored, const Row* x, double* out) noexcept nogil

# values = exp(factor * values)
cdef void exponentiate(double* values, Py_ssize_t n, double factor) noexcept nogil
# values = (values + values ** 4 + values ** 16) / 3, for values from 0 to 1
cdef void mix_powers(double* values, Py_ssize_t n) noexcept nogil
cdef double squared_norm(const Row* x) noexcept nogil
# Vector i, below stored.size, dense or sparse as `x` is.
cdef Row stored_row(const Stored* stored, Py_ssize_t i) noexcept nogil
