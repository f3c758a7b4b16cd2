"""CSV: find the separator and the header, and split the rows, knowing their lines.

pyarrow splits a block of regular rows, without the GIL. Any other block goes
through Python's `csv`, which tells where each record ends and forgives more.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from koil._records import (
    MAX_COLUMNS,
    MISSING,
    InputError,
    Names,
    Texts,
    can_separate,
    check_name,
    check_width,
    fold,
    listed,
    loose,
    position,
    read_date,
    read_number,
)
from koil.io._chunks import (
    Chunk,
    Dialect,
    Expected,
    LineNumbers,
    Parser,
    without_bad_rows,
)
from koil.io._lines import MAX_LINE_BYTES, Lines, line_ends

MAX_TITLE_LINES = 100
_ROWS_TO_COMPARE = 20
# Where two fit equally well, the one that is rarer inside cells wins.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_PADDING = " \t\0\xa0"
_STARTS_PADDING = np.isin(np.arange(256), [c.encode()[0] for c in _PADDING])
# What the shells of databases put below the header, and below the rows.
_RULE = re.compile(rb"(?=.*---)[-+:|,;\t ]+\n")
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")
_PASS_ESCAPE = 'pass `escape="backslash"`.'


class CsvParser(Parser):
    """The rows below a CSV file's header, with every cell as text."""

    separator: str

    def __init__(self, lines: Lines, dialect: Dialect, expected: Expected) -> None:
        self._lines, self._report, self._escape = lines, lines.report, dialect.escape
        record, names, self.has_header = _HeaderFinder(lines, dialect, expected).find()
        self.header, self.separator = Names(names), record.separator
        self._width = len(names)
        self._header_cells = [cell.strip() for cell in record.cells[: self._width]]
        # If the first row ends in spare separators, all must. An empty cell too many
        # on just one row may come from a separator that shifted the others.
        self._n_cells = 0
        # Each column has a fixed cost in a block, so wide rows get larger blocks.
        lines.n_blocks = min(1 + self._width // 30, 3)
        mark = re.escape(self.separator).encode()
        self._spaced_quote = re.compile(rb'(?m)(^|%b) +"' % mark)
        self._escaped_quote = re.compile(rb'\\"(?!"| *[%b\n])' % mark)
        self._escaped_null = re.compile(rb"(?<![^%b\n])\\N(?=[%b\n])" % (mark, mark))

    def __iter__(self) -> Iterator[Chunk]:
        top = self._lines.number if self.has_header else None
        for block, first in self._lines:
            if first == top and (rule := _RULE.match(block)):
                self._lines.put_back(block[rule.end() :])
                continue
            if not block.lstrip(b" \t\0\n" + self.separator.encode()):
                continue
            if chunk := self._split_regular(block, first):
                yield chunk
            else:
                self._lines.put_back(block)
                yield from self._split_by_record()

    def _split_regular(self, block: bytes, first: int) -> Chunk | None:
        """Return None if any line is not plainly empty, or part of a regular row."""
        if self.separator == " ":
            block = _squeeze_spaces(block.decode()).encode()
        if b"\\" in block:
            if self._escape:
                block = self._escaped_null.sub(b'""', block)
            elif self._escaped_quote.search(block):
                return None
        try:
            columns = self._split_by_arrow(block, self._n_cells or self._width)
        except pa.ArrowInvalid:
            return None
        lines = self._lines_of(columns, block, first)
        columns, spare = columns[: self._width], columns[self._width :]
        if (
            lines is None
            or any(cells.data for cells in spare)
            or self._may_hold_filler(columns)
            # pyarrow takes a quote after a space for part of the text.
            or (
                any(b'"' in cells.data for cells in columns)
                and self._spaced_quote.search(block)
            )
        ):
            return None
        self._n_cells = self._n_cells or self._width
        return Chunk.of(dict(zip(self.header.names, columns, strict=True)), lines)

    def _lines_of(
        self, columns: list[Texts], block: bytes, first: int
    ) -> LineNumbers | None:
        """Return each row's first line, or None if a quote may be a slip."""
        lines = np.arange(first, self._lines.number, dtype=np.int64)
        heights = np.ones(len(columns[0]), np.int64)
        broken = [cells for cells in columns if b"\n" in cells.data]
        if not broken:
            if len(heights) < len(lines):
                lines = lines[np.diff(line_ends(block), prepend=-1) > 1]
            return lines if len(lines) == len(heights) else None
        for cells in broken:
            heights += np.diff(
                np.searchsorted(line_ends(cells.data), cells.stops), prepend=0
            )
        if heights.sum() != len(lines) or columns[-1].data.endswith(b"\n"):
            return None
        tops, offsets = np.cumsum(heights) - heights, np.append(0, line_ends(block) + 1)
        for row in np.flatnonzero(heights > 1):
            record = block[offsets[tops[row]] : offsets[tops[row] + heights[row]] - 1]
            if not _is_strict(
                record.decode().split("\n"), self.separator, self._escape
            ):
                return None
        return lines[tops]

    def _split_by_arrow(self, block: bytes, n_cells: int) -> list[Texts]:
        names = [str(place) for place in range(n_cells)]
        table = pa.csv.read_csv(
            pa.py_buffer(block),
            pa.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(block) + 1
            ),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                escape_char=self._escape or False,
                newlines_in_values=True,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_binary())),
        )
        columns = []
        for cells in table.combine_chunks().columns:
            _, ends, data = cells.chunk(0).buffers()
            offsets = np.frombuffer(ends, np.int64, len(table) + 1)
            text = data[: offsets[-1]].to_pybytes()
            columns.append(Texts(text, offsets[:-1], offsets[1:]))
        return columns

    def _may_hold_filler(self, columns: list[Texts]) -> bool:
        """Look column by column; the first one nearly always rules out every row."""
        pairs = zip(self._header_cells, columns, strict=True)
        if self.has_header and all(n.encode() in cells.data for n, cells in pairs):
            return True
        may_be_blank = np.ones(len(columns[0]), bool)
        for cells in columns:
            if cells.data:
                codes = np.frombuffer(cells.data, np.uint8)
                is_padded = _STARTS_PADDING[codes.take(cells.starts, mode="clip")]
                may_be_blank &= is_padded | (cells.starts == cells.stops)
            if not may_be_blank.any():
                return False
        return True

    def _split_by_record(self) -> Iterator[Chunk]:
        """Split the next block, and as much after it as its last record takes up."""
        text = _Splitter(self._lines, self._escape)
        text.reaches(0)
        n_lines, start = len(text.lines), 0
        rows, numbers, faults = [], [], {}
        while start < max(n_lines, text.n_in_doubt(self.separator)):
            line = text.first + start
            if not text.lines[start]:
                start += 1
                continue
            cells, stop = text.split(start, self.separator)
            if cells is None and self._lines.was_cut:
                start = len(text.lines)
                break
            if cells is None or not self._is_filler(cells):
                if fault := self._fault(cells, text.lines[start:stop], line):
                    faults[line] = fault
                    if not self._report.skips_bad_rows:
                        break
                elif cells is not None:
                    rows.append(cells[: self._width])
                    numbers.append(line)
            start = stop
        text.put_back(start)
        chunk = self._tabulate(rows, np.array(numbers, np.int64))
        return without_bad_rows(chunk, faults, self._report)

    def _is_filler(self, cells: list[str]) -> bool:
        """Whether this is blank, a code fence, a count, or a joined file's header."""
        first = cells[0].strip(_PADDING)
        if len(cells) == 1 < self._width:
            return (
                not first
                or first.startswith("```")
                or bool(_ROW_COUNT.fullmatch(first))
            )
        if first and first != self._header_cells[0]:
            return False
        texts = [cell.strip(_PADDING) for cell in cells]
        names, spare = texts[: self._width], texts[self._width :]
        is_header = self.has_header and names == self._header_cells
        return (is_header or not any(names)) and not any(spare)

    def _fault(self, cells: list[str] | None, lines: list[str], line: int) -> str:
        has_escapes = not self._escape and any('\\"' in text for text in lines)
        advice = f" If a backslash protects a quote here, {_PASS_ESCAPE}" * has_escapes
        if cells is None:
            return (
                'a quote (") opens a cell here and is not closed at the end of that '
                f"cell, within the limit of {MAX_LINE_BYTES:,} bytes.{advice}"
            )
        if has_escapes and not _is_strict(lines, self.separator, None):
            return f"a cell goes on after its closing quote.{advice}"
        ends_empty = not "".join(cells[self._width :]).strip()
        if not self._n_cells:
            has_spare = len(cells) > self._width and ends_empty
            self._n_cells = len(cells) if has_spare else self._width
        if len(cells) == self._n_cells and ends_empty:
            return ""
        if not self._report.skips_bad_rows:
            check_width(len(cells), self._report, line)
        expected = self._width if len(cells) == self._n_cells else self._n_cells
        cause = (
            f"A cell that holds {self.separator!r} needs quotes around it."
            if len(cells) > expected
            else "Is the row cut short, or not part of the table?"
        )
        if len(lines) > 1:
            cause += f" Its quotes run on to line {line + len(lines) - 1}."
        if not self._escape and any(f"\\{self.separator}" in text for text in lines):
            advice = f" If a backslash protects a separator here, {_PASS_ESCAPE}"
        return f"expected {expected} cells but found {len(cells)}. {cause}{advice}"

    def _tabulate(self, rows: list[list[str]], lines: LineNumbers) -> Chunk:
        # No cell holds a carriage return any more, so that can mark where each ends.
        data = "\r".join(chain(*rows, [""])).encode()
        stops = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\r"))
        starts = np.append(0, stops + 1)[:-1]
        step = self._width
        columns = {
            name: Texts(data, starts[place::step].copy(), stops[place::step].copy())
            for place, name in enumerate(self.header.names)
        }
        return Chunk.of(columns, lines)


class _OpenQuote(Exception):
    """The text, or the room for one record, ends inside quotes."""


class _Splitter:
    """The next lines of a file, read no further than asked and split on demand."""

    def __init__(self, source: Lines, escape: str | None) -> None:
        self.lines: list[str] = []
        self.first = source.number
        self._source, self._escape = source, escape
        self._in_doubt: dict[str, range] = {}
        self._stop = 0
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))

    def reaches(self, index: int) -> bool:
        """Whether there is such a line, reading a block if need be."""
        if index >= len(self.lines):
            block, _ = self._source.take()
            self.lines += block.decode().split("\n")[:-1]
        return index < len(self.lines)

    def put_back(self, start: int) -> None:
        self._source.put_back("\n".join([*self.lines[start:], ""]).encode())

    def n_in_doubt(self, separator: str) -> int:
        return self._in_doubt[separator].stop if separator in self._in_doubt else 0

    def split(self, start: int, separator: str) -> tuple[list[str] | None, int]:
        """Return a record's cells (None if its quote is a slip) and where it ends."""
        line = self.lines[start]
        if '"' not in line and not (self._escape and self._escape in line):
            return self._mended(line, separator).split(separator), start + 1
        # The lines that a slip ran over get no second one, or time would be quadratic.
        is_alone = start in self._in_doubt.get(separator, ())
        lines = self._feed(start, separator, 0 if is_alone else MAX_LINE_BYTES)
        try:
            cells = next(_csv_reader(lines, separator, self._escape))
            stop = self._stop
            if stop == start + 1 or _is_strict(
                self.lines[start:stop], separator, self._escape
            ):
                return cells, stop
        except _OpenQuote:
            pass
        if not is_alone:
            self._in_doubt[separator] = range(start + 1, self._stop - 1)
        return None, start + 1

    def _feed(self, index: int, separator: str, room: int) -> Iterator[str]:
        line = self.lines[index]
        while True:
            self._stop = index = index + 1
            yield self._mended(line, separator) + "\n"
            room -= len(line) + 1
            if room < 0 or not self.reaches(index):
                raise _OpenQuote
            if len(line := self.lines[index]) > room:
                raise _OpenQuote

    def _mended(self, line: str, separator: str) -> str:
        if separator == " ":
            line = _squeeze_spaces(line)
        if self._escape:  # Databases write a null so, which would otherwise be "N".
            mark = re.escape(separator)
            line = re.sub(rf"(?<![^{mark}])\\N(?![^{mark}])", '""', line)
        return line


def _csv_reader(
    lines: Iterator[str], separator: str, escape: str | None, *, strict: bool = False
) -> Iterator[list[str]]:
    return csv.reader(
        lines,
        delimiter=separator,
        escapechar=escape,
        skipinitialspace=separator != " ",
        strict=strict,
    )


def _is_strict(lines: list[str], separator: str, escape: str | None) -> bool:
    """Whether nothing but spaces follows a closing quote in its cell."""
    padding = "[\t]" if separator == " " else " " if separator == "\t" else "[ \t]"
    after_quote = rf'"{padding}++(?={re.escape(separator)}|$)'
    trimmed = (re.sub(after_quote, '"', line) + "\n" for line in lines)
    try:
        next(_csv_reader(trimmed, separator, escape, strict=True))
    except csv.Error:
        return False
    return True


def _squeeze_spaces(text: str) -> str:
    """Turn columns that are lined up with spaces into ones separated by one space."""
    return re.sub(r"(?m)^ +| +$| +(?= )", "", text)


@dataclass(frozen=True)
class _Candidate:
    """One of the first records, as one separator would split it."""

    cells: list[str]
    separator: str
    start: int
    stop: int

    @cached_property
    def n_filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))

    @cached_property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        places = range(len(self.cells), 0, -1)
        return next((n for n in places if self.cells[n - 1].strip()), 0)

    @cached_property
    def n_values(self) -> int:
        """How many cells are numbers or dates, as few names of columns are."""
        texts = [fold(cell) for cell in self.cells]
        numbering = [text for text in texts if text.isdecimal()]
        if len(numbering) > 2 and numbering == [str(i) for i in range(len(numbering))]:
            texts = [t for t in texts if not t.isdecimal()]  # pandas' default names.
        return sum(bool(read_number(text)[0] or read_date(text)) for text in texts)

    @property
    def reads_as_header(self) -> bool:
        # Only the first name is commonly left empty; a row may lack all its numbers.
        names = map(fold, self.cells[1 : self.width])
        return not self.n_values and MISSING.isdisjoint(names)

    def holds(self, name: str) -> bool:
        return loose(name) in map(loose, self.cells)


class _Header(NamedTuple):
    record: _Candidate  # The header, or the first row if there is none.
    names: list[str]
    in_file: bool


class _HeaderFinder:
    """The header is the line that names the label, or the columns that were learned.

    Only `_by_shape` looks past it: the other ways serve live pipes.
    """

    def __init__(self, lines: Lines, dialect: Dialect, expected: Expected) -> None:
        self._text, self._report = _Splitter(lines, dialect.escape), lines.report
        self._in_file, self._expected = dialect.header, expected
        self._offsets = [0]  # Of each line that has been looked at.
        likely = (
            [expected.separator or ","] if expected.needed or expected.order else []
        )
        guesses = [mark for mark in likely if mark != " "] + list(_SEPARATORS)
        self._start, given = 0, dialect.separator
        top = self._text.lines[0] if self._text.reaches(0) else ""
        hint = re.fullmatch(r'(?i)"?sep=(.)"?[,;\t ]*', top)  # As Excel reads it.
        if hint and can_separate(hint[1]):
            self._start, given = 1, given or hint[1]
        self._separators = [given] if given else list(dict.fromkeys(guesses))

    def find(self) -> _Header:
        """Return the header, and leave the file's lines at the first row."""
        expected = self._expected
        if expected.n_columns:
            header = self._by_count(expected.n_columns)
        elif expected.order and (self._in_file is False or not expected.has_header):
            header = self._by_order(list(expected.order))
        elif expected.needed or expected.order:
            header = self._by_names(expected.needed or expected.order)
        else:
            header = self._by_shape()
        record = header.record
        check_width(len(record.cells), self._report, self._line(record))
        check_name(max(header.names, key=len), self._report, self._line(record))
        if not header.in_file:
            self._check_titles(record)
        self._text.put_back(record.stop if header.in_file else record.start)
        return header

    def _by_names(self, wanted: Sequence[str]) -> _Header:
        """Find the line that names these columns, or else comes closest."""
        best, n_found = None, 0
        for record in self._candidates():
            is_past = best is not None and record.start > best.record.start
            if is_past and 2 * n_found >= len(wanted) and record.n_values:
                break
            names = Names(record.cells)
            places = [p for name in wanted if (p := names.find(name)) is not None]
            if len(places) > n_found:
                width = max(record.width, max(places) + 1)
                best, n_found = _Header(record, record.cells[:width], True), len(places)
            if n_found == len(wanted):
                break
        if best is None:
            raise self._error(
                f"no header names the expected columns ({listed(wanted)}). If the file "
                "has them in the same order but no header, pass `header=False`."
            )
        return best  # What it lacks is reported when the columns are matched.

    def _by_order(self, order: list[str]) -> _Header:
        """Find the first line with a cell for each name, or for each but the label."""
        choices = [order, [name for name in order if name != self._expected.label]]
        has_numbers = self._expected.has_numbers
        for record in self._candidates():
            for names in choices:
                if self._fits(record, len(names), has_numbers):
                    guess = has_numbers and record.reads_as_header
                    return _Header(record, names, self._as_told(guess))
        counts = " or ".join(sorted({str(len(names)) for names in choices}))
        raise self._error(
            f"columns are taken by their order, but no line has {counts} cells."
        )

    def _by_count(self, n_features: int) -> _Header:
        """Find the first line with so many cells, besides those that options name."""
        expected = self._expected
        named = {*filter(None, [expected.label]), *expected.named, *expected.ignored}
        width = n_features + len(named)
        for record in self._candidates():
            if self._fits(record, width, has_numbers=True):
                words = [name for name in named if position(name, width) is None]
                if self._as_told(
                    any(map(record.holds, words)) or record.reads_as_header
                ):
                    return _Header(record, record.cells[:width], True)
                return _Header(record, [""] * width, False)
        raise self._error(
            f"the model takes {n_features} columns by their order, but no line has "
            f"{width} cells. Name any other columns with `label=`, "
            "`id_column=` or `ignore=`."
        )

    def _by_shape(self) -> _Header:
        """Find where a regular table starts, and in it the label's name."""
        tables = filter(None, map(self._table, self._separators))
        longest_first = sorted(tables, key=len, reverse=True)
        table = longest_first[0] if longest_first else []
        label = self._expected.label or next(iter(self._expected.named), "")
        is_numbered = bool(table) and position(label, len(table[0].cells)) is not None
        if label and not is_numbered and self._in_file is not False:
            for rows in longest_first:
                for index, record in enumerate(rows):
                    # Further down, "fraud" is more likely a label than its column.
                    if record.holds(label) and not (index and record.n_values):
                        return _header_of(rows[index:], in_file=True)
            # Rows that do not fit this header are reported later, with their lines.
            for record in self._candidates():
                is_split = record.n_filled > 1 and record.separator != " "
                if is_split and record.holds(label) and not record.n_values:
                    return _header_of([record], in_file=True)
        if not table and self._expected.is_sparse is False:
            return self._of_one_column(label)
        if not table:
            raise self._error(
                "found only one column. If the separator is not a comma, semicolon, "
                "tab, bar or space, name it with `separator=`."
            )
        if is_numbered and self._in_file is None and not any(r.n_values for r in table):
            raise self._report.error(
                "is this line a header or a row? Say so with `header=True` or "
                "`header=False`.",
                self._line(table[0]),
            )
        in_file = self._as_told(not is_numbered or table[0].reads_as_header)
        return _header_of(table, in_file=in_file)

    def _of_one_column(self, name: str) -> _Header:
        """Such as a list of IDs, whose header is the only line that has no digit."""
        records = list(islice(self._records(self._separators[0]), 2))
        if not records:
            raise self._error("there are no rows.")
        has_digits = [bool(re.search(r"\d", record.cells[0])) for record in records]
        guess = records[0].holds(name) or has_digits == [False, True]
        return _header_of(records[:1], in_file=self._as_told(guess))

    def _table(self, separator: str) -> list[_Candidate]:
        """Return the records of the usual width, from the first that is no title."""
        n_records = MAX_TITLE_LINES + _ROWS_TO_COMPARE
        records = list(islice(self._records(separator), n_records))
        # The last lines are the least likely to be titles.
        counts = Counter(len(r.cells) for r in reversed(records[-_ROWS_TO_COMPARE:]))
        width = next((n for n, _ in counts.most_common() if n > 1), None)
        if width is None:
            return []
        n_filled = max(r.n_filled for r in records if len(r.cells) == width)
        for index, first in enumerate(records):
            # The header and the rows need not agree on a separator at the end.
            if first.width <= width <= len(first.cells) + 1 and (
                2 * first.n_filled > n_filled or first.width == width
            ):
                rows = [r for r in records[index + 1 :] if len(r.cells) == width]
                if len(first.cells) >= width or all(r.width < width for r in rows):
                    return [first, *rows]
        return []

    def _check_titles(self, first_row: _Candidate) -> None:
        """With no header to mark the start, a title could as well be a broken row."""
        for record in self._records(first_row.separator):
            if record.start >= first_row.start:
                return
            line = self._line(record)
            if record.n_filled > 1 and 2 * record.n_values > record.n_filled:
                raise self._report.error(
                    f"this row has {len(record.cells)} cells and does not fit the "
                    f"table that starts on line {self._line(first_row)}.",
                    line,
                )
            self._report.warn("this line is taken for a title, and skipped.", line)

    def _fits(self, record: _Candidate, width: int, has_numbers: bool) -> bool:
        if len(self._separators) > 1:
            if width == 1:  # Any text is one cell to a separator that it lacks.
                return record.separator == "," and record.width == 1
            if record.separator == " " and has_numbers and not record.n_values:
                return False  # The words of a title.
        return width in (len(record.cells), record.width)

    def _as_told(self, guess: bool) -> bool:
        return guess if self._in_file is None else self._in_file

    def _candidates(self) -> Iterator[_Candidate]:
        """Yield each of the first lines as each separator would split it."""
        for start in range(self._start, self._start + MAX_TITLE_LINES + 1):
            if not self._within_reach(start):
                return
            records = (self._record(start, mark) for mark in self._separators)
            yield from (record for record in records if record.n_filled)

    def _records(self, separator: str) -> Iterator[_Candidate]:
        """Yield the records that are not blank, among the first few hundred."""
        start = self._start
        for _ in range(4 * MAX_TITLE_LINES):
            if not self._within_reach(start):
                return
            record = self._record(start, separator)
            start = record.stop
            if record.n_filled:
                yield record

    def _record(self, start: int, separator: str) -> _Candidate:
        cells, stop = self._text.split(start, separator)
        cells = cells or [self._text.lines[start]]
        return _Candidate(cells[: MAX_COLUMNS + 1], separator, start, stop)

    def _within_reach(self, index: int) -> bool:
        lines, offsets = self._text.lines, self._offsets
        for line in lines[len(offsets) - 1 : index]:
            offsets.append(offsets[-1] + len(line) + 1)
        return offsets[index] <= MAX_LINE_BYTES and self._text.reaches(index)

    def _line(self, record: _Candidate) -> int:
        return self._text.first + record.start

    def _error(self, reason: str) -> InputError:
        if not any(map(str.strip, self._text.lines)):
            reason = "the file is empty."
        elif any("\0" in line for line in self._text.lines):
            reason = "this is binary data, in no format that can be read."
        return self._report.error(reason)


def _header_of(table: list[_Candidate], *, in_file: bool) -> _Header:
    """Leave out the empty cells that a separator at the end of each line makes."""
    first = table[0]
    if not in_file:
        return _Header(first, [""] * max(record.width for record in table), False)
    width = max(first.width, median_high(record.width for record in table))
    return _Header(first, first.cells[:width], True)
