"""The Bayesian learner's learned scaling, lent to the paper's learners."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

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
        front.upkeep = self._upkeep
        statistics = Statistics(sample=self._raw)
        self._adopt(self._scaler(statistics), learner.n_samples_seen_)

    def _upkeep(self, is_review_due: bool) -> None:
        self._sift()
        if is_review_due:
            scaler = self._reviewed(self._settled(), self._raw)
            self._learner._review()  # the learner that has the news is to be replaced
            self._move_vectors(self._learner, scaler)
            self._front.inner = self._learner._learner
            self._adopt(scaler, self._learner.n_samples_seen_)

    def _sift(self) -> None:
        """Keep the raw rows of only those lessons that the learner has stored."""
        recent, n = self._front.recent_lessons(), self._front.inner.n_rows
        lessons = np.append(self._lessons, np.arange(n - recent.shape[0], n))
        held = np.isin(lessons, stored.lessons(self._learner))
        self._raw, self._lessons = stack([self._raw, recent])[held], lessons[held]
        self._front.forget_recent_lessons()

    def _settled(self) -> Statistics:
        statistics = self._front.scaler.statistics(with_zeros=True)
        assert statistics is not None
        statistics.settle()
        return statistics

    def _reviewed(self, statistics: Statistics, raw: Matrix) -> ColumnScaler:
        if not raw.shape[0]:
            return self._scaler(statistics)
        review(statistics, raw)
        scaler = self._scaler(statistics)
        variance = total_variance(scaler.scaled(raw))
        scaler.stretch(np.sqrt(scaled_variance(scaler.n_features) / variance))
        return scaler

    def _scaler(self, statistics: Statistics) -> ColumnScaler:
        front = self._front
        return ColumnScaler(
            statistics, n_features=front.n_features, sparse=front.sparse
        )

    def _move_vectors(self, learner: StreamClassifier, scaler: ColumnScaler) -> None:
        stored.replace_vectors(learner, self._lessons, scaler.scaled(self._raw))

    def _adopt(self, scaler: ColumnScaler, reviewed_at: int) -> None:
        front, statistics = self._front, scaler.statistics()
        assert statistics is not None
        period = min(max(reviewed_at, _SHORTEST_PERIOD), _LONGEST_PERIOD)
        self._reviewed_at = reviewed_at
        front.scale_with(scaler)
        front.review_at = reviewed_at + period
        front.rare_lessons_due = statistics.n_settled.min() + _FEWEST_RARE_LESSONS
        front.sampling_period = max(period // SAMPLE_SIZE, 1)

    def get_state(self) -> dict[str, Any]:
        """Values that a model file can hold."""
        self._sift()
        statistics = self._front.scaler.statistics()
        assert statistics is not None
        return {
            "statistics": statistics.to_state(),
            "reviewed_at": self._reviewed_at,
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
        self._adopt(self._scaler(statistics), read_count(state, "reviewed_at"))
        return self

    @staticmethod
    def merge(parts: Sequence["Rescaling"]) -> tuple[StreamClassifier, dict[str, Any]]:
        """Merge the learners under one pooled scaling; return that scaling's state."""
        for part in parts:
            part._sift()
        raw = stack(part._raw for part in parts)
        pooled = reduce(Statistics.pooled, [part._settled() for part in parts])
        scaler = parts[0]._reviewed(pooled, raw)
        learners = [deepcopy(part._learner) for part in parts]
        for part, learner in zip(parts, learners, strict=True):
            part._move_vectors(learner, scaler)
        merged = merge_models(learners, same_settings=False)
        lessons, rows = stored.find_vectors(merged, scaler.scaled(raw))
        statistics = scaler.statistics()
        assert statistics is not None
        return merged, {
            "statistics": statistics.to_state(),
            "reviewed_at": merged.n_samples_seen_,
            "raw": raw[rows],
            "lessons": lessons,
        }
