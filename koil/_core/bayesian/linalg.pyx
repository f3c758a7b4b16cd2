"""Matrix algebra for rebases. Unlike BLAS, it gives the same bits on any threads.

Matrices are padded to whole blocks, and nearly all the work is products of blocks.
"""

import numpy as np

from koil._core.arrays import zeros

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt

from koil._core.bayesian.symmetric cimport padded
from koil._core.simd cimport BLOCK, simd

# Below this size a whole call takes too little time to keep Ctrl-C waiting.
cdef Py_ssize_t LARGE = 512


def product(left, right):
    """Return `left @ right`, for matrices."""
    if left.shape[1] != len(right):
        raise ValueError(f"Cannot multiply shapes {left.shape} and {right.shape}.")
    cdef const double[:, ::1] A = in_blocks(left), B = in_blocks(right)
    cdef Py_ssize_t i = 0, n = A.shape[0], inner = len(right), width = B.shape[1], step
    cdef double[:, ::1] out = zeros((n, width))
    with nogil:
        while i < n and inner and width:
            step = min(n - i, 8 * BLOCK)
            simd.add_product(
                &out[i, 0], width, step, width,
                &A[i, 0], A.shape[1], 1,
                &B[0, 0], width, inner, 1.0,
            )
            answer_signals(n)
            i += step
    return np.asarray(out)[:len(left), :right.shape[1]]


def solve(matrix, right):
    """Return `inverse(matrix) @ right`, by elimination with partial pivoting."""
    if matrix.shape != (len(right), len(right)):
        raise ValueError(f"Cannot solve shapes {matrix.shape} and {right.shape}.")
    cdef double[:, ::1] M = augmented(matrix, right.shape[1])
    cdef Py_ssize_t block, i, k, n = M.shape[0], width = M.shape[1]
    np.asarray(M)[:len(right), n:n + right.shape[1]] = right
    with nogil:
        # Crout's order finishes a block of L's columns and of U's rows at a time.
        for block in range(n // BLOCK):
            k = BLOCK * block
            subtract_product(M, k, n, k, k + BLOCK, 0, k)
            pivot_columns(M, k)
            subtract_product(M, k, k + BLOCK, k + BLOCK, width, 0, k)
            for i in range(k + 1, k + BLOCK):
                subtract_rows(M, i, k + BLOCK, width, &M[i, k], 1, k, i)
            answer_signals(n)
        for block in reversed(range(n // BLOCK if width > n else 0)):
            k = BLOCK * block
            subtract_product(M, k, k + BLOCK, n, width, k + BLOCK, n)
            for i in reversed(range(k, k + BLOCK)):
                subtract_rows(M, i, n, width, &M[i, i + 1], 1, i + 1, k + BLOCK)
                multiply(&M[i, n], width - n, 1.0 / M[i, i])
            answer_signals(n)
    return np.asarray(M)[:len(right), n:n + right.shape[1]]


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


def invert(matrix):
    """Return the inverse of a symmetric matrix; None unless it is positive definite."""
    if matrix.shape != (len(matrix), len(matrix)):
        raise ValueError(f"Cannot invert shape {matrix.shape}.")
    # Cholesky's row operations turn [matrix, I] into [U, W], and the inverse is W' W.
    cdef double[:, ::1] M = augmented(matrix, len(matrix))
    cdef Py_ssize_t block, i, k, n = M.shape[0], width = M.shape[1]
    cdef double[:, ::1] lower = zeros((n, n))
    with nogil:
        for block in range(n // BLOCK):
            k = BLOCK * block
            simd.add_product(
                &M[k, k], width, BLOCK, n, &M[0, k], 1, width, &M[0, k], width, k, -1.0
            )
            for i in range(k, k + BLOCK):
                subtract_rows(M, i, i, n + i, &M[k, i], width, k, i)
                if not M[i, i] > 0.0:
                    with gil:
                        return None
                M[i, n + i] = 1.0
                multiply(&M[i, i], n + 1, 1.0 / sqrt(M[i, i]))
            answer_signals(n)
        for block in range(n // BLOCK):
            k = BLOCK * block
            simd.add_product(
                &lower[k, 0], n, BLOCK, k + BLOCK,
                &M[k, n + k], 1, width,
                &M[k, n], width, n - k, 1.0,
            )
            answer_signals(n)
    return mirror(np.asarray(lower)[:len(matrix), :len(matrix)])


def mirror(matrix):
    """Copy the lower triangle of a square matrix over the upper, and return it."""
    cdef double[:, :] square = matrix
    cdef Py_ssize_t i, j
    for i in range(min(square.shape[0], square.shape[1])):
        for j in range(i):
            square[j, i] = square[i, j]
    return matrix


cdef object in_blocks(matrix):
    n_rows, n_columns = matrix.shape
    if n_rows % BLOCK == n_columns % BLOCK == 0:
        return np.ascontiguousarray(matrix)
    blocks = zeros((padded(n_rows), padded(n_columns)))
    blocks[:n_rows, :n_columns] = matrix
    return blocks


cdef object augmented(matrix, Py_ssize_t n_columns):
    """A square matrix padded with the identity, and beside it columns of zeros."""
    cdef Py_ssize_t i, n = padded(len(matrix))
    blocks = zeros((n, n + padded(n_columns)))
    blocks[:len(matrix), :len(matrix)] = matrix
    for i in range(len(matrix), n):
        blocks[i, i] = 1.0
    return blocks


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


cdef inline void multiply(double* values, Py_ssize_t n, double factor) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        values[j] *= factor


cdef inline int answer_signals(Py_ssize_t n_rows) except -1 nogil:
    if n_rows > LARGE:
        with gil:
            PyErr_CheckSignals()
    return 0
