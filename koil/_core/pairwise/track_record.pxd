cdef enum:
    WINDOW = 128  # the readings kept of each side


# A member's latest readings of rows that it had not yet learned, and what they imply.
cdef class TrackRecord:
    cdef double readings[2][WINDOW]  # oldest first
    cdef Py_ssize_t count[2]

    # All these follow from the readings alone.
    cdef Py_ssize_t net_pairs  # in the right order, less those in the wrong one
    cdef double mean[2]
    cdef double mean_square[2]
    cdef double centre, spread
    cdef double merit  # rises steeply with the AUC; always above 0

    cdef void note(self, int side, double reading) noexcept nogil
    cdef Py_ssize_t net_pairs_with(self, int side, double reading) noexcept nogil
    cdef void summarise(self, int side) noexcept nogil
    # A reading on the scale that all members share, from -1 to 1.
    cdef double standardise(self, double reading) noexcept nogil
