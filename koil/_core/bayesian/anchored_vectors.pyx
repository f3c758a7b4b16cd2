"""Dense vectors for columns that mostly hold one value, as one-hot columns do."""

import numpy as np

from koil._core.arrays import enlarged, zeros

cimport cython

from koil._core.dense_vectors cimport DenseVectors
from koil._core.row cimport Row
from koil._core.simd cimport TILE, simd

cdef enum:
    MAX_DIFFERENCES = 512


def find_anchor(rows):
    """Each column's median, if enough cells of these rows equal it; else None."""
    medians = np.sort(rows.T)[:, len(rows) // 2].copy()
    return medians if np.mean(rows == medians) > 0.4 else None


@cython.final
cdef class AnchoredVectors(DenseVectors):
    """A squared distance costs only the features where a row differs from `anchor`.

    The sum cancels, which is safe only because scaled values are bounded.
    """

    cdef const double[::1] usual
    cdef double[::1] to_anchor  # by slot: the squared distance

    def __init__(self, const double[::1] anchor):
        super().__init__(anchor.shape[0])
        self.usual, self.to_anchor = anchor, zeros((TILE,))

    @property
    def anchor(self):
        return np.array(self.usual)

    cdef int grow(self, Py_ssize_t capacity) except -1:
        DenseVectors.grow(self, capacity)
        self.to_anchor = enlarged(self.to_anchor, (self.tiles.shape[0] * TILE,))
        return 0

    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        cdef double total = 0.0, gap
        cdef Py_ssize_t j
        DenseVectors.put(self, slot, x)
        for j in range(x.size):
            gap = x.values[j] - self.usual[j]
            total += gap * gap
        self.to_anchor[slot] = total

    cdef Py_ssize_t span(self) noexcept nogil:
        return self.to_anchor.shape[0]  # a row reads too little to flush the cache

    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        # |x - v|² = |r - v|² + |x|² - |r|² - 2 (x - r) . v, for the anchor r.
        cdef const double* r = &self.usual[0]
        cdef ptrdiff_t features[MAX_DIFFERENCES]
        cdef double factors[MAX_DIFFERENCES]
        cdef double offset = 0.0, difference
        cdef Py_ssize_t j, k, count = 0
        for j in range(x.size):
            features[count] = j
            count += x.values[j] != r[j]
            if count == MAX_DIFFERENCES:
                DenseVectors.squared_distances(self, first, n, x, out)
                return
        for k in range(count):
            j = features[k]
            difference = x.values[j] - r[j]
            offset += difference * (x.values[j] + r[j])
            factors[k] = -2.0 * difference
        simd.amend_distances(
            self.tile(first),
            n,
            x.size,
            &self.to_anchor[first],
            offset,
            features,
            factors,
            count,
            out,
        )
