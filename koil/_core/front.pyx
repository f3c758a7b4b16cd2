"""What stands in front of one of the paper's learners, and looks like a learner."""

import numpy as np

from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free

from koil._core.bayesian.scaler cimport SCRATCH_A_VALUE, ColumnScaler, allocate_scratch
from koil._core.calibration cimport Calibration
from koil._core.learner cimport ROWS_SCORED_TOGETHER, Learner
from koil._core.row cimport Row
from koil._core.rows cimport Rows
from koil._core.vectors cimport Vectors

cdef Py_ssize_t MOST_RECENT = 512
cdef Py_ssize_t MOST_VALUES = 2**20  # in all the recent rows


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
            kind = SparseVectors if self.sparse else DenseVectors
            self.recent = kind(self.n_features)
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
