"""A memory of entities and words in front of a learner."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from math import log
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._core.arrays import check_memory
from koil._core.memory.floods import FloodWatch, Step
from koil._core.memory.memory import Memory
from koil._core.state import State, read_array, read_count
from koil._learners import LearnerSpec
from koil._learners.learner import AnyLearner
from koil._model import editing
from koil._model.base import (
    BOTH,
    HELPER,
    HISTORIES,
    Flags,
    Floats,
    Integers,
    Lessons,
    Ranker,
)
from koil._model.editing import Shard
from koil._model.explaining import Ablation, tell_facts
from koil._model.plan import Plan
from koil._model.scaled import ScaledRanker
from koil._model.survey import Survey
from koil._parameters import ParameterError
from koil._records import Field

DEFAULT_MEMORY_SIZE = 40_000_000
_LEAST_MEMORY_SIZE = 10_000
_SCORED_AT_ONCE = 2048
_BLOCK_ROWS = 512  # that one thread hands to another
_MOST_GAPS = 4096  # in the learner's lessons, before those that matter are picked out
# The parts of a memory's state that labels teach, unlike its histories.
_TAUGHT = "beliefs", "scout", "signal_scout", "hedge"


class RememberingRanker(Ranker):
    """Ranks encoded rows by a blend of the memory's score and a learner's.

    Parameters
    ----------
    fields : sequence of Field
    sample : matrix
        The first rows, of which there must be one or more. They are not learned.
    learner : str, unfitted estimator or LearnerSpec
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
        learner: object,
        *,
        memory_size: int = DEFAULT_MEMORY_SIZE,
        random_state: int | None,
        scale: bool = True,
    ) -> None:
        sample = _rows(sample)
        self._begin(_plan(Survey.of(fields, sample), memory_size, sample))
        if not self._plan.is_numeric:
            # Told so much by the memory, it ranks as well with half the budget.
            learner = LearnerSpec.of(learner).with_auto_budget(50)
        features = self._features(self._memory.look(sample))
        names = self._plan.feature_names
        self._adopt(
            ScaledRanker(
                learner, features, names=names, random_state=random_state, scale=scale
            )
        )

    def _begin(self, plan: Plan, state: State | None = None) -> None:
        self._floods = FloodWatch()
        self._copy: State | None = None  # of all that labels had taught before a flood
        # After so many of the learner's lessons, so many that it lost or never had.
        self._gaps: Integers = np.zeros((0, 2), np.int64)
        self._install(plan, state)

    def _install(self, plan: Plan, state: State | None) -> None:
        memory = Memory(plan)
        if state is not None:
            memory.set_state(state)
        self._plan, self._memory = plan, memory
        self._ablation: Ablation | None = None
        self.memory_size, self.n_columns = plan.memory_size, len(plan.columns)

    def _replace(self, plan: Plan, state: State) -> None:
        """Go on with another memory, which no copy fits."""
        self._install(plan, state)
        self._adopt(self.scaled)
        self._floods.lose_copy()
        self._copy = None

    def _adopt(self, scaled: ScaledRanker) -> None:
        if scaled.learner.n_features != len(self._plan.features):
            raise ValueError("The learner does not fit the memory's features.")
        self.scaled, self.learner = scaled, scaled.learner
        self._set_fading()

    def _set_fading(self) -> None:
        """Let beliefs fade with the learner's half-life."""
        self._spec, rates = self.learner.spec, self._plan.fading.copy()
        if half_life := self.learner.settings.get("half_life"):
            # Certainty fades twice as fast as a mean does. The bias is spared.
            rates[1:] += log(2) / 2 / half_life
        self._memory.set_fading(rates)

    @property
    def fullness(self) -> dict[str, float]:
        """The shares of the tables that are in use, and their evictions."""
        beliefs = self._memory.beliefs.directory
        histories = self._memory.histories.directory, self._memory.signals.directory
        return {
            "beliefs": beliefs.size / beliefs.capacity,
            "histories": max(table.size / table.capacity for table in histories),
            "evicted_beliefs": beliefs.n_evictions,
            "evicted_histories": max(table.n_evictions for table in histories),
        }

    # Scoring and learning

    def score(self, X: Floats) -> Floats:
        scores = np.empty(len(X))
        for start in range(0, len(X), _SCORED_AT_ONCE):
            part = slice(start, start + _SCORED_AT_ONCE)
            traces = self._memory.look(_rows(X[part]))
            traces[:, self._plan.learner_cell] = self._opinions(traces)
            scores[part] = self._memory.blend_scores(traces)
        return scores

    def score_one(self, x: Floats) -> float:
        return self._memory.score_one(x, self.scaled.score_one)

    def test_then_train(
        self, X: Floats, y: NDArray[np.uint8], weights: Floats | None
    ) -> tuple[Floats, Floats]:
        X, y = self._checked(X), np.ascontiguousarray(y)
        weights = np.ones(len(y)) if weights is None else np.maximum(_rows(weights), 0)
        rows = np.arange(len(X))
        numbers = (rows + self._memory.n_rows).astype(float)
        if (steps := self._floods.review(y, weights, numbers, numbers + 1)).any():
            return self._run_by(
                steps, X, Lessons(self._no_traces, rows, rows + 1, y, weights)
            )
        traces = self._teach(X, y, weights)
        return self._memory.blend_scores(traces, y, weights), traces

    def _teach(self, X: Floats, y: NDArray[np.uint8], weights: Floats) -> Floats:
        """Take rows through the histories, the beliefs and the learner, into traces.

        None of the three reads what a later one learns. So a helper can take the first
        and the last, block by block, and the bits are the same.
        """
        traces = np.empty((len(X), self._plan.trace_width))

        def count(rows: slice) -> slice:
            self._memory.count_rows(X[rows], traces[rows], y[rows], weights[rows])
            return rows

        def judge(rows: slice) -> slice:
            self._memory.judge_rows(traces[rows], y[rows], weights[rows])
            return rows

        def teach_learner(rows: slice) -> None:
            traces[rows, self._plan.learner_cell], _ = self.scaled.test_then_train(
                self._features(traces[rows]), y[rows], weights[rows]
            )

        if (helper := HELPER.get()) is None:
            teach_learner(judge(count(slice(None))))
        else:
            blocks = (slice(i, i + _BLOCK_ROWS) for i in range(0, len(X), _BLOCK_ROWS))
            list(helper.map(teach_learner, map(judge, helper.map(count, blocks))))
        return traces

    def run(self, X: Floats, lessons: Lessons) -> tuple[Floats, Floats]:
        X, n_rows = self._checked(X), float(self._memory.n_rows)
        lessons.check(len(X))
        earlier = lessons.earlier if len(lessons.earlier) else self._no_traces
        lessons = replace(lessons, earlier=self._plan.current(earlier))
        rows = np.append(
            lessons.earlier[:, self._plan.row_cell], n_rows + np.arange(len(X))
        )
        steps = self._floods.review(
            np.ascontiguousarray(lessons.y),
            _rows(lessons.model_weights),
            rows[lessons.rows],
            _rows(n_rows + lessons.n_scored),
        )
        return self._run_by(steps, X, lessons)

    def observe_one(self, x: Floats) -> tuple[float, Floats]:
        if self.learner.spec is not self._spec:
            self._set_fading()
        return self._memory.trace_one(x, self.scaled.score_one, True)

    def learn_one(
        self, trace: Floats, y: int, weight: float, parts: int = BOTH
    ) -> None:
        if self.learner.spec is not self._spec:
            self._set_fading()
        learn = self.scaled.learn_one
        if not self._memory.learn_one(trace, y, weight, parts, learn, self._floods):
            first = np.zeros(1, np.int64)
            (label, part) = np.array([[y], [parts]], np.uint8)
            lesson = Lessons(
                _rows(trace)[None], first, first, label, np.full(1, weight, float), part
            )
            self.run(np.zeros((0, self._plan.row_width)), lesson)

    def _run_by(
        self, steps: NDArray[np.uint8], X: Floats, lessons: Lessons
    ) -> tuple[Floats, Floats]:
        """Run up to each lesson that has a step to take, take it, and go on."""
        is_muted = steps & int(Step.MUTE) > 0
        stops = np.flatnonzero(steps & int(Step.KEEP | Step.DROP | Step.REVERT))
        if not len(stops):
            return self._run(X, lessons, is_muted)
        scores = np.empty(len(X))
        traces = np.empty((len(lessons.earlier) + len(X), self._plan.trace_width))
        traces[: len(lessons.earlier)] = lessons.earlier
        own = traces[len(lessons.earlier) :]
        n_done = 0
        for start, stop in pairwise([0, *stops.tolist(), len(steps)]):
            end = lessons.n_scored[stop] if stop < len(steps) else len(X)
            part = slice(start, stop)
            due = Lessons(
                traces[: len(lessons.earlier) + n_done],
                lessons.rows[part],
                lessons.n_scored[part] - n_done,
                lessons.y[part],
                lessons.weights[part],
                None if lessons.parts is None else lessons.parts[part],
            )
            rows, n_done = slice(n_done, end), end
            scores[rows], own[rows] = self._run(X[rows], due, is_muted[part])
            if stop < len(steps):
                self._take(steps[stop])
        return scores, own

    def _run(
        self, X: Floats, lessons: Lessons, is_muted: Flags
    ) -> tuple[Floats, Floats]:
        weights = lessons.model_weights
        if is_muted.any():
            parts = BOTH if lessons.parts is None else lessons.parts
            parts = np.where(is_muted, parts & HISTORIES, parts).astype(np.uint8)
            counts = self.learner.n_rows + np.cumsum((weights > 0) & ~is_muted)
            self._add_gaps(counts[is_muted & (weights > 0)], 1)
            weights = np.where(is_muted, 0.0, weights)
            lessons = replace(lessons, parts=parts)
        traces, taught = self._memory.run(X, lessons)
        own = Lessons(
            taught, np.arange(len(taught)), lessons.n_scored, lessons.y, weights
        )
        opinions, _ = self.scaled.run(self._features(traces), own)
        traces[:, self._plan.learner_cell] = opinions
        return self._memory.blend_run(traces, lessons), traces

    def _take(self, step: int) -> None:
        copy, self._copy = self._copy, None
        if step & Step.KEEP:
            learned = {
                "scaled": self.scaled.get_state(),
                "learner": self.learner.core.get_state(),
                "history": self.learner.history(),
            }
            self._copy = deepcopy(learned) | {"memory": self._memory.get_taught()}
        elif step & Step.REVERT and copy is not None:
            n_before = self.learner.n_rows
            self.learner.restore(deepcopy(copy["learner"]), history=copy["history"])
            n_kept = self.learner.n_rows
            self._gaps[:, 0] = np.minimum(self._gaps[:, 0], n_kept)
            self._add_gaps(np.array([n_kept]), n_before - n_kept)
            self._install(self._plan, self._memory.get_state() | copy["memory"])
            self._adopt(ScaledRanker.from_state(copy["scaled"], self.learner))

    def trace_of(self, x: Floats) -> Floats:
        return self._memory.trace_one(np.ravel(x), self.scaled.score_one, False)[1]

    def current(self, traces: Floats, origin: Self | None = None) -> Floats:
        if origin is None:
            return self._plan.current(traces)
        traces = editing.translated(traces, origin._plan, self._plan)
        # A merge takes its parts to have ended together.
        traces[..., self._plan.row_cell] += self._memory.n_rows - origin._memory.n_rows
        return traces

    # Reasons

    def ablate(self, trace: Floats, masks: Flags) -> Floats:
        self._ablation = self._ablation or Ablation(self._plan)
        masks = np.vstack([np.zeros(self.n_columns, bool), masks])
        traces = self._ablation.traces(self._memory, self._one(trace), masks)
        # The learner may have changed its mind since; only the differences count.
        opinions = self._opinions(traces)
        traces[:, self._plan.learner_cell] += opinions - opinions[0]
        return self._memory.blend_scores(traces[1:])

    def facts(self, trace: Floats) -> dict[str, str]:
        return tell_facts(self._plan, self._memory, self._one(trace))

    def similar(self, trace: Floats, n: int) -> tuple[Integers, Integers, Floats]:
        row = self._one(trace)[self._plan.features]
        own, labels, similarities = self.scaled.similar(row, n)
        return self._numbered(own), labels, similarities

    @property
    def n_lessons(self) -> int:
        return self.learner.n_rows + int(self._gaps[:, 1].sum())

    def stored_lessons(self) -> Integers:
        return self._numbered(self.scaled.stored_lessons())

    def _numbered(self, own: Integers) -> Integers:
        """The numbers of the learner's lessons, with the gaps among them counted."""
        n_missed = np.append(0, self._gaps[:, 1].cumsum())
        return own + n_missed[np.searchsorted(self._gaps[:, 0], own, "right")]

    def _add_gaps(self, places: Integers, size: int) -> None:
        if len(self._gaps) > _MOST_GAPS and self._copy is None:
            marks = np.append(self.scaled.stored_lessons(), self.learner.n_rows)
            sizes = np.diff(self._numbered(marks) - marks, prepend=0)
            self._gaps = np.column_stack([marks, sizes])
        new = np.column_stack([places, np.full(len(places), size)])
        self._gaps = np.vstack([self._gaps, new])

    # Changes

    def mentions(self, traces: Floats, x: Floats) -> Flags:
        names = editing.names_in(self._plan, x)
        return editing.mentioning(self._plan.current(traces), names)

    def forget(self, x: Floats | None, lessons: Integers) -> None:
        own = self.scaled.stored_lessons()
        self.scaled.forget(None, own[np.isin(self._numbered(own), lessons)])
        names = {} if x is None else editing.names_in(self._plan, x)
        self._replace(self._plan, editing.without(self._shard(), names))

    def grow(self, fields: Sequence[Field], sample: Floats) -> None:
        if tuple(fields) != self._plan.survey.fields:
            sample = _rows(sample)
            survey = self._plan.survey.grown(fields, sample)
            plan = _plan(survey, self.memory_size, sample)
            state = editing.combined(plan, [self._shard()])
            self._widen(self.scaled, plan, sample)
            self._replace(plan, state)

    def resize(self, memory_size: int) -> None:
        if memory_size != self.memory_size:
            plan = _plan(self._plan.survey, memory_size, None)
            self._replace(plan, editing.combined(plan, [self._shard()]))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        survey = editing.united([part._plan.survey for part in parts])
        plan = _plan(survey, parts[0].memory_size, None)
        gaps = np.full((1, plan.row_width), np.nan)
        learners = [deepcopy(part.scaled) for part in parts]
        for part, learner in zip(parts, learners, strict=True):
            part._widen(learner, plan, gaps)
        merged = cls.__new__(cls)
        merged._begin(plan, editing.combined(plan, [part._shard() for part in parts]))
        merged._adopt(ScaledRanker.merge(learners))
        merged._memory.review_pairs()
        return merged

    def _widen(self, scaled: ScaledRanker, plan: Plan, sample: Floats) -> None:
        """Make a learner of today's features one of another plan's."""
        cells = editing.cells_in(self._plan, plan)[self._plan.features]
        places = np.searchsorted(plan.features, cells)
        if not np.array_equal(places, np.arange(len(plan.features))):
            features = Memory(plan).look(sample).take(plan.features, axis=1)
            scaled.widen(plan.feature_names, features, places)

    # Saving

    def get_state(self) -> State:
        memory = self._memory.get_state()
        return {
            "survey": self._plan.survey.get_state(),
            "memory_size": self.memory_size,
            "blend": memory.pop("blend"),
            "memory": memory,
            "scaled": self.scaled.get_state(),
            "floods": self._floods.get_state()
            | {"copy": self._copy, "gaps": self._gaps},
        }

    @classmethod
    def from_state(cls, state: State, learner: AnyLearner) -> Self:
        self, survey = cls.__new__(cls), Survey.from_state(state["survey"])
        plan = _plan(survey, read_count(state, "memory_size"), None)
        self._begin(plan, state["memory"] | {"blend": state["blend"]})
        self._adopt(ScaledRanker.from_state(state["scaled"], learner))
        if floods := state.get("floods"):
            self._floods.set_state(floods)
            self._gaps = read_array(floods, "gaps", (len(floods["gaps"]), 2), np.int64)
            self._copy = floods["copy"]
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_state, (self.get_state(), self.learner)

    def _shard(self) -> Shard:
        return Shard(self._plan, self._memory.get_state())

    @property
    def _no_traces(self) -> Floats:
        return np.zeros((0, self._plan.trace_width))

    def _checked(self, X: Floats) -> Floats:
        """Rows to learn, with all made ready for them."""
        if X.shape[1] != (width := self._plan.row_width):
            raise ValueError(
                f"A row of {X.shape[1]} cells was given in place of {width}."
            )
        if self.learner.spec is not self._spec:
            self._set_fading()
        return _rows(X)

    def _one(self, trace: Floats) -> Floats:
        return self._plan.current(_rows(trace).ravel())

    def _features(self, traces: Floats) -> Floats:
        return traces.take(self._plan.features, axis=1)

    def _opinions(self, traces: Floats) -> Floats:
        return self.scaled.score(self._features(traces))


def _plan(survey: Survey, size: int, sample: Floats | None) -> Plan:
    if size < _LEAST_MEMORY_SIZE:
        expected = f"a number of bytes, of at least {_LEAST_MEMORY_SIZE:,}"
        raise ParameterError("memory_size", expected, size)
    check_memory(size, "The memory", "`memory_size`")
    return Plan(survey, size, sample)


def _rows(X: ArrayLike) -> Floats:
    return np.ascontiguousarray(X, dtype=np.float64)
