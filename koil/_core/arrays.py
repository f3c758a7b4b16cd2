"""Allocation of the arrays that the core owns."""

import ctypes
import math
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector load straddles two."""
    return _aligned(np.empty, shape, dtype)


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """`empty`, with zeros in it."""
    return _aligned(np.zeros, shape, dtype)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if not n_bytes:
        return np.zeros(shape, dtype)
    memory: NDArray[Any] = allocate(n_bytes + _CACHE_LINE, dtype=np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)


def enlarged(array: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """`array` if it has at least this shape, or else a copy padded with zeros to it."""
    old = np.asarray(array)
    shape = tuple(map(max, shape, old.shape))
    if shape == old.shape:
        return old
    new = zeros(shape, old.dtype)
    if old.size:
        new[tuple(map(slice, old.shape))] = old
    return new


def check_memory(n_bytes: int, what: str, setting: str = "budget") -> None:
    """Refuse now what would end with the system killing the process."""
    if n_bytes < 2**26:  # every rebase asks, and no machine has so little
        return
    try:
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # no sysconf; such systems do not overcommit
        available = 2**46
    if n_bytes > available:
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.0f} GiB of memory, and this machine "
            f"has {available / 2**30:,.0f} GiB. Choose a smaller {setting}."
        )
