"""What stands in front of one of the paper's learners, and looks like a learner."""

import numpy as np

from koil._core.state import read_array

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free

from koil._core.learner cimport ROWS_SCORED_TOGETHER, Learner
from koil._core.probit cimport Step, undoing_step, weighted_step
from koil._core.row cimport Row
from koil._core.scaling.scaler cimport SCRATCH_A_VALUE, ColumnScaler, allocate_scratch
from koil._core.vectors cimport Rows, Vectors

cdef Py_ssize_t MOST_RECENT = 512
cdef Py_ssize_t MOST_VALUES = 2**20  # in all the recent rows

# The scale of a young learner's scores changes fast, so their moments and the fit
# remember this share of the lessons so far, up to a limit.
cdef double REMEMBERED_SHARE = 0.25
cdef double MOST_REMEMBERED = 20_000.0
cdef double LEAST_REMEMBERED = 30.0
# A positive slope keeps the learner's order of the rows.
cdef double LEAST_SLOPE = 0.02
cdef double REACH = 12.0  # standardised scores stay within this
cdef double INTERCEPT_PRIOR = 4.0, SLOPE_PRIOR = 0.25  # variances


@cython.final
cdef class Front(Learner):
    """Scales rows for `inner`, and calibrates its scores; either may be None.

    With a scaler it also keeps the latest raw lessons. It calls `upkeep` after a lesson
    when their store is full or a review is due, and that may replace its parts.
    """

    cdef public Learner inner
    cdef public ColumnScaler scaler
    cdef public Calibration calibration
    cdef public object upkeep
    # A review is due at this many lessons, or of the rarer class since the last one.
    cdef public int64_t review_at
    cdef public double rare_lessons_due
    cdef public int64_t sampling_period
    cdef Vectors recent
    cdef Py_ssize_t capacity, n_recent, n_recent_values

    def __init__(self, Learner inner not None, Calibration calibration):
        super().__init__(
            n_features=inner.n_features,
            sparse=inner.sparse,
            rng=np.random.default_rng(0),
        )
        self.inner, self.calibration = inner, calibration

    def scale_with(self, ColumnScaler scaler not None):
        self.scaler, self.accepts_nan = scaler, True
        if self.recent is None:
            self.recent = Vectors(self.n_features, self.sparse)
            self.capacity = MOST_RECENT
            if not self.sparse:
                self.capacity = min(MOST_RECENT, MOST_VALUES // self.n_features + 1)
            self.recent.grow(self.capacity)

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef Row scaled = x[0]
        cdef double own
        if self.scaler is not None:
            if self.is_full():  # the last upkeep was interrupted
                with gil:
                    self.upkeep(self.is_review_due())
            self.scaler.prepare_row(x, &scaled)
            self.recent.reserve(x)
        self.inner.take(&scaled, side, weight, &own)
        if score != NULL:
            score[0] = own if self.calibration is None else self.calibration.apply(own)
        if self.calibration is not None:
            self.calibration.learn(own, side, weight)
        return 0 if self.scaler is None else self.note(x, side)

    cdef int take_back(self, const Row* x, int side, double weight) except -1 nogil:
        cdef Row scaled = x[0]
        cdef double own
        if self.scaler is not None:
            self.scaler.prepare_row(x, &scaled)
        self.inner.take(&scaled, side, -weight, &own)
        if self.calibration is not None:
            self.calibration.take_back(own, side, weight)
        return 0

    cdef int note(self, const Row* x, int side) except -1 nogil:
        self.scaler.note_row(x, side)
        if self.inner.n_rows % self.sampling_period == 0:
            self.scaler.note_sample(x)
        self.recent.put(self.n_recent, x)
        self.n_recent += 1
        self.n_recent_values += x.size
        if self.is_full() or self.is_review_due():
            with gil:
                self.upkeep(self.is_review_due())
        return 0

    cdef bint is_review_due(self) noexcept nogil:
        cdef double n_rare = min(self.scaler.n_fresh[0], self.scaler.n_fresh[1])
        return self.scaler.is_review_due(
            self.inner.n_rows >= self.review_at, n_rare >= self.rare_lessons_due
        )

    cdef inline bint is_full(self) noexcept nogil:
        return self.n_recent == self.capacity or self.n_recent_values >= MOST_VALUES

    def recent_lessons(self):
        """The raw rows learned since `forget_recent_lessons`."""
        return self.recent.to_matrix(self.n_recent)

    def forget_recent_lessons(self):
        self.n_recent = self.n_recent_values = 0

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        return self.score_block(x, 1, scratch, score)

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Py_ssize_t i
        if self.scaler is None:
            self.inner.score_block(rows, n, scratch, scores)
        else:
            self.scale_and_score(rows, n, scratch, scores)
        if self.calibration is not None:
            for i in range(n):
                scores[i] = self.calibration.apply(scores[i])
        return 0

    cdef int scale_and_score(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Row scaled[ROWS_SCORED_TOGETHER]
        cdef Py_ssize_t i, longest = 0
        for i in range(n):
            longest = max(longest, rows[i].size)
        cdef double* room = allocate_scratch(n * longest)
        try:
            for i in range(n):
                scaled[i] = self.scaler.transform(
                    &rows[i], room + i * longest * SCRATCH_A_VALUE
                )
            return self.inner.score_block(scaled, n, scratch, scores)
        finally:
            free(room)

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return self.inner.scratch_size()

    cdef double work(self, const Row* x) noexcept nogil:
        return self.inner.work(x)


@cython.final
cdef class Calibration:
    """Maps scores, in their order, to the probit of the chance of a positive."""

    cdef double count  # of the lessons so far
    cdef double mean, variance  # of recent scores
    # A Gaussian belief about the intercept and the slope on standardised scores.
    cdef double intercept, slope
    cdef double intercept_variance, covariance, slope_variance

    def __init__(self):
        self.intercept_variance, self.slope_variance = INTERCEPT_PRIOR, SLOPE_PRIOR
        self.slope = 0.3

    cdef double standardise(self, double score) noexcept nogil:
        cdef double offset = score - self.mean
        if offset == 0.0:
            return 0.0
        return offset / (sqrt(self.variance) + fabs(offset) / REACH + 1e-12)

    cdef double apply(self, double score) noexcept nogil:
        return self.intercept + self.slope * self.standardise(score)

    cdef void learn(self, double score, int side, double weight) noexcept nogil:
        """`score` is the one that the row had before it was learned."""
        cdef double span = REMEMBERED_SHARE * self.count + LEAST_REMEMBERED
        cdef double fading = 1.0 / min(span, MOST_REMEMBERED)
        cdef double rate = max(fading, 1.0 / (self.count + 1.0))
        cdef double offset = min(max(score - self.mean, -1e100), 1e100)
        cdef double z

        self.count += 1.0
        self.mean += rate * offset
        self.variance = (1.0 - rate) * (self.variance + rate * offset * offset)

        z = self.standardise(score)
        self.move(
            z, weighted_step(2.0 * side - 1.0, self.apply(score), self.doubt(z), weight)
        )
        # Doubt grows back, but not past the prior's while only one class comes.
        if self.is_surer_than_prior():
            self.intercept_variance *= 1.0 + fading
            self.covariance *= 1.0 + fading
            self.slope_variance *= 1.0 + fading

    cdef void take_back(self, double score, int side, double weight) noexcept nogil:
        cdef double y = 2.0 * side - 1.0, z = self.standardise(score)
        cdef double doubt = self.doubt(z)
        cdef double most = 1.5 * doubt if self.is_surer_than_prior() else doubt
        if doubt > 0.0:
            self.move(z, undoing_step(y, self.apply(score), doubt, most, weight))

    cdef inline bint is_surer_than_prior(self) noexcept nogil:
        return (
            self.intercept_variance < INTERCEPT_PRIOR
            and self.slope_variance < SLOPE_PRIOR
        )

    cdef double doubt(self, double z) noexcept nogil:
        """The variance of the line at a standardised score."""
        cdef double with_intercept = self.intercept_variance + z * self.covariance
        cdef double with_slope = self.covariance + z * self.slope_variance
        return max(with_intercept + z * with_slope, 0.0)

    cdef void move(self, double z, Step step) noexcept nogil:
        cdef double with_intercept = self.intercept_variance + z * self.covariance
        cdef double with_slope = self.covariance + z * self.slope_variance
        self.intercept += step.q * with_intercept
        self.slope = max(self.slope + step.q * with_slope, LEAST_SLOPE)
        self.intercept_variance += step.r * with_intercept * with_intercept
        self.covariance += step.r * with_intercept * with_slope
        self.slope_variance += step.r * with_slope * with_slope

    def get_state(self):
        return {
            "count": self.count,
            "moments": np.array([self.mean, self.variance]),
            "line": np.array([self.intercept, self.slope]),
            "doubt": np.array(
                [self.intercept_variance, self.covariance, self.slope_variance]
            ),
        }

    @staticmethod
    def from_state(state):
        cdef Calibration self = Calibration()
        self.count = read_array(state, "count", ())
        self.mean, self.variance = read_array(state, "moments", (2,))
        self.intercept, self.slope = read_array(state, "line", (2,))
        self.intercept_variance, self.covariance, self.slope_variance = read_array(
            state, "doubt", (3,)
        )
        if min(self.count, self.variance) < 0.0 or self.slope <= 0.0:
            raise ValueError("The saved calibration is out of range.")
        return self

    @staticmethod
    def pooled(states):
        """For the mean of several learners, from the states of their calibrations."""
        counts = np.array([state["count"] for state in states])
        if not counts.any():
            return Calibration()
        means = {
            key: np.average([state[key] for state in states], axis=0, weights=counts)
            for key in ("moments", "line", "doubt")
        }
        return Calibration.from_state(means | {"count": counts.sum()})


def interleave(
    Learner learner not None,
    scored,
    taught,
    const int64_t[::1] n_scored not None,
    const uint8_t[::1] sides not None,
    const double[::1] weights not None,
    double[::1] scores not None,
):
    """Score the rows of `scored`; after `n_scored[i]` of them, learn `taught[i]`."""
    cdef Rows queries = Rows(scored, learner.sparse)
    cdef Rows lessons = Rows(taught, learner.sparse)
    cdef Py_ssize_t i, lesson = 0
    cdef Row x
    if not (
        queries.n_features == lessons.n_features == learner.n_features
        and lessons.size == n_scored.shape[0] == sides.shape[0] == weights.shape[0]
        and queries.size == scores.shape[0]
    ):
        raise ValueError("The rows and the lessons do not fit this call.")
    learner.start_learning()
    try:
        with nogil:
            for i in range(queries.size + 1):
                while lesson < lessons.size and (
                    n_scored[lesson] <= i or i == queries.size
                ):
                    x = lessons.get(lesson)
                    learner.take(&x, sides[lesson] != 0, weights[lesson], NULL)
                    lesson += 1
                if i < queries.size:
                    x = queries.get(i)
                    learner.score_alone(&x, &scores[i])
    finally:
        learner.learning = False
