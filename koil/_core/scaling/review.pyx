"""Turns what a scaler has gathered into the next scaling, column by column.

The evidence is the running sums, the stored rows, which speak for the past and the rare
class, and the sample, which speaks for the present. No rule does anything without
evidence, so on few rows every column counts alike.
"""

import numpy as np

from koil._core.scaling import statistics as limits
from koil._core.scaling.statistics import (
    COLUMN,
    HABIT,
    SENTINEL,
    ColumnHistory,
    in_order,
)

cimport cython
from libc.math cimport INFINITY, NAN, exp, fabs, fmax, fmin, isnan, log, sqrt
from libc.stdint cimport int32_t, uint8_t

from koil._core.row cimport Row
from koil._core.scaling.scaler cimport Column, Habit, Sentinel, address_of
from koil._core.vectors cimport Rows

cdef double LARGEST = limits.LARGEST, SQUASH = limits.SQUASH
cdef double ROUNDING = limits.CONSTANT, REACH = limits.REACH
# How far beyond the stored rows a value may lie, once standardised. Much further, and
# the kernel would know nothing of it; no further, and no such row would seem new.
cdef double MARGIN = 0.2

cdef enum:
    MOST_SENTINELS = 8  # more far values in a column are a second population
cdef double COUNT_TO_PLACE = 7.5
# Real columns often have many zeros, so 0 must lie this much further out.
cdef double ZERO_FURTHER = 6.0
# A known one needs this share of the gap that a new one does, or it would come and go.
cdef double GAP_TO_STAY = 0.25

# Of the test for a difference between the classes: the statistic that chance explains,
# the excess that doubles a column's weight, and the most weight that it can add.
cdef double CHANCE = 2.0, DOUBLING = 10.0, MOST_ADDED = 15.0
cdef double BEYOND_DOUBT = 10.0, WEIGHT_AGAINST_IDLE = 3.0
# A gap, be it NaN or a sentinel, lies this many deviations out at the weight it earns.
cdef double GAP_DISTANCE = 3.0

cdef double GAIN_RATE = 6.0, GAIN_DAMPING = 3.0, MAX_LOG_GAIN = 3.5
# With this many rows of the rare class, gains move at half their full rate.
cdef double RARE_ROWS_FOR_GAINS = 30.0

cdef double SHARPNESS_RATE = 10.0, SHARPNESS_DAMPING = 100.0, MAX_SHARPNESS_STEP = 1.2
cdef double LEAST_SHARPNESS = 0.1, MOST_SHARPNESS = 1.5


# Some of one column's values, ascending and without NaN.
cdef struct Sorted:
    double* values
    Py_ssize_t n


# The least and the greatest value that is not far, and what gap beyond them is far.
cdef struct Body:
    double low
    double high
    double gap


def review(statistics, stored, positive):
    """Write a new scaling into settled statistics, for a model with these raw rows.

    Returns whether a common sentinel is new, so that the next review is urgent.
    """
    statistics.prune()
    cdef Review work = Review(statistics, stored)
    restarted = work.review_moments(positive)
    work.review_edges()
    work.weigh_columns()
    work.renew_history()
    return restarted


def settle(statistics):
    """Fold the fresh rows, whose zeros must have been counted, into the moments."""
    cdef Column* column = <Column*> address_of(statistics.columns, COLUMN)
    cdef double n_settled = statistics.n_settled.sum()
    cdef double n_fresh = statistics.n_fresh.sum(), n_old, n, shift
    for _ in range(len(statistics.columns)):
        n_old = max(n_settled - column.n_ignored, 0.0)
        n = max(n_old + n_fresh - column.fresh_ignored, 1e-9)
        shift = column.fresh_sum / n
        column.mean += shift
        column.variance = (n_old * column.variance + column.fresh_squares) / n
        column.variance = max(column.variance - shift * shift, 0.0)
        column.n_ignored += column.fresh_ignored
        column.fresh_sum = column.fresh_squares = column.fresh_ignored = 0.0
        column.fresh_counted[0] = column.fresh_counted[1] = 0.0
        column += 1
    statistics.sentinels["rows"] += statistics.n_fresh
    statistics.n_settled = statistics.n_settled + statistics.n_fresh
    statistics.n_fresh, statistics.misfit = np.zeros(2), np.zeros(5)


def busy_columns(statistics, stored, scaled):
    """The records of the columns in use in `stored`, and a row of `scaled` for each."""
    cdef Review work = Review(statistics, stored)
    lines = work.busy_lines([work.stored])
    return lines, work.gather(lines, Rows(scaled, work.stored.sparse))


def tune_gains(statistics, const Py_ssize_t[::1] lines, gradients, doubts):
    """Move these columns' weights up the gradient of the marginal likelihood.

    This finds the columns that matter only together with others.
    """
    cdef Column* columns = <Column*> address_of(statistics.columns, COLUMN)
    cdef const double[::1] n = statistics.n_settled + statistics.n_fresh
    cdef const double[::1] gradient = gradients, doubt = doubts
    cdef double n_rare = n[0] * n[1] / (n[0] + n[1]), step
    cdef double rate = GAIN_RATE * n_rare / (n_rare + RARE_ROWS_FOR_GAINS)
    # Stepping again on much the same rows would fit their noise.
    cdef double share = min(2 * statistics.n_fresh.sum() / (n[0] + n[1]), 1.0)
    cdef Py_ssize_t i
    for i in range(lines.shape[0]):
        step = share * within(rate * gradient[i] / (fabs(doubt[i]) + GAIN_DAMPING), 1.0)
        step += columns[lines[i]].log_gain
        columns[lines[i]].log_gain = within(step, MAX_LOG_GAIN)


def tune_sharpness(statistics):
    """Smooth a model whose scores of unseen rows varied more than the labels bore out.

    The measure is a Newton step on a factor for the centred scores.
    """
    cdef double slope, slope_m, curvature, curvature_m, curvature_mm
    slope, slope_m, curvature, curvature_m, curvature_mm = statistics.misfit.tolist()
    if not statistics.n_fresh.all() or curvature <= 0:
        return
    cdef double centre = curvature_m / curvature
    cdef double spread = max(curvature_mm - centre * curvature_m, 0.0)
    cdef double step = (slope_m - centre * slope) / (spread + SHARPNESS_DAMPING)
    cdef double sharpness = statistics.sharpness
    sharpness *= exp(within(SHARPNESS_RATE * step, MAX_SHARPNESS_STEP))
    statistics.sharpness = min(max(sharpness, LEAST_SHARPNESS), MOST_SHARPNESS)


@cython.final
cdef class Review:
    """Works in place on the records of `statistics`, each of which is on a line."""

    cdef object statistics
    cdef Rows stored
    cdef const Py_ssize_t[::1] features
    cdef Column* columns
    cdef Py_ssize_t n_lines
    cdef Sentinel* sentinels
    cdef Py_ssize_t n_sentinels
    cdef double n_settled[2]

    def __init__(self, statistics, stored):
        self.statistics, self.features = statistics, statistics.features
        self.stored = Rows(stored, not isinstance(stored, np.ndarray))
        self.columns = <Column*> address_of(statistics.columns, COLUMN)
        self.n_lines, self.n_settled = len(self.features), statistics.n_settled.tolist()
        self.set_sentinels(statistics.sentinels)

    cdef int set_sentinels(self, sentinels) except -1:
        self.statistics.sentinels, self.n_sentinels = sentinels, len(sentinels)
        self.sentinels = <Sentinel*> address_of(sentinels, SENTINEL)
        return 0

    cdef inline Py_ssize_t line(self, Py_ssize_t feature) noexcept:
        """The line of a feature, or -1."""
        cdef Py_ssize_t low = 0, n = self.n_lines, half
        if feature < n and self.features[feature] == feature:
            return feature
        while n > 1:
            half = n // 2
            low, n = low + half * (self.features[low + half] <= feature), n - half
        return low if n and self.features[low] == feature else -1

    cdef inline Py_ssize_t line_of_cell(self, const Row* x, Py_ssize_t j) noexcept:
        return self.line(j if x.indices == NULL else x.indices[j])

    cdef object busy_lines(self, list parts):
        """Those of the columns that are not 0 in three or more of the rows."""
        cdef int32_t[::1] counts = np.zeros(self.n_lines + 1, np.int32)
        cdef Py_ssize_t i, j
        cdef Rows rows
        cdef Row x
        for rows in parts:
            for i in range(rows.size):
                x = rows.get(i)
                for j in range(x.size):
                    counts[self.line_of_cell(&x, j) + 1] += x.values[j] != 0.0
        return (counts.base[1:] >= 3).nonzero()[0]

    cdef object gather(self, lines, Rows rows):
        """The values of these columns, each as a row."""
        if not rows.sparse:
            matrix = rows.values.base.reshape(rows.size, rows.n_features)
            return np.ascontiguousarray(matrix.T[self.features.base[lines]])
        cdef double[:, ::1] out = np.zeros((len(lines), rows.size))
        cdef int32_t[::1] places = np.zeros(self.n_lines + 1, np.int32)
        cdef Py_ssize_t i, j, place
        cdef Row x
        places.base[lines + 1] = np.arange(1, len(lines) + 1)
        for i in range(rows.size):
            x = rows.get(i)
            for j in range(x.size):
                place = places[self.line_of_cell(&x, j) + 1]
                if place:
                    out[place - 1, i] = x.values[j]
        return out.base

    # Outliers and sentinels are kept out of the means and variances

    cdef bint review_moments(self, positive) except -1:
        """Set each column's sentinels, limits and scale."""
        cdef Rows sample = Rows(self.statistics.sample, self.stored.sparse)
        busy = self.busy_lines([self.stored, sample])
        cdef const Py_ssize_t[::1] lines = busy
        as_stored = self.gather(busy, self.stored)
        cdef double[:, ::1] past = np.sort(as_stored)
        cdef double[:, ::1] present = np.sort(self.gather(busy, sample))
        cdef double[::1] scratch = np.empty(2 * (self.stored.size + sample.size) + 1)
        cdef bint is_whole = self.statistics.n_sampled <= limits.SAMPLE_SIZE
        cdef bint is_swamped, restarted = False
        cdef Py_ssize_t i = 0, k, line, first = 0, last
        cdef Sorted old, new
        cdef Column* column

        # A suspect that has not come again is dropped.
        if self.n_sentinels:
            known = self.statistics.sentinels
            self.set_sentinels(known[known["counts"].sum(axis=1) > 1.5])
        cdef uint8_t[::1] stays = np.ones(self.n_sentinels + 1, np.uint8)
        found = []

        for line in range(self.n_lines):
            column = &self.columns[line]
            column.low = NAN
            if i < lines.shape[0] and lines[i] == line:
                old = sorted_row(past, i)
                new = sorted_row(present, i)
                while first < self.n_sentinels and (
                    self.sentinels[first].feature < self.features[line]
                ):
                    first += 1
                last = first
                while last < self.n_sentinels and (
                    self.sentinels[last].feature == self.features[line]
                ):
                    last += 1
                is_swamped = False
                for value in find_sentinels(
                    old, new, self.sentinels + first, last - first, &stays[first],
                    column.last_stray, &scratch[0],
                ):
                    found.append(self.new_sentinel(line, value, as_stored[i], positive))
                    leave_out(&old, value)
                    is_swamped |= leave_out(&new, value) >= 3
                for k in range(first, last):
                    if stays[k]:
                        leave_out(&old, self.sentinels[k].value)
                        leave_out(&new, self.sentinels[k].value)
                self.review_limits(column, old, new, is_whole, is_swamped)
                restarted |= is_swamped
                i += 1
            self.set_scale(column)

        if self.n_sentinels or found:
            kept = self.statistics.sentinels[stays.base[:self.n_sentinels] > 0]
            self.set_sentinels(in_order(np.append(kept, np.array(found, SENTINEL))))
        for k in range(self.n_sentinels):
            if sum_of(self.sentinels[k].counts) > COUNT_TO_PLACE:
                self.sentinels[k].placed = 1
        return restarted

    cdef tuple new_sentinel(self, Py_ssize_t line, value, stored, positive):
        """Where the stored rows are most of all, they are the first evidence on it."""
        counts = rows = 0.0, 0.0
        if 2 * self.stored.size >= sum_of(self.n_settled):
            counts = np.bincount(positive[stored == value], minlength=2)
            rows = np.bincount(positive, minlength=2)
        return self.features[line], value, 0.0, counts, rows, 0

    cdef void review_limits(
        self, Column* column, Sorted old, Sorted new, bint is_whole, bint is_swamped
    ) noexcept:
        cdef double old_reach, reach, old_middle, middle
        clip_to_largest(old)
        clip_to_largest(new)
        old_middle, old_reach = median(old), REACH * median_deviation(old)
        middle, reach = median(new), REACH * median_deviation(new)
        column.low = fmin(old_middle - old_reach, middle - reach)
        column.high = fmax(old_middle + old_reach, middle + reach)
        # Moments that values within the limits cannot have took in an outlier before
        # the limits were known. And a sample of every row is the better source.
        cdef double span = fabs(column.mean - middle) + sqrt(column.variance)
        if not isnan(reach) and (is_whole or span > column.high - column.low):
            self.restart_moments(column, new, Sorted(NULL, 0))
        elif is_swamped:  # which has left the sample few real values
            self.restart_moments(column, new, old)

    cdef void restart_moments(self, Column* column, Sorted a, Sorted b) noexcept:
        """Let the moments be those of these values, as far as they are in limits."""
        cdef double total = 0.0, squares = 0.0, n = 0.0, value
        cdef Py_ssize_t i
        for i in range(a.n + b.n):
            value = a.values[i] if i < a.n else b.values[i - a.n]
            if not (value < column.low or value > column.high):
                total, n = total + value, n + 1.0
        column.mean = total / max(n, 1.0)
        for i in range(a.n + b.n):
            value = a.values[i] if i < a.n else b.values[i - a.n]
            if not (value < column.low or value > column.high):
                squares += (value - column.mean) * (value - column.mean)
        column.variance = squares / max(n, 1.0)
        column.n_ignored = max(sum_of(self.n_settled) - n, 0.0)

    cdef void set_scale(self, Column* column) noexcept:
        cdef double sd = sqrt(column.variance), reach
        cdef bint varies = sd > 1 / LARGEST + ROUNDING * fabs(column.mean)
        column.inverse_sd, column.last_stray = 1 / sd if varies else 0.0, 0.0
        if isnan(column.low):
            # Too few values are known: a new one may at most triple the variance.
            reach = sqrt(2 * max(sum_of(self.n_settled) - column.n_ignored, 0.0))
            reach *= varies * sd
            column.low, column.high = column.mean - reach, column.mean + reach

    cdef int review_edges(self) except -1:
        """Let a value that is far beyond the stored ones count as just beyond them."""
        cdef double[:, ::1] ends = np.empty((self.n_lines + 1, 2))  # line -1 is first
        cdef int32_t[::1] n_values = np.zeros(self.n_lines + 1, np.int32)
        cdef int32_t[::1] first_placed = np.full(self.n_lines + 1, -1, np.int32)
        cdef Py_ssize_t i, j, at
        cdef double value
        cdef Column* column
        cdef Row x
        ends.base[:] = INFINITY, -INFINITY
        for i in reversed(range(self.n_sentinels)):
            if self.sentinels[i].placed:
                first_placed[self.line(self.sentinels[i].feature) + 1] = <int32_t> i
        for i in range(self.stored.size):
            x = self.stored.get(i)
            for j in range(x.size):
                at, value = self.line_of_cell(&x, j) + 1, x.values[j]
                n_values[at] += 1
                if not self.is_placed(first_placed[at], value):
                    stretch_ends(&ends[at, 0], value)
        for at in range(1, self.n_lines + 1):
            column = &self.columns[at - 1]
            if n_values[at] < self.stored.size:
                if not self.is_placed(first_placed[at], 0.0):
                    stretch_ends(&ends[at, 0], 0.0)
            column.floor = column.mean - edge(column, ends[at, 0], -1.0)
            column.ceiling = column.mean + edge(column, ends[at, 1], 1.0)
        return 0

    cdef inline bint is_placed(self, Py_ssize_t first, double value) noexcept:
        """Whether `value` is a placed sentinel of the column whose first is this."""
        cdef Py_ssize_t i = first
        while 0 <= i < self.n_sentinels and (
            self.sentinels[i].feature == self.sentinels[first].feature
        ):
            if self.sentinels[i].placed and self.sentinels[i].value == value:
                return True
            i += 1
        return False

    # Columns and gaps that differ between the classes count for more

    cdef int weigh_columns(self) except -1:
        cdef const double* n = self.n_settled
        cdef bint has_evidence = min(n[0], n[1]) >= 2
        cdef double[::1] differences = np.zeros(self.n_lines + 1)
        cdef double n_idle = 0.0, n_varying = 0.0, certainty = 1.0, threshold, added
        cdef Py_ssize_t i
        cdef Column* column
        for i in range(self.n_lines if has_evidence else 0):
            column = &self.columns[i]
            differences[i] = max(
                squared_t(column.sums, column.squares, n),
                squared_t(column.sizes, column.squares, n),
            )
            n_varying += column.inverse_sd > 0
            n_idle += 2 * (column.inverse_sd > 0 and differences[i] < 1)
        # Chance leaves about half of the idle columns below 1, and hardly any of d
        # columns much above 2 log d. Those beyond that get enough more weight that no
        # number of idle ones drowns them.
        threshold = 2 * log(max(n_varying, 1.0)) + BEYOND_DOUBT
        for i in range(self.n_lines):
            certainty += added_weight(differences[i] - threshold) / MOST_ADDED
        for i in range(self.n_lines):
            column = &self.columns[i]
            added = added_weight(differences[i] - threshold) / MOST_ADDED
            added *= WEIGHT_AGAINST_IDLE * n_idle / certainty
            added += added_weight(differences[i] - CHANCE)
            column.factor = sqrt(exp(column.log_gain) * (1 + added))
            column.missing_place = 0.0
            if has_evidence:
                column.missing_place = self.gap_place(column, column.missing, n)
        for i in range(self.n_sentinels):
            column = &self.columns[self.line(self.sentinels[i].feature)]
            self.sentinels[i].place = 0.0
            if has_evidence:
                self.sentinels[i].place = self.gap_place(
                    column, self.sentinels[i].counts, self.sentinels[i].rows
                )
        return 0

    cdef double gap_place(
        self, const Column* column, const double* counts, const double* rows
    ) noexcept:
        """Where cells go that are so common in each class: to the one they speak for.

        The test is a likelihood ratio, which a few cells in the rare class can pass.
        """
        cdef double n[2]
        cdef double share[2]
        cdef double overall, distance, surprise = 0.0
        cdef int side
        for side in range(2):
            n[side] = max(rows[side], 1e-9)
            share[side] = min(max(counts[side] / n[side], 0.0), 1.0)
        if share[0] == share[1]:
            return 0.0
        overall = (share[0] * n[0] + share[1] * n[1]) / sum_of(n)
        overall = min(max(overall, 1e-15), 1 - 1e-15)
        for side in range(2):
            surprise += n[side] * relative_entropy(share[side], overall)
            surprise += n[side] * relative_entropy(1 - share[side], 1 - overall)
        distance = GAP_DISTANCE * sqrt(added_weight(2 * surprise - CHANCE))
        distance *= sqrt(exp(column.log_gain))
        if column.sums[1] / self.n_settled[1] < column.sums[0] / self.n_settled[0]:
            distance = -distance
        return distance if share[1] > share[0] else -distance

    cdef int renew_history(self) except -1:
        """Choose the columns to watch until the next review."""
        history, n_features = self.statistics.history, self.stored.n_features
        if history is None and sum_of(self.n_settled) < limits.BLOCK_ROWS:
            return 0
        features = np.arange(min(n_features, limits.MAX_WATCHED))
        if n_features > limits.MAX_WATCHED:
            order = np.argsort(-self.statistics.columns["n_nonzero"], kind="stable")
            features = np.sort(self.statistics.features[order[:limits.MAX_WATCHED]])
        if history is None:
            no_rows = self.statistics.sample[:0]
            history = ColumnHistory(features, np.zeros(len(features), HABIT), no_rows)
        self.statistics.history = history = history.of_features(features)

        cdef const Py_ssize_t[::1] watched = features
        cdef Habit* habits = <Habit*> address_of(history.habits, HABIT)
        cdef Py_ssize_t i, line
        for i in range(watched.shape[0]):
            line = self.line(watched[i])
            if line < 0:
                restate(&habits[i], 0.0, 0.0)
            else:
                restate(
                    &habits[i], self.columns[line].mean, self.columns[line].inverse_sd
                )
        return 0


cdef void restate(Habit* habit, double mean, double inverse_sd) noexcept:
    """Put the blocks in a new scaling, or its own change would look like one."""
    # Where the deviation has been purged of something, so must the blocks be.
    cdef bint is_kept = 0 < habit.inverse_sd and inverse_sd < 3 * habit.inverse_sd
    cdef double ratio = inverse_sd / habit.inverse_sd if is_kept else 0.0
    cdef double shift = (habit.mean - mean) * inverse_sd if is_kept else 0.0
    cdef int end
    for end in range(2):
        habit.levels[end] = habit.levels[end] * ratio + shift
        habit.spreads[end] *= ratio
    habit.n_scaled *= is_kept
    habit.mean, habit.inverse_sd = mean, inverse_sd


cdef inline void stretch_ends(double* ends, double value) noexcept:
    ends[0] = value if value < ends[0] else ends[0]
    ends[1] = value if value > ends[1] else ends[1]


cdef double edge(const Column* column, double end, double direction) noexcept:
    """How far from the mean a value may lie, if the stored ones end here."""
    cdef double t = direction * (within(end, LARGEST) - column.mean) * column.inverse_sd
    t = max(t, 0.0)
    cdef double z = min(t / (1 + SQUASH * t) + MARGIN, 0.9999 / SQUASH)
    return z / (1 - SQUASH * z) * sqrt(column.variance)


cdef double squared_t(
    const double* sums, const double* squares, const double* n
) noexcept:
    """The squared t statistic between the classes' means: about 1 if they are equal."""
    cdef double mean_0 = sums[0] / n[0], mean_1 = sums[1] / n[1]
    cdef double mean = sum_of(sums) / sum_of(n)
    cdef double pooled = sum_of(squares) / sum_of(n) - mean * mean
    cdef double apart = (squares[0] / n[0] - mean_0 * mean_0) / n[0]
    apart += (squares[1] / n[1] - mean_1 * mean_1) / n[1]
    pooled *= 1 / n[0] + 1 / n[1]
    # Either error alone is fooled by a rare value in a rare class.
    return (mean_1 - mean_0) * (mean_1 - mean_0) / max(pooled, apart, 1e-12)


cdef inline double added_weight(double excess) noexcept:
    cdef double doublings = max(excess, 0.0) / DOUBLING
    return doublings / (1 + doublings / MOST_ADDED)


cdef inline double relative_entropy(double p, double q) noexcept:
    return p * log(p / q) if p > 0.0 else 0.0


cdef inline double sum_of(const double* pair) noexcept:
    return pair[0] + pair[1]


cdef inline double within(double value, double limit) noexcept:
    return min(max(value, -limit), limit)


# Where most of a column's values lie, whatever the others do


def median_and_deviation(values):
    """Of one column, without its NaNs. The deviation is NaN if few values deviate."""
    cdef double[:, ::1] row = np.sort(values).reshape(1, -1)
    return median(sorted_row(row, 0)), median_deviation(sorted_row(row, 0))


def suspects_among(values):
    """The values of one column that repeat, and lie far from the rest."""
    cdef double[:, ::1] row = np.sort(values).reshape(1, -1)
    cdef double[::1] scratch = np.empty(2 * len(values) + 1)
    cdef Sorted nothing = Sorted(NULL, 0)
    return find_sentinels(sorted_row(row, 0), nothing, NULL, 0, NULL, 0.0, &scratch[0])


cdef list find_sentinels(
    Sorted a,
    Sorted b,
    const Sentinel* known,
    Py_ssize_t n_known,
    uint8_t* stays,
    double stray,
    double* scratch,
):
    """The new sentinels among these values, and which of the known ones stay.

    A new one is far, and comes twice or is the latest `stray`. A known one stays while
    the other values do not come near it. `scratch` has room for twice the values.
    """
    cdef Sorted pool = merged(a, b, scratch)
    cdef Py_ssize_t i, n_staying = 0
    cdef double value
    for i in range(n_known):
        leave_out(&pool, known[i].value)
    cdef Body body = main_body(pool, scratch + pool.n)
    for i in range(n_known):
        stays[i] = body.gap == INFINITY or is_far(known[i].value, body, GAP_TO_STAY)
        n_staying += stays[i]
        if known[i].value == stray:
            stray = 0.0
    found = [stray] if stray != 0.0 and is_far(stray, body, 1.0) else []
    for i in range(1, pool.n):
        value = pool.values[i]
        if (
            not body.low <= value <= body.high
            and value == pool.values[i - 1]
            and is_far(value, body, 1.0)
            and value not in found
        ):
            found.append(value)
    return found if len(found) + n_staying <= MOST_SENTINELS else []


cdef inline bint is_far(double value, Body body, double share) noexcept:
    cdef double beyond = max(body.low - value, value - body.high)
    return beyond > share * body.gap * (ZERO_FURTHER if value == 0.0 else 1.0)


cdef Body main_body(Sorted values, double* v) noexcept:
    """Each distinct value counts once, so no share of sentinels can pass for the body.

    It grows from the half of them that lie closest together, until a wide gap stops it.
    With under two distinct values, nothing is far. `v` is scratch.
    """
    cdef Py_ssize_t i, n = 0, first, last
    cdef double value, below, above, gap
    for i in range(values.n):
        value = within(values.values[i], LARGEST)
        if n == 0 or value - v[n - 1] > ROUNDING * fabs(value):
            v[n], n = value, n + 1
    if n < 2:
        return Body(0.0, 0.0, INFINITY)
    first = tightest(v, n, max((n + 1) // 2, 2))
    last = first + max((n + 1) // 2, 2) - 1
    while True:
        # A few values may well lie close together by chance.
        gap = (v[last] - v[first]) * max(50.0 / (last - first), 2.0)
        below = v[first] - v[first - 1] if first > 0 else INFINITY
        above = v[last + 1] - v[last] if last + 1 < n else INFINITY
        if min(below, above) > gap:
            return Body(v[first], v[last], gap)
        first, last = first - (below <= above), last + (below > above)


cdef Py_ssize_t tightest(const double* values, Py_ssize_t n, Py_ssize_t size) noexcept:
    """Where the run of this size with the least range starts; in a tie, nearest 0."""
    cdef Py_ssize_t i, best = 0
    cdef double span, least = INFINITY
    for i in range(n - size + 1):
        span = values[i + size - 1] - values[i]
        if span < least or span == least and fabs(values[i]) < fabs(values[best]):
            best, least = i, span
    return best


cdef inline double median(Sorted of) noexcept:
    return of.values[(of.n - 1) // 2] if of.n else NAN


cdef double median_deviation(Sorted of) noexcept:
    """NaN if under three values deviate from the median.

    Deviations of 0 are left out, or a column of mostly one value would have none.
    """
    cdef const double* values = of.values
    cdef Py_ssize_t n = of.n, below = (n - 1) // 2, above = below, n_deviating, _
    cdef double middle = median(of), deviation = NAN
    if n == 0:
        return NAN
    while below >= 0 and middle - values[below] <= ROUNDING * fabs(middle):
        below -= 1
    while above < n and values[above] - middle <= ROUNDING * fabs(middle):
        above += 1
    n_deviating = below + 1 + n - above
    for _ in range((n_deviating + 1) // 2 if n_deviating >= 3 else 0):
        if above == n or below >= 0 and middle - values[below] < values[above] - middle:
            deviation, below = middle - values[below], below - 1
        else:
            deviation, above = values[above] - middle, above + 1
    return deviation


cdef Sorted sorted_row(double[:, ::1] rows, Py_ssize_t i) noexcept:
    """A row that NumPy has sorted, which puts NaN last."""
    cdef Py_ssize_t n = rows.shape[1]
    while n and isnan(rows[i, n - 1]):
        n -= 1
    if n == 0:
        return Sorted(NULL, 0)
    return Sorted(&rows[i, 0], n)


cdef Sorted merged(Sorted a, Sorted b, double* out) noexcept:
    cdef Py_ssize_t i = 0, j = 0
    while i + j < a.n + b.n:
        if j == b.n or i < a.n and a.values[i] <= b.values[j]:
            out[i + j] = a.values[i]
            i += 1
        else:
            out[i + j] = b.values[j]
            j += 1
    return Sorted(out, i + j)


cdef Py_ssize_t leave_out(Sorted* of, double value) noexcept:
    """Remove a value, and return how often it came."""
    cdef Py_ssize_t i, before = of.n
    of.n = 0
    for i in range(before):
        of.values[of.n] = of.values[i]
        of.n += of.values[i] != value
    return before - of.n


cdef void clip_to_largest(Sorted of) noexcept:
    cdef Py_ssize_t i
    if of.n and max(-of.values[0], of.values[of.n - 1]) > LARGEST:
        for i in range(of.n):
            of.values[i] = within(of.values[i], LARGEST)
