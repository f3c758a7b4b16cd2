"""Frames, dicts and bare arrays, under the names that a model knows its columns by."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from koil._events.lessons import Floats
from koil._matrices import Matrix, csr, dense, is_sparse
from koil._records import ColumnTable, InputError, Schema, Table, as_table

# A frame of any library, a list of dicts, or a matrix; and one row of those.
Data = Any
Row = Any


class Naming:
    """Takes columns by name if the first rows had names, and otherwise by place.

    Attributes
    ----------
    names : list of str or None
        The columns of the first rows, in their order; None if they had no names.
    """

    def __init__(self, names: list[str] | None = None) -> None:
        self.names = names

    def first_table(self, X: Data) -> Table:
        table = as_table(X)
        if not isinstance(table, ColumnTable):
            self.names = []
        elif _has_names(X):
            self.names = table.names
        elif not table.names:
            raise ValueError(
                f"X has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is "
                "required."
            )
        return table

    def rows(self, X: Data, schema: Schema) -> Table | Matrix:
        """A table with the model's names for its columns, or a CSR matrix."""
        if schema.is_sparse:
            matrix = to_csr(X)
            self._check_width(matrix.shape[1], schema)
            return matrix
        table = as_table(dense(X))
        if not isinstance(table, ColumnTable):
            return table
        has_names = _has_names(X)
        if has_names and (self.names is not None or table.names == schema.names):
            return table
        self._check_width(len(table.names), schema)
        if has_names or self.names is not None:
            mismatch = (
                "X has feature names, but Detector was fitted without feature names"
                if has_names
                else "X does not have valid feature names, but Detector was fitted "
                "with feature names"
            )
            warnings.warn(f"{mismatch}. Its columns are taken in order.", stacklevel=4)
        columns = zip(self.columns(schema), table.columns.values(), strict=True)
        return ColumnTable(dict(columns), len(table), table.origin, table.lines)

    def record(self, x: Row, schema: Schema | None) -> Mapping[str, object]:
        """A dict or a Series as it is, and a row of values with its names."""
        if type(x) is not dict and _has_names(x) and len(table := as_table(x)) == 1:
            x = table.to_records()[0]
        if hasattr(x, "items"):
            if schema is None:
                self.names = []
            return x
        if isinstance(x, str | bytes) or np.ndim(x) != 1 or hasattr(x[0], "items"):
            raise TypeError(f"Expected one record, as a dict, not {type(x).__name__}.")
        if schema is None:
            return {f"x{j}": value for j, value in enumerate(x)}
        self._check_width(len(x), schema)
        return dict(zip(self.columns(schema), x, strict=True))

    def follow(self, schema: Schema) -> None:
        """Keep in step with a schema, which gains fields and, if young, loses some."""
        if self.names is not None:
            known = dict.fromkeys(schema.names)
            kept = [name for name in self.names if name in known]
            self.names = list(dict.fromkeys([*kept, *known]))

    def columns(self, schema: Schema) -> list[str]:
        return self.names or [f"x{j}" for j in range(len(schema.names))]

    def width(self, schema: Schema) -> int:
        return schema.n_features if schema.is_sparse else len(self.columns(schema))

    def _check_width(self, width: int, schema: Schema) -> None:
        if width != self.width(schema):
            raise ValueError(
                f"X has {width} features, but Detector is expecting "
                f"{self.width(schema)} features as input."
            )


def n_rows_in(rows: Table | Matrix) -> int:
    return len(rows) if isinstance(rows, Table) else rows.shape[0]


def is_batch(x: Row | Data) -> bool:
    if isinstance(x, list | tuple):
        return not x or hasattr(x[0], "items") or np.ndim(x[0]) > 0
    return isinstance(x, Iterator | Table) or len(getattr(x, "shape", ())) == 2


def to_csr(X: Data) -> Matrix:
    if np.ndim(X) != 2:
        raise ValueError(f"Expected a 2D matrix of numbers, got shape {np.shape(X)}.")
    matrix = csr(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix


def indexed_row(x: Row, width: int) -> Floats:
    """One row for a model that reads LIBSVM: all its values, or a dict by place."""
    if is_sparse(x):
        x = x.toarray().ravel()
    if not hasattr(x, "items"):
        row = np.array(x, dtype=np.float64)
        if row.shape != (width,):
            raise InputError(
                f"Expected a row of {width} numbers, got shape {row.shape}."
            )
        return row
    row = np.zeros(width)
    for place, value in x.items():
        try:
            row[range(width).index(int(place))] = value
        except (TypeError, ValueError):
            error = InputError(
                f"The field {place!r} is {value!r}, but this model takes numbers by "
                f"their places, from 0 to {width - 1}."
            )
            error.field = str(place)
            raise error from None
    return row


def _has_names(X: Data) -> bool:
    if isinstance(X, np.ndarray):
        return bool(X.dtype.names)
    is_arrow = hasattr(X, "__arrow_c_stream__") and getattr(X, "ndim", 2) == 2
    return isinstance(X, Table) or hasattr(type(X), "columns") or is_arrow
