"""Which kind of column some values make, in version 1 of the schema."""

from collections import Counter

import numpy as np

from koil._features.cells import DATE_STYLES, key, read_date, read_time
from koil._features.columns import Column
from koil._features.kinds import holds_dates, holds_yes_and_no, time_unit
from koil._features.position import (
    ENOUGH_TO_TELL,
    ID_NAME,
    SETTLE_IT,
    are_times,
    counts_rows,
    is_clock,
    is_whole,
    unit_of_times,
    warn_if_rising,
)
from koil._features.report import Reporter, shown
from koil._features.sample import ColumnSample
from koil._features.series import holds_days

DEFAULT_MAX_CATEGORIES = 32


def one_hot_column(
    sample: ColumnSample,
    hint: str | None,
    report: Reporter,
    *,
    is_unnamed: bool,
    keep_case: bool,
    max_categories: int,
) -> Column | None:
    """Return None for a column that is an ID."""
    name = sample.name
    if hint == "time":
        return Column(name, "clock datetime", unit=time_unit(sample, report))
    column = (
        None if hint == "categories" else _unless_text(sample, hint, max_categories)
    )
    if column is None:
        column = _listed(sample, keep_case, max_categories)
    if hint is None and _is_left_out_as_id(column, sample, is_unnamed, report):
        return None
    is_date = column.kind in ("date", "datetime")
    if is_date and any(is_clock(sample.seconds(style)) for style in DATE_STYLES):
        column.kind = f"clock {column.kind}"
    if column.kind == "number" and hint is None and sample.numbers is not None:
        warn_if_rising(name, sample.numbers[np.isfinite(sample.numbers)], report)
    return column


def _unless_text(
    sample: ColumnSample, hint: str | None, max_categories: int
) -> Column | None:
    name, series, numbers = sample.name, sample.series, sample.numbers
    if isinstance(series, np.ndarray) and series.dtype.kind == "M":
        return Column(name, "date" if holds_days(series) else "datetime")
    if sample.types == {bool}:
        return Column(name, "flag")
    if numbers is not None:
        if hint is None and not len(numbers):
            return Column(name, "empty")
        if hint is None and are_times(name, numbers) and is_clock(numbers):
            unit = unit_of_times(numbers)
            return Column(name, "clock datetime" if unit else "clock date", unit=unit)
        if hint or not (sample.is_declared and sample.types == {str}):
            return Column(name, "number")
        return None
    # A few words among numbers are faults, to be reported with their lines.
    if hint or (sample.is_mostly_numbers and not _is_graded(sample, max_categories)):
        return Column(name, "number", unit=sample.unit)
    if holds_dates(sample):
        is_timed = any(":" in text and read_date(text) for text in sample.counts)
        return Column(name, "datetime" if is_timed else "date")
    if sample.share(read_time) > 0.5:
        return Column(name, "time")
    return Column(name, "flag") if holds_yes_and_no(sample) else None


def _is_graded(sample: ColumnSample, max_categories: int) -> bool:
    """Whether a few values, like 1, 2 and "3+", have too many words to be faults."""
    n_many = max(10, sample.counts.total() / 20)
    return len(sample.counts) <= max_categories and sample.odd.total() >= n_many


def _listed(sample: ColumnSample, keep_case: bool, max_categories: int) -> Column:
    counts: Counter[str] = Counter()
    for text, count in sample.spellings.items():
        counts[key(text, keep_case=keep_case)] += count
    common = dict(counts.most_common(max_categories))
    listed = [text for text in counts if text in common]
    return Column(sample.name, "text", categories=listed, n_one_hot=len(listed))


def _is_left_out_as_id(
    column: Column, sample: ColumnSample, is_unnamed: bool, report: Reporter
) -> bool:
    """Warn of a column that looks like an ID, and say whether there is no doubt."""
    numbers = sample.numbers if column.kind == "number" else None
    if column.kind != "text" and (numbers is None or not is_whole(numbers)):
        return False
    n_rows, name = len(sample.present), shown(column.name)
    if n_rows < 2:
        return False
    is_named = bool(ID_NAME.search(column.name))
    is_unique = sample.n_distinct >= 0.98 * n_rows
    is_telling = is_unique and n_rows >= ENOUGH_TO_TELL
    if (is_unique and (is_named or is_unnamed)) or (is_telling and numbers is None):
        option = "`categories=`" if numbers is None else "`numbers=`"
        report.warn(
            f"column {name} looks like an ID, as its values do not repeat, and is left "
            f"out. Name it with `id_column=` or `ignore=` to confirm, or with {option} "
            "to use it."
        )
        return True
    if is_named or (is_telling and numbers is not None and counts_rows(numbers)):
        report.warn(
            f"column {name} looks like an ID, but is used as a feature. {SETTLE_IT}",
            topic=f"position {column.name}",
        )
    return False
