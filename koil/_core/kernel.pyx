"""The base class of kernels, and the routines that compiled ones are built from."""

import numpy as np
from scipy.sparse import issparse

from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors

from koil._core.rows cimport Rows
from koil._core.simd cimport simd
from koil._core.vectors cimport Vectors


cdef class CompiledKernel(PluginInterface1):
    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        with gil:
            raise NotImplementedError(
                f"{type(self).__name__} must define __call__(X, Y), or row in Cython."
            )

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} must define diagonal.")

    def prepare(self, n_features):
        """Check the parameters and get ready for rows of `n_features` features."""

    def __call__(self, X, Y):
        """Return k(X[i], Y[j]) as an array of shape (len(X), len(Y))."""
        X, Y = [M if issparse(M) else np.asarray(M, dtype=np.float64) for M in (X, Y)]
        if X.ndim != 2 or Y.ndim != 2 or not 0 < X.shape[1] == Y.shape[1]:
            raise ValueError(
                "A kernel takes two matrices with the same features, not shapes "
                f"{X.shape} and {Y.shape}."
            )
        cdef Rows rows = Rows(X, issparse(X) or issparse(Y))
        cdef Vectors vectors = (SparseVectors if rows.sparse else DenseVectors)(
            rows.n_features
        )
        cdef Stored stored = Stored(Y.shape[0], rows.n_features, <void*> vectors, 0)
        cdef double[:, ::1] gram = np.zeros((rows.size, stored.size))
        cdef Row x
        cdef Py_ssize_t i
        self.prepare(rows.n_features)
        vectors.grow(stored.size)
        vectors.fill(Y)
        with nogil:
            for i in range(rows.size if stored.size else 0):
                x = rows.get(i)
                self.row(&stored, &x, &gram[i, 0])
        return np.asarray(gram)


cdef void squared_distances(
    const Stored* stored, const Row* x, double* out
) noexcept nogil:
    (<Vectors> stored._vectors).squared_distances(stored._first, stored.size, x, out)


cdef void manhattan_distances(
    const Stored* stored, const Row* x, double* out
) noexcept nogil:
    (<Vectors> stored._vectors).manhattan_distances(stored._first, stored.size, x, out)


cdef void dot_products(const Stored* stored, const Row* x, double* out) noexcept nogil:
    (<Vectors> stored._vectors).dot_products(stored._first, stored.size, x, out)


cdef void exponentiate(double* values, Py_ssize_t n, double factor) noexcept nogil:
    simd.exponentiate(values, n, factor)


cdef void mix_powers(double* values, Py_ssize_t n) noexcept nogil:
    simd.mix_powers(values, n)


cdef double squared_norm(const Row* x) noexcept nogil:
    return simd.dot(x.values, x.values, x.size)


cdef Row stored_row(const Stored* stored, Py_ssize_t i) noexcept nogil:
    return (<Vectors> stored._vectors).get(stored._first + i)
