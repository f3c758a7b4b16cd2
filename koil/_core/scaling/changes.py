"""Judges the columns that the watch suspects, and carries old rows over a change."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from koil._core.scaling.review import median_and_deviation, suspects_among
from koil._core.scaling.statistics import (
    ASLEEP,
    BLOCK_ROWS,
    BLOCKS_TO_CONFIRM,
    CONSTANT,
    FRESH_MOMENTS,
    HABIT,
    LARGEST,
    REACH,
    Array,
    ColumnStatistics,
    Records,
    spread_sample,
)
from koil._matrices import Matrix, csr, is_sparse

FEWEST_VALUES = 16
# A change of units moves the mean by at least one deviation, or the deviation by this
# factor; and by more, the further the column has been known to wander.
LEAST_FACTOR, WANDERING = 1.8, 3.0
MOST_DOUBT = 0.5


@dataclass(frozen=True)
class ColumnChange:
    """A column's moments before and after. One that has woken had no deviation."""

    feature: int
    rows_ago: int
    old_mean: float
    old_sd: float
    mean: float
    sd: float

    def __str__(self) -> str:
        now = f"{self.mean:.4g} ± {self.sd:.3g}"
        if not self.old_sd:
            return f"woke up, from one value or none to {now}"
        return f"moved from {self.old_mean:.4g} ± {self.old_sd:.3g} to {now}"


def follow_changes(
    statistics: ColumnStatistics, stored: Matrix, ages: NDArray[np.int64]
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
    old = _dense_columns(stored, features)
    real = _without_sentinels(old, features, statistics.sentinels)
    seen = _dense_columns(history.witnesses, features)
    seen = _without_sentinels(seen, features, statistics.sentinels)
    new = _without_suspects(seen)
    # In a stream that moves all the time, a flag that comes into use is no news.
    steady = bool(np.ptp(habits["levels"], axis=1).max() < 1)

    changes, kept_habits = [], habits.copy()
    _accept(habits, suspects)
    for j, place in enumerate(recorded):
        witnessed, habit = new[~np.isnan(new[:, j]), j], kept_habits[place]
        line = statistics.line(features[j])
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
    return _with_columns(stored, features, old) if changes else stored, changes


def _without_sentinels(
    values: Array, features: NDArray[np.intp], sentinels: Records
) -> Array:
    """These columns' values, with NaN for their sentinels."""
    values = values.copy()
    for sentinel in sentinels[np.isin(sentinels["feature"], features)]:
        column = values[:, np.searchsorted(features, sentinel["feature"])]
        column[column == sentinel["value"]] = np.nan
    return values


def _without_suspects(values: Array) -> Array:
    """A sentinel that is new, or in new units, may be all that has changed."""
    values = values.copy()
    for column in values.T:
        column[np.isin(column, suspects_among(column))] = np.nan
    return values.clip(-LARGEST, LARGEST)


def _accept(habits: Records, suspects: NDArray[np.intp]) -> None:
    """Count the latest block among what these columns do."""
    for name in ("level", "spread"):
        extremes, latest = habits[f"{name}s"], habits[name][suspects]
        extremes[suspects, 0] = np.minimum(extremes[suspects, 0], latest)
        extremes[suspects, 1] = np.maximum(extremes[suspects, 1], latest)


def _judge(
    feature: int,
    column: np.void,
    habit: np.void,
    before: Array,
    values: Array,
    steady: bool,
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
    # A few values decide the moments of such a column, so the ranks must agree.
    is_erratic = counts.max() > len(values) / 2 or _doubt(values) == MOST_DOUBT
    if is_erratic and not _lie_apart(before[~np.isnan(before)], values):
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


def _slept(habit: np.void) -> bool:
    return habit["n_still"] >= ASLEEP * (habit["n_blocks"] - habit["streak"])


def _lie_apart(old: Array, new: Array) -> bool:
    """Whether a typical new value is unusually near to either middle, or far from it.

    The one value that most of a column may have is left out.
    """
    old_rest, new_rest = _without_majority(old), _without_majority(new)
    if len(old_rest) < FEWEST_VALUES / 2:
        return False
    middle = np.median(old)
    near, far = np.quantile(np.abs(old_rest - middle), [0.05, 0.9])
    gaps = [np.median(np.abs(new_rest - each)) for each in (middle, np.median(new))]
    return not near <= min(gaps) <= max(gaps) <= far


def _without_majority(values: Array) -> Array:
    has_majority = len(values) and _commonest_share(values) > 0.5
    return values[values != np.median(values)] if has_majority else values


def _commonest_share(values: Array) -> float:
    values = values[~np.isnan(values)]
    counts = np.unique(values, return_counts=True)[1]
    return counts.max() / len(values) if len(values) else 1.0


def _moments(values: Array) -> tuple[float, float]:
    """The mean and deviation, with outliers treated as the running moments do."""
    middle, deviation = median_and_deviation(values)
    if not np.isnan(reach := REACH * deviation):
        values = values[np.abs(values - middle) <= 4 * reach]
        values = values.clip(middle - reach, middle + reach)
    return float(values.mean()), float(values.std())


def _doubt(values: Array) -> float:
    """Three standard errors of the log of these values' deviation, up to a limit."""
    centred = values - np.median(values)
    squares = (centred / np.abs(centred).max()) ** 2
    return min(
        1.5 * float(squares.std() / squares.mean()) / len(values) ** 0.5, MOST_DOUBT
    )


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


def _restart(
    statistics: ColumnStatistics, column: np.void, change: ColumnChange, n: int
) -> None:
    """Let the moments be the new ones, of `n` values, and fresh rows add nothing."""
    for name in (*FRESH_MOMENTS, "last_stray"):
        column[name] = 0.0
    column["mean"], column["variance"] = change.mean, change.sd**2
    column["fresh_ignored"] = statistics.n_fresh.sum()
    column["n_ignored"] = max(statistics.n_settled.sum() - n, 0.0)


def _dense_columns(rows: Matrix, features: NDArray[np.intp]) -> Array:
    """A copy of these columns."""
    return rows[:, features].toarray() if is_sparse(rows) else rows.take(features, 1)


def _with_columns(rows: Matrix, features: NDArray[np.intp], values: Array) -> Matrix:
    """A copy of `rows` with other values in these columns."""
    if not is_sparse(rows):
        rows = rows.copy()
        rows[:, features] = values
        return rows
    old, new = rows.tocoo(), csr(values).tocoo()
    kept = ~np.isin(old.col, features)
    places = (
        np.append(old.row[kept], new.row),
        np.append(old.col[kept], features[new.col]),
    )
    return csr((np.append(old.data[kept], new.data), places), shape=rows.shape)
