"""Lengths of time, on the stream's own clock or in rows."""

import re
from datetime import timedelta
from numbers import Integral
from typing import NamedTuple

import numpy as np

from koil._parameters import ParameterError

DAY = 86_400.0
_SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "D", "day", "days"], DAY),
    **dict.fromkeys(["w", "W", "week", "weeks"], 7 * DAY),
}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})")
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
