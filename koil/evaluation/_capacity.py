"""Review capacity: how many events, or entities, can be looked into each day."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._events.spans import DAY, Span, to_span
from koil._labels import check_scores, find_missing, find_positives
from koil._metrics import Floats
from koil._parameters import ParameterError, check_integer

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY}
_FIRST_MONDAY = 4 * DAY  # of 1970
_COUNT = r"(\d{1,3}(?:,\d{3})+|\d+)"
_CAPACITY = re.compile(rf"{_COUNT}(?: ?/ ?| per | an? ){_COUNT}? ?([a-z]*)")
_SHARE = re.compile(r"(\d*\.?\d+) ?%")
_LEAST_USUAL_SHARE = 0.01


@dataclass(frozen=True)
class Capacity:
    """So many events are reviewed in each period of time, or in each run of rows."""

    count: int
    period: Span

    @classmethod
    def parse(cls, review: int | str) -> "Capacity":
        """Read "200/day", "20/1000 rows" or "1%". A number alone is for a day."""
        text = str(review).strip().lower()
        if (share := _SHARE.fullmatch(text)) and 0 < float(share[1]) <= 100:
            n_rows = 10 ** max(3, math.ceil(3 - math.log10(float(share[1]))))
            return cls(round(float(share[1]) / 100 * n_rows), Span(n_rows))
        if re.fullmatch(_COUNT, text):
            text += "/day"
        if parts := _CAPACITY.fullmatch(text.replace("month", "30d")):
            count, length = (int(n.replace(",", "")) for n in parts.groups("1")[:2])
            unit = "" if parts[3] in ("row", "rows", "events") else parts[3]
            with suppress(ParameterError):
                if count and length and (unit or parts[2]):
                    return cls(count, to_span("review", f"{length}{unit}"))
        expected = "a capacity such as '200/day', '50/hour', '20/1000rows' or '1%'"
        raise ParameterError("review", expected, review)

    @classmethod
    def usual(cls, times: Floats | None, positive_rate: float) -> "Capacity":
        """A review for each positive, or else for 1%; by the day if the pace allows."""
        share = float(f"{max(positive_rate, _LEAST_USUAL_SHARE):.1g}")
        if times is not None:
            for unit in ("day", "week", "hour"):
                period = Span(_UNITS[unit], is_time=True)
                sizes = np.unique(periods_of(times, period), return_counts=True)[1]
                if len(sizes) >= 5 and (count := share * np.median(sizes)) >= 1:
                    return cls(int(float(f"{count:.1g}")), period)
        return cls.parse(f"{share:%}")

    def check_clock(self, has_clock: bool) -> None:
        if self.period.is_time and not has_clock:
            raise ValueError(
                f"Reviewing {self} needs the events' times, and no column is known to "
                "hold them. Name it with `time=`, or give the capacity in rows, as in "
                "`review=20/1000rows`."
            )

    @property
    def per(self) -> str:
        """The period in words, as they follow a count: "a day"."""
        length = self.period.length
        if not self.period.is_time:
            return f"per {length:,.0f} events"
        unit = next(u for u in reversed(_UNITS) if length % _UNITS[u] == 0)
        if length > _UNITS[unit]:
            return f"per {length / _UNITS[unit]:,.0f} {unit}s"
        return "an hour" if unit == "hour" else f"a {unit}"

    def __str__(self) -> str:
        return f"{self.count:,} {self.per}"


def periods_of(ticks: Floats, period: Span) -> NDArray[np.int64]:
    """Number the periods of times or row numbers. Weeks begin on Monday."""
    return ((ticks - origin_of(period)) // period.length).astype(np.int64)


def origin_of(period: Span) -> float:
    return _FIRST_MONDAY if period.is_time else 0.0


@dataclass(frozen=True)
class Places:
    """Where each event stands in its period: how many outscore it, and how many tie."""

    n_above: NDArray[np.intp]
    n_level: NDArray[np.intp]  # itself included

    @classmethod
    def of(cls, scores: Floats, periods: NDArray[np.int64]) -> "Places":
        order = np.lexsort([-scores, periods])
        scores, periods = scores[order], periods[order]
        is_new = np.ones(len(order), bool)
        is_new[1:] = (scores[1:] != scores[:-1]) | (periods[1:] != periods[:-1])
        starts = np.flatnonzero(is_new)
        ties = np.empty_like(order)
        ties[order] = np.cumsum(is_new) - 1
        n_above = starts - periods.searchsorted(periods[starts])
        return cls(n_above[ties], np.diff(starts, append=len(order))[ties])

    def __getitem__(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Places":
        return Places(self.n_above[rows], self.n_level[rows])

    def chances(self, count: int) -> Floats:
        """The chance of each to be among the top `count`, if lots decide a tie."""
        return np.clip((count - self.n_above) / self.n_level, 0, 1)


def precision_at_k(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    periods: ArrayLike,
    entities: ArrayLike | None = None,
    positive: object = None,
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
        chances = Places.of(highest, np.zeros(len(highest), np.int64)).chances(k)
        precisions.append(np.average(is_bad, weights=chances))
        is_found[candidates[is_bad & (chances == 1)]] = True
    return float(np.mean(precisions))


def _as_days(periods: ArrayLike) -> NDArray[np.generic]:
    values = np.asarray(periods)
    if values.dtype.kind == "M":
        return values.astype("datetime64[D]")
    if values.dtype == object and not find_missing(values).any():
        return np.array([v.date() if hasattr(v, "date") else v for v in values])
    return values


def _number(values: NDArray[np.generic], name: str, n_rows: int) -> NDArray[np.intp]:
    """Replace each value by its place among the sorted distinct ones."""
    if values.shape != (n_rows,):
        raise ValueError(f"Got {name} of shape {values.shape} for {n_rows} rows.")
    if (missing := find_missing(values)).any():
        raise ValueError(f"Row {missing.argmax()} of {name} is missing.")
    return np.unique(values, return_inverse=True)[1]
