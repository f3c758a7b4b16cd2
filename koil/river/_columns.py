"""Dictionaries of numbers as the rows of a learner, whose width is fixed."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from koil._estimators import (
    BayesianKOILClassifier,
    Estimator,
    StreamClassifier,
    estimator_for,
)
from koil._labels import is_missing
from koil._learners import LearnerSpec
from koil._parameters import ParameterError, check_integer

Features = Mapping[Any, Any]
LabelPair = tuple[Any, Any]  # the negative label and the positive one
Places = dict[Hashable, int]

_LEAST_DEFAULT_WIDTH = 64
_ROOT_HALF = math.sqrt(0.5)


class Columns:
    """Gives each key a column of a learner when it is first learned."""

    def __init__(
        self,
        model: object,
        features: Sequence[Hashable] | None,
        max_features: int | None,
        classes: LabelPair | None,
        seed: int | None,
    ) -> None:
        self.model = _copy_model(model, seed)
        self.columns = _fixed_columns(self.model, features)
        limit = (
            0 if max_features is None else check_integer("max_features", max_features)
        )
        self._width = len(self.columns) or limit  # 0 until the first row decides
        self._is_open = not self.columns  # to new keys
        self.classes = _fixed_classes(self.model, classes)
        self._negative, self._positive = self.classes
        # The model's own scores rise towards the label that sorts last.
        self._sign = 1.0 if self._negative < self._positive else -1.0
        self._is_calibrated = hasattr(self.model, "predict_proba")
        self._is_started = self.model.__sklearn_is_fitted__()

    def learn(self, x: Features, y: object, w: float) -> None:
        if y != self._negative and y != self._positive:
            raise ValueError(
                f"The label {y!r} is neither {self._negative!r} nor "
                f"{self._positive!r}. Name yours with classes=(negative, positive)."
            )
        row, new_columns = self._encode(x)
        try:
            if self._is_started:
                self.model.learn_one(row, y, None, w)
            elif w != 0:
                self._start(row, y, w, n_keys=len(x))
        except ValueError:
            self._check_finite(x)
            raise
        if new_columns is not None and w != 0:
            self._adopt(new_columns, x)

    def score(self, x: Features) -> float:
        row, _ = self._encode(x)
        try:
            return self._sign * self.model.score_one(row)
        except ValueError:
            self._check_finite(x)
            raise

    def judge(self, x: Features) -> tuple[float, float | None, bool]:
        """The score, the probability if there is one, and whether it is above 0."""
        score = self.score(x)
        chance = math.erfc(-score * _ROOT_HALF) / 2 if self._is_calibrated else None
        return score, chance, score > 0

    def _encode(self, x: Features) -> tuple[NDArray[np.float64], Places | None]:
        """The row, and the columns that its new keys would get; changes nothing."""
        row = np.zeros(self._width or max(2 * len(x), _LEAST_DEFAULT_WIDTH))
        cells, columns = row.data, self.columns  # quicker to write than the array
        try:
            for key, value in x.items():
                cells[columns[key]] = value
        except (KeyError, TypeError, ValueError):
            return row, self._encode_with_care(x, cells)
        return row, None

    def _encode_with_care(self, x: Features, cells: Any) -> Places:
        new_columns = {}
        if self._is_open:
            # Sorted, so that the order of the keys in a row does not matter.
            keys = sorted(x.keys() - self.columns.keys(), key=repr)
            free = range(len(self.columns), len(cells))
            new_columns = dict(zip(keys, free, strict=False))
        for key, value in x.items():
            column = self.columns.get(key, new_columns.get(key))
            if column is None:
                continue
            try:
                cells[column] = math.nan if value is None else value
            except (TypeError, ValueError):
                if np.ndim(value) or not is_missing(value):
                    raise ValueError(
                        f"The feature {key!r} is {value!r}, not a number. Wrap a "
                        "koil.Detector, or encode text first, as with OneHotEncoder."
                    ) from None
                cells[column] = math.nan
        return new_columns

    def _adopt(self, new_columns: Places, x: Features) -> None:
        self.columns.update(new_columns)
        if self._is_open and (left_out := x.keys() - self.columns.keys()):
            self._is_open = False
            warnings.warn(
                f"All {self._width} columns are taken, so {min(left_out, key=repr)!r} "
                "and any later new feature are ignored. Raise max_features, or hash "
                "the features.",
                stacklevel=4,
            )

    def _start(
        self, row: NDArray[np.float64], y: object, w: float, n_keys: int
    ) -> None:
        spec = LearnerSpec.of(self.model)
        if self._is_open:
            spec = spec.with_gammas_for(min(max(n_keys, 1), len(row)))
        model = estimator_for(spec)
        self.model = model.learn_one(row, y, [self._negative, self._positive], w)
        self._width, self._is_started = len(row), True

    def _check_finite(self, x: Features) -> None:
        """Name the key at fault, where the model could only name its column."""
        for key, value in x.items():
            if self._is_open or key in self.columns:
                missing = is_missing(value)
                infinite = not missing and value in (math.inf, -math.inf)
                if infinite or (
                    missing and not get_tags(self.model).input_tags.allow_nan
                ):
                    raise ValueError(
                        f"The feature {key!r} is {value}, which "
                        f"{type(self.model).__name__} does not accept."
                    ) from None


def _copy_model(model: object, seed: int | None) -> Estimator:
    model = BayesianKOILClassifier() if model is None else model
    if not isinstance(model, StreamClassifier):
        raise ParameterError("model", "a Detector or one of koil's learners", model)
    copy = deepcopy(model)
    if seed is not None and not copy.__sklearn_is_fitted__():
        copy.set_params(random_state=seed)
    return copy


def number_keys(features: Sequence[Hashable] | None) -> Places:
    columns = {key: i for i, key in enumerate(() if features is None else features)}
    if features is not None and (
        isinstance(features, str) or not 0 < len(columns) == len(features)
    ):
        raise ParameterError("features", "a list of different keys", features)
    return columns


def check_classes(classes: Sequence[object]) -> LabelPair:
    if isinstance(classes, str) or not len(classes) == len(set(classes)) == 2:
        raise ParameterError("classes", "a pair (negative, positive)", classes)
    return classes[0], classes[1]


def _fixed_columns(model: Estimator, features: Sequence[Hashable] | None) -> Places:
    if features is None:
        features = getattr(model, "feature_names_in_", None)
    columns = number_keys(features)
    if model.__sklearn_is_fitted__() and len(columns) != model.n_features_in_:
        expected = f"the keys of the fitted model's {model.n_features_in_} columns"
        raise ParameterError("features", expected, features)
    return columns


def _fixed_classes(model: Estimator, classes: LabelPair | None) -> LabelPair:
    known = model.classes_.tolist() if model.__sklearn_is_fitted__() else None
    pair = check_classes((known or (False, True)) if classes is None else classes)
    if known and set(known) != set(pair):
        raise ParameterError("classes", f"the fitted model's {known}", classes)
    return pair
