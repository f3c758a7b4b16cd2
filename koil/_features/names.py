"""Column names, and finding them in a header."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from koil._features.cells import fold
from koil._features.limits import MAX_COLUMNS
from koil._features.report import Reporter, listed, shown


class Names:
    """The columns of one file, each under a name of its own.

    One with no name is called "column 3", after its place; a second "age" is "age (2)".
    """

    def __init__(self, cells: Sequence[str]) -> None:
        cells = [cell.strip() for cell in cells]
        self.unnamed = {place for place, cell in enumerate(cells) if not cell}
        self.repeated = {c for c, n in Counter(cells).items() if c and n > 1}
        self.names: list[str] = []
        self._exact: dict[str, int] = {}
        self._folded = defaultdict(list)
        copies: Counter[str] = Counter()
        for place, cell in enumerate(cells):
            name = stem = cell or f"column {place + 1}"
            while name in self._exact:
                copies[stem] += 1
                name = f"{stem} ({copies[stem] + 1})"
            self.names.append(name)
            self._exact[name] = place
            self._folded[loose(name)].append(place)

    def find(self, name: str) -> int | None:
        """Return a column's place. Case and spacing count only to tell two apart."""
        if name in self._exact:
            return self._exact[name]
        places = self._folded.get(loose(name), [])
        return places[0] if len(places) == 1 else None

    def locate(self, name: str) -> int | None:
        """Return the place of the column that an option names or numbers."""
        place = self.find(name)
        return position(name, len(self.names)) if place is None else place

    def choose(self, name: str, option: str, report: Reporter) -> int:
        """Like `locate`, but the column must be there."""
        place = self.locate(name)
        if place is None:
            raise self.unknown(name, option, report)
        return place

    def unknown(self, name: str, option: str, report: Reporter) -> Exception:
        return report.error(
            f"there is no column {shown(name)} for `{option}=`. "
            f"{self._hint(name, option)}The columns are {listed(self.names)}.",
            field=name,
        )

    def _hint(self, name: str, option: str) -> str:
        if all(self.locate(part) is not None for part in name.split(",")):
            return f"Give `{option}=` each column apart. "
        close = get_close_matches(name, self.names, n=1)
        return f"Did you mean {shown(close[0])}? " if close else ""

    def match(self, wanted: Sequence[str], report: Reporter) -> list[int]:
        """Return the places of the columns that a model needs."""
        places: dict[int, str] = {}
        absent = []
        for name in wanted:
            place = self.find(name)
            if place is None or places.setdefault(place, name) != name:
                absent.append(name)
        if absent:
            raise report.error(
                f"the model needs columns that this file lacks: {listed(absent)}. The "
                f"file has {listed(self.names)}."
            )
        return list(places)


def loose(name: str) -> str:
    """Return the same for "Card Type", "card_type" and "card-type"."""
    return re.sub(r"(?<=\w)[-_ ](?=[^\W\d])", " ", fold(name))


def parents_of(names: Sequence[str]) -> set[str]:
    """Return "a" and "a.b" for "a.b.c": objects that are no field if they are null."""
    return {n[:i] for n in names if "." in n for i, c in enumerate(n) if c == "."}


def position(name: str, n_columns: int) -> int | None:
    """Read "1" as the first column and "-1" as the last."""
    if not (name.removeprefix("-").isdecimal() and len(name) < 10):
        return None
    number = int(name)
    if not 1 <= abs(number) <= n_columns:
        return None
    return number - 1 if number > 0 else n_columns + number


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def check_width(n_columns: int, report: Reporter, line: int | None = None) -> None:
    if n_columns > MAX_COLUMNS:
        raise report.error(
            f"there are more than the limit of {MAX_COLUMNS:,} columns.", line
        )
