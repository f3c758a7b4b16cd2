"""The threshold as its callers see it: by rows or batches, with labels now or late."""

import math
from numbers import Real
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._labels import check_scores, find_positives
from koil.alerts._blocks import is_above, make_key, make_keys
from koil.alerts._steering import Steering

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_STATE_VERSION = 1
_MIN_RATE = 1e-12
_WHOLE = int, np.integer, np.bool_


class LateLabels(Protocol):
    @property
    def rows(self) -> Integers: ...
    @property
    def n_scored(self) -> Integers: ...
    @property
    def y(self) -> ArrayLike: ...


class AlertThreshold:
    """A threshold that follows a stream of scores to hold a chosen rate of alerts.

    It is a quantile of recent scores, steered by how many alerts it has raised too
    many or too few. It uses only the order of the scores, holds under 100 kB at
    rates up to 1%, and decides the same however the rows are split into batches.
    Where the threshold falls on a tie, an evenly spread share of the tied rows
    alerts. Nothing alerts until 1 / rate rows have been counted.

    Parameters
    ----------
    false_positive_rate : float, optional
        The share of negative rows that should alert. Following it takes labels.
    alert_rate : float, optional
        The share of all rows that should alert. Give this or the above.
    positive : str, int, float or bool, optional
        The positive label. Not needed for booleans, 0 and 1, or -1 and 1.
    """

    def __init__(
        self,
        *,
        false_positive_rate: float | None = None,
        alert_rate: float | None = None,
        positive: Any = None,
    ) -> None:
        if (false_positive_rate is None) == (alert_rate is None):
            raise ValueError("Give one of false_positive_rate and alert_rate.")
        self.false_positive_rate = _check_rate(
            false_positive_rate, "false_positive_rate"
        )
        self.alert_rate = _check_rate(alert_rate, "alert_rate")
        self.positive = np.asarray(positive).item()
        self._steering = Steering(self.false_positive_rate or self.alert_rate or 0.0)
        self._n_rows = 0  # decided
        self._n_waiting = 0  # for their labels

    @property
    def n_counted(self) -> int:
        """The rows that the rate is a share of: the labelled negatives, or all rows."""
        return self._steering.n_counted

    @property
    def n_alerts(self) -> int:
        """How many of the counted rows alerted."""
        return self._steering.n_alerts

    @property
    def threshold(self) -> float:
        """The score that the chosen share of recent rows exceeded; at first, inf."""
        return self._steering.plain.real

    def exceeds(self, scores: ArrayLike) -> Any:
        """Whether each score is above `threshold`; a tie is not. Changes nothing."""
        if isinstance(scores, float):
            return _check_score(scores) > self.threshold
        above = check_scores(scores) > self.threshold
        return above if np.ndim(scores) else bool(above[0])

    def update(self, scores: ArrayLike, y: ArrayLike | None = None) -> Any:
        """Decide which rows alert, each from the rows before it, and follow them.

        Parameters
        ----------
        scores : float or array-like of shape (n_rows,)
            Finite numbers, higher for rows more likely to be positive.
        y : label or array-like of shape (n_rows,), optional
            The labels, which only `false_positive_rate` uses. Without them it
            compares the scores with `threshold` and does not move.

        Returns
        -------
        bool or ndarray of shape (n_rows,)
            True for each row that alerts.
        """
        values = check_scores(scores)
        if self.alert_rate is not None:
            alerts = self._follow_at_once(values, np.ones(len(values), bool))
        elif y is not None:
            is_positive = find_positives(y, self.positive, len(values))
            alerts = self._follow_at_once(values, ~is_positive)
        else:
            alerts = make_keys(values, self._n_rows) > self._steering.plain
            self._n_rows += len(values)
        return alerts if np.ndim(scores) else bool(alerts[0])

    def decide(self, score: float) -> bool:
        """Decide whether one row alerts; give its label to `count` when that comes."""
        key = make_key(_check_score(score), self._n_rows)
        alerts = is_above(key, self._steering.steered)
        self._n_rows += 1
        if self.alert_rate is None:
            self._n_waiting += 1
        else:
            self._steering.count_one(key, alerts, 0)
        return alerts

    def count(self, score: float, alerted: bool, y: Any) -> None:
        """Follow the label of a row, with the score and the decision that it had.

        Labels may come in any order, or never. `alert_rate` needs none.
        """
        if self.alert_rate is not None:
            return
        key = make_key(_check_score(score), self._n_rows - self._n_waiting)
        is_positive, alerted = self._is_positive(y), bool(alerted)
        self._n_waiting -= 1
        if not is_positive:
            self._steering.count_one(key, alerted, self._n_waiting)

    def run(
        self,
        scores: ArrayLike,
        labels: LateLabels,
        earlier_scores: ArrayLike = (),
        earlier_alerts: ArrayLike = (),
    ) -> Flags:
        """`decide` each score, with calls of `count` between them, at a batch's speed.

        Parameters
        ----------
        scores : array-like of shape (n_rows,)
        labels : object with the arrays `rows`, `n_scored` and `y`
            `y[i]` comes after `n_scored[i]` of the scores. It is the label of row
            `rows[i]`, counting through the earlier rows and then these.
        earlier_scores, earlier_alerts : array-like of shape (n_earlier,)
            Rows that were decided before this call.
        """
        values, earlier = check_scores(scores), check_scores(earlier_scores)
        if self.alert_rate is not None:
            return self.update(values)
        rows, n_scored = np.asarray(labels.rows), np.asarray(labels.n_scored)
        counts = ~find_positives(labels.y, self.positive, len(rows))
        decisions = np.asarray(earlier_alerts, dtype=bool)
        if decisions.shape != earlier.shape:
            raise ValueError("Each earlier score needs its decision.")
        if (np.diff(n_scored, prepend=0, append=len(values)) < 0).any() or not (
            (rows >= 0) & (rows < len(earlier) + n_scored)
        ).all():
            raise ValueError(
                "Labels must be in order, each after the score of its row."
            )
        return self._follow(
            np.concatenate([earlier, values]), decisions, rows, n_scored, counts
        )

    def _follow_at_once(self, scores: Floats, counts: Flags) -> Flags:
        rows = np.arange(len(scores))
        return self._follow(scores, np.empty(0, dtype=bool), rows, rows + 1, counts)

    def _follow(
        self,
        scores: Floats,
        earlier_alerts: Flags,
        rows: Integers,
        n_scored: Integers,
        counts: Flags,
    ) -> Flags:
        """Decide the scores after the earlier ones; count the labels that `counts`."""
        steering, n_earlier = self._steering, len(earlier_alerts)
        keys = make_keys(scores[n_earlier:], self._n_rows)
        alerts = np.concatenate([earlier_alerts, np.empty(len(keys), dtype=bool)])
        new_alerts = alerts[n_earlier:]
        labels = np.flatnonzero(counts)
        # A label takes the tie-breaker that its row had, if labels come in order.
        counted = make_keys(scores[rows], self._n_rows - self._n_waiting)[labels]
        n_decided = start = 0
        while start < len(labels):
            stop = start + steering.n_to_next_move(counted[start:])
            last = int(labels[stop - 1])
            span = slice(n_decided, int(n_scored[last]))
            new_alerts[span], n_decided = keys[span] > steering.steered, span.stop
            n_alerted = int(np.count_nonzero(alerts[rows[labels[start:stop]]]))
            n_waiting = self._n_waiting + n_decided - (last + 1)
            steering.count(counted[start:stop], n_alerted, n_waiting)
            start = stop
        new_alerts[n_decided:] = keys[n_decided:] > steering.steered
        self._n_rows += len(keys)
        self._n_waiting += len(keys) - len(rows)
        return new_alerts

    def _is_positive(self, y: Any) -> bool:
        if isinstance(y, _WHOLE) and self.positive is None and -1 <= y <= 1:
            return bool(y == 1)
        return bool(find_positives(y, self.positive, 1)[0])

    def to_dict(self) -> dict[str, Any]:
        """Return the whole state as JSON-ready values, to be saved with a model."""
        return {
            "version": _STATE_VERSION,
            "false_positive_rate": self.false_positive_rate,
            "alert_rate": self.alert_rate,
            "positive": self.positive,
            "n_rows": self._n_rows,
            "n_waiting": self._n_waiting,
        } | self._steering.get_state()

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """Return a threshold that goes on exactly where `to_dict` left off."""
        try:
            if state["version"] != _STATE_VERSION:
                raise ValueError(f"its version, {state['version']!r}, is unknown")
            self = cls(
                false_positive_rate=state["false_positive_rate"],
                alert_rate=state["alert_rate"],
                positive=state["positive"],
            )
            self._n_rows = int(state["n_rows"])
            self._n_waiting = int(state.get("n_waiting", 0))
            self._steering.set_state(state)
            n_labels = self._n_rows - self._n_waiting
            if not (0 <= self._n_rows < 2**62 and self.n_counted <= n_labels < 2**62):
                raise ValueError("its counts contradict each other")
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"Cannot read this alert state: {error!r}") from error
        return self

    def __repr__(self) -> str:
        name = "alert_rate" if self.alert_rate else "false_positive_rate"
        rate = self._steering.rate
        return f"<AlertThreshold: {name}={rate}, now at {self.threshold:.6g}>"


def _check_score(score: float) -> float:
    if not math.isfinite(score):
        raise ValueError(f"The score is {score}: not finite.")
    return float(score)


def _check_rate(rate: float | None, name: str) -> float | None:
    if rate is None:
        return None
    if not isinstance(rate, Real) or not _MIN_RATE <= float(rate) < 1:
        raise ValueError(
            f"{name} must be between {_MIN_RATE} and 1 (0.01 is 1%), got {rate!r}."
        )
    return float(rate)
