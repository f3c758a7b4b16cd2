"""Arrays, sparse matrices and DataFrames of rows, treated alike.

SciPy is slow to import, so that waits until a sparse matrix has to be made.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A dense array or a CSR matrix, of any numeric type and memory order.
Matrix = Any

# Sparse rows up to this width are quicker as dense ones.
MAX_DENSIFIED_FEATURES = 64
# The core converts one block at a time, so memory does not grow with the rows.
VALUES_PER_BLOCK = 2**17


def is_sparse(X: object) -> bool:
    return hasattr(type(X), "tocsr")


def stays_sparse(X: Matrix) -> bool:
    """Whether a learner keeps rows like these in the sparse form."""
    return is_sparse(X) and X.shape[1] > MAX_DENSIFIED_FEATURES


def csr(*arguments: object, **options: object) -> Matrix:
    """`scipy.sparse.csr_array`."""
    from scipy.sparse import csr_array

    return csr_array(*arguments, **options)


def dense(X: Matrix) -> Matrix:
    return X.toarray() if is_sparse(X) else X


def no_rows(n_features: int, sparse: bool) -> Matrix:
    return csr((0, n_features)) if sparse else np.zeros((0, n_features))


def stack(parts: Iterable[Matrix]) -> Matrix:
    """A new matrix with the rows of all the parts; CSR if any part is sparse."""
    parts = list(parts)
    if all(hasattr(part, "iloc") for part in parts):
        import pandas as pd

        return pd.concat(parts)
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy.sparse import csr_matrix, vstack

    return vstack([p if is_sparse(p) else csr_matrix(p) for p in parts], format="csr")


def take(X: Matrix, rows: range | slice | NDArray[np.integer | np.bool_]) -> Matrix:
    """These rows of `X`, by place or by mask. A range of dense rows is not copied."""
    if isinstance(rows, range) and rows.step > 0:
        rows = slice(rows.start, rows.stop, rows.step)
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def widened(X: Matrix, places: NDArray[np.intp], width: int, fill: float) -> Matrix:
    """`X` with column j at `places[j]` of more. If it is dense, the rest are `fill`."""
    if is_sparse(X):
        parts = X.data, places[X.indices], X.indptr
        return csr(parts, shape=(X.shape[0], width)).sorted_indices()
    wide = np.full((*X.shape[:-1], width), fill)
    wide[..., places] = X
    return wide


def blocks(
    X: Matrix, *, sparse: bool, rows: range | NDArray[np.intp] | None = None
) -> Iterator[Matrix]:
    """Yield `X`, or these rows of it, for a learner of the sparse or dense form."""
    rows = range(X.shape[0]) if rows is None else rows
    width = X.nnz // max(X.shape[0], 1) if sparse and is_sparse(X) else X.shape[1]
    size = max(VALUES_PER_BLOCK // max(width, 4), 1)
    for start in range(0, len(rows), size):
        yield take(X, rows[start : start + size])


def first_bad_cell(X: Matrix, *, allow_nan: bool) -> tuple[int, int, float] | None:
    """The row, column and value of the first infinity, or NaN unless it is allowed."""
    first_row = 0
    for block in blocks(X, sparse=is_sparse(X)):
        values = block.data if is_sparse(X) else block
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if bad.any():
            first = int(bad.argmax())
            row, column = divmod(first, X.shape[1])
            if is_sparse(X):
                row, column = int(block.tocoo().row[first]), int(block.indices[first])
            return first_row + row, column, values.flat[first]
        first_row += block.shape[0]
    return None


def total_variance(X: Matrix) -> float:
    """The sum of the columns' variances, or 1 if there is none."""
    if is_sparse(X):
        variance = X.power(2).sum() / X.shape[0] - np.square(X.mean(axis=0)).sum()
    else:
        variance = np.ma.masked_invalid(X).var(axis=0).filled(0.0).sum()
    return float(variance) if variance > 1e-12 else 1.0
