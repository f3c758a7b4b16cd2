"""The two buffers of support vectors that every learner keeps."""

import sys

import numpy as np
from scipy.sparse import issparse

from koil._core.arrays import check_memory, enlarged, zeros
from koil._core.dense_vectors import DenseVectors
from koil._core.python_kernel import as_compiled
from koil._core.sparse_vectors import SparseVectors
from koil._core.state import read_array

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.string cimport memcpy, memmove

UNLIMITED = sys.maxsize // 4
FIRST_CAPACITY = 256
# A Gram matrix this wide takes 128 MiB. Beyond it, rows are computed when needed.
MAX_GRAM_CAPACITY = 4096


cdef class Buffers:
    """Empty buffers. `budgets` is (negative, positive), with None for no limit."""

    def __init__(self, *, kernel, budgets, Py_ssize_t n_features, bint sparse):
        limited = sum(budget or 0 for budget in budgets)
        check_memory(
            limited * 16 * (8 if sparse else n_features + 4),
            f"A budget of {limited:,} vectors of {n_features:,} features",
        )
        self.budget = [budget or UNLIMITED for budget in budgets]
        self.vectors = (SparseVectors if sparse else DenseVectors)(n_features)
        self.compiled_kernel = as_compiled(kernel, self.vectors)
        self.kernel = kernel
        self.members = zeros((2, 0), np.intp)
        self.weights = zeros((0,))
        self.diagonal = zeros((0,))
        self.arrivals = zeros((0,), np.int64)
        self.keeps_gram = True
        self.gram = zeros((0, 0))
        self.grow(self.next_capacity(0))

    cdef Py_ssize_t next_capacity(self, Py_ssize_t at_least) noexcept:
        cdef Py_ssize_t capacity = FIRST_CAPACITY
        while capacity < at_least:
            capacity *= 2
        return min(capacity, self.budget[NEGATIVE] + self.budget[POSITIVE])

    cdef int grow(self, Py_ssize_t capacity) except -1:
        if not self.vectors.sparse:
            n_bytes = 16 * capacity * <object> self.vectors.n_features
            check_memory(n_bytes, f"Room for {capacity:,} vectors")
        self.vectors.grow(capacity)
        self.members = enlarged(self.members, (2, capacity + 1))
        self.weights = enlarged(self.weights, (capacity + 1,))
        self.diagonal = enlarged(self.diagonal, (capacity + 1,))
        self.arrivals = enlarged(self.arrivals, (capacity + 1,))
        self.newcomer_similarities = zeros((capacity + 1,))
        if self.keeps_gram and capacity <= MAX_GRAM_CAPACITY:
            # An odd number of cache lines a row spreads a column over the whole cache.
            width = 8 * ((capacity + 7) // 8 | 1)
            self.gram = enlarged(self.gram, (capacity, width))
        else:
            self.gram, self.keeps_gram = zeros((0, 0)), False
        self.capacity = capacity
        return 0

    cdef int compare_block(
        self, const Row* rows, Py_ssize_t n, double* out
    ) except -1 nogil:
        # A Python kernel costs by the call, so it gets all the vectors at once.
        cdef bint compiled = self.compiled_kernel is self.kernel
        cdef Py_ssize_t span = self.vectors.span() if compiled else self.size + 1
        cdef Py_ssize_t i, part, n_parts = (self.size + span - 1) // span
        # Going to and fro starts each row on the vectors that are still in the cache.
        cdef bint backwards = self.clock() & 1
        cdef Stored stored
        stored.n_features = self.vectors.n_features
        stored._vectors = <void*> self.vectors
        for part in range(n_parts):
            stored._first = span * (n_parts - 1 - part if backwards else part)
            stored.size = min(span, self.size - stored._first)
            for i in range(n):
                self.compiled_kernel.row(
                    &stored, &rows[i], out + i * self.size + stored._first
                )
        return 0

    cdef const double* similarities(
        self, Py_ssize_t slot, double* scratch
    ) except NULL nogil:
        cdef Row vector
        if slot == self.size:
            return &self.newcomer_similarities[0]
        if self.keeps_gram:
            return &self.gram[slot, 0]
        vector = self.vectors.get(slot)
        self.compare(&vector, scratch)
        return scratch

    cdef int set_newcomer(self, const Row* x, int side) except -1 nogil:
        self.newcomer, self.newcomer_side = x, side
        return self.compare(x, &self.newcomer_similarities[0])

    cdef int prepare_newcomer(self) except -1 nogil:
        cdef int side = self.newcomer_side
        cdef double diagonal = self.compiled_kernel.diagonal(self.newcomer)
        self.vectors.reserve(self.newcomer)
        self.diagonal[self.size] = self.newcomer_similarities[self.size] = diagonal
        self.arrivals[self.size] = self.clock()
        self.members[side, self.count[side]] = self.size
        return 0

    cdef Py_ssize_t store_newcomer(self, Py_ssize_t leaver) noexcept nogil:
        cdef int side = self.newcomer_side
        cdef Py_ssize_t slot = self.size if leaver == NOBODY else leaver
        self.weights[slot] = self.weights[self.size]
        self.diagonal[slot] = self.diagonal[self.size]
        self.arrivals[slot] = self.arrivals[self.size]
        self.vectors.put(slot, self.newcomer)
        if leaver == NOBODY:
            self.count[side] += 1
            self.size += 1
        else:
            move_to_end(&self.members[side, 0], self.count[side], slot)
        if self.keeps_gram:
            write_row_and_column(
                &self.gram[0, 0],
                self.gram.shape[1],
                slot,
                &self.newcomer_similarities[0],
                self.size,
            )
            self.gram[slot, slot] = self.diagonal[slot]
        return slot

    def is_blind(self):
        """Whether the kernel sees no likeness between any two different vectors."""
        cdef double[::1] scratch = np.empty(self.size + 1)
        cdef const double* row
        cdef bint any_differ = False
        cdef Py_ssize_t i, j
        for i in range(min(self.size, <Py_ssize_t> FIRST_CAPACITY)):
            row = self.similarities(i, &scratch[0])
            for j in range(self.size):
                if row[j] != row[i]:
                    any_differ = True
                    if fabs(row[j]) > DBL_EPSILON * fabs(row[i]):
                        return False
        return any_differ

    def slots(self, int side):
        """The slots of one side, oldest first."""
        return np.asarray(self.members)[side, :self.count[side]].copy()

    def stored(self):
        """Copies of the vectors, whether each is positive, and its arrival, by slot."""
        n = self.size
        positive = np.zeros(n, dtype=bool)
        positive[self.slots(POSITIVE)] = True
        return self.vectors.to_matrix(n), positive, np.array(self.arrivals[:n])

    def get_state(self):
        """Copies of everything kept, by slot."""
        n = self.size
        vectors, positive, arrivals = self.stored()
        return {
            "kernel": self.kernel,
            "vectors": vectors,
            "positive": positive,
            "weights": np.array(self.weights[:n]),
            "diagonal": np.array(self.diagonal[:n]),
            "arrivals": arrivals,
            "n_seen": np.array(self.n_seen, dtype=np.int64),
            "gram": np.array(self.gram[:n, :n]) if self.keeps_gram else None,
        }

    def set_state(self, state):
        """Fill new buffers from `get_state`, checking all that addresses memory."""
        vectors = state["vectors"]
        n = vectors.shape[0]
        positive = read_array(state, "positive", (n,), bool)
        arrivals = read_array(state, "arrivals", (n,), np.int64)
        n_seen = read_array(state, "n_seen", (2,), np.int64)
        counts = np.bincount(positive, minlength=2)
        if (counts > self.budget).any() or (counts > n_seen).any():
            raise ValueError("The saved buffers exceed their budget or the rows seen.")
        if n_seen.max() >= 2**61 or ((arrivals < 0) | (arrivals >= n_seen.sum())).any():
            raise ValueError("The saved vectors did not arrive within the rows seen.")
        if not np.isfinite(vectors.data if issparse(vectors) else vectors).all():
            raise ValueError("The saved 'vectors' is not finite.")
        if type(state["kernel"]) is not type(self.kernel):
            raise ValueError("The saved 'kernel' is not the one in the parameters.")

        self.compiled_kernel = as_compiled(state["kernel"], self.vectors)
        self.kernel = state["kernel"]
        self.keeps_gram = state["gram"] is not None
        self.grow(self.next_capacity(n))
        self.vectors.fill(vectors)
        np.asarray(self.weights)[:n] = read_array(state, "weights", (n,))
        np.asarray(self.diagonal)[:n] = read_array(state, "diagonal", (n,))
        np.asarray(self.arrivals)[:n] = arrivals
        if self.keeps_gram:
            np.asarray(self.gram)[:n, :n] = read_array(state, "gram", (n, n))
        oldest_first = np.argsort(arrivals, kind="stable")
        for side in (NEGATIVE, POSITIVE):
            slots = oldest_first[positive[oldest_first] == side]
            np.asarray(self.members)[side, :len(slots)] = slots
        self.n_seen, self.count, self.size = n_seen.tolist(), counts.tolist(), n


cdef inline void move_to_end(
    Py_ssize_t* slots, Py_ssize_t n, Py_ssize_t slot
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while slots[i] != slot:
        i += 1
    memmove(slots + i, slots + i + 1, (n - 1 - i) * sizeof(Py_ssize_t))
    slots[n - 1] = slot


cdef inline void write_row_and_column(
    double* matrix, Py_ssize_t width, Py_ssize_t i, const double* values, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    memcpy(matrix + i * width, values, n * sizeof(double))
    for j in range(n):
        matrix[j * width + i] = values[j]
