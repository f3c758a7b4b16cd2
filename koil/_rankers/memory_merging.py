"""One memory from those of several shards."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.directory import MOST_WORTH
from koil._core.memory.memory import EPOCH, Memory
from koil._features.fields import Field, Role

State = dict[str, Any]


def check_fields(shards: Sequence[Sequence[Field]]) -> None:
    """Refuse shards whose learners saw different features."""

    def describe(field: Field) -> str:
        role = Role.NUMBER if field.role is Role.CODE else field.role
        return f"{field.name!r} as {'words' if role is Role.WORDS else f'a {role}'}"

    for fields in shards[1:]:
        both = map(describe, shards[0]), map(describe, fields)
        for ours, theirs in zip_longest(*both, fillvalue="nothing"):
            if ours != theirs:
                raise ValueError(
                    f"The models cannot be merged: one reads {ours} where another "
                    f"reads {theirs}."
                )


def merge_memories(memories: Sequence[Memory], has_clock: bool) -> State:
    """The state of a memory like the first, with the evidence and histories of all.

    The shards are taken to have ended together, on the first's count of rows.
    """
    first, states = memories[0], [memory.get_state() for memory in memories]
    beliefs, histories = [], []
    for state in states:
        lag, belief, history = first.n_rows - state["n_rows"], *_tables(state)
        stamps = belief["stamps"].astype(np.int64) + lag // EPOCH
        beliefs.append(belief | {"stamps": np.maximum(stamps, 0).astype(np.uint32)})
        in_rows = ["last_positive", "streak_start"] + ["last_seen"] * (not has_clock)
        histories.append(history | {name: history[name] + lag for name in in_rows})
    return states[0] | {
        "beliefs": _merge_beliefs(beliefs, first.beliefs.directory.capacity),
        "histories": _merge_histories(histories, first.histories.directory.capacity),
    }


def _tables(state: State) -> tuple[State, State]:
    return state["beliefs"], state["histories"]


def _merge_beliefs(parts: Sequence[State], capacity: int) -> State:
    union = _Union(parts, capacity)
    return union.directory() | {"evidence": union.reduce(np.add, "evidence")}


MODE = ["sum"]


def _merge_histories(parts: Sequence[State], capacity: int) -> State:
    union = _Union(parts, capacity)
    counts = union.column("count")
    weighted = union.column("usual") * counts[:, None].astype(float)
    merged = {n: union.reduce(np.add, n) for n in ("count", "positives", "negatives")}
    usual = union.reduce(np.add, weighted) / np.maximum(merged["count"], 1)[:, None]
    # The order of labels across shards is not known, so one shard tells the latest.
    known = np.where(union.column("positives") > 0, union.column("last_positive"), -np.inf)
    latest = union.best(known)
    for name in "last_positive", "streak_start", "latest":
        merged[name] = union.column(name)[latest]
    merged["last_seen"] = union.reduce(np.maximum, "last_seen")
    merged["usual"] = usual.astype(np.float32)
    merged["clock"] = np.max([part["clock"] for part in parts], axis=0)
    if MODE[0] == "mean":
        for n in ("count", "positives", "negatives"):
            merged[n] = merged[n] / len(parts)
    if MODE[0] == "first":
        return parts[0]
    return union.directory() | merged


class _Union:
    """The entries of several tables by key; the worthiest, if there are too many."""

    def __init__(self, parts: Sequence[State], capacity: int) -> None:
        self._parts = parts
        keys = np.concatenate([part["keys"] for part in parts])
        self._order = np.argsort(keys, kind="stable")
        self._keys, self._starts, self._groups = np.unique(
            keys[self._order], return_index=True, return_inverse=True
        )
        # A key that two shards have seen once has returned.
        worth = self.column("worth").astype(np.int64) + 1
        self._worth = np.add.reduceat(worth, self._starts) - 1
        self._kept = np.argsort(-self._worth, kind="stable")[:capacity]

    def column(self, name: str) -> NDArray[Any]:
        return np.concatenate([part[name] for part in self._parts])[self._order]

    def reduce(self, function: np.ufunc, column: str | NDArray[Any]) -> NDArray[Any]:
        values = self.column(column) if isinstance(column, str) else column
        return function.reduceat(values, self._starts)[self._kept]

    def best(self, merits: NDArray[Any]) -> NDArray[np.intp]:
        """For each key, the place in a column of its entry with the greatest merit."""
        return np.lexsort((-merits, self._groups))[self._starts][self._kept]

    def directory(self) -> State:
        return self._parts[0] | {
            "keys": self._keys[self._kept],
            "worth": np.minimum(self._worth[self._kept], MOST_WORTH).astype(np.uint16),
            "stamps": self.reduce(np.maximum, "stamps"),
            "n_evictions": sum(part["n_evictions"] for part in self._parts),
        }
