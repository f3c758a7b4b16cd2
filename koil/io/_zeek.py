"""Zeek's logs: rows of tab-separated cells, below `#fields` and `#types`."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from koil._features.names import Names, check_width
from koil.io._lines import Lines
from koil.io._parts import match_columns, rearranged
from koil.io._rows import Chunk, matches
from koil.io._typed import split_cells, typed_rows, with_nulls

_NUMERIC = ("count", "int", "double", "interval", "time")  # A port is a category.
# The labelled logs of IoT-23 set their last columns apart with this.
_SPACES = "   "


class ZeekTable:
    """Logs may be joined end to end: each one's columns are matched by name."""

    has_header = True
    separator: str | None = None
    label: str | None = None

    def __init__(self, lines: Lines) -> None:
        self._report = lines.report
        self._separator, self._has_spaces = "\t", False
        self._missing = {"#unset_field": "-", "#empty_field": "(empty)"}
        self._fields: list[str] = []
        self._types: list[str] = []
        runs = self._runs_of_rows(lines.filled(padding=" "))
        first = next(runs, None)
        if not self._fields:
            raise self._report.error("there is no #fields line above the rows.")
        self._runs = runs if first is None else chain([first], runs)
        self.header = Names(self._fields)
        self.declared: Collection[int] = range(len(self._types))

    def __iter__(self) -> Iterator[Chunk]:
        for texts in self._runs:
            fields, types = self._fields, self._types or [""] * len(self._fields)
            if len(types) != len(fields):
                raise self._report.error(
                    f"the log has {len(fields)} #fields but {len(types)} #types.",
                    texts.lines[0],
                )
            places = match_columns(
                self.header, Names(fields), set(self.header.names), self._report
            )
            if self._has_spaces:
                mended = pc.replace_substring(texts.cells[0], _SPACES, self._separator)
                texts = Chunk.of([mended], texts.lines)
            faults: dict[int, str] = {}
            cells, texts = split_cells(texts, self._separator, len(fields), faults)
            cells = with_nulls(cells, ["", *self._missing.values()])
            numbers = [
                name if kind in _NUMERIC else None
                for name, kind in zip(fields, types, strict=True)
            ]
            for rows in typed_rows(cells, texts, numbers, faults, self._report):
                columns = [
                    _as_flags(column) if kind == "bool" else column
                    for column, kind in zip(rows.cells.columns, types, strict=True)
                ]
                yield rearranged(Chunk.of(columns, rows.lines), places)

    def _runs_of_rows(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Yield the lines between those with a `#`, and heed these on the way."""
        for chunk in chunks:
            start, end = 0, len(chunk.lines)
            for stop in [*np.flatnonzero(matches(chunk.cells[0], "^#")), end]:
                if stop > start:
                    yield chunk.part(start, stop)
                if stop < end:
                    self._heed(chunk.cells[0][stop].as_py(), chunk.lines[stop])
                start = stop + 1

    def _heed(self, text: str, line: int) -> None:
        if found := re.fullmatch(r"#separator (?:\\x([0-7][0-9a-fA-F])|(.))", text):
            self._separator = found[2] or chr(int(found[1], 16))
            return
        keyword, *values = text.replace(_SPACES, self._separator).split(self._separator)
        if keyword == "#fields" and values:
            check_width(len(values), self._report, line)
            self._fields, self._types, self._has_spaces = values, [], _SPACES in text
        elif keyword == "#types":
            self._types = values
        elif keyword in self._missing and values:
            self._missing[keyword] = values[0]


def _as_flags(cells: pa.Array) -> pa.Array:
    """Read T and F as the booleans that the same log has in JSON."""
    is_known = pc.is_in(cells, pa.array(["T", "F", None]))
    return cells if is_known.false_count else pc.equal(cells, "T")
