"""Allocation of the arrays that the core owns."""

import os

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

_CACHE_LINE = 64
GIB = 1 << 30

cdef object ndarray = np.ndarray, BYTE = np.dtype(np.uint8)


def empty(shape, dtype=np.float64):
    """An array that starts on a cache line, so that no vector load straddles two."""
    return aligned(np.empty, shape, np.dtype(dtype))


def zeros(shape, dtype=np.float64):
    """`empty`, with zeros in it."""
    return aligned(np.zeros, shape, np.dtype(dtype))


cdef object aligned(allocate, shape, dtype):
    cdef Py_buffer buffer
    n_bytes = dtype.itemsize
    for length in shape:
        n_bytes *= int(length)
    if not n_bytes:
        return np.zeros(shape, dtype)
    memory = allocate(n_bytes + _CACHE_LINE, BYTE)
    PyObject_GetBuffer(memory, &buffer, PyBUF_SIMPLE)
    address = <size_t> buffer.buf
    PyBuffer_Release(&buffer)
    return ndarray(shape, dtype, memory, (_CACHE_LINE - 1) & -<object> address)


def enlarged(array, shape):
    """`array` if it has at least this shape, or else a copy padded with zeros to it."""
    old = np.asarray(array)
    shape = tuple(map(max, shape, old.shape))
    if shape == old.shape:
        return old
    new = zeros(shape, old.dtype)
    if old.size:
        new[tuple(map(slice, old.shape))] = old
    return new


def check_memory(n_bytes, what, setting="budget"):
    """Refuse now what would end with the system killing the process."""
    if n_bytes < GIB // 16:  # every rebase asks, and no machine has so little
        return
    try:
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # no sysconf; such systems do not overcommit
        available = 65536 * GIB
    if n_bytes > available:
        raise MemoryError(
            f"{what} would take {n_bytes / GIB:,.0f} GiB of memory, and this machine "
            f"has {available / GIB:,.0f} GiB. Choose a smaller {setting}."
        )
