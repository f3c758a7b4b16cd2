"""Skipping, sampling and shuffling a reader's labelled batches."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from koil.io import Batch

Batches = Iterator[Batch]

_SHUFFLED_BATCH_ROWS = 4096


def skip(batches: Batches, n_rows: int) -> Batches:
    """Leave out the first `n_rows` rows."""
    for batch in batches:
        if n_rows < len(batch.lines):
            yield _take(batch, slice(n_rows, None)) if n_rows else batch
        n_rows = max(n_rows - len(batch.lines), 0)


def peek(batches: Batches, n_rows: int) -> tuple[Batch | None, Batches]:
    """Return the first `n_rows` rows, if there are any, and all the batches again."""
    first = []
    n_held = 0
    while n_held < n_rows and (batch := next(batches, None)) is not None:
        first.append(batch)
        n_held += len(batch.lines)
    return _take(_join(first), slice(n_rows)) if first else None, chain(first, batches)


def shuffle(batches: Batches, seed: int) -> Batches:
    """Read all the rows into memory, and yield them in random order."""
    parts = list(batches)
    if not parts:
        return
    whole = _join(parts)
    del parts
    order = np.random.default_rng(seed).permutation(len(whole.lines))
    for start in range(0, len(order), _SHUFFLED_BATCH_ROWS):
        yield _take(whole, order[start : start + _SHUFFLED_BATCH_ROWS])


def labels(batch: Batch) -> Any:
    """Return the labels, on which a reader that is not frozen insists."""
    assert batch.y is not None
    return batch.y


def _take(batch: Batch, rows: Any) -> Batch:
    return Batch(batch.X[rows], labels(batch)[rows], batch.lines[rows], None)


def _join(parts: list[Batch]) -> Batch:
    blocks = [part.X for part in parts]
    return Batch(
        sparse.vstack(blocks, "csr")
        if sparse.issparse(blocks[0])
        else np.vstack(blocks),
        np.concatenate([labels(part) for part in parts]),
        np.concatenate([part.lines for part in parts]),
        None,
    )
