"""What the learner knows about its columns, and how that is saved and pooled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from koil._core.bayesian.history import History
from koil._core.bayesian.records import (
    Array,
    read_features,
    read_raw_rows,
    read_records,
    records_to_state,
)
from koil._core.bayesian.sentinels import SENTINEL, pooled_sentinels, read_sentinels
from koil._core.state import read_array, read_count, read_sizes
from koil._matrices import Matrix, stack

SAMPLE_SIZE = 64
# Sparse rows may bring ever new features. When this many have records, no more get one
# until a review has dropped the rarer half; a feature without a record counts as 0.
MAX_SPARSE_RECORDS = 2**17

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


@dataclass
class Statistics:
    """Rows are fresh until a review settles them into the moments."""

    sample: Matrix  # a ring of raw rows, spread over the recent past
    n_sampled: int = 0
    # Features that have been other than 0, ascending, and a record for each.
    features: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    columns: NDArray[Any] = field(default_factory=lambda: np.zeros(0, COLUMN))
    sentinels: NDArray[Any] = field(default_factory=lambda: np.zeros(0, SENTINEL))
    history: History | None = None  # None until there are rows enough to compare with
    n_settled: Array = field(default_factory=lambda: np.zeros(2))
    n_fresh: Array = field(default_factory=lambda: np.zeros(2))
    # Over fresh rows with score m, of the log likelihood's slope g and curvature h:
    # the sums of g, g m, h, h m and h m².
    misfit: Array = field(default_factory=lambda: np.zeros(5))
    sharpness: float = 1.0  # the mean variance of a scaled column

    def busy(self, rows: Matrix) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Features that are not 0 in three or more rows, and their records' places."""
        if issparse(rows):
            features, counts = np.unique(rows.indices, return_counts=True)
            features = features[counts >= 3]
        else:
            features = np.flatnonzero((rows != 0).sum(axis=0) >= 3)
        lines = self.lines(features)
        recorded = np.append(self.features, -1)[lines] == features
        return features[recorded], lines[recorded]

    def settle(self) -> None:
        """Fold the fresh rows, whose zeros must have been counted, into the moments."""
        columns = self.columns
        n_old = self.counts()
        n = np.maximum(n_old + self.n_fresh.sum() - columns["fresh_ignored"], 1e-9)
        shift = columns["fresh_sum"] / n
        spread = (n_old * columns["variance"] + columns["fresh_squares"]) / n
        columns["mean"] += shift
        columns["variance"] = np.maximum(spread - shift**2, 0.0)
        columns["n_ignored"] += columns["fresh_ignored"]
        self.sentinels["rows"] += self.n_fresh
        for name in (*FRESH_MOMENTS, "fresh_counted"):
            columns[name] = 0.0
        self.n_settled = self.n_settled + self.n_fresh
        self.n_fresh, self.misfit = np.zeros(2), np.zeros(5)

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
        if issparse(self.sample) and len(self.features) > n_kept:
            commonest = np.argsort(-self.columns["n_nonzero"], kind="stable")[:n_kept]
            kept = np.sort(commonest)
            self.features, self.columns = self.features[kept], self.columns.take(kept)
            recorded = np.isin(self.sentinels["feature"], self.features)
            self.sentinels = self.sentinels[recorded]

    def lines(self, features: ArrayLike) -> Any:
        """The places of the records of features that have one."""
        return np.searchsorted(self.features, features)

    def pooled(self, other: Self) -> Self:
        """The statistics of both streams, whose rows must all be settled."""
        features = np.union1d(self.features, other.features)
        mine, theirs = self._widened(features), other._widened(features)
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
            sentinels=pooled_sentinels(self.sentinels, other.sentinels),
            n_sampled=self.n_sampled + other.n_sampled,
            features=features,
            columns=columns,
            n_settled=self.n_settled + other.n_settled,
            sharpness=float(self.sharpness ** (1 - share) * other.sharpness**share),
        )

    def counts(self) -> Array:
        """How many values each column's moments stand for."""
        return np.maximum(self.n_settled.sum() - self.columns["n_ignored"], 0.0)

    def _widened(self, features: NDArray[np.intp]) -> Self:
        wide = type(self)(self.sample, features=features, n_settled=self.n_settled)
        wide.columns = np.zeros(len(features), COLUMN)
        wide.columns[np.searchsorted(features, self.features)] = self.columns
        return wide

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {
            "features": self.features.astype(np.int64),
            "columns": records_to_state(self.columns),
            "sentinels": records_to_state(self.sentinels),
            "history": self.history and self.history.to_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_features: int) -> Self:
        """Undo `to_state`, trusting nothing."""
        features = read_features(state, n_features)
        columns = read_records(state["columns"], COLUMN, len(features), _UNSIGNED)
        history = state["history"] and History.from_state(state["history"], n_features)
        n_sampled = read_count(state, "n_sampled")
        shape = min(n_sampled, SAMPLE_SIZE), n_features
        return cls(
            sample=read_raw_rows(state, "sample", shape),
            n_sampled=n_sampled,
            features=features,
            columns=columns,
            sentinels=read_sentinels(state["sentinels"], features),
            history=history or None,
            n_settled=read_sizes(state, "n_settled", (2,)),
            n_fresh=read_sizes(state, "n_fresh", (2,)),
            misfit=read_array(state, "misfit", (5,)),
            sharpness=float(read_sizes(state, "sharpness", ())),
        )


def _share(part: Any, rest: Any) -> Any:
    return part / np.maximum(part + rest, 1e-9)


def spread_sample(rows: Matrix) -> Matrix:
    """As many of these rows as the sample holds, evenly spaced."""
    n = min(rows.shape[0], SAMPLE_SIZE)
    return rows[np.arange(n) * rows.shape[0] // max(n, 1)]
