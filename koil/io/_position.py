"""Columns that tell which row it is, rather than what it is like: IDs and clocks.

Later rows take values there that no stored vector has, and so resemble none of them.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from koil.io._cells import DATE_STYLES, fold, read_date
from koil.io._columns import Column
from koil.io._report import Reporter, shown
from koil.io._rows import distinct

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]"
    r"|^(index|row|row.?(id|no|number)|unnamed: 0|#)$)"
    r"|[a-z]I[Dd]$"
)
_ENOUGH_TO_TELL = 50  # Rows it takes before values alone suggest an ID or a clock.
_SETTLE_IT = (
    "Name it with --ignore to leave it out, or with --text or --numeric to confirm."
)


def is_left_out_as_id(
    column: Column, counts: Counter[str], unnamed: bool, report: Reporter
) -> bool:
    """Warn of a column that looks like an ID, and say whether there is no doubt."""
    n_rows, name = counts.total(), shown(column.name)
    whole = column.kind == "number" and all(t.lstrip("-").isdecimal() for t in counts)
    if n_rows < 2 or not (whole or column.kind == "text"):
        return False
    named = bool(_ID_NAME.search(column.name))
    unique = len(counts) >= 0.98 * n_rows
    telling = unique and n_rows >= _ENOUGH_TO_TELL
    if (unique and (named or unnamed)) or (telling and not whole):
        flag = "--numeric" if whole else "--text"
        report.warn(
            f"column {name} looks like an ID, as its values do not repeat, and is left "
            f"out. Name it with --id or --ignore to confirm, or with {flag} to use it."
        )
        return True
    if named or (telling and _counts_up(list(counts))):
        report.warn(
            f"column {name} looks like an ID, but is used as a feature. {_SETTLE_IT}",
            topic=f"position {column.name}",
        )
    return False


def _counts_up(numbers: list[str]) -> bool:
    """Whether distinct whole numbers rise throughout, or leave no gaps."""
    values = np.array([float(text) for text in numbers])
    return bool(
        (values[1:] > values[:-1]).all() or values.max() - values.min() < len(values)
    )


def follows_the_rows(dates: pa.Array) -> bool:
    """Whether the file is in the order of these dates, or nearly so, either way."""
    texts, places = distinct(dates)
    readings = [read_date(fold(text)) for text in texts]
    for style in DATE_STYLES:
        seconds = np.array([reading.get(style, np.nan) for reading in readings])[places]
        seconds = seconds[~np.isnan(seconds)]
        if len(seconds) < _ENOUGH_TO_TELL:
            continue
        steps = np.diff(seconds)
        if (steps >= 0).all() or (steps <= 0).all():
            return True
        if abs(np.corrcoef(seconds, np.arange(len(seconds)))[0, 1]) > 0.9:
            return True
    return False


def warn_if_rising(name: str, values: NDArray[np.float64], report: Reporter) -> None:
    """Warn of numbers that look like a clock; unlike a date, they may well not be."""
    if len(values) < _ENOUGH_TO_TELL:
        return
    steps = np.diff(values)
    if (steps >= 0).all() and np.count_nonzero(steps) >= 10:
        report.warn(
            f"column {shown(name)} only rises, like a clock, so later rows will look "
            f"unlike those that were learned. {_SETTLE_IT}",
            topic=f"position {name}",
        )
