"""What a schema gains when a row brings a new field or breaks a column's kind.

A column is never changed or moved: it gains a further reading, whose cells go at the
end of the row. Each decision rests on one value, so chunking cannot matter.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from koil._records.cells import Plain, fold, key, plain, read_number, text_of
from koil._records.kinds import ColumnSample, hashed_column, mean_words, room_for
from koil._records.limits import LONGEST_TEXT, MAX_COLUMNS, MAX_QUANTITY
from koil._records.names import Hints, loose, natural_order, several
from koil._records.readers import READERS, ColumnReader, Outgrown, Setting, find_styles
from koil._records.report import QuietReporter, Reporter
from koil._records.scanner import Glance, Scanner
from koil._records.schema import Column, Schema
from koil._records.tables import as_series

# Keys may be data, such as one for each ID, and then come row after row. So only this
# many rows may bring new names soon after others did, and fewer may bring names that
# differ only in their numbers.
MOST_STEPS = 256
MOST_STEPS_ALIKE = 64
_SOON = 20  # rows

_LIKE_AN_ID = re.compile(r"(\d\D*){4}")  # Unlike sensor_12, these never get free room.
_NUMBERED = re.compile(r"[^\W_]*\d[^\W_]*")


class Grower:
    """Decides what one schema gains."""

    def __init__(self, schema: Schema, hints: Hints) -> None:
        self._schema, self._hints = schema, hints
        self._readings, self._empty = schema.readings, set(schema.empty_names)
        self._roles = {
            loose(name): option
            for option in ("categories", "words", "numbers", "time", "ignore")
            for name in several(getattr(hints, option))
        }

    def is_ignored(self, name: str) -> bool:
        return bool(self._roles) and self._roles.get(loose(name)) == "ignore"

    def admits(self, name: str) -> bool:
        """Whether there is room for a name that the schema has not met."""
        steps = self._steps
        return len(self._schema.header) < MAX_COLUMNS and (
            loose(name) in self._roles
            or (
                len(steps[None]) < MOST_STEPS
                and len(steps.get(_stem(name), ())) < MOST_STEPS_ALIKE
            )
        )

    def lookout(self, name: str, setting: Setting) -> Scanner | None:
        """Return what raises `Outgrown` at a value that no reader would call amiss."""
        readings = self._readings.get(name)
        if readings is None:
            return _FirstValue(Column(name, "category"), setting)
        first, kinds = readings[0], {column.kind for column in readings}
        is_unsettled = first.kind == "open" or first.step > 0
        if not is_unsettled or not kinds & {"open", "category", "answer", "rest"}:
            return None
        if loose(name) in self._roles or (
            first.kind != "category" and "words" in kinds
        ):
            return None
        return _RicherValue(readings, setting)

    def grown(self, values: Mapping[str, object], row: int) -> Schema:
        """Return the schema that holds these values, each of which has outgrown it."""
        step = 1 + max(column.step for column in self._schema.columns)
        room, added = MAX_COLUMNS - len(self._schema.header), []
        for name in sorted(values, key=natural_order):
            value = plain(values[name])
            if readings := self._readings.get(name):
                added.append(_further(readings, value) or Column(name, "rest"))
            elif name in self._empty or (room := room - 1) >= 0:
                added += self._first(name, value)
        # Each growth takes time, so after many the other empty columns come at once.
        if step > MOST_STEPS_ALIKE and not self._empty.isdisjoint(values):
            empty = [name for name in self._schema.empty_names if name not in values]
            added += [Column(name, "open") for name in empty]
        return self._schema.with_columns(
            [replace(c, step=step, row=row) for c in added]
        )

    @cached_property
    def _steps(self) -> dict[str | None, set[int]]:
        """The growths whose names may be data: all, and those of each stem."""
        rows = {column.step: column.row for column in self._schema.columns}
        steps: dict[str | None, set[int]] = defaultdict(set)
        for name, (first, *_) in self._readings.items():
            is_soon = abs(first.row - rows.get(first.step - 1, 0)) < _SOON
            if first.step and (is_soon or _LIKE_AN_ID.search(name[:100])):
                steps[None].add(first.step)
                steps[_stem(name)].add(first.step)
        return steps

    def _first(self, name: str, value: Plain) -> list[Column]:
        hints, hint = self._hints, self._roles.get(loose(name))
        cased = hints.keep_case is True or loose(name) in map(
            loose, several(hints.keep_case)
        )
        sample = ColumnSample(
            name,
            as_series([value]),
            frozenset(self._schema.missing),
            hint=None if hint == "time" else hint,
            time_format=hints.time_codes,
            keep_case=cased,
        )
        column = hashed_column(sample, QuietReporter(Reporter()), provisional=True)
        assert column is not None  # One value cannot number the rows.
        if hint is None and column.kind in ("phrase", "words", "open"):
            column = replace(column, kind="category", n_words=0)
        column.is_long = False
        column.zones = hints.zones if column.kind == "moment" else ""
        reader = READERS[column.kind](column, sample.setting)
        for _, style, _ in find_styles([(reader, sample.series)], None, None):
            column.style = style
        further = None if hint else _further([column], value)
        return [column, further] if further else [column]


def _stem(name: str) -> str:
    return _NUMBERED.sub("#", name[:100])


def _further(readings: list[Column], value: Plain) -> Column | None:
    """Return a reading that finds more in a value than a category does."""
    first, kinds = readings[0], {column.kind for column in readings}
    if not kinds & {"open", "category", "answer", "rest"}:
        return None
    text = text_of(value)[:LONGEST_TEXT]
    numbers, unit = read_number(fold(text[:MAX_QUANTITY]))
    if numbers:
        is_fraction = not all(number.is_integer() for number in numbers.values())
        is_new = first.kind == "category" and not kinds & {"number", "code"}
        return (
            Column(first.name, "number", unit=unit) if is_fraction and is_new else None
        )
    is_apart = not text.isascii() or len(text.split(maxsplit=1)) > 1
    if "words" in kinds or not is_apart or mean_words([text]) < 2:
        return None
    return Column(first.name, "words", n_words=room_for([text]), is_text=True)


class _FirstValue(ColumnReader, Scanner):
    """Looks at a column that has no cells yet."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        Scanner.__init__(self)

    def read_cell(self, value: object, row: int) -> float:
        cell = plain(value)
        if isinstance(cell, list) or key(text_of(cell)[:LONGEST_TEXT]) in self.missing:
            return math.nan
        raise Outgrown(self.remark(cell, row, ""))


class _RicherValue(ColumnReader, Glance):
    """Looks for words and fractions among a late column's categories."""

    def __init__(self, readings: list[Column], setting: Setting) -> None:
        super().__init__(readings[0], setting)
        Glance.__init__(self)
        self._readings = readings

    def read(self, value: Plain, row: int) -> float:
        if _further(self._readings, value):
            raise Outgrown(self.remark(value, row, ""))
        return math.nan
