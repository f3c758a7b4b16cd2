"""Chooses, as the stream goes, which pairs of columns and signals get tokens."""

import numpy as np

from koil._core.state import read_array, read_count, read_share

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from koil._core.memory.bits cimport mix
from koil._core.memory.lanes cimport N_LANES, Workspace, add_up, weigh
from koil._core.memory.signals cimport N_SIGNALS, codes_in
from koil._core.memory.tokens cimport HAT, LINE, NEVER, Part, key_of, read, read_signal

SIGNAL = np.dtype([("salt", "u8"), ("cell", "i4"), ("effect", "i4")])

cdef enum:
    VACANT = -1
    CELL_BITS = 14
    NO_CELL = 1 << CELL_BITS  # for a record in which a pair has no token
    FIRST_REVIEW = 256
    MOST_FINALISTS = 24
    PADDING = 16  # or else a record's codes would compete for one set of the cache
    N_FOLDS = 6
    N_BINS = 16  # of a signal

# In a trial, the precision of the prior of each of a pair's tokens.
cdef float TRIAL_PRECISION = 100
# In units of the loss: the lead that wins a seat, and the gains that lose one.
cdef double LEAST_LEAD = 0.5, MOST_HARM = 2.0, LEAST_USE = 0.25
# The same for signals, which have few tokens, and of which hundreds are tried.
cdef double SIGNAL_PRECISION = 30, SIGNAL_LEAD = 2.5
# Between two doublings of the records. Each further look gives luck another chance.
cdef double HASTY_LEAD = 8.0


cdef struct Residual:
    float slope
    float curvature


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
    n_tried : int
        The pairs in one review.
    signals : SignalScout
        It shares the records.
    """

    def __init__(
        self,
        Beliefs beliefs,
        families,
        candidates,
        pairs,
        variances,
        seated,
        n_tried,
        signals,
    ):
        self.signals = signals
        self.variances = np.array(variances, np.float32)
        self.beliefs, self.candidates, self.pairs = beliefs, candidates, pairs
        self.first_seat = len(families) - len(seated)
        self.seats = families[self.first_seat:]
        self.seated, self.gains = np.array(seated), np.zeros(len(seated))
        self.promises = np.zeros(n_tried)
        self.codes = np.empty((len(candidates), N_RECORDS + PADDING), np.uint32)
        self.residuals = np.zeros((N_RECORDS, 2), np.float32)
        self.rows = np.zeros(N_RECORDS, np.uint32)
        self.cells = np.zeros((NO_CELL + 1, 2), np.float32)
        self.places = np.zeros(N_RECORDS, np.uint32)
        self.earlier = np.zeros((N_RECORDS, 2), np.float32)
        self.savings = np.zeros(N_RECORDS, np.float32)
        self.next_review = FIRST_REVIEW
        for seat, pair in enumerate(seated):
            self.seat(seat, pair)

    cdef bint learn(
        self, const double* trace, uint32_t row, uint32_t epoch, const float* weights
    ) noexcept nogil:
        """Take note of the lesson that the beliefs have just had.

        Return whether the seats have been reviewed.
        """
        cdef const Workspace* work = &self.beliefs.work
        cdef double slope = weigh(work.surprise.slope, weights)
        cdef double curvature = weigh(work.surprise.curvature, weights)
        # Easy lessons are recorded in turn, and then stand for those left out.
        cdef double share = min(4.0 * fabs(slope), 1.0), mean
        if share < 1.0:
            self.urge += share
            if self.urge < 1.0:
                return False
            self.urge -= 1.0
        slope, curvature = slope / share, curvature / share

        cdef Py_ssize_t i, seat, wait, place = self.n_records % N_RECORDS
        cdef const Part* part
        cdef float unused
        self.residuals[place, 0], self.residuals[place, 1] = slope, curvature
        self.rows[place] = row
        for i in range(self.candidates.shape[0]):
            part = &self.candidates[i].first
            self.codes[i, place] = read(part.reading, part, trace, &unused)
        for i in range(work.n_tokens - 1, -1, -1):
            seat = work.tokens[i].family - self.first_seat
            if seat < 0:
                break
            # What the loss would have been without this token, less what it was.
            mean = weigh(work.beliefs[i].mean, weights)
            self.gains[seat] *= 1.0 - 1.0 / N_RECORDS
            self.gains[seat] += mean * (slope + 0.5 * curvature * mean)
        self.signals.record(place, trace, &self.residuals[place, 0], weights)
        self.n_records += 1
        cdef bint is_due = is_signals_turn(self.n_records)
        if is_due:
            self.signals.review(&self.residuals[0, 0], self.n_records, epoch)
        if self.n_records >= self.next_review:
            wait = max(min(self.n_records, <int> N_RECORDS), self.n_records // 2)
            self.next_review = self.n_records + min(wait, 8 * N_RECORDS)
            self.review(epoch, True)
            return True
        return is_due

    cdef void take_back(self, uint32_t row) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(min(self.n_records, <int> N_RECORDS)):
            if self.rows[i] == row:
                self.residuals[i, 0] = self.residuals[i, 1] = 0.0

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
            seat = weakest_seat(self.seated, self.gains)
            pair = (self.next_pair + best) % n_pairs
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

    cdef double try_out(self, Py_ssize_t pair) noexcept nogil:
        """The loss that the pair would have saved on the records; 0 if it is seated."""
        cdef Py_ssize_t seat
        for seat in range(self.seats.shape[0]):
            if self.seated[seat] == pair:
                return 0.0
        cdef double gain = self.fill_cells(pair)
        self.empty_cells()
        return gain

    cdef double fill_cells(self, Py_ssize_t pair) noexcept nogil:
        """Sum the residuals by token, each after it has been foretold by the sums."""
        cdef const uint32_t* first = &self.codes[self.pairs[pair, 0], 0]
        cdef const uint32_t* second = &self.codes[self.pairs[pair, 1], 0]
        cdef const Residual* residuals = <Residual*> &self.residuals[0, 0]
        cdef Residual* cells = <Residual*> &self.cells[0, 0]
        cdef Residual* earlier = <Residual*> &self.earlier[0, 0]
        cdef uint32_t* places = &self.places[0]
        cdef float* savings = &self.savings[0]
        cdef Py_ssize_t i, n = min(self.n_records, <int> N_RECORDS)
        cdef Residual own, sums
        cdef float mean
        # Only the second loop has to go in order; the others are vectorised.
        for i in range(n):
            places[i] = cell_of(first[i], second[i])
        for i in range(n):
            own, sums = residuals[i], cells[places[i]]
            cells[places[i]] = Residual(
                sums.slope + own.slope, sums.curvature + own.curvature
            )
            earlier[i] = sums
        for i in range(n):
            mean = earlier[i].slope / (earlier[i].curvature + TRIAL_PRECISION)
            mean *= residuals[i].slope - <float> 0.5 * residuals[i].curvature * mean
            savings[i] = mean if places[i] != NO_CELL else 0
        return add_up(savings, n)

    cdef void empty_cells(self) noexcept nogil:
        cdef Residual* cells = <Residual*> &self.cells[0, 0]
        cdef const uint32_t* places = &self.places[0]
        cdef Py_ssize_t i
        for i in range(min(self.n_records, <int> N_RECORDS)):
            cells[places[i]] = Residual(0, 0)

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
                cell = &self.cells[self.places[i], 0]
                residual[0] -= residual[1] * (cell[0] / (cell[1] + TRIAL_PRECISION))
        self.empty_cells()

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
            "rows": np.array(self.rows)[:n],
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
        if "rows" in state:
            np.asarray(self.rows)[:n] = read_array(state, "rows", (n,), np.uint32)


# Residuals summed by a signal's value. The first bin is for rows that have none.
cdef struct Histogram:
    Residual bins[N_BINS + 1]


cdef double cross_validate(Histogram* folds) noexcept nogil:
    """The loss that a bent line saves on each stretch of records, fitted on the rest.

    A stretch's own mean is taken out, so that to tell the time is worth nothing.
    """
    cdef Residual whole[N_BINS + 1]
    cdef Residual* own
    cdef Py_ssize_t fold, k
    cdef double q, r, slope, mean, centre = 0.0, spread = 0.0, gain = 0.0
    memset(whole, 0, sizeof(whole))
    for fold in range(N_FOLDS):
        own, q, r = folds[fold].bins, 0.0, 1e-9
        for k in range(1, N_BINS + 1):
            q, r = q + own[k].slope, r + own[k].curvature
        mean = q / r
        for k in range(1, N_BINS + 1):
            own[k].slope -= <float> (own[k].curvature * mean)
            whole[k].slope += own[k].slope
            whole[k].curvature += own[k].curvature

    r = 1e-9
    for k in range(1, N_BINS + 1):
        r += whole[k].curvature
        centre += k * whole[k].curvature
        spread += k * k * whole[k].curvature
    centre /= r
    spread = max(spread / r - centre * centre, 0.25)
    for fold in range(N_FOLDS):
        own, slope, r = folds[fold].bins, 0.0, SIGNAL_PRECISION * spread
        for k in range(1, N_BINS + 1):
            slope += (k - centre) * (whole[k].slope - own[k].slope)
            r += (k - centre) * (k - centre) * (whole[k].curvature - own[k].curvature)
        slope /= r
        for k in range(1, N_BINS + 1):
            q, r = whole[k].slope - own[k].slope, whole[k].curvature - own[k].curvature
            mean = slope * (k - centre)
            mean += (q - r * mean) / (r + SIGNAL_PRECISION)
            gain += mean * (own[k].slope - 0.5 * own[k].curvature * mean)
    return gain


cdef inline bint is_signals_turn(int64_t n_records) noexcept nogil:
    """Twice in each doubling of the records, and then whenever half of them are new."""
    if n_records >= N_RECORDS:
        return n_records % (N_RECORDS // 2) == 0
    return 48 <= n_records < 4 * (n_records & -n_records)


@cython.final
cdef class SignalScout:
    """Gives seats to the signals that foretell the residuals of recent lessons.

    A seated signal has three tokens: a line, and two hats that bend it.

    Parameters
    ----------
    families : ndarray
        The memory's, of which the scout rewrites the `seats`.
    seats : slice
    signals : ndarray
        Each track's signals in turn.
    """

    def __init__(self, Beliefs beliefs, families, seats, signals):
        self.beliefs, self.signals = beliefs, signals
        self.first_seat, self.seats = seats.start, families[seats]
        self.seated = np.full(len(self.seats) // TOKENS_A_SIGNAL, VACANT, np.int64)
        self.gains, self.promises = np.zeros(len(self.seated)), np.zeros(len(signals))
        n_tracks = len(signals) // N_SIGNALS
        self.codes = np.empty((n_tracks, N_RECORDS + PADDING), np.uint64)

    cdef void record(
        self,
        Py_ssize_t place,
        const double* trace,
        const float* residual,
        const float* weights,
    ) noexcept nogil:
        cdef const Workspace* work = &self.beliefs.work
        cdef Py_ssize_t i, family, seat
        cdef double mean = 0.0
        for i in range(self.codes.shape[0]):
            self.codes[i, place] = codes_in(trace[self.signals[N_SIGNALS * i].cell])
        for i in range(work.n_tokens - 1, -1, -1):
            family = work.tokens[i].family - self.first_seat
            if family < 0:
                break
            if family < self.seats.shape[0]:
                mean += work.tokens[i].weight * weigh(work.beliefs[i].mean, weights)
                if family % TOKENS_A_SIGNAL == 0:
                    seat = family // TOKENS_A_SIGNAL
                    self.gains[seat] *= 1.0 - 1.0 / N_RECORDS
                    self.gains[seat] += mean * (residual[0] + 0.5 * residual[1] * mean)
                    mean = 0.0

    cdef void review(
        self, float* residuals, int64_t n_records, uint32_t epoch
    ) noexcept nogil:
        cdef Py_ssize_t i, seat, best, n = min(n_records, <int> N_RECORDS)
        cdef double promise, needed, lead = HASTY_LEAD if n & (n - 1) else SIGNAL_LEAD
        cdef double again[N_SIGNALS]
        if not self.signals.shape[0]:
            return
        for i in range(self.codes.shape[0]):
            self.try_out(i, residuals, n_records, &self.promises[N_SIGNALS * i])
        needed = LEAST_USE if n_records >= N_RECORDS else -MOST_HARM
        for seat in range(self.seated.shape[0]):
            if self.seated[seat] != VACANT:
                self.promises[self.seated[seat]] = 0.0
                if self.gains[seat] < needed:
                    self.seat(seat, VACANT, 0, 0)
        for _ in range(MOST_FINALISTS):
            best = 0
            for i in range(self.signals.shape[0]):
                if self.promises[i] > self.promises[best]:
                    best = i
            seat = weakest_seat(self.seated, self.gains)
            needed = max(self.gains[seat], 0.0) + lead
            if self.promises[best] <= needed:
                break
            # Those seated before it may have explained what it would.
            self.try_out(best // N_SIGNALS, residuals, n_records, again)
            promise, self.promises[best] = again[best % N_SIGNALS], 0.0
            if promise > needed:
                self.seated[seat] = best
                self.catch_up(seat, residuals, n, epoch)
                self.gains[seat] = promise

    cdef void try_out(
        self, Py_ssize_t track, const float* residuals, int64_t n_records, double* gains
    ) noexcept nogil:
        """The loss that each of a track's signals would have saved on the records."""
        cdef Histogram sums[N_SIGNALS][N_FOLDS]
        cdef Py_ssize_t n = min(n_records, <int> N_RECORDS), fold, i, place, j
        cdef Residual* total
        cdef Residual residual
        cdef uint64_t codes
        memset(sums, 0, sizeof(sums))
        for fold in range(N_FOLDS):
            for i in range(n * fold // N_FOLDS, n * (fold + 1) // N_FOLDS):
                place = (n_records - n + i) & (N_RECORDS - 1)
                codes = self.codes[track, place]
                residual = (<Residual*> residuals)[place]
                for j in range(N_SIGNALS):
                    total = &sums[j][fold].bins[((codes >> 8 * j & 255) + 15) >> 4]
                    total.slope += residual.slope
                    total.curvature += residual.curvature
        for j in range(N_SIGNALS):
            gains[j] = cross_validate(sums[j])

    cdef void catch_up(
        self, Py_ssize_t seat, float* residuals, Py_ssize_t n, uint32_t epoch
    ) noexcept nogil:
        """Fit a signal's tokens to the records, and take what they explain out."""
        cdef Py_ssize_t signal = self.seated[seat], i, code, token
        cdef const uint64_t* codes = &self.codes[signal // N_SIGNALS, 0]
        cdef int shift = 8 * (signal % N_SIGNALS)
        cdef double sums[256][2]
        cdef double fitted[256]
        cdef double q, r = 1e-9, centre = 0.0, spread = 0.0
        memset(sums, 0, sizeof(sums))
        memset(fitted, 0, sizeof(fitted))
        for i in range(n):
            sums[codes[i] >> shift & 255][0] += residuals[2 * i]
            sums[codes[i] >> shift & 255][1] += residuals[2 * i + 1]
        for code in range(1, 256):
            r += sums[code][1]
            centre += code * sums[code][1]
            spread += code * code * sums[code][1]
        centre /= r
        spread = sqrt(max(spread / r - centre * centre, 64.0))
        self.seat(seat, signal, <float> centre, <float> (1.0 / spread))

        cdef const Family* family
        cdef const Part* part
        cdef Py_ssize_t first
        cdef float weights[256]
        cdef uint32_t tokens[257]
        cdef uint64_t key
        for token in range(TOKENS_A_SIGNAL):
            family, first = &self.seats[TOKENS_A_SIGNAL * seat + token], 1
            part = &family.first
            for code in range(1, 256):
                tokens[code] = read_signal(part.reading, part, code, &weights[code])
            tokens[256] = 0
            for code in range(1, 256):
                if tokens[code] == tokens[code + 1]:
                    continue
                q = r = 0.0
                for i in range(first, code + 1):
                    q += weights[i] * (sums[i][0] - sums[i][1] * fitted[i])
                    r += weights[i] * weights[i] * sums[i][1]
                key = key_of(family.salt, tokens[code], 1)
                self.beliefs.clear_evidence(key)
                if r > 0:
                    self.beliefs.add_evidence(key, epoch, <float> q, <float> r)
                for i in range(first, code + 1):
                    fitted[i] += weights[i] * q / (r + SIGNAL_PRECISION)
                first = code + 1
        for i in range(n):
            code = codes[i] >> shift & 255
            residuals[2 * i] -= <float> (residuals[2 * i + 1] * fitted[code])

    cdef void seat(
        self, Py_ssize_t seat, Py_ssize_t signal, float centre, float gain
    ) noexcept nogil:
        cdef Family* family
        cdef Py_ssize_t token
        cdef const Signal* chosen = &self.signals[max(signal, 0)]
        cdef int place = max(signal, 0) % N_SIGNALS
        cdef Part part = Part(LINE, chosen.cell, 0, place, centre, gain)
        self.seated[seat], self.gains[seat] = signal, 0.0
        for token in range(TOKENS_A_SIGNAL):
            family = &self.seats[TOKENS_A_SIGNAL * seat + token]
            if token:
                # A hat spans two bins, and the second's peaks are between the first's.
                part.reading, part.gain = HAT, 0.5 * N_BINS / 256
                part.centre = -256.0 / N_BINS * token
            family.salt, family.effect = mix(chosen.salt, token), chosen.effect
            family.first = part
            if signal == VACANT:
                family.first.reading = NEVER
            self.beliefs.reset_prior(self.first_seat + TOKENS_A_SIGNAL * seat + token)

    def get_state(self, n_records):
        lines = np.asarray(self.seats)["first"][::TOKENS_A_SIGNAL]
        return {
            "seated": np.array(self.seated),
            "centres": lines["centre"].copy(),
            "line_gains": lines["gain"].copy(),
            "gains": np.array(self.gains),
            "codes": np.asarray(self.codes)[:, :min(n_records, <int> N_RECORDS)].copy(),
        }

    def set_state(self, state, n_records):
        """Call this before the beliefs' own, since it resets the seats' priors."""
        shape, n = (len(self.seated),), min(n_records, <int> N_RECORDS)
        seated = read_array(state, "seated", shape, np.int64)
        centres = read_array(state, "centres", shape, np.float32)
        gains = read_array(state, "line_gains", shape, np.float32)
        if ((seated < VACANT) | (seated >= len(self.signals))).any():
            raise ValueError("The saved 'seated' names a signal that does not exist.")
        if (np.abs(centres) > 256).any() or (np.abs(gains) > 1).any():
            raise ValueError("The saved signals' lines are impossible.")
        for seat, signal in enumerate(seated):
            if signal != VACANT:
                self.seat(seat, signal, centres[seat], gains[seat])
        self.gains = read_array(state, "gains", shape)
        np.asarray(self.codes)[:, :n] = read_array(
            state, "codes", (len(self.codes), n), np.uint64
        )


cdef Py_ssize_t weakest_seat(
    const int64_t[::1] seated, const double[::1] gains
) noexcept nogil:
    cdef Py_ssize_t seat, weakest = 0
    for seat in range(seated.shape[0]):
        if seated[seat] == VACANT:
            return seat
        if gains[seat] < gains[weakest]:
            weakest = seat
    return weakest


cdef inline uint32_t cell_of(uint32_t first, uint32_t second) noexcept nogil:
    cdef uint32_t mixed = (first * 0x85EBCA6BU ^ second) * 0x9E3779B1U
    # Every code is odd, but for the 0 that stands for none.
    return mixed >> (32 - CELL_BITS) if first & second else <uint32_t> NO_CELL
