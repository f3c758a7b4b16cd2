"""One learner from several: what they must share, and that no row counts twice."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import TypeVar

from koil._core.state import State
from koil._learners.learner import AnyLearner, digest, new_history
from koil._learners.spec import same_setting

Item = TypeVar("Item")

# These say which vectors to keep, not what they mean.
_MAY_DIFFER = frozenset({"budget", "policy"})
_MAX_STRETCHES = 256
# Unrelated streams may start with a few equal rows.
_ROWS_BY_CHANCE = 16
_HARMLESS_SHARE = 0.02


def merge_learners(
    learners: Sequence[AnyLearner], *, same_settings: bool = False
) -> AnyLearner:
    """A new learner with the first's spec. A caller may know the settings to agree."""
    check_alike([_data_traits(learner) for learner in learners])
    if not same_settings:
        check_alike([_shaping_settings(learner) for learner in learners])
    merged = deepcopy(learners[0])
    places = [i for i in find_distinct(learners) if learners[i].n_rows]
    taught = [_copy_state(learners[i]) for i in places]
    rng = merged.core.get_state()["rng"]

    def combine(*group: State) -> State:
        n_rows = sum(state["n_rows"] for state in group)
        return merged.pooled_state(group) | {"n_rows": n_rows, "rng": rng}

    if any(place > 0 for place in places):
        state = reduce_in_pairs(combine, taught) if taught[1:] else combine(*taught)
        merged.restore(state, history=_joined_history(learners[i] for i in places))
        merged.kernel_judged = False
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


def _copy_state(learner: AnyLearner) -> State:
    with learner.core as core:
        return deepcopy(core.get_state())  # the plug-ins in it are the learner's own


def check_alike(traits: Sequence[State]) -> None:
    """Refuse to merge models that differ in any of these traits."""
    first = traits[0]
    for i, other in enumerate(traits[1:], start=1):
        for name, value in other.items():
            if not same_setting(first[name], value):
                raise ValueError(
                    f"Cannot merge models that differ in their {name}: "
                    + _tell_apart(first[name], value, f"models[{i}]")
                )


def _data_traits(learner: AnyLearner) -> State:
    return {
        "learner": learner.kind,
        "number of features": learner.n_features,
        "feature names": learner.feature_names,
        "classes": tuple(learner.classes.tolist()),
        "form of rows": "sparse" if learner.sparse else "dense",
    }


def _shaping_settings(learner: AnyLearner) -> State:
    settings, free = learner.spec.portable().settings, learner.spec.adjustable
    return {name: settings[name] for name in settings if name not in free | _MAY_DIFFER}


def _tell_apart(ours: object, theirs: object, other: str) -> str:
    if isinstance(ours, list) and isinstance(theirs, list):
        for position, (a, b) in enumerate(zip(ours, theirs, strict=False)):
            if not same_setting(a, b):
                return f"at position {position}, " + _tell_apart(a, b, other)
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours:
            if key in theirs and not same_setting(ours[key], theirs[key]):
                return f"in {key!r}, " + _tell_apart(ours[key], theirs[key], other)
    return f"models[0] has {ours!r} and {other} has {theirs!r}."


def find_distinct(learners: Sequence[AnyLearner]) -> list[int]:
    """The places of the learners to merge: not those whose rows another has all of.

    Raises ValueError if the others still have more than a few rows in common.
    """
    histories = [learner.stretches() for learner in learners]
    holders: dict[int, list[int]] = {}
    distinct = []
    for i in sorted(range(len(learners)), key=lambda i: -learners[i].n_rows):
        digests = histories[i].keys()
        others = holders.get(next(reversed(digests)), []) if digests else []
        if not any(digests <= histories[other].keys() for other in others):
            distinct.append(i)
            for each in digests:
                holders.setdefault(each, []).append(i)
    repeats = [
        (histories[places[0]][each] * (len(places) - 1), sorted(places[:2]))
        for each, places in holders.items()
        if len(places) > 1
    ]
    _check_repeats(repeats, sum(learners[i].n_rows for i in distinct))
    return sorted(distinct)


def _check_repeats(repeats: list[tuple[int, list[int]]], n_rows: int) -> None:
    n_repeated = sum(n for n, _ in repeats)
    if n_repeated < _ROWS_BY_CHANCE:
        return
    first, second = max(repeats)[1]
    fault = (
        f"models[{first}] and models[{second}] share a history, as copies of one model "
        f"do: some {n_repeated:,} or more of {n_rows:,} rows"
    )
    if n_repeated > _HARMLESS_SHARE * n_rows:
        raise ValueError(
            f"Cannot merge. {fault} would count again. Teach each share of the new "
            "rows to a new model (sklearn.base.clone), and merge those with the old."
        )
    warnings.warn(f"{fault} count again in the merged model.", stacklevel=6)


def _joined_history(learners: Iterable[AnyLearner]) -> State:
    """The smallest stretches become one, to bound the history's size."""
    union = {d: n for learner in learners for d, n in learner.stretches().items()}
    ordered = sorted(union.items(), key=lambda item: (-item[1], item[0]))
    kept, rest = dict(ordered[:_MAX_STRETCHES]), ordered[_MAX_STRETCHES:]
    if rest:
        kept[digest(rest)] = sum(n_rows for _, n_rows in rest)
    return new_history(kept, origin=ordered)
