cimport cython

# What to do about a lesson: any of these, or 0 to learn it as usual.
cpdef enum Step:
    KEEP = 1  # first copy the model
    DROP = 2  # first let the copy go
    REVERT = 4  # first go back to the copy
    MUTE = 8  # keep the lesson from all but the histories


cdef struct Watch:
    double n_lessons
    double rate  # of positives
    double excess  # of recent positives over what that rate explains
    double bulk  # positives taken back lately
    # While there is a copy: its row and rate, and what has come since.
    double has_copy
    double copy_row
    double copy_rate
    double n_since
    double n_positives
    double n_retracted
    # After going back: the rows that the misled model scored, and the positives that
    # it had learned but that have not been taken back yet.
    double first_misled
    double last_misled
    double n_owed


@cython.final
cdef class FloodWatch:
    cdef Watch watch

    cdef bint passes(self, int y, double weight, double row) noexcept nogil
