"""Several files as one: in order, with columns matched and lines counted on."""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from koil._features.names import Names, printable
from koil._features.report import Reporter, listed
from koil.io._archives import data_files
from koil.io._rows import Chunk
from koil.io._source import PathOrFile, Sources

# What a shell's `parts/*` picks up beside the parts.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*")


def list_parts(source: Sources) -> list[PathOrFile]:
    """Return the files of a source. Paths go in name order, with 9 before 10."""
    given: list[Any] = [*source] if isinstance(source, list | tuple) else [source]
    if not given:
        raise ValueError("source is an empty list.")
    if not all(isinstance(part, str | os.PathLike) for part in given):
        return given
    paths: list[str] = []
    for path in map(os.fspath, given):
        if path != "-" and os.path.isdir(path):
            paths += _files_in(path)
        elif len(given) == 1:
            return given
        elif not _MARKER.fullmatch(os.path.basename(path)):
            paths.append(path)
    return [*sorted(paths, key=_name_order)] or given


def _files_in(folder: str) -> list[str]:
    paths, report = list(data_files(folder)), Reporter(printable(folder))
    if not paths:
        raise report.error("this folder holds no data file.")
    if keys := re.findall(
        r"[/\\]([^/\\=]+)=[^/\\]*(?=[/\\])", paths[0][len(folder) - 1 :]
    ):
        report.warn(f"the folders' names are not read as columns ({listed(keys)}).")
    return paths


def _name_order(path: str) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", path)
    return [int(p) if i % 2 else p for i, p in enumerate(pieces)], path


class PartsReporter(Reporter):
    """Lines are counted on through the parts, and messages name the part's own."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._offsets: list[int] = []
        self._names: list[str] = []

    def for_part(self, name: str) -> Reporter:
        """Return the reporter for one part's parser. Its bad rows are counted here."""
        report = Reporter(name)
        report.skips_bad_rows = self.skips_bad_rows
        report.bad_row = self.bad_row  # type: ignore[method-assign]
        return report

    def add_part(self, name: str, offset: int) -> None:
        self._names.append(name)
        self._offsets.append(offset)

    def where(self, line: int | None) -> str:
        if line is None:
            return self.name
        part = max(bisect_left(self._offsets, line) - 1, 0)
        return f"{self._names[part]}, {self.unit} {line - self._offsets[part]}"


def match_columns(
    first: Names, other: Names, needed: Collection[str], report: Reporter
) -> list[int | None]:
    """Return where each of the `first` columns is among the `other` ones."""
    places = [other.find(name) for name in first.names]
    for index, place in enumerate(places):  # "Age" must not stand in for "age" too.
        if place is not None and first.find(other.names[place]) != index:
            places[index] = None
    found = dict(zip(first.names, places, strict=True))
    if absent := [name for name in found if found[name] is None and name in needed]:
        raise report.error(
            f"the earlier rows have columns that these lack: {listed(absent)}."
        )
    return places


def rearranged(chunk: Chunk, places: Sequence[int | None]) -> Chunk:
    absent = pa.nulls(len(chunk.lines), pa.string())
    columns = [absent if p is None else chunk.cells.column(p) for p in places]
    return Chunk.of(columns, chunk.lines)
