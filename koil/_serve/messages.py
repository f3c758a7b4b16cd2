"""What callers send and are told, over HTTP and Kafka alike, and how it is read."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from koil._detector.verdicts import Outcome
from koil._records import shown

MAX_BYTES = 4 * 2**20
MAX_ITEMS = 10_000
MAX_EXPLAINED = 1_000
MAX_DEPTH = 16
MAX_NAME = 200  # characters of an ID or a label
MAX_REASONS = 10_000
USUAL_REASONS = 3

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Id = Annotated[Name | int, Meta(description='17 and "17" are one event.')]
Value = Any  # to msgspec, `object` is a class like any other
Record = dict[str, Value]
Time = Annotated[
    Name | Annotated[int, Meta(ge=-(2**62), le=2**62)] | float,
    Meta(description="ISO text or seconds from 1970; with no clock, a row's number."),
]
Reasons = Annotated[
    Annotated[int, Meta(ge=0, le=MAX_REASONS)] | bool,
    Meta(description=f"How many columns to name; true is {USUAL_REASONS}."),
]


class Event(Struct, forbid_unknown_fields=True, gc=False):
    """A record to score. Without an ID it is given one."""

    record: Record
    id: Id | None = None
    reasons: Reasons | UnsetType = UNSET

    @property
    def n_reasons(self) -> int:
        return USUAL_REASONS if self.reasons is True else self.reasons or 0


class Feedback(Struct, forbid_unknown_fields=True, gc=False):
    """An event's label, or a correction of it. Null says that it was blocked."""

    id: Id
    label: Name | int | float | bool | None
    at: Time | None = None


class Erasure(Struct, forbid_unknown_fields=True):
    """An entity to forget, as a column and its value."""

    entity: Annotated[dict[str, str | int], Meta(min_length=1)]


class Withdrawal(Struct, forbid_unknown_fields=True):
    """Takes back every label that came at or after a time of the stream."""

    since: Time


class Options(Struct, frozen=True):
    """A request's query."""

    reasons: Reasons = 0
    partial: Annotated[
        bool, Meta(description="Take the good items of a list, though some are bad.")
    ] = False


class Cause(Struct):
    """A column's part in a score."""

    column: str
    value: Value
    contribution: float
    history: str | None = None


class Precedent(Struct):
    """A stored case that is like the event."""

    id: Value
    label: Value
    similarity: float


class Judgement(Struct, kw_only=True, gc=False):
    """The verdict on an event. The score is higher for the positive label."""

    id: Id | UnsetType = UNSET
    score: float
    probability: float | None
    alert: bool
    let_through: bool | UnsetType = UNSET
    baseline: float | UnsetType = UNSET
    reasons: list[Cause] | UnsetType = UNSET
    similar: list[Precedent] | UnsetType = UNSET


class Receipt(Struct, gc=False):
    """What became of a label."""

    id: Id
    outcome: Outcome


class Count(Struct):
    """How many events were erased, or labels withdrawn."""

    count: int


class Complaint(Struct):
    """Why a request, or the item at `index` of its list, was refused."""

    error: str
    field: str | None = None
    index: int | None = None
    status: int = 422


class Refusal(Exception):
    """Whatever draws this has changed nothing."""

    def __init__(
        self,
        status: int,
        error: str,
        field: str | None = None,
        index: int | None = None,
    ) -> None:
        super().__init__(error)
        self.complaint = Complaint(error, field and field[:MAX_NAME], index, status)


Item = Event | Feedback | Erasure | Withdrawal
Answer = Judgement | Receipt | Count | Complaint

ITEMS: dict[str, type[Item]] = {
    "events": Event,
    "labels": Feedback,
    "score": Event,
    "forget": Erasure,
    "withdraw": Withdrawal,
}
TAKE_LISTS = "events", "labels", "score"


class Request(Struct, gc=False):
    """With `is_partial`, a bad item of a list is a complaint among the rest."""

    route: str
    items: list[Item | Complaint]
    is_list: bool = False
    is_partial: bool = False


_DECODERS = {route: msgspec.json.Decoder(kind) for route, kind in ITEMS.items()}
_UNREADABLE = msgspec.DecodeError, RecursionError, UnicodeDecodeError
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_is_list = re.compile(rb"(%s)?\s*\[" % BOM_UTF8).match
_MEMBER = re.compile(r"field `(.*)`$|at `\$\.(\w+)", re.DOTALL)
_NOT_FINITE = re.compile(rb'"([^"\\]{1,200})" ?: ?(?:-?Infinity|NaN)\b')


def read_request(
    route: str, body: bytes, *, reasons: int = 0, is_partial: bool = False
) -> Request:
    """`reasons` goes for the events that do not say how many they want."""
    if route not in TAKE_LISTS or not _is_list(body):
        return Request(route, [read_item(route, body, reasons)])
    try:
        parts = _split(body.removeprefix(BOM_UTF8))
    except _UNREADABLE as error:
        raise _refusal_of(error, body) from None
    if len(parts) > MAX_ITEMS:
        raise Refusal(413, f"A list may have {MAX_ITEMS:,} items, not {len(parts):,}.")
    items: list[Item | Complaint] = []
    for index, part in enumerate(parts):
        try:
            items.append(read_item(route, bytes(part), reasons))
        except Refusal as refusal:
            refusal.complaint.index = index
            if not is_partial:
                raise
            items.append(refusal.complaint)
    if (
        sum(type(item) is Event and item.n_reasons > 0 for item in items)
        > MAX_EXPLAINED
    ):
        raise Refusal(413, f"Ask for the reasons of {MAX_EXPLAINED:,} items at most.")
    return Request(route, items, is_list=True, is_partial=is_partial)


def read_item(route: str, body: bytes, reasons: int = 0) -> Item:
    try:
        item: Item = _DECODERS[route].decode(body.removeprefix(BOM_UTF8))
    except _UNREADABLE as error:
        raise _refusal_of(error, body) from None
    if type(item) is Event:
        if reasons and item.reasons is UNSET:
            item.reasons = reasons
        if body.count(b"{") + body.count(b"[") > MAX_DEPTH:
            _check_depth(item.record)
    return item


def read_options(query: Mapping[str, str]) -> Options:
    try:
        return msgspec.convert(query, Options, strict=False)
    except msgspec.ValidationError as error:
        raise _refusal_of(error, b"") from None


def encode(content: object) -> bytes:
    return _ENCODER.encode(content)


def _plain(value: object) -> object:
    """A model made in Python may name its cases by anything."""
    return value.item() if isinstance(value, np.generic) else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def _check_depth(record: Record) -> None:
    for name, value in record.items():
        level: Collection[object] = [value]
        for _ in range(MAX_DEPTH):
            nested = [part for part in level if isinstance(part, dict | list)]
            level = [
                member
                for part in nested
                for member in (part.values() if isinstance(part, dict) else part)
            ]
            if not nested:
                break
        else:
            fault = f"The field {shown(name)} is nested over {MAX_DEPTH} deep."
            raise Refusal(422, fault, name)


def _refusal_of(error: Exception, body: bytes) -> Refusal:
    if isinstance(error, RecursionError):
        return Refusal(422, f"The message is nested over {MAX_DEPTH} deep.")
    if isinstance(error, msgspec.ValidationError):
        found = _MEMBER.search(str(error))
        member = found[1] or found[2] if found else None
        return Refusal(422, f"{str(error)[: 2 * MAX_NAME]}.", member)
    if written := _NOT_FINITE.search(body):  # as Python's json writes them
        name = written[1].decode(errors="replace")
        fault = (
            f"The field {shown(name)} is not a finite number; a missing one is null."
        )
        return Refusal(422, fault, name)
    return Refusal(400, f"The message is not JSON in UTF-8. {error}.")
