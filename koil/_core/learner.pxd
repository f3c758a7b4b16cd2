from libc.stdint cimport int64_t, uint64_t

from koil._core.buffers cimport Candidates, Random
from koil._core.row cimport Row
from koil._core.view cimport View

cdef enum:
    ROWS_SCORED_TOGETHER = 16  # the most that `score_block` is given at once
    MAX_MARKS = 64


# Tells which rows a learner has had, so that a merge can find those of a copy.
cdef struct Trail:
    int64_t n_rows
    uint64_t digest  # of all those rows, in order
    int n_marks
    uint64_t marks[MAX_MARKS]  # the digest after 1, 2, 4, 8... rows


cdef struct WeightTally:
    int64_t n_rows
    double total
    double largest


# Runs rows through `step` and `score`, which each learner defines.
cdef class Learner:
    cdef readonly Py_ssize_t n_features
    cdef readonly bint sparse  # the form of every row it is given
    cdef readonly int64_t n_rows  # learned so far
    cdef readonly bint has_news  # which the user is yet to hear of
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
    # Undo, as well as can be, an earlier `step` with these arguments. No clock moves.
    cdef int take_back(self, const Row* x, int side, double weight) except -1 nogil
    # Let go of the stored vectors that came as these rows, but not of what they taught.
    cdef int drop_vectors(self, lessons) except -1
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
    # `step`, or for a negative weight `take_back`.
    cdef int take(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil
    cdef int score_alone(self, const Row* x, double* score) except -1 nogil
    cdef bint borrow(self, x, Py_buffer* buffer, Row* row) except -1


# Puts a learner's questions to the policy of each buffer, and trusts no answer.
cdef class Evictor:
    cdef readonly tuple policies  # negative, positive; as the user gave them
    cdef object negative_policy, positive_policy  # in the form that the core calls
    cdef Candidates candidates
    cdef View view
    cdef Py_ssize_t leaver  # in the view's numbering

    # The slot that leaves the newcomer's buffer: buffers.size for the newcomer itself,
    # NOBODY if there is room. The newcomer must be prepared and have its weight.
    cdef Py_ssize_t choose_leaver(self) except -1 nogil
    # The slot that inherits from the leaver just chosen, or NOBODY.
    cdef Py_ssize_t choose_heir(self) except -1 nogil
    cdef void* policy(self) noexcept nogil
    cdef int refuse(self, const char* what, Py_ssize_t answer) except -1 with gil
