"""One column of a table: what is known of it, and its cells as features."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from koil.io._cells import ITS_OWN_KEY, TRUTH, key
from koil.io._report import Reporter, listed, shown
from koil.io._rows import LineNumbers, distinct, first_line, matches

Encoder = Callable[[pa.Array, LineNumbers, NDArray[np.float64]], None]

DATE_PARTS = {
    "date": ("days", "weekday"),
    "datetime": ("days", "weekday", "hour"),
    # The stream's own clock. Its days would set every later row apart from all before.
    "clock date": ("weekday",),
    "clock datetime": ("weekday", "hour"),
}
CLOCK_KINDS = {"date": "clock date", "datetime": "clock datetime"}
# A column with no value in the first rows is "empty" until one makes it a "number" or
# "numbered": text that has room for one feature only, the number of its category.
KINDS = ("number", "flag", "time", "text", "empty", "numbered", *DATE_PARTS)

# A learner's width is fixed, yet categories keep arriving. The late ones share three
# spare features, each as its own pattern of -1, 0 and 1, the sparsest patterns first.
# Saved models depend on this order.
N_SPARE = 3
LATE_CODES = np.array(
    sorted(
        product((1.0, 0.0, -1.0), repeat=N_SPARE),
        key=lambda code: (np.count_nonzero(code), -sum(code)),
    )[1:]
)


@dataclass
class Column:
    """What a schema keeps of one feature column."""

    name: str
    kind: str
    style: str | None = None  # The decimal mark, or the order of day and month.
    unit: str = ""
    categories: list[str] = field(default_factory=list)
    n_one_hot: int = 0  # The first so many categories have a feature each.

    @property
    def feature_names(self) -> list[str]:
        if self.kind == "text":
            own = [f"{self.name}={text}" for text in self.categories[: self.n_one_hot]]
            return own + [f"{self.name}:late{i + 1}" for i in range(N_SPARE)]
        parts = DATE_PARTS.get(self.kind)
        return [f"{self.name}:{part}" for part in parts] if parts else [self.name]

    @property
    def width(self) -> int:
        return len(self.feature_names)

    @property
    def is_full(self) -> bool:
        return len(self.categories) >= self.n_one_hot + len(LATE_CODES)

    def describe(self) -> str:
        details = {
            "number": f"number in {self.unit}" if self.unit else "number",
            "flag": "yes or no",
            "datetime": "date and time",
            "clock date": "date of the row (its weekday is used)",
            "clock datetime": "date and time of the row (weekday and hour are used)",
            "time": "time of day",
            "empty": "empty so far",
            "numbered": f"text, numbered ({listed(self.categories, 5)})",
            "text": f"text ({listed(self.categories, 5)})",
        }
        name = self.name if self.name.isprintable() else shown(self.name)
        return f"{name}: {details.get(self.kind, self.kind)}"


class TextEncoder:
    """One-hot features, and a code in the spare ones for a late category."""

    _EMPTY, _UNKNOWN = -1, -2

    def __init__(
        self, column: Column, missing: frozenset[str], report: Reporter, *, frozen: bool
    ) -> None:
        self._column = column
        self._report = report
        self._frozen = frozen
        self._codes = dict.fromkeys(missing, self._EMPTY)
        self._codes |= {text: code for code, text in enumerate(column.categories)}

    def __call__(
        self, cells: pa.Array, lines: LineNumbers, out: NDArray[np.float64]
    ) -> None:
        texts, places = distinct(cells)
        found = np.full(len(texts), self._UNKNOWN)
        for place in self._worth_looking_up(texts):
            found[place] = self._code(texts[place])
        if (unknown := found == self._UNKNOWN).any():
            place = int(np.argmax(unknown))
            self._warn(texts[place], first_line(lines, places, place))
        codes = found[places]
        if self._column.kind == "numbered":
            out[:, 0] = np.where(codes >= 0, codes + 1, np.nan)
            return
        n_one_hot = self._column.n_one_hot
        own = np.flatnonzero((codes >= 0) & (codes < n_one_hot))
        out[own, codes[own]] = 1.0
        late = np.flatnonzero(codes >= n_one_hot)
        out[late, n_one_hot:] = LATE_CODES[codes[late] - n_one_hot]

    @property
    def _is_closed(self) -> bool:
        return self._frozen or self._column.is_full

    def _worth_looking_up(self, texts: list[str]) -> Iterable[int]:
        """Rule out, all at once, the long tail of a column that can learn no more."""
        if len(texts) < 200 or not self._is_closed:
            return range(len(texts))
        lower = pc.ascii_lower(pa.array(texts, pa.string()))
        known = pc.is_in(lower, pa.array(list(self._codes), pa.string()))
        return np.flatnonzero(
            known.to_numpy(False) | ~matches(lower, ITS_OWN_KEY)
        ).tolist()

    def _code(self, text: str) -> int:
        category = key(text)
        if category not in self._codes and not self._is_closed:
            self._codes[category] = len(self._column.categories)
            self._column.categories.append(category)
        return self._codes.get(category, self._UNKNOWN)

    def _warn(self, text: str, line: int) -> None:
        name, bound = self._column.name, len(self._column.categories)
        cause = (
            "is new to the model"
            if self._frozen
            else f"is past its bound of {bound} categories (see --max-categories)"
        )
        self._report.warn(
            f"{shown(text)} in column {shown(name)} {cause}. Such values count as "
            "empty cells.",
            line,
            topic=f"unknown {name}",
        )


class FlagEncoder:
    """Yes and no as 1 and 0."""

    def __init__(
        self, column: Column, missing: frozenset[str], report: Reporter
    ) -> None:
        self._name = column.name
        self._missing = missing
        self._report = report

    def __call__(
        self, cells: pa.Array, lines: LineNumbers, out: NDArray[np.float64]
    ) -> None:
        texts, places = distinct(cells)
        words = [key(text) for text in texts]
        values = np.array([TRUTH.get(word, np.nan) for word in words], np.float64)
        for place in np.flatnonzero(np.isnan(values)).tolist():
            if words[place] not in self._missing:
                self._report.warn(
                    f"{shown(texts[place])} in column {shown(self._name)} is neither "
                    "yes nor no. Such values count as missing; to keep them apart, "
                    "name the column with --text.",
                    first_line(lines, places, place),
                    topic=f"unknown {self._name}",
                )
                break
        out[:, 0] = values[places]
