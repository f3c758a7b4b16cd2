"""The two buffers of support vectors, and what a policy may see of a full one."""

import sys

import numpy as np

from koil._core.arrays import check_memory, enlarged, zeros
from koil._core.kernel import as_compiled
from koil._core.state import read_array
from koil._matrices import is_sparse

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.string cimport memcpy, memmove

from koil._core.vectors cimport new_comparable

UNLIMITED = sys.maxsize // 4
FIRST_CAPACITY = 256
# A Gram matrix this wide takes 128 MiB. Beyond it, rows are computed when needed.
MAX_GRAM_CAPACITY = 4096


cdef class Buffers:
    """Empty buffers. `budgets` is (negative, positive), with None for no limit."""

    def __init__(
        self, *, kernel, budgets, Py_ssize_t n_features, bint sparse, anchor=None
    ):
        limited = sum(budget or 0 for budget in budgets)
        check_memory(
            limited * 16 * (8 if sparse else n_features + 4),
            f"A budget of {limited:,} vectors of {n_features:,} features",
        )
        self.budget = [budget or UNLIMITED for budget in budgets]
        self.vectors = new_comparable(n_features, sparse, anchor)
        self.compiled_kernel = as_compiled(kernel, self.vectors)
        self.kernel = kernel
        self.members = np.zeros((2, 0), np.intp)
        self.weights, self.diagonal = np.zeros(0), np.zeros(0)
        self.arrivals = np.zeros(0, np.int64)
        self.keeps_gram = True
        self.gram = np.zeros((0, 0))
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
        self.members = enlarged(self.members.base, (2, capacity + 1))
        self.weights = enlarged(self.weights.base, (capacity + 1,))
        self.diagonal = enlarged(self.diagonal.base, (capacity + 1,))
        self.arrivals = enlarged(self.arrivals.base, (capacity + 1,))
        self.newcomer_similarities = zeros((capacity + 1,))
        if self.keeps_gram and capacity <= MAX_GRAM_CAPACITY:
            # An odd number of cache lines a row spreads a column over the whole cache.
            width = 8 * ((capacity + 7) // 8 | 1)
            self.gram = enlarged(self.gram.base, (capacity, width))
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

    cdef Py_ssize_t find(self, Vectors rows, const Row* x, int side) noexcept nogil:
        cdef Py_ssize_t i
        for i in reversed(range(self.count[side])):
            if rows.holds(self.members[side, i], x):
                return self.members[side, i]
        return NOBODY

    cdef int side_of(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.count[POSITIVE]):
            if self.members[POSITIVE, i] == slot:
                return POSITIVE
        return NEGATIVE

    cdef void remove(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i, last = self.size - 1
        cdef int side = self.side_of(slot)
        cdef Row moved = self.vectors.get(last)
        move_to_end(&self.members[side, 0], self.count[side], slot)
        self.count[side] -= 1
        self.size = last
        if slot == last:
            return
        side = self.side_of(last)
        for i in range(self.count[side]):
            if self.members[side, i] == last:
                self.members[side, i] = slot
        self.vectors.put(slot, &moved)
        self.weights[slot] = self.weights[last]
        self.diagonal[slot] = self.diagonal[last]
        self.arrivals[slot] = self.arrivals[last]
        if self.keeps_gram:
            self.gram[last, slot] = self.gram[last, last]
            write_row_and_column(
                &self.gram[0, 0], self.gram.shape[1], slot, &self.gram[last, 0], last
            )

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
        return self.members.base[side, :self.count[side]].copy()

    def stored(self):
        """Copies of the vectors, whether each is positive, and its arrival, by slot."""
        arrivals, positive = self.lessons()
        return self.vectors.to_matrix(self.size), positive, arrivals

    def lessons(self):
        """By slot: the rows learned before the vector, and whether it is positive."""
        positive = np.zeros(self.size, dtype=bool)
        positive[self.slots(POSITIVE)] = True
        return self.arrivals.base[:self.size].copy(), positive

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
        if not np.isfinite(vectors.data if is_sparse(vectors) else vectors).all():
            raise ValueError("The saved 'vectors' is not finite.")
        if type(state["kernel"]) is not type(self.kernel):
            raise ValueError("The saved 'kernel' is not the one in the parameters.")

        self.compiled_kernel = as_compiled(state["kernel"], self.vectors)
        self.kernel = state["kernel"]
        self.keeps_gram = state["gram"] is not None
        self.grow(self.next_capacity(n))
        self.fill(vectors, positive, arrivals, n_seen)
        self.weights.base[:n] = read_array(state, "weights", (n,))
        self.diagonal.base[:n] = read_array(state, "diagonal", (n,))
        if self.keeps_gram:
            self.gram.base[:n, :n] = read_array(state, "gram", (n, n))

    def fill(self, vectors, positive, arrivals, n_seen):
        """Put vectors, within budget, in new buffers; they are yet to be compared."""
        n = len(arrivals)
        if n > self.capacity:
            self.grow(self.next_capacity(n))
        self.vectors.fill(vectors)
        self.arrivals.base[:n] = arrivals
        oldest_first = arrivals.argsort(kind="stable")
        for side in (NEGATIVE, POSITIVE):
            slots = oldest_first[positive[oldest_first] == side]
            self.members.base[side, :len(slots)], self.count[side] = slots, len(slots)
        self.n_seen, self.size = n_seen.tolist(), n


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


cdef class Random:
    """Draws without the GIL from the generator that Python plug-ins use too."""

    def __init__(self, generator):
        self.generator = generator
        self.bit_generator = generator.bit_generator  # keeps `bits` alive
        self.bits = <BitGenerator*> PyCapsule_GetPointer(
            self.bit_generator.capsule, "BitGenerator"
        )


cdef class Candidates:
    def __init__(self, Buffers buffers, Random random):
        self.buffers = buffers
        self.random = random
        self.weight_scale = 1.0
        self.allocate()

    cdef int allocate(self) except -1:
        n = self.buffers.capacity + 1
        self.weights_out = np.empty(n)
        self.similarities_out = np.empty(n)
        self.costs_out = np.empty(n)
        self.ages_out = np.empty(n, dtype=np.int64)
        self.scratch = np.empty(n)
        return 0

    cdef int gather(self) except -1 nogil:
        cdef int side = self.buffers.newcomer_side
        if self.scratch.shape[0] <= self.buffers.capacity:
            with gil:
                self.allocate()
        self.slots = &self.buffers.members[side, 0]
        self.n = self.buffers.count[side] + 1
        return 0

    cdef const double* weights(self) except NULL nogil:
        cdef const double* weights = &self.buffers.weights[0]
        cdef double* out = &self.weights_out[0]
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = self.weight_scale * weights[self.slots[i]]
        return out

    cdef const int64_t* ages(self) except NULL nogil:
        cdef const int64_t* arrivals = &self.buffers.arrivals[0]
        cdef int64_t* out = &self.ages_out[0]
        cdef int64_t now = self.buffers.clock()
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = now - arrivals[self.slots[i]]
        return out

    cdef const double* similarities(self, Py_ssize_t i) except NULL nogil:
        cdef const double* row = self.buffers.similarities(
            self.slots[i], &self.scratch[0]
        )
        cdef double* out = &self.similarities_out[0]
        cdef Py_ssize_t j
        for j in range(self.n - 1):
            out[j] = row[self.slots[j]]
        out[self.n - 1] = self.buffers.newcomer_similarities[self.slots[i]]
        return out

    cdef Row vector(self, Py_ssize_t i) noexcept nogil:
        if i == self.n - 1:
            return self.buffers.newcomer[0]
        return self.buffers.vectors.get(self.slots[i])

    cdef const double* removal_costs(self) except NULL nogil:
        with gil:
            raise NotImplementedError
