"""Every event that may still get a label, as it looked on arrival.

Events are *entries*, numbered as they come. Memory holds seven bytes for each: its
status, and its place in a hash table of IDs. The rest goes to a `Store` in blocks.

Each *round* of 32 entries is dealt at random to 32 *lanes*. The events of a lane wait
equally long before they are presumed negative, so they are read back in order, and
share pages. A *segment* is 32 rounds: a page for each lane, and a block of IDs' hashes.
Changes of status are logged in blocks of their own, so no page is written twice.
"""

import json
from collections import deque

import numpy as np
import zstandard

from koil._core.state import read_count

cimport cython
from cpython.buffer cimport PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.math cimport NAN
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memmove, memset

cdef enum:
    BUCKET_BITS = 21
    FRESH_SEGMENTS = 16  # that stay in memory
    PAGES_CACHED = 256  # a batch's lessons are planned, and then read again
    CHANGES_A_BLOCK = 2048

# The columns of the log of changes. ROWS_SO_FAR and NOW say when it was made.
cpdef enum Change:
    ENTRY
    OLD
    NEW
    ROWS_SO_FAR
    NOW
    N_CHANGE_COLUMNS

# A block's key is its kind plus its number.
cdef int64_t PAGES = 0, KEYS = 1LL << 56, CHANGES = 2LL << 56
HEADER = np.dtype([("row", "<f8"), ("time", "<f8"), ("n_changes", "<i8")])


cdef inline str spelling(id):
    """17 and "17" are one ID, since few systems keep the type."""
    return id if type(id) is str else str(id)


cdef inline bint is_same(one, other) except -1:
    return one == other or spelling(one) == spelling(other)


cdef uint64_t hash_id(id) except? 0:
    """Of its spelling. Unlike `hash`, it is the same in every process."""
    cdef uint8_t digits[20]
    cdef int overflow = 0, n = 0
    cdef long long number = -1
    if type(id) is int:
        number = PyLong_AsLongLongAndOverflow(id, &overflow)
    if number < 0:
        text = spelling(id)
        size = PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text)
        return hash_bytes(<const uint8_t*> PyUnicode_DATA(text), size)
    while number or not n:
        n += 1
        digits[20 - n], number = 48 + number % 10, number // 10
    return hash_bytes(digits + 20 - n, n)


cdef uint64_t hash_bytes(const uint8_t* data, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i
    cdef uint64_t key = size, word
    for i in range(0, size, 8):
        word = 0
        memcpy(&word, data + i, min(size - i, 8))
        key = mix(key ^ word)
    return key


def _tuples(id):
    return tuple(map(_tuples, id)) if type(id) is list else id


@cython.final
cdef class Segment:
    """Consecutive entries, in memory."""

    def __init__(self):
        self.cells, self.ids = np.empty(1), []

    cdef int put_trace(self, int place, const double* trace, int64_t width) except -1:
        cdef int64_t start = self.starts[place]
        if start + width > self.cells.shape[0]:
            size = start + width * min(SEGMENT - place, 1 + 2**20 // width)
            cells = np.empty(max(size, 2 * start))
            cells[:start] = self.cells[:start]
            self.cells = cells
        if width:
            memcpy(&self.cells[start], trace, 8 * width)
        self.starts[place + 1] = start + width
        self.facts[place][<int> TRACE_WIDTH] = width
        return 0


@cython.final
cdef class Page:
    """One lane of a segment: two sizes, a matrix of facts and traces, and the IDs.

    The matrix is stored byte by byte down its columns, which compresses far better.
    """

    def __init__(self, bytes block not None):
        cdef uint32_t sizes[2]
        memset(sizes, 0xFF, 8)
        if len(block) >= 8:
            memcpy(sizes, PyBytes_AS_STRING(block), 8)
        self.block, self.n_rounds, self.n_cells = block, sizes[0], sizes[1]
        cdef Py_ssize_t room = len(block) // 8 - 1
        if self.n_rounds > N_ROUNDS or self.n_rounds * self.n_cells > room:
            raise OSError("A page of the ledger is damaged.")
        self.planes = <const uint8_t*> PyBytes_AS_STRING(block) + 8

    cdef void read(
        self, Py_ssize_t round, Py_ssize_t start, Py_ssize_t n, double* out
    ) noexcept:
        cdef Py_ssize_t i, step = self.n_rounds
        if round >= step or start + n > self.n_cells:
            memset(out, 0, 8 * n)
            return
        cdef const uint8_t* source = self.planes + 8 * start * step + round
        for i in range(8 * n):
            (<uint8_t*> out)[i] = source[i * step]

    cdef list names(self):
        if self.ids is None:
            text = self.block[8 + 8 * self.n_rounds * self.n_cells:].decode()
            self.ids = json.loads(text or "[]")
        return self.ids


cdef Page NO_PAGE = Page(bytes(8))


@cython.final
cdef class Ledger:
    """It reads nothing from `store` until it is first used."""

    def __init__(self, store, seed):
        self.store, self.seed = store, mix(seed)
        self.fresh, self.pages, self.starts = {}, {}, deque()
        self.changes = np.zeros((CHANGES_A_BLOCK, N_CHANGE_COLUMNS))
        self.compressor = zstandard.ZstdCompressor(level=-7, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()

    def __dealloc__(self):
        free(self.slots)
        free(self.buckets)

    def count(self, *statuses):
        return sum([self.counts[status] for status in statuses])

    # Finding and reading events

    cpdef int64_t find(self, id) except -2:
        """The latest entry with this ID, or -1."""
        if self.first == self.stop:
            return -1
        self.open()
        cdef uint64_t key = hash_id(id)
        cdef uint32_t head = self.buckets[key >> (64 - BUCKET_BITS)]
        cdef int64_t entry = self.stop - 1 - <uint32_t> (self.stop - head)
        cdef const Slot* slot
        while entry >= self.first:
            slot = &self.slots[entry - self.first_slot]
            if slot.mark == <uint16_t> key and slot.status != GONE:
                found = self.id_of(entry)
                if found is not None and is_same(found, id):
                    return entry
            if slot.link == 0:
                break
            entry -= slot.link
        return -1

    def find_all(self, list ids):
        return np.array([self.find(id) for id in ids], np.int64)

    def are_new(self, list ids):
        """Whether the IDs differ from each other and from all that are kept."""
        are_alike = len(set(map(type, ids))) == 1
        if len(set(ids if are_alike else map(str, ids))) < len(ids):
            return False
        for id in ids:
            if self.find(id) >= 0:
                return False
        return True

    cpdef object id_of(self, int64_t entry):
        cdef Segment segment = self.fresh_segment(entry)
        if segment is not None:
            return segment.ids[entry % SEGMENT]
        cdef list ids = self.page(entry).names()
        cdef Py_ssize_t round = entry // N_LANES % N_ROUNDS
        id = ids[round] if round < len(ids) else None
        return _tuples(id) if type(id) is list else id

    def statuses(self, int64_t start, int64_t stop):
        self.open()
        found = np.empty(stop - start, np.uint8)
        cdef uint8_t[::1] out = found
        cdef int64_t entry
        for entry in range(start, min(stop, self.stop)):
            out[entry - start] = self.status(entry)
        return found

    def facts(self, const int64_t[:] entries):
        """A row of `Fact` columns for each entry."""
        self.open()
        found = np.empty((entries.shape[0], N_FACTS))
        cdef double[:, ::1] out = found
        cdef Py_ssize_t i
        for i in range(entries.shape[0]):
            self.read_facts(entries[i], &out[i, 0])
        return found

    def gather(self, const int64_t[:] entries):
        """The entries' facts, and their traces padded with NaN to the longest."""
        self.open()
        facts, traces = np.empty((entries.shape[0], N_FACTS)), np.empty((0, 0))
        cdef double[:, ::1] about = facts, out = traces
        cdef Py_ssize_t i, width
        for i in range(entries.shape[0]):
            self.read_facts(entries[i], &about[i, 0])
            width = max(<Py_ssize_t> about[i, <int> TRACE_WIDTH], 0)  # -1: to come
            if width > out.shape[1] or i == 0:
                wider = np.full((entries.shape[0], width), NAN)
                wider[:i, :out.shape[1]] = traces[:i]
                out = traces = wider
            if width:
                self.read_trace(entries[i], &out[i, 0], width)
        return facts, traces

    cdef object trace_of(self, int64_t entry, int64_t width):
        """In an array that the next call uses again."""
        if self.lent is None or self.lent_cells.shape[0] != width:
            self.lent_cells = self.lent = np.empty(width)
        self.read_trace(entry, &self.lent_cells[0], width)
        return self.lent

    cdef int read_facts(self, int64_t entry, double* facts) except -1:
        cdef Segment segment = self.fresh_segment(entry)
        if segment is None:
            self.page(entry).read(entry // N_LANES % N_ROUNDS, 0, N_FACTS, facts)
        else:
            memcpy(facts, segment.facts[entry % SEGMENT], 8 * N_FACTS)
        return 0

    cdef int read_trace(self, int64_t entry, double* trace, int64_t width) except -1:
        cdef Segment segment = self.fresh_segment(entry)
        if segment is None:
            self.page(entry).read(entry // N_LANES % N_ROUNDS, N_FACTS, width, trace)
        else:
            memcpy(trace, &segment.cells[segment.starts[entry % SEGMENT]], 8 * width)
        return 0

    cdef Segment fresh_segment(self, int64_t entry):
        if not 0 <= entry < self.stop:
            raise IndexError(entry)
        if entry // SEGMENT == (self.stop - 1) // SEGMENT and self.newest is not None:
            return self.newest
        return self.fresh.get(entry // SEGMENT)

    cdef Page page(self, int64_t entry):
        """Another program's save may have expired it; its events then read as gone."""
        number = entry // SEGMENT * N_LANES + self.lane_of(entry)
        page = self.pages.pop(number, None)
        if page is None:
            block = self.read_block(PAGES + number)
            page = NO_PAGE if block is None else Page(block)
            if len(self.pages) >= PAGES_CACHED:
                del self.pages[next(iter(self.pages))]
        self.pages[number] = page
        return page

    # Adding and changing them

    cdef int64_t add(self, id, const double* facts, Status status) except -1:
        """Make an entry, which `complete` must then give its verdict and trace."""
        self.open()
        self.reserve(self.stop + 1)
        cdef int64_t entry = self.stop
        cdef int place = entry % SEGMENT
        if place == 0:
            self.newest = self.fresh[entry // SEGMENT] = Segment()
            self.starts.append((facts[<int> ROW], facts[<int> TIME], self.n_changes))
        cdef Segment segment = self.newest
        memcpy(segment.facts[place], facts, 8 * N_FACTS)
        segment.keys[place] = hash_id(id)
        segment.starts[place + 1] = segment.starts[place]
        segment.ids.append(id)
        segment.is_stored = False
        self.index(entry, segment.keys[place])
        self.stop += 1
        self.counts[<int> WAITING] += 1
        if status != WAITING:  # logged as of before all time, so it is never withdrawn
            self.set_status(entry, status, -1, -1.0)
        return entry

    cpdef complete(self, int64_t entry, trace, double score, int flags):
        """`trace` is a contiguous array of float64."""
        cdef Segment segment = self.fresh_segment(entry)
        cdef double* facts = segment.facts[entry % SEGMENT]
        cdef Py_buffer view
        PyObject_GetBuffer(trace, &view, 0)
        try:
            segment.put_trace(entry % SEGMENT, <const double*> view.buf, view.len // 8)
        finally:
            PyBuffer_Release(&view)
        facts[<int> SCORE] = score
        facts[<int> FLAGS] = <int> facts[<int> FLAGS] | flags

    def complete_latest(
        self,
        const double[:, ::1] traces,
        const double[::1] scores,
        const uint8_t[::1] flags,
    ):
        """`complete` as many of the latest entries as there are traces."""
        cdef Py_ssize_t i, n = traces.shape[0]
        cdef int64_t entry
        cdef Segment segment
        cdef double* facts
        for i in range(n):
            entry = self.stop - n + i
            segment = self.fresh_segment(entry)
            segment.put_trace(entry % SEGMENT, &traces[i, 0], traces.shape[1])
            facts = segment.facts[entry % SEGMENT]
            facts[<int> SCORE] = scores[i]
            facts[<int> FLAGS] = <int> facts[<int> FLAGS] | flags[i]

    def set_weight(self, int64_t entry, double weight):
        """Only for an entry that has just been added."""
        self.fresh_segment(entry).facts[entry % SEGMENT][<int> WEIGHT] = weight

    cdef int set_status(
        self, int64_t entry, Status status, int64_t row, double time
    ) except -1:
        cdef Slot* slot = &self.slots[entry - self.first_slot]
        cdef double* change = &self.changes[self.n_changes % CHANGES_A_BLOCK, 0]
        change[<int> ENTRY], change[<int> OLD] = entry, slot.status
        change[<int> NEW], change[<int> ROWS_SO_FAR] = <int> status, row
        change[<int> NOW] = time
        self.counts[slot.status] -= 1
        self.counts[<int> status] += 1
        slot.status = status
        self.n_changes += 1
        if self.n_changes % CHANGES_A_BLOCK == 0:
            self.write_changes()
        return 0

    def erase(self, entries):
        """Wipe all that is kept of these entries, which ascend."""
        cdef Segment segment
        cdef int place
        for group in np.split(entries, np.flatnonzero(np.diff(entries // SEGMENT)) + 1):
            if not len(group):
                return
            self.make_room()
            number = int(group[0]) // SEGMENT
            segment = self.fresh.get(number) or self.read_segment(number)
            for entry in group.tolist():
                place = entry % SEGMENT
                segment.keys[place], segment.ids[place] = 0, None
                segment.cells[segment.starts[place]:segment.starts[place + 1]] = 0.0
                for column in range(<int> SCORE, <int> N_FACTS):
                    segment.facts[place][column] = 0
                self.set_status(entry, GONE, -1, -1.0)
            self.write_segment(number, segment)
            self.pages.clear()

    def changes_so_far(self):
        """Yield the log, as matrices of `Change` columns."""
        self.open()
        last = self.n_changes // CHANGES_A_BLOCK
        for number in range(self.first_change // CHANGES_A_BLOCK, last):
            yield self.read_changes(number)
        yield np.array(self.changes[:self.n_changes % CHANGES_A_BLOCK])

    def segment_start(self, place):
        """The row and the time of the first entry of one of the kept segments."""
        return self.starts[place + len(self.starts) * (place < 0)][:2]

    cdef int expire_segment(self) except -1:
        """Let the oldest segment go. Its blocks stay until the next `make_room`."""
        cdef int64_t entry
        for entry in range(self.first, self.first + SEGMENT):
            self.counts[<int> self.status(entry)] -= 1
        self.first += SEGMENT
        self.starts.popleft()
        self.first_change = self.starts[0][2]
        if 8 * (self.first - self.first_slot) > self.stop - self.first:
            memmove(
                self.slots,
                self.slots + (self.first - self.first_slot),
                (self.stop - self.first) * sizeof(Slot),
            )
            self.first_slot = self.first
        return 0

    cdef int index(self, int64_t entry, uint64_t key) except -1:
        cdef uint32_t* head = &self.buckets[key >> (64 - BUCKET_BITS)]
        cdef Slot* slot = &self.slots[entry - self.first_slot]
        slot.link = <uint32_t> (entry + 1 - head[0]) if head[0] else 0
        slot.mark, slot.status = <uint16_t> key, WAITING
        head[0] = <uint32_t> (entry + 1)
        return 0

    cdef int reserve(self, int64_t stop) except -1:
        cdef int64_t size = stop - self.first_slot
        if size <= self.n_slots:
            return 0
        size += size // 2 + SEGMENT
        cdef void* slots = realloc(self.slots, size * sizeof(Slot))
        if slots == NULL:
            raise MemoryError()
        self.slots, self.n_slots = <Slot*> slots, size
        return 0

    # To and from the store

    cpdef make_room(self):
        """Move older events out of memory. If the disk is full, nothing is lost."""
        if len(self.fresh) <= FRESH_SEGMENTS and not self.store.is_full:
            return
        self.store.make_room(self.extents())
        for number in list(self.fresh)[:-FRESH_SEGMENTS]:
            self.store_segment(number, self.fresh.pop(number))

    def store_segment(self, number, Segment segment):
        if is_new := not segment.is_stored and number >= self.first // SEGMENT:
            self.write_segment(number, segment)
        return is_new

    def flush(self):
        """Put all that is only in memory in the store, and return its `extents`."""
        if self.buckets != NULL:
            for number, segment in self.fresh.items():
                self.store_segment(number, segment)
            if self.n_changes % CHANGES_A_BLOCK:
                self.write_changes()
        return self.extents()

    def flush_one(self):
        """Do a short part of the next `flush` ahead of it; say if there was any."""
        for number, segment in list(self.fresh.items())[:-1]:  # the last still grows
            if self.store_segment(number, segment):
                return True
        return False

    def extents(self):
        """The ranges of the keys of the blocks that are needed."""
        if self.first == self.stop or self.is_missing:
            return []
        first, stop = self.first // SEGMENT, (self.stop - 1) // SEGMENT + 1
        n_blocks = (self.n_changes + CHANGES_A_BLOCK - 1) // CHANGES_A_BLOCK
        return [
            range(PAGES + first * N_LANES, PAGES + stop * N_LANES),
            range(KEYS + first, KEYS + stop),
            range(CHANGES + self.first_change // CHANGES_A_BLOCK, CHANGES + n_blocks),
        ]

    def get_state(self):
        return {
            "first": self.first,
            "stop": self.stop,
            "first_change": self.first_change,
            "n_changes": self.n_changes,
            "counts": [self.counts[status] for status in range(<int> N_STATUSES)],
        }

    def set_state(self, state, bint is_missing):
        """Fill a new ledger, whose store has the blocks unless they are missing."""
        self.first, self.stop = read_count(state, "first"), read_count(state, "stop")
        self.first_change = read_count(state, "first_change")
        self.n_changes = read_count(state, "n_changes")
        self.counts = state["counts"]
        self.is_missing = is_missing and self.first < self.stop
        if self.first % SEGMENT or not (
            0 <= self.stop - self.first == sum(state["counts"]) < 2**32
            and self.first_change <= self.n_changes < self.first_change + 2**40
        ):
            raise ValueError("The ledger's counts contradict each other.")

    def give_up(self):
        """Start afresh after the entries of a missing ledger."""
        self.first = self.stop = (self.stop + SEGMENT - 1) // SEGMENT * SEGMENT
        self.first_change = self.n_changes = 0
        memset(self.counts, 0, sizeof(self.counts))
        self.is_missing = False

    cpdef int open(self) except -1:
        """Rebuild what is kept in memory, if that has not been done."""
        if self.buckets != NULL:
            return 0
        self.first_slot = self.first
        self.reserve(self.stop)
        self.buckets = <uint32_t*> calloc(1 << BUCKET_BITS, sizeof(uint32_t))
        if self.buckets == NULL:
            raise MemoryError()
        try:
            self.read_keys()
            self.replay_changes()
            if self.stop % SEGMENT:
                number = self.stop // SEGMENT
                self.newest = self.fresh[number] = self.read_segment(number)
        except BaseException:
            free(self.buckets)
            self.buckets = NULL
            raise
        return 0

    def read_keys(self):
        cdef const uint64_t[::1] keys
        cdef int64_t start, entry
        self.starts.clear()
        for start in range(self.first, self.stop, SEGMENT):
            header, keys = self.read_segment_keys(start // SEGMENT)
            self.starts.append(header)
            for entry in range(start, min(start + SEGMENT, self.stop)):
                self.index(entry, keys[entry - start])

    def read_segment_keys(self, number):
        block = self.read_block(KEYS + number) or bytes(HEADER.itemsize + 8 * SEGMENT)
        keys = np.frombuffer(block, np.uint64, SEGMENT, HEADER.itemsize)
        return np.frombuffer(block, HEADER, 1).item(), keys

    def replay_changes(self):
        cdef const double[:, :] log
        cdef Py_ssize_t i
        cdef double entry, status
        if self.n_changes % CHANGES_A_BLOCK:
            latest = self.read_changes(self.n_changes // CHANGES_A_BLOCK)
            np.asarray(self.changes)[:len(latest)] = latest
        for log in self.changes_so_far():
            for i in range(log.shape[0]):
                entry, status = log[i, <int> ENTRY], log[i, <int> NEW]
                if self.first <= entry < self.stop and 0 <= status < <int> N_STATUSES:
                    self.slots[<int64_t> entry - self.first_slot].status = <int> status

    def read_changes(self, number):
        planes = np.frombuffer(self.read_block(CHANGES + number) or b"", np.uint8)
        return planes.reshape(8 * N_CHANGE_COLUMNS, -1).T.copy().view(np.float64)

    def write_changes(self):
        number, last = divmod(self.n_changes - 1, <int> CHANGES_A_BLOCK)
        planes = np.asarray(self.changes)[:last + 1].view(np.uint8).T
        self.write_block(CHANGES + number, planes.tobytes())

    cdef Segment read_segment(self, int64_t number):
        cdef Segment segment = Segment()
        cdef int place
        entries = np.arange(number * SEGMENT, min((number + 1) * SEGMENT, self.stop))
        cdef const uint64_t[::1] keys = self.read_segment_keys(number)[1]
        cdef double[::1] trace
        cdef int64_t width
        for place, entry in enumerate(entries.tolist()):
            self.read_facts(entry, segment.facts[place])
            width = <int64_t> segment.facts[place][<int> TRACE_WIDTH]
            trace = np.empty(width + 1)
            if width:
                self.read_trace(entry, &trace[0], width)
            segment.put_trace(place, &trace[0], width)
            segment.keys[place] = keys[place]
            segment.ids.append(self.id_of(entry))
        segment.is_stored = True
        self.pages.clear()  # or they would hide what is added to the segment
        return segment

    cdef int write_segment(self, int64_t number, Segment segment) except -1:
        cdef int lane
        for lane in range(N_LANES):
            block = self.pack_lane(number, segment, lane)
            self.write_block(PAGES + number * N_LANES + lane, block)
        header = np.array(self.starts[number - self.first // SEGMENT], HEADER).tobytes()
        self.write_block(KEYS + number, header + (<char*> segment.keys)[:8 * SEGMENT])
        segment.is_stored = True
        return 0

    cdef bytes pack_lane(self, int64_t number, Segment segment, int lane):
        cdef int places[N_ROUNDS]
        cdef uint32_t sizes[2]
        cdef Py_ssize_t i, j, n = 0, width, longest = 0
        for i in range(N_ROUNDS):
            places[i] = self.entry_at(number * N_ROUNDS + i, lane) % SEGMENT
            if places[i] < len(segment.ids):
                width = <Py_ssize_t> segment.facts[places[i]][<int> TRACE_WIDTH]
                n, longest = n + 1, max(longest, width)
        sizes[0], sizes[1] = n, N_FACTS + longest
        cdef bytes matrix = PyBytes_FromStringAndSize(NULL, 8 + 8 * n * sizes[1])
        cdef uint8_t* out = <uint8_t*> PyBytes_AS_STRING(matrix)
        cdef const uint8_t* source
        memset(out, 0, len(matrix))
        memcpy(out, sizes, 8)
        for i in range(n):
            source = <const uint8_t*> segment.facts[places[i]]
            for j in range(8 * N_FACTS):
                out[8 + j * n + i] = source[j]
            width = <Py_ssize_t> segment.facts[places[i]][<int> TRACE_WIDTH]
            if width:
                source = <const uint8_t*> &segment.cells[segment.starts[places[i]]]
                for j in range(8 * width):
                    out[8 + (8 * N_FACTS + j) * n + i] = source[j]
        return matrix + json.dumps([segment.ids[places[i]] for i in range(n)]).encode()

    def read_block(self, key):
        block = self.store.get(key)
        try:
            return block and self.decompressor.decompress(block)
        except zstandard.ZstdError as error:
            raise OSError(f"A block of the ledger is damaged: {error}.") from None

    def write_block(self, key, block):
        self.store.put(key, self.compressor.compress(block))
