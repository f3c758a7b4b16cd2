"""Warn of a column that gives the label away."""

import numpy as np
from numpy.typing import NDArray

from koil._features.fields import Field, Role
from koil._features.report import Reporter, shown
from koil._features.schema import Schema

_FEWEST_OF_A_CLASS = 15
_MOST_ERRORS = 0.02  # Of the smaller class.
_FEWEST_RUNS = 8
_MOST_WARNINGS = 3


def warn_of_leaks(
    schema: Schema,
    X: NDArray[np.float64],
    y: NDArray[np.int8],
    report: Reporter | None = None,
) -> None:
    """Warn of columns that, each alone, tell these rows' labels all but exactly.

    `y` holds 1, 0 and -1 for no label.
    """
    X, is_positive = np.asfortranarray(X[y >= 0]), y[y >= 0] == 1
    n_smaller = min(is_positive.sum(), (~is_positive).sum())
    # In rows that are sorted by label, anything that drifts would seem to tell.
    n_runs = np.count_nonzero(np.diff(is_positive)) + 1
    if n_smaller < _FEWEST_OF_A_CLASS or n_runs < _FEWEST_RUNS:
        return
    if len({field.name for field in schema.fields}) < 2:
        return
    leaks = {
        field.name: None
        for field in schema.fields
        if _errors(field, X[:, field.start : field.start + field.width], is_positive)
        <= _MOST_ERRORS * n_smaller
    }
    for name in list(leaks)[:_MOST_WARNINGS]:
        (report or Reporter()).warn(
            f"column {shown(name)} alone gives away the label of the first {len(X):,} "
            "rows. If it is only known once the label is, leave it out with `ignore=`, "
            "or the model will do far worse in use than in tests."
        )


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
        distinct, n_rows = np.unique(values, return_counts=True)
        places = distinct.searchsorted(values[is_positive])
        n_positive = np.bincount(places, minlength=len(distinct))
        n_negative = n_rows - n_positive
        # Values that do not repeat, such as IDs, fit any labels and tell nothing.
        rarer = min(n_positive, n_negative, key=np.sum)
        by_value = np.minimum(n_positive, n_negative).sum()
        n_surprises = max(np.count_nonzero(rarer) - rarer.sum() // 5, 0)
        errors = min(errors, int(by_value + n_surprises))
        if field.role != Role.CATEGORY and field.width == 1:
            wrong = np.cumsum(n_positive) + n_negative.sum() - np.cumsum(n_negative)
            errors = min(errors, int(wrong.min()), int(len(values) - wrong.max()))
    return among_missing + errors


def _minority(is_positive: NDArray[np.bool_]) -> int:
    n_positive = int(is_positive.sum())
    return min(n_positive, len(is_positive) - n_positive)
