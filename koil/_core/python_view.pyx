"""The view as a Python policy sees it."""

import numpy as np
from scipy.sparse import issparse

from koil._core.python_kernel import for_python
from koil._matrices import stack

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pythread cimport PyThread_get_thread_ident

from koil._core cimport view as compiled
from koil._core.candidates cimport Candidates

cdef object frombuffer = np.frombuffer
cdef object FLOAT = np.dtype(np.float64), INTEGER = np.dtype(np.int64)


@cython.final
@cython.auto_pickle(False)
cdef class BufferView:
    """A full buffer and its newcomer, valid during one call of a policy.

    Vectors are numbered from the oldest, 0, to the newcomer, `size`. Every array has
    `size + 1` entries, is a read-only copy, and is computed only if asked for.
    """

    @staticmethod
    cdef BufferView open(const View* view):
        cdef BufferView opened = BufferView.__new__(BufferView)
        opened.view, opened.thread = view, PyThread_get_thread_ident()
        return opened

    cdef const View* get(self) except NULL:
        if self.view == NULL or self.thread != PyThread_get_thread_ident():
            raise RuntimeError(
                "A view is valid only during the call, and in the thread, that it was "
                "passed to. Keep the arrays it gave instead."
            )
        return self.view

    cdef object copy(self, const void* values, dtype):
        n_bytes = 8 * (self.view.size + 1)
        return frombuffer(PyBytes_FromStringAndSize(<char*> values, n_bytes), dtype)

    @property
    def size(self):
        """The number of vectors in the buffer, and the index of the newcomer."""
        return self.get().size

    @property
    def n_seen(self):
        """The number of rows of this class so far, the newcomer included."""
        return self.get().n_seen

    @property
    def now(self):
        """Rows of either class before the newcomer; `now - ages` names the vectors."""
        return compiled.now(self.get())

    @property
    def rng(self):
        """The model's own `numpy.random.Generator`, which is saved with it."""
        return (<Candidates> self.get()._candidates).random.generator

    @property
    def vectors(self):
        """The vectors as the kernel sees them, one a row."""
        cdef Candidates candidates = <Candidates> self.get()._candidates
        stored = candidates.buffers.vectors.to_matrix(candidates.buffers.size)
        newcomer = candidates.buffers.vectors.row_to_matrix(candidates.buffers.newcomer)
        parts = [stored[candidates.buffers.slots(candidates.buffers.newcomer_side)]]
        parts.append(newcomer)
        matrix = for_python(stack(parts))
        if not issparse(matrix):
            matrix.flags.writeable = False
        return matrix

    @property
    def weights(self):
        """Each vector's weight, with this row's step applied."""
        return self.copy(compiled.weights(self.get()), FLOAT)

    @property
    def ages(self):
        """Rows of either class since each vector came; 0 for the newcomer."""
        return self.copy(compiled.ages(self.get()), INTEGER)

    def similarities(self, Py_ssize_t i):
        """The kernel between vector `i` and each vector."""
        return self.copy(compiled.similarities(self.get(), i), FLOAT)

    def removal_costs(self):
        """What the learner would lose with each vector, in units of its own."""
        return self.copy(compiled.removal_costs(self.get()), FLOAT)
