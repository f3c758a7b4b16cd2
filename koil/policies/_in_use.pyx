"""Keep the vectors that are costly to lose, for as long as rows still come near."""

import numpy as np

from koil.policies import Policy, check_real, register_policy

from libc.math cimport INFINITY, M_LN2, fabs, sqrt
from libc.stdint cimport int64_t

from koil.policies cimport (
    CompiledPolicy,
    View,
    ages,
    exponentiate,
    now,
    removal_costs,
    similarities,
    weights,
)

cdef enum:
    N_USED = 3  # a newcomer uses this many of the most similar vectors


cdef class _InUse(CompiledPolicy):
    cdef double rate
    # For each vector of the last view: the row that it was, and the last that used it.
    cdef int64_t[::1] arrivals, last_used
    cdef double[::1] fading

    def __cinit__(self):
        self.keep(np.zeros((2, 0)))

    def prepare(self):
        self.rate = M_LN2 / check_real("half_life", self.half_life)

    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        self.recall(view)
        self.note_use(view)
        cdef const double* costs = removal_costs(view)
        cdef double* fading = &self.fading[0]
        cdef double least = INFINITY
        cdef int64_t time = now(view)
        cdef Py_ssize_t i, leaver = 0
        for i in range(view.size + 1):
            fading[i] = time - self.last_used[i]
        exponentiate(fading, view.size + 1, -self.rate * sqrt(relative_step(view)))
        for i in range(view.size + 1):
            if costs[i] * fading[i] < least:
                leaver, least = i, costs[i] * fading[i]
        return leaver

    cdef int recall(self, const View* view) except -1 nogil:
        """Line the records up with this view; a vector with none was never used."""
        cdef const int64_t* age = ages(view)
        cdef int64_t arrival, time = now(view)
        cdef Py_ssize_t i, record = 0
        if self.arrivals.shape[0] != view.size + 1:
            with gil:
                self.keep(np.full((2, view.size + 1), -1))
        for i in range(view.size + 1):
            arrival, record = time - age[i], max(record, i)
            while record < view.size and self.arrivals[record] < arrival:
                record += 1
            if self.arrivals[record] == arrival:
                self.last_used[i] = self.last_used[record]
            else:
                self.last_used[i] = arrival
            self.arrivals[i] = arrival
        return 0

    cdef int note_use(self, const View* view) except -1 nogil:
        cdef const double* likeness = similarities(view, view.size)
        cdef Py_ssize_t nearest[N_USED + 1]
        cdef Py_ssize_t i, place, n = 0
        for i in range(view.size):
            if n == N_USED and likeness[i] <= likeness[nearest[n - 1]]:
                continue
            place = n
            while place > 0 and likeness[nearest[place - 1]] < likeness[i]:
                nearest[place] = nearest[place - 1]
                place -= 1
            nearest[place], n = i, min(n + 1, N_USED)
        for i in range(n):
            self.last_used[nearest[i]] = now(view)
        return 0

    cdef int keep(self, records) except -1:
        self.arrivals, self.last_used = np.array(records, np.int64, order="C")
        self.fading = np.empty(self.arrivals.shape[0])
        return 0

    def __getstate__(self):
        records = np.array([self.arrivals, self.last_used], np.int64)
        return dict(vars(self), records=records)

    def __setstate__(self, state):
        self.keep(state["records"])
        vars(self).update({name: state[name] for name in state if name != "records"})


cdef double relative_step(const View* view) except? -1 nogil:
    """The newcomer's weight over the mean of the others."""
    cdef const double* weight = weights(view)
    cdef double total = 0.0
    cdef Py_ssize_t i
    for i in range(view.size):
        total += fabs(weight[i])
    return fabs(weight[view.size]) * view.size / total if total > 0.0 else 1.0


@register_policy("in-use")
class InUse(_InUse, Policy):
    """As `LeastLoss`, but a vector's cost fades while no newcomer comes near it.

    So vectors that drift has left behind make room. A newcomer renews the three that
    are most similar to it.

    Parameters
    ----------
    half_life : float, default=100.0
        The idle rows that halve a cost. It is stretched by the square root of the mean
        weight over the newcomer's, so a model that learns slowly also waits longer.
    """

    def __init__(self, half_life=100.0):
        self.half_life = half_life
