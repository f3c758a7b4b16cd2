"""What the dense and the sparse store of vectors have in common."""

import numpy as np
from scipy.sparse import csr_array

from cpython.pyport cimport PY_SSIZE_T_MAX

from koil._core.rows cimport Rows


cdef class Vectors:
    cdef int grow(self, Py_ssize_t capacity) except -1:
        raise NotImplementedError

    cdef int reserve(self, const Row* x) except -1 nogil:
        return 0

    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        pass

    cdef Row get(self, Py_ssize_t slot) noexcept nogil:
        pass

    cdef Py_ssize_t span(self) noexcept nogil:
        return PY_SSIZE_T_MAX // 2

    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        pass

    cdef void manhattan_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        pass

    cdef void dot_products(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        pass

    cdef object to_matrix(self, Py_ssize_t n):
        raise NotImplementedError

    cdef object row_to_matrix(self, const Row* x):
        values = np.empty(x.size)
        indices = np.empty(x.size if self.sparse else 0, dtype=np.int32)
        if x.size:
            values[:] = <double[:x.size]> <double*> x.values
        if not self.sparse:
            return values.reshape(1, -1)
        if x.size:
            indices[:] = <int[:x.size]> <int*> x.indices
        return csr_array((values, indices, [0, x.size]), shape=(1, self.n_features))

    cdef int fill(self, matrix) except -1:
        cdef Rows rows = Rows(matrix, self.sparse)
        cdef Row x
        cdef Py_ssize_t slot
        if rows.n_features != self.n_features:
            raise ValueError(
                f"Expected {self.n_features} features, got {rows.n_features}."
            )
        for slot in range(rows.size):
            x = rows.get(slot)
            self.reserve(&x)
            self.put(slot, &x)
        return 0
