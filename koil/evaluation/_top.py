"""Precision among as many rows, or entities, as can be looked into each day."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._labels import check_scores, find_missing, find_positives
from koil._parameters import check_integer


def precision_at_k(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    periods: ArrayLike,
    entities: ArrayLike | None = None,
    positive: Any = None,
) -> float:
    """Return the share of positives among each day's top `k`, averaged over the days.

    A tie for the last places counts by its share of positives. A day with fewer than
    `k` candidates is judged on all of them.

    Parameters
    ----------
    y, scores : array-like of shape (n_rows,)
    k : int
    periods : array-like of shape (n_rows,)
        Each row's time, which stands for its day, or any sortable name of its period.
    entities : array-like of shape (n_rows,), optional
        Rank these, such as cards, instead of rows. On a day an entity has its highest
        score, and is positive if any of its rows is. Once it is found positive among
        the top `k`, it is left out of later days.
    positive : object, optional
        The positive label. Not needed for booleans, 0 and 1, or -1 and 1.
    """
    check_integer("k", k)
    values = check_scores(scores)
    is_positive = find_positives(y, positive, len(values))
    if not len(values):
        raise ValueError("There are no rows to rank.")
    days = _number(_as_days(periods), "periods", len(values))
    owners = (
        np.arange(len(values))
        if entities is None
        else _number(np.asarray(entities), "entities", len(values))
    )

    is_found, precisions = np.zeros(owners.max() + 1, dtype=bool), []
    by_day = np.argsort(days, kind="stable")
    for rows in np.split(by_day, np.flatnonzero(np.diff(days[by_day])) + 1):
        rows = rows[~is_found[owners[rows]]]
        if not len(rows):
            continue
        candidates, places = np.unique(owners[rows], return_inverse=True)
        highest = np.full(len(candidates), -np.inf)
        np.maximum.at(highest, places, values[rows])
        is_bad = np.bincount(places, is_positive[rows]) > 0
        chances = _chances_to_be_in_top(highest, k)
        precisions.append(np.average(is_bad, weights=chances))
        is_found[candidates[is_bad & (chances == 1)]] = True
    return float(np.mean(precisions))


def _chances_to_be_in_top(scores: NDArray[np.float64], k: int) -> NDArray[np.float64]:
    k = min(k, len(scores))
    last = np.partition(scores, -k)[-k]
    above, tied = scores > last, scores == last
    return above + tied * ((k - above.sum()) / tied.sum())


def _as_days(periods: ArrayLike) -> NDArray[Any]:
    values = np.asarray(periods)
    if values.dtype.kind == "M":
        return values.astype("datetime64[D]")
    if values.dtype == object and not find_missing(values).any():
        return np.array([v.date() if hasattr(v, "date") else v for v in values])
    return values


def _number(values: NDArray[Any], name: str, n_rows: int) -> NDArray[np.intp]:
    """Replace each value by its place among the sorted distinct ones."""
    if values.shape != (n_rows,):
        raise ValueError(f"Got {name} of shape {values.shape} for {n_rows} rows.")
    if (missing := find_missing(values)).any():
        raise ValueError(f"Row {missing.argmax()} of {name} is missing.")
    return np.unique(values, return_inverse=True)[1]
