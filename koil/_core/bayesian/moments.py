"""Keeps outliers and sentinels out of the columns' means and variances."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from koil._core.bayesian import sentinels
from koil._core.bayesian.records import LARGEST, SQUASH, Array, dense_columns
from koil._core.bayesian.robust import CONSTANT, median_and_deviation
from koil._core.bayesian.statistics import SAMPLE_SIZE, Statistics
from koil._matrices import Matrix, stack

# How many typical deviations from the median a value may count for in the moments.
REACH = 30.0
# How far beyond the stored rows a value may lie, once standardised. Much further, and
# the kernel would know nothing of it; no further, and no such row would seem new.
MARGIN = 0.2


def review_moments(
    statistics: Statistics, stored: Matrix, positive: NDArray[np.bool_] | None = None
) -> bool:
    """Set each column's sentinels, limits and scale, from the sample and stored rows.

    Returns whether a common sentinel is new. Where the stored rows are most of all the
    rows, their classes, if given, are the first evidence on it.
    """
    # The stored rows speak for the past and the rare class, the sample for the present.
    rows, n_stored = stack([stored, statistics.sample]), stored.shape[0]
    features, lines = statistics.busy(rows)
    values = dense_columns(rows, features)
    swamped = _review_sentinels(statistics, features, values, n_stored, positive)
    real = sentinels.without_sentinels(values, features, statistics.sentinels)
    real = real.clip(-LARGEST, LARGEST)
    is_swamped = (features[:, None] == swamped).any(axis=1)
    _review_limits(statistics, lines, real, n_stored, is_swamped)
    _review_edges(statistics, stored)
    return len(swamped) > 0


def _review_sentinels(
    statistics: Statistics,
    features: NDArray[np.intp],
    values: Array,
    n_stored: int,
    positive: NDArray[np.bool_] | None,
) -> NDArray[np.int64]:
    """Return the features with a new one that is common in the sample."""
    strays = statistics.columns["last_stray"][statistics.lines(features)]
    found = sentinels.find_sentinels(statistics.sentinels, features, values, strays)
    statistics.sentinels, statistics.columns["last_stray"] = found, 0.0
    if not len(found):
        return found["feature"]
    new = ~found["rows"].any(axis=1)
    seen = sentinels.occurrences(found, features, values)
    if positive is not None and 2 * n_stored >= statistics.n_settled.sum():
        for side in (0, 1):
            found["counts"][new, side] = seen[:n_stored][positive == side].sum(0)[new]
            found["rows"][new, side] = np.sum(positive == side)
    found["placed"] |= found["counts"].sum(axis=1) > sentinels.COUNT_TO_PLACE
    return found["feature"][new & (seen[n_stored:].sum(axis=0) >= 3)]


def _review_limits(
    statistics: Statistics,
    lines: NDArray[np.intp],
    values: Array,
    n_stored: int,
    swamped: NDArray[np.bool_],
) -> None:
    columns, sample = statistics.columns, values[n_stored:]
    stored_middle, stored_deviation = median_and_deviation(values[:n_stored])
    middle, deviation = median_and_deviation(sample)
    low = np.fmin(stored_middle - REACH * stored_deviation, middle - REACH * deviation)
    high = np.fmax(stored_middle + REACH * stored_deviation, middle + REACH * deviation)

    # Moments that values within the limits cannot have took in an outlier before the
    # limits were known. And while the sample holds every row, it is the better source.
    mean, sd = columns["mean"][lines], np.sqrt(columns["variance"][lines])
    spoilt = np.abs(mean - middle) + sd > high - low
    spoilt = (spoilt | (statistics.n_sampled <= SAMPLE_SIZE)) & ~np.isnan(deviation)
    # Where a sentinel has left the sample few real values, the stored rows help.
    for chosen, source in ((swamped & ~spoilt, values), (spoilt, sample)):
        if chosen.any():
            outside = (source < low) | (source > high)
            kept = np.where(outside, np.nan, source)[:, chosen]
            restart_moments(statistics, lines[chosen], kept)

    # Where too few values are known, one new value may at most triple the variance.
    mean, sd = columns["mean"], np.sqrt(columns["variance"])
    varies = sd > 1 / LARGEST + CONSTANT * np.abs(mean)
    reach = varies * sd * np.sqrt(2 * statistics.counts())
    columns["low"], columns["high"] = mean - reach, mean + reach
    known = ~np.isnan(low)
    columns["low"][lines[known]], columns["high"][lines[known]] = (
        low[known],
        high[known],
    )
    columns["inverse_sd"] = varies / np.where(varies, sd, 1.0)


def restart_moments(
    statistics: Statistics, lines: NDArray[np.intp], values: Array
) -> None:
    """Let these columns' moments be those of these values, other than NaN."""
    columns, known = statistics.columns, ~np.isnan(values)
    n = known.sum(axis=0)
    mean = np.where(known, values, 0.0).sum(axis=0) / np.maximum(n, 1)
    squares = np.where(known, values - mean, 0.0) ** 2
    columns["mean"][lines] = mean
    columns["variance"][lines] = squares.sum(axis=0) / np.maximum(n, 1)
    columns["n_ignored"][lines] = np.maximum(statistics.n_settled.sum() - n, 0.0)


def _review_edges(statistics: Statistics, stored: Matrix) -> None:
    """Let a value that is far beyond the stored ones count as just beyond them."""
    columns = statistics.columns
    ends = _ends(statistics, stored).clip(-LARGEST, LARGEST)
    t = np.fmax((ends - columns["mean"]) * columns["inverse_sd"] * [[-1], [1]], 0.0)
    z = np.minimum(t / (1 + SQUASH * t) + MARGIN, 0.9999 / SQUASH)
    below, above = z / (1 - SQUASH * z) * np.sqrt(columns["variance"])
    columns["floor"] = columns["mean"] - below
    columns["ceiling"] = columns["mean"] + above


def _ends(statistics: Statistics, rows: Matrix) -> Array:
    """Each recorded column's least and greatest value, of those that are no gap."""
    features = statistics.features
    if not (issparse(rows) or len(statistics.sentinels)):
        return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)]).take(features, 1)
    placed = statistics.sentinels[statistics.sentinels["placed"] > 0]
    in_full = np.unique(placed["feature"]) if issparse(rows) else features
    values = sentinels.without_sentinels(dense_columns(rows, in_full), in_full, placed)
    ends = np.full((2, len(features) + 1), np.nan)
    if issparse(rows):
        lines = statistics.lines(rows.indices)
        lines[np.append(features, -1)[lines] != rows.indices] = len(features)
        ends[:, np.bincount(lines, minlength=ends.shape[1]) < rows.shape[0]] = 0.0
        np.fmin.at(ends[0], lines, rows.data)
        np.fmax.at(ends[1], lines, rows.data)
    ends[:, statistics.lines(in_full)] = np.fmin.reduce(values), np.fmax.reduce(values)
    return ends[:, :-1]
