"""Rows of results as CSV, in which text stays text, or as JSON Lines."""

import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import IO

import numpy as np
from numpy.typing import NDArray

from koil._detector.reasons import Reason
from koil._records import printable

Cells = NDArray[np.generic]
Reasons = Sequence[Sequence[Reason]]  # of each row, the largest first

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Where the list separator is a semicolon or a tab, a spreadsheet starts a cell there.
_INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*[-+=@])")


def defuse(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Plain numbers, negative ones too, are left as they are.
    """
    text = _INNER_FORMULA.sub("'", text)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class CsvWriter:
    """Write rows under a header, passing all text through `defuse`."""

    def __init__(self, file: IO[str], names: Sequence[str], n_reasons: int = 0) -> None:
        self._file, self._is_terminal = file, file.isatty()
        self._n_columns, self._n_reasons = len(names), n_reasons
        self._writer = csv.writer(file, lineterminator="\n")
        parts = ("reason", "value", "contribution")
        more = [f"{part}_{i + 1}" for i in range(n_reasons) for part in parts]
        # It waits for the first rows, so that a file that is refused writes nothing.
        self._header = [self._cells([*names, *more])]

    def write(self, *columns: Iterable[object], reasons: Reasons = ()) -> None:
        """Write and flush rows, given as one sequence or array for each column."""
        cells = [self._cells(column) for column in columns]
        if len(cells) != self._n_columns or len(set(map(len, cells))) > 1:
            raise ValueError(
                f"Expected {self._n_columns} columns of one length, got lengths "
                f"{[len(column) for column in cells]}."
            )
        for i in range(self._n_reasons):
            for part in ("column", "value", "contribution"):
                found = (getattr(row[i], part) if row[i:] else None for row in reasons)
                cells.append(self._cells(map(_plain, found)))
        self._writer.writerows(self._header)
        self._writer.writerows(zip(*cells, strict=True))
        self._header = []
        self._file.flush()

    def _cells(self, column: Iterable[object]) -> list[object]:
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            return (column.view(np.int8) if column.dtype == bool else column).tolist()
        return [self._text(cell) if isinstance(cell, str) else cell for cell in column]

    def _text(self, cell: str) -> str:
        # The csv module would leave a bare carriage return unquoted, ending the row.
        return defuse(
            printable(cell) if self._is_terminal else cell.replace("\r", "\n")
        )


class JsonWriter:
    """Write an object a line, in ASCII."""

    def __init__(self, file: IO[str], names: Sequence[str], n_reasons: int = 0) -> None:
        self._file, self._names, self._n_reasons = file, names, n_reasons

    def write(self, *columns: Cells, reasons: Reasons = ()) -> None:
        rows = zip(*(column.tolist() for column in columns), strict=True)
        objects = [dict(zip(self._names, row, strict=True)) for row in rows]
        for entry, row in zip(objects, reasons, strict=False):
            entry["reasons"] = [
                asdict(reason) | {"value": _plain(reason.value)}
                for reason in row[: self._n_reasons]
            ]
        self._file.writelines(f"{json.dumps(entry)}\n" for entry in objects)
        self._file.flush()


WRITERS: dict[str, type[CsvWriter | JsonWriter]] = {
    "csv": CsvWriter,
    "jsonl": JsonWriter,
}


def _plain(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)
