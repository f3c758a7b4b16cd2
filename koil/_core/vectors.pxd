from koil._core.row cimport Row


# Vectors in numbered slots, laid out to be compared with one row all at once.
# Rows given to it must have its form: all dense or all sparse.
cdef class Vectors:
    cdef readonly Py_ssize_t n_features
    cdef readonly bint sparse

    # Make room for `capacity` vectors, keeping those it has.
    cdef int grow(self, Py_ssize_t capacity) except -1
    # Do all that could fail in putting `x`, so that `put` cannot.
    cdef int reserve(self, const Row* x) except -1 nogil
    cdef void put(self, Py_ssize_t slot, const Row* x) noexcept nogil
    # Valid until the next call of one of the three above.
    cdef Row get(self, Py_ssize_t slot) noexcept nogil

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

    # Copies, as a 2-D array or a CSR array.
    cdef object to_matrix(self, Py_ssize_t n)
    cdef object row_to_matrix(self, const Row* x)
    # Put the rows of a matrix in the first slots; there must be room.
    cdef int fill(self, matrix) except -1
