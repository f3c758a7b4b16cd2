"""One stream of random numbers for compiled code and Python plug-ins alike."""

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef class Random:
    """Draws from a `numpy.random.Generator` without the GIL."""

    def __init__(self, generator):
        self.generator = generator
        self.bit_generator = generator.bit_generator  # keeps `bits` alive
        self.bits = <BitGenerator*> PyCapsule_GetPointer(
            self.bit_generator.capsule, "BitGenerator"
        )
