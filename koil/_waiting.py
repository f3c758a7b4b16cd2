"""Rows that have been scored, and wait for their labels."""

from bisect import bisect_right, insort
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from koil._matrices import stack, take

Item = TypeVar("Item")
Columns = dict[str, Any]  # of one length; "due" is among them


class Waiting(OrderedDict[Hashable, Item]):
    """Items by ID, oldest first, of which no more than `limit` should stay."""

    def __init__(self, limit: int | None = None) -> None:
        super().__init__()
        self.limit = limit

    def oldest(self) -> Item:
        return self[next(iter(self))]

    def is_overfull(self) -> bool:
        return self.limit is not None and len(self) > self.limit

    def trim(self) -> int:
        """Drop the oldest items until the rest are within the limit; say how many."""
        n_over = 0 if self.limit is None else max(len(self) - self.limit, 0)
        for _ in range(n_over):
            self.popitem(last=False)
        return n_over


class Timetable(NamedTuple):
    """Which labels to learn during a batch, in order.

    `rows` counts through the `earlier` rows and then the batch's own. `n_scored`
    says how many rows of the batch are scored before each is learned.
    """

    earlier: Columns | None
    rows: NDArray[np.int64]
    n_scored: NDArray[np.int64]

    def with_others(self, other: "Timetable", *, first: bool) -> "Timetable":
        """Add the lessons of another backlog, which has none of the batch's rows.

        Between the same two rows, they come `first` or else last.
        """
        if other.earlier is None:
            return self
        earlier = join([other.earlier, *filter(None, [self.earlier])])
        rows = np.append(other.rows, len(other.rows) + self.rows)
        n_scored = np.append(other.n_scored, self.n_scored)
        is_other = rows < len(other.rows)
        order = np.lexsort([is_other != first, n_scored])
        return Timetable(earlier, rows[order], n_scored[order])


class Backlog:
    """The rows of a replay: their labels are known, but may not be learned yet.

    A label is learned before the first row whose tick, be that its number or its
    time, has reached the label's "due". Rows are held in blocks, each sorted by due,
    so that a batch costs no more for a long wait.
    """

    def __init__(self) -> None:
        self._blocks: list[Columns] = []

    def __len__(self) -> int:
        return sum(len(block["due"]) for block in self._blocks)

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def due_by(self, horizon: float) -> Columns | None:
        """Return the rows that are due by then, in order of "due" and of "row"."""
        blocks = self._blocks[: bisect_right(self._blocks, horizon, key=_first_due)]
        if not blocks:
            return None
        rows = join([select(block, slice(_n_due(block, horizon))) for block in blocks])
        if len(blocks) == 1:
            return rows
        return select(rows, np.lexsort([rows["row"], rows["due"]]))

    def timetable(
        self, ticks: NDArray[Any], due: NDArray[Any], horizon: float
    ) -> Timetable:
        """Plan a batch with these ticks, whose labels are `due`; change nothing."""
        earlier = self.due_by(horizon)
        if earlier is not None:
            due = np.concatenate([earlier["due"], due])
        rows = np.flatnonzero(due <= horizon)
        rows = rows[np.argsort(due[rows], kind="stable")]
        return Timetable(earlier, rows, np.searchsorted(ticks, due[rows]))

    def advance(self, horizon: float, batch: Columns | None = None) -> None:
        """Forget the rows that are due by then, and keep a copy of the batch's rest."""
        n_touched = bisect_right(self._blocks, horizon, key=_first_due)
        rests = [
            select(block, slice(_n_due(block, horizon), None))
            for block in self._blocks[:n_touched]
        ]
        del self._blocks[:n_touched]
        if batch is not None:
            later = np.flatnonzero(batch["due"] > horizon)
            order = np.argsort(batch["due"][later], kind="stable")
            rests.append(select(batch, later[order]))
        for block in rests:
            if len(block["due"]):
                insort(self._blocks, block, key=_first_due)


def select(columns: Columns, rows: Any) -> Columns:
    return {name: take(column, rows) for name, column in columns.items()}


def join(parts: Sequence[Columns]) -> Columns:
    return {name: stack([part[name] for part in parts]) for name in parts[0]}


def _first_due(block: Columns) -> float:
    return block["due"][0]


def _n_due(block: Columns, horizon: float) -> int:
    return int(np.searchsorted(block["due"], horizon, side="right"))
