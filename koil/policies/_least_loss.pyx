"""Remove what the learner misses least."""

from koil.policies import Policy, register_policy

from koil.policies cimport CompiledPolicy, View, removal_costs


cdef class _LeastLoss(CompiledPolicy):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        cdef const double* costs = removal_costs(view)
        cdef double least = costs[0]
        cdef Py_ssize_t i, leaver = 0
        for i in range(1, view.size + 1):
            if costs[i] < least:
                leaver, least = i, costs[i]
        return leaver


@register_policy("least-loss")
class LeastLoss(_LeastLoss, Policy):
    """The vector whose removal changes the model least leaves, be it the newcomer.

    The most similar vector inherits its weight.
    """
