cimport cython
from libc.stdint cimport int64_t

from koil._core.memory.lanes cimport N_LANES


cdef struct Likelihood:
    double loss  # -log Phi(z)
    double hazard  # phi(z) / Phi(z)
    double curvature  # of the loss

cdef Likelihood likelihood(double z) noexcept nogil


@cython.final
cdef class Hedge:
    cdef double rate
    cdef int64_t n_lessons
    cdef double losses[N_LANES]
    cdef float weights[N_LANES]

    cdef double average(self, const double* scores) noexcept nogil
    cdef void learn(self, const double* scores, int y, double weight) noexcept nogil
    cdef void reweigh(self) noexcept nogil
