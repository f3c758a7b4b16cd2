"""How long reports take to come, learned from those that have come so far."""

from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State, read_array, read_count
from koil._events.spans import DAY

Floats = NDArray[np.float64]

_MOST_REPORTS = 2048
_ROW, _TIME, _ROWS_LATER, _SECONDS_LATER, _DRAW = range(5)
_DOUBT = 10  # reports, so that the slowest so far does not stand for half of them
_GOLDEN = 0.6180339887498949


class DelayCurve(NamedTuple):
    """The share of all reports that has come by each delay."""

    delays: Floats
    shares: Floats

    @classmethod
    def estimate(cls, delays: Floats, ages: Floats) -> Self:
        """From the reports so far, and the ages that their events have reached.

        Of a recent event only a quick report can have come yet. The Kaplan-Meier
        estimate in reverse time allows for that, up to the age of the oldest.
        """
        if not len(delays):
            return cls(np.zeros(1), np.ones(1))
        delays, ages = np.sort(delays), np.sort(np.maximum(ages, delays))
        # For each delay, the reports that were no slower and could have been so slow.
        n_able = np.arange(1, len(delays) + 1) - np.searchsorted(ages, delays)
        kept = 1 - 1 / (n_able + np.minimum(_DOUBT, len(delays) - n_able + 1))
        return cls(delays, np.append(np.cumprod(kept[:0:-1])[::-1], 1.0))

    def quantile(self, share: float) -> float:
        """The delay within which this share of reports come; 0 before the first."""
        return float(self.quantiles(np.array([share]))[0])

    def quantiles(self, shares: Floats) -> Floats:
        return self.delays[np.searchsorted(self.shares[:-1], shares)]

    def share_by(self, delay: float) -> float:
        n_quicker = self.delays.searchsorted(delay, "right")
        return float(self.shares[n_quicker - 1]) if n_quicker else 0.0


class Delays:
    """Follows the `curve` of the reports' delays, from an even sample of them.

    Attributes
    ----------
    is_time : bool
        Whether delays are in seconds, or else in rows: whichever varies less.
    """

    def __init__(self) -> None:
        self.n_reports, self.is_time = 0, False
        self._sample: list[list[float]] = []
        self._share_sampled = 1.0
        self._next_estimate = 1
        self.curve = DelayCurve.estimate(np.empty(0), np.empty(0))

    def add(self, row: float, time: float, n_rows: int, now: float, at: float) -> bool:
        """Count a report made `at` a time, or row; say if the estimate has changed."""
        self.n_reports += 1
        draw = self.n_reports * _GOLDEN % 1
        if draw < self._share_sampled:
            rows_later, seconds_later = n_rows - 1 - row, now - time
            if now > 0 and at > time - DAY:  # a date may stand for its whole day
                earlier = min(max(at - time, 0.0), seconds_later)
                rows_later *= earlier / seconds_later if seconds_later else 1
                seconds_later = earlier
            elif now == 0 and at >= row:
                rows_later = min(max(at - row, 0.0), rows_later)
            self._sample.append([row, time, rows_later, seconds_later, draw])
        if self.n_reports < self._next_estimate:
            return False
        self._next_estimate += 1 + min(self.n_reports // 20, 100)
        if len(self._sample) < min(self.n_reports, 20):
            return False
        self._thin()
        self._estimate(n_rows, now)
        return True

    def forget_before(self, row: float) -> None:
        """Choosing by event, and not by report, keeps the sample fair."""
        later = [report for report in self._sample if report[_ROW] >= row]
        if len(later) >= _MOST_REPORTS // 8:
            self._sample = later

    def forget_reports_since(self, row: float) -> None:
        """The estimate stays until there are reports enough for a new one."""
        self._sample = [r for r in self._sample if r[_ROW] + r[_ROWS_LATER] + 1 < row]

    def _thin(self) -> None:
        if len(self._sample) > _MOST_REPORTS:
            self._share_sampled /= 2
            self._sample = [r for r in self._sample if r[_DRAW] < self._share_sampled]

    def _estimate(self, n_rows: int, now: float) -> None:
        sample = np.fromiter(chain.from_iterable(self._sample), float).reshape(-1, 5)
        rows, seconds = sample[:, _ROWS_LATER], sample[:, _SECONDS_LATER]
        self.is_time = now > 0 and _spread(seconds) <= _spread(rows)
        if self.is_time:
            self.curve = DelayCurve.estimate(seconds, now - sample[:, _TIME])
        else:
            self.curve = DelayCurve.estimate(rows, n_rows - 1 - sample[:, _ROW])

    def get_state(self) -> State:
        return {
            "n_reports": self.n_reports,
            "is_time": self.is_time,
            "sample": np.array(self._sample).reshape(-1, 5),
            "share_sampled": self._share_sampled,
            "next_estimate": self._next_estimate,
            "estimate": np.array(self.curve),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls()
        self.n_reports = read_count(state, "n_reports")
        self.is_time = bool(state["is_time"])
        self._sample = read_array(state, "sample", (len(state["sample"]), 5)).tolist()
        self._share_sampled = float(state["share_sampled"])
        self._next_estimate = read_count(state, "next_estimate")
        shape = 2, max(len(state["estimate"][0]), 1)
        self.curve = DelayCurve(*read_array(state, "estimate", shape))
        return self


def _spread(delays: Floats) -> float:
    """Of the logarithms; a clock too coarse to time many reports has a great one."""
    return float(np.log(delays + 1e-6 * delays.mean() + 1e-300).std()) + (
        not delays.any()
    )
