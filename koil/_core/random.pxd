from libc.stdint cimport uint32_t, uint64_t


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
