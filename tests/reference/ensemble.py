"""docs/reference/multiple-kernels.md, with nothing cached. Labels are +1 and -1."""

from collections import deque

import numpy as np

from tests.reference.pairwise import ReferenceKOIL


class Member:
    def __init__(self, learner):
        self.learner = learner
        self.readings = {y: deque(maxlen=128) for y in (-1, 1)}

    def is_waiting(self, y):
        buffers = self.learner.buffers
        return not buffers[-y] and buffers[y].n_seen >= 100

    def read(self, X):
        buffers = self.learner.buffers.values()
        terms = np.hstack(
            [self.learner.kernel(X, b.vectors) * b.weights for b in buffers]
        )
        mass = np.abs(terms).sum(axis=1)
        return terms.sum(axis=1) / np.sqrt(np.where(mass > 0, mass, 1))

    def merit(self):
        negatives, positives = map(np.array, self.readings.values())
        n = min(len(negatives), len(positives))
        auc = (1 + np.sign(positives[:, None] - negatives).mean()) / 2 if n else 0.5
        return (0.5 - (auc - 0.5) * n / (n + 3)) ** -3

    def opinion(self, X):
        sides = [np.array(side or [0.0]) for side in self.readings.values()]
        centre = np.mean([side.mean() for side in sides])
        spread = np.sqrt(np.mean([((side - centre) ** 2).mean() for side in sides]))
        z = (self.read(X) - centre) / (spread or 1.0)
        return z / (1 + np.abs(z))

    def vote(self, X):
        return np.sign(self.learner.decision_function(X))


class ReferenceMKL:
    def __init__(self, n_features, kernels, discount, random_state, **step):
        self.discount, self.combine = discount, "score"
        self.rng = np.random.default_rng(random_state)
        step |= {"decays": False, "random_state": self.rng}
        self.members = [Member(ReferenceKOIL(n_features, k, **step)) for k in kernels]
        self.log_weights = np.zeros(len(kernels))
        self.counts, self.recent = {-1: 0, 1: 0}, {-1: 0.0, 1: 0.0}

    def chances(self):
        return np.exp(self.log_weights - self.log_weights.max())

    def step(self, x, y, weight):
        period = np.clip(2 * (self.counts[y] // max(self.counts[-y], 1)), 2, 64)
        for i, chance in enumerate(self.chances()):
            member = self.members[i]
            if (chance == 1 or self.rng.random() < chance) and not member.is_waiting(y):
                member.readings[y].append(member.read(x[None])[0])
                loss = weight * member.learner.step(x, y, weight)
                self.log_weights[i] -= self.discount * loss
            elif i % period == self.counts[y] % period:
                member.readings[y].append(member.read(x[None])[0])
        self.counts[y] += 1
        for label, count in self.recent.items():
            self.recent[label] = count * (1 - 1 / 1024) + (label == y)

    def fit(self, X, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        for x, label, weight in zip(X, y, weights, strict=True):
            if weight > 0:
                self.step(x, label, weight)
        return self

    def weights(self):
        if self.combine == "vote":
            shares = self.chances()
        else:
            shares = np.array([member.merit() for member in self.members])
            shares[shares < 0.02 * shares.max()] = 0
        return shares / shares.sum()

    def rise(self, y):
        """How much commoner the class has been of late than overall."""
        rate = self.counts[y] / max(sum(self.counts.values()), 1)
        return (self.recent[y] + 16) / (rate * sum(self.recent.values()) + 16)

    def decision_function(self, X):
        if self.combine == "vote":
            return self.weights() @ [member.vote(X) for member in self.members]
        mean = self.weights() @ [member.opinion(X) for member in self.members]
        return np.tanh(np.arctanh(mean) + np.log(self.rise(1) / self.rise(-1)) / 4)
