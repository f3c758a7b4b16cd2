"""Which key has which slot of a table, and who leaves when it is full."""

import numpy as np

from koil._core.arrays import empty
from koil._core.state import read_array, read_count

cimport cython
from libc.string cimport memset

ENTRY = np.dtype([("key", "u8"), ("stamp", "u4"), ("worth", "u4")])
CELLS_A_SLOT = 3  # of the index
BYTES_A_SLOT = ENTRY.itemsize + 4 * CELLS_A_SLOT
HUGE = 2**20  # numbers in the smallest array that NumPy asks such pages for


@cython.final
cdef class Directory:
    """Gives out slots from 0 upwards, so that a small model touches little memory.

    A key earns worth by returning and by positive labels, and is unproven until then.
    A hand goes round a full table and evicts the next unproven key. Only while those
    are under a quarter of all does it lower the worth of the keys that it passes, so
    no flood of keys that never return can wear the others down.
    """

    def __init__(self, Py_ssize_t capacity):
        self.capacity = capacity = min(max(capacity, 1), 2**30)
        self.slot_mask = (1 << int(capacity).bit_length()) - 1
        # In one piece, which is large enough for the system to give it huge pages.
        sizes = np.array([4, CELLS_A_SLOT]) * capacity
        whole = empty((max(sizes.sum(), HUGE if capacity > 2**14 else 0),), np.uint32)
        entries, self.index, _ = np.split(whole, sizes.cumsum())
        self.entries = entries.view(ENTRY)
        self.link_all()

    cdef Py_ssize_t search(self, uint64_t key) noexcept nogil:
        cdef uint64_t place = self.home(key)
        while self.index[place]:
            if self.entries[slot_at(self, place)].key == key:
                return slot_at(self, place)
            place = self.after(place)
        return ABSENT

    cdef Py_ssize_t admit(self, uint64_t key) noexcept nogil:
        """Find a slot for a key that has none."""
        cdef Py_ssize_t slot = self.size
        if slot < self.capacity:
            self.size += 1
            self.n_unproven += 1
        else:
            slot = self.evict()
        self.entries[slot] = Entry(key, 0, 0)
        self.link(slot)
        if is_crowded(self):
            self.link_all()
        return slot

    cdef Py_ssize_t evict(self) noexcept nogil:
        cdef Py_ssize_t slot
        cdef Entry* entry
        while True:
            slot, entry = self.hand, &self.entries[self.hand]
            self.hand = slot + 1 if slot + 1 < self.capacity else 0
            if entry.worth == 0:
                break
            if 4 * self.n_unproven < self.capacity:
                entry.worth -= 1 + entry.worth // 16
                self.n_unproven += entry.worth == 0
        self.unlink(slot)
        self.n_evictions += 1
        return slot

    cdef void link_all(self) noexcept nogil:
        """Index the keys anew, in four cells or more for each while there is room."""
        cdef Py_ssize_t slot
        self.n_cells = 2
        while is_crowded(self):
            self.n_cells = min(2 * self.n_cells, <uint64_t> self.index.shape[0])
        memset(&self.index[0], 0, self.n_cells * sizeof(uint32_t))
        # Older keys are asked for more often, so they get the first choice.
        for slot in range(self.size):
            self.link(slot)

    cdef void link(self, Py_ssize_t slot) noexcept nogil:
        cdef uint64_t key = self.entries[slot].key, place = self.home(key)
        while self.index[place]:
            place = self.after(place)
        self.index[place] = <uint32_t> (key & ~self.slot_mask | slot + 1)

    cdef void unlink(self, Py_ssize_t slot) noexcept nogil:
        cdef uint64_t hole = self.home(self.entries[slot].key), place, home
        while slot_at(self, hole) != slot:
            hole = self.after(hole)
        # A later key moves into the hole, unless its home lies between the two.
        place = self.after(hole)
        while self.index[place]:
            home = self.home(self.entries[slot_at(self, place)].key)
            if (home <= hole) + (hole < place) + (place < home) == 2:
                self.index[hole], hole = self.index[place], place
            place = self.after(place)
        self.index[hole] = 0

    def get_state(self):
        entries = np.asarray(self.entries)[:self.size]
        return {
            "keys": entries["key"].copy(),
            "stamps": entries["stamp"].copy(),
            "worth": entries["worth"].astype(np.uint16),
            "hand": self.hand,
            "n_evictions": self.n_evictions,
        }

    def set_state(self, state):
        """Fill a new directory."""
        shape = (np.size(state["keys"]),)
        keys = read_array(state, "keys", shape, np.uint64)
        worth = read_array(state, "worth", shape, np.uint16)
        hand = read_count(state, "hand")
        if max(len(keys), hand + 1) > self.capacity or (worth > MOST_WORTH).any():
            raise ValueError("The saved 'keys' do not fit the size of the memory.")
        if not np.diff(np.sort(keys)).all():
            raise ValueError("The saved 'keys' are not distinct.")
        entries = np.asarray(self.entries)[:len(keys)]
        entries["key"], entries["worth"] = keys, worth
        entries["stamp"] = read_array(state, "stamps", shape, np.uint32)
        self.size, self.hand = len(keys), hand
        self.n_unproven = np.count_nonzero(worth == 0)
        self.n_evictions = read_count(state, "n_evictions")
        self.link_all()


cdef inline Py_ssize_t slot_at(Directory self, uint64_t place) noexcept nogil:
    return <Py_ssize_t> (self.index[place] & self.slot_mask) - 1


cdef inline bint is_crowded(Directory self) noexcept nogil:
    """Whether more of the index should be in use, and can be."""
    return <Py_ssize_t> self.n_cells < min(4 * self.size, self.index.shape[0])
