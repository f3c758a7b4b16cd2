"""Columns of numbers and of dates, whose text depends on a style.

pyarrow converts the cells that are written plainly; Python reads the others, once
for each distinct text. The two agree, so it does not matter where a block ends.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from koil.io._cells import Readings, fold, read_date, read_number
from koil.io._columns import Column
from koil.io._report import Report, shown
from koil.io._rows import LineNumbers, as_text, distinct, first_line, matches

Floats = NDArray[np.float64]

_SECONDS_A_DAY = 86_400
_STYLE_NAMES = {".": "a decimal point", ",": "a decimal comma"}


class QuantityEncoder(ABC):
    """Reads a column of one file in the style that its first telling cell settles."""

    noun: str
    remedy: str  # For a cell that reads two ways.
    telling: str  # Only cells that match it can tell one style from the other.

    def __init__(
        self, column: Column, missing: frozenset[str], report: Report, style: str | None
    ) -> None:
        self.column = column
        self.style = style
        self.fallback: str | None = None  # If the first telling cell reads two ways.
        self._missing = missing
        self._report = report
        self._all_plain = True  # A failed cast is slow: remember not to try it.

    def evidence(self, sample: pa.Array) -> Counter[str]:
        """Count a few cells that make sense in one style only."""
        if not pa.types.is_string(sample.type):
            return Counter()
        texts, _ = distinct(sample.filter(matches(sample, self.telling)))
        readings = (self._readings(fold(text)) for text in texts)
        return Counter(islice((min(r) for r in readings if len(r) == 1), 15))

    def remember_style(self) -> None:
        """Keep the style in the schema, for files whose first cells do not tell."""
        self.column.style = self.column.style or self.style

    def values(self, cells: pa.Array, lines: LineNumbers) -> Floats:
        cells = as_text(cells)
        if self._all_plain and (values := self._try_cast(cells)) is not None:
            return values
        cells = pc.ascii_trim_whitespace(cells)
        plain = matches(cells, self._plain_pattern())
        values = np.full(len(cells), np.nan)
        if (converted := self._try_cast(cells.filter(plain))) is None:
            plain[:] = False
        else:
            values[plain] = converted
        odd = ~plain & cells.is_valid().to_numpy(zero_copy_only=False)
        self._all_plain = not odd.any()
        texts, places = distinct(cells.filter(odd))
        read, style = np.empty(len(texts)), self.style
        for place, text in enumerate(texts):
            try:
                read[place] = self._value(text)
            except ValueError as fault:
                raise self._report.error(
                    f"{shown(text)} in column {shown(self.column.name)} {fault}",
                    first_line(lines[odd], places, place),
                ) from None
            if self.style != style:  # Now that it is settled, more cells are plain.
                return self.values(cells, lines)
        values[odd] = read[places]
        return values

    def _try_cast(self, cells: pa.Array) -> Floats | None:
        try:
            values = self._cast(cells)
        except pa.ArrowInvalid:
            return None
        if values is None:
            return None
        n_finite = np.count_nonzero(np.isfinite(values))
        return values if n_finite + cells.null_count == len(cells) else None

    def _value(self, text: str) -> float:
        text = fold(text)
        if text in self._missing:
            return np.nan
        readings = self._readings(text)
        if not readings:
            raise ValueError(self._why_unreadable(text))
        if self.style is None:
            if len(readings) == 1:
                self.style = min(readings)
            elif len(set(readings.values())) == 1:
                return readings[min(readings)]
            elif self.fallback is None:
                raise ValueError(f"can be read in two ways. {self.remedy}")
            else:
                self.style = self.fallback
        if self.style not in readings:
            style = _STYLE_NAMES.get(self.style, f"{self.style} dates")
            raise ValueError(
                f"does not fit the rest of the column, which is read with {style}. "
                f"{self.remedy}"
            )
        return readings[self.style]

    def _why_unreadable(self, text: str) -> str:
        return (
            f"is not a {self.noun}, though the column holds {self.noun}s. Correct it, "
            "or train with --missing for this value, or --text or --ignore for the "
            "column."
        )

    @abstractmethod
    def _readings(self, text: str) -> Readings: ...

    @abstractmethod
    def _plain_pattern(self) -> str: ...

    @abstractmethod
    def _cast(self, cells: pa.Array) -> Floats | None:
        """Convert all cells at once, or return None or raise if they are not plain."""


class NumberEncoder(QuantityEncoder):
    noun = "number"
    remedy = "Name the decimal mark with --decimal . or --decimal ,"
    telling = "[.,]"

    def __init__(
        self, column: Column, missing: frozenset[str], report: Report, style: str | None
    ) -> None:
        super().__init__(column, missing, report, style)
        self._sentinels = [
            value
            for text in missing
            if (value := read_number(text)[0].get(".")) is not None
        ]

    def __call__(self, cells: pa.Array, lines: LineNumbers, out: Floats) -> None:
        values = None
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            values = _floats(cells.cast(pa.float64(), safe=False))
            if np.isinf(values).any():  # Its text is either missing or an error.
                values, self.style = None, "."
        elif pa.types.is_boolean(cells.type):
            values = _floats(cells.cast(pa.float64()))
        if values is None:
            values = self.values(cells, lines)
        if self._sentinels:
            values = np.where(np.isin(values, self._sentinels), np.nan, values)
        out[:, 0] = values

    def _readings(self, text: str) -> Readings:
        readings, unit = read_number(text)
        if unit not in ("", self.column.unit):
            return {}
        return {mark: value for mark, value in readings.items() if math.isfinite(value)}

    def _why_unreadable(self, text: str) -> str:
        readings, unit = read_number(text)
        if readings and unit not in ("", self.column.unit):
            known = shown(self.column.unit) if self.column.unit else "none"
            return f"has the unit {shown(unit)}, but the column has {known}."
        if readings or text.lstrip("+-") in ("inf", "infinity", "\u221e"):
            return "is not finite. Correct it, or train with --missing for this value."
        return super()._why_unreadable(text)

    def _plain_pattern(self) -> str:
        fraction = rf"([{self.style}]\d*)?" if self.style else ""
        return rf"^[-+]?\d+{fraction}([eE][-+]?\d\d?)?$"

    def _cast(self, cells: pa.Array) -> Floats | None:
        if self.style != "." and _has_point(cells):
            return None
        if self.style == ",":
            cells = pc.replace_substring(cells, ",", ".")
        return _floats(cells.cast(pa.float64()))


class DateEncoder(QuantityEncoder):
    noun = "date"
    remedy = "Name the order with --dates day-first or --dates month-first."
    telling = r"^\s*\d\d?[-/]\d"

    def __call__(self, cells: pa.Array, lines: LineNumbers, out: Floats) -> None:
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            seconds = _seconds(cells)
        else:
            seconds = self.values(cells, lines)
        days = seconds / _SECONDS_A_DAY
        out[:, 0] = days
        out[:, 1] = (np.floor(days) + 3) % 7  # Monday is 0; 1970 began on a Thursday.
        if self.column.kind == "datetime":
            out[:, 2] = seconds % _SECONDS_A_DAY / 3600

    def _readings(self, text: str) -> Readings:
        return read_date(text)

    def _plain_pattern(self) -> str:
        clock = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?"
        return rf"^[12]\d\d\d-\d\d-\d\d({clock})?$"

    def _cast(self, cells: pa.Array) -> Floats | None:
        # pyarrow accepts a few forms that `read_date` does not.
        if matches(cells, self._plain_pattern()).sum() + cells.null_count < len(cells):
            return None
        first = cells.drop_null()[:1]
        zone = "UTC" if matches(first, r"(Z|[-+]\d\d:\d\d)$").any() else None
        return _seconds(cells.cast(pa.timestamp("us", zone)))


def _floats(array: pa.Array) -> Floats:
    return array.to_numpy(zero_copy_only=False)


def _seconds(moments: pa.Array) -> Floats:
    """Return whole seconds from 1970, with NaN for a null."""
    values = moments.to_numpy(zero_copy_only=False).astype("datetime64[s]")
    return np.where(np.isnat(values), np.nan, values.astype(np.int64))


def _has_point(cells: pa.Array) -> bool:
    _, offsets, data = cells.buffers()
    if data is None or not len(cells):
        return False
    bounds = np.frombuffer(offsets, np.int32)
    return (
        b"."
        in data[bounds[cells.offset] : bounds[cells.offset + len(cells)]].to_pybytes()
    )
