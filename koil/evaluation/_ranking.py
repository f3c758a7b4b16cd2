"""Metrics from the number of positives and negatives at each distinct score."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import UndefinedMetricWarning

from koil._labels import check_scores, find_positives

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """How a set of scores orders two classes; from `rank` or an `Evaluator`.

    While a class has no rows, every metric is NaN and comes with an
    ``UndefinedMetricWarning``.

    Attributes
    ----------
    thresholds : ndarray
        The distinct scores, highest first.
    true_positives, false_positives : ndarray
        How many positives, and how many negatives, score at least each threshold.
    positive : object
        The label that counts as positive.
    auc_error : float
        The most that `auc`, or either rate on the ROC curve, can differ from its
        exact value. It is 0 unless an `Evaluator` has thinned its scores.
    """

    thresholds: Floats
    true_positives: Floats
    false_positives: Floats
    positive: Any = 1
    auc_error: float = 0.0

    @property
    def n_positives(self) -> int:
        """The number of positive rows."""
        return int(self.true_positives[-1]) if len(self.thresholds) else 0

    @property
    def n_negatives(self) -> int:
        """The number of negative rows."""
        return int(self.false_positives[-1]) if len(self.thresholds) else 0

    @property
    def is_defined(self) -> bool:
        """Whether both classes have rows, as every metric requires."""
        return self.n_positives > 0 and self.n_negatives > 0

    @property
    def auc(self) -> float:
        """The chance that a positive outscores a negative; a tie counts as half."""
        if self._warn_if_undefined("AUC"):
            return math.nan
        tied = np.diff(self.true_positives, prepend=0)
        negatives = np.diff(self.false_positives, prepend=0)
        pairs_in_order = np.sum(negatives * (self.true_positives - tied / 2))
        return float(pairs_in_order) / (self.n_positives * self.n_negatives)

    @property
    def average_precision(self) -> float:
        """The mean, over the positives, of the precision at each one's score."""
        if self._warn_if_undefined("Average precision"):
            return math.nan
        recall, precision = self.precision_recall_curve()
        return float(np.sum(np.diff(recall, prepend=0) * precision))

    def recall_at(self, false_positive_rate: float) -> float:
        """Return the best recall of any threshold within `false_positive_rate`.

        Rows with equal scores stay together: nothing is interpolated.
        """
        if not 0 <= false_positive_rate <= 1:
            raise ValueError(
                f"false_positive_rate must be from 0 to 1, got {false_positive_rate}."
            )
        if self._warn_if_undefined("Recall"):
            return math.nan
        rates, recall = self.roc_curve()
        return float(recall[np.searchsorted(rates, false_positive_rate, "right") - 1])

    def roc_curve(self) -> tuple[Floats, Floats]:
        """Return false-positive rate and recall: (0, 0), then at each threshold."""
        self._require_both_classes("The ROC curve")
        return (
            np.append(0.0, self.false_positives / self.n_negatives),
            np.append(0.0, self.true_positives / self.n_positives),
        )

    def precision_recall_curve(self) -> tuple[Floats, Floats]:
        """Return recall and precision at each threshold."""
        self._require_both_classes("The precision-recall curve")
        flagged = self.true_positives + self.false_positives
        return self.true_positives / self.n_positives, self.true_positives / flagged

    def __repr__(self) -> str:
        auc = f"{self.auc:.4f}" if self.is_defined else "undefined"
        return (
            f"<Ranking: AUC {auc}; {self.n_positives:,} positives "
            f"(label {self.positive!r}), {self.n_negatives:,} negatives>"
        )

    def _why_undefined(self, what: str) -> str:
        return (
            f"{what} is undefined: it needs both classes, and there are "
            f"{self.n_positives} positives and {self.n_negatives} negatives."
        )

    def _warn_if_undefined(self, metric: str) -> bool:
        if not self.is_defined:
            message = self._why_undefined(metric)
            warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
        return not self.is_defined

    def _require_both_classes(self, curve: str) -> None:
        if not self.is_defined:
            raise ValueError(self._why_undefined(curve))


def rank(y: ArrayLike, scores: ArrayLike, *, positive: Any = None) -> Ranking:
    """Measure exactly how `scores` rank the labels `y`.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels.
    scores : array-like of shape (n_rows,)
        Finite numbers on any scale, higher for rows more likely to be positive.
    positive : object, optional
        The positive label. Not needed for booleans, 0 and 1, or -1 and 1.

    Returns
    -------
    Ranking
        AUC, average precision, recall at a false-positive rate, and the curves.
    """
    values = check_scores(scores)
    return rank_rows(values, find_positives(y, positive, len(values)), positive)


def rank_rows(scores: Floats, is_positive: NDArray[np.bool_], positive: Any) -> Ranking:
    """Rank scores that are already checked."""
    positives, negatives = scores[is_positive], scores[~is_positive]
    return rank_groups([(positives, 1)], [(negatives, 1)], positive)


def rank_groups(
    positives: list[tuple[Floats, int]],
    negatives: list[tuple[Floats, int]],
    positive: Any,
    auc_error: float = 0.0,
) -> Ranking:
    """Rank groups of (scores, how many rows each of those scores stands for)."""
    ascending = np.unique(np.concatenate([s for s, _ in positives + negatives]))

    def count_at_or_above(groups: list[tuple[Floats, int]]) -> Floats:
        counts = np.zeros(len(ascending))
        for scores, weight in groups:
            values, repeats = np.unique(scores, return_counts=True)
            counts[np.searchsorted(ascending, values)] += weight * repeats
        return np.cumsum(counts[::-1])

    return Ranking(
        ascending[::-1],
        count_at_or_above(positives),
        count_at_or_above(negatives),
        1 if positive is None else positive,
        auc_error,
    )
