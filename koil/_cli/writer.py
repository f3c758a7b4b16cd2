"""CSV output in which text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np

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
    """Write a header at once and then rows, passing all text through `defuse`."""

    def __init__(self, file: IO[str], names: Sequence[str]) -> None:
        self._file = file
        self._n_columns = len(names)
        self._writer = csv.writer(file, lineterminator="\n")
        self.write(*([name] for name in names))

    def write(self, *columns: Iterable[Any]) -> None:
        """Write and flush rows, given as one sequence or array for each column."""
        cells = [_cells(column) for column in columns]
        if len(cells) != self._n_columns or len(set(map(len, cells))) > 1:
            raise ValueError(
                f"Expected {self._n_columns} columns of one length, got lengths "
                f"{[len(column) for column in cells]}."
            )
        self._writer.writerows(zip(*cells, strict=True))
        self._file.flush()


def _cells(column: Iterable[Any]) -> list[Any]:
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column.tolist()
    # The csv module would leave a bare carriage return unquoted, ending the row.
    return [
        defuse(cell.replace("\r", "\n")) if isinstance(cell, str) else cell
        for cell in column
    ]
