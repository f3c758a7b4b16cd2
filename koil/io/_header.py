"""Find the separator and the header of a CSV file, below whatever titles it has."""

from collections import Counter
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from koil._features.cells import MISSING, fold
from koil._features.names import Names, check_width, position
from koil._features.report import InputError, Reporter, listed
from koil.io._limits import MAX_TITLE_LINES
from koil.io._lines import Lines
from koil.io._options import Options
from koil.io._preview import Preview, Record
from koil.io._rows import Expected

_ROWS_TO_COMPARE = 20


class Header(NamedTuple):
    record: Record  # The header, or the first row if there is none.
    names: list[str]
    in_file: bool


def find_header(lines: Lines, options: Options, model: Expected | None) -> Header:
    """Return the header, and leave `lines` at the first row."""
    likely = "," if isinstance(options.features, list) else None
    if model is not None and model.separator != " ":
        likely = model.separator or ","
    finder = _Finder(Preview(lines, options.separator, likely), options, lines.report)
    if model is not None and (options.header is False or not model.has_header):
        unlabelled = [name for name in model.names if name != model.label]
        header = finder.by_order(
            [list(model.names), unlabelled], numeric=model.has_numbers
        )
    elif model is not None:
        header = finder.by_names(list(model.needed))
    elif isinstance(options.features, int):
        header = finder.by_count(options.features)
    elif options.features is not None:
        header = finder.by_names(list(options.features))
    else:
        header = finder.by_shape()
    record, preview = header.record, finder.preview
    check_width(len(record.cells), lines.report, preview.line(record))
    if not header.in_file:
        finder.check_titles(record)
    preview.resume_at(record.end if header.in_file else record.start)
    return header


class _Finder:
    """Only `by_shape` looks past the header: the others serve live pipes."""

    def __init__(self, preview: Preview, options: Options, report: Reporter) -> None:
        self.preview, self._options, self._report = preview, options, report

    def by_names(self, wanted: list[str]) -> Header:
        """Find the line that names the model's columns, or else comes closest."""
        best, most_found = None, 0
        for record in self.preview.candidates():
            past_best = best is not None and record.start > best.record.start
            if past_best and 2 * most_found > len(wanted) and record.has_values:
                break
            names = Names(record.cells)
            places = [p for name in wanted if (p := names.find(name)) is not None]
            if len(places) > most_found:
                width = max(record.width, max(places) + 1)
                best, most_found = (
                    Header(record, record.cells[:width], True),
                    len(places),
                )
            if most_found == len(wanted):
                break
        if best is None:
            raise self._error(
                f"no header names the expected columns ({listed(wanted)}). If the file "
                "has them in the same order but no header, pass `header=False`."
            )
        return best  # What it lacks is reported when the columns are matched.

    def by_order(self, choices: list[list[str]], *, numeric: bool) -> Header:
        """Find the first line with as many cells as one of these lists of names."""
        for record in self.preview.candidates():
            for names in choices:
                if self._fits(record, len(names), numeric):
                    in_file = self._options.header
                    if in_file is None:
                        in_file = numeric and _reads_as_header(record)
                    return Header(record, names, in_file)
        counts = " or ".join(sorted({str(len(names)) for names in choices}))
        raise self._error(
            f"columns are taken by their order, but no line has {counts} cells."
        )

    def by_count(self, n_features: int) -> Header:
        """Find the first line with so many cells, besides those that options name."""
        options = self._options
        named = {*filter(None, [options.label, options.id_column]), *options.ignore}
        width = n_features + len(named)
        for record in self.preview.candidates():
            if self._fits(record, width, numeric=True):
                in_file = options.header
                if in_file is None:
                    words = (name for name in named if not position(name, width))
                    in_file = any(map(record.holds, words)) or _reads_as_header(record)
                names = record.cells[:width] if in_file else [""] * width
                return Header(record, names, in_file)
        raise self._error(
            f"the model takes {n_features} columns by their order, but no line has "
            f"{width} cells. Name any other columns with `label=`, "
            "`id_column=` or `ignore=`."
        )

    def by_shape(self) -> Header:
        """Find where a regular table starts, and in it the label's name."""
        tables = [self._table(separator) for separator in self.preview.separators]
        tables = sorted(filter(None, tables), key=len, reverse=True)
        label, in_file = self._options.label or "", self._options.header
        numbered = bool(tables) and position(label, len(tables[0][0].cells)) is not None
        if label and not numbered and in_file is not False:
            for table in tables:
                for index, record in enumerate(table):
                    # Further down, "fraud" is more likely a label than its column.
                    if record.holds(label) and not (index and record.has_values):
                        return _header_of(table[index:], in_file=True)
            # Rows that do not fit this header are reported later, with their lines.
            for record in self.preview.candidates():
                if (
                    record.n_filled > 1
                    and record.holds(label)
                    and not record.has_values
                    and record.separator != " "
                ):
                    return _header_of([record], in_file=True)
        if not tables:
            raise self._error(
                "found only one column. If the separator is not a comma, semicolon, "
                "tab, bar or space, name it with `separator=`."
            )
        table = tables[0]
        if in_file is None:
            in_file = not numbered or self._starts_with_header(table)
        return _header_of(table, in_file=in_file)

    def check_titles(self, first_row: Record) -> None:
        """With no header to mark the start, a title could as well be a broken row."""
        for record in self.preview.records(first_row.separator):
            if record.start >= first_row.start:
                return
            line = self.preview.line(record)
            if record.n_filled > 1 and 2 * record.n_values > record.n_filled:
                raise self._report.error(
                    f"this row has {len(record.cells)} cells and does not fit the "
                    f"table that starts on line {self.preview.line(first_row)}.",
                    line,
                )
            self._report.warn("this line is taken for a title, and skipped.", line)

    def _table(self, separator: str) -> list[Record]:
        """Return the records of the usual width, from the first that is no title."""
        n_records = MAX_TITLE_LINES + _ROWS_TO_COMPARE
        records = list(islice(self.preview.records(separator), n_records))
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

    def _starts_with_header(self, table: list[Record]) -> bool:
        if not any(record.has_values for record in table):
            raise self._report.error(
                "is this line a header or a row? Say so with `header=True` or "
                "`header=False`.",
                self.preview.line(table[0]),
            )
        return _reads_as_header(table[0])

    def _fits(self, record: Record, width: int, numeric: bool) -> bool:
        if len(self.preview.separators) > 1:
            if width == 1:  # Any text is one cell to a separator that it lacks.
                return record.separator == "," and record.width == 1
            if record.separator == " " and numeric and not record.has_values:
                return False  # The words of a title.
        return len(record.cells) == width or record.width == width

    def _error(self, reason: str) -> InputError:
        if not self.preview.text.strip():
            reason = "the file is empty."
        elif b"\0" in self.preview.text:
            reason = "this is binary data, in no format that can be read."
        return self._report.error(reason)


def _reads_as_header(record: Record) -> bool:
    texts = [fold(cell) for cell in record.cells]
    # Only the first name is commonly left empty; a row may lack all of its numbers.
    return not record.has_values and MISSING.isdisjoint(texts[1 : record.width])


def _header_of(table: list[Record], *, in_file: bool) -> Header:
    """Leave out the empty cells that a separator at the end of each line makes."""
    first = table[0]
    if not in_file:
        return Header(first, [""] * max(record.width for record in table), False)
    width = max(first.width, median_high(record.width for record in table))
    return Header(first, first.cells[:width], True)
