"""`merge`: what models must share, and the order in which they are combined."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, TypeVar

from sklearn.exceptions import NotFittedError

from koil._estimators.base import StreamClassifier
from koil._estimators.history import find_distinct, joined_history
from koil._estimators.metadata import set_metadata
from koil._estimators.settings import same_setting, with_plugins_made

Model = TypeVar("Model", bound=StreamClassifier)
Item = TypeVar("Item")
State = dict[str, Any]

# These say which vectors to keep, not what they mean.
_MAY_DIFFER = frozenset({"budget", "policy"})


def merge_models(models: Sequence[Model], *, same_settings: bool) -> Model:
    """`koil.merge` for learners. A caller may know their settings to be the same."""
    _check_models(models)
    check_alike([_data_traits(model) for model in models])
    if not same_settings:
        check_alike([_shaping_settings(model) for model in models])
    merged = deepcopy(models[0])
    places = [i for i in find_distinct(models) if models[i].n_samples_seen_]
    taught = [_copy_state(models[i]) for i in places]
    rng = merged._learner.get_state()["rng"]

    def combine(*group: State) -> State:
        n_rows = sum(state["n_rows"] for state in group)
        shared = {"n_rows": n_rows, "rng": rng}
        return merged._merge_states(group) | shared

    if any(place > 0 for place in places):
        state = reduce_in_pairs(combine, taught) if taught[1:] else combine(*taught)
        history = joined_history(models[i] for i in places)
        merged._restore(merged._settings, merged._learner.sparse, state, history)
        merged._changed = models[0]._changed
    keep_shared_metadata(merged, models)
    return merged


def reduce_in_pairs(
    combine: Callable[[Item, Item], Item], items: Sequence[Item]
) -> Item:
    """Reduce in a balanced tree, which bounds memory and spreads the loss evenly."""
    if len(items) == 1:
        return items[0]
    middle = (len(items) + 1) // 2
    return combine(
        reduce_in_pairs(combine, items[:middle]),
        reduce_in_pairs(combine, items[middle:]),
    )


def _copy_state(model: StreamClassifier) -> State:
    with model._learner as learner:
        return deepcopy(learner.get_state())  # the plug-ins in it are the model's own


def _check_models(models: Sequence[Any]) -> None:
    if not models:
        raise ValueError("merge needs at least one model.")
    for i, model in enumerate(models):
        if not isinstance(model, StreamClassifier):
            raise TypeError(
                f"merge takes koil's models, but models[{i}] is of type "
                f"{type(model).__name__}."
            )
        if not model.__sklearn_is_fitted__():
            raise NotFittedError(f"Cannot merge models[{i}]: it is not fitted.")


def check_alike(traits: Sequence[Mapping[str, Any]]) -> None:
    first = traits[0]
    for i, other in enumerate(traits[1:], start=1):
        for name, value in other.items():
            if not same_setting(first[name], value):
                raise ValueError(
                    f"Cannot merge models that differ in their {name}: "
                    + _tell_apart(first[name], value, f"models[{i}]")
                )


def _data_traits(model: StreamClassifier) -> dict[str, Any]:
    names = getattr(model, "feature_names_in_", None)
    return {
        "learner": type(model).__name__,
        "number of features": model.n_features_in_,
        "feature names": None if names is None else names.tolist(),
        "classes": tuple(model.classes_.tolist()),
        "form of rows": "sparse" if model._learner.sparse else "dense",
        "feature encoding": _all_metadata(model).get("feature_encoding"),
    }


def _shaping_settings(model: StreamClassifier) -> dict[str, Any]:
    settings = with_plugins_made(model._settings)
    names = sorted(settings.keys() - model._adjustable - _MAY_DIFFER)
    return {name: settings[name] for name in names}


def _tell_apart(ours: Any, theirs: Any, other: str) -> str:
    if isinstance(ours, list) and isinstance(theirs, list):
        for position, (a, b) in enumerate(zip(ours, theirs, strict=False)):
            if not same_setting(a, b):
                return f"at position {position}, " + _tell_apart(a, b, other)
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours:
            if key in theirs and not same_setting(ours[key], theirs[key]):
                return f"in {key!r}, " + _tell_apart(ours[key], theirs[key], other)
    return f"models[0] has {ours!r} and {other} has {theirs!r}."


def keep_shared_metadata(merged: Any, models: Sequence[Any]) -> None:
    if not any(hasattr(model, "metadata_") for model in models):
        return
    entries = [_all_metadata(model) for model in models]
    differing = {
        key
        for entry in entries
        for key in entry
        if not all(key in e and same_setting(e[key], entry[key]) for e in entries)
    }
    kept = {key: value for key, value in entries[0].items() if key not in differing}
    own = {name: kept.pop(name) for name in _own_sections(merged) if name in kept}
    set_metadata(merged, deepcopy(kept), own)
    if differing:
        warnings.warn(
            f"The models' metadata differ in {sorted(differing)}, so the merged model "
            "goes without those entries.",
            stacklevel=4,
        )


def _all_metadata(model: StreamClassifier) -> dict[str, Any]:
    return getattr(model, "metadata_", {}) | _own_sections(model)


def _own_sections(model: StreamClassifier) -> dict[str, Any]:
    return getattr(model, "_sections", {})
