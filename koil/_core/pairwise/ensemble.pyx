"""The multiple-kernel step (see docs/reference/multiple-kernels.md)."""

import numpy as np

from koil._core.state import read_array

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, isnan, sqrt
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memset

from koil._core.learner cimport Learner
from koil._core.pairwise.class_rates cimport ClassRates
from koil._core.pairwise.learner cimport (
    DIVERGED,
    KERNEL_OVERFLOWED,
    LEARNED,
    PairwiseLearner,
)
from koil._core.pairwise.member cimport READ_ONLY, SKIPPED, Member
from koil._core.pairwise.track_record cimport WINDOW, TrackRecord
from koil._core.row cimport Row
from koil._core.simd cimport simd

# A member with less than this part of the leader's merit is left out of the score.
cdef double NEGLIGIBLE_MERIT = 0.02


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
    cdef readonly bint has_news  # whether any divergence is unreported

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
