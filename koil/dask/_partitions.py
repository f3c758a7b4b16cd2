"""Cutting Dask collections into partitions of whole rows that line up."""

import ast
import math
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask import is_dask_collection
from dask.delayed import Delayed
from numpy.typing import NDArray

from koil._labels import check_labels, check_present
from koil._learners import check_weights
from koil._matrices import Matrix, take
from koil._records import InputError

Collection = Any  # a Dask array, DataFrame or Series, which have no type in common


class Partition(NamedTuple):
    X: Matrix
    y: Matrix
    weights: Matrix  # or None

    def checked(self) -> Self:
        """With the labels and weights as arrays that fit the rows."""
        n_rows = self.X.shape[0]
        y = check_labels(self.y, n_rows)
        check_present(y, "y")
        return self._replace(y=y, weights=check_weights(self.weights, n_rows))

    def take(self, rows: slice | NDArray[np.intp]) -> Self:
        return type(self)(*(p if p is None else take(p, rows) for p in self))


def check_table(X: Collection) -> Collection:
    """Return `X` with whole rows in each partition."""
    if not is_dask_collection(X) or isinstance(X, Delayed) or not hasattr(X, "ndim"):
        raise TypeError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}. For data in "
            "memory, call the model's own method."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}.")
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def is_column_name(column: object, X: Collection, name: str) -> bool:
    if not isinstance(column, str):
        return False
    if column not in getattr(X, "columns", ()):
        raise ValueError(f"{name}={column!r} names no column of X.")
    return True


def split_together(X: Collection, columns: dict[str, object]) -> list[Delayed]:
    """Each `Partition`, of the features and of `columns`, the labels and weights.

    A column is None, the name of one in `X`, or a collection of its own.
    """
    apart = {
        name: split(align(column, X, name))
        for name, column in columns.items()
        if column is not None and not is_column_name(column, X, name)
    }
    return [
        dask.delayed(take_apart)(
            number, rows, columns | {name: apart[name][number] for name in apart}
        )
        for number, rows in enumerate(split(X))
    ]


def take_apart(number: int, rows: Matrix, columns: dict[str, Matrix]) -> Partition:
    for name, column in columns.items():
        both_indexed = hasattr(rows, "iloc") and hasattr(column, "iloc")
        if both_indexed and not rows.index.equals(column.index):
            raise ValueError(
                f"In partition {number}: the indexes of X and {name} differ, so rows "
                "would meet the values of other rows. Keep both in one DataFrame, and "
                f'name the column, as in {name}="column".'
            )
    named = [column for column in columns.values() if isinstance(column, str)]
    parts = [rows[c] if isinstance(c, str) else c for c in columns.values()]
    return Partition(rows.drop(columns=named) if named else rows, *parts)


def align(column: Collection, X: Collection, name: str) -> Collection:
    """Return `column` as a collection with the partitions of `X`."""
    if getattr(column, "ndim", 1) != 1:
        raise ValueError(f"{name} must be one column of values, or the name of one.")
    if _has_known_chunks(X) and not is_dask_collection(column):
        column = da.asarray(column)
    if not is_dask_collection(column):
        raise TypeError(
            f"{name} must be a Dask array or Series, since the lengths of the "
            f"partitions of X are unknown; got {type(column).__name__}."
        )
    if _has_known_chunks(X) and _has_known_chunks(column):
        if len(column) != len(X):
            raise ValueError(f"X has {len(X)} rows, but {name} has {len(column)}.")
        return column.rechunk((X.chunks[0],))
    if column.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions, but {name} has {column.npartitions}. "
            "Take both from one collection."
        )
    return column


def split(collection: Collection) -> list[Delayed]:
    if isinstance(collection, da.Array):
        return collection.to_delayed(optimize_graph=False).ravel().tolist()
    # The optimiser joins the partitions of a narrow selection, such as the labels,
    # which would then no longer line up with the features.
    return collection.to_delayed(optimize_graph=False)


def with_structs(X: Matrix, plain: Container[str] = ()) -> Matrix:
    """Give a frame back the dicts that Dask turned into text, as it does by default.

    The columns in `plain` are known to be text.
    """
    for name, dtype in getattr(X, "dtypes", {}).items():
        if dtype != "string" or name in plain:
            continue
        filled = X[name].dropna()
        if filled[:100].str.startswith("{'").any() and filled.str.startswith("{").all():
            X = X.copy(deep=False)
            X[name] = [_read_struct(name, cell) for cell in X[name].astype(object)]
    return X


def _read_struct(name: str, cell: object) -> object:
    try:
        return ast.literal_eval(cell) if isinstance(cell, str) else None
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        raise InputError(
            f"Dask has turned the dicts of the column {name!r} into text that cannot "
            "be read back. Before making the frame, call "
            'dask.config.set({"dataframe.convert-string": False}).'
        ) from None


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if type(error) in (ValueError, InputError):
            error.args = (f"In partition {number}: {error}",)
        raise


def _has_known_chunks(collection: Collection) -> bool:
    return isinstance(collection, da.Array) and not math.isnan(collection.shape[0])
