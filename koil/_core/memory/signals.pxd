cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from koil._core.memory.directory cimport Directory
from koil._core.memory.lanes cimport N_LANES

cpdef enum:
    N_SIGNALS = 6  # of a track: as many floats in a record, and bytes in a trace's cell


cpdef enum Kind:
    COUNTS  # events, at each scale of time
    RATES  # at three scales, the odds of a positive, and then the positives
    SUMS  # of an amount, at each scale
    DISTINCT  # values of another column, at each scale
    COURSE  # of a number; see `Course`


cpdef enum Course:
    FROM_LAST  # the value against the last one, as a share of both
    FROM_USUAL  # the same against the medium mean
    JUMP  # the value less the medium mean, in units of the entity's noise
    DRIFT  # the fast mean less the medium, in the same
    CREEP  # the fast mean less the slow
    LEVEL  # the mean of the number's rank


# A column whose values are watched. Its first tracks are COUNTS and RATES.
cdef struct Subject:
    uint64_t salt
    int32_t cell
    int32_t first_track
    int32_t n_tracks
    int32_t is_own  # or else it reads what its value did in another column


cdef struct Track:
    int32_t kind
    int32_t cell  # the one that it fills
    int32_t source  # the cell of the other column
    int32_t rank  # and of its rank
    double unit  # of SUMS


# A record is this, and then `N_SIGNALS` floats for each of its subject's tracks.
cdef struct Header:
    double seen  # the time to which the tracks have been faded
    double labelled  # the row to which RATES has
    float count
    int32_t subject


cdef struct Sighting:
    uint16_t subject  # short hashes of an entity and of a value that it had
    uint16_t value
    uint32_t tick


@cython.final
cdef class Signals:
    cdef readonly Directory directory
    cdef const Subject[::1] subjects
    cdef const Track[::1] tracks
    cdef float[:, ::1] table
    cdef Sighting[::1] sketch
    cdef float[::1] noises
    cdef Py_ssize_t row_cell, time_cell
    cdef double beat, last_labelled, n_labels, n_positives
    cdef bint is_wide
    cdef float fading[N_LANES]
    # What `describe` has worked out, which `observe` keeps.
    cdef float[:, ::1] drafts
    cdef uint64_t[::1] keys
    cdef Sighting[::1] sightings
    cdef int64_t[::1] slots
    cdef float[::1] steps, values
    cdef const float[:, ::1] coding
    cdef int32_t[::1] codes

    cdef void describe(self, double* trace) noexcept nogil
    cdef void foresee(self, const double* trace, bint is_next) noexcept nogil
    cdef void draft(
        self, Py_ssize_t i, const double* trace, uint32_t tick
    ) noexcept nogil
    cdef void read_rates(self, const Header* header, float* out) noexcept nogil
    cdef void observe(self, const double* trace) noexcept nogil
    cdef void note(self, const double* trace, int y, bint undo) noexcept nogil


cdef inline uint64_t codes_in(double cell) noexcept nogil:
    """A cell's signals, a byte each: from 1 to 255, or 0 for one that is not known."""
    return <int64_t> cell & 0xFFFFFFFFFFFFLL if 0.0 <= cell < 1e16 else 0
