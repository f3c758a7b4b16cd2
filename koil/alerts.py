"""Turn any learner's scores into alerts at a chosen rate."""

import math
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._labels import check_scores, find_positives

__all__ = ["AlertThreshold"]

# A score with its tie-breaker as the imaginary part: NumPy orders complex numbers
# by the real part first.
_Keys = NDArray[np.complex128]
_ABOVE_ALL = complex(math.inf, 0)
_STATE_VERSION = 1
_MIN_RATE = 1e-12

# The threshold moves after each block of rows and is a quantile of the last blocks.
_BLOCKS_KEPT = 20
_MIN_BLOCK_ROWS = 1000
_MIN_BLOCK_ALERTS = 10

# The rest are in units of the alerts that one block should raise.
_KEYS_KEPT = 10  # of a block's highest; lower ones cannot reach the quantile
_BURST = 3  # ends a block early, so that the threshold meets a jump in the scores
_HALVING_EXCESS = 4  # halves the rate aimed at
_MAX_EXCESS = 20  # pauses the alerts
_MAX_SHORTFALL = 10  # is forgiven beyond this, and taken for a fall in the scores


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

    Attributes
    ----------
    n_counted : int
        The rows that the rate is a share of: the labelled negatives, or all rows.
    n_alerts : int
        How many of those alerted.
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
        self.n_counted = 0
        self.n_alerts = 0

        self._rate = self.false_positive_rate or self.alert_rate or 0.0
        self._block_rows = max(_MIN_BLOCK_ROWS, round(_MIN_BLOCK_ALERTS / self._rate))
        self._unit = self._rate * self._block_rows
        self._burst = math.ceil(_BURST * self._unit)
        self._n_rows = 0
        self._excess = 0.0
        self._blocks: list[_Block] = []
        self._open = _Block()
        self._steered = _ABOVE_ALL

    @property
    def threshold(self) -> float:
        """The score that the chosen share of recent rows exceeded; at first, inf."""
        return self._plain().real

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
            alerts = self._follow(self._break_ties(values), np.ones(len(values), bool))
        elif y is not None:
            is_negative = ~find_positives(y, self.positive, len(values))
            alerts = self._follow(self._break_ties(values), is_negative)
        else:
            alerts = self._break_ties(values) > self._plain()
        return alerts if np.ndim(scores) else bool(alerts[0])

    def to_dict(self) -> dict[str, Any]:
        """Return the whole state as JSON-ready values, to be saved with a model."""
        return {
            "version": _STATE_VERSION,
            "false_positive_rate": self.false_positive_rate,
            "alert_rate": self.alert_rate,
            "positive": self.positive,
            "n_rows": self._n_rows,
            "n_counted": self.n_counted,
            "n_alerts": self.n_alerts,
            "excess": self._excess,
            "blocks": [block.to_dict() for block in [*self._blocks, self._open]],
        }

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
            self.n_counted = int(state["n_counted"])
            self.n_alerts = int(state["n_alerts"])
            self._excess = float(state["excess"])
            *self._blocks, self._open = map(_Block.from_dict, state["blocks"])
            if not self._is_consistent():
                raise ValueError("its counts contradict each other")
            self._steer()
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"Cannot read this alert state: {error!r}") from error
        return self

    def __repr__(self) -> str:
        name = "alert_rate" if self.alert_rate else "false_positive_rate"
        return f"<AlertThreshold: {name}={self._rate}, now at {self.threshold:.6g}>"

    def _is_consistent(self) -> bool:
        return (
            0 <= self._open.n_rows <= self.n_counted <= self._n_rows < 2**63
            and self._open.n_rows < self._open_block_length()
            and self._open.n_alerts < self._burst
            and self._excess >= -_MAX_SHORTFALL * self._unit
        )

    def _open_block_length(self) -> int:
        # The first blocks are short, and double, so that alerts start early.
        n_earlier = self.n_counted - self._open.n_rows
        return min(self._block_rows, max(n_earlier, math.ceil(1 / self._rate)))

    def _break_ties(self, scores: NDArray[np.float64]) -> _Keys:
        # Multiples of the golden ratio, modulo 1, stay evenly spread at any length.
        rows = np.arange(self._n_rows, self._n_rows + len(scores), dtype=np.uint64)
        self._n_rows += len(scores)
        return scores + 1j * (rows * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)

    def _follow(self, keys: _Keys, counts: NDArray[np.bool_]) -> NDArray[np.bool_]:
        alerts = np.empty(len(keys), dtype=bool)
        counted_rows = np.flatnonzero(counts)
        counted_keys = keys[counted_rows]
        n_decided = n_taken = 0
        while n_taken < len(counted_keys):
            threshold = self._steered
            n_taken += self._fill_block(counted_keys[n_taken:])
            rows = slice(n_decided, counted_rows[n_taken - 1] + 1)
            alerts[rows] = keys[rows] > threshold
            n_decided = rows.stop
        alerts[n_decided:] = keys[n_decided:] > self._steered
        return alerts

    def _fill_block(self, keys: _Keys) -> int:
        """Count as many of `keys` as the open block takes; return how many."""
        block, length, burst = self._open, self._open_block_length(), self._burst
        keys = keys[: length - block.n_rows]
        alerting = np.flatnonzero(keys > self._steered)[: burst - block.n_alerts]
        if block.n_alerts + len(alerting) == burst:
            keys = keys[: alerting[-1] + 1]
        block.add(keys, len(alerting), keep=math.ceil(_KEYS_KEPT * self._unit))
        self.n_counted += len(keys)
        self.n_alerts += len(alerting)
        if block.n_rows == length or block.n_alerts == burst:
            self._close_block()
        return len(keys)

    def _close_block(self) -> None:
        block, self._open = self._open, _Block()
        was_silent = block.n_rows == self._block_rows and block.n_alerts == 0
        if was_silent and block.keys.max() < self._plain():
            # Chance does this about once in 20,000 blocks: the scores have fallen.
            self._blocks = []
        self._blocks = [*self._blocks, block][-_BLOCKS_KEPT:]
        self._excess += block.n_alerts - self._rate * block.n_rows
        if self._excess < -_MAX_SHORTFALL * self._unit:
            self._excess = -_MAX_SHORTFALL * self._unit
            del self._blocks[: len(self._blocks) // 2]
        self._steer()

    def _steer(self) -> None:
        excess = self._excess / self._unit
        if excess >= _MAX_EXCESS:
            self._steered = _ABOVE_ALL
        else:
            self._steered = self._quantile(self._rate / 2 ** (excess / _HALVING_EXCESS))

    def _plain(self) -> complex:
        return self._quantile(self._rate)

    def _quantile(self, share: float) -> complex:
        if not self._blocks:
            return _ABOVE_ALL
        keys = np.concatenate([block.keys for block in self._blocks])
        n_rows = sum(block.n_rows for block in self._blocks)
        # A new row beats the k-th highest of n with probability k / (n + 1).
        k = min(max(round(share * (n_rows + 1)), 1), len(keys))
        return complex(np.partition(keys, -k)[-k])


class _Block:
    """A run of counted rows, of which the highest keys are kept."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.n_alerts = 0
        self.keys: _Keys = np.empty(0, dtype=np.complex128)

    def add(self, keys: _Keys, n_alerts: int, *, keep: int) -> None:
        self.n_rows += len(keys)
        self.n_alerts += n_alerts
        self.keys = np.concatenate([self.keys, keys])
        if len(self.keys) > keep:
            self.keys = np.partition(self.keys, -keep)[-keep:].copy()

    def to_dict(self) -> dict[str, Any]:
        keys = np.sort(self.keys)
        return {
            "n_rows": self.n_rows,
            "n_alerts": self.n_alerts,
            "scores": keys.real.tolist(),
            "tie_breakers": keys.imag.tolist(),
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        self = cls()
        self.n_rows = int(state["n_rows"])
        self.n_alerts = int(state["n_alerts"])
        self.keys = check_scores(state["scores"]) + 1j * np.array(state["tie_breakers"])
        return self


def _check_rate(rate: float | None, name: str) -> float | None:
    if rate is None:
        return None
    if not isinstance(rate, Real) or not _MIN_RATE <= float(rate) < 1:
        raise ValueError(
            f"{name} must be between {_MIN_RATE} and 1 (0.01 is 1%), got {rate!r}."
        )
    return float(rate)
