"""Checks of constructor parameters, with messages that name the parameter."""

import json
import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np


class ParameterError(ValueError, TypeError):
    """Both, as in scikit-learn: callers need not guess which one to catch."""

    def __init__(self, name: str, expected: str, value: object) -> None:
        super().__init__(f"The parameter {name!r} must be {expected}, not {value!r}.")
        self._arguments = name, expected, repr(value)

    def __reduce__(self) -> tuple[object, ...]:
        # Errors travel back from worker processes.
        return type(self), self._arguments, {"args": self.args}


def check_real(
    name: str, value: object, *, above: float = 0.0, at_most: float = math.inf
) -> float:
    """Return `value` as a finite float in (above, at_most]."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if above < number <= at_most and math.isfinite(number):
            return number
    expected = "a finite number"
    expected += f" above {above:g}" if above > -math.inf else ""
    expected += f" and at most {at_most:g}" if at_most < math.inf else ""
    raise ParameterError(name, expected, value)


def check_integer(name: str, value: object, *, at_least: int = 1) -> int:
    """Return `value` as an int of at least `at_least`."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= at_least:
            return number
    raise ParameterError(name, f"an integer of at least {at_least}", value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise ParameterError(name, f"one of {', '.join(map(repr, choices))}", value)


def check_flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ParameterError(name, "True or False", value)


def as_json(metadata: object) -> dict[str, Any]:
    """A copy of `metadata` as it will come back from a file."""

    def plain(value: object) -> object:
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
            return value.tolist()
        raise TypeError(f"it holds a {type(value).__name__}")

    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}.")
    try:
        return json.loads(json.dumps(dict(metadata), default=plain))
    except (TypeError, ValueError) as error:
        raise TypeError(f"metadata cannot be written as JSON: {error}.") from error
