"""Sparse vectors, compared with a row at the cost of that row's non-zeros."""

import numpy as np
from scipy.sparse import csr_array

from koil._core.arrays import enlarged, zeros

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from koil._core.row cimport Row
from koil._core.simd cimport simd
from koil._core.vectors cimport Vectors

# Line 0 stays all zeros and stands for every feature that no stored vector has.
cdef enum:
    NO_LINE = 0


@cython.final
cdef class SparseVectors(Vectors):
    """Each feature in use borrows a line, which holds its value in every slot."""

    cdef int32_t[::1] line_of  # by feature
    cdef double[:, ::1] lines  # [line, slot]
    cdef int32_t[::1] n_users  # by line
    cdef int32_t[::1] free_lines
    cdef Py_ssize_t n_free

    # By slot, with room for the longest row so far.
    cdef double[:, ::1] values
    cdef int32_t[:, ::1] indices
    cdef Py_ssize_t[::1] sizes
    cdef double[::1] squared_norms, manhattan_norms

    def __init__(self, Py_ssize_t n_features):
        self.n_features = n_features
        self.sparse = True
        self.line_of = zeros((n_features,), np.int32)
        self.lines = zeros((1, 1))
        self.n_users = zeros((1,), np.int32)
        self.free_lines = zeros((1,), np.int32)
        self.values = zeros((1, 1))
        self.indices = zeros((1, 1), np.int32)
        self.sizes = zeros((1,), np.intp)
        self.squared_norms = zeros((1,))
        self.manhattan_norms = zeros((1,))

    cdef int grow(self, Py_ssize_t capacity) except -1:
        self.lines = enlarged(self.lines, (0, capacity))
        self.values = enlarged(self.values, (capacity, 0))
        self.indices = enlarged(self.indices, (capacity, 0))
        self.sizes = enlarged(self.sizes, (capacity,))
        self.squared_norms = enlarged(self.squared_norms, (capacity,))
        self.manhattan_norms = enlarged(self.manhattan_norms, (capacity,))
        return 0

    cdef int reserve(self, const Row* x) except -1 nogil:
        if x.size > self.indices.shape[1]:
            self.widen_rows(min(2 * x.size, self.n_features))
        if x.size > self.n_free and self.lines.shape[0] <= self.n_features:
            self.add_lines(min(2 * self.lines.shape[0] + x.size, self.n_features + 1))
        return 0

    cdef int widen_rows(self, Py_ssize_t width) except -1 with gil:
        self.values = enlarged(self.values, (0, width))
        self.indices = enlarged(self.indices, (0, width))
        return 0

    cdef int add_lines(self, Py_ssize_t n_lines) except -1 with gil:
        cdef Py_ssize_t line, first_new = self.lines.shape[0]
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
            self.lines[line, slot] = self.values[slot, j] = x.values[j]
            self.indices[slot, j] = x.indices[j]
        self.sizes[slot] = x.size
        self.squared_norms[slot] = squared_norm(x)
        self.manhattan_norms[slot] = 0.0
        for j in range(x.size):
            self.manhattan_norms[slot] += fabs(x.values[j])

    cdef Row get(self, Py_ssize_t slot) noexcept nogil:
        cdef Row row
        row.size = self.sizes[slot]
        row.values, row.indices = &self.values[slot, 0], &self.indices[slot, 0]
        return row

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

    cdef object to_matrix(self, Py_ssize_t n):
        sizes = np.asarray(self.sizes)[:n]
        width = self.indices.shape[1]
        used = np.arange(width) < sizes[:, None]
        values = np.asarray(self.values)[:n, :width][used]
        indices = np.asarray(self.indices)[:n][used]
        starts = np.append(0, np.cumsum(sizes))
        return csr_array((values, indices, starts), shape=(n, self.n_features))


cdef inline double squared_norm(const Row* x) noexcept nogil:
    # Summed in the order of dot_products, so that a duplicate is at distance 0.
    cdef double total = 0.0
    cdef Py_ssize_t j
    for j in range(x.size):
        total += x.values[j] * x.values[j]
    return total
