"""The posterior's matrices and their algebra.

Unlike BLAS, it gives the same bits on any threads. Matrices are padded to whole blocks,
and nearly all the work is products of blocks.
"""

import numpy as np

from koil._core.arrays import zeros
from koil._core.state import read_array

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from koil._core.simd cimport BLOCK, simd

cdef enum:
    MAX_HELD = 8
    ROWS_AT_ONCE = 64  # of a product, between looks for Ctrl-C
    LARGE = 512  # below this size no call takes long enough to keep Ctrl-C waiting


@cython.final
cdef class SymmetricMatrix:
    """Zeros, with room to grow to `capacity` rows."""

    def __init__(self, Py_ssize_t size, Py_ssize_t capacity):
        cdef Py_ssize_t room = padded(max(size, capacity, 1))
        memory = zeros((at(room, 0) + (2 * room + 1) * MAX_HELD,))
        self.size, self.packed = size, memory[:at(room, 0)]
        self.signs = memory[at(room, 0):][:MAX_HELD]
        self.roots, self.signed_roots = memory[at(room, 0) + MAX_HELD:].reshape(
            2, MAX_HELD, room
        )

    cdef double* row(self, Py_ssize_t i) noexcept nogil:
        return &self.packed[at(i, 0)]

    cdef void mirror(self) noexcept nogil:
        cdef Py_ssize_t i, j
        for i in range(self.size):
            for j in range(i - i % BLOCK, i):
                self.row(j)[i] = self.row(i)[j]

    cdef SymmetricMatrix copy(self, Py_ssize_t capacity):
        cdef SymmetricMatrix twin = SymmetricMatrix(self.size, capacity)
        memcpy(twin.row(0), self.row(0), n_packed(self) * sizeof(double))
        self.add_held(twin.row(0))
        return twin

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
        for i in range(self.size):
            out[i] = self.row(i)[i]
        for k in range(self.n_held):
            simd.add_products(
                out, &self.signed_roots[k, 0], &self.roots[k, 0], self.size
            )

    cdef void add_square(self, const double* v, double factor) noexcept nogil:
        cdef double sign = -1.0 if factor < 0.0 else 1.0, root = sqrt(sign * factor)
        cdef Py_ssize_t k = self.n_held
        simd.add_multiple(&self.roots[k, 0], v, self.size, root)
        simd.add_multiple(&self.signed_roots[k, 0], v, self.size, sign * root)
        self.signs[k], self.n_held = sign, k + 1
        if self.n_held == MAX_HELD:
            release_held(self)

    cdef void add(self, SymmetricMatrix other, double factor) noexcept nogil:
        simd.add_multiple(self.row(0), other.row(0), n_packed(self), factor)

    cdef void scale(self, double factor) noexcept nogil:
        rescale(self.row(0), n_packed(self), factor)

    cdef void move_towards(self, SymmetricMatrix other, double share) noexcept nogil:
        release_held(self)
        release_held(other)
        simd.move_towards(&self.packed[0], &other.packed[0], n_packed(self), share)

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

    def is_finite(self):
        return isfinite(simd.sum(self.row(0), n_packed(self)))

    def beside(self, SymmetricMatrix other not None):
        """The two along the diagonal of a new one. Neither may hold anything back."""
        cdef Py_ssize_t i, n = self.size
        cdef SymmetricMatrix both = SymmetricMatrix(n + other.size, 0)
        for i in range(n):
            memcpy(both.row(i), self.row(i), (i + 1) * sizeof(double))
        for i in range(other.size):
            memcpy(both.row(n + i) + n, other.row(i), (i + 1) * sizeof(double))
        both.mirror()
        return both

    def inverse(self, Py_ssize_t capacity):
        """None unless it is positive definite. It may hold nothing back."""
        # Cholesky's row operations turn [self, I] into [U, W], and the inverse is W' W.
        cdef Py_ssize_t block, i, k, n = padded(self.size), width = 2 * n + BLOCK
        cdef double[:, ::1] M = workspace(self.size)
        cdef SymmetricMatrix out = SymmetricMatrix(self.size, capacity)
        with nogil:
            write_square(self, &M[0, 0], width)
            for block in range(n // BLOCK):
                k = BLOCK * block
                simd.add_product(
                    &M[k, k], width, BLOCK, n,
                    &M[0, k], 1, width,
                    &M[0, k], width, k, -1.0,
                )
                for i in range(k, k + BLOCK):
                    subtract_rows(M, i, i, n + i, &M[k, i], width, k, i)
                    if not M[i, i] > 0.0:
                        with gil:
                            return None
                    M[i, n + i] = i < self.size
                    rescale(&M[i, i], n + 1, 1.0 / sqrt(M[i, i]))
                answer_signals(n)
            for block in range(n // BLOCK):
                k = BLOCK * block
                simd.add_product(
                    out.row(k), k + BLOCK, BLOCK, k + BLOCK,
                    &M[k, n + k], 1, width,
                    &M[k, n], width, n - k, 1.0,
                )
                answer_signals(n)
        return out

    def get_state(self):
        """What is held back stays apart, as adding it now would change later bits."""
        packed, n = self.packed.base, self.size
        rows = [packed[at(i, 0):at(i, i) + 1] for i in range(n)]
        return {
            "lower": np.concatenate([np.zeros(0), *rows]),
            "roots": np.array(self.roots)[:self.n_held, :n].copy(),
            "signs": np.array(self.signs)[:self.n_held],
        }


def read_symmetric(state, key, size, capacity):
    """Undo the `get_state` that `state[key]` is, trusting nothing."""
    cdef const double[::1] lower
    try:
        saved, n_held = state[key], min(len(state[key]["signs"]), MAX_HELD - 1)
        lower = read_array(saved, "lower", (size * (size + 1) // 2,))
        roots = read_array(saved, "roots", (n_held, size))
        signs = read_array(saved, "signs", (n_held,))
    except ValueError as error:
        raise ValueError(f"The saved {key!r} is damaged. {error}") from None
    cdef SymmetricMatrix matrix = SymmetricMatrix(size, capacity)
    cdef Py_ssize_t i
    for i in range(size):
        memcpy(matrix.row(i), &lower[i * (i + 1) // 2], (i + 1) * sizeof(double))
    matrix.mirror()
    np.asarray(matrix.roots)[:n_held, :size] = roots
    np.asarray(matrix.signed_roots)[:n_held, :size] = signs[:, None] * roots
    np.asarray(matrix.signs)[:n_held] = signs
    matrix.n_held = n_held
    return matrix


def solve_symmetric(
    SymmetricMatrix S not None,
    SymmetricMatrix D not None,
    const double[::1] a not None,
    const double[::1] units not None,
    Py_ssize_t capacity,
):
    """Return (I + S D)⁻¹ times `a`, and times S. Neither may hold anything back.

    Pivots are chosen as if each row and column of D were divided by its unit.
    """
    cdef Py_ssize_t i, j, size = S.size, n = padded(size), width = 2 * n + BLOCK
    if not size == D.size == a.shape[0] == units.shape[0]:
        raise ValueError("The matrices and vectors differ in size.")
    cdef double[:, ::1] M = workspace(size)  # [I + S D, S, a]
    cdef double[:, ::1] square = zeros((max(n, 1), max(n, 1)))
    cdef SymmetricMatrix out = SymmetricMatrix(size, capacity)
    with nogil:
        write_square(S, &M[0, n], width)
        write_square(D, &square[0, 0], n)
        for i in range(size):
            M[i, i], M[i, 2 * n] = 1.0, a[i]
        for j in range((n + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE):
            i = j * ROWS_AT_ONCE
            simd.add_product(
                &M[i, 0], width, min(n - i, <Py_ssize_t> ROWS_AT_ONCE), n,
                &M[i, n], width, 1,
                &square[0, 0], n, size, 1.0,
            )
            answer_signals(n)
        for i in range(size):
            rescale(&M[i, 0], width, units[i])
        solve(M, n)
        for i in range(size):
            for j in range(i + 1):
                out.row(i)[j] = 0.5 * (M[i, n + j] + M[j, n + i])
        out.mirror()
    return M.base[:size, 2 * n].copy(), out


cdef object workspace(Py_ssize_t size):
    """Zeros for two padded squares and a block of columns; the first's padding is I."""
    cdef Py_ssize_t i, n = padded(size)
    cdef double[:, ::1] M = zeros((max(n, 1), 2 * n + BLOCK))
    for i in range(size, n):
        M[i, i] = 1.0
    return M.base


cdef void write_square(
    SymmetricMatrix A, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, j, k, block
    for i in range(A.size):
        memcpy(out + i * stride, A.row(i), min(padded(i + 1), A.size) * sizeof(double))
    # Above the diagonal a block's rows at a time, so that writes fill cache lines.
    for block in range(1, padded(A.size) // BLOCK):
        k = BLOCK * block
        for j in range(k):
            for i in range(min(A.size - k, <Py_ssize_t> BLOCK)):
                out[j * stride + k + i] = A.row(k)[i * (k + BLOCK) + j]


cdef int solve(double[:, ::1] M, Py_ssize_t n) except -1 nogil:
    """Multiply all columns from n by the inverse of those before, pivoting on rows."""
    cdef Py_ssize_t block, i, k, width = M.shape[1]
    # Crout's order finishes a block of L's columns and of U's rows at a time.
    for block in range(n // BLOCK):
        k = BLOCK * block
        subtract_product(M, k, n, k, k + BLOCK, 0, k)
        pivot_columns(M, k)
        subtract_product(M, k, k + BLOCK, k + BLOCK, width, 0, k)
        for i in range(k + 1, k + BLOCK):
            subtract_rows(M, i, k + BLOCK, width, &M[i, k], 1, k, i)
        answer_signals(n)
    for block in reversed(range(n // BLOCK)):
        k = BLOCK * block
        subtract_product(M, k, k + BLOCK, n, width, k + BLOCK, n)
        for i in reversed(range(k, k + BLOCK)):
            subtract_rows(M, i, n, width, &M[i, i + 1], 1, i + 1, k + BLOCK)
            rescale(&M[i, n], width - n, 1.0 / M[i, i])
        answer_signals(n)
    return 0


cdef void pivot_columns(double[:, ::1] M, Py_ssize_t first) noexcept nogil:
    """Eliminate within the block of columns from `first`, swapping whole rows."""
    cdef Py_ssize_t i, j, k, best
    cdef double inverse, factor
    for k in range(first, first + BLOCK):
        best = k
        for i in range(k, M.shape[0]):
            if fabs(M[i, k]) > fabs(M[best, k]):
                best = i
        for j in range(M.shape[1] if best != k else 0):
            M[k, j], M[best, j] = M[best, j], M[k, j]
        inverse = 1.0 / M[k, k]
        for i in range(k + 1, M.shape[0]):
            M[i, k] = factor = M[i, k] * inverse
            for j in range(k + 1, first + BLOCK):
                M[i, j] -= factor * M[k, j]


cdef inline void subtract_product(
    double[:, ::1] M,
    Py_ssize_t top,
    Py_ssize_t bottom,
    Py_ssize_t left,
    Py_ssize_t right,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """M[top:bottom, left:right] -= M[top:bottom, start:stop] @ M[start:stop, ...]"""
    cdef Py_ssize_t width = M.shape[1]
    if start < stop and left < right:
        simd.add_product(
            &M[top, left], width, bottom - top, right - left,
            &M[top, start], width, 1,
            &M[start, left], width, stop - start, -1.0,
        )


cdef inline void subtract_rows(
    double[:, ::1] M,
    Py_ssize_t row,
    Py_ssize_t left,
    Py_ssize_t right,
    const double* factors,
    Py_ssize_t stride,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """M[row, left:right] -= factors @ M[start:stop, left:right], within one block."""
    cdef double negated[BLOCK]
    cdef Py_ssize_t k, n = stop - start
    for k in range(n):
        negated[k] = -factors[k * stride]
    if n and left < right:
        simd.add_rows(
            &M[row, left], right - left, &M[start, left], M.shape[1], negated, n
        )


cdef inline void rescale(double* values, Py_ssize_t n, double factor) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        values[j] *= factor


cdef inline int answer_signals(Py_ssize_t n_rows) except -1 nogil:
    if n_rows > LARGE:
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline Py_ssize_t n_packed(SymmetricMatrix self) noexcept nogil:
    return at(padded(self.size), 0)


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
