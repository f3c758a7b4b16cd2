"""How sure a paired difference in AUC is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean AUC, and its paired difference from that of the first candidate.

    Attributes
    ----------
    auc, difference : float
    interval : (float, float) or None
        Holds the true difference with 95% confidence. None after a single run.
    """

    auc: float
    difference: float
    interval: tuple[float, float] | None

    @property
    def verdict(self) -> str:
        """The word "better" or "worse" if the interval leaves out 0; else "unclear"."""
        low, high = self.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "unclear"


def estimate(auc: Floats, first: Floats, row_variances: Sequence[float]) -> Estimate:
    """From AUCs of shape (n_streams, n_runs); each stream counts alike."""
    differences = (auc - first).mean(axis=0)
    mean, n_runs, interval = float(differences.mean()), len(differences), None
    if n_runs > 1:
        variance = differences.var(ddof=1) / n_runs + sum(row_variances) / len(auc) ** 2
        reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, n_runs - 1)) * math.sqrt(
            variance
        )
        interval = mean - reach, mean + reach
    return Estimate(float(auc.mean()), mean, interval)


class RowLuck:
    """The variance that more runs cannot remove, since they reuse one set of rows.

    It is DeLong's, of the difference between two AUCs. A row's influence is averaged
    over the odd and over the even runs, and the product of the two stands for its
    square, which leaves out the noise of the runs themselves.
    """

    def __init__(self, positive: NDArray[np.bool_], n_candidates: int) -> None:
        self._positive = positive
        self._sums = np.zeros((2, n_candidates, len(positive)), np.float32)
        self._counts = np.zeros((2, len(positive)), np.int32)

    def add(
        self, run: int, candidate: int, rows: NDArray[np.intp], influences: Floats
    ) -> None:
        self._sums[run % 2, candidate, rows] += influences
        if candidate == 0:  # all get the same rows
            self._counts[run % 2, rows] += 1

    def variance(self, candidate: int) -> float:
        sums, variance = self._sums[:, candidate] - self._sums[:, 0], 0.0
        for members in (self._positive, ~self._positive):
            shared = members & self._counts.all(axis=0)
            if shared.any():
                even, odd = sums[:, shared] / self._counts[:, shared]
                variance += float(np.mean(even * odd) / members.sum())
        return max(variance, 0.0)
