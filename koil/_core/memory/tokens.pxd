cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from koil._core.memory.bits cimport bits_of, mix
from koil._core.memory.lanes cimport Token
from koil._core.memory.signals cimport codes_in

# How a cell x becomes a token. If x is missing, VALUE and MAGNITUDE give a token that
# says so, and those after them give none.
cpdef enum Reading:
    NEVER  # no token, as for a vacant seat; as the second part, no second cell
    ALWAYS  # one token, whatever x is
    VALUE  # x exactly
    MAGNITUDE  # its sign, its exponent and `size` more bits
    STEP  # floor(size x)
    SLOPE  # one token, of weight 2 x - 1
    TENT  # as STEP, with a weight that rises from 0 to 1 and falls again
    TAIL  # one for each end of a rank, with a weight that rises over its last 64th
    BITS  # `size` bits of the whole number x from bit `start` on, unless all are 0
    WORDS  # a token for each of up to `size` cells
    # These read the signal at place `start` of x, less `centre` and times `gain`.
    LINE  # one token, of that weight
    HAT  # as TENT


cdef struct Part:
    int32_t reading
    int32_t cell
    int32_t size
    int32_t start
    float centre
    float gain


cdef struct Family:
    uint64_t salt
    Part first
    Part second
    int32_t effect  # the learner's feature that its tokens add to; 0 for none
    # There is no token while this cell has this value, which is NaN if it has none.
    int32_t usual_cell
    double usual


cdef inline uint32_t code_of(int64_t step) noexcept nogil:
    return <uint32_t> ((<uint64_t> step * 0x9E3779B97F4A7C15ULL) >> 32) | 1


cdef inline uint32_t read_signal(
    int reading, const Part* part, int signal, float* weight
) noexcept nogil:
    cdef float x = (signal - part.centre) * part.gain
    cdef int step = 0
    if reading == HAT:
        step = <int> x
        x = <float> (1.0 - fabs(2.0 * (x - step) - 1.0))
    weight[0] = x
    return code_of(step) * (signal != 0)


cdef inline uint32_t read(
    int reading, const Part* part, const double* trace, float* weight
) noexcept nogil:
    """A code for what the part finds in its cell; 0 if there is to be no token.

    `reading` is the part's. Where it is a constant, the other branches compile away.
    """
    cdef double x = trace[part.cell]
    cdef int64_t step = 0
    if reading == VALUE:
        step = <int64_t> bits_of(x)
    elif reading == MAGNITUDE:
        step = <int64_t> (bits_of(x) >> (52 - part.size))
    elif reading == ALWAYS:
        pass
    elif reading >= LINE:
        return read_signal(reading, part, codes_in(x) >> 8 * part.start & 255, weight)
    elif not 0.0 <= x < 1e15:  # missing: ranks, phases and facts are all within
        return 0
    elif reading == BITS:
        step = (<int64_t> x >> part.start) & ((1 << part.size) - 1)
        return code_of(step) * (step != 0)  # a branch could not be foreseen
    elif reading == SLOPE:
        weight[0] = <float> (2.0 * x - 1.0)
    elif reading == TAIL:
        step, weight[0] = x > 0.5, <float> (64.0 * fabs(x - 0.5) - 31.0)
        if weight[0] <= 0:
            return 0
    else:
        x *= part.size
        step = <int64_t> x
        if reading == TENT:
            weight[0] = <float> (1.0 - fabs(2.0 * (x - step) - 1.0))
    return code_of(step)


cdef inline uint64_t key_of(
    uint64_t salt, uint32_t first, uint32_t second
) noexcept nogil:
    return mix(salt, <uint64_t> first << 32 | second)


cdef struct Finding:
    uint32_t code
    float weight


# What it takes to make a token of a family that is not vacant.
cdef struct Draft:
    uint64_t salt
    double usual
    int32_t usual_cell
    int32_t is_words
    int32_t family
    int32_t effect
    Finding first
    Finding second


cdef struct Task:
    Part part
    Finding* finding


@cython.final
cdef class Tokenizer:
    cdef const Family[::1] families
    cdef object room  # owns the next two
    cdef Draft* drafts
    cdef Task* tasks  # in order of reading
    cdef Py_ssize_t n_drafts
    cdef Py_ssize_t starts[<int> HAT + 2]  # of each reading's tasks

    cdef void arrange(self) noexcept nogil
    cdef Py_ssize_t tokenize(self, const double* trace, Token* tokens) noexcept nogil
