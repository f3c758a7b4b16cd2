# What a compiled policy sees. Plug-ins cimport it from koil.policies.

from libc.stdint cimport int64_t

from koil._core.row cimport Row


# A full buffer: vectors 0 .. size - 1, oldest first, and the newcomer at `size`.
cdef struct View:
    Py_ssize_t size
    int64_t n_seen  # rows of this class so far, the newcomer included
    void* _candidates


# Each returns size + 1 values, valid until it is called again or the policy returns.
cdef const double* weights(const View* view) except NULL nogil
cdef const int64_t* ages(const View* view) except NULL nogil
cdef const double* similarities(const View* view, Py_ssize_t i) except NULL nogil
cdef const double* removal_costs(const View* view) except NULL nogil

# Point `out` at vector i.
cdef int vector(const View* view, Py_ssize_t i, Row* out) except -1 nogil
# Rows of either class before the newcomer. Less a vector's age, it names that vector.
cdef int64_t now(const View* view) noexcept nogil
# The model's next random number, in [0, 1).
cdef double uniform(const View* view) noexcept nogil
