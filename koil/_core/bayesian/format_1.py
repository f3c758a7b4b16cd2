"""The learner's state as files and pickles of format 1 have it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from koil._core.bayesian.records import (
    LARGEST,
    dense_columns,
    read_features,
    read_raw_rows,
    records_to_state,
)
from koil._core.bayesian.sentinels import COUNT_TO_PLACE, MOST_IN_A_COLUMN, SENTINEL
from koil._core.state import read_array, read_sizes
from koil._matrices import stack

# A cell this many deviations out was odd, as NaN was, and went to ± odd_place.
_FAR = 75.0


def upgrade(state: Mapping[str, Any]) -> dict[str, Any]:
    """Today's state with the same scores."""
    n = len(state["buffers"]["weights"])
    S, Q = (read_array(state, key, (n * (n + 1) // 2,)) for key in "SQ")
    nothing_held = {"roots": np.zeros((0, n)), "signs": np.zeros(0)}
    n_seen = read_array(state["buffers"], "n_seen", (2,), np.int64)
    return dict(state) | {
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


def _upgrade_statistics(state: Mapping[str, Any]) -> dict[str, Any]:
    """Odd values that repeat stay where they were, as sentinels. Others saturate."""
    old = state["statistics"]
    columns, shape = dict(old["columns"]), np.shape(old["sample"])
    features = read_features(old, shape[1])
    n = len(features)
    mean, inverse_sd, odd_place = (
        read_array(columns, key, (n,)) for key in ("mean", "inverse_sd", "odd_place")
    )
    odd = read_sizes(columns, "odd", (n, 2))
    n_rows = read_sizes(old, "n_settled", (2,)) + read_sizes(old, "n_fresh", (2,))
    raw = read_raw_rows(state, "raw", (len(state["buffers"]["weights"]), shape[1]))
    rows = stack([raw, read_raw_rows(old, "sample", shape)])

    sentinels, missing = [], odd.copy()
    lines = np.flatnonzero(odd.sum(axis=1) > 1.5)
    for line, values in zip(lines, dense_columns(rows, features[lines]).T, strict=True):
        t = (values.clip(-LARGEST, LARGEST) - mean[line]) * inverse_sd[line]
        far, counts = np.unique(values[np.abs(t) > _FAR], return_counts=True)
        n_odd = counts.sum() + np.isnan(values).sum()
        for i in np.sort(np.argsort(-counts, kind="stable")[:MOST_IN_A_COLUMN]):
            share = odd[line] * counts[i] / n_odd
            if share.sum() > (1.5 if counts[i] > 1 else COUNT_TO_PLACE):
                place = np.copysign(odd_place[line], far[i] - mean[line])
                sentinels.append((features[line], far[i], place, share, n_rows, 1))
                missing[line] -= share
    columns |= {
        "floor": np.full(n, -LARGEST),
        "ceiling": np.full(n, LARGEST),
        "missing_place": -odd_place,
        "missing": missing,
        "fresh_ignored": columns["fresh_missing"],
        "last_stray": np.zeros(n),
    }
    found = records_to_state(np.array(sentinels, SENTINEL))
    return dict(old) | {"columns": columns, "sentinels": found, "history": None}
