# The contract for compiled policies. Plug-ins cimport it from koil.policies.

from koil._core.plugin cimport PluginInterface1
from koil._core.view cimport View

cdef enum:
    NO_HEIR = -2  # -1 means that an exception was raised


cdef class CompiledPolicy(PluginInterface1):
    # Who leaves: 0 .. view.size - 1, or view.size for the newcomer.
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil
    # Who inherits the leaver's weight, or NO_HEIR. By default the most similar.
    cdef Py_ssize_t choose_heir(
        self, const View* view, Py_ssize_t leaver
    ) except? -1 nogil
