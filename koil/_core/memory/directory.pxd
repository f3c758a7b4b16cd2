cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t

from koil._core.memory.lanes cimport PREFETCH

cdef enum:
    ABSENT = -1

cpdef enum:
    MOST_WORTH = 1023


cdef struct Entry:
    uint64_t key
    uint32_t stamp  # for the owner's use
    uint32_t worth


@cython.final
cdef class Directory:
    cdef readonly Py_ssize_t capacity, size, n_evictions
    cdef Py_ssize_t hand, n_unproven
    cdef Entry[::1] entries
    # Chains of slots with like keys. Both hold a slot plus 1, or 0 at a chain's end.
    cdef int32_t[::1] heads, links
    cdef int shift  # only as many heads are in use as the keys need, to stay in cache

    cdef inline void foresee(self, uint64_t key) noexcept nogil:
        PREFETCH(&self.heads[key >> self.shift])

    cdef inline Py_ssize_t first_guess(self, uint64_t key) noexcept nogil:
        return self.heads[key >> self.shift] - 1

    cdef inline Py_ssize_t find(self, uint64_t key) noexcept nogil:
        cdef Py_ssize_t slot = self.first_guess(key)
        while slot != ABSENT and self.entries[slot].key != key:
            slot = self.links[slot] - 1
        return slot

    cdef inline void credit(self, Py_ssize_t slot, bint is_back, bint y) noexcept nogil:
        cdef Entry* entry = &self.entries[slot]
        cdef uint32_t worth = is_back + y * (8 if entry.worth else 2)
        self.n_unproven -= entry.worth == 0 and worth > 0
        entry.worth = min(entry.worth + worth, <uint32_t> MOST_WORTH)

    cdef Py_ssize_t admit(self, uint64_t key) noexcept nogil
    cdef Py_ssize_t evict(self) noexcept nogil
    cdef void link_all(self) noexcept nogil
    cdef void link(self, Py_ssize_t slot) noexcept nogil
