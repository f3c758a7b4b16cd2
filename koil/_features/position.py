"""Columns that tell which row it is, rather than what it is like: IDs and clocks.

As magnitudes they would set each later row apart from all that were learned.
"""

import re

import numpy as np
from numpy.typing import NDArray

from koil._features.cells import read_compact_date
from koil._features.columns import SECONDS
from koil._features.parsing import unix_seconds
from koil._features.plain import text_of
from koil._features.quantities import EARLIEST_UNIX_TIME
from koil._features.report import Reporter, shown

Floats = NDArray[np.float64]

ENOUGH_TO_TELL = 50  # Rows it takes before values alone suggest an ID or a clock.
SETTLE_IT = (
    "Name it with `ignore=` to leave it out, or with `categories=` or `numbers=` to "
    "confirm."
)

_ROW_NAME = r"^(index|row|row.?(id|no|number)|unnamed: 0|#)$"
ROW_NAME = re.compile(rf"(?i)^(id)?$|{_ROW_NAME}")
ID_NAME = re.compile(rf"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|{_ROW_NAME})|[a-z]I[Dd]$")
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|[\W_])(ts|at)$")
_YEAR_2100 = 4_102_444_800


def is_whole(numbers: Floats) -> bool:
    return bool((numbers == np.floor(numbers)).all())


def counts_rows(numbers: Floats) -> bool:
    """Whether whole numbers never repeat, and rise throughout or leave no gaps."""
    if (numbers[1:] > numbers[:-1]).all():
        return True
    return np.ptp(numbers) + 1 == len(numbers) == len(np.unique(numbers))


def direction(values: Floats) -> int:
    """Return 1 or -1 if the rows are in their order, or nearly so, and otherwise 0."""
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():
        return 1 if (steps >= 0).all() else -1
    if len(values) < ENOUGH_TO_TELL:
        return 0
    ranks = np.searchsorted(np.sort(values), values)  # These shrug off a stray value.
    for measure in (values, ranks):
        correlation = np.corrcoef(measure, np.arange(len(values)))[0, 1]
        if abs(correlation) > 0.9:
            return int(np.sign(correlation))
    return 0


def _are_compact_dates(numbers: Floats) -> bool:
    if not len(numbers) or not 19e6 < numbers.min() <= numbers.max() < 21e6:
        return False
    return all(read_compact_date(text_of(n)) for n in np.unique(numbers).tolist())


def _are_unix_times(numbers: Floats) -> bool:
    """Whether all but a few strays are recent, and in one unit."""
    if numbers.max() < EARLIEST_UNIX_TIME:
        return False
    low, high = np.quantile(numbers, [0.02, 0.98], method="nearest")
    is_recent = (
        EARLIEST_UNIX_TIME <= unix_seconds(low) <= unix_seconds(high) < _YEAR_2100
    )
    return is_recent and high < 10 * low


def unit_of_times(numbers: Floats) -> str:
    """Return the `Column.unit` for times that are written as these numbers."""
    return SECONDS if len(numbers) and not _are_compact_dates(numbers) else ""


def are_times(name: str, numbers: Floats) -> bool:
    """Whether numbers are times, going by their size, and their name or order."""
    if not len(numbers) or ID_NAME.search(name):
        return False
    if not _are_unix_times(numbers) and not _are_compact_dates(numbers):
        return False
    if _TIME_NAME.search(name):
        return True
    return len(np.unique(numbers)) >= 10 and is_clock(numbers)


def is_clock(values: Floats) -> bool:
    """Whether enough rows are in the order of these values, either way."""
    return bool(
        np.count_nonzero(~np.isnan(values)) >= ENOUGH_TO_TELL and direction(values) != 0
    )


def warn_if_rising(name: str, values: Floats, report: Reporter) -> None:
    """Warn of numbers that look like a clock; unlike a date, they may well not be."""
    if len(values) < ENOUGH_TO_TELL:
        return
    if (values[1:] >= values[:-1]).all() and (values[1:] > values[:-1]).sum() >= 10:
        report.warn(
            f"column {shown(name)} only rises, like a clock, so later rows will look "
            "unlike those that were learned. Name it with `ignore=` to leave it out, "
            "with `time=` if it counts seconds, or with `numbers=` to confirm.",
            topic=f"position {name}",
        )
