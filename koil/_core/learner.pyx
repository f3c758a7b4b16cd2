"""The loop over rows that all learners share: no GIL, but it answers Ctrl-C."""

import os
from copy import deepcopy

import numpy as np

from koil._core.arrays import zeros
from koil._core.policy import as_compiled, bad_answer
from koil._core.state import read_array, read_count

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite, isinf, isnan
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc

from koil._core.buffers cimport NOBODY
from koil._core.policy cimport NO_HEIR, CompiledPolicy
from koil._core.simd cimport digest_cell, prefetch, simd
from koil._core.vectors cimport Rows

cdef enum:
    SCRATCH_ON_STACK = 1024

# Some tens of milliseconds: taking the GIL more often would slow other threads.
cdef double WORK_BETWEEN_SIGNALS = 2e8

cdef object ndarray = np.ndarray
cdef object FLOAT = np.dtype(np.float64)

cdef int64_t ROWS_PER_WEIGHT_TALLY = 16384

cdef int64_t forks_so_far = 0


def _count_fork():
    global forks_so_far
    forks_so_far += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


cdef class Learner:
    def __init__(self, *, Py_ssize_t n_features, bint sparse, rng):
        self.n_features = n_features
        self.sparse = sparse
        self.random = Random(rng)

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        raise NotImplementedError

    cdef int take_back(self, const Row* x, int side, double weight) except -1 nogil:
        raise NotImplementedError

    cdef int drop_vectors(self, lessons) except -1:
        raise NotImplementedError

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        raise NotImplementedError

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(n):
            self.score(&rows[i], scratch, &scores[i])
        return 0

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return 1

    cdef double work(self, const Row* x) noexcept nogil:
        return self.scratch_size() * (x.size + 32.0)

    def learn(
        self,
        blocks,
        const uint8_t[::1] sides not None,
        const double[::1] weights=None,
        double[::1] scores=None,
        on_start=None,
    ):
        """Learn the rows of each matrix in `blocks`; first score them, if asked.

        `on_start` is called first, when other threads are already shut out.
        """
        cdef Rows rows
        cdef Row x
        cdef Py_ssize_t i, first = 0
        cdef double work = 0.0
        self.start_learning()
        try:
            if on_start is not None:
                on_start()
            for block in blocks:
                rows = checked_rows(self, block, sides.shape[0] - first)
                with nogil:
                    for i in range(first, first + rows.size):
                        x = rows.get(min(i - first + 1, rows.size - 1))
                        prefetch(x.values, x.size)
                        x = rows.get(i - first)
                        self.take(
                            &x,
                            sides[i] != 0,
                            1.0 if weights is None else weights[i],
                            NULL if scores is None else &scores[i],
                        )
                        work = answer_signals(work + self.work(&x))
                first += rows.size
        finally:
            self.learning = False

    def score_rows(self, blocks, double[::1] scores not None):
        """Write the score of each row of each matrix in `blocks`."""
        cdef Rows rows
        cdef Row x[ROWS_SCORED_TOGETHER]
        cdef Py_ssize_t i, j, n, first = 0
        cdef double work = 0.0
        cdef double[::1] scratch
        self.start_reading()
        try:
            scratch = zeros((ROWS_SCORED_TOGETHER * self.scratch_size(),))
            for block in blocks:
                rows = checked_rows(self, block, scores.shape[0] - first)
                with nogil:
                    i = 0
                    while i < rows.size:
                        n = min(rows.size - i, <Py_ssize_t> ROWS_SCORED_TOGETHER)
                        for j in range(n):
                            x[j] = rows.get(i + j)
                        self.score_block(x, n, &scratch[0], &scores[first + i])
                        work = answer_signals(work + n * self.work(x))
                        i += n
                first += rows.size
        finally:
            self.stop_reading()

    def learn_one(self, x, bint side, double weight):
        """Learn a plain dense row, or return False and leave it to the batch route."""
        cdef Py_buffer buffer
        cdef Row row
        if not isfinite(weight) or not self.borrow(x, &buffer, &row):
            return False
        try:
            self.start_learning()
            try:
                self.take(&row, side, weight, NULL)
            finally:
                self.learning = False
        finally:
            PyBuffer_Release(&buffer)
        return True

    def score_one(self, x):
        """Score a plain dense row, or return None and leave it to the batch route."""
        cdef Py_buffer buffer
        cdef Row row
        cdef double score
        if not self.borrow(x, &buffer, &row):
            return None
        try:
            self.start_reading()
            try:
                self.score_alone(&row, &score)
            finally:
                self.stop_reading()
        finally:
            PyBuffer_Release(&buffer)
        return score

    def erase(self, lessons):
        """Drop the stored vectors of these lessons; others take over their weight."""
        self.start_learning()
        try:
            self.drop_vectors(lessons)
        finally:
            self.learning = False

    cdef bint borrow(self, x, Py_buffer* buffer, Row* row) except -1:
        """Point `row` at `x` if that is a valid row; then `buffer` must be released."""
        cdef Py_ssize_t j
        if type(x) is list or type(x) is tuple:
            x = np.asarray(x)
        if self.sparse or type(x) is not ndarray:
            return False
        if x.dtype is not FLOAT:
            if x.dtype.kind not in "fiub":
                return False
            x = x.astype(FLOAT)
        # The buffer tells the shape and the layout sooner than the array would.
        PyObject_GetBuffer(x, buffer, PyBUF_STRIDES)
        if buffer.ndim != 1 or buffer.shape[0] != self.n_features:
            PyBuffer_Release(buffer)
            return False
        if buffer.strides[0] != sizeof(double):
            PyBuffer_Release(buffer)
            PyObject_GetBuffer(x.copy(), buffer, PyBUF_STRIDES)
        row.size, row.values, row.indices = self.n_features, <double*> buffer.buf, NULL
        for j in range(row.size):
            if isinf(row.values[j]) or (isnan(row.values[j]) and not self.accepts_nan):
                PyBuffer_Release(buffer)
                return False
        return True

    cdef int take(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        if weight > 0.0:
            tally_weight(&self.weight_tally, weight)  # first: it may explain an error
            self.step(x, side, weight, score)
            self.n_rows += 1
            extend_trail(&self.trail, x, side, weight)
            return 0
        if score != NULL:
            self.score_alone(x, score)
        return self.take_back(x, side, -weight) if weight < 0.0 else 0

    cdef int score_alone(self, const Row* x, double* score) except -1 nogil:
        cdef double on_stack[SCRATCH_ON_STACK]
        if self.scratch_size() <= SCRATCH_ON_STACK:
            return self.score(x, on_stack, score)
        cdef double* scratch = <double*> malloc(self.scratch_size() * sizeof(double))
        if scratch == NULL:
            raise MemoryError
        try:
            return self.score(x, scratch, score)
        finally:
            free(scratch)

    cdef int notice_fork(self) except -1:
        """Forget the readers of the parent process: their threads are not here."""
        if self.n_forks == forks_so_far:
            return 0
        if self.learning:
            raise RuntimeError(
                "This process was forked while the model was learning, so its copy may "
                "be halfway through a row. Fork between calls that learn, or load the "
                "model after the fork."
            )
        self.n_forks, self.n_readers = forks_so_far, 0
        return 0

    cdef int start_learning(self) except -1:
        self.notice_fork()
        if self.learning or self.n_readers:
            raise RuntimeError(
                "The model cannot learn while it is in use, by another thread or by "
                "the call that this plug-in is part of. Guard it with a lock, or learn "
                "on a copy."
            )
        self.learning = True
        return 0

    cdef int start_reading(self) except -1:
        self.notice_fork()
        if self.learning:
            raise RuntimeError(
                "The model cannot be read while it is learning, in another thread or "
                "in the call that this plug-in is part of. Guard it with a lock, or "
                "score with a copy."
            )
        self.n_readers += 1
        return 0

    cdef void stop_reading(self) noexcept:
        # After a fork, the count may have begun again without this reader.
        self.n_readers = max(self.n_readers - 1, 0)

    def __enter__(self):
        """`with learner:` refuses learning, so that several reads see one model."""
        self.start_reading()
        return self

    def __exit__(self, *exception):
        self.stop_reading()

    def stray_mean_weight(self, int64_t min_rows, double factor):
        """The mean of the latest weights if it is over `factor` from 1, or else 0."""
        cdef int64_t n = self.weight_tally.n_rows
        cdef double total = self.weight_tally.total
        # One rare row may rightly weigh as much as thousands.
        cdef double others = total - self.weight_tally.largest
        if n < min_rows:
            return 0.0
        if n >= ROWS_PER_WEIGHT_TALLY:
            # Begin again, with enough plain rows to outweigh a few rare ones.
            n_plain = ROWS_PER_WEIGHT_TALLY // 8
            self.weight_tally = WeightTally(n_plain, n_plain, 0.0)
        if others > factor * n or total * factor < n:
            return total / n
        return 0.0

    def get_trail(self):
        """The rows since `set_trail`, and their digests: after 1, 2, 4... and all."""
        digests = [self.trail.marks[i] for i in range(self.trail.n_marks)]
        return {
            "n_rows": self.trail.n_rows,
            "digests": np.array([*digests, self.trail.digest], dtype=np.uint64),
        }

    def set_trail(self, trail):
        n_rows = read_count(trail, "n_rows")
        n_marks = n_rows.bit_length()
        digests = read_array(trail, "digests", (n_marks + 1,), np.uint64)
        *marks, self.trail.digest = digests.tolist()
        self.trail.n_rows, self.trail.n_marks = n_rows, n_marks
        for i, mark in enumerate(marks):
            self.trail.marks[i] = mark

    def is_blind(self):
        """Whether the kernel sees no likeness between the rows it has been given."""
        raise NotImplementedError

    def get_state(self):
        """All that resuming needs, as numbers, arrays, plug-ins, lists and dicts."""
        return {"n_rows": self.n_rows, "rng": self.random.bit_generator.state}

    def set_state(self, state):
        """Resume from `get_state`. Only for a new learner with the same settings."""
        self.n_rows = read_count(state, "n_rows")
        self.random.bit_generator.state = state["rng"]


cdef Rows checked_rows(Learner learner, block, Py_ssize_t at_most):
    cdef Rows rows = Rows(block, learner.sparse)
    if rows.n_features != learner.n_features or rows.size > at_most:
        raise ValueError(f"A block of shape {block.shape} does not fit this call.")
    PyErr_CheckSignals()
    return rows


cdef inline double answer_signals(double work) except -1 nogil:
    """Return the work done since signals were last checked."""
    if work < WORK_BETWEEN_SIGNALS:
        return work
    with gil:
        PyErr_CheckSignals()
    return 0.0


cdef inline void extend_trail(
    Trail* trail, const Row* x, int side, double weight
) noexcept nogil:
    # A sum, which is quick and in which zeros vanish; `scramble` does the mixing.
    cdef uint64_t total = 0
    cdef Py_ssize_t j
    if x.indices == NULL:
        total = simd.digest_cells(x.values, x.size)
    else:
        for j in range(x.size):
            total += digest_cell(x.values[j], x.indices[j])
    trail.digest = scramble(trail.digest + total + digest_cell(weight, -1) + side)
    trail.n_rows += 1
    if trail.n_rows & (trail.n_rows - 1) == 0:
        trail.marks[trail.n_marks] = trail.digest
        trail.n_marks += 1


cdef inline uint64_t scramble(uint64_t bits) noexcept nogil:
    bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL + 1
    return bits ^ (bits >> 29)


cdef inline void tally_weight(WeightTally* tally, double weight) noexcept nogil:
    tally.n_rows += 1
    tally.total += weight
    tally.largest = max(tally.largest, weight)


@cython.final
cdef class Evictor:
    def __init__(self, policy, Candidates candidates):
        self.candidates = candidates
        self.set_policies([deepcopy(policy), deepcopy(policy)])  # they may keep state

    def set_policies(self, policies):
        negative, positive = policies
        self.negative_policy = as_compiled(negative)
        self.positive_policy = as_compiled(positive)
        self.policies = negative, positive

    cdef void* policy(self) noexcept nogil:
        if self.candidates.buffers.newcomer_side:
            return <void*> self.positive_policy
        return <void*> self.negative_policy

    cdef Py_ssize_t choose_leaver(self) except -1 nogil:
        cdef int side = self.candidates.buffers.newcomer_side
        if not self.candidates.buffers.is_full(side):
            return NOBODY
        self.candidates.gather()
        self.view.size = self.candidates.n - 1
        self.view.n_seen = self.candidates.buffers.n_seen[side] + 1
        self.view._candidates = <void*> self.candidates
        self.leaver = (<CompiledPolicy> self.policy()).choose_leaver(&self.view)
        if not 0 <= self.leaver < self.candidates.n:
            self.refuse("evict", self.leaver)
        return self.candidates.slots[self.leaver]

    cdef Py_ssize_t choose_heir(self) except -1 nogil:
        cdef Py_ssize_t heir = (<CompiledPolicy> self.policy()).choose_heir(
            &self.view, self.leaver
        )
        if heir == NO_HEIR:
            return NOBODY
        if not 0 <= heir < self.candidates.n or heir == self.leaver:
            self.refuse("heir", heir)
        return self.candidates.slots[heir]

    cdef int refuse(self, const char* what, Py_ssize_t answer) except -1 with gil:
        policy = self.policies[self.candidates.buffers.newcomer_side]
        raise bad_answer(policy, what.decode(), answer, self.candidates.n - 1)
