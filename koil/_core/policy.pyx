"""The base class of policies."""

from koil._core.python_view cimport BufferView
from koil._core.simd cimport simd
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
        cdef Py_ssize_t older, newer = leaver + 1
        if leaver == view.size:
            return simd.first_largest(likeness, leaver)
        newer += simd.first_largest(likeness + newer, view.size - leaver)
        if leaver == 0:
            return newer
        older = simd.first_largest(likeness, leaver)
        return newer if likeness[newer] > likeness[older] else older

    def prepare(self):
        """Check the parameters. Called whenever a model takes its own copy."""

    def evict(self, BufferView view not None):
        """Return who leaves: 0 to `view.size - 1`, or `view.size` for the newcomer."""
        return self.choose_leaver(view.get())

    def heir(self, BufferView view not None, Py_ssize_t leaver):
        """Return who inherits the weight of `leaver`, or None to drop it."""
        heir = self.choose_heir(view.get(), leaver)
        return None if heir == NO_HEIR else heir
