# A compiled plug-in imports this class by name. If the layout of CompiledKernel,
# CompiledPolicy or their structs ever changes, the number goes up, and a stale plug-in
# fails at import instead of calling the wrong method.
cdef class PluginInterface1:
    pass
