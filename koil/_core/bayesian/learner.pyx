"""The second-order step: a Gaussian-process classifier on KOIL's two buffers."""

from functools import reduce

import numpy as np

from koil._core.bayesian.format_1 import upgrade
from koil._core.bayesian.rebase import Snapshot, rebased, take_snapshot
from koil._core.bayesian.schedule import Schedule
from koil._core.bayesian.state import check_growth, model_state, new_model, read_model

cimport cython

from koil._core.bayesian.posterior cimport Step
from koil._core.bayesian.prior cimport AMPLITUDE, OFFSET
from koil._core.bayesian.probit cimport derivatives, normal_cdf, weighted_step
from koil._core.buffers cimport NEGATIVE, NOBODY, POSITIVE
from koil._core.candidates cimport Candidates
from koil._core.rows cimport Rows

cdef double SURE = 3.5  # a margin that leaves the other label a probability of 0.0002


@cython.final
cdef class BayesianLearner(Learner):
    def __init__(
        self, *, n_features, sparse, rng, kernel, policy, budgets, scale, half_life
    ):
        super().__init__(n_features=n_features, sparse=sparse, rng=rng)
        self.accepts_nan, self.budgets = True, list(budgets)
        self.news = []
        budget = sum([budget or 0 for budget in budgets])
        schedule = Schedule(half_life, budget)
        model = new_model(kernel, budgets, n_features, sparse, scale, schedule)
        self.evictor = Evictor(policy, BayesianCandidates(model.buffers, self.random))
        self.install(model)
        self.triage = Triage()
        self.triage.draw = self.random.uniform()

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        if not self.model.schedule.is_rebase_due(self.model.buffers, self.model.scaler):
            return self.learn_row(x, side, weight, score)
        if score != NULL:
            self.score_alone(x, score)
        with gil:
            return self.rebase_and_learn(x, side, weight)

    cdef int learn_row(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef double mean
        cdef Row scaled

        if self.model.buffers.needs_to_grow():
            with gil:
                self.grow()
        self.model.scaler.prepare_row(x, &scaled)
        self.model.buffers.set_newcomer(&scaled, side)
        self.model.expand(&self.model.buffers.newcomer_similarities[0], &mean)
        if score != NULL:
            score[0] = mean

        self.learn_label(x, side, mean, weight)
        self.triage.n_rows += 1.0
        self.model.scaler.note_row(x, side)
        if self.model.schedule.is_sample_due(self.model.buffers):
            self.model.scaler.note_sample(x)
        self.model.buffers.count_newcomer()
        if self.model.schedule.is_forgetting_due(self.model.buffers):
            self.model.forget()
            self.triage.forget(self.model.schedule.errors_retention)
        self.triage.draw = self.random.uniform()
        return 0

    cdef int learn_label(
        self, const Row* x, int side, double mean, double weight
    ) except -1 nogil:
        cdef double y = 2.0 * side - 1.0
        cdef bint sure = y * mean > SURE
        cdef double error = 0.0 if sure else normal_cdf(-y * mean)
        cdef double chance = self.triage.chance(error, weight)
        # A drawn row brings the curvature of those that were not. Their slopes are
        # deferred, unless they are sure; then it brings those too.
        if self.triage.draw < chance:
            self.update(x, side, mean, weight / chance, 1.0 if sure else chance)
            weight /= chance if sure else 1.0
        elif sure:
            return 0
        else:
            self.defer(side, mean, weight)
        self.triage.errors += error
        self.model.scaler.note_fit(mean, weighted_step(y, mean, 0.0, weight))
        return 0

    cdef void defer(self, int side, double mean, double weight) noexcept nogil:
        cdef const double* similarities = &self.model.buffers.newcomer_similarities[0]
        cdef double y = 2.0 * side - 1.0
        cdef Step step = derivatives(y, mean, self.triage.variances[side])
        self.model.posterior.defer(similarities, weight * step.q)
        if self.triage.is_overdue(self.model.posterior.gross_pull):
            self.model.posterior.catch_up()
            self.model.add_up_weights()

    cdef int update(
        self, const Row* x, int side, double mean, double weight, double share
    ) except -1 nogil:
        """Learn the curvature at this weight, and a `share` of the slope.

        All that can fail comes before the first change.
        """
        cdef Py_ssize_t newcomer = self.model.buffers.size, leaver = newcomer
        cdef double y = 2.0 * side - 1.0, explained, variance
        cdef Step step
        cdef bint offered

        self.model.raw.reserve(x)
        self.model.buffers.prepare_newcomer()
        self.model.measure_explained()
        explained = self.model.posterior.explained
        step = weighted_step(y, mean, explained, weight)
        step.q *= share
        offered = self.triage.is_promising(side, step, explained)
        if offered or not self.model.buffers.is_full(side):
            self.model.measure_novelty()
            variance = explained + self.model.posterior.novelty
            self.model.posterior.step = weighted_step(y, mean, variance, weight)
            self.model.posterior.step.q *= share
            self.model.buffers.weights[newcomer] = self.model.posterior.step.q
            leaver = self.evictor.choose_leaver()

        if leaver == newcomer:
            self.model.posterior.project(step)
        else:
            self.model.posterior.catch_up()
            self.model.posterior.extend()
            if leaver != NOBODY:
                self.model.posterior.remove(leaver)
            self.model.raw.put(self.model.buffers.store_newcomer(leaver), x)
        self.model.add_up_weights()
        self.triage.note_drawn(side, explained, offered, leaver != newcomer)
        return 0

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        return self.model.score_block(x, 1, scratch, score)

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        return self.model.score_block(rows, n, scratch, scores)

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return self.model.buffers.size + 1

    cdef double work(self, const Row* x) noexcept nogil:
        cdef Py_ssize_t n = self.model.buffers.size
        return (n + 16) * (x.size + 32.0 + 0.5 * n)

    cdef int rebase_and_learn(self, const Row* x, int side, double weight) except -1:
        cdef Model old = self.model
        snapshot = take_snapshot(old)
        evidence = self.triage.errors, self.triage.n_rows
        self.rebase(snapshot)
        if snapshot.changes:
            self.triage.forget(0.0)  # much has to be learned again
        try:
            self.learn_row(x, side, weight, NULL)
        except BaseException:
            self.install(old)
            self.triage.errors, self.triage.n_rows = evidence
            raise
        if snapshot.changes:
            self.news.append((snapshot.changes, self.n_rows))
        return 0

    def merge(self, parts):
        """Become the sum of learners of this kernel and scale, within this budget."""
        snapshots = [take_snapshot((<BayesianLearner?> part).model) for part in parts]
        self.rebase(reduce(Snapshot.joined, snapshots))
        self.n_rows = sum([part.n_rows for part in parts])
        self.triage.set_state((<BayesianLearner> parts[0]).triage.get_state())
        self.triage.errors = sum([(<BayesianLearner> p).triage.errors for p in parts])
        self.triage.n_rows = sum([(<BayesianLearner> p).triage.n_rows for p in parts])

    cdef int rebase(self, snapshot) except -1:
        kernel, schedule = self.model.buffers.kernel, self.model.schedule
        self.install(rebased(snapshot, kernel, self.budgets, schedule))
        return 0

    cdef void install(self, Model model) noexcept:
        self.model = (<BayesianCandidates> self.evictor.candidates).model = model
        self.evictor.candidates.buffers = model.buffers

    cdef int grow(self) except -1:
        cdef Py_ssize_t size = self.model.buffers.size
        check_growth(size, self.budgets)
        return self.model.grow(self.model.buffers.next_capacity(size + 1))

    def support(self):
        """The raw vectors and weights, negatives first, and each side's count."""
        sides = [self.model.buffers.slots(side) for side in (NEGATIVE, POSITIVE)]
        slots = np.concatenate(sides)
        weights = <double> AMPLITUDE * np.asarray(self.model.buffers.weights)[slots]
        return self.model.raw_rows()[slots], weights, [len(side) for side in sides]

    def similar(self, matrix):
        """Each stored vector's arrival, side and similarity to the one row given."""
        cdef Rows rows = Rows(self.model.scaler.scaled(matrix), self.sparse)
        cdef Row x = rows.get(0)
        _, positive, arrivals = self.model.buffers.stored()
        cdef double[::1] similarities = np.empty(len(arrivals) + 1)
        self.model.buffers.compare(&x, &similarities[0])
        sides = positive.astype(np.uint8)
        return arrivals, sides, np.array(similarities[:len(arrivals)])

    def intercept(self):
        return <double> OFFSET * self.model.total_weight

    def feature_weights(self):
        return self.model.scaler.feature_weights()

    def is_blind(self):
        return self.model.buffers.is_blind()

    def get_state(self):
        policies, triage = list(self.evictor.policies), self.triage.get_state()
        own = {"policies": policies, "triage": triage}
        return Learner.get_state(self) | model_state(self.model) | own

    def set_state(self, state):
        if "lot" in state:
            state = upgrade(state)
        Learner.set_state(self, state)
        self.evictor.set_policies(state["policies"])
        self.triage.set_state(state["triage"])
        self.install(read_model(state, self.model))


@cython.final
cdef class BayesianCandidates(Candidates):
    cdef Model model

    cdef const double* removal_costs(self) except NULL nogil:
        cdef const double* costs = self.model.posterior.costs_with_newcomer()
        cdef Py_ssize_t i
        for i in range(self.n):
            self.costs_out[i] = costs[self.slots[i]]
        return &self.costs_out[0]
