"""The one way from named values to a schema's features."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from koil._records.growth import Grower
from koil._records.names import Hints, Names, is_parent
from koil._records.one_hot import (
    ListedReader,
    UndecidedReader,
    expanded,
    undone_on_error,
)
from koil._records.readers import (
    LOST_DIGITS,
    READERS,
    BadCell,
    ColumnReader,
    MomentReader,
    Outgrown,
    QuantityReader,
    Remark,
    RestReader,
    Setting,
    find_styles,
)
from koil._records.report import InputError, Reporter, listed, shown
from koil._records.scanner import RecordScanner, Scanner
from koil._records.schema import Column, Role, Schema, TableLayout
from koil._records.tables import (
    Floats,
    Origin,
    RecordTable,
    Table,
    are_rounded_to_float32,
    as_series,
    flatten,
    scan,
)

_BLOCK_CELLS = 2**16  # Columns are written a block of rows at a time, within the cache.
_ROWS_FOR_STYLES = 2_000
_NAMES_KEPT = 1_000
_WARNINGS = 10


_Shortcut: TypeAlias = Callable[[object], Floats | None]


def _decline(record: object) -> None:
    return None


class Growth(NamedTuple):
    """From this row on, another encoder reads by a larger schema."""

    row: int
    encoder: "Encoder"

    @property
    def schema(self) -> Schema:
        return self.encoder.schema


class _Mode(Enum):
    FIXED = auto()
    GROWING = auto()
    LENIENT = auto()


class Encoder:
    """Encodes tables and records by a schema of either version.

    `hints` are for the fields that come later. While `learning`, a schema of version 1
    gains categories in place. A call that raises leaves it as it was. It is not safe
    for threads.
    """

    def __init__(self, schema: Schema, hints: Hints | None = None) -> None:
        if schema.is_sparse:
            raise TypeError("This model reads LIBSVM, whose rows have no named fields.")
        self.schema, self.hints = schema, hints or Hints()
        # By mode, and by whether for a file, of which only the latest is kept.
        self._scans: dict[tuple[_Mode, bool], _Scan] = {}
        # The compiled way for a dict with nothing amiss, once there has been a dict.
        self._read_fixed: _Shortcut = _decline
        self._read_growing: _Shortcut = _decline

    def __reduce__(self) -> tuple[type["Encoder"], tuple[Schema, Hints]]:
        return type(self), (self.schema, self.hints)

    def encode(
        self, table: Table, *, learning: bool = False, lenient: bool = False
    ) -> Floats:
        """Return a row of `schema.n_features` cells for each row of `table`.

        If `lenient`, whatever cannot be read counts as missing, with a warning.
        """
        scan = self._scan(_Mode.LENIENT if lenient else _Mode.FIXED, table)
        return scan.table(table, 0, learning)

    def encode_one(self, record: object, *, learning: bool = False) -> Floats:
        """Return the row for a dict or a pandas Series."""
        row = self._read_fixed(record)
        if row is None:
            scan = self._scan(_Mode.FIXED, None)
            self._read_fixed = scan.shortcut
            row = scan.record(record, learning)
            assert row is not None
        return row

    def encode_fitting(self, record: object) -> Floats | None:
        """Return the row of a record to be learned; None if the schema must grow."""
        row = self._read_growing(record)
        if row is None:
            scan = self._scan(_Mode.GROWING, None)
            self._read_growing = scan.shortcut
            row = scan.record(record, True)
        return row

    def encode_growing(
        self, table: Table, n_earlier: int = 0
    ) -> tuple[Floats, list[Growth]]:
        """Encode rows to be learned, and say at which of them the schema grows.

        The rows are as wide as the last schema's, with NaN in cells that came later.
        The stream has had `n_earlier` rows.
        """
        encoder, start, parts = self, 0, []
        growths: dict[int, Growth] = {}
        while True:
            scan = encoder._scan(_Mode.GROWING, table, start)
            parts.append(scan.table(table, start, True))
            start += len(parts[-1])
            if start == len(table):
                break
            (record,) = table[start : start + 1].to_records()
            encoder = Encoder(scan.grown(record, n_earlier + start), self.hints)
            encoder._scans[_Mode.GROWING, scan.origin is not None] = scan.successor(
                encoder.schema
            )
            growths[start] = Growth(start, encoder)
        if not growths:
            return parts[0], []
        X, start = np.full((len(table), parts[-1].shape[1]), np.nan), 0
        for part in parts:
            X[start : start + len(part), : part.shape[1]] = part
            start += len(part)
        return X, list(growths.values())

    def _scan(self, mode: _Mode, table: Table | None, start: int = 0) -> "_Scan":
        origin = None if table is None else table.origin
        if mode is _Mode.GROWING and not self.schema.has_tokens:
            mode = _Mode.FIXED
        scan = self._scans.get((mode, origin is not None))
        if scan is None or scan.origin is not origin:
            setting = Setting(
                frozenset(self.schema.missing),
                is_hashed=self.schema.has_tokens,
                is_file=origin is not None,
                is_growing=mode is _Mode.GROWING,
                is_lenient=mode is _Mode.LENIENT,
            )
            scan = _Scan(self.schema, self.hints, origin, setting)
            self._scans[mode, origin is not None] = scan
        if table is not None and scan.origin is not None:
            scan.settle_styles(table, start)
        return scan


class _Scan:
    """A schema's readers for one source of rows, and the names that it has used."""

    def __init__(
        self,
        schema: Schema,
        hints: Hints,
        origin: Origin | None,
        setting: Setting,
        inherited: Iterable[ColumnReader] = (),
        report: Reporter | None = None,
    ) -> None:
        self.origin = origin
        self._schema, self._hints, self._setting = schema, hints, setting
        self._report = report or (origin.report if origin else Reporter())
        self._warnings = setting.warnings
        self._readers = list(inherited)
        self._n_settled = len(self._readers)
        self._places: dict[str, list[tuple[Scanner, int]]] = {}
        self._width = 0
        for index, column in enumerate(schema.columns):
            if index == len(self._readers):
                self._readers.append(self._reader(column))
            reader = self._readers[index]
            self._places.setdefault(column.name, []).append((reader, self._width))
            self._width += reader.width
        self._cover()
        self._records = RecordScanner(self._width, self._warnings)
        self._own = {*self._places, *schema.empty_names}
        self._found: dict[str, str | None] = {name: name for name in schema.header}
        unsettled = {c.name for c in schema.columns if c.step or c.kind == "open"}
        unsettled.update(schema.empty_names)
        for name in schema.header:
            self._route(name, is_open=name in unsettled)
        self._header: tuple[Names, list[str]] | None = None
        self._n_warnings = 0
        # What the readers of version 2 give is the row itself.
        self.shortcut = self._records.scan_quietly if setting.is_hashed else _decline

    @cached_property
    def _grower(self) -> Grower | None:
        return Grower(self._schema, self._hints) if self._setting.is_growing else None

    def successor(self, schema: Schema) -> "_Scan":
        """Return the scan for a grown schema, with the styles that this has settled."""
        return _Scan(
            schema, self._hints, self.origin, self._setting, self._readers, self._report
        )

    def record(self, record: object, learning: bool) -> Floats | None:
        """Return one record's row, or None if it has outgrown the schema."""
        try:
            with self._transaction(learning):
                cells = self._scan_record(record, 0)
        except Outgrown:
            self._withdraw_warnings()
            return None
        except BadCell as bad:
            raise self._error(bad.args[0], None) from None
        self._give_warnings(None, 0)
        return self._features(cells[None])[0]

    def table(self, table: Table, first: int, learning: bool) -> Floats:
        """Return the rows from `first` on, up to any that has outgrown the schema."""
        cells = np.empty((len(table) - first, self._width))
        names = {} if isinstance(table, RecordTable) else self._match_columns(table)
        step = max(_BLOCK_CELLS // self._width, 512)
        with self._transaction(learning):
            for start in range(first, len(table), step):
                block = cells[start - first : start - first + step]
                fault = self._first_fault(table, start, names, block)
                if isinstance(fault, Outgrown):
                    self._give_warnings(table, start)
                    return cells[: start - first + fault.args[0].row].copy()
                if fault is not None:
                    remark = fault.args[0]
                    raise self._error(remark, table.line(start + remark.row))
                self._give_warnings(table, start)
        if learning and self.origin is not None:
            self._remember_styles()
        return self._features(cells)

    def grown(self, record: Mapping[str, object], row: int) -> Schema:
        """Return the schema that holds a record which has outgrown this one."""
        assert self._grower is not None
        values = {}
        for ours, theirs in self._match(record).items():
            for scanner, _ in self._places.get(ours, ()):
                try:
                    out = np.full((1, scanner.width), np.nan)
                    scan(as_series([record[theirs]]), scanner, out)
                except Outgrown:
                    values[ours] = record[theirs]
                except BadCell:
                    pass  # The grown scan meets it again, and knows its line.
        self._withdraw_warnings()
        assert values
        return self._grower.grown(values, row)

    # Readers

    def _reader(self, column: Column) -> ColumnReader:
        setting = self._setting
        if column.kind == "empty":
            return UndecidedReader(column, setting, self._reader)
        if column.kind in ("text", "numbered"):
            return ListedReader(column, setting)
        first = self._places.get(column.name, [(None, 0)])[0][0]
        if (
            column.kind == "rest"
            and isinstance(first, ColumnReader)
            and first.width == 1
        ):
            return RestReader(column, setting, first)
        reader = READERS.get(column.kind, READERS["category"])(column, setting)
        if self.origin is not None and isinstance(reader, QuantityReader):
            self._default_style(reader, self.origin)
        return reader

    def _cover(self) -> None:
        """Where a column is read as a category too, nothing else in it is a fault."""
        for places in self._places.values():
            readers = [r for r, _ in places if isinstance(r, ColumnReader)]
            if len(readers) > 1:
                roles = {role for r in readers for role, _ in r.column.runs}
                for reader in readers:
                    reader.is_covered = Role.CATEGORY in roles

    def _transaction(self, learning: bool) -> AbstractContextManager[None]:
        if self._setting.is_hashed:
            return nullcontext()
        return undone_on_error(self._readers, learning)

    # Styles

    def settle_styles(self, table: Table, start: int) -> None:
        """Decide how a file's new readers take 1,234 and 01/02/2024.

        The option comes first, then the column's other cells, the other columns, the
        training file if it was of the same make, and what the separator implies.
        """
        if self._n_settled == len(self._readers) or start == len(table):
            return
        assert self.origin is not None
        sample = table[start : start + _ROWS_FOR_STYLES]
        theirs = self._match(sample.names)
        new = [
            r for r in self._readers[self._n_settled :] if isinstance(r, QuantityReader)
        ]
        columns = [(r, sample.column(theirs.get(r.column.name, ""))) for r in new]
        origin, self._n_settled = self.origin, len(self._readers)
        for reader, own, agreed in find_styles(columns, origin.decimal, origin.dates):
            reader.style, reader.fallback = own, agreed or reader.fallback

    def _default_style(self, reader: QuantityReader, origin: Origin) -> None:
        is_date = isinstance(reader, MomentReader)
        reader.style = origin.dates if is_date else origin.decimal
        if reader.column.style and origin.separator == self._schema.separator:
            reader.fallback = reader.column.style
        elif not is_date and origin.separator in (",", " ", None):
            reader.fallback = "."

    def _remember_styles(self) -> None:
        """Keep them for dicts, and for files whose first cells do not tell."""
        for reader in self._readers:
            reader.column.style = reader.column.style or getattr(reader, "style", None)

    # Cells

    def _features(self, cells: Floats) -> Floats:
        is_hashed = self._setting.is_hashed
        return cells if is_hashed else expanded(self._schema.columns, cells)

    def _first_fault(
        self, table: Table, start: int, names: dict[str, str], out: Floats
    ) -> BadCell | None:
        """Fill a block up to its first row that is amiss, and return what is."""
        fault = None
        while True:
            out[:] = np.nan
            try:
                self._scan_block(table, slice(start, start + len(out)), names, out)
            except BadCell as bad:  # An earlier row may be amiss in a later column.
                self._withdraw_warnings()
                fault, out = bad, out[: bad.args[0].row]
            else:
                return fault

    def _scan_block(
        self, table: Table, rows: slice, names: dict[str, str], out: Floats
    ) -> None:
        if isinstance(table, RecordTable):
            records = table.records[rows]
            for row in self._records.scan_many(records, out):
                out[row] = self._scan_record(records[row], row)
        for ours, theirs in names.items():
            series = table.column(theirs)[rows]
            for scanner, start in self._places.get(ours, ()):
                cells = out[:, start : start + scanner.width]
                scan(series, scanner, cells if start >= 0 else np.empty((len(out), 1)))

    def _scan_record(self, record: object, row: int) -> Floats:
        cells = self._records.scan_one(record, row)
        if cells is not None:
            return cells
        try:
            flat = flatten(record)
        except InputError as error:
            raise BadCell(Remark(str(error), row, error.field or "")) from None
        names = self._match(flat)
        if self._own.isdisjoint(names) and not self._setting.is_lenient:
            raise BadCell(Remark(self._none_of_ours("record", flat), row, ""))
        known = {ours: flat[theirs] for ours, theirs in names.items()}
        cells = self._records.scan_one(known, row)
        return np.full(self._width, np.nan) if cells is None else cells

    # Names. As in a header, case and spacing count only to tell two columns apart.

    def _route(self, name: str, *, is_open: bool) -> None:
        grower = self._grower if is_open else None
        if grower and (lookout := grower.lookout(name, self._setting)):
            self._places.setdefault(name, []).append((lookout, -1))
        self._records.add(name, self._places.get(name, ()), name in self._own)

    def _match_columns(self, table: Table) -> dict[str, str]:
        """Map the schema's columns to their names in a frame or a file."""
        names = self._match(table.names)
        if not len(table) or self._setting.is_lenient:
            return names
        if self._own.isdisjoint(names):
            raise self._report.error(self._none_of_ours("table", table.names))
        for column in self._schema.columns:
            theirs = names.get(column.name) if column.kind == "category" else None
            if theirs is not None and are_rounded_to_float32(table.column(theirs)):
                reason = f"column {shown(theirs)} {LOST_DIGITS}."
                raise self._report.error(reason, field=theirs)
        absent = [
            c.name for c in self._schema.columns if not c.step and c.name not in names
        ]
        if absent:
            warn = self._report.warn if self.origin else self._report.warn_again
            warn(
                "columns that the model reads are absent, and count as missing: "
                f"{listed(absent)}."
            )
        return names

    def _match(self, names: Iterable[str]) -> dict[str, str]:
        """Return their name for each of ours, and for each that may become ours."""
        matched: dict[str, str] = {}
        unknown: list[str] = []
        for name in names:
            ours = (
                self._found[name] if name in self._found else self._find(name, unknown)
            )
            is_read = ours in self._places or ours in self._own
            if ours is not None and is_read and (ours == name or ours not in matched):
                matched[ours] = name
        if unknown:
            self._warn_of_unknown(unknown)
        return matched

    def _find(self, name: str, unknown: list[str]) -> str | None:
        header, grower = self._schema.header, self._grower
        if self._header is None:
            self._header = Names(header), sorted(header)
        place = self._header[0].find(name.strip())
        ours = None if place is None else header[place]
        is_new = ours is None and not is_parent(name, self._header[1])
        if is_new and grower and grower.is_ignored(name):
            is_new = False
        may_join = is_new and grower is not None and grower.admits(name)
        if is_new and not may_join:
            unknown.append(name)
        if len(self._found) < len(header) + _NAMES_KEPT:
            self._found[name] = name if may_join else ours
        elif not may_join:
            return ours
        if ours not in self._own and name not in self._places:
            self._route(name, is_open=may_join)
        return name if may_join else ours

    def _none_of_ours(self, noun: str, names: Iterable[str]) -> str:
        return (
            f"this {noun} has none of the model's columns, which are "
            f"{listed(self._schema.used_names, 8)}. It has "
            f"{listed(list(names), 8) or 'no field'}."
        )

    # Messages

    def _warn_of_unknown(self, names: list[str]) -> None:
        self._n_warnings += 1
        if self._n_warnings <= _WARNINGS and not self._setting.is_lenient:
            cause = "has no room for" if self._grower else "does not know"
            self._warnings.append(
                Remark(
                    f"fields that the model {cause} are ignored: {listed(names, 5)}."
                    + " Further ones go unreported." * (self._n_warnings == _WARNINGS),
                    -1,
                    "",
                )
            )

    def _error(self, remark: Remark, line: int | None) -> InputError:
        self._withdraw_warnings()
        return self._report.error(remark.text, line, field=remark.field or None)

    def _withdraw_warnings(self) -> None:
        """Leave those of cells to be given when their values next come."""
        for unsaid in self._warnings:
            for reader, _ in (
                self._places.get(unsaid.field, ()) if unsaid.row >= 0 else ()
            ):
                if isinstance(reader, ColumnReader):
                    reader.forget_warning()
        self._warnings[:] = [remark for remark in self._warnings if remark.row < 0]

    def _give_warnings(self, table: Table | None, start: int) -> None:
        while self._warnings:
            text, row, field, topic = self._warnings.pop(0)
            line = None if table is None or row < 0 else table.line(start + row)
            self._report.warn(
                text, line, topic=topic or (field and f"cells of {field}")
            )


def column_encoder(column: Column, like: Schema | None) -> Encoder:
    """Return the encoder of one column, which reads as that of a schema does."""
    separator = like.separator if like else None
    layout = TableLayout(None, [column], [column.name], True, separator)
    return Encoder(Schema(layout, None, like.missing if like else [], version=2))
