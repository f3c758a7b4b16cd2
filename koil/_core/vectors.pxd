from libc.stdint cimport int32_t, int64_t

from koil._core.row cimport Row


cdef class Rows:
    cdef readonly Py_ssize_t size, n_features
    cdef readonly bint sparse
    cdef const double[::1] values
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] starts

    cdef Row get(self, Py_ssize_t i) noexcept nogil
    cdef bint is_canonical(self) noexcept nogil


# Rows in numbered slots. Those given to it must have its form: dense or sparse.
cdef class Vectors:
    cdef readonly Py_ssize_t n_features
    cdef readonly bint sparse
    # By slot. Sparse rows have room for the longest so far.
    cdef double[:, ::1] values
    cdef int32_t[:, ::1] indices
    cdef Py_ssize_t[::1] sizes

    # Make room for `capacity` vectors, keeping those it has.
    cdef int grow(self, Py_ssize_t capacity) except -1
    # Do all that could fail in putting `x`, so that `put` cannot.
    cdef int reserve(self, const Row* x) except -1 nogil
    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil
    # Valid until the next call of one of the three above.
    cdef Row get(self, Py_ssize_t slot) noexcept nogil
    # Whether the slot has exactly this row. NaN equals NaN.
    cdef bint holds(self, Py_ssize_t slot, const Row* x) noexcept nogil

    # Copies, as a 2-D array or a CSR array.
    cdef object to_matrix(self, Py_ssize_t n)
    cdef object row_to_matrix(self, const Row* x)
    # Put the rows of a matrix in the first slots; there must be room.
    cdef int fill(self, matrix) except -1


# Vectors that are also laid out to be compared with one row all at once.
cdef class ComparableVectors(Vectors):
    # How many slots to compare a block of rows with before going on to the next ones.
    cdef Py_ssize_t span(self) noexcept nogil
    # Each compares `x` with `n` slots from `first`, which is a multiple of the span.
    cdef void squared_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil
    cdef void manhattan_distances(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil
    cdef void dot_products(
        self, Py_ssize_t first, Py_ssize_t n, const Row* x, double* out
    ) noexcept nogil


# See AnchoredVectors for `anchor`, which may be None, and `reach`.
cdef ComparableVectors new_comparable(
    Py_ssize_t n_features, bint sparse, anchor, reach=*
)
