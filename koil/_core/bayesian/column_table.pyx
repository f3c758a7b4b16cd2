# distutils: depends = koil/_core/cells.h
"""Scales the cells of a row, and adds them to their columns' sums."""

import numpy as np

from koil._core.arrays import enlarged, zeros
from koil._core.bayesian.sentinels import SENTINEL
from koil._core.bayesian.statistics import COLUMN, MAX_SPARSE_RECORDS

cimport cython
from libc.math cimport NAN
from libc.string cimport memcpy

from koil._core.simd cimport simd


cdef extern from "cells.h" nogil:
    double standardise "koil_standardise"(const double*, Py_ssize_t, double) noexcept
    double scale "koil_scale"(const double*, Py_ssize_t, double) noexcept
    void count "koil_count"(double*, Py_ssize_t, double, int, double) noexcept


cdef Py_ssize_t place_of(name):
    return COLUMN.fields[name][1] // sizeof(double)


cdef Py_ssize_t N_FIELDS = COLUMN.itemsize // sizeof(double)
cdef Py_ssize_t MEAN = place_of("mean"), INVERSE_SD = place_of("inverse_sd")
cdef Py_ssize_t FACTOR = place_of("factor"), MISSING_PLACE = place_of("missing_place")
cdef Py_ssize_t SUMS = place_of("sums"), SQUARES = place_of("squares")
cdef Py_ssize_t COUNTED = place_of("fresh_counted"), MISSING = place_of("missing")
cdef Py_ssize_t FRESH_SQUARES = place_of("fresh_squares")
cdef Py_ssize_t N_NONZERO = place_of("n_nonzero")


@cython.final
cdef class ColumnTable:
    """Copies the `columns` of these `features`, and the `sentinels`."""

    def __init__(self, features, columns, sentinels, n_features, bint sparse):
        self.sparse = sparse
        self.n_lines = 1 + (len(features) if sparse else n_features)
        self.max_lines = 1 + min(n_features, MAX_SPARSE_RECORDS)
        self.at_zero, self.first_sentinel = np.zeros(0), np.zeros(0, np.int32)
        if sparse:
            self.fields = np.zeros((0, N_FIELDS)).T
            self.make_room(self.n_lines)
            line_of = np.zeros(n_features, np.int32)
            line_of[features] = np.arange(1, self.n_lines)
        else:
            # Line 1 starts a cache line, and fields lie an odd number of those apart.
            self.stride = 8 * ((n_features + 15) // 8 | 1)
            self.fields = zeros((N_FIELDS, self.stride))[:, 7:7 + self.n_lines]
            line_of = np.arange(1, self.n_lines, dtype=np.int32)
        self.line_of = line_of
        records = columns.view(float).reshape(-1, N_FIELDS)
        np.asarray(self.fields).T[line_of[features]] = records

        ended = np.zeros(len(sentinels) + 1, SENTINEL)
        ended[:len(sentinels)], ended["feature"][len(sentinels)] = sentinels, -1
        self.sentinels = ended
        cdef Py_ssize_t i, line
        for i in reversed(range(len(sentinels) if sparse else 0)):
            line = self.line_of[self.sentinels[i].feature]
            self.first_sentinel[line] = <int32_t> i + 1
        self.stretch(1.0)

    cdef int make_room(self, Py_ssize_t n_lines) except -1:
        fields = enlarged(np.asarray(self.fields).T, (n_lines, N_FIELDS)).T
        self.at_zero = enlarged(self.at_zero, (n_lines,))
        self.first_sentinel = enlarged(self.first_sentinel, (n_lines,))
        self.fields, self.stride = fields, 1
        return 0

    def stretch(self, double factor):
        """Multiply every scaled value by `factor`."""
        cdef Py_ssize_t i, line
        for i in range(self.sentinels.shape[0]):
            self.sentinels[i].place *= factor
        for line in range(self.n_lines):
            self.fields[FACTOR, line] *= factor
            self.fields[MISSING_PLACE, line] *= factor
            if self.sparse:
                self.at_zero[line] = scale_cell(self, line, 0.0)

    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil:
        cdef const Sentinel* sentinel = &self.sentinels[0]
        if self.sparse:
            return scale_sparse(self, x, scratch)
        simd.scale_cells(&self.fields[0, 1], self.stride, x.values, x.size, scratch)
        while sentinel.feature >= 0:
            if sentinel.placed and x.values[sentinel.feature] == sentinel.value:
                scratch[sentinel.feature] = sentinel.place
            sentinel += 1
        return Row(x.size, scratch, NULL)

    cdef int reserve(self, const Row* x) except -1 nogil:
        cdef Py_ssize_t needed = min(self.n_lines + x.size, self.max_lines)
        if self.sparse and self.fields.shape[1] < needed:
            with gil:
                self.make_room(min(self.n_lines + needed, self.max_lines))
        return 0

    cdef void note(self, const Row* x, int side, double* scratch) noexcept nogil:
        cdef Sentinel* sentinel = &self.sentinels[0]
        cdef const double* values = x.values
        if self.sparse:
            note_sparse(self, x, side)
            return
        if sentinel.feature >= 0:
            values = <double*> memcpy(scratch, x.values, x.size * sizeof(double))
        while sentinel.feature >= 0:
            if x.values[sentinel.feature] == sentinel.value:
                scratch[sentinel.feature] = NAN
                sentinel.counts[side] += 1.0
                self.fields[MISSING + side, sentinel.feature + 1] -= 1.0
            sentinel += 1
        simd.count_cells(&self.fields[0, 1], self.stride, values, x.size, side)

    cdef Totals totals(self, Py_ssize_t feature) noexcept nogil:
        cdef Py_ssize_t line = self.line_of[feature]
        return Totals(
            self.fields[SUMS, line] + self.fields[SUMS + 1, line],
            self.fields[SQUARES, line] + self.fields[SQUARES + 1, line],
            self.fields[COUNTED, line] + self.fields[COUNTED + 1, line],
            self.fields[FRESH_SQUARES, line],
        )

    cdef bint is_constant(self, Py_ssize_t feature) noexcept nogil:
        return self.fields[INVERSE_SD, self.line_of[feature]] == 0.0

    cdef double mean(self, Py_ssize_t feature) noexcept nogil:
        return self.fields[MEAN, self.line_of[feature]]

    cdef void add_zeros(
        self, Py_ssize_t feature, double n, Totals* totals
    ) noexcept nogil:
        cdef Py_ssize_t line = self.line_of[feature]
        cdef double z, mean = self.fields[MEAN, line]
        if self.sparse and find_sentinel(self, line, 0.0) == NULL:
            z = standardise(&self.fields[0, line], self.stride, 0.0)
            totals.sums += n * z
            totals.squares += n * z * z
            totals.fresh_squares += n * mean * mean

    def records(self):
        """Copies of the features that have records, the records, and the sentinels."""
        line_of = np.asarray(self.line_of)
        features = np.flatnonzero(line_of)
        columns = np.ascontiguousarray(np.asarray(self.fields).T[line_of[features]])
        sentinels = self.sentinels.base[:self.sentinels.shape[0] - 1].copy()
        return features, columns.reshape(-1).view(COLUMN), sentinels

    def count_zeros(self, const double[::1] n_rows):
        """Count the cells that are left of this many rows of each side."""
        cdef Py_ssize_t line
        cdef int side
        cdef double n
        for line in range(1, self.n_lines):
            for side in range(2):
                n = self.fields[COUNTED + side, line]
                self.fields[N_NONZERO, line] += n
                if n < n_rows[side]:
                    note_cell(self, line, 0.0, side, n_rows[side] - n)

    def feature_weights(self):
        fields = np.asarray(self.fields)
        weights = (fields[INVERSE_SD] > 0) * fields[FACTOR] ** 2
        return weights[self.line_of] / (weights.sum() or 1.0)


cdef inline Sentinel* find_sentinel(
    ColumnTable self, Py_ssize_t line, double value
) noexcept nogil:
    """Of a table for sparse rows; NULL if the value is none."""
    if not self.sparse or self.first_sentinel[line] == 0:
        return NULL
    cdef Sentinel* sentinel = &self.sentinels[self.first_sentinel[line] - 1]
    cdef int64_t feature = sentinel.feature
    while sentinel.feature == feature:
        if sentinel.value == value:
            return sentinel
        sentinel += 1
    return NULL


cdef inline double scale_cell(
    ColumnTable self, Py_ssize_t line, double value
) noexcept nogil:
    cdef const Sentinel* sentinel = find_sentinel(self, line, value)
    if sentinel != NULL and sentinel.placed:
        return sentinel.place
    return scale(&self.fields[0, line], 1, value)


cdef inline void note_cell(
    ColumnTable self, Py_ssize_t line, double value, int side, double n
) noexcept nogil:
    cdef Sentinel* sentinel = find_sentinel(self, line, value)
    if sentinel != NULL:  # the column's sums take it as they do NaN
        value = NAN
        sentinel.counts[side] += n
        self.fields[MISSING + side, line] -= n
    count(&self.fields[0, line], self.stride, value, side, n)


cdef inline Row scale_sparse(
    ColumnTable self, const Row* x, double* values
) noexcept nogil:
    """Each column is shifted so that 0 stays 0, which changes no distance."""
    cdef int32_t* indices = <int32_t*> (values + x.size)
    cdef Py_ssize_t j, line, n = 0
    for j in range(x.size):
        line = self.line_of[x.indices[j]]
        values[n] = scale_cell(self, line, x.values[j]) - self.at_zero[line]
        indices[n] = x.indices[j]
        n += values[n] != 0.0
    return Row(n, values, indices)


cdef inline void note_sparse(ColumnTable self, const Row* x, int side) noexcept nogil:
    cdef Py_ssize_t j, feature
    for j in range(x.size):
        feature = x.indices[j]
        if self.line_of[feature] == 0:
            if self.n_lines >= self.max_lines:
                continue
            self.line_of[feature] = <int32_t> self.n_lines
            self.n_lines += 1
        note_cell(self, self.line_of[feature], x.values[j], side, 1.0)
