from libc.stdint cimport int64_t

from koil._core.random cimport Random
from koil._core.row cimport Row
from koil._core.tallies cimport Trail, WeightTally

# The most rows that `score_block` is given at once.
cdef enum:
    ROWS_SCORED_TOGETHER = 16


# Runs rows through `step` and `score`, which each learner defines.
cdef class Learner:
    cdef readonly Py_ssize_t n_features
    cdef readonly bint sparse  # the form of every row it is given
    cdef readonly int64_t n_rows  # learned so far
    cdef bint accepts_nan
    cdef Random random
    cdef Trail trail
    cdef WeightTally weight_tally

    # Changed only under the GIL, which makes them a lock that refuses, never waits.
    cdef bint learning
    cdef Py_ssize_t n_readers
    cdef int64_t n_forks  # that the process had been through when those were set

    # Learn one row of positive weight. Unless `score` is NULL, write to it what
    # `score` below would have. If it raises, the model must be as it was.
    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil
    # Write to nothing but `scratch` and `score`: threads share this method.
    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil
    # `score` for `n` rows, with `n` times the scratch. Override it to share work.
    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil
    # How many doubles `score` needs in `scratch`, now.
    cdef Py_ssize_t scratch_size(self) noexcept nogil
    # About how many multiplications a row like `x` costs, now.
    cdef double work(self, const Row* x) noexcept nogil

    cdef int notice_fork(self) except -1
    cdef int start_learning(self) except -1
    cdef int start_reading(self) except -1
    cdef void stop_reading(self) noexcept
    cdef int take(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil
    cdef int score_alone(self, const Row* x, double* score) except -1 nogil
    cdef bint borrow(self, x, Py_buffer* buffer, Row* row) except -1
