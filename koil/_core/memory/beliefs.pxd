cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from koil._core.memory.directory cimport Directory
from koil._core.memory.lanes cimport Gaussian, Workspace


@cython.final
cdef class Beliefs:
    cdef readonly Directory directory
    cdef dict arrays  # owns what `work` points to
    cdef Workspace work
    cdef Gaussian total
    cdef float[:, ::1] first_variances
    cdef Py_ssize_t n_effects
    cdef int64_t n_lessons
    cdef bint is_wide

    cdef void recall(self, uint32_t epoch) noexcept nogil
    cdef void learn(self, uint32_t epoch, int y, double weight) noexcept nogil
    cdef void add_evidence(
        self, uint64_t key, uint32_t epoch, float shift, float precision
    ) noexcept nogil
    cdef void clear_evidence(self, uint64_t key) noexcept nogil
    cdef void reset_prior(self, Py_ssize_t family) noexcept nogil
    cdef void adapt_priors(self) noexcept nogil
