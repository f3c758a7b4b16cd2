"""Version 1 of the schema, which gives only numbers: categories are one-hot.

Models of format 1 and the default of `koil.io.read` rest on it. It does not change.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate

import numpy as np

from koil._records.cells import Plain, fold, holds_days, key, read_number, text_of
from koil._records.hashing import hash_key
from koil._records.kinds import (
    ENOUGH_TO_TELL,
    ID_NAME,
    SETTLE_IT,
    ColumnSample,
    are_times,
    case_matters,
    counts_rows,
    holds_dates,
    holds_yes_and_no,
    is_clock,
    is_whole,
    named_clock,
    unit_of_times,
    warn_if_rising,
)
from koil._records.readers import CategoryReader, Cells, ColumnReader, Setting
from koil._records.report import Reporter, shown
from koil._records.scanner import Scanner
from koil._records.schema import DATE_PARTS, LATE_CODES, Column
from koil._records.tables import Floats
from koil._records.times import DATE_STYLES, read_date, read_time, split_zone

DEFAULT_MAX_CATEGORIES = 32

_SECONDS_A_DAY = 86_400


def one_hot_column(
    sample: ColumnSample, report: Reporter, max_categories: int
) -> Column | None:
    """Return None for a column that is an ID."""
    name, hint = sample.name, sample.hint
    if hint == "time":
        return replace(named_clock(sample, report), kind="clock datetime")
    column = (
        None if hint == "categories" else _unless_text(sample, hint, max_categories)
    )
    if column is None:
        column = _listed(
            sample, sample.keep_case or case_matters(sample), max_categories
        )
    column.keep_case |= sample.keep_case and column.kind == "empty"
    if hint is None and _is_left_out_as_id(column, sample, report):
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
        is_timed = any(
            ":" in t and read_date(key(split_zone(t)[0])) for t in sample.spellings
        )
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
    return Column(sample.name, "text", None, "", listed, len(listed), keep_case)


def _is_left_out_as_id(column: Column, sample: ColumnSample, report: Reporter) -> bool:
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
    if (is_unique and (is_named or sample.is_unnamed)) or (
        is_telling and numbers is None
    ):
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


class ListedReader(CategoryReader):
    """Gives a category's number in the column's list, from 1, and adds to that list."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        self.memo = None
        self._listed: list[str] | None = None
        self._numbers: dict[float, float] = {}
        self._learning = False

    def prepare(self, learning: bool) -> None:
        """Catch up with the schema, which other encoders and errors may change."""
        if self._listed != self.column.categories:
            self._listed = list(self.column.categories)
            self._numbers = {hash_key(c): i + 1.0 for i, c in enumerate(self._listed)}
            self.codes = self._numbers
        self._learning = learning
        self.is_closed = self._has_warned and (self.column.is_full or not learning)

    def read(self, value: Plain, row: int) -> float:
        category, column = self.category(value), self.column
        if category is None:
            return math.nan
        if (number := self._numbers.get(hash_key(category))) is not None:
            return number
        if self._learning and not column.is_full:
            column.categories.append(category)
            self.prepare(learning=True)
            return float(len(column.categories))
        cause = "is new to the model"
        if self._learning:
            cause = f"is past its bound of {len(column.categories)} categories"
        self._warn(value, row, f"{cause}. Such values count as empty cells.")
        self.is_closed = True
        return math.nan


class UndecidedReader(ColumnReader, Scanner):
    """A column that has been empty so far. Its first value decides its kind."""

    def __init__(
        self, column: Column, setting: Setting, make: Callable[[Column], ColumnReader]
    ) -> None:
        Scanner.__init__(self)
        super().__init__(column, setting)
        self.memo = None
        self._make = make
        self._decided: ColumnReader | None = None
        self._learning = False

    def prepare(self, learning: bool) -> None:
        self._learning = learning
        if self.column.kind == "empty":
            self._decided = None
        elif self._decided is None:
            self._decided = self._make(self.column)
        if isinstance(self._decided, ListedReader):
            self._decided.prepare(learning)

    def read(self, value: Plain, row: int) -> Cells:
        if self._decided is None:
            text = text_of(value)
            if not self._learning or key(text) in self.missing:
                return math.nan
            self.column.kind, self.column.unit = _kind_of_first(text)
            self.prepare(learning=True)
        assert self._decided is not None
        return self._decided.read(value, row)


def _kind_of_first(text: str) -> tuple[str, str]:
    if read_date(fold(text)):
        return "days", ""
    if key(text) in ("true", "false"):
        return "flag", ""
    readings, unit = read_number(key(text))
    return "number" if readings else "numbered", unit


@contextmanager
def undone_on_error(readers: Iterable[ColumnReader], learning: bool) -> Iterator[None]:
    """Let columns gain categories and kinds if `learning`, unless an error follows."""
    before = []
    for reader in readers:
        if isinstance(reader, ListedReader | UndecidedReader):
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


def expanded(columns: list[Column], cells: Floats) -> Floats:
    """Return the features for the one cell that each column's reader gave."""
    widths = [column.width for column in columns]
    X = np.zeros((len(cells), sum(widths)))
    for column, values, width, stop in zip(
        columns, cells.T, widths, accumulate(widths), strict=True
    ):
        _expand(column, values, X[:, stop - width : stop])
    return X


def _expand(column: Column, values: Floats, out: Floats) -> None:
    """Write the features for what a column's reader gave, over zeros."""
    if column.kind == "text":
        n_one_hot = column.n_one_hot
        own = np.flatnonzero(values <= n_one_hot)
        out[own, values[own].astype(int) - 1] = 1.0
        if len(late := np.flatnonzero(values > n_one_hot)):
            out[late, n_one_hot:] = LATE_CODES[values[late].astype(int) - 1 - n_one_hot]
    elif column.kind in DATE_PARTS:
        days = values / _SECONDS_A_DAY
        parts = {
            "days": days,
            "weekday": (np.floor(days) + 3) % 7,  # Monday is 0; day 0 was a Thursday.
            "hour": values % _SECONDS_A_DAY / 3600,
        }
        for place, part in enumerate(DATE_PARTS[column.kind]):
            out[:, place] = parts[part]
    else:
        out[:, 0] = values
