"""What compiled kernels and policies share: a version, and being copied."""

import copyreg

import numpy as np


cdef class PluginInterface1:
    def __reduce__(self):
        return copyreg.__newobj__, (type(self),), self.__getstate__()

    def __getstate__(self):
        return dict(getattr(self, "__dict__", {}))

    def __setstate__(self, state):
        for name, value in state.items():
            # joblib hands over read-only memory maps.
            copy = np.array(value) if isinstance(value, np.ndarray) else value
            self.__dict__[name] = copy


def __getattr__(name):
    if name.startswith("PluginInterface"):
        raise ImportError(
            f"This plug-in was compiled against koil's {name}, but the installed koil "
            f"has {PluginInterface1.__name__}. Rebuild the plug-in."
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def overrides(plugin, base, name):
    """Whether Python code replaces the method `name` that `base` gives `plugin`."""
    return (
        name in getattr(plugin, "__dict__", ())
        or getattr(type(plugin), name) is not getattr(base, name)
    )
