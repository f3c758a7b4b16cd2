"""What the memory would have made of a row, had some columns been typical."""

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.memory import Memory
from koil._core.memory.tokens import Reading
from koil._rankers.base import Floats
from koil._rankers.plan import Plan

_NEVER = int(Reading.NEVER)  # NumPy compares with an enum slowly


class Ablation:
    """A hidden column's tokens add what they do, on average, to recent rows."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        places = {name: place for place, name in enumerate(plan.columns)}
        self._is_source = np.zeros((len(plan.sources), len(places)), np.float32)
        for cell, columns in enumerate(plan.sources):
            self._is_source[cell, [places[name] for name in columns]] = 1

    def traces(self, memory: Memory, trace: Floats, masks: NDArray[np.bool_]) -> Floats:
        """A trace for each mask, of which only the learner's features are changed."""
        # NumPy takes 0.3 ms to read the records' layout from a memoryview.
        plan, families = self._plan, memory.families.base
        traces, recent = trace[None].repeat(len(masks), 0), memory.typical_traces()
        if not len(recent):
            return traces
        is_hidden = masks @ self._is_source.T > 0
        first, second = families["first"], families["second"]
        is_replaced = is_hidden[:, first["cell"]] | is_hidden[:, second["cell"]]
        is_replaced &= first["reading"] != _NEVER

        own = memory.contributions(trace[None]).astype(float)
        change = memory.contributions(recent) / len(recent) - own
        changes = is_replaced @ change.reshape(len(families), -1)
        before = own.sum(axis=0)
        after = before + changes.reshape(-1, *before.shape)
        weights = memory.hedge.shares()
        traces[:, 0] += (_scores(after) - _scores(before)) @ weights
        effects = slice(1, plan.n_effects + 1)
        adds_to = families["effect"][:, None] == np.arange(effects.start, effects.stop)
        traces[:, effects] += (is_replaced * (change[:, 0] @ weights)) @ adds_to

        numbers = slice(effects.stop, plan.n_features)
        ordered = np.sort(recent[:, numbers], axis=0)
        middle = (ordered == ordered).sum(axis=0) // 2
        medians = ordered[middle, np.arange(len(middle))]
        traces[:, numbers] = np.where(is_hidden[:, numbers], medians, trace[numbers])
        return traces


def _scores(sums: Floats) -> Floats:
    return sums[..., 0, :] / np.sqrt(1 + sums[..., 1, :])
