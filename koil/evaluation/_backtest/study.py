"""Which events of a replay can be judged, and how the scores fare on them."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from koil._events.delays import DelayCurve
from koil._events.spans import Span
from koil._metrics import Flags, Floats, rank
from koil._runs.backtest import Replayed, Truth
from koil.evaluation._backtest.figures import Catch, Figure, Scorecard
from koil.evaluation._capacity import Capacity, Places, periods_of

REPORTS_IN = 0.95  # the share of its reports that a judged event has had time for
_WARM_UP_REPORTS, _WARM_UP_SHARE = 100, 0.1  # whichever the model has had first
_N_STRAYS = 2  # so many dates may be wrong without moving the end of the record
_FEWEST_TO_TURN = 10  # cases, before an existing score is read the other way round


class Study:
    """A replay, with the events that are fair to judge and each score's figures.

    Attributes
    ----------
    start, stop : int
        The warm-up ends, and the events that are too recent begin, at these rows.
    wait : float
        The age that the judged events have reached, in seconds or rows as the labels'
        times are.
    judged : ndarray
        The rows between them whose outcome is known.
    """

    def __init__(
        self, replayed: Replayed, capacity: Capacity | None, warm_up: Span | None
    ) -> None:
        self.replayed = replayed
        self.plan = plan = replayed.plan
        self.n_rows = len(replayed.scores)
        self.times = None if plan.times is None else _tidy(plan.times)
        self.is_case = plan.truth == Truth.POSITIVE
        self.capacity = capacity or Capacity.usual(self.times, self.is_case.mean())

        # Where most events are labelled, one that is not has an unknown outcome.
        is_silent = plan.truth == Truth.SILENT
        is_negative = plan.truth == Truth.NEGATIVE
        self.silence_is_negative = bool(is_silent.sum() > is_negative.sum())
        self.is_known = self.is_case | is_negative
        self.is_known |= is_silent & self.silence_is_negative

        self._ticks = self.ticks(plan.is_by_time)
        self.horizon = self._find_horizon()
        self.delays = self._delays_of(self.is_case)
        self.start = self._find_start(warm_up)
        self.stop, self.wait = self._find_stop(is_negative)
        self.judged = self.start + np.flatnonzero(self.is_known[self.start : self.stop])
        self.cases = self.judged[self.is_case[self.judged]]
        self.is_defined = 0 < len(self.cases) < len(self.judged)

        self.amounts = None
        if plan.amounts is not None:
            self.amounts = np.abs(np.nan_to_num(plan.amounts, posinf=0, neginf=0))
        self.periods = periods_of(
            self.ticks(self.capacity.period.is_time), self.capacity.period
        )
        self.is_turned = False
        self.scores = {"koil": replayed.scores}
        if plan.against is not None:
            self.scores["against"] = self._read_existing(plan.against)
        self.places = {name: self._places(s) for name, s in self.scores.items()}
        self.cards = {name: self.scorecard(name, self.judged) for name in self.scores}

    def ticks(self, by_time: bool) -> Floats:
        """Each event's time, or else its row."""
        if by_time and self.times is not None:
            return self.times
        return np.arange(self.n_rows, dtype=np.float64)

    def scorecard(self, name: str, rows: NDArray[np.intp]) -> Scorecard:
        amounts = None if self.amounts is None else self.amounts[rows]
        scores, places = self.scores[name][rows], self.places[name][rows]
        return Scorecard(scores, places, self.is_case[rows], amounts)

    @cached_property
    def catches(self) -> dict[str, Catch]:
        return self.catches_at(self.capacity.count)

    def catches_at(self, count: int) -> dict[str, Catch]:
        return {name: card.catch(count) for name, card in self.cards.items()}

    def figures(self, catches: dict[str, Catch]) -> dict[str, dict[str, Figure]]:
        """The figures of "koil" and, if there are any, "against" and "difference"."""
        each = {n: card.ranking | catches[n].shares for n, card in self.cards.items()}
        if theirs := each.get("against"):
            each["difference"] = {
                key: each["koil"][key] - theirs[key] for key in theirs
            }
        return each

    @property
    def money_at_stake(self) -> float | None:
        return None if self.amounts is None else float(self.amounts[self.cases].sum())

    @property
    def n_reports_heard(self) -> int:
        return int(np.count_nonzero(self.plan.due[self.is_case] < self._ticks[-1]))

    @property
    def reports_end_early(self) -> bool:
        return bool(self.horizon < self._ticks[-1])

    def _find_horizon(self) -> float:
        """Until when reports were collected: before the last event, at it, or later."""
        due, end = self.plan.due, float(self._ticks[-1])
        due = np.sort(due[~np.isnan(due)])
        if self.plan.timing != "reported" or len(due) <= 10 * _N_STRAYS:
            return end
        due = due[:-_N_STRAYS]
        longest_lull = max(np.diff(due[len(due) // 2 :]).max(), np.ptp(due) / 50)
        has_stopped = end - due[-1] > 4 * longest_lull
        return float(due[-1]) if has_stopped else max(end, float(due[-1]))

    def _delays_of(self, rows: Flags) -> DelayCurve:
        rows = rows & ~np.isnan(self.plan.due)
        ticks = self._ticks[rows]
        delays = np.maximum(self.plan.due[rows] - ticks, 0)
        return DelayCurve.estimate(delays, self.horizon - ticks)

    def _find_start(self, warm_up: Span | None) -> int:
        if warm_up is not None:
            ticks = self.ticks(warm_up.is_time)
            return int(ticks.searchsorted(ticks[0] + warm_up.length))
        if not self.replayed.n_warm_up:
            return 0
        due = self.plan.due[self.is_case]
        due = np.sort(due[~np.isnan(due)])
        n_reports = min(_WARM_UP_REPORTS, int(_WARM_UP_SHARE * len(due)))
        taught = self._ticks.searchsorted(due[n_reports], "right") if len(due) else 0
        # Until then, the model cannot know how slow a report may be.
        aged = self._ticks.searchsorted(
            self._ticks[0] + self.delays.quantile(REPORTS_IN)
        )
        ready = max(
            int(taught), min(int(aged), self.n_rows // 3), self.replayed.n_warm_up
        )
        return min(ready, self.n_rows // 2)

    def _find_stop(self, is_negative: Flags) -> tuple[int, float]:
        wait = self.delays.quantile(REPORTS_IN)
        if not self.silence_is_negative:  # or the quicker class would be overcounted
            wait = max(wait, self._delays_of(is_negative).quantile(REPORTS_IN))
        stop = int(self._ticks.searchsorted(self.horizon - wait, "right"))
        # In a short history, a figure with its caveat is worth more than none.
        covered = int(self._ticks.searchsorted(self.horizon, "right"))
        if stop < (middle := (self.start + covered + 1) // 2):
            return middle, max(self.horizon - float(self._ticks[middle - 1]), 0.0)
        return stop, wait

    def _read_existing(self, scores: Floats) -> Floats:
        """Make it rise with the risk, which a credit score does not. Gaps come last."""
        rows = self.judged[np.isfinite(scores[self.judged])]
        ranking = rank(self.is_case[rows], scores[rows])
        if (
            n_fewer := min(ranking.n_positives, ranking.n_negatives)
        ) >= _FEWEST_TO_TURN:
            self.is_turned = ranking.auc < 0.5 - 1 / math.sqrt(n_fewer)
        most = np.finfo(np.float64).max
        return np.nan_to_num(-scores if self.is_turned else scores, nan=-most)

    def _places(self, scores: Floats) -> Places:
        """All events compete for a review, judged or not; a repeat does not."""
        is_repeat = self.plan.truth == Truth.UNPLAYED
        return Places.of(np.where(is_repeat, -np.inf, scores), self.periods)


def _tidy(times: Floats) -> Floats:
    """Times that never fall, with the strays at either end drawn in."""
    n_strays = min(len(times) // 1000 + _N_STRAYS, (len(times) - 1) // 4)
    low, high = times[n_strays], times[-1 - n_strays]
    margin = (high - low) / 2
    usual = times[(times >= low - margin) & (times <= high + margin)]
    return np.maximum.accumulate(np.clip(times, usual.min(), usual.max()))
