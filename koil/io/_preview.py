"""The first lines of a CSV file, split on demand by any separator."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from koil._features.cells import fold, read_date, read_number
from koil._features.layouts import can_separate
from koil._features.names import loose
from koil.io._limits import MAX_LINE_BYTES, MAX_TITLE_LINES
from koil.io._lines import Lines
from koil.io._records import OpenQuote, StrayQuote, split_record, squeeze_spaces

# Where two fit equally well, the one that is rarer inside cells wins.
_SEPARATORS = ("\t", ";", "|", ",", " ")


@dataclass(frozen=True)
class Record:
    cells: list[str]
    separator: str
    start: int
    end: int

    @cached_property
    def n_filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))

    @cached_property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        places = range(len(self.cells), 0, -1)
        return next((n for n in places if self.cells[n - 1].strip()), 0)

    @property
    def has_values(self) -> bool:
        return self.n_values > 0

    @cached_property
    def n_values(self) -> int:
        """How many cells are numbers or dates, as few names of columns are."""
        texts = [fold(cell) for cell in self.cells]
        numbering = [text for text in texts if text.isdecimal()]
        if len(numbering) > 2 and numbering == [str(i) for i in range(len(numbering))]:
            texts = [t for t in texts if not t.isdecimal()]  # pandas' default names.
        return sum(bool(read_number(text)[0] or read_date(text)) for text in texts)

    def holds(self, name: str) -> bool:
        return loose(name) in map(loose, self.cells)


class Preview:
    """Reads no further than it is asked to, so that a pipe is never kept waiting."""

    def __init__(self, lines: Lines, separator: str | None, likely: str | None) -> None:
        self._lines = lines
        self._first_line = lines.number
        self.text = b""
        self._start = 0
        guesses = dict.fromkeys(filter(None, [likely, *_SEPARATORS]))
        self.separators = [separator] if separator else [*guesses]
        self._reaches(0)
        hint = re.match(rb'(?i)"?sep=(.)"?[,;\t ]*\n', self.text)
        if hint and can_separate(hinted := hint[1].decode("latin-1")):
            self.separators = [separator or hinted]
            self._start = hint.end()

    def candidates(self) -> Iterator[Record]:
        """Yield each of the first lines as each separator would split it."""
        start = self._start
        for _ in range(MAX_TITLE_LINES + 1):
            if not self._within_reach(start):
                return
            records = (self._record(start, separator) for separator in self.separators)
            yield from (record for record in records if record.n_filled)
            start = self.text.index(b"\n", start) + 1

    def records(self, separator: str) -> Iterator[Record]:
        """Yield the records that are not blank, among the first few hundred."""
        start = self._start
        for _ in range(4 * MAX_TITLE_LINES):
            if not self._within_reach(start):
                return
            record = self._record(start, separator)
            start = record.end
            if record.n_filled:
                yield record

    def line(self, record: Record) -> int:
        return self.text.count(b"\n", 0, record.start) + self._first_line

    def resume_at(self, offset: int) -> None:
        """Give back the text from `offset` on, to be read as rows."""
        self._lines.put_back(self.text[offset:])

    def _record(self, start: int, separator: str) -> Record:
        end = self.text.index(b"\n", start) + 1
        line = self.text[start:end]
        try:
            if separator == " ":
                cells, _ = split_record(squeeze_spaces(line), 0, separator)
            else:
                cells, end = self._split(start, separator)
        except (OpenQuote, StrayQuote):
            cells = [line]
        return Record([cell.decode() for cell in cells], separator, start, end)

    def _split(self, start: int, separator: str) -> tuple[list[bytes], int]:
        while True:
            try:
                return split_record(self.text, start, separator)
            except OpenQuote:
                size = len(self.text)
                if size - start > MAX_LINE_BYTES or not self._reaches(size):
                    raise

    def _within_reach(self, offset: int) -> bool:
        return offset <= MAX_LINE_BYTES and self._reaches(offset)

    def _reaches(self, offset: int) -> bool:
        """Whether the text goes on at `offset`, reading a block if need be."""
        if offset >= len(self.text):
            self.text += self._lines.take()[0]
        return offset < len(self.text)
