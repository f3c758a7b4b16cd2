"""`koil.load` and `koil.merge`, for learners and detectors alike."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from koil._detector.detector import Detector
from koil._detector.encoded import EncodedModel
from koil._detector.merging import merge_detectors
from koil._detector.saving import is_detector, restore_detector
from koil._estimators.base import StreamClassifier
from koil._estimators.merging import keep_shared_metadata, merge_models
from koil._estimators.saving import learner_from_sections
from koil._persistence.sections import read_sections

Model = TypeVar("Model")


def load(path: str | os.PathLike[str], *, max_memory: int | None = None) -> Any:
    """Read a model that `save` or `koil train` wrote, in this or any earlier release.

    No code comes from the file. Plug-ins are found by their registered names.

    Parameters
    ----------
    path : str or path-like
    max_memory : int, optional
        Refuse a model that would take more than about this many bytes. By default
        2 GiB plus 1,024 times the size of the file's arrays.

    Returns
    -------
    model
        The learner or `Detector` that was saved, with its `metadata_`. A model from
        `koil train` comes as a learner of the matrices that its schema encodes;
        `Detector.load` opens it for raw records.

    Raises
    ------
    ValueError
        If the file is cut, corrupt, too new or no model, or needs a plug-in that is
        not registered.
    """
    return read_sections(path, _build, max_memory=max_memory)


def merge(models: Iterable[Model]) -> Model:
    """Combine models that learned from different rows into one that can learn on.

    Parameters
    ----------
    models : iterable of fitted learners, or of detectors
        With the same columns, labels and kernels. They are not changed. The result is
        best if each saw a random share of the rows.

    Returns
    -------
    model
        A new model, with the parameters, budget and policy of the first. The same
        models in the same order always give the same bits.

    Raises
    ------
    ValueError
        If the models differ, or share a history, as copies that learned on do. A
        model whose rows another has all of is left out instead.

    Examples
    --------
    >>> import koil
    >>> X, y = koil.datasets.make_synthetic("Syn2", random_state=0)
    >>> halves = [koil.KOILClassifier().fit(X[i::2], y[i::2]) for i in range(2)]
    >>> koil.merge(halves).n_samples_seen_
    1100
    """
    if isinstance(models, StreamClassifier | Detector):
        raise TypeError("merge takes a list of models, as in merge([a, b]).")
    parts: list[Any] = list(models)
    detectors = [p.detector if type(p) is EncodedModel else p for p in parts]
    if not any(isinstance(detector, Detector) for detector in detectors):
        return merge_models(parts, same_settings=False)
    merged: Any = merge_detectors(detectors)
    keep_shared_metadata(merged, detectors)
    if parts[1:] and (merged.false_positive_rate or merged.alert_rate):
        warnings.warn(
            "The merged detector has the first one's threshold, but knows more and so "
            "scores differently. Teach it some new rows before relying on its alerts.",
            stacklevel=2,
        )
    return EncodedModel(merged) if type(parts[0]) is EncodedModel else merged  # type: ignore[return-value]


def _build(sections: Mapping[str, Any]) -> Any:
    if not is_detector(sections):
        return learner_from_sections(sections)
    detector = restore_detector(Detector(), sections)
    return EncodedModel(detector) if detector._state.origin == "command" else detector
