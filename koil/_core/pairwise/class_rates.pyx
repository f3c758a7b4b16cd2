"""What an ensemble knows of the classes' rates, which centring its members hides."""

import numpy as np

from koil._core.state import read_array

cimport cython
from libc.math cimport sqrt

from koil._core.buffers cimport NEGATIVE, POSITIVE

cdef double RECENT_ROWS = 1024.0
# Added to the recent and the expected count, so that a few rare rows are no trend.
cdef double PRIOR_ROWS = 16.0
# A recent count stops fading here, long before it turns into a slow denormal.
cdef double SMALLEST_COUNT = 1e-100
cdef int64_t SHORTEST_PERIOD = 2, LONGEST_PERIOD = 64


@cython.final
cdef class ClassRates:
    cdef void note(self, int side) noexcept nogil:
        cdef int each
        for each in range(2):
            if self.recent[each] > SMALLEST_COUNT:
                self.recent[each] *= 1.0 - 1.0 / RECENT_ROWS
        self.recent[side] += 1.0
        self.counts[side] += 1
        self.summarise()

    cdef void summarise(self) noexcept nogil:
        cdef double n_rows = max(self.counts[NEGATIVE] + self.counts[POSITIVE], 1)
        cdef double share = (self.recent[NEGATIVE] + self.recent[POSITIVE]) / n_rows
        cdef double rise[2]
        cdef double odds
        cdef int side
        for side in range(2):
            rise[side] = self.recent[side] + PRIOR_ROWS
            rise[side] /= share * self.counts[side] + PRIOR_ROWS
        odds = sqrt(rise[POSITIVE] / rise[NEGATIVE])
        self.lean = (odds - 1.0) / (odds + 1.0)

    cdef int64_t reading_period(self, int side) noexcept nogil:
        cdef int64_t excess = self.counts[side] // max(self.counts[1 - side], 1)
        return min(SHORTEST_PERIOD * max(excess, 1), LONGEST_PERIOD)

    def get_state(self):
        counts = np.array(self.counts, dtype=np.int64)
        return {"counts": counts, "recent": np.array(self.recent)}

    def set_state(self, state):
        counts = read_array(state, "counts", (2,), np.int64)
        recent = read_array(state, "recent", (2,))
        if recent.min() < 0 or (recent > counts).any() or counts.max() >= 2**61:
            raise ValueError("The saved counts of the classes are out of range.")
        self.counts, self.recent = counts.tolist(), recent.tolist()
        self.summarise()
