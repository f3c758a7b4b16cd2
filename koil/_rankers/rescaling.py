"""The Bayesian learner's learned scaling, lent to the paper's learners."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from koil._core.bayesian.changes import ColumnChange, follow_changes
from koil._core.bayesian.history import BLOCK_ROWS, BLOCKS_TO_CONFIRM
from koil._core.bayesian.records import read_raw_rows
from koil._core.bayesian.review import review
from koil._core.bayesian.scaler import ColumnScaler
from koil._core.bayesian.statistics import SAMPLE_SIZE, Statistics
from koil._core.front import Front
from koil._core.state import read_array, read_count
from koil._estimators.base import StreamClassifier
from koil._estimators.merging import merge_models
from koil._features.scaling import total_variance
from koil._matrices import Matrix, stack
from koil._rankers import stored

# Reviews come when the lessons, or those of the rarer class, have doubled.
_SHORTEST_PERIOD, _LONGEST_PERIOD = 4, 20_000
_FEWEST_RARE_LESSONS = 16
_LESSONS_TO_NOTICE = BLOCKS_TO_CONFIRM * BLOCK_ROWS
# Smaller weights and counts rank alike, but new lessons soon outvote them.
_RETENTION_AT_A_WAKING = 0.1


def scaled_variance(n_features: int) -> int:
    """The sum of the scaled columns' variances, however many of them are in use."""
    return min(n_features, 16)


class Rescaling:
    """Reviews the scaler of a `Front`, and keeps the learner's vectors in step with it.

    For that it holds the raw row of each stored vector.
    """

    def __init__(self, learner: StreamClassifier, front: Front) -> None:
        shape = 0, front.n_features
        self._learner, self._front = learner, front
        self._raw = csr_array(shape) if front.sparse else np.zeros(shape)
        self._lessons: NDArray[np.int64] = np.zeros(0, np.int64)  # of `_raw`, rising
        # Changes that nobody has been warned of, and the lessons learned by then.
        self.news: list[tuple[list[ColumnChange], int]] = []
        front.upkeep = self._upkeep
        statistics = Statistics(sample=self._raw)
        self._adopt(self._scaler(statistics), learner.n_samples_seen_, 0)

    def _upkeep(self, is_review_due: bool) -> None:
        self._sift()
        if is_review_due:
            self._review()

    def _review(self) -> None:
        learner, n = self._learner, self._learner.n_samples_seen_
        learner._review()  # its compiled part, which has the news, is to be replaced
        statistics = _statistics(self._front.scaler, with_zeros=True)
        raw, changes = follow_changes(statistics, self._raw, n - self._lessons)
        has_woken = any(not change.old_sd for change in changes)
        retention = _RETENTION_AT_A_WAKING if has_woken else 1.0
        statistics.settle()
        statistics.forget(retention)
        restarted = raw.shape[0] > 0 and review(statistics, raw, self._positive())
        scaler = self._scaler(statistics, raw)
        stored.replace_vectors(learner, self._lessons, scaler.scaled(raw), retention)
        self._front.inner, self._raw = learner._learner, raw
        self._adopt(scaler, n, n if changes or restarted else self._changed_at)
        if changes:
            self.news.append((changes, n))

    def _sift(self) -> None:
        """Keep the raw rows of only those lessons that the learner has stored."""
        recent, n = self._front.recent_lessons(), self._front.inner.n_rows
        lessons = np.append(self._lessons, np.arange(n - recent.shape[0], n))
        held = np.isin(lessons, stored.lessons(self._learner))
        self._raw, self._lessons = stack([self._raw, recent])[held], lessons[held]
        self._front.forget_recent_lessons()

    def _positive(self) -> NDArray[np.bool_]:
        return np.isin(self._lessons, stored.positive_lessons(self._learner))

    def _scaler(
        self, statistics: Statistics, raw: Matrix | None = None
    ) -> ColumnScaler:
        """The scaler of these statistics, stretched to suit the `raw` rows, if any."""
        n_features, sparse = self._front.n_features, self._front.sparse
        scaler = ColumnScaler(statistics, n_features=n_features, sparse=sparse)
        if raw is not None and raw.shape[0]:
            variance = total_variance(scaler.scaled(raw))
            scaler.stretch(np.sqrt(scaled_variance(n_features) / variance))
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

    def get_state(self) -> dict[str, Any]:
        """Values that a model file can hold."""
        self._sift()
        return {
            "statistics": _statistics(self._front.scaler).to_state(),
            "reviewed_at": self._reviewed_at,
            "changed_at": self._changed_at,
            "raw": self._raw.copy(),
            "lessons": self._lessons.copy(),
        }

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], learner: StreamClassifier, front: Front
    ) -> Self:
        """Undo `get_state`, trusting nothing."""
        self, n = cls(learner, front), len(state["lessons"])
        self._lessons = read_array(state, "lessons", (n,), np.int64)
        self._raw = read_raw_rows(state, "raw", (n, front.n_features))
        if (np.diff(self._lessons) <= 0).any():
            raise ValueError("The saved 'lessons' are out of order.")
        statistics = Statistics.from_state(state["statistics"], front.n_features)
        marks = read_count(state, "reviewed_at"), read_count(state, "changed_at")
        self._adopt(self._scaler(statistics), *marks)
        return self

    @staticmethod
    def merge(parts: Sequence["Rescaling"]) -> tuple[StreamClassifier, dict[str, Any]]:
        """Merge the learners under one pooled scaling; return that scaling's state."""
        each = [_statistics(part._front.scaler, with_zeros=True) for part in parts]
        for part, statistics in zip(parts, each, strict=True):
            part._sift()
            statistics.settle()
        raw, pooled = stack(p._raw for p in parts), reduce(Statistics.pooled, each)
        if raw.shape[0]:
            review(pooled, raw, np.concatenate([part._positive() for part in parts]))
        scaler = parts[0]._scaler(pooled, raw)
        learners = [deepcopy(part._learner) for part in parts]
        for part, learner in zip(parts, learners, strict=True):
            stored.replace_vectors(learner, part._lessons, scaler.scaled(part._raw))
        merged = merge_models(learners, same_settings=False)
        lessons, rows = stored.find_vectors(merged, scaler.scaled(raw))
        return merged, {
            "statistics": _statistics(scaler).to_state(),
            "reviewed_at": merged.n_samples_seen_,
            "changed_at": 0,
            "raw": raw[rows],
            "lessons": lessons,
        }


def _statistics(scaler: ColumnScaler, *, with_zeros: bool = False) -> Statistics:
    statistics = scaler.statistics(with_zeros)
    assert statistics is not None  # only a scaler that is switched off has none
    return statistics
