"""The base class of policies."""

from koil._core.python_view cimport BufferView
from koil._core.view cimport similarities


cdef class CompiledPolicy(PluginInterface1):
    cdef Py_ssize_t choose_leaver(self, const View* view) except? -1 nogil:
        with gil:
            raise NotImplementedError(
                f"{type(self).__name__} must define evict(view), or choose_leaver in "
                "Cython."
            )

    cdef Py_ssize_t choose_heir(
        self, const View* view, Py_ssize_t leaver
    ) except? -1 nogil:
        cdef const double* likeness = similarities(view, leaver)
        cdef Py_ssize_t i, heir = 1 if leaver == 0 else 0
        cdef double most = likeness[heir]
        for i in range(heir + 1, view.size + 1):
            if likeness[i] > most and i != leaver:
                heir, most = i, likeness[i]
        return heir

    def prepare(self):
        """Check the parameters. Called whenever a model takes its own copy."""

    def evict(self, BufferView view not None):
        """Return who leaves: 0 to `view.size - 1`, or `view.size` for the newcomer."""
        return self.choose_leaver(view.get())

    def heir(self, BufferView view not None, Py_ssize_t leaver):
        """Return who inherits the weight of `leaver`, or None to drop it."""
        heir = self.choose_heir(view.get(), leaver)
        return None if heir == NO_HEIR else heir
