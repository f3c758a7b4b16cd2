"""Notices a column that has become unlike its past, at next to no cost a row."""

import numpy as np

from koil._core.bayesian import history
from koil._core.bayesian.records import LARGEST
from koil._core.bayesian.robust import CONSTANT
from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors

cimport cython
from libc.math cimport fabs, sqrt

from koil._core.bayesian.column_table cimport Totals

cdef int64_t BLOCK_ROWS = history.BLOCK_ROWS, MAX_WITNESSES = history.MAX_WITNESSES
cdef int64_t BLOCKS_TO_CONFIRM = history.BLOCKS_TO_CONFIRM
cdef double BLOCKS_TO_KNOW = 6  # before which nothing is unlike a column
cdef double STREAK_TO_WITNESS = 2
# A block is suspect if its level is this many of the greatest spread beyond the
# earlier ones, or its spread is beyond them by this factor.
cdef double LEVEL_SLACK = 0.5, SPREAD_SLACK = 1.3
cdef double FADING = 1 / 2048.0  # of old extremes, a block
# A burst of one class may move any column.
cdef double BURST = 0.15
cdef double ROUNDING = CONSTANT, SMALLEST = 1 / LARGEST


@cython.final
cdef class ColumnWatch:
    def __init__(self, statistics, ColumnTable table not None):
        past = statistics.history
        self.active, self.table = past is not None, table
        if not self.active:
            return
        self.features, self.habits = past.features, past.habits.copy()
        self.longest_streak = past.habits["streak"].max(initial=0)
        self.usual_rate = statistics.n_settled[1] / (statistics.n_settled.sum() or 1)
        self.n_rows, self.n_positives = past.n_rows, past.n_positives
        self.n_unsettled, self.n_witnessed = past.n_unsettled, past.n_witnessed
        form = SparseVectors if table.sparse else DenseVectors
        self.witnesses = form(past.witnesses.shape[1])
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
        return history.History(
            features=np.array(self.features),
            habits=self.habits.base.copy(),
            witnesses=self.witnesses.to_matrix(min(self.n_witnessed, MAX_WITNESSES)),
            n_witnessed=self.n_witnessed,
            n_rows=self.n_rows,
            n_positives=self.n_positives,
            n_unsettled=self.n_unsettled,
        )


cdef void judge(Habit* habit, ColumnTable table, Py_ssize_t feature) noexcept nogil:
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
