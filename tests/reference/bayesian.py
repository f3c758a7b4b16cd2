"""docs/reference/bayesian.md, with Q inverted each time. Labels are +1 and -1."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_ndtr, ndtr

from tests.reference.kernels import KERNELS, gaussian, laplacian, multiscale
from tests.reference.policies import POLICIES, View
from tests.reference.scaling import SAMPLE_SIZE, ReferenceScaling

AMPLITUDE = OFFSET = 2.0


def probit_step(y, mean, variance, weight):
    """The q and r of `weight` copies of a label."""
    z = y * mean / np.sqrt(1 + variance)
    hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    if z < -8:
        hazard = -z - 1 / z + 2 / z**3
    q, r = y * hazard / np.sqrt(1 + variance), -hazard * (hazard + z) / (1 + variance)
    return np.array([q, r]) * weight / (1 - (weight - 1) * r * variance)


@dataclass
class ReferenceBayesian:
    """The stored rows of both classes are in one list, oldest first."""

    n_features: int
    kernel: object = "multiscale"
    policy: object = "least-loss"
    budget: object = 100
    scale: bool = True
    half_life: float | None = None
    random_state: object = None

    def __post_init__(self):
        self.kernel = KERNELS.get(self.kernel, self.kernel)
        if isinstance(self.policy, str):
            self.policy = POLICIES[self.policy]
        if not isinstance(self.budget, dict):
            self.budget = dict.fromkeys((-1, 1), self.budget)
        self.scaling = ReferenceScaling(self.n_features)
        self.rows = np.empty((0, self.n_features))
        self.labels, self.arrivals = np.empty((2, 0), dtype=int)
        self.a, self.S = np.empty(0), np.empty((0, 0))
        self.n_seen = {-1: 0, 1: 0}
        self.last_rebase = self.rare_at_rebase = self.last_change = 0
        self.rng = np.random.default_rng(self.random_state)
        self.draw, self.evidence = self.rng.random(), np.zeros(2)  # errors and rows
        self.variance, self.bar = {-1: 0.0, 1: 0.0}, {-1: 0.0, 1: 0.0}
        self.deferred = []  # (x, slope)

    @property
    def now(self):
        return sum(self.n_seen.values())

    def scaled(self, X):
        return self.scaling.transform(X) if self.scale else np.nan_to_num(X)

    def covariance(self, X, Y):
        return AMPLITUDE * self.kernel(self.scaled(X), self.scaled(Y)) + OFFSET

    def prior(self, X):
        Z = self.scaled(X)
        gram = self.kernel(Z, Z)
        nuggets = 1e-3 * np.maximum(gram.diagonal(), 1)
        return AMPLITUDE * (gram + np.diag(nuggets)) + OFFSET

    def decision_function(self, X):
        return self.covariance(X, self.rows) @ self.a

    def variances(self, X):
        U = self.covariance(X, self.rows)
        return self.prior(X).diagonal() + np.sum(U @ self.S * U, axis=1)

    def fit(self, X, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        for x, label, weight in zip(X, y, weights, strict=True):
            if weight > 0:
                self.step(x, label, weight)
        return self

    def step(self, x, y, weight=1.0):
        by_rows = self.now >= self.last_rebase + self.rebase_period()
        by_rare_class = min(self.n_seen.values()) >= 2 * self.rare_at_rebase + 16
        watch = self.scaling.watch
        if (
            watch.is_review_due(by_rows, by_rare_class)
            if watch
            else by_rows or by_rare_class
        ):
            self.rebase(*self.settle())
        self.learn_label(x, y, weight)
        self.scaling.note(x, int(y > 0))
        if self.now % max(self.rebase_period() // SAMPLE_SIZE, 1) == 0:
            self.scaling.add_to_sample(x)
        self.n_seen[y] += 1
        if self.now % 32 == 0:
            self.forget()
            self.evidence *= self.retention(8 * 32)
        self.draw = self.rng.random()

    def take_back(self, x, y, weight=1.0):
        self.catch_up()
        u = self.covariance(self.rows, x[None])[:, 0]
        d, mean = self.times_C(u), u @ self.a
        variance = u @ d + 1e-9 * self.prior(x[None]).item()
        at_first = u @ np.linalg.solve(self.prior(self.rows), u)
        most = max(min(at_first, 3 * variance), variance)
        # The mean and variance from which this label would lead to today's.
        m, v = mean, variance
        for _ in range(16 if y * mean >= -5 else 0):
            q, r = probit_step(y, m, v, weight)
            m, v = mean - v * q, min(variance / (1 + v * r), most)
        self.a = self.a + (m - mean) / variance * d
        self.S = self.S + (v - variance) / variance**2 * np.outer(d, d)
        stored = np.flatnonzero((self.rows == x).all(axis=1) & (self.labels == y))
        if len(stored):
            self.remove(stored[-1])

    def forget(self):
        """The level, which is the mean of the stored rows' scores, fades slowly."""
        K, even = self.prior(self.rows), np.full(len(self.a), 1 / len(self.a))
        mean, variance = even @ K @ self.a, even @ K @ even
        kept, level_kept = self.retention(32), self.retention(4)
        spared_mean = (level_kept**0.5 - kept**0.5) * mean * even / variance
        self.a = kept**0.5 * self.a + spared_mean
        self.S = kept * self.S - (level_kept - kept) * np.outer(even, even) / variance

    def learn_label(self, x, y, weight):
        mean = self.decision_function(x[None])[0]
        sure = y * mean > 3.5
        error = 0 if sure else ndtr(-y * mean)
        errors, n_rows = self.evidence + np.r_[1, 0]
        eagerness = min(max(1e5 / errors, n_rows / 20) / errors, 25)
        self.evidence += error, 1
        chance = min(max(eagerness * error, 0.005) * max(weight, 1), 1)
        if self.draw < chance:
            self.update(x, y, mean, weight / chance, share=1 if sure else chance)
            weight /= chance if sure else 1
        elif sure:
            return
        else:
            slope, _ = probit_step(y, mean, self.variance[y], 1)
            self.deferred.append((x, weight * slope))
            if eagerness * sum(abs(slope) for _, slope in self.deferred) > 8:
                self.catch_up()
        self.scaling.fits.append((mean, *probit_step(y, mean, 0, weight) * [1, -1]))

    def times_C(self, u):
        return self.S @ u + np.linalg.solve(self.prior(self.rows), u)

    def deferred_step(self):
        if not self.deferred:
            return 0.0
        X, slopes = map(np.array, zip(*self.deferred, strict=True))
        gradient = slopes @ self.covariance(X, self.rows)
        step = self.times_C(gradient)
        return step / max(2 * gradient @ step / np.abs(slopes).sum(), 1)

    def catch_up(self):
        self.a, self.deferred = self.a + self.deferred_step(), []

    def update(self, x, y, mean, weight, share):
        u, own = self.covariance(self.rows, x[None])[:, 0], self.prior(x[None]).item()
        d = self.times_C(u)
        explained = u @ d + 1e-9 * own
        q, r = probit_step(y, mean, explained, weight) * [share, 1]
        promising = (q**2 - r) * explained >= self.bar[y]
        has_room = np.sum(self.labels == y) < (self.budget[y] or np.inf)
        variance = own + u @ self.S @ u + 1e-9 * own
        step = probit_step(y, mean, variance, weight) * [share, 1]
        if (promising or has_room) and self.offer(x, y, u, *step):
            self.bar[y] *= 0.33
        else:
            self.a, self.S = self.a + q * d, self.S + r * np.outer(d, d)
            bar = self.bar[y]
            self.bar[y] = 1.2 * max(bar, 1e-8) if promising else 0.98 * bar
        self.variance[y] += 0.05 * (explained - self.variance[y])

    def offer(self, x, y, u, q, r):
        """Store the row and return True, unless the policy turns it away."""
        before, pull = vars(self).copy(), np.append(0 * u + self.deferred_step(), 0)
        self.rows, self.labels = np.vstack([self.rows, x]), np.append(self.labels, y)
        self.arrivals = np.append(self.arrivals, self.now)
        s = np.append(self.S @ u, 1)
        self.a = np.append(self.a, 0) + q * s
        self.S = np.pad(self.S, (0, 1)) + r * np.outer(s, s)
        leaver, members = None, np.flatnonzero(self.labels == y)
        if self.is_over_budget(y):
            leaver = members[self.policy.evict(self.view(members, before["a"], q))]
        if leaver == members[-1]:
            vars(self).update(before)
            return False
        self.a, self.deferred = self.a + pull, []
        if leaver is not None:
            self.remove(leaver)
        return True

    def is_over_budget(self, y):
        return np.sum(self.labels == y) > (self.budget[y] or np.inf)

    def view(self, members, a, q):
        vectors = self.scaled(self.rows[members])
        return View(
            size=len(members) - 1,
            n_seen=self.n_seen[self.labels[-1]] + 1,
            rng=self.rng,
            vectors=vectors,
            weights=np.append(a, q)[members],
            ages=self.now - self.arrivals[members],
            similarities=self.kernel(vectors, vectors).__getitem__,
            removal_costs=lambda: self.removal_costs()[members],
        )

    def removal_costs(self):
        Q = np.linalg.inv(self.prior(self.rows))
        return (self.a**2 - self.S.diagonal()) / Q.diagonal()

    def remove(self, i):
        """Write vector i as the nearest combination of the others."""
        K, others = self.prior(self.rows), np.arange(len(self.a)) != i
        projection = np.linalg.solve(K[others][:, others], K[others])
        self.a, self.S = projection @ self.a, projection @ self.S @ projection.T
        self.rows, self.labels = self.rows[others], self.labels[others]
        self.arrivals = self.arrivals[others]

    def retention(self, n_rows):
        return 0.5 ** (n_rows / (self.half_life or np.inf))

    def rebase_period(self):
        size = max(sum(budget or 0 for budget in self.budget.values()), 200)
        longest = size * (20 if self.half_life else 250)
        if self.last_change:
            longest = min(longest, self.last_rebase - self.last_change + 1280)
        return min(max(3 * self.last_rebase, 4), longest)

    def settle(self):
        """Return the prior that the posterior was learned under, and any changes."""
        self.catch_up()
        prior, Z, slopes = self.prior(self.rows), self.scaled(self.rows), None
        if self.kernel is multiscale:
            terms = [power * gaussian(Z, Z) ** power for power in (1 / 4, 1, 4)]
            slopes = AMPLITUDE * np.mean(terms, axis=0) / self.n_features
        elif self.kernel in (gaussian, laplacian):
            slopes = AMPLITUDE * self.kernel(Z, Z) / self.n_features
        if not self.scale:
            return prior, False
        changes, power = {}, 1 if self.kernel is laplacian else 2
        if watch := self.scaling.watch:
            ages = self.now - self.arrivals
            self.rows, changes = watch.follow(self.scaling, self.rows, ages)
        self.scaling.settle(self.rows, slopes, self.a, self.S, power, changes)
        if changes:
            self.a, self.S = self.a * np.sqrt(0.98), self.S * 0.98
        return prior, bool(changes)

    def rebase(self, old_prior, changed=False):
        self.last_rebase, self.rare_at_rebase = self.now, min(self.n_seen.values())
        self.evidence *= not changed
        if self.scale:
            changed |= self.scaling.renew(self.rows, (self.labels > 0).astype(int))
            self.last_change = (
                self.now if changed and self.now > 1280 else self.last_change
            )
            self.scaling.fade(self.retention(8 * self.rebase_period()))
        change = np.eye(len(self.a)) - self.S @ (self.prior(self.rows) - old_prior)
        self.a = np.linalg.solve(change, self.a)
        self.S = np.linalg.solve(change, self.S)

    def merged(self, other):
        """A new model from two that have both learned."""
        new, other = deepcopy(self), deepcopy(other)
        old_prior = block_diag(new.settle()[0], other.settle()[0])
        if self.scale:
            new.scaling.pool(other.scaling)
        new.rows = np.vstack([new.rows, other.rows])
        new.labels = np.append(new.labels, other.labels)
        new.arrivals = np.append(new.arrivals, other.arrivals + new.now)
        new.a, new.S = np.append(new.a, other.a), block_diag(new.S, other.S)
        new.n_seen = {y: new.n_seen[y] + other.n_seen[y] for y in (-1, 1)}
        new.evidence += other.evidence
        new.rebase(old_prior)
        while crowded := [y for y in (-1, 1) if new.is_over_budget(y)]:
            costs = np.where(np.isin(new.labels, crowded), new.removal_costs(), np.inf)
            new.remove(np.argmin(costs))
        return new
