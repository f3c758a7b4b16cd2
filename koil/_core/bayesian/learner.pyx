"""The second-order step: a Gaussian-process classifier on KOIL's two buffers."""

from copy import deepcopy

import numpy as np

from koil._core.bayesian.model import Rebase, new_model, overflow_error
from koil._core.state import read_array, read_sizes

cimport cython
from libc.math cimport isfinite, sqrt
from libc.stdlib cimport free

from koil._core.bayesian.model cimport ScaledModel
from koil._core.bayesian.posterior cimport AMPLITUDE, OFFSET, covariance, nugget
from koil._core.bayesian.symmetric cimport padded
from koil._core.buffers cimport NEGATIVE, NOBODY, POSITIVE, Candidates
from koil._core.learner cimport Evictor, Learner
from koil._core.probit cimport (
    MOST_COPIES,
    Step,
    derivatives,
    undoing_step,
    weighted_step,
)
from koil._core.row cimport Row
from koil._core.scaling.scaler cimport allocate_scratch
from koil._core.vectors cimport Rows

cdef double SURE = 3.5  # a margin that leaves the other label a probability of 0.0002
# Taking a label back multiplies the variance of its row's score by at most this.
cdef double MOST_DOUBT_REGAINED = 3.0
# A bar sinks at each row that it stops, so that at least one in ten gets over it. It
# rises at each offer that is declined, and holds still if one in seven is taken.
cdef double STOPPED = 0.98, DECLINED = 1.2, TAKEN = 0.33, LOWEST_BAR = 1e-8
# Beyond this many vectors without a budget, a row takes longer than anyone would wait.
MAX_UNLIMITED_SIZE = 2048


@cython.final
cdef class Triage:
    """Decides how much work a row gets, so that the quadratic work goes where it pays.

    Any row can move the weights for one dot product. A few, drawn by chance, also
    update their covariance, and fewer are offered a slot.
    """

    cdef double draw  # the next row's; drawn ahead, so that a failed step draws nothing
    # The sum of the probabilities given to the wrong label, in so many rows.
    cdef double errors, n_rows
    # By side: the mean variance of the drawn rows' scores, which stands in for that of
    # the others, and the promise that a row needs to be offered a slot.
    cdef double variances[2]
    cdef double bars[2]

    # A row's chance to be drawn, as a multiple of its error. It falls as the evidence
    # grows, but not so far that under one row in twenty is drawn.
    cdef inline double eagerness(self) noexcept nogil:
        cdef double inverse = 1.0 / (self.errors + 1.0)
        return min(max(1e5 * inverse, 0.05 * self.n_rows) * inverse, 25.0)

    # Let the evidence count for this share of what it did.
    cdef inline void forget(self, double retention) noexcept nogil:
        self.errors *= retention
        self.n_rows *= retention

    # No heavy row goes undrawn, as only the variance keeps its step within bounds.
    cdef inline double chance(self, double error, double weight) noexcept nogil:
        return min(max(self.eagerness() * error, 0.005) * max(weight, 1.0), 1.0)

    # Whether deferred slopes that add up to this have waited long enough.
    cdef inline bint is_overdue(self, double gross_pull) noexcept nogil:
        return gross_pull * self.eagerness() > 8.0

    cdef bint is_promising(self, int side, Step step, double variance) noexcept nogil:
        # The novel part of the variance is what counts, but it is costly to find.
        return (step.q * step.q - step.r) * variance >= self.bars[side]

    cdef void note_drawn(
        self, int side, double variance, bint offered, bint entered
    ) noexcept nogil:
        self.variances[side] += 0.05 * (variance - self.variances[side])
        if entered:
            self.bars[side] *= TAKEN
        elif offered:
            self.bars[side] = max(self.bars[side], LOWEST_BAR) * DECLINED
        else:
            self.bars[side] *= STOPPED

    def get_state(self):
        return {
            "draw": self.draw,
            "errors": self.errors,
            "n_rows": self.n_rows,
            "variances": np.array(self.variances),
            "bars": np.array(self.bars),
        }

    def set_state(self, state):
        self.draw = read_array(state, "draw", ())
        if not 0.0 <= self.draw < 1.0:
            raise ValueError(f"The saved 'draw' is {self.draw}, outside [0, 1).")
        self.errors = read_sizes(state, "errors", ())
        self.n_rows = read_sizes(state, "n_rows", ()) if "n_rows" in state else 0.0
        self.variances = read_sizes(state, "variances", (2,))
        self.bars = read_sizes(state, "bars", (2,))


@cython.final
cdef class BayesianLearner(Learner):
    cdef ScaledModel model
    cdef Triage triage
    cdef Evictor evictor
    cdef list budgets
    cdef bint has_taken_back
    cdef list news  # changes of columns, each with the rows before it

    def __init__(
        self, *, n_features, sparse, rng, kernel, policy, budgets, scale, half_life
    ):
        super().__init__(n_features=n_features, sparse=sparse, rng=rng)
        self.accepts_nan, self.budgets = True, list(budgets)
        self.news = []
        model = new_model(kernel, budgets, n_features, sparse, scale, half_life)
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
        if sure and self.triage.draw >= self.triage.chance(0.0, weight):
            return 0
        cdef Step fit = derivatives(y, mean, 0.0)
        cdef double error = 0.0 if sure else 1.0 - fit.likelihood
        cdef double chance = self.triage.chance(error, weight)
        # A drawn row brings the curvature of those that were not. Their slopes are
        # deferred, unless they are sure; then it brings those too.
        if self.triage.draw < chance:
            self.update(x, side, mean, weight / chance, 1.0 if sure else chance)
            weight /= chance if sure else 1.0
        else:
            self.defer(side, mean, weight)
        self.triage.errors += error
        self.model.scaler.note_fit(mean, fit, min(weight, MOST_COPIES))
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

    cdef int take_back(self, const Row* x, int side, double weight) except -1 nogil:
        """Find the label's Gaussian approximation anew, and divide it out."""
        cdef const double* similarities = &self.model.buffers.newcomer_similarities[0]
        cdef Py_ssize_t slot, n = self.model.buffers.size
        cdef double mean, variance, prior
        cdef Row scaled
        if n == 0:
            return 0
        self.model.scaler.prepare_row(x, &scaled)
        self.model.buffers.set_newcomer(&scaled, side)
        self.model.buffers.prepare_newcomer()
        self.model.measure_explained()
        self.model.measure_novelty()
        self.model.posterior.catch_up()
        self.model.add_up_weights()
        self.model.expand(similarities, &mean)

        variance = self.model.posterior.explained
        prior = covariance(similarities[n]) + nugget(similarities[n])
        prior -= self.model.posterior.novelty
        self.model.posterior.project(
            undoing_step(
                2.0 * side - 1.0,
                mean,
                variance,
                max(min(prior, MOST_DOUBT_REGAINED * variance), variance),
                weight,
            )
        )
        self.model.add_up_weights()
        self.has_taken_back = True
        slot = self.model.buffers.find(self.model.raw, x, side)
        if slot != NOBODY:
            self.model.remove(slot)
        return 0

    cdef int drop_vectors(self, lessons) except -1:
        for slot in np.flatnonzero(np.isin(self.stored()[0], lessons))[::-1]:
            self.model.remove(slot)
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
        cdef ScaledModel old = self.model
        rebase = Rebase(old)
        evidence = self.triage.errors, self.triage.n_rows
        self.install(self.finish(rebase, self.model.buffers.kernel))
        if rebase.changes:
            self.triage.forget(0.0)  # much has to be learned again
        try:
            self.learn_row(x, side, weight, NULL)
        except BaseException:
            self.install(old)
            self.triage.errors, self.triage.n_rows = evidence
            raise
        if rebase.changes:
            self.news.append((rebase.changes, self.n_rows))
            self.has_news = True
        return 0

    def merge(self, parts):
        """Become the sum of learners of this kernel and scale, within this budget."""
        rebase, *others = [Rebase((<BayesianLearner?> part).model) for part in parts]
        for other in others:
            rebase.join(other)
        self.has_taken_back = any([(<BayesianLearner> p).has_taken_back for p in parts])
        self.install(self.finish(rebase, self.model.buffers.kernel))
        self.n_rows = sum([part.n_rows for part in parts])
        self.triage.set_state((<BayesianLearner> parts[0]).triage.get_state())
        self.triage.errors = sum([(<BayesianLearner> p).triage.errors for p in parts])
        self.triage.n_rows = sum([(<BayesianLearner> p).triage.n_rows for p in parts])

    def widened_state(self, places, n_features):
        """`get_state` for wider rows, in which feature j is at `places[j]`."""
        rebase = Rebase(self.model)
        rebase.move_columns(places, n_features)
        kernel = deepcopy(self.model.buffers.kernel)  # it is prepared for the new width
        return self.get_state() | self.finish(rebase, kernel).get_state()

    cdef ScaledModel finish(self, rebase, kernel):
        schedule = self.model.schedule
        return rebase.finish(kernel, self.budgets, schedule, self.has_taken_back)

    cdef void install(self, ScaledModel model) noexcept:
        self.model = (<BayesianCandidates> self.evictor.candidates).model = model
        self.evictor.candidates.buffers = model.buffers

    cdef int grow(self) except -1:
        cdef Py_ssize_t size = self.model.buffers.size
        limited = sum([budget or 0 for budget in self.budgets])
        if None in self.budgets and size >= max(MAX_UNLIMITED_SIZE, 2 * limited):
            raise MemoryError(
                f"The unlimited budget has reached {size:,} vectors, and this "
                "learner's memory and time a row grow with the square of that. Set a "
                "budget."
            )
        return self.model.grow(self.model.buffers.next_capacity(size + 1))

    def support(self):
        """The raw vectors and weights, negatives first, and each side's count."""
        sides = [self.model.buffers.slots(side) for side in (NEGATIVE, POSITIVE)]
        slots = np.concatenate(sides)
        weights = <double> AMPLITUDE * np.asarray(self.model.buffers.weights)[slots]
        return self.model.raw_rows()[slots], weights, [len(side) for side in sides]

    def stored(self):
        """Each stored vector's arrival, and whether it is positive."""
        return self.model.buffers.lessons()

    def similarities(self, matrix):
        """The kernel between each stored vector and the one row given."""
        cdef Rows rows = Rows(self.model.scaler.scaled(matrix), self.sparse)
        cdef Row x = rows.get(0)
        cdef double[::1] similarities = np.empty(self.model.buffers.size + 1)
        self.model.buffers.compare(&x, &similarities[0])
        return np.array(similarities[:self.model.buffers.size])

    def take_news(self):
        news, self.news, self.has_news = self.news, [], False
        return news

    def intercept(self):
        return <double> OFFSET * self.model.total_weight

    def feature_weights(self):
        return self.model.scaler.feature_weights()

    def is_blind(self):
        return self.model.buffers.is_blind()

    def get_state(self):
        policies, triage = list(self.evictor.policies), self.triage.get_state()
        own = {"policies": policies, "triage": triage}
        own["has_taken_back"] = self.has_taken_back
        return Learner.get_state(self) | self.model.get_state() | own

    def set_state(self, state):
        Learner.set_state(self, state)
        self.evictor.set_policies(state["policies"])
        self.triage.set_state(state["triage"])
        self.install(self.model.resumed(state, self.budgets))
        self.has_taken_back = bool(state.get("has_taken_back"))


@cython.final
cdef class BayesianCandidates(Candidates):
    cdef ScaledModel model

    cdef const double* removal_costs(self) except NULL nogil:
        cdef const double* costs = self.model.posterior.costs_with_newcomer()
        cdef Py_ssize_t i
        for i in range(self.n):
            self.costs_out[i] = costs[self.slots[i]]
        return &self.costs_out[0]


@cython.final
cdef class Uncertainty(Learner):
    """Scores each row with the standard deviation of a learner's score for it.

    The caller holds that learner's read lock.
    """

    cdef BayesianLearner learner
    cdef ScaledModel model

    def __init__(self, BayesianLearner learner not None):
        self.learner, self.model = learner, learner.model
        self.n_features, self.sparse = learner.n_features, learner.sparse

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        cdef double* room = allocate_scratch(x.size)
        cdef Row scaled = self.model.scaler.transform(x, room)
        try:
            score[0] = sqrt(self.variance(&scaled, scratch))
        finally:
            free(room)
        return 0

    cdef double variance(self, const Row* scaled, double* u) except -1 nogil:
        cdef Py_ssize_t i, n = self.model.buffers.size
        cdef double own = self.model.buffers.compiled_kernel.diagonal(scaled)
        cdef double variance = covariance(own) + nugget(own)
        self.model.buffers.compare(scaled, u)
        for i in range(n):
            u[i] = covariance(u[i])
        variance -= self.model.posterior.variance_removed(u, u + padded(n))
        if not isfinite(variance):
            with gil:
                raise overflow_error(self.model.buffers.kernel)
        return max(variance, nugget(own))

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return 2 * padded(self.model.buffers.size + 1)

    cdef double work(self, const Row* x) noexcept nogil:
        return self.learner.work(x)
