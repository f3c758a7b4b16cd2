"""Which rows a model has learned, so that `merge` does not count them twice.

A history is a set of stretches of rows, each known by a digest of all that was learned
up to its end. It depends on nothing but the seed, the parameters and the rows, so
copies have their first stretches in common however they were made.
"""

import hashlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

# The number of rows in each stretch, by its digest.
Stretches = dict[int, int]

_MAX_STRETCHES = 256
# Unrelated streams may start with a few equal rows.
_ROWS_BY_CHANCE = 16
_HARMLESS_SHARE = 0.02


def first_history(rng: np.random.Generator, settings: Mapping[str, Any]) -> Any:
    """The history of a model that has learned nothing."""
    # The repr of a plug-in or a function may hold its address.
    plain = str | int | float | np.number | dict
    named = [v if isinstance(v, plain) else type(v).__name__ for v in settings.values()]
    return _history({}, origin=(rng.bit_generator.state, named))


def joined_history(models: Iterable[Any]) -> Any:
    """The history of a merge. Its smallest stretches become one, to bound its size."""
    union = {d: n for model in models for d, n in _stretches(model).items()}
    ordered = sorted(union.items(), key=lambda item: (-item[1], item[0]))
    kept, rest = dict(ordered[:_MAX_STRETCHES]), ordered[_MAX_STRETCHES:]
    if rest:
        kept[_digest(rest)] = sum(n_rows for _, n_rows in rest)
    return _history(kept, origin=ordered)


def read_stretches(stretches: Mapping[Any, Any]) -> Stretches:
    if not all(type(n) is int and n >= 0 for item in stretches.items() for n in item):
        raise ValueError("The saved history should hold counts.")
    return dict(stretches)


def find_distinct(models: Sequence[Any]) -> list[int]:
    """The places of the models to merge: not those whose rows another has all of.

    Raises ValueError if the others still have more than a few rows in common.
    """
    histories = [_stretches(model) for model in models]
    holders: dict[int, list[int]] = {}
    distinct = []
    for i in sorted(range(len(models)), key=lambda i: -models[i].n_samples_seen_):
        digests = histories[i].keys()
        others = holders.get(next(reversed(digests)), []) if digests else []
        if not any(digests <= histories[other].keys() for other in others):
            distinct.append(i)
            for digest in digests:
                holders.setdefault(digest, []).append(i)
    repeats = [
        (histories[places[0]][digest] * (len(places) - 1), sorted(places[:2]))
        for digest, places in holders.items()
        if len(places) > 1
    ]
    _check_repeats(repeats, sum(models[i].n_samples_seen_ for i in distinct))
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
    warnings.warn(f"{fault} count again in the merged model.", stacklevel=5)


def _stretches(model: Any) -> Stretches:
    with model._learner as learner:
        trail = learner.get_trail()
    n_rows, digests = trail["n_rows"], trail["digests"].tolist()
    ends = [0, *(2**i for i in range(n_rows.bit_length())), n_rows]
    sizes = (end - start for start, end in pairwise(ends))
    own = {digest: n for digest, n in zip(digests, sizes, strict=True) if n}
    return model._earlier_rows | own


def _history(earlier: Stretches, origin: object) -> dict[str, Any]:
    digests = np.array([_digest(origin)], dtype=np.uint64)
    return {"earlier": earlier, "n_rows": 0, "digests": digests}


def _digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest())
