"""Parquet files, some thousands of rows at a time."""

import json
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from itertools import count, islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from koil._records import (
    InputError,
    Names,
    Series,
    Texts,
    as_series,
    check_name,
    check_width,
    printable,
    shown,
)
from koil.io._chunks import Chunk, Expected, Parser, flat_columns
from koil.io._source import Source

MAX_PAGE_BYTES = 2**27  # A page is decompressed whole.
BATCH_BYTES, BATCH_CELLS, BATCH_ROWS = 2**24, 2**20, 2**14

_BLOB_BYTES = 1_000  # Binary cells that are this long on average are no names.
_PAGE_ROWS = 1024  # Writers look at the size of a page only after so many.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_TOO_WIDE = "Integers with more than 64 bits"
_EXTENSION, _ITS_NOTES = b"ARROW:extension:name", b"ARROW:extension:metadata"


class _Stored(NamedTuple):
    """A column, or a field of a struct, with Parquet's numbers for its leaves."""

    name: str
    field: pa.Field
    leaves: list[int]


class ParquetParser(Parser):
    """Cells keep their stored types. Lists and blobs are not read at all."""

    def __init__(self, source: Source, expected: Expected, closing: ExitStack) -> None:
        self._report = source.report
        self._report.unit = "row"
        self._bytes = source.as_seekable(closing)  # Parquet's index is at its end.
        self._n_read = 0
        with self._reporting_damage():
            try:
                self._file = self._open()
            except pa.ArrowNotImplementedError as error:
                if _TOO_WIDE not in str(error) or not find_spec("polars"):
                    raise
                self._bytes = _with_narrow_integers(self._bytes, closing)
                self._file = self._open()
            self._metadata = self._file.metadata
            schema, numbers = self._file.schema_arrow, count()
            stored = [c for field in schema for c in self._flat(field, "", numbers)]
            check_width(len(stored), self._report)
            stored = _without_unnamed_indexes(stored, schema, expected)
            if not stored:
                raise self._report.error("there are no columns.")
            self.header = Names([column.name for column in stored])
            self._columns = self._choose(stored, expected)
        self._leaves = [column.leaves[0] for column in self._columns.values()]

    @property
    def progress(self) -> float:
        return self._n_read / max(int(self._metadata.num_rows), 1)

    def __iter__(self) -> Iterator[Chunk]:
        if not self._leaves:
            raise self._report.error("no column holds numbers, times or text.")
        with self._reporting_damage():
            self._check_footer()
            groups = range(self._metadata.num_row_groups)
            row_bytes = max(map(self._bytes_a_row, groups), default=0)
            size = min(BATCH_CELLS // len(self._leaves), BATCH_BYTES // (row_bytes + 1))
            for batch in self._file.reader.iter_batches(
                np.clip(size, 1, BATCH_ROWS), groups, self._leaves, use_threads=False
            ):
                read = (cells for top in batch for _, cells in flat_columns("", top))
                pairs = zip(self._columns.items(), read, strict=True)
                columns = {name: self._series(c, cells) for (name, c), cells in pairs}
                lines = self._n_read + 1 + np.arange(len(batch), dtype=np.int64)
                self._n_read += len(batch)
                yield Chunk.of(columns, lines)
        if self._n_read != self._metadata.num_rows:
            raise self._damaged(
                f"{self._n_read:,} rows were found, of {self._metadata.num_rows:,}"
            )

    def _open(self, dictionary: int | None = None) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._bytes,
            metadata=None if dictionary is None else self._metadata,
            read_dictionary=None if dictionary is None else [dictionary],
            buffer_size=2**16,  # Or else pyarrow holds a whole row group at a time.
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # Nanoseconds end in the year 2262.
            page_checksum_verification=True,
        )

    def _flat(
        self, field: pa.Field, prefix: str, numbers: Iterator[int]
    ) -> Iterator[_Stored]:
        name, kind = prefix + field.name, _storage(field.type)
        check_name(name, self._report)
        if pa.types.is_struct(kind):
            for inner in kind:
                yield from self._flat(inner, f"{name}.", numbers)
        else:
            yield _Stored(name, field, list(islice(numbers, _count_leaves(kind))))

    def _choose(self, stored: list[_Stored], expected: Expected) -> dict[str, _Stored]:
        """Return the columns to read."""
        locate = self.header.locate
        asked = {
            *map(locate, [*expected.needed, *expected.named, expected.label or ""])
        }
        wanted = set(range(len(stored))) - set(map(locate, expected.ignored)) | asked
        if expected.only is not None:
            wanted = asked | set(map(locate, expected.only))
        chosen = {}
        for place, (name, column) in enumerate(
            zip(self.header.names, stored, strict=True)
        ):
            if place not in wanted:
                continue
            held = self._unreadable(column, is_asked=place in asked)
            if not held:
                chosen[name] = column
            elif place in asked:
                raise self._report.error(
                    f"column {shown(name)} holds {held}.", field=name
                )
            elif not expected.needed:
                self._report.warn(
                    f"column {shown(name)} holds {held}, and is left out."
                )
        return chosen

    def _unreadable(self, column: _Stored, *, is_asked: bool) -> str:
        """Say what a column holds, if that is no single value."""
        kind = _storage(column.field.type)
        if pa.types.is_nested(kind):
            return printable(str(kind))[:60]
        (leaf,) = column.leaves
        stored = self._file.schema.column(leaf)
        if stored.logical_type.type == "INTERVAL":
            return "intervals of months and days"
        if "binary" not in str(kind) or is_asked or not self._metadata.num_rows:
            return ""
        self._check_readable(0, [leaf])
        first = self._metadata.row_group(0).column(leaf)
        is_long = first.total_uncompressed_size > _BLOB_BYTES * (first.num_values + 1)
        return "long binary values" if is_long else ""

    def _series(self, column: _Stored, cells: pa.Array) -> Series:
        notes = column.field.metadata or {}
        if getattr(cells.type, "extension_name", "") == "pandas.period":
            return as_series(cells)
        cells = getattr(cells, "storage", cells)
        if notes.get(_EXTENSION) == b"pandas.period":
            return self._periods(
                column.name, cells, json.loads(notes[_ITS_NOTES])["freq"]
            )
        if pa.types.is_time(cells.type):
            return _times_of_day(cells)
        cells.validate(full=True)
        if self._file.schema.column(column.leaves[0]).logical_type.type == "UUID":
            raws = cells.to_pylist()
            return as_series([raw and str(uuid.UUID(bytes=raw)) for raw in raws])
        return as_series(cells)

    def _periods(self, name: str, ordinals: pa.Array, frequency: str) -> Series:
        try:
            import pandas as pd
        except ImportError:
            raise self._report.error(
                f"column {shown(name)} holds pandas' periods. Install pandas, save "
                "them as dates, or name the column with `ignore=`.",
                field=name,
            ) from None
        return as_series(pd.Series(pd.PeriodDtype(frequency).__from_arrow__(ordinals)))

    def _check_readable(self, group: int, leaves: list[int]) -> None:
        # Damage that a read of no rows raises would make `group.column` abort.
        next(self._file.reader.iter_batches(0, [group], leaves), None)

    def _check_footer(self) -> None:
        """It has no checksum, but says most things twice."""
        n_rows = end = 0
        spans = []
        for index in range(self._metadata.num_row_groups):
            self._check_readable(index, self._leaves)
            group = self._metadata.row_group(index)
            n_rows += group.num_rows
            for leaf in self._leaves if group.num_rows else []:
                chunk = group.column(leaf)
                if chunk.num_values != group.num_rows:
                    raise self._damaged("its columns differ in length")
                if chunk.physical_type != self._file.schema.column(leaf).physical_type:
                    raise self._damaged("a column has two types")
                offsets = [chunk.dictionary_page_offset, chunk.data_page_offset]
                start = min(filter(None, offsets), default=0)
                spans.append((start, start + chunk.total_compressed_size))
        if n_rows != self._metadata.num_rows:
            raise self._damaged("its counts of rows disagree")
        for start, stop in sorted(spans):
            if start < end:
                raise self._damaged("its columns overlap")
            end = stop

    def _bytes_a_row(self, index: int) -> int:
        """Estimate from above what a row of this group holds, once it is decoded."""
        group, total = self._metadata.row_group(index), 0
        for leaf in self._leaves if group.num_rows else []:
            chunk = group.column(leaf)
            size = chunk.total_uncompressed_size
            if size > MAX_PAGE_BYTES and (
                size * _PAGE_ROWS > MAX_PAGE_BYTES * group.num_rows
                or size > 200 * chunk.total_compressed_size
            ):
                raise self._report.error(
                    f"the cells of column {shown(chunk.path_in_schema)} are so long "
                    f"that a page may pass the limit of {MAX_PAGE_BYTES:,} bytes. Name "
                    "it with `ignore=`, or save the file in smaller row groups."
                )
            total += size // group.num_rows
            # In these two encodings, a cell that repeats takes next to no room.
            if chunk.physical_type != "BYTE_ARRAY":
                continue
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                total += min(size, 2**17)
            elif any("DICTIONARY" in encoding for encoding in chunk.encodings):
                is_small = size * group.num_rows < BATCH_BYTES // len(self._leaves)
                total += 0 if is_small else self._longest_entry(index, leaf)
        return total

    def _longest_entry(self, group: int, leaf: int) -> int:
        reader = self._open(dictionary=leaf).reader
        for batch in islice(
            reader.iter_batches(1, [group], [leaf], use_threads=False), 1
        ):
            ((_, cells),) = flat_columns("", batch[0])
            if pa.types.is_dictionary(cells.type) and len(entries := cells.dictionary):
                code = "i8" if "large" in str(entries.type) else "i4"
                offsets = np.frombuffer(entries.buffers()[1], code, len(entries) + 1)
                return int(np.diff(offsets).max())
        return 0

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except pa.ArrowNotImplementedError as error:
            reason = f"pyarrow cannot read this Parquet file ({printable(str(error))})."
            if _TOO_WIDE in reason:
                reason = (
                    "a column holds 128-bit integers, which only polars can read. "
                    "Install or upgrade it, or save the column as a String."
                )
            raise self._report.error(reason) from error
        except (pa.ArrowException, OSError, RecursionError, ValueError) as error:
            raise self._damaged(printable(str(error).strip())) from error

    def _damaged(self, reason: str) -> InputError:
        return self._report.error(
            f"the Parquet data is cut short or damaged ({reason})."
        )


def _without_unnamed_indexes(
    stored: list[_Stored], schema: pa.Schema, expected: Expected
) -> list[_Stored]:
    """Leave out where pandas or Dask stored an index that has no name."""
    indexes = set(filter(_UNNAMED_INDEX.fullmatch, schema.names))
    with suppress(KeyError, TypeError, ValueError):
        notes = schema.pandas_metadata
        indexes |= {
            column["field_name"]
            for column in notes["columns"]
            if column["name"] is None and column["field_name"] in notes["index_columns"]
        }
    # Models that learned pandas' index know it as a column with no name.
    named = [
        c._replace(name="") if c.name == "__index_level_0__" else c for c in stored
    ]
    header = Names([column.name for column in named])
    asked = set(map(header.find, [*expected.needed, *expected.named]))
    return [
        c for p, c in enumerate(named) if stored[p].name not in indexes or p in asked
    ]


def _with_narrow_integers(file: IO[bytes], closing: ExitStack) -> IO[bytes]:
    """Have polars spell out its 128-bit integers, whose layout is its own."""
    import polars as pl

    copy = closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        file.seek(0)
        rows = pl.scan_parquet(file)
        kinds = rows.collect_schema().items()
        wide = [name for name, kind in kinds if str(kind) in ("Int128", "UInt128")]
        rows.cast(dict.fromkeys(wide, pl.String)).sink_parquet(copy)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise pa.ArrowNotImplementedError(_TOO_WIDE) from error
    return copy


def _storage(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)


def _count_leaves(kind: pa.DataType) -> int:
    inner = (_storage(kind.field(place).type) for place in range(kind.num_fields))
    return sum(map(_count_leaves, inner)) or 1


def _times_of_day(cells: pa.Array) -> Texts:
    """Spell them out, as Arrow and Python have no 24:00:00, which databases do."""
    whole = pa.int32() if cells.type.bit_width == 32 else pa.int64()
    ticks = np.asarray(as_series(cells.view(whole)))
    a_second = np.timedelta64(1, "s") // np.timedelta64(1, cells.type.unit)
    is_known = ~np.isnan(ticks)
    seconds = np.where(is_known, ticks, 0) // a_second
    if ((seconds < 0) | (seconds > 86_400)).any():
        raise ValueError("a time of day is outside the day")
    codes = np.full((len(cells), 8), ord(":"), np.uint8)
    for start, part in enumerate([seconds // 3600, seconds // 60 % 60, seconds % 60]):
        codes[:, 3 * start], codes[:, 3 * start + 1] = np.add(
            np.divmod(part, 10), ord("0")
        )
    starts = 8 * np.arange(len(cells), dtype=np.int64)
    return Texts(codes.tobytes(), starts, starts + 8 * is_known)
