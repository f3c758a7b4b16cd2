"""Match the names in a frame or a record to a schema's, and warn of the rest."""

from collections.abc import Iterable
from typing import Any

from koil._features.layouts import TableLayout
from koil._features.names import Names
from koil._features.report import Reporter, listed, shown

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
        self._n_warnings = 0

    def match_columns(self, names: list[str]) -> dict[str, str]:
        """Map the schema's columns to their names in a frame."""
        matched = self._match(names)
        if absent := [name for name in self._used if name not in matched]:
            self._warn(f"there is no column {listed(absent)}, which counts as missing.")
        return matched

    def match_record(self, record: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that the schema uses, under its names for them."""
        matched = self._match(record)
        if not matched:
            self._report.warn(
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
        # A nested object that is null in this record is no new field.
        unknown = [n for n in unknown if not self._is_parent(n)]
        if unknown:
            fields = listed(unknown, 5) if unknown[1:] else shown(unknown[0])
            self._warn(f"the model does not know the field {fields}, and ignores it.")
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

    def _is_parent(self, name: str) -> bool:
        return any(ours.startswith(f"{name}.") for ours in self._names)

    def _warn(self, text: str) -> None:
        if not self._report.has_warned(text) and self._n_warnings < _WARNINGS:
            self._n_warnings += 1
            is_last = self._n_warnings == _WARNINGS
            more = " Further ones go unreported." if is_last else ""
            self._report.warn(text + more, topic=text)
