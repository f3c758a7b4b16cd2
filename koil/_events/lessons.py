"""The lessons to learn during a batch, and the labels of a replay that are not due."""

from bisect import bisect_right, insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State
from koil._events.timetable import Part
from koil._matrices import Matrix, csr, stack

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Sides = NDArray[np.uint8]
Ids = NDArray[np.object_] | Integers
Selection = slice | Integers | Flags

NO_ENTRY = -1


@dataclass(frozen=True)
class ByColumn:
    """Arrays with a row for each of the same things."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Selection) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(stack, columns))


@dataclass(frozen=True)
class Labelled(ByColumn):
    """Labels, and what names their events: an entry in the ledger, or else an ID."""

    rows: Integers
    times: Floats
    y: Sides
    weights: Floats
    entries: Integers
    ids: Ids


@dataclass(frozen=True)
class Scored(ByColumn):
    """Events as they were on arrival."""

    scores: Floats
    alerts: Flags
    traces: Matrix


@dataclass(frozen=True)
class Agenda:
    """Lessons in the order of their learning, each after `n_scored` rows of a batch.

    Attributes
    ----------
    labels : Labelled
        A negative weight takes a lesson back.
    parts : ndarray
        Each lesson's `Part`.
    earlier : Scored or None
        A row for each lesson whose event came before the batch, in the same order.
    """

    labels: Labelled
    n_scored: Integers
    parts: Sides
    earlier: Scored | None

    @classmethod
    def whole(
        cls, labels: Labelled, n_scored: Integers, earlier: Scored | None
    ) -> Self:
        return cls(
            labels, n_scored, np.full(len(labels), Part.WHOLE, np.uint8), earlier
        )

    @classmethod
    def merge(cls, agendas: Sequence[Self], first_row: int) -> Self:
        """Between the same two rows, the lessons of an earlier agenda come first."""
        agendas = [agenda for agenda in agendas if len(agenda.labels)] or agendas[:1]
        if len(agendas) == 1:
            return agendas[0]
        earlier = [agenda.earlier for agenda in agendas if agenda.earlier is not None]
        joined = cls(
            Labelled.join([agenda.labels for agenda in agendas]),
            np.concatenate([agenda.n_scored for agenda in agendas]),
            np.concatenate([agenda.parts for agenda in agendas]),
            Scored.join(earlier) if earlier else None,
        )
        return joined.select(np.argsort(joined.n_scored, kind="stable"), first_row)

    def places(self, first_row: int) -> Integers:
        """Each lesson's event, counted through `earlier` and then the batch's rows."""
        rows = self.labels.rows - first_row
        if self.earlier is None:
            return rows
        return np.where(rows < 0, np.cumsum(rows < 0) - 1, len(self.earlier) + rows)

    def is_prompt(self, n_rows: int) -> bool:
        """Whether each of a batch's rows is learned at once, and nothing else is."""
        return (
            len(self.labels) == n_rows
            and np.array_equal(self.n_scored, np.arange(1, n_rows + 1))
            and np.array_equal(
                self.labels.rows - self.labels.rows[:1], self.n_scored - 1
            )
            and bool(
                (self.parts == Part.WHOLE).all() and (self.labels.weights > 0).all()
            )
        )

    def select(self, lessons: Integers | Flags, first_row: int) -> Self:
        is_earlier, earlier = self.labels.rows < first_row, self.earlier
        if earlier is not None:
            earlier = earlier[(np.cumsum(is_earlier) - 1)[lessons][is_earlier[lessons]]]
        labels = self.labels[lessons]
        return type(self)(labels, self.n_scored[lessons], self.parts[lessons], earlier)


@dataclass(frozen=True)
class Delayed:
    """Rows of a replay, in order of `due`."""

    due: Floats
    labels: Labelled
    events: Scored

    def __getitem__(self, rows: Selection) -> Self:
        return type(self)(self.due[rows], self.labels[rows], self.events[rows])

    def with_traces(self, change: Callable[[Matrix], Matrix]) -> Self:
        events = replace(self.events, traces=change(self.events.traces))
        return replace(self, events=events)

    def n_due(self, horizon: float) -> int:
        return int(np.searchsorted(self.due, horizon, side="right"))

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        if len(blocks) == 1:
            return blocks[0]
        joined = cls(
            np.concatenate([block.due for block in blocks]),
            Labelled.join([block.labels for block in blocks]),
            Scored.join([block.events for block in blocks]),
        )
        return joined[np.lexsort([joined.labels.rows, joined.due])]


class Backlog:
    """The rows of a replay whose labels are known, but may not be learned yet.

    A label is learned before the first row whose tick, be that its number or its time,
    has reached the label's `due`. Rows are held in blocks, so that a batch costs no
    more for a long wait.
    """

    def __init__(self) -> None:
        self.blocks: list[Delayed] = []

    def __len__(self) -> int:
        return sum(len(block.due) for block in self.blocks)

    @property
    def n_unentered(self) -> int:
        """The rows that the ledger does not count, since they have no ID."""
        return sum(int((block.labels.entries < 0).sum()) for block in self.blocks)

    def is_due(self, horizon: float) -> bool:
        return bool(self.blocks) and self.blocks[0].due[0] <= horizon

    def take_due(
        self, ticks: Floats, horizon: float, due: Floats, labels: Labelled
    ) -> Agenda:
        """The lessons during a batch with these ticks, whose own `labels` are `due`."""
        n_touched = bisect_right(self.blocks, horizon, key=_first_due)
        touched, self.blocks = self.blocks[:n_touched], self.blocks[n_touched:]
        if not (is_due := due <= horizon).all():
            due, labels = due[is_due], labels[is_due]
        if not touched:
            return Agenda.whole(labels, np.searchsorted(ticks, due), None)
        for block in touched:
            self.keep(block[block.n_due(horizon) :])
        earlier = Delayed.join([block[: block.n_due(horizon)] for block in touched])
        due = np.concatenate([earlier.due, due])
        order = np.argsort(due, kind="stable")
        labels = Labelled.join([earlier.labels, labels])[order]
        return Agenda.whole(labels, np.searchsorted(ticks, due[order]), earlier.events)

    def take_all_due(self, horizon: float) -> Agenda:
        nothing = self.blocks[0][:0]
        return self.take_due(nothing.due, horizon, nothing.due, nothing.labels)

    def keep(self, block: Delayed) -> None:
        if len(block.due):
            insort(self.blocks, block, key=_first_due)

    def edit(self, change: Callable[[Delayed], Delayed]) -> None:
        blocks, self.blocks = self.blocks, []
        for block in blocks:
            self.keep(change(block))

    def get_state(self) -> State | None:
        if not self.blocks:
            return None
        block = Delayed.join(self.blocks)
        return {"due": block.due, **vars(block.labels), **vars(block.events)}

    def set_state(self, state: State | None) -> None:
        if state is not None:
            labels, events = (
                [state[field.name] for field in fields(kind)]
                for kind in (Labelled, Scored)
            )
            if {part.shape[0] for part in labels + events} != {len(state["due"])}:
                raise ValueError("The delayed rows are not all there.")
            self.keep(Delayed(state["due"], Labelled(*labels), Scored(*events)))


def pack_sparse(X: Matrix) -> list[Floats]:
    """Each row of a CSR matrix as the ledger keeps it: a count, then pairs."""
    pairs = np.column_stack([X.indices, X.data]).ravel()
    return [np.append(b - a, pairs[2 * a : 2 * b]) for a, b in pairwise(X.indptr)]


def unpack_sparse(packed: Floats, width: int) -> Matrix:
    """Undo `pack_sparse`, for rows that are padded to one length."""
    counts = packed[:, 0].astype(np.int64)
    is_used = np.arange(packed.shape[1] // 2) < counts[:, None]
    indices, data = packed[:, 1::2][is_used], packed[:, 2::2][is_used]
    parts = data, indices.astype(np.int64), np.append(0, np.cumsum(counts))
    matrix = csr(parts, shape=(len(packed), width))
    matrix.check_format()
    return matrix


def _first_due(block: Delayed) -> float:
    return float(block.due[0])
