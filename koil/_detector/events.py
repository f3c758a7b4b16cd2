"""Events by ID, from their observation until their labels have been learned."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from koil._detector.clock import Span
from koil._detector.pacing import Pacer
from koil._waiting import Waiting


class Outcome(StrEnum):
    """What became of a label."""

    LEARNED = "learned"
    HELD = "held"  # it counts in histories now, and is learned when its turn comes
    REPEATED = "repeated"
    CORRECTED = "corrected"  # it replaces one that was still held
    TOO_LATE = "too late"  # it contradicts one that has been learned
    UNKNOWN = "unknown"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def is_taken(self) -> bool:
        return self in (Outcome.LEARNED, Outcome.HELD, Outcome.CORRECTED)


@dataclass(slots=True)
class Event:
    id: Hashable
    row: int
    time: float
    digest: int  # tells a retry from another record under the same ID
    score: float
    alert: bool
    trace: Any  # None once it is learned
    y: int | None = None
    is_noted: bool = False
    told: tuple[float, bool] | None = None  # the answer of a model since renewed


class Events:
    """Decides when each event is learned. The caller learns those that it yields."""

    def __init__(self, limit: int | None, negative_after: Span | None) -> None:
        self.negative_after = negative_after
        self.waiting: Waiting[Event] = Waiting(limit)
        self.held: tuple[Waiting[Event], Waiting[Event]] = Waiting(), Waiting()
        self.settled: Waiting[Event] = Waiting(limit)
        self.pacer = Pacer()
        self.counts: Counter[str] = Counter()
        self.has_overflowed = False  # until the caller has been told

    def __contains__(self, id: Hashable) -> bool:
        return id in self.waiting or id in self.settled

    def find(self, id: Hashable) -> Event | None:
        return self.waiting.get(id) or self.settled.get(id)

    def add(self, event: Event) -> None:
        self.settled.pop(event.id, None)
        self.waiting[event.id] = event
        if self.negative_after is not None:
            self.pacer.taught[0] += 1  # until it is reported

    def inherit(self, earlier: "Events") -> None:
        """Keep what callers have been told, when the same events are scored anew."""
        self.counts = earlier.counts
        for event in [*self.waiting.values(), *self.settled.values()]:
            if old := earlier.find(event.id):
                event.told = old.told or (old.score, old.alert)

    def judge(self, event: Event | None, y: int) -> Outcome:
        """Say what a label means for an event; a new one is `HELD` until released."""
        if event is None:
            return Outcome.UNKNOWN
        if event.y is None:
            return Outcome.HELD
        if event.y == y:
            return Outcome.REPEATED
        return Outcome.TOO_LATE if event.trace is None else Outcome.CORRECTED

    def take_if_next(self, id: Hashable, y: int) -> Event | None:
        """`label` for the usual case: the oldest event, with no other in its way."""
        waiting = self.waiting
        if (
            any(self.held)
            or self.pacer.n_taken_ahead
            or next(iter(waiting), self) != id
        ):
            return None
        event = waiting.pop(id)
        self._count(event, y)
        event.y = y
        return self._settle(event, y)

    def label(self, event: Event, y: int) -> Iterator[Event]:
        """Give a waiting event its label, and yield what may now be learned."""
        is_mixed = self._count(event, y)
        if event.y is not None:
            del self.held[event.y][event.id]
        event.y, event.is_noted = y, False
        self.held[y][event.id] = event
        if self.waiting.oldest().y is not None:
            yield from self._in_turn()
        elif is_mixed or not self.held[1 - y]:
            yield from self._in_proportion()
        else:  # the second of two groups, which is best learned once it is whole
            yield from self._to_balance()

    def pause(self) -> Iterator[Event]:
        """Yield what may be learned now that a batch of labels is over."""
        self.pacer.guess_share()
        if self.pacer.is_usual(*map(len, self.held)):
            yield from self._evenly_mixed()
        yield from self._in_proportion()

    def overdue(self, n_rows: int, now: float) -> Iterator[Event]:
        """Yield the events that nobody reported in time, and those they held up."""
        if self.negative_after is None:
            return
        length, is_time = self.negative_after
        while self.waiting:
            event = self.waiting.oldest()
            if now < event.time + length if is_time else n_rows <= event.row + length:
                return
            yield from self._presume_negative(event)

    def overflow(self) -> Iterator[Event]:
        """Make room in a full store, and yield what is learned early for it."""
        while self.waiting.is_overfull():
            event = self.waiting.oldest()
            self.counts["expired"] += 1
            self.has_overflowed = True
            if self.negative_after is not None:
                yield from self._presume_negative(event)
                continue
            # Even a held label goes: alone, it would teach that all rows are its like.
            del self.waiting[event.id]
            self.pacer.count_taken_ahead(event.row + len(self.waiting))
            if event.y is not None:
                del self.held[event.y][event.id]

    def _presume_negative(self, event: Event) -> Iterator[Event]:
        event.y = event.y or 0
        yield self._release(event, event.y)
        yield from self._in_turn()
        yield from self._in_proportion()

    def _in_turn(self) -> Iterator[Event]:
        while self.waiting and (event := self.waiting.oldest()).y is not None:
            if self.pacer.allows_oldest(event.y, event.row):
                yield self._release(event, event.y)
            elif self.held[0]:  # to make room
                yield self._release(self.held[0].oldest(), 0)
            else:
                return

    def _to_balance(self) -> Iterator[Event]:
        """Make up for the lead that the first group was allowed."""
        while self.held[1] and self.pacer.excess < -0.25:
            yield self._release(self.held[1].oldest(), 1)
        while self.held[0] and self.pacer.excess > 0.75:
            yield self._release(self.held[0].oldest(), 0)

    def _evenly_mixed(self) -> Iterator[Event]:
        turns = [
            ((place + 0.5) / len(queue), y, event)
            for y, queue in enumerate(self.held)
            for place, event in enumerate(sorted(queue.values(), key=lambda e: e.row))
        ]
        for _, y, event in sorted(turns, key=lambda turn: turn[0]):
            yield self._release(event, y)

    def _in_proportion(self) -> Iterator[Event]:
        while any(self.held):
            free = [
                (queue.oldest().row, y)
                for y, queue in enumerate(self.held)
                if queue and self.pacer.has_room_for(y)
            ]
            if not free:
                return
            _, y = min(free)
            yield self._release(self.held[y].oldest(), y)

    def _release(self, event: Event, y: int) -> Event:
        if y == 0 and event is not self.waiting.oldest():
            self.pacer.count_taken_ahead(event.row)
        del self.waiting[event.id]
        self.held[y].pop(event.id, None)
        return self._settle(event, y)

    def _settle(self, event: Event, y: int) -> Event:
        self.pacer.count_lesson(y)
        self.settled[event.id] = event
        if self.settled.is_overfull():
            self.settled.trim()
        return event

    def _count(self, event: Event, y: int) -> bool:
        """Count a label; say whether it shows that the classes come mixed."""
        if self.negative_after is None:
            return self.pacer.count_reported(y)
        self.pacer.taught[event.y or 0] -= 1
        self.pacer.taught[y] += 1
        return False
