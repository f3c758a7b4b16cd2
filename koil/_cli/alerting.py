"""Alerts during a learning pass, and the threshold that is saved after it."""

import argparse
import copy
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil.alerts import AlertThreshold

# Rows are kept for as many alerts as this, which places a threshold within about 7%.
_ALERTS_WANTED = 200
_ALERTS_NEEDED = 20
_MAX_BYTES = 64 * 2**20


class Alerting:
    """Follows the scores of a changing model, and keeps its latest rows.

    Those scores came from many earlier states of the model. Once it is saved and
    stands still, its own scores of the latest rows place the threshold far better.
    """

    def __init__(self, threshold: AlertThreshold) -> None:
        self.threshold = threshold
        self.false_alerts = self.true_alerts = 0
        self._rate = threshold.false_positive_rate or threshold.alert_rate or 0.0
        self._rows_wanted = round(_ALERTS_WANTED / self._rate)
        self._latest: deque[Any] = deque()
        self._n_latest = self._n_bytes = 0

    def update(self, X: Any, y: NDArray[np.int8], scores: NDArray[np.float64]) -> None:
        alerted = y[self.threshold.update(scores, y)]
        self.true_alerts += int(alerted.sum())
        self.false_alerts += len(alerted) - int(alerted.sum())
        self._keep(X if self.threshold.alert_rate else X[y == 0])

    def threshold_for(self, model: Any) -> AlertThreshold:
        """Return a threshold that suits `model` as it is now."""
        if not self._n_latest:
            return self.threshold
        scores = np.concatenate(
            [model.decision_function(X) for X in self._latest if X.shape[0]]
        )[-self._rows_wanted :]
        if len(scores) >= min(_ALERTS_NEEDED / self._rate, self.threshold.n_counted):
            placed = AlertThreshold(
                false_positive_rate=self.threshold.false_positive_rate,
                alert_rate=self.threshold.alert_rate,
            )
        else:
            placed = copy.deepcopy(self.threshold)
        # Shuffled, so that the threshold answers to all of them and not the last few.
        scores = np.random.default_rng(0).permutation(scores)
        placed.update(scores, np.zeros(len(scores), dtype=bool))
        return placed

    def _keep(self, X: Any) -> None:
        self._latest.append(X)
        self._n_latest += X.shape[0]
        self._n_bytes += _size(X)
        while len(self._latest) > 1 and (
            self._n_latest - self._latest[0].shape[0] >= self._rows_wanted
            or self._n_bytes > _MAX_BYTES
        ):
            oldest = self._latest.popleft()
            self._n_latest -= oldest.shape[0]
            self._n_bytes -= _size(oldest)


def choose_threshold(
    args: argparse.Namespace, saved: AlertThreshold | None
) -> AlertThreshold | None:
    """Return the saved threshold, unless the options ask for another rate."""
    rates = {
        name: getattr(args, name, None)
        for name in ("false_positive_rate", "alert_rate")
    }
    unchanged = saved and all(getattr(saved, k) == rate for k, rate in rates.items())
    return saved if unchanged or not any(rates.values()) else AlertThreshold(**rates)


def _size(X: Any) -> int:
    overhead = 200  # It counts when a pipe brings one row at a time.
    return overhead + (2 * X.data.nbytes if sparse.issparse(X) else X.nbytes)
