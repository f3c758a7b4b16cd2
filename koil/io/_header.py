"""Find the separator and the header of a CSV file, below whatever titles it has."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from koil.io._cells import MISSING, fold, read_date, read_number
from koil.io._limits import MAX_LINE_BYTES, MAX_TITLE_LINES
from koil.io._lines import Lines
from koil.io._names import Names, check_width, position
from koil.io._options import Options, can_separate
from koil.io._records import OpenQuote, StrayQuote, split_record, squeeze_spaces
from koil.io._report import listed
from koil.io._schema import TableLayout

# Where two fit equally well, the one that is rarer inside cells wins.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_ROWS_TO_COMPARE = 20


class Header(NamedTuple):
    cells: list[str]
    separator: str
    in_file: bool = True


class _Record(NamedTuple):
    cells: list[str]
    separator: str
    start: int
    end: int

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        return max((i + 1 for i, c in enumerate(self.cells) if c.strip()), default=0)

    @property
    def has_values(self) -> bool:
        texts = map(fold, self.cells)
        return any(read_number(text)[0] or read_date(text) for text in texts)


class HeaderFinder:
    """Reads no further than it must, and leaves `lines` at the first row."""

    def __init__(self, lines: Lines, options: Options) -> None:
        self._lines, self._options, self._report = lines, options, lines.report
        self._text = b""
        self._start = 0
        if not self._has(0):
            raise self._report.error("the file is empty.")
        self._separators = [options.separator] if options.separator else [*_SEPARATORS]
        hint = re.match(rb'(?i)"?sep=(.)"?[,;\t ]*\n', self._text)
        if hint and can_separate(separator := hint[1].decode("latin-1")):
            self._separators = [options.separator or separator]
            self._start = hint.end()

    def find(self, layout: TableLayout | None) -> Header:
        if layout is None:
            record, names = self._find_new()
        else:
            record, names = self._find_known(layout)
        check_width(len(record.cells), self._report, self._line(record))
        if names is None:
            self._lines.put_back(self._text[record.end :])
            return Header(record.cells, record.separator)
        self._lines.put_back(self._text[record.start :])
        return Header(names, record.separator, in_file=False)

    def _find_new(self) -> tuple[_Record, list[str] | None]:
        """Return the header, or else the first row and names for its columns."""
        label = self._options.label or ""
        tables = [self._table_under(separator) for separator in self._separators]
        tables = sorted(filter(None, tables), key=len, reverse=True)
        if not tables:
            self._refuse_single_column()
        numbered = position(label, len(tables[0][0].cells)) is not None
        if self._options.header is not False and not numbered:
            for records in tables:
                for record in records:
                    if self._is_header(record, label):
                        return record, None
            # Rows that do not fit their header are reported later, with their lines.
            for record in self._candidates():
                if record.n_filled > 1 and self._is_header(record, label):
                    return record, None
        first = tables[0][0]
        if self._options.header is None and numbered:
            has_header = self._looks_like_header(tables[0])
        else:
            has_header = self._options.header is not False
        return first, None if has_header else [""] * len(first.cells)

    def _find_known(self, layout: TableLayout) -> tuple[_Record, list[str] | None]:
        """Find the columns of a schema, without reading past their header."""
        by_place = self._options.header is False or not layout.has_header
        unlabelled = [name for name in layout.names if name != layout.label]
        wanted = [column.name for column in layout.columns]
        best, most_found = None, 0
        for record in self._candidates():
            if (
                best is not None
                and record.start > best.start
                and (
                    most_found == len(wanted)
                    or (2 * most_found > len(wanted) and record.has_values)
                )
            ):
                break
            if by_place:
                for names in (layout.names, unlabelled):
                    if len(record.cells) == len(names) and (
                        len(names) > 1 or record.separator == self._separators[-1]
                    ):
                        if self._options.header:
                            return record._replace(cells=names), None
                        return record, names
                continue
            names_here = Names(record.cells)
            n_found = sum(names_here.find(name) is not None for name in wanted)
            if n_found == len(wanted):
                return record, None
            if n_found > most_found:
                best, most_found = record, n_found
        if best is not None:
            return best, None  # What it lacks is reported when columns are matched.
        if by_place:
            raise self._report.error(
                f"the model reads columns by their order, but no row has its "
                f"{len(layout.names)} columns, or {len(unlabelled)} without the label."
            )
        raise self._report.error(
            f"no header names the model's columns ({listed(wanted)}). If the file has "
            "them in the same order but no header, pass --no-header."
        )

    def _table_under(self, separator: str) -> list[_Record]:
        """Return the records from the first that is as wide as most are."""
        records = list(
            islice(self._records(separator), MAX_TITLE_LINES + _ROWS_TO_COMPARE)
        )
        # The last rows are the least likely to be titles.
        counts = Counter(len(r.cells) for r in reversed(records[-_ROWS_TO_COMPARE:]))
        wide = [n for n, _ in counts.most_common() if n > 1]
        if not wide:
            return []
        usual = [record for record in records if len(record.cells) == wide[0]]
        n_filled = max(record.n_filled for record in usual)
        for index, record in enumerate(records):
            fits = record.width <= wide[0] <= len(record.cells) + 1
            if fits and (
                2 * record.n_filled > n_filled or record.width == wide[0] == 2
            ):
                return [
                    r for r in records[index:] if r is record or len(r.cells) == wide[0]
                ]
        return []

    def _is_header(self, record: _Record, label: str) -> bool:
        return any(fold(cell) == fold(label) for cell in record.cells if cell)

    def _looks_like_header(self, records: list[_Record]) -> bool:
        first = records[0]
        texts = [fold(cell) for cell in first.cells]
        if len(texts) > 2 and texts == [str(i) for i in range(len(texts))]:
            return True  # What pandas writes for columns that have no names.
        if (
            not any(record.has_values for record in records[1:])
            and not first.has_values
        ):
            raise self._report.error(
                "is this line a header or a row? Say so with --header or --no-header.",
                self._line(first),
            )
        return not first.has_values and not set(texts[1:]) & (MISSING - {""})

    def _refuse_single_column(self) -> None:
        if not self._text.strip():
            raise self._report.error("the file is empty.")
        if b"\0" in self._text:
            raise self._report.error("this is binary data, not CSV, Parquet or LIBSVM.")
        raise self._report.error(
            "found only one column. If the separator is not a comma, semicolon, tab, "
            "bar or space, name it with --separator."
        )

    def _candidates(self) -> Iterator[_Record]:
        """Yield each of the first lines as each separator would split it."""
        start = self._start
        for _ in range(MAX_TITLE_LINES + 1):
            if not self._has(start):
                return
            for separator in self._separators:
                record = self._record(start, separator)
                if record.n_filled:
                    yield record
            start = self._text.index(b"\n", start) + 1

    def _records(self, separator: str) -> Iterator[_Record]:
        start = self._start
        while self._has(start) and start < 4 * MAX_LINE_BYTES:
            record = self._record(start, separator)
            start = record.end
            if record.n_filled:
                yield record

    def _record(self, start: int, separator: str) -> _Record:
        end = self._text.index(b"\n", start) + 1
        line = self._text[start:end]
        try:
            if separator == " ":
                cells, _ = split_record(squeeze_spaces(line), 0, separator)
            else:
                cells, end = self._split(start, separator)
        except (OpenQuote, StrayQuote):
            cells = [line]
        return _Record([cell.decode() for cell in cells], separator, start, end)

    def _split(self, start: int, separator: str) -> tuple[list[bytes], int]:
        while True:
            try:
                return split_record(self._text, start, separator)
            except OpenQuote:
                size = len(self._text)
                if size - start > MAX_LINE_BYTES or not self._has(size):
                    raise

    def _has(self, offset: int) -> bool:
        """Whether the text goes on at `offset`, reading a block if need be."""
        if offset >= len(self._text):
            self._text += self._lines.take()[0]
        return offset < len(self._text)

    def _line(self, record: _Record) -> int:
        return self._text.count(b"\n", 0, record.start) + 1
