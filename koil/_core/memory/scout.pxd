cimport cython
from libc.stdint cimport int64_t, uint32_t

from koil._core.memory.beliefs cimport Beliefs
from koil._core.memory.tokens cimport Family


@cython.final
cdef class Scout:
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
    cdef int64_t n_records, next_review, next_pair
    cdef double urge

    cdef void learn(
        self, const double* trace, uint32_t epoch, const float* weights
    ) noexcept nogil
    cdef void review(self, uint32_t epoch, bint may_unseat) noexcept nogil
    cdef double try_out(self, Py_ssize_t pair) noexcept nogil
    cdef double fill_cells(self, Py_ssize_t pair) noexcept nogil
    cdef void empty_cells(self, Py_ssize_t pair) noexcept nogil
    cdef void catch_up(self, Py_ssize_t seat, uint32_t epoch) noexcept nogil
    cdef Py_ssize_t weakest_seat(self) noexcept nogil
    cdef void seat(self, Py_ssize_t seat, Py_ssize_t pair) noexcept nogil
