"""JSON read in Python: a line as a flat record, and values as Arrow's types."""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa

from koil._features.report import shown
from koil.io._limits import MAX_DEPTH

Path = tuple[str, ...]  # The keys that lead to a value.
Record = dict[Path, Any]

_TYPES: dict[object, pa.DataType] = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
}
_decode = json.JSONDecoder(object_pairs_hook=tuple).decode  # A tuple shows repeats.


def read_record(text: str) -> Record:
    """Return a line's values by their paths, or raise a ValueError with the cause."""
    try:
        pairs = _decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"this is not a whole JSON object ({error.msg}: character {error.colno})."
        ) from None
    except (RecursionError, ValueError):
        raise ValueError(
            "the JSON is nested too deeply, or a number is too long."
        ) from None
    if type(pairs) is not tuple:
        raise ValueError(f"expected a JSON object, but found {shown(text)}.")
    record: Record = {}
    _flatten(pairs, (), record)
    return record


def _flatten(pairs: tuple[tuple[str, Any], ...], above: Path, record: Record) -> None:
    if len(above) > MAX_DEPTH:
        raise ValueError(f"objects are nested deeper than the limit of {MAX_DEPTH}.")
    for key, value in pairs:
        path = (*above, key if key.isascii() else _encodable(key))
        if type(value) is tuple:
            _flatten(value, path, record)
        elif path in record:
            raise ValueError(f"the key {shown('.'.join(path))} is there twice.")
        else:  # An array is left out, so only its type is of use.
            record[path] = value[:1] if type(value) is list else value


def next_type(kind: pa.DataType, value: Any) -> pa.DataType:
    """Return the type to expect of a key that had `kind`, and now has this value."""
    if value is None or (type(value) is int and kind == pa.float64()):
        return kind
    if type(value) is not list:
        return _TYPES[type(value)]
    if not value and pa.types.is_list(kind):
        return kind
    first = type(value[0]) if value else None
    return pa.list_(_TYPES.get(float if first is int else first, pa.null()))


def nested_schema(types: dict[Path, pa.DataType]) -> pa.Schema | None:
    """Return None if a key has been an object in one record, and a value in another."""
    parents = {path[:n] for path in types for n in range(1, len(path))}
    if any(types.get(path, pa.null()) != pa.null() for path in parents):
        return None
    tree: dict[str, Any] = {}
    for path in types.keys() - parents:
        branch = tree
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch[path[-1]] = types[path]
    return pa.schema(list(_struct(tree)))


def _struct(tree: dict[str, Any]) -> pa.StructType:
    return pa.struct(
        {k: _struct(v) if isinstance(v, dict) else v for k, v in tree.items()}
    )


def as_column(values: list[Any]) -> tuple[pa.Array, bool]:
    """Return cells of the one type that holds them exactly, or else their text.

    The flag is true if that text spells numbers or booleans too.
    """
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowInvalid, OverflowError, UnicodeError):
            return pa.array(
                values, _TYPES[float if float in kinds else next(iter(kinds))]
            ), False
    return pa.array([_as_text(value) for value in values], pa.string()), kinds != {str}


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    return _encodable(value) if type(value) is str else json.dumps(value)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
