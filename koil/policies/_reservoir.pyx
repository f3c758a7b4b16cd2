"""Reservoir sampling."""

from koil.policies import Policy, register_policy

from koil.policies cimport NO_HEIR, CompiledPolicy, View, uniform


cdef class _RSPlusPlus(CompiledPolicy):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        # One draw decides both whether the newcomer enters and whom it replaces.
        return min(<Py_ssize_t> (uniform(view) * view.n_seen), view.size)


cdef class _RS(_RSPlusPlus):
    cdef Py_ssize_t choose_heir(
        self, const View* view, Py_ssize_t leaver
    ) except? -1 nogil:
        return NO_HEIR


@register_policy("rs")
class RS(_RS, Policy):
    """Reservoir sampling; the leaver's weight is lost.

    With probability budget / (rows seen of its class) the newcomer replaces a vector
    chosen uniformly. Otherwise the newcomer leaves.
    """


@register_policy("rs++")
class RSPlusPlus(_RSPlusPlus, Policy):
    """Reservoir sampling as in `RS`; the most similar vector inherits the weight."""
