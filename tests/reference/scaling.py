"""The scaling of docs/reference/bayesian.md. It keeps the rows between rebases."""

import numpy as np
from scipy.special import rel_entr

from tests.reference.columns import Sentinel, limits, review_sentinels
from tests.reference.watch import ReferenceWatch

SAMPLE_SIZE = 64


class ReferenceScaling:
    def __init__(self, d):
        self.mean, self.variance, self.count, self.stray = np.zeros((4, d))
        self.inverse_sd, self.factor, self.nan_place, self.log_gain = np.zeros((4, d))
        self.floor, self.ceiling = np.zeros((2, d))
        self.low, self.high = np.full(d, -np.inf), np.full(d, np.inf)
        self.sentinels = [{} for _ in range(d)]  # by value
        self.sharpness = 1.0
        self.sample, self.n_sampled = [], 0
        # By class: the rows, and sums over them of NaNs, z, |z| and z².
        self.n, self.sums = np.zeros(2), np.zeros((2, 4, d))
        self.fresh, self.fits = [], []  # (x, side) and (score, slope, curvature)
        self.watch = None

    def standardise(self, X):
        t = (np.clip(X, self.floor, self.ceiling) - self.mean) * self.inverse_sd
        return np.nan_to_num(t / (1 + np.abs(t) / 5))

    def real(self, X, only_placed=False):
        """With NaN for sentinels."""
        X = np.array(X)
        for j, sentinels in enumerate(self.sentinels):
            values = [v for v, s in sentinels.items() if s.placed or not only_placed]
            X[np.isin(X[:, j], values), j] = np.nan
        return X

    def transform(self, X):
        Z = np.where(np.isnan(X), self.nan_place, self.factor * self.standardise(X))
        for j, sentinels in enumerate(self.sentinels):
            for value, sentinel in sentinels.items():
                Z[(X[:, j] == value) & sentinel.placed, j] = sentinel.place
        return Z

    def note(self, x, side):
        self.fresh.append((x, side))
        if self.watch:
            self.watch.note(x, side, self)

    def add_to_sample(self, x):
        place = self.n_sampled % SAMPLE_SIZE
        self.sample[place : place + 1] = [x]
        self.n_sampled += 1

    def settle(self, stored, slopes, a, S, power, changes):
        """Draw the lessons of the fresh rows.

        `slopes` are for the distance that sums this power of the differences, or None.
        `changes` has the new count, mean and deviation of each column that changed.
        """
        if not self.fresh:
            return
        X, sides = map(np.array, zip(*self.fresh, strict=True))
        real = self.real(X)
        z = self.standardise(real)
        for side in (0, 1):
            self.n[side] += np.sum(sides == side)
            cells = np.array([np.isnan(X), z, np.abs(z), z**2])
            self.sums[side] += cells[:, sides == side].sum(axis=1)
        if slopes is not None and not changes:
            self.tune_gains(stored, slopes, a, S, power)
        if len(set(sides)) == 2 and self.fits and not changes:
            self.tune_sharpness()
        for j, values in enumerate(real.T):
            for value, sentinel in self.sentinels[j].items():
                sentinel.note(X[:, j] == value, sides)
            if j in changes:
                count, self.mean[j], sd = changes[j]
                self.count[j] = min(count, self.n.sum() - len(X))
                self.variance[j] = sd**2
                continue
            clipped = np.clip(values, self.low[j], self.high[j])
            near = np.abs(values - self.mean[j]) * self.inverse_sd[j] <= 75
            if len(kept := clipped[near | (clipped == values)]):
                self.add_moments(j, len(kept), kept.mean(), kept.var())
            self.stray[j] = [0, *values[(clipped != values) & (abs(values) > 0)]][-1]
        self.fresh, self.fits = [], []

    def add_moments(self, j, count, mean, variance):
        counts, means = [self.count[j], count], np.array([self.mean[j], mean])
        self.count[j], self.mean[j] = sum(counts), np.average(means, weights=counts)
        spreads = [self.variance[j], variance] + (means - self.mean[j]) ** 2
        self.variance[j] = np.average(spreads, weights=counts)

    def tune_gains(self, stored, slopes, a, S, power):
        n_rare = self.n.prod() / self.n.sum()
        fresh_share = min(2 * len(self.fresh) / self.n.sum(), 1)
        for j, z in enumerate(self.transform(stored).T):
            if is_busy(stored[:, j]):
                z = z - z.mean()
                # How the distances between rows, and to 0, grow with the log gain.
                gaps, sizes = (power / 2 * abs(d) ** power for d in (z[:, None] - z, z))
                change = -slopes * gaps  # of the prior
                doubt = np.sum(slopes * S * (sizes[:, None] + sizes - gaps))
                gradient = np.sum((np.outer(a, a) + S) * change)
                step = 6 * gradient / (abs(doubt) + 3)
                step = np.clip(step * n_rare / (n_rare + 30), -1, 1) * fresh_share
                self.log_gain[j] = np.clip(self.log_gain[j] + step, -3.5, 3.5)

    def tune_sharpness(self):
        scores, slopes, curvatures = np.transpose(self.fits)
        scores = scores - np.average(scores, weights=curvatures)
        step = 10 * (slopes @ scores) / (curvatures @ scores**2 + 100)
        sharpness = self.sharpness * np.exp(np.clip(step, -1.2, 1.2))
        self.sharpness = np.clip(sharpness, 0.1, 1.5)

    def renew(self, stored, sides):
        """Put a new scaling in force; return whether a common sentinel is new."""
        pool = np.vstack([stored, self.sample])
        swamped = [self.review_sentinels(j, v, sides) for j, v in enumerate(pool.T)]
        for j, values in enumerate(self.real(pool).T):
            self.review_moments(j, values, len(stored), is_busy(pool[:, j]), swamped[j])
        self.review_edges(self.real(stored, only_placed=True))
        self.weigh()
        variance = self.transform(stored).var(axis=0).sum()
        variance = variance if variance > 1e-9 else 1.0
        stretch = np.sqrt(self.sharpness * len(self.mean) / variance)
        self.factor, self.nan_place = stretch * self.factor, stretch * self.nan_place
        for sentinel in self.all_sentinels():
            sentinel.place *= stretch
        if self.watch is None and self.n.sum() >= 256:
            self.watch = ReferenceWatch(len(self.mean))
        if self.watch:
            self.watch.block = []
            for habit, *moments in zip(
                self.watch.habits, self.mean, self.inverse_sd, strict=True
            ):
                habit.rescale(*moments)
        return any(swamped)

    def fade(self, retention):
        for fading in (self.n, self.sums, self.count, self.log_gain):
            fading *= retention
        for sentinel in self.all_sentinels():
            sentinel.counts *= retention
            sentinel.rows *= retention

    def all_sentinels(self):
        return [sentinel for each in self.sentinels for sentinel in each.values()]

    def review_sentinels(self, j, pool, sides):
        stored, sample = np.split(pool, [len(sides)])
        known = {v: s for v, s in self.sentinels[j].items() if s.counts.sum() > 1.5}
        stays, new = known, []
        if is_busy(pool):
            stays, new = review_sentinels(list(known), pool, self.stray[j])
        self.sentinels[j], self.stray[j] = {v: known[v] for v in stays}, 0
        for value in new:
            self.sentinels[j][value] = sentinel = Sentinel()
            if 2 * len(stored) >= self.n.sum():
                sentinel.note(stored == value, sides)
        for sentinel in self.sentinels[j].values():
            sentinel.placed |= sentinel.counts.sum() > 7.5
        return any(np.sum(sample == value) >= 3 for value in new)

    def review_moments(self, j, pool, n_stored, busy, swamped):
        sample = pool[n_stored:]
        recent = limits(sample) * busy
        known = np.ravel(limits(pool[:n_stored]) * busy + recent)
        low, high = (known.min(), known.max()) if len(known) else (-np.inf, np.inf)
        sd, source = np.sqrt(self.variance[j]), pool if swamped else None
        if recent and (
            abs(self.mean[j] - np.mean(recent)) + sd > high - low
            or self.n_sampled <= SAMPLE_SIZE
        ):
            source = sample
        if source is not None:
            kept = source[(low <= source) & (source <= high)]
            self.mean[j], self.variance[j] = kept.mean(), kept.var()
            self.count[j] = min(len(kept), self.n.sum())
        sd = np.sqrt(self.variance[j])
        varies = sd > 1e-12 * abs(self.mean[j])
        self.inverse_sd[j] = 1 / sd if varies else 0.0
        if not len(known) and varies:
            low, high = self.mean[j] + sd * np.sqrt(2 * self.count[j]) * np.r_[-1, 1]
        self.low[j], self.high[j] = low, high

    def review_edges(self, stored):
        t = np.nan_to_num((stored - self.mean) * self.inverse_sd)
        t = np.maximum([-t.min(axis=0), t.max(axis=0)], 0)
        z = np.minimum(t / (1 + t / 5) + 0.2, 4.9995)
        below, above = z / (1 - z / 5) * np.sqrt(self.variance)
        self.floor, self.ceiling = self.mean - below, self.mean + above

    def weigh(self):
        gain = np.exp(self.log_gain)
        self.factor, self.nan_place = np.sqrt(gain), 0 * gain
        if self.n.min() < 2:
            for sentinel in self.all_sentinels():
                sentinel.place = 0.0
            return
        t2 = np.maximum(self.squared_t(1, 3), self.squared_t(2, 3))
        of_varying = t2[self.inverse_sd > 0]
        certainty = added_weight(t2 - 2 * np.log(max(len(of_varying), 1)) - 10) / 15
        shared = 6 * np.sum(of_varying < 1) * certainty / (certainty.sum() + 1)
        self.factor = np.sqrt(gain * (1 + added_weight(t2 - 2) + shared))
        for j, (negatives, positives) in enumerate(self.sums[:, 1].T / self.n):
            rising = np.sqrt(gain[j]) * (-1 if positives < negatives else 1)
            self.nan_place[j] = rising * gap_place(self.sums[:, 0, j], self.n)
            for sentinel in self.sentinels[j].values():
                sentinel.place = rising * gap_place(sentinel.counts, sentinel.rows)

    def squared_t(self, which, its_squares):
        """Between the classes, of one of the sums."""
        sums, squares = self.sums[:, which], self.sums[:, its_squares]
        n, total = self.n[:, None], self.n.sum()
        overall = squares.sum(axis=0) / total - (sums.sum(axis=0) / total) ** 2
        by_class = squares / n - (sums / n) ** 2
        error = np.maximum(overall * np.sum(1 / n), np.sum(by_class / n, axis=0))
        return np.diff(sums / n, axis=0)[0] ** 2 / np.maximum(error, 1e-12)

    def pool(self, other):
        """Add the settled statistics of another stream."""
        for j in range(len(self.mean)):
            if other.count[j]:
                self.add_moments(j, other.count[j], other.mean[j], other.variance[j])
            for value, theirs in other.sentinels[j].items():
                self.sentinels[j].setdefault(value, Sentinel()).add(theirs)
        self.stray[:], self.watch = 0, None
        share = other.n.sum() / (self.n.sum() + other.n.sum())
        self.log_gain += share * (other.log_gain - self.log_gain)
        self.sharpness *= (other.sharpness / self.sharpness) ** share
        self.n, self.sums = self.n + other.n, self.sums + other.sums
        both = self.sample + other.sample
        size = min(len(both), SAMPLE_SIZE)
        self.sample = [both[i * len(both) // size] for i in range(size)]
        self.n_sampled += other.n_sampled


def added_weight(excess):
    excess = np.maximum(excess, 0) / 10
    return excess / (1 + excess / 15)


def is_busy(values):
    return bool(np.count_nonzero(values) >= 3)


def gap_place(counts, rows):
    """By the likelihood ratio for a share in each class, against one share for both."""
    if not rows.all():
        return 0.0
    table = np.clip([counts, rows - counts], 0, None)
    expected = np.outer(table.sum(axis=1), rows / rows.sum())
    weight = added_weight(2 * rel_entr(table, expected).sum() - 2)
    return 3 * np.sqrt(weight) * np.sign(np.diff(counts / rows)[0])
