"""What each entity has done so far: how often, how lately, and with which labels."""

import numpy as np

from koil._core.arrays import empty
from koil._core.state import read_array

cimport cython
from libc.math cimport fabs, isfinite
from libc.string cimport memset

from koil._core.memory.bits cimport bits_of, mix, rough_log2, whole_below
from koil._core.memory.directory cimport ABSENT
from koil._core.memory.lanes cimport PREFETCH

LABELS = np.dtype(
    [("positives", "f4"), ("negatives", "f4"), ("rows", "u4", (N_OPEN,))]
    + [("marks", "u2"), ("n_open", "u2"), ("latest", "u4"), ("earlier_positive", "f4")]
    + [("last_positive", "f8"), ("streak_start", "f8")],
    align=True,
)
HISTORY = np.dtype(
    [("last_seen", "f8"), ("count", "f4"), ("usual", "f4", (N_AMOUNTS,))]
    + [("labels", LABELS)],
    align=True,
)
# A state of format 2 lacks these: all its labels are summed up.
OPEN_LABELS = "rows", "marks", "n_open", "earlier_positive"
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
# How many of a number's lowest bits are set. A loop's end could not be foreseen.
cdef int[64] RUN_OF_ONES = [(n ^ n + 1).bit_length() - 1 for n in list(range(64))]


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


cdef inline double row_of(uint32_t stored, double near) noexcept nogil:
    """The row nearest to `near` that is `stored` modulo 2**32."""
    return near + <int32_t> (stored - <uint32_t> whole_below(near))


cdef inline uint32_t last_three(uint32_t bits) noexcept nogil:
    return bits if bits < 16 else 8 | (bits & 7)


cdef inline int64_t label_facts(const Labels* labels, double row) noexcept nogil:
    if not (labels.latest or labels.n_open) or labels.positives + labels.negatives == 0:
        return 0
    cdef int64_t facts = grade(labels.negatives, 1, 15) << <int> NEGATIVES
    facts |= grade(labels.positives, 1, 15) << <int> POSITIVES
    if labels.positives == 0:
        return facts

    cdef uint32_t marks = labels.marks & (1 << labels.n_open) - 1
    cdef uint32_t latest = labels.latest
    cdef int n_newer = RUN_OF_ONES[~marks & 31], n_streak = RUN_OF_ONES[marks]
    cdef double last = row_of(labels.rows[n_newer], row)
    cdef double start = row_of(labels.rows[max(n_streak - 1, 0)], row)
    last = max(labels.last_positive, last) if marks else labels.last_positive
    if n_streak == labels.n_open and latest & 1:
        start = labels.streak_start
    if labels.n_open:
        latest = last_three(max(latest, 1) << labels.n_open | marks)
    facts |= <int64_t> (latest & 15) << <int> LATEST
    facts |= grade(row - last, 1, 31) << <int> SINCE_POSITIVE
    if latest & 1:
        facts |= grade(row - start, 4, 127) << <int> STREAK
    return facts


cdef inline void add_label(Labels* labels, double row, int y) noexcept nogil:
    cdef uint32_t stored = <uint32_t> whole_below(row), marks = labels.marks
    cdef int i, place = 0, n = labels.n_open
    labels.positives += y
    labels.negatives += 1 - y
    while place < n and <int32_t> (labels.rows[place] - stored) > 0:
        place += 1
    if place == N_OPEN:
        # Its place among the older labels is not known, but for the last positive's.
        if row > labels.last_positive:
            settle(labels, row, y)
        elif not y:
            labels.streak_start = max(labels.streak_start, row)
        return
    if n == N_OPEN:
        n -= 1
        settle(labels, row_of(labels.rows[n], row), marks >> n & 1)
        marks &= (1 << n) - 1
    for i in range(n, place, -1):
        labels.rows[i] = labels.rows[i - 1]
    labels.rows[place], labels.n_open = stored, n + 1
    labels.marks = (marks >> place << 1 | y) << place | marks & ((1 << place) - 1)


cdef inline void settle(Labels* labels, double row, int y) noexcept nogil:
    if y:
        if not labels.latest & 1:
            labels.earlier_positive = <float> labels.last_positive
            labels.streak_start = row
        labels.last_positive = max(labels.last_positive, row)
    labels.latest = last_three(max(labels.latest, 1) << 1 | y)


cdef inline void remove_label(Labels* labels, double row, int y) noexcept nogil:
    cdef uint32_t stored = <uint32_t> whole_below(row), marks = labels.marks
    cdef int i, place
    labels.positives = max(labels.positives - y, 0)
    labels.negatives = max(labels.negatives - (1 - y), 0)
    for place in range(labels.n_open):
        if labels.rows[place] == stored and <int> (marks >> place & 1) == y:
            labels.n_open -= 1
            for i in range(place, labels.n_open):
                labels.rows[i] = labels.rows[i + 1]
            labels.rows[labels.n_open] = 0
            labels.marks = marks >> (place + 1) << place | marks & ((1 << place) - 1)
            return
    if y and row >= labels.last_positive:
        labels.last_positive = labels.earlier_positive
        labels.latest = 2 if labels.latest else 0
    elif y:
        labels.streak_start = max(labels.streak_start, row)


@cython.final
cdef class Histories:
    """An entity that is not `awake` has no history until it has had about 130 names.

    `amounts` are the cells of the numbers to compare with an entity's usual ones.
    """

    def __init__(self, *, capacity, entities, awake, amounts, row_cell, clock_cell):
        self.directory = Directory(capacity)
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

    cdef void foresee(self, const double* trace, bint is_next) noexcept nogil:
        """Fetch what a row will need into the cache: first its slots' numbers."""
        cdef Py_ssize_t i, slot
        cdef uint64_t key
        for i in range(self.entities.shape[0]):
            if self.variety[i] != AWAKE:
                continue
            identify(&self.entities[i], trace, &key)
            if not is_next:
                self.directory.foresee(key)
                continue
            slot = max(self.directory.guess(key), 0)
            PREFETCH(&self.directory.entries[slot])
            PREFETCH(&self.table[slot])
            PREFETCH(&self.table[slot].labels.streak_start)

    cdef void describe(self, double* trace) noexcept nogil:
        cdef double now = self.now(trace)
        cdef Py_ssize_t i, slot
        cdef const Entity* entity
        cdef uint64_t key
        cdef const History* past
        cdef int64_t facts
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
        cdef double x, usual, change
        cdef int64_t facts = grade(past.count, 1, 31)
        cdef Py_ssize_t j
        if past.count > 0:
            facts |= grade(now - past.last_seen, 0.5, 31) << <int> GAP
        facts |= label_facts(&past.labels, trace[self.row_cell])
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

    cdef void note(self, const double* trace, int y, bint undo) noexcept nogil:
        cdef double row = trace[self.row_cell]
        cdef Py_ssize_t i, slot
        cdef const Entity* entity
        cdef uint64_t key
        for i in range(self.entities.shape[0]):
            entity = &self.entities[i]
            if not entity.is_own or trace[entity.facts_cell] == 0:
                continue
            identify(entity, trace, &key)
            if y and not undo:
                add_label(&self.open(key, True).labels, row, y)
                continue
            # Nothing else is a reason to bring back one who has been evicted.
            slot = self.directory.find(key)
            if slot != ABSENT and undo:
                remove_label(&self.table[slot].labels, row, y)
            elif slot != ABSENT:
                add_label(&self.table[slot].labels, row, y)

    cdef History* open(self, uint64_t key, bint is_positive) noexcept nogil:
        """The history to write an event in, or else a positive label."""
        cdef Py_ssize_t slot = self.directory.find(key)
        cdef bint is_back = slot != ABSENT and not is_positive
        if slot == ABSENT:
            slot = self.directory.admit(key)
            self.table[slot] = STRANGER
        self.directory.credit(slot, is_back, is_positive)
        return &self.table[slot]

    def columns(self):
        """Views of the table's part that is in use, by name."""
        table = np.asarray(self.table)[:self.directory.size]
        return {name: table[name] for name in HISTORY.names[:3]} | {
            name: table["labels"][name] for name in LABELS.names
        }

    def get_state(self):
        return self.directory.get_state() | {
            **{name: column.copy() for name, column in self.columns().items()},
            "variety": np.array(self.variety),
            "clock": np.array([self.latest_time, self.longest_step]),
        }

    def set_state(self, state):
        self.directory.set_state(state)
        columns = self.columns()
        for name, column in columns.items():
            if name in state or name not in OPEN_LABELS:
                column[:] = read_array(state, name, column.shape, column.dtype)
            else:
                column[:] = 0
        if (
            (columns["count"] < 0).any()
            or (columns["n_open"] > N_OPEN).any()
            or (np.abs(columns["usual"]) > 2e30).any()
        ):
            raise ValueError("The saved histories are impossible.")
        self.variety = read_array(state, "variety", (len(self.entities),), np.uint64)
        self.latest_time, self.longest_step = read_array(state, "clock", (2,))
