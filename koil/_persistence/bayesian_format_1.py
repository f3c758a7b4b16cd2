"""The migration of a Bayesian learner's state from format 1 to format 2.

It describes the past, so it uses no name that today's learner may change.
"""

import numpy as np

from koil._core.state import State, read_array, read_sizes
from koil._matrices import dense, stack

# A cell this many deviations out was odd, as NaN was, and went to ± odd_place.
_FAR = 75.0
_LARGEST = 1e140
_COUNT_TO_PLACE, _MOST_IN_A_COLUMN = 7.5, 8
_SENTINEL = np.dtype(
    [
        *[("feature", np.int64), ("value", float), ("place", float)],
        *[("counts", float, 2), ("rows", float, 2), ("placed", np.int64)],
    ]
)


def upgrade_bayesian_state(state: State) -> State:
    """A state of format 2 with the same scores."""
    n = len(state["buffers"]["weights"])
    S, Q = (read_array(state, key, (n * (n + 1) // 2,)) for key in "SQ")
    nothing_held = {"roots": np.zeros((0, n)), "signs": np.zeros(0)}
    n_seen = read_array(state["buffers"], "n_seen", (2,), np.int64)
    return {key: state[key] for key in state if key not in ("S", "lot")} | {
        "C": {"lower": S + Q} | nothing_held,
        "Q": {"lower": Q} | nothing_held,
        "last_change": 0,
        "statistics": state["statistics"] and _upgrade_statistics(state),
        "deferred": {"pull": np.zeros(n), "net": 0.0, "gross": 0.0},
        "triage": {
            "draw": state["lot"],
            "errors": float(n_seen.min()),
            "n_rows": float(n_seen.sum()),
            "variances": np.zeros(2),
            "bars": np.zeros(2),
        },
    }


def _upgrade_statistics(state: State) -> State:
    """Odd values that repeat stay where they were, as sentinels. Others saturate."""
    old = state["statistics"]
    columns, n = dict(old["columns"]), len(old["features"])
    features = read_array(old, "features", (n,), np.intp)
    mean, inverse_sd, odd_place = (
        read_array(columns, key, (n,)) for key in ("mean", "inverse_sd", "odd_place")
    )
    odd = read_sizes(columns, "odd", (n, 2))
    n_rows = read_sizes(old, "n_settled", (2,)) + read_sizes(old, "n_fresh", (2,))
    rows = stack([state["raw"], old["sample"]])

    sentinels, missing = [], odd.copy()
    lines = np.flatnonzero(odd.sum(axis=1) > 1.5)
    for line, values in zip(lines, dense(rows[:, features[lines]]).T, strict=True):
        t = (values.clip(-_LARGEST, _LARGEST) - mean[line]) * inverse_sd[line]
        far, counts = np.unique(values[np.abs(t) > _FAR], return_counts=True)
        n_odd = counts.sum() + np.isnan(values).sum()
        for i in np.sort(np.argsort(-counts, kind="stable")[:_MOST_IN_A_COLUMN]):
            share = odd[line] * counts[i] / n_odd
            if share.sum() > (1.5 if counts[i] > 1 else _COUNT_TO_PLACE):
                place = np.copysign(odd_place[line], far[i] - mean[line])
                sentinels.append((features[line], far[i], place, share, n_rows, 1))
                missing[line] -= share
    columns |= {
        "floor": np.full(n, -_LARGEST),
        "ceiling": np.full(n, _LARGEST),
        "missing_place": -odd_place,
        "missing": missing,
        "fresh_ignored": columns["fresh_missing"],
        "last_stray": np.zeros(n),
    }
    records = np.array(sentinels, _SENTINEL)
    found = {name: records[name].copy() for name in _SENTINEL.names or ()}
    return dict(old) | {"columns": columns, "sentinels": found, "history": None}
