"""The caller's labels as 1 and 0, and back again as scikit-learn's `classes_`."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from koil._features import UNLABELLED, Classes, InputError, LabelEncoder, infer_classes
from koil._features.labels import identities, spellings
from koil._labels import find_missing

_LABELS_TRIED = 2000


class Labelling:
    """Which labels are positive, and the values that the caller has used for them.

    Attributes
    ----------
    pair : ndarray of shape (2,)
        The labels, sorted; False and True if a class has several, or none so far.
    sign : float
        1 if the positive label is the second of `pair`, and otherwise -1.
    """

    def __init__(self, classes: Classes, seen: list[list[Any]] | None = None) -> None:
        self.classes = classes
        self._seen = seen or [[], []]  # of each class, up to two
        self._encoder = LabelEncoder(classes)
        self._codes: dict[Any, int] = {}
        self.arrange()

    @classmethod
    def infer(cls, labels: NDArray[Any], positive: Any, negative: Any) -> Self:
        """Go by the caller's word, by convention, or else by which label is rarer."""
        try:
            self = cls(infer_classes(labels, positive=positive, negative=negative))
            LabelEncoder(deepcopy(self.classes)).encode(labels[:_LABELS_TRIED])
            return self
        except InputError as error:
            if labels.dtype.kind in "fc":
                check_classification_targets(labels)
            present = labels[~find_missing(labels)].astype(str)
            values, counts = np.unique(present, return_counts=True)
            if len(values) > 2:
                fault = f"Only binary classification is supported. {error}"
                raise InputError(fault) from None
            if len(values) < 2:
                raise
        rarer = values[int(counts[1] <= counts[0])].item()
        warnings.warn(
            f"The label {rarer!r} is taken as the positive one, as the rarer. Confirm "
            "that with `positive=`.",
            stacklevel=5,
        )
        return cls(infer_classes(labels, positive=rarer))

    def after(self, labels: NDArray[Any]) -> tuple["Labelling", NDArray[np.uint8]]:
        """Return the labelling once these labels are seen, and their codes."""
        later = Labelling(deepcopy(self.classes), deepcopy(self._seen))
        y = later._encoder.encode(labels)
        if (y == UNLABELLED).any():
            row = int(np.argmin(y))
            raise InputError(f"The label of row {row} is missing: {labels[row]!r}.")
        for side, seen in enumerate(later._seen):
            values = labels[y == side]
            if len(values) and len(seen) < 2:
                others = values[values != values[0]]
                for value in [*values[:1].tolist(), *others[:1].tolist()]:
                    known = identities(spellings(seen))
                    if len(seen) < 2 and not identities(spellings([value])) <= known:
                        seen.append(value)
        later.arrange()
        if later._seen == self._seen:
            return self, y.view(np.uint8)
        if all(self._seen) and later.sign != self.sign:
            warnings.warn(
                "A class now has several labels, so classes_ becomes False and True, "
                "and decision_function rises towards the positive class from here on.",
                stacklevel=5,
            )
        return later, y.view(np.uint8)

    def after_one(self, label: Any) -> tuple["Labelling", int]:
        try:
            return self, self._codes[label]
        except (KeyError, TypeError):
            if LabelEncoder(deepcopy(self.classes)).encode_one(label) == UNLABELLED:
                raise InputError(f"The label is missing: {label!r}.") from None
            later, (y,) = self.after(np.fromiter([label], object, 1))
        if (
            isinstance(label, str | int | float | np.generic)
            and len(later._codes) < 256
        ):
            later._codes[label] = int(y)
        return later, int(y)

    def arrange(self) -> None:
        """Set `pair` and `sign`, for instance after a reader has met a new label."""
        named = [self.classes.negatives, self.classes.positives]
        sides = [
            seen if len(seen) >= len(texts) and seen else list(map(_typed, texts))
            for seen, texts in zip(self._seen, named, strict=True)
        ]
        values = [False, True]
        if not self.classes.one_vs_rest and len(sides[0]) == len(sides[1]) == 1:
            values = np.array([*sides[0], *sides[1]]).tolist()
        self.negative, self.positive = values
        self.pair, self.sign = np.unique(values), 1.0 if values[0] < values[1] else -1.0

    def get_state(self) -> dict[str, Any]:
        return {"classes": asdict(self.classes), "seen": deepcopy(self._seen)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(Classes(**state["classes"]), state["seen"])


def _typed(text: str) -> Any:
    """The value that a label in a file has once pandas has read it."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else text
