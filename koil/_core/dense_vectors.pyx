"""Dense vectors, kept by row to be read and in tiles to be compared."""

import numpy as np

from koil._core.arrays import enlarged, zeros

from koil._core.row cimport Row
from koil._core.simd cimport TILE, simd

cdef enum:
    VALUES_IN_CACHE = 3200  # most of a first-level cache of 32 KiB


cdef class DenseVectors(Vectors):
    def __init__(self, Py_ssize_t n_features):
        self.n_features = n_features
        self.rows = zeros((0, n_features))
        self.tiles = zeros((1, n_features, TILE))

    cdef int grow(self, Py_ssize_t capacity) except -1:
        n_tiles = (capacity + TILE - 1) // TILE
        self.rows = enlarged(self.rows, (capacity, self.n_features))
        self.tiles = enlarged(self.tiles, (n_tiles, self.n_features, TILE))
        return 0

    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        cdef double* row = &self.rows[slot, 0]
        cdef double* lane = &self.tiles[slot // TILE, 0, slot % TILE]
        cdef Py_ssize_t j
        for j in range(self.n_features):
            row[j] = lane[j * TILE] = x.values[j]

    cdef Row get(self, Py_ssize_t slot) noexcept nogil:
        cdef Row row
        row.size, row.values, row.indices = self.n_features, &self.rows[slot, 0], NULL
        return row

    cdef Py_ssize_t span(self) noexcept nogil:
        return TILE * max(VALUES_IN_CACHE // (TILE * self.n_features), 1)

    cdef const double* tile(self, Py_ssize_t slot) noexcept nogil:
        return &self.tiles[slot // TILE, 0, 0]

    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        simd.squared_distances(self.tile(first), n, x.size, x.values, out)

    cdef void manhattan_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        simd.manhattan_distances(self.tile(first), n, x.size, x.values, out)

    cdef void dot_products(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        simd.dot_products(self.tile(first), n, x.size, x.values, out)

    cdef object to_matrix(self, Py_ssize_t n):
        return np.asarray(self.rows)[:n].copy()
