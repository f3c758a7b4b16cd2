"""`save` and `load`: which parts of a model go into its file."""

import json
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from koil._core.arrays import check_memory
from koil._estimators.settings import check_n_jobs
from koil._parameters import check_integer
from koil._persistence import container
from koil._persistence.atomic import write_atomically
from koil._persistence.footprint import estimate_bytes
from koil._persistence.values import Decoder, Encoder

# The only classes that a file can ask for, by name.
_LEARNERS: dict[str, type] = {}

_FIELDS = {
    "learner": str,
    "parameters": dict,
    "settings": dict,
    "classes": np.ndarray,
    "n_features": int,
    "feature_names": list | None,
    "sparse": bool,
    "changed": bool,
    "kernel_judged": bool,
    "metadata": dict,
    "state": dict,
}


class SavingMixin:
    """Gives a `StreamClassifier` its `save`, and makes koil's own known to `load`."""

    metadata_: dict[str, Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith(f"{__package__}."):
            _LEARNERS[cls.__name__] = cls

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
            loaded model. By default the present `metadata_` is kept.

        Raises
        ------
        TypeError
            If a plug-in has no registered name, or holds what a file cannot.
        """
        path = os.fsdecode(path)
        kept = _as_json(
            vars(self).get("metadata_", {}) if metadata is None else metadata
        )
        encoder = Encoder()
        with self._fitted_learner() as learner:  # type: ignore[attr-defined]
            fields = _describe(self, learner) | {"metadata": kept}
            try:
                document = {key: encoder.encode(fields[key], key) for key in fields}
            except RecursionError:
                raise TypeError("Cannot save a plug-in that contains itself.") from None
        write_atomically(path, container.pack(document, encoder.arrays))
        if metadata is not None:
            self.metadata_ = kept


def load(path: str | os.PathLike[str], *, max_memory: int | None = None) -> Any:
    """Read a model that `save` wrote, in this or any earlier release.

    No code comes from the file. Plug-ins are found by their registered names.

    Parameters
    ----------
    path : str or path-like
    max_memory : int, optional
        Refuse a model that would take more than about this many bytes. By default
        2 GiB plus 1,024 times the size of the file's arrays.

    Returns
    -------
    model : KOILClassifier, MKLClassifier or BayesianKOILClassifier
        Ready to score and to learn on. What was saved with it is in `metadata_`.

    Raises
    ------
    ValueError
        If the file is cut, corrupt, too new or no model, or needs a plug-in that is
        not registered.
    """
    path = os.fsdecode(path)
    if max_memory is not None:
        check_integer("max_memory", max_memory)
    with open(path, "rb") as file:
        try:
            document, arrays = container.unpack(file)
            fields = _check_fields(Decoder(arrays).decode(document))
            _check_size(fields, len(arrays), max_memory)
            return _rebuild(fields)
        except OSError:
            raise
        except (ValueError, MemoryError) as error:
            raise ValueError(f"Cannot load {path}. {error}") from error
        except Exception as error:
            # The fields reach learners and plug-ins, which fail each in their own way.
            raise ValueError(
                f"Cannot load {path}. The model in it is damaged, or does not fit its "
                f"plug-ins ({type(error).__name__}: {error})."
            ) from error


def _as_json(metadata: object) -> dict[str, Any]:
    def plain(value: object) -> Any:
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
            return value.tolist()
        raise TypeError(f"it holds a {type(value).__name__}")

    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}.")
    try:
        return json.loads(json.dumps(dict(metadata), default=plain))
    except (TypeError, ValueError) as error:
        raise TypeError(f"metadata cannot be written as JSON: {error}.") from error


def _describe(model: Any, learner: Any) -> dict[str, Any]:
    name = type(model).__name__
    if type(model) not in _LEARNERS.values():
        raise TypeError(
            f"Cannot save {name}: koil.load imports nothing, so it could not restore "
            "a subclass. Use pickle."
        )
    check_n_jobs(model.n_jobs)
    names = getattr(model, "feature_names_in_", None)
    return {
        "koil": import_module("koil").__version__,
        "learner": name,
        "parameters": model.get_params(deep=False),
        "settings": model._settings,
        "classes": model.classes_,
        "n_features": int(model.n_features_in_),
        "feature_names": None if names is None else [str(name) for name in names],
        "sparse": learner.sparse,
        "changed": model._changed,
        "kernel_judged": model._kernel_judged,
        "state": learner.get_state(),
    }


def _check_fields(fields: Any) -> dict[str, Any]:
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
    return fields


def _check_size(fields: dict[str, Any], n_bytes: int, max_memory: int | None) -> None:
    # Real sparse models take up to some hundreds of times the size of their files.
    limit = 2**31 + 1024 * n_bytes if max_memory is None else max_memory
    kernels = fields["settings"].get("kernels", [None])
    needed = 4 * n_bytes + estimate_bytes(
        fields["state"],
        fields["n_features"],
        fields["sparse"],
        n_kernels=16 if kernels is None else len(kernels),
    )
    if needed > limit:
        raise ValueError(
            f"The model would take about {needed:,} bytes of memory, over the limit "
            f"of {limit:,}. If that is expected, pass a larger max_memory to koil.load."
        )
    check_memory(needed, "The model")


def _rebuild(fields: dict[str, Any]) -> Any:
    name = fields["learner"]
    if name not in _LEARNERS:
        raise ValueError(_too_new(f"the learner {name!r}", fields))
    model = _LEARNERS[name]()
    # Parameters that are younger than the file keep their defaults.
    settings = model._current_settings() | fields["settings"]
    unknown = {*settings, *fields["parameters"]} - model.get_params(deep=False).keys()
    if unknown:
        raise ValueError(_too_new(f"the parameter {min(unknown)!r}", fields))
    model.set_params(**fields["parameters"])
    check_n_jobs(model.n_jobs)

    model.classes_, model.n_features_in_ = fields["classes"], fields["n_features"]
    if fields["feature_names"] is not None:
        model.feature_names_in_ = np.array(fields["feature_names"], dtype=object)
    model._restore(settings, fields["sparse"], fields["state"])
    model._changed, model._kernel_judged = fields["changed"], fields["kernel_judged"]
    model.metadata_ = _as_json(fields["metadata"])
    return model


def _too_new(what: str, fields: dict[str, Any]) -> str:
    return (
        f"The file uses {what}, which this release of koil does not have. It may be "
        f"newer (it was saved by koil {fields.get('koil')}); upgrade koil."
    )
