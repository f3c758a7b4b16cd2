from libc.stdint cimport int64_t


# How often each class has come, in all and of late.
cdef class ClassRates:
    cdef int64_t counts[2]
    cdef double recent[2]  # counts in which old rows fade
    cdef double lean  # from -1 to 1: towards the class that is commoner than it was

    cdef void note(self, int side) noexcept nogil
    cdef void summarise(self) noexcept nogil
    # Members take turns to read rows of this side: each reads one in so many.
    cdef int64_t reading_period(self, int side) noexcept nogil

    # Keeps the order of scores between -1 and 1, and keeps them there.
    cdef inline double adjust(self, double score) noexcept nogil:
        return (score + self.lean) / (1.0 + score * self.lean)
