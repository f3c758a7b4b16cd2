"""The ideas that led to the "in-use" policy; see docs/guide/policy-tutorial.md."""

import numpy as np

from koil.policies import Policy


class SlowFIFO(Policy):
    """Few newcomers get in, and the oldest makes room for them."""

    def __init__(self, share=0.05):
        self.share = share

    def evict(self, view):
        return 0 if view.rng.random() < self.share else view.size


class Expiring(Policy):
    """The cheapest leaves, unless the oldest has outlived `lifetime` rows."""

    def __init__(self, lifetime=3000):
        self.lifetime = lifetime

    def evict(self, view):
        return 0 if view.ages[0] > self.lifetime else view.removal_costs().argmin()


class Ageing(Policy):
    """Every newcomer gets in, and the least cost for its age leaves."""

    def __init__(self, power=2):
        self.power = power

    def evict(self, view):
        return (view.removal_costs()[:-1] / view.ages[:-1] ** self.power).argmin()


class InUse(Policy):
    """A cost fades while no newcomer comes near."""

    def __init__(self, half_life=100.0):
        self.half_life = half_life

    def evict(self, view):
        rows = (view.now - view.ages).tolist()
        before = getattr(self, "last_used_", {})
        last_used = np.array([before.get(row, row) for row in rows])
        nearest = np.argsort(-view.similarities(view.size)[:-1], kind="stable")[:3]
        last_used[nearest] = view.now
        self.last_used_ = dict(zip(rows, last_used.tolist(), strict=True))

        weights = np.abs(view.weights)
        step = weights[-1] / weights[:-1].mean() if weights[:-1].any() else 1.0
        halvings = (view.now - last_used) * np.sqrt(step) / self.half_life
        return (view.removal_costs() * 0.5**halvings).argmin()
