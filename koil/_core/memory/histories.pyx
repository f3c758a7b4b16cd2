"""What each entity has done so far: how often, how lately, and with which labels."""

import numpy as np

from koil._core.arrays import empty
from koil._core.memory.directory import BYTES_A_SLOT
from koil._core.state import read_array

cimport cython
from libc.math cimport fabs, isfinite
from libc.string cimport memset

from koil._core.memory.bits cimport bits_of, mix, rough_log2
from koil._core.memory.directory cimport ABSENT
from koil._core.memory.lanes cimport PREFETCH

HISTORY = np.dtype(
    [(name, "f8") for name in ("last_seen", "last_positive", "streak_start")]
    + [(name, "f4") for name in ("count", "positives", "negatives")]
    + [("latest", "u4"), ("usual", "f4", (N_AMOUNTS,))]
)
ENTITY = np.dtype(
    [("salt", "u8")]
    + [(name, "i4") for name in ("cell", "partner", "facts_cell", "is_own")]
)

# A history is told to the beliefs as small whole numbers, all in one cell of a trace.
# These are the bits at which they start. Each is 0 where there is nothing to tell.
cpdef enum Fact:
    COUNT = 0
    NEGATIVES = 5
    POSITIVES = 9
    GAP = 13
    LATEST = 18
    SINCE_POSITIVE = 22
    STREAK = 27
    RELATIVE = 34  # five bits for each amount

cdef History STRANGER
memset(&STRANGER, 0, sizeof(History))
cdef uint64_t AWAKE = 0xFFFFFFFF


cdef inline bint identify(
    const Entity* entity, const double* trace, uint64_t* key
) noexcept nogil:
    cdef double name = trace[entity.cell], other = 0.0
    key[0] = mix(entity.salt, bits_of(name))
    if entity.partner >= 0:
        other = trace[entity.partner]
        key[0] = mix(key[0], bits_of(other))
    return name == name and other == other


cdef inline int64_t grade(double x, double steps, double most) noexcept nogil:
    """From 1 to `most`, in so many steps for each doubling of 1 + |x|."""
    return <int64_t> min(1.0 + steps * rough_log2(1.0 + fabs(x)), most)


@cython.final
cdef class Histories:
    """An entity that is not `awake` has no history until it has had about 130 names.

    `amounts` are the cells of the numbers to compare with an entity's usual ones.
    """

    def __init__(self, *, n_bytes, entities, awake, amounts, row_cell, clock_cell):
        self.directory = Directory(n_bytes // (sizeof(History) + BYTES_A_SLOT))
        self.table = empty((self.directory.capacity,), HISTORY)
        self.entities, self.amounts = entities, amounts
        # A bit for each of 32 classes of names that have been seen.
        self.variety = np.where(awake, AWAKE, 0).astype(np.uint64)
        self.row_cell, self.clock_cell = row_cell, clock_cell

    cdef double now(self, const double* trace) noexcept nogil:
        if self.clock_cell < 0:
            return trace[self.row_cell]
        if not isfinite(trace[self.clock_cell]):
            return self.latest_time
        # Rows that are only scored may lie far ahead. No one has been away for so long;
        # it is the memory that has not been told.
        return min(trace[self.clock_cell], self.latest_time + self.longest_step)

    cdef void describe(self, double* trace) noexcept nogil:
        cdef double now = self.now(trace)
        cdef Py_ssize_t i, slot
        cdef const Entity* entity
        cdef uint64_t key
        cdef const History* past
        cdef int64_t facts
        for i in range(self.entities.shape[0]):
            if self.variety[i] == AWAKE:
                identify(&self.entities[i], trace, &key)
                slot = max(self.directory.first_guess(key), 0)
                PREFETCH(&self.directory.entries[slot])
                PREFETCH(&self.table[slot])
        for i in range(self.entities.shape[0]):
            entity, facts = &self.entities[i], 0
            if self.variety[i] == AWAKE and identify(entity, trace, &key):
                slot = self.directory.find(key)
                past = &STRANGER if slot == ABSENT else &self.table[slot]
                facts = self.facts(past, trace, now)
            trace[entity.facts_cell] = facts

    cdef int64_t facts(
        self, const History* past, const double* trace, double now
    ) noexcept nogil:
        cdef double row = trace[self.row_cell], x, usual, change
        cdef int64_t facts = grade(past.count, 1, 31)
        cdef Py_ssize_t j
        if past.count > 0:
            facts |= grade(now - past.last_seen, 0.5, 31) << <int> GAP
        if past.latest:
            facts |= grade(past.negatives, 1, 15) << <int> NEGATIVES
            facts |= grade(past.positives, 1, 15) << <int> POSITIVES
        if past.positives > 0:
            facts |= <int64_t> (past.latest & 15) << <int> LATEST
            facts |= grade(row - past.last_positive, 1, 31) << <int> SINCE_POSITIVE
        if past.latest & 1:
            facts |= grade(row - past.streak_start, 4, 127) << <int> STREAK
        for j in range(self.amounts.shape[0] if past.count > 2 else 0):
            x, usual = trace[self.amounts[j]], past.usual[j]
            if fabs(x) < 1e30:
                change = (x - usual) / (fabs(x) + fabs(usual) + 1e-300)
                facts |= <int64_t> (16.0 + 15.0 * change) << (<int> RELATIVE + 5 * j)
        return facts

    cdef void observe(self, const double* trace) noexcept nogil:
        cdef double now = trace[self.row_cell], x, rate
        if self.clock_cell >= 0:
            now = trace[self.clock_cell]
            now = now if fabs(now) < 1e30 else self.latest_time
            self.longest_step *= 0.999
            if trace[self.row_cell] > 0:
                self.longest_step = max(self.longest_step, now - self.latest_time)
            self.latest_time = now

        cdef Py_ssize_t i, j
        cdef const Entity* entity
        cdef History* past
        cdef uint64_t key
        for i in range(self.entities.shape[0]):
            entity = &self.entities[i]
            if not (entity.is_own and identify(entity, trace, &key)):
                continue
            self.variety[i] |= <uint64_t> 1 << (key >> 59)
            if trace[entity.facts_cell] == 0:
                continue
            past = self.open(key, False)
            past.count += 1
            past.last_seen = now
            rate = max(1.0 / past.count, 0.02)
            for j in range(self.amounts.shape[0]):
                x = trace[self.amounts[j]]
                if fabs(x) < 1e30:
                    past.usual[j] += <float> (rate * (x - past.usual[j]))

    cdef void note(self, const double* trace, int y) noexcept nogil:
        cdef double row = trace[self.row_cell]
        cdef Py_ssize_t i, slot
        cdef const Entity* entity
        cdef History* past
        cdef uint64_t key
        for i in range(self.entities.shape[0]):
            entity = &self.entities[i]
            if not entity.is_own or trace[entity.facts_cell] == 0:
                continue
            identify(entity, trace, &key)
            if y:
                past = self.open(key, True)
                past.positives += 1
                past.last_positive = max(past.last_positive, row)
                if not past.latest & 1:
                    past.streak_start = row
            else:
                # A negative is no reason to bring back one who has been evicted.
                slot = self.directory.find(key)
                if slot == ABSENT:
                    continue
                past = &self.table[slot]
                past.negatives += 1
            past.latest = max(past.latest, 1) << 1 | y
            if past.latest >= 16:
                past.latest = 8 | (past.latest & 7)

    cdef History* open(self, uint64_t key, bint is_positive) noexcept nogil:
        """The history to write an event in, or else a positive label."""
        cdef Py_ssize_t slot = self.directory.find(key)
        cdef bint is_back = slot != ABSENT and not is_positive
        if slot == ABSENT:
            slot = self.directory.admit(key)
            self.table[slot] = STRANGER
        self.directory.credit(slot, is_back, is_positive)
        return &self.table[slot]

    def get_state(self):
        table = np.asarray(self.table)[:self.directory.size]
        return self.directory.get_state() | {
            **{name: table[name].copy() for name in HISTORY.names},
            "variety": np.array(self.variety),
            "clock": np.array([self.latest_time, self.longest_step]),
        }

    def set_state(self, state):
        self.directory.set_state(state)
        table = np.asarray(self.table)[:self.directory.size]
        for name in HISTORY.names:
            table[name] = read_array(state, name, table[name].shape, table[name].dtype)
        if (table["count"] < 0).any() or (np.abs(table["usual"]) > 2e30).any():
            raise ValueError("The saved histories are impossible.")
        self.variety = read_array(state, "variety", (len(self.entities),), np.uint64)
        self.latest_time, self.longest_step = read_array(state, "clock", (2,))
