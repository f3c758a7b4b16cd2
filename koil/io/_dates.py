"""Columns of dates and times, as days since 1970, the weekday and the hour."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from koil.io._cells import Readings, read_date, read_time
from koil.io._columns import DATE_PARTS
from koil.io._quantities import Floats, QuantityEncoder
from koil.io._rows import LineNumbers, distinct, matches

_SECONDS_A_DAY = 86_400
_YEAR_1000 = np.datetime64("1000", "s").astype(np.int64)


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
        parts = {
            "days": days,
            "weekday": (np.floor(days) + 3) % 7,  # Monday is 0; day 0 was a Thursday.
            "hour": seconds % _SECONDS_A_DAY / 3600,
        }
        for place, part in enumerate(DATE_PARTS[self.column.kind]):
            out[:, place] = parts[part]

    def _readings(self, text: str) -> Readings:
        return read_date(text)

    def _plain_pattern(self) -> str:
        clock = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?"
        return rf"^[12]\d\d\d-\d\d-\d\d({clock})?$"

    def _cast(self, cells: pa.Array) -> Floats | None:
        first = cells.drop_null()[:1]
        if not _all_match(first, self._plain_pattern()):
            return self._cast_local(cells)
        zone = "UTC" if matches(first, r"(Z|[-+]\d\d:\d\d)$").any() else None
        seconds = _seconds(cells.cast(pa.timestamp("us", zone)))
        # pyarrow takes more than `read_date`: a year 0, an hour without its minutes.
        lengths = set(pc.unique(pc.binary_length(cells)).to_pylist())
        if zone is None and lengths <= {None, 10, 16, 19}:
            return None if (seconds < _YEAR_1000).any() else seconds
        return seconds if _all_match(cells, self._plain_pattern()) else None

    def _cast_local(self, cells: pa.Array) -> Floats | None:
        """Convert 31/01/2024 09:30 in two parts: days repeat, and clocks are ISO."""
        if not _all_match(cells, r"^\d+[-/.]\d+[-/.]\d+ \d\d:\d\d(:\d\d)?$"):
            return None
        parts = pc.split_pattern(cells, " ")
        texts, places = distinct(pc.list_element(parts, 0))
        days = np.full(len(texts), np.nan)
        for place, readings in enumerate(map(read_date, texts)):
            if self.style in readings:
                days[place] = readings[self.style]
            elif len(readings) == 2 and len(set(readings.values())) == 1:
                days[place] = min(readings.values())
        return days[places] + _clock_seconds(pc.list_element(parts, 1))


class TimeEncoder(QuantityEncoder):
    noun = "time"
    remedy = ""
    telling = "^$"  # Times are written in one style.

    def __call__(self, cells: pa.Array, lines: LineNumbers, out: Floats) -> None:
        out[:, 0] = self.values(cells, lines) % _SECONDS_A_DAY / 3600

    def _readings(self, text: str) -> Readings:
        return read_time(text)

    def _plain_pattern(self) -> str:
        return r"^\d\d:\d\d(:\d\d(\.\d{1,6})?)?$"

    def _cast(self, cells: pa.Array) -> Floats | None:
        return (
            _clock_seconds(cells) if _all_match(cells, self._plain_pattern()) else None
        )


def _clock_seconds(clocks: pa.Array) -> Floats:
    moments = pc.binary_join_element_wise("1970-01-01", clocks, " ")
    return _seconds(moments.cast(pa.timestamp("us")))


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return bool(matches(cells, pattern).sum() + cells.null_count == len(cells))


def _seconds(moments: pa.Array) -> Floats:
    """Return whole seconds from 1970, with NaN for a null."""
    values = moments.to_numpy(zero_copy_only=False).astype("datetime64[s]")
    return np.where(np.isnat(values), np.nan, values.astype(np.int64))
