"""First in, first out."""

from koil.policies import Policy, register_policy

from koil.policies cimport NO_HEIR, CompiledPolicy, View


cdef class _FIFOPlusPlus(CompiledPolicy):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        return 0


cdef class _FIFO(_FIFOPlusPlus):
    cdef Py_ssize_t choose_heir(
        self, const View* view, Py_ssize_t leaver
    ) except? -1 nogil:
        return NO_HEIR


@register_policy("fifo")
class FIFO(_FIFO, Policy):
    """The oldest vector leaves, and its weight is lost."""


@register_policy("fifo++")
class FIFOPlusPlus(_FIFOPlusPlus, Policy):
    """The oldest vector leaves, and the most similar one inherits its weight."""
