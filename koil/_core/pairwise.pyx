"""The KOIL step: a gradient step on a pairwise loss (see docs/reference/method.md)."""

import numpy as np

from koil._core.arrays import enlarged, zeros
from koil._core.state import read_array, read_sizes
from koil._core.vectors import find_anchor

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from koil._core.buffers cimport NEGATIVE, NOBODY, POSITIVE, Candidates
from koil._core.simd cimport simd
from koil._core.vectors cimport ComparableVectors, new_comparable

cdef double SMALLEST_SCALE = 1e-30
# Weights that decay below this become 0 long before they turn into slow denormals.
cdef double SMALLEST_WEIGHT = 1e-150
# The squared hinge feeds on its own errors; one that misses the margin of 1 by this
# much is growing without bound.
cdef double LARGEST_SHORTFALL = 1e12

# On long streams of wide rows, distances skip the cells that have their column's usual
# value. Rounding errors may then be those of a distance this many times the typical.
cdef int64_t FIRST_ANCHORING = 2048
LEAST_WIDTH_TO_ANCHOR, LEAST_USUAL_SHARE, ANCHORED_REACH = 16, 0.5, 1e3

VIOLATOR = np.dtype([("slot", np.intp), ("change", float)], True)


@cython.final
cdef class PairwiseLearner(Learner):
    def __init__(
        self,
        *,
        n_features,
        sparse,
        rng,
        kernel,
        policy,
        budgets,
        n_neighbors,
        C,
        eta,
        squared,
        eta_falls=False,
        decays=True,
    ):
        super().__init__(n_features=n_features, sparse=sparse, rng=rng)
        self.buffers = Buffers(
            kernel=kernel, budgets=budgets, n_features=n_features, sparse=sparse
        )
        self.evictor = Evictor(policy, PairwiseCandidates(self.buffers, self.random))
        self.n_neighbors = min(n_neighbors, max(self.buffers.budget))
        self.C, self.eta, self.squared = C, eta, squared
        self.eta_falls, self.decays = eta_falls, decays
        self.scale = 1.0
        self.values = zeros((0,))
        self.grow(self.buffers.capacity)
        self.forget_summaries()

    cdef int plan(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef double value, eta, scale, size, newcomer_weight

        if self.buffers.needs_to_grow():
            with gil:
                self.grow(self.buffers.next_capacity(self.buffers.size + 1))
        self.buffers.set_newcomer(x, side)
        value = self.expand(&self.buffers.newcomer_similarities[0])
        if not isfinite(value):
            return KERNEL_OVERFLOWED
        if score != NULL:
            score[0] = self.to_score(value)

        eta = self.learning_rate()
        scale = self.scale * max(1.0 - eta, DBL_EPSILON) if self.decays else self.scale
        size = weight * eta * self.C / scale
        self.find_violators(side, value)
        newcomer_weight = self.share_gradient(side, value, size)
        if self.squared and self.loss > self.C * LARGEST_SHORTFALL * LARGEST_SHORTFALL:
            return DIVERGED
        if self.is_starting(side):
            newcomer_weight = sign(side) * size
        self.next_scale, self.admits = scale, newcomer_weight != 0.0
        return self.admit(value, newcomer_weight, scale) if self.admits else LEARNED

    cdef int carry_out(self) except -1 nogil:
        if self.admits:
            self.commit(self.leaver, self.heir)
        self.scale = self.next_scale
        self.buffers.count_newcomer()
        return self.upkeep()

    cdef int admit(self, double value, double weight, double scale) except -1 nogil:
        """Offer the newcomer a place. All that can fail comes before the commit."""
        cdef Py_ssize_t leaver, heir = NOBODY, newcomer = self.buffers.size
        self.buffers.prepare_newcomer()
        if not isfinite(self.buffers.diagonal[newcomer]):
            return KERNEL_OVERFLOWED
        self.buffers.weights[newcomer], self.values[newcomer] = weight, value
        self.evictor.candidates.weight_scale = scale
        leaver = self.evictor.choose_leaver()
        if leaver != NOBODY:
            heir = self.evictor.choose_heir()
        self.leaver, self.heir = leaver, heir
        return LEARNED if self.plan_values(leaver, heir) else DIVERGED

    cdef inline double expand(self, const double* similarities) noexcept nogil:
        return simd.dot(&self.buffers.weights[0], similarities, self.buffers.size)

    cdef inline double to_score(self, double value) noexcept nogil:
        return self.scale * (value - self.midpoint())

    cdef inline double learning_rate(self) noexcept nogil:
        if self.eta_falls:
            return self.eta / sqrt(self.buffers.clock() + 1.0)
        return self.eta

    cdef void find_violators(self, int side, double value) noexcept nogil:
        """Keep the most similar opposite vectors that `value` misses the margin on."""
        cdef const Py_ssize_t* slots = &self.buffers.members[1 - side, 0]
        cdef const double* similarities = &self.buffers.newcomer_similarities[0]
        cdef const double* values = &self.values[0]
        cdef Py_ssize_t* suspects = &self.suspects[0]
        cdef double* likeness = &self.scratch[0]
        cdef double y = sign(side), worst = -INFINITY, margin
        cdef double limit = y * value - 1.0 / self.scale
        cdef Py_ssize_t i, slot, best, n = 0

        # No branch here depends on the data, which would make it a guess.
        if self.worst[1 - side] > limit:
            for i in range(self.buffers.count[1 - side]):
                slot = slots[i]
                suspects[n], likeness[n] = slot, similarities[slot]
                margin = y * values[slot]
                n += margin > limit
                worst = max(worst, margin)
            self.worst[1 - side] = worst
        self.n_violators = min(n, self.n_neighbors)
        for i in range(self.n_violators):
            best = simd.first_largest(likeness, n)
            self.violators[i].slot, likeness[best] = suspects[best], -INFINITY

    cdef double share_gradient(
        self, int side, double value, double size
    ) noexcept nogil:
        """Work out each violator's change and the loss; return the newcomer's."""
        cdef double y = sign(side), total = 0.0, shortfall
        cdef Violator* violator
        cdef Py_ssize_t i
        self.loss = 0.0
        for i in range(self.n_violators):
            violator = &self.violators[i]
            shortfall = 1.0 - y * self.scale * (value - self.values[violator.slot])
            violator.change = -y * size * (2.0 * shortfall if self.squared else 1.0)
            total -= violator.change
            self.loss += self.C * shortfall * (shortfall if self.squared else 1.0)
        return total

    cdef inline bint is_starting(self, int side) noexcept nogil:
        if self.buffers.count[1 - side] == 0:
            return True
        return self.buffers.count[side] == 0 and self.n_violators == 0

    cdef bint plan_values(self, Py_ssize_t leaver, Py_ssize_t heir) except -1 nogil:
        """Find f at every slot as the step would leave it; tell if that is finite."""
        cdef const double* weights = &self.buffers.weights[0]
        cdef double* values = &self.new_values[0]
        cdef Py_ssize_t i, newcomer = self.buffers.size
        self.changes.values, self.changes.n = &self.values[0], 0
        values[newcomer] = self.values[newcomer]
        for i in range(self.n_violators):
            self.plan_change(self.violators[i].slot, self.violators[i].change)
        if leaver != newcomer:
            self.plan_change(newcomer, weights[newcomer])
            if leaver != NOBODY:
                self.plan_change(leaver, -weights[leaver])
        if heir != NOBODY:
            self.plan_change(heir, weights[leaver])
        self.add_changes()
        # Squaring overflows early, which leaves room to score with what is kept.
        return isfinite(simd.dot(values, values, newcomer + 1))

    cdef inline int plan_change(self, Py_ssize_t slot, double change) except -1 nogil:
        cdef Py_ssize_t newcomer = self.buffers.size
        cdef const double* row = self.buffers.similarities(slot, &self.scratch[0])
        self.changes.rows[self.changes.n] = row
        self.changes.factors[self.changes.n] = change
        self.changes.n += 1
        if self.changes.n == MAX_CHANGES or row == &self.scratch[0]:
            self.add_changes()
        self.new_values[newcomer] += change * self.buffers.newcomer_similarities[slot]
        return 0

    cdef inline void add_changes(self) noexcept nogil:
        cdef Changes* due = &self.changes
        cdef double* values = &self.new_values[0]
        simd.add_multiples(
            values, due.values, self.buffers.size, due.rows, due.factors, due.n
        )
        due.values, due.n = values, 0

    cdef void commit(self, Py_ssize_t leaver, Py_ssize_t heir) noexcept nogil:
        cdef double* weights = &self.buffers.weights[0]
        cdef Py_ssize_t i, newcomer = self.buffers.size
        for i in range(self.n_violators):
            weights[self.violators[i].slot] += self.violators[i].change
        if heir != NOBODY:
            weights[heir] += weights[leaver]
        memcpy(&self.values[0], &self.new_values[0], (newcomer + 1) * sizeof(double))
        if leaver != newcomer:
            self.values[self.buffers.store_newcomer(leaver)] = self.new_values[newcomer]
        self.forget_summaries()

    cdef inline void forget_summaries(self) noexcept nogil:
        self.known_midpoint = NAN
        self.worst[NEGATIVE] = self.worst[POSITIVE] = INFINITY

    cdef double midpoint(self) noexcept nogil:
        """Half way between the sides' mean values."""
        cdef const double* values = &self.values[0]
        cdef const Py_ssize_t* slots
        cdef double total, midpoint = 0.0
        cdef Py_ssize_t i
        cdef int side
        if not isnan(self.known_midpoint):
            return self.known_midpoint
        if self.buffers.count[NEGATIVE] and self.buffers.count[POSITIVE]:
            for side in range(2):
                slots, total = &self.buffers.members[side, 0], 0.0
                for i in range(self.buffers.count[side]):
                    total += values[slots[i]]
                midpoint += 0.5 * total / self.buffers.count[side]
        self.known_midpoint = midpoint  # threads that score would all write the same
        return midpoint

    cdef int upkeep(self) except -1 nogil:
        cdef int64_t period = 4096, clock = self.buffers.clock()
        while period < 16 * self.buffers.size:  # keeps the cost a row linear in size
            period *= 2
        if self.scale < SMALLEST_SCALE:
            self.fold_scale()
        if clock & (period - 1) == 0:
            self.recompute_values()
        if clock >= FIRST_ANCHORING and clock & (clock - 1) == 0:
            self.choose_anchor()
        return 0

    cdef int choose_anchor(self) except -1 with gil:
        if self.sparse or self.n_features < LEAST_WIDTH_TO_ANCHOR:
            return 0
        vectors = self.buffers.vectors.to_matrix(self.buffers.size)
        anchor = find_anchor(vectors, LEAST_USUAL_SHARE) if len(vectors) else None
        if anchor is None:
            return self.lay_out(None, None)
        with np.errstate(over="ignore"):
            distances = np.sort(np.square(vectors - anchor).sum(axis=1))
            reach = float(ANCHORED_REACH * distances[len(distances) // 2])
        return self.lay_out(anchor if isfinite(reach) else None, reach)

    cdef int lay_out(self, anchor, reach) except -1:
        cdef ComparableVectors new
        new = new_comparable(self.n_features, False, anchor, reach)
        new.grow(self.buffers.capacity)
        new.fill(self.buffers.vectors.to_matrix(self.buffers.size))
        self.buffers.vectors = new
        return 0

    cdef int grow(self, Py_ssize_t capacity) except -1:
        self.values = enlarged(self.values, (capacity + 1,))
        self.new_values = zeros((capacity + 1,))
        self.scratch = zeros((capacity + 1,))
        self.suspects = zeros((capacity + 1,), np.intp)
        self.violators = np.zeros(min(self.n_neighbors, capacity), dtype=VIOLATOR)
        if capacity > self.buffers.capacity:
            self.buffers.grow(capacity)
        return 0

    cdef void fold_scale(self) noexcept nogil:
        cdef double* weights = &self.buffers.weights[0]
        cdef Py_ssize_t slot
        for slot in range(self.buffers.size):
            self.values[slot] *= self.scale
            weights[slot] *= self.scale
            if fabs(weights[slot]) < SMALLEST_WEIGHT:
                weights[slot] = 0.0
        self.scale = 1.0
        self.forget_summaries()

    cdef int recompute_values(self) except -1 nogil:
        """Drop the rounding errors that updating the values has gathered."""
        cdef Py_ssize_t slot, n = self.buffers.size
        for slot in range(n):
            self.new_values[slot] = self.expand(
                self.buffers.similarities(slot, &self.scratch[0])
            )
        if isfinite(simd.dot(&self.new_values[0], &self.new_values[0], n)):
            memcpy(&self.values[0], &self.new_values[0], n * sizeof(double))
            self.forget_summaries()
        return 0

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef int outcome = self.plan(x, side, weight, score)
        return self.carry_out() if outcome == LEARNED else self.fail(outcome)

    cdef int take_back(self, const Row* x, int side, double weight) except -1 nogil:
        """Only a row that is still stored can be told from the rest."""
        cdef Py_ssize_t slot = self.buffers.find(self.buffers.vectors, x, side)
        return 0 if slot == NOBODY else self.release(slot, weight)

    cdef int drop_vectors(self, lessons) except -1:
        for slot in np.flatnonzero(np.isin(self.buffers.lessons()[0], lessons))[::-1]:
            self.release(slot, 0.0)
        return 0

    cdef int release(self, Py_ssize_t slot, double weight) except -1 nogil:
        cdef const double* likeness = self.buffers.similarities(slot, &self.scratch[0])
        cdef double* weights = &self.buffers.weights[0]
        cdef int side = self.buffers.side_of(slot)
        cdef double n_pairs = min(self.n_neighbors, self.buffers.count[1 - side])
        cdef double step = weight * self.learning_rate() * self.C * n_pairs / self.scale
        cdef Py_ssize_t i, other, heir = NOBODY
        for i in range(self.buffers.count[side]):
            other = self.buffers.members[side, i]
            if other != slot and (heir == NOBODY or likeness[other] > likeness[heir]):
                heir = other
        if heir != NOBODY:
            weights[heir] += sign(side) * max(sign(side) * weights[slot] - step, 0.0)
        self.buffers.remove(slot)
        (<PairwiseCandidates> self.evictor.candidates).known_until = [0, 0]
        return self.recompute_values()

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        return self.score_block(x, 1, scratch, score)

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Py_ssize_t i
        self.buffers.compare_block(rows, n, scratch)
        for i in range(n):
            scores[i] = self.to_score(self.expand(scratch + i * self.buffers.size))
            if not isfinite(scores[i]):
                self.fail(KERNEL_OVERFLOWED)
        return 0

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        return self.buffers.size + 1

    cdef int fail(self, int outcome) except -1 with gil:
        if outcome == KERNEL_OVERFLOWED:
            raise ValueError(
                f"The kernel {self.buffers.kernel!r} gave NaN or overflowed on a row. "
                "Scale the features, for example with StandardScaler."
            )
        raise ValueError(
            f"Learning diverged after {self.n_rows} rows, with eta * C = "
            f"{self.eta * self.C:g}. Lower C or eta, scale the features, or use "
            "loss='hinge'. The model is as it was before the failing row."
        )

    def support(self):
        """The vectors and true weights, negatives first, and each side's count."""
        sides = [self.buffers.slots(side) for side in (NEGATIVE, POSITIVE)]
        slots = np.concatenate(sides)
        vectors = self.buffers.vectors.to_matrix(self.buffers.size)[slots]
        weights = self.scale * np.asarray(self.buffers.weights)[slots]
        return vectors, weights, [len(side) for side in sides]

    def intercept(self):
        return 0.0 - self.scale * self.midpoint()

    def is_blind(self):
        return self.buffers.is_blind()

    def get_state(self):
        return Learner.get_state(self) | {
            "buffers": self.buffers.get_state(),
            "policies": list(self.evictor.policies),
            "scale": self.scale,
            "values": np.array(self.values[:self.buffers.size]),
            "anchor": getattr(self.buffers.vectors, "anchor", None),
            "reach": getattr(self.buffers.vectors, "reach", None),
        }

    def set_state(self, state):
        Learner.set_state(self, state)
        self.buffers.set_state(state["buffers"])
        if state.get("anchor") is not None and not self.sparse:
            anchor = read_array(state, "anchor", (self.n_features,))
            self.lay_out(anchor, read_sizes(state, "reach", ()))
        self.evictor.set_policies(state["policies"])
        self.grow(self.buffers.capacity)
        n = self.buffers.size
        np.asarray(self.values)[:n] = read_array(state, "values", (n,))
        self.scale = read_array(state, "scale", ())
        if not 0.0 < self.scale <= 1.0:
            raise ValueError(f"The saved 'scale' is {self.scale}, outside (0, 1].")
        self.forget_summaries()


cdef inline double sign(int side) noexcept nogil:
    return 2.0 * side - 1.0


@cython.final
cdef class PairwiseCandidates(Candidates):
    """The cost of losing a vector is that of moving its weight to its neighbour.

    Remembering the neighbours makes that O(size). They follow from the buffers, so
    they need no saving.
    """

    cdef double[::1] gaps  # by slot: the squared distance to the nearest of its side
    cdef Py_ssize_t[::1] nearest
    cdef int64_t known_until[2]  # gaps take in the vectors that arrived before this

    cdef int allocate(self) except -1:
        self.gaps = np.empty(self.buffers.capacity + 1)
        self.nearest = np.zeros(self.buffers.capacity + 1, dtype=np.intp)
        self.known_until = [0, 0]
        return Candidates.allocate(self)

    cdef const double* removal_costs(self) except NULL nogil:
        cdef const double* weights = self.weights()
        cdef const double* to_newcomer = &self.buffers.newcomer_similarities[0]
        cdef double* costs = &self.costs_out[0]
        cdef double gap, newcomer_gap = INFINITY
        cdef Py_ssize_t i, last = self.n - 1
        self.update_gaps()
        for i in range(last):
            gap = self.gap(self.slots[last], self.slots[i], to_newcomer)
            newcomer_gap = min(newcomer_gap, gap)
            costs[i] = weights[i] * weights[i] * min(gap, self.gaps[self.slots[i]])
        costs[last] = weights[last] * weights[last] * newcomer_gap
        return costs

    cdef int update_gaps(self) except -1 nogil:
        """Search anew for vectors that are new or whose neighbour was replaced."""
        cdef const int64_t* arrivals = &self.buffers.arrivals[0]
        cdef int side = self.buffers.newcomer_side
        cdef int64_t known_until = self.known_until[side]
        cdef Py_ssize_t i, slot
        for i in range(self.n - 1):  # oldest first: new vectors then amend the old
            slot = self.slots[i]
            if max(arrivals[slot], arrivals[self.nearest[slot]]) >= known_until:
                self.search(slot)
        self.known_until[side] = self.buffers.clock()
        return 0

    cdef int search(self, Py_ssize_t slot) except -1 nogil:
        cdef const double* row = self.buffers.similarities(slot, &self.scratch[0])
        cdef double gap, smallest = INFINITY
        cdef Py_ssize_t i, other, nearest = slot
        for i in range(self.n - 1):
            other = self.slots[i]
            if other != slot:
                gap = self.gap(slot, other, row)
                if gap < smallest:
                    smallest, nearest = gap, other
                if gap < self.gaps[other]:
                    self.gaps[other], self.nearest[other] = gap, slot
        self.gaps[slot], self.nearest[slot] = smallest, nearest
        return 0

    cdef inline double gap(
        self, Py_ssize_t slot, Py_ssize_t other, const double* row_of_slot
    ) noexcept nogil:
        cdef const double* diagonal = &self.buffers.diagonal[0]
        return (diagonal[slot] + diagonal[other]) - 2.0 * row_of_slot[other]
