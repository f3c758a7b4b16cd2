"""Parquet files, a few thousand rows at a time."""

import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from koil._features.names import Names, check_width, printable
from koil._features.report import InputError, shown
from koil.io._limits import BATCH_BYTES, BATCH_CELLS, BLOCK_BYTES, MAX_PAGE_BYTES
from koil.io._options import Options
from koil.io._rows import Chunk, Expected, named_columns
from koil.io._source import Source

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_PAGE_ROWS = 1024  # Writers look at the size of a page only after so many.


class ParquetTable:
    """The rows of a Parquet file, with cells of their stored types.

    Nested and binary columns are not read at all: their cells are nulls of that type.
    """

    has_header = True
    separator: str | None = None
    label: str | None = None

    def __init__(
        self,
        source: Source,
        options: Options,
        model: Expected | None,
        closing: ExitStack,
    ) -> None:
        self._report = source.report
        self._report.unit = "row"
        self._bytes = source.as_seekable(closing)  # Parquet's index is at its end.
        with self._reporting_damage():
            self._file = self._open()
            self._metadata = self._file.metadata
            schema = self._file.schema_arrow
            check_width(len(schema), self._report)
            leaves, indexes = self._find_leaves(schema), _unnamed_indexes(schema)
        # Models that learned pandas' index know it as a column with no name.
        names = ["" if name == "__index_level_0__" else name for name in schema.names]
        asked_for = set(map(Names(names).find, named_columns(options, model)))
        kept = [p for p in range(len(names)) if p not in indexes or p in asked_for]
        if not kept:
            raise self._report.error("there are no columns.")
        self.header = Names([names[p] for p in kept])
        self.declared: Collection[int] = range(len(kept))
        self._columns = [(leaves.get(p), schema.field(p).type) for p in kept]
        self._leaves = [leaf for leaf, _ in self._columns if leaf is not None]
        place = self.header.locate(options.id_column or "")
        self._id_leaf = None if place is None else self._columns[place][0]
        self._n_read = 0

    @property
    def progress(self) -> float:
        return self._n_read / max(self._metadata.num_rows, 1)

    def __iter__(self) -> Iterator[Chunk]:
        with self._reporting_damage():
            self._check_footer()
            groups = range(self._metadata.num_row_groups)
            row_bytes = max(map(self._bytes_a_row, groups), default=0)
            size = min(BATCH_CELLS // len(self._columns), 2**14)
            size = max(min(size, BATCH_BYTES // (row_bytes + 1)), 1)
            for batch in self._file.reader.iter_batches(
                size, groups, self._leaves, use_threads=False
            ):
                batch.validate(full=True)
                read = zip(batch.columns, self._leaves, strict=True)
                columns = [
                    _left_out(kind, len(batch))
                    if leaf is None
                    else self._cells(*next(read))
                    for leaf, kind in self._columns
                ]
                lines = self._n_read + 1 + np.arange(len(batch), dtype=np.int64)
                self._n_read += len(batch)
                yield Chunk.of(columns, lines)
        if self._n_read != self._metadata.num_rows:
            raise self._damaged(
                f"{self._n_read:,} rows were found, of {self._metadata.num_rows:,}"
            )

    def _open(self, **options: Any) -> pq.ParquetFile:
        # Without a buffer size, pyarrow holds a whole row group at a time.
        return pq.ParquetFile(
            self._bytes,
            buffer_size=BLOCK_BYTES // 16,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        )

    def _find_leaves(self, schema: pa.Schema) -> dict[int, int]:
        """Map the place of each column that can be read to Parquet's number for it."""
        stored = self._file.schema
        leaves = [
            leaf
            for leaf, path in enumerate(self._file.reader.column_paths)
            if len(path) == 1 and not stored.column(leaf).max_repetition_level
        ]
        kinds = [_storage(kind) for kind in schema.types]
        places = [p for p, kind in enumerate(kinds) if not pa.types.is_nested(kind)]
        self._uuids = {
            leaf for leaf in leaves if stored.column(leaf).logical_type.type == "UUID"
        }
        return {
            place: leaf
            for place, leaf in zip(places, leaves, strict=True)
            if leaf in self._uuids or "binary" not in str(kinds[place])
        }

    def _check_footer(self) -> None:
        """It has no checksum, but says most things twice."""
        n_rows = end = 0
        spans = []
        for index in range(self._metadata.num_row_groups):
            # Damage that a read of no rows raises would make `group.column` abort.
            next(self._file.reader.iter_batches(0, [index], self._leaves), None)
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
                    f"that a page may pass the limit of {MAX_PAGE_BYTES:,} bytes. Save "
                    "the file without it, or in smaller row groups."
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
        file = self._open(metadata=self._metadata, read_dictionary=[leaf])
        for batch in file.reader.iter_batches(1, [group], [leaf], use_threads=False):
            if pa.types.is_dictionary(batch[0].type):
                return pc.max(pc.binary_length(batch[0].dictionary)).as_py() or 0
            break
        return 0

    def _cells(self, cells: pa.Array, leaf: int) -> pa.Array:
        cells = getattr(cells, "storage", cells)
        if leaf in self._uuids:
            texts = [raw and str(uuid.UUID(bytes=raw)) for raw in cells.to_pylist()]
            return pa.array(texts, pa.string())
        if leaf == self._id_leaf and pa.types.is_decimal(cells.type):
            return cells.cast(pa.string())  # With every digit.
        return _decoded(cells)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._damaged(printable(str(error).strip())) from error

    def _damaged(self, reason: str) -> InputError:
        return self._report.error(
            f"the Parquet data is cut short or damaged ({reason})."
        )


def _unnamed_indexes(schema: pa.Schema) -> set[int]:
    """Return the places where pandas or Dask stored an index that has no name."""
    names = set(filter(_UNNAMED_INDEX.fullmatch, schema.names))
    with suppress(KeyError, TypeError, ValueError):
        notes = schema.pandas_metadata
        names |= {
            column["field_name"]
            for column in notes["columns"]
            if column["name"] is None and column["field_name"] in notes["index_columns"]
        }
    return {place for place, name in enumerate(schema.names) if name in names}


def _storage(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)


def _left_out(kind: pa.DataType, n_rows: int) -> pa.Array:
    kind = _storage(kind)
    if pa.types.is_fixed_size_list(kind):  # Even its nulls would take up room.
        kind = pa.list_(kind.value_type)
    return pa.nulls(n_rows, kind if pa.types.is_nested(kind) else pa.binary())


def _decoded(cells: pa.Array) -> pa.Array:
    """Reduce Arrow's many types to the few that the encoders know."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind = cells.type
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return cells.cast(pa.string())
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    if pa.types.is_decimal(kind):  # A direct cast can be off in the last bit.
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(kind):
        durations = cells.to_numpy(zero_copy_only=False)
        return pa.array(durations / np.timedelta64(1, "s"))
    if pa.types.is_timestamp(kind) and kind.tz:  # The values are in UTC in any zone.
        return cells.cast(pa.timestamp(kind.unit, "UTC"))
    return cells
