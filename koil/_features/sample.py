"""One column of the first rows, looked at in several ways, each only when asked."""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._features.categories import CategoryReader
from koil._features.cells import ADDRESS, as_decimal, key, read_number
from koil._features.columns import Column
from koil._features.limits import LONGEST_TEXT
from koil._features.plain import Plain, plain, text_of
from koil._features.quantities import MomentReader, NumberReader
from koil._features.readers import BadCell, Setting
from koil._features.series import Series, count_texts, plain_values, scanned

Floats = NDArray[np.float64]

_PROBES = 24
_BARE = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", re.ASCII)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?")


class _PlainNumbers(NumberReader):
    """Refuses any number that needs a style or a unit, and all but missing text."""

    def read(self, value: Plain, row: int) -> float:
        text = key(text_of(value))
        if text in self._setting.missing:
            return math.nan
        if not _PLAIN_NUMBER.fullmatch(text):
            raise ValueError
        return float(text)


class _AnyMoments(MomentReader):
    def read_cell(self, value: Any, row: int) -> float:
        return self.readings(key(text_of(plain(value)))).get(self.style or "", math.nan)


class ColumnSample:
    """`is_declared` says that text here is text by type, and so never a magnitude."""

    def __init__(
        self, name: str, series: Series, missing: frozenset[str], *, is_declared: bool
    ) -> None:
        self.name, self.series, self.is_declared = name, series, is_declared
        self.setting = Setting(missing)

    @cached_property
    def values(self) -> list[Plain]:
        return plain_values(self.series)

    @cached_property
    def types(self) -> set[type]:
        """The types of the plain values, but for None."""
        if not isinstance(self.series, np.ndarray) or self.series.dtype.kind == "M":
            return {str}
        if self.series.dtype != object:
            return {float if self.series.dtype.kind == "f" else int}
        return set(map(type, self.values)) - {type(None)}

    @cached_property
    def hashes(self) -> Floats:
        """Each row's category, or NaN if it is missing."""
        return scanned(
            self.series, CategoryReader(Column("", "category"), self.setting)
        )

    @cached_property
    def present(self) -> Series:
        if getattr(self.series, "dtype", np.dtype(object)).kind == "M":
            return self.series[~np.isnat(self.series)]  # type: ignore[arg-type]
        return self.series[~np.isnan(self.hashes)]

    @cached_property
    def n_distinct(self) -> int:
        return len(np.unique(self.hashes[~np.isnan(self.hashes)]))

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each key occurs, in order of appearance."""
        counts: Counter[str] = Counter()
        for text, count in self.spellings.items():
            counts[key(text)] += count
        return counts

    @cached_property
    def spellings(self) -> Counter[str]:
        return count_texts(self.present)

    def spread(self, n_values: int) -> list[str]:
        """Return up to so many texts, from all over the sample."""
        n_present = len(self.present)
        rows = np.arange(min(n_values, n_present)) * max(n_present / n_values, 1)
        values = plain_values(self.present[rows.astype(int)])
        return [text_of(value)[:LONGEST_TEXT] for value in values]

    @cached_property
    def probes(self) -> list[str]:
        return [key(text) for text in dict.fromkeys(self.spread(_PROBES))]

    def share(self, test: Callable[[str], object]) -> float:
        """Return the share of keys that pass, or 0 if a few probes all fail."""
        if not any(map(test, self.probes)):
            return 0.0
        n_passed = sum(count for text, count in self.counts.items() if test(text))
        return n_passed / self.counts.total()

    @cached_property
    def numbers(self) -> Floats | None:
        """The values that are there, if all are plainly numbers."""
        if bool in self.types:
            return None
        try:
            values = scanned(self.series, _PlainNumbers(Column("", ""), self.setting))
        except BadCell:
            return None
        return values[~np.isnan(values)]

    @cached_property
    def holds_addresses(self) -> bool:
        """Whether 172.131.100.112 is an IP address here, and not billions."""
        return self.share(ADDRESS.fullmatch) >= 0.5

    @cached_property
    def units(self) -> dict[str, str]:
        """The unit of each key that is a number."""
        is_decimal = any(read_number(text)[0] for text in self.counts)
        units = {}
        for text in self.counts if is_decimal else ():
            if _BARE.fullmatch(text):
                units[text] = ""
                continue
            readings, unit = read_number(as_decimal(text))
            if readings or _PLAIN_NUMBER.fullmatch(text):
                units[text] = unit
        return units

    @cached_property
    def unit(self) -> str:
        """The commonest unit, unless most numbers are bare and it is a fault."""
        n_bare = sum(n for text, n in self.counts.items() if _BARE.fullmatch(text))
        if 2 * n_bare > len(self.series):
            return ""
        usual: Counter[str] = Counter()
        for text, unit in self.units.items():
            if unit:
                usual[unit] += self.counts[text]
        return max(usual, key=usual.__getitem__, default="")

    @cached_property
    def odd(self) -> Counter[str]:
        """The keys that are not numbers with the usual unit or with none."""
        return Counter(
            {
                text: count
                for text, count in self.counts.items()
                if self.units.get(text) not in ("", self.unit)
            }
        )

    @property
    def is_mostly_numbers(self) -> bool:
        if not any(read_number(text)[0] for text in self.probes):
            return False
        return not self.holds_addresses and 2 * self.odd.total() <= self.counts.total()

    def seconds(self, style: str) -> Floats:
        """Return the values that are there as times, with NaN for any other."""
        reader = _AnyMoments(Column("", "moment", style), self.setting)
        return scanned(self.present, reader)
