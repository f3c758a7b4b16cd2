"""Values such as -99999, which repeat and lie far from the rest of their column.

A suspect is counted, and kept out of its column's sums, but it is scaled as any far
value is. Once it has come often enough, it is placed by its own evidence, as NaN is.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.records import LARGEST, Array, Records, read_records
from koil._core.bayesian.robust import main_body

SENTINEL = np.dtype(
    [
        ("feature", np.int64),
        ("value", float),
        ("place", float),  # where it goes, if `placed`
        # By class: how often it came, in how many rows.
        ("counts", float, 2),
        ("rows", float, 2),
        ("placed", np.int64),
    ],
    align=True,
)
# More far values than this are a second population, and no codes.
MOST_IN_A_COLUMN = 8
COUNT_TO_PLACE = 7.5
# Real columns often have many zeros, so 0 must lie this much further out.
ZERO_FURTHER = 6.0
# A known one needs this share of the gap that a new one does, or it would come and go.
GAP_TO_STAY = 0.25


def find_sentinels(
    known: Records, features: NDArray[np.intp], values: Array, strays: Array
) -> Records:
    """The sentinels of columns with these `values`, and each one's latest stray value.

    A suspect is far and occurs twice in `values`, or is the stray. A known sentinel
    stays while it has repeated and the column's other values do not come near it.
    """
    if len(known):
        known = known[known["counts"].sum(axis=1) > 1.5]
        values = without_sentinels(values, features, known)
    low, high, gap, n_far = main_body(values.clip(-LARGEST, LARGEST))

    def is_far(values: Array, at: Any = slice(None), share: float = 1.0) -> Any:
        beyond = np.maximum(low[at] - values, values - high[at])
        return beyond > share * gap[at] * np.where(values == 0, ZERO_FURTHER, 1.0)

    if len(known):
        which, at = _locate(known, features)
        near = ~is_far(known["value"][which], at, GAP_TO_STAY) & (gap[at] < np.inf)
        known = np.delete(known, which[near])
    if strays.any():
        n_far += is_far(strays) & (strays != 0)
    found = [known]
    for j in n_far.nonzero()[0]:
        column = np.append(values[:, j], [strays[j] or np.nan] * 2)
        far, counts = np.unique(column[is_far(column, j)], return_counts=True)
        if counts.max(initial=0) < 2:
            continue
        old = known["value"][known["feature"] == features[j]]
        far = np.setdiff1d(far[counts >= 2], old)
        if len(far) + len(old) <= MOST_IN_A_COLUMN:
            found.append(np.zeros(len(far), SENTINEL))
            found[-1]["feature"], found[-1]["value"] = features[j], far
    return _in_order(np.concatenate(found)) if found[1:] else known


def occurrences(sentinels: Records, features: NDArray[np.intp], values: Array) -> Any:
    """For each row of these columns and each sentinel, whether the row has it."""
    which, at = _locate(sentinels, features)
    found = np.zeros((len(values), len(sentinels)), bool)
    found[:, which] = values[:, at] == sentinels["value"][which]
    return found


def without_sentinels(
    values: Array, features: NDArray[np.intp], sentinels: Records
) -> Array:
    """These columns' values, with NaN for these sentinels."""
    if not len(sentinels):
        return values
    rows, which = occurrences(sentinels, features, values).nonzero()
    values = values.copy()
    values[rows, np.searchsorted(features, sentinels["feature"][which])] = np.nan
    return values


def pooled_sentinels(mine: Records, theirs: Records) -> Records:
    """Those of two streams, with the evidence of both for any that they share."""
    both = _in_order(np.concatenate([mine, theirs]))
    keys = both[["feature", "value"]]
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    for name in ("counts", "rows", "placed"):
        both[name][repeats] += both[name][repeats + 1]
    both["placed"] = both["placed"] > 0
    return np.delete(both, repeats + 1)


def read_sentinels(state: Mapping[str, Any], features: NDArray[np.intp]) -> Records:
    """The saved sentinels of columns among these, trusting nothing."""
    sentinels = read_records(state, SENTINEL, len(state["value"]), ("counts", "rows"))
    owners = sentinels["feature"]
    if not np.isin(owners, features).all() or (np.diff(owners) < 0).any():
        raise ValueError("The saved 'sentinels' are out of order or of no column.")
    return sentinels


def _locate(
    sentinels: Records, features: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The sentinels that belong to one of these features, and to which of them."""
    at = np.searchsorted(features, sentinels["feature"])
    which = np.flatnonzero(np.append(features, -1)[at] == sentinels["feature"])
    return which, at[which]


def _in_order(sentinels: Records) -> Records:
    return sentinels[np.lexsort((sentinels["value"], sentinels["feature"]))]
