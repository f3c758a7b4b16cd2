"""The memory in plain NumPy and float64, with dictionaries that never fill up.

It follows the same `Plan` as the compiled one, and makes the same traces.
"""

import math
import struct
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_ndtr

from koil._core.memory.histories import Fact
from koil._core.memory.tokens import Reading

EPOCH = 128
NEVER, ALWAYS, VALUE, MAGNITUDE, STEP, SLOPE, TENT, TAIL, BITS, WORDS = (
    reading.value for reading in Reading.__members__.values()
)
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


def grade(x, steps, most):
    fraction, exponent = math.frexp(1 + abs(x))
    return int(min(1 + steps * (exponent + 2 * fraction - 2), most))


def read(part, trace):
    """What a part finds in its cell, and the token's weight; None for no token."""
    reading, cell, size, start = part
    x = trace[cell]
    if reading in (ALWAYS, VALUE):
        return (bits_of(x) if reading == VALUE else 0), 1.0
    if reading == MAGNITUDE:
        return bits_of(x) >> (52 - size), 1.0
    if reading == NEVER or x != x:
        return None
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
        copies = weight / (1 + (weight - 1) * bend * (1 - spread**-2))
        q, r = copies * sign * hazard / spread, copies * bend / spread**2
        families, x = [family for _, family, _ in tokens], x[:, None]
        precisions = np.minimum(1 / (variances * (1 - variances * x**2 * r)), 16384)
        gained = np.maximum(precisions - 1 / self.prior[families], 0)
        shifts = (means + variances * x * q) * precisions
        for (key, *_), *evidence in zip(tokens, gained, shifts, strict=True):
            stamp = max(epoch, self.evidence.get(key, UNKNOWN)[-1])
            self.evidence[key] = *evidence, stamp
        leverage = x * means * variances / self.prior[families]
        np.add.at(self.slope, families, q * leverage)
        np.add.at(self.curvature, families, r * leverage**2)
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
    last_positive: float = 0.0
    streak_start: float = 0.0
    labels: list = field(default_factory=list)
    usual: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def facts(self, row, now, amounts):
        facts = {Fact.COUNT: grade(self.count, 1, 31)}
        if self.count:
            facts[Fact.GAP] = grade(now - self.last_seen, 0.5, 31)
        if self.labels:
            facts[Fact.NEGATIVES] = grade(self.labels.count(0), 1, 15)
            facts[Fact.POSITIVES] = grade(self.labels.count(1), 1, 15)
        if any(self.labels):
            facts[Fact.LATEST] = int("".join(map(str, [1, *self.labels[-3:]])), 2)
            facts[Fact.SINCE_POSITIVE] = grade(row - self.last_positive, 1, 31)
        if self.labels[-1:] == [1]:
            facts[Fact.STREAK] = grade(row - self.streak_start, 4, 127)
        for j, x in enumerate(amounts):
            if self.count > 2 and np.isfinite(x):
                change = (x - self.usual[j]) / (abs(x) + abs(self.usual[j]) + 1e-300)
                facts[Fact.RELATIVE + 5 * j] = int(16 + 15 * change)
        return sum(value << start for start, value in facts.items())

    def observe(self, now, amounts):
        self.count, self.last_seen = self.count + 1, now
        for j in np.flatnonzero(np.isfinite(amounts)):
            self.usual[j] += max(1 / self.count, 0.02) * (amounts[j] - self.usual[j])

    def note(self, row, y):
        if y:
            self.last_positive = max(self.last_positive, row)
            if self.labels[-1:] != [1]:
                self.streak_start = row
        self.labels.append(y)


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


class Scout:
    """It tries every pair in each review, as the compiled one does up to 1,024."""

    def __init__(self, plan, families, beliefs):
        self.candidates, self.pairs = plan.candidates.tolist(), plan.pairs.tolist()
        self.families, self.beliefs = families, beliefs
        self.variances = plan.pair_variances
        seats = range(len(families) - len(plan.seated), len(families))
        self.seated, self.gains = {}, {}
        for seat, pair in zip(seats, plan.seated, strict=True):
            self.seat(seat, self.pairs[pair] if pair >= 0 else None)
        self.records, self.urge, self.next_review = [], 0.0, 256

    def seat(self, seat, pair, gain=0.0):
        self.seated[seat], self.gains[seat] = pair, gain
        self.beliefs.reset(seat, self.variances[self.pairs.index(pair or [0, 1])])
        salt, parts = 0, [(NEVER, 0, 0, 0)] * 2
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
        self.records.append([[f and code_of(f[0]) for f in found], float(q), float(r)])
        for (_, family, _), m in zip(tokens, means, strict=True):
            if family in self.gains:
                self.gains[family] *= 1 - 1 / 4096
                self.gains[family] += m * (q + r * m / 2)
        if len(self.records) == self.next_review:
            n = self.next_review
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
        for (_, q, r), _, cell in cells:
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
                    key, (_, q, r) = (tuple(pair), *codes), record
                    gained, shift, _ = self.beliefs.evidence.get(key, UNKNOWN)
                    self.beliefs.evidence[key] = gained + r, shift + q, epoch
                    record[1] -= r * cell[0] / cell[1]


class Memory:
    def __init__(self, plan):
        self.plan, self.families = plan, plan.families.tolist()
        self.beliefs, self.hedge = Beliefs(plan), Hedge(0.05)
        self.scout = Scout(plan, self.families, self.beliefs)
        self.ranks = [Ranks(knots) for knots in plan.knots]
        self.histories = defaultdict(History)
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

    def look(self, x):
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

        tokens = list(tokenize(self.families, trace))
        means, variances = self.beliefs.recall(tokens, self.n_rows // EPOCH)
        weights = np.array([weight for *_, weight in tokens])
        for (_, family, weight), mean in zip(tokens, means, strict=True):
            trace[self.families[family][3]] += weight * mean @ self.hedge.weights
        lanes = weights @ means / np.sqrt(1 + weights**2 @ variances)
        trace[0], trace[plan.lanes_cell : -1] = lanes @ self.hedge.weights, lanes
        return trace

    def observe(self, x):
        plan, trace, now = self.plan, self.look(x), self.n_rows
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
            if is_own and trace[cell]:
                self.histories[key].note(row, y)
        share = np.clip(20 * likelihood((2 * y - 1) * trace[0])[1], 0.02, 1)
        self.urge += share
        if self.urge >= 1:
            self.urge -= 1
            tokens = list(tokenize(self.families, trace))
            found = self.beliefs.learn(tokens, row // EPOCH, y, weight / share)
            found = [lanes @ self.hedge.weights for lanes in found]
            self.scout.learn(trace, row // EPOCH, tokens, *found)
        self.hedge.learn(trace[self.plan.lanes_cell : -1], y, weight)
