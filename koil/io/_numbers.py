"""Columns of numbers."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from koil.io._cells import NUMBER_STYLES, TRUTH, Readings, key, read_number
from koil.io._columns import Column, TextEncoder
from koil.io._quantities import Floats, QuantityEncoder
from koil.io._report import Reporter, shown
from koil.io._rows import LineNumbers, distinct


class NumberEncoder(QuantityEncoder):
    noun = "number"
    remedy = "Name the decimal mark with --decimal . or --decimal ,"
    telling = "[.,]"

    def __init__(
        self,
        column: Column,
        missing: frozenset[str],
        report: Reporter,
        style: str | None,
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
        if self.style != ".":
            text = _text_of(cells)
            if b"." in text:
                return None
            if self.style == ",":
                cells = _with_text(cells, text.replace(b",", b"."))
        return _floats(cells.cast(pa.float64()))


class FittedEncoder(NumberEncoder):
    """A column that a model met in Python, where True and False are numbers too."""

    def _readings(self, text: str) -> Readings:
        if text in ("true", "false"):
            return dict.fromkeys(NUMBER_STYLES, float(TRUTH[text]))
        return super()._readings(text)


class UndecidedEncoder(NumberEncoder):
    """A column that has been empty so far. Its first value decides its kind."""

    def __init__(
        self,
        column: Column,
        missing: frozenset[str],
        report: Reporter,
        style: str | None,
        *,
        frozen: bool,
    ) -> None:
        super().__init__(column, missing, report, style)
        self._frozen = frozen
        self._as_text = TextEncoder(column, missing, report, frozen=frozen)

    def __call__(self, cells: pa.Array, lines: LineNumbers, out: Floats) -> None:
        column = self.column
        if column.kind == "empty" and not self._frozen:
            texts = (key(text) for text in distinct(cells)[0])
            if first := next((text for text in texts if text not in self._missing), ""):
                readings, unit = read_number(first)
                column.kind, column.unit = "number" if readings else "numbered", unit
        if column.kind == "number":
            super().__call__(cells, lines, out)
        elif column.kind == "numbered":
            self._as_text(cells, lines, out)
        else:
            out[:] = np.nan


def _floats(array: pa.Array) -> Floats:
    return array.to_numpy(zero_copy_only=False)


def _offsets(cells: pa.Array) -> NDArray[np.int32]:
    offsets = np.frombuffer(cells.buffers()[1], np.int32)
    return offsets[cells.offset : cells.offset + len(cells) + 1]


def _text_of(cells: pa.Array) -> bytes:
    """Return all cells end to end: searching that is far faster than cell by cell."""
    start, stop = _offsets(cells)[[0, -1]]
    return cells.buffers()[2][start:stop].to_pybytes() if stop > start else b""


def _with_text(cells: pa.Array, text: bytes) -> pa.Array:
    """Return cells of the same lengths, cut from another text."""
    offsets = _offsets(cells) - _offsets(cells)[0]
    valid = cells.is_valid().buffers()[1] if cells.null_count else None
    return pa.StringArray.from_buffers(
        len(cells), pa.py_buffer(offsets), pa.py_buffer(text), valid
    )
