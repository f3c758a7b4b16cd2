"""A matrix as the core reads it: row by row, without the GIL."""

import numpy as np
from scipy.sparse import csr_array, issparse

cimport cython


@cython.final
cdef class Rows:
    """The rows of `X`, converted to float64 in the dense or the sparse form."""

    def __init__(self, X, bint sparse):
        if X.ndim != 2:
            raise ValueError(f"Expected a matrix, got {X.ndim} dimensions.")
        self.size, self.n_features = X.shape
        self.sparse = sparse
        if not sparse:
            X = X.toarray() if issparse(X) else X
            self.values = np.ascontiguousarray(X, dtype=np.float64).reshape(-1)
            return
        if self.n_features > np.iinfo(np.int32).max:
            raise ValueError(f"{self.n_features} features are more than 2**31 - 1.")
        X = csr_array(X, dtype=np.float64, copy=True)
        X.check_format()  # the indices address memory, so trust none
        X.sum_duplicates()
        X.eliminate_zeros()
        # The spare element gives rows with no values an address.
        self.values = np.append(X.data, 0.0)
        self.indices = np.append(X.indices, 0).astype(np.int32)
        self.starts = X.indptr.astype(np.int64)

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
