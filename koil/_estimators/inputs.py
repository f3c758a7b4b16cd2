"""Checking what the estimators are given."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from koil._core import simd
from koil._labels import check_present, find_missing
from koil._learners.learner import Labels
from koil._matrices import Matrix, first_bad_cell, is_sparse


def check_features(
    X: object, *, estimator: object, allow_nan: bool, min_rows: int
) -> Matrix:
    """Return `X` as a matrix, copying it only if it is not one already."""
    matrix: Matrix
    options = {"ensure_min_samples": min_rows, "estimator": estimator}
    try:
        try:
            matrix = X if is_plain(X) else _as_matrix(X, **options)
        except TypeError:
            matrix = _as_matrix(_with_nan_for_missing(X), **options)
    except (TypeError, ValueError):
        _name_other_columns(X)
        raise
    if matrix.dtype.kind == "f":
        _check_finite(matrix, getattr(X, "columns", None), allow_nan)
    return matrix


def is_plain(X: object) -> bool:
    """Whether it is a matrix of floats, on which scikit-learn's checks are wasted."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype == float and X.size > 0


def _as_matrix(X: object, **options: object) -> Matrix:
    matrix = check_array(
        X, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, **options
    )
    # Lists with None, for one, are still objects.
    return matrix if matrix.dtype.kind in "fiub" else matrix.astype(np.float64)


def _with_nan_for_missing(X: Matrix) -> Matrix:
    """Among Python objects, pandas.NA is one that `float` refuses."""
    if hasattr(X, "select_dtypes"):  # a pandas frame
        has_objects = any(dtype == np.object_ for dtype in X.dtypes)
        return X.astype(object).where(X.notna(), np.nan) if has_objects else X
    if not isinstance(X, list | tuple | np.ndarray):
        return X
    cells = np.asarray(X, dtype=object)
    return np.where(find_missing(cells.ravel()).reshape(cells.shape), np.nan, cells)


def _name_other_columns(X: Matrix) -> None:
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


def _check_finite(X: Matrix, names: Sequence[object] | None, allow_nan: bool) -> None:
    values = X.data if is_sparse(X) else X
    is_flat = is_plain(X) and X.flags.forc and X.flags.aligned
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(simd.total(X.ravel("K")) if is_flat else values.sum()):
            return
    if cell := first_bad_cell(X, allow_nan=allow_nan):
        row, column, value = cell
        what = "NaN" if np.isnan(value) else "infinity"
        name = "" if names is None else f" ({names[column]!r})"
        raise ValueError(
            f"X contains {what} in row {row}, column {column}{name}, counting from 0. "
            "The model is unchanged."
        )


def as_one_row(x: Matrix) -> Matrix:
    """A single row in the two-dimensional form that the batch methods take."""
    if isinstance(x, dict):
        raise TypeError("A row must be an array. For dictionaries, use koil.river.")
    if hasattr(x, "to_frame") and hasattr(x, "index"):
        return x.to_frame().T  # a pandas Series; this keeps the feature names
    if is_sparse(x):
        row = x.reshape(1, -1) if x.ndim == 1 else x
    else:
        row = np.atleast_2d(x) if np.ndim(x) == 1 else x
    if np.ndim(row) != 2 or np.shape(row)[0] != 1:
        raise ValueError(f"Expected one row of features, got shape {np.shape(x)}.")
    return row


def find_classes(labels: Labels, name: str) -> Labels:
    """The two values in `labels`, sorted."""
    check_present(labels, name)
    # Spare a long column of two values the sorting.
    if len(labels) > 2:
        pair = labels[[0, (labels != labels[0]).argmax()]]
        if ((labels == pair[0]) | (labels == pair[1])).all():
            labels = pair
    if labels.dtype.kind not in "iubU":
        check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. {name} has {len(classes)} "
            f"classes, starting with {classes[:5].tolist()}."
        )
    if len(classes) < 2:
        raise ValueError(
            f"Ranking needs two classes, but {name} has only one class or none: "
            f"{classes.tolist()}. To start a stream on such rows, call "
            "partial_fit(X, y, classes=[negative, positive])."
        )
    return classes


def to_sides(labels: Labels, classes: Labels) -> NDArray[np.uint8]:
    try:
        positive = labels == classes[1]
        known = positive | (labels == classes[0])
    except TypeError:
        check_present(labels, "y")
        raise
    if not known.all():
        row = int(known.argmin())
        raise ValueError(
            f"The label {labels[row : row + 1].tolist()[0]!r} in row {row} is not one "
            f"of the classes {classes.tolist()}. The model is unchanged."
        )
    return positive.view(np.uint8)
