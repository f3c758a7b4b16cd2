cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from koil._core.memory.directory cimport Directory

cpdef enum:
    N_AMOUNTS = 2
    N_OPEN = 6


# An entity's labels, in the order of their events. The newest few are "open": they are
# kept one by one, so that they can come in any order and be taken back.
cdef struct Labels:
    float positives
    float negatives
    uint32_t rows[N_OPEN]  # modulo 2**32, the newest first
    uint16_t marks  # their labels, from the lowest bit up
    uint16_t n_open
    # The rest sums up those before them.
    uint32_t latest  # up to three labels, behind a leading 1
    float earlier_positive  # the row of the last one before the streak
    double last_positive
    double streak_start  # the first row of the latest unbroken run of positives


cdef struct History:
    double last_seen  # by the clock, or without one as a row
    float count
    float usual[N_AMOUNTS]
    Labels labels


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
    cdef void foresee(self, const double* trace, bint is_next) noexcept nogil
    cdef void describe(self, double* trace) noexcept nogil
    cdef int64_t facts(
        self, const History* past, const double* trace, double now
    ) noexcept nogil
    cdef void observe(self, const double* trace) noexcept nogil
    cdef void note(self, const double* trace, int y, bint undo) noexcept nogil
    cdef History* open(self, uint64_t key, bint is_positive) noexcept nogil
