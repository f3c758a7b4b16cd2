"""Checking feature matrices, and cutting them into blocks for the core."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array

from koil._labels import find_missing
from koil._matrices import Matrix, take

# Sparse rows up to this width are quicker as dense ones.
MAX_DENSIFIED_FEATURES = 64
# The core converts one block at a time, so memory does not grow with the rows.
VALUES_PER_BLOCK = 2**17


def check_features(
    X: object, *, estimator: object, allow_nan: bool, min_rows: int
) -> Matrix:
    """Return `X` as a matrix, copying it only if it is not one already."""
    options = {"ensure_min_samples": min_rows, "estimator": estimator}
    try:
        try:
            matrix = _as_matrix(X, **options)
        except TypeError:
            matrix = _as_matrix(_with_nan_for_missing(X), **options)
    except (TypeError, ValueError):
        _name_other_columns(X)
        raise
    if matrix.dtype.kind == "f":
        _check_finite(matrix, getattr(X, "columns", None), allow_nan)
    return matrix


def _as_matrix(X: object, **options: Any) -> Matrix:
    matrix = check_array(
        X, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, **options
    )
    # Lists with None, for one, are still objects.
    return matrix if matrix.dtype.kind in "fiub" else matrix.astype(np.float64)


def _with_nan_for_missing(X: Any) -> Any:
    """Among Python objects, pandas.NA is one that `float` refuses."""
    if hasattr(X, "select_dtypes"):  # a pandas frame
        has_objects = any(dtype == np.object_ for dtype in X.dtypes)
        return X.astype(object).where(X.notna(), np.nan) if has_objects else X
    if not isinstance(X, list | tuple | np.ndarray):
        return X
    cells = np.asarray(X, dtype=object)
    return np.where(find_missing(cells.ravel()).reshape(cells.shape), np.nan, cells)


def _name_other_columns(X: Any) -> None:
    """NumPy's own error for a pandas frame with text or dates names no column."""
    if not hasattr(X, "select_dtypes"):
        return
    other_columns = (
        _with_nan_for_missing(X)
        .infer_objects()
        .select_dtypes(exclude=["number", "bool"])
    )
    if others := other_columns.columns.tolist():
        raise ValueError(
            f"The columns {others} do not hold numbers. Drop or encode them; koil.io "
            "does that for a file."
        )


def _check_finite(X: Matrix, names: Any, allow_nan: bool) -> None:
    values = X.data if issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):
            return
    rows_per_block = _rows_per_block(X, issparse(X))
    for start in range(0, X.shape[0], rows_per_block):
        block = X[start : start + rows_per_block]
        values = block.data if issparse(X) else block.ravel()
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if not bad.any():
            continue
        first = int(bad.argmax())
        if issparse(X):
            row, column = block.tocoo().row[first], block.indices[first]
        else:
            row, column = divmod(first, X.shape[1])
        what = "NaN" if np.isnan(values[first]) else "infinity"
        name = "" if names is None else f" ({names[column]!r})"
        raise ValueError(
            f"X contains {what} in row {start + row}, column {column}{name}, counting "
            "from 0. The model is unchanged."
        )


def stays_sparse(X: Matrix) -> bool:
    return issparse(X) and X.shape[1] > MAX_DENSIFIED_FEATURES


def blocks(
    X: Matrix, *, sparse: bool, rows: range | NDArray[np.intp] | None = None
) -> Iterator[Matrix]:
    """Yield `X`, or these rows of it, for a learner of the sparse or dense form."""
    rows = range(X.shape[0]) if rows is None else rows
    size = _rows_per_block(X, sparse)
    for start in range(0, len(rows), size):
        yield take(X, rows[start : start + size])


def _rows_per_block(X: Matrix, sparse: bool) -> int:
    width = X.nnz // max(X.shape[0], 1) if sparse and issparse(X) else X.shape[1]
    return max(VALUES_PER_BLOCK // max(width, 4), 1)


def as_one_row(x: Any) -> Any:
    """A single row in the two-dimensional form that the batch methods take."""
    if isinstance(x, dict):
        raise TypeError("A row must be an array. For dictionaries, use koil.river.")
    if hasattr(x, "to_frame") and hasattr(x, "index"):
        return x.to_frame().T  # a pandas Series; this keeps the feature names
    if issparse(x):
        row = x.reshape(1, -1) if x.ndim == 1 else x
    else:
        row = np.atleast_2d(x) if np.ndim(x) == 1 else x
    if np.ndim(row) != 2 or np.shape(row)[0] != 1:
        raise ValueError(f"Expected one row of features, got shape {np.shape(x)}.")
    return row
