"""Encoded rows and their labels, in the order that they come."""

import zlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil._detector.cases import CaseIds
from koil._detector.clock import Clock
from koil._detector.drift import DriftMonitor
from koil._detector.events import Event, Events, Outcome
from koil._detector.recent import Recent
from koil._detector.replay import Flags, Labels, Replay
from koil._features.fields import Field, Role
from koil._rankers.base import Floats, Lessons, Ranker, Rows
from koil._waiting import Backlog, Columns, Timetable, select
from koil.alerts import AlertThreshold

_ROWS_AT_ONCE = 4096  # so that their traces stay in the cache


class Stream:
    """A ranker, with its threshold and the rows that wait for their labels.

    Scores rise towards the positive label, which is 1. It is not safe for threads.
    """

    def __init__(
        self,
        ranker: Ranker,
        fields: Sequence[Field],
        threshold: AlertThreshold | None,
        events: Events,
        drift: DriftMonitor | None,
    ) -> None:
        self.ranker = ranker
        self.threshold = threshold
        self.events = events
        self.drift = drift
        self.fields = list(fields)
        self.time_cell = find_time_cell(fields)
        self.is_calibrated: bool = getattr(ranker, "calibrated", True)
        self.n_rows = 0
        self.clock = Clock()
        self.backlogs = Backlog(), Backlog()  # due by row, and by time
        self._has_backlog = True  # or might have; spares each row a look
        self.recent = Recent()
        self.cases = CaseIds(ranker)

    def exceeds(self, scores: Floats) -> Flags:
        """Say which scores would alert now, and change nothing."""
        return scores > 0 if self.threshold is None else self.threshold.exceeds(scores)

    def require_probabilities(self) -> None:
        if not self.is_calibrated:
            raise ValueError(
                f"This {type(self.ranker.learner).__name__} gives no probabilities. A "
                "Bayesian model does, and so does any new Detector."
            )

    def replay(self, X: Rows, labels: Labels) -> Replay:
        """Observe rows whose labels are known, and learn each after its delay."""
        parts = [
            slice(start, start + _ROWS_AT_ONCE)
            for start in range(0, len(labels), _ROWS_AT_ONCE)
        ]
        return Replay.join([self._replay(X[part], labels[part]) for part in parts])

    def finish_replay(self) -> None:
        """Learn the labels of a replay that are not yet due."""
        self._learn_backlogs(np.inf, np.inf)

    def learn_one(self, x: Floats, y: int, weight: float) -> None:
        """`replay` for one row with no delay."""
        score, alert, trace = self._take_in(x)
        self._catch_up()
        if weight:
            self._learn(trace, y, weight, score, alert, self.n_rows - 1)
        self.events.pacer.count_taught(1 - y, y)

    def observe(self, x: Floats, id: Hashable) -> Event:
        """Score an event with a new ID, or with None, and let it wait for its label."""
        events = self.events
        if any(events.held):
            self._learn_events(events.pause())
        score, alert, trace = self._take_in(x)
        row, now = self.n_rows - 1, self.clock.now
        event = Event(id, row, now, digest(x), score, alert, trace)
        if id is not None:
            events.add(event)
        self._catch_up()
        if events.waiting.is_overfull():
            self._learn_events(events.overflow())
        return event

    def label(self, id: Hashable, y: int) -> Outcome:
        if (event := self.events.take_if_next(id, y)) is not None:
            self._learn_events((event,))
            return Outcome.LEARNED
        event = self.events.find(id)
        outcome = self.events.judge(event, y)
        if event is None or not outcome.is_taken:
            return outcome
        self._learn_events(self.events.label(event, y))
        if event.trace is None:
            return Outcome.LEARNED if outcome is Outcome.HELD else outcome
        self.ranker.note(event.trace, y)
        event.is_noted = True
        return outcome

    def label_many(self, ids: Sequence[Hashable], y: Sequence[int]) -> list[Outcome]:
        """Take labels in the order of their events, whatever order they come in."""
        events = [self.events.find(id) for id in ids]
        rows = [-1 if event is None else event.row for event in events]
        outcomes = [Outcome.UNKNOWN] * len(ids)
        for i in sorted(range(len(ids)), key=rows.__getitem__):
            outcomes[i] = self.label(ids[i], y[i])
        self._learn_events(self.events.pause())
        return [
            Outcome.LEARNED
            if outcome is Outcome.HELD and event is not None and event.trace is None
            else outcome
            for event, outcome in zip(events, outcomes, strict=True)
        ]

    def _replay(self, X: Rows, labels: Labels) -> Replay:
        numbers = np.arange(self.n_rows, self.n_rows + len(labels))
        times = np.full(len(labels), self.clock.now)
        if self.time_cell is not None:
            times = self.clock.ticks(X[:, self.time_cell])
        length, is_time = labels.delay
        batch = {
            "row": numbers,
            "due": times + length if is_time else numbers + (length + 1.0),
            "y": labels.y,
            "weight": np.ones(len(labels))
            if labels.weights is None
            else labels.weights,
            "id": numbers if labels.ids is None else labels.ids,
        }
        horizons = numbers[-1] + 1, times[-1]
        own, other = self.backlogs[is_time], self.backlogs[not is_time]
        ticks = numbers, times
        timetable = own.timetable(ticks[is_time], batch["due"], horizons[is_time])
        if other:
            plan = other.timetable(ticks[not is_time], times[:0], horizons[not is_time])
            timetable = timetable.with_others(plan, first=is_time)

        replay = self._run(X, batch, timetable)
        own.advance(horizons[is_time], batch)
        other.advance(horizons[not is_time])
        self.n_rows, self._has_backlog = self.n_rows + len(labels), True
        n_positives = int(np.count_nonzero(labels.y))
        self.events.pacer.count_taught(len(labels) - n_positives, n_positives)
        if self.drift is not None:
            self.drift.update(X)
        self._catch_up()
        return replay

    def _run(self, X: Rows, batch: Columns, timetable: Timetable) -> Replay:
        """Score `X` and learn by the timetable; `batch` gains what waiting needs."""
        earlier, rows, n_scored = timetable

        def of_lessons(name: str) -> NDArray[Any]:
            parts = [batch] if earlier is None else [earlier, batch]
            return np.concatenate([part[name] for part in parts])[rows]

        is_used = of_lessons("weight") > 0
        rows, n_scored = rows[is_used], n_scored[is_used]
        y, weights = of_lessons("y"), of_lessons("weight")
        lessons = Lessons(
            X[:0] if earlier is None else earlier["trace"], rows, n_scored, y, weights
        )
        if earlier is None and np.array_equal(n_scored, np.arange(X.shape[0]) + 1):
            scores, traces = self.ranker.test_then_train(X, y, weights)
        else:
            scores, traces = self.ranker.run(X, lessons)
        alerts = scores > 0
        if self.threshold is not None:
            before = earlier or {"score": scores[:0], "alert": alerts[:0]}
            alerts = self.threshold.run(
                scores, lessons, before["score"], before["alert"]
            )
        batch |= {"trace": traces, "score": scores, "alert": alerts}

        self.recent.add_alerts(alerts)
        self.recent.add_lessons(of_lessons("score"), y)
        self.cases.add(of_lessons("id"))
        return Replay(scores, alerts, y, n_scored)

    def _take_in(self, x: Floats) -> tuple[float, bool, Floats]:
        if self.time_cell is not None:
            self.clock.tick(x.item(self.time_cell))
            self._catch_up()
        score, trace = self.ranker.observe_one(x)
        alert = score > 0 if self.threshold is None else self.threshold.decide(score)
        self.n_rows += 1
        self.recent.alerts.append(alert)
        if self.drift is not None:
            self.drift.update_one(x)
        return score, alert, trace

    def _catch_up(self) -> None:
        """Learn whatever has come due."""
        if self._has_backlog:
            self._learn_backlogs(self.n_rows, self.clock.now)
        if self.events.negative_after is not None:
            self._learn_events(self.events.overdue(self.n_rows, self.clock.now))

    def _learn_backlogs(self, *horizons: float) -> None:
        for backlog, horizon in zip(self.backlogs, horizons, strict=True):
            if (due := backlog.due_by(horizon)) is not None:
                rows = np.arange(len(due["y"]))
                timetable = Timetable(due, rows, np.zeros_like(rows))
                self._run(self._no_rows(due["trace"]), select(due, slice(0)), timetable)
                backlog.advance(horizon)
        self._has_backlog = any(self.backlogs)

    def _learn_events(self, events: Iterable[Event]) -> None:
        for event in events:
            trace, event.trace = event.trace, None
            y, score, alert = event.y or 0, event.score, event.alert
            self._learn(trace, y, 1.0, score, alert, event.id, event.is_noted)

    def _learn(
        self,
        trace: Floats,
        y: int,
        weight: float,
        score: float,
        alert: bool,
        id: Hashable,
        is_noted: bool = False,
    ) -> None:
        self.ranker.learn_one(trace, y, weight, is_noted)
        if self.threshold is not None:
            self.threshold.count(score, alert, y)
        self.recent.scores.append(score)
        self.recent.y.append(y)
        self.cases.add_one(id)

    def _no_rows(self, traces: Rows) -> Rows:
        if sparse.issparse(traces):
            return traces[:0]
        return np.empty((0, sum(field.width for field in self.fields)))


def find_time_cell(fields: Sequence[Field]) -> int | None:
    """Where a row's own time is: in the clock, or else in its only time."""
    clocks = [field for field in fields if field.role is Role.CLOCK]
    times = clocks or [field for field in fields if field.role is Role.TIME]
    return times[0].start if len(times) == 1 else None


def digest(x: Floats) -> int:
    return zlib.crc32(x)  # type: ignore[arg-type]
