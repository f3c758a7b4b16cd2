from libc.stdint cimport int64_t

from koil._core.buffers cimport Buffers
from koil._core.random cimport Random
from koil._core.row cimport Row


# A full buffer and its newcomer, as a policy may see them: numbered from the oldest
# to the newcomer. Each answer is computed when asked for, into an array of its own.
cdef class Candidates:
    cdef Buffers buffers
    cdef Random random
    cdef double weight_scale  # a true weight over the one in `buffers`

    cdef const Py_ssize_t* slots
    cdef Py_ssize_t n  # the newcomer included

    cdef double[::1] weights_out, similarities_out, costs_out, scratch
    cdef int64_t[::1] ages_out

    # Turn to the buffer of the newcomer, which must have been prepared.
    cdef int gather(self) except -1 nogil
    cdef int allocate(self) except -1

    cdef const double* weights(self) except NULL nogil
    cdef const int64_t* ages(self) except NULL nogil
    cdef const double* similarities(self, Py_ssize_t i) except NULL nogil
    cdef Row vector(self, Py_ssize_t i) noexcept nogil
    # Each learner has its own measure of what a removal loses.
    cdef const double* removal_costs(self) except NULL nogil
