"""What only version 1 of the schema needs: lists of categories, and parts of dates."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from koil._features.categories import CategoryReader
from koil._features.cells import fold, key, read_date, read_number
from koil._features.columns import DATE_PARTS, LATE_CODES, Column
from koil._features.hashing import hash_key
from koil._features.plain import Plain, text_of
from koil._features.readers import Cells, ColumnReader, Setting
from koil._features.scanner import Scanner

_SECONDS_A_DAY = 86_400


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
        category, column = self._category(value), self.column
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
            if not self._learning or key(text) in self._setting.missing:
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


def expand(
    column: Column, values: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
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
