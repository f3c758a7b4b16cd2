"""Joining and picking rows, alike for arrays, sparse matrices and DataFrames."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# A dense array or a CSR matrix, of any numeric type and memory order.
Matrix = Any


def stack(parts: Iterable[Matrix]) -> Matrix:
    """A new matrix with the rows of all the parts; CSR if any part is sparse."""
    parts = list(parts)
    if all(hasattr(part, "iloc") for part in parts):
        return import_module("pandas").concat(parts)
    if not any(map(sparse.issparse, parts)):
        return np.concatenate(parts)
    return sparse.vstack(
        [part if sparse.issparse(part) else sparse.csr_matrix(part) for part in parts],
        format="csr",
    )


def take(X: Matrix, rows: range | slice | NDArray[Any]) -> Matrix:
    """These rows of `X`, by place or by mask. A range of dense rows is not copied."""
    if isinstance(rows, range) and rows.step > 0:
        rows = slice(rows.start, rows.stop, rows.step)
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
