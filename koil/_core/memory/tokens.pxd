from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from koil._core.memory.beliefs cimport Token
from koil._core.memory.bits cimport bits_of, mix, whole_below

# How a cell x becomes a token. A missing cell is a token of its own, except for SLOPE
# and TENT, where it is none.
cpdef enum Reading:
    NEVER  # no token, as for a vacant seat; in the second part, no second cell
    ALWAYS  # one token, whatever x is
    VALUE  # x exactly
    STEP  # floor(scale x)
    MAGNITUDE  # the sign, the exponent and `scale` more bits
    SLOPE  # one token, of weight 2 x - 1
    TENT  # as STEP, with a weight that rises from 0 to 1 and falls again
    WORDS  # a token for each of up to `scale` cells


cdef struct Part:
    int32_t reading
    int32_t cell
    double scale


cdef struct Family:
    uint64_t salt
    Part first
    Part second
    int64_t effect  # which of the learner's features its tokens add to; 0 for none


cdef inline bint read(const Part* part, const double* trace, Token* out) noexcept nogil:
    """Work a cell into a token; False if there is to be no token."""
    cdef double x = trace[part.cell]
    cdef int64_t step = 0
    if part.reading == VALUE:
        step = <int64_t> bits_of(x)
    elif part.reading == ALWAYS:
        pass
    elif x != x:
        if part.reading == SLOPE or part.reading == TENT:
            return False
        step = <int64_t> bits_of(x)
    elif part.reading == MAGNITUDE:
        step = <int64_t> (bits_of(x) >> (52 - <int> part.scale))
    elif part.reading == SLOPE:
        out.weight = <float> (2.0 * x - 1.0)
    else:
        x *= part.scale
        step = whole_below(x)
        if part.reading == TENT:
            out.weight = <float> (1.0 - fabs(2.0 * (x - step) - 1.0))
    out.key = mix(out.key, <uint64_t> step)
    return True


cdef Py_ssize_t tokenize(
    const Family* families, Py_ssize_t n_families, const double* trace, Token* tokens
) noexcept nogil
