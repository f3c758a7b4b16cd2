"""The control's score: a moving average of past labels, whatever the features."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t

CONTROL_RATE = 0.01


def late_average(
    is_positive,
    const int64_t[:] n_scored not None,
    Py_ssize_t n_rows,
    double start,
    double rate=CONTROL_RATE,
):
    """The average before each of `n_rows` rows, and after the last.

    Each label comes once its number in `n_scored` of those rows have been scored.
    """
    cdef const uint8_t[:] labels = np.asarray(is_positive, np.uint8)
    cdef double[::1] averages = np.empty(n_rows + 1)
    cdef Py_ssize_t row, n_known = 0, n_labels = min(len(labels), len(n_scored))
    cdef double average = start
    for row in range(n_rows + 1):
        while n_known < n_labels and n_scored[n_known] <= row:
            average = (1 - rate) * average + rate * labels[n_known]
            n_known += 1
        averages[row] = average
    return averages.base


def running_average(is_positive, double start, double rate=CONTROL_RATE):
    """`start`, and then the average after each label."""
    n = len(is_positive)
    return late_average(is_positive, np.arange(1, n + 1), n, start, rate)
