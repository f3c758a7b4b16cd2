cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from koil._core.memory.directory cimport Directory
from koil._core.memory.lanes cimport N_LANES, Evidence, Gaussian, Prior, Surprise


cdef struct Token:
    uint64_t key
    int32_t family
    float weight


@cython.final
cdef class Beliefs:
    cdef readonly Directory directory
    cdef object arrays
    cdef Evidence* evidence
    cdef Prior* priors
    cdef float[:, ::1] first_variances
    cdef float rates[N_LANES]
    cdef float[:, ::1] inertia
    cdef int64_t n_lessons

    # The row at hand.
    cdef Token* tokens
    cdef Py_ssize_t n_tokens
    cdef int32_t* slots
    cdef Gaussian* recalled
    cdef Surprise surprise

    cdef void recall(self, uint32_t epoch) noexcept nogil
    cdef void learn(
        self, const Gaussian* total, uint32_t epoch, int y, double weight
    ) noexcept nogil
    cdef void reset_prior(self, Py_ssize_t family) noexcept nogil
    cdef void adapt_priors(self) noexcept nogil
