"""The names of columns: how they are matched, and what hints say of them."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from koil._records.cells import fold, key
from koil._records.limits import MAX_COLUMNS, MAX_NAME
from koil._records.report import InputError, Reporter, listed, shown
from koil._records.times import split_format

Named: TypeAlias = str | int | Iterable[str | int] | None

_JOINT = re.compile(r"(?<=\w)[-_ ](?=\w)")
_SPARE_NAMES = 256
_STRAY_NAMES = 20
_ROLES = ("categories", "words", "numbers", "ignore", "time")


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

    def unknown(self, name: str, option: str, report: Reporter) -> InputError:
        return report.error(
            f"there is no column {shown(name)} for `{option}=`. "
            f"{self._hint(name, option)}The columns are {listed(self.names)}.",
            field=name,
        )

    def _hint(self, name: str, option: str) -> str:
        if all(self.locate(part) is not None for part in name.split(",")):
            return f"Give `{option}=` each column apart. "
        from difflib import get_close_matches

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


def name_of(name: object) -> str:
    """Spell a column's name, with dots between the levels of a nested one."""
    if isinstance(name, tuple):
        return ".".join(str(level) for level in name if level != "")
    return name.value if isinstance(name, Enum) and isinstance(name, str) else str(name)


def several(names: object) -> list[str]:
    """Spell None, one name or several."""
    if names is None or isinstance(names, bool):
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [name_of(names)]
    return [name_of(name) for name in names]


def loose(name: str) -> str:
    """Return the same for "Card Type", "card_type" and "card-type"."""
    return _JOINT.sub(" ", fold(name))


def natural_order(name: str) -> tuple[str, str]:
    """Return a key by which x9 sorts before x10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()), name


def is_parent(name: str, ordered: Sequence[str]) -> bool:
    """Whether one of these sorted names is that of a field nested under `name`."""
    place = bisect_left(ordered, f"{name}.")
    return place < len(ordered) and ordered[place].startswith(f"{name}.")


def position(name: str, n_columns: int) -> int | None:
    """Read "1" as the first column and "-1" as the last."""
    if not (name.removeprefix("-").isdecimal() and len(name) < 10):
        return None
    number = int(name)
    if not 1 <= abs(number) <= n_columns:
        return None
    return number - 1 if number > 0 else n_columns + number


def check_width(n_columns: int, report: Reporter, line: int | None = None) -> None:
    if n_columns > MAX_COLUMNS:
        raise report.error(
            f"there are more than the limit of {MAX_COLUMNS:,} columns.", line
        )


def check_name(name: str, report: Reporter, line: int | None = None) -> None:
    if len(name) > MAX_NAME:
        raise report.error(
            f"the name {shown(name)} is over the limit of {MAX_NAME:,} characters.",
            line,
            field=name[:MAX_NAME],
        )


def lasting_names(
    counts: Counter[str], longest: int, named: Collection[str], report: Reporter
) -> list[str]:
    """Leave out keys that are data rather than fields, such as one for each ID.

    `counts` has how many records hold each key, and `longest` the most in one record.
    """
    by_count = sorted(counts, key=lambda name: (-counts[name], name))
    lasting = [name for name in by_count if counts[name] > 1]
    if len(counts) - max(len(lasting), longest) <= _STRAY_NAMES or not lasting:
        lasting = by_count
    kept, wanted = set(lasting[: longest + _SPARE_NAMES]), set(map(loose, named))
    kept |= {name for name in counts if wanted and loose(name) in wanted}
    if rare := [name for name in counts if name not in kept]:
        report.warn(
            f"{len(rare):,} fields are each in too few of the first records, and are "
            f"left out: {listed(rare, 3)}."
        )
    return [name for name in counts if name in kept]


@dataclass(frozen=True)
class Hints:
    """What the caller says of columns, to overrule what their values suggest.

    Each is a column's name, or several; `keep_case=True` stands for all. `time_format`
    has the codes of `strptime`, the meanings of zones' names, or both. `missing` has
    values that stand for none.
    """

    categories: Named = ()
    words: Named = ()
    numbers: Named = ()
    ignore: Named = ()
    time: Named = None
    keep_case: Named | bool = ()
    time_format: str | None = None
    missing: str | float | Iterable[str | float] | None = ()

    @property
    def missing_keys(self) -> list[str]:
        return sorted({key(text) for text in several(self.missing)})

    @property
    def time_codes(self) -> str:
        return split_format(self.time_format)[0]

    @property
    def zones(self) -> str:
        return split_format(self.time_format)[1]

    def resolve(
        self,
        names: list[str],
        report: Reporter,
        *,
        allow_unknown: bool = False,
        by_position: bool = False,
    ) -> tuple[dict[str, str], set[str]]:
        """Return the option that names each column, and those that keep their case."""
        if len(several(self.time)) > 1:
            raise ValueError(
                "`time=` takes one column: the one the rows are in order of."
            )
        header = Names(names)
        roles: dict[str, str] = {}
        keep_case = set(names) if self.keep_case is True else set()
        for option in (*_ROLES, "keep_case"):
            for given in several(getattr(self, option)):
                name = _find(given, names, header, by_position)
                if name is None:
                    if allow_unknown:
                        continue
                    raise header.unknown(given, option, report)
                if option == "keep_case":
                    keep_case.add(name)
                elif roles.setdefault(name, option) != option:
                    raise conflict(name, roles[name], option, report)
        for name in keep_case if self.keep_case is not True else ():
            if roles.setdefault(name, "categories") != "categories":
                raise conflict(name, roles[name], "keep_case", report)
        return roles, keep_case


def conflict(name: str, one: str, other: str, report: Reporter) -> InputError:
    fault = f"column {shown(name)} is named by both `{one}=` and `{other}=`."
    return report.error(fault, field=name)


def _find(given: str, names: list[str], header: Names, by_position: bool) -> str | None:
    if given in names:
        return given
    place = header.locate(given) if by_position else header.find(given)
    if place is None and given.isdecimal():  # A column of an array.
        place = header.find(f"x{given}")
    return None if place is None else names[place]
