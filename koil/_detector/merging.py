"""One detector from several that learned different rows."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from sklearn.exceptions import NotFittedError

from koil._detector.cases import CaseIds
from koil._detector.detector import Detector
from koil._detector.state import State, Weighing
from koil._estimators.history import find_distinct
from koil._estimators.merging import check_alike
from koil._features.labels import identities


def merge_detectors(detectors: Sequence[Any]) -> Detector:
    """The result has the first's parameters, threshold and waiting events."""
    for i, detector in enumerate(detectors):
        if not isinstance(detector, Detector):
            raise TypeError(
                f"Cannot merge a Detector and models[{i}], a {type(detector).__name__}."
            )
        if not detector.__sklearn_is_fitted__():
            raise NotFittedError(f"Cannot merge models[{i}]: it is not fitted.")
    copies = [deepcopy(detector) for detector in detectors]
    states = [copy._up_to_date() for copy in copies]
    check_alike([_traits(state) for state in states])
    for state in states:
        state.engine.finish_replay()
    merged, first = copies[0], states[0]
    parts = [states[i] for i in find_distinct([copy.learner_ for copy in copies])]
    streams = [part.engine.stream for part in parts]

    stream = first.engine.stream
    if n_lost := sum(len(s.events.waiting) for s in streams if s is not stream):
        warnings.warn(
            f"{n_lost:,} events wait for their labels in detectors after the first. "
            "The merged one does not know them, so label them before merging.",
            stacklevel=3,
        )
    if streams != [stream]:
        stream.ranker = type(stream.ranker).merge([s.ranker for s in streams])
        stream.cases = CaseIds(stream.ranker)  # a merge numbers the lessons anew
        stream.n_rows = sum(s.n_rows for s in streams)
        first.weighing = Weighing(
            sum(part.weighing.total for part in parts),
            sum(part.weighing.count for part in parts),
        )
        first.engine.warm_up, first.engine.is_schema_open = None, False
        first.last_run, first.unfinished = {}, None
    return merged


def _traits(state: State) -> dict[str, Any]:
    """What must agree, beyond what the rankers check for themselves."""
    schema, labelling = state.engine.schema, state.labelling
    encoding = schema.to_dict()
    columns = encoding["layout"].get("columns")
    if schema.version > 1 and columns:
        columns = {c["name"]: (c["unit"], c.get("keep_case")) for c in columns}
    return {
        "ranker": type(state.engine.stream.ranker).__name__,
        "positive label": labelling and sorted(identities(labelling.classes.positives)),
        "feature encoding": {"columns": columns or encoding["layout"]},
        "spellings of missing": encoding["missing"],
    }
