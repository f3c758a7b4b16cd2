"""Tells when to copy the model, and when to go back to the copy.

One wrong label can be divided out. Thousands cannot: they also spoil the priors, the
learner's scaling and the lessons that follow. So the model is copied when positives
begin to flood in, and if those are then taken back, the copy takes its place.
"""

import numpy as np

from koil._core.state import read_sizes

cimport cython
from libc.stdint cimport uint8_t

# In positives: the excess that makes a flood, and the retractions that undo one.
cdef double FLOOD = 16, BULK = 30
# In lessons: before the first copy, and how long one is kept.
cdef double YOUTH = 1000, LEAST_KEPT = 10_000, MOST_KEPT = 250_000


cdef inline int judge(
    Watch* w, int y, double weight, double row, double n_rows
) noexcept nogil:
    cdef bint is_misled = w.first_misled <= row < w.last_misled
    if weight < 0 and y:
        return retract(w, is_misled, n_rows)
    if is_misled or weight < 0:
        return MUTE * is_misled

    cdef int step = 0
    cdef double usual = min(3.0 * w.rate + 0.002, (1.0 + w.rate) / 2.0)
    w.n_lessons += 1
    w.bulk *= 0.998
    w.n_owed *= 0.9999
    w.excess = min(max(w.excess + y - usual, 0.0), 2 * FLOOD)
    if not w.has_copy and w.excess > FLOOD and w.n_lessons > YOUTH:
        w.has_copy, w.copy_row, w.copy_rate = True, n_rows, w.rate
        w.n_since = w.n_positives = w.n_retracted = 0
        step = KEEP
    elif w.has_copy and w.n_since > LEAST_KEPT and (
        w.n_positives < 1.5 * w.copy_rate * w.n_since or w.n_since > MOST_KEPT
    ):
        w.has_copy, step = False, DROP
    w.n_since += 1
    w.n_positives += y
    w.rate += (y - w.rate) / min(w.n_lessons, 50_000.0)
    return step


cdef inline int retract(Watch* w, bint is_misled, double n_rows) noexcept nogil:
    w.bulk += 1
    if is_misled or w.n_owed >= 1:
        w.n_owed = max(w.n_owed - 1, 0.0)
        return MUTE
    w.n_retracted += 1
    if w.has_copy and w.n_retracted >= max(BULK, w.n_positives / 3):
        w.first_misled, w.last_misled = w.copy_row, n_rows
        w.n_owed = max(w.n_positives - w.n_retracted, 0.0)
        w.has_copy, w.rate, w.excess = False, w.copy_rate, 0
        return REVERT | MUTE
    # Later lessons have made up for a flood, so to divide it all out would overshoot.
    return MUTE * (w.bulk > BULK)


@cython.final
cdef class FloodWatch:
    cdef bint passes(self, int y, double weight, double row) noexcept nogil:
        """Count a lesson that needs no step; leave any other to `review`."""
        cdef Watch after = self.watch
        if judge(&after, y, weight, row, 0):
            return False
        self.watch = after
        return True

    def review(
        self,
        const uint8_t[::1] y,
        const double[::1] weights,
        const double[::1] rows,
        const double[::1] n_rows,
    ):
        """The `Step` for each lesson, given its row and the rows observed before it."""
        if not y.shape[0] == weights.shape[0] == rows.shape[0] == n_rows.shape[0]:
            raise ValueError("The rows, labels and weights differ in number.")
        steps = np.zeros(y.shape[0], np.uint8)
        cdef uint8_t[::1] out = steps
        cdef Py_ssize_t i
        for i in range(y.shape[0]):
            if weights[i] > 0 or weights[i] < 0:
                out[i] = judge(&self.watch, y[i] != 0, weights[i], rows[i], n_rows[i])
        return steps

    def lose_copy(self):
        self.watch.has_copy = False

    def get_state(self):
        return {"watch": np.array(numbers_of(self))}

    def set_state(self, state):
        numbers = np.asarray(numbers_of(self))
        numbers[:] = read_sizes(state, "watch", numbers.shape)


cdef double[::1] numbers_of(FloodWatch self):
    return <double[:sizeof(Watch) // sizeof(double)]> <double*> &self.watch
