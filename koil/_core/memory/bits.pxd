# Hashes and rough functions that give the same bits on every machine, as libm's do not.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy


cdef inline uint64_t bits_of(double x) noexcept nogil:
    """Equal for equal numbers, and for all NaNs."""
    cdef uint64_t bits = 0x7FF8000000000000ULL
    if x == x:
        x += 0.0  # -0 becomes 0
        memcpy(&bits, &x, 8)
    return bits


cdef inline uint64_t mix(uint64_t key, uint64_t part) noexcept nogil:
    key = (key ^ part ^ (part >> 32)) * 0x9E3779B97F4A7C15ULL
    return (key ^ (key >> 29)) * 0xBF58476D1CE4E5B9ULL


cdef inline double rough_log2(double x) noexcept nogil:
    """For a positive x: exact at powers of two, and straight between them."""
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return <double> (bits - 0x3FF0000000000000LL) / 4503599627370496.0


cdef inline double rough_decay(double t) noexcept nogil:
    """About exp(-t), for t >= 0."""
    cdef double kept = max(1.0 - t / 64.0, 0.0)
    for _ in range(6):
        kept *= kept
    return kept


cdef inline int64_t whole_below(double x) noexcept nogil:
    """The floor, for any x but NaN; far values saturate."""
    x = min(max(x, -1e18), 1e18)
    cdef int64_t whole = <int64_t> x
    return whole - (x < <double> whole)
