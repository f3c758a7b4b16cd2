"""Python's many kinds of value as the few that JSON has.

A cell means what its plain value means, whichever library held it.
"""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Complex, Real
from typing import Any, TypeAlias

import numpy as np

from koil._features.report import Reporter, shown
from koil._labels import is_missing

Plain: TypeAlias = bool | int | float | str | list[Any] | None
Record: TypeAlias = dict[str, Plain]

_DEEPEST = 50


def plain(value: Any) -> Plain:
    """Return None for a missing value, text for a time, and seconds for a duration."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else float(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biu":
        return value.item()
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return plain(value[()])
    if isinstance(value, list | tuple | set | frozenset | np.ndarray | Mapping):
        return [str(item) for item in value]
    if value.is_nan() if isinstance(value, Decimal) else is_missing(value):
        return None
    if isinstance(value, date | time | np.datetime64):
        return _time_as_text(value)
    if isinstance(value, timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Decimal | Real):
        return _exact(value)
    if isinstance(value, Complex):
        raise Reporter().error(f"Complex data not supported, such as {value}.")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def _exact(number: Any) -> int | float:
    is_whole = math.isfinite(number) and number == int(number)
    return int(number) if is_whole else float(number)


def _time_as_text(value: date | time | np.datetime64) -> str:
    if isinstance(value, np.datetime64):
        is_day = np.datetime_data(value.dtype)[0] in "YMWD"
        return str(value.astype("M8[D]" if is_day else "M8[s]")).replace("T", " ")
    if isinstance(value, datetime):
        if value.utcoffset() is not None:
            value = value.astimezone(UTC).replace(tzinfo=None)
        return value.isoformat(" ", "seconds")
    return value.isoformat("seconds") if isinstance(value, time) else value.isoformat()


def text_of(value: Plain) -> str:
    """Spell a plain value as a file would."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def name_of(name: Any) -> str:
    """Spell a column's name, with dots between the levels of a nested one."""
    if isinstance(name, tuple):
        return ".".join(str(level) for level in name if level != "")
    return name.value if isinstance(name, Enum) and isinstance(name, str) else str(name)


def flatten(record: Any) -> dict[str, Any]:
    """Return a record's values as they are, under dotted names."""
    if not hasattr(record, "items") or getattr(record, "ndim", 1) != 1:
        raise TypeError(
            "A record is a dict or a pandas Series, of field names and values, "
            f"not {type(record).__name__}."
        )
    flat: dict[str, Any] = {}
    _add_fields(record, "", flat, _DEEPEST)
    return flat


def _add_fields(record: Any, prefix: str, flat: dict[str, Any], depth: int) -> None:
    for key, value in record.items():
        name = prefix + (key if type(key) is str else name_of(key))
        if type(value) not in (str, float, int) and isinstance(value, Mapping):
            if not depth:
                fault = f"field {shown(name)} is nested over {_DEEPEST} levels deep."
                raise Reporter().error(fault, field=name)
            _add_fields(value, f"{name}.", flat, depth - 1)
        elif name in flat:
            fault = f"more than one field is called {shown(name)}."
            raise Reporter().error(fault, field=name)
        else:
            flat[name] = value


def as_record(record: Any) -> Record:
    """Return a dict or a pandas Series as a flat dict of plain values."""
    return {name: plain(value) for name, value in flatten(record).items()}
