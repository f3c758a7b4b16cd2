"""One form for whatever `koil.load` gives of a model from `koil train`."""

from copy import deepcopy
from typing import Any

from koil._detector.detector import Detector
from koil._detector.encoded import EncodedModel
from koil._detector.saving import wrap_learner


def is_trained(model: Any) -> bool:
    """Whether it came with an encoding, although it passes for a plain learner."""
    own = getattr(model, "_sections", ())
    return type(model) is EncodedModel or "feature_encoding" in own


def copy_trained(model: Any) -> EncodedModel:
    """A copy that takes raw records too, as one of format 1 does not by itself."""
    copy = deepcopy(model)
    if type(copy) is EncodedModel:
        return copy
    return EncodedModel(wrap_learner(Detector(), copy))
