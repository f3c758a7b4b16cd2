"""The stored vectors and the posterior over them under one scaling, and a rebase.

A rebase changes the scaling without forgetting; merging two models is the same
operation. It builds a new model, so an error or Ctrl-C on the way leaves the old whole.
"""

import numpy as np

from koil._core.arrays import check_memory, zeros
from koil._core.bayesian.symmetric import read_symmetric, solve_symmetric
from koil._core.kernel import ask_slopes, distance_of
from koil._core.scaling import review
from koil._core.scaling.changes import follow_changes
from koil._core.scaling.statistics import (
    BLOCK_ROWS,
    BLOCKS_TO_CONFIRM,
    SAMPLE_SIZE,
    ColumnStatistics,
    read_raw_rows,
)
from koil._core.state import read_array, read_count
from koil._core.vectors import find_anchor
from koil._matrices import is_sparse, no_rows, stack, widened

cimport cython
from libc.math cimport fabs, isfinite, sqrt
from libc.stdlib cimport free

from koil._core.bayesian.posterior cimport AMPLITUDE, OFFSET, covariance, nugget
from koil._core.bayesian.symmetric cimport SymmetricMatrix, padded
from koil._core.buffers cimport NEGATIVE, POSITIVE
from koil._core.learner cimport ROWS_SCORED_TOGETHER
from koil._core.scaling.scaler cimport SCRATCH_A_VALUE, allocate_scratch
from koil._core.simd cimport simd

cdef enum:
    SCRATCH_ON_STACK = 2048

cdef int64_t FORGETTING_PERIOD = 32
# The longest wait for a rebase, in rows for each stored vector. That keeps its cubic
# cost small beside the rows'; a stream that drifts is worth more of it.
ROWS_A_VECTOR, ROWS_A_VECTOR_IN_DRIFT = 250, 20
# New rows soon outvote a posterior that has lost some certainty. Sums have to fade.
STATISTICS_FADE_FASTER = 8
ROWS_TO_NOTICE = BLOCKS_TO_CONFIRM * BLOCK_ROWS
MARKS = "last_rebase", "rare_at_rebase", "last_change"

MATRICES_IN_A_REBASE = 10
# The share of its certainty that the posterior keeps when a column has changed.
RETENTION_AT_A_CHANGE = 0.98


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


@cython.final
cdef class ScaledModel:
    """`buffers` hold the `raw` rows, scaled, and their weights."""

    def __init__(self, *, scaler, buffers, raw, C, Q, schedule):
        self.scaler, self.buffers, self.schedule = scaler, buffers, schedule
        self.raw = Vectors(scaler.n_features, scaler.sparse)
        self.raw.grow(buffers.capacity)
        self.raw.fill(raw)
        self.posterior = Posterior(self.buffers.weights, C, Q)
        self.add_up_weights()

    cdef void add_up_weights(self) noexcept nogil:
        self.total_weight = simd.sum(&self.buffers.weights[0], self.buffers.size)

    cdef int expand(self, const double* similarities, double* score) except -1 nogil:
        cdef const double* weights = &self.buffers.weights[0]
        cdef double total = simd.dot(weights, similarities, self.buffers.size)
        score[0] = <double> AMPLITUDE * total + <double> OFFSET * self.total_weight
        if not isfinite(score[0]):
            with gil:
                raise overflow_error(self.buffers.kernel)
        return 0

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Row scaled[ROWS_SCORED_TOGETHER]
        cdef double on_stack[SCRATCH_ON_STACK]
        cdef double* room = on_stack
        cdef Py_ssize_t i, longest = 0
        if n <= 0:
            return 0
        for i in range(n):
            longest = max(longest, rows[i].size)
        if n * longest * SCRATCH_A_VALUE > SCRATCH_ON_STACK:
            room = allocate_scratch(n * longest)
        try:
            for i in range(n):
                scaled[i] = self.scaler.transform(
                    &rows[i], room + i * longest * SCRATCH_A_VALUE
                )
            self.buffers.compare_block(scaled, n, scratch)
        finally:
            if room != on_stack:
                free(room)
        for i in range(n):
            self.expand(scratch + i * self.buffers.size, &scores[i])
        return 0

    cdef int measure_explained(self) except -1 nogil:
        cdef const double* similarities = &self.buffers.newcomer_similarities[0]
        cdef double* u = &self.posterior.u[0]
        cdef double own = similarities[self.buffers.size]
        cdef Py_ssize_t i
        for i in range(self.buffers.size):
            u[i] = covariance(similarities[i])
        self.posterior.measure_explained(covariance(own) + nugget(own))
        if not isfinite(self.posterior.explained):
            with gil:
                raise overflow_error(self.buffers.kernel)
        return 0

    cdef int measure_novelty(self) except -1 nogil:
        cdef double own = self.buffers.newcomer_similarities[self.buffers.size]
        self.posterior.measure_novelty(covariance(own) + nugget(own))
        if not isfinite(self.posterior.novelty):
            with gil:
                raise overflow_error(self.buffers.kernel)
        # A true covariance leaves at least the nugget, give or take rounding.
        if self.posterior.novelty < 0.5 * nugget(own):
            with gil:
                raise indefinite_error(self.buffers.kernel)
        return 0

    cdef void forget(self) noexcept nogil:
        cdef Py_ssize_t i, n = self.buffers.size
        cdef double* level = &self.posterior.u[0]
        cdef double retention = self.schedule.posterior_retention
        if n and self.buffers.keeps_gram:
            for i in range(n):
                level[i] = covariance(simd.sum(&self.buffers.gram[i, 0], n) / n)
                level[i] += nugget(self.buffers.diagonal[i]) / n
            self.posterior.forget_but_for_level(retention, level)
        else:
            self.posterior.forget(retention)
        self.add_up_weights()

    cdef int grow(self, Py_ssize_t capacity) except -1:
        # Exact copies, or the bits would depend on whether a resumed model grows again.
        state = {"C": self.posterior.C.get_state(), "Q": self.posterior.Q.get_state()}
        size = self.buffers.size
        C, Q = [read_symmetric(state, key, size, capacity + 1) for key in "CQ"]
        deferred = self.posterior.get_deferred()
        self.raw.grow(capacity)
        self.buffers.grow(capacity)
        self.posterior = Posterior(self.buffers.weights, C, Q)
        self.posterior.set_deferred(deferred)
        return 0

    cdef void remove(self, Py_ssize_t slot) noexcept nogil:
        cdef Row moved = self.raw.get(self.buffers.size - 1)
        self.posterior.catch_up()
        self.posterior.remove(slot)
        self.buffers.remove(slot)
        self.raw.put(slot, &moved)
        self.add_up_weights()

    def raw_rows(self):
        return self.raw.to_matrix(self.buffers.size)

    def rows_seen(self):
        return np.array(self.buffers.n_seen, dtype=np.int64)

    def get_state(self):
        statistics = self.scaler.statistics()
        return {
            "buffers": self.buffers.get_state(),
            "raw": self.raw_rows(),
            "C": self.posterior.C.get_state(),
            "Q": self.posterior.Q.get_state(),
            "deferred": self.posterior.get_deferred(),
            "statistics": statistics and statistics.to_state(),
            "anchor": getattr(self.buffers.vectors, "anchor", None),
        } | self.schedule.get_state()

    def resumed(self, state, budgets):
        """The model that `get_state` describes, with this one's settings."""
        n_features, sparse = self.scaler.n_features, self.scaler.sparse
        anchor = statistics = None
        if state.get("anchor") is not None and not sparse:
            anchor = read_array(state, "anchor", (n_features,))
        cdef Buffers buffers = Buffers(
            kernel=self.buffers.kernel,
            budgets=budgets,
            n_features=n_features,
            sparse=sparse,
            anchor=anchor,
        )
        buffers.set_state(state["buffers"])
        n = buffers.size
        if self.scaler.enabled != (state["statistics"] is not None):
            raise ValueError("The saved 'statistics' do not match 'scale'.")
        if self.scaler.enabled:
            statistics = ColumnStatistics.from_state(state["statistics"], n_features)
        cdef SymmetricMatrix Q = read_symmetric(state, "Q", n, buffers.capacity + 1)
        cdef double[::1] diagonal = np.ones(n + 1)
        Q.diagonal(&diagonal[0])
        if diagonal.base.min() <= 0:
            raise ValueError("The saved 'Q' is not the inverse of a covariance.")
        model = ScaledModel(
            scaler=ColumnScaler(statistics, n_features=n_features, sparse=sparse),
            buffers=buffers,
            raw=read_raw_rows(state, "raw", (n, n_features)),
            C=read_symmetric(state, "C", n, buffers.capacity + 1),
            Q=Q,
            schedule=self.schedule.resumed(state, buffers.clock()),
        )
        model.posterior.set_deferred(state["deferred"])
        return model


def new_model(kernel, budgets, n_features, sparse, scale, half_life):
    size = sum([budget or 0 for budget in budgets])
    check_memory(8 * MATRICES_IN_A_REBASE * size**2, f"A budget of {size:,} vectors")
    nothing = no_rows(n_features, sparse)
    statistics = ColumnStatistics(sample=nothing) if scale else None
    buffers = Buffers(
        kernel=kernel, budgets=budgets, n_features=n_features, sparse=sparse
    )
    return ScaledModel(
        scaler=ColumnScaler(statistics, n_features=n_features, sparse=sparse),
        buffers=buffers,
        raw=nothing,
        C=SymmetricMatrix(0, buffers.capacity + 1),
        Q=SymmetricMatrix(0, buffers.capacity + 1),
        schedule=Schedule(half_life, size),
    )


@cython.final
cdef class Rebase:
    """A copy of a model, with the lessons of its fresh rows drawn, on its way to a new.

    `a` and S = C - Q are the posterior over the raw rows, by slot, and were learned
    under the covariance `prior`. The raw rows have followed any `changes` of columns.
    """

    cdef object raw, positive, arrivals, n_seen, a, statistics
    cdef SymmetricMatrix S, prior
    cdef bint has_new_columns
    cdef readonly list changes

    def __init__(self, ScaledModel model not None):
        self.raw, self.n_seen, self.changes = model.raw_rows(), model.rows_seen(), []
        self.arrivals, self.positive = model.buffers.lessons()
        self.a, self.S = model.posterior.caught_up_weights(), model.posterior.C.copy(0)
        self.S.add(model.posterior.Q.copy(0), -1.0)
        self.prior = prior_covariance(model.buffers)
        statistics = self.statistics = model.scaler.statistics(with_zeros=True)
        if statistics is None or not statistics.n_fresh.any():
            return
        if statistics.history is not None and statistics.history.is_confirmed():
            ages = self.n_seen.sum() - self.arrivals
            self.raw, self.changes = follow_changes(statistics, self.raw, ages)
        if self.changes:
            self.forget(RETENTION_AT_A_CHANGE)
        else:
            self.tune_gains(model.buffers)
            review.tune_sharpness(statistics)
        review.settle(statistics)

    cdef int forget(self, double retention) except -1:
        self.a = self.a * sqrt(retention)
        self.S.scale(retention)
        return 0

    def join(self, Rebase other not None):
        """Put another model beside this, as if their priors were independent."""
        self.raw = stack([self.raw, other.raw])
        self.positive = np.append(self.positive, other.positive)
        self.arrivals = np.append(self.arrivals, other.arrivals + self.n_seen.sum())
        self.n_seen, self.a = self.n_seen + other.n_seen, np.append(self.a, other.a)
        self.S, self.prior = self.S.beside(other.S), self.prior.beside(other.prior)
        self.statistics = self.statistics and self.statistics.pooled(other.statistics)
        self.changes = []

    def move_columns(self, places, n_features):
        """Put feature j at `places[j]` of wider rows; the others were missing."""
        self.raw = widened(self.raw, places, n_features, np.nan)
        self.has_new_columns = True
        if self.statistics is not None:
            self.statistics.move_columns(places, n_features)

    cdef int tune_gains(self, Buffers buffers) except -1:
        """Find how the marginal likelihood changes with each busy column's weight."""
        cdef Py_ssize_t i, j, n = buffers.size
        distance = distance_of(buffers.kernel)
        if distance is None or n == 0 or not (
            self.statistics.n_settled + self.statistics.n_fresh
        ).all():
            return 0
        cdef bint manhattan = distance == "manhattan"
        cdef const double[:] slopes = slopes_between(buffers, manhattan)
        cdef const double[::1] a = self.a
        # The slopes times a a' + S, which is the fit and the doubt, and times S alone.
        cdef SymmetricMatrix both = SymmetricMatrix(n, 0), doubt = SymmetricMatrix(n, 0)
        cdef double slope
        cdef double* row
        cdef double* doubts
        cdef const double* S
        for i in range(n):
            row, doubts, S = both.row(i), doubt.row(i), self.S.row(i)
            for j in range(i + 1):
                slope = AMPLITUDE * slopes[i * (i + 1) // 2 + j]
                doubts[j] = slope * S[j]
                row[j] = doubts[j] + slope * a[i] * a[j]
        both.mirror()
        doubt.mirror()

        scaled = buffers.vectors.to_matrix(n)
        lines, columns = review.busy_columns(self.statistics, self.raw, scaled)
        falls, _ = along_columns(both, columns, manhattan)
        doubt_falls, doubt_sizes = along_columns(doubt, columns, manhattan)
        review.tune_gains(self.statistics, lines, -falls, doubt_sizes - doubt_falls)
        return 0

    def finish(self, kernel, budgets, Schedule schedule not None, bint is_doubtful):
        """The model that the same evidence gives under a new scaling, within budget.

        `is_doubtful` says that lessons were taken back, and with them perhaps more
        certainty than they gave.
        """
        statistics, (n, n_features) = self.statistics, self.raw.shape
        is_scaled = statistics is not None and n > 0
        restarted = is_scaled and review.review(statistics, self.raw, self.positive)
        is_young = restarted or bool(self.changes) or self.has_new_columns
        schedule = schedule.after(self.n_seen, is_young)
        if is_scaled:
            statistics.forget(schedule.statistics_retention)
        sparse = is_sparse(self.raw)
        scaler = ColumnScaler(statistics, n_features=n_features, sparse=sparse)
        if is_scaled:  # kernels set their default width for columns of unit variance
            scaler.stretch_to(statistics.sharpness * n_features, self.raw)
        vectors = scaler.scaled(self.raw)
        anchor = find_anchor(vectors) if is_scaled and not sparse else None

        counts = np.bincount(self.positive, minlength=2).tolist()
        room = [budget and max(budget, k) for budget, k in zip(budgets, counts)]
        cdef Buffers buffers = self.new_buffers(kernel, room, vectors, anchor)
        cdef SymmetricMatrix prior = prior_covariance(buffers), C, Q
        if not prior.is_finite():
            raise overflow_error(kernel)
        Q = prior.inverse(buffers.capacity + 1)
        if Q is None:
            raise indefinite_error(kernel)

        self.prior.add(prior, -1.0)
        units = np.sqrt([prior.row(i)[i] for i in range(n)])
        for _ in range(32):
            a, C = solve_symmetric(
                self.S, self.prior, self.a, units, buffers.capacity + 1
            )
            C.add(Q, 1.0)
            if not is_doubtful or C.inverse(0) is not None:
                break
            self.forget(0.8)
        if not (np.isfinite(a).all() and C.is_finite()):
            raise overflow_error(kernel)

        buffers.weights.base[:n] = a
        cdef ScaledModel model = ScaledModel(
            scaler=scaler, buffers=buffers, raw=self.raw, C=C, Q=Q, schedule=schedule
        )
        return model if room == budgets else trimmed(model, budgets)

    cdef Buffers new_buffers(self, kernel, budgets, vectors, anchor):
        cdef Buffers buffers = Buffers(
            kernel=kernel,
            budgets=budgets,
            n_features=vectors.shape[1],
            sparse=is_sparse(vectors),
            anchor=anchor,
        )
        buffers.fill(vectors, self.positive, self.arrivals, self.n_seen)
        cdef Py_ssize_t i, j, n = buffers.size
        cdef double* row
        cdef Row vector
        with nogil:
            for i in range(n):
                row = &buffers.newcomer_similarities[0]
                vector = buffers.vectors.get(i)
                buffers.size = i + 1  # the rest is the mirror image
                buffers.compare(&vector, row)
                buffers.diagonal[i] = row[i]
                for j in range(i + 1 if buffers.keeps_gram else 0):
                    buffers.gram[i, j] = buffers.gram[j, i] = row[j]
        return buffers


cdef ScaledModel trimmed(ScaledModel model, budgets):
    """Project away the cheapest vectors of a class in excess, one at a time."""
    limits = np.array([budget or model.buffers.size for budget in budgets])
    while True:
        sides = model.buffers.lessons()[1].astype(np.intp)
        crowded = np.bincount(sides, minlength=2) > limits
        if not crowded.any():
            return model.resumed(model.get_state(), budgets)
        costs = np.where(crowded[sides], model.posterior.removal_costs(), np.inf)
        model.remove(costs.argmin())


cdef SymmetricMatrix prior_covariance(Buffers buffers):
    """The prior covariance of the scores of the stored vectors."""
    cdef SymmetricMatrix prior = SymmetricMatrix(buffers.size, 0)
    cdef double[::1] scratch = np.empty(buffers.size + 1)
    cdef const double* similarities
    cdef double* row
    cdef Py_ssize_t i, j
    for i in range(buffers.size):
        similarities, row = buffers.similarities(i, &scratch[0]), prior.row(i)
        for j in range(i + 1):
            row[j] = covariance(similarities[j])
        row[i] += nugget(buffers.diagonal[i])
    prior.mirror()
    return prior


cdef object slopes_between(Buffers buffers, bint manhattan):
    """How fast the kernel falls with distance, for each vector and those up to it."""
    cdef Py_ssize_t i, n = buffers.size
    cdef double[::1] distances = np.empty(n * (n + 1) // 2)
    cdef double* out
    cdef Row vector
    for i in range(n):
        vector, out = buffers.vectors.get(i), &distances[i * (i + 1) // 2]
        if manhattan:
            buffers.vectors.manhattan_distances(0, i + 1, &vector, out)
        else:
            buffers.vectors.squared_distances(0, i + 1, &vector, out)
    return ask_slopes(buffers.kernel, distances.base)


cdef tuple along_columns(
    SymmetricMatrix H, const double[:, ::1] columns, bint manhattan
):
    """For each column z, the sums of H d(zᵢ, zⱼ) and H (d(zᵢ, m) + d(zⱼ, m)).

    Here m is the column's mean, and d is the rate at which the kernel's distance grows
    with the column's weight: (a - b)², or for the Manhattan distance |a - b| / 2.
    """
    cdef Py_ssize_t i, j, c, k, n = H.size, n_columns = columns.shape[0]
    cdef double[:, ::1] work = zeros((4, padded(n))), out = np.zeros((2, n_columns))
    cdef Py_ssize_t[::1] places = np.empty(n, np.intp)
    cdef double* totals = &work[0, 0]
    cdef double* z = &work[1, 0]
    cdef double* scratch = &work[2, 0]
    cdef const double* row
    cdef double mean, usual, total
    work[3, :n] = 1.0
    H.multiply(&work[3, 0], totals)
    for c in range(n_columns):
        mean = simd.sum(&columns[c, 0], n) / n
        for i in range(n):
            z[i] = columns[c, i] - mean
        for i in range(n):
            scratch[i] = 0.5 * fabs(z[i]) if manhattan else z[i] * z[i]
        out[1, c] = 2.0 * simd.dot(totals, scratch, n)

        # Pairs that both have the usual value add nothing, and in many columns most do.
        usual, k, total = z[0] if z[0] == z[n // 2] else z[n - 1], 0, 0.0
        for i in range(n):
            places[k] = i
            k += z[i] != usual
        if not manhattan and 6 * k > n:
            H.multiply(z, scratch)
            out[0, c] = out[1, c] - 2.0 * simd.dot(z, scratch, n)
            continue
        for i in range(k):
            z[i] = z[places[i]] - usual
        for i in range(k):
            row = H.row(places[i])
            total += (totals[places[i]] - row[places[i]]) * rate(z[i], manhattan)
            for j in range(i):
                total += row[places[j]] * (
                    rate(z[i] - z[j], manhattan)
                    - rate(z[i], manhattan)
                    - rate(z[j], manhattan)
                )
        out[0, c] = 2.0 * total
    return tuple(out.base)


cdef inline double rate(double difference, bint manhattan) noexcept:
    return 0.5 * fabs(difference) if manhattan else difference * difference


def overflow_error(kernel):
    return ValueError(
        f"The kernel {kernel!r} gave NaN or overflowed on a row. Use scale=True, or a "
        "kernel with smaller values."
    )


def indefinite_error(kernel):
    return ValueError(
        f"The kernel {kernel!r} is not positive definite on these rows, and the "
        "Bayesian learner uses it as a covariance. Choose another kernel, or use "
        "KOILClassifier, which takes any."
    )
