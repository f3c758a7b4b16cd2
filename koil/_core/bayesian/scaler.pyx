"""The part of the learned scaling that runs for every row."""

import numpy as np
from scipy.sparse import csr_array

from koil._core.bayesian.statistics import SAMPLE_SIZE, Statistics
from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int32_t
from libc.stdlib cimport malloc

from koil._core.rows cimport Rows

cdef Py_ssize_t N_SAMPLES = SAMPLE_SIZE


@cython.final
cdef class ColumnScaler:
    """Scales as `statistics` says; None switches it off."""

    def __init__(self, statistics, *, Py_ssize_t n_features, bint sparse):
        self.n_features, self.sparse = n_features, sparse
        self.scratch = np.empty(1)
        self.enabled = statistics is not None
        if not self.enabled:
            return
        records = statistics.features, statistics.columns, statistics.sentinels
        self.table = ColumnTable(*records, n_features, sparse)
        self.watch = ColumnWatch(statistics, self.table)
        self.sample = (SparseVectors if sparse else DenseVectors)(n_features)
        self.sample.grow(N_SAMPLES)
        self.sample.fill(statistics.sample)
        self.n_sampled = statistics.n_sampled
        self.n_fresh, self.misfit = statistics.n_fresh, statistics.misfit
        self.n_settled, self.sharpness = statistics.n_settled, statistics.sharpness

    def stretch(self, double factor):
        """Multiply every scaled value by `factor`."""
        self.table.stretch(factor)

    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil:
        cdef Py_ssize_t j
        if self.enabled:
            return self.table.transform(x, scratch)
        for j in range(x.size):
            scratch[j] = 0.0 if isnan(x.values[j]) else x.values[j]
        return Row(x.size, scratch, x.indices)

    cdef int prepare_row(self, const Row* x, Row* scaled) except -1 nogil:
        if self.scratch.shape[0] <= (SCRATCH_A_VALUE + 1) * x.size:
            with gil:
                self.scratch = np.empty(2 * (SCRATCH_A_VALUE + 1) * x.size + 1)
        scaled[0] = self.transform(x, &self.scratch[0])
        if self.enabled:
            self.table.reserve(x)
            self.watch.reserve(x)
            self.sample.reserve(x)
        return 0

    cdef void note_row(self, const Row* x, int side) noexcept nogil:
        if self.enabled:
            self.n_fresh[side] += 1.0
            self.watch.begin_row()
            self.table.note(x, side, &self.scratch[SCRATCH_A_VALUE * x.size])
            self.watch.end_row(x, side)

    cdef void note_sample(self, const Row* x) noexcept nogil:
        if self.enabled:
            self.sample.put(self.n_sampled % N_SAMPLES, x)
            self.n_sampled += 1

    cdef void note_fit(self, double score, Step derivatives) noexcept nogil:
        cdef double slope = derivatives.q, curvature = -derivatives.r
        self.misfit[0] += slope
        self.misfit[1] += slope * score
        self.misfit[2] += curvature
        self.misfit[3] += curvature * score
        self.misfit[4] += curvature * score * score

    cdef bint is_review_due(self, bint by_rows, bint by_rare_class) noexcept nogil:
        if not self.enabled:
            return by_rows or by_rare_class
        return self.watch.is_review_due(by_rows, by_rare_class)

    def statistics(self, bint with_zeros=False):
        """A copy of what it knows; a review needs the fresh zeros counted too."""
        if not self.enabled:
            return None
        n_fresh = np.array(self.n_fresh)
        features, columns, sentinels = self.table.records()
        if with_zeros and (self.sparse or (columns["fresh_counted"] < n_fresh).any()):
            copy = ColumnTable(features, columns, sentinels, self.n_features, True)
            copy.count_zeros(n_fresh)
            features, columns, sentinels = copy.records()
        return Statistics(
            features=features,
            columns=columns,
            sentinels=sentinels,
            history=self.watch.history(),
            sample=self.sample.to_matrix(min(self.n_sampled, N_SAMPLES)),
            n_sampled=self.n_sampled,
            n_settled=self.n_settled.copy(),
            n_fresh=n_fresh,
            misfit=np.array(self.misfit),
            sharpness=self.sharpness,
        )

    def feature_weights(self):
        """Each feature's share in squared distances, were all of one shape."""
        if not self.enabled:
            return np.full(self.n_features, 1 / self.n_features)
        return self.table.feature_weights()

    def scaled(self, matrix):
        """The transformed rows of a matrix."""
        cdef Rows rows = Rows(matrix, self.sparse)
        cdef Py_ssize_t longest = min(rows.values.shape[0], self.n_features)
        cdef double[::1] scratch = np.empty(SCRATCH_A_VALUE * longest + 1)
        cdef double[::1] values = np.empty(rows.values.shape[0])
        cdef int32_t[::1] indices = np.empty(rows.values.shape[0], dtype=np.int32)
        cdef Py_ssize_t[::1] starts = np.zeros(rows.size + 1, dtype=np.intp)
        cdef Py_ssize_t i, j, n = 0
        cdef Row x
        if rows.n_features != self.n_features:
            raise ValueError(f"Expected {self.n_features} features: {matrix.shape}.")
        for i in range(rows.size):
            x = rows.get(i)
            x = self.transform(&x, &scratch[0])
            for j in range(x.size):
                values[n], indices[n] = x.values[j], x.indices[j] if self.sparse else j
                n += 1
            starts[i + 1] = n
        if not self.sparse:
            return np.asarray(values).reshape(matrix.shape)
        parts = np.asarray(values)[:n], np.asarray(indices)[:n], np.asarray(starts)
        return csr_array(parts, shape=matrix.shape)


cdef double* allocate_scratch(Py_ssize_t n_values) except NULL nogil:
    cdef void* memory = malloc((SCRATCH_A_VALUE * n_values + 1) * sizeof(double))
    if memory == NULL:
        with gil:
            raise MemoryError
    return <double*> memory
