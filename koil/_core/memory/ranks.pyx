"""Each number's rank among its column's values, by knots that follow the stream."""

import numpy as np

from koil._core.state import read_array

cimport cython
from libc.math cimport NAN, isfinite
from libc.stdlib cimport qsort

# The share of a window by which a knot may be out of place.
cdef double MOST_MISFIT = 0.3


def find_knots(values):
    """The knots for each column of a sample; 0 for a column with no number."""
    is_known = np.isfinite(values)
    ordered = np.sort(np.where(is_known, values, np.inf), axis=0)
    places = np.arange(1, N_KNOTS + 1)[:, None] * is_known.sum(axis=0) // (N_KNOTS + 1)
    return np.nan_to_num(np.take_along_axis(ordered, places, axis=0).T, posinf=0.0)


cdef inline double beyond(double distance, double span) noexcept nogil:
    return 0.99 * (1.0 - span / (distance + span))


cdef inline double rank(const double* knots, double x) noexcept nogil:
    """From 0 to 1. A value that equals some knots is in their middle.

    Beyond the outer knots, distance counts, against the span of the last four.
    """
    cdef int below = 0, up_to = 0, step = (N_KNOTS + 1) // 2, last = N_KNOTS - 1
    if x < knots[0]:
        return (1.0 - beyond(knots[0] - x, knots[4] - knots[0])) / (N_KNOTS + 1)
    if x > knots[last]:
        x = beyond(x - knots[last], knots[last] - knots[last - 4])
        return (N_KNOTS + x) / (N_KNOTS + 1)
    while step:
        below += step * (knots[below + step - 1] < x)
        up_to += step * (knots[up_to + step - 1] <= x)
        step >>= 1
    return (below + up_to + 1) / (2.0 * (N_KNOTS + 1))


cdef int compare(const void* a, const void* b) noexcept nogil:
    cdef double first = (<const double*> a)[0], second = (<const double*> b)[0]
    return (first > second) - (first < second)


@cython.final
cdef class Ranks:
    """Each row of `cells` has the places in a trace of a number and of its rank."""

    def __init__(self, cells, knots):
        self.cells, self.knots = cells, np.array(knots, order="C")
        self.windows = np.zeros((len(cells), WINDOW))

    cdef void describe(self, double* trace) noexcept nogil:
        cdef Py_ssize_t j
        cdef double x
        for j in range(self.cells.shape[0]):
            x = trace[self.cells[j, 0]]
            trace[self.cells[j, 1]] = rank(&self.knots[j, 0], x) if x == x else NAN

    cdef void observe(self, const double* trace, int64_t row) noexcept nogil:
        if row % STRIDE:
            return
        cdef Py_ssize_t j, place = row // STRIDE % WINDOW
        for j in range(self.cells.shape[0]):
            self.windows[j, place] = trace[self.cells[j, 0]]
            if place == WINDOW - 1:
                self.review(&self.knots[j, 0], &self.windows[j, 0])

    cdef void review(self, double* knots, double* window) noexcept nogil:
        """Replace the knots if they no longer fit the window's values."""
        cdef Py_ssize_t i, k, n = 0, below, up_to, n_new = 1, n_old = 1
        cdef double misfit = 0.0, share
        for i in range(WINDOW):
            if isfinite(window[i]):
                window[n] = window[i]
                n += 1
        if n < 32:
            return
        for k in range(7, N_KNOTS, 8):
            below = up_to = 0
            for i in range(n):
                below += window[i] < knots[k]
                up_to += window[i] <= knots[k]
            share = (k + 1.0) / (N_KNOTS + 1)
            misfit = max(misfit, below / <double> n - share, share - up_to / <double> n)
        if misfit < MOST_MISFIT:
            return
        qsort(window, n, sizeof(double), compare)
        for k in range(1, N_KNOTS):
            n_old += knots[k] != knots[k - 1]
            n_new += (
                window[(k + 1) * n // (N_KNOTS + 1)] != window[k * n // (N_KNOTS + 1)]
            )
        # A column that rests on one value for a while has not changed its units.
        if 2 * n_new >= n_old:
            for k in range(N_KNOTS):
                knots[k] = window[(k + 1) * n // (N_KNOTS + 1)] + 0.0

    def get_state(self, n_rows):
        n_filled = (n_rows + STRIDE - 1) // STRIDE % WINDOW
        windows = np.asarray(self.windows)[:, :n_filled]
        return {
            "knots": np.array(self.knots),
            "windows": np.where(np.isfinite(windows), windows, 0.0),
            "is_known": np.isfinite(windows),
        }

    def set_state(self, state, n_rows):
        shape = len(self.cells), (n_rows + STRIDE - 1) // STRIDE % WINDOW
        self.knots = read_array(state, "knots", (len(self.cells), N_KNOTS))
        np.asarray(self.windows)[:, :shape[1]] = np.where(
            read_array(state, "is_known", shape, bool),
            read_array(state, "windows", shape),
            np.nan,
        )
