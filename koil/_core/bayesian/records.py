"""Helpers for the scaling's arrays of records, and for its raw rows."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from koil._core.state import read_array, read_sizes
from koil._matrices import Matrix

Array = NDArray[np.float64]
Records = NDArray[Any]

# As in cells.h.
LARGEST, SQUASH = 1e140, 0.2


def records_to_state(records: Records) -> dict[str, Any]:
    return {name: records[name].copy() for name in records.dtype.names or ()}


def read_records(
    state: Mapping[str, Any], dtype: np.dtype[Any], n: int, unsigned: Collection[str]
) -> Records:
    """Undo `records_to_state`, trusting nothing."""
    records = np.zeros(n, dtype)
    for name in dtype.names or ():
        field = records[name]
        if name in unsigned:
            field[:] = read_sizes(state, name, field.shape)
        else:
            field[:] = read_array(state, name, field.shape, field.dtype)
    return records


def read_features(state: Mapping[str, Any], n_features: int) -> NDArray[np.intp]:
    features = read_array(state, "features", (len(state["features"]),), np.intp)
    if (np.diff(features, prepend=-1, append=n_features) <= 0).any():
        raise ValueError("The saved 'features' are out of order or out of range.")
    return features


def read_raw_rows(state: Mapping[str, Any], key: str, shape: tuple[int, int]) -> Matrix:
    """Saved rows, which may hold NaN."""
    rows: Any = state.get(key)
    if not (issparse(rows) or isinstance(rows, np.ndarray)):
        raise ValueError(f"The saved {key!r} is not a matrix.")
    if rows.shape != shape or rows.dtype.kind != "f":
        raise ValueError(f"The saved {key!r} should be floats of shape {shape}.")
    if np.isinf(rows.data if issparse(rows) else rows).any():
        raise ValueError(f"The saved {key!r} holds an infinity.")
    return rows


def dense_columns(rows: Matrix, features: NDArray[np.intp]) -> Array:
    """A copy of these columns."""
    return rows[:, features].toarray() if issparse(rows) else rows.take(features, 1)


def with_columns(rows: Matrix, features: NDArray[np.intp], values: Array) -> Matrix:
    """A copy of `rows` with other values in these columns."""
    if not issparse(rows):
        rows = rows.copy()
        rows[:, features] = values
        return rows
    old, new = rows.tocoo(), csr_array(values).tocoo()
    kept = ~np.isin(old.col, features)
    places = (
        np.append(old.row[kept], new.row),
        np.append(old.col[kept], features[new.col]),
    )
    return csr_array((np.append(old.data[kept], new.data), places), shape=rows.shape)
