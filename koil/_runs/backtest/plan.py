"""In which order a history's events and labels are to be replayed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from koil._detector.pipeline import Pipeline
from koil._events.lessons import Flags, Floats, Integers
from koil._events.order import Disorder
from koil._events.spans import DAY, Span
from koil._labels import (
    Labelling,
)
from koil._runs.backtest.sources import PastEvents, without_bad_rows
from koil._runs.backtest.survey import Arrivals, Codes, FirstPass, Truth
from koil._runs.files import FileOptions

FIRST_DATE = 1e8  # in 1973; a clock that stays below it counts from its own start
_NEVER = 50 * 365 * DAY  # as 9999-12-31 is, in a warehouse
_NEVER_IN_HISTORIES = 1000
_SPREADSHEET_DAYS = 25_569  # what a spreadsheet makes of 1970-01-01
_STRAY_SHARE = 0.02


@dataclass
class ReplayPlan:
    """All that is known of a history before it is replayed, in the order of the replay.

    Attributes
    ----------
    order : ndarray or None
        Where each event stands in the input; None if that is in order.
    times : ndarray or None
        The stream's time at each event. It never falls.
    due : ndarray
        When each event's last label came, as a time if `is_by_time` or else as a row.
    arrivals, n_scored
        The labels in order of arrival, and how many events are scored before each.
    firsts : ndarray
        The first event with each one's ID.
    counts, examples
        Of what was odd in the input.
    """

    lines: Integers
    order: Integers | None
    times: Floats | None
    amounts: Floats | None
    against: Floats | None
    firsts: Integers | None
    truth: Codes
    due: Floats
    arrivals: Arrivals
    n_scored: Integers
    timing: Literal["reported", "fixed", "instant"]
    is_by_time: bool
    labels_are_dated: bool
    labelling: Labelling
    spellings: list[object]  # a negative label and a positive, as callers give them
    counts: Counter[str]
    examples: dict[str, list[str]] = field(default_factory=dict)


def make_plan(
    pipeline: Pipeline,
    past: PastEvents,
    options: FileOptions,
    delay: Span | None,
    wants_times: bool,
    advance: Callable[[int], object],
) -> ReplayPlan:
    """Read the events once, and give each label its turn. The model is not touched."""
    survey = FirstPass(pipeline, past, options)
    for chunk in past.read(True):
        without_bad_rows(survey.take, chunk, past.report)
        advance(len(chunk))
    labels, firsts, labelling = survey.finish()
    counts, is_reported = survey.counts, survey.has_label_times
    if is_reported and delay is not None:
        raise ValueError("Give `label_time=` or `delay=`, not both.")
    delay = delay or Span(0)
    times, is_by_time, may_sort = _find_clock(survey, labels, delay, wants_times)

    order = _order_of(times) if times is not None and may_sort else None
    if order is not None:
        labels.rows, firsts = _renumber(labels.rows, firsts, order)

    def in_order(values: Floats | None) -> Floats | None:
        return values if values is None or order is None else values[order]

    if (times := in_order(times)) is not None:
        times = _steady(times)
    ticks = np.arange(survey.n_rows, dtype=np.float64)
    if times is not None and is_by_time:
        ticks = times

    are_dated = is_reported and _settle_times(labels, ticks, is_by_time, counts)
    if not is_reported:
        labels.due = ticks[labels.rows] + delay.length
    elif past.label_file is None:  # a row with no time says only what its label says
        is_said = (labels.sides != Truth.BLANK) & survey.has("label")
        labels = labels[is_said | ~np.isnan(labels.due)]
    truth, due, arrivals = _settle_labels(labels, survey.n_rows, counts)
    if firsts is not None:
        truth[firsts != np.arange(len(firsts))] = Truth.UNPLAYED

    # At a tie the event goes first, as a coarse clock cannot say which did.
    side: Literal["left", "right"] = "left" if delay.is_time else "right"
    n_scored = np.maximum(ticks.searchsorted(arrivals.due, side), arrivals.rows + 1)
    turns = np.lexsort([arrivals.due, n_scored])
    return ReplayPlan(
        lines=survey.column("lines"),
        order=order,
        times=times,
        amounts=in_order(survey.column("amount") if survey.has("amount") else None),
        against=in_order(survey.column("against") if survey.has("against") else None),
        firsts=firsts,
        truth=truth,
        due=due,
        arrivals=arrivals[turns],
        n_scored=n_scored[turns],
        timing="reported" if is_reported else "fixed" if delay.length else "instant",
        is_by_time=is_by_time,
        labels_are_dated=are_dated,
        labelling=labelling,
        spellings=survey.sides.spell(labelling),
        counts=counts,
        examples=survey.examples,
    )


def _find_clock(
    survey: FirstPass, labels: Arrivals, delay: Span, wants_times: bool
) -> tuple[Floats | None, bool, bool]:
    """Return the events' times; if labels go by them; and if rows may be sorted."""
    in_rows = survey.has_label_times and not survey.has_label_dates
    is_by_time = delay.is_time or survey.has_label_dates
    times, is_surely_clock = survey.find_times(is_by_time or wants_times)
    if times is None:
        if is_by_time:
            raise ValueError(
                "Labels that come after a time need the events' own times. Name that "
                "column with `time=`, or count the labels' waits in rows."
            )
        return None, False, False
    if in_rows and times.max() < FIRST_DATE and _share_early(labels, times) <= 0.5:
        return times, True, True  # plain numbers, but on the events' own clock
    if in_rows:
        _refuse_spreadsheet_dates(labels, times)
    # Row numbers can only be meant of rows that are in their order of arrival. And
    # times in no order may be dates of birth, say.
    may_sort = is_surely_clock and not in_rows
    return times if may_sort or _is_in_order(times) else None, is_by_time, may_sort


def _refuse_spreadsheet_dates(labels: Arrivals, times: Floats) -> None:
    days = labels.due - _SPREADSHEET_DAYS - times[labels.rows] / DAY
    days = days[~np.isnan(days)]
    if len(days) and np.mean((days > -1) & (days < 1000)) > 0.9:
        raise ValueError(
            f"`label_time=` has numbers such as {np.nanmin(labels.due):.0f}, as a "
            "spreadsheet counts days. Format them as dates, and save the file again."
        )


def _renumber(
    rows: Integers, firsts: Integers | None, order: Integers
) -> tuple[Integers, Integers | None]:
    """Follow the events into `order`, where another row may be the first of its ID."""
    places = np.argsort(order)
    if firsts is None:
        return places[rows], None
    earliest = np.full(len(order), len(order))
    np.minimum.at(earliest, firsts, places)
    return earliest[rows], earliest[firsts][order]


def _is_in_order(times: Floats) -> bool:
    """Whether all but a few strays are nearly in order."""
    return bool(_find_strays(times)[0].mean() <= _STRAY_SHARE)


def _order_of(times: Floats) -> Integers | None:
    if _is_in_order(times):
        return None
    steps = np.diff(times)
    is_backwards = bool(np.sign(steps).sum() < 0)
    return Disorder("", None, is_backwards).order(times)


def _find_strays(times: Floats) -> tuple[Flags, Floats]:
    """Which rows lie far behind the stream's time, and that time at each row."""
    if (times[1:] >= times[:-1]).all():
        return np.zeros(len(times), bool), times
    # No row moves the stream's time by itself, so one far ahead leaves none behind.
    padded = np.pad(times, 2, "edge")
    middles = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)
    middles[:2] = np.median(times[:5])
    now = np.maximum.accumulate(middles)
    slack = min(DAY / 2, np.ptp(np.quantile(times, [0.05, 0.95])) / 100)
    return times < now - slack, now


def _steady(times: Floats) -> Floats:
    """At each row, the earliest time still to come: no later label may precede it."""
    is_stray, now = _find_strays(times)
    return np.minimum.accumulate(np.where(is_stray, now, times)[::-1])[::-1]


def _share_early(labels: Arrivals, ticks: Floats) -> float:
    n_early = int(np.sum(labels.due < ticks[labels.rows]))
    return n_early / max(int(np.sum(~np.isnan(labels.due))), 1)


def _settle_times(
    labels: Arrivals, ticks: Floats, is_by_time: bool, counts: Counter[str]
) -> bool:
    """Mend the labels' times in place, and say whether they were dates alone."""
    own, are_dated = ticks[labels.rows], False
    if is_by_time:
        labels.due[labels.due - own > _NEVER] = np.nan
        known = labels.due[~np.isnan(labels.due)]
        are_dated = bool(len(known) and not (known % DAY).any() and (ticks % DAY).any())
        labels.due += are_dated * (DAY - 1e-3)
    else:  # whole numbers cannot be missing, so -1 or a huge one stands for never
        labels.due[
            (labels.due == -1) | (labels.due > _NEVER_IN_HISTORIES * len(ticks))
        ] = np.nan
    if (share := _share_early(labels, ticks)) > 0.5:
        unit = "a time" if is_by_time else "the number of a row, counted from 0"
        raise ValueError(
            f"{share:.0%} of the labels come before their events. `label_time=` is "
            f"when each label arrived, here read as {unit}, and not how long it took."
        )
    counts["before_event"] = int(np.count_nonzero(labels.due < own))
    counts["after_last_event"] = int(
        np.count_nonzero(labels.due > ticks[-1] + are_dated * DAY)
    )
    labels.due = np.maximum(labels.due, own)
    return are_dated


def _settle_labels(
    labels: Arrivals, n_events: int, counts: Counter[str]
) -> tuple[Codes, Floats, Arrivals]:
    """Return each event's last label and its time, and the labels that bring news."""
    is_dated = ~np.isnan(labels.due)
    labels = labels[np.lexsort([np.where(is_dated, labels.due, -np.inf), labels.rows])]
    is_dated = ~np.isnan(labels.due)
    follows = np.append(False, np.diff(labels.rows) == 0)[: len(is_dated)]
    is_same = follows & (labels.sides == np.roll(labels.sides, 1))
    counts["repeated"] = int(is_same.sum())
    counts["corrected"] = int(np.sum(follows & ~is_same))
    news = labels[~is_same | (is_dated & ~np.roll(is_dated, 1))]

    last = news[np.append(np.diff(news.rows) != 0, True)[: len(news.rows)]]
    truth, due = np.full(n_events, Truth.SILENT, np.int8), np.full(n_events, np.nan)
    truth[last.rows], due[last.rows] = last.sides, last.due
    counts["undated"] = int(np.sum(np.isnan(last.due) & (last.sides == Truth.POSITIVE)))
    return truth, due, news[~np.isnan(news.due)]
