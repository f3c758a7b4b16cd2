"""Weights far from an average of 1 are mended by fit, and named in a stream."""

import warnings

import numpy as np
import pandas as pd
import pytest

from koil import KOILClassifier
from tests.learners import each_learner, with_kernel
from tests.samples import ring

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = ring(200)


def by_fit(model, weights):
    model.fit(X, y, weights)


def by_chunks(model, weights):
    for rows in np.split(np.arange(len(y)), 20):
        model.test_then_train(X[rows], y[rows], [0, 1], weights[rows])


def by_rows(model, weights):
    for x, label, weight in zip(X, y, weights, strict=True):
        model.learn_one(x, label, [0, 1], weight)


each_way = pytest.mark.parametrize("learn", [by_fit, by_chunks, by_rows])
each_stream = pytest.mark.parametrize("learn", [by_chunks, by_rows])


@each_learner
@pytest.mark.parametrize("mean", [1e-300, 1 / 200, 50, 1e307])
def test_fit_divides_them_by_their_mean(Learner, mean):
    weights = np.random.default_rng(0).gamma(2, 0.5, len(y))
    weights /= weights.mean()
    plain, stray = (
        with_kernel(Learner, "gaussian", budget=10, random_state=0).fit(X, y, each)
        for each in (weights, mean * weights)
    )
    assert stray.decision_function(X) == pytest.approx(plain.decision_function(X))


@each_learner
@each_stream
@pytest.mark.parametrize("mean", [1 / 200, 50, 1e4])
def test_one_warning_names_the_weights(Learner, learn, mean):
    weights = mean * np.random.default_rng(0).gamma(2, 0.5, len(y))
    with pytest.warns(UserWarning, match="sample_weight averages") as caught:
        learn(with_kernel(Learner, "gaussian", budget=10), weights)
    assert [warning.filename for warning in caught] == [__file__]


@each_way
@pytest.mark.parametrize(
    "weights",
    [
        np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean())),
        np.arange(200) % 20 == 0,
        np.where(np.arange(200) == 3, 1e4, 0.5),
    ],
    ids=["balanced", "mostly skipped", "one rare row"],
)
def test_fair_weights_draw_none(learn, weights):
    model = KOILClassifier()
    learn(model, weights.astype(float))
    assert model.n_samples_seen_ == np.count_nonzero(weights)


@pytest.mark.parametrize("weight", [1e-4, 1e4])
def test_weights_that_stray_late_in_a_stream(weight):
    rows, labels = ring(20_000)
    model = KOILClassifier(budget=5).fit(rows, labels)
    with pytest.warns(UserWarning, match="sample_weight averages"):
        for part in np.split(np.arange(20_000), 20):
            model.partial_fit(rows[part], labels[part], sample_weight=weight)


@each_stream
@pytest.mark.parametrize(("weight", "loss"), [(1e200, "hinge"), (1e8, "squared_hinge")])
def test_a_failed_step_names_large_weights(learn, weight, loss):
    warnings.filterwarnings("ignore", "sample_weight averages")
    model = KOILClassifier(loss=loss, C=1).fit(X, y)
    with pytest.raises(ValueError, match="sample_weight as large as 1e"):
        learn(model, np.full(len(y), weight))


@each_learner
@pytest.mark.parametrize("weight", ["heavy", pd.NA, -1, np.inf])
def test_a_weight_that_is_no_fit_number_is_named(Learner, weight):
    model = Learner(budget=5).fit(X, y)
    with pytest.raises(ValueError, match="sample_weight must"):
        model.learn_one(X[0], 1, sample_weight=weight)
    assert model.learn_one(X[0], 1, sample_weight=None).n_samples_seen_ == len(y) + 1
