"""What the caller says of columns, to overrule what their values suggest."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from koil._features.names import Names
from koil._features.plain import name_of
from koil._features.report import Reporter, shown


@dataclass(frozen=True)
class Hints:
    """Each is a column's name, or several. `keep_case=True` stands for all."""

    categories: Any = ()
    words: Any = ()
    numbers: Any = ()
    ignore: Any = ()
    time: Any = None
    keep_case: Any = ()

    def resolve(
        self, names: list[str], report: Reporter, *, allow_unknown: bool = False
    ) -> tuple[dict[str, str], set[str]]:
        """Return the option that names each column, and those that keep their case."""
        if len(several(self.time)) > 1:
            raise ValueError(
                "`time=` takes one column: the one the rows are in order of."
            )
        header = Names(names)
        roles: dict[str, str] = {}
        keep_case = set(names) if self.keep_case is True else set()
        for option in (field.name for field in fields(self)):
            for given in several(getattr(self, option)):
                name = _find(given, names, header)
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


def several(names: Any) -> list[str]:
    """Spell None, one name or several."""
    if names is None or isinstance(names, bool):
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [names]
    return [name_of(name) for name in names]


def conflict(name: str, one: str, other: str, report: Reporter) -> Exception:
    fault = f"column {shown(name)} is named by both `{one}=` and `{other}=`."
    return report.error(fault, field=name)


def _find(given: str, names: list[str], header: Names) -> str | None:
    if given in names:
        return given
    place = header.find(given)
    if place is None and given.isdecimal():  # A column of an array.
        place = header.find(f"x{given}")
    return None if place is None else names[place]
