"""What `compare` returns, as objects, as a table and as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State
from koil._learners.spec import Budget
from koil._markdown import table
from koil._metrics import Floats
from koil.evaluation._workbench.candidates import Candidate
from koil.evaluation._workbench.intervals import (
    CONFIDENCE,
    Estimate,
    Interval,
    estimate,
)
from koil.evaluation._workbench.runs import Run


@dataclass(frozen=True)
class StreamResult(Estimate):
    """One candidate on one stream.

    Attributes
    ----------
    runs : ndarray of shape (n_runs,)
        The AUC of each run.
    segments : ndarray of shape (n_runs, 10)
        That of each tenth of each run; NaN where it held one class.
    n_rows : int
        In each run.
    history : structured ndarray
        The first run's vectors after `n_seen` lessons: `row`, `positive`, `weight`.
    """

    runs: Floats = field(repr=False)
    segments: Floats = field(repr=False)
    n_rows: int
    history: NDArray[np.void] = field(repr=False)


@dataclass(frozen=True)
class Result(Estimate):
    """One candidate, over all the streams.

    Attributes
    ----------
    name : str
    family : str
        The name without the budget.
    budget : int, dict or None
    in_detector : bool
    rows_per_second : float
        Scored and learned, in a second of one core's time.
    n_vectors, n_bytes : int
        The mean size of the learner at the end of a run.
    streams : dict of StreamResult
    """

    name: str
    family: str = field(repr=False)
    budget: Budget
    in_detector: bool
    rows_per_second: float
    n_vectors: int
    n_bytes: int
    streams: dict[str, StreamResult] = field(repr=False)

    def to_dict(self) -> State:
        """Return the figures as values that `json.dumps` takes."""
        streams = {
            name: _figures(each) | {"n_rows": each.n_rows, "runs": each.runs.tolist()}
            for name, each in self.streams.items()
        }
        return {
            "name": self.name,
            **_figures(self),
            "budget": np.asarray(self.budget).item(),
            "in_detector": self.in_detector,
            "rows_per_second": self.rows_per_second,
            "n_vectors": self.n_vectors,
            "n_bytes": self.n_bytes,
            "streams": streams,
        }


class Comparison(list[Result]):
    """A `Result` for each candidate, in the order given. It prints as a table."""

    def __init__(self, results: Iterable[Result] = (), notes: Sequence[str] = ()):
        super().__init__(results)
        self._notes = notes  # on how the rows were dealt

    def __str__(self) -> str:
        first, *others = self
        header = ["candidate", "AUC", "difference", f"{CONFIDENCE:.0%} interval"]
        header += ["verdict", "avg. precision", "rows/s", "vectors", "kB"]
        lines = [_line(first, ["", "", "baseline", f"{first.average_precision:.4f}"])]
        lines += [_line(result, _against(result, first)) for result in others]
        parts = [table(header, lines)]
        if len(first.streams) > 1:
            lines = [
                [r.name, *(_cell(each, r is first) for each in r.streams.values())]
                for r in self
            ]
            parts.append(table(["by stream", *first.streams], lines))
        return "\n\n".join([*parts, _footnote(self, self._notes)])

    __repr__ = __str__


def summarise(
    candidate: Candidate,
    runs: Mapping[str, Sequence[Run]],
    first: Mapping[str, Sequence[Run]],
    row_variances: Floats,
) -> Result:
    """`runs` and `first` hold the runs of this and the first candidate, by stream."""
    figures, baseline = (
        np.array([[run.figures for run in each] for each in side.values()])
        for side in (runs, first)
    )
    streams = {
        name: StreamResult(
            **vars(estimate(figures[[i]], baseline[[i]], row_variances[[i]])),
            runs=figures[i, :, 0],
            segments=np.array([run.auc_by_segment for run in each]),
            n_rows=each[0].n_rows,
            history=np.asarray(each[0].history),
        )
        for i, (name, each) in enumerate(runs.items())
    }
    flat = [run for each in runs.values() for run in each]
    return Result(
        **vars(estimate(figures, baseline, row_variances)),
        name=candidate.name,
        family=candidate.family,
        budget=candidate.learner.settings["budget"],
        in_detector=candidate.detector is not None,
        rows_per_second=sum(r.n_rows for r in flat) / sum(r.seconds for r in flat),
        n_vectors=round(np.mean([run.n_vectors for run in flat])),
        n_bytes=round(np.mean([run.n_bytes for run in flat])),
        streams=streams,
    )


def _figures(result: Estimate) -> State:
    return {
        "auc": result.auc,
        "difference": result.difference,
        "interval": result.interval and list(result.interval),
        "verdict": result.verdict,
        "average_precision": result.average_precision,
        "precision_difference": result.precision_difference,
        "precision_interval": result.precision_interval
        and [*result.precision_interval],
    }


def _line(result: Result, difference: list[str]) -> list[str]:
    costs = [result.rows_per_second, result.n_vectors, result.n_bytes / 1000]
    return [
        result.name,
        f"{result.auc:.4f}",
        *difference,
        *map("{:,.0f}".format, costs),
    ]


def _against(result: Result, first: Result) -> list[str]:
    interval = "{:+.4f} to {:+.4f}".format(*result.interval) if result.interval else ""
    verdict = "identical" if _identical(result, first) else result.verdict
    precision = _give_or_take(result.precision_difference, result.precision_interval)
    return [f"{result.difference:+.4f}", interval, verdict, precision]


def _identical(result: Result, first: Result) -> bool:
    pairs = zip(result.streams.values(), first.streams.values(), strict=True)
    return all(np.array_equal(mine.runs, theirs.runs) for mine, theirs in pairs)


def _cell(result: StreamResult, is_first: bool) -> str:
    if is_first:
        return f"{result.auc:.4f}"
    return _give_or_take(result.difference, result.interval)


def _give_or_take(difference: float, interval: Interval | None) -> str:
    reach = f" ± {interval[1] - difference:.4f}" if interval else ""
    return f"{difference:+.4f}{reach}"


def _footnote(comparison: Comparison, notes: Sequence[str]) -> str:
    first, *others = comparison
    streams = first.streams.values()
    n_runs = len(next(iter(streams)).runs)
    fewest, most = (f(stream.n_rows for stream in streams) for f in (min, max))
    rows = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    runs = f"{n_runs} runs" if n_runs > 1 else "One run"
    note = f"{runs} of {rows} rows on each stream; each row is scored, then learned."
    note = "\n".join([note, *notes])
    if any(_identical(r, first) and r.name != first.name for r in others):
        note += "\nA policy is asked only when a buffer is full: try a smaller budget."
    return note
