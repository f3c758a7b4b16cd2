"""The KOIL step of docs/reference/method.md, uncached. Labels are +1 and -1."""

from dataclasses import dataclass, field

import numpy as np

from tests.reference.kernels import KERNELS
from tests.reference.policies import POLICIES, View


class Buffer:
    """Vectors of one class, oldest first."""

    def __init__(self, n_features, budget):
        self.budget = np.inf if budget is None else budget
        self.vectors = np.empty((0, n_features))
        self.weights = np.empty(0)
        self.arrivals = np.empty(0, dtype=int)
        self.n_seen = 0

    def __len__(self):
        return len(self.weights)

    def append(self, x, weight, now):
        self.vectors = np.vstack([self.vectors, x])
        self.weights = np.append(self.weights, weight)
        self.arrivals = np.append(self.arrivals, now)

    def remove(self, i):
        self.vectors = np.delete(self.vectors, i, axis=0)
        self.weights = np.delete(self.weights, i)
        self.arrivals = np.delete(self.arrivals, i)


@dataclass
class ReferenceKOIL:
    n_features: int
    kernel: object = "gaussian"
    policy: object = "fifo++"
    budget: object = 100
    n_neighbors: int = 5
    C: float = 32.0
    eta: float = 0.01
    learning_rate: str = "constant"
    loss: str = "hinge"
    random_state: object = None
    decays: bool = True
    shortfalls: np.ndarray = field(init=False)  # of the last row's violators

    def __post_init__(self):
        if isinstance(self.kernel, str):
            self.kernel = KERNELS[self.kernel]
        if isinstance(self.policy, str):
            self.policy = POLICIES[self.policy]
        self.rng = np.random.default_rng(self.random_state)
        per_class = isinstance(self.budget, dict)
        self.buffers = {
            y: Buffer(self.n_features, self.budget[y] if per_class else self.budget)
            for y in (-1, 1)
        }

    def f(self, X):
        return sum(self.kernel(X, b.vectors) @ b.weights for b in self.buffers.values())

    def intercept(self):
        if not all(self.buffers.values()):
            return 0.0
        return -np.mean([self.f(b.vectors).mean() for b in self.buffers.values()])

    def decision_function(self, X):
        return self.f(X) + self.intercept()

    def fit(self, X, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        for x, label, weight in zip(X, y, weights, strict=True):
            if weight > 0:
                self.step(x, label, weight)
        return self

    def step(self, x, y, weight=1.0):
        """Learn one row and return its loss."""
        own, opposite = self.buffers[y], self.buffers[-y]
        own.n_seen += 1
        now = own.n_seen + opposite.n_seen
        eta = self.eta / np.sqrt(now) if self.learning_rate != "constant" else self.eta
        size = weight * eta * self.C

        shortfalls = 1 - y * (self.f(x[None]) - self.f(opposite.vectors))
        similarities = self.kernel(x[None], opposite.vectors)[0]
        by_similarity = np.argsort(-similarities, kind="stable")
        violators = by_similarity[shortfalls[by_similarity] > 0][: self.n_neighbors]
        self.shortfalls = shortfalls = shortfalls[violators]

        if self.decays:
            own.weights *= 1 - eta
            opposite.weights *= 1 - eta
        squared = self.loss == "squared_hinge"
        changes = size * (2 * shortfalls if squared else np.ones_like(shortfalls))
        opposite.weights[violators] -= y * changes

        if not opposite or (not own and len(violators) == 0):
            self.admit(own, x, y * size, now)
        elif len(violators):
            self.admit(own, x, y * changes.sum(), now)
        return self.C * np.sum(shortfalls**2 if squared else shortfalls)

    def take_back(self, x, y, weight=1.0):
        """If the row is stored it goes; its heir gets what one step cannot explain."""
        own = self.buffers[y]
        for i in np.flatnonzero((own.vectors == x).all(axis=1))[-1:]:
            n_pairs = min(self.n_neighbors, len(self.buffers[-y]))
            left = max(y * own.weights[i] - weight * self.eta * self.C * n_pairs, 0)
            own.remove(i)
            if len(own):
                own.weights[self.kernel(x[None], own.vectors).argmax()] += y * left

    def admit(self, buffer, x, weight, now):
        buffer.append(x, weight, now)
        if len(buffer) > buffer.budget:
            view = self.view(buffer, now)
            leaver = self.policy.evict(view)
            heir = self.policy.heir(view, leaver)
            if heir is not None:
                buffer.weights[heir] += buffer.weights[leaver]
            buffer.remove(leaver)

    def view(self, buffer, now):
        gram = self.kernel(buffer.vectors, buffer.vectors)

        def removal_costs():
            gaps = (gram.diagonal()[:, None] + gram.diagonal()) - 2 * gram
            np.fill_diagonal(gaps, np.inf)
            return buffer.weights**2 * gaps.min(axis=1)

        return View(
            size=len(buffer) - 1,
            n_seen=buffer.n_seen,
            rng=self.rng,
            vectors=buffer.vectors,
            weights=buffer.weights,
            ages=now - buffer.arrivals,
            similarities=gram.__getitem__,
            removal_costs=removal_costs,
        )
