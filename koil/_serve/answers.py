"""What a pipeline does with each kind of message, and what it answers.

The same lists in the same order give the same model and the same answers. A journal's
replay rests on that.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar, cast

from koil._detector.naming import indexed_row
from koil._detector.pipeline import Pipeline, Rows
from koil._detector.reasons import Explanation
from koil._detector.verdicts import Reports, Verdict
from koil._matrices import csr, stack
from koil._records import InputError, as_table
from koil._serve.messages import (
    Answer,
    Cause,
    Complaint,
    Count,
    Erasure,
    Event,
    Feedback,
    Id,
    Judgement,
    Precedent,
    Receipt,
    Refusal,
    Request,
    Withdrawal,
)

Taken = TypeVar("Taken")
Action = Callable[[Pipeline, Sequence[Taken]], Sequence[Answer]]


def answer(pipeline: Pipeline, request: Request) -> Answer | Sequence[Answer]:
    """Act on a request, or raise a `Refusal`."""
    action = _ACTIONS[request.route]
    if request.is_partial:
        return sift(action, pipeline, request.items)
    try:
        answers = action(pipeline, request.items) if request.items else []
    except InputError as error:
        index = (error.row or 0) if request.is_list else None
        raise _refusal_of(error, request.items[0], index) from None
    return answers if request.is_list else answers[0]


def sift(
    action: Action[Taken], pipeline: Pipeline, items: Sequence[Taken | Complaint]
) -> list[Answer]:
    """Act on the good items, in order, and answer each bad one with a complaint."""

    def by_halves(part: Sequence[Taken]) -> Sequence[Answer]:
        try:
            return action(pipeline, part)
        except InputError as error:  # after any other, the model may have changed
            if len(part) == 1:
                return [_refusal_of(error, part[0]).complaint]
        middle = len(part) // 2
        return [*by_halves(part[:middle]), *by_halves(part[middle:])]

    read = [item for item in items if not isinstance(item, Complaint)]
    told = iter(by_halves(read) if read else [])
    answers = [item if isinstance(item, Complaint) else next(told) for item in items]
    for index, answer in enumerate(answers):
        if type(answer) is Complaint:
            answer.index = index
    return answers


def take(pipeline: Pipeline, items: Sequence[Event | Feedback]) -> Sequence[Answer]:
    """Observe events and learn labels in the order given, all or none."""
    if len(items) == 1:
        return [_take_one(pipeline, items[0])]
    events: list[Event] = []
    labels: list[Feedback] = []
    n_scored = []
    for item in items:
        if isinstance(item, Event):
            events.append(item)
        else:
            labels.append(item)
            n_scored.append(len(events))
    reports = None
    if labels:
        ids, values, times = _columns_of(labels)
        reports = Reports(ids, values, n_scored, times)
    rows = _rows_of(pipeline, events)
    verdicts = pipeline.observe(rows, [event.id for event in events], reports)
    judgements = [
        _judge_observed(pipeline, event, verdict)
        for event, verdict in zip(events, verdicts, strict=True)
    ]
    if not labels:
        return judgements
    judged: Iterator[Answer] = iter(judgements)
    received: Iterator[Answer] = map(Receipt, ids, verdicts.outcomes)
    return [next(judged if type(item) is Event else received) for item in items]


def score(pipeline: Pipeline, events: Sequence[Event]) -> Sequence[Answer]:
    """Judge events, and change nothing."""
    if len(events) == 1:
        verdicts = [pipeline.score_one(events[0].record)]
    else:
        verdicts = list(pipeline.score(_rows_of(pipeline, events)))
    judgements = [_judge(pipeline, verdict) for verdict in verdicts]
    for event, judgement in zip(events, judgements, strict=True):
        if event.reasons:
            _add_reasons(judgement, pipeline.explain(event.record), event.n_reasons)
    return judgements


def _rows_of(pipeline: Pipeline, events: Sequence[Event]) -> Rows:
    if not events or not pipeline.schema.is_sparse:
        return as_table([event.record for event in events])
    rows = []
    for row, event in enumerate(events):
        try:
            rows.append(
                csr(indexed_row(event.record, pipeline.schema.n_features)[None])
            )
        except InputError as error:
            error.row = row
            raise
    return stack(rows)


def _take_one(pipeline: Pipeline, item: Event | Feedback) -> Answer:
    if isinstance(item, Feedback):
        return Receipt(item.id, pipeline.label_one(item.id, item.label, item.at))
    return _judge_observed(pipeline, item, pipeline.observe_one(item.record, item.id))


def _label(pipeline: Pipeline, labels: Sequence[Feedback]) -> Sequence[Answer]:
    """A list of labels is learned in the order of their events."""
    if len(labels) == 1:
        return [_take_one(pipeline, labels[0])]
    ids, values, times = _columns_of(labels)
    return list(map(Receipt, ids, pipeline.label(ids, values, times)))


def _columns_of(
    labels: Sequence[Feedback],
) -> tuple[list[Id], list[object], list[object] | None]:
    times: list[object] = [label.at for label in labels]
    return (
        [label.id for label in labels],
        [label.label for label in labels],
        None if times.count(None) == len(times) else times,
    )


def _forget(pipeline: Pipeline, items: Sequence[Erasure]) -> Sequence[Answer]:
    return [Count(pipeline.forget(item.entity)) for item in items]


def _withdraw(pipeline: Pipeline, items: Sequence[Withdrawal]) -> Sequence[Answer]:
    try:
        return [Count(pipeline.withdraw(item.since)) for item in items]
    except ValueError as error:
        raise Refusal(422, str(error), "since") from None


_ACTIONS = cast(
    dict[str, Action[object]],
    {
        "events": take,
        "labels": _label,
        "score": score,
        "forget": _forget,
        "withdraw": _withdraw,
    },
)


def _judge(pipeline: Pipeline, verdict: Verdict) -> Judgement:
    score, probability, alert = verdict
    judgement = Judgement(score=score, probability=probability, alert=alert)
    if pipeline.settings.let_through:
        judgement.let_through = verdict.let_through
    return judgement


def _judge_observed(pipeline: Pipeline, event: Event, verdict: Verdict) -> Judgement:
    judgement = _judge(pipeline, verdict)
    if event.id is None:
        judgement.id = str(verdict.id)
    if event.reasons:
        # It has counted, though a small `max_waiting` may have let it go already.
        with suppress(InputError):
            why = pipeline.explain_event(verdict.id, event.record)
            _add_reasons(judgement, why, event.n_reasons)
    return judgement


def _add_reasons(judgement: Judgement, why: Explanation, n_reasons: int) -> None:
    judgement.baseline = why.baseline
    judgement.reasons = [Cause(**vars(reason)) for reason in why.reasons[:n_reasons]]
    judgement.similar = [Precedent(**vars(case)) for case in why.similar]


def _refusal_of(error: InputError, item: object, index: int | None = None) -> Refusal:
    field = error.field or ("label" if isinstance(item, Feedback) else None)
    return Refusal(409 if field == "id" else 422, str(error), field, index)
