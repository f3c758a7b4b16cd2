"""Dictionaries as raw records, for models that do their own encoding."""

from collections.abc import Hashable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from koil._detector.detector import Detector
from koil._detector.recipe import is_sparse
from koil._detector.trained import copy_trained
from koil._estimators.weights import check_weights
from koil._features import Role
from koil._labels import is_missing
from koil._parameters import ParameterError
from koil.river._columns import Features, check_classes, number_keys

_LEAST_HASH = 2**24  # of all but one in some hundred millions


class Records:
    """Hands records to a `Detector`."""

    def __init__(
        self,
        detector: Detector,
        features: Sequence[Hashable] | None,
        classes: Any,
        seed: int | None,
    ) -> None:
        self.model = deepcopy(detector)
        self._keys = number_keys(features)
        self._is_weighted = False
        if self.model.__sklearn_is_fitted__():
            if classes is not None and check_classes(classes) != self.classes:
                expected = f"the fitted model's {self.classes}"
                raise ParameterError("classes", expected, classes)
            return
        if seed is not None:
            self.model.set_params(random_state=seed)
        if classes is not None:
            negative, positive = check_classes(classes)
            self.model.set_params(negative=negative, positive=positive)

    @property
    def _state(self) -> Any:
        return vars(self.model).get("_state")

    @property
    def columns(self) -> dict[Any, Any]:
        return {} if self._state is None else self.model.columns_

    @property
    def classes(self) -> tuple[Any, Any]:
        labelling = (self._state or self.model._new_state()).labelling
        return (labelling.negative, labelling.positive) if labelling else (False, True)

    @property
    def is_calibrated(self) -> bool:
        return self._state is None or self._state.engine.stream.is_calibrated

    def score(self, x: Features) -> float:
        state = self._state
        return (
            0.0 if state is None else state.sign * self.model.score_one(self._pick(x))
        )

    def is_positive(self, score: float) -> bool:
        return self._state is not None and self._state.engine.stream.exceeds(score)

    def learn(self, x: Features, y: Any, w: float) -> None:
        if w == 0:
            return
        # Rescaling costs time, which streams without weights are spared.
        is_weighted = self._is_weighted or w != 1
        self.model.learn_one(self._pick(x), y, w if is_weighted else None)
        self._is_weighted = is_weighted

    def _pick(self, x: Features) -> Features:
        return {key: x[key] for key in self._keys if key in x} if self._keys else x


class TrainedRecords:
    """Hands records to a model from `koil train`, whose labels are 0 and 1.

    With `features`, a row may also be one that the model's schema has encoded: it has
    keys that name no column of the file, or hashes for its categories.
    """

    def __init__(
        self, model: Any, features: Sequence[Hashable] | None, classes: Any
    ) -> None:
        self.model = copy_trained(model)
        self.classes = check_classes((0, 1) if classes is None else classes)
        state = self.model.detector._fitted()
        self.is_calibrated = state.engine.stream.is_calibrated
        # As for a learner, `classes=(1, 0)` turns the scores round.
        self._sides = {label: self._side(label) for label in self.classes}
        if set(self._sides.values()) != {0, 1}:
            raise ParameterError("classes", "a label of each class", classes)
        self._sign = 1.0 if self._sides[self.classes[1]] else -1.0

        schema, keys = state.engine.schema, number_keys(features)
        self._encoded_keys = keys.keys() - set(schema.names)
        self._hashed_keys = []
        if list(keys) == schema.feature_names:
            hashed = [f for f in schema.fields if f.role in (Role.CATEGORY, Role.WORDS)]
            self._hashed_keys = [list(keys)[field.start] for field in hashed]
        if self._encoded_keys and len(keys) != schema.n_features:
            raise ParameterError("features", "left out for this model", features)
        self.columns = keys or ({} if is_sparse(schema) else schema.kinds)

    def score(self, x: Features) -> float:
        if self._is_encoded(x):
            return self._sign * self.model.score_one(self._row(x))
        detector = self.model.detector
        return self._sign * detector._fitted().sign * detector.score_one(x)

    def is_positive(self, score: float) -> bool:
        return score > 0

    def learn(self, x: Features, y: Any, w: float) -> None:
        side = self._sides[y] if y in self._sides else self._side(y)
        if w != 1:
            check_weights(w, 1)
        if self._is_encoded(x):
            self.model.learn_one(self._row(x), side, sample_weight=w)
        elif w != 0:
            with self.model.detector._lock:
                self.model.detector._up_to_date().engine.learn_one(x, side, w)

    def _side(self, label: Any) -> int:
        """0 or 1 as given, or else by the labels of the training file."""
        if not isinstance(label, str) and label in (0, 1):
            return int(label)
        labelling: Any = self.model.detector._fitted().labelling
        return labelling.after_one(label)[1]

    def _is_encoded(self, x: Features) -> bool:
        if not self._encoded_keys.isdisjoint(x):
            return True
        cells = [x[key] for key in self._hashed_keys if not is_missing(x.get(key))]
        return bool(cells) and all(
            isinstance(cell, float) and cell > _LEAST_HASH for cell in cells
        )

    def _row(self, x: Features) -> Any:
        return np.array([x.get(key, 0.0) for key in self.columns], dtype=np.float64)
