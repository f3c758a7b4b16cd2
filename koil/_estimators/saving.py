"""`save`: which parts of a learner go into its file."""

import os
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import numpy as np

from koil._estimators.metadata import as_json, set_metadata, split_metadata
from koil._estimators.settings import check_n_jobs
from koil._persistence.atomic import write_atomically
from koil._persistence.sections import TooNewError, encode_sections

# The only classes that a file can ask for. A class may move; its name here may not.
_CLASSES = {
    "BayesianKOILClassifier": "koil._estimators.bayesian:BayesianKOILClassifier",
    "KOILClassifier": "koil._estimators.pairwise:KOILClassifier",
    "MKLClassifier": "koil._estimators.mkl:MKLClassifier",
}
_COMMAND_SECTIONS = {"feature_encoding", "command_line"}

_FIELDS = {
    "class": str,
    "parameters": dict,
    "settings": dict,
    "classes": np.ndarray,
    "n_features": int,
    "feature_names": list | None,
    "sparse": bool,
    "changed": bool,
    "kernel_judged": bool,
    "state": dict,
    "history": dict,
}


class SavingMixin:
    """Gives a `StreamClassifier` its `save`."""

    metadata_: dict[str, Any]

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Write the model to a file, from which `koil.load` resumes to the same bits.

        The file is replaced in one step: whatever goes wrong, `path` holds either the
        old contents or the new.

        Parameters
        ----------
        path : str or path-like
        metadata : dict, optional
            Anything that `json.dumps` takes; it becomes `metadata_`, here and in the
            loaded model. By default the present `metadata_` is kept. What koil itself
            saved with the model is always kept.

        Raises
        ------
        TypeError
            If a plug-in has no registered name, or holds what a file cannot.
        """
        entries, own = split_metadata(self, metadata)
        with self._fitted_learner():  # type: ignore[attr-defined]
            sections = {"learner": describe_learner(self), "metadata": entries, **own}
            chunks = encode_sections(sections)
        write_atomically(path, chunks)
        if metadata is not None:
            set_metadata(self, entries, own)


def learner_from_sections(sections: Mapping[str, Any]) -> Any:
    """The learner of a file that a learner's `save` wrote, with its `metadata_`."""
    own = {k: v for k, v in sections.items() if k not in ("learner", "metadata")}
    if unknown := own.keys() - _COMMAND_SECTIONS:
        raise TooNewError(f"the section {min(unknown)!r}")
    model = rebuild_learner(sections["learner"])
    set_metadata(model, as_json(sections["metadata"]), as_json(own))
    return model


def class_name(model: object) -> str:
    """The name by which a file knows the class of a learner."""
    for name, place in _CLASSES.items():
        if type(model) is resolve_name(place):
            return name
    raise TypeError(
        f"Cannot save {type(model).__name__}: koil.load imports nothing, so it could "
        "not restore a subclass. Use pickle."
    )


def describe_learner(model: Any) -> dict[str, Any]:
    """The "learner" section of a fitted model. Encode it before the model learns on."""
    name = class_name(model)
    check_n_jobs(model.n_jobs)
    names = getattr(model, "feature_names_in_", None)
    with model._fitted_learner() as learner:
        return {
            "class": name,
            "parameters": model.get_params(deep=False),
            "settings": model._settings,
            "classes": model.classes_,
            "n_features": int(model.n_features_in_),
            "feature_names": None if names is None else [str(name) for name in names],
            "sparse": learner.sparse,
            "changed": model._changed,
            "kernel_judged": model._kernel_judged,
            "state": learner.get_state(),
            "history": model._history(),
        }


def rebuild_learner(fields: Mapping[str, Any]) -> Any:
    """Undo `describe_learner`. The fields come from a file, and may be damaged."""
    _check_fields(fields)
    model = make_learner(fields["class"], fields["parameters"])
    # Parameters that are younger than the file keep their defaults.
    settings = make_learner(fields["class"], fields["settings"])._current_settings()
    model.classes_, model.n_features_in_ = fields["classes"], fields["n_features"]
    if fields["feature_names"] is not None:
        model.feature_names_in_ = np.array(fields["feature_names"], dtype=object)
    model._restore(settings, fields["sparse"], fields["state"], fields["history"])
    model._changed, model._kernel_judged = fields["changed"], fields["kernel_judged"]
    return model


def make_learner(name: str, parameters: Mapping[str, Any]) -> Any:
    """An unfitted learner, from `class_name` and `get_params(deep=False)`."""
    if name not in _CLASSES:
        raise TooNewError(f"the learner {name!r}")
    model = resolve_name(_CLASSES[name])()
    if unknown := parameters.keys() - model.get_params(deep=False).keys():
        raise TooNewError(f"the parameter {min(unknown)!r}")
    model.set_params(**parameters)
    check_n_jobs(model.n_jobs)
    return model


def _check_fields(fields: Mapping[str, Any]) -> None:
    for key, kind in _FIELDS.items():
        if key not in fields or not isinstance(fields[key], kind):
            raise ValueError(f"The field {key!r} is missing or of the wrong type.")
    classes, names = fields["classes"], fields["feature_names"]
    if classes.shape != (2,) or not classes[0] < classes[1]:
        raise ValueError(f"The classes should be two sorted labels, not {classes!r}.")
    if not 0 < fields["n_features"] < 2**31:
        raise ValueError(f"There cannot be {fields['n_features']} features.")
    if names is not None and (
        len(names) != fields["n_features"] or set(map(type, names)) != {str}
    ):
        raise ValueError("There should be one name for each feature.")
