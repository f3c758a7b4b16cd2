"""Rows with named fields, held by column or by record, and where they came from."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from koil._records.arrow import text_chunks
from koil._records.cells import EXACT, Plain, plain, spell_moments, text_of
from koil._records.limits import MAX_COLUMNS, MAX_DEPTH, MAX_NAME, MAX_RECORD
from koil._records.names import check_name, check_width, name_of
from koil._records.report import InputError, Reporter, listed, shown
from koil._records.scanner import Scanner, decode_texts, is_plain_record

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw
    import pyarrow as pa

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Selection: TypeAlias = slice | NDArray[np.integer] | NDArray[np.bool_]
Record: TypeAlias = dict[str, Plain]
Foreign: TypeAlias = Any  # Another library's frame, column or record.


# Columns


@dataclass(frozen=True)
class Texts:
    """UTF-8 cut into cells. An empty one is missing."""

    data: bytes
    starts: Integers
    stops: Integers

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Selection) -> "Texts":
        return Texts(self.data, self.starts[rows], self.stops[rows])

    def tolist(self) -> list[str | None]:
        return decode_texts(self.data, self.starts, self.stops)


# An array holds float64, int64, datetime64 or objects.
Series: TypeAlias = Texts | NDArray[Any]


def as_series(values: Foreign) -> Series:
    """Take a sequence, an array, or a column of any library of frames."""
    if isinstance(values, Texts):
        return values
    if isinstance(values, list | tuple | range):
        return np.fromiter(values, object, len(values))
    if isinstance(getattr(values, "dtype", None), np.dtype):
        return _from_numpy(values)
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(values, arrow.Array | arrow.ChunkedArray):
        return _from_arrow(values)
    if (texts := _from_arrow_text(values)) is not None:
        return texts
    import narwhals.stable.v2 as nw

    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_narwhals(series)
    return _from_numpy(np.asarray(values, object))


def _from_numpy(values: Foreign) -> Series:
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"Expected one value a row, got shape {array.shape}.")
    if hasattr(type(values), "filled") and np.ma.is_masked(values):
        return as_series(values.tolist())
    kind = array.dtype.kind
    if kind == "f":
        return array.astype(np.float64, copy=False)
    if kind == "i" or (kind == "u" and array.max(initial=0) < 2**63):
        return array.astype(np.int64, copy=False)
    if kind == "m":
        return _from_numpy(array / np.timedelta64(1, "s"))
    return array if kind in "MO" else array.astype(object)


def _from_arrow(values: "pa.Array | pa.ChunkedArray") -> Series:
    """Read Arrow's buffers directly, as its own conversions import pandas."""
    import pyarrow as pa

    kind, types = values.type, pa.types
    if isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    if (texts := _from_arrow_text(values)) is not None:
        return texts
    if types.is_dictionary(kind):
        return _from_arrow(values.cast(kind.value_type))
    if types.is_decimal(kind) and kind.scale == 0:
        return _from_arrow(values.cast(pa.string()))  # Every digit counts.
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return as_series(values.to_pandas())
    if types.is_timestamp(kind) or types.is_duration(kind):
        code = f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]"
    elif types.is_floating(kind) or types.is_integer(kind):
        letter = "u" if types.is_unsigned_integer(kind) else "i"
        code = f"{'f' if types.is_floating(kind) else letter}{kind.bit_width // 8}"
    elif types.is_date(kind):
        code = "i4" if types.is_date32(kind) else "M8[ms]"
    elif types.is_boolean(kind):
        code = "?"
    else:
        return as_series(values.to_pylist())
    if not len(values):
        return np.empty(0)
    array = (
        values.chunk(0) if values.num_chunks == 1 else pa.concat_arrays(values.chunks)
    )
    rows = slice(array.offset, array.offset + len(array))
    validity, data = array.buffers()

    def bits(buffer: "pa.Buffer") -> NDArray[np.bool_]:
        packed = np.frombuffer(buffer, np.uint8, -(-rows.stop // 8))
        return np.unpackbits(packed, bitorder="little")[rows].view(bool)

    cells = bits(data) if code == "?" else np.frombuffer(data, code, rows.stop)[rows]
    if types.is_date(kind):
        cells = cells.astype("M8[D]")
    series = _from_numpy(cells)
    return _with_gaps(series, ~bits(validity)) if array.null_count else series


def _with_gaps(series: Series, is_missing: NDArray[np.bool_]) -> Series:
    assert not isinstance(series, Texts)
    kind = series.dtype.kind
    if kind == "M":
        return np.where(is_missing, np.array("NaT", series.dtype), series)
    if kind != "O":
        floats = np.where(is_missing, np.nan, series)
        if kind == "f" or not (np.abs(floats) >= EXACT).any():
            return floats
    objects = series.astype(object)
    objects[is_missing] = None
    return objects


def _from_arrow_text(values: Foreign) -> Texts | None:
    try:
        chunks = text_chunks(values.__arrow_c_stream__())
    except Exception:  # pandas needs pyarrow for it, and some types have no stream.
        return None
    return _joined_texts([Texts(*chunk) for chunk in chunks]) if chunks else None


def _joined_texts(parts: Sequence[Texts]) -> Texts:
    if len(parts) == 1:
        return parts[0]
    # Other cells may share a part's bytes, so take only the span that it uses.
    spans = [(int(p.starts.min()), int(p.stops.max())) if p else (0, 0) for p in parts]
    sizes = accumulate((stop - start for start, stop in spans), initial=0)
    shifts = [size - start for size, (start, _) in zip(sizes, spans, strict=False)]
    return Texts(
        b"".join(p.data[a:b] for p, (a, b) in zip(parts, spans, strict=True)),
        np.concatenate([p.starts + n for p, n in zip(parts, shifts, strict=True)]),
        np.concatenate([p.stops + n for p, n in zip(parts, shifts, strict=True)]),
    )


def _from_narwhals(series: "nw.Series[Foreign]") -> Series:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):
        return as_series(series.to_list())
    if dtype.is_integer() and series.null_count():
        values = series.to_numpy()
        if values.dtype == np.float64 and not (np.abs(values) >= EXACT).any():
            return values
    elif (
        dtype.is_integer()
        or dtype.is_float()
        or dtype in (nw.Boolean, nw.Datetime, nw.Date, nw.Duration)
    ):
        return _from_numpy(series.to_numpy())
    return as_series(series.to_list())


def concat_series(parts: Sequence[Series]) -> Series:
    """Join columns of any types."""
    texts = [part for part in parts if isinstance(part, Texts)]
    if len(texts) == len(parts):
        return _joined_texts(texts)
    arrays = [part for part in parts if not isinstance(part, Texts)]
    if not texts and len({array.dtype for array in arrays}) == 1:
        return np.concatenate(arrays)
    return as_series([value for part in parts for value in plain_values(part)])


def plain_values(series: Series) -> list[Plain]:
    if isinstance(series, Texts) or series.dtype == np.int64:
        return list(series.tolist())
    if series.dtype == np.float64:
        return [value if value == value else None for value in series.tolist()]
    if series.dtype.kind == "M":
        return spell_moments(series)
    return [value if type(value) is str else plain(value) for value in series.tolist()]


def are_rounded_to_float32(series: Series) -> bool:
    """Whether its large numbers all fit a float32, which is too much for chance."""
    if isinstance(series, Texts) or series.dtype != np.float64:
        return False
    large = series[(series >= 2**25) & (series < EXACT)]
    if not (large == large.astype(np.float32)).all():
        return False
    # Codes in steps of 1,000 fit too, but for a reason of their own.
    distinct = np.unique(large.astype(np.int64))
    step = np.gcd.reduce(distinct)
    return len(distinct) >= 20 and step <= np.spacing(np.float32(distinct[0]))


def count_texts(series: Series) -> Counter[str]:
    """Count the values as a file would spell them, in order of appearance."""
    if isinstance(series, Texts) or series.dtype.kind not in "if":
        return Counter(
            v if type(v) is str else text_of(v) for v in plain_values(series)
        )
    counts = Counter(plain_values(series))
    return Counter({text_of(value): count for value, count in counts.items()})


def scan(series: Series, scanner: Scanner, out: Floats) -> None:
    """Write each value's cells to its row of `out`, which holds NaN so far."""
    if isinstance(series, Texts):
        scanner.scan_texts(series.data, series.starts, series.stops, out)
    elif series.dtype == np.float64:
        scanner.scan_floats(series, out)
    elif series.dtype == np.int64:
        scanner.scan_integers(series, out)
    elif series.dtype == object:
        scanner.scan_objects(series.tolist(), out)
    else:
        scanner.scan_moments(series, out)


def scanned(series: Series, scanner: Scanner) -> Floats:
    """Return the cells of a scanner that gives one for each value."""
    out = np.full((len(series), 1), np.nan)
    scan(series, scanner, out)
    return out[:, 0]


# Records


def flatten(record: Foreign) -> dict[str, object]:
    """Return a record's values as they are, under dotted names."""
    if is_plain_record(record):
        return dict(record)
    if not hasattr(record, "items") or getattr(record, "ndim", 1) != 1:
        raise TypeError(
            "A record is a dict or a pandas Series, of field names and values, "
            f"not {type(record).__name__}."
        )
    flat: dict[str, object] = {}
    _add_fields(record, "", flat, MAX_DEPTH, 0)
    if sum([len(value) for value in flat.values() if type(value) is str]) > MAX_RECORD:
        raise Reporter().error(
            f"a record is over the limit of {MAX_RECORD:,} characters."
        )
    return flat


def _add_fields(
    record: Foreign, prefix: str, flat: dict[str, object], depth: int, n_keys: int
) -> int:
    """Return `n_keys` with this record's added, those of nested ones too."""
    n_keys += len(record)
    if n_keys > 2 * MAX_COLUMNS or len(flat) + len(record) > MAX_COLUMNS:
        raise Reporter().error(f"a record is over the limit of {MAX_COLUMNS:,} fields.")
    for key, value in record.items():
        name = prefix + (key if type(key) is str else name_of(key))
        if len(name) > MAX_NAME:
            check_name(name, Reporter())
        if type(value) not in (str, float, int) and isinstance(value, Mapping):
            if not depth:
                fault = f"field {shown(name)} is nested over {MAX_DEPTH} levels deep."
                raise Reporter().error(fault, field=name)
            n_keys = _add_fields(value, f"{name}.", flat, depth - 1, n_keys)
        elif name in flat:
            fault = f"more than one field is called {shown(name)}."
            raise Reporter().error(fault, field=name)
        else:
            flat[name] = value
    return n_keys


def as_record(record: Foreign) -> Record:
    """Return a dict or a pandas Series as a flat dict of plain values."""
    return _plain_record(flatten(record))


def _plain_record(flat: Foreign) -> Record:
    if is_plain_record(flat):
        return dict(flat)
    return {n: v if type(v) is str else plain(v) for n, v in flat.items()}


# Tables


@dataclass(frozen=True, eq=False)
class Origin:
    """The file that rows came from. All its tables share one such object.

    Attributes
    ----------
    header : sequence of str
        The file's columns in order. Those that its tables leave out are no features.
    decimal, dates, missing
        The options that the file is read with.
    declared : collection of str
        The columns that the format declares to be names, so never magnitudes.
    unnamed : collection of str
        The columns whose cell in the header is empty.
    """

    report: Reporter
    header: Sequence[str] = ()
    has_header: bool = True
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()
    declared: Collection[str] = ()
    unnamed: Collection[str] = ()


class Table(ABC):
    """What `as_table` returns. Index it by a slice, or an array of rows.

    The rows of a file have an `origin`, and `lines` has the line of each.
    """

    def __init__(self, origin: Origin | None, lines: Integers | None) -> None:
        self.origin, self.lines = origin, lines

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Selection) -> Self: ...

    @abstractmethod
    def column(self, name: str) -> Series:
        """Return a column's values; all are missing if there is no such column."""

    @abstractmethod
    def without(self, names: Collection[str]) -> Self: ...

    @abstractmethod
    def to_records(self) -> list[Record]:
        """Return flat dicts of plain values, which are read just as this table is."""

    @property
    def report(self) -> Reporter:
        return self.origin.report if self.origin else Reporter()

    def line(self, row: int) -> int | None:
        """Return what stands for a row in a message: its line in a file, or itself."""
        if self.origin is None:
            return row
        return None if self.lines is None else int(self.lines[row])

    def after(self, records: list[Record]) -> "Table":
        """Return earlier records and then these rows, all read as from this origin."""
        if not records:
            return self
        return RecordTable([*records, *self.to_records()], self.origin)

    @staticmethod
    def concat(tables: Sequence["Table"]) -> "Table":
        """Join tables of one origin, whose columns and their types may differ."""
        first, lines = tables[0], [t.lines for t in tables if t.lines is not None]
        if len(tables) == 1:
            return first
        joined = np.concatenate(lines) if len(lines) == len(tables) else None
        if not all(isinstance(table, ColumnTable) for table in tables):
            records: list[object] = [r for table in tables for r in table.to_records()]
            return RecordTable(records, first.origin, joined)
        names = dict.fromkeys(name for table in tables for name in table.names)
        columns = {
            n: concat_series([table.column(n) for table in tables]) for n in names
        }
        return ColumnTable(columns, sum(map(len, tables)), first.origin, joined)

    def _lines_of(self, rows: Selection) -> Integers | None:
        return None if self.lines is None else self.lines[rows]


class ColumnTable(Table):
    def __init__(
        self,
        columns: dict[str, Series],
        n_rows: int,
        origin: Origin | None = None,
        lines: Integers | None = None,
    ) -> None:
        super().__init__(origin, lines)
        self.columns = columns
        self._n_rows = n_rows

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: Selection) -> Self:
        columns = {name: series[rows] for name, series in self.columns.items()}
        n_rows = len(np.broadcast_to(0, self._n_rows)[rows])
        return type(self)(columns, n_rows, self.origin, self._lines_of(rows))

    def column(self, name: str) -> Series:
        if name in self.columns:
            return self.columns[name]
        return Texts(b"", *np.zeros((2, self._n_rows), np.int64))

    def without(self, names: Collection[str]) -> Self:
        columns = {n: series for n, series in self.columns.items() if n not in names}
        return type(self)(columns, self._n_rows, self.origin, self.lines)

    def to_records(self) -> list[Record]:
        if not self.columns:
            return [{} for _ in range(len(self))]
        rows = zip(*map(plain_values, self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]


class RecordTable(Table):
    """Never laid out whole by column, since each record may bring new names."""

    def __init__(
        self,
        records: list[Foreign],
        origin: Origin | None = None,
        lines: Integers | None = None,
    ) -> None:
        super().__init__(origin, lines)
        self.records = records

    @cached_property
    def flat_records(self) -> list[dict[str, object]]:
        flat: list[dict[str, object]] = []
        try:
            flat.extend(map(flatten, self.records))
        except InputError as error:
            line = self.line(len(flat)) if len(self) > 1 else None
            raise self.report.placed(error, line) from None
        return flat

    @cached_property
    def name_counts(self) -> Counter[str]:
        return Counter(chain.from_iterable(self.flat_records))

    @property
    def names(self) -> list[str]:
        return list(self.name_counts)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: Selection) -> Self:
        if isinstance(rows, slice):
            records = self.records[rows]
        else:
            records = [self.records[row] for row in np.arange(len(self))[rows]]
        return type(self)(records, self.origin, self._lines_of(rows))

    def column(self, name: str) -> Series:
        return as_series([record.get(name) for record in self.flat_records])

    def without(self, names: Collection[str]) -> Self:
        records = [
            {name: value for name, value in record.items() if name not in names}
            for record in self.flat_records
        ]
        return type(self)(records, self.origin, self.lines)

    def to_records(self) -> list[Record]:
        return list(map(_plain_record, self.flat_records))


def as_table(data: Foreign) -> Table:
    """Take a frame, a list of dicts, or a 2-D array, whose columns are x0, x1, ..."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Iterator) and not hasattr(data, "__arrow_c_stream__"):
        data = list(data)
    if isinstance(data, list | tuple):
        if not data or hasattr(data[0], "items"):
            return RecordTable(list(data))
        return _from_array(np.array(data, object))
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        raise TypeError("Sparse data has no named columns. Give it to a learner.")
    if isinstance(data, Mapping):
        raise TypeError("Expected a frame or a list of dicts, but got one dict.")
    frame = None if isinstance(data, np.ndarray) else _as_frame(data)
    if frame is None:
        return _from_array(np.asanyarray(data))
    columns = [
        pair
        for series in frame.iter_columns()
        for pair in _flat_columns(name_of(series.name), as_series(series.to_native()))
    ]
    _check_names([name for name, _ in columns])
    return ColumnTable(dict(columns), len(frame))


def _as_frame(data: Foreign) -> "nw.DataFrame[Foreign] | None":
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_like_dataframe(data):
        _check_names([name_of(name) for name in data.columns])
    else:
        _check_names(getattr(data, "column_names", ()))
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("A lazy frame must be collected first.")
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(data, "__arrow_c_stream__") and not isinstance(frame, nw.Series):
        return nw.from_arrow(data, backend="pyarrow")
    return None


def _from_array(array: NDArray[Foreign]) -> ColumnTable:
    if array.dtype.names and array.ndim == 1:
        columns = {name: as_series(array[name]) for name in array.dtype.names}
        return ColumnTable(columns, len(array))
    if array.ndim != 2:
        raise ValueError(
            "Expected a frame, a list of dicts or a 2D array, got shape "
            f"{array.shape}. Reshape your data to one row for each event."
        )
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    columns = {f"x{place}": as_series(values) for place, values in enumerate(array.T)}
    return ColumnTable(columns, len(array))


def _flat_columns(name: str, series: Series) -> Iterable[tuple[str, Series]]:
    """Give each field of a column of dicts a column of its own."""
    is_objects = isinstance(series, np.ndarray) and series.dtype == object
    if not is_objects or dict not in set(map(type, series.tolist())):
        return [(name, series)]
    table = RecordTable(
        [{} if plain(v) is None else {name: v} for v in series.tolist()]
    )
    check_width(len(table.names), Reporter())
    return [(inner, table.column(inner)) for inner in table.names]


def _check_names(names: Collection[str]) -> None:
    check_name(max(names, key=len, default=""), Reporter())
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Reporter().error(
            f"more than one column is called {listed(repeated)}. Rename or drop one.",
            field=repeated[0],
        )
