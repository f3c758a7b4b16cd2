# cython: annotation_typing=False, boundscheck=True, wraparound=True, cdivision=False
"""Encoded rows and their labels, through the model in the order that they come.

The timetable says which lessons fall between the rows. The model scores the rows and
learns the lessons in that order, and each event goes to the ledger as it looked on
arrival. One row and a batch give the same bits.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import nan
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from koil._detector.drift import DriftMonitor
from koil._detector.health import Recent
from koil._detector.settings import Settings
from koil._detector.verdicts import Outcome, Verdict, Verdicts, make_verdict, warn
from koil._events.clock import Clock
from koil._events.ledger import Fact, Flag, Ledger
from koil._events.lessons import (
    NO_ENTRY,
    Agenda,
    Backlog,
    ByColumn,
    Delayed,
    Flags,
    Floats,
    Ids,
    Integers,
    Labelled,
    Scored,
    Sides,
    pack_sparse,
    unpack_sparse,
)
from koil._events.spans import Span
from koil._events.store import Store
from koil._events.timetable import Part, Timetable
from koil._matrices import Matrix, csr, is_sparse
from koil._model.base import BOTH, Lessons, Ranker
from koil._records import Schema
from koil.alerts import AlertThreshold

ROWS_AT_ONCE = 4096  # so that their traces stay in the cache
_FEW = 24  # rows or lessons, which are quicker one by one
_BELIEFS, _COUNTS, _WHOLE = int(Part.BELIEFS), int(Part.COUNTS), int(Part.WHOLE)
# How much `CaseIds` gathers before a look at what the learner has kept.
_MOST_LESSONS = 65_536
_MOST_BATCHES = 256
_MOST_SINGLES = 1024  # rows or lessons, before they are made a batch
_BOTH = BOTH
ALERT, LET_THROUGH = _ALERT, _LET_THROUGH = int(Flag.ALERT), int(Flag.LET_THROUGH)


# The steps that a stream can take


class Taught(NamedTuple):
    """Rows that come with their labels. Without `ids`, they go by number."""

    y: Sides
    weights: Floats | None
    ids: NDArray[np.object_] | None
    delay: Span

    def part(self, rows: slice | Flags) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        ids = None if self.ids is None else self.ids[rows]
        return type(self)(self.y[rows], weights, ids, self.delay)


@dataclass(frozen=True)
class ArrivingLabels(ByColumn):
    """Labels that come after `n_scored` rows of a batch, and were made `at` a time."""

    n_scored: Integers
    ids: NDArray[np.object_]
    y: Integers
    at: Floats


NO_ARRIVALS = ArrivingLabels(
    *(np.empty(0, kind) for kind in (np.int64, object, np.int64, float))
)


class Observed(NamedTuple):
    """Events, and the labels that come among them. There may be none of either."""

    ids: NDArray[np.object_]
    labels: ArrivingLabels

    def part(self, rows: slice | Flags) -> Self:
        """A label between two slices goes with the earlier."""
        labels, n_scored = self.labels, self.labels.n_scored
        if not len(labels):
            return type(self)(self.ids[rows], labels)
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self.ids))
            labels = labels[
                slice(*np.searchsorted(n_scored, [start or -1, stop], "right"))
            ]
            n_scored = labels.n_scored - start
        else:
            n_scored = np.append(0, np.cumsum(rows))[n_scored]
        return type(self)(
            self.ids[rows], ArrivingLabels(n_scored, labels.ids, labels.y, labels.at)
        )


class Withdrawn(NamedTuple):
    """The labels that came at this time or row, or later, are taken back."""

    since: float
    is_time: bool


class Finished(NamedTuple):
    """The labels of a replay are all learned, due or not."""


Step = Taught | Observed | Withdrawn | Finished


def n_rows_of(step: Step) -> int:
    if isinstance(step, Taught):
        return len(step.y)
    return len(step.ids) if isinstance(step, Observed) else 0


class CaseIds:
    """The IDs of the rows that the learner keeps, which it knows by lesson alone."""

    def __init__(
        self, model: Ranker, ledger: Ledger, ids: dict[int, Hashable] | None = None
    ) -> None:
        self._model, self._ledger, self._ids = model, ledger, ids or {}
        # Each lesson's entry in the ledger, or else its ID; by the first lesson.
        self._batches: dict[int, tuple[Integers, Ids]] = {}
        self._single_entries: list[int] = []  # of the latest lessons
        self._single_ids: list[Hashable] = []
        self._n_lessons = self._pruned_at = model.n_lessons

    def get(self, lesson: int) -> Hashable:
        self._gather_singles()
        entry, id = -1, self._ids.get(lesson)
        for first, (entries, ids) in self._batches.items():
            if 0 <= lesson - first < len(ids):
                entry, id = entries.item(lesson - first), ids.item(lesson - first)
        return id if entry < 0 else self._ledger.id_of(entry)

    def add_one(self, entry: int, id: Hashable) -> None:
        self._single_entries.append(entry)
        self._single_ids.append(id)
        if len(self._single_ids) >= _MOST_SINGLES:
            self._gather_singles()

    def _gather_singles(self) -> None:
        entries, ids = self._single_entries, self._single_ids
        if ids:
            self._single_entries, self._single_ids = [], []
            self.add(np.array(entries), as_objects(ids))

    def add(self, entries: Integers, ids: Ids) -> None:
        self._gather_singles()
        if len(ids):
            self._batches[self._n_lessons] = entries, ids
            self._n_lessons += len(ids)
        n_gathered = self._n_lessons - self._pruned_at
        if n_gathered > _MOST_LESSONS or len(self._batches) > _MOST_BATCHES:
            self.prune()

    def prune(self) -> dict[int, Hashable]:
        """Forget the rows that the learner has let go, and return the rest."""
        self._gather_singles()
        found = {n: self.get(n) for n in self._model.stored_lessons().tolist()}
        self._ids = {lesson: id for lesson, id in found.items() if id is not None}
        self._batches, self._pruned_at = {}, self._n_lessons
        return self._ids


class Stream:
    """A model at work, with its threshold and the events that wait for labels."""

    def __init__(
        self, model: Ranker, schema: Schema, settings: Settings, seed: int
    ) -> None:
        self.model = model
        self.is_calibrated = getattr(model, "calibrated", True)
        self.ledger = Ledger(Store(), seed)
        self.timetable, self.clock = Timetable(self.ledger), Clock()
        self.backlogs = Backlog(), Backlog()  # due by row, and by time
        self.recent, self.cases = Recent(), CaseIds(model, self.ledger)
        self.threshold: AlertThreshold | None = None
        self.drift: DriftMonitor | None = None
        self.n_rows = self.n_learned = 0
        self.read_by(schema)
        self.configure(settings)

    def read_by(self, schema: Schema) -> None:
        self._width, self._is_sparse = schema.n_features, schema.is_sparse
        self.clock_cell = schema.clock_cell

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.threshold = settings.make_threshold(self.threshold)
        self._let_through, self._decide, self._count = settings.let_through, None, None
        if self.threshold is not None:
            self.threshold.probit = self.is_calibrated
            self._decide = self.threshold.steering.decide
            if self.threshold.alert_rate is None:
                self._count = self.threshold.steering.count
        self.timetable.configure(settings.wait, settings.max_waiting)
        self.ledger.store.folder = settings.folder

    def grow(self, schema: Schema, sample: Floats) -> None:
        """Take rows that have the fields which the schema has gained."""
        if schema.n_features > self._width:
            self.model.grow(schema.fields, sample)
            if self.drift is not None:
                self.drift.grow(schema.fields)
            for backlog in self.backlogs:
                backlog.edit(lambda block: block.with_traces(self.model.current))
        self.read_by(schema)

    def take(self, step: Step, X: Matrix) -> Verdicts:
        """Take a step, whose rows are `X`."""
        self.ledger.make_room()
        if isinstance(step, Observed):
            return self._observe(X, step)
        if isinstance(step, Taught) and len(step.y):
            return self._teach(X, step)
        if isinstance(step, Withdrawn):
            self.withdraw(step)
        elif isinstance(step, Finished):
            self._catch_up(np.inf, np.inf)
        return Verdicts.of([], self.is_calibrated)

    def withdraw(self, step: Withdrawn) -> int:
        n_withdrawn = self.timetable.withdraw(*step)
        self._learn_lessons()
        return n_withdrawn

    # One row or label

    def observe_if_new(self, x: Floats, id: Hashable) -> Verdict | None:
        if self.ledger.is_missing or self.ledger.find(id) >= 0:
            return None
        return self.observe_one(x, id)

    def observe_one(self, x: Floats, id: Hashable) -> Verdict:
        ledger, timetable = self.ledger, self.timetable
        ledger.make_room()
        score, alert, trace = self._take_in(x)
        entry = timetable.enter(id, crc32(x), len(x))  # type: ignore[arg-type]
        is_drawn = False
        if alert and self._let_through:
            is_drawn = timetable.draw(entry, self._let_through)
        if self._is_sparse:
            trace = pack_sparse(csr(trace[None]))[0]
        ledger.complete(entry, trace, score, alert * _ALERT + is_drawn * _LET_THROUGH)
        if self.backlogs[0].blocks:
            self._catch_up(self.n_rows, -np.inf)
        if timetable.n_lessons:
            self._learn_lessons()
        if timetable.has_overflowed:
            self._tell_of_overflow()
        return make_verdict(score, self.is_calibrated, alert, id, is_drawn)

    def label_one(self, id: Hashable, y: int) -> Outcome:
        outcome = self.timetable.label(id, y, nan)
        self._learn_lessons()
        return outcome

    def teach_one(self, x: Floats, y: int) -> None:
        row = self.n_rows
        score, alert, trace = self._take_in(x)
        if self.backlogs[0].blocks:
            self._catch_up(row + 1, -np.inf)
        self._learn(trace, y, 1.0, _WHOLE, score, alert, row, NO_ENTRY)
        self.recent.add_one(row, score, y, self.clock.now)
        self.timetable.pass_taught(y)
        if self.timetable.n_lessons:
            self._learn_lessons()

    def _take_in(self, x: Floats) -> tuple[float, bool, Floats]:
        """Score a row, after the lessons that its time makes due."""
        if self.clock_cell is not None:
            now = self.clock.tick(x.item(self.clock_cell))
            if self.backlogs[1].blocks:
                self._catch_up(-np.inf, now)
            self.timetable.advance(now)
            if self.timetable.n_lessons:
                self._learn_lessons()
        score, trace = self.model.observe_one(x)
        alert = score > 0 if self._decide is None else self._decide(score)
        self.n_rows += 1
        self.recent.alerts.append(alert)
        if self.drift is not None:
            pending = self.drift.pending
            pending.append(x)
            if len(pending) >= _MOST_SINGLES:
                self.drift.settle()
        return score, alert, trace

    def _learn_lessons(self) -> None:
        """Learn what the timetable has made due."""
        timetable = self.timetable
        while timetable.n_lessons:
            if timetable.n_lessons > _FEW or self._is_sparse:
                self._run(self._no_rows(), self._agenda(ROWS_AT_ONCE))
            elif (due := timetable.next_lesson()) is not None:
                self._learn(
                    due.trace,
                    due.y,
                    due.weight,
                    due.part,
                    due.score,
                    due.alert,
                    due.row,
                    due.entry,
                )

    def _learn(
        self,
        trace: Floats,
        y: int,
        weight: float,
        part: int,
        score: float,
        alert: bool,
        row: int,
        entry: int,
    ) -> None:
        self.model.learn_one(trace, y, weight, part & _BOTH)
        if part & _BELIEFS and weight > 0:
            self.cases.add_one(entry, row)
        if part & _COUNTS:
            self.n_learned += 1 if weight > 0 else -1
            if self._count is not None:
                self._count(score, alert, y == 1, self.n_rows - 1 - row, weight < 0)

    # Batches

    def _observe(self, X: Matrix, step: Observed) -> Verdicts:
        ids, labels = step.ids.tolist(), step.labels
        at = labels.at - (self.clock.start or 0.0)
        # A drawn alert and a replay's label each bear on what the next row finds.
        if len(ids) < _FEW or self._let_through or any(self.backlogs):
            return self._observe_in_turn(X, ids, labels, at)
        times, digests = self._tick(X), digests_of(X)
        arrivals = labels.n_scored, labels.ids.tolist(), labels.y, at
        outcomes: list[Outcome] = []
        parts, start = [], 0
        while start < len(ids):
            with self._entering():
                stop, n_lessons = self.timetable.plan(
                    ids, times, digests, X.shape[1], start, arrivals, outcomes
                )
                parts.append(self._run(X[start:stop], self._agenda(n_lessons)))
                self._complete(parts[-1])
            start = stop
        self._learn_lessons()
        if self.timetable.has_overflowed:
            self._tell_of_overflow()
        scores = np.concatenate([part.scores for part in parts])
        alerts = np.concatenate([part.alerts for part in parts])
        return Verdicts(scores, alerts, self.is_calibrated, ids, outcomes=outcomes)

    def _observe_in_turn(
        self, X: Matrix, ids: list[Hashable], labels: ArrivingLabels, at: Floats
    ) -> Verdicts:
        verdicts: list[Verdict] = []

        def observe_up_to(stop: int) -> None:
            for row in range(len(verdicts), stop):
                self._learn_lessons()
                verdicts.append(self.observe_one(dense_row(X, row), ids[row]))

        outcomes = []
        columns = (
            column.tolist() for column in (labels.n_scored, labels.ids, labels.y, at)
        )
        for n_scored, id, y, time in zip(*columns, strict=True):
            observe_up_to(n_scored)
            outcomes.append(self.timetable.label(id, y, time))
            if self.timetable.n_lessons >= ROWS_AT_ONCE:  # while their pages are cached
                self._learn_lessons()
        observe_up_to(len(ids))
        self._learn_lessons()
        batch = Verdicts.of(verdicts, self.is_calibrated)
        batch.outcomes = outcomes
        return batch

    def _teach(self, X: Matrix, step: Taught) -> Verdicts:
        y, weights, ids, delay = step
        first, times = self.n_rows, self._tick(X)
        rows = np.arange(first, first + len(y))
        weights = np.ones(len(y)) if weights is None else weights
        entries, entered = np.full(len(y), NO_ENTRY), None
        if ids is not None:
            entries = self.ledger.stop + np.arange(len(y))
            entered = ids.tolist(), weights, digests_of(X), X.shape[1], delay.length > 0
        labels = Labelled(rows, times, y, weights, entries, rows)
        ticks = rows.astype(np.float64), times
        due: Floats = ticks[delay.is_time] + delay.length + (not delay.is_time)
        horizons, agendas = (first + len(y), times[-1]), []

        with self._entering():
            self.timetable.plan_taught(times, y, entered)
            for is_time, backlog in enumerate(self.backlogs):
                own = slice(None if is_time == delay.is_time else 0)
                span = ticks[is_time], horizons[is_time]
                agendas.append(backlog.take_due(*span, due[own], labels[own]))
            agenda = self._honour(Agenda.merge(agendas, first), delay.length > 0)
            everything = agenda
            if n_others := self.timetable.n_lessons:
                everything = Agenda.merge([agenda, self._agenda(n_others)], first)
            events = self._run(X, everything)
            if ids is not None:
                self._complete(events)

        if (is_later := due > horizons[delay.is_time]).any():
            self.backlogs[delay.is_time].keep(Delayed(due, labels, events)[is_later])
        self._count_replayed(agenda, events, first)
        verdicts = Verdicts(events.scores, events.alerts, self.is_calibrated, y=y)
        verdicts.learned, verdicts.n_scored = agenda.labels.y, agenda.n_scored
        return verdicts

    def _tick(self, X: Matrix) -> Floats:
        if self.clock_cell is None:
            return np.full(X.shape[0], self.clock.now)
        return self.clock.ticks(X[:, self.clock_cell])

    @contextmanager
    def _entering(self) -> Iterator[None]:
        """If the model is interrupted, the events that it was to score never came."""
        first = self.ledger.stop
        try:
            yield
        except BaseException:
            self.ledger.erase(
                np.arange(max(first, self.ledger.first), self.ledger.stop)
            )
            self.n_rows = self.timetable.abandon_plan()
            self.cases = CaseIds(self.model, self.ledger, self.cases.prune())
            raise

    def _agenda(self, n_lessons: int) -> Agenda:
        """The timetable's next lessons, for a batch that is planned and yet to run."""
        lessons, weights, facts, traces = self.timetable.take_lessons(n_lessons)
        entries, y, _, parts, n_before = lessons.T
        rows = facts[:, Fact.ROW].astype(np.int64)
        labels = Labelled(
            rows, facts[:, Fact.TIME], y.astype(np.uint8), weights, entries, rows
        )
        earlier, is_earlier = None, rows < self.n_rows
        if is_earlier.any():
            if not is_earlier.all():
                facts, traces = facts[is_earlier], traces[is_earlier]
            alerts = facts[:, Fact.FLAGS].astype(int) & ALERT > 0
            earlier = Scored(facts[:, Fact.SCORE].copy(), alerts, self.unpack(traces))
        n_scored = np.maximum(n_before - self.n_rows, 0)
        return Agenda(labels, n_scored, parts.astype(np.uint8), earlier)

    def _run(self, X: Matrix, agenda: Agenda) -> Scored:
        """Score the rows, and learn the lessons between them."""
        labels, earlier, first = agenda.labels, agenda.earlier, self.n_rows
        places, n_scored, n_rows = agenda.places(first), agenda.n_scored, X.shape[0]
        if earlier is None and agenda.is_prompt(n_rows):
            scores, traces = self.model.test_then_train(X, labels.y, labels.weights)
        else:
            before = X[:0] if earlier is None else earlier.traces
            parts = agenda.parts & np.uint8(BOTH)
            lessons = Lessons(before, places, n_scored, labels.y, labels.weights, parts)
            scores, traces = self.model.run(X, lessons)

        is_case = (agenda.parts & _BELIEFS > 0) & (labels.weights > 0)
        self.cases.add(labels.entries[is_case], labels.ids[is_case])
        counts = agenda.parts & _COUNTS > 0
        y, weights, alerts = labels.y[counts], labels.weights[counts], scores > 0
        self.n_learned += int(np.sign(weights).sum())
        if self.threshold is not None:
            before = earlier or Scored(scores[:0], alerts[:0], X[:0])
            lessons = Lessons(X, places[counts], n_scored[counts], y, weights)
            ages = first - 1 - labels.rows[labels.rows < first]
            alerts = self.threshold.run(
                scores, lessons, before.scores, before.alerts, ages
            )
        self.n_rows += n_rows
        self.recent.add_alerts(alerts)
        if self.drift is not None and n_rows:
            self.drift.update(X)
        return Scored(scores, alerts, traces)

    def _complete(self, events: Scored) -> None:
        """Give the latest entries of the ledger their scores and traces."""
        flags = events.alerts.view(np.uint8)
        if not self._is_sparse:
            traces = np.ascontiguousarray(events.traces)
            self.ledger.complete_latest(traces, events.scores, flags)
            return
        entry = self.ledger.stop - len(flags)
        for i, trace in enumerate(pack_sparse(events.traces)):
            self.ledger.complete(entry + i, trace, events.scores[i], flags[i])

    def _no_rows(self) -> Matrix:
        return csr((0, self._width)) if self._is_sparse else np.empty((0, self._width))

    def _tell_of_overflow(self) -> None:
        self.timetable.has_overflowed = False
        fate = "dropped unlearned" if self.settings.wait is None else "learned early"
        warn(
            f"More than {self.settings.max_waiting:,} events wait for their labels, so "
            f"the oldest are {fate}. Raise `max_waiting=`, or set it to None."
        )

    # The labels of a replay, which came with their rows

    def _catch_up(self, n_rows: float, now: float) -> None:
        """Learn those that are due by this row, or this time."""
        for backlog, horizon in zip(self.backlogs, [n_rows, now], strict=True):
            if backlog.is_due(horizon):
                agenda = self._honour(backlog.take_all_due(horizon), is_late=True)
                events = self._run(self._no_rows(), agenda)
                self._count_replayed(agenda, events, self.n_rows)

    def _honour(self, agenda: Agenda, is_late: bool) -> Agenda:
        """Leave out those of no weight, and those that a real label has overtaken."""
        labels = agenda.labels
        stands = labels.weights > 0
        is_promised = (labels.entries >= 0) & (is_late | (labels.rows < self.n_rows))
        if is_promised.any():
            stands[is_promised] &= self.timetable.keep_promises(
                labels.entries[is_promised], labels.y[is_promised]
            )
        return agenda if stands.all() else agenda.select(stands, self.n_rows)

    def _count_replayed(self, agenda: Agenda, events: Scored, first: int) -> None:
        """The ledger has the scores of the rows with IDs; the rest are kept here."""
        labels, scores = agenda.labels, events.scores
        if agenda.earlier is not None:
            scores = np.concatenate([agenda.earlier.scores, scores])
        columns = labels.rows, scores[agenda.places(first)], labels.y, labels.times
        replayed = np.stack(columns, axis=1, dtype=np.float64)
        self.recent.add(replayed[labels.entries < 0])

    # The events that are kept

    def unpack(self, traces: Floats) -> Matrix:
        """Traces as the ledger keeps them, in the form that the model now takes."""
        if self._is_sparse:
            return unpack_sparse(traces, self._width)
        return self.model.current(traces)

    def entries_of(self, x: Floats) -> Integers:
        """The entries of the events that have any value of `x`."""
        ledger, found = self.ledger, [np.empty(0, np.int64)]
        for start in range(ledger.first, ledger.stop, ROWS_AT_ONCE):
            entries = np.arange(start, min(start + ROWS_AT_ONCE, ledger.stop))
            facts, traces = ledger.gather(entries)
            if (is_whole := facts[:, Fact.TRACE_WIDTH] > 0).any():
                is_its = self.model.mentions(self.unpack(traces[is_whole]), x)
                found.append(entries[is_whole][is_its])
        return np.concatenate(found)

    def forget(self, x: Floats, entries: Integers) -> None:
        """Erase the entities that `x` names, whose events are these."""
        ids = {self.ledger.id_of(entry) for entry in entries.tolist()}
        lessons = [lesson for lesson, id in self.cases.prune().items() if id in ids]
        self.ledger.erase(entries)
        self.timetable.refresh()
        self.model.forget(x, np.array(lessons, np.int64))
        self.cases.prune()
        for backlog in self.backlogs:
            backlog.edit(lambda rows: rows[~self.model.mentions(rows.events.traces, x)])
        if self.drift is not None:
            self.drift.forget(x)


def as_objects(items: Sequence[Hashable]) -> NDArray[np.object_]:
    """Unlike `np.array`, it leaves a tuple whole."""
    return np.fromiter(items, object, len(items))


def dense_row(X: Matrix, row: int) -> Floats:
    return X[[row]].toarray()[0] if is_sparse(X) else np.ascontiguousarray(X[row])


def digests_of(X: Matrix) -> list[int]:
    """What tells a retry of each row from another record under the same ID."""
    if is_sparse(X):
        return [crc32(dense_row(X, row).data) for row in range(X.shape[0])]
    return list(map(crc32, np.ascontiguousarray(X)))
