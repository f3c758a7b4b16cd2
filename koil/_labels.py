"""Checks on labels and scores, for metrics, alerts and the estimators."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def check_scores(scores: ArrayLike) -> NDArray[np.float64]:
    """Return `scores`, one number or a sequence of them, as a 1-D array."""
    values = np.atleast_1d(np.asarray(scores, dtype=np.float64))
    if values.ndim != 1:
        raise ValueError(f"Expected one score a row, got shape {values.shape}.")
    finite = np.isfinite(values)
    if not finite.all():
        row = finite.argmin()
        raise ValueError(f"The score of row {row} is {values[row]}: not finite.")
    return values


def find_missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    if labels.dtype == object:
        return np.array([is_missing(label) for label in labels], dtype=bool)
    return labels != labels


def is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value
        return True


def find_positives(
    y: ArrayLike, positive: Any, n_rows: int | None = None
) -> NDArray[np.bool_]:
    """Return which of the labels `y` are `positive`; None stands for 1 or True."""
    labels = np.atleast_1d(np.asarray(y))
    if labels.ndim != 1:
        raise ValueError(f"Expected one label a row, got shape {labels.shape}.")
    if n_rows is not None and len(labels) != n_rows:
        raise ValueError(f"Got {len(labels)} labels for {n_rows} rows.")
    if labels.dtype == bool and positive is None:
        return labels

    missing = find_missing(labels)
    if missing.any():
        raise ValueError(f"The label of row {missing.argmax()} is missing.")

    is_positive = labels == (1 if positive is None else positive)
    others = labels[~is_positive]
    if len(others):
        _check_negative_labels(others, positive)
    return is_positive


def _check_negative_labels(labels: NDArray[Any], positive: Any) -> None:
    first = labels.item(0)
    if positive is None and first not in (0, -1):
        raise ValueError(
            f"Cannot tell whether the label {first!r} is the positive one. "
            "Name that one with positive=."
        )
    differs = labels != first
    if differs.any():
        raise ValueError(
            f"Expected {1 if positive is None else positive!r} and one other label, "
            f"got {first!r} and {labels.item(differs.argmax())!r}."
        )
