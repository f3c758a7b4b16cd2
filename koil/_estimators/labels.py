"""Checking labels. The core knows a class as its side, 0 or 1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from koil._labels import find_missing


def check_labels(y: ArrayLike | None, n_rows: int) -> NDArray[Any]:
    if y is None:
        raise ValueError("Learning requires y to be passed, but the target y is None.")
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(labels)}."
        )
    return labels


def find_classes(labels: NDArray[Any], name: str) -> NDArray[Any]:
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


def check_present(labels: NDArray[Any], name: str) -> None:
    if labels.dtype.kind == "f":
        missing = ~np.isfinite(labels)
    elif labels.dtype.kind == "O":
        missing = find_missing(labels)
    else:
        return
    if missing.any():
        row = int(missing.argmax())
        raise ValueError(
            f"{name} contains NaN, infinity or a missing label in row {row}: "
            f"{labels[row]}."
        )


def to_sides(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.uint8]:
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


def is_sorted_by_class(sides: NDArray[np.uint8]) -> bool:
    n_positive = int(np.count_nonzero(sides))
    n_changes = int(np.count_nonzero(sides[1:] != sides[:-1]))
    return is_one_run(min(n_positive, len(sides) - n_positive), n_changes)


def is_one_run(n_rarer: int, n_changes: int) -> bool:
    """Whether labels that change so seldom leave a class in a run beyond chance."""
    return n_rarer >= 10 and n_changes <= 2
