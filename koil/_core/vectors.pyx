"""Rows as the core reads them, and as it stores them to be compared."""

import numpy as np

from koil._core.arrays import enlarged
from koil._matrices import csr, dense

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport fabs, isnan
from libc.string cimport memmove, memset

from koil._core.simd cimport TILE, simd

cdef enum:
    VALUES_IN_CACHE = 3200  # most of a first-level cache of 32 KiB
    MAX_DIFFERENCES = 512  # from an anchor
    # Line 0 stays all zeros and stands for every feature that no stored vector has.
    NO_LINE = 0


@cython.final
cdef class Rows:
    """The rows of `X`, converted to float64 in the dense or the sparse form."""

    def __init__(self, X, bint sparse):
        if X.ndim != 2:
            raise ValueError(f"Expected a matrix, got {X.ndim} dimensions.")
        self.size, self.n_features = X.shape
        self.sparse = sparse
        if not sparse:
            self.values = np.ascontiguousarray(dense(X), dtype=np.float64).reshape(-1)
            return
        if self.n_features >= 2**31:
            raise ValueError(f"{self.n_features} features are more than 2**31 - 1.")
        if getattr(X, "format", None) == "csr":
            take_sparse(self, X)
            if self.is_canonical():
                return
        X = csr(X, dtype=np.float64, copy=True)
        X.check_format()  # the indices address memory, so trust none
        X.sum_duplicates()
        X.eliminate_zeros()
        take_sparse(self, X)

    cdef bint is_canonical(self) noexcept nogil:
        """Whether all indices are in range and ascend, and no value is 0."""
        cdef Py_ssize_t i, j, last, n = min(self.values.shape[0], self.indices.shape[0])
        if self.starts.shape[0] != self.size + 1 or self.starts[0] != 0:
            return False
        for i in range(self.size):
            if not self.starts[i] <= self.starts[i + 1] < n:
                return False
            last = -1
            for j in range(self.starts[i], self.starts[i + 1]):
                if not last < self.indices[j] < self.n_features or self.values[j] == 0:
                    return False
                last = self.indices[j]
        return True

    cdef Row get(self, Py_ssize_t i) noexcept nogil:
        cdef Row row
        if self.sparse:
            row.size = self.starts[i + 1] - self.starts[i]
            row.values = &self.values[self.starts[i]]
            row.indices = &self.indices[self.starts[i]]
        else:
            row.size = self.n_features
            row.values = &self.values[i * self.n_features]
            row.indices = NULL
        return row


cdef int take_sparse(Rows self, X) except -1:
    # The spare element gives rows with no values an address. Clipping keeps an index
    # that is out of range so.
    self.values = np.append(X.data, 0.0).astype(np.float64, copy=False)
    self.indices = np.append(X.indices, 0).clip(-1, self.n_features).astype(np.int32)
    self.starts = X.indptr.astype(np.int64)
    return 0


cdef class Vectors:
    def __init__(self, Py_ssize_t n_features, bint sparse):
        self.n_features, self.sparse = n_features, sparse
        self.values = np.zeros((0, 1 if sparse else n_features))
        if sparse:
            self.indices, self.sizes = np.zeros((0, 1), np.int32), np.zeros(0, np.intp)

    cdef int grow(self, Py_ssize_t capacity) except -1:
        self.values = enlarged(self.values.base, (capacity, 0))
        if self.sparse:
            self.indices = enlarged(self.indices.base, (capacity, 0))
            self.sizes = enlarged(self.sizes.base, (capacity,))
        return 0

    cdef int reserve(self, const Row* x) except -1 nogil:
        if self.sparse and x.size > self.indices.shape[1]:
            widen_rows(self, min(2 * x.size, self.n_features))
        return 0

    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        memmove(&self.values[slot, 0], x.values, x.size * sizeof(double))
        if self.sparse:
            memmove(&self.indices[slot, 0], x.indices, x.size * sizeof(int32_t))
            self.sizes[slot] = x.size

    cdef Row get(self, Py_ssize_t slot) noexcept nogil:
        if self.sparse:
            return Row(self.sizes[slot], &self.values[slot, 0], &self.indices[slot, 0])
        return Row(self.n_features, &self.values[slot, 0], NULL)

    cdef bint holds(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        cdef Row own = self.get(slot)
        cdef Py_ssize_t j
        if own.size != x.size:
            return False
        for j in range(x.size):
            if self.sparse and own.indices[j] != x.indices[j]:
                return False
            if own.values[j] != x.values[j]:
                if not (isnan(own.values[j]) and isnan(x.values[j])):
                    return False
        return True

    cdef object to_matrix(self, Py_ssize_t n):
        if not self.sparse:
            return self.values.base[:n].copy()
        sizes, width = self.sizes.base[:n], self.indices.shape[1]
        used = np.arange(width) < sizes[:, None]
        values = self.values.base[:n, :width][used]
        indices = self.indices.base[:n][used]
        starts = np.append(0, np.cumsum(sizes))
        return csr((values, indices, starts), shape=(n, self.n_features))

    cdef object row_to_matrix(self, const Row* x):
        values = np.empty(x.size)
        indices = np.empty(x.size if self.sparse else 0, dtype=np.int32)
        if x.size:
            values[:] = <double[:x.size]> <double*> x.values
        if not self.sparse:
            return values.reshape(1, -1)
        if x.size:
            indices[:] = <int[:x.size]> <int*> x.indices
        return csr((values, indices, [0, x.size]), shape=(1, self.n_features))

    cdef int fill(self, matrix) except -1:
        cdef Rows rows = Rows(matrix, self.sparse)
        cdef Row x
        cdef Py_ssize_t slot
        if rows.n_features != self.n_features:
            raise ValueError(
                f"Expected {self.n_features} features, got {rows.n_features}."
            )
        for slot in range(rows.size):
            x = rows.get(slot)
            self.reserve(&x)
            self.put(slot, &x)
        return 0


cdef int widen_rows(Vectors self, Py_ssize_t width) except -1 with gil:
    self.values = enlarged(self.values.base, (0, width))
    self.indices = enlarged(self.indices.base, (0, width))
    return 0


cdef class ComparableVectors(Vectors):
    cdef Py_ssize_t span(self) noexcept nogil:
        return PY_SSIZE_T_MAX // 2

    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        pass

    cdef void manhattan_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        pass

    cdef void dot_products(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        pass


cdef ComparableVectors new_comparable(
    Py_ssize_t n_features, bint sparse, anchor, reach=np.inf
):
    if sparse:
        return SparseVectors(n_features)
    if anchor is None:
        return DenseVectors(n_features)
    return AnchoredVectors(anchor, reach)


cdef class DenseVectors(ComparableVectors):
    cdef double[:, :, ::1] tiles  # [slot // TILE, feature, slot % TILE]

    def __init__(self, Py_ssize_t n_features):
        Vectors.__init__(self, n_features, False)
        self.tiles = np.zeros((0, n_features, TILE))

    cdef int grow(self, Py_ssize_t capacity) except -1:
        Vectors.grow(self, capacity)
        self.tiles = enlarged(self.tiles.base, (max(capacity - 1, 0) // TILE + 1, 0, 0))
        return 0

    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        cdef double* lane = &self.tiles[slot // TILE, 0, slot % TILE]
        cdef Py_ssize_t j
        Vectors.put(self, slot, x)
        for j in range(x.size):
            lane[j * TILE] = x.values[j]

    cdef Py_ssize_t span(self) noexcept nogil:
        return TILE * max(VALUES_IN_CACHE // (TILE * self.n_features), 1)

    @cython.final
    cdef inline const double* tile(self, Py_ssize_t slot) noexcept nogil:
        return &self.tiles[slot // TILE, 0, 0]

    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        simd.squared_distances(self.tile(first), n, x.size, x.values, out)

    cdef void manhattan_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        simd.manhattan_distances(self.tile(first), n, x.size, x.values, out)

    cdef void dot_products(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        simd.dot_products(self.tile(first), n, x.size, x.values, out)


def find_anchor(rows, share=0.4):
    """Each column's median, if over this share of the cells equal it; else None."""
    medians = np.sort(rows.T)[:, len(rows) // 2].copy()
    return medians if np.mean(rows == medians) > share else None


@cython.final
cdef class AnchoredVectors(DenseVectors):
    """For columns that mostly hold one value, as one-hot columns do.

    A squared distance costs only the features where a row differs from `anchor`. The
    sum cancels, so a row whose terms add up to more than `reach` goes the long way.
    """

    cdef const double[::1] usual
    cdef readonly double reach
    cdef double[::1] to_anchor  # by slot: the squared distance

    def __init__(self, const double[::1] anchor, double reach):
        super().__init__(anchor.shape[0])
        self.reach = reach
        self.usual, self.to_anchor = anchor, np.zeros(0)

    @property
    def anchor(self):
        return np.array(self.usual)

    cdef int grow(self, Py_ssize_t capacity) except -1:
        DenseVectors.grow(self, capacity)
        self.to_anchor = enlarged(self.to_anchor.base, (self.tiles.shape[0] * TILE,))
        return 0

    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        cdef double total = 0.0, gap
        cdef Py_ssize_t j
        DenseVectors.put(self, slot, x)
        for j in range(x.size):
            gap = x.values[j] - self.usual[j]
            total += gap * gap
        self.to_anchor[slot] = total

    cdef Py_ssize_t span(self) noexcept nogil:
        return self.to_anchor.shape[0]  # a row reads too little to flush the cache

    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        # |x - v|² = |r - v|² + |x|² - |r|² - 2 (x - r) . v, for the anchor r.
        cdef const double* r = &self.usual[0]
        cdef ptrdiff_t features[MAX_DIFFERENCES]
        cdef double factors[MAX_DIFFERENCES]
        cdef double offset = 0.0, size = 0.0, difference
        cdef Py_ssize_t j, k
        cdef Py_ssize_t count = simd.find_differences(
            x.values, r, x.size, features, MAX_DIFFERENCES
        )
        for k in range(min(count, <Py_ssize_t> MAX_DIFFERENCES)):
            j = features[k]
            difference = x.values[j] - r[j]
            offset += difference * (x.values[j] + r[j])
            factors[k] = -2.0 * difference
            size += fabs(difference) * (fabs(x.values[j]) + fabs(r[j]))
        if count > MAX_DIFFERENCES or not size <= self.reach:
            DenseVectors.squared_distances(self, first, n, x, out)
            return
        simd.amend_distances(
            self.tile(first),
            n,
            x.size,
            &self.to_anchor[first],
            offset,
            features,
            factors,
            count,
            out,
        )


@cython.final
cdef class SparseVectors(ComparableVectors):
    """Each feature in use borrows a line, which holds its value in every slot.

    So a comparison costs only the non-zeros of the row.
    """

    cdef int32_t[::1] line_of  # by feature
    cdef double[:, ::1] lines  # [line, slot]
    cdef int32_t[::1] n_users  # by line
    cdef int32_t[::1] free_lines
    cdef Py_ssize_t n_free
    cdef double[::1] squared_norms, manhattan_norms  # by slot

    def __init__(self, Py_ssize_t n_features):
        Vectors.__init__(self, n_features, True)
        self.line_of = np.zeros(n_features, np.int32)
        self.lines = np.zeros((1, 1))
        self.n_users, self.free_lines = np.zeros(1, np.int32), np.zeros(1, np.int32)
        self.squared_norms, self.manhattan_norms = np.zeros(1), np.zeros(1)

    cdef int grow(self, Py_ssize_t capacity) except -1:
        Vectors.grow(self, capacity)
        self.lines = enlarged(self.lines, (0, capacity))
        self.squared_norms = enlarged(self.squared_norms, (capacity,))
        self.manhattan_norms = enlarged(self.manhattan_norms, (capacity,))
        return 0

    cdef int reserve(self, const Row* x) except -1 nogil:
        Vectors.reserve(self, x)
        if x.size > self.n_free and self.lines.shape[0] <= self.n_features:
            self.add_lines(2 * self.lines.shape[0] + x.size)
        return 0

    cdef int fill(self, matrix) except -1:
        if getattr(matrix, "format", None) == "csr":  # one allocation, with some spare
            self.add_lines(5 * len(np.unique(matrix.indices)) // 4 + 64)
        return Vectors.fill(self, matrix)

    cdef int add_lines(self, Py_ssize_t n_lines) except -1 with gil:
        cdef Py_ssize_t line, first_new = self.lines.shape[0]
        n_lines = min(n_lines, self.n_features + 1)
        self.n_users = enlarged(self.n_users, (n_lines,))
        self.free_lines = enlarged(self.free_lines, (n_lines,))
        self.lines = enlarged(self.lines, (n_lines, 0))
        for line in range(first_new, n_lines):
            self.release(line)
        return 0

    cdef inline void release(self, Py_ssize_t line) noexcept nogil:
        self.free_lines[self.n_free] = <int32_t> line
        self.n_free += 1

    cdef void clear(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t j, line
        for j in range(self.sizes[slot]):
            line = self.line_of[self.indices[slot, j]]
            self.lines[line, slot] = 0.0
            self.n_users[line] -= 1
            if self.n_users[line] == 0:
                self.line_of[self.indices[slot, j]] = NO_LINE
                self.release(line)

    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil:
        cdef Py_ssize_t j, line
        self.clear(slot)
        for j in range(x.size):
            if self.line_of[x.indices[j]] == NO_LINE:
                self.n_free -= 1
                self.line_of[x.indices[j]] = self.free_lines[self.n_free]
            line = self.line_of[x.indices[j]]
            self.n_users[line] += 1
            self.lines[line, slot] = x.values[j]
        Vectors.put(self, slot, x)
        self.squared_norms[slot] = squared_norm(x)
        self.manhattan_norms[slot] = 0.0
        for j in range(x.size):
            self.manhattan_norms[slot] += fabs(x.values[j])

    cdef void dot_products(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        cdef Py_ssize_t j, line
        memset(out, 0, n * sizeof(double))
        for j in range(x.size):
            line = self.line_of[x.indices[j]]
            if line != NO_LINE:
                simd.add_multiple(out, &self.lines[line, first], n, x.values[j])

    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        cdef const double* norms = &self.squared_norms[first]
        cdef double norm = squared_norm(x)
        cdef Py_ssize_t slot
        self.dot_products(first, n, x, out)
        for slot in range(n):
            out[slot] = fabs((norms[slot] + norm) - 2.0 * out[slot])

    cdef void manhattan_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil:
        cdef const double* line
        cdef double value
        cdef Py_ssize_t j, slot
        memset(out, 0, n * sizeof(double))
        # Correct each vector's distance from the origin where x is not 0.
        for j in range(x.size):
            line, value = &self.lines[self.line_of[x.indices[j]], first], x.values[j]
            for slot in range(n):
                out[slot] += fabs(line[slot] - value) - fabs(line[slot])
        for slot in range(n):
            out[slot] = fabs(self.manhattan_norms[first + slot] + out[slot])


cdef inline double squared_norm(const Row* x) noexcept nogil:
    # Summed in the order of dot_products, so that a duplicate is at distance 0.
    cdef double total = 0.0
    cdef Py_ssize_t j
    for j in range(x.size):
        total += x.values[j] * x.values[j]
    return total
