"""The threshold as its callers see it: by rows or batches, with labels now or late."""

import math
from numbers import Real
from typing import Protocol, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._core.state import State
from koil._labels import check_scores, find_positives
from koil.alerts._steering import Steering

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_STATE_VERSION = 1
_MIN_RATE = 1e-12
_WHOLE = int, np.integer, np.bool_
_UNKNOWN_AGE = -1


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
    many or too few. Any batching gives the same alerts, and nothing alerts until
    1 / rate rows have been counted.

    Parameters
    ----------
    false_positive_rate : float, optional
        The share of negative rows that should alert.
    alert_rate : float, optional
        The share of all rows that should alert. Give this or the above.
    positive : str, int, float or bool, optional
        The positive label. Not needed for booleans, 0 and 1, or -1 and 1.
    probit : bool, default=False
        Whether a row is positive with the normal CDF of its score, as for a
        `Detector`. Rows then count before their labels come. If False, they do so
        only while the labels show the scores to be probits, probabilities or log-odds.
    """

    def __init__(
        self,
        *,
        false_positive_rate: float | None = None,
        alert_rate: float | None = None,
        positive: object = None,
        probit: bool = False,
    ) -> None:
        if (false_positive_rate is None) == (alert_rate is None):
            raise ValueError("Give one of false_positive_rate and alert_rate.")
        self.false_positive_rate = _check_rate(
            false_positive_rate, "false_positive_rate"
        )
        self.alert_rate = _check_rate(alert_rate, "alert_rate")
        self.positive = np.asarray(positive).item()
        rate = self.false_positive_rate or self.alert_rate or 0.0
        self.steering = Steering(rate, alert_rate is None, probit)

    @property
    def probit(self) -> bool:
        return self.steering.probit

    @probit.setter
    def probit(self, value: bool) -> None:
        self.steering.probit = value

    @property
    def n_counted(self) -> int:
        """The rows that the rate is a share of: the labelled negatives, or all rows."""
        return self.steering.n_counted

    @property
    def n_alerts(self) -> int:
        """How many of the counted rows alerted."""
        return self.steering.n_alerts

    @property
    def threshold(self) -> float:
        """The score that the chosen share of recent rows exceeded; at first, inf."""
        return self.steering.threshold

    @overload
    def exceeds(self, scores: float) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def exceeds(self, scores: ArrayLike) -> Flags: ...
    def exceeds(self, scores: ArrayLike) -> bool | Flags:
        """Whether each score is above `threshold`; a tie is not. Changes nothing."""
        if isinstance(scores, float) and math.isfinite(scores):
            return float(scores) > self.steering.threshold
        above = check_scores(scores) > self.threshold
        return above if np.ndim(scores) else bool(above[0])

    @overload
    def update(self, scores: float, y: ArrayLike | None = None) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def update(self, scores: ArrayLike, y: ArrayLike | None = None) -> Flags: ...
    def update(self, scores: ArrayLike, y: ArrayLike | None = None) -> bool | Flags:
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
        values = np.ascontiguousarray(check_scores(scores))
        alerts = np.empty(len(values), dtype=bool)
        if self.alert_rate is None and y is None:
            self.steering.compare(values, alerts.view(np.uint8))
        else:
            rows = np.arange(0 if self.alert_rate else len(values))
            sides = np.zeros(len(rows), dtype=bool)
            if self.alert_rate is None and y is not None:
                sides = find_positives(y, self.positive, len(values))
            self._follow(values, alerts, 0, rows, rows + 1, sides, 0 * rows, rows < 0)
        return alerts if np.ndim(scores) else bool(alerts[0])

    def decide(self, score: float) -> bool:
        """Decide whether one row alerts; give its label to `count` when that comes."""
        return self.steering.decide(score)

    def count(
        self,
        score: float,
        alerted: bool,
        y: object,
        age: int | None = None,
        weight: float = 1.0,
    ) -> None:
        """Follow the label of a row, with the score and the decision that it had.

        Labels may come in any order, or never. `age`, the number of rows decided
        since, helps if they are out of order. A negative `weight` takes a label back.
        """
        if self.alert_rate is None:
            age = _UNKNOWN_AGE if age is None else age
            self.steering.count(score, alerted, self._is_positive(y), age, weight < 0)

    def run(
        self,
        scores: ArrayLike,
        labels: LateLabels,
        earlier_scores: ArrayLike = (),
        earlier_alerts: ArrayLike = (),
        earlier_ages: ArrayLike | None = None,
    ) -> Flags:
        """`decide` each score, with calls of `count` between them, at a batch's speed.

        Parameters
        ----------
        scores : array-like of shape (n_rows,)
        labels : object with the arrays `rows`, `n_scored`, `y` and maybe `weights`
            `y[i]` comes after `n_scored[i]` of the scores. It is the label of row
            `rows[i]`, counting through the earlier rows and then these.
        earlier_scores, earlier_alerts, earlier_ages : array-like of shape (n_earlier,)
            Rows that were decided before this call. With None, no label has an age.
        """
        values, earlier = check_scores(scores), check_scores(earlier_scores)
        if self.alert_rate is not None:
            return self.update(values)
        rows = np.asarray(labels.rows, dtype=np.int64)
        n_scored = np.asarray(labels.n_scored, dtype=np.int64)
        sides = find_positives(labels.y, self.positive, len(rows))
        undo = np.broadcast_to(np.less(getattr(labels, "weights", 1), 0), len(rows))
        decisions = np.asarray(earlier_alerts, dtype=bool)
        if decisions.shape != earlier.shape:
            raise ValueError("Each earlier score needs its decision.")
        if n_scored.shape != rows.shape or not (
            (np.diff(n_scored, prepend=0, append=len(values)) >= 0).all()
            and ((rows >= 0) & (rows < len(earlier) + n_scored)).all()
        ):
            raise ValueError(
                "Labels must be in order, each after the score of its row."
            )
        ages = np.full(len(rows), _UNKNOWN_AGE)
        if earlier_ages is not None:
            before = np.asarray(earlier_ages, dtype=np.int64)
            if before.shape != earlier.shape:
                raise ValueError("Each earlier score needs its age.")
            ages = np.append(before, -1 - np.arange(len(values)))[rows] + n_scored
        alerts = np.append(decisions, np.empty(len(values), dtype=bool))
        values = np.append(earlier, values)
        self._follow(values, alerts, len(earlier), rows, n_scored, sides, ages, undo)
        return alerts[len(earlier) :]

    def _follow(
        self,
        scores: Floats,
        alerts: Flags,
        n_earlier: int,
        rows: Integers,
        n_scored: Integers,
        sides: Flags,
        ages: Integers,
        undo: Flags,
    ) -> None:
        self.steering.run(
            scores,
            alerts.view(np.uint8),
            n_earlier,
            np.ascontiguousarray(rows, np.int64),
            np.ascontiguousarray(n_scored, np.int64),
            np.ascontiguousarray(sides, np.uint8),
            np.ascontiguousarray(ages, np.int64),
            np.ascontiguousarray(undo, np.uint8),
        )

    def _is_positive(self, y: object) -> bool:
        if isinstance(y, _WHOLE) and self.positive is None and -1 <= y <= 1:
            return bool(y == 1)
        return bool(find_positives(np.asarray(y), self.positive, 1)[0])

    def to_dict(self) -> State:
        """Return the whole state as JSON-ready values, to be saved with a model."""
        return {
            "version": _STATE_VERSION,
            "false_positive_rate": self.false_positive_rate,
            "alert_rate": self.alert_rate,
            "positive": self.positive,
        } | self.steering.get_state()

    @classmethod
    def from_dict(cls, state: State) -> Self:
        """Return a threshold that goes on exactly where `to_dict` left off."""
        try:
            if state["version"] != _STATE_VERSION:
                raise ValueError(f"its version, {state['version']!r}, is unknown")
            self = cls(
                false_positive_rate=state["false_positive_rate"],
                alert_rate=state["alert_rate"],
                positive=state["positive"],
            )
            self.steering.set_state(state)
        except (
            LookupError,
            AttributeError,
            TypeError,
            ValueError,
            OverflowError,
        ) as error:
            raise ValueError(f"Cannot read this alert state: {error!r}") from error
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        name = "alert_rate" if self.alert_rate else "false_positive_rate"
        rate = self.steering.rate
        return f"<AlertThreshold: {name}={rate}, now at {self.threshold:.6g}>"


def _check_rate(rate: float | None, name: str) -> float | None:
    if rate is None:
        return None
    if not isinstance(rate, Real) or not _MIN_RATE <= float(rate) < 1:
        raise ValueError(
            f"{name} must be between {_MIN_RATE} and 1 (0.01 is 1%), got {rate!r}."
        )
    return float(rate)
