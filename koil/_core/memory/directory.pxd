cimport cython
from libc.stdint cimport uint32_t, uint64_t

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
    # Open addressing. A cell is 0, or a slot plus 1 under some bits of the slot's key,
    # so that a search seldom has to read an entry that it does not want.
    cdef uint32_t[::1] index
    cdef uint32_t slot_mask
    cdef uint64_t n_cells  # only as many are in use as the keys need, to stay in cache

    cdef inline uint64_t home(self, uint64_t key) noexcept nogil:
        return (key >> 32) * self.n_cells >> 32

    cdef inline uint64_t after(self, uint64_t place) noexcept nogil:
        return place + 1 if place + 1 < self.n_cells else 0

    cdef inline void foresee(self, uint64_t key) noexcept nogil:
        PREFETCH(&self.index[self.home(key)])

    cdef inline Py_ssize_t guess(self, uint64_t key) noexcept nogil:
        """As `find`, from the index alone: now and then it is another key's slot."""
        cdef uint64_t place = self.home(key)
        cdef uint32_t cell = self.index[place]
        while ((cell ^ <uint32_t> key) > self.slot_mask) & (cell != 0):
            place = self.after(place)
            cell = self.index[place]
        return <Py_ssize_t> (cell & self.slot_mask) - 1

    cdef inline Py_ssize_t find(self, uint64_t key) noexcept nogil:
        return self.confirmed(key, self.guess(key))

    cdef inline Py_ssize_t confirmed(
        self, uint64_t key, Py_ssize_t guess
    ) noexcept nogil:
        if guess == ABSENT or self.entries[guess].key == key:
            return guess
        return self.search(key)

    cdef inline void credit(self, Py_ssize_t slot, bint is_back, bint y) noexcept nogil:
        cdef Entry* entry = &self.entries[slot]
        cdef uint32_t worth = is_back + y * (8 if entry.worth else 2)
        self.n_unproven -= entry.worth == 0 and worth > 0
        entry.worth = min(entry.worth + worth, <uint32_t> MOST_WORTH)

    cdef Py_ssize_t search(self, uint64_t key) noexcept nogil
    cdef Py_ssize_t admit(self, uint64_t key) noexcept nogil
    cdef Py_ssize_t evict(self) noexcept nogil
    cdef void link_all(self) noexcept nogil
    cdef void link(self, Py_ssize_t slot) noexcept nogil
    cdef void unlink(self, Py_ssize_t slot) noexcept nogil
