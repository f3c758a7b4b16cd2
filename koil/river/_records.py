"""Dictionaries as raw records, for a Detector, which does its own encoding."""

from collections.abc import Hashable, Sequence
from copy import deepcopy

from koil._detector.detector import Detector
from koil._parameters import ParameterError
from koil.river._columns import Features, LabelPair, check_classes, number_keys


class Records:
    """Hands records to a `Detector`."""

    def __init__(
        self,
        detector: Detector,
        features: Sequence[Hashable] | None,
        classes: LabelPair | None,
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
    def columns(self) -> dict[str, str]:
        return self.model.columns_ if self.model.__sklearn_is_fitted__() else {}

    @property
    def classes(self) -> LabelPair:
        with self.model.pipeline() as pipeline:
            labelling = pipeline.labelling
        return (labelling.negative, labelling.positive) if labelling else (False, True)

    def score(self, x: Features) -> float:
        return self.model.score_one(self._pick(x))

    def judge(self, x: Features) -> tuple[float, float | None, bool]:
        """The score, the probability if there is one, and whether it alerts."""
        with self.model.pipeline() as pipeline:
            if not pipeline.is_started:
                return 0.0, 0.5, False
            return pipeline.score_one(self._pick(x))

    def learn(self, x: Features, y: object, w: float) -> None:
        if w == 0:
            return
        # Rescaling costs time, which streams without weights are spared.
        is_weighted = self._is_weighted or w != 1
        self.model.learn_one(self._pick(x), y, w if is_weighted else None)
        self._is_weighted = is_weighted

    def _pick(self, x: Features) -> Features:
        return {key: x[key] for key in self._keys if key in x} if self._keys else x
