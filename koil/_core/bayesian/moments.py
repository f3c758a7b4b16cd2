"""Keeps outliers and sentinel values out of the columns' means and variances."""

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.statistics import (
    LARGEST,
    SAMPLE_SIZE,
    Array,
    Matrix,
    Statistics,
    dense_columns,
)

# How many typical deviations from the median a value may count for.
REACH = 30.0
# A standard deviation below this share of the mean is rounding error.
CONSTANT = 1e-12


def review_moments(statistics: Statistics, stored: Matrix) -> None:
    """Set each column's limits and scale, from the sample and the stored rows."""
    columns = statistics.columns
    low, high = np.full((2, len(columns)), np.nan)
    # The stored rows speak for the past and the rare class, the sample for the present.
    for rows in (stored, statistics.sample):
        features, lines = statistics.busy(rows)
        values = np.clip(dense_columns(rows, features), -LARGEST, LARGEST)
        middle, reach = _middle_and_reach(values)
        low[lines] = np.fmin(low[lines], middle - reach)
        high[lines] = np.fmax(high[lines], middle + reach)

    # Moments that values within the limits cannot have took in an outlier before the
    # limits were known. And while the sample holds every row, it is the better source.
    mean, sd = columns["mean"][lines], np.sqrt(columns["variance"][lines])
    spoilt = np.abs(mean - middle) + sd > (high - low)[lines]
    spoilt = (spoilt | (statistics.n_sampled <= SAMPLE_SIZE)) & ~np.isnan(reach)
    if spoilt.any():
        lines, values = lines[spoilt], values[:, spoilt]
        values[(values < low[lines]) | (values > high[lines])] = np.nan
        _restart(statistics, lines, values)

    # Where too few values are known, one new value may at most triple the variance.
    mean, sd = columns["mean"], np.sqrt(columns["variance"])
    varies = sd > 1 / LARGEST + CONSTANT * np.abs(mean)
    reach = varies * sd * np.sqrt(2 * statistics.counts())
    columns["low"] = np.where(np.isnan(low), mean - reach, low)
    columns["high"] = np.where(np.isnan(high), mean + reach, high)
    columns["inverse_sd"] = varies / np.where(varies, sd, 1.0)


def _middle_and_reach(values: Array) -> tuple[Array, Array]:
    """Each column's median, and REACH median deviations; NaN if under three deviate.

    Deviations of 0 are left out, or a column of mostly one value would have no reach.
    """
    middle, _ = _lower_median(values)
    deviations = np.abs(values - middle)
    deviations[deviations <= CONSTANT * np.abs(middle)] = np.nan
    typical, n = _lower_median(deviations)
    return middle, np.where(n >= 3, REACH * typical, np.nan)


def _lower_median(values: Array) -> tuple[Array, Array]:
    """Of each column's values other than NaN, and how many those are."""
    n = (~np.isnan(values)).sum(axis=0)
    return np.sort(values.T)[np.arange(len(n)), (n - 1) // 2], n


def _restart(statistics: Statistics, lines: NDArray[np.intp], values: Array) -> None:
    columns, n = statistics.columns, (~np.isnan(values)).sum(axis=0)
    columns["mean"][lines] = mean = np.nansum(values, axis=0) / n
    columns["variance"][lines] = np.nansum((values - mean) ** 2, axis=0) / n
    columns["n_ignored"][lines] = np.maximum(statistics.n_settled.sum() - n, 0.0)
