"""Compiled plug-ins that break the contract, and ones that use its rarer parts."""

from koil.kernels import Kernel
from koil.policies import Policy

from libc.math cimport NAN

from koil.kernels cimport CompiledKernel, Stored, dot_products, stored_row
from koil.policies cimport CompiledPolicy, Row, View, ages, similarities, vector


cdef class _Answers(CompiledPolicy):
    cdef Py_ssize_t leaver_answer, heir_answer

    def prepare(self):
        self.leaver_answer, self.heir_answer = self.leaves, self.inherits

    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        return self.leaver_answer

    cdef Py_ssize_t choose_heir(
        self, const View* view, Py_ssize_t leaver
    ) except? -1 nogil:
        return self.heir_answer


class Answers(_Answers, Policy):
    def __init__(self, leaves=0, inherits=1):
        self.leaves = leaves
        self.inherits = inherits


cdef class AsksTooFar(CompiledPolicy):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        return <Py_ssize_t> similarities(view, view.size + 1)[0]


cdef class OldestUnlessNewcomerIsNegative(CompiledPolicy):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        cdef Row newcomer
        vector(view, view.size, &newcomer)
        return view.size if newcomer.values[0] < 0 else ages(view)[view.size]


cdef class NotANumber(CompiledKernel):
    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        dot_products(stored, x, out)
        if stored.size > 1:
            out[1] = NAN
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return 1000.0


cdef inline double last(Row row) noexcept nogil:
    return row.values[row.size - 1]


cdef class _LastFeature(CompiledKernel):
    """Right for dense rows only."""

    cdef int row(self, const Stored* stored, const Row* x, double* out) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(stored.size):
            out[i] = last(stored_row(stored, i)) * last(x[0])
        return 0

    cdef double diagonal(self, const Row* x) except? -1 nogil:
        return last(x[0]) * last(x[0])


class LastFeature(_LastFeature, Kernel):
    pass
