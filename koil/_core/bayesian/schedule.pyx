"""When the learner rebases, samples a row and forgets."""

from koil._core.bayesian.statistics import SAMPLE_SIZE

cimport cython

from koil._core.buffers cimport NEGATIVE, POSITIVE

cdef int64_t FORGETTING_PERIOD = 32
# The longest wait for a rebase, in rows for each stored vector. That keeps its cubic
# cost small beside the rows'; a stream that drifts is worth more of it.
ROWS_A_VECTOR, ROWS_A_VECTOR_IN_DRIFT = 250, 20
# New rows soon outvote a posterior that has lost some certainty. Sums have to fade.
STATISTICS_FADE_FASTER = 8


@cython.final
cdef class Schedule:
    """The plan from one rebase to the next, for buffers of this total budget."""

    def __init__(self, *, half_life, budget, last_rebase=0, rare_at_rebase=0):
        self.half_life, self.budget = half_life, budget
        self.last_rebase, self.rare_at_rebase = last_rebase, rare_at_rebase
        rows_a_vector = ROWS_A_VECTOR if half_life is None else ROWS_A_VECTOR_IN_DRIFT
        longest = rows_a_vector * max(budget, 200)
        self.rebase_period = min(max(3 * last_rebase, 4), longest)
        self.sampling_period = max(self.rebase_period // SAMPLE_SIZE, 1)
        retention = 1.0 if half_life is None else 0.5 ** (1 / half_life)
        self.posterior_retention = retention**FORGETTING_PERIOD
        self.errors_retention = self.posterior_retention**STATISTICS_FADE_FASTER
        self.statistics_retention = retention ** (
            STATISTICS_FADE_FASTER * self.rebase_period
        )

    def after(self, last_rebase, rare_at_rebase):
        """The plan that follows a rebase at these counts."""
        return Schedule(
            half_life=self.half_life,
            budget=self.budget,
            last_rebase=last_rebase,
            rare_at_rebase=rare_at_rebase,
        )

    cdef bint is_rebase_due(self, Buffers buffers) noexcept nogil:
        # Evidence about the columns comes with the rare class, however late that is.
        return (
            buffers.clock() >= self.last_rebase + self.rebase_period
            or min(buffers.n_seen[NEGATIVE], buffers.n_seen[POSITIVE])
            >= 2 * self.rare_at_rebase + 16
        )

    cdef bint is_sample_due(self, Buffers buffers) noexcept nogil:
        return buffers.clock() % self.sampling_period == 0

    cdef bint is_forgetting_due(self, Buffers buffers) noexcept nogil:
        return self.posterior_retention < 1 and buffers.clock() % FORGETTING_PERIOD == 0
