"""Scores and lessons in any interleaving, through a learner and its calibration."""

from cpython.buffer cimport PyBuffer_Release
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from koil._core.calibration cimport Calibration
from koil._core.learner cimport Learner
from koil._core.row cimport Row
from koil._core.rows cimport Rows


def replay(
    Learner learner not None,
    Calibration calibration,
    scored,
    taught,
    const int64_t[::1] n_scored not None,
    const uint8_t[::1] sides not None,
    const double[::1] weights not None,
    double[::1] scores not None,
):
    """Score the rows of `scored`; after `n_scored[i]` of them, learn `taught[i]`."""
    cdef Rows queries = checked_rows(learner, scored, scores.shape[0])
    cdef Rows lessons = checked_rows(learner, taught, n_scored.shape[0])
    cdef Py_ssize_t i, lesson = 0
    cdef Row x
    if not lessons.size == sides.shape[0] == weights.shape[0]:
        raise ValueError("Each lesson needs a label and a weight.")
    learner.start_learning()
    try:
        with nogil:
            for i in range(queries.size + 1):
                while lesson < lessons.size and (
                    n_scored[lesson] <= i or i == queries.size
                ):
                    x = lessons.get(lesson)
                    teach(
                        learner, calibration, &x, sides[lesson], weights[lesson], NULL
                    )
                    lesson += 1
                if i < queries.size:
                    x = queries.get(i)
                    teach(learner, calibration, &x, 0, 0.0, &scores[i])
    finally:
        learner.learning = False


def test_then_train(
    Learner learner not None,
    Calibration calibration,
    X,
    const uint8_t[::1] sides not None,
    const double[::1] weights not None,
    double[::1] scores not None,
):
    """`replay` with each row learned just after its score, at half the cost."""
    cdef Rows rows = checked_rows(learner, X, scores.shape[0])
    cdef Py_ssize_t i
    cdef Row x
    if not rows.size == sides.shape[0] == weights.shape[0]:
        raise ValueError("Each lesson needs a label and a weight.")
    learner.start_learning()
    try:
        with nogil:
            for i in range(rows.size):
                x = rows.get(i)
                teach(learner, calibration, &x, sides[i], weights[i], &scores[i])
    finally:
        learner.learning = False


def score_one(Learner learner not None, Calibration calibration, x):
    """Score a plain dense row, or return None and leave it to the batch route."""
    score = learner.score_one(x)
    return score if score is None or calibration is None else calibration.apply(score)


def learn_one(
    Learner learner not None, Calibration calibration, x, bint side, double weight
):
    """Learn a plain dense row, or return False and leave it to the batch route."""
    cdef Py_buffer buffer
    cdef Row row
    if not 0.0 < weight < INFINITY or not learner.borrow(x, &buffer, &row):
        return False
    try:
        learner.start_learning()
        try:
            teach(learner, calibration, &row, side, weight, NULL)
        finally:
            learner.learning = False
    finally:
        PyBuffer_Release(&buffer)
    return True


cdef inline int teach(
    Learner learner,
    Calibration calibration,
    const Row* x,
    bint side,
    double weight,
    double* score,
) except -1 nogil:
    """`Learner.take`, with the score calibrated."""
    cdef double own
    if calibration is None:
        return learner.take(x, side, weight, score)
    learner.take(x, side, weight, &own)
    if score != NULL:
        score[0] = calibration.apply(own)
    if weight > 0.0:
        calibration.learn(own, side, weight)
    return 0


cdef Rows checked_rows(Learner learner, X, Py_ssize_t size):
    cdef Rows rows = Rows(X, learner.sparse)
    if rows.n_features != learner.n_features or rows.size != size:
        raise ValueError(f"A block of shape {X.shape} does not fit this call.")
    return rows
