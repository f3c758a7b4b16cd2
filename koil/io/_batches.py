"""Encoded rows, in order, whatever is wrong with some of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil._features import InputError, Table
from koil._features.report import Reporter
from koil.io._rows import Chunk, LineNumbers

_AFTER_A_BAD_ROW = 64  # Rows to try next, as bad rows come in runs.


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a file, as numbers.

    Attributes
    ----------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
        float64, with NaN for a missing number. Sparse for LIBSVM files.
    y : ndarray of shape (n_rows,) or None
        1 for the positive label and 0 for the negative. Under a frozen schema it is
        -1 where a row has neither, and None if the file has no label column.
    lines : ndarray of shape (n_rows,)
        The line on which each row starts (in Parquet, its number), counted from 1.
    ids : list of str or None
        The text of the ID column, if one was asked for.
    weights : ndarray of shape (n_rows,) or None
        The weight column, if one was asked for.
    """

    X: NDArray[np.float64] | sparse.csr_matrix
    y: NDArray[np.int8] | None
    lines: LineNumbers
    ids: list[str] | None = None
    weights: NDArray[np.float64] | None = None
    _source: Table | None = field(default=None, repr=False)

    def records(self, rows: Any = slice(None)) -> list[dict[str, Any]]:
        """Return the file's values in the columns used, for all rows or for some."""
        if self._source is None:
            raise ValueError("The rows of a LIBSVM file have no named fields.")
        return self._source[rows].to_records()


def encode_in_order(
    encode: Callable[[Chunk], Batch], rows: Chunk, report: Reporter
) -> Iterator[Batch]:
    """Yield the rows before a bad one before reporting it, wherever chunks end."""
    start, size = 0, len(rows.lines)
    while start < len(rows.lines):
        part = (
            rows
            if size == len(rows.lines) and not start
            else rows.part(start, start + size)
        )
        try:
            batch = encode(part)
        except InputError as error:
            if error.line is None:
                raise
            n_before = int(np.searchsorted(part.lines, error.line))
            yield from encode_in_order(encode, part.part(0, n_before), report)
            report.bad_row(error)
            start, size = start + n_before + 1, _AFTER_A_BAD_ROW
        else:
            if len(batch.lines):
                yield batch
            start, size = start + size, 2 * size
