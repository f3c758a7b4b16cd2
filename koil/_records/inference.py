"""What a table's first rows show: its schema, its times, and any leak of the label."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from koil._records.encoder import Encoder, column_encoder
from koil._records.kinds import (
    ColumnSample,
    are_times,
    dates_in,
    direction,
    formatted,
    hashed_column,
    kind_in_style,
    packed_times,
    serial_dates,
    unit_of_times,
)
from koil._records.names import (
    Hints,
    Names,
    check_name,
    check_width,
    is_parent,
    lasting_names,
    natural_order,
)
from koil._records.one_hot import DEFAULT_MAX_CATEGORIES, one_hot_column
from koil._records.readers import (
    READERS,
    find_styles,
)
from koil._records.report import InputError, QuietReporter, Reporter, shown
from koil._records.schema import DATE_KINDS, Column, Field, Role, Schema, TableLayout
from koil._records.tables import (
    ColumnTable,
    Floats,
    Origin,
    RecordTable,
    Table,
    as_series,
)
from koil._records.times import ANY_FORMAT, DATE_STYLES


def infer_schema(
    table: Table,
    hints: Hints | None = None,
    *,
    earlier: Schema | None = None,
    provisional: bool = False,
    grows: bool = True,
) -> Schema:
    """Return a schema of version 2.

    Parameters
    ----------
    earlier : Schema, optional
        One made from the first few of these rows. Its label is kept, and so is what it
        knows of their file.
    provisional : bool
        Whether more rows are awaited. Then nothing draws a warning, and hints may name
        fields that have not yet come.
    grows : bool
        Whether the schema will be grown. If not, an empty column gets cells at once.
    """
    rows = FirstRows.of(table, hints or Hints(), earlier, provisional)
    found = [
        (column, sample)
        for sample in rows.samples()
        if (column := hashed_column(sample, rows.report, provisional=provisional))
    ]
    # By name, so that the order of a record's keys makes no difference to a model.
    found.sort(key=lambda pair: natural_order(pair[0].name))
    if "time" not in rows.roles.values():
        _choose_clock([pair for pair in found if pair[0].kind == "moment"])
    # An empty column is as one that has not come, since a record may omit its nulls.
    filled = [pair for pair in found if pair[0].kind != "open"]
    schema = rows.schema(filled if grows and filled else found, version=2)
    used = set(schema.used_names)
    schema.empty_names.extend(c.name for c, _ in found if c.name not in used)
    return schema


def check_columns(table: Table, hints: Hints) -> None:
    """Refuse a column that no kind fits, such as rounded IDs, though more may come."""
    rows = FirstRows.of(table, hints, None, provisional=True)
    for sample in rows.samples():
        hashed_column(sample, rows.report)


def infer_one_hot(
    table: Table, hints: Hints | None = None, max_categories: int | None = None
) -> Schema:
    """Return a schema of version 1, with no label."""
    rows = FirstRows.of(table, hints or Hints(), None, provisional=False)
    bound = max_categories or DEFAULT_MAX_CATEGORIES
    found = [
        (column, sample)
        for sample in rows.samples()
        if (column := one_hot_column(sample, rows.report, bound))
    ]
    return rows.schema(found, version=1)


@dataclass
class FirstRows:
    """A table, with what the caller and its file say of it."""

    table: Table
    hints: Hints
    earlier: Schema | None
    is_provisional: bool
    origin: Origin
    report: Reporter
    header: list[str]  # Every column, in order.
    names: list[str]  # Those that may be features.
    roles: dict[str, str]
    keep_case: set[str]

    @classmethod
    def of(
        cls, table: Table, hints: Hints, earlier: Schema | None, provisional: bool
    ) -> "FirstRows":
        report = QuietReporter(table.report) if provisional else table.report
        if not len(table):
            raise report.error("there are no rows to learn from.")
        origin, aside = table.origin or Origin(report), set()
        if earlier is not None and isinstance(layout := earlier.layout, TableLayout):
            aside = {*layout.aside, layout.label}
            if table.origin is None:
                origin = _origin_of(layout, earlier.missing, report)
        header = list(dict.fromkeys([*origin.header, *table.names]))
        check_name(max(header, key=len, default=""), report)
        roles, keep_case = hints.resolve(
            header, report, allow_unknown=provisional, by_position=report.is_file
        )
        names = [name for name in table.names if name not in aside]
        if isinstance(table, RecordTable):
            longest = max(map(len, table.flat_records))
            lasting = set(lasting_names(table.name_counts, longest, roles, report))
            names = [name for name in names if name in lasting]
        header = list(dict.fromkeys([*origin.header, *names]))
        check_width(len(header), report)
        return cls(
            table,
            hints,
            earlier,
            provisional,
            origin,
            report,
            header,
            names,
            roles,
            keep_case,
        )

    @cached_property
    def missing(self) -> frozenset[str]:
        given = Hints(missing=self.origin.missing).missing_keys
        return frozenset([*given, *self.hints.missing_keys])

    def samples(self) -> Iterator[ColumnSample]:
        """Yield the columns that are neither ignored, nor lists, nor empty stubs."""
        ordered, origin = sorted(self.names), self.origin
        declared, unnamed = set(origin.declared), set(origin.unnamed)
        for name in self.names:
            if self.roles.get(name) == "ignore":
                continue
            sample = ColumnSample(
                name,
                self.table.column(name),
                self.missing,
                hint=self.roles.get(name),
                time_format=self.hints.time_codes,
                keep_case=name in self.keep_case,
                is_declared=name in declared,
                is_unnamed=name in unnamed,
            )
            if (
                list in sample.types
            ):  # A few are faults, to be reported with their rows.
                values = [None if isinstance(v, list) else v for v in sample.values]
                n_blank = sample.values.count(None)
                if 2 * (values.count(None) - n_blank) >= len(values) - n_blank:
                    self.report.warn(
                        f"column {shown(name)} holds lists, and is left out."
                    )
                    continue
                sample = replace(sample, series=as_series(values))
            is_stub = sample.is_unnamed or is_parent(name, ordered)
            if not is_stub or len(sample.present):
                yield sample

    def schema(self, found: list[tuple[Column, ColumnSample]], version: int) -> Schema:
        origin, columns = self.origin, [column for column, _ in found]
        if not columns:
            besides = " besides the label" * self.report.is_file
            raise self.report.error(f"there is no column to learn from{besides}.")
        form = self.hints.time_codes
        if (
            form
            and not self.is_provisional
            and all(c.time_format != form for c in columns)
        ):
            raise self.report.error(
                f"no column holds times as `time_format=` has them, {shown(form)}."
            )
        for column in columns:
            column.zones = self.hints.zones if column.kind in DATE_KINDS else ""
        self._set_styles(found)
        for column, sample in found if version > 1 else ():
            if column.kind == "number" and sample.hint is None and sample.holds_text:
                column.kind = kind_in_style(column, sample)
        features = set(self.names)
        layout = TableLayout(
            None,
            columns,
            self.header,
            origin.has_header,
            origin.separator,
            aside=[name for name in self.header if name not in features],
            declared=sorted(origin.declared),
            unnamed=sorted(origin.unnamed),
            decimal=origin.decimal,
            dates=origin.dates,
        )
        schema = Schema(layout, None, sorted(self.missing), version)
        if self.earlier is None or not (self.earlier.label or self.earlier.classes):
            return schema
        return schema.with_label(self.earlier.label, self.earlier.classes)

    def _set_styles(self, found: list[tuple[Column, ColumnSample]]) -> None:
        series = {
            column.name: (READERS[column.kind](column, sample.setting), sample.series)
            for column, sample in found
            if column.kind in ("number", "code", "mixed", *DATE_KINDS)
            and sample.holds_text
        }
        origin = self.origin
        styles = find_styles(list(series.values()), origin.decimal, origin.dates)
        for reader, own, agreed in styles:
            if len(reader.telling(series[reader.column.name][1])):
                reader.column.style = own or agreed


def _origin_of(layout: TableLayout, missing: list[str], report: Reporter) -> Origin:
    """Return what a schema knows of its file. Of frames and dicts it knows nothing."""
    return Origin(
        report,
        layout.names if layout.aside else (),
        layout.has_header,
        layout.separator,
        layout.decimal,
        layout.dates,
        missing,
        layout.declared,
        layout.unnamed,
    )


def _choose_clock(moments: list[tuple[Column, ColumnSample]]) -> None:
    """Take the time that the rows follow most closely."""
    best, best_rank = None, (0.0, 0)
    for column, sample in moments:
        is_fixed = column.time_format not in ("", ANY_FORMAT)
        styles = DATE_STYLES[:1] if is_fixed else DATE_STYLES
        readings = [sample.seconds(style, column) for style in styles]
        n_read = [np.count_nonzero(~np.isnan(seconds)) for seconds in readings]
        for seconds, n_rows in zip(readings, n_read, strict=True):
            is_filled = 2 * n_rows > len(sample.series)
            if n_rows == max(n_read) and is_filled and direction(seconds) > 0:
                steps = np.diff(seconds[~np.isnan(seconds)])
                rank = (1 + float(np.sign(steps).sum()), int(n_rows))
                if best is None or rank > best_rank:
                    best, best_rank = column, rank
    if best is not None:
        best.kind = "clock"


# Times to sort rows by


def time_readers(
    table: Table, hints: Hints, schema: Schema | None = None
) -> dict[str, Callable[[Table], Floats]]:
    """Return, for each column that may be the clock, what reads its seconds.

    That takes any later table, gives NaN for a bad cell, and neither warns nor raises.
    """
    if schema is None or schema.clock_column is None:
        first = FirstRows.of(table, hints, None, provisional=True)
        named = "time" in first.roles.values()
        found = [
            (column, sample)
            for sample in first.samples()
            if sample.hint == ("time" if named else None)
            and (column := _as_time(sample, first))
        ]
        if not found:
            return {}
        schema = first.schema(found, version=2)
        columns = schema.columns
    else:
        columns = [schema.clock_column]
    return {c.name: partial(_quietly, column_encoder(c, schema), {}) for c in columns}


def _as_time(sample: ColumnSample, first: FirstRows) -> Column | None:
    if sample.hint:
        return hashed_column(sample, first.report)
    if sample.time_format and (column := formatted(sample, sample.time_format)):
        return column
    with suppress(InputError):  # Only a model's first rows have to tell the unit.
        if column := serial_dates(sample, first.report) or packed_times(sample):
            return column
    numbers = sample.numbers
    if numbers is None:
        return dates_in(sample)
    numbers = numbers[np.isfinite(numbers)]
    if are_times(sample.name, numbers):
        return Column(sample.name, "moment", unit=unit_of_times(numbers))
    return None


def _quietly(
    encoder: Encoder, origins: dict[Origin | None, Origin], table: Table
) -> Floats:
    if table.origin not in origins:
        quiet = QuietReporter(table.report)
        origins[table.origin] = replace(table.origin or Origin(quiet), report=quiet)
    (name,) = encoder.schema.header
    place = Names(table.names).find(name)
    series = table.column(name if place is None else table.names[place])
    rows = ColumnTable({name: series}, len(table), origins[table.origin])
    return encoder.encode(rows, lenient=True)[:, 0]


# Leaks

_FEWEST_OF_A_CLASS = 15
_MOST_ERRORS = 0.02  # Of the smaller class.
_FEWEST_RUNS = 8
_MOST_WARNINGS = 3


def warn_of_leaks(
    schema: Schema,
    X: Floats,
    y: NDArray[np.int8],
    report: Reporter | None = None,
) -> None:
    """Warn of columns that, each alone, tell these rows' labels all but exactly.

    `y` holds 1, 0 and -1 for no label.
    """
    X, is_positive = np.asfortranarray(X[y >= 0]), y[y >= 0] == 1
    n_smaller = min(is_positive.sum(), (~is_positive).sum())
    # In rows that are sorted by label, anything that drifts would seem to tell.
    n_runs = np.count_nonzero(np.diff(is_positive)) + 1
    if n_smaller < _FEWEST_OF_A_CLASS or n_runs < _FEWEST_RUNS:
        return
    if len({field.name for field in schema.fields}) < 2:
        return
    leaks = {
        field.name: None
        for field in schema.fields
        if _errors(field, X[:, field.start : field.start + field.width], is_positive)
        <= _MOST_ERRORS * n_smaller
    }
    for name in list(leaks)[:_MOST_WARNINGS]:
        (report or Reporter()).warn(
            f"column {shown(name)} alone gives away the label of the first {len(X):,} "
            "rows. If it is only known once the label is, leave it out with `ignore=`, "
            "or the model will do far worse in use than in tests."
        )


def _errors(field: Field, cells: Floats, is_positive: NDArray[np.bool_]) -> int:
    """Count the rows that the best simple rule on these cells gets wrong."""
    if field.role == Role.WORDS or field.width == 1:
        values = cells[:, 0]
    else:  # One-hot: any weights that keep its patterns apart.
        values = cells @ np.sqrt(np.arange(field.width) + np.pi)
    is_missing = np.isnan(values)
    among_missing = _minority(is_positive[is_missing])
    values, is_positive = values[~is_missing], is_positive[~is_missing]
    errors = _minority(is_positive)
    if errors and field.role not in (Role.TIME, Role.CLOCK, Role.WORDS):
        distinct, n_rows = np.unique(values, return_counts=True)
        places = distinct.searchsorted(values[is_positive])
        n_positive = np.bincount(places, minlength=len(distinct))
        n_negative = n_rows - n_positive
        # Values that do not repeat, such as IDs, fit any labels and tell nothing.
        rarer = min(n_positive, n_negative, key=np.sum)
        by_value = np.minimum(n_positive, n_negative).sum()
        n_surprises = max(np.count_nonzero(rarer) - rarer.sum() // 5, 0)
        errors = min(errors, int(by_value + n_surprises))
        if field.role != Role.CATEGORY and field.width == 1:
            wrong = np.cumsum(n_positive) + n_negative.sum() - np.cumsum(n_negative)
            errors = min(errors, int(wrong.min()), int(len(values) - wrong.max()))
    return among_missing + errors


def _minority(is_positive: NDArray[np.bool_]) -> int:
    n_positive = int(is_positive.sum())
    return min(n_positive, len(is_positive) - n_positive)
