"""The linear kernel."""

from koil.kernels import Kernel, register_kernel

from koil.kernels cimport CompiledKernel, Row, Stored, dot_products, squared_norm


cdef class _Linear(CompiledKernel):
    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        dot_products(stored, x, out)
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return squared_norm(x)


@register_kernel("linear")
class Linear(_Linear, Kernel):
    """x · y."""
