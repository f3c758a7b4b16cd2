cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from koil._core.memory.directory cimport Directory

cdef enum:
    N_AMOUNTS = 3

cpdef enum Fact:
    COUNT, SHARE, GAP, PAUSE, BURST, POSITIVES, NEGATIVES, LATEST, LATELY, SINCE_POSITIVE, AGE, RATE, RELATIVE, RELATIVE2, RELATIVE3, N_FACTS


cdef struct History:
    double last_row
    double last_positive
    double last_time
    float first_row
    float count
    float burst
    float positives
    float negatives
    float lately
    float usual[N_AMOUNTS]
    uint32_t latest


cdef struct Entity:
    uint64_t salt
    int64_t cell
    int64_t partner
    int64_t writes
    int64_t facts[15]


@cython.final
cdef class Histories:
    cdef readonly Directory directory
    cdef History[::1] table
    cdef const Entity[::1] entities
    cdef const int64_t[::1] amounts
    cdef Py_ssize_t row_cell, clock_cell

    cdef void describe(self, double* trace) noexcept nogil
    cdef void observe(self, const double* trace) noexcept nogil
    cdef void note(self, const double* trace, int y) noexcept nogil
    cdef History* open(self, uint64_t key, uint32_t worth) noexcept nogil
