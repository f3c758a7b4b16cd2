"""One memory from those of several shards."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.directory import MOST_WORTH
from koil._core.memory.memory import EPOCH, Memory
from koil._core.memory.scout import N_RECORDS
from koil._features.fields import Field, Role
from koil._rankers.plan import Plan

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


def merge_memories(shards: Sequence[tuple[Plan, Memory]]) -> State:
    """The state of a memory like the first, with the evidence and histories of all.

    The shards are taken to have ended together, on the first's count of rows.
    """
    plan, first = shards[0]
    states = [memory.get_state() for _, memory in shards]
    in_rows = ["last_positive", "streak_start"] + ["last_seen"] * (plan.clock_cell < 0)
    beliefs, histories = [], []
    for state in states:
        lag = first.n_rows - state["n_rows"]
        belief, history = state["beliefs"], state["histories"]
        stamps = belief["stamps"].astype(np.int64) + lag // EPOCH
        beliefs.append(belief | {"stamps": np.maximum(stamps, 0).astype(np.uint32)})
        histories.append(history | {name: history[name] + lag for name in in_rows})
    salts = [plan.candidates["salt"].tolist() for plan, _ in shards]
    return states[0] | {
        "beliefs": _merge_beliefs(beliefs, first.beliefs.directory.capacity),
        "histories": _merge_histories(histories, first.histories.directory.capacity),
        "scout": _merge_records([state["scout"] for state in states], salts),
    }


def _merge_records(parts: Sequence[State], salts: Sequence[list[int]]) -> State:
    """Pool what the scouts saw, which may show pairs that no one shard could find."""
    codes, residuals = [], []
    for part, own in zip(parts, salts, strict=True):
        n = len(part["residuals"])
        by_salt = dict(zip(own, part["codes"], strict=True))
        rows = [by_salt.get(salt, np.zeros(n)) for salt in salts[0]]
        latest = np.roll(np.arange(n), -part["n_records"])[::-1][
            : N_RECORDS // len(parts)
        ]
        codes.append(np.array(rows, np.uint32).reshape(len(rows), n)[:, latest])
        residuals.append(part["residuals"][latest])
    n_records = sum(map(len, residuals))
    return parts[0] | {
        "codes": np.hstack(codes),
        "residuals": np.vstack(residuals),
        "n_records": n_records,
        "next_review": 2 * n_records,
    }


def _merge_beliefs(parts: Sequence[State], capacity: int) -> State:
    union = _Union(parts, capacity)
    return union.directory() | {"evidence": union.reduce(np.add, "evidence")}


def _merge_histories(parts: Sequence[State], capacity: int) -> State:
    union = _Union(parts, capacity)
    counts = union.column("count")
    weighted = union.column("usual") * counts[:, None].astype(float)
    merged = {n: union.reduce(np.add, n) for n in ("count", "positives", "negatives")}
    usual = union.reduce(np.add, weighted) / np.maximum(merged["count"], 1)[:, None]
    # The order of labels across shards is not known, so one shard tells the latest.
    known = np.where(
        union.column("positives") > 0, union.column("last_positive"), -np.inf
    )
    latest = union.best(known)
    for name in "last_positive", "streak_start", "latest":
        merged[name] = union.column(name)[latest]
    merged["last_seen"] = union.reduce(np.maximum, "last_seen")
    merged["usual"] = usual.astype(np.float32)
    merged["clock"] = np.max([part["clock"] for part in parts], axis=0)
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
