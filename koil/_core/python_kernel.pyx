"""Lets the core call a kernel written in Python."""

import numpy as np
from scipy.sparse import issparse

from koil._core.plugin import overrides

from koil._core.kernel cimport CompiledKernel, Stored
from koil._core.row cimport Row
from koil._core.vectors cimport Vectors

# Up to this width sparse rows are handed over dense, so that plain NumPy code works.
MAX_DENSE_FEATURES = 4096


def as_compiled(kernel, Vectors vectors):
    """`kernel`, prepared, in the form that the core calls without the GIL."""
    if isinstance(kernel, CompiledKernel):
        kernel.prepare(vectors.n_features)
        if not overrides(kernel, CompiledKernel, "__call__"):
            return kernel
    return PythonKernel(kernel, vectors)


def for_python(matrix):
    if issparse(matrix) and matrix.shape[1] <= MAX_DENSE_FEATURES:
        return matrix.toarray()
    return matrix


cdef class PythonKernel(CompiledKernel):
    """Hands the function copies, so that nothing it does can harm the model."""

    cdef object function
    cdef Vectors vectors

    def __init__(self, function, Vectors vectors):
        self.function = function
        self.vectors = vectors

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        with gil:
            matrix = (<Vectors> stored._vectors).to_matrix(stored.size)
            return self.call(x, matrix, out)

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        cdef double value = 0.0
        with gil:
            self.call(x, self.vectors.row_to_matrix(x), &value)
        return value

    cdef int call(self, const Row* x, Y, double* out) except -1:
        cdef Py_ssize_t i, n = Y.shape[0]
        answer = self.function(for_python(self.vectors.row_to_matrix(x)), for_python(Y))
        gram = np.asarray(answer.toarray() if issparse(answer) else answer)
        if gram.shape != (1, n) or gram.dtype.kind not in "fiub":
            raise ValueError(
                f"The kernel {self.function!r} must return real numbers of shape "
                f"(len(X), len(Y)) = {(1, n)}, not {gram.dtype} of shape {gram.shape}."
            )
        if not np.isfinite(gram).all():
            raise ValueError(f"The kernel {self.function!r} returned NaN or infinity.")
        cdef const double[:, :] values = gram.astype(np.float64, copy=False)
        for i in range(n):
            out[i] = values[0, i]
        return 0
