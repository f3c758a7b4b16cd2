"""Metrics of a stream that is seen one batch at a time."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from koil._labels import check_scores, find_positives
from koil.evaluation._ranking import Floats, Ranking, rank_groups, rank_rows
from koil.evaluation._sketch import ScoreSketch

_MAX_HISTORY = 200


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
        positive: Any = None,
    ) -> None:
        if window is not None:
            check_scalar(window, "window", Integral, min_val=2)
        if exact_up_to is not None:
            check_scalar(exact_up_to, "exact_up_to", Integral, min_val=100)
        self.positive = positive
        self.n_rows = 0
        self._positives = ScoreSketch(exact_up_to)
        self._negatives = ScoreSketch(exact_up_to)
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
        self._add(find_positives(y, self.positive, len(values)), values)

    def overall(self) -> Ranking:
        """Return the ranking of all rows so far."""
        error = self._positives.rank_error() + self._negatives.rank_error()
        return rank_groups(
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

    def _add(self, is_positive: NDArray[np.bool_], scores: Floats) -> None:
        self.n_rows += len(scores)
        self._positives.add(scores[is_positive])
        self._negatives.add(scores[~is_positive])
        if self._window is not None:
            self._window.add(is_positive, scores)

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

    def add(self, is_positive: NDArray[np.bool_], scores: Floats) -> None:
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

    def ranking(self, positive: Any) -> Ranking:
        return rank_rows(*self._filled(), positive)

    def auc(self) -> float:
        """The AUC of `ranking`, without the curves that take most of its time."""
        scores, is_positive = self._filled()
        positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
        n_pairs = len(positives) * len(negatives)
        below = negatives.searchsorted(positives, "left").sum()
        not_above = negatives.searchsorted(positives, "right").sum()
        return float(below + not_above) / (2 * n_pairs) if n_pairs else math.nan

    def _filled(self) -> tuple[Floats, NDArray[np.bool_]]:
        return self._scores[: self._n_rows], self._is_positive[: self._n_rows]

    def _note_auc(self) -> None:
        self.history.append(self.auc())
        if len(self.history) == _MAX_HISTORY:
            self.history = self.history[1::2]
            self.stride *= 2
