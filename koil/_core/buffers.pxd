from libc.stdint cimport int64_t, uint32_t, uint64_t

from koil._core.kernel cimport CompiledKernel, Stored
from koil._core.row cimport Row
from koil._core.vectors cimport ComparableVectors, Vectors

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
    cdef ComparableVectors vectors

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

    # The newest slot of this side for which `rows` has `x`, or NOBODY.
    cdef Py_ssize_t find(self, Vectors rows, const Row* x, int side) noexcept nogil
    cdef int side_of(self, Py_ssize_t slot) noexcept nogil
    # Empty a slot, and move the last vector into it.
    cdef void remove(self, Py_ssize_t slot) noexcept nogil


# NumPy's documented bitgen_t, restated so that building needs no NumPy headers.
cdef struct BitGenerator:
    void* state
    uint64_t (*next_uint64)(void* state) noexcept nogil
    uint32_t (*next_uint32)(void* state) noexcept nogil
    double (*next_double)(void* state) noexcept nogil
    uint64_t (*next_raw)(void* state) noexcept nogil


cdef class Random:
    cdef readonly object generator
    cdef object bit_generator
    cdef BitGenerator* bits

    # What generator.random() would return.
    cdef inline double uniform(self) noexcept nogil:
        return self.bits.next_double(self.bits.state)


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
