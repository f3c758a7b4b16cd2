"""A score's figures, with intervals that respect time.

Fraud comes in runs, so events are not independent. The judged events are cut into a
few stretches of time, and a figure's spread is found by leaving out one stretch after
another: a block jackknife. Two scores lose the same stretch, which pairs them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from koil._metrics import Flags, Floats
from koil.evaluation._capacity import Places

CONFIDENCE = 0.95
N_STRETCHES = 8  # few, so that each outlasts most runs

Interval = tuple[float, float]


@dataclass(frozen=True)
class Figure:
    """A share, or the difference of two. It is NaN if the events do not define it."""

    value: float
    without: Floats  # what it is without each stretch
    n_trials: float | None = None  # what a share is out of; None for a difference

    def __sub__(self, other: "Figure") -> "Figure":
        return Figure(self.value - other.value, self.without - other.without)

    @property
    def interval(self) -> Interval | None:
        """None if one stretch holds all that the figure rests on."""
        if np.isnan(self.without).any():
            return None
        n = len(self.without)
        variance = (n - 1) * float(self.without.var())
        t = float(stdtrit(n - 1, (1 + CONFIDENCE) / 2))
        if self.n_trials is None:
            reach = t * math.sqrt(variance)
            return max(self.value - reach, -1.0), min(self.value + reach, 1.0)
        # As many independent trials as would vary so much, after Korn and Graubard.
        spread = self.value * (1 - self.value)
        is_exact = min(spread, variance) < 1e-15
        return wilson(self.value, self.n_trials if is_exact else spread / variance, t)

    @property
    def sign(self) -> int:
        """1 or -1 if the interval leaves out 0, and else 0."""
        low, high = self.interval or (0, 0)
        return int(low > 0) - int(high < 0)


def wilson(share: float, n_trials: float, z: float = 1.96) -> Interval:
    """The score interval of a share, which stays between 0 and 1."""
    pull = z * z / n_trials
    middle = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * max(share * (1 - share), 0) + pull * pull / 4) / (1 + pull)
    return max(min(middle - reach, share), 0.0), min(max(middle + reach, share), 1.0)


@dataclass(frozen=True)
class Catch:
    """What a review of the top scores finds. Ties make the counts fractional."""

    n_alerts: float
    n_caught: float
    money: float
    shares: dict[str, Figure]  # precision, recall and, given amounts, money_share


class Scorecard:
    """One score over the judged events, which are in order of time."""

    def __init__(
        self, scores: Floats, places: Places, is_case: Flags, amounts: Floats | None
    ) -> None:
        self.scores, self.places = scores, places
        stretches = np.arange(len(scores)) * N_STRETCHES // max(len(scores), 1)
        self.ranking = _rank(scores, is_case, stretches)
        self._stretches, self._is_case, self._amounts = stretches, is_case, amounts

    def catch(self, count: int) -> Catch:
        """Review the `count` highest scores of each period."""
        top = np.flatnonzero(self.places.n_above < count)
        alerts = self._totals(top, self.places[top].chances(count))
        rows = np.flatnonzero(self._is_case)
        chances = self.places[rows].chances(count)
        caught, cases = self._totals(rows, chances), self._totals(rows, None)
        shares = {
            "precision": _figure(caught, alerts, alerts[0]),
            "recall": _figure(caught, cases, cases[0]),
        }
        money = np.zeros(1)
        if self._amounts is not None:
            money = self._totals(rows, chances * self._amounts[rows])
            at_stake = self._totals(rows, self._amounts[rows])
            shares["money_share"] = _figure(money, at_stake, cases[0])
        return Catch(float(alerts[0]), float(caught[0]), float(money[0]), shares)

    def _totals(self, rows: NDArray[np.intp], weights: Floats | None) -> Floats:
        return _leave_out(np.bincount(self._stretches[rows], weights, N_STRETCHES))


def _rank(
    scores: Floats, is_case: Flags, stretches: NDArray[np.intp]
) -> dict[str, Figure]:
    """AUC and average precision, from counts at and between the cases' scores."""
    levels = np.unique(scores[is_case])
    slots = levels.searchsorted(scores, "left") + levels.searchsorted(scores, "right")
    n_slots = 2 * len(levels) + 1
    cells = (stretches + 1) * n_slots - 1 - slots  # the highest score first
    cases, others = (
        _leave_out(
            np.bincount(cells[side], None, N_STRETCHES * n_slots).reshape(-1, n_slots)
        )
        for side in (is_case, ~is_case)
    )
    cases_above, others_above = cases.cumsum(axis=1), others.cumsum(axis=1)
    n_cases, n_others = cases_above[:, -1], others_above[:, -1]
    pairs_in_order = np.sum(others * (cases_above - cases / 2), axis=1)
    precisions = cases_above / np.maximum(cases_above + others_above, 1)
    return {
        "auc": _figure(pairs_in_order, n_cases * n_others, n_cases[0]),
        "average_precision": _figure(
            np.sum(cases * precisions, axis=1), n_cases * (n_others > 0), n_cases[0]
        ),
    }


def _leave_out(by_stretch: NDArray[np.number]) -> Floats:
    """The total over all stretches, and then the total without each."""
    total = by_stretch.sum(axis=0, keepdims=True, dtype=np.float64)
    return np.concatenate([total, total - by_stretch])


def _figure(parts: Floats, wholes: Floats, n_trials: float) -> Figure:
    shares = np.divide(parts, wholes, out=np.full(len(parts), np.nan), where=wholes > 0)
    return Figure(float(shares[0]), shares[1:], float(n_trials))
