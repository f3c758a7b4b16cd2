"""Learn a schema from a table's first rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np

from koil._features.categories import CategoryReader
from koil._features.cells import DATE_STYLES, MISSING, key, read_number
from koil._features.columns import Column
from koil._features.hints import Hints
from koil._features.kinds import hashed_column
from koil._features.layouts import TableLayout
from koil._features.names import check_width, loose, parents_of
from koil._features.one_hot_kinds import one_hot_column
from koil._features.position import direction
from koil._features.quantities import MixedReader, MomentReader, NumberReader
from koil._features.report import Reporter, listed, shown
from koil._features.sample import ColumnSample
from koil._features.schema import Schema
from koil._features.series import as_series, scanned
from koil._features.tables import RecordTable, Table

_SPARE_NAMES = 256
_STRAY_NAMES = 20
_CASED_KINDS = ("text", "empty", "category", "phrase", "mixed", "open")


class _Silent(Reporter):
    def warn(self, text: str, line: int | None = None, *, topic: str = "") -> None:
        pass


def infer_schema(
    table: Table, hints: Hints | None = None, *, provisional: bool = False
) -> Schema:
    """Return a schema of version 2, with no label.

    A `provisional` one, made while more rows are awaited, draws no warnings, and its
    hints may name fields that have not yet come.
    """
    report = _Silent() if provisional else Reporter()
    if not len(table):
        raise report.error("there are no rows to learn from.")
    hints = hints or Hints()
    roles, keep_case = hints.resolve(table.names, report, allow_unknown=provisional)
    names = table.names
    if isinstance(table, RecordTable):
        longest = max(map(len, table.flat_records))
        names = lasting_names(table.name_counts, longest, roles, report)
    check_width(len(names), report)
    columns = infer_columns(table, names, roles, keep_case, report)
    if not columns:
        raise report.error("there is no column to learn from.")
    return Schema(TableLayout(None, columns, names, True, None), None, version=2)


def infer_columns(
    table: Table,
    names: list[str],
    roles: dict[str, str],
    keep_case: Collection[str],
    report: Reporter,
    *,
    missing: frozenset[str] = MISSING,
    undeclared: Collection[str] = (),
    unnamed: Collection[str] = (),
    max_categories: int | None = None,
) -> list[Column]:
    """Return the columns of version 2 or, given `max_categories`, of version 1.

    Text in an `undeclared` column, as in a CSV file, may spell a magnitude.
    """
    columns, samples, parents = [], {}, parents_of(names)
    for name in names:
        hint, is_unnamed = roles.get(name), name in unnamed
        if hint == "ignore":
            continue
        sample = ColumnSample(
            name, table.column(name), missing, is_declared=name not in undeclared
        )
        if list in sample.types:  # A few are faults, to be reported with their rows.
            n_lists = sum(isinstance(value, list) for value in sample.values)
            if 2 * n_lists >= len(sample.values) - sample.values.count(None):
                report.warn(f"column {shown(name)} holds lists, and is left out.")
                continue
            values = [None if isinstance(v, list) else v for v in sample.values]
            sample = ColumnSample(name, as_series(values), missing, is_declared=True)
        if (is_unnamed or name in parents) and not len(sample.present):
            continue
        if max_categories is None:
            column = hashed_column(sample, hint, report, is_unnamed=is_unnamed)
        else:
            column = one_hot_column(
                sample,
                hint,
                report,
                is_unnamed=is_unnamed,
                keep_case=name in keep_case,
                max_categories=max_categories,
            )
        if column is None:
            continue
        column.keep_case = name in keep_case and column.kind in _CASED_KINDS
        if column.kind in ("text", "category") and not column.keep_case:
            _warn_of_merged_case(sample, report)
        if column.kind in ("text", "category") and hint is None:
            _warn_of_amounts(sample, report)
        if not report.is_file:  # A file settles its styles as it is read.
            column.style = _style(column, sample)
        columns.append(column)
        if column.kind == "moment":
            samples[name] = sample
    if max_categories is not None:
        return columns
    # By name, so that the order of a record's keys makes no difference to a model.
    columns.sort(key=lambda column: _natural_order(column.name))
    if "time" not in roles.values():
        _choose_clock([column for column in columns if column.name in samples], samples)
    return columns


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()), name


def lasting_names(
    counts: Counter[str], longest: int, named: Collection[str], report: Reporter
) -> list[str]:
    """Leave out keys that are data rather than fields, such as one for each ID.

    `counts` has how many records hold each key, and `longest` the most in one record.
    """
    by_count = sorted(counts, key=lambda name: (-counts[name], name))
    lasting = [name for name in by_count if counts[name] > 1]
    if len(counts) - max(len(lasting), longest) <= _STRAY_NAMES or not lasting:
        lasting = by_count
    kept, wanted = set(lasting[: longest + _SPARE_NAMES]), set(map(loose, named))
    kept |= {name for name in counts if wanted and loose(name) in wanted}
    if rare := [name for name in counts if name not in kept]:
        report.warn(
            f"{len(rare):,} fields are each in too few of the first records, and are "
            f"left out: {listed(rare, 3)}."
        )
    return [name for name in counts if name in kept]


def _choose_clock(columns: list[Column], samples: dict[str, ColumnSample]) -> None:
    """Take the time that the rows follow most closely."""
    best, best_rank = None, (0.0, 0)
    for column in columns:
        readings = [samples[column.name].seconds(style) for style in DATE_STYLES]
        n_read = [np.count_nonzero(~np.isnan(seconds)) for seconds in readings]
        for seconds, n_rows in zip(readings, n_read, strict=True):
            is_filled = 2 * n_rows > len(samples[column.name].series)
            if n_rows == max(n_read) and is_filled and direction(seconds) > 0:
                steps = np.diff(seconds[~np.isnan(seconds)])
                rank = (1 + float(np.sign(steps).sum()), int(n_rows))
                if best is None or rank > best_rank:
                    best, best_rank = column, rank
    if best is not None:
        best.kind = "clock"


def _style(column: Column, sample: ColumnSample) -> str | None:
    kinds = {
        "number": NumberReader,
        "mixed": MixedReader,
        "moment": MomentReader,
        "clock": MomentReader,
    }
    if column.kind not in kinds or str not in sample.types:
        return None
    counts = kinds[column.kind](column, sample.setting).evidence(sample.series)
    return max(counts, key=counts.__getitem__, default=None)


def _warn_of_amounts(sample: ColumnSample, report: Reporter) -> None:
    """Warn of text like 12.50 or $3, which unlike 12 is seldom a name."""
    amounts = [t for t in sample.probes if not t.isdecimal() and read_number(t)[0]]
    is_varied = sample.n_distinct > min(20, max(len(sample.present) / 2, 2))
    if 2 * len(amounts) > len(sample.probes) and is_varied and sample.is_mostly_numbers:
        report.warn(
            f"column {shown(sample.name)} holds numbers as text, such as "
            f"{shown(amounts[0])}, which are read as categories. Name it with "
            "`numbers=` to read their size, or with `categories=` to confirm."
        )


def _warn_of_merged_case(sample: ColumnSample, report: Reporter) -> None:
    """Warn if two spellings of one category are each common."""
    reader = CategoryReader(Column("", "category", keep_case=True), sample.setting)
    if len(np.unique(scanned(sample.present, reader))) == sample.n_distinct:
        return
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in sample.spellings.items():
        groups[key(text)][key(text, keep_case=True)] += count
    enough = max(5, len(sample.present) / 100)
    for group in groups.values():
        common = [text for text, count in group.most_common() if count >= enough]
        if len(common) > 1:
            report.warn(
                f"column {shown(sample.name)} often has both {shown(common[0])} and "
                f"{shown(common[1])}, which are read as one category. If they differ, "
                "name the column with `keep_case=`."
            )
            return
