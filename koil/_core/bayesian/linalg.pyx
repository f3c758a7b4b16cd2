"""Matrix algebra for rebases. Unlike BLAS, it gives the same bits on any threads."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt

from koil._core.simd cimport simd

# Below this size a whole call takes too little time to keep Ctrl-C waiting.
cdef Py_ssize_t LARGE = 512
# This many rows stay in the nearest cache while they are added to all the others.
cdef enum:
    PANEL = 12


def product(left, right):
    """Return `left @ right`, for matrices."""
    cdef const double[:, ::1] A = np.ascontiguousarray(left)
    cdef const double[:, ::1] B = np.ascontiguousarray(right)
    cdef Py_ssize_t i, k, panel
    cdef Py_ssize_t n = A.shape[0], inner = B.shape[0], width = B.shape[1]
    cdef double[:, ::1] out = np.zeros((n, width))
    if A.shape[1] != inner:
        raise ValueError(f"Cannot multiply shapes {left.shape} and {right.shape}.")
    with nogil:
        for panel in range(count_panels(inner) if width else 0):
            k = PANEL * panel
            for i in range(n):
                add_panel(&out[i, 0], &A[i, 0], B, k, min(k + PANEL, inner))
            answer_signals(k, n)
    return np.asarray(out)


def solve(matrix, right):
    """Return `inverse(matrix) @ right`, by elimination with partial pivoting."""
    cdef double[:, ::1] A = np.array(matrix, order="C")
    cdef Py_ssize_t[::1] order = np.arange(A.shape[0])
    cdef Py_ssize_t i, k, end, panel, n = A.shape[0], n_panels = count_panels(n)
    if matrix.shape != (len(right), n):
        raise ValueError(f"Cannot solve shapes {matrix.shape} and {right.shape}.")
    with nogil:
        eliminate(A, order)
    cdef double[:, ::1] X = np.ascontiguousarray(right[np.asarray(order)])
    with nogil:
        for panel in range(n_panels):
            k = PANEL * panel
            for i in range(k + 1, n):
                add_panel(&X[i, 0], &A[i, 0], X, k, min(k + PANEL, i))
            answer_signals(k, n)
        for panel in reversed(range(n_panels)):
            k, end = PANEL * panel, min(PANEL * (panel + 1), n)
            for i in reversed(range(end)):
                add_panel(&X[i, 0], &A[i, 0], X, max(k, i + 1), end)
                if i >= k:
                    multiply(&X[i, 0], X.shape[1], 1.0 / A[i, i])
            answer_signals(k, n)
    return np.asarray(X)


cdef inline Py_ssize_t count_panels(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + PANEL - 1) // PANEL


cdef inline void add_panel(
    double* target,
    const double* factors,
    const double[:, ::1] rows,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Add factors[k] times row k, for k in range(start, stop)."""
    cdef Py_ssize_t n = rows.shape[1]
    if start < stop:
        simd.add_rows(target, n, &rows[start, 0], n, factors + start, stop - start)


cdef int eliminate(double[:, ::1] A, Py_ssize_t[::1] order) except -1 nogil:
    """Leave L and U of the rows in `order` in A, negated off the diagonal.

    This is Crout's order, which finishes one column of L and one row of U at a time.
    """
    cdef Py_ssize_t i, j, k, best, n = A.shape[0]
    cdef double[::1] column
    with gil:
        column = np.empty(n)
    for k in range(n):
        for j in range(k):
            column[j] = A[j, k]
        best = k
        for i in range(k, n):
            A[i, k] -= simd.dot(&A[i, 0], &column[0], k)
            if fabs(A[i, k]) > fabs(A[best, k]):
                best = i
        if best != k:
            order[k], order[best] = order[best], order[k]
            for j in range(n):
                A[k, j], A[best, j] = A[best, j], A[k, j]
        if k + 1 < n:
            multiply(&A[k, k + 1], n - 1 - k, -1.0)
            simd.add_rows(&A[k, k + 1], n - 1 - k, &A[0, k + 1], n, &A[k, 0], k)
        for i in range(k + 1, n):
            A[i, k] /= -A[k, k]
        answer_signals(k, n)
    return 0


def invert(matrix):
    """Return the inverse of a symmetric matrix; None unless it is positive definite."""
    cdef Py_ssize_t i, k, n = len(matrix)
    # Cholesky's row operations turn [matrix, I] into [U, W], and the inverse is W' W.
    cdef double[:, ::1] A = np.hstack([matrix, np.eye(n)])
    cdef double[:, ::1] lower = np.zeros((n, n))
    cdef double[::1] factors = np.empty(n)
    if matrix.shape != (n, n):
        raise ValueError(f"Cannot invert shape {matrix.shape}.")
    with nogil:
        for i in range(n):
            for k in range(i):
                factors[k] = -A[k, i]
            simd.add_rows(&A[i, i], n, &A[0, i], 2 * n, &factors[0], i)
            if not A[i, i] > 0.0:
                with gil:
                    return None
            multiply(&A[i, i], n + 1, 1.0 / sqrt(A[i, i]))
            answer_signals(i, n)
        for i in range(n):
            for k in range(i, n):
                factors[k] = A[k, n + i]
            simd.add_rows(&lower[i, 0], i + 1, &A[i, n], 2 * n, &factors[i], n - i)
            answer_signals(i, n)
    return mirrored(np.asarray(lower))


def mirrored(matrix):
    """The symmetric matrix that has the lower triangle of `matrix`."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)


cdef inline void multiply(double* values, Py_ssize_t n, double factor) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        values[j] *= factor


cdef inline int answer_signals(Py_ssize_t row, Py_ssize_t n_rows) except -1 nogil:
    if n_rows > LARGE and row % (2 * PANEL) == 0:
        with gil:
            PyErr_CheckSignals()
    return 0
