"""The memory's step: from an encoded row to a trace, and from a label to beliefs."""

import numpy as np

from koil._core.state import read_array, read_count, read_share

cimport cython
from libc.math cimport isfinite, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from koil._core.memory.beliefs cimport Beliefs
from koil._core.memory.bits cimport whole_below
from koil._core.memory.hedge cimport Hedge, likelihood
from koil._core.memory.histories cimport Histories
from koil._core.memory.lanes cimport N_LANES, Gaussian, Workspace, accumulate, weigh
from koil._core.memory.lessons cimport Lesson, Timetable, check_lengths, check_width
from koil._core.memory.ranks cimport Ranks
from koil._core.memory.scout cimport Scout
from koil._core.memory.tokens cimport Family, tokenize

cpdef enum:
    EPOCH = 128  # rows between two fadings of a belief

cdef enum:
    N_TYPICAL = 48
    TYPICAL_STRIDE = 61


@cython.final
cdef class Memory:
    """Carries out a `koil._rankers.plan.Plan`, which says what a trace's cells hold."""

    cdef readonly Beliefs beliefs
    cdef readonly Histories histories
    cdef readonly Ranks ranks
    cdef readonly Scout scout
    cdef readonly Hedge hedge
    cdef readonly int64_t n_rows
    cdef readonly Family[::1] families  # the plan's, with the scout's choices
    cdef Py_ssize_t row_width, trace_width, row_cell, lanes_cell, n_effects
    cdef const int64_t[:, ::1] copies
    cdef double[:, ::1] recent
    cdef double urge

    def __init__(self, plan):
        self.row_width, self.trace_width = plan.row_width, plan.trace_width
        self.row_cell, self.lanes_cell = plan.row_cell, plan.lanes_cell
        self.copies, self.n_effects = plan.copies, plan.n_effects
        self.families = families = plan.families.copy()
        self.recent = np.zeros((N_TYPICAL, plan.trace_width))
        self.beliefs = Beliefs(
            n_bytes=plan.belief_bytes,
            variances=plan.variances,
            n_effects=plan.n_effects + 1,
            most_tokens=len(families) + plan.trace_width,
        )
        self.histories = Histories(
            n_bytes=plan.history_bytes,
            entities=plan.entities,
            awake=plan.awake,
            amounts=plan.amounts,
            row_cell=plan.row_cell,
            clock_cell=plan.clock_cell,
        )
        self.ranks = Ranks(plan.ranked, plan.knots)
        self.scout = Scout(
            self.beliefs,
            families,
            plan.candidates,
            plan.pairs,
            plan.pair_variances,
            plan.seated,
        )
        self.hedge = Hedge(0.05)

    def set_fading(self, rates):
        """Set the share of its beliefs that each family and lane loses each row."""
        self.beliefs.set_fading(np.minimum(rates * EPOCH, 100.0))

    cdef void describe(self, const double* x, double* trace) noexcept nogil:
        """Fill a trace in, but for the learner's score."""
        cdef Py_ssize_t i
        cdef const int64_t* copy
        cdef double value
        for i in range(self.copies.shape[0]):
            copy = &self.copies[i, 0]  # from, to, a period, and a cell to count from
            value = x[copy[0]]
            if copy[3] >= 0:
                value -= x[copy[3]]
            if copy[2] and isfinite(value):
                value /= copy[2]
                value -= whole_below(value)
            trace[copy[1]] = value
        trace[self.row_cell] = self.n_rows
        trace[self.trace_width - 1] = 0.0
        self.ranks.describe(trace)
        self.histories.describe(trace)
        self.recall(trace)
        for i in range(N_LANES):
            value = 1.0 + self.beliefs.total.variance[i]
            trace[self.lanes_cell + i] = self.beliefs.total.mean[i] / sqrt(value)
        trace[0] = self.hedge.average(trace + self.lanes_cell)
        for i in range(1, self.n_effects + 1):
            trace[i] = weigh(self.beliefs.work.effects[i].mean, self.hedge.weights)

    cdef void recall(self, const double* trace) noexcept nogil:
        self.beliefs.work.n_tokens = tokenize(
            &self.families[0], self.families.shape[0], trace, self.beliefs.work.tokens
        )
        self.beliefs.recall(self.epoch(trace))

    cdef inline uint32_t epoch(self, const double* trace) noexcept nogil:
        cdef double row = trace[self.row_cell]
        return <uint32_t> (whole_below(row) // EPOCH) if row > 0 else 0

    cdef void observe(self, const double* x, double* trace) noexcept nogil:
        cdef int64_t row = self.n_rows
        self.describe(x, trace)
        self.histories.observe(trace)
        self.ranks.observe(trace, row)
        if row < N_TYPICAL or row % TYPICAL_STRIDE == 0:
            memcpy(&self.recent[row % N_TYPICAL, 0], trace, 8 * self.trace_width)
        self.n_rows += 1

    cdef void learn(
        self, const double* trace, int y, double weight, bint is_recalled
    ) noexcept nogil:
        weight = min(weight, 1e6)
        # Labels that were all but certain take turns, and stand for those left out.
        cdef double hazard = likelihood((2 * y - 1) * trace[0]).hazard
        cdef double share = min(max(20.0 * hazard, 0.02), 1.0)
        self.urge += share
        if self.urge >= 1.0:
            self.urge -= 1.0
            if not is_recalled:
                self.recall(trace)
            self.beliefs.learn(self.epoch(trace), y, weight / share)
            self.scout.learn(trace, self.epoch(trace), self.hedge.weights)
        self.hedge.learn(trace + self.lanes_cell, y, weight)

    cdef object new_traces(self, Py_ssize_t n, Py_ssize_t row_width):
        check_width(row_width, self.row_width)
        return np.empty((n, self.trace_width))

    def look(self, const double[:, ::1] X):
        """The traces of rows, which are not observed."""
        traces = self.new_traces(X.shape[0], X.shape[1])
        cdef double[:, ::1] out = traces
        cdef Py_ssize_t i
        with nogil:
            for i in range(X.shape[0]):
                self.describe(&X[i, 0], &out[i, 0])
        return traces

    def trace_one(self, const double[::1] x, bint observed):
        check_width(x.shape[0], self.row_width)
        trace = np.empty(self.trace_width)
        cdef double[::1] out = trace
        if observed:
            self.observe(&x[0], &out[0])
        else:
            self.describe(&x[0], &out[0])
        return trace

    def note(self, const double[::1] trace, bint y):
        check_width(trace.shape[0], self.trace_width)
        self.histories.note(&trace[0], y)

    def learn_one(self, const double[::1] trace, bint y, double weight, bint noted):
        check_width(trace.shape[0], self.trace_width)
        if weight > 0:
            if not noted:
                self.histories.note(&trace[0], y)
            self.learn(&trace[0], y, weight, False)

    def test_then_train(
        self, const double[:, ::1] X, const uint8_t[::1] y, const double[::1] weights
    ):
        check_lengths(X.shape[0], y.shape[0], weights.shape[0])
        traces = self.new_traces(X.shape[0], X.shape[1])
        cdef double[:, ::1] out = traces
        cdef Py_ssize_t i
        with nogil:
            for i in range(X.shape[0]):
                self.observe(&X[i, 0], &out[i, 0])
                if weights[i] > 0:
                    self.histories.note(&out[i, 0], y[i] != 0)
                    self.learn(&out[i, 0], y[i] != 0, weights[i], True)
        return traces

    def run(self, const double[:, ::1] X, lessons):
        traces = self.new_traces(X.shape[0], X.shape[1])
        cdef Timetable timetable = Timetable(lessons, traces)
        cdef double[:, ::1] out = traces
        cdef Lesson lesson
        cdef Py_ssize_t i
        with nogil:
            for i in range(X.shape[0] + 1):
                while timetable.next_due(i, &lesson):
                    self.histories.note(lesson.trace, lesson.y)
                    self.learn(lesson.trace, lesson.y, lesson.weight, False)
                if i < X.shape[0]:
                    self.observe(&X[i, 0], &out[i, 0])
        return traces

    def review_pairs(self):
        """Let the scout fill vacant seats now, as after a merge."""
        self.scout.review(self.n_rows // EPOCH, False)

    def typical_traces(self):
        """A few traces from the last 3,000 rows; do not change them."""
        return np.asarray(self.recent)[:min(self.n_rows, <int> N_TYPICAL)]

    def contributions(self, const double[:, ::1] traces):
        """What each family adds to each lane's mean and variance, summed over rows."""
        check_width(traces.shape[1], self.trace_width)
        sums = np.zeros((self.families.shape[0], 2, N_LANES), np.float32)
        cdef float[:, :, ::1] out = sums
        cdef const Workspace* work = &self.beliefs.work
        cdef Py_ssize_t i, j
        for i in range(traces.shape[0]):
            self.recall(&traces[i, 0])
            for j in range(work.n_tokens):
                accumulate(
                    <Gaussian*> &out[work.tokens[j].family, 0, 0],
                    &work.beliefs[j],
                    work.tokens[j].weight,
                )
        return sums

    def get_state(self):
        typical = self.typical_traces()
        return {
            "n_rows": self.n_rows,
            "urge": self.urge,
            "typical": np.where(np.isfinite(typical), typical, 0.0),
            "is_known": np.isfinite(typical),
            "beliefs": self.beliefs.get_state(),
            "histories": self.histories.get_state(),
            "ranks": self.ranks.get_state(self.n_rows),
            "scout": self.scout.get_state(),
            "hedge": self.hedge.get_state(),
        }

    def set_state(self, state):
        """Fill a new memory."""
        self.n_rows = read_count(state, "n_rows")
        self.urge = read_share(state, "urge")
        typical = self.typical_traces()
        typical[:] = read_array(state, "typical", typical.shape)
        typical[~read_array(state, "is_known", typical.shape, bool)] = np.nan
        self.scout.set_state(state["scout"])
        self.beliefs.set_state(state["beliefs"])
        self.histories.set_state(state["histories"])
        self.ranks.set_state(state["ranks"], self.n_rows)
        self.hedge.set_state(state["hedge"])
