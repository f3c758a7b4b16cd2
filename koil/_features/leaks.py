"""Warn of a column that gives the label away."""

import numpy as np
from numpy.typing import NDArray

from koil._features.fields import Field, Role
from koil._features.report import Reporter, shown
from koil._features.schema import Schema

_FEWEST_OF_A_CLASS = 15
_MOST_ERRORS = 0.02  # Of the smaller class.
_FEWEST_RUNS = 8


def warn_of_leaks(
    schema: Schema,
    X: NDArray[np.float64],
    y: NDArray[np.int8],
    report: Reporter | None = None,
) -> None:
    """Warn of columns that, each alone, tell these rows' labels all but exactly.

    `y` holds 1, 0 and -1 for no label.
    """
    X, is_positive = X[y >= 0], y[y >= 0] == 1
    n_smaller = min(is_positive.sum(), (~is_positive).sum())
    # In rows that are sorted by label, anything that drifts would seem to tell.
    n_runs = np.count_nonzero(np.diff(is_positive)) + 1
    if n_smaller < _FEWEST_OF_A_CLASS or n_runs < _FEWEST_RUNS:
        return
    if len({field.name for field in schema.fields}) < 2:
        return
    for field in schema.fields:
        cells = X[:, field.start : field.start + field.width]
        if _errors(field, cells, is_positive) <= _MOST_ERRORS * n_smaller:
            (report or Reporter()).warn(
                f"column {shown(field.name)} alone gives away the label of the first "
                f"{len(X):,} rows. If it is only known once the label is, leave it out "
                "with `ignore=`, or the model will do far worse in use than in tests.",
                topic=f"leak {field.name}",
            )
            return


def _errors(
    field: Field, cells: NDArray[np.float64], is_positive: NDArray[np.bool_]
) -> int:
    """Count the rows that the best simple rule on these cells gets wrong."""
    if field.role == Role.WORDS or field.width == 1:
        values = cells[:, 0]
    else:  # One-hot: any weights that keep its patterns apart.
        values = cells @ np.sqrt(np.arange(field.width) + np.pi)
    is_missing = np.isnan(values)
    among_missing = _minority(is_positive[is_missing])
    values, is_positive = values[~is_missing], is_positive[~is_missing]
    errors = _minority(is_positive)
    if errors and field.role not in (Role.TIME, Role.CLOCK, Role.WORDS):
        places = np.unique(values, return_inverse=True)[1]
        n_rows, n_positive = np.bincount(places), np.bincount(places, is_positive)
        n_negative = n_rows - n_positive
        # Each value's first row has nothing to go by, so that IDs tell nothing.
        firsts = min(np.count_nonzero(n_positive), np.count_nonzero(n_negative))
        is_few = len(n_rows) <= len(values) / 10
        by_value = np.minimum(n_positive, n_negative).sum() + (0 if is_few else firsts)
        if is_few and firsts > 5:
            by_value += np.count_nonzero((n_rows == 1) & (n_positive == 1))
        errors = min(errors, int(by_value))
        if field.role != Role.CATEGORY and field.width == 1:
            wrong = np.cumsum(n_positive) + n_negative.sum() - np.cumsum(n_negative)
            errors = min(errors, int(wrong.min()), int(len(values) - wrong.max()))
    return among_missing + errors


def _minority(is_positive: NDArray[np.bool_]) -> int:
    n_positive = int(is_positive.sum())
    return min(n_positive, len(is_positive) - n_positive)
