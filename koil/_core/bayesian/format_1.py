"""The learner's state as files and pickles of format 1 have it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from koil._core.state import read_array


def upgrade(state: Mapping[str, Any]) -> dict[str, Any]:
    """Today's state with the same scores."""
    n = len(state["buffers"]["weights"])
    S, Q = (read_array(state, key, (n * (n + 1) // 2,)) for key in "SQ")
    nothing_held = {"roots": np.zeros((0, n)), "signs": np.zeros(0)}
    n_rare = read_array(state["buffers"], "n_seen", (2,), np.int64).min()
    return dict(state) | {
        "C": {"lower": S + Q} | nothing_held,
        "Q": {"lower": Q} | nothing_held,
        "deferred": {"pull": np.zeros(n), "net": 0.0, "gross": 0.0},
        "triage": {
            "draw": state["lot"],
            "errors": float(n_rare),
            "variances": np.zeros(2),
            "bars": np.zeros(2),
        },
    }
