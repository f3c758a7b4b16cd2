"""What the second-order learner promises on raw, untidy and drifting streams."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

import koil
from koil import BayesianKOILClassifier
from koil.datasets import synthetic_stream
from tests.samples import ring

N_TRAIN = 3000
X, y = ring(2 * N_TRAIN, rate=0.1)
rng = np.random.default_rng(1)
lots, noise = rng.random(X.shape), rng.standard_normal((len(y), 50))


def learned(X, y=y, **params):
    params = {"budget": 40, "random_state": 0} | params
    return BayesianKOILClassifier(**params).fit(X[:N_TRAIN], y[:N_TRAIN])


def auc(X, y=y, **params):
    scores = learned(X, y, **params).decision_function(X[N_TRAIN:])
    return roc_auc_score(y[N_TRAIN:], scores)


def with_row(row, value):
    return np.where(np.arange(len(y))[:, None] == row, value, X)


UNTIDY = {
    "constant columns": np.c_[X, np.full((len(y), 3), [0.0, 0.1, 1e9])],
    "other units": X * [1e6, 1e-6, 1e100, 1e-100],
    "far from zero": X + 1e9,
    "a huge first row": with_row(0, 1e12),
    "a huge later row": with_row(500, 1e12),
    "the largest floats": with_row(2, [1.7e308, -1.7e308, 1.7e308, 5e-324]),
    "a column of NaN": np.c_[X, np.full(len(y), np.nan)],
    "sentinels": np.where(lots < 0.01, 1e12, X),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_data_ranks_as_clean_data_does(name):
    assert auc(UNTIDY[name]) > auc(X) - 0.01 > 0.91


def test_duplicate_rows_do_no_harm():
    rows = np.arange(N_TRAIN).repeat(3)
    model = BayesianKOILClassifier(random_state=0).fit(X[rows], y[rows])
    assert (
        roc_auc_score(y[N_TRAIN:], model.decision_function(X[N_TRAIN:])) > auc(X) - 0.01
    )


def test_columns_of_noise_lose_their_weight():
    wide = np.c_[X, noise]
    weights = learned(wide).feature_importances_
    assert weights[:4].min() > 5 * weights[4:].max()
    assert weights.sum() == pytest.approx(1)
    assert auc(wide) > auc(X) - 0.03


def test_hundreds_of_idle_columns_do_not_drown_the_few_that_matter():
    idle = np.random.default_rng(2).standard_normal((len(y), 500))
    assert auc(np.c_[X, idle]) > auc(X) - 0.03


def test_columns_that_matter_only_together_keep_their_weight():
    signal = 2 * np.sign(noise[:, 0] * noise[:, 1]) + noise[:, 2]
    weights = learned(noise[:, :8], signal > 2, budget=100).feature_importances_
    assert set(np.argsort(weights)[-3:]) == {0, 1, 2}


@pytest.mark.parametrize("value", [np.nan, 1e12, -1e12])
def test_a_gap_that_tells_of_the_class_is_used(value):
    odd = lots[:, :1] < np.where(y == 1, 0.9, 0.02)[:, None]
    assert auc(np.where(odd, value, noise[:, :1])) > 0.9


def test_a_missing_cell_that_tells_nothing_counts_as_the_mean():
    model = learned(np.where(lots < 0.05, np.nan, X + 10))
    missing, middle = model.decision_function([[np.nan, 10, 10, 10], [10, 10, 10, 10]])
    assert missing == pytest.approx(middle, abs=0.3)


def test_probabilities_rise_with_the_score_and_add_up_to_the_positives():
    model = learned(X)
    probabilities = model.predict_proba(X[N_TRAIN:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(probabilities[:, 1], ndtr(model.decision_function(X[N_TRAIN:])))
    assert probabilities[:, 1].sum() == pytest.approx(y[N_TRAIN:].sum(), rel=0.2)


def test_uncertainty_shrinks_with_rows_and_grows_away_from_them():
    rows = [[0, 0, 0, 0], [9, -9, 9, 9]]
    early = BayesianKOILClassifier(random_state=0).fit(X[:100], y[:100])
    scores, (near, far) = learned(X).decision_function(rows, return_std=True)
    assert 0 < near < early.decision_function(rows, return_std=True)[1][0] < far < 2.01
    assert scores.tolist() == learned(X).decision_function(rows).tolist()


def test_uncertainty_is_the_same_on_several_threads():
    one, two = (
        learned(X, n_jobs=n).decision_function(X, return_std=True) for n in (1, 2)
    )
    assert np.array_equal(one, two)


@pytest.mark.parametrize(("half_life", "recovers"), [(70_000, True), (None, False)])
def test_forgetting_recovers_from_a_concept_swap(half_life, recovers):
    X, y = next(synthetic_stream(batch_size=125_000, swap_every=10**5, random_state=0))
    model = BayesianKOILClassifier(budget=30, half_life=half_life, random_state=0)
    scores = model.test_then_train(X, y)
    before = roc_auc_score(y[70_000:100_000], scores[70_000:100_000])
    assert (roc_auc_score(y[110_000:], scores[110_000:]) > before - 0.02) == recovers


def test_with_forgetting_the_mean_probability_follows_the_positive_rate():
    model = BayesianKOILClassifier(budget=30, half_life=200_000, random_state=0)
    for ratio in (100, 1000):
        X, y = next(synthetic_stream(ratio=ratio, batch_size=10**5, random_state=ratio))
        mean = ndtr(model.test_then_train(X, y)[30_000:]).mean()
        assert mean == pytest.approx(1 / (1 + ratio), rel=0.35)


def test_forgetting_can_be_switched_on_in_mid_stream():
    model = learned(X).set_params(half_life=10)
    model.partial_fit(np.full((320, 4), 8.0), np.zeros(320, dtype=int))
    assert model.decision_function(X[:9], return_std=True)[1].min() > 1


def test_merged_shards_rank_as_one_pass_does():
    shards = [
        BayesianKOILClassifier(budget=40, random_state=i).fit(X[rows], y[rows])
        for i, rows in enumerate(np.split(np.arange(N_TRAIN), 8))
    ]
    scores = koil.merge(shards).decision_function(X[N_TRAIN:])
    assert roc_auc_score(y[N_TRAIN:], scores) > auc(X) - 0.005
