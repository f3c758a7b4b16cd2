"""The memory in plain NumPy and float64, with dictionaries that never fill up.

It follows the same `Plan` as the compiled one, and makes the same traces from a stream
with no stray times and no flood of wrong labels.
"""

import math
import struct
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_ndtr

from koil._core.memory.histories import Fact
from koil._core.memory.signals import CODING, LABEL_SCALES, TIME_SCALES, Kind
from koil._core.memory.tokens import Reading

EPOCH = 128
EARLY_REVIEWS = {size << k for size in (48, 64) for k in range(7)}  # of signals
NEVER, ALWAYS, VALUE, MAGNITUDE, STEP, SLOPE, TENT, TAIL, BITS, WORDS, LINE, HAT = (
    reading.value for reading in Reading.__members__.values()
)
NO_PART = NEVER, 0, 0, 0, 0.0, 0.0
UNKNOWN = np.zeros(8), np.zeros(8), 0
GRID = np.arange(-256, 257) / 32
LOSS = -log_ndtr(GRID)
HAZARD = np.exp(LOSS - GRID**2 / 2) / np.sqrt(2 * np.pi)


def likelihood(z):
    """The probit loss at a margin, minus its slope, and its curvature."""
    return [np.interp(z, GRID, f) for f in (LOSS, HAZARD, HAZARD * (HAZARD + GRID))]


def bits_of(x):
    return int.from_bytes(struct.pack(">d", x + 0.0 if x == x else math.nan))


def mix(key, part):
    key = (key ^ part ^ part >> 32) * 0x9E3779B97F4A7C15 % 2**64
    return (key ^ key >> 29) * 0xBF58476D1CE4E5B9 % 2**64


def rough_log2(x):
    fraction, exponent = np.frexp(x)
    return exponent + 2 * fraction - 2


def grade(x, steps, most):
    return int(min(1 + steps * rough_log2(1 + abs(x)), most))


def read(part, trace):
    """What a part finds in its cell, and the token's weight; None for no token."""
    reading, cell, size, start, centre, gain = part
    x = trace[cell]
    if reading in (ALWAYS, VALUE):
        return (bits_of(x) if reading == VALUE else 0), 1.0
    if reading == MAGNITUDE:
        return bits_of(x) >> (52 - size), 1.0
    if reading == NEVER or x != x:
        return None
    if reading in (LINE, HAT):
        code = int(x) >> 8 * start & 255
        return read_signal(reading, (code - centre) * gain) if code else None
    if reading == BITS:
        found = (int(x) >> start) % 2**size
        return (found, 1.0) if found else None
    if reading == SLOPE:
        return 0, 2 * x - 1
    if reading == TAIL:
        weight = 64 * abs(x - 0.5) - 31
        return (int(x > 0.5), weight) if weight > 0 else None
    step, within = divmod(x * size, 1)
    return int(step), 1 - abs(2 * within - 1) if reading == TENT else 1.0


def read_signal(reading, x):
    return (0, x) if reading == LINE else (int(x), 1 - abs(2 * (x % 1) - 1))


def code_of(step):
    return step * 0x9E3779B97F4A7C15 % 2**64 >> 32 | 1


def tokenize(families, trace):
    """Yield each token's key, family and weight."""
    trace = trace.tolist()
    for i, (salt, first, second, _, usual_cell, usual) in enumerate(families):
        if first[0] == WORDS:
            words = [w for w in trace[first[1] : first[1] + first[2]] if w == w]
            yield from (((salt, word), i, len(words) ** -0.25) for word in words)
        elif trace[usual_cell] != usual:
            parts = [first] if second[0] == NEVER else [first, second]
            found = [read(part, trace) for part in parts]
            if None not in found:
                yield (salt, *(code_of(step) for step, _ in found)), i, found[0][1]


class Hedge:
    def __init__(self, rate):
        self.rate, self.n = rate, 0
        self.losses, self.weights = np.zeros(8), np.full(8, 1 / 8)

    def learn(self, scores, y, weight):
        self.losses += weight * likelihood((2 * y - 1) * scores)[0]
        self.n += 1
        if self.n % 16 == 0:
            self.losses *= 1 - 16 / np.clip(self.n / 4, 250, 20_000)
            regrets = np.minimum(self.rate * (self.losses - self.losses.min()), 20)
            odds = (1 - regrets / 64) ** 64
            self.weights = odds / odds.sum()


class Beliefs:
    def __init__(self, plan):
        self.first, self.fading = plan.variances.copy(), EPOCH * plan.fading
        self.prior = self.first.copy()
        self.slope, self.curvature = np.zeros((2, *self.first.shape))
        self.evidence = {}  # by key: the precision gained, the shift, and the epoch
        self.n = 0

    def recall(self, tokens, epoch):
        """Each token's means and variances."""
        known = [self.evidence.get(key, UNKNOWN) for key, *_ in tokens]
        gained, shift, stamp = map(np.array, zip(*known, strict=True))
        families = [family for _, family, _ in tokens]
        prior = self.prior[families]
        variance = 1 / (gained + 1 / prior)
        t = self.fading[families] * np.maximum(epoch - stamp, 0)[:, None]
        kept = 1 / (1 + t + t**2 / 2)
        return shift * variance * kept, prior + (variance - prior) * kept**2

    def learn(self, tokens, epoch, y, weight):
        """Return the slope and curvature of the label's log likelihood."""
        means, variances = self.recall(tokens, epoch)
        x = np.array([w for *_, w in tokens])
        sign, spread = 2 * y - 1, np.sqrt(1 + x**2 @ variances)
        _, hazard, bend = likelihood(sign * (x @ means) / spread)
        left = 1 + (weight - 1) * bend * (1 - spread**-2)
        copies = weight / (left if weight > 0 else np.maximum(left, 0.5))
        q, r = copies * sign * hazard / spread, copies * bend / spread**2
        families, x = [family for _, family, _ in tokens], x[:, None]
        precisions = np.minimum(1 / (variances * (1 - variances * x**2 * r)), 16384)
        gained = np.maximum(precisions - 1 / self.prior[families], 0)
        shifts = (means + variances * x * q) * precisions
        for (key, *_), *evidence in zip(tokens, gained, shifts, strict=True):
            stamp = self.evidence.get(key, UNKNOWN)[-1]
            if weight > 0 or key in self.evidence:
                self.evidence[key] = *evidence, max(epoch * (weight > 0), stamp)
        leverage = x * means * variances / self.prior[families]
        np.add.at(self.slope, families, q * leverage)
        np.add.at(self.curvature, families, np.maximum(r, 0) * leverage**2)
        self.n += 1
        if self.n % 64 == 0:
            step = np.clip(self.slope / (self.curvature + 0.2), -0.5, 0.5)
            step[0] = 0  # the bias
            self.prior *= (2 + step) / (2 - step)
            self.prior = np.clip(self.prior, self.first / 300, self.first * 30)
            self.slope, self.curvature = 0 * self.slope, 0.998 * self.curvature
        return means, q, r

    def reset(self, family, variances):
        self.prior[family] = self.first[family] = variances
        self.slope[family] = self.curvature[family] = 0


@dataclass
class History:
    count: int = 0
    last_seen: float = 0.0
    labels: dict = field(default_factory=dict)  # by row
    usual: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def facts(self, row, now, amounts):
        facts = {Fact.COUNT: grade(self.count, 1, 31)}
        if self.count:
            facts[Fact.GAP] = grade(now - self.last_seen, 0.5, 31)
        rows = sorted(self.labels)
        labels = [self.labels[row] for row in rows]
        if labels:
            facts[Fact.NEGATIVES] = grade(labels.count(0), 1, 15)
            facts[Fact.POSITIVES] = grade(labels.count(1), 1, 15)
        if any(labels):
            facts[Fact.LATEST] = int("".join(map(str, [1, *labels[-3:]])), 2)
            facts[Fact.SINCE_POSITIVE] = grade(
                row - rows[~labels[::-1].index(1)], 1, 31
            )
        if streak := [*labels[::-1], 0].index(0):
            facts[Fact.STREAK] = grade(row - rows[-streak], 4, 127)
        for j, x in enumerate(amounts):
            if self.count > 2 and np.isfinite(x):
                change = (x - self.usual[j]) / (abs(x) + abs(self.usual[j]) + 1e-300)
                facts[Fact.RELATIVE + 5 * j] = int(16 + 15 * change)
        return sum(value << start for start, value in facts.items())

    def observe(self, now, amounts):
        self.count, self.last_seen = self.count + 1, now
        for j in np.flatnonzero(np.isfinite(amounts)):
            self.usual[j] += max(1 / self.count, 0.02) * (amounts[j] - self.usual[j])


def kept_after(age, scales):
    t = age / np.array(scales)
    return 1 / (1 + t + t**2 / 2 + t**3 / 4)


def share_of(x, other):
    return (x - other) / (abs(x) + abs(other) + 1e-30)


@dataclass
class Course:
    """An entity's signals. `tracks` has six numbers for each of its subject's."""

    seen: float
    tracks: np.ndarray
    count: int = 0
    labelled: float = 0.0


class Signals:
    def __init__(self, plan):
        self.plan, self.beat = plan, plan.survey.pace or 1
        self.courses, self.sightings, self.noises = {}, {}, defaultdict(float)
        self.last_labelled, self.labels = 0, np.zeros(2)

    def subjects(self, trace):
        for salt, cell, first, n, is_own in self.plan.subjects.tolist():
            key = None if np.isnan(trace[cell]) else (salt, trace[cell])
            yield key, self.plan.tracks[first : first + n].tolist(), is_own

    def observe(self, trace):
        now, kept = trace[self.plan.time_cell], {}
        for key, tracks, is_own in self.subjects(trace):
            course = deepcopy(
                self.courses.get(key, Course(now, np.zeros((len(tracks), 6))))
            )
            fading = kept_after(abs(now - course.seen) / self.beat, TIME_SCALES)
            course.seen, course.count = now, course.count + 1
            for track, state in zip(tracks, course.tracks, strict=False):
                values = np.full(6, np.nan)
                if key:
                    values = self.follow(key, course, track, state, fading, trace)
                origins, steps, gains = CODING[track[0]].T
                steps = steps * np.sign(values) * rough_log2(1 + gains * abs(values))
                codes = np.nan_to_num(np.clip(origins + steps + 0.5, 1, 255)).astype(
                    int
                )
                trace[track[1]] = 2**52 + codes @ 256 ** np.arange(6)
            if key and is_own:
                kept[key] = course
        self.courses |= kept

    def follow(self, key, course, track, state, fading, trace):
        """Move a track's `state` on to this row, and return its signals."""
        kind, cell, source, rank, unit = track
        x = trace[source]
        if kind == Kind.RATES:
            age = self.last_labelled - course.labelled
            counts = state.reshape(2, 3) * kept_after(age, LABEL_SCALES)
            rates = (self.labels[:, None] + 0.5) / (self.labels.sum() + 1)
            below, above = (counts + 4 * rates) * rates[::-1]
            return np.r_[(above - below) / np.minimum(above, below), counts[1]]
        if kind == Kind.COURSE:
            return self.follow_number(cell, course.count, state, x, trace[rank])
        state *= fading
        if kind == Kind.DISTINCT and x == x:
            tick = course.seen // self.beat
            age = tick - self.sightings.get((key, cell, x), -1e9)
            self.sightings[key, cell, x] = tick
            state[:] = np.maximum(state - kept_after(abs(age), TIME_SCALES), 0) + 1
            return state - 1
        if kind == Kind.SUMS:
            state += np.nan_to_num(abs(x) / unit)
        state += kind == Kind.COUNTS
        return state - (kind == Kind.COUNTS)

    def follow_number(self, cell, count, state, x, rank):
        last, _, medium, slow, noise, level = state
        if x != x or not level:
            state[:] = state if x != x else (x, x, x, x, 0, rank)
            return np.full(6, np.nan)
        pooled, step = self.noises[cell], abs(x - last)
        scale = count / ((count - 2) * noise + 2 * pooled + 1e-30)
        rates = np.maximum([1, 1 / 4, 1 / 24, 1 / 200, 1 / 48, 1 / 24], 1 / count)
        rates[4] = max(rates[4], 1 / (count - 1))
        state += rates * ([x, x, x, x, step, rank] - state)
        self.noises[cell] += (step - pooled) / (64 if pooled else 1)
        drifts = scale * np.array([x - medium, state[1] - medium, state[1] - slow])
        return np.r_[share_of(x, last), share_of(x, medium), drifts, level]

    def note(self, trace, y, sign):
        row = trace[self.plan.row_cell]
        self.last_labelled = max(self.last_labelled, row)
        self.labels[y] += sign
        for key, _, is_own in self.subjects(trace):
            if key and is_own:
                course = self.courses[key]
                counts, age = course.tracks[1].reshape(2, 3), row - course.labelled
                counts *= kept_after(max(age, 0), LABEL_SCALES)
                counts[y] += sign * kept_after(max(-age, 0), LABEL_SCALES)
                counts[y], course.labelled = (
                    counts[y].clip(0),
                    max(course.labelled, row),
                )


class Ranks:
    def __init__(self, knots):
        self.knots, self.window = knots, []

    def rank(self, x):
        low, next_low, next_high, high = self.knots[[0, 4, -5, -1]]
        if x < low:
            return (1 - 0.99 * (low - x) / (next_low - x)) / 64
        if x > high:
            return (63 + 0.99 * (x - high) / (x - next_high)) / 64
        places = (self.knots < x).sum() + (self.knots <= x).sum()
        return (places + 1) / 128 if x == x else np.nan

    def observe(self, x):
        self.window.append(x)
        if len(self.window) < 256:
            return
        values, self.window = np.sort([v for v in self.window if np.isfinite(v)]), []
        if len(values) < 32:
            return
        shares, knots = np.arange(1, 8) / 8, self.knots[7::8, None]
        too_high = (values < knots).mean(axis=1) - shares
        too_low = shares - (values <= knots).mean(axis=1)
        new = values[np.arange(1, 64) * len(values) // 64]
        if max(*too_high, *too_low) >= 0.3 and 2 * len({*new}) >= len({*self.knots}):
            self.knots = new


class SignalScout:
    """It shares the records of the scout of pairs."""

    def __init__(self, plan, families, beliefs):
        self.plan, self.families, self.beliefs = plan, families, beliefs
        self.seated = dict.fromkeys(range(len(families))[plan.signal_seats][::3])
        self.gains = dict.fromkeys(self.seated, 0.0)

    def learn(self, tokens, means, q, r):
        parts = defaultdict(float)
        for (_, family, weight), mean in zip(tokens, means, strict=True):
            for seat in self.seated.keys() & range(family - 2, family + 1):
                parts[seat] += weight * mean
        for seat, m in parts.items():
            self.gains[seat] = self.gains[seat] * (1 - 1 / 4096) + m * (q + r * m / 2)

    def columns(self, signal, records):
        """A signal's code, and the slope and curvature, in each record."""
        cell, shift = self.plan.signals["cell"][signal], 8 * (signal % 6)
        codes = [int(record[3][cell]) >> shift & 255 for record in records]
        return np.array(codes), *np.array([record[1:3] for record in records]).T

    def try_out(self, signal, records):
        codes, *residuals = self.columns(signal, records)
        edges = len(codes) * np.arange(1, 6) // 6
        places = (
            17 * np.searchsorted(edges, range(len(codes)), "right") + (codes + 15) // 16
        )
        q, r = (np.bincount(places, v, 6 * 17).reshape(6, 17)[:, 1:] for v in residuals)
        q -= r * (q.sum(axis=1) / (r.sum(axis=1) + 1e-9))[:, None]
        shares, other_q, other_r = (
            r.sum(axis=0) / (r.sum() + 1e-9),
            q.sum(axis=0) - q,
            r.sum(axis=0) - r,
        )
        x = np.arange(16) - np.arange(16) @ shares
        slopes = other_q @ x / (other_r @ x**2 + 30 * max(x**2 @ shares, 0.25))
        means = slopes[:, None] * x
        means += (other_q - other_r * means) / (other_r + 30)
        return np.sum(means * (q - r * means / 2))

    def review(self, records, epoch):
        free = set(range(len(self.plan.signals))) - set(self.seated.values())
        lead = 2.5 if len(records).bit_count() == 1 else 8
        trials = [(-self.try_out(signal, records), signal) for signal in free]
        for seat, gain in self.gains.items():
            if gain < (0.25 if len(records) >= 4096 else -2):
                self.seat(seat, None, [NO_PART] * 3)
        for promise, signal in sorted(trials)[:24]:
            seat = min(
                self.seated, key=lambda s: (self.seated[s] is not None, self.gains[s])
            )
            left = self.try_out(signal, records)
            if min(-promise, left) > max(self.gains[seat], 0) + lead:
                self.catch_up(seat, signal, records, epoch)
                self.gains[seat] = left

    def seat(self, seat, signal, parts):
        self.seated[seat], self.gains[seat] = signal, 0.0
        effect = self.plan.signals["effect"][signal or 0]
        for i, part in enumerate(parts, seat):
            self.families[i] = (
                ("signal", signal, i - seat),
                part,
                NO_PART,
                effect,
                0,
                np.nan,
            )
            self.beliefs.reset(i, self.plan.variances[i])

    def catch_up(self, seat, signal, records, epoch):
        codes, q, r = self.columns(signal, records)
        centre = np.average(codes, weights=r * (codes > 0))
        spread = (
            max(np.average((codes - centre) ** 2, weights=r * (codes > 0)), 64) ** 0.5
        )
        where = self.plan.signals["cell"][signal], 0, signal % 6
        parts = [
            (LINE, *where, centre, 1 / spread),
            *((HAT, *where, c, 1 / 32) for c in (-16, -32)),
        ]
        self.seat(seat, signal, parts)
        for salt, (reading, *_, centre, gain), *_ in self.families[seat : seat + 3]:
            steps, x = np.array(
                [read_signal(reading, (c - centre) * gain) for c in codes]
            ).T
            for step in range(10):
                own, key = x * (steps == step) * (codes > 0), (salt, code_of(step))
                self.beliefs.evidence.pop(key, None)
                if own.any():
                    self.beliefs.evidence[key] = (
                        np.full(8, r @ own**2),
                        np.full(8, q @ own),
                        epoch,
                    )
                    q = q - r * own * (q @ own) / (r @ own**2 + 30)
        for record, slope in zip(records, q, strict=True):
            record[1] = slope


class Scout:
    """It tries every pair in each review, as the compiled one does up to 512."""

    def __init__(self, plan, families, beliefs):
        self.candidates, self.pairs = plan.candidates.tolist(), plan.pairs.tolist()
        self.families, self.beliefs = families, beliefs
        self.variances = plan.pair_variances
        self.signals = SignalScout(plan, families, beliefs)
        seats = range(len(families) - len(plan.seated), len(families))
        self.seated, self.gains = {}, {}
        for seat, pair in zip(seats, plan.seated, strict=True):
            self.seat(seat, self.pairs[pair] if pair >= 0 else None)
        self.records, self.urge, self.next_review = [], 0.0, 256

    def seat(self, seat, pair, gain=0.0):
        self.seated[seat], self.gains[seat] = pair, gain
        self.beliefs.reset(seat, self.variances[self.pairs.index(pair or [0, 1])])
        salt, parts = 0, [NO_PART] * 2
        if pair:
            salt, parts = tuple(pair), [self.candidates[i][1] for i in pair]
        self.families[seat] = salt, *parts, *self.families[seat][3:]

    def learn(self, trace, epoch, tokens, means, q, r):
        share = min(4 * abs(q), 1)
        if share < 1:
            self.urge += share
            if self.urge < 1:
                return
            self.urge -= 1
        q, r = q / share, r / share
        found = [read(part, trace) for _, part, *_ in self.candidates]
        self.records.append([[f and code_of(f[0]) for f in found], q, r, trace])
        for (_, family, _), m in zip(tokens, means, strict=True):
            if family in self.gains:
                self.gains[family] *= 1 - 1 / 4096
                self.gains[family] += m * (q + r * m / 2)
        self.signals.learn(tokens, means, q, r)
        n = len(self.records)
        if n in EARLY_REVIEWS or n % 2048 == 0:
            self.signals.review(self.records[-4096:], epoch)
        if len(self.records) == self.next_review:
            self.next_review += min(max(min(n, 4096), n // 2), 32768)
            self.review(epoch)

    def cells(self, pair):
        """Yield each record with the pair's token, its codes and its cell's sums."""
        sums = defaultdict(lambda: [0.0, 100.0])
        for record in self.records[-4096:]:
            a, b = codes = record[0][pair[0]], record[0][pair[1]]
            if a and b:
                yield (
                    record,
                    codes,
                    sums[(a * 0x85EBCA6B ^ b) * 0x9E3779B1 % 2**32 >> 18],
                )

    def try_out(self, cells):
        gain = 0.0
        for (_, q, r, _), _, cell in cells:
            mean = cell[0] / cell[1]
            gain += mean * (q - r * mean / 2)
            cell[:] = cell[0] + q, cell[1] + r
        return gain

    def review(self, epoch):
        free = [pair for pair in self.pairs if pair not in self.seated.values()]
        trials = [(self.try_out(self.cells(pair)), pair) for pair in free]
        for seat in self.seated:
            if self.gains[seat] < (0.25 if len(self.records) >= 4096 else -2):
                self.seat(seat, None)
        for promise, pair in sorted(trials, key=lambda trial: -trial[0])[:24]:
            seat = min(self.seated, key=lambda s: (bool(self.seated[s]), self.gains[s]))
            cells = list(self.cells(pair))
            left = self.try_out(cells)
            if min(promise, left) > max(self.gains[seat], 0) + 0.5:
                self.seat(seat, pair, left)
                for record, codes, cell in cells:
                    key, (_, q, r, _) = (tuple(pair), *codes), record
                    gained, shift, _ = self.beliefs.evidence.get(key, UNKNOWN)
                    self.beliefs.evidence[key] = gained + r, shift + q, epoch
                    record[1] -= r * cell[0] / cell[1]


class Memory:
    def __init__(self, plan):
        self.plan, self.families = plan, plan.families.tolist()
        self.beliefs, self.hedge = Beliefs(plan), Hedge(plan.priors.hedge_rate)
        self.scout = Scout(plan, self.families, self.beliefs)
        self.ranks = [Ranks(knots) for knots in plan.knots]
        self.histories, self.signals = defaultdict(History), Signals(plan)
        self.classes_seen = [set(range(32 * awake)) for awake in plan.awake.tolist()]
        self.n_rows, self.urge = 0, 0.0
        self.latest_time = self.longest_step = 0.0

    def entities(self, trace):
        """Yield each named entity's key, cell of facts, ownership and classes seen."""
        pairs = zip(self.plan.entities.tolist(), self.classes_seen, strict=True)
        for (key, cell, partner, facts_cell, is_own), seen in pairs:
            names = trace[[cell, partner] if partner >= 0 else [cell]]
            if not np.isnan(names).any():
                for name in names:
                    key = mix(key, bits_of(name))
                yield key, facts_cell, is_own, seen

    def look(self, x, rounded):
        plan, trace = self.plan, np.zeros(self.plan.trace_width)
        for source, cell, period, origin in plan.copies:
            value = x[source] - (x[origin] if origin >= 0 else 0)
            trace[cell] = value / period % 1 if period else value
        now = trace[plan.row_cell] = self.n_rows
        if plan.clock_cell >= 0:
            now = min(trace[plan.clock_cell], self.latest_time + self.longest_step)
        for ranks, (cell, rank_cell) in zip(self.ranks, plan.ranked, strict=True):
            trace[rank_cell] = ranks.rank(trace[cell])
        for key, cell, _, seen in self.entities(trace):
            if len(seen) == 32:
                history = self.histories[key]
                trace[cell] = history.facts(self.n_rows, now, trace[plan.amounts])

        self.signals.observe(trace)
        self.own_signals = trace[plan.tracks["cell"]]
        trace[plan.tracks["cell"]] = rounded[plan.tracks["cell"]]

        tokens = list(tokenize(self.families, trace))
        means, variances = self.beliefs.recall(tokens, self.n_rows // EPOCH)
        weights = np.array([weight for *_, weight in tokens])
        for (_, family, weight), mean in zip(tokens, means, strict=True):
            trace[self.families[family][3]] += weight * mean @ self.hedge.weights
        lanes = weights @ means / np.sqrt(1 + weights**2 @ variances)
        trace[0], trace[plan.lanes_cell : -1] = lanes @ self.hedge.weights, lanes
        return trace

    def observe(self, x, rounded):
        """Signals may round either way, so tokens are made from those of `rounded`."""
        plan, trace, now = self.plan, self.look(x, rounded), self.n_rows
        if plan.clock_cell >= 0:
            now = trace[plan.clock_cell]
            step = now - self.latest_time if self.n_rows else 0
            self.latest_time, self.longest_step = (
                now,
                max(self.longest_step * 0.999, step),
            )
        for key, cell, is_own, seen in self.entities(trace):
            if is_own:
                seen.add(key >> 59)
                if trace[cell]:
                    self.histories[key].observe(now, trace[plan.amounts])
        if self.n_rows % 5 == 0:
            for ranks, (cell, _) in zip(self.ranks, plan.ranked, strict=True):
                ranks.observe(trace[cell])
        self.n_rows += 1
        return trace

    def learn(self, trace, y, weight=1.0):
        row = int(trace[self.plan.row_cell])
        for key, cell, is_own, _ in self.entities(trace):
            if is_own and trace[cell] and weight > 0:
                self.histories[key].labels[row] = y
            elif is_own and trace[cell]:
                del self.histories[key].labels[row]
        self.signals.note(trace, y, np.sign(weight))
        hazard = likelihood((2 * y - 1) * trace[0])[1]
        share = np.clip(self.plan.priors.eagerness * hazard, 0.02, 1)
        self.urge += share * (weight > 0)
        if weight < 0:
            self.beliefs.learn(
                list(tokenize(self.families, trace)), row // EPOCH, y, weight
            )
            for record in self.scout.records:
                if record[3] is trace:
                    record[1:3] = 0.0, 0.0
        elif self.urge >= 1:
            self.urge -= 1
            tokens = list(tokenize(self.families, trace))
            found = self.beliefs.learn(tokens, row // EPOCH, y, weight / share)
            found = [lanes @ self.hedge.weights for lanes in found]
            self.scout.learn(trace, row // EPOCH, tokens, *found)
        self.hedge.learn(trace[self.plan.lanes_cell : -1], y, weight)
