"""The final score, from the memory's and the learner's."""

import numpy as np

cimport cython
from libc.stdint cimport uint8_t

from koil._core.memory.hedge cimport Hedge
from koil._core.memory.lanes cimport N_LANES
from koil._core.memory.lessons cimport Lesson, Timetable, check_lengths, check_width


@cython.final
cdef class Blend:
    """Hedges among eight `shares` for the learner.

    A trace begins with the memory's score and ends with the learner's.
    """

    cdef readonly Hedge hedge
    cdef Py_ssize_t last
    cdef double shares[N_LANES]

    def __init__(self, trace_width, shares, rate):
        self.shares = list(shares)
        self.hedge, self.last = Hedge(rate), trace_width - 1

    cdef inline void mix(self, const double* trace, double* scores) noexcept nogil:
        cdef int i
        for i in range(N_LANES):
            scores[i] = trace[0] + self.shares[i] * (trace[self.last] - trace[0])

    cdef double score_trace(self, const double* trace) noexcept nogil:
        cdef double scores[N_LANES]
        self.mix(trace, scores)
        return self.hedge.average(scores)

    cdef void learn(self, const double* trace, int y, double weight) noexcept nogil:
        cdef double scores[N_LANES]
        self.mix(trace, scores)
        self.hedge.learn(scores, y, min(weight, 1e6))

    def score_one(self, double[::1] trace, double learner_score):
        """Complete the trace, and score it."""
        check_width(trace.shape[0], self.last + 1)
        trace[self.last] = learner_score
        return self.score_trace(&trace[0])

    def learn_one(self, const double[::1] trace, bint y, double weight):
        check_width(trace.shape[0], self.last + 1)
        if weight > 0:
            self.learn(&trace[0], y, weight)

    def score(self, const double[:, ::1] traces):
        check_width(traces.shape[1], self.last + 1)
        scores = np.empty(traces.shape[0])
        cdef double[::1] out = scores
        cdef Py_ssize_t i
        with nogil:
            for i in range(traces.shape[0]):
                out[i] = self.score_trace(&traces[i, 0])
        return scores

    def test_then_train(
        self,
        const double[:, ::1] traces,
        const uint8_t[::1] y,
        const double[::1] weights,
    ):
        check_width(traces.shape[1], self.last + 1)
        check_lengths(traces.shape[0], y.shape[0], weights.shape[0])
        scores = np.empty(traces.shape[0])
        cdef double[::1] out = scores
        cdef Py_ssize_t i
        with nogil:
            for i in range(traces.shape[0]):
                out[i] = self.score_trace(&traces[i, 0])
                if weights[i] > 0:
                    self.learn(&traces[i, 0], y[i] != 0, weights[i])
        return scores

    def run(self, traces, lessons):
        check_width(traces.shape[1], self.last + 1)
        scores = np.empty(len(traces))
        cdef Timetable timetable = Timetable(lessons, traces)
        cdef double[::1] out = scores
        cdef Lesson lesson
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0] + 1):
                while timetable.next_due(i, &lesson):
                    self.learn(lesson.trace, lesson.y, lesson.weight)
                if i < out.shape[0]:
                    out[i] = self.score_trace(&timetable.traces[i, 0])
        return scores
