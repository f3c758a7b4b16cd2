"""What every kind of column shares when its values become cells."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from koil._features.cells import MISSING
from koil._features.columns import Column
from koil._features.plain import Plain, plain, text_of
from koil._features.report import InputError, shown

Cells: TypeAlias = float | tuple[float, ...]


class Remark(NamedTuple):
    text: str
    row: int
    field: str
    topic: str = ""  # For a warning that stands for all columns.


class BadCell(Exception):
    """Raised with a `Remark`, for the encoder to say where that row is."""


@dataclass
class Setting:
    """What the readers of one encoder have in common."""

    missing: frozenset[str] = MISSING
    is_hashed: bool = True
    is_file: bool = False
    warnings: list[Remark] = field(default_factory=list)  # Not yet given.


class ColumnReader:
    """The Python half of a `Scanner`. A subclass derives from both, and has `read`."""

    def __init__(self, column: Column, setting: Setting) -> None:
        self.column = column
        self._setting = setting
        self._has_warned = False

    def read(self, value: Plain, row: int) -> Cells:
        """Return the cells of a value that is not None, or raise a ValueError."""
        raise NotImplementedError

    def read_cell(self, value: Any, row: int) -> Cells:
        try:
            value = plain(value)
        except InputError:
            value = [value]
        try:
            if isinstance(value, list):
                raise ValueError("is not one number, text or time.")
            return math.nan if value is None else self.read(value, row)
        except ValueError as fault:
            raise BadCell(self._remark(value, row, str(fault))) from None

    def forget_warning(self) -> None:
        self._has_warned = False
        if memo := getattr(self, "memo", None):
            memo.clear()

    def _warn(self, value: Plain, row: int, reason: str, topic: str = "") -> None:
        if not self._has_warned:
            self._has_warned = True
            remark = self._remark(value, row, reason)
            self._setting.warnings.append(remark._replace(topic=topic))

    def _remark(self, value: Plain, row: int, reason: str) -> Remark:
        name = self.column.name
        text = f"{shown(text_of(value))} in column {shown(name)} {reason}"
        return Remark(text, row, name)
