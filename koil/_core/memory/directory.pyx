"""Which key has which slot of a table, and who leaves when it is full."""

import numpy as np

from koil._core.arrays import empty
from koil._core.state import read_array, read_count

cimport cython
from libc.string cimport memset

ENTRY = np.dtype([("key", "u8"), ("stamp", "u4"), ("worth", "u4")])
# An entry, its link, and at most two heads.
BYTES_A_SLOT = ENTRY.itemsize + 12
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
        n_bits = max(int(capacity - 1).bit_length(), 1)
        # In one piece, which is large enough for the system to give it huge pages.
        sizes = np.array([4 * capacity, 1 << n_bits, capacity])
        whole = empty((max(sizes.sum(), HUGE if capacity > 2**14 else 0),), np.int32)
        entries, self.heads, self.links, _ = np.split(whole, sizes.cumsum())
        self.entries = entries.view(ENTRY)
        self.link_all()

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
        if 4 * self.size > n_heads(self) < self.heads.shape[0]:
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

        cdef int32_t* link = &self.heads[entry.key >> self.shift]
        while link[0] != slot + 1:
            link = &self.links[link[0] - 1]
        link[0] = self.links[slot]
        self.n_evictions += 1
        return slot

    cdef void link_all(self) noexcept nogil:
        """Chain the keys anew, from four heads or more for each while there is room."""
        cdef Py_ssize_t slot
        cdef int32_t* head
        self.shift = 63
        while 4 * self.size > n_heads(self) < self.heads.shape[0]:
            self.shift -= 1
        memset(&self.heads[0], 0, n_heads(self) * sizeof(int32_t))
        for slot in range(self.size - 1, -1, -1):
            head = &self.heads[self.entries[slot].key >> self.shift]
            self.links[slot], head[0] = head[0], slot + 1

    cdef void link(self, Py_ssize_t slot) noexcept nogil:
        # At the chain's end, since older keys are asked for more often.
        cdef int32_t* link = &self.heads[self.entries[slot].key >> self.shift]
        while link[0]:
            link = &self.links[link[0] - 1]
        link[0], self.links[slot] = slot + 1, 0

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


cdef inline Py_ssize_t n_heads(Directory directory) noexcept nogil:
    return <Py_ssize_t> 1 << (64 - directory.shift)
