# distutils: depends = koil/_core/cells.h
"""The part of the learned scaling that runs for every row."""

import numpy as np

from koil._core.arrays import enlarged, zeros
from koil._core.scaling import statistics as limits
from koil._core.scaling.statistics import (
    COLUMN,
    HABIT,
    SENTINEL,
    ColumnHistory,
    ColumnStatistics,
)
from koil._matrices import csr

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN, fabs, isnan, sqrt
from libc.stdlib cimport malloc
from libc.string cimport memcpy

from koil._core.simd cimport ROWS_COUNTED, simd
from koil._core.vectors cimport Rows

cdef Py_ssize_t N_SAMPLES = limits.SAMPLE_SIZE
cdef int64_t BLOCK_ROWS = limits.BLOCK_ROWS, MAX_WITNESSES = limits.MAX_WITNESSES
cdef int64_t BLOCKS_TO_CONFIRM = limits.BLOCKS_TO_CONFIRM
cdef double BLOCKS_TO_KNOW = 6  # before which nothing is unlike a column
cdef double STREAK_TO_WITNESS = 2
# A block is suspect if its level is this many of the greatest spread beyond the
# earlier ones, or its spread is beyond them by this factor.
cdef double LEVEL_SLACK = 0.5, SPREAD_SLACK = 1.3
cdef double FADING = 1 / 2048.0  # of old extremes, a block
cdef double PINNED = 1.0, ASLEEP = limits.ASLEEP
# A burst of one class may move any column.
cdef double BURST = 0.15
cdef double ROUNDING = limits.CONSTANT, SMALLEST = 1 / limits.LARGEST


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
cdef Py_ssize_t FLOOR = place_of("floor"), CEILING = place_of("ceiling")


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
        self.table = ColumnRecords(*records, n_features, sparse)
        self.watch = ColumnWatch(statistics, self.table)
        self.sample = Vectors(n_features, sparse)
        self.sample.grow(N_SAMPLES)
        self.sample.fill(statistics.sample)
        self.n_sampled = statistics.n_sampled
        self.n_fresh, self.misfit = statistics.n_fresh, statistics.misfit
        self.n_settled, self.sharpness = statistics.n_settled, statistics.sharpness

    def stretch_to(self, double wanted, matrix):
        """Stretch so that the variances of these rows' scaled columns sum to this."""
        cdef Rows rows = checked_rows(self, matrix)
        cdef double[::1] scratch = scratch_for(rows)
        cdef double[::1] sums = np.zeros(self.table.n_lines)
        cdef double squares = 0.0, variance
        cdef Py_ssize_t i, j
        cdef Row x
        for i in range(rows.size):
            x = rows.get(i)
            x = self.transform(&x, &scratch[0])
            squares += simd.dot(x.values, x.values, x.size)
            if not self.sparse:
                simd.add_multiple(&sums[0], x.values, x.size, 1.0)
            for j in range(x.size if self.sparse else 0):
                sums[self.table.line_of[x.indices[j]]] += x.values[j]
        squares -= simd.dot(&sums[0], &sums[0], sums.shape[0]) / rows.size
        variance = squares / rows.size
        self.table.stretch(sqrt(wanted / (variance if variance > 1e-9 else 1.0)))

    cdef Row transform(self, const Row* x, double* scratch) noexcept nogil:
        cdef Py_ssize_t j
        if self.enabled:
            return self.table.transform(x, scratch)
        for j in range(x.size):
            scratch[j] = 0.0 if isnan(x.values[j]) else x.values[j]
        return Row(x.size, scratch, x.indices)

    cdef int prepare_row(self, const Row* x, Row* scaled) except -1 nogil:
        if self.scratch.shape[0] <= SCRATCH_A_VALUE * x.size:
            with gil:
                self.scratch = np.empty(2 * SCRATCH_A_VALUE * x.size + 1)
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
            self.table.note(x, side)
            self.watch.end_row(x, side)

    cdef void note_sample(self, const Row* x) noexcept nogil:
        if self.enabled:
            self.sample.put(self.n_sampled % N_SAMPLES, x)
            self.n_sampled += 1

    cdef void note_fit(self, double score, Step fit, double weight) noexcept nogil:
        cdef double slope = weight * fit.q, curvature = -weight * fit.r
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
        if with_zeros:
            count_zeros(features, columns, sentinels, self.n_fresh)
        return ColumnStatistics(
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
        cdef Rows rows = checked_rows(self, matrix)
        cdef double[::1] scratch = scratch_for(rows)
        cdef double[::1] values = np.empty(rows.values.shape[0] + 1)
        cdef int32_t[::1] indices = np.empty(self.sparse * len(values), np.int32)
        cdef Py_ssize_t[::1] starts = np.zeros(rows.size + 1, np.intp)
        cdef Py_ssize_t i, n = 0
        cdef Row x
        for i in range(rows.size):
            x = rows.get(i)
            x = self.transform(&x, &scratch[0])
            memcpy(&values[n], x.values, x.size * sizeof(double))
            if self.sparse:
                memcpy(&indices[n], x.indices, x.size * sizeof(int32_t))
            starts[i + 1] = n = n + x.size
        if not self.sparse:
            return values.base[:n].reshape(matrix.shape)
        return csr((values.base[:n], indices.base[:n], starts.base), shape=matrix.shape)


cdef Rows checked_rows(ColumnScaler scaler, matrix):
    cdef Rows rows = Rows(matrix, scaler.sparse)
    if rows.n_features != scaler.n_features:
        raise ValueError(f"Expected {scaler.n_features} features: {matrix.shape}.")
    return rows


cdef object scratch_for(Rows rows):
    return np.empty(SCRATCH_A_VALUE * min(rows.values.shape[0], rows.n_features) + 1)


cdef void* address_of(records, dtype) except? NULL:
    # A typed memoryview would spend longer on checking the layout than we do on it.
    cdef Py_buffer buffer
    if records.dtype is not dtype and records.dtype != dtype:
        raise TypeError(f"Expected records of {dtype}, not {records.dtype}.")
    PyObject_GetBuffer(records, &buffer, PyBUF_WRITABLE)
    PyBuffer_Release(&buffer)
    return buffer.buf


cdef double* allocate_scratch(Py_ssize_t n_values) except NULL nogil:
    cdef void* memory = malloc((SCRATCH_A_VALUE * n_values + 1) * sizeof(double))
    if memory == NULL:
        with gil:
            raise MemoryError
    return <double*> memory


@cython.final
cdef class ColumnRecords:
    """Copies the `columns` of these `features`, and the `sentinels`."""

    def __init__(self, features, columns, sentinels, n_features, bint sparse):
        self.sparse = sparse
        self.n_lines = 1 + (len(features) if sparse else n_features)
        self.max_lines = 1 + min(n_features, limits.MAX_SPARSE_RECORDS)
        self.at_zero, self.first_sentinel = np.zeros(0), np.zeros(0, np.int32)
        if sparse:
            self.fields = np.zeros((0, N_FIELDS)).T
            self.make_room(self.n_lines)
            line_of = np.zeros(n_features, np.int32)
            line_of[features] = np.arange(1, self.n_lines, dtype=np.int32)
        else:
            # Line 1 starts a cache line, and fields lie an odd number of those apart.
            self.stride = 8 * ((n_features + 15) // 8 | 1)
            self.fields = zeros((N_FIELDS, self.stride))[:, 7:7 + self.n_lines]
            line_of = np.arange(1, self.n_lines, dtype=np.int32)
            self.waiting = np.empty((ROWS_COUNTED, n_features))
        self.line_of = line_of
        lines = slice(1, None) if len(features) == self.n_lines - 1 else features + 1
        self.fields.base.T[lines] = columns.view(float).reshape(-1, N_FIELDS)

        ended = np.zeros(len(sentinels) + 1, SENTINEL)
        ended[:len(sentinels)], ended["feature"][len(sentinels)] = sentinels, -1
        self.sentinel_records = ended
        self.sentinels = <Sentinel*> address_of(ended, SENTINEL)
        cdef Py_ssize_t i, line
        for i in reversed(range(len(sentinels) if sparse else 0)):
            line = self.line_of[self.sentinels[i].feature]
            self.first_sentinel[line] = <int32_t> i + 1
        self.stretch(1.0)

    cdef int make_room(self, Py_ssize_t n_lines) except -1:
        fields = enlarged(self.fields.base.T, (n_lines, N_FIELDS)).T
        self.at_zero = enlarged(self.at_zero, (n_lines,))
        self.first_sentinel = enlarged(self.first_sentinel, (n_lines,))
        self.fields, self.stride = fields, 1
        return 0

    def stretch(self, double factor):
        """Multiply every scaled value by `factor`."""
        cdef Py_ssize_t i, line
        for i in range(len(self.sentinel_records)):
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

    cdef void note(self, const Row* x, int side) noexcept nogil:
        cdef Sentinel* sentinel = self.sentinels
        cdef double* values
        if self.sparse:
            note_sparse(self, x, side)
            return
        if side != self.waiting_side or self.n_waiting == ROWS_COUNTED:
            self.count_waiting()
        values = &self.waiting[self.n_waiting, 0]
        memcpy(values, x.values, x.size * sizeof(double))
        self.n_waiting, self.waiting_side = self.n_waiting + 1, side
        while sentinel.feature >= 0:
            if x.values[sentinel.feature] == sentinel.value:
                values[sentinel.feature] = NAN
                sentinel.counts[side] += 1.0
                self.fields[MISSING + side, sentinel.feature + 1] -= 1.0
            sentinel += 1
        if self.sentinels.feature >= 0:  # or saving would change the sums' order
            self.count_waiting()

    cdef void count_waiting(self) noexcept nogil:
        if self.n_waiting:
            simd.count_cells(
                &self.fields[0, 1],
                self.stride,
                &self.waiting[0, 0],
                self.n_lines - 1,
                self.n_waiting,
                self.waiting_side,
            )
            self.n_waiting = 0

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

    cdef double span(self, Py_ssize_t feature) noexcept nogil:
        cdef Py_ssize_t line = self.line_of[feature]
        cdef double width = self.fields[CEILING, line] - self.fields[FLOOR, line]
        return width * self.fields[INVERSE_SD, line]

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
        self.count_waiting()
        line_of = self.line_of.base
        features = np.flatnonzero(line_of != 0)
        columns = np.ascontiguousarray(self.fields.base.T[line_of[features]])
        sentinels = self.sentinel_records[:len(self.sentinel_records) - 1].copy()
        return features, columns.reshape(-1).view(COLUMN), sentinels

    def feature_weights(self):
        fields = self.fields.base
        weights = (fields[INVERSE_SD] > 0) * fields[FACTOR] ** 2
        return weights[self.line_of] / (weights.sum() or 1.0)


cdef inline Sentinel* find_sentinel(
    ColumnRecords self, Py_ssize_t line, double value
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
    ColumnRecords self, Py_ssize_t line, double value
) noexcept nogil:
    cdef const Sentinel* sentinel = find_sentinel(self, line, value)
    if sentinel != NULL and sentinel.placed:
        return sentinel.place
    return scale(&self.fields[0, line], 1, value)


cdef inline void note_cell(
    ColumnRecords self, Py_ssize_t line, double value, int side, double n
) noexcept nogil:
    cdef Sentinel* sentinel = find_sentinel(self, line, value)
    if sentinel != NULL:  # the column's sums take it as they do NaN
        value = NAN
        sentinel.counts[side] += n
        self.fields[MISSING + side, line] -= n
    count(&self.fields[0, line], self.stride, value, side, n)


cdef inline Row scale_sparse(
    ColumnRecords self, const Row* x, double* values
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


cdef inline void note_sparse(ColumnRecords self, const Row* x, int side) noexcept nogil:
    cdef Py_ssize_t j, feature
    for j in range(x.size):
        feature = x.indices[j]
        if self.line_of[feature] == 0:
            if self.n_lines >= self.max_lines:
                continue
            self.line_of[feature] = <int32_t> self.n_lines
            self.n_lines += 1
        note_cell(self, self.line_of[feature], x.values[j], side, 1.0)


cdef int count_zeros(features, columns, sentinels, const double* n_rows) except -1:
    """Count into records the cells that are left of this many rows of each side."""
    cdef Column* records = <Column*> address_of(columns, COLUMN)
    cdef Sentinel* codes = <Sentinel*> address_of(sentinels, SENTINEL)
    cdef Py_ssize_t i, line
    cdef int side
    cdef double n
    for line in range(len(columns)):
        for side in range(2):
            records[line].n_nonzero += records[line].fresh_counted[side]
    for i in range(len(sentinels)):
        if codes[i].value == 0.0:
            line = features.searchsorted(codes[i].feature)
            for side in range(2):
                n = max(n_rows[side] - records[line].fresh_counted[side], 0.0)
                codes[i].counts[side] += n
                records[line].missing[side] -= n
                count(<double*> &records[line], 1, NAN, side, n)
    for line in range(len(columns)):
        for side in range(2):
            n = n_rows[side] - records[line].fresh_counted[side]
            if n > 0.0:
                count(<double*> &records[line], 1, 0.0, side, n)
    return 0


@cython.final
cdef class ColumnWatch:
    """Notices a column that has become unlike its past, at next to no cost a row."""

    def __init__(self, statistics, ColumnRecords table not None):
        past = statistics.history
        self.active, self.table = past is not None, table
        if not self.active:
            return
        self.features, self.habit_records = past.features, past.habits.copy()
        self.habits = <Habit*> address_of(self.habit_records, HABIT)
        self.longest_streak = past.habits["streak"].max(initial=0)
        self.usual_rate = statistics.n_settled[1] / (statistics.n_settled.sum() or 1)
        self.n_rows, self.n_positives = past.n_rows, past.n_positives
        self.n_unsettled, self.n_witnessed = past.n_unsettled, past.n_witnessed
        self.witnesses = Vectors(past.witnesses.shape[1], table.sparse)
        if self.n_witnessed:
            self.witnesses.grow(MAX_WITNESSES)
            self.witnesses.fill(past.witnesses)

    cdef int reserve(self, const Row* x) except -1 nogil:
        if self.longest_streak < STREAK_TO_WITNESS:
            return 0
        if not self.has_room:
            with gil:
                self.witnesses.grow(MAX_WITNESSES)
            self.has_room = True
        return self.witnesses.reserve(x)

    cdef void begin_row(self) noexcept nogil:
        cdef Py_ssize_t i
        if not self.active or self.n_rows:
            return
        self.table.count_waiting()
        for i in range(self.features.shape[0]):
            (<Totals*> self.habits[i].marks)[0] = self.table.totals(self.features[i])

    cdef void end_row(self, const Row* x, int side) noexcept nogil:
        if not self.active:
            return
        if self.longest_streak >= STREAK_TO_WITNESS and self.n_rows % 2:
            self.witnesses.put(self.n_witnessed % MAX_WITNESSES, x)
            self.n_witnessed += 1
        self.n_rows += 1
        self.n_positives += side
        if self.n_rows == BLOCK_ROWS:
            self.end_block()

    cdef void end_block(self) noexcept nogil:
        cdef bint is_burst = fabs(self.n_positives - self.usual_rate * BLOCK_ROWS) > (
            BURST * BLOCK_ROWS
        )
        cdef Py_ssize_t i
        self.longest_streak = self.n_rows = self.n_positives = 0
        self.table.count_waiting()
        for i in range(self.features.shape[0]):
            if is_burst:
                self.habits[i].streak = 0
            else:
                judge(&self.habits[i], self.table, self.features[i])
            self.longest_streak = max(self.longest_streak, self.habits[i].streak)
        self.n_unsettled = self.n_unsettled + 1 if self.longest_streak else 0
        if self.longest_streak < STREAK_TO_WITNESS:
            self.n_witnessed = 0

    cdef bint is_review_due(self, bint by_rows, bint by_rare_class) noexcept nogil:
        if self.longest_streak >= BLOCKS_TO_CONFIRM:
            return True
        # A review in the middle of a change would mix the moments of before and after.
        if 0 < self.n_unsettled <= BLOCKS_TO_CONFIRM:
            return False
        return by_rare_class or by_rows and self.n_rows == 0

    def history(self):
        if not self.active:
            return None
        return ColumnHistory(
            features=self.features.base,
            habits=self.habit_records.copy(),
            witnesses=self.witnesses.to_matrix(min(self.n_witnessed, MAX_WITNESSES)),
            n_witnessed=self.n_witnessed,
            n_rows=self.n_rows,
            n_positives=self.n_positives,
            n_unsettled=self.n_unsettled,
        )


cdef void judge(Habit* habit, ColumnRecords table, Py_ssize_t feature) noexcept nogil:
    cdef Totals block = table.totals(feature)
    cdef const Totals* marks = <Totals*> habit.marks
    cdef double level, variance, spread, rounding
    block.sums -= marks.sums
    block.squares -= marks.squares
    block.fresh_squares -= marks.fresh_squares
    block.fresh_counted -= marks.fresh_counted
    table.add_zeros(feature, BLOCK_ROWS - block.fresh_counted, &block)
    habit.n_blocks += 1

    if table.is_constant(feature):  # so far, and so it has no scale to measure in
        rounding = ROUNDING * fabs(table.mean(feature)) + SMALLEST
        if sqrt(block.fresh_squares / BLOCK_ROWS) > rounding:
            habit.streak += habit.n_blocks > BLOCKS_TO_KNOW
        else:
            habit.streak, habit.n_still = 0, habit.n_still + 1
        return

    level = block.sums / BLOCK_ROWS
    variance = block.squares / BLOCK_ROWS - level * level
    spread = sqrt(variance) if variance > 1e-8 else 0.0
    habit.n_still += spread == 0.0 and fabs(level) < 0.5  # not held at an edge
    # Where the stored rows all have one value, the others are cut down to next to it,
    # until one is stored. A column that sleeps may still wake; else that tells nothing.
    if table.span(feature) < PINNED and (
        habit.n_still < ASLEEP * (habit.n_blocks - habit.streak - 1)
        or habit.n_blocks <= BLOCKS_TO_KNOW and spread > 0.0
    ):
        habit.streak = 0
        return
    if habit.n_scaled == 0:
        habit.levels[0] = habit.levels[1] = level
        habit.spreads[0] = habit.spreads[1] = spread
    if habit.n_scaled >= BLOCKS_TO_KNOW and is_unlike(habit, level, spread):
        habit.streak += 1
    else:
        if habit.streak and habit.n_scaled:  # it has passed, so the column does that
            widen(habit.levels, habit.level)
            widen(habit.spreads, habit.spread)
        widen(habit.levels, level)
        widen(habit.spreads, spread)
        habit.streak = 0
    habit.level, habit.spread = level, spread
    habit.n_scaled += 1


cdef inline bint is_unlike(
    const Habit* habit, double level, double spread
) noexcept nogil:
    cdef double least = habit.spreads[0], most = habit.spreads[1]
    cdef double slack = LEVEL_SLACK * most + 0.02
    return (
        not habit.levels[0] - slack <= level <= habit.levels[1] + slack
        or spread > most * SPREAD_SLACK
        # A column of rare values often has blocks with none.
        or spread < least / SPREAD_SLACK and least > most / 4
    )


cdef inline void widen(double* extremes, double value) noexcept nogil:
    extremes[0] = min(extremes[0] + FADING * (value - extremes[0]), value)
    extremes[1] = max(extremes[1] + FADING * (value - extremes[1]), value)
