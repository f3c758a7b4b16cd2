"""`backtest`, and what it returns."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from koil._core.state import State
from koil._detector.naming import Data
from koil._detector.pipeline import Pipeline
from koil._events.spans import Span, Wait, to_span
from koil._extras import require
from koil._markdown import table
from koil._persistence.disk import write_atomically
from koil._records import printable
from koil._runs.backtest import Given, Replayed, Truth, make_plan, open_history, replay
from koil._runs.files import FileOptions
from koil.evaluation._backtest import wording
from koil.evaluation._backtest.figures import Catch, Figure
from koil.evaluation._backtest.study import Study
from koil.evaluation._capacity import Capacity

if TYPE_CHECKING:
    from koil import Detector

Cell = TypeVar("Cell", bound=np.generic)

_COUNTED = (
    *("unmatched", "repeated", "corrected", "undated", "before_event"),
    *("after_last_event", "expired", "repeated_ids", "missing_ids"),
)


def backtest(
    detector: "Detector",
    X: Data,
    y: Data = None,
    *,
    label_time: Data = None,
    delay: Wait | None = None,
    ids: Data = None,
    labels: Data = None,
    label_id: str | None = None,
    amount: Data = None,
    against: Data = None,
    review: int | str | None = None,
    warm_up: Wait | None = None,
    progress: bool = True,
    **options: Any,
) -> "Backtest":
    """Replay a history as the service would have met it, with each label at its time.

    `y`, `label_time`, `ids`, `amount` and `against` are each a column's name or a value
    for each row. Of those columns, only the amount is a feature.

    Parameters
    ----------
    detector : Detector
        It learns in place, and ends ready to serve.
    X : frame, list of dicts, matrix, or paths
    y : optional
        The labels. Without them, every report is a positive.
    label_time : optional
        When each label arrived: a time, or the row after which. Missing means never.
    delay : int, str or timedelta, optional
        In its place, one wait for all. With neither, labels are instant.
    ids : optional
    labels : frame or path, optional
        Reports, joined by ID. `y` and `label_time` then name its columns.
    label_id : str, optional
        Their column of IDs, if it has another name.
    amount, against : optional
        The money in each event, and an existing score to compare with.
    review : str, optional
        Such as "200/day", "20/1000rows" or "1%". By default one for each positive.
    warm_up : int, str or timedelta, optional
        How much of the start the figures leave out.
    progress : bool, default=True
        Show a bar on a terminal.
    **options
        For files, as `koil.io.read` takes them.
    """
    if not hasattr(detector, "pipeline"):
        raise TypeError(f"Expected a koil.Detector, not {type(detector).__name__}.")
    with detector.pipeline() as pipeline:
        return backtest_pipeline(
            pipeline,
            X,
            Given(y, ids, label_time, against, amount),
            FileOptions.of(**options),
            labels=labels,
            label_id=label_id,
            delay=delay,
            review=review,
            warm_up=warm_up,
            progress=progress,
        )


def backtest_pipeline(
    pipeline: Pipeline,
    events: Data,
    given: Given,
    options: FileOptions,
    *,
    labels: Data,
    label_id: str | None,
    delay: Wait | None,
    review: int | str | None,
    warm_up: Wait | None,
    progress: bool,
) -> "Backtest":
    capacity = None if review is None else Capacity.parse(review)
    skipped = None if warm_up is None else to_span("warm_up", warm_up)

    def bar(title: str, total: int | None) -> tqdm:
        shape = {"unit": " events", "unit_scale": True, "leave": False}
        return tqdm(desc=title, total=total, disable=not progress or None, **shape)

    span = None if delay is None else to_span("delay", delay)
    wants_times = capacity is not None and capacity.period.is_time
    past = open_history(pipeline, events, given, options, labels, label_id)
    with bar("Matching labels", None) as line:
        plan = make_plan(pipeline, past, options, span, wants_times, line.update)
    if capacity is not None:
        capacity.check_clock(plan.times is not None)
    if skipped is not None and skipped.is_time and plan.times is None:
        raise ValueError("The events have no times, so give `warm_up=` in rows.")
    with bar("Replaying", len(plan.truth)) as line:
        return Backtest(replay(pipeline, past, plan, line.update), capacity, skipped)


class Backtest:
    """What `backtest` found. Print it for the answer and the main figures.

    Attributes
    ----------
    scores, probabilities, alerts : ndarray of shape (n_rows,)
        As each event was given them on arrival, in the order of the input.
    judged : ndarray of shape (n_rows,)
        Whether the figures count it.
    """

    def __init__(
        self, replayed: Replayed, capacity: Capacity | None, warm_up: Span | None
    ) -> None:
        self._study, self._warm_up = Study(replayed, capacity, warm_up), warm_up
        self.scores = self._as_given(replayed.scores)
        self.alerts = self._as_given(replayed.alerts)
        self.probabilities = None
        if replayed.probabilities is not None:
            self.probabilities = self._as_given(replayed.probabilities)
        is_judged = np.zeros(len(self.scores), bool)
        is_judged[self._study.judged] = True
        self.judged = self._as_given(is_judged)

    def summary(self, *, review: int | str | None = None) -> State:
        """Return the figures as values that `json.dumps` takes, at any capacity."""
        return _summarise(self._at(review))

    def to_html(
        self, path: str | os.PathLike[str], *, review: int | str | None = None
    ) -> None:
        """Write the report: one file that needs no network. It takes the plot extra."""
        require("matplotlib", extra="plot")
        from koil.evaluation._backtest.report import render

        page = render(self._at(review))
        write_atomically(Path(path), [page.encode(errors="backslashreplace")])

    def __repr__(self) -> str:
        study = self._study
        parts = [_paragraph(wording.answer(study))]
        if study.is_defined:
            parts.append(_table(study))
        parts += [_paragraph(wording.scope(study)), _paragraph(wording.inputs(study))]
        return "\n\n".join(filter(None, parts))

    def _at(self, review: int | str | None) -> Study:
        if review is None:
            return self._study
        capacity = Capacity.parse(review)
        capacity.check_clock(self._study.times is not None)
        return Study(self._study.replayed, capacity, self._warm_up)

    def _as_given(self, values: NDArray[Cell]) -> NDArray[Cell]:
        order = self._study.plan.order
        return values if order is None else values[np.argsort(order)]


def _summarise(study: Study) -> State:
    plan, catches = study.plan, study.catches
    sides = {
        name: _figures(figures, catches.get(name))
        for name, figures in study.figures(catches).items()
    }
    if "against" in sides:
        name = study.replayed.names.get("against")
        sides["against"] |= {"name": name, "lower_is_riskier": bool(study.is_turned)}
    is_alert = study.replayed.alerts[study.judged]
    probabilities, mean_probability = study.replayed.probabilities, None
    if probabilities is not None and len(study.judged):
        mean_probability = float(probabilities[study.judged].mean())
    return {
        "answer": " ".join(wording.answer(study)),
        "events": study.n_rows,
        "judged": len(study.judged),
        "positives": len(study.cases),
        "money": study.money_at_stake,
        "review": str(study.capacity),
        **sides["koil"],
        "against": sides.get("against"),
        "difference": sides.get("difference"),
        "mean_probability": mean_probability,
        "threshold": {
            "alerts": int(is_alert.sum()),
            "caught": int(study.is_case[study.judged][is_alert].sum()),
        },
        "left_out": {
            "warm_up": study.start,
            "too_recent": study.n_rows - study.stop,
            "unknown": study.stop - study.start - len(study.judged),
        },
        "labels": {
            "instant": plan.timing == "instant",
            "delay_unit": "seconds" if plan.is_by_time else "rows",
            "median_delay": study.delays.quantile(0.5),
            "wait": study.wait,
            "unlabelled": int(np.count_nonzero(plan.truth == Truth.SILENT)),
            **{key: plan.counts[key] for key in _COUNTED},
        },
        "notes": [*wording.scope(study), *wording.inputs(study)],
    }


def _figures(figures: dict[str, Figure], catch: Catch | None) -> State:
    values = {
        key: None if math.isnan(f.value) else f.value for key, f in figures.items()
    }
    intervals = {key: f.interval and list(f.interval) for key, f in figures.items()}
    counts = (
        {} if catch is None else {"alerts": catch.n_alerts, "caught": catch.n_caught}
    )
    return {**values, **counts, "intervals": intervals}


def _table(study: Study) -> str:
    figures = study.figures(study.catches)
    header = [
        "(95% interval)",
        "koil",
        printable(wording.rival(study)),
        "difference",
    ]
    lines = [
        [key.replace("_", " "), *(_cell(key, each[key]) for each in figures.values())]
        for key in wording.TITLES
        if key in figures["koil"]
    ]
    return table(header[: 1 + len(figures)], lines)


def _cell(key: str, figure: Figure) -> str:
    text, interval = wording.written(key, figure), wording.interval(key, figure)
    return f"{text} ({interval})" if interval else text


def _paragraph(sentences: Iterable[str]) -> str:
    return fill(printable(" ".join(sentences)), 88, break_on_hyphens=False)
