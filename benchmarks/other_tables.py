"""Problems that none of the published figures is about, as a check against overfitting.

They are wide, noisy or one-hot, or their columns matter only together.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import datasets

from benchmarks.data import Rows, Split, load

N_ROWS = 12_000


def other_tables() -> Iterator[tuple[str, Split]]:
    for name, X, positive in (*_from_scikit_learn(), *_drawn(), *_new_targets()):
        order = np.random.default_rng(0).permutation(len(X))[:N_ROWS]
        train, test = np.split(order, [int(0.7 * len(order))])
        y = np.where(positive, 1, -1)
        yield name, Split(X[train], y[train], X[test], y[test])


def _top(values: Rows, share: float = 0.07) -> Any:
    return values > np.quantile(values, 1 - share)


def _from_scikit_learn() -> Iterator[tuple[str, Rows, Any]]:
    X, y = datasets.load_digits(return_X_y=True)
    yield "digits: an 8", X, y == 8
    X, y = datasets.load_breast_cancer(return_X_y=True)
    yield "breast cancer", X, y == 0
    X, y = datasets.make_classification(
        N_ROWS,
        100,
        n_informative=8,
        n_clusters_per_class=4,
        weights=[0.93],
        flip_y=0.02,
        random_state=0,
    )
    yield "clusters in 8 of 100 columns", X, y == 1
    X, y = datasets.make_friedman1(N_ROWS, 30, noise=2, random_state=0)
    yield "Friedman 1, 5 of 30 columns", X, _top(y)


def _drawn() -> Iterator[tuple[str, Rows, Any]]:
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(N_ROWS)
    X = rng.uniform(-1, 1, (N_ROWS, 8))
    signal = 2 * np.sign(X[:, 0] * X[:, 1]) + 3 * X[:, 2]
    yield "chequerboard and slope", X, _top(signal + 0.7 * noise)
    X = rng.standard_normal((N_ROWS, 100))
    yield "linear in all of 100 columns", X, _top(X.sum(axis=1) + 7 * noise)
    levels = np.minimum(rng.geometric(0.2, (N_ROWS, 12)), 15) - 1
    X = np.eye(15)[levels].reshape(N_ROWS, -1)
    effects = rng.standard_normal(180) * np.repeat(0.7 ** np.arange(12), 15)
    yield "180 one-hot columns", X, _top(X @ effects + 2 * noise)


def _new_targets() -> Iterator[tuple[str, Rows, Any]]:
    for name, target in (("covtype", "elevation"), ("bank_marketing", "age")):
        X, _ = load(name)
        yield f"{name}: high {target}", X[:, 1:], _top(X[:, 0])
