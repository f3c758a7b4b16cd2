"""The updates of a sparse online Gaussian process (Csato and Opper, 2002)."""

import numpy as np

from koil._core.arrays import zeros
from koil._core.state import read_array, read_sizes

cimport cython
from libc.math cimport fabs, pow, sqrt
from libc.string cimport memset

from koil._core.bayesian.symmetric cimport pad, padded
from koil._core.simd cimport simd

# The most that deferred rows may move their own scores at once, on average.
cdef double MAX_MOVE = 0.5
# Most of the prior's variance is in the scores' common level. Were that forgotten at
# the full rate, it would follow the last few positives.
cdef double LEVEL_FADES_AT = 1 / 8.0


@cython.final
cdef class Posterior:
    """Works in place on all three, which must have room for as many slots."""

    def __init__(self, double[::1] weights, C, Q):
        cdef Py_ssize_t room = padded(weights.shape[0])
        if not C.size == Q.size <= weights.shape[0]:
            raise ValueError(f"{C.size} and {Q.size} rows do not fit the weights.")
        self.size, self.a, self.C, self.Q = C.size, weights, C, Q
        self.u, self.d, self.e, self.pull = zeros((4, room))
        self.first_scratch, self.second_scratch = zeros((2, room))

    cdef void measure_explained(self, double prior_variance) noexcept nogil:
        pad(&self.u[0], self.size)
        self.C.multiply(&self.u[0], &self.d[0])
        self.explained = fabs(simd.dot(&self.u[0], &self.d[0], self.size))
        # The margin keeps steps from chasing rounding errors, if the prior is vast.
        self.explained += 1e-9 * prior_variance

    cdef void measure_novelty(self, double prior_variance) noexcept nogil:
        self.Q.multiply(&self.u[0], &self.e[0])
        self.novelty = prior_variance - simd.dot(&self.u[0], &self.e[0], self.size)

    cdef const double* costs_with_newcomer(self) noexcept nogil:
        cdef double* costs = &self.first_scratch[0]
        cdef double* Q = &self.second_scratch[0]
        cdef double q = self.step.q, r = self.step.r, s, e
        cdef double inverse_novelty = 1.0 / self.novelty
        cdef Py_ssize_t i
        self.C.diagonal(costs)
        self.Q.diagonal(Q)
        for i in range(self.size):
            s, e = self.d[i] - self.e[i], self.e[i]
            costs[i] = removal_cost(
                self.a[i] + q * s,
                Q[i] - costs[i] - r * s * s,
                Q[i] + e * e * inverse_novelty,
            )
        costs[self.size] = (q * q - r) * self.novelty
        return costs

    cdef void defer(self, const double* similarities, double q) noexcept nogil:
        simd.add_multiple(&self.pull[0], similarities, self.size, q)
        self.net_pull += q
        self.gross_pull += fabs(q)

    cdef void catch_up(self) noexcept nogil:
        self.add_pull(&self.a[0])
        memset(&self.pull[0], 0, self.size * sizeof(double))
        self.net_pull = self.gross_pull = 0.0

    cdef void add_pull(self, double* weights) noexcept nogil:
        cdef double* gradient = &self.first_scratch[0]
        cdef double* step = &self.second_scratch[0]
        cdef double move
        cdef Py_ssize_t i
        if self.gross_pull == 0.0:
            return
        for i in range(self.size):
            gradient[i] = AMPLITUDE * self.pull[i] + OFFSET * self.net_pull
        pad(gradient, self.size)
        self.C.multiply(gradient, step)
        # Where C has heard of no such rows yet, a full step would overshoot.
        move = simd.dot(gradient, step, self.size) / self.gross_pull
        simd.add_multiple(weights, step, self.size, MAX_MOVE / max(move, MAX_MOVE))

    cdef void project(self, Step step) noexcept nogil:
        simd.add_multiple(&self.a[0], &self.d[0], self.size, step.q)
        self.C.add_square(&self.d[0], step.r)

    cdef void extend(self) noexcept nogil:
        simd.add_multiple(&self.d[0], &self.e[0], self.size, -1.0)
        self.a[self.size], self.d[self.size], self.e[self.size] = 0.0, 1.0, -1.0
        self.size = self.C.size = self.Q.size = self.size + 1
        self.C.add_square(&self.e[0], 1.0 / self.novelty)
        self.Q.add_square(&self.e[0], 1.0 / self.novelty)
        self.project(self.step)

    cdef void remove(self, Py_ssize_t slot) noexcept nogil:
        # With c = Q[slot] / Q[slot, slot], C gains c t' + t c', which is two squares.
        cdef double* c = &self.first_scratch[0]
        cdef double* t = &self.second_scratch[0]
        cdef Py_ssize_t i, n = self.size
        self.Q.column(slot, c)
        self.C.column(slot, t)
        cdef double Q_own = c[slot], C_own = t[slot], balance
        for i in range(n):
            c[i] *= 1.0 / Q_own
            t[i] = 0.5 * C_own * c[i] - t[i]
        simd.add_multiple(&self.a[0], c, n, -self.a[slot])
        self.Q.add_square(c, -Q_own)
        balance = sqrt(simd.dot(t, t, n) / simd.dot(c, c, n))  # so that little cancels
        if balance > 0.0:
            simd.add_multiple(t, c, n, balance)
            self.C.add_square(t, 0.5 / balance)
            simd.add_multiple(t, c, n, -2.0 * balance)
            self.C.add_square(t, -0.5 / balance)
        self.size -= 1
        self.a[slot] = self.a[self.size]
        self.C.remove(slot)
        self.Q.remove(slot)

    cdef void forget(self, double retention) noexcept nogil:
        cdef double root = sqrt(retention)
        cdef Py_ssize_t i
        for i in range(self.size):
            self.a[i] *= root
        self.C.move_towards(self.Q, 1.0 - retention)

    cdef void forget_but_for_level(
        self, double retention, const double* level
    ) noexcept nogil:
        cdef double* even = &self.first_scratch[0]
        cdef double mean = simd.dot(&self.a[0], level, self.size)
        cdef double variance = simd.sum(level, self.size) / self.size
        cdef double kept = pow(retention, LEVEL_FADES_AT)
        cdef Py_ssize_t i
        self.forget(retention)
        for i in range(self.size):
            even[i] = 1.0 / self.size
        mean *= sqrt(kept) - sqrt(retention)
        simd.add_multiple(&self.a[0], even, self.size, mean / variance)
        self.C.add_square(even, (retention - kept) / variance)

    cdef double variance_removed(self, double* u, double* scratch) noexcept nogil:
        pad(u, self.size)
        self.Q.multiply(u, scratch)
        cdef double before = simd.dot(u, scratch, self.size)
        self.C.multiply(u, scratch)
        return before - simd.dot(u, scratch, self.size)

    def caught_up_weights(self):
        """A copy of the weights as `catch_up` would leave them."""
        cdef double[::1] weights = self.a.base.copy()
        self.add_pull(&weights[0])
        return weights.base[:self.size]

    def get_deferred(self):
        pull = np.array(self.pull[:self.size])
        return {"pull": pull, "net": self.net_pull, "gross": self.gross_pull}

    def set_deferred(self, state):
        np.asarray(self.pull)[:self.size] = read_array(state, "pull", (self.size,))
        self.net_pull = read_array(state, "net", ())
        self.gross_pull = read_sizes(state, "gross", ())

    def removal_costs(self):
        cdef double[::1] costs = self.first_scratch, Q = self.second_scratch
        cdef Py_ssize_t i
        self.C.diagonal(&costs[0])
        self.Q.diagonal(&Q[0])
        for i in range(self.size):
            costs[i] = removal_cost(self.a[i], Q[i] - costs[i], Q[i])
        return np.array(costs[:self.size])


cdef inline double removal_cost(double a, double Q_less_C, double Q) noexcept nogil:
    """How far the mean moves and the variance grows at the vector that leaves."""
    return (a * a + Q_less_C) / Q
