"""How the features of a matrix stand for its source columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil._features import InputError
from koil._matrices import Matrix

Names = Sequence[str | None] | None


class MissingValueError(InputError):
    """A learner with no scaling in front of it was given a gap."""


def source_columns(names: Names, n_features: int) -> NDArray[np.int64]:
    """Each feature's source column. A feature without a name is one of its own."""
    if names is None:
        return np.arange(n_features)
    if len(names) != n_features:
        raise ValueError(f"There are {len(names)} names for {n_features} features.")
    places: dict[str | int, int] = {}
    keys = [j if name is None else name for j, name in enumerate(names)]
    return np.array([places.setdefault(key, len(places)) for key in keys])


def check_cells(X: Matrix, names: Names, *, allow_nan: bool) -> None:
    """Refuse, by its column's name, a cell that the learner could not take."""
    values = X.data if sparse.issparse(X) else X
    bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if not bad.any():
        return
    first = int(bad.argmax())
    row, j = divmod(first, X.shape[1])
    if sparse.issparse(X):
        row, j = int(np.searchsorted(X.indptr, first, "right")) - 1, X.indices[first]
    name = names and names[j]
    column = f"The column {name!r}" if name else f"Feature {j}, counting from 0,"
    error: InputError = MissingValueError(
        f"{column} has a missing value, which this model cannot take, since it was "
        "trained without scaling. Fill the value in, or train a new model."
    )
    if np.isinf(values.flat[first]):
        error = InputError(f"{column} holds an infinity, which cannot be learned.")
    error.row, error.field = row, name or str(j)
    raise error


def medians(X: Matrix) -> NDArray[np.float64]:
    """Of each column's values, or 0 if it has none."""
    X = X.toarray() if sparse.issparse(X) else X
    if not len(X):
        return np.zeros(X.shape[1])
    is_known = np.isfinite(X)
    ordered, n = np.sort(np.where(is_known, X, np.inf), axis=0), is_known.sum(axis=0)
    middle = np.take_along_axis(ordered, np.array([(n - 1) // 2, n // 2]), axis=0)
    return np.where(n > 0, middle.mean(axis=0), 0.0)
