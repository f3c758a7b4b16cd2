"""Chooses, as the stream goes, which pairs of columns get tokens of their own."""

import numpy as np

from koil._core.state import read_array, read_count, read_share

cimport cython
from libc.math cimport fabs
from libc.stdint cimport uint64_t

from koil._core.memory.bits cimport mix
from koil._core.memory.lanes cimport N_LANES, Workspace, weigh
from koil._core.memory.tokens cimport NEVER, key_of, read

cpdef enum:
    N_RECORDS = 4096

cdef enum:
    VACANT = -1
    CELL_BITS = 14
    FIRST_REVIEW = 256
    MOST_TRIED = 1024  # pairs in one review
    MOST_FINALISTS = 24

# In a trial, the precision of the prior of each of a pair's tokens.
cdef float TRIAL_PRECISION = 100
# In units of the loss: the lead that wins a seat, and the gains that lose one.
cdef double LEAST_LEAD = 0.5, MOST_HARM = 2.0, LEAST_USE = 0.25


@cython.final
cdef class Scout:
    """Keeps the residuals of recent lessons, and replays them for each pair.

    A pair that would have lowered the loss more than a seated one did takes its seat.

    Parameters
    ----------
    families : ndarray
        The memory's. The last `len(seated)` are the seats, which the scout rewrites.
    candidates : ndarray of families
        What may be paired.
    pairs : ndarray of shape (n_pairs, 2)
        Indices of candidates.
    variances : ndarray of shape (n_pairs, 8)
        Each pair's first prior.
    seated : ndarray
        Each seat's first pair, or -1.
    """

    def __init__(self, Beliefs beliefs, families, candidates, pairs, variances, seated):
        self.variances = np.array(variances, np.float32)
        self.beliefs, self.candidates, self.pairs = beliefs, candidates, pairs
        self.first_seat = len(families) - len(seated)
        self.seats = families[self.first_seat:]
        self.seated, self.gains = np.array(seated), np.zeros(len(seated))
        self.promises = np.zeros(min(len(pairs), <int> MOST_TRIED))
        self.codes = np.empty((len(candidates), N_RECORDS), np.uint32)
        self.residuals = np.zeros((N_RECORDS, 2), np.float32)
        self.cells = np.zeros((1 << CELL_BITS, 2), np.float32)
        self.next_review = FIRST_REVIEW
        for seat, pair in enumerate(seated):
            self.seat(seat, pair)

    cdef void learn(
        self, const double* trace, uint32_t epoch, const float* weights
    ) noexcept nogil:
        """Take note of the lesson that the beliefs have just had."""
        cdef const Workspace* work = &self.beliefs.work
        cdef double slope = weigh(work.surprise.slope, weights)
        cdef double curvature = weigh(work.surprise.curvature, weights)
        # Easy lessons are recorded in turn, and then stand for those left out.
        cdef double share = min(4.0 * fabs(slope), 1.0), mean
        if share < 1.0:
            self.urge += share
            if self.urge < 1.0:
                return
            self.urge -= 1.0
        slope, curvature = slope / share, curvature / share

        cdef Py_ssize_t i, seat, wait, place = self.n_records % N_RECORDS
        cdef float unused
        self.residuals[place, 0], self.residuals[place, 1] = slope, curvature
        for i in range(self.candidates.shape[0]):
            self.codes[i, place] = read(&self.candidates[i].first, trace, &unused)
        for i in range(work.n_tokens - 1, -1, -1):
            seat = work.tokens[i].family - self.first_seat
            if seat < 0:
                break
            # What the loss would have been without this token, less what it was.
            mean = weigh(work.beliefs[i].mean, weights)
            self.gains[seat] *= 1.0 - 1.0 / N_RECORDS
            self.gains[seat] += mean * (slope + 0.5 * curvature * mean)
        self.n_records += 1
        if self.n_records >= self.next_review:
            wait = max(min(self.n_records, <int> N_RECORDS), self.n_records // 2)
            self.next_review = self.n_records + min(wait, 8 * N_RECORDS)
            self.review(epoch, True)

    cdef void review(self, uint32_t epoch, bint may_unseat) noexcept nogil:
        cdef Py_ssize_t n_pairs = self.pairs.shape[0], n_tried = self.promises.shape[0]
        cdef Py_ssize_t i, seat, best, pair
        cdef double promise, needed
        if not (n_tried and self.seats.shape[0]):
            return
        for i in range(n_tried):
            self.promises[i] = self.try_out((self.next_pair + i) % n_pairs)
        # Once the records are full, a pair has had its time to show some use.
        needed = LEAST_USE if may_unseat and self.n_records >= N_RECORDS else -MOST_HARM
        for seat in range(self.seats.shape[0]):
            if self.gains[seat] < needed:
                self.seat(seat, VACANT)
        for _ in range(MOST_FINALISTS):
            best = 0
            for i in range(n_tried):
                if self.promises[i] > self.promises[best]:
                    best = i
            seat, pair = self.weakest_seat(), (self.next_pair + best) % n_pairs
            needed = max(self.gains[seat], 0.0) + LEAST_LEAD
            if self.promises[best] <= needed:
                break
            if self.seated[seat] != VACANT and not may_unseat:
                break
            # Those seated before it may have explained what it would.
            promise, self.promises[best] = self.try_out(pair), 0.0
            if promise > needed:
                self.seat(seat, pair)
                self.gains[seat] = promise
                self.catch_up(seat, epoch)
        self.next_pair = (self.next_pair + n_tried) % n_pairs

    cdef Py_ssize_t weakest_seat(self) noexcept nogil:
        cdef Py_ssize_t seat, weakest = 0
        for seat in range(self.seats.shape[0]):
            if self.seated[seat] == VACANT:
                return seat
            if self.gains[seat] < self.gains[weakest]:
                weakest = seat
        return weakest

    cdef double try_out(self, Py_ssize_t pair) noexcept nogil:
        """The loss that the pair would have saved on the records; 0 if it is seated."""
        cdef Py_ssize_t seat
        for seat in range(self.seats.shape[0]):
            if self.seated[seat] == pair:
                return 0.0
        cdef double gain = self.fill_cells(pair)
        self.empty_cells(pair)
        return gain

    cdef double fill_cells(self, Py_ssize_t pair) noexcept nogil:
        """Sum the residuals by token, each after it has been foretold by the sums."""
        cdef const uint32_t* first = &self.codes[self.pairs[pair, 0], 0]
        cdef const uint32_t* second = &self.codes[self.pairs[pair, 1], 0]
        cdef const float* residual
        cdef float* cell
        cdef float mean, gain = 0.0
        cdef Py_ssize_t i
        for i in range(min(self.n_records, <int> N_RECORDS)):
            if first[i] and second[i]:
                residual = &self.residuals[i, 0]
                cell = &self.cells[cell_of(first[i], second[i]), 0]
                mean = cell[0] / (cell[1] + TRIAL_PRECISION)
                gain += mean * (residual[0] - <float> 0.5 * residual[1] * mean)
                cell[0] += residual[0]
                cell[1] += residual[1]
        return gain

    cdef void empty_cells(self, Py_ssize_t pair) noexcept nogil:
        cdef const uint32_t* first = &self.codes[self.pairs[pair, 0], 0]
        cdef const uint32_t* second = &self.codes[self.pairs[pair, 1], 0]
        cdef float* cells = &self.cells[0, 0]
        cdef Py_ssize_t i, cell
        for i in range(min(self.n_records, <int> N_RECORDS)):
            cell = cell_of(first[i], second[i])
            cells[2 * cell] = cells[2 * cell + 1] = 0.0

    cdef void catch_up(self, Py_ssize_t seat, uint32_t epoch) noexcept nogil:
        """Teach a new pair the records, and take what it explains out of them."""
        cdef Py_ssize_t i, pair = self.seated[seat]
        cdef const uint32_t* first = &self.codes[self.pairs[pair, 0], 0]
        cdef const uint32_t* second = &self.codes[self.pairs[pair, 1], 0]
        cdef float* residual
        cdef const float* cell
        cdef uint64_t key
        self.fill_cells(pair)
        for i in range(min(self.n_records, <int> N_RECORDS)):
            if first[i] and second[i]:
                residual = &self.residuals[i, 0]
                key = key_of(self.seats[seat].salt, first[i], second[i])
                self.beliefs.add_evidence(key, epoch, residual[0], residual[1])
                cell = &self.cells[cell_of(first[i], second[i]), 0]
                residual[0] -= residual[1] * (cell[0] / (cell[1] + TRIAL_PRECISION))
        self.empty_cells(pair)

    cdef void seat(self, Py_ssize_t seat, Py_ssize_t pair) noexcept nogil:
        cdef Family* family = &self.seats[seat]
        cdef const Family* first
        cdef const Family* second
        cdef const float* variances = &self.variances[max(pair, 0), 0]
        cdef Py_ssize_t lane, index = self.first_seat + seat
        self.seated[seat], self.gains[seat] = pair, 0.0
        family.first.reading = NEVER
        if pair != VACANT:
            first = &self.candidates[self.pairs[pair, 0]]
            second = &self.candidates[self.pairs[pair, 1]]
            family.salt = mix(mix(first.salt, 0), second.salt)
            family.first, family.second = first.first, second.first
        for lane in range(N_LANES):
            self.beliefs.first_variances[index, lane] = variances[lane]
        self.beliefs.reset_prior(index)

    def get_state(self):
        n = min(self.n_records, <int> N_RECORDS)
        return {
            "seated": np.array(self.seated),
            "gains": np.array(self.gains),
            "codes": np.asarray(self.codes)[:, :n].copy(),
            "residuals": np.array(self.residuals)[:n],
            "n_records": self.n_records,
            "next_review": self.next_review,
            "next_pair": self.next_pair,
            "urge": self.urge,
        }

    def set_state(self, state):
        """Call this before the beliefs' own, since it resets the seats' priors."""
        seated = read_array(state, "seated", (len(self.seats),), np.int64)
        if ((seated < VACANT) | (seated >= len(self.pairs))).any():
            raise ValueError("The saved 'seated' names a pair that does not exist.")
        for seat, pair in enumerate(seated):
            self.seat(seat, pair)
        self.gains = read_array(state, "gains", seated.shape)
        self.n_records = read_count(state, "n_records")
        self.next_review = read_count(state, "next_review")
        self.next_pair = read_count(state, "next_pair")
        self.urge = read_share(state, "urge")
        n = min(self.n_records, <int> N_RECORDS)
        codes = read_array(state, "codes", (len(self.candidates), n), np.uint32)
        residuals = read_array(state, "residuals", (n, 2), np.float32)
        if (residuals[:, 1] < 0).any() or (np.abs(residuals) > 1e15).any():
            raise ValueError("The saved 'residuals' are impossible.")
        np.asarray(self.codes)[:, :n] = codes
        np.asarray(self.residuals)[:n] = residuals


cdef inline Py_ssize_t cell_of(uint32_t first, uint32_t second) noexcept nogil:
    return <uint32_t> ((first * 0x85EBCA6BU ^ second) * 0x9E3779B1U) >> (32 - CELL_BITS)
