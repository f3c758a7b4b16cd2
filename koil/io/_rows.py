"""Rows on their way from a parser to a learner."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from koil.io._names import Names
from koil.io._report import InputError

LineNumbers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a file, as numbers.

    Attributes
    ----------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
        float64, with NaN for a missing number. Sparse for LIBSVM files.
    y : ndarray of shape (n_rows,) or None
        1 for the positive label and 0 for the negative. Under a frozen schema it is
        -1 where a row has neither, and None if the file has no label column.
    lines : ndarray of shape (n_rows,)
        The line on which each row starts (in Parquet, its number), counted from 1.
    ids : list of str or None
        The text of the ID column, if one was asked for.
    """

    X: NDArray[np.float64] | sparse.csr_matrix
    y: NDArray[np.int8] | None
    lines: LineNumbers
    ids: list[str] | None = None


class Chunk(NamedTuple):
    """Parsed cells, and the line of each row."""

    cells: pa.RecordBatch
    lines: LineNumbers

    def part(self, start: int, stop: int) -> "Chunk":
        return Chunk(self.cells[start:stop], self.lines[start:stop])

    def where(self, keep: NDArray[np.bool_]) -> "Chunk":
        return self if keep.all() else Chunk(self.cells.filter(keep), self.lines[keep])


class Table(Protocol):
    """What the parsers of named columns have in common.

    Attributes
    ----------
    header : Names
    declared : collection of int
        The places of the columns whose type the format declares, so that text there
        is never a magnitude. Text in any other column may spell anything.
    label : str or None
        The label column, if the file says which it is.
    """

    header: Names
    has_header: bool
    separator: str | None
    declared: Collection[int]
    label: str | None

    def __iter__(self) -> Iterator[Chunk]: ...


class Expected(NamedTuple):
    """What a model knows of the file that it was trained on."""

    is_sparse: bool = False
    needed: Sequence[str] = ()  # The columns that it reads, but for the label.
    names: Sequence[str] = ()  # Every column of that file, in order.
    label: str | None = None
    has_numbers: bool = False
    has_header: bool = True
    separator: str | None = None


def peek(stream: Iterator[Chunk], n_rows: int) -> tuple[Chunk | None, Iterator[Chunk]]:
    """Return exactly the first `n_rows` (or all, if fewer) and the unbroken stream."""
    parts, n_held = [], 0
    for rows in stream:
        parts.append(rows)
        n_held += len(rows.lines)
        if n_held >= n_rows:
            break
    if not n_held:
        return None, stream
    table = pa.Table.from_batches([rows.cells for rows in parts]).combine_chunks()
    held = Chunk(table.to_batches()[0], np.concatenate([rows.lines for rows in parts]))
    return held.part(0, n_rows), chain([held], stream)


def encode_until_error(
    encode: Callable[[Chunk], Batch], rows: Chunk
) -> Iterator[Batch]:
    """Yield the rows before the first bad one and then raise, wherever blocks end."""
    if not len(rows.lines):
        return
    try:
        batch = encode(rows)
    except InputError as error:
        n_before = int(np.searchsorted(rows.lines, error.line or 0))
        yield from encode_until_error(encode, rows.part(0, n_before))
        raise
    if len(batch.lines):
        yield batch


def as_text(cells: pa.Array) -> pa.Array:
    return cells if pa.types.is_string(cells.type) else cells.cast(pa.string())


def distinct(cells: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct texts in order of appearance, and each cell's place there."""
    encoded = pc.dictionary_encode(as_text(cells), null_encoding="encode")
    texts = [text or "" for text in encoded.dictionary.to_pylist()]
    return texts, encoded.indices.to_numpy()


def first_line(lines: LineNumbers, places: NDArray[np.int32], place: int) -> int:
    """Return the line on which one of the `distinct` texts first appears."""
    return int(lines[np.argmax(places == place)])


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    found = pc.match_substring_regex(cells, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)
