"""The stored vectors and the posterior over them, under one scaling."""

import numpy as np

from koil._core.bayesian.anchored_vectors import AnchoredVectors
from koil._core.bayesian.prior import indefinite_error, overflow_error
from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors

cimport cython
from libc.math cimport isfinite
from libc.stdlib cimport free

from koil._core.bayesian.prior cimport AMPLITUDE, OFFSET, covariance, nugget
from koil._core.bayesian.scaler cimport SCRATCH_A_VALUE, allocate_scratch
from koil._core.bayesian.symmetric cimport SymmetricMatrix
from koil._core.learner cimport ROWS_SCORED_TOGETHER
from koil._core.simd cimport simd

cdef enum:
    SCRATCH_ON_STACK = 2048


@cython.final
cdef class Model:
    """`buffers` hold the `raw` rows, scaled. See AnchoredVectors for `anchor`."""

    def __init__(self, *, scaler, buffers, raw, a, C, Q, schedule, anchor=None):
        self.scaler, self.buffers, self.schedule = scaler, buffers, schedule
        form = SparseVectors if scaler.sparse else DenseVectors
        self.raw = fill(form(scaler.n_features), raw, buffers.capacity)
        if anchor is not None:
            scaled = self.buffers.vectors.to_matrix(buffers.size)
            anchored = AnchoredVectors(anchor)
            self.buffers.vectors = fill(anchored, scaled, buffers.capacity)
        np.asarray(self.buffers.weights)[:buffers.size] = a
        self.posterior = Posterior(self.buffers.weights, C, Q)
        self.add_up_weights()

    cdef void add_up_weights(self) noexcept nogil:
        self.total_weight = simd.sum(&self.buffers.weights[0], self.buffers.size)

    cdef int expand(self, const double* similarities, double* score) except -1 nogil:
        cdef const double* weights = &self.buffers.weights[0]
        cdef double total = simd.dot(weights, similarities, self.buffers.size)
        score[0] = <double> AMPLITUDE * total + <double> OFFSET * self.total_weight
        if not isfinite(score[0]):
            with gil:
                raise overflow_error(self.buffers.kernel)
        return 0

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Row scaled[ROWS_SCORED_TOGETHER]
        cdef double on_stack[SCRATCH_ON_STACK]
        cdef double* room = on_stack
        cdef Py_ssize_t i, longest = 0
        if n <= 0:
            return 0
        for i in range(n):
            longest = max(longest, rows[i].size)
        if n * longest * SCRATCH_A_VALUE > SCRATCH_ON_STACK:
            room = allocate_scratch(n * longest)
        try:
            for i in range(n):
                scaled[i] = self.scaler.transform(
                    &rows[i], room + i * longest * SCRATCH_A_VALUE
                )
            self.buffers.compare_block(scaled, n, scratch)
        finally:
            if room != on_stack:
                free(room)
        for i in range(n):
            self.expand(scratch + i * self.buffers.size, &scores[i])
        return 0

    cdef int measure_explained(self) except -1 nogil:
        cdef const double* similarities = &self.buffers.newcomer_similarities[0]
        cdef double* u = &self.posterior.u[0]
        cdef double own = similarities[self.buffers.size]
        cdef Py_ssize_t i
        for i in range(self.buffers.size):
            u[i] = covariance(similarities[i])
        self.posterior.measure_explained(covariance(own) + nugget(own))
        if not isfinite(self.posterior.explained):
            with gil:
                raise overflow_error(self.buffers.kernel)
        return 0

    cdef int measure_novelty(self) except -1 nogil:
        cdef double own = self.buffers.newcomer_similarities[self.buffers.size]
        self.posterior.measure_novelty(covariance(own) + nugget(own))
        if not isfinite(self.posterior.novelty):
            with gil:
                raise overflow_error(self.buffers.kernel)
        # A true covariance leaves at least the nugget, give or take rounding.
        if self.posterior.novelty < 0.5 * nugget(own):
            with gil:
                raise indefinite_error(self.buffers.kernel)
        return 0

    cdef void forget(self) noexcept nogil:
        cdef Py_ssize_t i, n = self.buffers.size
        cdef double* level = &self.posterior.u[0]
        cdef double retention = self.schedule.posterior_retention
        if n and self.buffers.keeps_gram:
            for i in range(n):
                level[i] = covariance(simd.sum(&self.buffers.gram[i, 0], n) / n)
                level[i] += nugget(self.buffers.diagonal[i]) / n
            self.posterior.forget_but_for_level(retention, level)
        else:
            self.posterior.forget(retention)
        self.add_up_weights()

    cdef int grow(self, Py_ssize_t capacity) except -1:
        C = SymmetricMatrix(self.posterior.C.to_array(), capacity + 1)
        Q = SymmetricMatrix(self.posterior.Q.to_array(), capacity + 1)
        deferred = self.posterior.get_deferred()
        self.raw.grow(capacity)
        self.buffers.grow(capacity)
        self.posterior = Posterior(self.buffers.weights, C, Q)
        self.posterior.set_deferred(deferred)
        return 0

    def raw_rows(self):
        return self.raw.to_matrix(self.buffers.size)

    def rows_seen(self):
        return np.array(self.buffers.n_seen, dtype=np.int64)

    def anchor(self):
        return getattr(self.buffers.vectors, "anchor", None)


cdef Vectors fill(Vectors vectors, rows, Py_ssize_t capacity):
    vectors.grow(capacity)
    vectors.fill(rows)
    return vectors
