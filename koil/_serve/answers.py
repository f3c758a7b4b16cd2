"""What a detector does with each kind of message, and its answer as plain values."""

import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy import sparse

from koil._detector.detector import Detector
from koil._detector.recipe import is_sparse
from koil._detector.verdicts import Verdict
from koil._features import InputError
from koil._serve.messages import Item, Message, Refusal

Answer = dict[str, Any]

_is_whole_number = re.compile(r"0|-?[1-9][0-9]*").fullmatch


def answer(detector: Detector, message: Message) -> Answer | list[Answer]:
    """Act on a message. The same messages in the same order give the same model."""
    try:
        answers = _ACTIONS[message.route](detector, message) if message.items else []
    except InputError as error:
        field = "label" if message.route == "labels" else error.field
        status = 409 if field == "id" else 422
        index = error.row if message.is_list else None
        raise Refusal(status, str(error), field, index) from None
    return answers if message.is_list else answers[0]


def _observe(detector: Detector, message: Message) -> list[Answer]:
    items = message.items
    ids = _ids(detector, items)
    # Reasons come first, since an event counts in the history that explains the next.
    if not message.is_list:
        reasons = _explain(detector, items[0])
        return [_to_answer(detector.observe(items[0]["record"], ids[0]), reasons)]

    state, explained = detector._up_to_date(), []
    rows: Any = [item["record"] for item in items]
    if is_sparse(state.engine.schema):
        encode = state.engine.encode_one
        rows = sparse.vstack(
            _each(lambda row: sparse.csr_matrix(encode(row, learning=False)), rows)
        )
    verdicts = detector._observe_many(
        state, rows, ids, lambda row: explained.append(_explain(detector, items[row]))
    )
    return list(map(_to_answer, verdicts, explained))


def _label(detector: Detector, message: Message) -> list[Answer]:
    items = message.items
    ids, labels = _ids(detector, items), [item["label"] for item in items]
    if message.is_list:
        outcomes = detector.label(ids, np.array(labels, dtype=object))
    else:
        outcomes = [detector.label(ids[0], labels[0])]
    return [
        {"id": item["id"], "outcome": outcome}
        for item, outcome in zip(items, outcomes, strict=True)
    ]


def _score(detector: Detector, message: Message) -> list[Answer]:
    def score(item: Item) -> Answer:
        return _to_answer(detector._preview(item["record"]), _explain(detector, item))

    return _each(score, message.items)


_ACTIONS = {"events": _observe, "labels": _label, "score": _score}


def _each(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    results = []
    try:
        for item in items:
            results.append(function(item))
    except InputError as error:
        error.row = len(results)
        raise
    return results


def _ids(detector: Detector, items: list[Item]) -> list[Hashable]:
    """17 and "17" are one event, as it was first spelled: few systems keep the type."""
    known = detector._fitted().engine.stream.events
    ids, new = [], set()
    for item in items:
        id = item["id"]
        if type(id) is int or _is_whole_number(id):
            twin = str(id) if type(id) is int else int(id)
            if (twin in known or twin in new) and id not in known:
                id = twin
            new.add(id)
        ids.append(id)
    return ids


def _explain(detector: Detector, item: Item) -> Answer | None:
    if not item.get("reasons"):
        return None
    why = detector.explain(item["record"])
    return {
        "baseline": why.baseline,
        "reasons": [vars(reason) for reason in why.reasons[: item["reasons"]]],
        "similar": [vars(case) for case in why.similar],
    }


def _to_answer(verdict: Verdict, reasons: Answer | None) -> Answer:
    score, probability, alert = verdict
    told = {"score": score, "probability": probability, "alert": alert}
    return told if reasons is None else told | reasons
