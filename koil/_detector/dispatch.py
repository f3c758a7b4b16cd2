"""`koil.load` and `koil.merge`, for learners and detectors alike."""

import os
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, TypeVar, cast

from sklearn.exceptions import NotFittedError

from koil._core.state import State
from koil._detector.detector import Detector
from koil._detector.merging import merge_pipelines
from koil._detector.saving import from_file, is_detector
from koil._estimators import (
    StreamClassifier,
    estimator_from_sections,
    merge_estimators,
    shared_metadata,
)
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
        The learner or `Detector` that was saved, with its `metadata_`.

    Raises
    ------
    ValueError
        If the file is cut, corrupt, too new or no model, or needs a plug-in that is
        not registered.
    """

    def build(sections: State) -> object:
        if is_detector(sections):
            return Detector.around(*from_file(sections, path))
        return estimator_from_sections(sections)

    return read_sections(path, build, max_memory=max_memory)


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
        A new model, with the parameters of the first and the waiting events of all.
        The same models in the same order always give the same bits.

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
    if any(isinstance(part, Detector) for part in parts):
        return cast(Model, _merge_detectors(parts))
    return merge_estimators(parts, same_settings=False)


def _merge_detectors(detectors: list[Detector]) -> Detector:
    for i, detector in enumerate(detectors):
        if not isinstance(detector, Detector):
            raise TypeError(
                f"Cannot merge a Detector and models[{i}], a {type(detector).__name__}."
            )
        if not detector.__sklearn_is_fitted__():
            raise NotFittedError(f"Cannot merge models[{i}]: it is not fitted.")
    with ExitStack() as locks:
        pipeline = merge_pipelines(
            [locks.enter_context(d.pipeline()) for d in detectors]
        )
    merged = Detector.around(pipeline)
    if entries := shared_metadata([getattr(d, "metadata_", {}) for d in detectors]):
        merged.metadata_ = entries
    if detectors[1:] and pipeline.threshold is not None:
        warnings.warn(
            "The merged detector has the first one's threshold, but knows more and so "
            "scores differently. Teach it some new rows before relying on its alerts.",
            stacklevel=3,
        )
    return merged
