cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cpdef enum Status:
    WAITING
    PROMISED  # its label came with it in a replay, and is not yet due
    HELD_NEGATIVE
    HELD_POSITIVE
    SUPPOSED  # learned as negative for want of a label, but not in the histories
    PRESUMED  # the same, so late that the histories have it too
    NEGATIVE
    POSITIVE
    BLOCKED
    GONE
    N_STATUSES

# The columns of what is kept of an event, besides its ID and its trace.
cpdef enum Fact:
    ROW
    TIME  # the clock's
    SCORE
    WEIGHT
    FLAGS
    DIGEST  # of its encoded row, to tell a retry from another record
    ROW_WIDTH
    TRACE_WIDTH  # 0 if the event is gone
    N_FACTS

cpdef enum Flag:
    ALERT = 1
    LET_THROUGH = 2
    TAUGHT = 4

cdef enum:
    N_LANES = 32
    N_ROUNDS = 32
    SEGMENT = N_LANES * N_ROUNDS

cdef packed struct Slot:
    uint32_t link  # how far back the last entry with the same bucket is
    uint16_t mark  # more bits of the ID's hash
    uint8_t status


cdef inline uint64_t mix(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 30)) * <uint64_t> 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * <uint64_t> 0x94D049BB133111EB
    return x ^ (x >> 31)


@cython.final
cdef class Segment:
    cdef double facts[SEGMENT][N_FACTS]
    cdef uint64_t keys[SEGMENT]
    cdef int64_t starts[SEGMENT + 1]  # of each trace in `cells`
    cdef double[::1] cells
    cdef list ids
    cdef bint is_stored

    cdef int put_trace(self, int place, const double* trace, int64_t width) except -1


@cython.final
cdef class Page:
    cdef bytes block
    cdef const uint8_t* planes
    cdef Py_ssize_t n_rounds, n_cells
    cdef list ids

    cdef void read(
        self, Py_ssize_t round, Py_ssize_t start, Py_ssize_t n, double* out
    ) noexcept
    cdef list names(self)


@cython.final
cdef class Ledger:
    cdef readonly object store
    cdef readonly uint64_t seed
    cdef readonly int64_t first, stop  # the entries that are kept
    cdef readonly bint is_missing
    cdef int64_t counts[N_STATUSES]
    cdef Slot* slots
    cdef int64_t first_slot, n_slots
    cdef uint32_t* buckets
    cdef dict fresh, pages
    cdef Segment newest
    cdef object lent
    cdef double[::1] lent_cells
    cdef object starts
    cdef int64_t first_change, n_changes
    cdef double[:, ::1] changes
    cdef object compressor, decompressor

    cdef inline Status status(self, int64_t entry) noexcept:
        if entry < self.first:
            return GONE
        return <Status> self.slots[entry - self.first_slot].status

    cdef inline int64_t entry_at(self, int64_t round, int lane) noexcept:
        return round * N_LANES + (lane + mix(self.seed + round)) % N_LANES

    cdef inline int lane_of(self, int64_t entry) noexcept:
        return (entry - mix(self.seed + entry // N_LANES)) % N_LANES

    cpdef int open(self) except -1
    cpdef int64_t find(self, id) except -2
    cdef int64_t add(self, id, const double* facts, Status status) except -1
    cdef int set_status(
        self, int64_t entry, Status status, int64_t row, double time
    ) except -1
    cdef int read_facts(self, int64_t entry, double* facts) except -1
    cdef int read_trace(self, int64_t entry, double* trace, int64_t width) except -1
    cdef object trace_of(self, int64_t entry, int64_t width)
    cpdef make_room(self)
    cpdef complete(self, int64_t entry, trace, double score, int flags)
    cpdef object id_of(self, int64_t entry)
    cdef int expire_segment(self) except -1
    cdef int index(self, int64_t entry, uint64_t key) except -1
    cdef int reserve(self, int64_t stop) except -1
    cdef Segment fresh_segment(self, int64_t entry)
    cdef Page page(self, int64_t entry)
    cdef Segment read_segment(self, int64_t number)
    cdef int write_segment(self, int64_t number, Segment segment) except -1
    cdef bytes pack_lane(self, int64_t number, Segment segment, int lane)
