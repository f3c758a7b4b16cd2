"""The stream's own time, and waits that are measured in it or in rows."""

import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from koil._parameters import ParameterError

_DAY = 86_400.0
_SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "D", "day", "days"], _DAY),
    **dict.fromkeys(["w", "W", "week", "weeks"], 7 * _DAY),
}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})")
# One mistyped year must not expire every event, so a longer step needs a second row.
_LEAP = 7 * _DAY
_NEVER = 2**62

Wait = int | str | timedelta | np.timedelta64


class Span(NamedTuple):
    """A wait, in rows or in seconds."""

    length: float
    is_time: bool = False


def to_span(name: str, wait: object) -> Span:
    """Read the parameter `name`: a number of rows, a timedelta or the like of "7d"."""
    seconds = -1.0
    if isinstance(wait, timedelta):
        seconds = wait.total_seconds()
    elif isinstance(wait, np.timedelta64):
        seconds = float(wait / np.timedelta64(1, "s"))
    elif isinstance(wait, Integral) and not isinstance(wait, bool) and int(wait) >= 0:
        return Span(min(int(wait), _NEVER))
    elif isinstance(wait, str) and wait.isdecimal():
        return to_span(name, int(wait))
    elif isinstance(wait, str) and (duration := _DURATION.fullmatch(wait)):
        seconds = float(duration[1]) * _SECONDS[duration[2]]
    if not seconds >= 0:
        expected = "a number of rows, or a duration such as '90min', '12h' or '7d'"
        raise ParameterError(name, expected, wait)
    return Span(seconds, is_time=seconds > 0)


@dataclass
class Clock:
    """Seconds since the first row's time. It never goes back, and skips gaps."""

    now: float = 0.0
    start: float | None = None
    last: float = 0.0  # the latest row's own time, from `start`
    n_out_of_order: int = 0
    has_leapt_back: bool = False  # until the caller has been told

    def tick(self, time: float) -> None:
        if time != time:
            return
        if self.start is None:
            self.start = time
        time -= self.start
        reached = time if time - self.last <= _LEAP else self.last
        if time < self.last:
            self.n_out_of_order += 1
            self.has_leapt_back |= self.last - time > _LEAP
        self.now, self.last = max(self.now, reached), time

    def ticks(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """`tick` through a batch, and return `now` at each row."""
        is_known = ~np.isnan(times)
        reached = np.full(len(times), self.now)
        if is_known.any():
            if self.start is None:
                self.start = float(times[is_known][0])
            own = times[is_known] - self.start
            before = np.append(self.last, own[:-1])
            reached[is_known] = np.where(own - before <= _LEAP, own, before)
            reached = np.maximum.accumulate(np.maximum(reached, self.now))
            self.n_out_of_order += int(np.count_nonzero(own < before))
            self.has_leapt_back |= bool((before - own > _LEAP).any())
            self.now, self.last = float(reached[-1]), float(own[-1])
        return reached
