"""The multiple-kernel step (see docs/reference/multiple-kernels.md)."""

import numpy as np

from koil._core.arrays import enlarged
from koil._core.state import read_array

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, sqrt
from libc.stdint cimport uint8_t, uintptr_t
from libc.string cimport memmove, memset

from koil._core.buffers cimport NEGATIVE, NOBODY, POSITIVE
from koil._core.learner cimport Learner
from koil._core.pairwise cimport DIVERGED, KERNEL_OVERFLOWED, LEARNED
from koil._core.simd cimport simd

# A member with less than this part of the leader's merit is left out of the score.
cdef double NEGLIGIBLE_MERIT = 0.02
# Until both classes have come, each row only adds weight. With no decay to bound it, a
# long wait would pile up more than the rare class could ever offset.
cdef Py_ssize_t START_UP_ROWS = 100

MAX_READINGS = WINDOW  # for Python
# An AUC from n readings of the scarcer side is n / (n + this) of the way from 1/2.
cdef double PRIOR_READINGS = 3.0

cdef double RECENT_ROWS = 1024.0
# Added to the recent and the expected count, so that a few rare rows are no trend.
cdef double PRIOR_ROWS = 16.0
# A recent count stops fading here, long before it turns into a slow denormal.
cdef double SMALLEST_COUNT = 1e-100
cdef int64_t SHORTEST_PERIOD = 2, LONGEST_PERIOD = 64


# Sums over the members that had an opinion of one row.
cdef struct Tally:
    double opinions  # each times its share
    double shares


@cython.final
cdef class EnsembleLearner(Learner):
    cdef readonly tuple learners
    cdef tuple members
    cdef uintptr_t[::1] addresses  # of `members`, to reach them without the GIL
    cdef Py_ssize_t n_members
    cdef double discount
    cdef bint votes
    cdef ClassRates rates

    cdef double[::1] log_weights  # the largest is 0; -inf once dropped
    cdef double[::1] chances  # of being sampled: w / max(w)
    cdef double[::1] shares  # of the output, not yet divided by their sum
    cdef uint8_t[::1] diverged, unreported

    def __init__(self, *, n_features, sparse, rng, kernels, discount, votes, **step):
        super().__init__(n_features=n_features, sparse=sparse, rng=rng)
        step |= {"n_features": n_features, "sparse": sparse, "rng": rng}
        self.learners = tuple(
            [PairwiseLearner(kernel=kernel, decays=False, **step) for kernel in kernels]
        )
        self.members = tuple([Member(learner, votes) for learner in self.learners])
        self.addresses = np.array(
            [<uintptr_t> <void*> member for member in self.members], dtype=np.uintp
        )
        self.n_members, self.discount, self.votes = len(kernels), discount, votes
        self.rates = ClassRates()
        self.log_weights, self.chances, self.shares = np.zeros((3, self.n_members))
        self.diverged, self.unreported = np.zeros((2, self.n_members), dtype=np.uint8)
        self.reweigh()

    cdef inline void* at(self, Py_ssize_t i) noexcept nogil:
        return <void*> self.addresses[i]

    cdef int step(
        self, const Row* x, int side, double weight, double* score
    ) except -1 nogil:
        cdef int64_t period = self.rates.reading_period(side)
        cdef Py_ssize_t i, next_reader = self.rates.counts[side] % period
        cdef bint reads
        for i in range(self.n_members):
            reads = i == next_reader
            next_reader += reads * period
            if self.is_sampled(i) and not (<Member> self.at(i)).is_waiting(side):
                (<Member> self.at(i)).plan(x, side, weight)
            elif reads and self.is_alive(i):  # or its record would go stale
                (<Member> self.at(i)).look(x)
            else:
                (<Member> self.at(i)).outcome = SKIPPED
        self.refuse_if_all_overflow()
        if score != NULL:
            self.score_in_step(x, score)

        # Plug-ins have had their say, so the row is learned by all or by none.
        for i in range(self.n_members):
            if (<Member> self.at(i)).outcome == LEARNED:
                (<Member> self.at(i)).carry_out(side, self.n_rows)
                self.penalise(i, (<Member> self.at(i)).loss)
            elif (<Member> self.at(i)).outcome == READ_ONLY:
                (<Member> self.at(i)).record.note(side, (<Member> self.at(i)).reading)
            elif (<Member> self.at(i)).outcome in (DIVERGED, KERNEL_OVERFLOWED):
                self.drop(i)
        self.rates.note(side)
        self.reweigh()
        return 0

    cdef int take_back(self, const Row* x, int side, double weight) except -1 nogil:
        cdef Py_ssize_t i, slot
        for i in range(self.n_members):
            slot = (<Member> self.at(i)).learner.buffers.find(
                (<Member> self.at(i)).learner.buffers.vectors, x, side
            )
            if slot != NOBODY:
                (<Member> self.at(i)).release(slot, weight)
        return 0

    cdef int drop_vectors(self, lessons) except -1:
        cdef Member member
        for member in self.members:
            for slot in np.flatnonzero(np.isin(member.get_arrivals(), lessons))[::-1]:
                member.release(slot, 0.0)
        return 0

    cdef inline bint is_sampled(self, Py_ssize_t i) noexcept nogil:
        return self.chances[i] == 1.0 or self.random.uniform() < self.chances[i]

    cdef inline bint is_alive(self, Py_ssize_t i) noexcept nogil:
        return self.log_weights[i] > -INFINITY

    cdef int refuse_if_all_overflow(self) except -1 nogil:
        """Then the row is at fault, and no member should be dropped for it."""
        cdef Py_ssize_t i, last = 0
        for i in range(self.n_members):
            if (<Member> self.at(i)).outcome == KERNEL_OVERFLOWED:
                last = i
            elif self.is_alive(i):
                return 0
        return (<Member> self.at(last)).learner.fail(KERNEL_OVERFLOWED)

    cdef inline void penalise(self, Py_ssize_t i, double loss) noexcept nogil:
        self.log_weights[i] = max(self.log_weights[i] - self.discount * loss, -DBL_MAX)

    cdef void drop(self, Py_ssize_t i) noexcept nogil:
        """The last member stays, so that there is always a score; it skips the row."""
        cdef Py_ssize_t other
        if not self.diverged[i]:
            self.diverged[i] = self.unreported[i] = self.has_news = True
        for other in range(self.n_members):
            if other != i and self.is_alive(other):
                self.log_weights[i] = -INFINITY

    cdef void reweigh(self) noexcept nogil:
        """Work out the chances and the shares from the weights and the records."""
        cdef double heaviest = -INFINITY, best = 0.0
        cdef double negligible = DBL_EPSILON if self.votes else NEGLIGIBLE_MERIT
        cdef Py_ssize_t i
        for i in range(self.n_members):
            heaviest = max(heaviest, self.log_weights[i])
        for i in range(self.n_members):
            self.log_weights[i] -= heaviest
            self.chances[i] = self.log_weights[i]
        simd.exponentiate(&self.chances[0], self.n_members, 1.0)

        for i in range(self.n_members):
            if self.votes or not self.is_alive(i):
                self.shares[i] = self.chances[i]
            else:
                self.shares[i] = (<Member> self.at(i)).record.merit
            best = max(best, self.shares[i])
        for i in range(self.n_members):
            if self.shares[i] < negligible * best:
                self.shares[i] = 0.0

    cdef int score(self, const Row* x, double* scratch, double* score) except -1 nogil:
        return self.score_block(x, 1, scratch, score)

    cdef int score_block(
        self, const Row* rows, Py_ssize_t n, double* scratch, double* scores
    ) except -1 nogil:
        cdef Tally* tallies = <Tally*> scratch
        cdef double* similarities = <double*> (tallies + n)
        cdef double opinion
        cdef Py_ssize_t i, j, size
        memset(tallies, 0, n * sizeof(Tally))
        for i in range(self.n_members):
            if self.shares[i] > 0.0:
                size = (<Member> self.at(i)).learner.buffers.size
                (<Member> self.at(i)).learner.buffers.compare_block(
                    rows, n, similarities
                )
                for j in range(n):
                    opinion = (<Member> self.at(i)).opine(similarities + j * size)
                    count(&tallies[j], opinion, self.shares[i])
        for j in range(n):
            self.conclude(tallies[j], &scores[j])
        return 0

    cdef int score_in_step(self, const Row* x, double* score) except -1 nogil:
        cdef Tally tally = Tally(0.0, 0.0)
        cdef Py_ssize_t i
        for i in range(self.n_members):
            if self.shares[i] > 0.0:
                count(&tally, (<Member> self.at(i)).opine_in_step(x), self.shares[i])
        return self.conclude(tally, score)

    cdef inline int conclude(self, Tally tally, double* score) except -1 nogil:
        if tally.shares == 0.0:
            with gil:
                leader = self.weights().argmax()
                (<Member> self.members[leader]).learner.fail(KERNEL_OVERFLOWED)
        score[0] = tally.opinions / tally.shares
        if not self.votes:
            score[0] = self.rates.adjust(score[0])
        return 0

    cdef Py_ssize_t scratch_size(self) noexcept nogil:
        cdef Py_ssize_t i, size = 0
        for i in range(self.n_members):
            size = max(size, (<Member> self.at(i)).learner.buffers.size)
        return size + sizeof(Tally) // sizeof(double)

    cdef double work(self, const Row* x) noexcept nogil:
        return self.n_members * Learner.work(self, x)

    def weights(self):
        return np.asarray(self.shares) / np.sum(self.shares)

    def arrivals(self):
        """For each member, by slot: how many rows the ensemble had learned before."""
        return [member.get_arrivals() for member in self.members]

    def all_diverged(self):
        return bool(np.all(self.diverged))

    def take_news(self):
        """The members that have diverged since the last call."""
        news = np.flatnonzero(self.unreported).tolist()
        self.unreported[:] = False
        self.has_news = False
        return news

    def is_blind(self):
        return all([learner.is_blind() for learner in self.learners])

    def get_state(self):
        cdef Member member
        dropped = np.isinf(self.log_weights)
        return Learner.get_state(self) | {
            "members": [learner.get_state() for learner in self.learners],
            "readings": [member.record.get_readings() for member in self.members],
            "arrivals": self.arrivals(),
            "rates": self.rates.get_state(),
            "log_weights": np.where(dropped, 0.0, self.log_weights),
            "dropped": dropped,
            "diverged": np.array(self.diverged, dtype=bool),
        }

    def set_state(self, state):
        cdef Member member
        n = self.n_members
        log_weights = read_array(state, "log_weights", (n,))
        dropped = read_array(state, "dropped", (n,), bool)
        if any([len(state[key]) != n for key in ("members", "readings", "arrivals")]):
            raise ValueError(f"The saved members should be {n}, one for each kernel.")
        if dropped.all() or (log_weights > 0).any():
            raise ValueError("The saved members are all dropped, or weigh more than 1.")
        for i, member in enumerate(self.members):
            member.learner.set_state(state["members"][i])
            member.record = read_record(state["readings"][i])
            member.set_arrivals(state["arrivals"][i])
        self.rates.set_state(state["rates"])
        self.log_weights = np.where(dropped, -INFINITY, log_weights)
        self.diverged = read_array(state, "diverged", (n,), bool).astype(np.uint8)
        Learner.set_state(self, state)
        self.reweigh()


cdef inline void count(Tally* tally, double opinion, double share) noexcept nogil:
    if not isnan(opinion):
        tally.opinions += share * opinion
        tally.shares += share


cdef TrackRecord read_record(sides):
    negatives, positives = [
        read_array({"readings": side}, "readings", (min(np.size(side), WINDOW),))
        for side in sides
    ]
    if np.abs([*negatives, *positives, 0.0]).max() > sqrt(DBL_MAX):
        raise ValueError("The saved 'readings' is larger than a member's can be.")
    return TrackRecord(negatives, positives)


@cython.final
cdef class Member:
    def __init__(self, PairwiseLearner learner not None, bint votes):
        self.learner, self.votes = learner, votes
        self.record = TrackRecord()
        self.arrivals = np.zeros(1, dtype=np.int64)

    cdef bint is_waiting(self, int side) noexcept nogil:
        if self.learner.buffers.count[1 - side]:
            return False
        return self.learner.buffers.n_seen[side] >= START_UP_ROWS

    cdef int plan(self, const Row* x, int side, double weight) except -1 nogil:
        self.outcome = self.learner.plan(x, side, weight, NULL)
        if self.arrivals.shape[0] <= self.learner.buffers.capacity:
            with gil:
                shape = (self.learner.buffers.capacity + 1,)
                self.arrivals = enlarged(self.arrivals, shape)
        self.loss = weight * self.learner.loss
        self.reading = self.read(&self.learner.buffers.newcomer_similarities[0])
        if not isfinite(self.reading):
            self.outcome = KERNEL_OVERFLOWED
        elif self.outcome == LEARNED and not isfinite(self.loss):
            self.outcome = DIVERGED
        return 0

    cdef int carry_out(self, int side, int64_t clock) except -1 nogil:
        cdef Py_ssize_t slot = self.learner.leaver
        if self.learner.admits:
            self.arrivals[self.learner.buffers.size if slot == NOBODY else slot] = clock
        self.record.note(side, self.reading)
        self.learner.n_rows += 1
        return self.learner.carry_out()

    cdef int look(self, const Row* x) except -1 nogil:
        cdef double* similarities = &self.learner.buffers.newcomer_similarities[0]
        self.learner.buffers.compare(x, similarities)
        self.reading = self.read(similarities)
        self.outcome = READ_ONLY if isfinite(self.reading) else SKIPPED
        return 0

    cdef int release(self, Py_ssize_t slot, double weight) except -1 nogil:
        self.learner.release(slot, weight)
        self.arrivals[slot] = self.arrivals[self.learner.buffers.size]
        return 0

    cdef double opine(self, const double* similarities) noexcept nogil:
        cdef double value
        if self.votes:
            value = self.learner.to_score(self.learner.expand(similarities))
            return (value > 0.0) - (value < 0.0) if isfinite(value) else NAN
        value = self.read(similarities)
        return self.record.standardise(value) if isfinite(value) else NAN

    cdef double opine_in_step(self, const Row* x) except? -2 nogil:
        cdef double* similarities = &self.learner.buffers.newcomer_similarities[0]
        if self.outcome == SKIPPED:
            self.learner.buffers.compare(x, similarities)
        return self.opine(similarities)

    cdef double read(self, const double* similarities) noexcept nogil:
        """f over the root of the sum of its terms' sizes.

        That lifts a clear verdict from few or distant vectors over a narrow one from
        many, which f alone would take for the stronger.
        """
        cdef const double* weights = &self.learner.buffers.weights[0]
        cdef Py_ssize_t n = self.learner.buffers.size
        cdef double root = sqrt(simd.absolute_dot(weights, similarities, n))
        if root == 0.0 or not isfinite(root):
            return root
        return simd.dot(weights, similarities, n) / root

    def get_arrivals(self):
        return np.array(self.arrivals[:self.learner.buffers.size])

    def set_arrivals(self, arrivals):
        n = self.learner.buffers.size
        arrivals = read_array({"arrivals": arrivals}, "arrivals", (n,), np.int64)
        self.arrivals = enlarged(arrivals, (n + 1,))


@cython.final
cdef class TrackRecord:
    def __init__(self, negatives=(), positives=()):
        self.summarise(NEGATIVE)
        for side, readings in enumerate([negatives, positives]):
            for reading in readings:
                self.note(side, reading)

    cdef void note(self, int side, double reading) noexcept nogil:
        cdef double* readings = self.readings[side]
        if self.count[side] == WINDOW:
            self.net_pairs -= self.net_pairs_with(side, readings[0])
            self.count[side] -= 1
            memmove(readings, readings + 1, self.count[side] * sizeof(double))
        readings[self.count[side]] = reading
        self.count[side] += 1
        self.net_pairs += self.net_pairs_with(side, reading)
        self.summarise(side)

    cdef Py_ssize_t net_pairs_with(self, int side, double reading) noexcept nogil:
        cdef int other = 1 - side
        cdef Py_ssize_t n = self.count[other]
        return (side - other) * simd.net_rank(self.readings[other], n, reading)

    cdef void summarise(self, int side) noexcept nogil:
        """Follow a change to one side. Sums start afresh: outliers leave no trace."""
        cdef const double* readings = self.readings[side]
        cdef Py_ssize_t n = self.count[side]
        cdef double n_pairs = self.count[NEGATIVE] * self.count[POSITIVE]
        cdef double scarcer = min(self.count[NEGATIVE], self.count[POSITIVE])
        cdef double square, variance, trust, error

        self.mean[side] = simd.sum(readings, n) / max(n, 1)
        self.mean_square[side] = simd.dot(readings, readings, n) / max(n, 1)
        self.centre = 0.5 * (self.mean[NEGATIVE] + self.mean[POSITIVE])
        square = 0.5 * (self.mean_square[NEGATIVE] + self.mean_square[POSITIVE])
        variance = max(square - self.centre * self.centre, DBL_EPSILON * square)
        self.spread = sqrt(variance) if 0.0 < variance < INFINITY else 1.0

        trust = scarcer / (scarcer + PRIOR_READINGS)
        error = 0.5 - 0.5 * trust * self.net_pairs / max(n_pairs, 1.0)
        self.merit = 1.0 / (error * error * error)

    cdef double standardise(self, double reading) noexcept nogil:
        cdef double offset = reading - self.centre
        return offset / (self.spread + fabs(offset))

    def get_readings(self):
        """Those of the negative and of the positive rows, oldest first."""
        return [
            np.array(self.readings[side])[:self.count[side]]
            for side in (NEGATIVE, POSITIVE)
        ]


@cython.final
cdef class ClassRates:
    """What centring the members hides."""

    cdef void note(self, int side) noexcept nogil:
        cdef int each
        for each in range(2):
            if self.recent[each] > SMALLEST_COUNT:
                self.recent[each] *= 1.0 - 1.0 / RECENT_ROWS
        self.recent[side] += 1.0
        self.counts[side] += 1
        self.summarise()

    cdef void summarise(self) noexcept nogil:
        cdef double n_rows = max(self.counts[NEGATIVE] + self.counts[POSITIVE], 1)
        cdef double share = (self.recent[NEGATIVE] + self.recent[POSITIVE]) / n_rows
        cdef double rise[2]
        cdef double odds
        cdef int side
        for side in range(2):
            rise[side] = self.recent[side] + PRIOR_ROWS
            rise[side] /= share * self.counts[side] + PRIOR_ROWS
        odds = sqrt(rise[POSITIVE] / rise[NEGATIVE])
        self.lean = (odds - 1.0) / (odds + 1.0)

    cdef int64_t reading_period(self, int side) noexcept nogil:
        cdef int64_t excess = self.counts[side] // max(self.counts[1 - side], 1)
        return min(SHORTEST_PERIOD * max(excess, 1), LONGEST_PERIOD)

    def get_state(self):
        counts = np.array(self.counts, dtype=np.int64)
        return {"counts": counts, "recent": np.array(self.recent)}

    def set_state(self, state):
        counts = read_array(state, "counts", (2,), np.int64)
        recent = read_array(state, "recent", (2,))
        if recent.min() < 0 or (recent > counts).any() or counts.max() >= 2**61:
            raise ValueError("The saved counts of the classes are out of range.")
        self.counts, self.recent = counts.tolist(), recent.tolist()
        self.summarise()
