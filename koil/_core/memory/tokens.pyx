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

# What ALWAYS finds, and a second part that is NEVER.
cdef Finding CONSTANT = Finding(1, 1.0)


@cython.final
cdef class Tokenizer:
    """Reads all parts of one kind together, since a mixture would foil the processor.

    Call `arrange` after a change to `families`.
    """

    def __init__(self, families):
        self.families = families
        self.room = np.empty((len(families), sizeof(Draft) + 2 * sizeof(Task)), "u1")
        self.drafts = <Draft*> <size_t> self.room.ctypes.data
        self.tasks = <Task*> (self.drafts + len(families))
        self.arrange()

    cdef void arrange(self) noexcept nogil:
        cdef Py_ssize_t i, n_tasks = 0
        cdef int reading
        cdef const Family* family
        cdef Draft* draft = self.drafts
        for i in range(self.families.shape[0]):
            family = &self.families[i]
            draft.salt, draft.family, draft.effect = family.salt, i, family.effect
            draft.usual_cell, draft.usual = family.usual_cell, family.usual
            draft.is_words = family.first.reading == WORDS
            draft.first = draft.second = CONSTANT
            draft += family.first.reading != NEVER
        self.n_drafts = draft - self.drafts

        for reading in range(<int> VALUE, <int> HAT + 1):
            self.starts[reading] = n_tasks
            for i in range(self.n_drafts):
                draft = &self.drafts[i]
                family = &self.families[draft.family]
                if family.first.reading == reading:
                    self.tasks[n_tasks] = Task(family.first, &draft.first)
                    n_tasks += 1
                if family.second.reading == reading:
                    self.tasks[n_tasks] = Task(family.second, &draft.second)
                    n_tasks += 1
        self.starts[<int> HAT + 1] = n_tasks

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

        cdef const Draft* drafts = self.drafts
        cdef const Draft* draft
        cdef Token* token = tokens
        cdef uint32_t first, second
        cdef Py_ssize_t i
        for i in range(self.n_drafts):
            draft = &drafts[i]
            if trace[draft.usual_cell] == draft.usual:
                continue
            if draft.is_words:
                token += read_words(
                    &self.families[draft.family], draft.family, trace, token
                )
                continue
            first, second = draft.first.code, draft.second.code
            token.family, token.effect = draft.family, draft.effect
            token.weight = draft.first.weight
            token.key = key_of(draft.salt, first, second)
            token += first & second & 1  # every code is odd, but for the 0 of none
        return token - tokens


cdef inline void read_all(
    Tokenizer self, int reading, const double* trace
) noexcept nogil:
    cdef const Task* tasks = self.tasks
    cdef Finding* finding
    cdef Py_ssize_t i
    for i in range(self.starts[reading], self.starts[reading + 1]):
        finding = tasks[i].finding
        finding.code = read(reading, &tasks[i].part, trace, &finding.weight)


cdef Py_ssize_t read_words(
    const Family* family, int32_t index, const double* trace, Token* tokens
) noexcept nogil:
    cdef const double* words = trace + family.first.cell
    cdef Py_ssize_t j, n = 0
    while n < family.first.size and words[n] == words[n]:
        n += 1
    # A long text says more than a short one, but not in proportion.
    cdef float weight = <float> (1.0 / sqrt(sqrt(max(n, 1))))
    for j in range(n):
        tokens[j].family, tokens[j].effect = index, family.effect
        tokens[j].key, tokens[j].weight = mix(family.salt, bits_of(words[j])), weight
    return n
