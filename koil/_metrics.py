"""How well scores rank a rare class: all at once, along a stream, and by a control.

`koil train` starts with this module, so it needs neither scikit-learn nor SciPy.
"""

import math
import warnings
from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._core.control import CONTROL_RATE, running_average
from koil._labels import check_scores, find_positives
from koil._parameters import check_integer, check_real

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_MAX_HISTORY = 200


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
    positive: object = 1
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
            from sklearn.exceptions import UndefinedMetricWarning

            message = self._why_undefined(metric)
            warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
        return not self.is_defined

    def _require_both_classes(self, curve: str) -> None:
        if not self.is_defined:
            raise ValueError(self._why_undefined(curve))


def rank(y: ArrayLike, scores: ArrayLike, *, positive: object = None) -> Ranking:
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
    return _rank_rows(values, find_positives(y, positive, len(values)), positive)


def _rank_rows(scores: Floats, is_positive: Flags, positive: object) -> Ranking:
    positives, negatives = scores[is_positive], scores[~is_positive]
    return _rank_groups([(positives, 1)], [(negatives, 1)], positive)


def _rank_groups(
    positives: list[tuple[Floats, int]],
    negatives: list[tuple[Floats, int]],
    positive: object,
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


class Evaluator:
    """Collect labelled scores, and rank them overall and over a sliding window.

    The results do not depend on how the rows are split into batches.

    Parameters
    ----------
    window : int, optional
        Also keep the last `window` rows (9 bytes each), for `recent` and
        `auc_over_time`. These are always exact.
    exact_up_to : int, optional
        Bound the memory of `overall`, which otherwise takes 8 bytes a row. A class
        with n rows, where n exceeds k = `exact_up_to`, is thinned to at most
        k (log2(n / k) + 2) scores and adds at most (log2(n / k) + 2) / k to the
        error of the AUC. `Ranking.auc_error` has the bound for the stream at hand.
    positive : object, optional
        The positive label. Not needed for booleans, 0 and 1, or -1 and 1.

    Attributes
    ----------
    n_rows : int
        The number of rows so far.
    """

    def __init__(
        self,
        *,
        window: int | None = None,
        exact_up_to: int | None = None,
        positive: object = None,
    ) -> None:
        if window is not None:
            check_integer("window", window, at_least=2)
        if exact_up_to is not None:
            check_integer("exact_up_to", exact_up_to, at_least=100)
        self.positive = positive
        self.n_rows = 0
        self._positives = _ScoreSketch(exact_up_to)
        self._negatives = _ScoreSketch(exact_up_to)
        self._window = None if window is None else _Window(window)

    def update(self, y: ArrayLike, scores: ArrayLike) -> None:
        """Add one row or a batch. A batch that is refused changes nothing.

        Parameters
        ----------
        y : label or array-like of shape (n_rows,)
            The labels.
        scores : float or array-like of shape (n_rows,)
            Finite numbers, higher for rows more likely to be positive.
        """
        values = check_scores(scores)
        is_positive = find_positives(y, self.positive, len(values))
        self.n_rows += len(values)
        self._positives.add(values[is_positive])
        self._negatives.add(values[~is_positive])
        if self._window is not None:
            self._window.add(is_positive, values)

    def overall(self) -> Ranking:
        """Return the ranking of all rows so far."""
        error = self._positives.rank_error() + self._negatives.rank_error()
        return _rank_groups(
            self._positives.groups(), self._negatives.groups(), self.positive, error
        )

    def recent(self) -> Ranking:
        """Return the ranking of the last `window` rows."""
        return self._require_window().ranking(self.positive)

    def auc_over_time(self) -> tuple[NDArray[np.int64], Floats]:
        """Return the window's AUC at up to 200 even steps along the stream, and now.

        Returns
        -------
        rows : ndarray
            The number of rows seen at each step.
        auc : ndarray
            The AUC of the window that ended there; NaN if it held one class.
        """
        window = self._require_window()
        rows = window.stride * np.arange(1, len(window.history) + 1)
        if self.n_rows % window.stride == 0:
            return rows, np.array(window.history)
        return np.append(rows, self.n_rows), np.append(window.history, window.auc())

    def _require_window(self) -> "_Window":
        if self._window is None:
            raise ValueError("This evaluator keeps no window. Create it with window=.")
        return self._window


class _Window:
    """A ring of the last rows, whose AUC is noted every `stride` rows."""

    def __init__(self, size: int) -> None:
        self.stride = max(size // 10, 1)
        self.history: list[float] = []
        self._size = size
        self._n_rows = 0
        self._scores = np.empty(size)
        self._is_positive = np.empty(size, dtype=bool)

    def add(self, is_positive: Flags, scores: Floats) -> None:
        while len(scores):
            slot = self._n_rows % self._size
            until_note = self.stride - self._n_rows % self.stride
            n = min(len(scores), self._size - slot, until_note)
            self._scores[slot : slot + n] = scores[:n]
            self._is_positive[slot : slot + n] = is_positive[:n]
            self._n_rows += n
            if n == until_note:
                self._note_auc()
            is_positive, scores = is_positive[n:], scores[n:]

    def ranking(self, positive: object) -> Ranking:
        return _rank_rows(*self._filled(), positive)

    def auc(self) -> float:
        """The AUC of `ranking`, without the curves that take most of its time."""
        scores, is_positive = self._filled()
        positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
        n_pairs = len(positives) * len(negatives)
        below = negatives.searchsorted(positives, "left").sum()
        not_above = negatives.searchsorted(positives, "right").sum()
        return float(below + not_above) / (2 * n_pairs) if n_pairs else math.nan

    def _filled(self) -> tuple[Floats, Flags]:
        return self._scores[: self._n_rows], self._is_positive[: self._n_rows]

    def _note_auc(self) -> None:
        self.history.append(self.auc())
        if len(self.history) == _MAX_HISTORY:
            self.history = self.history[1::2]
            self.stride *= 2


class _ScoreSketch:
    """Levels of at most `capacity` scores; one on level h stands for 2**h rows.

    A full level sorts itself and replaces each pair of neighbours in its lower half
    by one of the two, which moves up a level. Only order is used, so the scale of
    the scores is of no account. The upper half is spared because the highest scores
    decide precision. With no `capacity`, every score stays on level 0.
    """

    def __init__(self, capacity: int | None) -> None:
        self.capacity = capacity
        self._levels: list[array[float]] = [array("d")]
        self._times_thinned = [0]

    def add(self, scores: Floats, height: int = 0) -> None:
        if height == len(self._levels):
            self._levels.append(array("d"))
            self._times_thinned.append(0)
        # A level is thinned when exactly full, so that chunking changes nothing.
        while len(scores):
            level = self._levels[height]
            if len(level) == self.capacity:
                self._thin(height)
                continue
            room = len(scores) if self.capacity is None else self.capacity - len(level)
            level.frombytes(scores[:room].tobytes())
            scores = scores[room:]

    def groups(self) -> list[tuple[Floats, int]]:
        """Return each level's scores, and the number of rows that one stands for."""
        return [(np.array(level), 2**h) for h, level in enumerate(self._levels)]

    def rank_error(self) -> float:
        """Bound the error in the share of rows that are above any threshold.

        A threshold splits at most one pair of a thinning, so the count is off by at
        most one score of that level. Keeping the lower and the upper score of the
        pairs in turn makes half of these errors fall each way.
        """
        rows = sum(len(level) << h for h, level in enumerate(self._levels))
        error = sum((n + 1) // 2 << h for h, n in enumerate(self._times_thinned))
        return error / max(rows, 1)

    def _thin(self, height: int) -> None:
        scores = np.sort(self._levels[height])
        n_paired = len(scores) // 4 * 2
        turn = self._times_thinned[height] % 2
        self._times_thinned[height] += 1
        self._levels[height] = array("d", scores[n_paired:].tobytes())
        self.add(scores[turn:n_paired:2], height + 1)


def label_average(
    y: ArrayLike, *, rate: float = CONTROL_RATE, positive: object = None
) -> Floats:
    """Score each row by a moving average of the labels before it.

    Where positives come in bursts, this earns a high AUC without any feature. A
    learner that is tested in order has shown skill only as far as it does better.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels, in the order of the stream.
    rate : float, default=0.01
        The weight of the newest label in the average, which starts at 0.
    positive : object, optional
        The positive label. Not needed for booleans, 0 and 1, or -1 and 1.

    Returns
    -------
    ndarray of shape (n_rows,)
        Scores, to be given to `rank`.
    """
    check_real("rate", rate, at_most=1)
    return running_average(find_positives(y, positive), 0.0, rate)[:-1]
