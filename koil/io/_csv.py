"""Parse CSV blocks with pyarrow, knowing the line of every row.

A block in which each line is one regular row goes to pyarrow as it is. In any other,
the odd lines are first mended, dropped or reported.
"""

from collections.abc import Collection, Generator, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from koil._features.names import Names, check_width
from koil.io._header import find_header
from koil.io._limits import MAX_LINE_BYTES
from koil.io._lines import Lines, split_lines, text_of
from koil.io._options import Options
from koil.io._records import (
    OpenQuote,
    StrayQuote,
    join_record,
    split_record,
    squeeze_spaces,
)
from koil.io._rows import Chunk, Expected, LineNumbers, matches, without_bad_rows

_PADDING = " \t\0\xa0"
_OPEN_QUOTE = (
    'a quote (") opens a cell here and is not closed at the end of that cell, '
    f"within the limit of {MAX_LINE_BYTES:,} bytes."
)


class CsvTable:
    """The rows below a CSV file's header, with every cell as text."""

    declared: Collection[int] = ()
    label: str | None = None

    def __init__(self, lines: Lines, options: Options, model: Expected | None) -> None:
        self._lines, self._report = lines, lines.report
        record, names, self.has_header = find_header(lines, options, model)
        lines.widen_blocks(len(names))
        self.header = Names(names)
        self.separator: str | None = record.separator
        self._separator = record.separator
        self._filler = b" \t\0\n" + record.separator.encode()
        self._width = len(names)
        self._header_cells = [cell.strip() for cell in record.cells[: self._width]]
        # If the first row ends in spare separators, all must. An empty cell too many
        # on just one row may come from a separator that shifted the others.
        self._n_cells = 0

    def __iter__(self) -> Iterator[Chunk]:
        unfinished = b""  # A record that is still inside quotes.
        while True:
            block, first = self._lines.take()
            is_last = not block
            if is_last and (not unfinished or self._lines.was_cut):
                return
            if not unfinished and not block.lstrip(self._filler):
                continue
            if self._separator == " ":
                block = squeeze_spaces(block)
            if unfinished:
                block, first = unfinished + block, first - unfinished.count(b"\n")
            numbers = np.arange(first, self._lines.number, dtype=np.int64)
            self._n_cells = self._n_cells or self._count_first_row(block)
            cells = self._parse_regular(block, len(numbers))
            if cells is None:
                unfinished = yield from self._parse_irregular(block, numbers, is_last)
            else:
                unfinished = b""
                yield self._without_filler(Chunk(cells, numbers))

    def _count_first_row(self, block: bytes) -> int:
        """Return how many cells a row has, or 0 if the block holds none yet."""
        start = block.rfind(b"\n", 0, len(block) - len(block.lstrip(self._filler))) + 1
        with suppress(OpenQuote, StrayQuote):
            while start < len(block):
                cells, start = split_record(block, start, self._separator)
                if not self._is_filler(cells):
                    has_spare = len(cells) > self._width and self._ends_empty(cells)
                    return len(cells) if has_spare else self._width
        return 0

    def _parse_regular(self, block: bytes, n_lines: int) -> pa.RecordBatch | None:
        if not self._n_cells or block.startswith(b"\n"):
            return None
        try:
            if b'"' in block:
                # pyarrow would accept, and misread, a quote that follows a space or
                # is still open at the end.
                if self._separator != " " and _has_quote_after_space(block):
                    return None
                split_record(block, block.rfind(b"\n", 0, -1) + 1, self._separator)
            cells = self._parse(block)
        except (OpenQuote, StrayQuote, pa.ArrowInvalid):
            return None
        spare = cells.columns[self._width :]
        if len(cells) != n_lines or any(c.null_count < n_lines for c in spare):
            return None
        return cells

    def _parse_irregular(
        self, block: bytes, numbers: LineNumbers, is_last: bool
    ) -> Generator[Chunk, None, bytes]:
        """Yield the rows that are good, and return an unfinished last record."""
        lines = split_lines(block)
        starts = np.frombuffer(lines.buffers()[1], np.int32)
        keep, odd = self._classify(lines, b'"' in block)
        mended, faults, done, unfinished = {}, {}, 0, b""
        for index in odd:
            start, line = int(starts[index]), int(numbers[index])
            if start < done:
                continue
            try:
                record, done, fault = self._mend(block, start, line)
            except OpenQuote:
                if not is_last and len(block) - start <= MAX_LINE_BYTES:
                    keep[index:], unfinished = False, block[start:]
                    break
                record, done, fault = b"", int(starts[index + 1]), _OPEN_QUOTE
            keep[index + bool(record) : index + block.count(b"\n", start, done)] = False
            if record:
                mended[index] = record
            elif fault:
                faults[line] = fault
                if not self._report.skips_bad_rows:
                    keep[index:] = False
                    break
        rows = Chunk.of([pa.nulls(0, pa.string())] * self._width, numbers[:0])
        if keep.any():
            is_mended = np.isin(np.arange(len(keep)), list(mended))
            records = pa.array(mended.values(), pa.string())
            texts = pc.replace_with_mask(lines, is_mended, records).filter(keep)
            cells = self._parse(text_of(texts))
            rows = self._without_filler(Chunk(cells, numbers[keep]))
        yield from without_bad_rows(rows, faults, self._report)
        return unfinished

    def _classify(
        self, lines: pa.Array, has_quotes: bool
    ) -> tuple[NDArray[np.bool_], list[int]]:
        """Say which lines hold something, and list those that pyarrow cannot take."""
        keep = pc.binary_length(lines).to_numpy() > 1
        places, lines = np.flatnonzero(keep), lines.filter(keep)
        mark = f"\\x{ord(self._separator):02x}"
        cell = f'("[^"{mark}]*"|[^"{mark}]*)'
        spare = mark * max(self._n_cells - self._width, 0)
        n_cells = pc.count_substring(lines, self._separator).to_numpy() + 1
        odd = n_cells != self._n_cells
        if has_quotes or spare:
            odd |= ~matches(lines, f"^{cell}({mark}{cell})*{spare}\n$")
        places, lines = places[odd], lines.filter(odd)
        is_blank = matches(lines, f'^(""|[ \\t\\x00]*)({mark}(""|[ \\t\\x00]*))*\n$')
        keep[places[is_blank]] = False
        return keep, places[~is_blank].tolist()

    def _mend(self, block: bytes, start: int, line: int) -> tuple[bytes, int, str]:
        """Return a record as pyarrow needs it, if it is a row; its end; its fault."""
        try:
            cells, end = split_record(block, start, self._separator)
        except StrayQuote:
            end = None
        if end is None or end - start > MAX_LINE_BYTES + 1:
            return b"", block.index(b"\n", start) + 1, _OPEN_QUOTE
        if self._is_filler(cells):
            return b"", end, ""
        if not self._report.skips_bad_rows:
            check_width(len(cells), self._report, line)
        self._n_cells = self._n_cells or self._width
        if len(cells) != self._n_cells or not self._ends_empty(cells):
            n_more = block.count(b"\n", start, end) - 1
            span = f" Its quotes run on to line {line + n_more}." * bool(n_more)
            return b"", end, self._wrong_width(len(cells)) + span
        return join_record(cells, self._separator), end, ""

    def _is_filler(self, cells: list[bytes]) -> bool:
        texts = [cell.decode().strip(_PADDING) for cell in cells]
        if self.has_header and texts == self._header_cells:
            return True
        return not any(texts) or (
            len(texts) == 1 < self._width and texts[0].startswith("```")
        )

    def _ends_empty(self, cells: list[bytes]) -> bool:
        return not b"".join(cells[self._width :]).strip()

    def _parse(self, block: bytes | pa.Buffer) -> pa.RecordBatch:
        names = [str(place) for place in range(self._n_cells)]
        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(block) + 1
            ),
            csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table.combine_chunks().to_batches()[0]

    def _without_filler(self, rows: Chunk) -> Chunk:
        """Drop rows of empty cells, and the header where joined files repeat it."""
        rows = Chunk(rows.cells.select(range(self._width)), rows.lines)
        keep = ~_rows_equal_to(rows.cells, [""] * self._width)
        if self.has_header:
            keep &= ~_rows_equal_to(rows.cells, self._header_cells)
        return rows.where(keep)

    def _wrong_width(self, n_cells: int) -> str:
        expected = self._width if n_cells == self._n_cells else self._n_cells
        cause = (
            f"A cell that holds {self._separator!r} needs quotes around it."
            if n_cells > expected
            else "Is the row cut short, or not part of the table?"
        )
        return f"expected {expected} cells but found {n_cells}. {cause}"


def _has_quote_after_space(block: bytes) -> bool:
    data = np.frombuffer(block, np.uint8)  # `in` is slow where quotes are common.
    return bool(((data[:-1] == ord(" ")) & (data[1:] == ord('"'))).any())


def _rows_equal_to(cells: pa.RecordBatch, texts: list[str]) -> NDArray[np.bool_]:
    """Compare column by column; the first one nearly always rules out every row."""
    equal = np.ones(len(cells), bool)
    for place, text in enumerate(texts):
        column = pc.ascii_trim(cells.column(place), _PADDING)
        equal &= (
            pc.equal(column, text).fill_null(not text).to_numpy(zero_copy_only=False)
        )
        if not equal.any():
            break
    return equal
