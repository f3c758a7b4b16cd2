"""The learned scaling of docs/bayesian.md. It keeps the rows between two rebases."""

import numpy as np

SAMPLE_SIZE = 64


class ReferenceScaling:
    def __init__(self, d):
        self.mean, self.variance, self.count = np.zeros((3, d))
        self.inverse_sd, self.factor, self.odd_place, self.log_gain = np.zeros((4, d))
        self.low, self.high = np.full(d, -np.inf), np.full(d, np.inf)
        self.sharpness = 1.0
        self.sample, self.n_sampled = [], 0
        # By class: the rows, and sums over them of odd cells, z, |z| and z².
        self.n, self.sums = np.zeros(2), np.zeros((2, 4, d))
        self.fresh, self.fits = [], []  # (x, side) and (score, slope, curvature)

    def standardise(self, X):
        """The squashed values, 0 where odd; and the side that odd cells go to."""
        t = (X - self.mean) * self.inverse_sd
        odd = np.where(np.abs(t) <= 75, 0, np.where(t > 0, 1, -1))
        return np.where(odd, 0, t / (1 + np.abs(t) / 5)), odd

    def transform(self, X):
        z, odd = self.standardise(X)
        return self.factor * z + self.odd_place * odd

    def add_to_sample(self, x):
        place = self.n_sampled % SAMPLE_SIZE
        self.sample[place : place + 1] = [x]
        self.n_sampled += 1

    def settle(self, stored, slopes, a, S, power):
        """Draw the lessons of the fresh rows. `slopes` is None for other kernels."""
        if not self.fresh:
            return
        X, sides = map(np.array, zip(*self.fresh, strict=True))
        z, odd = self.standardise(X)
        for side in (0, 1):
            self.n[side] += np.sum(sides == side)
            cells = np.array([np.abs(odd), z, np.abs(z), z**2])
            self.sums[side] += cells[:, sides == side].sum(axis=1)
        if slopes is not None:
            self.tune_gains(stored, slopes, a, S, power)
        if len(set(sides)) == 2 and self.fits:
            self.tune_sharpness()
        for j, values in enumerate(X.T):
            clipped = np.clip(values, self.low[j], self.high[j])
            kept = clipped[(odd[:, j] == 0) | (clipped == values)]
            if len(kept):
                self.add_moments(j, len(kept), kept.mean(), kept.var())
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
                step = 4 * gradient / (abs(doubt) + 3)
                step = np.clip(step * n_rare / (n_rare + 30), -1, 1) * fresh_share
                self.log_gain[j] = np.clip(self.log_gain[j] + step, -3.5, 3.5)

    def tune_sharpness(self):
        scores, slopes, curvatures = np.transpose(self.fits)
        scores = scores - np.average(scores, weights=curvatures)
        step = 10 * (slopes @ scores) / (curvatures @ scores**2 + 100)
        sharpness = self.sharpness * np.exp(np.clip(step, -1.2, 1.2))
        self.sharpness = np.clip(sharpness, 0.1, 1.5)

    def renew(self, stored, retention):
        """Put a new scaling in force, and let the statistics fade."""
        for j in range(len(self.mean)):
            self.review_moments(j, stored[:, j], np.array(self.sample)[:, j])
        values = odd = 0.0
        if self.n.min() >= 2:
            t2 = np.maximum(self.squared_t(1, 3), self.squared_t(2, 3))
            of_varying = t2[self.inverse_sd > 0]
            certainty = added_weight(t2 - 2 * np.log(max(len(of_varying), 1)) - 10) / 15
            to_share = 6 * np.sum(of_varying < 1)
            values = added_weight(t2 - 2) + to_share * certainty / (certainty.sum() + 1)
            odd = added_weight(self.squared_t(0, 0) - 2)
        self.factor = np.sqrt(np.exp(self.log_gain) * (1 + values))
        self.odd_place = 3 * np.sqrt(np.exp(self.log_gain) * odd)

        variance = self.transform(stored).var(axis=0).sum()
        variance = variance if variance > 1e-9 else 1.0
        stretch = np.sqrt(self.sharpness * len(self.mean) / variance)
        self.factor, self.odd_place = stretch * self.factor, stretch * self.odd_place
        for fading in (self.n, self.sums, self.count, self.log_gain):
            fading *= retention

    def review_moments(self, j, stored, sample):
        recent = limits(sample)
        known = np.ravel(limits(stored) + recent)
        if recent:
            width, sd = np.ptp(known), np.sqrt(self.variance[j])
            spoilt = abs(self.mean[j] - np.mean(recent)) + sd > width
            if spoilt or self.n_sampled <= SAMPLE_SIZE:
                kept = sample[(known.min() <= sample) & (sample <= known.max())]
                self.mean[j], self.variance[j] = kept.mean(), kept.var()
                self.count[j] = min(len(kept), self.n.sum())
        sd = np.sqrt(self.variance[j])
        varies = sd > 1e-12 * abs(self.mean[j])
        self.inverse_sd[j] = 1 / sd if varies else 0.0
        if not len(known):
            reach = sd * np.sqrt(2 * self.count[j]) if varies else np.inf
            known = self.mean[j] + np.array([-reach, reach])
        self.low[j], self.high[j] = known.min(), known.max()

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
    return np.count_nonzero(values) >= 3


def limits(values):
    """The median less and plus 30 median deviations; [] if too few values deviate."""
    known = np.sort(values[~np.isnan(values)])
    if not is_busy(values) or not len(known):
        return []
    median = known[(len(known) - 1) // 2]
    deviations = np.sort(np.abs(known - median))
    deviations = deviations[deviations > 1e-12 * abs(median)]
    if len(deviations) < 3:
        return []
    reach = 30 * deviations[(len(deviations) - 1) // 2]
    return [median - reach, median + reach]
