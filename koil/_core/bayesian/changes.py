"""Judges the columns that the watch suspects, and carries old rows over a change."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.history import (
    BLOCK_ROWS,
    BLOCKS_TO_CONFIRM,
    HABIT,
    MAX_WATCHED,
    History,
)
from koil._core.bayesian.moments import REACH
from koil._core.bayesian.records import LARGEST, Array, dense_columns, with_columns
from koil._core.bayesian.robust import CONSTANT, median_and_deviation
from koil._core.bayesian.sentinels import SENTINEL, find_sentinels, without_sentinels
from koil._core.bayesian.statistics import FRESH_MOMENTS, Statistics, spread_sample
from koil._matrices import Matrix

FEWEST_VALUES = 16
# A change of units moves the mean by at least one deviation, or the deviation by this
# factor; and by more, the further the column has been known to wander.
LEAST_FACTOR, WANDERING = 1.8, 3.0


@dataclass(frozen=True)
class ColumnChange:
    """A column's moments before and after. One that has woken had no deviation."""

    feature: int
    rows_ago: int
    old_mean: float
    old_sd: float
    mean: float
    sd: float


def follow_changes(
    statistics: Statistics, stored: Matrix, ages: NDArray[np.int64]
) -> tuple[Matrix, list[ColumnChange]]:
    """Put the moments, and stored rows that came so many rows ago, in today's units.

    This comes before the fresh rows are settled.
    """
    history = statistics.history
    if history is None or not history.is_confirmed():
        return stored, []
    habits = history.habits
    suspects = np.flatnonzero(habits["streak"] >= BLOCKS_TO_CONFIRM - 1)
    recorded = suspects[np.isin(history.features[suspects], statistics.features)]
    features = history.features[recorded]
    old = dense_columns(stored, features)
    real = without_sentinels(old, features, statistics.sentinels)
    seen = dense_columns(history.witnesses, features)
    seen = without_sentinels(seen, features, statistics.sentinels)
    new = _without_suspects(seen, features)
    # In a stream that moves all the time, a flag that comes into use is no news.
    steady = bool(np.ptp(habits["levels"], axis=1).max() < 1)

    changes, kept_habits = [], habits.copy()
    _accept(habits, suspects)
    for j, place in enumerate(recorded):
        witnessed, habit = new[~np.isnan(new[:, j]), j], kept_habits[place]
        line = statistics.lines(features[j])
        before = real[ages > (habit["streak"] + 1) * BLOCK_ROWS, j]
        column = statistics.columns[line]
        if np.isin(seen[np.isnan(new[:, j]), j], before).any() and not _slept(habit):
            continue  # the old moments hold a sentinel that the new ones lack
        change = _judge(int(features[j]), column, habit, before, witnessed, steady)
        if change is not None:
            changes.append(change)
            habit["mean"], habit["inverse_sd"] = change.mean, 1 / change.sd
            habits[place] = habit if change.old_sd else np.zeros((), HABIT)
            moved = _carried_over(change, real[:, j], ages, witnessed)
            old[:, j] = np.where(np.isnan(real[:, j]), old[:, j], moved)
            _restart(statistics, column, change, len(witnessed))

    habits["streak"][suspects] = 0
    if history.n_witnessed >= statistics.sample.shape[0]:
        statistics.sample = spread_sample(history.witnesses)
    history.witnesses, history.n_witnessed = history.witnesses[:0], 0
    history.n_unsettled = 0
    return with_columns(stored, features, old), changes


def renew_history(statistics: Statistics) -> None:
    """Choose the columns to watch until the next review."""
    no_rows = statistics.sample[:0]
    history, n_features = statistics.history, no_rows.shape[1]
    if history is None and statistics.n_settled.sum() < BLOCK_ROWS:
        return
    if n_features <= MAX_WATCHED:
        features = np.arange(n_features)
    else:
        order = np.argsort(-statistics.columns["n_nonzero"], kind="stable")
        features = np.sort(statistics.features[order[:MAX_WATCHED]])
    history = history or History(features, np.zeros(len(features), HABIT), no_rows)
    statistics.history = history = history.of_features(features)
    columns, lines = statistics.columns, statistics.lines(features)
    lines[np.append(statistics.features, -1)[lines] != features] = -1
    mean, inverse_sd = (np.append(columns[k], 0)[lines] for k in ("mean", "inverse_sd"))
    _rescale(history.habits, mean, inverse_sd)


def _rescale(habits: Any, mean: Array, inverse_sd: Array) -> None:
    """Restate the blocks in a new scaling, or its own change would look like one."""
    # Where the deviation has been purged of something, so must the blocks be.
    kept = (habits["inverse_sd"] > 0) & (inverse_sd < 3 * habits["inverse_sd"])
    ratio = kept * inverse_sd / np.where(kept, habits["inverse_sd"], 1.0)
    shift = kept * (habits["mean"] - mean) * inverse_sd
    habits["levels"] = habits["levels"] * ratio[:, None] + shift[:, None]
    habits["spreads"] *= ratio[:, None]
    habits["n_scaled"] *= kept
    habits["mean"], habits["inverse_sd"] = mean, inverse_sd


def _without_suspects(values: Array, features: NDArray[np.intp]) -> Array:
    """A sentinel that is new, or in new units, may be all that has changed."""
    if len(values):
        none_known, no_strays = np.zeros(0, SENTINEL), np.zeros(len(features))
        found = find_sentinels(none_known, features, values, no_strays)
        values = without_sentinels(values, features, found)
    return values.clip(-LARGEST, LARGEST)


def _accept(habits: Any, suspects: NDArray[np.intp]) -> None:
    """Count the latest block among what these columns do."""
    for name in ("level", "spread"):
        extremes, latest = habits[f"{name}s"], habits[name][suspects]
        extremes[suspects, 0] = np.minimum(extremes[suspects, 0], latest)
        extremes[suspects, 1] = np.maximum(extremes[suspects, 1], latest)


def _judge(
    feature: int, column: Any, habit: Any, before: Array, values: Array, steady: bool
) -> ColumnChange | None:
    distinct, counts = np.unique(values, return_counts=True)
    if len(values) < FEWEST_VALUES or len(values) - counts.max() < FEWEST_VALUES / 2:
        return None
    mean, sd = _moments(values)
    if not sd > 1 / LARGEST + CONSTANT * abs(mean):
        return None
    rows_ago, old_mean = int(habit["streak"]) * BLOCK_ROWS, float(column["mean"])

    if _slept(habit):
        is_rich = len(distinct) >= FEWEST_VALUES and counts.max() < len(values) / 2
        change = ColumnChange(feature, rows_ago, old_mean, 0.0, mean, sd)
        return change if steady or is_rich else None

    old_sd, (least, most) = math.sqrt(column["variance"]), habit["spreads"]
    if not (old_sd > 0 and least > 0) or np.isin(distinct, before).mean() > 0.5:
        return None
    # No change of units piles values up at one end; a code for "unknown" does.
    piled = max(counts[0], counts[-1]) / len(values)
    if piled > 0.05 and piled > 5 * _commonest_share(before):
        return None
    wandering = max(np.ptp(habit["levels"]) / most, math.log(most / least))
    log_ratio = math.log(sd) - math.log(old_sd)
    size = max(
        abs(mean - old_mean) / max(old_sd, sd), abs(log_ratio) / math.log(LEAST_FACTOR)
    )
    if size < 1 + WANDERING * wandering**2:
        return None
    # Most changes are a plain factor, which the means tell better than the deviations.
    if abs(old_mean) > old_sd / 2 and mean / old_mean > 0:
        plain_sd = old_sd * mean / old_mean
        sd = plain_sd if abs(math.log(sd / plain_sd)) < _doubt(values) else sd
    return ColumnChange(feature, rows_ago, old_mean, old_sd, mean, sd)


def _slept(habit: Any) -> bool:
    return habit["n_still"] >= 0.9 * (habit["n_blocks"] - habit["streak"])


def _commonest_share(values: Array) -> float:
    values = values[~np.isnan(values)]
    counts = np.unique(values, return_counts=True)[1]
    return counts.max() / len(values) if len(values) else 1.0


def _moments(values: Array) -> tuple[float, float]:
    """The mean and deviation, with outliers treated as the running moments do."""
    middle, deviation = median_and_deviation(values[:, None])
    if not np.isnan(reach := REACH * deviation[0]):
        values = values[np.abs(values - middle) <= 4 * reach]
        values = values.clip(middle - reach, middle + reach)
    return float(values.mean()), float(values.std())


def _doubt(values: Array) -> float:
    """Three standard errors of the log of these values' deviation, up to a limit."""
    centred = values - np.median(values)
    squares = (centred / np.abs(centred).max()) ** 2
    return min(1.5 * float(squares.std() / squares.mean()) / len(values) ** 0.5, 0.5)


def _carried_over(
    change: ColumnChange, values: Array, ages: NDArray[np.int64], witnessed: Array
) -> Array:
    """A stored column, with the values from before the change in the new units."""
    if not change.old_sd:
        # A value that the column no longer takes was a way to say nothing.
        is_gone = (ages > change.rows_ago - BLOCK_ROWS) & ~np.isin(values, witnessed)
        usual = np.abs(values - change.old_mean) <= CONSTANT * abs(change.old_mean)
        return np.where(is_gone & (usual | (ages > change.rows_ago)), np.nan, values)
    values = values.clip(-LARGEST, LARGEST)
    t_old = (values - change.old_mean) / change.old_sd
    t_new = (values - change.mean) / change.sd
    # The change came within a block of its first sign. There, the likelier units win.
    looks_old = np.abs(t_old) - np.abs(t_new) < np.log(change.sd) - np.log(
        change.old_sd
    )
    is_old = ages > change.rows_ago + np.where(looks_old, -BLOCK_ROWS, BLOCK_ROWS)
    moved = change.mean + change.sd * t_old.clip(-LARGEST, LARGEST)
    return np.where(is_old, moved, values)


def _restart(statistics: Statistics, column: Any, change: ColumnChange, n: int) -> None:
    """Let the moments be the new ones, of `n` values, and fresh rows add nothing."""
    for name in (*FRESH_MOMENTS, "last_stray"):
        column[name] = 0.0
    column["mean"], column["variance"] = change.mean, change.sd**2
    column["fresh_ignored"] = statistics.n_fresh.sum()
    column["n_ignored"] = max(statistics.n_settled.sum() - n, 0.0)
