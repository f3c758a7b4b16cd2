"""How a trace becomes tokens. A family gives one token a row, or one for each word."""

import numpy as np

from libc.math cimport sqrt

PART = np.dtype(
    [(name, "i4") for name in ("reading", "cell", "size", "start")]
    + [("centre", "f4"), ("gain", "f4")]
)
FAMILY = np.dtype(
    [
        ("salt", "u8"),
        ("first", PART),
        ("second", PART),
        ("effect", "i4"),
        ("usual_cell", "i4"),
        ("usual", "f8"),
    ]
)


cdef Py_ssize_t tokenize(
    const Family* families,
    Py_ssize_t n_families,
    const double* trace,
    Directory directory,
    Token* tokens,
) noexcept nogil:
    """Return how many there are. Their places in `directory` are fetched meanwhile."""
    cdef Py_ssize_t n = 0
    cdef int32_t i
    cdef uint32_t first, second
    cdef float weight
    cdef const Family* family
    for i in range(n_families):
        family = &families[i]
        if family.first.reading == NEVER:
            continue
        if family.first.reading == WORDS:
            n += read_words(family, i, trace + family.first.cell, tokens + n)
            continue
        weight, second = 1.0, 1
        first = read(&family.first, trace, &weight)
        if family.second.reading != NEVER:
            second = read(&family.second, trace, &weight)
        tokens[n].key, tokens[n].weight = key_of(family.salt, first, second), weight
        tokens[n].family, tokens[n].effect = i, family.effect
        directory.foresee(tokens[n].key)
        n += (first != 0) & (second != 0) & (trace[family.usual_cell] != family.usual)
    return n


cdef Py_ssize_t read_words(
    const Family* family, int32_t index, const double* words, Token* tokens
) noexcept nogil:
    cdef Py_ssize_t j, n = 0
    while n < family.first.size and words[n] == words[n]:
        n += 1
    # A long text says more than a short one, but not in proportion.
    cdef float weight = <float> (1.0 / sqrt(sqrt(max(n, 1))))
    for j in range(n):
        tokens[j].family, tokens[j].effect = index, family.effect
        tokens[j].key, tokens[j].weight = mix(family.salt, bits_of(words[j])), weight
    return n
