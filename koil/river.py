"""koil's learners as a River classifier. Needs the `river` extra."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from koil._estimators.base import StreamClassifier
from koil._estimators.bayesian import BayesianKOILClassifier
from koil._extras import require
from koil._labels import is_missing
from koil._parameters import ParameterError, check_integer
from koil._rankers.learners import fill_in_gammas

_base: Any = require("river.base", extra="river")

__all__ = ["Classifier"]

Features = Mapping[Any, Any]

_LEAST_DEFAULT_WIDTH = 64


class Classifier(_base.Classifier):
    """A River binary classifier that hands dictionaries to one of koil's learners.

    A key gets a column when it is first learned. Absent keys count as 0, and None
    counts as NaN.

    Parameters
    ----------
    model : KOILClassifier, MKLClassifier or BayesianKOILClassifier, optional
        By default a `BayesianKOILClassifier`. It is copied; a fitted one learns on.
    features : list, optional
        The keys to use, in the order of the columns; others are then ignored. By
        default the column names of a fitted model, or else the keys as they come.
    max_features : int, optional
        The number of columns when keys are taken as they come; keys beyond that many
        are ignored, with one warning. By default twice the keys of the first row
        learned, and at least 64.
    classes : tuple of two labels, optional
        The negative and the positive one. By default those of a fitted model, or else
        False and True, which equal 0 and 1.
    seed : int, optional
        Replaces the `random_state` of a model that is not fitted.

    Attributes
    ----------
    model_ : KOILClassifier, MKLClassifier or BayesianKOILClassifier
        The copy that learns.
    columns_ : dict
        Each key's column in `model_`.
    """

    def __init__(
        self,
        model: StreamClassifier | None = None,
        *,
        features: Sequence[Hashable] | None = None,
        max_features: int | None = None,
        classes: tuple[Any, Any] | None = None,
        seed: int | None = None,
    ) -> None:
        self.model = model
        self.features = features
        self.max_features = max_features
        self.classes = classes
        self.seed = seed

        self.model_ = _copy_model(model, seed)
        self.columns_ = _fixed_columns(self.model_, features)
        limit = (
            0 if max_features is None else check_integer("max_features", max_features)
        )
        self._width = len(self.columns_) or limit  # 0 until the first row decides
        self._is_open = not self.columns_  # to new keys
        self._negative, self._positive = _check_classes(self.model_, classes)
        # The model's own scores rise towards the label that sorts last.
        self._sign = 1.0 if self._negative < self._positive else -1.0
        self._is_calibrated = hasattr(self.model_, "predict_proba")
        self._is_started = self.model_.__sklearn_is_fitted__()

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one row. `w` scales its step; 0 skips it."""
        if y != self._negative and y != self._positive:
            raise ValueError(
                f"The label {y!r} is neither {self._negative!r} nor "
                f"{self._positive!r}. Name yours with classes=(negative, positive)."
            )
        row, new_columns = self._encode(x)
        try:
            if self._is_started:
                self.model_.learn_one(row, y, None, w)
            elif w != 0:
                self._start(row, y, w, n_keys=len(x))
        except ValueError:
            self._check_finite(x)
            raise
        if new_columns is not None and w != 0:
            self._adopt(new_columns, x)

    def score_one(self, x: Features) -> float:
        """Return the model's score, which rises towards the positive class."""
        row, _ = self._encode(x)
        try:
            return self._sign * self.model_.score_one(row)
        except ValueError:
            self._check_finite(x)
            raise

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the positive label if the score is above 0, else the negative."""
        return self._positive if self.score_one(x) > 0 else self._negative

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Return a probability for each label.

        Only the Bayesian learner's are calibrated. For the others this is a rising
        function of the score, there for River's ranking metrics.
        """
        score = self.score_one(x)
        if self._is_calibrated:
            positive = 0.5 * math.erfc(-score * math.sqrt(0.5))
        else:
            # Unlike the logistic function it keeps large scores apart.
            positive = 0.5 + 0.5 * score / (1.0 + abs(score))
        return {self._negative: 1.0 - positive, self._positive: positive}

    def _encode(self, x: Features) -> tuple[NDArray[np.float64], dict[Any, int] | None]:
        """The row, and the columns that its new keys would get; changes nothing."""
        row = np.zeros(self._width or max(2 * len(x), _LEAST_DEFAULT_WIDTH))
        cells, columns = row.data, self.columns_  # quicker to write than the array
        try:
            for key, value in x.items():
                cells[columns[key]] = value
        except (KeyError, TypeError, ValueError):
            return row, self._encode_with_care(x, cells)
        return row, None

    def _encode_with_care(self, x: Features, cells: Any) -> dict[Any, int]:
        new_columns = {}
        if self._is_open:
            # Sorted, so that the order of the keys in a row does not matter.
            keys = sorted(x.keys() - self.columns_.keys(), key=repr)
            free = range(len(self.columns_), len(cells))
            new_columns = dict(zip(keys, free, strict=False))
        for key, value in x.items():
            column = self.columns_.get(key, new_columns.get(key))
            if column is None:
                continue
            try:
                cells[column] = math.nan if value is None else value
            except (TypeError, ValueError):
                if np.ndim(value) or not is_missing(value):
                    raise ValueError(
                        f"The feature {key!r} is {value!r}, not a number. Encode text "
                        "first, for example with river.preprocessing.OneHotEncoder."
                    ) from None
                cells[column] = math.nan
        return new_columns

    def _adopt(self, new_columns: dict[Any, int], x: Features) -> None:
        self.columns_.update(new_columns)
        if self._is_open and (left_out := x.keys() - self.columns_.keys()):
            self._is_open = False
            warnings.warn(
                f"All {self._width} columns are taken, so {min(left_out, key=repr)!r} "
                "and any later new feature are ignored. Raise max_features, or hash "
                "the features.",
                stacklevel=3,
            )

    def _start(self, row: NDArray[np.float64], y: Any, w: float, n_keys: int) -> None:
        model = clone(self.model_)
        if self._is_open:
            fill_in_gammas(model, variance=min(max(n_keys, 1), len(row)))
        self.model_ = model.learn_one(row, y, [self._negative, self._positive], w)
        self._width, self._is_started = len(row), True

    def _check_finite(self, x: Features) -> None:
        """Name the key at fault, where the model could only name its column."""
        for key, value in x.items():
            if self._is_open or key in self.columns_:
                missing = is_missing(value)
                infinite = not missing and value in (math.inf, -math.inf)
                if infinite or (missing and not self.model_._accepts_nan):
                    raise ValueError(
                        f"The feature {key!r} is {value}, which "
                        f"{type(self.model_).__name__} does not accept."
                    ) from None


def _copy_model(model: object, seed: int | None) -> StreamClassifier:
    model = BayesianKOILClassifier() if model is None else model
    if not isinstance(model, StreamClassifier):
        raise ParameterError("model", "an instance of one of koil's learners", model)
    copy = deepcopy(model)
    if seed is not None and not copy.__sklearn_is_fitted__():
        copy.set_params(random_state=seed)
    return copy


def _fixed_columns(model: StreamClassifier, features: Any) -> dict[Any, int]:
    if features is None:
        features = getattr(model, "feature_names_in_", None)
    columns = {key: i for i, key in enumerate(() if features is None else features)}
    if features is not None and (
        isinstance(features, str) or not 0 < len(columns) == len(features)
    ):
        raise ParameterError("features", "a list of different keys", features)
    if model.__sklearn_is_fitted__() and len(columns) != model.n_features_in_:
        expected = f"the keys of the fitted model's {model.n_features_in_} columns"
        raise ParameterError("features", expected, features)
    return columns


def _check_classes(model: StreamClassifier, classes: Any) -> tuple[Any, Any]:
    known = model.classes_.tolist() if model.__sklearn_is_fitted__() else None
    if classes is None:
        classes = known or (False, True)
    if isinstance(classes, str) or not len(classes) == len(set(classes)) == 2:
        raise ParameterError("classes", "a pair (negative, positive)", classes)
    if known and set(known) != set(classes):
        raise ParameterError("classes", f"the fitted model's {known}", classes)
    return classes[0], classes[1]
