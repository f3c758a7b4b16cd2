"""Small seeded problems."""

import numpy as np


def ring(n_rows=600, n_features=4, rate=0.25, seed=0):
    """Positives (1) near the origin and negatives (0) around them, with overlap."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < rate).astype(int)
    X = rng.standard_normal((n_rows, n_features))
    X[y == 1] *= 0.4
    return X, y


def wide(n_rows=400, n_features=120, seed=0):
    """Mostly zeros, and wide enough for a learner to keep the rows sparse."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.08)
    y = (rng.random(n_rows) < 0.3).astype(int)
    X[:, :3] += y[:, None] * rng.random((n_rows, 3))
    return X, y
