"""What is known about the columns, and how that is pooled and saved."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State, read_array, read_count, read_sizes
from koil._matrices import Matrix, is_sparse, stack, widened

Array = NDArray[np.float64]
Records = NDArray[np.void]

# As in cells.h.
LARGEST, SQUASH = 1e140, 0.2
# A difference below this share of the values is rounding error.
CONSTANT = 1e-12
# How many typical deviations from the median a value may count for in the moments.
REACH = 30.0

SAMPLE_SIZE = 64
# Sparse rows may bring ever new features. When this many have records, no more get one
# until a review has dropped the rarer half; a feature without a record counts as 0.
MAX_SPARSE_RECORDS = 2**17

BLOCK_ROWS = 256
# A column that is unlike its past for this many blocks on end brings on a review.
BLOCKS_TO_CONFIRM = 5
# Every second row of the last three of those blocks is kept as a witness.
MAX_WITNESSES = 3 * BLOCK_ROWS // 2
# A column sleeps if this share of its blocks had only its usual value.
ASLEEP = 0.9
# Of wider rows, only the columns that are most often not 0 are watched.
MAX_WATCHED = 4096

# A record of zeros describes a column that has only ever been 0. Pairs are by class.
# cells.h has the same fields.
COLUMN = np.dtype(
    [
        # The scaling in force. A value beyond the floor or the ceiling counts as that.
        ("mean", float),
        ("inverse_sd", float),
        ("floor", float),
        ("ceiling", float),
        ("factor", float),
        ("missing_place", float),
        # Values are clipped to these before they enter the moments, if low < high.
        ("low", float),
        ("high", float),
        # Since the last review: deviations from the mean, their squares, and counts.
        ("fresh_sum", float),
        ("fresh_squares", float),
        ("fresh_ignored", float),
        ("fresh_counted", float, 2),
        ("last_stray", float),  # the latest value that was clipped, or 0
        # NaNs, and the standardised values z of cells that are no sentinel: z, |z|, z².
        ("missing", float, 2),
        ("sums", float, 2),
        ("sizes", float, 2),
        ("squares", float, 2),
        # The moments stand for all settled rows but `n_ignored`.
        ("variance", float),
        ("n_ignored", float),
        ("n_nonzero", float),
        ("log_gain", float),
    ],
    align=True,
)
_UNSIGNED = (
    *("inverse_sd", "factor", "fresh_squares", "fresh_ignored", "fresh_counted"),
    *("sizes", "squares", "variance", "n_ignored", "n_nonzero"),
)
FRESH_MOMENTS = ("fresh_sum", "fresh_squares", "fresh_ignored")
_ADDITIVE = ("missing", "sums", "sizes", "squares", "n_ignored", "n_nonzero")

# A value such as -99999, which repeats and lies far from the rest of its column. A
# suspect is counted, and kept out of its column's sums, but is scaled as any far value
# is. Once it has come often enough, it is placed by its own evidence, as NaN is.
SENTINEL = np.dtype(
    [
        ("feature", np.int64),
        ("value", float),
        ("place", float),  # where it goes, if `placed`
        # By class: how often it came, in how many rows.
        ("counts", float, 2),
        ("rows", float, 2),
        ("placed", np.int64),
    ],
    align=True,
)

# A block's level and spread are the mean and deviation of its standardised values.
HABIT = np.dtype(
    [
        ("marks", float, 4),  # the column's totals when this block began
        ("mean", float),  # and inverse_sd, of the scaling that the rest is in
        ("inverse_sd", float),
        # The least and the greatest of the blocks that were not suspect for long.
        ("levels", float, 2),
        ("spreads", float, 2),
        # The latest block, and how many on end have been unlike those.
        ("level", float),
        ("spread", float),
        ("streak", float),
        # All blocks, those with only the usual value, and those that had a scale.
        ("n_blocks", float),
        ("n_still", float),
        ("n_scaled", float),
    ],
    align=True,
)
_UNSIGNED_IN_HABIT = ("spreads", "spread", "streak", "n_blocks", "n_still", "n_scaled")
_COUNTS = ("n_rows", "n_positives", "n_unsettled", "n_witnessed")


@dataclass
class ColumnHistory:
    """How the columns have behaved from block to block of rows."""

    features: NDArray[np.intp]  # those that are watched, ascending
    habits: Records
    witnesses: Matrix  # a ring of raw rows
    n_witnessed: int = 0
    n_rows: int = 0  # of the current block
    n_positives: int = 0
    n_unsettled: int = 0  # the blocks on end in which some column was suspect

    def is_confirmed(self) -> bool:
        return bool(self.habits["streak"].max(initial=0) >= BLOCKS_TO_CONFIRM)

    def of_features(self, features: NDArray[np.intp]) -> Self:
        """The same for these features, at the start of a block."""
        habits = self.habits
        if not np.array_equal(features, self.features):
            habits = np.zeros(len(features), HABIT)
            _, old, new = np.intersect1d(self.features, features, return_indices=True)
            habits[new] = self.habits[old]
        return type(self)(
            features, habits, self.witnesses, self.n_witnessed, 0, 0, self.n_unsettled
        )

    def to_state(self) -> State:
        features = self.features.astype(np.int64)
        return vars(self) | {
            "features": features,
            "habits": records_to_state(self.habits),
        }

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        """Undo `to_state`, trusting nothing."""
        features = read_features(state, n_features)
        counts = {name: read_count(state, name) for name in _COUNTS}
        if not counts["n_positives"] <= counts["n_rows"] < BLOCK_ROWS:
            raise ValueError("The saved 'history' does not fit a block of rows.")
        shape = min(counts["n_witnessed"], MAX_WITNESSES), n_features
        return cls(
            features=features,
            habits=read_records(
                state["habits"], HABIT, len(features), _UNSIGNED_IN_HABIT
            ),
            witnesses=read_raw_rows(state, "witnesses", shape),
            **counts,
        )


@dataclass
class ColumnStatistics:
    """Rows are fresh until a review settles them into the moments."""

    sample: Matrix  # a ring of raw rows, spread over the recent past
    n_sampled: int = 0
    # Features that have been other than 0, ascending, and a record for each.
    features: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    columns: Records = field(default_factory=lambda: np.zeros(0, COLUMN))
    sentinels: Records = field(default_factory=lambda: np.zeros(0, SENTINEL))
    history: ColumnHistory | None = None  # until there are rows to compare with
    n_settled: Array = field(default_factory=lambda: np.zeros(2))
    n_fresh: Array = field(default_factory=lambda: np.zeros(2))
    # Over fresh rows with score m, of the log likelihood's slope g and curvature h:
    # the sums of g, g m, h, h m and h m².
    misfit: Array = field(default_factory=lambda: np.zeros(5))
    sharpness: float = 1.0  # the mean variance of a scaled column

    def forget(self, retention: float) -> None:
        """Let the settled rows count for this share of what they did."""
        if retention < 1:
            self.n_settled = self.n_settled * retention
            for name in (*_ADDITIVE, "log_gain"):
                self.columns[name] *= retention
            for name in ("counts", "rows"):
                self.sentinels[name] *= retention

    def prune(self) -> None:
        """Make room for new features of sparse rows, at the expense of the rarest."""
        n_kept = MAX_SPARSE_RECORDS // 2
        if is_sparse(self.sample) and len(self.features) > n_kept:
            commonest = np.argsort(-self.columns["n_nonzero"], kind="stable")[:n_kept]
            kept = np.sort(commonest)
            self.features, self.columns = self.features[kept], self.columns.take(kept)
            recorded = [self.line(j) >= 0 for j in self.sentinels["feature"]]
            self.sentinels = self.sentinels[np.array(recorded, bool)]

    def line(self, feature: int) -> int:
        """The place of a feature's record, or -1."""
        place = int(np.searchsorted(self.features, feature))
        return place if feature in self.features[place : place + 1] else -1

    def move_columns(self, places: NDArray[np.intp], n_features: int) -> None:
        """Put feature j at `places[j]` of wider rows. Nothing is known of the rest."""
        moved = places[self.features]
        self.features, self.columns = np.sort(moved), self.columns[moved.argsort()]
        self.sentinels["feature"] = places[self.sentinels["feature"]]
        self.sentinels = in_order(self.sentinels)
        if not is_sparse(self.sample):
            wide = self._with_records_for(np.arange(n_features))
            is_new = ~np.isin(wide.features, places)
            wide.columns["n_ignored"][is_new] = self.n_settled.sum()
            wide.columns["missing"][is_new] = self.n_settled
            self.features, self.columns = wide.features, wide.columns
        self.sample = widened(self.sample, places, n_features, np.nan)
        if history := self.history:
            moved = places[history.features]
            history.features = np.sort(moved)
            history.habits = history.habits[moved.argsort()]
            history.witnesses = widened(history.witnesses, places, n_features, np.nan)

    def pooled(self, other: Self) -> Self:
        """The statistics of both streams, whose rows must all be settled."""
        features = np.union1d(self.features, other.features)
        mine = self._with_records_for(features)
        theirs = other._with_records_for(features)
        a, b, columns = mine.columns, theirs.columns, np.zeros(len(features), COLUMN)
        share = _share(theirs.counts(), mine.counts())
        gap = b["mean"] - a["mean"]
        columns["mean"] = a["mean"] + share * gap
        columns["variance"] = (1 - share) * (a["variance"] + share * gap**2)
        columns["variance"] += share * b["variance"]
        for name in _ADDITIVE:
            columns[name] = a[name] + b[name]
        share = _share(other.n_settled.sum(), self.n_settled.sum())
        columns["log_gain"] = (1 - share) * a["log_gain"] + share * b["log_gain"]

        return type(self)(
            sample=spread_sample(stack([self.sample, other.sample])),
            sentinels=_pooled_sentinels(self.sentinels, other.sentinels),
            n_sampled=self.n_sampled + other.n_sampled,
            features=features,
            columns=columns,
            n_settled=self.n_settled + other.n_settled,
            sharpness=float(self.sharpness ** (1 - share) * other.sharpness**share),
        )

    def counts(self) -> Array:
        """How many values each column's moments stand for."""
        return np.maximum(self.n_settled.sum() - self.columns["n_ignored"], 0.0)

    def _with_records_for(self, features: NDArray[np.intp]) -> Self:
        wide = type(self)(self.sample, features=features, n_settled=self.n_settled)
        wide.columns = np.zeros(len(features), COLUMN)
        wide.columns[np.searchsorted(features, self.features)] = self.columns
        return wide

    def to_state(self) -> State:
        return vars(self) | {
            "features": self.features.astype(np.int64),
            "columns": records_to_state(self.columns),
            "sentinels": records_to_state(self.sentinels),
            "history": self.history and self.history.to_state(),
        }

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        """Undo `to_state`, trusting nothing."""
        features = read_features(state, n_features)
        columns = read_records(state["columns"], COLUMN, len(features), _UNSIGNED)
        history = state["history"] and ColumnHistory.from_state(
            state["history"], n_features
        )
        n_sampled = read_count(state, "n_sampled")
        shape = min(n_sampled, SAMPLE_SIZE), n_features
        return cls(
            sample=read_raw_rows(state, "sample", shape),
            n_sampled=n_sampled,
            features=features,
            columns=columns,
            sentinels=_read_sentinels(state["sentinels"], features),
            history=history or None,
            n_settled=read_sizes(state, "n_settled", (2,)),
            n_fresh=read_sizes(state, "n_fresh", (2,)),
            misfit=read_array(state, "misfit", (5,)),
            sharpness=float(read_sizes(state, "sharpness", ())),
        )


def _share(part: Array, rest: Array) -> Array:
    return part / np.maximum(part + rest, 1e-9)


def spread_sample(rows: Matrix) -> Matrix:
    """As many of these rows as the sample holds, evenly spaced."""
    n = min(rows.shape[0], SAMPLE_SIZE)
    return rows[np.arange(n) * rows.shape[0] // max(n, 1)]


def in_order(sentinels: Records) -> Records:
    return sentinels[np.lexsort((sentinels["value"], sentinels["feature"]))]


def _pooled_sentinels(mine: Records, theirs: Records) -> Records:
    """Those of two streams, with the evidence of both for any that they share."""
    both = in_order(np.concatenate([mine, theirs]))
    keys = both[["feature", "value"]]
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    for name in ("counts", "rows", "placed"):
        both[name][repeats] += both[name][repeats + 1]
    both["placed"] = both["placed"] > 0
    return np.delete(both, repeats + 1)


def _read_sentinels(state: State, features: NDArray[np.intp]) -> Records:
    """The saved sentinels of columns among these, trusting nothing."""
    sentinels = read_records(state, SENTINEL, len(state["value"]), ("counts", "rows"))
    owners = sentinels["feature"]
    if not np.isin(owners, features).all() or (np.diff(owners) < 0).any():
        raise ValueError("The saved 'sentinels' are out of order or of no column.")
    return sentinels


def records_to_state(records: Records) -> State:
    return {name: records[name].copy() for name in records.dtype.names or ()}


def read_records(
    state: State, dtype: np.dtype[np.void], n: int, unsigned: Collection[str]
) -> Records:
    """Undo `records_to_state`, trusting nothing."""
    records = np.zeros(n, dtype)
    for name in dtype.names or ():
        field = records[name]
        if name in unsigned:
            field[:] = read_sizes(state, name, field.shape)
        else:
            field[:] = read_array(state, name, field.shape, field.dtype)
    return records


def read_features(state: State, n_features: int) -> NDArray[np.intp]:
    features = read_array(state, "features", (len(state["features"]),), np.intp)
    if (np.diff(features, prepend=-1, append=n_features) <= 0).any():
        raise ValueError("The saved 'features' are out of order or out of range.")
    return features


def read_raw_rows(state: State, key: str, shape: tuple[int, int]) -> Matrix:
    """Saved rows, which may hold NaN."""
    rows: Matrix = state.get(key)
    if not (is_sparse(rows) or isinstance(rows, np.ndarray)):
        raise ValueError(f"The saved {key!r} is not a matrix.")
    if rows.shape != shape or rows.dtype.kind != "f":
        raise ValueError(f"The saved {key!r} should be floats of shape {shape}.")
    if np.isinf(rows.data if is_sparse(rows) else rows).any():
        raise ValueError(f"The saved {key!r} holds an infinity.")
    return rows
