from libc.stdint cimport int64_t


cdef double hash_whole(int64_t value) noexcept nogil
