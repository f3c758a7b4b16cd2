"""How each kind of column turns its values into cells.

A reader derives from a compiled `Scanner`, which takes the values that are written
plainly, and from `ColumnReader`, whose `read` defines the result for every value.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from koil._records.cells import (
    ADDRESS,
    EXACT,
    MISSING,
    MISSING_WORDS,
    NUMBER_STYLES,
    TRUTH,
    Plain,
    Readings,
    as_decimal,
    digits_of,
    fold,
    has_lost_digits,
    key,
    plain,
    read_number,
    read_scaled,
    spaced,
    text_of,
)
from koil._records.hashing import Categories, Phrases, Words, hash_key
from koil._records.limits import LONGEST_TEXT, MAX_QUANTITY
from koil._records.parsing import Hours, Moments, Numbers, NumbersOrNames
from koil._records.report import InputError, shown
from koil._records.scanner import Leftovers, Scanner, find_marks
from koil._records.schema import DATE_KINDS, DAYS, SECONDS, Column
from koil._records.tables import Series, Texts, plain_values
from koil._records.times import (
    ANY_FORMAT,
    DATE_STYLES,
    EITHER_ORDER,
    in_utc,
    read_compact_date,
    read_date,
    read_in_styles,
    read_time,
    split_zone,
)

Cells: TypeAlias = float | tuple[float, ...]

FAR = 1e30  # Stands for an infinity: beyond any data, and finite even in float32.
EARLIEST_UNIX_TIME = 631_152_000  # 1990. A smaller number is hardly a date.
LOST_DIGITS = (
    "has lost digits, as a long ID does in a spreadsheet or a column of floats. Export "
    "or read that column again as text"
)
# Such as C00123, 4711-b or a UUID, but not 5kg or a date.
CODE = re.compile(
    r"(?=.*\d)(?!\d\d?[a-z]+$|\d+([-/:])\d\d?\1)(?=.*[a-z_#]|\d+-\d)[\w#][\w.:/#-]*"
)

_FEW = 15
_INFINITIES = ("inf", "infinity", "\u221e")
_STYLE_NAMES = {".": "a decimal point", ",": "a decimal comma"}


class Remark(NamedTuple):
    text: str
    row: int
    field: str
    topic: str = ""  # For a warning that stands for all columns.


class BadCell(Exception):
    """Raised with a `Remark`, for the encoder to say where that row is."""


class Outgrown(BadCell):
    """A good value that the schema must grow to hold."""


class Misfit(ValueError):
    """A value that is not of its column's kind."""


@dataclass
class Setting:
    """What the readers of one encoder have in common."""

    given_missing: frozenset[str] = frozenset()
    is_hashed: bool = True
    is_file: bool = False
    is_growing: bool = False
    is_lenient: bool = False  # A bad cell counts as missing.
    warnings: list[Remark] = field(default_factory=list)  # Not yet given.


class ColumnReader(Scanner if TYPE_CHECKING else object):  # type: ignore[misc]
    """The Python half of a reader.

    Attributes
    ----------
    is_covered : bool
        Whether another reading of the column takes what this one does not.
    """

    is_covered = False

    def __init__(self, column: Column, setting: Setting) -> None:
        self.column, self.setting = column, setting
        markers = MISSING - MISSING_WORDS if column.is_text else MISSING
        self.missing = markers | setting.given_missing
        self._has_warned = False

    def read(self, value: Plain, row: int) -> Cells:
        """Return the cells of a value that is not None, or raise a ValueError."""
        raise NotImplementedError

    def read_cell(self, value: object, row: int) -> Cells:
        try:
            cell = plain(value)
        except InputError:
            cell = [str(value)]
        try:
            if isinstance(cell, list):
                raise ValueError("is not one number, text or time.")
            return math.nan if cell is None else self.read(cell, row)
        except ValueError as fault:
            is_misfit = isinstance(fault, Misfit)
            if is_misfit and self.is_covered:
                return math.nan
            if is_misfit and self._may_outgrow(cell):
                if self.setting.is_growing:
                    raise Outgrown(self.remark(cell, row, "")) from None
                return self._until_grown(cell)
            if not self.setting.is_lenient:
                raise BadCell(self.remark(cell, row, str(fault))) from None
            self._warn(cell, row, f"{fault} It counts as missing.")
            return math.nan

    def remark(self, value: Plain, row: int, reason: str) -> Remark:
        name = self.column.name
        text = repr(value) if isinstance(value, float) else text_of(value)
        return Remark(f"{shown(text)} in column {shown(name)} {reason}", row, name)

    def forget_warning(self) -> None:
        self._has_warned = False
        if self.memo:
            self.memo.clear()

    def _may_outgrow(self, value: Plain) -> bool:
        # A late column's kind rests on one value, so no other can be called a fault.
        return self.column.step > 0

    def _until_grown(self, value: Plain) -> float:
        return math.nan

    def _warn(self, value: Plain, row: int, reason: str, topic: str = "") -> None:
        if not self._has_warned:
            self._has_warned = True
            remark = self.remark(value, row, reason)
            self.setting.warnings.append(remark._replace(topic=topic))


# Names and text


class CategoryReader(ColumnReader, Categories):
    """Gives a hash, which needs no state however many categories come."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        Categories.__init__(self, self.missing, column.keep_case)

    def read(self, value: Plain, row: int) -> float:
        if self.column.kind == "category" and (found := digits_of(value)):
            if has_lost_digits(value):
                raise ValueError(f"{LOST_DIGITS}.")
            value = found[0]
        category = self.category(value)
        return math.nan if category is None else hash_key(category)

    def category(self, value: Plain) -> str | None:
        text = text_of(value)
        if len(text) > LONGEST_TEXT and self.setting.is_hashed:
            return text
        category = key(text)
        if category in self.missing:
            return None
        return key(text, keep_case=True) if self.column.keep_case else category


class FlagReader(CategoryReader):
    """Gives 1 for yes and 0 for no."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        self.codes = {hash_key(word): float(truth) for word, truth in TRUTH.items()}

    def read(self, value: Plain, row: int) -> float:
        word = self.category(value)
        if word is not None and word not in TRUTH:
            if self.setting.is_hashed:
                raise Misfit("is neither yes nor no.")
            self._warn(
                value,
                row,
                "is neither yes nor no. Such values count as missing; to keep them "
                "apart, name the column with `categories=`.",
            )
        return float(TRUTH.get(word or "", math.nan))

    def _may_outgrow(self, value: Plain) -> bool:
        return True


class AnswerReader(CategoryReader):
    """A category in which all spellings of yes are one, and so are those of no."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        self.codes = {hash_key(word): self.read(word, 0) for word in TRUTH}

    def category(self, value: Plain) -> str | None:
        word = super().category(value)
        return word if word not in TRUTH else "yes" if TRUTH[word] else "no"


class WordsReader(ColumnReader, Words):
    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        Words.__init__(self, self.missing, column.n_words)

    def read(self, value: Plain, row: int) -> Cells:
        text = text_of(value)[:LONGEST_TEXT]
        if key(text) in self.missing:
            return math.nan
        return self.hash_words(spaced(text))


class PhraseReader(ColumnReader, Phrases):
    """Gives short text as a category, and then as words."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        self._as_category = CategoryReader(column, setting)
        Phrases.__init__(self, self.missing, column.width, self._as_category)

    def read(self, value: Plain, row: int) -> Cells:
        category = self._as_category.read(value, row)
        if math.isnan(category):
            return category
        return category, *self.hash_words(spaced(text_of(value)))


class RestReader(ColumnReader, Leftovers):
    """Gives as a category what the first reading of its column does not take."""

    def __init__(self, column: Column, setting: Setting, first: ColumnReader) -> None:
        super().__init__(column, setting)
        Leftovers.__init__(self, first)
        self._first, self._as_category = first, CategoryReader(column, setting)

    def read(self, value: Plain, row: int) -> float:
        try:
            self._first.read(value, row)
        except Misfit:
            return self._as_category.read(value, row)
        return math.nan


# Numbers and times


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

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        texts = (text for text in setting.given_missing if text[-1:].isdigit())
        numbers = (read_number(text)[0].get(".") for text in texts)
        self._sentinels = frozenset(n for n in numbers if n is not None)

    def readings(self, text: str) -> Readings:
        raise NotImplementedError

    def telling(self, sample: Series) -> Series:
        """Return the values whose style may matter."""
        if isinstance(sample, Texts):
            marks = self.marks.encode()
            return sample[find_marks(sample.data, sample.starts, sample.stops, marks)]
        if sample.dtype.kind != "O":
            return sample[:0]
        return sample[[isinstance(v, str) and self._may_tell(v) for v in sample]]

    def evidence(self, telling: Series) -> Counter[str]:
        """Count a few cells that make sense in one style only."""
        counts: Counter[str] = Counter()
        for part in (telling[:_FEW], telling[_FEW:]):  # The first nearly always does.
            texts = dict.fromkeys(text_of(v)[:MAX_QUANTITY] for v in plain_values(part))
            readings = (self._readings_of(t) for t in texts if self._may_tell(t))
            counts.update(islice((min(r) for r in readings if len(r) == 1), _FEW))
            if counts.total() >= 3:
                break
        return counts

    def _readings_of(self, text: str) -> Readings:
        return self.readings(fold(text))

    def _folded(self, value: Plain) -> str:
        if isinstance(value, str) and len(value.strip()) > MAX_QUANTITY:
            limit = f"the limit of {MAX_QUANTITY} characters for a {self.noun}"
            raise Misfit(f"is over {limit}.")
        return fold(text_of(value).strip())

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
        if len(readings) == 1 and self.setting.is_file:
            self.style = min(readings)
        if len(set(readings.values())) == 1:
            return readings[min(readings)]
        if self.fallback is None:
            remedy = self.remedy if self.setting.is_file else "Write it as 2024-01-31."
            raise ValueError(f"can be read in two ways. {remedy}")
        self.style, self._is_guess = self.fallback, True
        return readings[self.style]

    def _unreadable(self) -> Misfit:
        missing = "`missing=` for this value, or " if self.setting.is_file else ""
        options = "`categories=` or `ignore=` for the column"
        if self.column.kind == "clock":
            options = "`time_format=` for its format"
        return Misfit(
            f"is not a {self.noun}, though the column holds {self.noun}s. Correct it, "
            f"or train with {missing}{options}."
        )


class _NumberRules(QuantityReader):
    noun = "number"
    remedy = 'Name the decimal mark with `decimal="."` or `decimal=","`'
    marks = ".,"

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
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

    def _scaled(self, text: str) -> Readings:
        readings, currency = read_scaled(fold(text, keep_case=True), self.column.unit)
        return readings if currency in ("", self.column.unit) else {}

    def _readings_of(self, text: str) -> Readings:
        return self.readings(fold(text)) or self._scaled(text)

    def _choose(self, readings: Readings) -> float:
        if len(readings) == 1 and not self.setting.is_file:
            return min(readings.values())  # Records come from many writers.
        return super()._choose(readings)

    def _finite(self, number: float, value: Plain, row: int) -> float:
        if math.isfinite(number):
            return math.nan if number in self._sentinels else number
        is_far = self.setting.is_hashed
        count_as = "very far out" if is_far else "missing"
        reason = f"is infinite. Such values, in any column, count as {count_as}."
        self._warn(value, row, reason, topic="infinity")
        return math.copysign(FAR, number) if is_far else math.nan


class NumberReader(_NumberRules, Numbers):
    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        Numbers.__init__(self, self._sentinels)
        if column.kind == "code":
            self.largest, self.is_plain = EXACT, column.is_long

    def read(self, value: Plain, row: int) -> float:
        text = self._folded(value)
        if text in self.missing:
            return math.nan
        if self.column.is_long and has_lost_digits(value):
            raise ValueError(f"{LOST_DIGITS}.")
        if isinstance(value, float):
            return self._finite(value, value, row)
        if readings := self.readings(text) or self._scaled(text_of(value)):
            number = self._finite(self._choose(readings), value, row)
            if (
                self.column.kind == "code"
                and EXACT <= number < FAR
                and text.isdecimal()
            ):
                raise Misfit("is too long to be a size.")
            return number
        if unit := read_number(text)[1]:
            known = shown(self.column.unit) if self.column.unit else "none"
            raise Misfit(
                f"has the unit {shown(unit)}, but the column has {known}. Convert the "
                "column to one unit, or train with `categories=` or `ignore=` for it."
            )
        raise self._unreadable()

    def _may_outgrow(self, value: Plain) -> bool:
        if super()._may_outgrow(value):
            return True
        text = text_of(value).strip().lower()
        if self.column.kind != "code" or len(text) > MAX_QUANTITY:
            return False
        return text.isdecimal() or bool(CODE.fullmatch(text))

    def _until_grown(self, value: Plain) -> float:
        text = text_of(value).strip()
        return float(text) if text.isdecimal() and len(text) <= 30 else math.nan


class MixedReader(_NumberRules, NumbersOrNames):
    """Takes anything, as a number, a category or, if it is a whole number, as both."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        NumbersOrNames.__init__(self, self._sentinels, 2)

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
        if key(text) in self.missing:
            return math.nan
        if len(dates := set(read_date(text).values())) == 1:
            return dates.pop()
        name = hash_key(key(text_of(value), keep_case=self.column.keep_case))
        try:
            # With no point or space, 123K is as likely a code.
            if {*text} & {*"., "} and (scaled := self._scaled(text_of(value))):
                return self.read(self._choose(scaled), row)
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
        super().__init__(column, setting)
        Moments.__init__(self, self._sentinels)
        self.earliest = -1e11 if column.unit == SECONDS else EARLIEST_UNIX_TIME
        self.has_format = bool(column.time_format)
        self.counts_days = column.unit == DAYS
        if not setting.is_file:
            self.style = column.style

    def _may_tell(self, text: str) -> bool:
        if self.column.time_format == ANY_FORMAT:
            return bool(EITHER_ORDER.search(text[:MAX_QUANTITY]))
        return not self.has_format and super()._may_tell(text.lstrip()[:3])

    def readings(self, text: str) -> Readings:
        if self.column.unit != SECONDS and (dates := read_compact_date(key(text))):
            return dates
        if dates := read_date(text):
            return dates
        numbers, unit = read_number(text)
        seconds = self.seconds(numbers.get(".", numbers.get(",", math.nan)))
        is_time = not unit and not math.isnan(seconds)
        return dict.fromkeys(DATE_STYLES, seconds) if is_time else {}

    def _readings_of(self, text: str) -> Readings:
        return self._local_readings(split_zone(text)[0])

    def _local_readings(self, text: str) -> Readings:
        form, since = self.column.time_format, self.column.since
        return (form and read_in_styles(text, form, since)) or self.readings(fold(text))

    def read(self, value: Plain, row: int) -> float:
        text, column = self._folded(value), self.column
        if key(text) in self.missing or text in self.missing:
            return math.nan
        local, zone = split_zone(text_of(value), column.time_format)
        if not (readings := self._local_readings(local)):
            raise self._unreadable()
        seconds = self._choose(readings)
        return in_utc(seconds, zone, column.zones) if zone else seconds


class HourReader(QuantityReader, Hours):
    noun = "time"

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        Hours.__init__(self)

    def read(self, value: Plain, row: int) -> float:
        text = self._folded(value)
        if text in self.missing:
            return math.nan
        if readings := read_time(text):
            return min(readings.values()) % 86_400 / 3600
        raise self._unreadable()


READERS: dict[str, Callable[[Column, Setting], ColumnReader]] = {
    **dict.fromkeys(["number", "code"], NumberReader),
    **dict.fromkeys(["mixed", "open"], MixedReader),
    **dict.fromkeys(DATE_KINDS, MomentReader),
    "flag": FlagReader,
    "answer": AnswerReader,
    "time": HourReader,
    "category": CategoryReader,
    "words": WordsReader,
    "phrase": PhraseReader,
}


def find_styles(
    columns: list[tuple[ColumnReader, Series]], decimal: str | None, dates: str | None
) -> list[tuple[QuantityReader, str | None, str | None]]:
    """Decide how each column reads 1,234 or 01/02/2024, from its first values.

    Return each reader that has a style, with the one that is given or that its own
    cells show, and the one that all the columns of its kind agree on.
    """
    found = []
    for kind, given in [(_NumberRules, decimal), (MomentReader, dates)]:
        evidence: dict[QuantityReader, Counter[str]] = {
            reader: reader.evidence(reader.telling(series))
            for reader, series in columns
            if isinstance(reader, kind)
        }
        shown_styles = set().union(*evidence.values())
        agreed = min(shown_styles) if len(shown_styles) == 1 else None
        for reader, counts in evidence.items():
            own = given or max(counts, key=counts.__getitem__, default=None)
            found.append((reader, own, agreed))
    return found
