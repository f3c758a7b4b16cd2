from libc.stdint cimport int64_t

from koil._core.pairwise cimport PairwiseLearner
from koil._core.row cimport Row

cdef enum:
    WINDOW = 128  # the readings kept of each side
    # Beside the outcomes of PairwiseLearner.plan: the member does not learn this row.
    SKIPPED = -2
    READ_ONLY = -3  # but it has a reading of it for its record


# A member's latest readings of rows that it had not yet learned, and what they imply.
cdef class TrackRecord:
    cdef double readings[2][WINDOW]  # oldest first
    cdef Py_ssize_t count[2]

    # All these follow from the readings alone.
    cdef Py_ssize_t net_pairs  # in the right order, less those in the wrong one
    cdef double mean[2]
    cdef double mean_square[2]
    cdef double centre, spread
    cdef double merit  # rises steeply with the AUC; always above 0

    cdef void note(self, int side, double reading) noexcept nogil
    cdef Py_ssize_t net_pairs_with(self, int side, double reading) noexcept nogil
    cdef void summarise(self, int side) noexcept nogil
    # A reading on the scale that all members share, from -1 to 1.
    cdef double standardise(self, double reading) noexcept nogil


# How often each class has come, in all and of late.
cdef class ClassRates:
    cdef int64_t counts[2]
    cdef double recent[2]  # counts in which old rows fade
    cdef double lean  # from -1 to 1: towards the class that is commoner than it was

    cdef void note(self, int side) noexcept nogil
    cdef void summarise(self) noexcept nogil
    # Members take turns to read rows of this side: each reads one in so many.
    cdef int64_t reading_period(self, int side) noexcept nogil

    # Keeps the order of scores between -1 and 1, and keeps them there.
    cdef inline double adjust(self, double score) noexcept nogil:
        return (score + self.lean) / (1.0 + score * self.lean)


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
    cdef int release(self, Py_ssize_t slot, double weight) except -1 nogil

    # What it makes of a row: from -1 to 1, or NaN if the kernel overflows.
    cdef double opine(self, const double* similarities) noexcept nogil
    # The same for the row of the step in progress, reusing what `plan` has found.
    cdef double opine_in_step(self, const Row* x) except? -2 nogil
    cdef double read(self, const double* similarities) noexcept nogil
