"""A memory of entities and words in front of a learner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import log
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from koil._core.arrays import check_memory
from koil._core.memory.blend import Blend
from koil._core.memory.memory import Memory
from koil._core.state import read_count
from koil._estimators.base import StreamClassifier
from koil._estimators.bayesian import BayesianKOILClassifier
from koil._features.fields import Field
from koil._parameters import ParameterError
from koil._rankers.ablation import Ablation
from koil._rankers.base import Floats, Integers, Lessons, Ranker
from koil._rankers.memory_merging import check_fields, merge_memories
from koil._rankers.plan import Plan
from koil._rankers.scaled import ScaledRanker
from koil._rankers.survey import Survey

DEFAULT_MEMORY_SIZE = 20_000_000
_LEAST_MEMORY_SIZE = 10_000
_SCORED_AT_ONCE = 2048
# The learner's shares of the final score, and how fast the blend moves among them. An
# even blend is hard to beat, unless the learner has only numbers to go by.
_BLEND = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9), 0.005
_NUMERIC_BLEND = (0.0, 0.4, 0.6, 0.75, 0.85, 0.95, 1.0, 1.0), 0.05


class RememberingRanker(Ranker):
    """Ranks encoded rows by a blend of the memory's score and a learner's.

    Parameters
    ----------
    fields : sequence of Field
    sample : matrix
        The first rows, of which there must be one or more. They are not learned.
    learner : str or unfitted learner
    memory_size : int
        The most bytes that beliefs and histories may take.
    random_state : int or None
    scale : bool, default=True
        If False, the learner gets its features as they are.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        sample: Floats,
        learner: str | StreamClassifier,
        *,
        memory_size: int = DEFAULT_MEMORY_SIZE,
        random_state: int | None,
        scale: bool = True,
    ) -> None:
        sample = np.ascontiguousarray(sample)
        self._lay_out(Survey.of(fields, sample), memory_size, sample)
        if learner == "bayesian" and not self._plan.is_numeric:
            # Told so much by the memory, it ranks as well with half the budget.
            learner = BayesianKOILClassifier(budget=50)
        features = self._features(self._memory.look(sample))
        names = self._plan.names[self._seen]
        self._adopt(
            ScaledRanker(
                learner, features, names=names, random_state=random_state, scale=scale
            )
        )

    def _lay_out(self, survey: Survey, size: int, sample: Floats | None) -> None:
        if size < _LEAST_MEMORY_SIZE:
            expected = f"a number of bytes, of at least {_LEAST_MEMORY_SIZE:,}"
            raise ParameterError("memory_size", expected, size)
        check_memory(size, "The memory", "`memory_size`")
        self.memory_size = size
        self._plan = Plan(survey, size, sample)
        shares, rate = _NUMERIC_BLEND if self._plan.is_numeric else _BLEND
        self._memory = Memory(self._plan)
        self._blend = Blend(self._plan.trace_width, shares, rate)
        self._seen = self._plan.features  # by the learner
        self.n_columns = len(self._plan.columns)

    def _adopt(self, scaled: ScaledRanker) -> None:
        if scaled.learner.n_features_in_ != self._seen.stop - self._seen.start:
            raise ValueError("The learner does not fit the memory's features.")
        self.scaled, self.learner = scaled, scaled.learner
        self._set_fading()

    def _follow_half_life(self) -> None:
        """Let beliefs fade with the learner's half-life, which may have changed."""
        if self.learner._changed:
            self.learner._adopt_changes()
        if self.learner._settings.get("half_life") != self._half_life:
            self._set_fading()

    def _set_fading(self) -> None:
        self._half_life = self.learner._settings.get("half_life")
        rates = self._plan.fading.copy()
        if self._half_life:
            # Certainty fades twice as fast as a mean does. The bias is spared.
            rates[1:] += log(2) / 2 / self._half_life
        self._memory.set_fading(rates)

    @property
    def fullness(self) -> dict[str, float]:
        """The shares of the two tables that are in use, and their evictions."""
        beliefs = self._memory.beliefs.directory
        histories = self._memory.histories.directory
        return {
            "beliefs": beliefs.size / beliefs.capacity,
            "histories": histories.size / histories.capacity,
            "evicted_beliefs": beliefs.n_evictions,
            "evicted_histories": histories.n_evictions,
        }

    def score(self, X: Floats) -> Floats:
        scores = np.empty(len(X))
        for start in range(0, len(X), _SCORED_AT_ONCE):
            part = slice(start, start + _SCORED_AT_ONCE)
            scores[part] = self._complete(self._memory.look(_rows(X[part])))
        return scores

    def score_one(self, x: Floats) -> float:
        trace = self._memory.trace_one(x, False)
        opinion = self.scaled.score_one(trace[self._seen])
        return self._blend.score_one(trace, opinion)

    def test_then_train(
        self, X: Floats, y: NDArray[np.uint8], weights: Floats | None
    ) -> tuple[Floats, Floats]:
        self._follow_half_life()
        y = np.ascontiguousarray(y)
        weights = np.ones(len(y)) if weights is None else _rows(weights)
        traces = self._memory.test_then_train(_rows(X), y, weights)
        traces[:, -1], _ = self.scaled.test_then_train(
            self._features(traces), y, weights
        )
        return self._blend.test_then_train(traces, y, weights), traces

    def run(self, X: Floats, lessons: Lessons) -> tuple[Floats, Floats]:
        self._follow_half_life()
        traces = self._memory.run(_rows(X), lessons)
        earlier = lessons.earlier if len(lessons.earlier) else traces[:0]
        traces[:, -1], _ = self.scaled.run(
            self._features(traces), replace(lessons, earlier=self._features(earlier))
        )
        return self._blend.run(traces, lessons), traces

    def observe_one(self, x: Floats) -> tuple[float, Floats]:
        self._follow_half_life()
        trace = self._memory.trace_one(x, True)
        opinion, _ = self.scaled.observe_one(trace[self._seen])
        return self._blend.score_one(trace, opinion), trace

    def learn_one(
        self, trace: Floats, y: int, weight: float, noted: bool = False
    ) -> None:
        self._follow_half_life()
        self.scaled.learn_one(trace[self._seen], y, weight)
        self._memory.learn_one(trace, y, weight, noted)
        self._blend.learn_one(trace, y, weight)

    def note(self, trace: Floats, y: int) -> None:
        self._memory.note(trace, y)

    def learner_row(self, x: Floats) -> Floats:
        """The row that `scaled` would see."""
        return self._memory.trace_one(_rows(x).ravel(), False)[self._seen]

    def ablate(self, x: Floats, masks: NDArray[np.bool_]) -> Floats:
        trace = self._memory.trace_one(_rows(x).ravel(), False)
        return self._complete(self._ablation.traces(self._memory, trace, masks))

    @property
    def feature_sources(self) -> list[tuple[str, ...]]:
        """For each of the learner's features, the columns that it alone stands for."""
        return self._plan.sources[self._seen]

    def similar(self, x: Floats, n: int) -> tuple[Integers, Integers, Floats]:
        return self.scaled.similar(self.learner_row(x), n)

    def get_state(self) -> dict[str, Any]:
        return {
            "survey": self._plan.survey.get_state(),
            "memory_size": self.memory_size,
            "memory": self._memory.get_state(),
            "blend": self._blend.hedge.get_state(),
            "scaled": self.scaled.get_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], learner: StreamClassifier) -> Self:
        self = cls.__new__(cls)
        survey = Survey.from_state(state["survey"])
        self._lay_out(survey, read_count(state, "memory_size"), None)
        self._memory.set_state(state["memory"])
        self._blend.hedge.set_state(state["blend"])
        self._adopt(ScaledRanker.from_state(state["scaled"], learner))
        return self

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        check_fields([part._plan.survey.fields for part in parts])
        scaled = ScaledRanker.merge([part.scaled for part in parts])
        memory = merge_memories([(part._plan, part._memory) for part in parts])
        state = parts[0].get_state() | {"memory": memory, "scaled": scaled.get_state()}
        merged = cls.from_state(state, scaled.learner)
        merged._memory.review_pairs()
        return merged

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.get_state(), self.learner)

    @cached_property
    def _ablation(self) -> Ablation:
        return Ablation(self._plan)

    def _features(self, traces: Floats) -> Floats:
        return np.ascontiguousarray(traces[:, self._seen])

    def _complete(self, traces: Floats) -> Floats:
        """Put the learner's scores in the traces, and return the final ones."""
        traces[:, -1] = self.scaled.score(self._features(traces))
        return self._blend.score(traces)


def _rows(X: Floats) -> Floats:
    return np.ascontiguousarray(X, dtype=np.float64)
