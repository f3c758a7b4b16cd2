"""The built-in policies. Views list vectors oldest first, so ties go to the oldest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class View:
    size: int
    n_seen: int
    rng: np.random.Generator
    vectors: np.ndarray
    weights: np.ndarray
    ages: np.ndarray
    similarities: Callable
    removal_costs: Callable


@dataclass
class Policy:
    evict: Callable
    heir: Callable


def oldest(view):
    return 0


def reservoir(view):
    return min(int(view.rng.random() * view.n_seen), view.size)


def cheapest(view):
    return int(np.argmin(view.removal_costs()))


def nobody(view, leaver):
    return None


def most_similar(view, leaver):
    similarities = view.similarities(leaver).copy()
    similarities[leaver] = -np.inf
    return int(np.argmax(similarities))


POLICIES = {
    "rs": Policy(reservoir, nobody),
    "rs++": Policy(reservoir, most_similar),
    "fifo": Policy(oldest, nobody),
    "fifo++": Policy(oldest, most_similar),
    "least-loss": Policy(cheapest, most_similar),
}
