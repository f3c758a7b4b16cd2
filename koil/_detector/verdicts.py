"""What callers are told of their events: verdicts, and what came twice or too late."""

import math
import warnings
from collections.abc import Hashable
from typing import NamedTuple

from koil._detector.events import Event, Outcome
from koil._detector.state import State
from koil._detector.stream import Stream, digest
from koil._detector.warm_up import dense_row
from koil._features import InputError
from koil._rankers.base import Floats, Rows

# Python keeps the text of every different warning, so only so many name their ID.
_WARNINGS_WITH_ID = 100
WARNINGS: dict[str, str] = {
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


def verdict_of(stream: Stream, event: Event) -> Verdict:
    score, alert = event.told or (event.score, event.alert)
    return Verdict(score, probability_of(stream, score), alert)


def probability_of(stream: Stream, score: float) -> float | None:
    return math.erfc(-score * _ROOT_HALF) / 2 if stream.is_calibrated else None


def answer_retry(stream: Stream, x: Floats, id: Hashable) -> Verdict | None:
    """The first answer to this event; None if it is a new one with a finished ID."""
    event = stream.events.find(id)
    assert event is not None
    if event.digest == digest(x):
        warn_of(stream, "retried", id)
        return verdict_of(stream, event)
    if event.trace is not None:
        raise _clash(id)
    return None


def refuse_clashes(state: State, ids: list[Hashable], X: Rows) -> None:
    waiting = state.engine.stream.events.waiting if state.is_started else {}
    first_rows: dict[Hashable, int] = {}
    for row, id in enumerate(ids):
        first = first_rows.setdefault(id, row)
        if id is None or (first == row and id not in waiting):
            continue
        known = waiting[id].digest if id in waiting else digest(dense_row(X, first))
        if known != digest(dense_row(X, row)):
            raise _clash(id, row)


def _clash(id: Hashable, row: int | None = None) -> InputError:
    error = InputError(f"Another record with the ID {id!r} is waiting for its label.")
    error.field, error.row = "id", row
    return error


def warn_of(stream: Stream, topic: str, id: Hashable) -> None:
    counts, topic = stream.events.counts, str(topic)
    counts[topic] += 1
    name = f" {id!r}" if counts[topic] <= _WARNINGS_WITH_ID else ""
    warnings.warn(WARNINGS[topic].format(name), EventWarning, stacklevel=3)
