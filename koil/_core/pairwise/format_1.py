"""Brings the state of an ensemble that was saved in format 1 up to date."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array


def upgrade_ensemble(state: dict[str, Any]) -> dict[str, Any]:
    """Rates start afresh, which leaves the scores as they were.

    When the stored rows came was not recorded, so each different one gets a negative
    number of its own.
    """
    numbers: dict[tuple[Any, ...], int] = {}
    arrivals = []
    for member in state["members"]:
        rows = csr_array(member["buffers"]["vectors"])
        parts = map(slice, rows.indptr[:-1], rows.indptr[1:])
        keys = [
            (side, *rows.indices[part].tolist(), rows.data[part].tobytes())
            for part, side in zip(parts, member["buffers"]["positive"], strict=True)
        ]
        held = [numbers.setdefault(key, -1 - len(numbers)) for key in keys]
        arrivals.append(np.array(held, dtype=np.int64))
    rates = {"counts": np.zeros(2, dtype=np.int64), "recent": np.zeros(2)}
    return state | {"arrivals": arrivals, "rates": rates}
