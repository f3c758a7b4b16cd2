"""What `compare` returns, as objects, as a table and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._markdown import table
from koil.evaluation._workbench.candidates import Candidate
from koil.evaluation._workbench.intervals import CONFIDENCE, Estimate, Floats, estimate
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
        What the first run kept after each `n_seen` rows: `row`, `positive`, `weight`.
    """

    runs: Floats = field(repr=False)
    segments: Floats = field(repr=False)
    n_rows: int
    history: NDArray[Any] = field(repr=False)


@dataclass(frozen=True)
class Result(Estimate):
    """One candidate, over all the streams.

    Attributes
    ----------
    name : str
    family : str
        The name without the budget.
    budget : int, dict or None
    rows_per_second : float
        Scored and learned, in a second of one core's time.
    n_vectors, n_bytes : int
        The mean size of the model at the end of a run.
    streams : dict of StreamResult
    """

    name: str
    family: str = field(repr=False)
    budget: Any
    rows_per_second: float
    n_vectors: int
    n_bytes: int
    streams: dict[str, StreamResult] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as values that `json.dumps` takes."""
        streams = {
            name: _figures(each) | {"n_rows": each.n_rows, "runs": each.runs.tolist()}
            for name, each in self.streams.items()
        }
        return {
            "name": self.name,
            **_figures(self),
            "budget": np.asarray(self.budget).item(),
            "rows_per_second": self.rows_per_second,
            "n_vectors": self.n_vectors,
            "n_bytes": self.n_bytes,
            "streams": streams,
        }


class Comparison(list[Result]):
    """A `Result` for each candidate, in the order given. It prints as a table."""

    _shuffled = False  # whether rows that were given lost their order

    def __str__(self) -> str:
        first, *others = self
        header = ["candidate", "AUC", "difference", f"{CONFIDENCE:.0%} interval"]
        header += ["verdict", "rows/s", "vectors", "kB"]
        lines = [_line(first, ["", "", "baseline"])]
        lines += [_line(result, _against(result, first)) for result in others]
        parts = [table(header, lines)]
        if len(first.streams) > 1:
            lines = [
                [r.name, *(_cell(each, r is first) for each in r.streams.values())]
                for r in self
            ]
            parts.append(table(["by stream", *first.streams], lines))
        return "\n\n".join([*parts, _footnote(self)])

    __repr__ = __str__


def summarise(
    candidate: Candidate,
    runs: Mapping[str, Sequence[Run]],
    first: Mapping[str, Sequence[Run]],
    row_variances: Sequence[float],
) -> Result:
    """`runs` and `first` hold the runs of this and the first candidate, by stream."""
    auc, first_auc = (
        np.array([[run.auc for run in each] for each in side.values()])
        for side in (runs, first)
    )
    streams = {
        name: StreamResult(
            **vars(estimate(auc[[i]], first_auc[[i]], [row_variances[i]])),
            runs=auc[i],
            segments=np.array([run.auc_by_segment for run in each]),
            n_rows=each[0].n_rows,
            history=np.asarray(each[0].history),
        )
        for i, (name, each) in enumerate(runs.items())
    }
    flat = [run for each in runs.values() for run in each]
    return Result(
        **vars(estimate(auc, first_auc, row_variances)),
        name=candidate.name,
        family=candidate.family,
        budget=candidate.learner.budget,
        rows_per_second=sum(r.n_rows for r in flat) / sum(r.seconds for r in flat),
        n_vectors=round(np.mean([run.n_vectors for run in flat])),
        n_bytes=round(np.mean([run.n_bytes for run in flat])),
        streams=streams,
    )


def _figures(result: Estimate) -> dict[str, Any]:
    return {
        "auc": result.auc,
        "difference": result.difference,
        "interval": result.interval and list(result.interval),
        "verdict": result.verdict,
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
    return [f"{result.difference:+.4f}", interval, verdict]


def _identical(result: Result, first: Result) -> bool:
    pairs = zip(result.streams.values(), first.streams.values(), strict=True)
    return all(np.array_equal(mine.runs, theirs.runs) for mine, theirs in pairs)


def _cell(result: StreamResult, is_first: bool) -> str:
    if is_first:
        return f"{result.auc:.4f}"
    reach = (
        f" ± {result.interval[1] - result.difference:.4f}" if result.interval else ""
    )
    return f"{result.difference:+.4f}{reach}"


def _footnote(comparison: Comparison) -> str:
    first, *others = comparison
    streams = first.streams.values()
    n_runs = len(next(iter(streams)).runs)
    fewest, most = (f(stream.n_rows for stream in streams) for f in (min, max))
    rows = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    runs = f"{n_runs} runs" if n_runs > 1 else "One run"
    note = f"{runs} of {rows} rows on each stream; each row is scored, then learned."
    if comparison._shuffled:
        note += "\nEach run shuffled the rows; `shuffle=False` keeps their order."
    if any(_identical(r, first) and r.name != first.name for r in others):
        note += "\nA policy is asked only when a buffer is full: try a smaller budget."
    return note
