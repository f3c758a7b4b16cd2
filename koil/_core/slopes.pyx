"""How a kernel falls with distance, from which a learner can weigh the features."""

import numpy as np

from libc.math cimport fabs

from koil._core.row cimport Row
from koil._core.vectors cimport Vectors

DISTANCES = "squared", "manhattan"


def distance_of(kernel):
    """The distance that the kernel gives slopes for, or None if it gives none."""
    for cls in type(kernel).__mro__:
        if callable(vars(cls).get("slopes")):
            break
        if "__call__" in vars(cls):
            return None  # any slopes further up are those of another function
    else:
        return None
    distance = getattr(kernel, "distance", "squared")
    if distance not in DISTANCES:
        raise ValueError(
            f"The kernel {kernel!r} has slopes, so its distance must be 'squared' or "
            f"'manhattan', not {distance!r}."
        )
    return distance


def ask_slopes(kernel, distances):
    """The kernel's slopes at these distances, checked."""
    slopes = np.asarray(kernel.slopes(distances.flatten()), dtype=np.float64)
    if slopes.shape != (distances.size,) or not np.isfinite(slopes).all():
        raise ValueError(
            f"The kernel {kernel!r} must give one finite slope for each distance."
        )
    return slopes.reshape(distances.shape)


def slopes_between(kernel, Vectors vectors, Py_ssize_t n):
    """The slopes between each two of the first n vectors, or None if it gives none."""
    cdef Py_ssize_t i
    cdef Row vector
    distance = distance_of(kernel)
    if distance is None or n == 0:
        return None
    cdef double[:, ::1] distances = np.empty((n, n))
    for i in range(n):
        vector = vectors.get(i)
        if distance == "squared":
            vectors.squared_distances(0, n, &vector, &distances[i, 0])
        else:
            vectors.manhattan_distances(0, n, &vector, &distances[i, 0])
    return ask_slopes(kernel, np.asarray(distances))


def manhattan_form(H, z):
    """For each column of z, what zᵀHz is under the squared distance. H is symmetric.

    Multiplying a column's squares by a gain changes the distance between rows a and b
    at the rate d(a, b) = (a - b)², or |a - b| / 2 for the Manhattan distance. The
    product ab is (d(a, 0) + d(b, 0) - d(a, b)) / 2, which has a meaning for both.
    """
    cdef const double[:, ::1] weights = np.ascontiguousarray(H)
    cdef const double[:, ::1] rows = np.ascontiguousarray(z)
    cdef double[::1] gaps = np.zeros(rows.shape[1])
    cdef Py_ssize_t a, b, j
    with nogil:
        for a in range(rows.shape[0]):
            for b in range(a):
                for j in range(rows.shape[1]):
                    gaps[j] += weights[a, b] * fabs(rows[a, j] - rows[b, j])
    return ((H.sum(axis=1, keepdims=True) * np.abs(z)).sum(axis=0) - gaps) / 2
