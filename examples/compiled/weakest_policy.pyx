"""A buffer policy in Cython."""

from koil.policies import Policy, register_policy

from libc.math cimport fabs

from koil.policies cimport CompiledPolicy, View, weights


cdef class _Weakest(CompiledPolicy):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        cdef const double* weight = weights(view)
        cdef Py_ssize_t i, weakest = 0
        for i in range(1, view.size + 1):
            if fabs(weight[i]) < fabs(weight[weakest]):
                weakest = i
        return weakest


@register_policy("weakest")
class Weakest(_Weakest, Policy):
    """The smallest weight leaves, and the most similar vector inherits it."""
