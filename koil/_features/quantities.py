"""Columns of numbers and of dates, whose text depends on a style."""

import math
from collections import Counter
from itertools import islice

from koil._features.cells import (
    ADDRESS,
    DATE_STYLES,
    NUMBER_STYLES,
    TRUTH,
    Readings,
    as_decimal,
    fold,
    key,
    read_compact_date,
    read_date,
    read_number,
    read_time,
)
from koil._features.columns import SECONDS, Column
from koil._features.hashing import hash_key
from koil._features.limits import LONGEST_TEXT
from koil._features.parsing import Hours, Moments, Numbers, NumbersOrNames, unix_seconds
from koil._features.plain import Plain, text_of
from koil._features.readers import Cells, ColumnReader, Setting
from koil._features.report import shown
from koil._features.series import EXACT, Series, Texts, plain_values

FAR = 1e30  # Stands for an infinity: beyond any data, and finite even in float32.
EARLIEST_UNIX_TIME = 631_152_000  # 1990. A smaller number is hardly a date.

_FEW = 15
_INFINITIES = ("inf", "infinity", "\u221e")
_STYLE_NAMES = {".": "a decimal point", ",": "a decimal comma"}


class QuantityReader(ColumnReader):
    """In a file, a column keeps to the style that its first telling cell settles.

    Frames and dicts are read with no such state, by the style that the schema has.
    """

    noun: str
    remedy: str  # For a cell of a file that reads two ways.
    marks: str  # Only text that holds one of them can tell one style from the other.
    style: str | None
    fallback: str | None = None  # If the first telling cell reads two ways.
    _is_guess = False

    def readings(self, text: str) -> Readings:
        raise NotImplementedError

    def evidence(self, sample: Series) -> Counter[str]:
        """Count a few cells that make sense in one style only."""
        counts: Counter[str] = Counter()
        if isinstance(sample, Texts):
            if not any(map(sample.may_hold, self.marks)):
                return counts
        elif sample.dtype.kind != "O":
            return counts
        for part in (sample[:_FEW], sample[_FEW:]):  # The first nearly always does.
            texts = dict.fromkeys(v for v in plain_values(part) if isinstance(v, str))
            readings = (self.readings(fold(t)) for t in texts if self._may_tell(t))
            counts.update(islice((min(r) for r in readings if len(r) == 1), _FEW))
            if counts.total() >= 3:
                break
        return counts

    def _may_tell(self, text: str) -> bool:
        return self.marks[0] in text or self.marks[1] in text

    def _choose(self, readings: Readings) -> float:
        if self.style in readings:
            return readings[self.style]
        if self.style is not None:
            style = _STYLE_NAMES.get(self.style, f"{self.style} dates")
            advice = "Correct it, or leave the column out with `ignore=`."
            raise ValueError(
                f"does not fit the rest of the column, which is read with {style}. "
                f"{self.remedy if self._is_guess else advice}"
            )
        if len(readings) == 1 and self._setting.is_file:
            self.style = min(readings)
        if len(set(readings.values())) == 1:
            return readings[min(readings)]
        if self.fallback is None:
            remedy = self.remedy if self._setting.is_file else "Write it as 2024-01-31."
            raise ValueError(f"can be read in two ways. {remedy}")
        self.style, self._is_guess = self.fallback, True
        return readings[self.style]

    def _unreadable(self) -> ValueError:
        missing = "`missing=` for this value, or " if self._setting.is_file else ""
        return ValueError(
            f"is not a {self.noun}, though the column holds {self.noun}s. Correct it, "
            f"or train with {missing}`categories=` or `ignore=` for the column."
        )


def _sentinels(setting: Setting) -> frozenset[float]:
    """Return the numbers that mean missing."""
    texts = (text for text in setting.missing if text[-1:].isdigit())
    values = (read_number(text)[0].get(".") for text in texts)
    return frozenset(value for value in values if value is not None)


class _NumberRules(QuantityReader):
    noun = "number"
    remedy = 'Name the decimal mark with `decimal="."` or `decimal=","`'
    marks = ".,"

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        self._sentinels = _sentinels(setting)
        if not setting.is_file:
            self.style = column.style or "."

    def readings(self, text: str) -> Readings:
        if text in ("true", "false"):
            return dict.fromkeys(NUMBER_STYLES, float(TRUTH[text]))
        if text.lstrip("+-") in _INFINITIES:
            value = -math.inf if text.startswith("-") else math.inf
            return dict.fromkeys(NUMBER_STYLES, value)
        readings, unit = read_number(as_decimal(text))
        return readings if unit in ("", self.column.unit) else {}

    def _choose(self, readings: Readings) -> float:
        if len(readings) == 1 and not self._setting.is_file:
            return min(readings.values())  # Records come from many writers.
        return super()._choose(readings)

    def _finite(self, number: float, value: Plain, row: int) -> float:
        if math.isfinite(number):
            return math.nan if number in self._sentinels else number
        is_far = self._setting.is_hashed
        count_as = "very far out" if is_far else "missing"
        reason = f"is infinite. Such values, in any column, count as {count_as}."
        self._warn(value, row, reason, topic="infinity")
        return math.copysign(FAR, number) if is_far else math.nan


class NumberReader(_NumberRules, Numbers):
    def __init__(self, column: Column, setting: Setting) -> None:
        Numbers.__init__(self, _sentinels(setting))
        super().__init__(column, setting)

    def read(self, value: Plain, row: int) -> float:
        text = fold(text_of(value))
        if text in self._setting.missing:
            return math.nan
        if isinstance(value, float):
            return self._finite(value, value, row)
        if readings := self.readings(text):
            return self._finite(self._choose(readings), value, row)
        if unit := read_number(text)[1]:
            known = shown(self.column.unit) if self.column.unit else "none"
            raise ValueError(f"has the unit {shown(unit)}, but the column has {known}.")
        raise self._unreadable()


class MixedReader(_NumberRules, NumbersOrNames):
    """Takes anything, as a number, a category or, if it is a whole number, as both."""

    def __init__(self, column: Column, setting: Setting) -> None:
        NumbersOrNames.__init__(self, _sentinels(setting), 2)
        super().__init__(column, setting)

    def readings(self, text: str) -> Readings:
        if text in TRUTH and text.isalpha() and len(text) > 1:
            return dict.fromkeys(NUMBER_STYLES, float(TRUTH[text]))
        if ADDRESS.fullmatch(text):
            return {}
        return super().readings(text) or read_number(text)[0]

    def read(self, value: Plain, row: int) -> Cells:
        if isinstance(value, str) and len(value) > LONGEST_TEXT:
            return math.nan, hash_key(value)
        text = fold(text_of(value))
        if key(text) in self._setting.missing:
            return math.nan
        if len(dates := set(read_date(text).values())) == 1:
            return dates.pop()
        name = hash_key(key(text_of(value), keep_case=self.column.keep_case))
        try:
            number = value if isinstance(value, float) else self._number(text)
        except ValueError:
            return math.nan, name
        number = self._finite(number, value, row)
        if read_number(text)[1] not in ("", self.column.unit):
            return number, name  # 3 days are not 3 weeks.
        if not number.is_integer():
            return number
        return number, hash_key(str(int(number))) if abs(number) < EXACT else name

    def _number(self, text: str) -> float:
        if readings := self.readings(text):
            return self._choose(readings)
        raise self._unreadable()


class MomentReader(QuantityReader, Moments):
    """Gives whole seconds from 1970."""

    noun = "date"
    remedy = 'Name the order with `dates="day-first"` or `dates="month-first"`.'
    marks = "/-"

    def __init__(self, column: Column, setting: Setting) -> None:
        self._sentinels = _sentinels(setting)
        Moments.__init__(self, self._sentinels)
        super().__init__(column, setting)
        self.earliest = -1e11 if column.unit == SECONDS else EARLIEST_UNIX_TIME
        if not setting.is_file:
            self.style = column.style

    def _may_tell(self, text: str) -> bool:
        return super()._may_tell(text.lstrip()[:3])

    def readings(self, text: str) -> Readings:
        if self.column.unit != SECONDS and (dates := read_compact_date(key(text))):
            return dates
        if dates := read_date(text):
            return dates
        numbers, unit = read_number(text)
        seconds = unix_seconds(numbers.get(".", numbers.get(",", math.nan)))
        is_time = not unit and self.earliest <= seconds < 1e11
        return dict.fromkeys(DATE_STYLES, seconds) if is_time else {}

    def read(self, value: Plain, row: int) -> float:
        text = fold(text_of(value))
        if key(text) in self._setting.missing or text in self._setting.missing:
            return math.nan
        if readings := self.readings(text):
            return self._choose(readings)
        raise self._unreadable()


class HourReader(QuantityReader, Hours):
    noun = "time"

    def __init__(self, column: Column, setting: Setting) -> None:
        Hours.__init__(self)
        super().__init__(column, setting)

    def read(self, value: Plain, row: int) -> float:
        text = fold(text_of(value))
        if text in self._setting.missing:
            return math.nan
        if readings := read_time(text):
            return min(readings.values()) % 86_400 / 3600
        raise self._unreadable()
