"""From records to verdicts, and from labels to lessons. Every driver comes here.

The pipeline checks what callers give it: IDs, labels, times and weights. Its `Intake`
encodes their rows, and its `Stream` scores and learns them.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from koil._core.state import State
from koil._detector.health import measure_health
from koil._detector.intake import Intake, Rows, check_clock
from koil._detector.naming import Data, Naming, Row, indexed_row, n_rows_in, to_csr
from koil._detector.reasons import Explanation, explain_trace
from koil._detector.settings import Settings
from koil._detector.stream import (
    ALERT,
    LET_THROUGH,
    NO_ARRIVALS,
    ArrivingLabels,
    Finished,
    Observed,
    Stream,
    Taught,
    Withdrawn,
    as_objects,
    dense_row,
    digests_of,
)
from koil._detector.verdicts import (
    WARNINGS,
    Mishaps,
    Outcome,
    Reports,
    Verdict,
    Verdicts,
    make_verdict,
    warn,
)
from koil._detector.warm_up import WarmUp
from koil._events.ledger import Fact, Ledger, Status
from koil._events.lessons import Flags, Floats, Sides
from koil._events.spans import Span
from koil._events.timetable import NO_LABEL
from koil._labels import (
    Labelling,
    check_labels,
    find_missing,
    is_many,
    spellings,
    to_id,
    to_ids,
    warn_if_mostly_positive,
)
from koil._learners import check_weights, whole_seed
from koil._matrices import Matrix, csr, dense, is_sparse
from koil._model.base import Ranker
from koil._records import (
    Classes,
    InputError,
    Role,
    Schema,
    Table,
    as_record,
    as_table,
    read_times,
)
from koil.alerts import AlertThreshold

NO_DELAY = Span(0)
_ROWS_BEHIND_A_MEAN = 10**9


@dataclass
class Weighing:
    """Divides each weight by the mean so far, since only their ratios should count."""

    total: float = 0.0
    count: int = 0

    def after(
        self, weights: ArrayLike | None, n: int
    ) -> tuple["Weighing", Floats | None]:
        """Return the weighing once these weights are seen, and their scaled values."""
        checked = None if weights is None else check_weights(weights, n)
        if checked is None or not n:
            return self, None
        totals = np.cumsum(np.append(self.total, checked))[1:]
        counts = self.count + np.cumsum(checked > 0)
        if not np.isfinite(totals[-1]):
            raise ValueError("`sample_weight=` is too large: its sum overflows.")
        shares = np.divide(checked, totals, out=np.zeros(n), where=checked > 0)
        return Weighing(float(totals[-1]), int(counts[-1])), shares * counts


class Encoded(NamedTuple):
    """New events, as the stream took them."""

    ids: list[Hashable]
    X: Matrix


class Pipeline:
    """All that a detector knows. Scores rise towards the positive label, which is 1.

    A bad row or label raises before anything changes. It is not safe for threads.

    Attributes
    ----------
    bookmarks : dict
        The drivers' own notes, such as how far a file was read. They are saved.
    is_bare_learner : bool
        Whether it wraps a learner that was fitted by itself.
    n_named : int
        How many IDs it has made up.
    """

    def __init__(self, settings: Settings, seed: int | None = None) -> None:
        settings = settings.checked()
        seed = whole_seed(settings.random_state) if seed is None else seed
        self.intake = Intake(settings, seed)
        self.weighing, self.mishaps = Weighing(), Mishaps()
        self.labelling = _named_labelling(settings)
        self.bookmarks: State = {}
        self.is_bare_learner, self.n_named = False, 0

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle or a copy has its own ledger."""
        from koil._detector.saving import from_sections, to_own_sections

        if not self.is_started:
            return Pipeline, (self.settings, self.seed), vars(self)
        return from_sections, (to_own_sections(self),)

    # What drivers may ask

    @property
    def settings(self) -> Settings:
        return self.intake.settings

    @property
    def seed(self) -> int:
        return self.intake.seed

    @property
    def is_started(self) -> bool:
        return self.intake.is_started

    @property
    def schema(self) -> Schema:
        return self.intake.schema

    @property
    def naming(self) -> Naming:
        return self.intake.naming

    @property
    def names(self) -> list[str] | None:
        return self.intake.naming.names

    @property
    def warm_up(self) -> WarmUp | None:
        return self.intake.warm_up

    @property
    def stream(self) -> Stream:
        return self.intake.stream

    @property
    def model(self) -> Ranker:
        return self.stream.model

    @property
    def threshold(self) -> AlertThreshold | None:
        return self.stream.threshold

    @property
    def ledger(self) -> Ledger:
        return self.stream.ledger

    @property
    def is_calibrated(self) -> bool:
        return self.stream.is_calibrated

    @property
    def n_rows(self) -> int:
        return self.stream.n_rows if self.is_started else 0

    @property
    def n_learned(self) -> int:
        return self.stream.n_learned if self.is_started else 0

    @property
    def sign(self) -> float:
        """Turns a score for the positive label into one for `classes_[1]`."""
        return 1.0 if self.labelling is None else self.labelling.sign

    @property
    def n_kept(self) -> int:
        """The events in the ledger."""
        return self.ledger.stop - self.ledger.first if self.is_started else 0

    @property
    def n_open(self) -> int:
        """The events whose label has not come, or has not been learned."""
        if not self.is_started:
            return 0
        return self.ledger.count(*range(Status.NEGATIVE))

    def table(self, X: Data) -> Rows:
        """A frame, dicts or a matrix as the other methods take them."""
        if self.intake.has_schema:
            return self.naming.rows(X, self.schema)
        if not is_sparse(X):
            return self.naming.first_table(X)
        matrix = to_csr(X)
        self.start_from(Schema.sparse(matrix.shape[1], classes=Classes(["1"])))
        return matrix

    def times(self, rows: Rows) -> Floats | None:
        """Each row's own time in seconds from 1970, if there is a clock."""
        cell = self.schema.clock_cell
        return None if cell is None else self.intake.encode(rows)[:, cell]

    def health(self) -> State:
        counts = {
            topic.replace(" ", "_"): self.mishaps[str(topic)] for topic in WARNINGS
        }
        return measure_health(self.stream) | counts

    def require_probabilities(self) -> None:
        if not self.is_calibrated:
            raise ValueError(
                f"This {self.model.learner.kind} gives no probabilities. A Bayesian "
                "model does, and so does any new Detector."
            )

    # What they may set

    def configure(self, settings: Settings) -> None:
        """Adopt new settings, or raise if they would need a fresh start."""
        old, new = self.settings, settings.checked()
        if self.is_started:
            changes = old.learner_changes_to(new)
            check_clock(self.schema, "negative_after", new.wait)
            if new.memory_size != old.memory_size:
                self.model.resize(new.memory_size)
            if changes:
                self.model.learner.adjust(**changes)
            self.stream.configure(new)
        else:
            if new.random_state is not old.random_state:
                self.intake.seed = whole_seed(new.random_state)
            self.labelling = _named_labelling(new) or self.labelling
        self.intake.settings = new

    def start_from(
        self,
        schema: Schema,
        labelling: Labelling | None = None,
        mean_weight: float | None = None,
    ) -> None:
        """Read rows, labels and weights as others do, from the first row on."""
        assert self.warm_up is not None and not self.is_started
        if mean_weight is not None:
            self.weighing = Weighing(
                mean_weight * _ROWS_BEHIND_A_MEAN, _ROWS_BEHIND_A_MEAN
            )
        self.warm_up.is_schema_open = False
        self.labelling = labelling or self.labelling
        self.use_schema(schema)

    def use_schema(self, schema: Schema) -> None:
        """Read by a schema that has the same fields, if the model has started."""
        self.intake.use_schema(schema)

    def end_warm_up(self) -> None:
        self.intake.end_warm_up()

    def reset_threshold(self) -> None:
        self.stream.threshold = None
        self.stream.configure(self.settings)

    # Scoring, which changes nothing

    def score(self, rows: Rows) -> Verdicts:
        scores, threshold = self.model.score(self.intake.encode(rows)), self.threshold
        alerts = scores > 0 if threshold is None else threshold.exceeds(scores)
        return Verdicts(scores, alerts, self.is_calibrated)

    def score_one(self, record: Row) -> Verdict:
        score, threshold = self.score_alone(record), self.threshold
        alert = score > 0 if threshold is None else threshold.exceeds(score)
        return make_verdict(score, self.is_calibrated, alert, None, False)

    def score_alone(self, record: Row) -> float:
        return self.intake.stream.model.score_one(self._encode_one(record))

    def explain(self, record: Row, n_similar: int = 5) -> Explanation:
        trace = self.model.trace_of(self._encode_one(record))
        return explain_trace(self, trace, self._values(record), n_similar)

    def explain_event(
        self, id: object, record: Row = None, n_similar: int = 5
    ) -> Explanation:
        """The reasons of the score that a kept event was given."""
        self._require_ledger()
        if (entry := self.ledger.find(to_id(id))) >= 0:
            facts, traces = self.ledger.gather(np.array([entry]))
            if traces.size:
                trace = dense(self.stream.unpack(traces))[0]
                values = {} if record is None else self._values(record)
                score = self._first_verdict(id, facts[0]).score
                return explain_trace(self, trace, values, n_similar, score)
        raise _id_error(f"No event {id!r} is kept.")

    # Events

    def observe(
        self,
        rows: Rows,
        ids: object = None,
        reports: Reports | None = None,
        taken: list[Encoded] | None = None,
    ) -> Verdicts:
        """Score events and keep them for their labels. A retry counts once.

        `taken` is extended by what a journal needs for `observe_again`.
        """
        names, n_named = self._named(ids, n_rows_in(rows))
        labelling, arrivals = self._read_reports(reports, len(names))
        step, is_new = Observed(as_objects(names), arrivals), None
        if names and (is_new := self._find_new(rows, names)) is not None:
            rows, step = rows[is_new], step.part(is_new)
        if len(step.ids):
            parts = []
            for part, X in self.intake.admit(rows):
                self.labelling, self.n_named = labelling, n_named
                parts.append(self.intake.take(step.part(part), rows[part], X))
                if taken is not None:
                    taken.append(Encoded(parts[-1].ids, X))
            verdicts = Verdicts.join(parts)
            self._tell_of(arrivals, verdicts.outcomes)
        else:
            verdicts = Verdicts.of([], not self.is_started or self.is_calibrated)
            verdicts.outcomes = self._label(labelling, step.labels)
        return (
            verdicts if is_new is None else self._with_retries(verdicts, names, is_new)
        )

    def observe_again(self, events: Encoded) -> None:
        """For a model that is past its warm-up, and has the schema that they had."""
        self._require_ledger()
        self.stream.take(Observed(as_objects(events.ids), NO_ARRIVALS), events.X)

    def observe_one(self, record: Row, id: object = None) -> Verdict:
        if type(id) is not str and type(id) is not int:
            id = to_id(id)
        encoder = self.intake.settled_encoder
        if encoder is not None and type(record) is dict:
            x, stream = encoder.encode_fitting(record), self.intake.stream
            if x is not None:
                name = self._name(self.n_named + 1) if id is None else id
                if (verdict := stream.observe_if_new(x, name)) is not None:
                    self.n_named += id is None
                    return verdict
        return self.observe(self._table_of_one(record), [id])[0]

    # Labels

    def label(self, ids: object, labels: object, at: object = None) -> list[Outcome]:
        """Take labels in the order of their events, whatever order they come in."""
        names = to_ids(ids)
        reports = Reports(names, _for_each(labels, names), [0] * len(names), at)
        labelling, arrivals = self._read_reports(reports, 0)
        if not names:
            return []
        step = Observed(as_objects([]), arrivals)
        if not self.is_started and self.warm_up is not None and self.warm_up.log(step):
            self.labelling = labelling  # the first stream is taken through the step
            self._tell_of(arrivals, outcomes := [Outcome.UNKNOWN] * len(names))
            return outcomes
        self._require_ledger()
        entries = self.ledger.find_all(names)
        order = np.argsort(entries, kind="stable")
        in_order = self._label(labelling, arrivals[order])
        outcomes = [in_order[place] for place in np.argsort(order).tolist()]
        is_held = self.stream.timetable.is_held  # or a later one has freed it
        return [
            Outcome.LEARNED
            if outcome is Outcome.HELD and not is_held(entry)
            else outcome
            for outcome, entry in zip(outcomes, entries.tolist(), strict=True)
        ]

    def label_one(self, id: object, label: object, at: object = None) -> Outcome:
        if type(id) is not str and type(id) is not int:
            id = to_id(id)
        intake, labelling = self.intake, self.labelling
        if (
            intake.warm_up is not None
            or intake.stream.ledger.is_missing
            or labelling is None
            or label is None
            or at is not None
        ):
            return self.label([id], [label], None if at is None else [at])[0]
        self.labelling, y = labelling.after_one(label)
        outcome = intake.stream.label_one(id, y)
        if outcome in WARNINGS:
            self.mishaps.tell(outcome, id)
        return outcome

    def withdraw(self, since: object) -> int:
        """Take back every label that came at or after a time, or a row; count them."""
        self._require_ledger()
        start = self.stream.clock.start
        if str(since).isdecimal() and (row := int(str(since))) <= self.n_rows:
            step = Withdrawn(row, is_time=False)
        elif start is None:
            raise ValueError(
                "No column holds each row's time, so `since=` must be the number of a "
                f"row, up to {self.n_rows:,}."
            )
        else:
            time = np.nan
            with suppress(InputError):
                time = read_times([since], self.schema, "since").item()
            if np.isnan(time):
                raise ValueError(f"`since=` must be a time or a row, not {since!r}.")
            step = Withdrawn(time - start, is_time=True)
        n_withdrawn = self.stream.withdraw(step)
        self.intake.log(step)
        return n_withdrawn

    # Rows that come with their labels

    def teach(
        self,
        rows: Rows,
        labels: ArrayLike,
        weights: ArrayLike | None = None,
        ids: object = None,
        delay: Span = NO_DELAY,
        causal: bool = True,
    ) -> Verdicts:
        """Score each row, and learn it once its label is due.

        If `causal`, no score depends on a later row, even on its features.
        """
        labelling, y = self.read_labels(check_labels(labels, n_rows_in(rows)))
        return self.teach_sides(rows, y, labelling, weights, ids, delay, causal)

    def teach_sides(
        self,
        rows: Rows,
        y: Sides,
        labelling: Labelling,
        weights: ArrayLike | None = None,
        ids: object = None,
        delay: Span = NO_DELAY,
        causal: bool = True,
        *,
        is_whole: bool = False,
    ) -> Verdicts:
        """`teach`, for labels that `labelling` has made 1 and 0.

        `is_whole` says that the rows show every column, so that hints can be checked.
        """
        if not len(y):
            return Verdicts.of([], is_calibrated=True)
        weighing, scaled = self.weighing.after(weights, len(y))
        step, n_named = Taught(y, scaled, None, delay), self.n_named
        if ids is not None:
            names, n_named = self._named(ids, len(y))
            step = step._replace(ids=as_objects(names))
            self._give_up_missing_ledger()
        is_first, parts = not self.is_started, []
        for part, X in self.intake.admit(
            rows,
            causal=causal,
            delay=delay,
            first_labels=y if is_first else None,
            strict=is_whole or (is_first and self.names != []),
        ):
            self.labelling, self.weighing, self.n_named = labelling, weighing, n_named
            parts.append(self.intake.take(step.part(part), rows[part], X))
        if is_first:
            warn_if_mostly_positive(labelling.classes, int(y.sum()), len(y))
        return Verdicts.join(parts)

    def teach_one(self, record: Row, label: object, weight: float | None) -> None:
        labelling = self.labelling or Labelling.infer(np.array([label]), None, None)
        labelling, y = labelling.after_one(label)
        encoder, x = self.intake.settled_encoder, None
        if encoder is not None and type(record) is dict and weight is None:
            x = encoder.encode_fitting(record)
        if x is None:
            rows = self._table_of_one(record)
            self.teach_sides(rows, np.array([y], np.uint8), labelling, weight)
        else:
            self.intake.stream.teach_one(x, y)
            self.labelling = labelling

    def finish(self) -> None:
        """Learn the labels of a replay that are not yet due."""
        if self.is_started and any(self.stream.backlogs):
            self.intake.take(Finished())

    def read_labels(
        self, labels: ArrayLike, classes: ArrayLike | None = None
    ) -> tuple[Labelling, Sides]:
        """The labelling once it has seen these, and each label as 1 or 0."""
        given = np.asarray(labels)
        named = given if classes is None else np.append(given, classes)
        labelling = self.labelling or Labelling.infer(named, None, None)
        labelling, y = labelling.after(named)
        return labelling, y[: len(given)]

    # Erasing

    def forget(self, values: Mapping[str, object]) -> int:
        """Erase the entities with these values, and their events; count the events."""
        self._require_ledger()
        x = self._entity_row(values)
        entries = self.stream.entries_of(x)
        if self.warm_up is None:
            self.stream.forget(x, entries)
        else:
            self.intake.forget_first_rows(x)
        return len(entries)

    def _entity_row(self, values: Mapping[str, object]) -> Floats:
        roles = Role.CATEGORY, Role.CODE
        fields = [field for field in self.schema.fields if field.role in roles]
        row = np.full(self.schema.n_features, np.nan)
        if not values:
            raise ValueError("Name what to forget, as in customer='C17'.")
        for name, value in values.items():
            if not (cells := [field.start for field in fields if field.name == name]):
                names = list(dict.fromkeys(field.name for field in fields))
                raise InputError(
                    f"{name!r} is not a column of names. These are: {names}."
                )
            row[cells] = self._encode_one({name: value})[cells]
        return row

    # Records, IDs and labels as callers give them

    def _encode_one(self, record: Row) -> Floats:
        encoder = self.intake.encoder
        if encoder is None:
            return indexed_row(record, self.schema.n_features)
        if type(record) is not dict:
            record = self.naming.record(record, self.schema)
        return encoder.encode_one(record)

    def _table_of_one(self, record: Row) -> Rows:
        schema = self.schema if self.intake.has_schema else None
        if schema is not None and schema.is_sparse:
            return csr(self._encode_one(record)[None])
        return as_table([self.naming.record(record, schema)])

    def _values(self, record: Row) -> State:
        if self.schema.is_sparse:
            return {}
        record = self.naming.record(record, self.schema)
        return as_record(record) | (record if type(record) is dict else {})

    def _name(self, number: int) -> str:
        return f"koil-{self.seed:x}-{number}"

    def _named(self, ids: object, n_rows: int) -> tuple[list[Hashable], int]:
        """An ID for each row, and how many koil will then have made up."""
        names, n_named = to_ids(ids, n_rows), self.n_named
        if None in names:
            for row in [row for row, id in enumerate(names) if id is None]:
                n_named += 1
                names[row] = self._name(n_named)
        return names, n_named

    def _read_reports(
        self, reports: Reports | None, n_rows: int
    ) -> tuple[Labelling | None, ArrivingLabels]:
        if reports is None or not len(reports.ids):
            return self.labelling, NO_ARRIVALS
        ids, labelling = to_ids(reports.ids), self.labelling
        labels = _for_each(reports.labels, ids)
        n_scored = np.array(reports.n_scored, np.int64)
        if (
            len(n_scored) != len(ids)
            or (np.diff(n_scored, prepend=0, append=n_rows) < 0).any()
        ):
            raise ValueError("Reports must be in order, and within their batch.")
        y, is_given = np.full(len(ids), NO_LABEL, np.int64), np.ones(len(ids), bool)
        if labels.dtype == object:
            is_given = np.array([label is not None for label in labels])
        if (is_blank := find_missing(labels) & is_given).any():
            raise InputError(f"The label of row {is_blank.argmax()} is missing.")
        if is_given.any():
            labelling, y[is_given] = self.read_labels(labels[is_given])
        at = self._read_moments(reports.at, ids)
        return labelling, ArrivingLabels(n_scored, as_objects(ids), y, at)

    def _read_moments(self, at: object, ids: Sequence[Hashable]) -> Floats:
        """When labels were made: in seconds from 1970 or, with no clock, in rows."""
        if at is None:
            return np.full(len(ids), np.nan)
        moments = _for_each(at, ids, "times")
        if moments.dtype.kind in "iuf" or (
            moments.dtype == object
            and all(isinstance(moment, int | float | None) for moment in moments)
        ):
            return moments.astype(float)
        schema = self.schema if self.intake.has_schema else None
        times = read_times(moments, schema, "at")
        return np.nan * times if schema and schema.clock_cell is None else times

    def _label(
        self, labelling: Labelling | None, arrivals: ArrivingLabels
    ) -> list[Outcome]:
        if not len(arrivals):
            return []
        self._require_ledger()
        self.labelling = labelling
        outcomes = self.intake.take(Observed(as_objects([]), arrivals)).outcomes
        self._tell_of(arrivals, outcomes)
        return outcomes

    def _tell_of(self, arrivals: ArrivingLabels, outcomes: list[Outcome]) -> None:
        if not WARNINGS.keys().isdisjoint(outcomes):
            for id, outcome in zip(arrivals.ids, outcomes, strict=True):
                if outcome in WARNINGS:
                    self.mishaps.tell(outcome, id)

    # Retries

    def _find_new(self, rows: Rows, ids: list[Hashable]) -> Flags | None:
        """Which rows are no retries; None if all. A clash of IDs is an error."""
        if self.is_started:
            self._give_up_missing_ledger()
            if self.ledger.are_new(ids):
                return None
            X = self.intake.encode(rows)
        is_new, first_rows = np.ones(len(ids), bool), dict[str, int]()
        for row, id in enumerate(ids):
            first = first_rows.setdefault(str(id), row)
            if first != row:
                is_same, is_open = _are_same(rows, first, row), True
            elif self.is_started and (entry := self.ledger.find(id)) >= 0:
                facts = self.ledger.facts(np.array([entry]))[0]
                x = dense_row(X, row)[: int(facts[Fact.ROW_WIDTH]) or None]
                is_same = crc32(x.data) == facts[Fact.DIGEST]
                is_open = self.stream.timetable.is_open(entry)
            else:
                continue
            if is_open and not is_same:
                fault = f"Another record with the ID {id!r} is waiting for its label."
                raise _id_error(fault, row)
            is_new[row] = not is_same
        return None if is_new.all() else is_new

    def _with_retries(
        self, verdicts: Verdicts, ids: list[Hashable], is_new: Flags
    ) -> Verdicts:
        fresh, answers = iter(verdicts), []
        for id, is_first in zip(ids, is_new.tolist(), strict=True):
            if is_first:
                answers.append(next(fresh))
            else:
                facts = self.ledger.facts(np.array([self.ledger.find(id)]))
                answers.append(self._first_verdict(id, facts[0]))
                self.mishaps.tell("retried", id)
        merged = Verdicts.of(answers, self.is_calibrated)
        merged.outcomes = verdicts.outcomes
        return merged

    def _first_verdict(self, id: Hashable, facts: Floats) -> Verdict:
        flags = int(facts[Fact.FLAGS])
        stored = facts.item(Fact.SCORE), bool(flags & ALERT)
        score, alert = self.intake.told.get(int(facts[Fact.ROW]), stored)
        is_drawn = bool(flags & LET_THROUGH)
        return make_verdict(score, self.is_calibrated, alert, id, is_drawn)

    # A model that was copied without its ledger

    def _require_ledger(self) -> None:
        if not self.is_started:
            raise ValueError("This model has seen no event yet.")
        if self.ledger.is_missing:
            raise InputError(
                f"{self._missing_ledger()} Put that back, and load the model again."
            )

    def _give_up_missing_ledger(self) -> None:
        if self.is_started and self.ledger.is_missing:
            warn(f"{self._missing_ledger()} It goes on without them.")
            self.ledger.give_up()
            self.stream.timetable.refresh()

    def _missing_ledger(self) -> str:
        return (
            f"The model's ledger, {self.ledger.store.expected}, is missing, and with "
            f"it the {self.n_kept:,} events that could be labelled."
        )


def _named_labelling(settings: Settings) -> Labelling | None:
    if not (spellings(settings.positive) or spellings(settings.negative)):
        return None
    return Labelling.infer(np.empty(0), settings.positive, settings.negative)


def _are_same(rows: Rows, one: int, other: int) -> bool:
    pair = rows[np.array([one, other])]
    first, second = pair.to_records() if isinstance(pair, Table) else digests_of(pair)
    return repr(first) == repr(second) or first == second


def _for_each(values: object, ids: Sequence[Hashable], what: str = "labels") -> Matrix:
    """One value for each ID, which may be given once for all."""
    if not is_many(values) and type(values) is not tuple:
        values = [values] * len(ids)
    if isinstance(values, list | tuple) and len(set(map(type, values))) > 1:
        values = np.fromiter(values, object, len(values))
    array = np.asarray(values)
    if array.shape != (len(ids),):
        raise ValueError(f"Got {array.size} {what} for {len(ids)} IDs.")
    return array


def _id_error(text: str, row: int | None = None) -> InputError:
    error = InputError(text)
    error.field, error.row = "id", row
    return error
