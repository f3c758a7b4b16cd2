"""What each entity has done so far: how often, how lately, and with which labels."""

import numpy as np

from koil._core.arrays import zeros
from koil._core.memory.directory import BYTES_A_SLOT
from koil._core.state import read_array

cimport cython
from libc.math cimport NAN, fabs
from libc.string cimport memset

from koil._core.memory.bits cimport bits_of, mix, rough_log2
from koil._core.memory.directory cimport ABSENT

HISTORY = np.dtype(
    [(name, "f8") for name in ("last_row", "last_positive", "last_time")]
    + [(name, "f4") for name in ("first_row", "count", "burst", "positives", "negatives", "lately")]
    + [("usual", "f4", (N_AMOUNTS,)), ("latest", "u4")]
)
ENTITY = np.dtype(
    [("salt", "u8"), ("cell", "i8"), ("partner", "i8"), ("writes", "i8")]
    + [("facts", "i8", (N_FACTS,))]
)

cdef enum:
    WORTH_OF_A_POSITIVE = 8

cdef History STRANGER
memset(&STRANGER, 0, sizeof(History))


cdef inline bint identify(
    const Entity* entity, const double* trace, uint64_t* key
) noexcept nogil:
    cdef double value = trace[entity.cell]
    key[0] = mix(entity.salt, bits_of(value))
    if entity.partner >= 0:
        key[0] = mix(key[0], bits_of(trace[entity.partner]))
    return value == value


@cython.final
cdef class Histories:
    def __init__(self, *, n_bytes, entities, amounts, row_cell, clock_cell):
        capacity = max(n_bytes // (sizeof(History) + BYTES_A_SLOT), 1)
        self.directory, self.table = Directory(capacity), zeros((capacity,), HISTORY)
        self.entities, self.amounts = entities, amounts
        self.row_cell, self.clock_cell = row_cell, clock_cell

    cdef void describe(self, double* trace) noexcept nogil:
        cdef double row = trace[self.row_cell], x, usual
        cdef double facts[15]
        cdef Py_ssize_t i, j, slot
        cdef const Entity* entity
        cdef const History* past
        cdef uint64_t key
        for i in range(self.entities.shape[0]):
            entity = &self.entities[i]
            for j in range(<int> N_FACTS):
                facts[j] = NAN
            if identify(entity, trace, &key):
                slot = self.directory.find(key)
                past = &STRANGER if slot == ABSENT else &self.table[slot]
                facts[<int> COUNT] = rough_log2(1.0 + past.count)
                facts[<int> SHARE] = rough_log2((row + 1.0) / (0.5 + past.count))
                facts[<int> POSITIVES] = rough_log2(1.0 + past.positives)
                facts[<int> NEGATIVES] = rough_log2(1.0 + past.negatives)
                facts[<int> LATEST] = past.latest
                facts[<int> LATELY] = past.lately
                facts[<int> RATE] = rough_log2((past.positives + 0.1) / (past.negatives + 1.0))
                if past.positives > 0:
                    facts[<int> SINCE_POSITIVE] = rough_log2(1.0 + fabs(row - past.last_positive))
                if past.count > 0:
                    facts[<int> GAP] = rough_log2(1.0 + fabs(row - past.last_row))
                    facts[<int> AGE] = rough_log2(1.0 + fabs(row - past.first_row))
                    facts[<int> BURST] = rough_log2(1.0 + past.burst)
                    if self.clock_cell >= 0:
                        x = fabs(trace[self.clock_cell] - past.last_time)
                        facts[<int> PAUSE] = rough_log2(1.0 + x) if x == x else NAN
                    for j in range(self.amounts.shape[0]):
                        x, usual = trace[self.amounts[j]], past.usual[j]
                        if past.count > 2:
                            facts[<int> RELATIVE + j] = (x - usual) / (fabs(x) + fabs(usual) + 1e-300)
            for j in range(<int> N_FACTS):
                if entity.facts[j] >= 0:
                    trace[entity.facts[j]] = facts[j]

    cdef void observe(self, const double* trace) noexcept nogil:
        cdef double row = trace[self.row_cell], x, rate
        cdef Py_ssize_t i, j
        cdef History* past
        cdef uint64_t key
        for i in range(self.entities.shape[0]):
            if not (identify(&self.entities[i], trace, &key) and self.entities[i].writes):
                continue
            past = self.open(key, 0)
            if past.count == 0:
                past.first_row = row
            else:
                past.burst += max(1.0 / past.count, 0.3) * (row - past.last_row - past.burst)
            past.count += 1
            past.last_row = row
            if self.clock_cell >= 0 and trace[self.clock_cell] == trace[self.clock_cell]:
                past.last_time = trace[self.clock_cell]
            rate = max(1.0 / past.count, 0.02)
            for j in range(self.amounts.shape[0]):
                x = trace[self.amounts[j]]
                if fabs(x) < 1e30:
                    past.usual[j] += <float> (rate * (x - past.usual[j]))

    cdef void note(self, const double* trace, int y) noexcept nogil:
        cdef Py_ssize_t i
        cdef History* past
        cdef uint64_t key
        for i in range(self.entities.shape[0]):
            if not (identify(&self.entities[i], trace, &key) and self.entities[i].writes):
                continue
            if not y and self.directory.find(key) == ABSENT:
                continue
            if y:
                past = self.open(key, WORTH_OF_A_POSITIVE)
                past.last_positive = max(past.last_positive, trace[self.row_cell])
            else:
                past = &self.table[self.directory.find(key)]
            past.positives += y
            past.negatives += 1 - y
            past.lately += <float> 0.4 * (y - past.lately)
            past.latest = (max(past.latest, 1) << 1) | y
            if past.latest >= 16:
                past.latest = 8 | (past.latest & 7)

    cdef History* open(self, uint64_t key, uint32_t worth) noexcept nogil:
        cdef Py_ssize_t slot = self.directory.find(key)
        if slot == ABSENT:
            slot = self.directory.admit(key)
            self.table[slot] = STRANGER
        else:
            worth += 1
        self.directory.credit(slot, worth)
        return &self.table[slot]

    def get_state(self):
        table = np.asarray(self.table)[:self.directory.size]
        columns = {name: table[name].copy() for name in HISTORY.names}
        return self.directory.get_state() | columns

    def set_state(self, state):
        self.directory.set_state(state)
        table = np.asarray(self.table)[:self.directory.size]
        for name in HISTORY.names:
            table[name] = read_array(state, name, table[name].shape, table[name].dtype)
