"""What a learner notes of the rows that pass through it, beside learning them."""

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from koil._core.row cimport Row

cdef enum:
    MAX_MARKS = 64


# Tells which rows a learner has had, so that a merge can find those of a copy.
cdef struct Trail:
    int64_t n_rows
    uint64_t digest  # of all those rows, in order
    int n_marks
    uint64_t marks[MAX_MARKS]  # the digest after 1, 2, 4, 8... rows


cdef struct WeightTally:
    int64_t n_rows
    double total
    double largest


cdef inline void extend_trail(
    Trail* trail, const Row* x, int side, double weight
) noexcept nogil:
    # A sum, which is quick and in which zeros vanish; `scramble` does the mixing.
    cdef uint64_t total = 0
    cdef Py_ssize_t j
    if x.indices == NULL:
        for j in range(x.size):
            total += cell_digest(x.values[j], j)
    else:
        for j in range(x.size):
            total += cell_digest(x.values[j], x.indices[j])
    trail.digest = scramble(trail.digest + total + cell_digest(weight, -1) + side)
    trail.n_rows += 1
    if trail.n_rows & (trail.n_rows - 1) == 0:
        trail.marks[trail.n_marks] = trail.digest
        trail.n_marks += 1


cdef inline uint64_t cell_digest(double value, int64_t column) noexcept nogil:
    cdef uint64_t bits
    value += 0.0  # so that -0.0 is 0.0, as every NaN is one NaN
    memcpy(&bits, &value, sizeof(double))
    bits = 1 if isnan(value) else bits ^ (bits >> 32)
    return bits * <uint64_t> (2 * column + 1)


cdef inline uint64_t scramble(uint64_t bits) noexcept nogil:
    bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL + 1
    return bits ^ (bits >> 29)


cdef inline void tally_weight(WeightTally* tally, double weight) noexcept nogil:
    tally.n_rows += 1
    tally.total += weight
    tally.largest = max(tally.largest, weight)
