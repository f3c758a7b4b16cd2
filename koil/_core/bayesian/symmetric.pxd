# A symmetric matrix that changes by squares v v'. It holds a few of those back and adds
# them in one pass, which costs a third of adding them one by one.
#
# Vectors given to it have `padded(size)` values, with zeros beyond `size`.
cdef class SymmetricMatrix:
    cdef readonly Py_ssize_t size
    cdef double[::1] packed  # as routines_bayesian.h describes; 0 beyond `size`
    # The rest of the matrix is the sum of signed_roots[k] roots[k]'.
    cdef double[:, ::1] roots, signed_roots
    cdef double[::1] signs
    cdef Py_ssize_t n_held

    # To fill a new one, write each row up to the diagonal, and then mirror them.
    cdef double* row(self, Py_ssize_t i) noexcept nogil
    cdef void mirror(self) noexcept nogil
    # A copy that holds nothing back, and has room for so many rows.
    cdef SymmetricMatrix copy(self, Py_ssize_t capacity)

    # These three change nothing, so threads may share them.
    cdef void multiply(self, const double* vector, double* out) noexcept nogil
    cdef void column(self, Py_ssize_t slot, double* out) noexcept nogil
    cdef void diagonal(self, double* out) noexcept nogil

    # self += factor v v'
    cdef void add_square(self, const double* v, double factor) noexcept nogil
    # These two are for matrices that hold nothing back. self += factor other
    cdef void add(self, SymmetricMatrix other, double factor) noexcept nogil
    cdef void scale(self, double factor) noexcept nogil
    # self += share (other - self)
    cdef void move_towards(self, SymmetricMatrix other, double share) noexcept nogil
    # Delete a row and column, and move the last ones into their place.
    cdef void remove(self, Py_ssize_t slot) noexcept nogil
    cdef void add_held(self, double* packed) noexcept nogil


# How many values a vector over `n` slots needs.
cdef Py_ssize_t padded(Py_ssize_t n) noexcept nogil
# Put the zeros after the first `n`.
cdef void pad(double* values, Py_ssize_t n) noexcept nogil
