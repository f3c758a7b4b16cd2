"""Parquet files, a few thousand rows at a time."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from koil.io._limits import BATCH_CELLS, BLOCK_BYTES
from koil.io._names import Names, check_width
from koil.io._rows import Chunk
from koil.io._source import Source


class ParquetTable:
    """The rows of a Parquet file, with cells of their stored types."""

    has_header = True
    separator: str | None = None
    label: str | None = None

    def __init__(self, source: Source, closing: ExitStack) -> None:
        self._report = source.report
        self._report.unit = "row"
        file = source.file
        if not source.is_plain_file:
            # Parquet's index is at its end, so a pipe has to go through the disk.
            file = closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(iter(source.read, b""))
        with self._reporting_damage():
            # Without a buffer size, pyarrow holds a whole row group at a time.
            self._file = pq.ParquetFile(
                file, buffer_size=BLOCK_BYTES // 16, pre_buffer=False
            )
            names = self._file.schema_arrow.names
        if not names:
            raise self._report.error("there are no columns.")
        check_width(len(names), self._report)
        # pandas saves an index that has no name under this one.
        self.header = Names(["" if n == "__index_level_0__" else n for n in names])
        self.declared: Collection[int] = range(len(names))
        self._n_read = 0

    @property
    def progress(self) -> float:
        return self._n_read / max(self._file.metadata.num_rows, 1)

    def __iter__(self) -> Iterator[Chunk]:
        batch_size = min(BATCH_CELLS // len(self.header.names), 2**14)
        with self._reporting_damage():
            for batch in self._file.iter_batches(batch_size, use_threads=False):
                batch.validate(full=True)
                cells = pa.record_batch(
                    [_decoded(c) for c in batch.columns], self.header.names
                )
                lines = self._n_read + 1 + np.arange(len(batch), dtype=np.int64)
                self._n_read += len(batch)
                yield Chunk(cells, lines)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise self._report.error(
                f"the Parquet data is cut short or damaged ({str(error).strip()})."
            ) from error


def _decoded(cells: pa.Array) -> pa.Array:
    """Reduce Arrow's many types to the few that the encoders know."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
        return cells.cast(pa.string())
    if pa.types.is_decimal(cells.type):  # A direct cast can be off in the last bit.
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(cells.type):
        durations = cells.to_numpy(zero_copy_only=False)
        return pa.array(durations / np.timedelta64(1, "s"))
    return cells
