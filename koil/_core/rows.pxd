from libc.stdint cimport int32_t, int64_t

from koil._core.row cimport Row


cdef class Rows:
    cdef readonly Py_ssize_t size, n_features
    cdef readonly bint sparse
    cdef const double[::1] values
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] starts

    cdef Row get(self, Py_ssize_t i) noexcept nogil
