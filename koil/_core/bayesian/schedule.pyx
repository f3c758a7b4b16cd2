"""When the learner rebases, samples a row and forgets."""

from koil._core.bayesian.history import BLOCK_ROWS, BLOCKS_TO_CONFIRM
from koil._core.bayesian.statistics import SAMPLE_SIZE
from koil._core.state import read_count

cimport cython

from koil._core.buffers cimport NEGATIVE, POSITIVE

cdef int64_t FORGETTING_PERIOD = 32
# The longest wait for a rebase, in rows for each stored vector. That keeps its cubic
# cost small beside the rows'; a stream that drifts is worth more of it.
ROWS_A_VECTOR, ROWS_A_VECTOR_IN_DRIFT = 250, 20
# New rows soon outvote a posterior that has lost some certainty. Sums have to fade.
STATISTICS_FADE_FASTER = 8
ROWS_TO_NOTICE = BLOCKS_TO_CONFIRM * BLOCK_ROWS
MARKS = "last_rebase", "rare_at_rebase", "last_change"


@cython.final
cdef class Schedule:
    """The plan from one rebase to the next, for buffers of this total budget."""

    def __init__(self, half_life, budget, marks=(0, 0, 0)):
        self.half_life, self.budget = half_life, budget
        last_rebase, _, last_change = marks
        self.last_rebase, self.rare_at_rebase, self.last_change = marks
        rows_a_vector = ROWS_A_VECTOR if half_life is None else ROWS_A_VECTOR_IN_DRIFT
        longest = rows_a_vector * max(budget, 200)
        self.rebase_period = min(max(3 * last_rebase, 4), longest)
        if last_change:  # what is known of the new column is as young as the change
            since = last_rebase - last_change + ROWS_TO_NOTICE
            self.rebase_period = min(self.rebase_period, since)
        self.sampling_period = max(self.rebase_period // SAMPLE_SIZE, 1)
        retention = 1.0 if half_life is None else 0.5 ** (1 / half_life)
        self.posterior_retention = retention**FORGETTING_PERIOD
        self.errors_retention = self.posterior_retention**STATISTICS_FADE_FASTER
        self.statistics_retention = retention ** (
            STATISTICS_FADE_FASTER * self.rebase_period
        )

    def after(self, n_seen, bint changed):
        """The plan that follows a rebase at these counts of rows."""
        now, rare = int(n_seen.sum()), int(n_seen.min())
        last_change = now if changed and now > ROWS_TO_NOTICE else self.last_change
        return Schedule(self.half_life, self.budget, (now, rare, last_change))

    def get_state(self):
        marks = self.last_rebase, self.rare_at_rebase, self.last_change
        return dict(zip(MARKS, marks))

    def resumed(self, state, n_rows):
        """The plan that `get_state` describes, with this one's settings."""
        marks = [read_count(state, key) for key in MARKS]
        if not n_rows >= marks[0] >= max(marks):
            raise ValueError("The saved 'last_rebase' does not fit the rows seen.")
        return Schedule(self.half_life, self.budget, marks)

    cdef bint is_rebase_due(self, Buffers buffers, ColumnScaler scaler) noexcept nogil:
        # Evidence about the columns comes with the rare class, however late that is.
        cdef int64_t n_rare = min(buffers.n_seen[NEGATIVE], buffers.n_seen[POSITIVE])
        return scaler.is_review_due(
            buffers.clock() >= self.last_rebase + self.rebase_period,
            n_rare >= 2 * self.rare_at_rebase + 16,
        )

    cdef bint is_sample_due(self, Buffers buffers) noexcept nogil:
        return buffers.clock() % self.sampling_period == 0

    cdef bint is_forgetting_due(self, Buffers buffers) noexcept nogil:
        return self.posterior_retention < 1 and buffers.clock() % FORGETTING_PERIOD == 0
