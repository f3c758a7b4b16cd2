"""How like one row is to stored ones, on a scale that all kernels share."""

import numpy as np

from koil._core.dense_vectors import DenseVectors
from koil._core.python_kernel import as_compiled
from koil._core.sparse_vectors import SparseVectors

from koil._core.kernel cimport CompiledKernel, Stored
from koil._core.row cimport Row
from koil._core.rows cimport Rows
from koil._core.vectors cimport Vectors


def likeness(kernels, x, matrix, bint sparse):
    """k(x, v) / sqrt(k(x, x) k(v, v)) for each kernel, and each row v of `matrix`.

    `x` is a matrix of one row. The result is 0 where that is not a finite number.
    """
    cdef Rows given = Rows(x, sparse)
    cdef Row row = given.get(0), vector
    cdef Vectors vectors = (SparseVectors if sparse else DenseVectors)(given.n_features)
    cdef Stored stored = Stored(matrix.shape[0], given.n_features, <void*> vectors, 0)
    cdef CompiledKernel kernel
    cdef double[:, ::1] products, norms
    cdef double own
    cdef Py_ssize_t i, slot

    products, norms = np.zeros((2, len(kernels), stored.size))
    vectors.grow(stored.size)
    vectors.fill(matrix)
    for i in range(len(kernels) if stored.size else 0):
        kernel = as_compiled(kernels[i], vectors)
        kernel.row(&stored, &row, &products[i, 0])
        own = kernel.diagonal(&row)
        for slot in range(stored.size):
            vector = vectors.get(slot)
            norms[i, slot] = own * kernel.diagonal(&vector)
    with np.errstate(all="ignore"):
        cosines = np.asarray(products) / np.sqrt(norms)
    return np.where(np.isfinite(cosines), cosines, 0.0)
