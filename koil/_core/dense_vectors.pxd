from koil._core.vectors cimport Vectors


cdef class DenseVectors(Vectors):
    cdef double[:, ::1] rows
    cdef double[:, :, ::1] tiles  # [slot // TILE, feature, slot % TILE]

    cdef const double* tile(self, Py_ssize_t slot) noexcept nogil
