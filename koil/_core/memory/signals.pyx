"""Each entity's recent course: its bursts, spread, trends and rates of positives.

All of these signals are worked out for every row, and put in its trace as a byte each.
The scout chooses the few that the beliefs are told.
"""

import numpy as np

from koil._core.arrays import empty, zeros
from koil._core.simd import current_path
from koil._core.state import read_array, read_sizes

cimport cython
from libc.math cimport NAN, fabs, fabsf, isnan
from libc.string cimport memcpy, memset

from koil._core.memory.bits cimport bits_of, mix, whole_below
from koil._core.memory.directory cimport ABSENT
from koil._core.memory.lanes cimport (
    PREFETCH,
    encode_signals,
    encode_signals_wide,
    fade,
    keep_each,
    kept_after,
    renew,
)

SUBJECT = np.dtype(
    [("salt", "u8")]
    + [(name, "i4") for name in ("cell", "first_track", "n_tracks", "is_own")]
)
TRACK = np.dtype(
    [(name, "i4") for name in ("kind", "cell", "source", "rank")] + [("unit", "f8")]
)
HEADER = np.dtype(
    [("seen", "f8"), ("labelled", "f8"), ("count", "f4"), ("subject", "i4")]
)
SIGHTING = np.dtype([("subject", "u2"), ("value", "u2"), ("tick", "u4")])

# An event counts for exp(-age / scale). These are in the stream's mean steps.
TIME_SCALES = 4, 32, 256, 2048, 16_384, 131_072
# And these in rows, back from the newest one that has a label.
LABEL_SCALES = 512, 8192, 131_072

# A signal v is coded as `origin + steps * log2(1 + gain |v|)`, with the sign of v. By
# kind, these are the three for each of its signals.
_SIZE, _ODDS, _SHARE, _NOISES = (1, 16, 1), (128, 16, 1), (128, 25, 32), (128, 32, 1.5)
CODING = np.array(
    [
        [_SIZE] * 6,
        [_ODDS] * 3 + [(1, 24, 2)] * 3,
        [_SIZE] * 6,
        [(1, 24, 1)] * 6,
        [_SHARE] * 2 + [_NOISES] * 3 + [(1, 254, 1)],
    ],
    np.float32,
)

cdef enum:
    HEADER_FLOATS = 6
    N_LABEL_SCALES = 3
    FEW_RECORDS = 256  # stay in the cache by themselves

# For the negatives and then the positives, padded to a vector.
cdef float[N_LANES] LABEL_FADING = [1 / scale for scale in LABEL_SCALES] * 2 + [0, 0]
# The shares of a new value in an entity's means and its noise, once it has had many.
cdef float FAST = 1 / 4.0, MEDIUM = 1 / 24.0, SLOW = 1 / 200.0, NOISE = 1 / 48.0
# In events: how much the stream's noise and rate count beside an entity's own.
cdef float POOLED_NOISE = 2, POOLED_RATE = 4
cdef float LARGEST = 1e30, TINY = 1e-30, ONE = 1
# With this added, a cell's low bytes are the signals, which compress well.
cdef int64_t CELL_BASE = <int64_t> 1 << 52


cdef struct Means:
    float last
    float fast
    float medium
    float slow
    float noise  # the mean step from one value to the next
    float rank  # which is 0 only before the first value


cdef inline float share_of(float x, float other) noexcept nogil:
    return (x - other) / (fabsf(x) + fabsf(other) + TINY)


# What an entity's `count`th value weighs in each of its means.
cdef struct Shares:
    float count
    float fast
    float medium
    float slow
    float noise


cdef inline Shares shares_at(float count) noexcept nogil:
    cdef float even = ONE / count, noise = max(ONE / max(count - 1, ONE), NOISE)
    return Shares(count, max(even, FAST), max(even, MEDIUM), max(even, SLOW), noise)


cdef inline float follow(
    Means* means, float x, float rank, const Shares* shares, float pooled, float* out
) noexcept nogil:
    """Move the means on to `x`; return the step, or -1."""
    if means.rank == 0:
        means[0] = Means(x, x, x, x, 0, rank)
        return -1
    cdef float step = fabsf(x - means.last), n_steps = shares.count - 2, scale
    scale = n_steps * means.noise + POOLED_NOISE * pooled
    scale = (n_steps + POOLED_NOISE) / (scale + TINY)
    out[<int> FROM_LAST] = share_of(x, means.last)
    out[<int> FROM_USUAL] = share_of(x, means.medium)
    out[<int> JUMP] = (x - means.medium) * scale
    out[<int> LEVEL] = means.rank
    means.fast += shares.fast * (x - means.fast)
    out[<int> DRIFT] = (means.fast - means.medium) * scale
    out[<int> CREEP] = (means.fast - means.slow) * scale
    means.medium += shares.medium * (x - means.medium)
    means.slow += shares.slow * (x - means.slow)
    means.rank += shares.medium * (rank - means.rank)
    means.noise += shares.noise * (step - means.noise)
    means.last = x
    return step


@cython.final
cdef class Signals:
    """`beat` is the stream's mean step, in the units of a trace's `time_cell`.

    Distinct values are counted by a sketch that all entities share: when did this
    entity last have this value? Its cells are overwritten as new pairs come.
    """

    def __init__(
        self, *, capacity, n_sightings, subjects, tracks, beat, row_cell, time_cell
    ):
        self.subjects, self.tracks, self.beat = subjects, tracks, beat
        self.row_cell, self.time_cell = row_cell, time_cell
        self.is_wide = current_path() != "portable"
        self.fading = [1 / scale for scale in TIME_SCALES] + [0, 0]
        width = HEADER_FLOATS + N_SIGNALS * subjects["n_tracks"].max(initial=0)
        self.directory = Directory(capacity)
        self.table = empty((self.directory.capacity, width), np.float32)
        self.sketch = zeros((n_sightings,), SIGHTING)
        self.noises = np.zeros(len(tracks), np.float32)
        self.drafts = zeros((len(subjects), width), np.float32)
        self.keys = np.zeros(len(subjects), np.uint64)
        self.slots = np.zeros(len(subjects), np.int64)
        self.sightings = np.zeros(len(tracks), SIGHTING)
        self.steps = np.zeros(len(tracks), np.float32)
        self.values = np.zeros(N_SIGNALS * len(tracks), np.float32)
        self.codes = np.zeros(N_SIGNALS * len(tracks), np.int32)
        self.coding = CODING[tracks["kind"]].reshape(-1, 3).T.copy()

    cdef void describe(self, double* trace) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.values.shape[0]
        cdef int64_t cell
        if not n:
            return
        cdef uint32_t tick = <uint32_t> whole_below(trace[self.time_cell] / self.beat)
        for i in range(n):
            self.values[i] = NAN
        for i in range(self.subjects.shape[0]):
            self.keys[i] = key_in(&self.subjects[i], trace)
            if self.keys[i]:
                self.draft(i, trace, tick)
        if self.is_wide:
            encode_signals_wide(&self.codes[0], &self.values[0], &self.coding[0, 0], n)
        else:
            encode_signals(&self.codes[0], &self.values[0], &self.coding[0, 0], n)
        for i in range(self.tracks.shape[0]):
            cell = CELL_BASE
            for j in range(N_SIGNALS):
                cell |= <int64_t> self.codes[N_SIGNALS * i + j] << 8 * j
            trace[self.tracks[i].cell] = <double> cell

    cdef void foresee(self, const double* trace, bint is_next) noexcept nogil:
        """Fetch what a row will need into the cache: first its slots' numbers."""
        cdef Py_ssize_t i, j, slot
        cdef const Subject* subject
        cdef uint64_t key
        if self.directory.size < FEW_RECORDS:
            return
        for i in range(self.subjects.shape[0]):
            subject = &self.subjects[i]
            key = key_in(subject, trace)
            if not is_next:
                self.directory.foresee(key)
                continue
            slot = max(self.directory.guess(key), 0)
            PREFETCH(&self.directory.entries[slot])
            for j in range(0, record_size(subject) + 63, 64):
                PREFETCH(<char*> &self.table[slot, 0] + j)
            for j in range(subject.first_track, subject.first_track + subject.n_tracks):
                if self.tracks[j].kind == DISTINCT:
                    PREFETCH(place_of(self, subject, j, key, trace))

    cdef void draft(
        self, Py_ssize_t i, const double* trace, uint32_t tick
    ) noexcept nogil:
        """An entity's record as it will be after this row, and the row's signals."""
        cdef const Subject* subject = &self.subjects[i]
        cdef Header* header = <Header*> &self.drafts[i, 0]
        cdef Py_ssize_t j, size = record_size(subject)
        cdef double now = trace[self.time_cell], x
        cdef const Track* track
        cdef float* state
        cdef float* out
        cdef float kept[N_LANES]
        cdef float left[N_LANES]
        cdef float age, amount
        cdef Sighting ours, last
        cdef Shares shares

        self.slots[i] = self.directory.find(self.keys[i])
        if self.slots[i] == ABSENT:
            memset(header, 0, size)
            header.seen, header.subject = now, i
        else:
            memcpy(header, &self.table[self.slots[i], 0], size)
        age = <float> min(fabs(now - header.seen) / self.beat, 1e9)
        keep_each(kept, self.fading, age)
        header.seen = now
        header.count += 1
        shares = shares_at(header.count)

        state = <float*> (header + 1)
        for j in range(subject.first_track, subject.first_track + subject.n_tracks):
            track, out = &self.tracks[j], &self.values[N_SIGNALS * j]
            x = trace[track.source]
            if track.kind == COURSE:
                self.steps[j] = -1
                if fabs(x) < LARGEST:
                    self.steps[j] = follow(
                        <Means*> state,
                        <float> x,
                        <float> trace[track.rank],
                        &shares,
                        self.noises[j],
                        out,
                    )
            elif track.kind == RATES:
                self.read_rates(header, out)
            elif track.kind == DISTINCT and x == x:
                ours = Sighting(self.keys[i] >> 48, mix(0, bits_of(x)) >> 48, tick)
                self.sightings[j] = ours
                last = place_of(self, subject, j, self.keys[i], trace)[0]
                age = fabsf(<float> <int32_t> (ours.tick - last.tick))
                if (last.subject != ours.subject) | (last.value != ours.value):
                    age = 1e9
                # The value counts in full, in place of what was left of it.
                keep_each(left, self.fading, age)
                renew(state, out, kept, left)
            else:
                amount = track.kind == COUNTS
                if track.kind == SUMS and fabs(x) < LARGEST:
                    amount = <float> min(fabs(x) / track.unit, 1e9)
                fade(state, out, kept, amount)
                if track.kind == SUMS:
                    memcpy(out, state, 4 * N_SIGNALS)
            state += N_SIGNALS

    cdef void read_rates(self, const Header* header, float* out) noexcept nogil:
        cdef const float* counts = <const float*> (header + 1) + N_SIGNALS
        cdef float age = <float> min(fabs(self.last_labelled - header.labelled), 1e9)
        cdef float rate = <float> ((self.n_positives + 0.5) / (self.n_labels + 1.0))
        cdef float kept, above, below
        cdef int k
        for k in range(N_LABEL_SCALES):
            kept = kept_after(age * LABEL_FADING[k])
            out[N_LABEL_SCALES + k] = counts[N_LABEL_SCALES + k] * kept
            # Its odds are so many times the stream's, or so many times less; less 1.
            above = (out[N_LABEL_SCALES + k] + POOLED_RATE * rate) * (ONE - rate)
            below = (counts[k] * kept + POOLED_RATE * (ONE - rate)) * rate
            out[k] = (above - below) / (min(above, below) + TINY)

    cdef void observe(self, const double* trace) noexcept nogil:
        """Keep what `describe` has just made of this trace."""
        cdef Py_ssize_t i, j, slot, size
        cdef const Subject* subject
        cdef const Track* track
        cdef bint is_back
        cdef uint64_t key
        cdef float rate
        for i in range(self.subjects.shape[0]):
            subject, slot = &self.subjects[i], self.slots[i]
            if not (subject.is_own and self.keys[i]):
                continue
            # A subject before this one may have taken its slot.
            key = self.keys[i]
            is_back = slot != ABSENT and self.directory.entries[slot].key == key
            if not is_back:
                slot = self.directory.admit(key)
            self.directory.credit(slot, is_back, False)
            size = record_size(subject) if is_back else 4 * self.table.shape[1]
            memcpy(&self.table[slot, 0], &self.drafts[i, 0], size)
            for j in range(subject.first_track, subject.first_track + subject.n_tracks):
                track = &self.tracks[j]
                if track.kind == DISTINCT and not isnan(trace[track.source]):
                    place_of(self, subject, j, key, trace)[0] = self.sightings[j]
                elif track.kind == COURSE and self.steps[j] >= 0:
                    rate = ONE / 64 if self.noises[j] else ONE
                    self.noises[j] += rate * (self.steps[j] - self.noises[j])

    cdef void note(self, const double* trace, int y, bint undo) noexcept nogil:
        cdef double row = trace[self.row_cell], sign = -1.0 if undo else 1.0
        cdef Py_ssize_t i, k, slot
        cdef Header* header
        cdef float* counts
        cdef float kept[N_LANES]
        cdef float age
        cdef uint64_t key
        self.last_labelled = max(self.last_labelled, row)
        self.n_labels = max(self.n_labels + sign, 0.0)
        self.n_positives = min(max(self.n_positives + sign * y, 0.0), self.n_labels)
        for i in range(self.subjects.shape[0]):
            key = key_in(&self.subjects[i], trace)
            slot = self.directory.find(key) if self.subjects[i].is_own else ABSENT
            if slot == ABSENT:
                continue
            self.directory.credit(slot, False, y and not undo)
            header = <Header*> &self.table[slot, 0]
            counts = <float*> (header + 1) + N_SIGNALS
            age = <float> min(fabs(row - header.labelled), 1e9)
            keep_each(kept, LABEL_FADING, age)
            if row > header.labelled:
                for k in range(N_SIGNALS):
                    counts[k], kept[k] = counts[k] * kept[k], 1
            counts += N_LABEL_SCALES * y
            for k in range(N_LABEL_SCALES):
                counts[k] = max(counts[k] + <float> sign * kept[k], 0)
            header.labelled = max(header.labelled, row)

    def get_state(self):
        table = np.asarray(self.table)[:self.directory.size]
        headers = table[:, :HEADER_FLOATS].copy().view(HEADER).ravel()
        tracks = table[:, HEADER_FLOATS:]
        sketch = np.asarray(self.sketch).view(np.uint64)
        return self.directory.get_state() | {
            **{name: headers[name].copy() for name in HEADER.names},
            "tracks": tracks.copy(),
            "places": np.flatnonzero(sketch).astype(np.uint32),
            "sightings": sketch[sketch != 0],
            "noises": np.array(self.noises),
            "labels": np.array([self.last_labelled, self.n_labels, self.n_positives]),
        }

    def set_state(self, state):
        self.directory.set_state(state)
        table = np.asarray(self.table)[:self.directory.size]
        headers = np.zeros(len(table), HEADER)
        for name in HEADER.names:
            headers[name] = read_array(state, name, headers.shape, HEADER[name])
        shape = table[:, HEADER_FLOATS:].shape
        tracks = read_array(state, "tracks", shape, np.float32)
        subjects = headers["subject"]
        is_known = (subjects >= 0) & (subjects < len(self.keys))
        if not is_known.all() or (headers["count"] < 1).any():
            raise ValueError("The saved signals are impossible.")
        table[:, :HEADER_FLOATS] = headers.view(np.float32).reshape(-1, HEADER_FLOATS)
        table[:, HEADER_FLOATS:] = tracks

        sketch = np.asarray(self.sketch).view(np.uint64)
        places = read_array(state, "places", (len(state["places"]),), np.uint32)
        if (places >= len(sketch)).any():
            raise ValueError("The saved 'places' are outside the sketch.")
        sketch[places] = read_array(state, "sightings", places.shape, np.uint64)
        self.noises = read_array(state, "noises", (len(self.tracks),), np.float32)
        self.last_labelled, self.n_labels, self.n_positives = read_sizes(
            state, "labels", (3,)
        )


cdef inline Py_ssize_t record_size(const Subject* subject) noexcept nogil:
    return sizeof(Header) + N_SIGNALS * sizeof(float) * subject.n_tracks


cdef inline uint64_t key_in(const Subject* subject, const double* trace) noexcept nogil:
    """0 if the row does not name one."""
    cdef double name = trace[subject.cell]
    return mix(subject.salt, bits_of(name)) if name == name else 0


cdef inline Sighting* place_of(
    Signals self,
    const Subject* subject,
    Py_ssize_t track,
    uint64_t key,
    const double* trace,
) noexcept nogil:
    """The sketch's cell for an entity with the value that a track finds in the row."""
    cdef double value = trace[self.tracks[track].source]
    key = mix(key + track - subject.first_track, bits_of(value))
    return &self.sketch[key >> 32 & (self.sketch.shape[0] - 1)]
