"""The part of the learned scaling that runs for every row."""

import numpy as np
from scipy.sparse import csr_array

from koil._core.arrays import enlarged
from koil._core.bayesian.statistics import (
    COLUMN,
    LARGEST,
    MAX_SPARSE_RECORDS,
    SAMPLE_SIZE,
    Statistics,
)
from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors

cimport cython
from libc.math cimport INFINITY, copysign, fabs, isinf, isnan
from libc.stdlib cimport malloc

from koil._core.rows cimport Rows

# A value more standard deviations than this from the mean is odd, as NaN is.
cdef double FAR = 75.0
cdef double SQUASH = 0.2  # other values stay within 1 / SQUASH of it
cdef double MAX_RAW = LARGEST
cdef Py_ssize_t N_SAMPLES = SAMPLE_SIZE
cdef int32_t END = -1  # of a list of features


@cython.final
cdef class ColumnScaler:
    """Scales as `statistics` says; None switches it off."""

    def __init__(self, statistics, *, Py_ssize_t n_features, bint sparse):
        self.n_features, self.sparse = n_features, sparse
        self.scratch = np.empty(1)
        self.enabled = statistics is not None
        if not self.enabled:
            return
        self.n_lines = len(statistics.features) + 1
        self.max_lines = 1 + n_features
        if sparse:
            self.max_lines = 1 + min(n_features, MAX_SPARSE_RECORDS)
        self.columns, self.at_zero = np.zeros(1, COLUMN), np.zeros(1)
        self.make_room(self.n_lines)
        self.columns.base[1:].view(float)[:] = statistics.columns.view(float)
        self.line_of = np.zeros(n_features, np.int32)
        np.asarray(self.line_of)[statistics.features] = np.arange(1, self.n_lines)
        self.stretch(1.0)
        self.sample = (SparseVectors if sparse else DenseVectors)(n_features)
        self.sample.grow(N_SAMPLES)
        self.sample.fill(statistics.sample)
        self.n_sampled = statistics.n_sampled
        self.n_fresh, self.misfit = statistics.n_fresh, statistics.misfit
        self.n_settled, self.sharpness = statistics.n_settled, statistics.sharpness

    def stretch(self, double factor):
        """Multiply every scaled value by `factor`."""
        cdef Column* column
        cdef Py_ssize_t line
        for line in range(self.n_lines):
            column = &self.columns[line]
            column.factor *= factor
            column.odd_place *= factor
            self.at_zero[line] = place(column, standardise(column, 0.0))

    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil:
        cdef Py_ssize_t j
        if self.enabled:
            if self.sparse:
                return scale_sparse(self, x, scratch)
            return scale_dense(self, x, scratch)
        for j in range(x.size):
            scratch[j] = 0.0 if isnan(x.values[j]) else x.values[j]
        return make_row(x.size, scratch, x.indices)

    cdef int meet(self, const Row* x, Row* scaled) except -1 nogil:
        if self.scratch.shape[0] < SCRATCH_A_VALUE * x.size:
            with gil:
                self.scratch = np.empty(2 * SCRATCH_A_VALUE * x.size)
        scaled[0] = self.transform(x, &self.scratch[0])
        if not self.enabled:
            return 0
        if self.columns.shape[0] < min(self.n_lines + x.size, self.max_lines):
            with gil:
                self.make_room(min(2 * self.n_lines + x.size, self.max_lines))
        return self.sample.reserve(x)

    cdef int make_room(self, Py_ssize_t n_lines) except -1:
        # NumPy copies plain numbers many times faster than records.
        numbers = self.columns.base.view(float)
        numbers = enlarged(numbers, (n_lines * sizeof(Column) // sizeof(double),))
        self.at_zero = enlarged(self.at_zero, (n_lines,))
        self.columns = numbers.view(COLUMN)
        return 0

    cdef void note_row(self, const Row* x, int side) noexcept nogil:
        cdef const double* standard = &self.scratch[0]
        cdef const int32_t* non_zeros = <const int32_t*> (standard + 2 * x.size)
        cdef Py_ssize_t j = 0
        if not self.enabled:
            return
        self.n_fresh[side] += 1.0
        if self.sparse:
            for j in range(x.size):
                note_cell(self, x.indices[j], x.values[j], standard[j], side)
            return
        while non_zeros[j] != END:
            note_cell(self, non_zeros[j], x.values[non_zeros[j]], standard[j], side)
            j += 1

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

    def statistics(self, bint with_zeros=False):
        """A copy of what it knows; a rebase needs the fresh zeros counted too."""
        if not self.enabled:
            return None
        line_of = np.asarray(self.line_of)
        features = np.flatnonzero(line_of)
        columns = self.columns.base.take(line_of[features])
        if with_zeros:
            count_zeros(columns, self.n_fresh)
        return Statistics(
            features=features,
            columns=columns,
            sample=self.sample.to_matrix(min(self.n_sampled, N_SAMPLES)),
            n_sampled=self.n_sampled,
            n_settled=self.n_settled.copy(),
            n_fresh=np.array(self.n_fresh),
            misfit=np.array(self.misfit),
            sharpness=self.sharpness,
        )

    def feature_weights(self):
        """Each feature's share in squared distances, were all of one shape."""
        if not self.enabled:
            return np.full(self.n_features, 1 / self.n_features)
        columns = self.columns.base
        weights = (columns["inverse_sd"] > 0) * columns["factor"] ** 2
        return weights[self.line_of] / (weights.sum() or 1.0)

    def scaled(self, matrix):
        """The transformed rows of a matrix."""
        cdef Rows rows = Rows(matrix, self.sparse)
        cdef double[::1] scratch = np.empty(SCRATCH_A_VALUE * rows.values.shape[0] + 1)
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


# Both leave in `scratch` the standardised non-zeros, the scaled row and some indices.
cdef inline Row scale_dense(
    ColumnScaler self, const Row* x, double* scratch
) noexcept nogil:
    cdef double* values = scratch + x.size
    cdef int32_t* non_zeros = <int32_t*> (values + x.size)
    cdef const Column* column
    cdef Py_ssize_t j, n = 0
    for j in range(x.size):  # with no branch, which zeros here and there would fool
        values[j], non_zeros[n] = self.at_zero[self.line_of[j]], <int32_t> j
        n += x.values[j] != 0.0
    non_zeros[n] = END
    for j in range(n):
        column = &self.columns[self.line_of[non_zeros[j]]]
        scratch[j] = standardise(column, x.values[non_zeros[j]])
        values[non_zeros[j]] = place(column, scratch[j])
    return make_row(x.size, values, NULL)


cdef inline Row scale_sparse(
    ColumnScaler self, const Row* x, double* scratch
) noexcept nogil:
    """Each column is shifted so that 0 stays 0, which changes no distance."""
    cdef double* values = scratch + x.size
    cdef int32_t* indices = <int32_t*> (values + x.size)
    cdef Py_ssize_t j, line, n = 0
    for j in range(x.size):
        line = self.line_of[x.indices[j]]
        scratch[j] = standardise(&self.columns[line], x.values[j])
        values[n] = place(&self.columns[line], scratch[j]) - self.at_zero[line]
        indices[n] = x.indices[j]
        n += values[n] != 0.0
    return make_row(n, values, indices)


cdef inline void note_cell(
    ColumnScaler self, Py_ssize_t feature, double value, double standard, int side
) noexcept nogil:
    if self.line_of[feature] == 0:
        if self.n_lines >= self.max_lines:
            return
        self.line_of[feature] = <int32_t> self.n_lines
        self.n_lines += 1
    count(&self.columns[self.line_of[feature]], value, standard, side, 1.0)


cdef inline Row make_row(
    Py_ssize_t size, const double* values, const int32_t* indices
) noexcept nogil:
    cdef Row row
    row.size, row.values, row.indices = size, values, indices
    return row


cdef inline double standardise(const Column* column, double value) noexcept nogil:
    """The distance from the mean, its tails drawn in; an infinity if `value` is odd."""
    cdef double t = (value - column.mean) * column.inverse_sd
    if not fabs(t) <= FAR:
        return INFINITY if t > 0.0 else -INFINITY
    return t / (1.0 + SQUASH * fabs(t))


cdef inline double place(const Column* column, double standard) noexcept nogil:
    if isinf(standard):
        return copysign(column.odd_place, standard)
    return column.factor * standard


cdef inline void count(
    Column* column, double value, double standard, int side, double n
) noexcept nogil:
    """Add `n` cells of this value to the column's sums."""
    cdef bint limited = column.low < column.high
    cdef double low = column.low if limited else -MAX_RAW
    cdef double high = column.high if limited else MAX_RAW
    cdef double deviation = min(max(value, low), high) - column.mean
    column.fresh_counted[side] += n
    if isinf(standard) and not low <= value <= high:  # NaN, or a sentinel
        column.fresh_missing += n
    else:
        column.fresh_sum += n * deviation
        column.fresh_squares += n * deviation * deviation
    if isinf(standard):
        column.odd[side] += n
    else:
        column.sums[side] += n * standard
        column.sizes[side] += n * fabs(standard)
        column.squares[side] += n * standard * standard


cdef void count_zeros(Column[::1] columns, const double* n_fresh) noexcept:
    cdef Column* column
    cdef double standard
    cdef Py_ssize_t line
    cdef int side
    for line in range(columns.shape[0]):
        column = &columns[line]
        column.n_nonzero += column.fresh_counted[0] + column.fresh_counted[1]
        standard = standardise(column, 0.0)
        for side in range(2):
            count(
                column, 0.0, standard, side, n_fresh[side] - column.fresh_counted[side]
            )
