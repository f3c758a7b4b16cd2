from koil._core.buffers cimport Buffers
from koil._core.learner cimport Evictor, Learner
from koil._core.row cimport Row

# What `plan` returns. Only the first may be carried out.
cdef enum:
    LEARNED = 0
    DIVERGED = 1
    KERNEL_OVERFLOWED = 2


cdef struct Violator:
    Py_ssize_t slot
    double change  # of its weight in `buffers`


cdef enum:
    MAX_CHANGES = 8


# Changes of weight that are yet to be added to the values, in one pass.
cdef struct Changes:
    const double* values  # those to add them to
    const double* rows[MAX_CHANGES]
    double factors[MAX_CHANGES]
    Py_ssize_t n


cdef class PairwiseLearner(Learner):
    cdef readonly Buffers buffers
    cdef Evictor evictor
    cdef double C, eta
    cdef Py_ssize_t n_neighbors
    cdef bint squared, eta_falls, decays

    # The decay is lazy: true weights and values of f are `scale` times those kept.
    cdef double scale
    cdef double[::1] values  # f at each slot
    # Both are found when first needed after the values have changed.
    cdef double known_midpoint  # or NaN
    cdef double worst[2]  # by side: the highest of -y f, or infinity

    # Of the step in progress.
    cdef Violator[::1] violators  # the most similar first
    cdef Py_ssize_t n_violators
    cdef double loss  # C times the sum of the violators' (squared) shortfalls
    cdef double[::1] new_values, scratch
    cdef Py_ssize_t[::1] suspects
    cdef Changes changes
    cdef double next_scale
    cdef bint admits  # whether the newcomer is offered a place
    cdef Py_ssize_t leaver, heir

    # `step` in two halves, so that an ensemble can take it in all members or in none.
    # The first leaves the model as it was, and returns divergence instead of raising.
    cdef int plan(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil
    cdef int carry_out(self) except -1 nogil

    # Empty a slot. Its weight, less the step of a row of `weight`, goes to an heir.
    cdef int release(self, Py_ssize_t slot, double weight) except -1 nogil

    cdef int upkeep(self) except -1 nogil
    cdef int choose_anchor(self) except -1 with gil
    cdef int lay_out(self, anchor, reach) except -1
    cdef int grow(self, Py_ssize_t capacity) except -1
    cdef void fold_scale(self) noexcept nogil
    cdef int recompute_values(self) except -1 nogil
    cdef void forget_summaries(self) noexcept nogil
    cdef double midpoint(self) noexcept nogil
    cdef double expand(self, const double* similarities) noexcept nogil
    cdef double to_score(self, double value) noexcept nogil
    cdef double learning_rate(self) noexcept nogil
    cdef void find_violators(self, int side, double value) noexcept nogil
    cdef double share_gradient(self, int side, double value, double size) noexcept nogil
    cdef bint is_starting(self, int side) noexcept nogil
    cdef int admit(self, double value, double weight, double scale) except -1 nogil
    cdef bint plan_values(self, Py_ssize_t leaver, Py_ssize_t heir) except -1 nogil
    cdef int plan_change(self, Py_ssize_t slot, double change) except -1 nogil
    cdef void add_changes(self) noexcept nogil
    cdef void commit(self, Py_ssize_t leaver, Py_ssize_t heir) noexcept nogil
    cdef int fail(self, int outcome) except -1 with gil
