"""A detector's file, and the detectors that older and plainer files stand for."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from koil._detector.clock import to_span
from koil._detector.labelling import Labelling
from koil._detector.owner import StateOwner
from koil._detector.recipe import is_sparse, source_names
from koil._detector.sections import from_sections, to_sections
from koil._detector.state import State
from koil._estimators import saving
from koil._estimators.base import StreamClassifier
from koil._estimators.metadata import as_json
from koil._features import Classes, Schema
from koil._features.columns import Column
from koil._features.labels import spellings
from koil._features.layouts import SparseLayout, TableLayout
from koil._persistence.sections import TooNewError
from koil._rankers.scaled import ScaledRanker
from koil.alerts import AlertThreshold

Owner = TypeVar("Owner", bound=StateOwner)

_SECTIONS = {
    *("parameters", "metadata", "learner", "ranker", "encoding", "settings"),
    *("stream", "warm_up", "training"),
}


def describe_detector(detector: StateOwner) -> dict[str, Any]:
    """All sections but the metadata. Encode them before the detector learns on."""
    parameters = detector.get_params(deep=False)
    learner = parameters.pop("learner")
    if not isinstance(learner, str):
        learner = clone(learner)
    plain = {name: _plain(value) for name, value in parameters.items()}
    sections = to_sections(detector._fitted(), _describe_learner)
    return {"parameters": plain | {"learner": _describe_learner(learner)}, **sections}


def is_detector(sections: Mapping[str, Any]) -> bool:
    return "stream" in sections


def restore_detector(detector: Owner, sections: Mapping[str, Any]) -> Owner:
    """Fill a new `detector` from a file's sections, whoever wrote them."""
    if not is_detector(sections):
        return wrap_learner(detector, saving.learner_from_sections(sections))
    if unknown := sections.keys() - _SECTIONS:
        raise TooNewError(f"the section {min(unknown)!r}")
    parameters = dict(sections["parameters"])
    if unknown := parameters.keys() - detector.get_params(deep=False).keys():
        raise TooNewError(f"the parameter {min(unknown)!r}")
    parameters["learner"] = _rebuild_learner(parameters["learner"])
    detector.set_params(**parameters)
    detector._state = from_sections(sections, _rebuild_learner)
    detector.metadata_ = as_json(sections["metadata"])
    return detector


def wrap_learner(detector: Owner, learner: Any) -> Owner:
    """Put a fitted learner, bare or from a format-1 `koil train`, in a new detector."""
    own = vars(learner).pop("_sections", {})
    entries = vars(learner).pop("metadata_", {})
    detector.metadata_ = {key: entries[key] for key in entries if key not in own}
    detector.set_params(learner=clone(learner))
    state = detector._new_state()
    state.engine.warm_up = None
    if "feature_encoding" in own:
        _read_as_trained(detector, state, learner, own)
    else:
        _read_as_numbers(state, learner)
    detector._keep(state)
    return detector


def _read_as_trained(
    detector: StateOwner, state: State, learner: Any, own: Mapping[str, Any]
) -> None:
    encoding = own["feature_encoding"]
    schema = Schema.from_dict(encoding["schema"])
    ranker = ScaledRanker.from_format_1(
        learner, encoding["scaler"], names=source_names(schema)
    )
    _start(state, schema, ranker)
    state.origin, state.names = "command", None if is_sparse(schema) else []
    state.labelling = Labelling(schema._classes) if schema._classes else None
    if run := own.get("command_line"):  # koil.merge leaves it out
        if run["version"] != 1:
            raise TooNewError(f"settings of version {run['version']!r}")
        state.last_run, state.unfinished = dict(run["last_run"]), run["unfinished"]
        if run["alerts"]:
            alerts = AlertThreshold.from_dict(run["alerts"])
            state.engine.stream.threshold = alerts
            detector.false_positive_rate = alerts.false_positive_rate
            detector.alert_rate = alerts.alert_rate
            state.engine.handling = detector._handling()


def _read_as_numbers(state: State, learner: Any) -> None:
    width, labels = learner.n_features_in_, learner.classes_.tolist()
    if hasattr(learner, "feature_names_in_"):
        state.names = vars(learner).pop("feature_names_in_").tolist()
    layout: TableLayout | SparseLayout = SparseLayout(0, width)
    if state.names or not learner._learner.sparse:
        names = state.names or [f"x{j}" for j in range(width)]
        columns = [Column(name, "number") for name in names]
        layout = TableLayout(None, columns, names, True, None)
    classes = Classes(spellings(labels[1:]), spellings(labels[:1]))
    schema = Schema(layout, classes)
    ranker = ScaledRanker.from_format_1(learner, None, names=source_names(schema))
    _start(state, schema, ranker)
    state.origin, state.labelling = (
        "learner",
        Labelling(classes, [labels[:1], labels[1:]]),
    )


def _start(state: State, schema: Schema, ranker: ScaledRanker) -> None:
    engine = state.engine
    engine.fix_schema(schema)
    engine.stream = engine.handling.make_stream(ranker, schema, None)
    engine.stream.n_rows = ranker.learner.n_samples_seen_


def _describe_learner(learner: str | StreamClassifier) -> Any:
    if isinstance(learner, str):
        return learner
    if learner.__sklearn_is_fitted__():
        return saving.describe_learner(learner)
    parameters = learner.get_params(deep=False)
    return {"class": saving.class_name(learner), "parameters": parameters}


def _rebuild_learner(saved: Any) -> Any:
    if isinstance(saved, str):
        return saved
    if "state" in saved:
        return saving.rebuild_learner(saved)
    return saving.make_learner(saved["class"], saved["parameters"])


def _plain(value: Any) -> Any:
    """A parameter in a form that a file can hold, and that means the same."""
    if isinstance(value, timedelta | np.timedelta64):
        return f"{to_span('negative_after', value).length:.15g}s"
    if isinstance(value, Iterable) and not isinstance(value, str | tuple | list):
        return list(value)
    return value
