"""Cutting Dask collections into partitions of whole rows that line up."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
from dask import is_dask_collection
from dask.delayed import Delayed

from koil._features import InputError

Partition = tuple[Any, Any, Any]  # features, labels, and weights or None


def check_table(X: Any) -> Any:
    """Return `X` with whole rows in each partition."""
    if not is_dask_collection(X) or isinstance(X, Delayed) or not hasattr(X, "ndim"):
        raise TypeError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}. For data in "
            "memory, call the model's own method."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}.")
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def is_column_name(column: Any, X: Any, name: str) -> bool:
    if not isinstance(column, str):
        return False
    if column not in getattr(X, "columns", ()):
        raise ValueError(f"{name}={column!r} names no column of X.")
    return True


def split_together(X: Any, columns: dict[str, Any]) -> list[Delayed]:
    """Each partition as a tuple of its features and its part of each of `columns`.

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


def take_apart(number: int, rows: Any, columns: dict[str, Any]) -> tuple[Any, ...]:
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
    return rows.drop(columns=named) if named else rows, *parts


def align(column: Any, X: Any, name: str) -> Any:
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


def split(collection: Any) -> list[Delayed]:
    if isinstance(collection, da.Array):
        return collection.to_delayed(optimize_graph=False).ravel().tolist()
    # The optimiser joins the partitions of a narrow selection, such as the labels,
    # which would then no longer line up with the features.
    return collection.to_delayed(optimize_graph=False)


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if type(error) in (ValueError, InputError):
            error.args = (f"In partition {number}: {error}",)
        raise


def _has_known_chunks(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not math.isnan(collection.shape[0])
