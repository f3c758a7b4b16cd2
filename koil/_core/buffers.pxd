from libc.stdint cimport int64_t

from koil._core.kernel cimport CompiledKernel, Stored
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors

cdef enum:
    NEGATIVE = 0
    POSITIVE = 1
    NOBODY = -2  # in place of a slot; -1 means that an exception was raised


# The negative and the positive buffer, with the kernel that compares their vectors.
#
# Both sides share slots 0 .. size - 1, so one kernel row covers them. Arrays by slot
# have room for capacity + 1: slot `size` stands for the newcomer until it is stored.
cdef class Buffers:
    cdef readonly object kernel  # as the user gave it
    cdef CompiledKernel compiled_kernel
    cdef Vectors vectors

    cdef readonly Py_ssize_t size, capacity
    cdef Py_ssize_t budget[2]
    cdef Py_ssize_t count[2]
    cdef int64_t n_seen[2]
    cdef Py_ssize_t[:, ::1] members  # the slots of each side, oldest first

    cdef double[::1] weights
    cdef double[::1] diagonal  # k(v, v)
    cdef int64_t[::1] arrivals  # the clock when the vector came
    cdef bint keeps_gram  # until it would be too large
    cdef double[:, ::1] gram

    # The row being learned, from `set_newcomer`, and its similarity to each slot.
    cdef const Row* newcomer
    cdef int newcomer_side
    cdef double[::1] newcomer_similarities

    cdef inline int64_t clock(self) noexcept nogil:
        return self.n_seen[NEGATIVE] + self.n_seen[POSITIVE]

    cdef inline bint is_full(self, int side) noexcept nogil:
        return self.count[side] >= self.budget[side]

    cdef inline bint needs_to_grow(self) noexcept nogil:
        return self.size == self.capacity < self.budget[0] + self.budget[1]

    cdef Py_ssize_t next_capacity(self, Py_ssize_t at_least) noexcept
    cdef int grow(self, Py_ssize_t capacity) except -1

    # Write k(v, x) for every slot. Changes nothing, so threads may share it.
    cdef inline int compare(self, const Row* x, double* out) except -1 nogil:
        return self.compare_block(x, 1, out)

    # The same for `n` rows, one after another in `out`, with fewer trips to memory.
    cdef int compare_block(
        self, const Row* rows, Py_ssize_t n, double* out
    ) except -1 nogil

    # k(v, vector `slot`) for every stored v: from the Gram matrix, or put in `scratch`.
    cdef const double* similarities(
        self, Py_ssize_t slot, double* scratch
    ) except NULL nogil

    # A step calls these in order. The first two may fail and change nothing that lasts.
    cdef int set_newcomer(self, const Row* x, int side) except -1 nogil
    cdef int prepare_newcomer(self) except -1 nogil
    # Store the newcomer in place of `leaver` (or of NOBODY) and return its slot.
    cdef Py_ssize_t store_newcomer(self, Py_ssize_t leaver) noexcept nogil
    cdef inline void count_newcomer(self) noexcept nogil:
        self.n_seen[self.newcomer_side] += 1
