"""How sure a paired difference in AUC or average precision is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from koil._metrics import Flags, Floats

CONFIDENCE = 0.95
Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """Mean figures, and their paired differences from those of the first candidate.

    Attributes
    ----------
    auc, difference : float
    interval : (float, float) or None
        Holds the true difference with 95% confidence. None after a single run.
    average_precision, precision_difference, precision_interval
        The same for average precision.
    """

    auc: float
    difference: float
    interval: Interval | None
    average_precision: float
    precision_difference: float
    precision_interval: Interval | None

    @property
    def verdict(self) -> str:
        """The word "better" or "worse" if `interval` leaves out 0; else "unclear"."""
        low, high = self.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "unclear"


def estimate(figures: Floats, first: Floats, row_variances: Floats) -> Estimate:
    """From figures of shape (n_streams, n_runs, 2); each stream counts alike."""
    auc, precision = (
        paired(figures[..., i], first[..., i], row_variances[:, i].tolist())
        for i in (0, 1)
    )
    return Estimate(*auc, *precision)


def paired(
    figure: Floats, first: Floats, row_variances: Sequence[float] = ()
) -> tuple[float, float, Interval | None]:
    """The mean of one figure, its difference from the first's, and an interval."""
    differences = (figure - first).mean(axis=0)
    mean, n_runs, interval = float(differences.mean()), len(differences), None
    if n_runs > 1:
        variance = (
            differences.var(ddof=1) / n_runs + sum(row_variances) / len(first) ** 2
        )
        reach = float(stdtrit(n_runs - 1, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)
        interval = mean - reach, mean + reach
    return float(figure.mean()), mean, interval


def find_influences(positive: Flags, scores: Floats) -> Floats:
    """What each row adds to AUC and to average precision, against its class's mean.

    The figures' variance over samples of rows follows from these (DeLong, 1988).
    """
    levels, places = np.unique(-scores, return_inverse=True)
    hits, others = (
        np.bincount(places, side, len(levels)) for side in (positive, ~positive)
    )
    true, false = hits.cumsum(), others.cumsum()
    n_positive, n_negative, flagged = true[-1], false[-1], true + false

    def from_below(changes: Floats) -> Floats:
        """A row changes the precision at every positive that scores no higher."""
        return np.cumsum((hits * changes / flagged**2)[::-1])[::-1]

    of_positives = (
        1 - (false - others / 2) / n_negative,
        true / flagged + from_below(false),
    )
    of_negatives = (
        (true - hits / 2) / n_positive,
        -from_below(true) * n_negative / n_positive,
    )
    influences = np.empty((len(scores), 2))
    for members, by_level in [(positive, of_positives), (~positive, of_negatives)]:
        own = np.column_stack(by_level)[places[members]]
        influences[members] = own - own.mean(axis=0)
    return influences


class RowLuck:
    """The variance that more runs cannot remove, since they reuse one set of rows.

    It is DeLong's, of the difference between two figures. A row's influence is
    averaged over the odd and over the even runs, and the product of the two stands for
    its square, which leaves out the noise of the runs themselves.
    """

    def __init__(self, positive: Flags, n_candidates: int) -> None:
        self._positive = positive
        self._sums = np.zeros((2, n_candidates, len(positive), 2), np.float32)
        self._counts = np.zeros((2, len(positive)), np.int32)

    def add(
        self, run: int, candidate: int, rows: NDArray[np.intp], influences: Floats
    ) -> None:
        self._sums[run % 2, candidate, rows] += influences
        if candidate == 0:  # all get the same rows
            self._counts[run % 2, rows] += 1

    def variance(self, candidate: int) -> Floats:
        sums, variance = self._sums[:, candidate] - self._sums[:, 0], np.zeros(2)
        for members in (self._positive, ~self._positive):
            shared = members & self._counts.all(axis=0)
            if shared.any():
                even, odd = sums[:, shared] / self._counts[:, shared, None]
                variance += np.mean(even * odd, axis=0) / members.sum()
        return np.maximum(variance, 0.0)
