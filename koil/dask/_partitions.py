"""Cutting Dask collections into partitions of whole rows that line up."""

import math
from typing import Any

import dask.array as da
from dask import is_dask_collection
from dask.delayed import Delayed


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


def align(column: Any, X: Any, name: str) -> Any:
    """Return `column` as a collection with the partitions of `X`."""
    if isinstance(column, str) or getattr(column, "ndim", 1) != 1:
        raise ValueError(
            f"{name} must be one column of values, such as frame['label']."
        )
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


def _has_known_chunks(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not math.isnan(collection.shape[0])
