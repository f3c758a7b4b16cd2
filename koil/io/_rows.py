"""Rows on their way from a parser to a learner."""

import math
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from koil._features.names import Names
from koil._features.report import Reporter
from koil.io._limits import SAMPLE_BYTES
from koil.io._options import Options

LineNumbers = NDArray[np.int64]


class Chunk(NamedTuple):
    """Parsed cells, and the line of each row."""

    cells: pa.RecordBatch
    lines: LineNumbers

    @classmethod
    def of(cls, columns: Sequence[pa.Array], lines: LineNumbers) -> "Chunk":
        return cls(pa.record_batch(columns, list(map(str, range(len(columns))))), lines)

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


def named_columns(options: Options, model: Expected | None) -> list[str]:
    """Return the columns that a model or the options ask for, but for the label."""
    names = [*options.text, *options.numeric, *options.words, *options.case_names]
    names += filter(None, [options.id_column, options.weight, options.time])
    if isinstance(options.features, list):
        names += options.features
    return [*model.needed, *names] if model else names


def peek(stream: Iterator[Chunk], n_rows: int) -> tuple[Chunk | None, Iterator[Chunk]]:
    """Return the first `n_rows` and the unbroken stream.

    There are fewer if the stream ends, or if they are `is_heavy`, unless `n_rows` is
    `sys.maxsize`. Where the stream's chunks end makes no difference.
    """
    room = math.inf if n_rows == sys.maxsize else SAMPLE_BYTES
    parts, rest = [], []
    for rows in stream:
        if not len(rows.lines):
            continue
        sizes = np.cumsum(_row_bytes(rows.cells[:n_rows]))
        count = min(int(np.searchsorted(sizes, room)) + 1, len(sizes))
        parts.append(rows.part(0, count))
        n_rows, room = n_rows - count, room - sizes[count - 1]
        if not n_rows or room <= 0:
            rest = [rows.part(count, len(rows.lines))] * (count < len(rows.lines))
            break
    if not parts:
        return None, stream
    sample = _concatenate(parts)
    return sample, chain([sample], rest, stream)


def is_heavy(sample: Chunk) -> bool:
    """Whether these rows hold as many bytes as a sample may."""
    return bool(_row_bytes(sample.cells).sum() >= SAMPLE_BYTES)


def _row_bytes(cells: pa.RecordBatch) -> NDArray[np.int64]:
    sizes = np.zeros(len(cells), np.int64)
    for column in cells.columns:
        if pa.types.is_string(column.type):
            offsets = np.frombuffer(column.buffers()[1], np.int32)[column.offset :]
            sizes += np.diff(offsets[: len(column) + 1])
        elif pa.types.is_large_list(column.type):  # The indices or values of LIBSVM.
            sizes += column.type.value_type.byte_width * np.diff(column.offsets)
    return sizes


def _concatenate(parts: list[Chunk]) -> Chunk:
    if len(parts) == 1:
        return parts[0]
    columns = []
    for arrays in zip(*(rows.cells.columns for rows in parts), strict=True):
        try:  # Parts may differ in a column's type.
            kinds = [pa.schema([("", kind)]) for kind in {a.type for a in arrays}]
            kind = pa.unify_schemas(kinds, promote_options="permissive").field(0).type
            columns.append(pa.concat_arrays([array.cast(kind) for array in arrays]))
        except pa.ArrowException:
            columns.append(pa.concat_arrays([_as_text_or_null(a) for a in arrays]))
    cells = pa.record_batch(columns, parts[0].cells.schema.names)
    return Chunk(cells, np.concatenate([rows.lines for rows in parts]))


def _as_text_or_null(cells: pa.Array) -> pa.Array:
    is_nested = pa.types.is_nested(cells.type)
    return pa.nulls(len(cells), pa.string()) if is_nested else cells.cast(pa.string())


def without_bad_rows(
    rows: Chunk, faults: dict[int, str], report: Reporter
) -> Iterator[Chunk]:
    """Skip the lines at fault, or else yield the rows before the first and raise."""
    if faults and not report.skips_bad_rows:
        yield rows.where(rows.lines < min(faults))
    for line in sorted(faults):
        report.bad_row(report.error(faults[line], line))
    yield rows.where(~np.isin(rows.lines, list(faults))) if faults else rows


def as_text(cells: pa.Array) -> pa.Array:
    return cells if pa.types.is_string(cells.type) else cells.cast(pa.string())


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    found = pc.match_substring_regex(cells, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)
