"""The updates of a sparse online Gaussian process (Csato and Opper, 2002)."""

import numpy as np

from koil._core.arrays import zeros

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from koil._core.simd cimport BLOCK, simd


@cython.final
cdef class Posterior:
    """Copies the symmetric S and Q; works in place on `weights`, up to its length."""

    def __init__(self, double[::1] weights, S, Q):
        cdef Py_ssize_t room = padded(weights.shape[0])
        if not S.shape == Q.shape == (len(S), len(S)) or len(S) > weights.shape[0]:
            raise ValueError(f"S {S.shape} and Q {Q.shape} do not fit the weights.")
        self.size, self.a = len(S), weights
        self.S, self.Q = packed(S, room), packed(Q, room)
        self.u, self.s, self.e = zeros((3, room))
        self.first_scratch, self.second_scratch = zeros((2, room))

    cdef void meet(self, double prior_variance) noexcept nogil:
        cdef double* u = &self.u[0]
        cdef double change = self.variance_change(u, &self.s[0])
        simd.symmetric_product(&self.Q[0], padded(self.size), u, &self.e[0])
        self.novelty = prior_variance - simd.dot(u, &self.e[0], self.size)
        # The margin keeps steps from chasing rounding errors, if the prior is vast.
        self.variance = max(prior_variance + change, self.novelty)
        self.variance += 1e-9 * prior_variance

    cdef double variance_change(self, double* u, double* scratch) noexcept nogil:
        pad(u, self.size)
        simd.symmetric_product(&self.S[0], padded(self.size), u, scratch)
        return simd.dot(u, scratch, self.size)

    cdef double cost_with_newcomer(self, Py_ssize_t slot) noexcept nogil:
        cdef double q = self.step.q, r = self.step.r, s, e
        if slot == self.size:
            return (q * q - r) * self.novelty
        s, e = self.s[slot], self.e[slot]
        return removal_cost(
            self.a[slot] + q * s,
            self.S[at(slot, slot)] + r * s * s,
            self.Q[at(slot, slot)] + e * e / self.novelty,
        )

    cdef void extend(self) noexcept nogil:
        self.a[self.size], self.s[self.size], self.e[self.size] = 0.0, 1.0, -1.0
        self.size += 1
        learn(self, self.step)
        add_outer(self, &self.Q[0], &self.e[0], 1.0 / self.novelty)

    cdef void project(self, Step step) noexcept nogil:
        simd.add_multiple(&self.s[0], &self.e[0], self.size, 1.0)
        learn(self, step)

    cdef void remove(self, Py_ssize_t slot) noexcept nogil:
        cdef double* c = &self.e[0]
        cdef double* t = &self.second_scratch[0]
        cdef double S_own = self.S[at(slot, slot)], Q_own = self.Q[at(slot, slot)]
        cdef Py_ssize_t i, n = self.size
        for i in range(n):
            c[i] = self.Q[at(i, slot)] / Q_own
            t[i] = 0.5 * S_own * c[i] - self.S[at(i, slot)]
        pad(c, n)
        pad(t, n)
        simd.add_multiple(&self.a[0], c, n, -self.a[slot])
        simd.add_cross(&self.S[0], padded(n), c, t)
        add_outer(self, &self.Q[0], c, -Q_own)
        self.size -= 1
        self.a[slot] = self.a[self.size]
        move(&self.S[0], self.size, slot)
        move(&self.Q[0], self.size, slot)

    cdef void forget(self, double retention) noexcept nogil:
        cdef Py_ssize_t i, n_packed = at(padded(self.size), 0)
        cdef double* S = &self.S[0]
        cdef double root = sqrt(retention)
        for i in range(self.size):
            self.a[i] *= root
        for i in range(n_packed):
            S[i] *= retention

    def drop(self, Py_ssize_t slot):
        """Project `slot` onto the others, and move the last one into its place."""
        if not 0 <= slot < self.size:
            raise IndexError(slot)
        self.remove(slot)

    def removal_costs(self):
        cdef double[::1] costs = np.empty(self.size)
        cdef Py_ssize_t i
        for i in range(self.size):
            costs[i] = removal_cost(self.a[i], self.S[at(i, i)], self.Q[at(i, i)])
        return np.asarray(costs)

    def matrix_S(self):
        return unpacked(self.S, self.size)

    def matrix_Q(self):
        return unpacked(self.Q, self.size)


cdef inline double removal_cost(double a, double S, double Q) noexcept nogil:
    """How far the mean moves and the variance grows at the vector that leaves."""
    return (a * a - S) / Q


cdef inline void learn(Posterior self, Step step) noexcept nogil:
    simd.add_multiple(&self.a[0], &self.s[0], self.size, step.q)
    add_outer(self, &self.S[0], &self.s[0], step.r)


cdef void add_outer(
    Posterior self, double* matrix, const double* v, double factor
) noexcept nogil:
    """matrix += factor v v'"""
    cdef double* root = &self.first_scratch[0]
    cdef double sign = -1.0 if factor < 0.0 else 1.0
    memset(root, 0, padded(self.size) * sizeof(double))
    simd.add_multiple(root, v, self.size, sqrt(sign * factor))
    simd.add_square(matrix, padded(self.size), root, sign)


cdef Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + BLOCK - 1) // BLOCK * BLOCK


cdef inline void pad(double* values, Py_ssize_t n) noexcept nogil:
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


cdef void move(double* matrix, Py_ssize_t last, Py_ssize_t slot) noexcept nogil:
    """Move the last row and column to `slot`, and clear them."""
    cdef Py_ssize_t j
    matrix[at(last, slot)] = matrix[at(last, last)]
    for j in range(last):
        put(matrix, slot, j, matrix[at(last, j)])
        put(matrix, last, j, 0.0)
    matrix[at(last, last)] = 0.0


cdef double[::1] packed(matrix, Py_ssize_t room):
    cdef const double[:, :] square = matrix
    cdef double[::1] values = zeros((at(room, 0),))
    cdef Py_ssize_t i, j, n = square.shape[0]
    for i in range(n):
        for j in range(min(padded(i + 1), n)):
            values[at(i, 0) + j] = square[i, j]
    return values


cdef object unpacked(const double[::1] values, Py_ssize_t n):
    cdef double[:, ::1] square = np.empty((n, n))
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(i + 1):
            square[i, j] = square[j, i] = values[at(i, 0) + j]
    return np.asarray(square)
