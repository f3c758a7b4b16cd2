"""The Bayesian learner's learned scaling, lent to the paper's learners."""

from collections.abc import Sequence
from copy import deepcopy
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from koil._core.front import Front
from koil._core.kernel import for_python
from koil._core.scaling.changes import ColumnChange, follow_changes
from koil._core.scaling.review import review, settle
from koil._core.scaling.scaler import ColumnScaler
from koil._core.scaling.statistics import (
    BLOCK_ROWS,
    BLOCKS_TO_CONFIRM,
    SAMPLE_SIZE,
    ColumnStatistics,
    read_raw_rows,
)
from koil._core.state import State, read_array, read_count
from koil._learners.learner import AnyLearner, Integers
from koil._learners.merging import merge_learners
from koil._matrices import Matrix, csr, dense, no_rows, stack, widened

# Reviews come when the lessons, or those of the rarer class, have doubled.
_SHORTEST_PERIOD, _LONGEST_PERIOD = 4, 20_000
_FEWEST_RARE_LESSONS = 16
_LESSONS_TO_NOTICE = BLOCKS_TO_CONFIRM * BLOCK_ROWS
# Smaller weights and counts rank alike, but new lessons soon outvote them.
_RETENTION_AT_A_WAKING = 0.1
_ROWS_AT_ONCE = 512


def scaled_variance(n_features: int) -> int:
    """The sum of the scaled columns' variances, however many of them are in use."""
    return min(n_features, 16)


class Rescaling:
    """Reviews the scaler of a `Front`, and keeps the learner's vectors in step with it.

    For that it holds the raw row of each stored vector.
    """

    def __init__(self, learner: AnyLearner, front: Front) -> None:
        self._learner, self._front = learner, front
        self._raw = no_rows(front.n_features, front.sparse)
        self._lessons: Integers = np.zeros(0, np.int64)  # of `_raw`, rising
        # Changes that nobody has been warned of, and the lessons learned by then.
        self.news: list[tuple[list[ColumnChange], int]] = []
        front.upkeep = self._upkeep
        statistics = ColumnStatistics(sample=self._raw)
        self._adopt(self._scaler(statistics), learner.n_rows, 0)

    def scaled(self, rows: Matrix) -> Matrix:
        return self._front.scaler.scaled(rows)

    def _upkeep(self, is_review_due: bool) -> None:
        self.sift()
        if is_review_due:
            self.review()

    def review(self) -> None:
        """Put a new scaling in force."""
        learner, n = self._learner, self._learner.n_rows
        learner.review()  # its compiled part, which has the news, is to be replaced
        statistics = _statistics(self._front.scaler, with_zeros=True)
        raw, changes = follow_changes(statistics, self._raw, n - self._lessons)
        settle(statistics)
        has_woken = any(not change.old_sd for change in changes)
        if self._reviewed_at == self._changed_at > 0:  # as when features were gained
            columns = statistics.columns
            has_woken |= (columns["variance"][columns["inverse_sd"] == 0] > 1e-12).any()
        retention = _RETENTION_AT_A_WAKING if has_woken else 1.0
        statistics.forget(retention)
        restarted = raw.shape[0] > 0 and review(statistics, raw, self._positive())
        scaler = self._scaler(statistics, raw)
        _replace_vectors(learner, self._lessons, scaler.scaled(raw), retention)
        self._front.inner, self._raw = learner.core, raw
        self._adopt(scaler, n, n if changes or restarted else self._changed_at)
        if changes:
            self.news.append((changes, n))

    def sift(self) -> None:
        """Keep the raw rows of only those lessons that the learner has stored."""
        recent, n = self._front.recent_lessons(), self._front.inner.n_rows
        lessons = np.append(self._lessons, np.arange(n - recent.shape[0], n))
        held = np.isin(lessons, self._learner.stored()[0])
        self._raw, self._lessons = stack([self._raw, recent])[held], lessons[held]
        self._front.forget_recent_lessons()

    def _positive(self) -> NDArray[np.bool_]:
        lessons, positive = self._learner.stored()
        return np.isin(self._lessons, lessons[positive])

    def _scaler(
        self, statistics: ColumnStatistics, raw: Matrix | None = None
    ) -> ColumnScaler:
        """The scaler of these statistics, stretched to suit the `raw` rows, if any."""
        n_features, sparse = self._front.n_features, self._front.sparse
        scaler = ColumnScaler(statistics, n_features=n_features, sparse=sparse)
        if raw is not None and raw.shape[0]:
            scaler.stretch_to(scaled_variance(n_features), raw)
        return scaler

    def _adopt(self, scaler: ColumnScaler, reviewed_at: int, changed_at: int) -> None:
        # What is known of a column that has changed is as young as the change.
        age = min(reviewed_at, reviewed_at - changed_at + _LESSONS_TO_NOTICE)
        period = min(max(age, _SHORTEST_PERIOD), _LONGEST_PERIOD)
        front, n_rare = self._front, _statistics(scaler).n_settled.min()
        self._reviewed_at, self._changed_at = reviewed_at, changed_at
        front.scale_with(scaler)
        front.review_at = reviewed_at + period
        front.rare_lessons_due = n_rare + _FEWEST_RARE_LESSONS
        front.sampling_period = max(period // SAMPLE_SIZE, 1)

    def get_state(self) -> State:
        """Values that a model file can hold."""
        self.sift()
        return {
            "statistics": _statistics(self._front.scaler).to_state(),
            "reviewed_at": self._reviewed_at,
            "changed_at": self._changed_at,
            "raw": self._raw.copy(),
            "lessons": self._lessons.copy(),
        }

    def widened_state(self, places: NDArray[np.intp], n_features: int) -> State:
        """`get_state` for wider rows, with feature j at `places[j]`; review it next."""
        state = self.get_state()
        statistics = _statistics(self._front.scaler, with_zeros=True)
        settle(statistics)
        statistics.move_columns(places, n_features)
        return state | {
            "statistics": statistics.to_state(),
            "changed_at": self._learner.n_rows,
            "raw": widened(self._raw, places, n_features, np.nan),
        }

    @classmethod
    def from_state(cls, state: State, learner: AnyLearner, front: Front) -> Self:
        """Undo `get_state`, trusting nothing."""
        self, n = cls(learner, front), len(state["lessons"])
        self._lessons = read_array(state, "lessons", (n,), np.int64)
        self._raw = read_raw_rows(state, "raw", (n, front.n_features))
        if (np.diff(self._lessons) <= 0).any():
            raise ValueError("The saved 'lessons' are out of order.")
        statistics = ColumnStatistics.from_state(state["statistics"], front.n_features)
        marks = read_count(state, "reviewed_at"), read_count(state, "changed_at")
        self._adopt(self._scaler(statistics), *marks)
        return self

    @staticmethod
    def merge(parts: Sequence["Rescaling"]) -> tuple[AnyLearner, State]:
        """Merge the learners under one pooled scaling; return that scaling's state."""
        each = [_statistics(part._front.scaler, with_zeros=True) for part in parts]
        for part, statistics in zip(parts, each, strict=True):
            part.sift()
            settle(statistics)
        raw = stack(p._raw for p in parts)
        pooled = reduce(ColumnStatistics.pooled, each)
        if raw.shape[0]:
            review(pooled, raw, np.concatenate([part._positive() for part in parts]))
        scaler = parts[0]._scaler(pooled, raw)
        learners = [deepcopy(part._learner) for part in parts]
        for part, learner in zip(parts, learners, strict=True):
            _replace_vectors(learner, part._lessons, scaler.scaled(part._raw))
        merged = merge_learners(learners)
        lessons, rows = _find_vectors(merged, scaler.scaled(raw))
        return merged, {
            "statistics": _statistics(scaler).to_state(),
            "reviewed_at": merged.n_rows,
            "changed_at": 0,
            "raw": raw[rows],
            "lessons": lessons,
        }


def _statistics(scaler: ColumnScaler, *, with_zeros: bool = False) -> ColumnStatistics:
    statistics = scaler.statistics(with_zeros)
    assert statistics is not None  # only a scaler that is switched off has none
    return statistics


def _replace_vectors(
    learner: AnyLearner,
    lessons: Integers,
    vectors: Matrix,
    retention: float = 1.0,
) -> None:
    """Put `vectors` in the places of these lessons, which ascend.

    The weights keep this share, `retention`, of their size.
    """
    state = learner.core.get_state()
    for member, arrivals in _members(state):
        buffers = member["buffers"]
        places = np.searchsorted(lessons, arrivals)
        # A row that was taught past the ranker has no new form, and stays as it is.
        unknown = np.flatnonzero(~np.isin(arrivals, lessons))
        places[unknown] = len(lessons) + unknown
        buffers["vectors"] = stack([vectors, buffers["vectors"]])[places]
        buffers["weights"] *= retention
        member["anchor"] = None  # it was in the old scaling
        _compare_anew(member)
    learner.restore(state)


def _find_vectors(learner: AnyLearner, rows: Matrix) -> tuple[Integers, Integers]:
    """The learner's lessons, rising, and the place of each one's vector in `rows`."""
    places = {key: i for i, key in enumerate(_keys(rows))}
    found = {
        lesson: places[key]
        for member, arrivals in _members(learner.core.get_state())
        for lesson, key in zip(
            arrivals.tolist(), _keys(member["buffers"]["vectors"]), strict=True
        )
        if key in places
    }
    pairs = np.array(sorted(found.items()), dtype=np.int64).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]


def _keys(X: Matrix) -> list[bytes]:
    X = csr(X).sorted_indices()
    indices = X.indices.astype(np.int64)
    spans = map(slice, X.indptr[:-1], X.indptr[1:])
    return [indices[span].tobytes() + X.data[span].tobytes() for span in spans]


def _members(state: State) -> list[tuple[State, Integers]]:
    if "members" in state:
        return list(zip(state["members"], state["arrivals"], strict=True))
    return [(state, state["buffers"]["arrivals"])]


def _compare_anew(member: State) -> None:
    """Work out again all that a learner's state holds of the kernel's values."""
    buffers = member["buffers"]
    vectors = buffers["vectors"]
    for start in range(0, vectors.shape[0], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        block = buffers["kernel"](for_python(vectors[rows]), for_python(vectors))
        block = np.asarray(dense(block), dtype=float)
        buffers["diagonal"][rows] = block.diagonal(start)
        # Not by BLAS, whose bits can depend on its number of threads.
        member["values"][rows] = (block * buffers["weights"]).sum(axis=1)
        if buffers["gram"] is not None:
            buffers["gram"][rows] = block
