"""The probit loss, and exponential weights for the lanes that it judges."""

from math import erfc

import numpy as np

from koil._core.state import read_array, read_count

cimport cython

from koil._core.memory.bits cimport rough_decay

cdef enum:
    REACH = 8  # margins beyond it count as if they were there
    STEPS = 32  # of the table, to a unit
    PERIOD = 16  # lessons between changes of the weights

cdef Likelihood table[2 * REACH * STEPS + 2]


def tabulate():
    """The table's rows, in float32, which rounds away how libms differ."""
    z = np.arange(2 * REACH * STEPS + 2) / <double> STEPS - REACH
    tail = np.array([erfc(x) / 2 for x in np.abs(z) / np.sqrt(2)])
    loss = -np.where(z < 0, np.log(tail), np.log1p(-tail))
    hazard = np.exp(loss - z * z / 2) / np.sqrt(2 * np.pi)
    return np.column_stack([loss, hazard, hazard * (hazard + z)]).astype(np.float32)


for index, row in enumerate(tabulate().tolist()):
    table[index] = Likelihood(row[0], row[1], row[2])


cdef Likelihood likelihood(double z) noexcept nogil:
    cdef double place = 0.0
    if z > -REACH:
        place = (min(z, <double> REACH) + REACH) * STEPS
    cdef const Likelihood* below = &table[<int> place]
    cdef double part = place - <int> place
    return Likelihood(
        below.loss + part * (below[1].loss - below.loss),
        below.hazard + part * (below[1].hazard - below.hazard),
        below.curvature + part * (below[1].curvature - below.curvature),
    )


@cython.final
cdef class Hedge:
    """Weighs eight experts by exp(-rate * loss).

    Losses fade over 20,000 lessons, or a quarter of those so far.
    """

    def __init__(self, double rate):
        self.rate = rate
        self.reweigh()

    cdef double average(self, const double* scores) noexcept nogil:
        cdef double total = 0.0
        cdef int lane
        for lane in range(N_LANES):
            total += self.weights[lane] * scores[lane]
        return total

    cdef void learn(self, const double* scores, int y, double weight) noexcept nogil:
        cdef double sign = 2.0 * y - 1.0, kept
        cdef int lane
        for lane in range(N_LANES):
            self.losses[lane] += weight * likelihood(sign * scores[lane]).loss
        self.n_lessons += 1
        if self.n_lessons % PERIOD == 0:
            kept = 1.0 - PERIOD / min(max(0.25 * self.n_lessons, 250.0), 20000.0)
            for lane in range(N_LANES):
                self.losses[lane] *= kept
            self.reweigh()

    cdef void reweigh(self) noexcept nogil:
        cdef double least = self.losses[0], total = 0.0
        cdef double odds[N_LANES]
        cdef int lane
        for lane in range(N_LANES):
            least = min(least, self.losses[lane])
        for lane in range(N_LANES):
            odds[lane] = rough_decay(min(self.rate * (self.losses[lane] - least), 20.0))
            total += odds[lane]
        for lane in range(N_LANES):
            self.weights[lane] = <float> (odds[lane] / total)

    def get_state(self):
        return {
            "n_lessons": self.n_lessons,
            "losses": np.array(self.losses),
            "weights": np.array(self.weights, np.float32),
        }

    def set_state(self, state):
        weights = read_array(state, "weights", (N_LANES,), np.float32)
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-3:
            raise ValueError("The saved 'weights' are not shares of a whole.")
        self.n_lessons = read_count(state, "n_lessons")
        self.losses = read_array(state, "losses", (N_LANES,)).tolist()
        self.weights = weights.tolist()

    def shares(self):
        return np.array(self.weights)
