"""The HTML report: what each of its sections shows."""

import base64
import hashlib
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from importlib.resources import files
from itertools import pairwise

import jinja2
import numpy as np
from markupsafe import Markup

import koil
from koil._events.spans import DAY, Span
from koil._records import printable
from koil._runs.backtest import Sample
from koil.evaluation._backtest import charts, wording
from koil.evaluation._backtest.figures import CONFIDENCE, N_STRETCHES, Figure, wilson
from koil.evaluation._backtest.study import Study
from koil.evaluation._backtest.wording import money, percent
from koil.evaluation._capacity import origin_of, periods_of

Context = dict[str, object]  # for the template

_ROUND_COUNTS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_CAPACITY_RANGE = 20  # the control goes so many times below and above the chosen one
_CALENDAR = {"hour": 3600.0, "day": DAY, "week": 7 * DAY, "four weeks": 28 * DAY}
_FEWEST_PERIODS, _MOST_PERIODS = 4, 110
_PROBABILITY_EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9)
_FEWEST_IN_GROUP = 20
_N_COLUMNS, _N_SAMPLES, _N_REASONS = 10, 4, 3
_N_ENTITY_COLUMNS, _N_ENTITIES, _FEWEST_ENTITIES = 4, 5, 10
_LEAST_SHARE = 0.02  # that a column has in the alerts, for its entities to be shown
_WIDEST_TEXT = 160


def render(study: Study) -> str:
    """Return the page. It loads nothing, and only its own script may run in it."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(percent=percent, money=money, count="{:,.0f}".format)
    templates.filters.update(text=printable, short=_short)
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("report.css", "report.js")
    )
    return templates.get_template("report.html").render(
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=koil.__version__,
        source=study.replayed.names.get("events"),
        n_events=study.n_rows,
        span=None if study.times is None else wording.stretch(study, 0, study.n_rows),
        answer=wording.answer(study),
        scope=list(wording.scope(study)),
        inputs=list(wording.inputs(study)),
        rival=wording.rival(study) if "against" in study.cards else None,
        has_money=bool(study.money_at_stake),
        review=str(study.capacity),
        titles=wording.TITLES,
        confidence=CONFIDENCE,
        n_stretches=N_STRETCHES,
        findings=_findings(study) if study.is_defined else None,
    )


def _findings(study: Study) -> Context:
    samples = _judge_samples(study)
    columns = _weigh_columns(samples)
    return {
        "capacity": _capacity(study),
        "periods": _periods(study),
        "calibration": _calibration(study),
        "delays": _delays(study),
        "columns": columns[:_N_COLUMNS],
        "entities": _entities(
            study, [name for name, share in columns if share >= _LEAST_SHARE]
        ),
        "moved": _moved(study),
        "samples": {
            kind: [_show(study, each) for each in _spread(found)]
            for kind, found in samples.items()
        },
    }


def _capacity(study: Study) -> Context:
    """Every step of the control is written here, so its script only swaps text."""
    chosen, per = study.capacity.count, study.capacity.per
    largest = np.unique(study.periods[study.judged], return_counts=True)[1].max()
    most = max(min(chosen * _CAPACITY_RANGE, largest), 2)
    least = min(chosen, most) / _CAPACITY_RANGE
    rounded = {round(n * 10**power) for n in _ROUND_COUNTS for power in range(10)}
    counts = sorted({chosen, *(n for n in rounded if least <= n <= most)})

    steps, curves = [], _new_curves()
    for count in counts:
        catches = study.catches_at(count)
        ours = catches["koil"]
        texts = {
            "capacity": f"{count:,} {per}",
            "alerts": f"{ours.n_alerts:,.0f}",
            "alert_rate": percent(ours.n_alerts / len(study.judged)),
            "caught": f"{ours.n_caught:,.0f}",
            "wrong": f"{ours.n_alerts - ours.n_caught:,.0f}",
            "money": money(ours.money),
        }
        for name, figures in study.figures(catches).items():
            texts |= _texts(name, figures)
        for name, catch in catches.items():
            for key, figure in catch.shares.items():
                curves[key][name].append(figure.value)
        steps.append(texts)
    return {
        "steps": steps,
        "shifts": charts.marker_shifts(counts, chosen),
        "chosen": counts.index(chosen),
        "n_cases": len(study.cases),
        "money": study.money_at_stake,
        "charts": {
            key: charts.by_capacity(counts, curves[key], chosen, per)
            for key in ("recall", "precision")
        },
    }


def _new_curves() -> dict[str, dict[str, list[float]]]:
    """By figure, and then by score."""
    return defaultdict(lambda: defaultdict(list))


def _texts(name: str, figures: dict[str, Figure]) -> dict[str, str]:
    texts = {}
    for key, figure in figures.items():
        texts[f"{name}.{key}"] = wording.written(key, figure)
        texts[f"{name}.{key}.interval"] = wording.interval(key, figure)
        if name == "difference":
            texts[f"verdict.{key}"] = wording.verdict(figure)
    return texts


def _periods(study: Study) -> Context:
    """Performance by week, or by a period that suits a shorter or longer history."""
    unit, period = _choose_period(study)
    ticks = study.ticks(period.is_time)
    numbers = periods_of(ticks, period)
    numbers = np.arange(numbers[0], numbers[-1] + 2)
    edges = origin_of(period) + period.length * numbers

    rows, lines = [], _new_curves()
    for edge, (start, stop) in zip(
        edges[:-1], pairwise(ticks.searchsorted(edges)), strict=True
    ):
        known = start + np.flatnonzero(study.is_known[start:stop])
        row: Context = {
            "name": wording.date(edge, with_hour=unit == "hour")
            if period.is_time
            else f"row {edge:,.0f}",
            "is_judged": study.start < stop and start < study.stop,
            "n_events": stop - start,
            "n_cases": study.is_case[known].sum(),
        }
        for name in study.cards:
            card = study.scorecard(name, known)
            figures = card.ranking | card.catch(study.capacity.count).shares
            row[name] = {key: wording.written(key, f) for key, f in figures.items()}
            for key, figure in figures.items():
                lines[key][name].append(figure.value)
        rows.append(row)

    edges = np.clip(edges, ticks[0], max(ticks[-1], ticks[0] + 1))
    judged = ticks[[study.start, study.stop - 1]]
    drawn = {
        key: charts.over_time(
            edges, lines[key], judged, is_time=period.is_time, is_share=key == "recall"
        )
        for key in ("recall", "average_precision")
    }
    return {"unit": unit, "rows": rows, "charts": drawn}


def _choose_period(study: Study) -> tuple[str, Span]:
    length = 0.0 if study.times is None else study.times[-1] - study.times[0]
    for unit in ("week", "day", "hour", "four weeks"):
        if _FEWEST_PERIODS <= length / _CALENDAR[unit] <= _MOST_PERIODS:
            return unit, Span(_CALENDAR[unit], is_time=True)
    if length > _CALENDAR["week"]:
        return "year", Span(365.25 * DAY, is_time=True)
    n_rows = max(float(f"{study.n_rows / 15:.1g}"), 1)
    return f"{n_rows:,.0f} events", Span(n_rows)


def _calibration(study: Study) -> Context | None:
    if study.replayed.probabilities is None:
        return None
    said = study.replayed.probabilities[study.judged]
    is_case = study.is_case[study.judged]
    groups = np.digitize(said, _PROBABILITY_EDGES)
    sizes, expected, found = (np.bincount(groups, w) for w in (None, said, is_case))
    shown = sizes >= min(_FEWEST_IN_GROUP, sizes.max())
    sizes, expected, found = sizes[shown], expected[shown], found[shown]
    intervals = np.array(list(map(wilson, found / sizes, sizes)))
    return {
        "expected": said.sum(),
        "found": is_case.sum(),
        "chart": charts.calibration(expected / sizes, found / sizes, intervals),
    }


def _delays(study: Study) -> Context | None:
    curve, is_time = study.delays, study.plan.is_by_time
    if not (longest := curve.quantile(0.99)):
        return None
    unit, size = wording.unit_of(longest, is_time)
    lengths = np.linspace(0, 1.1 * longest, 200)
    return {
        "is_fixed": study.plan.timing == "fixed",
        "half": wording.duration(curve.quantile(0.5), is_time),
        "most": wording.duration(curve.quantile(0.9), is_time),
        "chart": charts.delays(lengths / size, [*map(curve.share_by, lengths)], unit),
    }


def _judge_samples(study: Study) -> dict[str, list[Sample]]:
    """Sort the explained events by what the chosen capacity makes of them."""
    kinds = {(True, True): "caught", (True, False): "wrong", (False, True): "missed"}
    found: dict[str, list[Sample]] = {kind: [] for kind in kinds.values()}
    for sample in study.replayed.evidence.samples:
        row = sample.row
        if study.start <= row < study.stop and study.is_known[row]:
            is_alert = study.places["koil"].n_above[row] < study.capacity.count
            if kind := kinds.get((is_alert, study.is_case[row])):
                found[kind].append(sample)
    return found


def _weigh_columns(samples: dict[str, list[Sample]]) -> list[tuple[str, float]]:
    """Each column's share in all that raised the scores of the sampled alerts."""
    raised: dict[str, float] = defaultdict(float)
    for sample in samples["caught"] + samples["wrong"]:
        for reason in sample.explanation.reasons:
            raised[reason.column] += max(reason.contribution, 0)
    total = sum(raised.values())
    shares = [(name, part / total) for name, part in raised.items() if part]
    return sorted(shares, key=lambda pair: -pair[1])


@dataclass(frozen=True)
class _Entity:
    name: str
    n_cases: int
    recall: float
    money: float


def _entities(study: Study, columns: list[str]) -> dict[str, list[_Entity]]:
    """For the weightiest columns of many values, the values with the most cases."""
    entities, rows = study.replayed.evidence.entities, study.cases
    chances = study.places["koil"][rows].chances(study.capacity.count)
    amounts = np.zeros(len(rows)) if study.amounts is None else study.amounts[rows]
    tables: dict[str, list[_Entity]] = {}
    for column in filter(entities.__contains__, columns):
        names = np.array([entities[column].get(row) for row in rows.tolist()], object)
        counts = Counter(filter(None, names))
        top = [(name, n) for name, n in counts.most_common(_N_ENTITIES) if n > 1]
        if top and len(counts) >= _FEWEST_ENTITIES and len(tables) < _N_ENTITY_COLUMNS:
            tables[column] = [
                _Entity(
                    name, n, chances[names == name].mean(), amounts[names == name].sum()
                )
                for name, n in top
            ]
    return tables


def _moved(study: Study) -> Context:
    """What `health` said as the replay went on, column by column."""
    checks = study.replayed.evidence.moves
    seen = defaultdict(list)
    for row, moved in checks:
        for column, how in moved.items():
            seen[column].append((row, how))
    columns = [
        {
            "name": column,
            "first": wording.moment(study, notes[0][0]),
            "last": wording.moment(study, notes[-1][0]),
            "how": notes[-1][1],
            "n_checks": len(notes),
        }
        for column, notes in sorted(seen.items(), key=lambda item: -len(item[1]))
    ]
    return {"n_checks": len(checks), "columns": columns}


def _spread(samples: list[Sample]) -> list[Sample]:
    """A few from all through the history, the latest first."""
    return samples[:: -math.ceil(len(samples) / _N_SAMPLES) or 1]


def _show(study: Study, sample: Sample) -> Context:
    row, replayed, plan = sample.row, study.replayed, study.plan
    given = row if plan.order is None else plan.order[row]
    probabilities = replayed.probabilities
    return {
        "name": f"Row {given:,}" if sample.id is None else sample.id,
        "when": None
        if study.times is None
        else wording.date(study.times[row], with_hour=True),
        "amount": None if study.amounts is None else study.amounts[row],
        "probability": None if probabilities is None else probabilities[row],
        "place": study.places["koil"].n_above[row] + 1,
        "reasons": sample.explanation.terms(_N_REASONS)[:_N_REASONS],
    }


def _short(value: object) -> str:
    text = str(value)
    return printable(text if len(text) <= _WIDEST_TEXT else text[:_WIDEST_TEXT] + "…")
