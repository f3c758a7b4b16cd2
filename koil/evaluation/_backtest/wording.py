"""A backtest's findings in plain sentences, for the terminal and for the report."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from koil._events.spans import DAY
from koil._runs.backtest import FIRST_DATE, Truth
from koil.evaluation._backtest.figures import CONFIDENCE, Figure
from koil.evaluation._backtest.study import REPORTS_IN, Study

TITLES = {
    "recall": "Cases caught (recall)",
    "money_share": "Money caught",
    "precision": "Alerts that are right (precision)",
    "auc": "AUC",
    "average_precision": "Average precision",
}
_NOT_SHARES = ("auc", "average_precision")
_TIME_UNITS = {"day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
_FEW_CASES = 30
_TOO_GOOD = 0.999
_INTERVAL = f"{CONFIDENCE:.0%} interval"

# What is counted on the way in: the thing, and what is said of it.
_TOLD = {
    "unmatched": ("label", "matched no event's ID"),
    "repeated": ("label", "repeated an earlier one, and counted once"),
    "corrected": ("label", "changed an earlier one; the last is taken as the truth"),
    "undated": ("positive label", "had no time: the model never heard of them"),
    "before_event": ("label", "had a time before the event's, and came just after it"),
    "after_last_event": ("label", "came after the last event, and count as the truth"),
    "repeated_ids": ("event", "repeated an earlier ID: only the first is replayed"),
    "expired": ("label", "came after the model had ceased to keep the event"),
    "bad_rows": ("event", "could not be read"),
    "missing_ids": ("event", "had no ID, so no label could match"),
}


def answer(study: Study) -> list[str]:
    """What koil would have caught, and whether that beats the existing score."""
    if not study.is_defined:
        which = "every one" if len(study.cases) else "none"
        return [
            f"There is nothing to measure: of {some(len(study.judged), 'judged event')}"
            f", {which} is a case. Check the labels, or use a longer history."
        ]
    ours, figures = study.catches["koil"], study.figures(study.catches)
    recall, precision = ours.shares["recall"], ours.shares["precision"]
    caught = f"{ours.n_caught:,.0f} of {some(len(study.cases), 'case')}"
    caught += f" ({percent(recall.value)})"
    if stake := study.money_at_stake:
        caught += f", and {percent(ours.money / stake)} of the money in them"
    return [
        f"With {some(study.capacity.count, 'review')} {study.capacity.per}, koil would "
        f"have caught {caught}.",
        *(_compare(study, figures["difference"]) if "against" in figures else ()),
        f"Of koil's {some(round(ours.n_alerts), 'alert')}, {percent(precision.value)} "
        "would have been right. Among all events, "
        f"{percent(len(study.cases) / len(study.judged))} are cases.",
        *_doubts(study),
    ]


def _compare(study: Study, differences: dict[str, Figure]) -> list[str]:
    theirs, gain = study.catches["against"], differences["recall"]
    caught = f"{theirs.n_caught:,.0f} ({percent(theirs.shares['recall'].value)})"
    if stake := study.money_at_stake:
        caught += f", and {percent(theirs.money / stake)} of the money"
    if gain.interval is None:
        finding = "The cases are too few, or too close in time, to say which is better."
    else:
        finding = {
            1: "So koil catches more, and by more than chance explains",
            0: "Chance could explain the difference",
            -1: "So koil catches fewer, and by more than chance explains",
        }[gain.sign]
        size = written("recall", gain)
        finding += f": {size} of recall ({_INTERVAL} {interval('recall', gain)})."
    money = differences.get("money_share")
    if money is not None and money.sign and money.sign != gain.sign:
        finding += f" In money, koil is {'ahead' if money.sign > 0 else 'behind'}."
    name = study.replayed.names.get("against")
    who = f"The existing score, {name}," if name else "The existing score"
    return [f"{who} would have caught {caught}.", finding]


def _doubts(study: Study) -> Iterator[str]:
    if study.plan.timing == "instant":
        yield (
            "Labels were taken to be instant, which flatters koil: real reports come "
            "late. Give their times, or a delay."
        )
    if study.replayed.n_warm_up and not study.n_reports_heard:
        yield "No case was reported before the events end, so koil could learn nothing."
    if len(study.cases) < _FEW_CASES:
        yield "With so few cases, these figures are rough."
    elif study.cards["koil"].ranking["auc"].value > _TOO_GOOD:
        yield (
            "The ranking is almost perfect. Check that no column was filled in after "
            "the outcome was known."
        )


def scope(study: Study) -> Iterator[str]:
    """Which events are judged, and why the others are not."""
    span = f", {stretch(study, study.start, study.stop)}" if len(study.judged) else ""
    n_events = some(study.n_rows, "event")
    yield f"The figures are for {len(study.judged):,} of {n_events}{span}."
    if study.start:
        yield f"The first {study.start:,} are left out as the model's warm-up."
    if study.reports_end_early:
        yield "The reports stop before the events do."
    if n_recent := study.n_rows - study.stop:
        left_out = f"The last {n_recent:,} are left out as too recent:"
        wait = duration(study.wait, study.plan.is_by_time)
        share = study.delays.share_by(study.wait)
        if share >= REPORTS_IN - 1e-9:
            yield f"{left_out} it takes {wait} for {REPORTS_IN:.0%} of reports to come."
        else:
            yield (
                f"{left_out} their reports cannot have come yet. The history is short, "
                f"so even the last judged events, after {wait}, have had only about "
                f"{share:.0%} of theirs. Some alerts counted as wrong were right."
            )
    truth = study.plan.truth[study.start : study.stop]
    if n_silent := np.count_nonzero(truth == Truth.SILENT):
        fate = "count as negative" if study.silence_is_negative else "are left out"
        yield f"Events with no label {fate}: {n_silent:,}."
    if n_blank := np.count_nonzero(truth == Truth.BLANK):
        yield f"Events whose report has a blank label are left out: {n_blank:,}."


def inputs(study: Study) -> Iterator[str]:
    """How the input was read, and what was odd in it."""
    plan, withheld = study.plan, study.replayed.withheld
    if plan.timing == "fixed":
        delay = duration(
            np.nanmax(plan.due - study.ticks(plan.is_by_time)), plan.is_by_time
        )
        yield f"Every label was taken to be {delay} late."
    elif plan.timing == "reported" and not np.isnan(plan.due[study.is_case]).all():
        half, most = (
            duration(study.delays.quantile(share), plan.is_by_time)
            for share in (0.5, 0.9)
        )
        yield f"Half of the cases were reported within {half}, and 90% within {most}."
    if plan.labels_are_dated:
        yield "The labels have dates without hours, so each came at the end of its day."
    if plan.order is not None:
        yield "The events were put in order of time."
    for key, (noun, fate) in _TOLD.items():
        if count := plan.counts[key]:
            examples = ", ".join(map(repr, plan.examples.get(key, ())))
            yield f"{some(count, noun)} {fate}{examples and f' (such as {examples})'}."
    if study.is_turned:
        yield f"Cases score low by {rival(study)}, so its lowest scores are its alerts."
    for values, what in [
        (plan.against, "no existing score, and rank last by it"),
        (plan.amounts, "no amount, and count as 0"),
    ]:
        if values is not None and (count := int(np.isnan(values).sum())):
            yield f"{some(count, 'event')} had {what}."
    if withheld:
        yield f"The model did not see these columns: {', '.join(withheld)}."


def rival(study: Study) -> str:
    return study.replayed.names.get("against") or "the existing score"


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Whole percents, but never so round that a little looks like none or all."""
    if math.isnan(share):
        return "n/a"
    if 0 < share < 0.095:
        return f"{100 * share:#.2g}%" if share >= 1e-5 else "under 0.001%"
    if 0.99 < share < 1:
        return f"{share:.1%}" if share <= 0.999 else "over 99.9%"
    return f"{share:.0%}"


def written(key: str, figure: Figure) -> str:
    """A figure's value. A difference of shares is in percentage points."""
    is_points = figure.n_trials is None and key not in _NOT_SHARES
    text = _number(key, figure, figure.value)
    return f"{text} points" if is_points and not math.isnan(figure.value) else text


def interval(key: str, figure: Figure) -> str:
    return " to ".join(_number(key, figure, end) for end in figure.interval or ())


def verdict(difference: Figure) -> str:
    if difference.interval is None:
        return "too few cases to tell"
    return {1: "better", 0: "within chance", -1: "worse"}[difference.sign]


def _number(key: str, figure: Figure, value: float) -> str:
    if math.isnan(value):
        return "n/a"
    if figure.n_trials is None:
        return f"{value:+.3f}" if key in _NOT_SHARES else f"{100 * value:+.1f}"
    return f"{value:.3f}" if key in _NOT_SHARES else percent(value)


def money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:,.2f}"


def unit_of(length: float, is_time: bool) -> tuple[str, float]:
    """The unit to give a delay in, and its size."""
    if not is_time:
        return "event", 1.0
    return next((u for u in _TIME_UNITS.items() if length >= u[1]), ("second", 1.0))


def duration(length: float, is_time: bool) -> str:
    unit, size = unit_of(length, is_time)
    count = round(length / size, 1 if length < 10 * size else 0)
    return f"{count:,.15g} {unit}{'' if count == 1 else 's'}"


def moment(study: Study, row: int) -> str:
    """When an event happened, as finely as the length of the history calls for."""
    if study.times is None:
        return f"row {row:,}"
    length = float(study.times[-1] - study.times[0])
    return date(study.times[row], with_hour=length < 3 * DAY)


def stretch(study: Study, start: int, stop: int) -> str:
    return f"from {moment(study, start)} to {moment(study, stop - 1)}"


def date(seconds: float, *, with_hour: bool = False) -> str:
    if abs(seconds) < FIRST_DATE:
        return f"day {seconds / DAY:,.{2 * with_hour}f}"
    when = datetime(1970, 1, 1) + timedelta(seconds=min(max(seconds, -6e10), 25e10))
    return f"{when.day} {when:%b %Y}" + f", {when:%H:%M}" * with_hour
