"""Far values, sentinels and changed columns, for the paper's learners."""

import copy
import warnings

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from koil import ColumnChangeWarning
from koil._model.scaled import ScaledRanker

NAMES = ["a", "b", "c", "d", "e", "f"]
each_learner = pytest.mark.parametrize("learner", ["koil", "mkl"])


def stream(n, rate=0.03):
    rng = np.random.default_rng(0)
    y = (rng.random(n) < rate).astype(np.uint8)
    X = rng.standard_normal((n, 6))
    X[:, :2] += 1.5 * y[:, None]
    return X, y


def new(learner, X, names=NAMES):
    return ScaledRanker(learner, X[:2000], names=names, random_state=0)


@each_learner
def test_a_far_value_counts_as_the_edge_on_its_side(learner):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.gamma(2, 25, 10_000), rng.normal(size=10_000)])
    y = (rng.random(len(X)) < np.where(X[:, 0] > 150, 0.9, 0.001)).astype(np.uint8)
    ranker = new(learner, X, None)
    ranker.test_then_train(X, y, None)
    high = ranker.score(np.array([[3500, 0], [1e6, 0], [1e300, 0]]))
    low = ranker.score(np.array([[-3500, 0], [-1e300, 0]]))
    assert high.min() > np.quantile(ranker.score(X), 0.97)
    assert low.max() < high.min()


@pytest.mark.parametrize(("learner", "share"), [("mkl", 0.1), ("koil", 0.6)])
def test_a_sentinel_ranks_as_a_gap_does(learner, share):
    X, y = stream(8000)
    hidden = np.random.default_rng(1).random((len(y), 2)) < share
    aucs = []
    for filler in (np.nan, -99999):
        X[:, :2][hidden] = filler
        scores, _ = new(learner, X).test_then_train(X, y, None)
        aucs.append(roc_auc_score(y[2000:], scores[2000:]))
    assert aucs[1] == pytest.approx(aucs[0], abs=0.02)


@pytest.mark.parametrize(
    ("learner", "factor"),
    [("bayesian", 100), ("koil", 100), ("mkl", 0.01), ("koil", None), ("mkl", None)],
)
def test_a_change_is_named_and_learned(learner, factor):
    X, y = stream(20_000)
    X[:, :2] += 5
    if factor:
        X[10_000:, :2] *= factor
    else:
        X[:10_000, :2] = 0
    ranker = new(learner, X)
    ranker.test_then_train(X[:10_000], y[:10_000], None)
    with pytest.warns(ColumnChangeWarning, match="'a'.*'b'") as caught:
        scores, _ = ranker.test_then_train(X[10_000:], y[10_000:], None)
    assert len(caught) == 1
    best = roc_auc_score(y[15_000:], X[15_000:, :2].sum(axis=1))
    assert roc_auc_score(y[15_000:], scores[5000:]) > best - (0.03 if factor else 0.05)


@each_learner
def test_a_derived_feature_changes_quietly_and_alike_for_any_chunking(learner):
    X, y = stream(8000)
    X[5000:, 0] = 1000 * (X[5000:, 0] + 5)
    whole = new(learner, X, [None, *NAMES[1:]])
    ranker, pieces = copy.deepcopy(whole), []
    with warnings.catch_warnings(action="error"):
        expected, _ = whole.test_then_train(X, y, None)
        for rows in np.split(np.arange(len(y)), range(4990, 6000, 97)):
            ranker = copy.deepcopy(ranker)
            pieces.append(ranker.test_then_train(X[rows], y[rows], None)[0])
    np.testing.assert_array_equal(np.concatenate(pieces), expected)
    assert roc_auc_score(y[6500:], expected[6500:]) > 0.88
