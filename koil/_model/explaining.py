"""Why the memory gave a score: each column's part, and its entity's past in words."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from itertools import filterfalse, islice
from math import floor, isnan, log10
from statistics import median
from typing import NamedTuple

import numpy as np

from koil._core.memory.histories import Fact
from koil._core.memory.memory import Memory
from koil._core.memory.scout import TOKENS_A_SIGNAL
from koil._core.memory.signals import CODING, LABEL_SCALES, TIME_SCALES, Course, Kind
from koil._core.memory.tokens import Reading
from koil._model.base import Flags, Floats
from koil._model.plan import Plan, Track

_NEVER = int(Reading.NEVER)  # NumPy compares with an enum slowly
# For a fact to be told: its part in the score, and its share of the weightiest one's.
_LEAST_PART, _LEAST_SHARE = 0.1, 0.2
_MOST_FACTS = 2  # of a column
_UNITS = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class Ablation:
    """A hidden column's tokens add what they do, on average, to recent rows."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        places = {name: place for place, name in enumerate(plan.columns)}
        self._is_source = np.zeros((plan.trace_width, len(places)), np.float32)
        for cell, (_, columns, _) in enumerate(plan.cells):
            self._is_source[cell, [places[name] for name in columns]] = 1

    def traces(self, memory: Memory, trace: Floats, masks: Flags) -> Floats:
        """A trace for each mask, of which only the learner's features are changed."""
        plan, families = self._plan, memory.families
        traces, recent = trace[None].repeat(len(masks), 0), memory.typical_traces()
        if not len(recent):
            return traces
        is_hidden = masks @ self._is_source.T > 0
        first, second = families["first"], families["second"]
        is_replaced = is_hidden[:, first["cell"]] | is_hidden[:, second["cell"]]
        is_replaced &= first["reading"] != _NEVER

        own = memory.contributions(trace[None]).astype(float)
        change = memory.contributions(recent) / len(recent) - own
        changes = is_replaced @ change.reshape(len(families), -1)
        before = own.sum(axis=0)
        after = before + changes.reshape(-1, *before.shape)
        weights = memory.hedge.shares()
        traces[:, 0] += (_scores(after) - _scores(before)) @ weights
        effects = plan.effect_cells[1:]
        adds_to = families["effect"][:, None] == np.arange(1, len(effects) + 1)
        traces[:, effects] += (is_replaced * (change[:, 0] @ weights)) @ adds_to

        numbers = plan.numbers
        ordered = np.sort(recent[:, numbers], axis=0)
        middle = (ordered == ordered).sum(axis=0) // 2
        medians = ordered[middle, np.arange(len(middle))]
        traces[:, numbers] = np.where(is_hidden[:, numbers], medians, trace[numbers])
        return traces


def _scores(sums: Floats) -> Floats:
    return sums[..., 0, :] / np.sqrt(1 + sums[..., 1, :])


def tell_facts(plan: Plan, memory: Memory, trace: Floats) -> dict[str, str]:
    """By column, the facts of its entity's past that raised the score most."""
    recent = memory.typical_traces()
    if not len(recent):
        return {}
    # Facts of one topic say much the same, so their parts add up, and one speaks.
    topics: dict[tuple[str, Hashable], list[_Finding]] = defaultdict(list)
    for finding in _findings(plan, memory, trace, recent):
        topics[finding.column, finding.topic].append(finding)
    weights = {key: sum(each.part for each in found) for key, found in topics.items()}
    least = max(_LEAST_PART, _LEAST_SHARE * max(weights.values(), default=0))

    facts: dict[str, list[str]] = defaultdict(list)
    for column, topic in sorted(topics, key=lambda key: -weights[key]):
        if weights[column, topic] > least and len(facts[column]) < _MOST_FACTS:
            found = sorted(topics[column, topic], key=lambda each: -each.part)
            facts[column] += islice(filter(None, (each.tell() for each in found)), 1)
    return {column: ". ".join(told) for column, told in facts.items() if told}


class _Finding(NamedTuple):
    """A fact that raised the score. Few are told, so its sentence is left for later."""

    column: str
    topic: Hashable
    part: float
    tell: Callable[[], str | None]


def _findings(
    plan: Plan, memory: Memory, trace: Floats, recent: Floats
) -> Iterator[_Finding]:
    usual = memory.contributions(recent) / len(recent)
    parts = (memory.contributions(trace[None]) - usual)[:, 0] @ memory.hedge.shares()
    first, seats = memory.families["first"], plan.signal_seats

    topic: Hashable
    tracks = {track.cell: track for track in plan.watched}
    signals = first[seats][::TOKENS_A_SIGNAL].tolist()
    by_signal = parts[seats].reshape(-1, TOKENS_A_SIGNAL).sum(axis=1).tolist()
    for (reading, cell, _, place, *_), part in zip(signals, by_signal, strict=True):
        if reading != _NEVER and part > 0:
            track = tracks[cell]
            topic = "labels" if track.kind == Kind.RATES else (track.kind, track.other)
            tell = partial(_tell_signal, plan, track, place, trace, recent)
            yield _Finding(plan.cells[cell].columns[0], topic, part, tell)

    entities = plan.entities
    own = entities["facts_cell"][(entities["is_own"] > 0) & (entities["partner"] < 0)]
    cells = first["cell"][: seats.start]
    is_told = (parts[: seats.start] > 0) & (cells[:, None] == own).any(axis=1)
    for family in is_told.nonzero()[0].tolist():
        _, (_, cell, _, start, *_), (_, amount, *_), *_ = memory.families[family].item()
        if facts := int(trace[cell]):
            tell = partial(_tell_history, plan, facts, start, amount)
            topic = _topic_of_history(plan, start, amount)
            yield _Finding(plan.cells[cell].columns[0], topic, parts.item(family), tell)


def _topic_of_history(plan: Plan, start: int, amount: int) -> Hashable:
    if start >= Fact.RELATIVE:
        return int(Kind.COURSE), plan.values.index(amount)
    return start if start in (Fact.COUNT, Fact.GAP) else "labels"


def _tell_history(plan: Plan, facts: int, start: int, amount: int) -> str | None:
    """The sentence of the fact that starts at this bit, if it has one."""
    if start == Fact.COUNT:
        return "seen for the first time" if facts & 31 == 1 else None
    if start == Fact.GAP:
        gap = 2.0 ** (2 * (facts >> start & 31) - 1) - 1
        return f"last seen {_span(gap, plan.clock_cell >= 0)} ago"
    if start >= Fact.RELATIVE:
        share, name = ((facts >> start & 31) - 15.5) / 15, plan.cells[amount].columns[0]
        if not 0.2 < abs(share) < 1:
            return None
        ratio = _figure((1 + share) / (1 - share), 1)
        return f"{name} is about {ratio} times its usual"
    latest = f"{facts >> Fact.LATEST & 15:b}"[1:]
    if "1" not in latest:
        return "has had a positive label" if latest else None
    if latest[-1] == "1" and latest.count("1") == 1:
        return "its last label was positive"
    return f"positive in {latest.count('1')} of its last {len(latest)} labels"


def _tell_signal(
    plan: Plan, track: Track, place: int, trace: Floats, recent: Floats
) -> str | None:
    name, pace = plan.survey.fields[track.other].name, plan.survey.pace
    cell = trace.item(track.cell)
    own = [_signal(track, cell, each) for each in range(len(CODING[track.kind]))]
    if isnan(own[place]):
        return None
    if track.kind == Kind.COURSE:
        return _tell_course(name, trace[plan.values[track.other]], own, place)
    rows = TIME_SCALES[place]
    if track.kind == Kind.RATES:
        place = place % len(LABEL_SCALES) + len(LABEL_SCALES)
        rows = LABEL_SCALES[place - len(LABEL_SCALES)]
    others = (_signal(track, each, place) for each in recent[:, track.cell].tolist())
    sizes = own[place], median([own[place], *filterfalse(isnan, others)])

    if track.kind == Kind.SUMS:
        unit = plan.tracks["unit"][plan.tracks["cell"] == track.cell].item()
        size, usual = (_figure(size * unit, 2) for size in sizes)
        what = f"{name} adds up to {size}"
    else:
        # The signal leaves the row itself out.
        is_own = track.kind != Kind.RATES and track.book == track.field
        size, usual = (f"{round(size + is_own):,}" for size in sizes)
        what = f"{size} {'event' if track.kind == Kind.COUNTS else 'positive'}"
        what += "s" * (size != "1")
        if track.kind == Kind.DISTINCT:
            what = (
                f"only one {name}"
                if size == "1"
                else f"{size} different {_plural(name)}"
            )
    if track.book != track.field:
        what += f" as {plan.survey.fields[track.book].name}"
    span = _span(rows * (pace or 1), bool(pace))
    return None if size == usual else f"{what} in {span}; usually {usual}"


def _tell_course(name: str, x: float, signals: list[float], place: int) -> str:
    share = signals[
        Course.FROM_LAST if place == Course.FROM_LAST else Course.FROM_USUAL
    ]
    before = None  # a share of 1 is from or to 0, or across it
    if abs(share) < 0.97:
        before = _figure(
            x * (1 - share * np.sign(x)) / (1 + share * np.sign(x)),
            2 + (abs(share) < 0.2),
        )
    if place == Course.LEVEL:
        return (
            f"its {name} is usually higher than that of {signals[place]:.0%} of events"
        )
    now = f"{name} is {_figure(x, 6)}"
    if place in (Course.DRIFT, Course.CREEP):
        size, side = abs(signals[place]), "above" if signals[place] > 0 else "below"
        usual = f"its usual {before or 'level'}"
        return f"{now}, and has lately run {size:.1f} times its noise {side} {usual}"
    when = "last time" if place == Course.FROM_LAST else "usually"
    return f"{now}; {when} {before or ('far lower' if share > 0 else 'far higher')}"


@cache
def _meanings(kind: int) -> list[list[float]]:
    """For each byte of a track's cell, the value that each of its codes stands for."""
    origins, steps, gains = CODING[kind].T[..., None]
    codes = np.arange(256)
    part, whole = np.modf(np.abs(codes - origins) / steps)
    sizes = np.sign(codes - origins) * (2**whole * (1 + part) - 1) / gains
    return np.where(codes > 0, sizes, np.nan).tolist()


def _signal(track: Track, cell: float, place: int) -> float:
    return _meanings(track.kind)[place][int(cell) >> 8 * place & 255]


def _figure(x: float, n_digits: int) -> str:
    if not 1e-4 < abs(x) < 1e15:
        return f"{x:.{n_digits}g}"
    n_decimals = n_digits - 1 - floor(log10(abs(x)))
    text = f"{round(x, n_decimals):,.{max(n_decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _span(length: float, is_time: bool) -> str:
    if not is_time:
        return f"about {_figure(length, 2)} row{'s' * (length != 1)}"
    unit = next(
        (unit for unit, size in _UNITS.items() if length >= 1.5 * size), "second"
    )
    count = _figure(length / _UNITS[unit], 1 + (length >= 10 * _UNITS[unit]))
    return f"about {count} {unit}{'s' * (count != '1')}"


def _plural(name: str) -> str:
    if name[-1:].islower() and name[-1] not in "hsxyz":
        return f"{name}s"
    return f"values of {name}"
