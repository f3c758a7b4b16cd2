"""What callers are told: verdicts, and which events or labels were amiss."""

import math
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np

from koil._events.lessons import Flags, Floats, Integers, Sides
from koil._events.timetable import Outcome
from koil._records.report import first_outsider

__all__ = ["EventWarning", "Mishaps", "Outcome", "Reports", "Verdict", "Verdicts"]

_ROOT_HALF = math.sqrt(0.5)
# Python keeps the text of every different warning, so only so many name their ID.
_WARNINGS_WITH_ID = 100
WARNINGS = {
    "retried": "The event{} was observed before. It counts once.",
    Outcome.REPEATED: "The event{} has this label already. It counts once.",
    Outcome.CORRECTED: "The event{} had the other label. The new one replaces it.",
    Outcome.TOO_LATE: "The event{} was learned by an older release, which kept too "
    "little of it to take its label back.",
    Outcome.UNKNOWN: "No event{} is kept: it has not come yet, or has expired. The "
    "label is learned if the event comes.",
}


class EventWarning(UserWarning):
    """An event or a label came twice, too late or out of its time."""


class _Judgement(NamedTuple):
    score: float
    probability: float | None
    alert: bool


class Verdict(_Judgement):
    """What `Detector.observe` makes of an event. It unpacks into the first three.

    Attributes
    ----------
    score : float
        Higher for the positive label.
    probability : float or None
        Of the positive label; None for a paper's learner from a format-1 file.
    alert : bool
    id : str or int
        By which `label` finds the event.
    let_through : bool
        Whether this alert was drawn to go unblocked.
    """

    id: Hashable = None
    let_through: bool = False


def make_verdict(
    score: float, is_calibrated: bool, alert: bool, id: Hashable, let_through: bool
) -> Verdict:
    probability = math.erfc(-score * _ROOT_HALF) / 2 if is_calibrated else None
    verdict = tuple.__new__(Verdict, (score, probability, alert))
    verdict.id = id
    if let_through:
        verdict.let_through = True
    return verdict


def to_probabilities(scores: Floats) -> Floats:
    """With the same bits as a `Verdict`, and no SciPy to import."""
    doubled = map(math.erfc, (-scores * _ROOT_HALF).tolist())
    return np.fromiter(doubled, float, len(scores)) / 2


class Reports(NamedTuple):
    """Labels that arrive within a batch, each after `n_scored` of its rows."""

    ids: Sequence[Hashable]
    labels: Sequence[object] | Sides
    n_scored: Sequence[int] | Integers
    at: object = None  # one time or row number for all, or one for each


@dataclass
class Verdicts:
    """A batch's verdicts, by column.

    Attributes
    ----------
    outcomes : list of Outcome
        Of the `Reports` that came with the batch.
    y, learned, n_scored : ndarray
        Of a batch that was taught: its labels; and the labels that were learned among
        its rows, with how many rows were scored before each.
    """

    scores: Floats
    alerts: Flags
    is_calibrated: bool
    ids: list[Hashable] = field(default_factory=list)
    drawn: list[int] = field(default_factory=list)  # the rows to let through
    outcomes: list[Outcome] = field(default_factory=list)
    y: Sides = field(default_factory=lambda: np.empty(0, np.uint8))
    learned: Sides = field(default_factory=lambda: np.empty(0, np.uint8))
    n_scored: Integers = field(default_factory=lambda: np.empty(0, np.int64))

    @cached_property
    def probabilities(self) -> Floats | None:
        return to_probabilities(self.scores) if self.is_calibrated else None

    @cached_property
    def let_through(self) -> Flags:
        flags = np.zeros(len(self), bool)
        flags[self.drawn] = True
        return flags

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, row: int) -> Verdict:
        score, alert = self.scores.item(row), self.alerts.item(row)
        id = self.ids[row] if self.ids else None
        return make_verdict(
            score, self.is_calibrated, alert, id, self.let_through.item(row)
        )

    def __iter__(self) -> Iterator[Verdict]:
        return map(
            make_verdict,
            self.scores.tolist(),
            repeat(self.is_calibrated),
            self.alerts.tolist(),
            self.ids or repeat(None),
            self.let_through.tolist(),
        )

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], is_calibrated: bool) -> Self:
        return cls(
            np.array([verdict.score for verdict in verdicts], float),
            np.array([verdict.alert for verdict in verdicts], bool),
            is_calibrated,
            [verdict.id for verdict in verdicts],
            [row for row, verdict in enumerate(verdicts) if verdict.let_through],
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        placed = list(zip(parts, starts, strict=False))
        return cls(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.alerts for part in parts]),
            parts[-1].is_calibrated,
            [id for part in parts for id in part.ids],
            [start + row for part, start in placed for row in part.drawn],
            [outcome for part in parts for outcome in part.outcomes],
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.learned for part in parts]),
            np.concatenate([part.n_scored + start for part, start in placed]),
        )


class Mishaps(Counter[str]):
    """How many events and labels have been amiss, by the key of their warning."""

    def tell(self, topic: str, id: Hashable) -> None:
        topic = str(topic)
        self[topic] += 1
        name = f" {id!r}" if self[topic] <= _WARNINGS_WITH_ID else ""
        warn(WARNINGS[topic].format(name))


def warn(text: str) -> None:
    warnings.warn(text, EventWarning, stacklevel=first_outsider())
