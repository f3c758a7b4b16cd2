"""A stream's first rows, and the steps that were taken with them."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np

from koil._core.state import State
from koil._detector.stream import (
    ArrivingLabels,
    Finished,
    Observed,
    Step,
    Taught,
    Withdrawn,
    as_objects,
    n_rows_of,
)
from koil._events.lessons import Flags
from koil._events.spans import Span
from koil._matrices import Matrix, is_sparse, stack
from koil._records import Table

SAMPLE_ROWS = 2000
MILESTONES = (1, 4, 16, 64, 256, 1024, SAMPLE_ROWS)  # the rows that renew the model
_BYTES_A_CELL, _MOST_BYTES = 8, 2**25  # very wide or long rows end it sooner
_MOST_STEPS = 100_000  # and so do labels without end


@dataclass
class WarmUp:
    """Holds `records` while the columns' kinds are open, and else encoded `blocks`."""

    is_schema_open: bool = True
    records: list[State] = field(default_factory=list)
    blocks: list[Matrix] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    n_rows: int = 0
    n_sampled: int = 0  # the rows that the present model was made from
    size: int = 0  # of the rows, in bytes, roughly

    @property
    def room(self) -> int:
        return SAMPLE_ROWS - self.n_rows

    def until_renewal(self) -> int:
        """How many rows the present model takes before the next is due."""
        return next(n for n in MILESTONES if n > self.n_rows) - self.n_rows - 1

    def log(self, step: Step, rows: Table | Matrix = None, X: Matrix = None) -> bool:
        """Keep a step with its rows, raw and encoded; say if the warm-up goes on."""
        n_rows = n_rows_of(step)
        if n_rows >= self.room or len(self.steps) >= _MOST_STEPS:
            return False
        self.steps.append(step)
        self.n_rows += n_rows
        if n_rows and self.is_schema_open:
            self.records += (records := rows.to_records())
            self.size += sum(map(_size_of, records))
        elif n_rows:
            self.blocks.append(X.copy())
            self.size += _BYTES_A_CELL * (X.nnz if is_sparse(X) else X.size)
        return self.size <= _MOST_BYTES

    def keep_only(self, is_kept: Flags) -> None:
        """Drop some rows, as if they had never come."""
        start, steps, gone = 0, [], set[str]()
        for step in self.steps:
            mask = is_kept[start : (start := start + n_rows_of(step))]
            if isinstance(step, Taught | Observed):
                gone.update(() if step.ids is None else map(str, step.ids[~mask]))
                step = step.part(mask)
            if isinstance(step, Observed):
                stays = np.array([str(id) not in gone for id in step.labels.ids], bool)
                step = Observed(step.ids, step.labels[stays])
            steps.append(step)
        self.records = list(compress(self.records, is_kept))
        self.blocks = [stack(self.blocks)[is_kept]] if self.blocks else []
        self.steps, self.n_rows = steps, int(is_kept.sum())

    def get_state(self) -> State:
        return {
            "is_schema_open": self.is_schema_open,
            "records": self.records,
            "X": stack(self.blocks) if self.blocks else None,
            "steps": list(map(_pack, self.steps)),
            "n_sampled": self.n_sampled,
            "size": self.size,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        blocks = [] if state["X"] is None else [state["X"]]
        steps = [_unpack(*step) for step in state["steps"]]
        n_rows, records = sum(map(n_rows_of, steps)), list(state["records"])
        if not (blocks[0].shape[0] if blocks else len(records)) == n_rows < SAMPLE_ROWS:
            raise ValueError("The first rows are not all there.")
        is_open, n_sampled = bool(state["is_schema_open"]), int(state["n_sampled"])
        return cls(
            is_open, records, blocks, steps, n_rows, n_sampled, int(state["size"])
        )


def _size_of(record: State) -> int:
    n_letters = sum(len(value) for value in record.values() if type(value) is str)
    return n_letters + _BYTES_A_CELL * len(record)


def _pack(step: Step) -> list[object]:
    match step:
        case Taught(y, weights, ids, delay):
            return [
                "taught",
                y,
                weights,
                None if ids is None else ids.tolist(),
                [*delay],
            ]
        case Observed(ids, labels):
            columns = (column.tolist() for column in vars(labels).values())
            return ["observed", ids.tolist(), *columns]
        case Withdrawn():
            return ["withdrawn", *step]
    return ["finished"]


def _unpack(kind: str, *parts: Matrix) -> Step:
    match kind, parts:
        case "taught", (y, weights, ids, delay):
            return Taught(
                y, weights, None if ids is None else as_objects(ids), Span(*delay)
            )
        case "observed", (ids, n_scored, labelled, y, at):
            n_scored, y = np.array(n_scored, np.int64), np.array(y, np.int64)
            labels = ArrivingLabels(
                n_scored, as_objects(labelled), y, np.array(at, float)
            )
            return Observed(as_objects(ids), labels)
        case "withdrawn", _:
            return Withdrawn(*parts)
    return Finished()
