"""Where most of a column's values lie, whatever the others do. NaN is left out."""

import numpy as np

from libc.math cimport INFINITY, NAN, fabs, isnan

# A difference below this share of the values is rounding error.
CONSTANT = 1e-12
cdef double ROUNDING = CONSTANT


def median_and_deviation(values):
    """Each column's median and median deviation; NaN if under three values deviate.

    Deviations of 0 are left out, or a column of mostly one value would have none.
    """
    cdef const double[:, ::1] columns = sorted_columns(values)
    cdef double[:, ::1] out = np.full((2, columns.shape[0]), np.nan)
    cdef Py_ssize_t j, n
    for j in range(columns.shape[0]):
        n = columns.shape[1]
        while n and isnan(columns[j, n - 1]):
            n -= 1
        if n:
            out[0, j] = columns[j, (n - 1) // 2]
            out[1, j] = median_deviation(&columns[j, 0], n)
    return tuple(np.asarray(out))


cdef double median_deviation(const double* values, Py_ssize_t n) noexcept:
    cdef Py_ssize_t below = (n - 1) // 2, above = below, n_deviating, _
    cdef double middle = values[below], deviation = NAN
    while below >= 0 and middle - values[below] <= ROUNDING * fabs(middle):
        below -= 1
    while above < n and values[above] - middle <= ROUNDING * fabs(middle):
        above += 1
    n_deviating = below + 1 + n - above
    for _ in range((n_deviating + 1) // 2 if n_deviating >= 3 else 0):
        if above == n or below >= 0 and middle - values[below] < values[above] - middle:
            deviation, below = middle - values[below], below - 1
        else:
            deviation, above = values[above] - middle, above + 1
    return deviation


def main_body(values):
    """Each column's least and greatest value that is not far, what gap is far, and
    how many distinct values are.

    Each distinct value counts once, so no share of sentinels can pass for the body. It
    grows from the half of them that lie closest together, until a wide gap stops it.
    With under two distinct values, nothing is far.
    """
    cdef double[:, ::1] columns = sorted_columns(values)
    cdef double[:, ::1] out = np.zeros((4, columns.shape[0]))
    cdef Py_ssize_t j, n, first, last
    cdef double below, above, gap
    cdef double* v
    for j in range(columns.shape[0]):
        v = &columns[j, 0]
        n, out[2, j] = keep_distinct(v, columns.shape[1]), INFINITY
        if n < 2:
            continue
        first = tightest(v, n, max((n + 1) // 2, 2))
        last = first + max((n + 1) // 2, 2) - 1
        while True:
            # A few values may well lie close together by chance.
            gap = (v[last] - v[first]) * max(50.0 / (last - first), 2.0)
            below = v[first] - v[first - 1] if first > 0 else INFINITY
            above = v[last + 1] - v[last] if last + 1 < n else INFINITY
            if min(below, above) > gap:
                break
            first, last = first - (below <= above), last + (below > above)
        out[0, j], out[1, j], out[2, j] = v[first], v[last], gap
        out[3, j] = n - (last - first + 1)
    return tuple(np.asarray(out))


cdef Py_ssize_t keep_distinct(double* values, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i, n = 0
    for i in range(size):
        if isnan(values[i]):
            break
        if n == 0 or values[i] - values[n - 1] > ROUNDING * fabs(values[i]):
            values[n] = values[i]
            n += 1
    return n


cdef Py_ssize_t tightest(const double* values, Py_ssize_t n, Py_ssize_t size) noexcept:
    """Where the run of this size with the least range starts; in a tie, nearest 0."""
    cdef Py_ssize_t i, best = 0
    cdef double span, least = INFINITY
    for i in range(n - size + 1):
        span = values[i + size - 1] - values[i]
        if span < least or span == least and fabs(values[i]) < fabs(values[best]):
            best, least = i, span
    return best


cdef object sorted_columns(values):
    columns = np.array(values.T, order="C")
    columns.sort()
    return columns
