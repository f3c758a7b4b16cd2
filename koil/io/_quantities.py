"""What columns of numbers and of dates share: their text depends on a style.

pyarrow converts the cells that are written plainly; Python reads the others, once
for each distinct text. The two agree, so it does not matter where a block ends.
"""

from abc import ABC, abstractmethod
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from koil.io._cells import Readings, fold
from koil.io._columns import Column
from koil.io._report import Reporter, shown
from koil.io._rows import LineNumbers, as_text, distinct, first_line, matches

Floats = NDArray[np.float64]

_FEW = 15
_STYLE_NAMES = {".": "a decimal point", ",": "a decimal comma"}


class QuantityEncoder(ABC):
    """Reads a column of one file in the style that its first telling cell settles."""

    noun: str
    remedy: str  # For a cell that reads two ways.
    telling: str  # Only cells that match it can tell one style from the other.

    def __init__(
        self,
        column: Column,
        missing: frozenset[str],
        report: Reporter,
        style: str | None,
    ) -> None:
        self.column = column
        self.style = style
        self.fallback: str | None = None  # If the first telling cell reads two ways.
        self._missing = missing
        self._report = report
        spellings = {s for t in missing for s in (t, t.upper(), t.title())} | {"NaN"}
        self._usual_missing = pa.array(sorted(spellings))
        # A cast that fails is slow, so each block starts where the last succeeded.
        self._needs_tidying = self._needs_sorting = False

    def evidence(self, sample: pa.Array) -> Counter[str]:
        """Count a few cells that make sense in one style only."""
        if not pa.types.is_string(sample.type):
            return Counter()
        counts: Counter[str] = Counter()
        for part in (
            sample[:_FEW],
            sample[_FEW:],
        ):  # The first part nearly always does.
            texts, _ = distinct(part.filter(matches(part, self.telling)))
            readings = (self._readings(fold(text)) for text in texts)
            counts.update(islice((min(r) for r in readings if len(r) == 1), _FEW))
            if counts.total() >= 3:
                break
        return counts

    def remember_style(self) -> None:
        """Keep the style in the schema, for files whose first cells do not tell."""
        self.column.style = self.column.style or self.style

    def values(self, cells: pa.Array, lines: LineNumbers) -> Floats:
        """Try the cells as they are, then tidied, then sorted into plain and odd."""
        cells = as_text(cells)
        if not self._needs_tidying and (values := self._try_cast(cells)) is not None:
            return values
        untidy, cells = cells, pc.ascii_trim_whitespace(cells)
        if (absent := pc.is_in(cells, self._usual_missing)).true_count:
            cells = pc.if_else(absent, None, cells)
        self._needs_tidying = not cells.equals(untidy)
        if not self._needs_sorting and (values := self._try_cast(cells)) is not None:
            return values
        return self._sorted_values(cells, lines)

    def _sorted_values(self, cells: pa.Array, lines: LineNumbers) -> Floats:
        plain = matches(cells, self._plain_pattern())
        values = np.full(len(cells), np.nan)
        if (converted := self._try_cast(cells.filter(plain))) is None:
            plain[:] = False
        else:
            values[plain] = converted
        odd = ~plain & cells.is_valid().to_numpy(zero_copy_only=False)
        self._needs_sorting = bool(odd.any())
        self._needs_tidying |= self._needs_sorting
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
                self._needs_sorting = False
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
