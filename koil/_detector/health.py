"""How the latest events have fared, of those old enough to have had their reports."""

from bisect import bisect_right
from collections import deque
from typing import TYPE_CHECKING, Self

import numpy as np

from koil._core.state import State
from koil._detector.verdicts import to_probabilities
from koil._events.ledger import Fact, Status
from koil._events.lessons import Flags, Floats
from koil._events.spans import Span
from koil._metrics import rank

if TYPE_CHECKING:
    from koil._detector.stream import Stream

WINDOW = 10_000
_SHARE_REPORTED = 0.98  # by the age at which an event is judged
_MOST_SEARCHED = 100 * WINDOW
_POSITIVE = [Status.POSITIVE, Status.HELD_POSITIVE]
_NEGATIVE = [Status.NEGATIVE, Status.HELD_NEGATIVE]
_HELD = [Status.HELD_NEGATIVE, Status.HELD_POSITIVE]
_SILENT = [Status.WAITING, Status.SUPPOSED, Status.PRESUMED]


class Recent:
    """The latest alerts, and the latest lessons of rows that are not in the ledger."""

    def __init__(self) -> None:
        self.alerts: deque[bool] = deque(maxlen=WINDOW)
        self._lessons = np.empty((0, 4))  # row, score, label and time
        self._singles: list[tuple[int, float, int, float]] = []

    def add_alerts(self, alerts: Flags) -> None:
        self.alerts.extend(alerts[-WINDOW:].tolist())

    def add(self, lessons: Floats) -> None:
        self._lessons = np.concatenate([self.lessons(), lessons])[-WINDOW:]

    def add_one(self, row: int, score: float, y: int, time: float) -> None:
        self._singles.append((row, score, y, time))
        if len(self._singles) >= WINDOW:
            self.lessons()

    def lessons(self) -> Floats:
        if self._singles:
            self._lessons = np.concatenate([self._lessons, self._singles])[-WINDOW:]
            self._singles = []
        return self._lessons

    def get_state(self) -> State:
        return {"alerts": np.array(self.alerts, dtype=bool), "lessons": self.lessons()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls()
        self.add_alerts(state["alerts"])
        self.add(state["lessons"])
        return self


def measure_health(stream: "Stream") -> State:
    ledger, timetable = stream.ledger, stream.timetable
    n_replayed = sum(backlog.n_unentered for backlog in stream.backlogs)
    return {
        "observed": stream.n_rows,
        "learned": stream.n_learned,
        "waiting": ledger.count(Status.WAITING, Status.PROMISED, *_HELD) + n_replayed,
        "held": ledger.count(*_HELD),
        "presumed": ledger.count(Status.SUPPOSED, Status.PRESUMED),
        "blocked": ledger.count(Status.BLOCKED),
        "early": len(timetable.early),
        **_measure_recent(stream),
        "moved": {} if stream.drift is None else stream.drift.moved(),
        "memory": getattr(stream.model, "fullness", None),
        "out_of_order": stream.clock.n_out_of_order,
        "expired": timetable.n_expired,
    }


def _measure_recent(stream: "Stream") -> State:
    """The figures of the scores given on arrival, and which events they cover."""
    judged = np.concatenate([stream.recent.lessons(), _from_ledger(stream)])
    rows, scores, y, times = judged[np.argsort(judged[:, 0])[-WINDOW:]].T
    ranking = rank(y > 0, scores) if 0 < y.sum() < len(y) else None
    age = stream.clock.now - times[-1] if len(y) else np.nan
    return {
        "auc": None if ranking is None else ranking.auc,
        "average_precision": None if ranking is None else ranking.average_precision,
        "alert_rate": _mean(np.array(stream.recent.alerts, float)),
        "positive_rate": _mean(y),
        "mean_probability": (
            _mean(to_probabilities(scores)) if stream.is_calibrated else None
        ),
        "judged": len(y),
        "judged_from_row": int(rows[0]) if len(y) else None,
        "judged_to_row": int(rows[-1]) if len(y) else None,
        "judged_age_rows": stream.n_rows - 1 - int(rows[-1]) if len(y) else None,
        "judged_age_seconds": float(age) if age == age and stream.clock.now else None,
    }


def _from_ledger(stream: "Stream") -> Floats:
    """The row, score, label and time of the latest events that can be judged."""
    ledger, timetable = stream.ledger, stream.timetable
    if ledger.is_missing or ledger.first == ledger.stop:
        return np.empty((0, 4))
    length, is_time = _age_to_judge(stream)
    column = Fact.TIME if is_time else Fact.ROW
    n_old = bisect_right(
        range(ledger.first, ledger.stop),
        (stream.clock.now if is_time else stream.n_rows - 1) - length,
        key=lambda entry: ledger.facts(np.array([entry]))[0, column],
    )
    # Where only positives are reported, silence is a label, once it has lasted.
    negative = _NEGATIVE + _SILENT * timetable.is_presuming
    stop = ledger.first + n_old
    start = max(ledger.first, stop - _MOST_SEARCHED)
    statuses = ledger.statuses(start, stop)
    places = np.flatnonzero(np.isin(statuses, _POSITIVE + negative))[-WINDOW:]
    facts = ledger.facts(start + places)
    y = np.isin(statuses[places], _POSITIVE)
    columns = facts[:, Fact.ROW], facts[:, Fact.SCORE], y, facts[:, Fact.TIME]
    return np.column_stack(columns)


def _age_to_judge(stream: "Stream") -> Span:
    delays, wait = stream.timetable.delays, stream.settings.wait
    if delays.n_reports:
        return Span(delays.curve.quantile(_SHARE_REPORTED), delays.is_time)
    return wait if isinstance(wait, Span) else Span(0)


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None
