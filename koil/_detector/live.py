"""A detector in use: events now, their labels later, reasons and health."""

import math
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from koil._detector.events import Event, Outcome
from koil._detector.ids import is_many, to_id, to_ids
from koil._detector.owner import StateOwner
from koil._detector.reasons import Case, Explanation, Reason, contributions
from koil._detector.recipe import is_sparse
from koil._detector.state import State, n_rows_in
from koil._detector.stream import Stream, digest
from koil._detector.warm_up import dense_row
from koil._features import InputError, Table, as_record
from koil._parameters import check_integer
from koil._rankers.base import Floats, Rows

# Python keeps the text of every different warning, so only so many name their ID.
_WARNINGS_WITH_ID = 100
_WARNINGS: dict[str, str] = {
    "retried": "The event{} was observed before. It counts once.",
    Outcome.REPEATED: "The event{} has this label already. It counts once.",
    Outcome.CORRECTED: "The event{} had the other label. The new one replaces it.",
    Outcome.TOO_LATE: "The event{} was learned with the other label, which stays.",
    Outcome.UNKNOWN: "No event{} waits for a label: it was never observed, or has "
    "expired. The label is not learned.",
}
_ROOT_HALF = math.sqrt(0.5)


class EventWarning(UserWarning):
    """An event or a label came twice, too late or out of its time."""


class Verdict(NamedTuple):
    """What `Detector.observe` makes of an event.

    Attributes
    ----------
    score : float
        Higher for the positive label.
    probability : float or None
        Of the positive label; None for a paper's learner from a format-1 file.
    alert : bool
    """

    score: float
    probability: float | None
    alert: bool


class LiveMixin(StateOwner):
    """The methods of `Detector` that rise towards the positive label."""

    def observe(self, record: Any, id: Any = None) -> Any:
        """Score an event, count it in its entities' history, and await its label.

        Parameters
        ----------
        record : dict, or for a batch a frame or a list of dicts
        id : str or int, or a list of them, optional
            By which `label` finds the event. The same record under the same ID again
            counts once; another record under a waiting ID is an error.

        Returns
        -------
        Verdict, or a list of them
        """
        with self._lock:
            state = self._to_learn()
            if type(record) is not dict and _is_batch(record):
                return self._observe_many(state, record, id)
            return self._observe_one(state, state.to_record(record), to_id(id))

    def label(self, id: Any, label: Any) -> Any:
        """Give an observed event its label, or several events theirs.

        Parameters
        ----------
        id : str or int, or a list of them
        label : a label, or a list of them

        Returns
        -------
        str, or a list of them
            "learned", or "held" if it waits for its turn. With an
            `EventWarning`: "repeated", "corrected", "too late" or "unknown".
        """
        with self._lock:
            state = self._up_to_date()
            if is_many(id) or is_many(label):
                return self._label_many(state, id, label)
            labelling = state.labelling or self._labelling(state, np.array([label]))
            id = to_id(id)
            state.labelling, y = labelling.after_one(label)
            outcome = state.engine.label(id, y)
            if outcome in _WARNINGS:
                _warn(state.engine.stream, outcome, id)
            return outcome

    def explain(self, record: Any, *, n_similar: int = 5) -> Explanation:
        """Take a record's score apart by column, and find the stored cases like it.

        It changes nothing, so call it before `observe` to explain that very score.
        """
        check_integer("n_similar", n_similar, at_least=0)
        with self._lock:
            state = self._fitted()
            record = state.to_record(record)
            x = state.engine.encode_one(record, learning=False)
            values = {} if is_sparse(state.engine.schema) else as_record(record)
            if type(record) is dict:
                values |= record
            return explain_row(state, x, values, n_similar)

    def health(self) -> dict[str, Any]:
        """Report on the latest 10,000 events and labels, and on what waits."""
        with self._lock:
            stream = self._fitted().engine.stream
            events, ranker = stream.events, stream.ranker
            counted = ["expired", *_WARNINGS]
            return {
                "observed": stream.n_rows,
                "learned": ranker.learner.n_samples_seen_,
                "waiting": len(events.waiting) + sum(map(len, stream.backlogs)),
                "held": sum(map(len, events.held)),
                **stream.recent.measure(calibrated=stream.is_calibrated),
                "moved": {} if stream.drift is None else stream.drift.moved(),
                "memory": getattr(ranker, "fullness", None),
                "out_of_order": stream.clock.n_out_of_order,
                **{
                    name.replace(" ", "_"): events.counts[str(name)] for name in counted
                },
            }

    def _label_many(self, state: State, ids: Any, label: Any) -> list[Outcome]:
        ids = to_ids(ids)
        labels = np.asarray(label if np.ndim(label) else [label] * len(ids))
        if labels.shape != (len(ids),):
            raise ValueError(f"Got {labels.size} labels for {len(ids)} IDs.")
        if not ids:
            return []
        state.labelling, y = self._labelling(state, labels).after(labels)
        outcomes = state.engine.label_many(ids, y.tolist())
        for id, outcome in zip(ids, outcomes, strict=True):
            if outcome in _WARNINGS:
                _warn(state.engine.stream, outcome, id)
        return outcomes

    def _observe_one(self, state: State, record: Any, id: Hashable) -> Verdict:
        engine = state.engine
        is_young = engine.warm_up is not None
        if (not is_young or state.is_started) and id in engine.stream.events:
            x = engine.encode_one(record, learning=False)
            if (verdict := _answer_retry(engine.stream, x, id)) is not None:
                return verdict
        event = engine.observe(record, id)
        if is_young:
            self._keep(state)
        warn_of_losses(engine.stream)
        return _verdict(engine.stream, event)

    def _observe_many(self, state: State, X: Any, ids: Any) -> list[Verdict]:
        engine, rows = state.engine, state.to_rows(X)
        ids = to_ids(ids, n_rows_in(rows))
        verdicts: list[Verdict] = []
        if ids and engine.warm_up is not None:
            _refuse_clashes(state, ids, engine.preview(rows))
        while engine.warm_up is not None and len(verdicts) < len(ids):
            part = slice(len(verdicts), len(verdicts) + engine.warm_up.room)
            records = rows[part].to_records() if isinstance(rows, Table) else rows[part]
            for record, id in zip(records, ids[part], strict=True):
                verdicts.append(self._observe_one(state, record, id))
        if rest := ids[len(verdicts) :]:
            stream = engine.stream
            encoded = engine.encode(rows[len(verdicts) :], learning=True)
            _refuse_clashes(state, rest, encoded)
            for row, id in enumerate(rest):
                x = dense_row(encoded, row)
                retried = _answer_retry(stream, x, id) if id in stream.events else None
                verdicts.append(retried or _verdict(stream, stream.observe(x, id)))
            warn_of_losses(stream)
        return verdicts


def explain_row(
    state: State,
    x: Floats,
    values: Mapping[str, Any],
    n_similar: int,
    sign: float = 1.0,
) -> Explanation:
    """Explain an encoded row, whose columns had these `values`."""
    schema, stream = state.engine.schema, state.engine.stream
    baseline, parts = contributions(stream.ranker, x)
    baseline, parts = sign * baseline, sign * parts
    if is_sparse(schema):
        found = [Reason(str(j), x.item(j), parts.item(j)) for j in parts.nonzero()[0]]
    else:
        names = dict.fromkeys(field.name for field in stream.fields)
        pairs = zip(names, parts.tolist(), strict=True)
        found = [Reason(name, values.get(name), part) for name, part in pairs]
    found.sort(key=lambda reason: -reason.contribution)

    cases = []
    if n_similar and (labelling := state.labelling):
        labels = labelling.negative, labelling.positive
        similar = (part.tolist() for part in stream.ranker.similar(x, n_similar))
        for lesson, y, similarity in zip(*similar, strict=True):
            cases.append(Case(stream.cases.get(lesson), labels[y], similarity))
    return Explanation(baseline, tuple(found), tuple(cases))


def warn_of_losses(stream: Stream, *, by_time: bool = False) -> None:
    """Say if the store has overflowed, or the clock has leapt, since the last call."""
    events, clock = stream.events, stream.clock
    if events.has_overflowed:
        events.has_overflowed = False
        fate = "learned early" if events.negative_after else "dropped unlearned"
        warnings.warn(
            f"More than {events.waiting.limit:,} events wait for their labels, so the "
            f"oldest are {fate}. Raise `max_waiting=`, or let events expire sooner "
            "with `negative_after=`.",
            EventWarning,
            stacklevel=4,
        )
    if clock.has_leapt_back:
        clock.has_leapt_back = False
        if by_time or (events.negative_after and events.negative_after.is_time):
            warnings.warn(
                "A row's time is over a week before that of the last. Waits count from "
                "the latest time so far, so put the rows in order of time.",
                EventWarning,
                stacklevel=4,
            )


def _verdict(stream: Stream, event: Event) -> Verdict:
    score, alert = event.told or (event.score, event.alert)
    probability = math.erfc(-score * _ROOT_HALF) / 2 if stream.is_calibrated else None
    return Verdict(score, probability, alert)


def _answer_retry(stream: Stream, x: Floats, id: Hashable) -> Verdict | None:
    """The first answer to this event; None if it is a new one with a finished ID."""
    event = stream.events.find(id)
    assert event is not None
    if event.digest == digest(x):
        _warn(stream, "retried", id)
        return _verdict(stream, event)
    if event.trace is not None:
        raise _clash(id)
    return None


def _refuse_clashes(state: State, ids: list[Hashable], X: Rows) -> None:
    waiting = state.engine.stream.events.waiting if state.is_started else {}
    first_rows: dict[Hashable, int] = {}
    for row, id in enumerate(ids):
        first = first_rows.setdefault(id, row)
        if id is None or (first == row and id not in waiting):
            continue
        known = waiting[id].digest if id in waiting else digest(dense_row(X, first))
        if known != digest(dense_row(X, row)):
            raise _clash(id)


def _clash(id: Hashable) -> InputError:
    error = InputError(f"Another record with the ID {id!r} is waiting for its label.")
    error.field = "id"
    return error


def _warn(stream: Stream, topic: str, id: Hashable) -> None:
    counts, topic = stream.events.counts, str(topic)
    counts[topic] += 1
    name = f" {id!r}" if counts[topic] <= _WARNINGS_WITH_ID else ""
    warnings.warn(_WARNINGS[topic].format(name), EventWarning, stacklevel=3)


def _is_batch(record: Any) -> bool:
    if isinstance(record, list | tuple):
        return not record or hasattr(record[0], "items") or np.ndim(record[0]) > 0
    return isinstance(record, Iterator) or len(getattr(record, "shape", ())) == 2
