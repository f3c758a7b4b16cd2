"""Match the names in a frame or a record to a schema's, and warn of the rest."""

from collections.abc import Iterable
from typing import Any

from koil._features.layouts import TableLayout
from koil._features.names import Names, parents_of
from koil._features.report import Reporter, listed

_NAMES_KEPT = 1_000
_LONGEST_NAME_KEPT = 200
_WARNINGS = 10


class Matcher:
    """As in a file, case and spacing count only where they tell two columns apart.

    Names that are to be passed over go into `places`, for the scanner of records.
    """

    def __init__(
        self, layout: TableLayout, places: dict[str, Any], report: Reporter
    ) -> None:
        self._used = dict.fromkeys(column.name for column in layout.columns)
        self._names, self._loose = layout.names, Names(layout.names)
        self._places, self._report = places, report
        self._found: dict[str, str | None] = {name: name for name in layout.names}
        places |= {name: None for name in layout.names if name not in self._used}
        self._found |= dict.fromkeys(parents_of(layout.names) - set(layout.names))
        self._n_warnings = 0

    def match_columns(self, names: list[str]) -> dict[str, str]:
        """Map the schema's columns to their names in a frame."""
        matched = self._match(names)
        if absent := [name for name in self._used if name not in matched]:
            self._report.warn_again(
                f"columns that the model reads are absent, and count as missing: "
                f"{listed(absent)}."
            )
        return matched

    def match_record(self, record: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that the schema uses, under its names for them."""
        matched = self._match(record)
        if not matched:
            self._report.warn_again(
                "a record has none of the model's fields, so all count as missing. "
                f"They are {listed(list(self._used))}."
            )
        return {ours: record[theirs] for ours, theirs in matched.items()}

    def _match(self, names: Iterable[str]) -> dict[str, str]:
        matched, unknown = {}, []
        for name in names:
            if name not in self._found and self._find(name) is None:
                unknown.append(name)
            ours = self._found[name] if name in self._found else self._find(name)
            if ours in self._used and (ours == name or ours not in matched):
                matched[ours] = name
        if unknown:
            self._warn_of_unknown(unknown)
        return matched

    def _find(self, name: str) -> str | None:
        place = self._loose.find(name.strip())
        ours = None if place is None else self._names[place]
        has_room = len(self._found) < len(self._names) + _NAMES_KEPT
        if has_room and len(name) <= _LONGEST_NAME_KEPT:
            self._found[name] = ours
            if ours not in self._used:
                self._places[name] = None
        return ours

    def _warn_of_unknown(self, names: list[str]) -> None:
        self._n_warnings += 1
        if self._n_warnings <= _WARNINGS:
            is_last = self._n_warnings == _WARNINGS
            self._report.warn(
                f"fields that the model does not know are ignored: {listed(names, 5)}."
                + " Further ones go unreported." * is_last
            )
