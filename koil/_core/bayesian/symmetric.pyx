"""The storage of the posterior's two matrices."""

import numpy as np

from koil._core.arrays import zeros
from koil._core.state import read_array

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from koil._core.simd cimport BLOCK, simd

cdef enum:
    MAX_HELD = 8


@cython.final
cdef class SymmetricMatrix:
    """Copies the lower triangle of `matrix`, with room to grow to `capacity` rows."""

    def __init__(self, const double[:, :] matrix, Py_ssize_t capacity):
        cdef Py_ssize_t i, j, room = padded(capacity)
        cdef double* row
        if not matrix.shape[0] == matrix.shape[1] <= capacity:
            raise ValueError(f"Expected a square matrix of at most {capacity} rows.")
        self.size, self.packed = matrix.shape[0], zeros((at(room, 0),))
        self.roots, self.signed_roots = zeros((2, MAX_HELD, room))
        self.signs = np.zeros(MAX_HELD)
        for i in range(self.size):
            row = &self.packed[at(i, 0)]
            for j in range(i + 1):
                row[j] = matrix[i, j]
            for j in range(i + 1, min(padded(i + 1), self.size)):
                row[j] = matrix[j, i]

    cdef void multiply(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t k, n = padded(self.size)
        cdef double factors[MAX_HELD]
        simd.symmetric_product(&self.packed[0], n, vector, out)
        for k in range(self.n_held):
            factors[k] = simd.dot(&self.signed_roots[k, 0], vector, n)
        add_roots(self, factors, out)

    cdef void column(self, Py_ssize_t slot, double* out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double factors[MAX_HELD]
        for i in range(padded(self.size)):
            out[i] = self.packed[at(slot, i)]
        for k in range(self.n_held):
            factors[k] = self.signed_roots[k, slot]
        add_roots(self, factors, out)

    cdef void diagonal(self, double* out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double total
        for i in range(self.size):
            total = self.packed[at(i, i)]
            for k in range(self.n_held):
                total += self.signed_roots[k, i] * self.roots[k, i]
            out[i] = total

    cdef void add_square(self, const double* v, double factor) noexcept nogil:
        cdef double sign = -1.0 if factor < 0.0 else 1.0, root = sqrt(sign * factor)
        cdef Py_ssize_t k = self.n_held
        simd.add_multiple(&self.roots[k, 0], v, self.size, root)
        simd.add_multiple(&self.signed_roots[k, 0], v, self.size, sign * root)
        self.signs[k], self.n_held = sign, k + 1
        if self.n_held == MAX_HELD:
            release_held(self)

    cdef void move_towards(self, SymmetricMatrix other, double share) noexcept nogil:
        cdef Py_ssize_t n = at(padded(self.size), 0)
        release_held(self)
        release_held(other)
        simd.move_towards(&self.packed[0], &other.packed[0], n, share)

    cdef void remove(self, Py_ssize_t slot) noexcept nogil:
        cdef double* matrix = &self.packed[0]
        cdef Py_ssize_t j, k, last = self.size - 1
        matrix[at(last, slot)] = matrix[at(last, last)]
        for j in range(last):
            put(matrix, slot, j, matrix[at(last, j)])
            put(matrix, last, j, 0.0)
        matrix[at(last, last)] = 0.0
        for k in range(self.n_held):
            self.roots[k, slot] = self.roots[k, last]
            self.signed_roots[k, slot] = self.signed_roots[k, last]
            self.roots[k, last] = self.signed_roots[k, last] = 0.0
        self.size = last

    cdef void add_held(self, double* packed) noexcept nogil:
        cdef Py_ssize_t first, width = BLOCK, stride = self.roots.shape[1]
        while self.n_held and width <= padded(self.size):
            first = width - BLOCK
            simd.add_product(
                packed + at(first, 0), width, BLOCK, width,
                &self.signed_roots[0, first], 1, stride,
                &self.roots[0, 0], stride, self.n_held, 1.0,
            )
            width += BLOCK

    def to_array(self):
        cdef double[::1] packed = np.array(self.packed)
        cdef double[:, ::1] square = np.empty((self.size, self.size))
        cdef const double* row
        cdef Py_ssize_t i, j
        self.add_held(&packed[0])
        for i in range(self.size):
            row = &packed[at(i, 0)]
            for j in range(i + 1):
                square[i, j] = square[j, i] = row[j]
        return np.asarray(square)

    def get_state(self):
        """What is held back stays apart, as adding it now would change later bits."""
        packed, n = np.asarray(self.packed), self.size
        rows = [packed[at(i, 0):at(i, i) + 1] for i in range(n)]
        return {
            "lower": np.concatenate([np.zeros(0), *rows]),
            "roots": np.array(self.roots)[:self.n_held, :n].copy(),
            "signs": np.array(self.signs)[:self.n_held],
        }


def read_symmetric(state, key, size, capacity):
    """Undo the `get_state` that `state[key]` is, trusting nothing."""
    try:
        saved, n_held = state[key], min(len(state[key]["signs"]), MAX_HELD - 1)
        lower = read_array(saved, "lower", (size * (size + 1) // 2,))
        roots = read_array(saved, "roots", (n_held, size))
        signs = read_array(saved, "signs", (n_held,))
    except ValueError as error:
        raise ValueError(f"The saved {key!r} is damaged. {error}") from None
    square = np.zeros((size, size))
    square[np.tri(size, dtype=bool)] = lower
    cdef SymmetricMatrix matrix = SymmetricMatrix(square, capacity)
    np.asarray(matrix.roots)[:n_held, :size] = roots
    np.asarray(matrix.signed_roots)[:n_held, :size] = signs[:, None] * roots
    np.asarray(matrix.signs)[:n_held] = signs
    matrix.n_held = n_held
    return matrix


cdef inline void add_roots(
    SymmetricMatrix self, const double* factors, double* out
) noexcept nogil:
    cdef Py_ssize_t n = padded(self.size), stride = self.roots.shape[1]
    simd.add_rows(out, n, &self.roots[0, 0], stride, factors, self.n_held)


cdef void release_held(SymmetricMatrix self) noexcept nogil:
    cdef size_t n_bytes = self.n_held * self.roots.shape[1] * sizeof(double)
    self.add_held(&self.packed[0])
    memset(&self.roots[0, 0], 0, n_bytes)
    memset(&self.signed_roots[0, 0], 0, n_bytes)
    self.n_held = 0


cdef Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + BLOCK - 1) // BLOCK * BLOCK


cdef void pad(double* values, Py_ssize_t n) noexcept nogil:
    memset(values + n, 0, (padded(n) - n) * sizeof(double))


cdef inline Py_ssize_t at(size_t i, size_t j) noexcept nogil:
    """Where entry (i, j) is packed, or else its mirror image."""
    if j // BLOCK > i // BLOCK:
        i, j = j, i
    cdef size_t n_blocks = i // BLOCK + 1
    return BLOCK * n_blocks * (BLOCK // 2 * (n_blocks - 1) + i % BLOCK) + j


cdef inline void put(
    double* matrix, Py_ssize_t i, Py_ssize_t j, double value
) noexcept nogil:
    matrix[at(i, j)] = matrix[at(j, i)] = value
