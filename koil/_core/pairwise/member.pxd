from libc.stdint cimport int64_t

from koil._core.pairwise.learner cimport PairwiseLearner
from koil._core.pairwise.track_record cimport TrackRecord
from koil._core.row cimport Row

# Beside the outcomes of PairwiseLearner.plan: the member does not learn this row.
cdef enum:
    SKIPPED = -2
    READ_ONLY = -3  # but it has a reading of it for its record


# One kernel's learner within an ensemble.
cdef class Member:
    cdef PairwiseLearner learner
    cdef TrackRecord record
    cdef bint votes
    cdef int64_t[::1] arrivals  # by slot, on the ensemble's clock and not the learner's

    # Of the step in progress.
    cdef int outcome
    cdef double loss, reading

    # Whether it has had enough rows of this side until the other has come.
    cdef bint is_waiting(self, int side) noexcept nogil
    # As in PairwiseLearner: the first may fail, and changes nothing that lasts.
    cdef int plan(self, const Row* x, int side, double weight) except -1 nogil
    cdef int carry_out(self, int side, int64_t clock) except -1 nogil
    # In place of `plan`: only take a reading.
    cdef int look(self, const Row* x) except -1 nogil

    # What it makes of a row: from -1 to 1, or NaN if the kernel overflows.
    cdef double opine(self, const double* similarities) noexcept nogil
    # The same for the row of the step in progress, reusing what `plan` has found.
    cdef double opine_in_step(self, const Row* x) except? -2 nogil
    cdef double read(self, const double* similarities) noexcept nogil
