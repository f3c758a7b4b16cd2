"""Learns how much each column counts in a distance, and how far a distance reaches.

No rule does anything without evidence, so on few rows every column counts alike.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from koil._core.bayesian.linalg import product
from koil._core.bayesian.records import Array
from koil._core.bayesian.statistics import Statistics
from koil._core.slopes import manhattan_form

# Of the test for a difference between the classes: the statistic that chance explains,
# the excess that doubles a column's weight, and the most weight that it can add.
CHANCE, DOUBLING, MOST_ADDED = 2.0, 10.0, 15.0
BEYOND_DOUBT, WEIGHT_AGAINST_IDLE = 10.0, 3.0
# A gap, be it NaN or a sentinel, lies this many deviations out at the weight it earns.
GAP_DISTANCE = 3.0

GAIN_RATE, GAIN_DAMPING, MAX_LOG_GAIN = 6.0, 3.0, 3.5
# With this many rows of the rare class, gains move at half their full rate.
RARE_ROWS_FOR_GAINS = 30.0

SHARPNESS_RATE, SHARPNESS_DAMPING, MAX_SHARPNESS_STEP = 10.0, 100.0, 1.2
SHARPNESS_RANGE = 0.1, 1.5


def weigh_columns(statistics: Statistics) -> None:
    """Give more weight to columns and gaps that differ between the classes."""
    columns, sentinels = statistics.columns, statistics.sentinels
    n, gain, added = statistics.n_settled, np.exp(columns["log_gain"]), np.zeros(1)
    if n.min() >= 2:
        location = _difference(columns["sums"], columns["squares"], n)
        spread = _difference(columns["sizes"], columns["squares"], n)
        difference = np.maximum(location, spread)
        added = _added_weight(difference - CHANCE)
        added += _counterweight(difference, columns["inverse_sd"] > 0)
    columns["factor"] = np.sqrt(gain * (1 + added))
    columns["missing_place"] = sentinels["place"] = 0.0
    if n.min() >= 2 and (len(sentinels) or columns["missing"].any()):
        # A gap joins the values of the class that it speaks for.
        means = columns["sums"] / n
        rising = np.where(means[:, 1] < means[:, 0], -1, 1) * np.sqrt(gain)
        columns["missing_place"] = rising * _gap_place(columns["missing"], n)
        lines = statistics.lines(sentinels["feature"])
        places = _gap_place(sentinels["counts"], sentinels["rows"])
        sentinels["place"] = rising[lines] * places


def _gap_place(counts: Array, rows: Array) -> Array:
    """How far out cells go that are so common in each class; above 0 if in the second.

    The test is a likelihood ratio, which a few cells in the rare class can pass.
    """
    rows = np.maximum(rows, 1e-9)
    shares = np.clip(counts / rows, 0.0, 1.0)
    overall = np.sum(shares * rows, -1, keepdims=True) / np.sum(rows, -1, keepdims=True)
    overall = np.clip(overall, 1e-15, 1 - 1e-15)
    surprise = rel_entr(shares, overall) + rel_entr(1 - shares, 1 - overall)
    weight = _added_weight(2 * np.sum(rows * surprise, -1) - CHANCE)
    return np.sign(shares[:, 1] - shares[:, 0]) * GAP_DISTANCE * np.sqrt(weight)


def _difference(sums: Array, squares: Array, n: Array) -> Array:
    """The squared t statistic between the classes' means: about 1 if they are equal."""
    (sum_0, sum_1), (squares_0, squares_1), total = sums.T, squares.T, n.sum()
    mean_0, mean_1 = sum_0 / n[0], sum_1 / n[1]
    overall = (squares_0 + squares_1) / total - ((sum_0 + sum_1) / total) ** 2
    pooled = overall * (1 / n[0] + 1 / n[1])
    apart = (squares_0 / n[0] - mean_0**2) / n[0]
    apart += (squares_1 / n[1] - mean_1**2) / n[1]
    # Either error alone is fooled by a rare value in a rare class.
    return (mean_1 - mean_0) ** 2 / np.maximum(np.maximum(pooled, apart), 1e-12)


def _added_weight(excess: Array) -> Array:
    doublings = np.maximum(excess, 0.0) / DOUBLING
    return doublings / (1 + doublings / MOST_ADDED)


def _counterweight(difference: Array, varies: NDArray[np.bool_]) -> Array:
    """More for the columns beyond doubt, so that no number of idle ones drowns them."""
    # Chance leaves about half of the idle columns below 1, and hardly any of d columns
    # much above 2 log d.
    n_idle = 2 * np.count_nonzero(varies & (difference < 1))
    threshold = 2 * math.log(varies.sum() or 1) + BEYOND_DOUBT
    certainty = _added_weight(difference - threshold) / MOST_ADDED
    return WEIGHT_AGAINST_IDLE * n_idle * certainty / (certainty.sum() + 1)


def tune_gains(
    statistics: Statistics,
    lines: NDArray[np.intp],
    vectors: Array,
    slopes: Array,
    a: Array,
    S: Array,
    manhattan: bool,
) -> None:
    """Move the weights of these columns up the gradient of the marginal likelihood.

    This finds the columns that matter only together with others. `vectors` holds their
    scaled values in the stored rows, and `slopes` how fast the prior covariance of each
    pair of those falls with its distance, which is squared or `manhattan`.
    """
    z = vectors - vectors.mean(axis=0)
    fit, doubt = slopes * np.outer(a, a), slopes * S
    along_fit, along_doubt = (
        2 * (manhattan_form(H, z) if manhattan else (z * product(H, z)).sum(axis=0))
        for H in (fit, doubt)
    )
    sizes = np.abs(z) / 2 if manhattan else z**2
    totals = 2 * (fit + doubt).sum(axis=1, keepdims=True)
    gradient = along_fit + along_doubt - (totals * sizes).sum(axis=0)
    step = GAIN_RATE * gradient / (np.abs(along_doubt) + GAIN_DAMPING)

    n = statistics.n_settled + statistics.n_fresh
    n_rare = n.prod() / n.sum()
    step *= n_rare / (n_rare + RARE_ROWS_FOR_GAINS)
    # Stepping again on much the same rows would fit their noise.
    step = np.clip(step, -1.0, 1.0) * min(2 * statistics.n_fresh.sum() / n.sum(), 1.0)
    gains = statistics.columns["log_gain"]
    gains[lines] = np.clip(gains[lines] + step, -MAX_LOG_GAIN, MAX_LOG_GAIN)


def tune_sharpness(statistics: Statistics) -> None:
    """Smooth a model whose scores of unseen rows varied more than the labels bore out.

    The measure is a Newton step on a factor for the centred scores.
    """
    slope, slope_m, curvature, curvature_m, curvature_mm = statistics.misfit
    if statistics.n_fresh.min() == 0 or curvature <= 0:
        return
    centre = curvature_m / curvature
    spread = max(curvature_mm - centre * curvature_m, 0.0)
    step = SHARPNESS_RATE * (slope_m - centre * slope) / (spread + SHARPNESS_DAMPING)
    change = math.exp(np.clip(step, -MAX_SHARPNESS_STEP, MAX_SHARPNESS_STEP))
    statistics.sharpness = float(
        np.clip(statistics.sharpness * change, *SHARPNESS_RANGE)
    )
