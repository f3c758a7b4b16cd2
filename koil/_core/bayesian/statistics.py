"""What the learner knows about its columns, and how that is saved and pooled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse, vstack

from koil._core.state import read_array, read_count, read_sizes

Array = NDArray[np.float64]
Matrix = Any  # dense or CSR, as the learner's rows are

SAMPLE_SIZE = 64
# Raw values count as no larger than this, so that sums of their squares stay finite.
LARGEST = 1e140
# Sparse rows may bring ever new features. When this many have records, no more get one
# until a rebase has dropped the rarer half; a feature without a record counts as 0.
MAX_SPARSE_RECORDS = 2**17

# A record of zeros describes a column that has only ever been 0. Pairs are by class.
COLUMN = np.dtype(
    [
        # The scaling in force. An odd cell, missing or far out, goes to ± odd_place.
        ("mean", float),
        ("inverse_sd", float),
        ("factor", float),
        ("odd_place", float),
        # Values are clipped to these before they enter the moments, if low < high.
        ("low", float),
        ("high", float),
        # Since the last rebase: deviations from the mean, their squares, and counts.
        ("fresh_sum", float),
        ("fresh_squares", float),
        ("fresh_missing", float),
        ("fresh_counted", float, 2),
        # Odd cells, and the standardised values z of the others: z, |z| and z².
        ("odd", float, 2),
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
_NAMES = tuple(COLUMN.names or ())
_SIGNED = {"mean", "low", "high", "fresh_sum", "sums", "log_gain"}
_FRESH = [name for name in _NAMES if name.startswith("fresh_")]
_ADDITIVE = ("odd", "sums", "sizes", "squares", "n_ignored", "n_nonzero")


@dataclass
class Statistics:
    """Rows are fresh until a rebase settles them into the moments."""

    sample: Matrix  # a ring of raw rows, spread over the recent past
    n_sampled: int = 0
    # Features that have been other than 0, ascending, and a record for each.
    features: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    columns: NDArray[Any] = field(default_factory=lambda: np.zeros(0, COLUMN))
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
        lines = np.searchsorted(self.features, features)
        recorded = np.append(self.features, -1)[lines] == features
        return features[recorded], lines[recorded]

    def settle(self) -> None:
        """Fold the fresh rows, whose zeros must have been counted, into the moments."""
        columns = self.columns
        n_old = self.counts()
        n = np.maximum(n_old + self.n_fresh.sum() - columns["fresh_missing"], 1e-9)
        shift = columns["fresh_sum"] / n
        spread = (n_old * columns["variance"] + columns["fresh_squares"]) / n
        columns["mean"] += shift
        columns["variance"] = np.maximum(spread - shift**2, 0.0)
        columns["n_ignored"] += columns["fresh_missing"]
        for name in _FRESH:
            columns[name] = 0.0
        self.n_settled = self.n_settled + self.n_fresh
        self.n_fresh, self.misfit = np.zeros(2), np.zeros(5)

    def forget(self, retention: float) -> None:
        """Let the settled rows count for this share of what they did."""
        if retention < 1:
            self.n_settled = self.n_settled * retention
            for name in (*_ADDITIVE, "log_gain"):
                self.columns[name] *= retention

    def prune(self) -> None:
        """Make room for new features of sparse rows, at the expense of the rarest."""
        n_kept = MAX_SPARSE_RECORDS // 2
        if issparse(self.sample) and len(self.features) > n_kept:
            commonest = np.argsort(-self.columns["n_nonzero"], kind="stable")[:n_kept]
            kept = np.sort(commonest)
            self.features, self.columns = self.features[kept], self.columns.take(kept)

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

        sample = stacked(self.sample, other.sample)
        if sample.shape[0] > SAMPLE_SIZE:
            sample = sample[np.arange(SAMPLE_SIZE) * sample.shape[0] // SAMPLE_SIZE]
        return type(self)(
            sample=sample,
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
            "columns": {name: self.columns[name].copy() for name in _NAMES},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_features: int) -> Self:
        """Undo `to_state`, trusting nothing."""
        features = read_array(state, "features", (len(state["features"]),), np.intp)
        if (np.diff(features, prepend=-1, append=n_features) <= 0).any():
            raise ValueError("The saved 'features' are out of order or out of range.")
        columns = np.zeros(len(features), COLUMN)
        for name in _NAMES:
            read = read_array if name in _SIGNED else read_sizes
            columns[name] = read(state["columns"], name, columns[name].shape)
        n_sampled = read_count(state, "n_sampled")
        shape = min(n_sampled, SAMPLE_SIZE), n_features
        return cls(
            sample=read_raw_rows(state, "sample", shape),
            n_sampled=n_sampled,
            features=features,
            columns=columns,
            n_settled=read_sizes(state, "n_settled", (2,)),
            n_fresh=read_sizes(state, "n_fresh", (2,)),
            misfit=read_array(state, "misfit", (5,)),
            sharpness=float(read_sizes(state, "sharpness", ())),
        )


def _share(part: Any, rest: Any) -> Any:
    return part / np.maximum(part + rest, 1e-9)


def read_raw_rows(state: Mapping[str, Any], key: str, shape: tuple[int, int]) -> Matrix:
    """Saved rows, which may hold NaN."""
    rows: Any = state.get(key)
    if not (issparse(rows) or isinstance(rows, np.ndarray)):
        raise ValueError(f"The saved {key!r} is not a matrix.")
    if rows.shape != shape or rows.dtype.kind != "f":
        raise ValueError(f"The saved {key!r} should be floats of shape {shape}.")
    if np.isinf(rows.data if issparse(rows) else rows).any():
        raise ValueError(f"The saved {key!r} holds an infinity.")
    return rows


def stacked(first: Matrix, second: Matrix) -> Matrix:
    if issparse(first):
        return csr_array(vstack([first, second]))
    return np.vstack([first, second])


def dense_columns(rows: Matrix, features: NDArray[np.intp]) -> Array:
    block = rows[:, features]
    return block.toarray() if issparse(block) else np.ascontiguousarray(block)
