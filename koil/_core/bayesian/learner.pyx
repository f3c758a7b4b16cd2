"""The second-order step: a Gaussian-process classifier on KOIL's two buffers."""

import numpy as np
from scipy.sparse import csr_array

from koil._core.arrays import check_memory
from koil._core.bayesian.prior import indefinite_error, overflow_error
from koil._core.bayesian.rebase import rebased, take_snapshot
from koil._core.bayesian.state import read_model
from koil._core.bayesian.statistics import SAMPLE_SIZE, Statistics
from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors
from koil._core.state import read_array, read_count

cimport cython
from libc.math cimport INFINITY, isfinite, pow, sqrt
from libc.stdint cimport int64_t

from koil._core.bayesian.posterior cimport Posterior, Step, padded
from koil._core.bayesian.prior cimport AMPLITUDE, OFFSET, covariance, nugget
from koil._core.bayesian.probit cimport derivatives, normal_cdf, weighted_step
from koil._core.bayesian.scaler cimport Scaler
from koil._core.buffers cimport NEGATIVE, NOBODY, POSITIVE, Buffers
from koil._core.candidates cimport Candidates
from koil._core.evictor cimport Evictor
from koil._core.learner cimport Learner
from koil._core.row cimport Row
from koil._core.simd cimport simd
from koil._core.vectors cimport Vectors

# A row is sure to update the posterior if the wrong label has this much probability.
# An easier row does so by lot, with a weight that makes up for its chance.
cdef double SURPRISING = 0.04
cdef double LEAST_CHANCE = 0.01
# More would leave a variance that rounding could turn negative.
cdef double MAX_WEIGHT = 1e8

cdef int64_t FORGETTING_PERIOD = 32
cdef int64_t N_SAMPLES = SAMPLE_SIZE
# Without a budget, a row would soon take longer than anyone waits.
MAX_UNLIMITED_SIZE = 2048
# A rebase holds about this many square matrices at once.
MATRICES_IN_A_REBASE = 16


@cython.final
cdef class BayesianLearner(Learner):
    cdef readonly Buffers buffers  # the scaled vectors, and their weights a
    cdef readonly Scaler scaler
    cdef Vectors raw  # the same vectors as they came
    cdef Posterior posterior
    cdef Evictor evictor
    cdef list budgets
    cdef double half_life  # in rows; infinite without forgetting
    cdef double total_weight

    cdef int64_t last_rebase, rare_at_rebase  # rows seen then: all, and the rare class
    cdef double lot  # the next row's; drawn ahead, so that a failed step draws nothing
    cdef double[::1] scratch

    def __init__(
        self, *, n_features, sparse, rng, kernel, policy, budgets, scale, half_life
    ):
        super().__init__(n_features=n_features, sparse=sparse, rng=rng)
        self.accepts_nan = True
        self.budgets = list(budgets)
        self.half_life = INFINITY if half_life is None else half_life
        size = sum([budget or 0 for budget in budgets])
        check_memory(8 * MATRICES_IN_A_REBASE * size**2, f"A budget of {size:,} vectors")
        buffers = Buffers(
            kernel=kernel, budgets=budgets, n_features=n_features, sparse=sparse
        )
        self.evictor = Evictor(policy, BayesianCandidates(buffers, self.random))
        no_rows = (csr_array if sparse else np.zeros)((0, n_features))
        statistics = Statistics(sample=no_rows) if scale else None
        scaler = Scaler(statistics, n_features=n_features, sparse=sparse)
        self.adopt(scaler, buffers, no_rows, np.zeros(0), *np.zeros((2, 0, 0)))
        self.scratch = np.empty(self.scaler.scratch_size())
        self.lot = self.random.uniform()

    cdef int learn_row(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef Row scaled = self.scaler.transform(x, &self.scratch[0])
        cdef double y = 2.0 * side - 1.0, mean, chance

        if self.buffers.is_cramped():
            with gil:
                self.grow()
        self.scaler.reserve(x)
        self.buffers.meet(&scaled, side)
        self.expand(&self.buffers.newcomer_similarities[0], &mean)
        if score != NULL:
            score[0] = mean

        chance = chance_to_update(y * mean)
        if self.lot < chance:
            self.update(x, y, mean, min(weight / chance, MAX_WEIGHT))
        self.scaler.note_row(x, side, &self.scratch[0])
        if self.buffers.clock() % self.sampling_period() == 0:
            self.scaler.note_sample(x)
        self.buffers.count_newcomer()
        self.forget()
        self.lot = self.random.uniform()
        return 0

    cdef int update(
        self, const Row* x, double y, double mean, double weight
    ) except -1 nogil:
        """Learn the label. All that can fail comes before the first change."""
        cdef Py_ssize_t leaver, newcomer = self.buffers.size
        cdef double explained
        cdef Step fit = derivatives(y, mean, 0.0)

        self.raw.reserve(x)
        self.buffers.prepare_newcomer()
        self.measure_newcomer()
        self.posterior.step = weighted_step(y, mean, self.posterior.variance, weight)
        self.buffers.weights[newcomer] = self.posterior.step.q
        leaver = self.evictor.choose_leaver()

        if leaver == newcomer:
            explained = max(self.posterior.variance - self.posterior.novelty, 1e-9)
            self.posterior.project(weighted_step(y, mean, explained, weight))
        else:
            self.posterior.extend()
            if leaver != NOBODY:
                self.posterior.remove(leaver)
            self.raw.put(self.buffers.store_newcomer(leaver), x)
        self.add_up_weights()
        self.scaler.note_fit(mean, weight * fit.q, -weight * fit.r)
        return 0

    cdef int measure_newcomer(self) except -1 nogil:
        """Find its variance, and how much of that the stored vectors cannot express."""
        cdef const double* similarities = &self.buffers.newcomer_similarities[0]
        cdef double own = similarities[self.buffers.size], least = nugget(own)
        cdef Py_ssize_t i
        for i in range(self.buffers.size):
            self.posterior.u[i] = covariance(similarities[i])
        self.posterior.meet(covariance(own) + least)
        if not isfinite(self.posterior.variance + self.posterior.novelty):
            with gil:
                raise overflow_error(self.buffers.kernel)
        if self.posterior.novelty < 0.5 * least:
            with gil:
                raise indefinite_error(self.buffers.kernel)
        self.posterior.variance = max(self.posterior.variance, self.posterior.novelty)
        return 0

    cdef inline int expand(
        self, const double* similarities, double* score
    ) except -1 nogil:
        cdef double total = simd.dot(
            &self.buffers.weights[0], similarities, self.buffers.size
        )
        score[0] = <double> AMPLITUDE * total + <double> OFFSET * self.total_weight
        if not isfinite(score[0]):
            with gil:
                raise overflow_error(self.buffers.kernel)
        return 0

    cdef void add_up_weights(self) noexcept nogil:
        cdef double total = 0.0
        cdef Py_ssize_t i
        for i in range(self.buffers.size):
            total += self.buffers.weights[i]
        self.total_weight = total

    cdef inline double retention(self, int64_t n_rows) noexcept nogil:
        return pow(0.5, n_rows / self.half_life)

    cdef inline void forget(self) noexcept nogil:
        if self.half_life < INFINITY and self.buffers.clock() % FORGETTING_PERIOD == 0:
            self.posterior.forget(self.retention(FORGETTING_PERIOD))
            self.add_up_weights()

    cdef inline int64_t rebase_period(self) noexcept nogil:
        """The rows double between rebases, until those cost little beside the rows."""
        cdef int64_t rows_a_vector = 20 if self.half_life < INFINITY else 250
        cdef int64_t longest = rows_a_vector * max(self.buffers.capacity, 200)
        if self.last_rebase < N_SAMPLES:
            return max(3 * self.last_rebase, 4)
        return min(self.last_rebase, longest)

    cdef inline int64_t sampling_period(self) noexcept nogil:
        return max(self.rebase_period() // N_SAMPLES, 1)

    cdef inline int64_t n_rare(self) noexcept nogil:
        return min(self.buffers.n_seen[NEGATIVE], self.buffers.n_seen[POSITIVE])

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        if (
            self.buffers.clock() < self.last_rebase + self.rebase_period()
            and self.n_rare() < 3 * self.rare_at_rebase + 16
        ):
            return self.learn_row(x, side, weight, score)
        if score != NULL:
            self.score_alone(x, score)
        with gil:
            return self.rebase_and_learn(x, side, weight)

    cdef int rebase_and_learn(self, const Row* x, int side, double weight) except -1:
        parts = self.scaler, self.buffers, self.raw, self.posterior
        marks = self.last_rebase, self.rare_at_rebase
        self.rebase(self.snapshot())
        try:
            return self.learn_row(x, side, weight, NULL)
        except BaseException:
            self.install(parts[0], parts[1], parts[2], parts[3])
            self.last_rebase, self.rare_at_rebase = marks
            raise

    cdef object snapshot(self):
        raw, S = self.raw.to_matrix(self.buffers.size), self.posterior.matrices()[0]
        retention = self.retention(self.buffers.clock() - self.last_rebase)
        return take_snapshot(self.scaler, self.buffers, raw, S, retention)

    cdef int rebase(self, snapshot) except -1:
        new = rebased(snapshot, self.buffers.kernel, self.budgets)
        self.adopt(new.scaler, new.buffers, new.raw, new.a, new.S, new.Q)
        self.last_rebase, self.rare_at_rebase = self.buffers.clock(), self.n_rare()
        return 0

    def absorb(self, BayesianLearner other not None):
        """Merge in a learner of the same settings, which has learned other rows."""
        with other:
            theirs, n_rows = other.snapshot(), other.n_rows
        self.start_learning()
        try:
            if n_rows:
                self.rebase(self.snapshot().joined(theirs))
                self.n_rows += n_rows
        finally:
            self.learning = False

    def adopt(self, Scaler scaler, Buffers buffers, rows, a, S, Q):
        cdef Vectors raw = (SparseVectors if self.sparse else DenseVectors)(
            self.n_features
        )
        raw.grow(buffers.capacity)
        raw.fill(rows)
        np.asarray(buffers.weights)[:buffers.size] = a
        self.install(scaler, buffers, raw, Posterior(buffers.weights, S, Q))

    cdef void install(
        self, Scaler scaler, Buffers buffers, Vectors raw, Posterior posterior
    ) noexcept:
        cdef BayesianCandidates candidates = <BayesianCandidates> self.evictor.candidates
        self.scaler, self.raw = scaler, raw
        self.buffers = candidates.buffers = buffers
        self.posterior = candidates.posterior = posterior
        self.add_up_weights()

    cdef int grow(self) except -1:
        cdef Py_ssize_t capacity = self.buffers.next_capacity(self.buffers.size + 1)
        if None in self.budgets and self.buffers.size >= max(
            MAX_UNLIMITED_SIZE, 2 * sum([budget or 0 for budget in self.budgets])
        ):
            raise MemoryError(
                f"The unlimited budget has reached {self.buffers.size:,} vectors, and "
                "this learner's memory and time a row grow with the square of that. "
                "Set a budget."
            )
        S, Q = self.posterior.matrices()
        self.raw.grow(capacity)
        self.buffers.grow(capacity)
        self.install(
            self.scaler, self.buffers, self.raw, Posterior(self.buffers.weights, S, Q)
        )
        return 0

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        cdef Row scaled = self.scaler.transform(x, scratch + self.buffers.size)
        self.buffers.compare(&scaled, scratch)
        return self.expand(scratch, score)

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return self.buffers.size + self.scaler.scratch_size()

    cdef double work(self, const Row* x) noexcept nogil:
        return (self.buffers.size + 16) * (x.size + 32.0 + 0.5 * self.buffers.size)

    def support(self):
        """The raw vectors and weights, negatives first, and each side's count."""
        sides = [self.buffers.slots(side) for side in (NEGATIVE, POSITIVE)]
        slots = np.concatenate(sides)
        weights = <double> AMPLITUDE * np.asarray(self.buffers.weights)[slots]
        vectors = self.raw.to_matrix(self.buffers.size)[slots]
        return vectors, weights, [len(side) for side in sides]

    def intercept(self):
        return <double> OFFSET * self.total_weight

    def is_blind(self):
        return self.buffers.is_blind()

    def get_state(self):
        statistics = self.scaler.statistics()
        S, Q = self.posterior.matrices()
        lower = np.tril_indices(self.buffers.size)
        return Learner.get_state(self) | {
            "buffers": self.buffers.get_state(),
            "policies": list(self.evictor.policies),
            "raw": self.raw.to_matrix(self.buffers.size),
            "S": S[lower],
            "Q": Q[lower],
            "statistics": statistics and statistics.to_state(),
            "last_rebase": self.last_rebase,
            "rare_at_rebase": self.rare_at_rebase,
            "lot": self.lot,
        }

    def set_state(self, state):
        Learner.set_state(self, state)
        self.buffers.set_state(state["buffers"])
        self.evictor.set_policies(state["policies"])
        new = read_model(state, self.scaler, self.buffers)
        self.adopt(new.scaler, new.buffers, new.raw, new.a, new.S, new.Q)
        self.last_rebase = read_count(state, "last_rebase")
        self.rare_at_rebase = read_count(state, "rare_at_rebase")
        self.lot = read_array(state, "lot", ())
        if self.last_rebase > self.buffers.clock() or self.rare_at_rebase > self.n_rare():
            raise ValueError("The saved last rebase lies beyond the rows seen.")
        if not 0.0 <= self.lot < 1.0:
            raise ValueError(f"The saved 'lot' is {self.lot}, outside [0, 1).")


cdef inline double chance_to_update(double margin) noexcept nogil:
    if margin > 4.0:  # spares most rows the cost of the normal distribution
        return LEAST_CHANCE
    return min(max(normal_cdf(-margin) / SURPRISING, LEAST_CHANCE), 1.0)


@cython.final
cdef class BayesianCandidates(Candidates):
    cdef Posterior posterior

    cdef const double* removal_costs(self) except NULL nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.costs_out[i] = self.posterior.cost_with_newcomer(self.slots[i])
        return &self.costs_out[0]


@cython.final
cdef class Uncertainty(Learner):
    """Scores each row with the standard deviation of a learner's score for it.

    The caller holds that learner's read lock.
    """

    cdef BayesianLearner model

    def __init__(self, BayesianLearner model not None):
        self.model, self.n_features, self.sparse = model, model.n_features, model.sparse

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        cdef Py_ssize_t i, room = padded(self.model.buffers.size)
        cdef Row scaled = self.model.scaler.transform(x, scratch + 2 * room)
        cdef double own = self.model.buffers.compiled_kernel.diagonal(&scaled), variance
        self.model.buffers.compare(&scaled, scratch)
        for i in range(self.model.buffers.size):
            scratch[i] = covariance(scratch[i])
        variance = covariance(own) + nugget(own)
        variance += self.model.posterior.variance_change(scratch, scratch + room)
        if not isfinite(variance):
            with gil:
                raise overflow_error(self.model.buffers.kernel)
        score[0] = sqrt(max(variance, nugget(own)))
        return 0

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return 2 * padded(self.model.buffers.size) + self.model.scaler.scratch_size()

    cdef double work(self, const Row* x) noexcept nogil:
        return self.model.work(x)
