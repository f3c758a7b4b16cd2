"""The memory's step: from an encoded row to a trace, and from a label to beliefs."""

import numpy as np

from koil._core.state import read_array, read_count, read_share

cimport cython
from cpython.buffer cimport (
    PyBUF_FORMAT,
    PyBUF_STRIDES,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.math cimport fabs, isfinite, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, strcmp

from koil._core.memory.beliefs cimport Beliefs
from koil._core.memory.bits cimport whole_below
from koil._core.memory.floods cimport FloodWatch
from koil._core.memory.hedge cimport Hedge, likelihood
from koil._core.memory.histories cimport Histories
from koil._core.memory.lanes cimport N_LANES, Gaussian, Workspace, accumulate, weigh
from koil._core.memory.ranks cimport Ranks
from koil._core.memory.scout cimport Scout, SignalScout
from koil._core.memory.signals cimport Signals
from koil._core.memory.tokens cimport Tokenizer

cpdef enum:
    EPOCH = 128  # rows between two fadings of a belief

cdef enum:
    N_TYPICAL = 48
    TYPICAL_STRIDE = 61
    MOST_STRAYS = 5
    LONG_WAIT = 16_384  # rows

# What a lesson is for, as in `koil._model.base`.
cdef enum:
    HISTORIES = 1
    MODEL = 2
    BOTH = 3

cdef double MOST_WEIGHT = 1e6
cdef object new_array = np.empty


# Keeps stray times from the histories. A time far from the last is believed only once
# several in a row have been.
cdef struct Clock:
    Py_ssize_t cell  # or -1
    double least_reach
    double latest
    double longest_step
    double n_strays


cdef inline bint is_stray(const Clock* clock, double time) noexcept nogil:
    cdef double reach = max(8.0 * clock.longest_step, clock.least_reach)
    return clock.n_strays < MOST_STRAYS and fabs(time - clock.latest) > reach


cdef inline double believed(const Clock* clock, double time) noexcept nogil:
    if not fabs(time) < 1e30:
        return clock.latest
    if is_stray(clock, time):
        return clock.latest + clock.longest_step * (time > clock.latest)
    return time


cdef inline void tick(Clock* clock, double time) noexcept nogil:
    if not fabs(time) < 1e30:
        return
    if is_stray(clock, time):
        clock.n_strays += 1
        return
    if clock.n_strays < MOST_STRAYS:
        clock.longest_step = max(0.9999 * clock.longest_step, time - clock.latest)
    clock.latest, clock.n_strays = time, 0


cdef struct Lesson:
    const double* trace
    int y
    double weight
    int parts


@cython.final
cdef class LessonCursor:
    """Goes through a ranker's `Lessons`, which it checks first."""

    cdef const double[:, ::1] earlier, traces
    cdef const int64_t[::1] rows, n_scored
    cdef const uint8_t[::1] y, parts
    cdef const double[::1] weights
    cdef Py_ssize_t n_done

    def __init__(self, lessons, traces):
        earlier = lessons.earlier if len(lessons.earlier) else traces[:0]
        check_width(earlier.shape[1], traces.shape[1])
        lessons.check(len(traces))
        rows, n_scored = lessons.rows, lessons.n_scored
        parts = np.full(len(rows), BOTH) if lessons.parts is None else lessons.parts
        self.earlier, self.traces = np.ascontiguousarray(earlier), traces
        self.rows = np.ascontiguousarray(rows)
        self.n_scored = np.ascontiguousarray(n_scored)
        self.y = np.ascontiguousarray(lessons.y)
        self.parts = np.ascontiguousarray(parts, np.uint8)
        self.weights = np.ascontiguousarray(lessons.weights)

    cdef bint next_due(self, Py_ssize_t n_scored, Lesson* lesson) noexcept nogil:
        """Find the next lesson of any weight that is due after so many rows."""
        cdef Py_ssize_t k, row
        for k in range(self.n_done, self.rows.shape[0]):
            if self.n_scored[k] > n_scored:
                break
            row = self.rows[k]
            self.n_done += 1
            if self.weights[k] > 0 or self.weights[k] < 0:
                if row < self.earlier.shape[0]:
                    lesson.trace = &self.earlier[row, 0]
                else:
                    lesson.trace = &self.traces[row - self.earlier.shape[0], 0]
                lesson.y, lesson.weight = self.y[k] != 0, self.weights[k]
                lesson.parts = self.parts[k]
                return True
        return False


@cython.final
cdef class Memory:
    """Carries out a `koil._model.plan.Plan`, which says what a trace's cells hold.

    The learner's score of a trace's features completes it, and the two scores are
    blended. The methods for one row call the learner; those for many leave it to a
    pass of its own, and `blend_*` follow it.
    """

    cdef readonly Beliefs beliefs
    cdef readonly Histories histories
    cdef readonly Signals signals
    cdef readonly Ranks ranks
    cdef readonly Scout scout
    cdef readonly Hedge hedge, blend
    cdef readonly int64_t n_rows
    cdef readonly object families  # the plan's, with the scout's choices
    cdef Tokenizer tokenizer
    cdef object plan
    cdef Py_ssize_t row_width, trace_width, row_cell, lanes_cell, learner_cell
    cdef const int64_t[:, ::1] copies
    cdef const int64_t[::1] effect_cells, feature_cells
    cdef const double[::1] blank
    cdef double[:, ::1] recent
    cdef double shares[N_LANES]
    cdef double urge, eagerness, own_time
    cdef Clock clock
    cdef bint has_signals
    # Room for one row, two traces, and the features that the learner is handed.
    cdef double[::1] row, trace, spare, features
    cdef object feature_array

    def __init__(self, plan):
        self.plan, self.blank = plan, plan.blank
        self.row_width, self.trace_width = plan.row_width, plan.trace_width
        self.row_cell, self.lanes_cell = plan.row_cell, plan.lanes_cell
        self.learner_cell, self.copies = plan.learner_cell, plan.copies
        self.effect_cells, self.feature_cells = plan.effect_cells, plan.features
        self.families = plan.families.copy()
        self.recent = np.zeros((N_TYPICAL, plan.trace_width))
        self.row = np.zeros(plan.row_width)
        self.trace, self.spare = np.zeros((2, plan.trace_width))
        self.features = self.feature_array = np.zeros(len(plan.features))
        self.beliefs = Beliefs(
            capacity=plan.n_beliefs,
            variances=plan.variances,
            n_effects=len(plan.effect_cells),
            most_tokens=len(plan.families) + plan.trace_width,
        )
        self.histories = Histories(
            capacity=plan.n_histories,
            entities=plan.entities,
            awake=plan.awake,
            amounts=plan.amounts,
            row_cell=plan.row_cell,
            clock_cell=plan.clock_cell,
        )
        self.signals = Signals(
            capacity=plan.n_courses,
            n_sightings=plan.n_sightings,
            subjects=plan.subjects,
            tracks=plan.tracks,
            beat=plan.survey.pace or 1.0,
            row_cell=plan.row_cell,
            time_cell=plan.time_cell,
        )
        self.has_signals = plan.survey.has_signals
        cell = plan.clock_cell if self.has_signals else -1
        self.clock = Clock(cell, plan.reach, 0.0, 0.0, MOST_STRAYS)
        self.ranks = Ranks(plan.ranked, plan.knots)
        self.scout = Scout(
            self.beliefs,
            self.families,
            plan.candidates,
            plan.pairs,
            plan.pair_variances,
            plan.seated,
            plan.n_tried,
            SignalScout(self.beliefs, self.families, plan.signal_seats, plan.signals),
        )
        self.tokenizer = Tokenizer(self.families)
        self.eagerness = plan.priors.eagerness
        self.shares = list(plan.blend.shares)
        self.hedge, self.blend = Hedge(plan.priors.hedge_rate), Hedge(plan.blend.rate)

    def set_fading(self, rates):
        """Set the share of its beliefs that each family and lane loses each row."""
        self.beliefs.set_fading(np.minimum(rates * EPOCH, 100.0))

    cdef void copy(self, const double* x, double* trace) noexcept nogil:
        """Begin a trace with its row's own cells, and start to fetch its histories."""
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
        self.histories.foresee(trace, False)
        self.signals.foresee(trace, False)

    cdef inline void fetch(self, const double* trace) noexcept nogil:
        self.histories.foresee(trace, True)
        self.signals.foresee(trace, True)

    cdef inline double* ready(
        self, const double[:, ::1] X, double[:, ::1] traces, Py_ssize_t i
    ) noexcept nogil:
        """Row i's trace, begun. The next two are begun too, so that none waits long."""
        cdef Py_ssize_t ahead
        for ahead in range(i + 2 if i else 0, min(i + 3, X.shape[0])):
            self.copy(&X[ahead, 0], &traces[ahead, 0])
        if i + 1 < X.shape[0]:
            self.fetch(&traces[i + 1, 0])
        return &traces[i, 0]

    cdef double* ready_one(self, x) except NULL:
        read_cells(x, &self.row[0], self.row_width)
        self.copy(&self.row[0], &self.trace[0])
        self.fetch(&self.trace[0])
        return &self.trace[0]

    cdef void describe(self, double* trace) noexcept nogil:
        """Fill in the rest of a trace, but for the learner's score."""
        self.look_back(trace)
        self.judge(trace)

    cdef void look_back(self, double* trace) noexcept nogil:
        """Put in a trace what the past says of its row."""
        trace[self.row_cell] = self.n_rows
        trace[self.learner_cell] = 0.0
        if self.clock.cell >= 0:
            self.own_time = trace[self.clock.cell]
            trace[self.clock.cell] = believed(&self.clock, self.own_time)
        self.ranks.describe(trace)
        self.histories.describe(trace)
        self.signals.describe(trace)

    cdef void judge(self, double* trace) noexcept nogil:
        """Put the scores and the effects of today's beliefs in a trace."""
        cdef Py_ssize_t i
        cdef double value
        self.recall(trace)
        for i in range(N_LANES):
            value = 1.0 + self.beliefs.total.variance[i]
            value = self.beliefs.total.mean[i] / sqrt(value)
            # Traces wait on disk, where a float32 takes half the room.
            trace[self.lanes_cell + i] = <float> value if self.has_signals else value
        trace[0] = self.hedge.average(trace + self.lanes_cell)
        for i in range(1, self.effect_cells.shape[0]):
            value = weigh(self.beliefs.work.effects[i].mean, self.hedge.weights)
            trace[self.effect_cells[i]] = value

    cdef inline bint is_cold(self, const Lesson* lesson) noexcept nogil:
        """Whether its row was scored long ago, before any label gave it an effect.

        So many of those would mislead the learner, which gets them judged anew.
        """
        if not (self.has_signals and lesson.parts & MODEL and lesson.trace[0] == 0):
            return False
        return self.n_rows - lesson.trace[self.row_cell] > LONG_WAIT

    cdef void recall(self, const double* trace) noexcept nogil:
        cdef Workspace* work = &self.beliefs.work
        work.n_tokens = self.tokenizer.tokenize(trace, work.tokens)
        self.beliefs.recall(self.epoch(trace))

    cdef inline uint32_t epoch(self, const double* trace) noexcept nogil:
        cdef double row = trace[self.row_cell]
        return <uint32_t> (whole_below(row) // EPOCH) if row > 0 else 0

    cdef void observe(self, double* trace) noexcept nogil:
        self.count(trace)
        self.judge(trace)
        self.keep_if_typical(trace)

    cdef void count(self, double* trace) noexcept nogil:
        """Make a row part of the past."""
        self.look_back(trace)
        if self.clock.cell >= 0:
            tick(&self.clock, self.own_time)
        self.histories.observe(trace)
        self.signals.observe(trace)
        self.ranks.observe(trace, self.n_rows)
        self.n_rows += 1

    cdef inline void keep_if_typical(self, const double* trace) noexcept nogil:
        cdef int64_t row = <int64_t> trace[self.row_cell]
        if row < N_TYPICAL or row % TYPICAL_STRIDE == 0:
            memcpy(&self.recent[row % N_TYPICAL, 0], trace, 8 * self.trace_width)

    cdef void learn(self, const Lesson* lesson, bint is_recalled) noexcept nogil:
        cdef const double* trace = lesson.trace
        cdef double weight = bounded(lesson.weight), hazard, share
        cdef uint32_t row = <uint32_t> whole_below(trace[self.row_cell])
        if lesson.parts & HISTORIES:
            self.histories.note(trace, lesson.y, weight < 0)
            self.signals.note(trace, lesson.y, weight < 0)
        if not lesson.parts & MODEL:
            return
        if weight < 0:
            self.recall(trace)
            self.beliefs.learn(self.epoch(trace), lesson.y, weight)
            self.scout.take_back(row)
        else:
            # Labels that were all but certain take turns, and stand for those left out.
            hazard = likelihood((2 * lesson.y - 1) * trace[0]).hazard
            share = min(max(self.eagerness * hazard, 0.02), 1.0)
            self.urge += share
            if self.urge >= 1.0:
                self.urge -= 1.0
                if not is_recalled:
                    self.recall(trace)
                self.beliefs.learn(self.epoch(trace), lesson.y, weight / share)
                if self.scout.learn(trace, row, self.epoch(trace), self.hedge.weights):
                    self.tokenizer.arrange()
        self.hedge.learn(trace + self.lanes_cell, lesson.y, weight)

    cdef inline void mix(self, const double* trace, double* scores) noexcept nogil:
        """The score at each of the eight shares that the learner might have."""
        cdef int i
        cdef double lead = trace[self.learner_cell] - trace[0]
        for i in range(N_LANES):
            scores[i] = trace[0] + self.shares[i] * lead

    cdef double blended(self, const double* trace) noexcept nogil:
        cdef double scores[N_LANES]
        self.mix(trace, scores)
        return self.blend.average(scores)

    cdef void learn_blend(self, const Lesson* lesson) noexcept nogil:
        cdef double scores[N_LANES]
        if lesson.parts & MODEL:
            self.mix(lesson.trace, scores)
            self.blend.learn(scores, lesson.y, bounded(lesson.weight))

    # One row

    def score_one(self, x, score_features):
        self.describe(self.ready_one(x))
        return self.complete(score_features)

    def trace_one(self, x, score_features, bint observe):
        """The score and the trace of a row."""
        cdef Py_buffer out
        if observe:
            self.observe(self.ready_one(x))
        else:
            self.describe(self.ready_one(x))
        score, trace = self.complete(score_features), new_array(self.trace_width)
        PyObject_GetBuffer(trace, &out, 0)
        memcpy(out.buf, &self.trace[0], out.len)
        PyBuffer_Release(&out)
        return score, trace

    def learn_one(
        self,
        trace,
        bint y,
        double weight,
        int parts,
        learn_features,
        FloodWatch floods not None,
    ):
        """Learn a lesson; or return False if `floods` has a step to take first."""
        cdef Lesson lesson = Lesson(self.take(trace), y, weight, parts)
        if not (weight > 0 or weight < 0):
            return True
        if parts & MODEL:
            if not floods.passes(y, weight, lesson.trace[self.row_cell]):
                return False
            learn_features(self.features_of(&lesson), <int> y, weight)
        self.learn(&lesson, False)
        self.learn_blend(&lesson)
        return True

    cdef const double* take(self, trace) except NULL:
        if len(trace) != self.trace_width:
            trace = self.plan.current(trace)
        read_cells(trace, &self.trace[0], self.trace_width)
        cdef Py_ssize_t j
        for j in range(self.learner_cell + 1, self.trace_width):
            if self.trace[j] != self.trace[j]:  # as in `Plan.current`
                self.trace[j] = self.blank[j]
        return &self.trace[0]

    cdef object features_of(self, const Lesson* lesson):
        self.gather(self.warmed(lesson), &self.features[0])
        return self.feature_array

    cdef const double* warmed(self, const Lesson* lesson) noexcept nogil:
        if not self.is_cold(lesson):
            return lesson.trace
        memcpy(&self.spare[0], lesson.trace, 8 * self.trace_width)
        self.judge(&self.spare[0])
        return &self.spare[0]

    cdef inline void gather(self, const double* trace, double* features) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.feature_cells.shape[0]):
            features[j] = trace[self.feature_cells[j]]

    cdef double complete(self, score_features) except? -1:
        self.gather(&self.trace[0], &self.features[0])
        self.trace[self.learner_cell] = score_features(self.feature_array)
        return self.blended(&self.trace[0])

    # Many rows

    def look(self, const double[:, ::1] X):
        """The traces of rows, which are not observed."""
        traces = self.new_traces(X.shape[0], X.shape[1])
        cdef double[:, ::1] out = traces
        cdef Py_ssize_t i
        with nogil:
            for i in range(X.shape[0]):
                self.describe(self.ready(X, out, i))
        return traces

    # Rows that come with their labels take two passes. No history depends on a belief,
    # so the first may run ahead of the second, on another thread.

    def count_rows(
        self,
        const double[:, ::1] X,
        double[:, ::1] traces,
        const uint8_t[::1] y,
        const double[::1] weights,
    ):
        """Begin each row's trace, and add the row and its label to the histories."""
        check_width(X.shape[1], self.row_width)
        check_width(traces.shape[1], self.trace_width)
        check_lengths({X.shape[0], traces.shape[0], y.shape[0], weights.shape[0]})
        cdef Lesson lesson
        cdef Py_ssize_t i
        with nogil:
            for i in range(X.shape[0]):
                self.count(self.ready(X, traces, i))
                if weights[i] > 0:
                    lesson = Lesson(&traces[i, 0], y[i] != 0, weights[i], HISTORIES)
                    self.learn(&lesson, False)

    def judge_rows(
        self, double[:, ::1] traces, const uint8_t[::1] y, const double[::1] weights
    ):
        """Score each trace that was begun, and teach the beliefs its label."""
        check_width(traces.shape[1], self.trace_width)
        check_lengths({traces.shape[0], y.shape[0], weights.shape[0]})
        cdef Lesson lesson
        cdef Py_ssize_t i
        with nogil:
            for i in range(traces.shape[0]):
                self.judge(&traces[i, 0])
                self.keep_if_typical(&traces[i, 0])
                if weights[i] > 0:
                    lesson = Lesson(&traces[i, 0], y[i] != 0, weights[i], MODEL)
                    self.learn(&lesson, True)

    def run(self, const double[:, ::1] X, lessons):
        """The rows' traces, and the features of each lesson for the learner."""
        traces = self.new_traces(X.shape[0], X.shape[1])
        taught = np.zeros((len(lessons.y), self.feature_cells.shape[0]))
        cdef double[:, ::1] features = taught
        cdef LessonCursor cursor = LessonCursor(lessons, traces)
        cdef double[:, ::1] out = traces
        cdef Lesson lesson
        cdef Py_ssize_t i
        with nogil:
            for i in range(X.shape[0] + 1):
                while cursor.next_due(i, &lesson):
                    self.gather(self.warmed(&lesson), &features[cursor.n_done - 1, 0])
                    self.learn(&lesson, False)
                if i < X.shape[0]:
                    self.observe(self.ready(X, out, i))
        return traces, taught

    def blend_scores(
        self,
        const double[:, ::1] traces,
        const uint8_t[::1] y=None,
        const double[::1] weights=None,
    ):
        """The final scores; after each, the blend learns the row's label if given."""
        check_width(traces.shape[1], self.trace_width)
        scores = np.empty(traces.shape[0])
        cdef double[::1] out = scores
        cdef Lesson lesson
        cdef Py_ssize_t i
        with nogil:
            for i in range(traces.shape[0]):
                out[i] = self.blended(&traces[i, 0])
                if y is not None and weights[i] > 0:
                    lesson = Lesson(&traces[i, 0], y[i] != 0, weights[i], BOTH)
                    self.learn_blend(&lesson)
        return scores

    def blend_run(self, traces, lessons):
        check_width(traces.shape[1], self.trace_width)
        scores = np.empty(len(traces))
        cdef LessonCursor cursor = LessonCursor(lessons, traces)
        cdef double[::1] out = scores
        cdef Lesson lesson
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0] + 1):
                while cursor.next_due(i, &lesson):
                    self.learn_blend(&lesson)
                if i < out.shape[0]:
                    out[i] = self.blended(&cursor.traces[i, 0])
        return scores

    cdef object new_traces(self, Py_ssize_t n, Py_ssize_t row_width):
        check_width(row_width, self.row_width)
        return np.empty((n, self.trace_width))

    # What it holds

    def review_pairs(self):
        """Let the scout fill vacant seats now, as after a merge."""
        self.scout.review(self.n_rows // EPOCH, False)
        self.tokenizer.arrange()

    def typical_traces(self):
        """A few traces from the last 3,000 rows; do not change them."""
        return np.asarray(self.recent)[:min(self.n_rows, <int> N_TYPICAL)]

    def contributions(self, const double[:, ::1] traces):
        """What each family adds to each lane's mean and variance, summed over rows."""
        check_width(traces.shape[1], self.trace_width)
        sums = np.zeros((len(self.families), 2, N_LANES), np.float32)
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

    def get_taught(self):
        """The parts of the state that labels teach, unlike the histories."""
        state = {
            "beliefs": self.beliefs.get_state(),
            "scout": self.scout.get_state(),
            "hedge": self.hedge.get_state(),
            "blend": self.blend.get_state(),
        }
        if self.has_signals:
            state["signal_scout"] = self.scout.signals.get_state(self.scout.n_records)
        return state

    def get_state(self):
        typical = self.typical_traces()
        state = self.get_taught() | {
            "n_rows": self.n_rows,
            "urge": self.urge,
            "typical": np.where(np.isfinite(typical), typical, 0.0),
            "is_known": np.isfinite(typical),
            "histories": self.histories.get_state(),
            "ranks": self.ranks.get_state(self.n_rows),
        }
        if self.has_signals:
            clock = self.clock.latest, self.clock.longest_step, self.clock.n_strays
            state["clock"], state["signals"] = np.array(clock), self.signals.get_state()
        return state

    def set_state(self, state):
        """Fill a new memory."""
        self.n_rows = read_count(state, "n_rows")
        self.urge = read_share(state, "urge")
        typical = self.typical_traces()
        typical[:] = read_array(state, "typical", typical.shape)
        typical[~read_array(state, "is_known", typical.shape, bool)] = np.nan
        self.scout.set_state(state["scout"])
        if self.has_signals:
            clock = read_array(state, "clock", (3,))
            self.clock.latest, self.clock.longest_step, self.clock.n_strays = clock
            self.signals.set_state(state["signals"])
            self.scout.signals.set_state(state["signal_scout"], self.scout.n_records)
        self.tokenizer.arrange()
        self.beliefs.set_state(state["beliefs"])
        self.histories.set_state(state["histories"])
        self.ranks.set_state(state["ranks"], self.n_rows)
        self.hedge.set_state(state["hedge"])
        self.blend.set_state(state["blend"])


cdef inline double bounded(double weight) noexcept nogil:
    return min(max(weight, -MOST_WEIGHT), MOST_WEIGHT)


cdef inline int check_width(Py_ssize_t width, Py_ssize_t expected) except -1:
    if width != expected:
        raise ValueError(f"A row of {width} cells was given in place of {expected}.")
    return 0


cdef int check_lengths(set lengths) except -1:
    if len(lengths) > 1:
        raise ValueError("The rows, labels and weights differ in number.")
    return 0


cdef int read_cells(row, double* cells, Py_ssize_t width) except -1:
    """Copy a row of float64, in a fraction of the time that a memoryview takes."""
    cdef Py_buffer buffer
    cdef Py_ssize_t j
    PyObject_GetBuffer(row, &buffer, PyBUF_STRIDES | PyBUF_FORMAT)
    try:
        if buffer.ndim != 1 or strcmp(buffer.format, "d"):
            return read_cells(np.array(row, np.float64).ravel(), cells, width)
        check_width(buffer.shape[0], width)
        for j in range(width):
            memcpy(cells + j, <char*> buffer.buf + j * buffer.strides[0], 8)
    finally:
        PyBuffer_Release(&buffer)
    return 0
