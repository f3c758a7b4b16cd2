"""How a trace becomes tokens. A family gives one token a row, or one for each word."""

import numpy as np

cimport cython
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
TASK = np.dtype([("part", PART), ("finding", "i4")])
FINDING = np.dtype([("code", "u4"), ("weight", "f4")])


@cython.final
cdef class Tokenizer:
    """Reads all parts of one kind together, since a mixture would foil the processor.

    Call `arrange` after a change to `families`.
    """

    def __init__(self, families):
        self.families = families
        self.tasks = np.zeros(2 * len(families), TASK)
        self.findings = np.zeros((len(families), 2), FINDING)
        self.live = np.zeros(len(families), np.int32)
        self.arrange()

    cdef void arrange(self) noexcept nogil:
        cdef Py_ssize_t i, n = 0
        cdef int reading
        cdef const Family* family
        self.n_live = 0
        for i in range(self.families.shape[0]):
            # What ALWAYS finds, and a second part that is NEVER.
            self.findings[i, 0] = self.findings[i, 1] = Finding(1, 1.0)
            self.live[self.n_live] = i
            self.n_live += self.families[i].first.reading != NEVER
        for reading in range(<int> ALWAYS, <int> HAT + 1):
            self.starts[reading] = n
            for i in range(self.n_live):
                family = &self.families[self.live[i]]
                if family.first.reading == reading:
                    self.tasks[n] = Task(family.first, 2 * self.live[i])
                    n += 1
                if family.second.reading == reading:
                    self.tasks[n] = Task(family.second, 2 * self.live[i] + 1)
                    n += 1
        self.starts[<int> HAT + 1] = n

    cdef Py_ssize_t tokenize(self, const double* trace, Token* tokens) noexcept nogil:
        read_all(self, VALUE, trace)
        read_all(self, MAGNITUDE, trace)
        read_all(self, STEP, trace)
        read_all(self, SLOPE, trace)
        read_all(self, TENT, trace)
        read_all(self, TAIL, trace)
        read_all(self, BITS, trace)
        read_all(self, LINE, trace)
        read_all(self, HAT, trace)

        cdef const Family* families = &self.families[0]
        cdef const Finding* findings = &self.findings[0, 0]
        cdef const int32_t* live = &self.live[0]
        cdef const Family* family
        cdef Token* token = tokens
        cdef uint32_t first, second
        cdef Py_ssize_t i, j
        for j in range(self.n_live):
            i = live[j]
            family = &families[i]
            if trace[family.usual_cell] == family.usual:
                continue
            if family.first.reading == WORDS:
                token += read_words(family, i, trace + family.first.cell, token)
                continue
            first, second = findings[2 * i].code, findings[2 * i + 1].code
            token.key = key_of(family.salt, first, second)
            token.family, token.effect = i, family.effect
            token.weight = findings[2 * i].weight
            token += (first != 0) & (second != 0)
        return token - tokens


cdef inline void read_all(
    Tokenizer self, int reading, const double* trace
) noexcept nogil:
    cdef const Task* tasks = &self.tasks[0]
    cdef Finding* findings = &self.findings[0, 0]
    cdef Finding* finding
    cdef Py_ssize_t i
    for i in range(self.starts[reading], self.starts[reading + 1]):
        finding = &findings[tasks[i].finding]
        finding.code = read(reading, &tasks[i].part, trace, &finding.weight)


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
