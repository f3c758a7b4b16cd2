"""One memory from those of several shards."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.memory import Memory
from koil._features.fields import Field, Role

State = dict[str, Any]
_MOST_WORTH = 1023


def check_fields(shards: Sequence[Sequence[Field]]) -> None:
    """Refuse shards whose learners saw different features."""

    def kind(field: Field | None) -> tuple[str, Role] | None:
        return field and (
            field.name,
            Role.NUMBER if field.role is Role.CODE else field.role,
        )

    for fields in shards[1:]:
        for ours, theirs in zip_longest(map(kind, shards[0]), map(kind, fields)):
            if ours != theirs:
                first, second = (
                    f"{one[0]!r} as a {one[1]}" if one else "nothing"
                    for one in (ours, theirs)
                )
                raise ValueError(
                    f"The models cannot be merged: one reads {first} where another "
                    f"reads {second}."
                )


def merge_memories(memories: Sequence[Memory]) -> State:
    """The state of a memory like the first, with the evidence and histories of all."""
    states = [memory.get_state() for memory in memories]
    first = memories[0]
    return states[0] | {
        "beliefs": _merge_beliefs(
            [state["beliefs"] for state in states], first.beliefs.directory.capacity
        ),
    }


def _merge_beliefs(parts: Sequence[State], capacity: int) -> State:
    def joined(name: str) -> NDArray[Any]:
        return np.concatenate([part[name] for part in parts])

    order = np.argsort(joined("keys"), kind="stable")
    keys, starts = np.unique(joined("keys")[order], return_index=True)
    if not len(keys):
        return parts[0]
    worth = np.add.reduceat(joined("worth")[order].astype(np.int64) + 1, starts) - 1
    kept = np.argsort(-worth, kind="stable")[:capacity]
    return parts[0] | {
        "keys": keys[kept],
        "worth": np.minimum(worth[kept], _MOST_WORTH).astype(np.uint16),
        "stamps": np.maximum.reduceat(joined("stamps")[order], starts)[kept],
        "evidence": np.add.reduceat(joined("evidence")[order], starts)[kept],
    }
