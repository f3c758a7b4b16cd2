"""The prior over whole sets of vectors, as a rebase needs it."""

import numpy as np

from koil._core.bayesian.linalg import mirror
from koil._core.slopes import slopes_between

from koil._core.buffers cimport Buffers
from koil._core.row cimport Row


def compute_similarities(Buffers buffers):
    """Compare the stored vectors anew, and keep the result in `buffers`."""
    cdef Py_ssize_t i, n = buffers.size
    cdef double[:, ::1] rows = np.empty((n, n))
    cdef Row vector
    with nogil:
        for i in range(n):
            vector = buffers.vectors.get(i)
            buffers.compare(&vector, &rows[i, 0])
            buffers.diagonal[i] = rows[i, i]
    gram = mirror(np.asarray(rows))
    if not np.isfinite(gram).all():
        raise overflow_error(buffers.kernel)
    if buffers.keeps_gram:
        np.asarray(buffers.gram)[:n, :n] = gram


def prior_covariance(Buffers buffers):
    """The prior covariance of the scores of the stored vectors."""
    cdef Py_ssize_t i, j, n = buffers.size
    cdef double[:, ::1] out = np.empty((n, n))
    cdef const double* row
    for i in range(n):
        row = buffers.similarities(i, &out[i, 0])
        for j in range(n):
            out[i, j] = covariance(row[j])
        out[i, i] += nugget(buffers.diagonal[i])
    return np.asarray(out)


def prior_slopes(Buffers buffers):
    """How fast that covariance falls with the kernel's distance, or None."""
    slopes = slopes_between(buffers.kernel, buffers.vectors, buffers.size)
    return None if slopes is None else AMPLITUDE * slopes


def overflow_error(kernel):
    return ValueError(
        f"The kernel {kernel!r} gave NaN or overflowed on a row. Use scale=True, or a "
        "kernel with smaller values."
    )


def indefinite_error(kernel):
    return ValueError(
        f"The kernel {kernel!r} is not positive definite on these rows, and the "
        "Bayesian learner uses it as a covariance. Choose another kernel, or use "
        "KOILClassifier, which takes any."
    )
