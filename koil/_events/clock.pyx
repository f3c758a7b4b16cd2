"""The stream's own time, which follows the bulk of its events."""

import numpy as np

cimport cython
from libc.math cimport fabs, isfinite

cdef enum:
    ROWS_TO_CONFIRM = 16  # so a handful of stray times move nothing
    FIRST_ROWS = 256  # which show the stream's pace

cdef double DAY = 86_400.0, MINUTE = 60.0
cdef double STRIDE_KEPT = 0.9999  # each row


@cython.final
cdef class Clock:
    """`now` is the seconds since `start`. It never goes back.

    It takes at once any step of up to twice the longest lately. A longer one is a pause
    only once the next rows agree, and until then it is a mistake.
    """

    cdef readonly double now
    cdef readonly object start  # seconds from 1970, or None before the first time
    cdef readonly long long n_out_of_order
    cdef double origin, last, stride
    cdef long long n_agreeing  # with `now`, since it last leapt
    # The latest rows, if they all lie far ahead or all far behind.
    cdef long long n_rivals
    cdef double earliest_rival, rival_stride

    cpdef double tick(self, double time) noexcept:
        """Take a row's own time, which may be NaN, and return `now`."""
        if not isfinite(time):
            return self.now
        if self.start is None:
            self.start = self.origin = time
        time -= self.origin
        cdef double step = time - self.now, usual = 2 * self.stride + MINUTE
        if self.n_agreeing < FIRST_ROWS:
            usual = max(usual, DAY)
        self.n_out_of_order += time < self.last
        if -max(usual, DAY) <= step <= usual:
            self.stride = max(STRIDE_KEPT * self.stride, step)
            self.now = max(self.now, time)
            self.n_agreeing += 1
            self.n_rivals = 0
            self.last = time
        else:
            self.dispute(time)
        return self.now

    cdef void dispute(self, double time) noexcept:
        cdef bint is_ahead = time > self.now
        if self.n_rivals == 0 or is_ahead != (self.earliest_rival > self.now):
            self.n_rivals, self.earliest_rival, self.rival_stride = 0, time, 0.0
        else:
            self.rival_stride = max(self.rival_stride, fabs(time - self.last))
        self.n_rivals += 1
        self.earliest_rival, self.last = min(self.earliest_rival, time), time
        if self.n_rivals < ROWS_TO_CONFIRM:
            return
        if is_ahead:
            # The longest step among them may be a stray's, but a day is always usual.
            self.stride = max(
                self.stride,
                min(self.earliest_rival - self.now, DAY),
                min(self.rival_stride, self.earliest_rival - self.now),
            )
            self.now = self.earliest_rival
            if time - self.now <= ROWS_TO_CONFIRM * self.stride:
                self.now = time
        elif self.n_rivals > self.n_agreeing + ROWS_TO_CONFIRM:
            # It was the rows that set the clock that were wrong.
            self.start = self.origin = self.origin + time - self.now
            self.last = self.now
        else:
            return
        self.n_agreeing, self.n_rivals = self.n_rivals, 0

    def ticks(self, const double[:] times):
        """`tick` through a batch, and return `now` at each row."""
        reached = np.empty(times.shape[0])
        cdef double[::1] out = reached
        cdef Py_ssize_t i
        for i in range(times.shape[0]):
            out[i] = self.tick(times[i])
        return reached

    def get_state(self):
        return {
            "now": self.now,
            "start": self.start,
            "last": self.last,
            "n_out_of_order": self.n_out_of_order,
            "stride": self.stride,
            "n_agreeing": self.n_agreeing,
            "rivals": [self.n_rivals, self.earliest_rival, self.rival_stride],
        }

    def set_state(self, state):
        self.now, self.last, self.stride = state["now"], state["last"], state["stride"]
        self.start, self.origin = state["start"], state["start"] or 0.0
        self.n_out_of_order = state["n_out_of_order"]
        self.n_agreeing = state["n_agreeing"]
        self.n_rivals, self.earliest_rival, self.rival_stride = state["rivals"]
