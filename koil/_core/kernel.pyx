"""The base class of kernels, the routines for compiled ones, and calling any."""

import numpy as np

from koil._core.plugin import overrides
from koil._matrices import dense, is_sparse

from koil._core.simd cimport simd
from koil._core.vectors cimport ComparableVectors, Rows, Vectors, new_comparable

# Up to this width sparse rows are handed over dense, so that plain NumPy code works.
MAX_DENSE_FEATURES = 4096
DISTANCES = "squared", "manhattan"


cdef class CompiledKernel(PluginInterface1):
    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        with gil:
            raise NotImplementedError(
                f"{type(self).__name__} must define __call__(X, Y), or row in Cython."
            )

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} must define diagonal.")

    def prepare(self, n_features):
        """Check the parameters and get ready for rows of `n_features` features."""

    def __call__(self, X, Y):
        """Return k(X[i], Y[j]) as an array of shape (len(X), len(Y))."""
        X, Y = [M if is_sparse(M) else np.asarray(M, dtype=np.float64) for M in (X, Y)]
        if X.ndim != 2 or Y.ndim != 2 or not 0 < X.shape[1] == Y.shape[1]:
            raise ValueError(
                "A kernel takes two matrices with the same features, not shapes "
                f"{X.shape} and {Y.shape}."
            )
        cdef Rows rows = Rows(X, is_sparse(X) or is_sparse(Y))
        cdef Vectors vectors = new_comparable(rows.n_features, rows.sparse, None)
        cdef Stored stored = Stored(Y.shape[0], rows.n_features, <void*> vectors, 0)
        cdef double[:, ::1] gram = np.zeros((rows.size, stored.size))
        cdef Row x
        cdef Py_ssize_t i
        self.prepare(rows.n_features)
        vectors.grow(stored.size)
        vectors.fill(Y)
        with nogil:
            for i in range(rows.size if stored.size else 0):
                x = rows.get(i)
                self.row(&stored, &x, &gram[i, 0])
        return np.asarray(gram)


cdef void squared_distances(
    const Stored* stored, const Row* x, double* out
) noexcept nogil:
    (<ComparableVectors> stored._vectors).squared_distances(
        stored._first, stored.size, x, out
    )


cdef void manhattan_distances(
    const Stored* stored, const Row* x, double* out
) noexcept nogil:
    (<ComparableVectors> stored._vectors).manhattan_distances(
        stored._first, stored.size, x, out
    )


cdef void dot_products(const Stored* stored, const Row* x, double* out) noexcept nogil:
    (<ComparableVectors> stored._vectors).dot_products(
        stored._first, stored.size, x, out
    )


cdef void exponentiate(double* values, Py_ssize_t n, double factor) noexcept nogil:
    simd.exponentiate(values, n, factor)


cdef void mix_powers(double* values, Py_ssize_t n) noexcept nogil:
    simd.mix_powers(values, n)


cdef double squared_norm(const Row* x) noexcept nogil:
    return simd.dot(x.values, x.values, x.size)


cdef Row stored_row(const Stored* stored, Py_ssize_t i) noexcept nogil:
    return (<Vectors> stored._vectors).get(stored._first + i)


# Kernels written in Python


def as_compiled(kernel, Vectors vectors):
    """`kernel`, prepared, in the form that the core calls without the GIL."""
    if isinstance(kernel, CompiledKernel):
        kernel.prepare(vectors.n_features)
        if not overrides(kernel, CompiledKernel, "__call__"):
            return kernel
    return PythonKernel(kernel, vectors)


def for_python(matrix):
    if is_sparse(matrix) and matrix.shape[1] <= MAX_DENSE_FEATURES:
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
        gram = np.asarray(dense(answer))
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


# What learners ask of any kernel


def likeness(kernels, x, matrix, bint sparse):
    """k(x, v) / sqrt(k(x, x) k(v, v)) for each kernel, and each row v of `matrix`.

    `x` is a matrix of one row. The result is 0 where that is not a finite number.
    """
    cdef Rows given = Rows(x, sparse)
    cdef Row row = given.get(0), vector
    cdef Vectors vectors = new_comparable(given.n_features, sparse, None)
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


def distance_of(kernel):
    """The distance that the kernel gives slopes for, or None if it gives none."""
    for cls in type(kernel).__mro__:
        if callable(vars(cls).get("slopes")):
            break
        if "__call__" in vars(cls):
            return None  # any slopes further up are those of another function
    else:
        return None
    distance = getattr(kernel, "distance", "squared")
    if distance not in DISTANCES:
        raise ValueError(
            f"The kernel {kernel!r} has slopes, so its distance must be 'squared' or "
            f"'manhattan', not {distance!r}."
        )
    return distance


def ask_slopes(kernel, distances):
    """The kernel's slopes at a row of distances, checked."""
    slopes = np.asarray(kernel.slopes(distances), dtype=np.float64)
    if slopes.shape != distances.shape or not np.isfinite(slopes).all():
        raise ValueError(
            f"The kernel {kernel!r} must give one finite slope for each distance."
        )
    return slopes
