"""Merging pairwise learners: average their functions, then compensate down.

Sums here avoid BLAS, whose bits can depend on a worker's number of threads.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from koil._core.buffers import MAX_GRAM_CAPACITY
from koil._core.ensemble import MAX_READINGS
from koil._core.kernel import for_python
from koil._core.state import State
from koil._matrices import Matrix, dense, stack
from koil._plugins import KernelFunction

Floats = NDArray[np.float64]
Slots = NDArray[np.intp]

_VALUES_PER_BLOCK = 2**22
# More steps fit the mean more closely, but with large weights that cancel each other.
_SPREADING_STEPS = 16


def average_pairwise(states: Sequence[State], budgets: Sequence[int | None]) -> State:
    """The state whose f is the mean of theirs, weighted by rows, within `budgets`."""
    return _average(states, budgets)[0]


def _average(
    states: Sequence[State], budgets: Sequence[int | None]
) -> tuple[State, Slots]:
    """That state, and which of all their vectors it keeps."""
    buffers = _stack_buffers(
        [
            state["buffers"]
            | {"weights": share * state["scale"] * state["buffers"]["weights"]}
            for state, share in zip(states, _shares_of_rows(states), strict=True)
        ]
    )
    gram = _Gram(buffers["kernel"], buffers["vectors"], buffers["diagonal"])
    mean, positive = buffers["weights"], buffers["positive"]
    weights = mean.copy()
    oldest_first = np.argsort(buffers["arrivals"])
    kept = np.concatenate(
        [
            _compensate(gram, oldest_first[positive[oldest_first] == side], weights, n)
            for side, n in enumerate(budgets)
        ]
    )
    if len(kept) < len(mean):
        error = gram.times(kept, np.arange(len(mean)), mean - weights)
        weights[kept] += _spread(gram, kept, positive[kept], error)

    for key in ("vectors", "positive", "diagonal", "arrivals"):
        buffers[key] = buffers[key][kept]
    buffers["weights"] = weights[kept]
    buffers["gram"] = gram.part(kept, kept) if len(kept) <= MAX_GRAM_CAPACITY else None
    state = states[0] | {
        "n_rows": sum(state["n_rows"] for state in states),
        "buffers": buffers,
        "scale": 1.0,
        "values": gram.times(kept, kept, weights[kept]),
    }
    return state, kept


def average_ensembles(states: Sequence[State], budgets: Sequence[int | None]) -> State:
    """Member by member, each from the models in which it has not diverged."""
    members, readings, arrivals, log_weights = [], [], [], []
    states = _one_after_another(states)
    dropped = np.all([state["dropped"] for state in states], axis=0)
    diverged = np.all([state["diverged"] for state in states], axis=0)
    for i in range(len(dropped)):
        # A model that has only diverged members keeps one of them, not dropped.
        lost = [(state["dropped"][i], state["diverged"][i]) for state in states]
        sound = [s for s, fate in zip(states, lost, strict=True) if fate == min(lost)]
        member, kept = _average([state["members"][i] for state in sound], budgets)
        members.append(member)
        arrivals.append(np.concatenate([s["arrivals"][i] for s in sound])[kept])
        by_side = zip(*(state["readings"][i] for state in sound), strict=True)
        readings.append([_pool_readings(side) for side in by_side])
        logs = [state["log_weights"][i] for state in sound]
        log_weights.append((_shares_of_rows(sound) * logs).sum())
    return states[0] | {
        "members": members,
        "readings": readings,
        "arrivals": arrivals,
        "rates": _pool_rates(states),
        "log_weights": np.array(log_weights),
        "dropped": dropped if diverged.all() else dropped | diverged,
        "diverged": diverged,
    }


def _one_after_another(states: Sequence[State]) -> list[State]:
    """Renumber the ensembles' rows, so that no two different ones share an arrival."""
    renumbered, n_rows = [], 0
    for i, state in enumerate(states):
        arrivals = [
            np.where(a < 0, a * len(states) - i, a + n_rows) for a in state["arrivals"]
        ]
        renumbered.append(state | {"arrivals": arrivals})
        n_rows += state["n_rows"]
    return renumbered


def _pool_rates(states: Sequence[State]) -> State:
    rates = [state["rates"] for state in states]
    recent = _shares_of_rows(states)[:, None] * [each["recent"] for each in rates]
    counts = np.sum([each["counts"] for each in rates], axis=0)
    return {"counts": counts, "recent": np.minimum(recent.sum(axis=0), counts)}


def _pool_readings(records: Sequence[Floats]) -> Floats:
    """An even sample of a member's track records, as long as one may be."""
    pooled = np.concatenate(records)
    n = min(len(pooled), MAX_READINGS)
    return pooled[np.arange(n) * len(pooled) // max(n, 1)]


def _shares_of_rows(states: Sequence[State]) -> Floats:
    n_rows = np.array([state["n_rows"] for state in states], dtype=float)
    return n_rows / max(n_rows.sum(), 1.0)


def _stack_buffers(buffers: Sequence[State]) -> State:
    """The vectors of all the buffers, in order, as if their streams ran side by side.

    The result has no Gram matrix, and may be over budget.
    """
    stacked = {
        key: np.concatenate([part[key] for part in buffers])
        for key in ("positive", "weights", "diagonal")
    }
    vectors = [part["vectors"] for part in buffers]
    n_seen = sum(part["n_seen"] for part in buffers)
    progress = [part["arrivals"] / max(part["n_seen"].sum(), 1) for part in buffers]
    return stacked | {
        "kernel": buffers[0]["kernel"],
        "vectors": stack(vectors),
        "arrivals": _distinct_times(np.concatenate(progress), np.sum(n_seen)),
        "n_seen": n_seen,
        "gram": None,
    }


def _distinct_times(progress: Floats, end: int) -> NDArray[np.int64]:
    """Integers near `progress * end`, below `end`, in the same order, no two alike."""
    order = np.argsort(progress, kind="stable")
    ranks = np.arange(len(order))
    wanted = np.minimum((progress[order] * end).astype(np.int64), end - 1)
    slack = np.minimum.accumulate((wanted - ranks)[::-1])[::-1]
    times = np.empty_like(wanted)
    times[order] = np.maximum(slack, 0) + ranks
    return times


class _Gram:
    """The kernel between stacked vectors: kept if small, else computed on demand."""

    def __init__(
        self, kernel: KernelFunction, vectors: Matrix, diagonal: Floats
    ) -> None:
        self.kernel, self.vectors, self.diagonal = kernel, vectors, diagonal
        self.whole: Floats | None = None
        if len(diagonal) <= MAX_GRAM_CAPACITY:
            self.whole = self.part(*[np.arange(len(diagonal))] * 2)

    def part(self, rows: Slots, columns: Slots) -> Floats:
        if self.whole is not None:
            return self.whole[rows].take(columns, axis=1)
        shape = len(rows), len(columns)
        if 0 in shape:
            return np.zeros(shape)
        answer = self.kernel(*(for_python(self.vectors[s]) for s in (rows, columns)))
        part = np.array(dense(answer), dtype=float)
        if part.shape != shape or not np.isfinite(part).all():
            raise ValueError(
                f"Cannot merge: the kernel {self.kernel!r} did not return finite "
                "numbers of shape (len(X), len(Y))."
            )
        return part

    def times(self, rows: Slots, columns: Slots, weights: Floats) -> Floats:
        product = np.zeros(len(rows))
        for block in _blocks(np.arange(len(rows)), len(columns)):
            product[block] = (self.part(rows[block], columns) * weights).sum(axis=1)
        return product

    def gaps(self, rows: Slots, columns: Slots) -> Floats:
        """Squared distances in the kernel's space."""
        sums = self.diagonal[rows, None] + self.diagonal[columns]
        return sums - 2.0 * self.part(rows, columns)


def _compensate(
    gram: _Gram, slots: Slots, weights: Floats, budget: int | None
) -> Slots:
    """Move the weight that is cheapest to move to its nearest vector, down to `budget`.

    Changes `weights`, and returns the slots that stay.
    """
    n = len(slots)
    stays = np.ones(n, dtype=bool)
    nearest, gaps, stale = np.zeros(n, dtype=np.intp), np.zeros(n), np.arange(n)
    for _ in range(0 if budget is None else n - budget):
        for block in _blocks(stale, n):
            squared = gram.gaps(slots[block], slots)
            squared[:, ~stays] = squared[np.arange(len(block)), block] = np.inf
            nearest[block], gaps[block] = squared.argmin(axis=1), squared.min(axis=1)
        left = np.flatnonzero(stays)
        leaver = left[np.argmin(weights[slots[left]] ** 2 * gaps[left])]
        weights[slots[nearest[leaver]]] += weights[slots[leaver]]
        weights[slots[leaver]], stays[leaver] = 0.0, False
        stale = np.flatnonzero(stays & (nearest == leaver))
    return slots[stays]


def _spread(
    gram: _Gram, kept: Slots, positive: NDArray[np.bool_], error: Floats
) -> Floats:
    """Changes of weight that undo most of `error`, what f has lost at each vector.

    Conjugate gradients on the distance from the mean function. Weight only moves
    within a class, so each class keeps its total.
    """
    sides = positive.astype(np.intp)

    def centred(values: Floats) -> Floats:
        return values - np.bincount(sides, values)[sides] / np.bincount(sides)[sides]

    change = np.zeros(len(kept))
    direction = residual = centred(error)
    size = (residual**2).sum()
    # Below these, steps would follow rounding errors.
    negligible, flat = 1e-12 * (error**2).sum(), 1e-9 * gram.diagonal[kept].max()
    for _ in range(_SPREADING_STEPS):
        effect = centred(gram.times(kept, kept, direction))
        curvature = (direction * effect).sum()
        if not (size > negligible and curvature > abs(flat) * (direction**2).sum()):
            break
        change += size / curvature * direction
        residual = residual - size / curvature * effect
        size, previous = (residual**2).sum(), size
        direction = residual + size / previous * direction
    return change


def _blocks(rows: Slots, width: int) -> Iterator[Slots]:
    size = max(_VALUES_PER_BLOCK // max(width, 1), 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))
