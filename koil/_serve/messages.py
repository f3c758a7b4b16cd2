"""From a request's bytes to checked items, or to a refusal that names the fault."""

import json
import sys
from typing import Any, NamedTuple

from koil._features.report import shown

MAX_BYTES = 4 * 2**20
MAX_ITEMS = 10_000
MAX_EXPLAINED = 1_000
MAX_DEPTH = 16
MAX_NAME = 200  # characters of an ID or a label
MAX_REASONS = 10_000
USUAL_REASONS = 3

# For each route, the members that an item must have, and those that it may.
MEMBERS = {
    "events": ({"id", "record"}, {"id", "record", "reasons"}),
    "labels": ({"id", "label"}, {"id", "label"}),
    "score": ({"record"}, {"id", "record", "reasons"}),
}
_LARGEST = sys.float_info.max
_decode = json.JSONDecoder().decode

Item = dict[str, Any]


class Refusal(Exception):
    """A request that is turned down, and has changed nothing."""

    def __init__(
        self, status: int, text: str, field: str | None = None, index: int | None = None
    ) -> None:
        super().__init__(text)
        self.status, self.field, self.index = status, field, index

    def to_json(self) -> dict[str, Any]:
        return {"error": str(self), "field": self.field, "index": self.index}


class Message(NamedTuple):
    """A request. Each item's "reasons", if it has any, is a count."""

    route: str
    body: bytes
    items: list[Item]
    is_list: bool


def read_message(route: str, body: bytes, n_reasons: int = 0) -> Message:
    """`n_reasons` goes for the items that do not say how many they want."""
    content = _parse(body)
    is_list = type(content) is list
    items = content if is_list else [content]
    if len(items) > MAX_ITEMS:
        raise Refusal(413, f"A list may have {MAX_ITEMS:,} items, not {len(items):,}.")
    n_explained = 0
    for index, item in enumerate(items):
        try:
            _check_item(route, item)
            if n_reasons or "reasons" in item:
                item["reasons"] = count_reasons(item.get("reasons", n_reasons))
                n_explained += item["reasons"] > 0
        except Refusal as refusal:
            refusal.index = index if is_list else None
            raise
    if n_explained > MAX_EXPLAINED:
        raise Refusal(413, f"Ask for the reasons of {MAX_EXPLAINED:,} items at most.")
    return Message(route, body, items, is_list)


def count_reasons(wish: Any) -> int:
    if type(wish) is bool:
        return USUAL_REASONS if wish else 0
    if type(wish) is not int or not 0 <= wish <= MAX_REASONS:
        fault = f"'reasons' must be true, false or a count up to {MAX_REASONS:,}."
        raise Refusal(422, fault, "reasons")
    return wish


def _parse(body: bytes) -> Any:
    try:
        return _decode(body.decode().removeprefix("\ufeff"))
    except RecursionError:
        raise Refusal(422, f"The body is nested over {MAX_DEPTH} deep.") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, f"The body is not JSON in UTF-8: {error}.") from None
    except ValueError:
        raise Refusal(422, "The body has a number of thousands of digits.") from None


def _check_item(route: str, item: Any) -> None:
    required, allowed = MEMBERS[route]
    if type(item) is not dict or item.keys() != required:
        _check_members(item, required, allowed)
    if "id" in item:
        _check_name(item["id"], "id", (str, int), "a text or a whole number")
    if "label" in item:
        kinds = str, int, float, bool
        _check_name(item["label"], "label", kinds, "a text, a number, true or false")
    elif type(item["record"]) is dict:
        _check_fields(item["record"], "", MAX_DEPTH)
    else:
        raise Refusal(422, "'record' must be an object of fields.", "record")


def _check_members(item: Any, required: set[str], allowed: set[str]) -> None:
    expected = f"Send an object with {' and '.join(map(repr, sorted(required)))}"
    if type(item) is not dict:
        raise Refusal(422, f"{expected}, or a list of them.")
    if absent := required - item.keys():
        raise Refusal(422, f"{min(absent)!r} is missing. {expected}.", min(absent))
    if unknown := item.keys() - allowed:
        name = min(unknown)[:MAX_NAME]
        raise Refusal(422, f"{shown(name)} has no meaning here. {expected}.", name)


def _check_name(value: Any, member: str, kinds: tuple[type, ...], words: str) -> None:
    if type(value) not in kinds or not 0 < len(str(value)) <= MAX_NAME:
        fault = f"{member!r} must be {words}, of 1 to {MAX_NAME} characters."
        raise Refusal(422, fault, member)
    _check_value(value, member, 0)


def _check_fields(fields: dict[str, Any], prefix: str, depth: int) -> None:
    for name, value in fields.items():
        if not name.isascii():
            _check_value(name, prefix + name, 0)
        if type(value) is not str or not value.isascii():
            _check_value(value, prefix + name, depth - 1)


def _check_value(value: Any, field: str, depth: int) -> None:
    """Refuse what Python's parser lets through, but is no number or no text."""
    kind = type(value)
    if kind is float or kind is int:
        if not -_LARGEST <= value <= _LARGEST:
            raise _bad_field(field, "is not a finite number; a missing one is null")
    elif kind is str:
        try:
            value.encode()
        except UnicodeEncodeError:
            raise _bad_field(field, "has half of a surrogate pair") from None
    elif kind is dict or kind is list:
        if not depth:
            raise _bad_field(field, f"is nested over {MAX_DEPTH} deep")
        if kind is dict:
            _check_fields(value, f"{field[:MAX_NAME]}.", depth)
        else:
            for member in value:
                _check_value(member, field, depth - 1)


def _bad_field(field: str, fault: str) -> Refusal:
    return Refusal(422, f"The field {shown(field)} {fault}.", field[:MAX_NAME])
