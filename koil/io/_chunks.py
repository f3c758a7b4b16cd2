"""What the parsers are told about a file, and the raw rows that they give back."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from koil._records import (
    DATE_STYLES,
    MAX_INDEX,
    NUMBER_STYLES,
    ColumnTable,
    Names,
    RecordTable,
    Reporter,
    Series,
    Table,
    Texts,
    can_separate,
    concat_series,
)

if TYPE_CHECKING:
    import pyarrow as pa
    from scipy.sparse import csr_matrix

LineNumbers: TypeAlias = NDArray[np.int64]
Selection: TypeAlias = slice | Sequence[int] | NDArray[np.bool_] | NDArray[np.intp]

FORMATS = ("csv", "parquet", "libsvm", "jsonl", "arff", "zeek")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

# The first rows are counted within these bounds, never in blocks, so that what is
# learned from them does not depend on how the input arrives.
SAMPLE_ROWS = 2_000
SAMPLE_CELLS = 2_000_000
SAMPLE_BYTES = 2**24


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a file is written, as far as the user said. `read` documents the fields."""

    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    header: bool | None = None
    escape: str | None = None
    skip_bad_rows: bool = False
    n_features: int | None = None
    index_base: int | None = None

    def __post_init__(self) -> None:
        choices: dict[str, Collection[object]] = {
            "format": FORMATS,
            "decimal": NUMBER_STYLES,
            "dates": DATE_STYLES,
            "index_base": (0, 1),
        }
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                raise ValueError(f"{name} must be one of {allowed}, not {value!r}.")
        check_count("n_features", self.n_features, MAX_INDEX + 1)
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            object.__setattr__(self, "separator", separator)
            if not can_separate(separator):
                raise ValueError(
                    "separator must be one ASCII punctuation mark, 'tab' or 'space', "
                    f"not {separator!r}."
                )
        if self.escape == "backslash":
            object.__setattr__(self, "escape", "\\")
        if self.escape not in (None, "\\") or self.escape == (self.separator or ""):
            raise ValueError(
                "escape must be 'backslash', or that character, and not the separator."
            )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(f"Unknown text encoding {self.encoding!r}.") from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


DIALECT_OPTIONS = tuple(option.name for option in fields(Dialect))


def check_count(name: str, value: int | None, limit: int) -> None:
    if value is not None and not (isinstance(value, Integral) and 1 <= value <= limit):
        raise ValueError(f"{name} must be from 1 to {limit:,}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Expected:
    """The columns that the options, a schema or an earlier part lead one to expect."""

    label: str | None = None
    named: Sequence[str] = ()  # Others that are asked for.
    ignored: Sequence[str] = ()
    only: Sequence[str] | None = None  # If given, no others need be read.
    needed: Sequence[str] = ()  # Those that were learned from.
    order: Sequence[str] = ()  # Every column of the file that was learned from.
    n_columns: int | None = None  # Of a model that takes its columns by their order.
    is_sparse: bool | None = None
    has_numbers: bool = False
    has_header: bool = True
    separator: str | None = None
    is_live: bool = False  # No more rows may be awaited than the first.


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a file, with their cells as the file has them."""

    rows: Table | csr_matrix
    lines: LineNumbers
    labels: Series | None = None
    ids: Series | None = None
    weights: Series | None = None
    columns: Mapping[str, Series] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, Series], lines: LineNumbers) -> Chunk:
        return cls(ColumnTable(dict(columns), len(lines)), lines)

    @classmethod
    def concat(cls, chunks: Sequence[Chunk]) -> Chunk:
        first = chunks[0]
        if len(chunks) == 1:
            return first

        def join(parts: Iterable[Series | None]) -> Series | None:
            present = [part for part in parts if part is not None]
            return concat_series(present) if present else None

        if isinstance(first.rows, Table):
            rows = Table.concat([chunk.table for chunk in chunks])
        else:
            from scipy import sparse

            rows = sparse.vstack([chunk.rows for chunk in chunks], format="csr")
        return cls(
            rows,
            np.concatenate([chunk.lines for chunk in chunks]),
            join(chunk.labels for chunk in chunks),
            join(chunk.ids for chunk in chunks),
            join(chunk.weights for chunk in chunks),
            {n: concat_series([c.columns[n] for c in chunks]) for n in first.columns},
        )

    @property
    def table(self) -> Table:
        assert isinstance(self.rows, Table)
        return self.rows

    @property
    def matrix(self) -> csr_matrix:
        assert not isinstance(self.rows, Table)
        return self.rows

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, selection: Selection) -> Chunk:
        rows = selection if isinstance(selection, slice) else np.asarray(selection)
        return Chunk(
            self.rows[rows],
            self.lines[rows],
            None if self.labels is None else self.labels[rows],
            None if self.ids is None else self.ids[rows],
            None if self.weights is None else self.weights[rows],
            {option: cells[rows] for option, cells in self.columns.items()},
        )

    def row_sizes(self) -> NDArray[np.int64]:
        """Return about how many bytes of text, or of sparse values, each row holds."""
        if not isinstance(self.rows, Table):
            return 12 * np.diff(self.rows.indptr).astype(np.int64)
        if isinstance(self.rows, RecordTable):
            values = (record.values() for record in self.rows.records)
            sizes = (sum(len(v) for v in row if type(v) is str) for row in values)
            return np.fromiter(sizes, np.int64, len(self))
        total = np.zeros(len(self), np.int64)
        for cells in map(self.rows.column, self.rows.names):
            if isinstance(cells, Texts):
                total += cells.stops - cells.starts
        return total


class Parser:
    """The rows of one file, with all of its columns.

    Attributes
    ----------
    header : Names
        It is replaced, not changed, if the columns change within the file.
    declared : collection of str
        The columns that the format declares to be text, and so never magnitudes.
    label : str or None
        The label column, if the file says which it is.
    is_ragged : bool
        Whether each row names its own columns, so that any may come or go.
    late : collection of str
        The columns of the header that the first row lacks.
    """

    header: Names
    has_header: bool = True
    separator: str | None = None
    declared: Collection[str] = ()
    label: str | None = None
    is_ragged: bool = False
    late: Collection[str] = ()

    def __iter__(self) -> Iterator[Chunk]:
        raise NotImplementedError


def peek(chunks: Iterator[Chunk], n_rows: int) -> tuple[Chunk | None, Iterator[Chunk]]:
    """Return the first `n_rows`, or as many as fill a sample, and the whole stream."""
    room = SAMPLE_BYTES
    parts, rest = [], []
    for chunk in chunks:
        sizes = np.cumsum(chunk[:n_rows].row_sizes())
        count = min(int(np.searchsorted(sizes, room)) + 1, len(sizes))
        parts.append(chunk[:count])
        n_rows, room = n_rows - count, room - sizes[count - 1]
        if not n_rows or room <= 0:
            rest = [chunk[count:]] if count < len(chunk) else []
            break
    if not parts:
        return None, chunks
    sample = Chunk.concat(parts)
    return sample, chain([sample], rest, chunks)


def without_bad_rows(
    chunk: Chunk, faults: Mapping[int, str], report: Reporter
) -> Iterator[Chunk]:
    """Skip the lines at fault, or else yield the rows before the first and raise."""
    if faults and not report.skips_bad_rows:
        yield chunk[chunk.lines < min(faults)]
    for line in sorted(faults):
        report.bad_row(report.error(faults[line], line))
    yield chunk[~np.isin(chunk.lines, list(faults))] if faults else chunk


def flat_columns(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Give each field of a struct a column of its own, under a dotted name."""
    import pyarrow as pa

    stored = getattr(cells, "storage", cells)
    if not pa.types.is_struct(stored.type):
        yield name, cells
        return
    for inner, values in zip(stored.type, stored.flatten(), strict=True):
        yield from flat_columns(f"{name}.{inner.name}", values)
