"""Checked reading of saved state, which may come from a damaged file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# What a model file can hold: numbers, arrays, plug-ins, and lists and dicts of them.
State = dict[str, Any]


def read_array(
    state: Mapping[str, object],
    key: str,
    shape: tuple[int, ...],
    dtype: DTypeLike = np.float64,
) -> NDArray[Any]:
    """A copy of `state[key]`, which must be finite and have this shape and kind."""
    array = np.asarray(state.get(key))
    if array.shape != shape or array.dtype.kind != np.dtype(dtype).kind:
        raise ValueError(
            f"The saved {key!r} should be {np.dtype(dtype)} of shape {shape}, "
            f"not {array.dtype} of shape {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"The saved {key!r} is not finite.")
    return np.array(array, dtype=dtype, order="C")


def read_sizes(
    state: Mapping[str, object], key: str, shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """`read_array` for floats that cannot be negative."""
    values = read_array(state, key, shape)
    if (values < 0).any():
        raise ValueError(f"The saved {key!r} is negative.")
    return values


def read_count(state: Mapping[str, object], key: str) -> int:
    count = state.get(key)
    if not isinstance(count, int) or not 0 <= count < 2**62:
        raise ValueError(f"The saved {key!r} should be a count, not {count!r}.")
    return count


def read_share(state: Mapping[str, object], key: str) -> float:
    share = float(read_array(state, key, ()))
    if not 0.0 <= share < 1.0:
        raise ValueError(f"The saved {key!r} is {share}, outside [0, 1).")
    return share
