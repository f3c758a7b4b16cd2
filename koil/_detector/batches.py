"""Skipping, gathering and shuffling a reader's labelled batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from koil._detector.warm_up import MOST_CELLS, n_cells
from koil._waiting import Columns, join, select
from koil.io import Batch

Batches = Iterator[
    Columns
]  # each with "X", "y" and "line", and maybe "weight" and "id"

_SHUFFLED_BATCH_ROWS = 4096


def as_columns(batch: Batch) -> Columns:
    ids = None if batch.ids is None else np.array(batch.ids, dtype=object)
    columns: dict[str, Any] = {"X": batch.X, "y": batch.y, "line": batch.lines}
    columns |= {"weight": batch.weights, "id": ids}
    return {name: column for name, column in columns.items() if column is not None}


def skip(batches: Batches, n_rows: int) -> Batches:
    """Leave out the first `n_rows` rows."""
    for batch in batches:
        if n_rows < len(batch["y"]):
            yield select(batch, slice(n_rows, None)) if n_rows else batch
        n_rows = max(n_rows - len(batch["y"]), 0)


def gather_first(batches: Batches, n_rows: int) -> Batches:
    """Make the first batch at least so long, if memory allows."""
    first: list[Columns] = []
    size = 0
    while n_rows > 0 and size <= MOST_CELLS and (batch := next(batches, None)):
        first.append(batch)
        n_rows, size = n_rows - len(batch["y"]), size + n_cells(batch["X"])
    if first:
        yield first.pop() if len(first) == 1 else join(first)
    del first
    yield from batches


def shuffle(batches: Batches, seed: int) -> Batches:
    """Read all the rows into memory, and yield them in random order."""
    parts = list(batches)
    if not parts:
        return
    whole = join(parts)
    del parts
    order = np.random.default_rng(seed).permutation(len(whole["y"]))
    for start in range(0, len(order), _SHUFFLED_BATCH_ROWS):
        yield select(whole, order[start : start + _SHUFFLED_BATCH_ROWS])
