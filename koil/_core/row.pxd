from libc.stdint cimport int32_t


# One row of features, borrowed for the length of a call.
cdef struct Row:
    Py_ssize_t size  # of `values`: every feature if dense, the non-zeros if sparse
    const double* values
    const int32_t* indices  # NULL if dense; else the feature of each value, ascending
