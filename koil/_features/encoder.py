"""The one way from named values to a schema's features."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._features.categories import (
    AnswerReader,
    CategoryReader,
    FlagReader,
    PhraseReader,
    WordsReader,
)
from koil._features.cells import MISSING
from koil._features.columns import DATE_KINDS, Column
from koil._features.layouts import TableLayout
from koil._features.matching import Matcher
from koil._features.one_hot import ListedReader, UndecidedReader, expand
from koil._features.plain import flatten
from koil._features.quantities import (
    HourReader,
    MixedReader,
    MomentReader,
    NumberReader,
)
from koil._features.readers import BadCell, Remark, Setting
from koil._features.report import Reporter
from koil._features.scanner import RecordScanner
from koil._features.schema import Schema
from koil._features.series import scan
from koil._features.tables import RecordTable, Table

Matrix = NDArray[np.float64]

_READERS: dict[str, Any] = {
    **dict.fromkeys(["number", "code"], NumberReader),
    **dict.fromkeys(["mixed", "open"], MixedReader),
    **dict.fromkeys(["text", "numbered"], ListedReader),
    **dict.fromkeys(DATE_KINDS, MomentReader),
    "flag": FlagReader,
    "answer": AnswerReader,
    "time": HourReader,
    "category": CategoryReader,
    "words": WordsReader,
    "phrase": PhraseReader,
}
_BLOCK_CELLS = 2**16  # Columns are written a block of rows at a time, within the cache.


class Encoder:
    """Encodes tables and records by a schema of either version.

    While `learning`, a version-1 schema gains categories in place. A call that raises
    leaves it as it was. With the `report` of a file, messages give that file's lines.
    """

    def __init__(self, schema: Schema, report: Reporter | None = None) -> None:
        if not isinstance(schema._layout, TableLayout):
            raise TypeError("This model reads LIBSVM, whose rows have no named fields.")
        self.schema, self._layout = schema, schema._layout
        self._report = report or Reporter()
        self._setting = Setting(
            MISSING | set(schema._missing), schema.version > 1, self._report.is_file
        )
        self._warnings = self._setting.warnings
        # In a file: the style that the caller gave, and the fallback, for each reader.
        self._styles: dict[type, tuple[str | None, str | None]] = {}
        self._readers = [self._reader(column) for column in self._layout.columns]
        self._growing = [r for r in self._readers if hasattr(r, "prepare")]
        *starts, self._width = accumulate((r.width for r in self._readers), initial=0)
        self._places = {
            reader.column.name: (reader, start)
            for reader, start in zip(self._readers, starts, strict=True)
        }
        self._records = RecordScanner(dict(self._places), self._width)
        self._matcher = Matcher(self._layout, self._records.places, self._report)
        # What the readers of version 2 give is the row itself.
        self._scan_whole = self._records.scan_one if schema.version > 1 else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema,)

    def encode(
        self, table: Table, *, learning: bool, lines: NDArray[np.int64] | None = None
    ) -> Matrix:
        """Return a row of `schema.n_features` cells for each row of `table`."""
        cells = np.empty((len(table), self._width))
        step = max(_BLOCK_CELLS // self._width, 512)
        names = {}
        if not isinstance(table, RecordTable):
            names = self._matcher.match_columns(table.names)
        with self._undone_on_error(learning):
            for start in range(0, len(table), step):
                rows = slice(start, start + step)
                places = range(len(table))[rows] if lines is None else lines[rows]
                cells[rows] = np.nan
                try:
                    self._scan(table, rows, names, cells[rows])
                except BadCell as bad:
                    remark = self._first_fault(table, start, names, bad.args[0])
                    raise self._error(remark, places[remark.row]) from None
                self._give_warnings(places)
        if learning and self._setting.is_file:
            self._remember_styles()
        return self._expanded(cells)

    def encode_one(self, record: Any, *, learning: bool) -> Matrix:
        """Return the row for a dict or a pandas Series."""
        try:
            if self._scan_whole is None:
                with self._undone_on_error(learning):
                    row = self._expanded(self._scan_record(record, 0)[None])[0]
            elif (row := self._scan_whole(record)) is None:  # type: ignore[assignment]
                row = self._scan_record(record, 0)
        except BadCell as bad:
            raise self._error(bad.args[0], None) from None
        if self._warnings:
            self._give_warnings([None])
        return row

    def settle_styles(
        self,
        sample: Table,
        *,
        decimal: str | None,
        dates: str | None,
        separator: str | None,
        learning: bool,
    ) -> None:
        """Decide how to read 1,234 and 01/02/2024 in each column of a file.

        The option comes first, then the column's other cells, the other columns, the
        training file if it was of the same make, and what the separator implies.
        """
        implied = "." if separator in (",", " ", None) else None
        for kinds, given, fallback in [
            ((NumberReader, MixedReader), decimal, implied),
            ((MomentReader,), dates, None),
        ]:
            self._styles |= dict.fromkeys(kinds, (given, fallback))
            evidence: dict[Any, Counter[str]] = {
                reader: reader.evidence(sample.column(reader.column.name))
                for reader in self._readers
                if isinstance(reader, kinds)
            }
            in_file = set().union(*evidence.values())
            for reader, counts in evidence.items():
                reader.style = given or max(
                    counts, key=counts.__getitem__, default=None
                )
                if len(in_file) == 1:
                    reader.fallback = min(in_file)
                elif reader.column.style and separator == self._layout.separator:
                    reader.fallback = reader.column.style
                else:
                    reader.fallback = fallback
        if learning:
            self._remember_styles()

    def _reader(self, column: Column) -> Any:
        if column.kind == "empty":
            return UndecidedReader(column, self._setting, self._reader)
        reader = _READERS[column.kind](column, self._setting)
        if type(reader) in self._styles:
            reader.style, reader.fallback = self._styles[type(reader)]
        return reader

    def _scan(
        self, table: Table, rows: slice, names: dict[str, str], out: Matrix
    ) -> None:
        if isinstance(table, RecordTable):
            records = table.records[rows]
            for row in self._records.scan_many(records, out):
                out[row] = self._scan_record(records[row], row)
        for ours, theirs in names.items():
            reader, start = self._places[ours]
            scan(
                table.column(theirs)[rows], reader, out[:, start : start + reader.width]
            )

    def _scan_record(self, record: Any, row: int) -> Matrix:
        cells = self._records.scan_one(record, row)
        if cells is None:
            known = self._matcher.match_record(flatten(record))
            cells = self._records.scan_one(known, row)
        return np.full(self._width, np.nan) if cells is None else cells

    def _first_fault(
        self, table: Table, start: int, names: dict[str, str], remark: Remark
    ) -> Remark:
        """Look for an earlier row that is bad in a later column."""
        while names and remark.row:
            out = np.full((remark.row, self._width), np.nan)
            try:
                self._scan(table, slice(start, start + remark.row), names, out)
                break
            except BadCell as bad:
                remark = bad.args[0]
        return remark

    def _expanded(self, cells: Matrix) -> Matrix:
        if self._scan_whole is not None:
            return cells
        columns = self._layout.columns
        widths = [column.width for column in columns]
        X = np.zeros((len(cells), sum(widths)))
        for column, values, width, stop in zip(
            columns, cells.T, widths, accumulate(widths), strict=True
        ):
            expand(column, values, X[:, stop - width : stop])
        return X

    @contextmanager
    def _undone_on_error(self, learning: bool) -> Iterator[None]:
        before = []
        for reader in self._growing:
            reader.prepare(learning)
            column = reader.column
            before.append((column, column.kind, column.unit, len(column.categories)))
        try:
            yield
        except BaseException:
            for column, kind, unit, n_categories in before:
                column.kind, column.unit = kind, unit
                del column.categories[n_categories:]
            raise

    def _remember_styles(self) -> None:
        """Keep them for dicts, and for files whose first cells do not tell."""
        for reader in self._readers:
            reader.column.style = reader.column.style or getattr(reader, "style", None)

    def _error(self, remark: Remark, line: Any) -> Exception:
        for unsaid in self._warnings:  # To be said when that value next comes.
            self._places[unsaid.field][0].forget_warning()
        self._warnings.clear()
        return self._report.error(remark.text, line, field=remark.field)

    def _give_warnings(self, lines: Any) -> None:
        while self._warnings:
            text, row, field, topic = self._warnings.pop(0)
            line = lines[row] if row < len(lines) else None
            self._report.warn(text, line, topic=topic or f"cells of {field}")
