cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from koil._core.memory.beliefs cimport Beliefs
from koil._core.memory.tokens cimport Family

cpdef enum:
    N_RECORDS = 4096
    TOKENS_A_SIGNAL = 3


cdef struct Signal:
    uint64_t salt
    int32_t cell
    int32_t effect


@cython.final
cdef class SignalScout:
    cdef Beliefs beliefs
    cdef const Signal[::1] signals
    cdef Family[::1] seats
    cdef Py_ssize_t first_seat
    cdef int64_t[::1] seated
    cdef double[::1] gains, promises
    cdef uint64_t[:, ::1] codes

    cdef void record(
        self,
        Py_ssize_t place,
        const double* trace,
        const float* residual,
        const float* weights,
    ) noexcept nogil
    cdef void review(
        self, float* residuals, int64_t n_records, uint32_t epoch
    ) noexcept nogil
    cdef void try_out(
        self, Py_ssize_t track, const float* residuals, int64_t n_records, double* gains
    ) noexcept nogil
    cdef void catch_up(
        self, Py_ssize_t seat, float* residuals, Py_ssize_t n, uint32_t epoch
    ) noexcept nogil
    cdef void seat(
        self, Py_ssize_t seat, Py_ssize_t signal, float centre, float gain
    ) noexcept nogil


@cython.final
cdef class Scout:
    cdef readonly SignalScout signals
    cdef Beliefs beliefs
    cdef const Family[::1] candidates
    cdef Family[::1] seats
    cdef Py_ssize_t first_seat
    cdef const int64_t[:, ::1] pairs
    cdef const float[:, ::1] variances
    cdef int64_t[::1] seated
    cdef double[::1] gains, promises

    cdef uint32_t[:, ::1] codes
    cdef float[:, ::1] residuals, cells
    cdef uint32_t[::1] rows
    # For each record in a pair's trial: its cell, the sums there, and its gain.
    cdef uint32_t[::1] places
    cdef float[:, ::1] earlier
    cdef float[::1] savings
    cdef int64_t n_records, next_review, next_pair
    cdef double urge

    cdef bint learn(
        self, const double* trace, uint32_t row, uint32_t epoch, const float* weights
    ) noexcept nogil
    cdef void take_back(self, uint32_t row) noexcept nogil
    cdef void review(self, uint32_t epoch, bint may_unseat) noexcept nogil
    cdef double try_out(self, Py_ssize_t pair) noexcept nogil
    cdef double fill_cells(self, Py_ssize_t pair) noexcept nogil
    cdef void empty_cells(self) noexcept nogil
    cdef void catch_up(self, Py_ssize_t seat, uint32_t epoch) noexcept nogil
    cdef void seat(self, Py_ssize_t seat, Py_ssize_t pair) noexcept nogil
