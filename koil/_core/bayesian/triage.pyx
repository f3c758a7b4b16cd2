"""Spends the learner's quadratic work on the rows that are worth it."""

import numpy as np

from koil._core.state import read_array, read_sizes

cimport cython

# A bar sinks at each row that it stops, so that at least one in ten gets over it. It
# rises at each offer that is declined, and holds still if one in seven is taken.
cdef double STOPPED = 0.98, DECLINED = 1.2, TAKEN = 0.33, LOWEST_BAR = 1e-8


@cython.final
cdef class Triage:
    cdef bint is_promising(self, int side, Step step, double variance) noexcept nogil:
        # The novel part of the variance is what counts, but it is costly to find.
        return (step.q * step.q - step.r) * variance >= self.bars[side]

    cdef void note_drawn(
        self, int side, double variance, bint offered, bint entered
    ) noexcept nogil:
        self.variances[side] += 0.05 * (variance - self.variances[side])
        if entered:
            self.bars[side] *= TAKEN
        elif offered:
            self.bars[side] = max(self.bars[side], LOWEST_BAR) * DECLINED
        else:
            self.bars[side] *= STOPPED

    def get_state(self):
        return {
            "draw": self.draw,
            "errors": self.errors,
            "n_rows": self.n_rows,
            "variances": np.array(self.variances),
            "bars": np.array(self.bars),
        }

    def set_state(self, state):
        self.draw = read_array(state, "draw", ())
        if not 0.0 <= self.draw < 1.0:
            raise ValueError(f"The saved 'draw' is {self.draw}, outside [0, 1).")
        self.errors = read_sizes(state, "errors", ())
        self.n_rows = read_sizes(state, "n_rows", ()) if "n_rows" in state else 0.0
        self.variances = read_sizes(state, "variances", (2,))
        self.bars = read_sizes(state, "bars", (2,))
