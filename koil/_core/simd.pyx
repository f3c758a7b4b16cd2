"""Chooses the vector routines for this processor at run time."""

import os

cdef extern from "routines.h":
    const Routines* koil_supported_routines(int index)


def supported_paths():
    """The names of the paths that this processor can run, slowest first."""
    names = []
    while koil_supported_routines(len(names)) != NULL:
        names.append(koil_supported_routines(len(names)).name.decode())
    return names


def current_path():
    return simd.name.decode()


def total(const double[::1] values not None):
    """Their sum, about twice as fast as NumPy's more exact one."""
    cdef double result = 0.0
    if values.shape[0]:
        with nogil:
            result = simd.sum(&values[0], values.shape[0])
    return result


def use_path(name):
    global simd
    names = supported_paths()
    if name not in names:
        raise ValueError(
            f"The vector path (KOIL_SIMD) must be one of {names} on this processor, "
            f"not {name!r}."
        )
    simd = koil_supported_routines(names.index(name))


use_path(os.environ.get("KOIL_SIMD") or supported_paths().pop())
