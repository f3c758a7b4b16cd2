cimport cython
from libc.stdint cimport int64_t

from koil._events.ledger cimport N_FACTS, N_LANES, Ledger, Status


# A point in a stream, or a length of it.
cdef struct Ticks:
    double rows
    double seconds

# All that a timetable must remember, but for its lanes, delays and early labels.
cdef struct Counters:
    double n_rows
    double now
    double n_observed
    double n_negative_labels
    double n_positive_labels
    double n_presumed
    int64_t n_expired
    int64_t oldest  # no earlier entry waits
    Ticks slowest  # of all labels' delays
    Ticks slow_negative  # lately
    Ticks delivery  # when reports last came
    Ticks gap  # before that
    Ticks usual_gap
    double last_tick  # that the lanes have seen
    int next_lane
    double n_visits
    double coverage
    double n_lessons  # lately
    double n_positive_lessons
    double share
    double slack  # for positives
    double excess  # of positives learned, over their usual share
    int last_label
    int n_changes  # of class, since the last row
    int64_t oldest_held[2]


@cython.final
cdef class DueLesson:
    cdef readonly object trace
    cdef readonly int64_t entry, row
    cdef readonly int y, part
    cdef readonly double weight, score
    cdef readonly bint alert


@cython.final
cdef class Timetable:
    cdef readonly Ledger ledger
    cdef readonly object delays
    cdef readonly Py_ssize_t n_lessons
    cdef public bint has_overflowed  # until the caller has been told
    # A lesson's row has its entry, its label, a factor for its weight that is -1 to
    # take it back, its `Part`, and how many rows came before it.
    cdef int64_t[:, ::1] lessons
    cdef Py_ssize_t first_lesson
    cdef int64_t first_unscored
    cdef bint needs_scores
    cdef readonly dict early
    cdef Counters so_far
    cdef bint is_auto, wait_is_time, lanes_by_time
    cdef double wait
    cdef int64_t limit
    # By lane: its next round, its wait, and when its next event came, once known.
    cdef int64_t rounds[N_LANES]
    cdef double waits[N_LANES]
    cdef double aims[N_LANES]  # the waits that the delays now call for
    cdef double arrivals[N_LANES]
    cdef double sure_wait, longest_wait
    cdef int64_t known_entry  # whose facts are in `known`
    cdef double known[N_FACTS]
    cdef DueLesson due

    cdef bint presumes(self) noexcept
    cpdef int advance(self, double now) except -1
    cpdef int64_t enter(self, id, double digest, double width) except -1
    cdef int take_early(self, int64_t entry, id) except -1
    cpdef int pass_taught(self, int y) except -1
    cdef inline int after_taught(self, int y) except -1
    cdef int64_t add(
        self, id, double weight, int flags, double digest, double width, Status status
    ) except -1
    cdef bint is_idle(self) noexcept
    cdef int pass_row(self) except -1
    cpdef label(self, id, int y, double at)
    cdef take(self, int64_t entry, int y, double at, bint is_timed)
    cdef int restore(self, int64_t entry, Status before, bint was_positive) except -1
    cdef int take_back(self, int64_t entry) except -1
    cdef int count_label(
        self, const double* facts, int y, double at, bint is_timed
    ) except -1
    cdef void count_delivery(self) noexcept
    cdef int follow_delays(self) except -1
    cdef int visit_lanes(self, double n_visits) except -1
    cdef inline double lanes_tick(self) noexcept
    cdef inline int find_next(self, int lane) except -1
    cdef int visit(self, int64_t entry, bint is_sure) except -1
    cdef int presume_overdue(self) except -1
    cdef int presume(self, int64_t entry, bint is_sure=*) except -1
    cdef bint is_passed(self, int64_t entry) except -1
    cdef int64_t oldest_waiting(self) noexcept
    cdef int expire(self) except -1
    cdef bint is_oldest_over(self) except -1
    cdef int let_go(self, int64_t entry) except -1
    cdef inline int64_t n_held(self, int y) noexcept
    cdef void follow_share(self) noexcept
    cdef inline bint has_room_for(self, int y) noexcept
    cdef bint is_too_soon(self, int64_t entry) except -1
    cdef pace(self, int64_t entry, int y, bint was_presumed)
    cdef int leak(self) except -1
    cdef int release(self, double lead) except -1
    cdef int64_t oldest_held(self, int y) noexcept
    cdef void count_lesson(self, int y) noexcept
    cpdef void count_taught(self, double n_rows, double n_positives) noexcept
    cdef const double* facts_of(self, int64_t entry) except NULL
    cdef inline int set_status(self, int64_t entry, int status) except -1
    cdef int teach(
        self, int64_t entry, int y, int part, int status, bint outweighs=*
    ) except -1
    cdef int emit(self, int64_t entry, int y, int factor, int part) except -1
    cpdef DueLesson next_lesson(self)
    cdef int drop_lessons(self, Py_ssize_t n) except -1
