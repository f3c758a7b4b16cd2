cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from koil._core.memory.directory cimport Directory

cpdef enum:
    N_AMOUNTS = 2


cdef struct History:
    double last_seen  # by the clock, or without one as a row
    double last_positive  # a row, as is the next
    double streak_start  # the first of the latest unbroken run of positives
    float count
    float positives
    float negatives
    uint32_t latest  # up to three labels, behind a leading 1
    float usual[N_AMOUNTS]


cdef struct Entity:
    uint64_t salt
    int32_t cell
    int32_t partner  # a second cell of its name, or -1
    int32_t facts_cell
    int32_t is_own  # or else it only reads what another entity writes


@cython.final
cdef class Histories:
    cdef readonly Directory directory
    cdef History[::1] table
    cdef const Entity[::1] entities
    cdef uint64_t[::1] variety
    cdef const int64_t[::1] amounts
    cdef Py_ssize_t row_cell, clock_cell
    cdef double latest_time, longest_step

    cdef double now(self, const double* trace) noexcept nogil
    cdef void describe(self, double* trace) noexcept nogil
    cdef int64_t facts(
        self, const History* past, const double* trace, double now
    ) noexcept nogil
    cdef void observe(self, const double* trace) noexcept nogil
    cdef void note(self, const double* trace, int y) noexcept nogil
    cdef History* open(self, uint64_t key, bint is_positive) noexcept nogil
