"""The second-order step: a Gaussian-process classifier on KOIL's two buffers."""

from functools import reduce

import numpy as np

from koil._core.bayesian.anchored_vectors import AnchoredVectors
from koil._core.bayesian.prior import indefinite_error, overflow_error
from koil._core.bayesian.rebase import Snapshot, rebased, take_snapshot
from koil._core.bayesian.state import check_growth, new_model, read_model
from koil._core.dense_vectors import DenseVectors
from koil._core.sparse_vectors import SparseVectors
from koil._core.state import read_array, read_count

cimport cython
from libc.math cimport isfinite
from libc.stdlib cimport free

from koil._core.bayesian.prior cimport AMPLITUDE, OFFSET, covariance, nugget
from koil._core.bayesian.probit cimport chance_to_update, weighted_step
from koil._core.bayesian.scaler cimport SCRATCH_A_VALUE, allocate_scratch
from koil._core.buffers cimport NEGATIVE, NOBODY, POSITIVE
from koil._core.candidates cimport Candidates
from koil._core.learner cimport ROWS_SCORED_TOGETHER
from koil._core.rows cimport Rows
from koil._core.simd cimport simd


@cython.final
cdef class BayesianLearner(Learner):
    def __init__(
        self, *, n_features, sparse, rng, kernel, policy, budgets, scale, half_life
    ):
        super().__init__(n_features=n_features, sparse=sparse, rng=rng)
        self.accepts_nan, self.budgets = True, list(budgets)
        model = new_model(kernel, budgets, n_features, sparse, scale)
        self.evictor = Evictor(policy, BayesianCandidates(model.buffers, self.random))
        self.adopt(model, self.plan(half_life, 0, 0))
        self.lot = self.random.uniform()

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        if not self.schedule.is_rebase_due(self.buffers):
            return self.learn_row(x, side, weight, score)
        if score != NULL:
            self.score_alone(x, score)
        with gil:
            return self.rebase_and_learn(x, side, weight)

    cdef int learn_row(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef double y = 2.0 * side - 1.0, mean, chance
        cdef Row scaled

        if self.buffers.needs_to_grow():
            with gil:
                self.grow()
        self.scaler.meet(x, &scaled)
        self.buffers.set_newcomer(&scaled, side)
        self.expand(&self.buffers.newcomer_similarities[0], &mean)
        if score != NULL:
            score[0] = mean

        chance = chance_to_update(
            y * mean, min(self.buffers.n_seen[NEGATIVE], self.buffers.n_seen[POSITIVE])
        )
        if self.lot < chance:
            self.update(x, y, mean, weight / chance)
        self.scaler.note_row(x, side)
        if self.schedule.is_sample_due(self.buffers):
            self.scaler.note_sample(x)
        self.buffers.count_newcomer()
        if self.schedule.is_forgetting_due(self.buffers):
            self.posterior.forget(self.schedule.posterior_retention)
            self.add_up_weights()
        self.lot = self.random.uniform()
        return 0

    cdef int update(
        self, const Row* x, double y, double mean, double weight
    ) except -1 nogil:
        """Learn the label. All that can fail comes before the first change."""
        cdef Py_ssize_t leaver, newcomer = self.buffers.size
        cdef double explained

        self.raw.reserve(x)
        self.buffers.prepare_newcomer()
        self.measure_newcomer()
        self.posterior.step = weighted_step(y, mean, self.posterior.variance, weight)
        self.buffers.weights[newcomer] = self.posterior.step.q
        leaver = self.evictor.choose_leaver()

        if leaver == newcomer:
            explained = self.posterior.variance - self.posterior.novelty
            self.posterior.project(weighted_step(y, mean, explained, weight))
        else:
            self.posterior.extend()
            if leaver != NOBODY:
                self.posterior.remove(leaver)
            self.raw.put(self.buffers.store_newcomer(leaver), x)
        self.add_up_weights()
        self.scaler.note_fit(mean, weighted_step(y, mean, 0.0, weight))
        return 0

    cdef int measure_newcomer(self) except -1 nogil:
        """Find its variance, and how much of that the stored vectors cannot express."""
        cdef const double* similarities = &self.buffers.newcomer_similarities[0]
        cdef double* u = &self.posterior.u[0]
        cdef double own = similarities[self.buffers.size]
        cdef Py_ssize_t i
        for i in range(self.buffers.size):
            u[i] = covariance(similarities[i])
        self.posterior.meet(covariance(own) + nugget(own))
        if not isfinite(self.posterior.variance + self.posterior.novelty):
            with gil:
                raise overflow_error(self.buffers.kernel)
        # A true covariance leaves at least the nugget, give or take rounding.
        if self.posterior.novelty < 0.5 * nugget(own):
            with gil:
                raise indefinite_error(self.buffers.kernel)
        return 0

    cdef int expand(self, const double* similarities, double* score) except -1 nogil:
        cdef const double* weights = &self.buffers.weights[0]
        cdef double total = simd.dot(weights, similarities, self.buffers.size)
        score[0] = <double> AMPLITUDE * total + <double> OFFSET * self.total_weight
        if not isfinite(score[0]):
            with gil:
                raise overflow_error(self.buffers.kernel)
        return 0

    cdef void add_up_weights(self) noexcept nogil:
        self.total_weight = simd.sum(&self.buffers.weights[0], self.buffers.size)

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        return self.score_block(x, 1, scratch, score)

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Row scaled[ROWS_SCORED_TOGETHER]
        cdef Py_ssize_t i, longest = 0
        for i in range(n):
            longest = max(longest, rows[i].size)
        cdef double* room = allocate_scratch(n * longest)
        try:
            for i in range(n):
                scaled[i] = self.scaler.transform(
                    &rows[i], room + i * longest * SCRATCH_A_VALUE
                )
            self.buffers.compare_block(scaled, n, scratch)
        finally:
            free(room)
        for i in range(n):
            self.expand(scratch + i * self.buffers.size, &scores[i])
        return 0

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return self.buffers.size + 1

    cdef double work(self, const Row* x) noexcept nogil:
        return (self.buffers.size + 16) * (x.size + 32.0 + 0.5 * self.buffers.size)

    cdef int rebase_and_learn(self, const Row* x, int side, double weight) except -1:
        parts = self.scaler, self.buffers, self.raw, self.posterior, self.schedule
        self.rebase(self.snapshot())
        try:
            return self.learn_row(x, side, weight, NULL)
        except BaseException:
            self.install(parts)
            raise

    def merge(self, parts):
        """Become the sum of learners of this kernel and scale, within this budget."""
        snapshots = [(<BayesianLearner?> part).snapshot() for part in parts]
        self.rebase(reduce(Snapshot.joined, snapshots))
        self.n_rows = sum([part.n_rows for part in parts])

    cdef object snapshot(self):
        raw = self.raw.to_matrix(self.buffers.size)
        return take_snapshot(self.scaler, self.buffers, raw, self.posterior.matrix_S())

    cdef int rebase(self, snapshot) except -1:
        negatives, positives = snapshot.n_seen.tolist()
        cdef Schedule schedule = self.plan(
            self.schedule.half_life, negatives + positives, min(negatives, positives)
        )
        kernel, retention = self.buffers.kernel, schedule.statistics_retention
        return self.adopt(rebased(snapshot, kernel, self.budgets, retention), schedule)

    cdef Schedule plan(self, half_life, last_rebase, rare_at_rebase):
        return Schedule(
            half_life=half_life,
            budget=sum([budget or 0 for budget in self.budgets]),
            last_rebase=last_rebase,
            rare_at_rebase=rare_at_rebase,
        )

    cdef int adopt(self, model, Schedule schedule) except -1:
        cdef Buffers buffers = model.buffers
        cdef Vectors raw = (SparseVectors if self.sparse else DenseVectors)(
            self.n_features
        )
        fill(raw, model.raw, buffers.capacity)
        if model.anchor is not None:
            scaled = buffers.vectors.to_matrix(buffers.size)
            anchored = AnchoredVectors(model.anchor)
            buffers.vectors = fill(anchored, scaled, buffers.capacity)
        np.asarray(buffers.weights)[:buffers.size] = model.a
        posterior = Posterior(buffers.weights, model.S, model.Q)
        return self.install((model.scaler, buffers, raw, posterior, schedule))

    cdef int install(self, tuple parts) except -1:
        cdef BayesianCandidates candidates = self.evictor.candidates
        self.scaler, self.buffers, self.raw, self.posterior, self.schedule = parts
        candidates.buffers, candidates.posterior = self.buffers, self.posterior
        self.add_up_weights()
        return 0

    cdef int grow(self) except -1:
        cdef Py_ssize_t capacity = self.buffers.next_capacity(self.buffers.size + 1)
        check_growth(self.buffers.size, self.budgets)
        S, Q = self.posterior.matrix_S(), self.posterior.matrix_Q()
        self.raw.grow(capacity)
        self.buffers.grow(capacity)
        posterior = Posterior(self.buffers.weights, S, Q)
        return self.install(
            (self.scaler, self.buffers, self.raw, posterior, self.schedule)
        )

    def support(self):
        """The raw vectors and weights, negatives first, and each side's count."""
        sides = [self.buffers.slots(side) for side in (NEGATIVE, POSITIVE)]
        slots = np.concatenate(sides)
        weights = <double> AMPLITUDE * np.asarray(self.buffers.weights)[slots]
        vectors = self.raw.to_matrix(self.buffers.size)[slots]
        return vectors, weights, [len(side) for side in sides]

    def similar(self, matrix):
        """Each stored vector's arrival, side and similarity to the one row given."""
        cdef Rows rows = Rows(self.scaler.scaled(matrix), self.sparse)
        cdef Row x = rows.get(0)
        cdef Py_ssize_t n = self.buffers.size
        cdef double[::1] similarities = np.empty(n + 1)
        self.buffers.compare(&x, &similarities[0])
        sides = np.zeros(n, np.uint8)
        sides[self.buffers.slots(POSITIVE)] = POSITIVE
        return np.array(self.buffers.arrivals[:n]), sides, np.array(similarities[:n])

    def intercept(self):
        return <double> OFFSET * self.total_weight

    def feature_weights(self):
        return self.scaler.feature_weights()

    def is_blind(self):
        return self.buffers.is_blind()

    def get_state(self):
        statistics = self.scaler.statistics()
        lower = np.tril_indices(self.buffers.size)
        return Learner.get_state(self) | {
            "buffers": self.buffers.get_state(),
            "policies": list(self.evictor.policies),
            "raw": self.raw.to_matrix(self.buffers.size),
            "S": self.posterior.matrix_S()[lower],
            "Q": self.posterior.matrix_Q()[lower],
            "statistics": statistics and statistics.to_state(),
            "anchor": getattr(self.buffers.vectors, "anchor", None),
            "last_rebase": self.schedule.last_rebase,
            "rare_at_rebase": self.schedule.rare_at_rebase,
            "lot": self.lot,
        }

    def set_state(self, state):
        Learner.set_state(self, state)
        self.buffers.set_state(state["buffers"])
        self.evictor.set_policies(state["policies"])
        marks = [read_count(state, key) for key in ("last_rebase", "rare_at_rebase")]
        self.lot = read_array(state, "lot", ())
        if not self.buffers.clock() >= marks[0] >= marks[1]:
            raise ValueError("The saved 'last_rebase' does not fit the rows seen.")
        if not 0.0 <= self.lot < 1.0:
            raise ValueError(f"The saved 'lot' is {self.lot}, outside [0, 1).")
        schedule = self.plan(self.schedule.half_life, marks[0], marks[1])
        self.adopt(read_model(state, self.scaler, self.buffers), schedule)


cdef Vectors fill(Vectors vectors, rows, Py_ssize_t capacity):
    vectors.grow(capacity)
    vectors.fill(rows)
    return vectors


@cython.final
cdef class BayesianCandidates(Candidates):
    cdef Posterior posterior

    cdef const double* removal_costs(self) except NULL nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.costs_out[i] = self.posterior.cost_with_newcomer(self.slots[i])
        return &self.costs_out[0]
