"""The compiled second-order learner against its NumPy version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse

import koil
from koil import BayesianKOILClassifier
from koil._core import simd
from koil._estimators import learner_of
from koil._estimators.inputs import as_one_row
from koil.policies import Policy
from tests.reference.bayesian import ReferenceBayesian
from tests.reference.kernels import KERNELS
from tests.samples import ring, wide


def both(X, y, sample_weight=None, convert=np.asarray, **params):
    y = 2 * y - 1
    params = {"budget": 12, "random_state": 0} | params
    model = BayesianKOILClassifier(**params).fit(convert(X), y, sample_weight)
    return model, ReferenceBayesian(X.shape[1], **params).fit(X, y, sample_weight)


def assert_agree(model, oracle, X):
    vectors = model.support_vectors_
    order = np.argsort(oracle.labels, kind="stable")
    assert_array_equal(
        vectors.toarray() if issparse(vectors) else vectors, oracle.rows[order]
    )
    assert_allclose(model.dual_coef_[0], 2 * oracle.a[order], rtol=1e-6, atol=1e-7)
    scores, std = model.decision_function(X, return_std=True)
    assert_allclose(scores, oracle.decision_function(X), rtol=1e-7, atol=1e-7)
    assert_allclose(std**2, oracle.variances(X), rtol=1e-6, atol=1e-7)


def untidy(n_rows):
    """Odd units, an offset, gaps that tell, sentinels, rare and late values."""
    X, y = ring(n_rows, n_features=8)
    rng = np.random.default_rng(1)
    X[:, 0] = 1e6 * X[:, 0] + 1e8
    X[rng.random(n_rows) < 0.1 + 0.3 * y, 1] = np.nan
    X[rng.random(n_rows) < 0.05, 2] = -1e12
    X[:, 3] = 0.1
    X[:, 4] = (rng.random(n_rows) < 0.03) * rng.exponential(size=n_rows)
    X[: n_rows // 4, 5] = 0.0
    X[:70, 6] = np.nan
    return X, y


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("policy", ["rs", "fifo", "least-loss"])
def test_every_policy_and_kernel(policy, kernel, scale):
    X, y = ring(90)
    assert_agree(*both(X, y, policy=policy, kernel=kernel, scale=scale), X)


@pytest.mark.parametrize("policy", ["rs++", "fifo++"])
def test_heirs_make_no_difference(policy):
    X, y = ring(150)
    with_heir, without = (
        BayesianKOILClassifier(policy=name, budget=12, random_state=0).fit(X, y)
        for name in (policy, policy.removesuffix("++"))
    )
    assert_array_equal(with_heir.decision_function(X), without.decision_function(X))


@pytest.mark.parametrize("half_life", [None, 3000])
def test_untidy_columns(half_life):
    X, y = untidy(530)
    assert_agree(*both(X, y, half_life=half_life), X[:200])


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_sentinels_of_every_kind(convert):
    X, y = ring(420, n_features=5)
    u = np.random.default_rng(2).random(X.shape)
    X[:, 0] = np.select([u[:, 0] < 0.3 * y, u[:, 0] > 0.4], [999, -999], X[:, 0])
    X[:, 1] = np.where(u[:, 1] < 0.2, 0, X[:, 1] + 1000)
    X[:, 2] = np.where(u[:, 2] < 0.1, 99, X[:, 2] > 0)
    X[100::40, 3] = 1e6
    X = np.c_[X, np.zeros((len(y), 61))]
    assert_agree(*both(X, y, convert=convert), np.r_[X[:99], 1e9 * X[:9]])


@pytest.mark.filterwarnings("ignore::koil.ColumnChangeWarning")
def test_columns_that_change():
    X, y = ring(3800, n_features=5, rate=0.1)
    X[:, 0] += 3
    X[2200:, 0] *= 100
    X[2200:, 1] -= 9
    X[:2200, 2] = 7.0
    X[2200::3, 3] = -999
    model, oracle = both(X, y, budget=6)
    assert oracle.last_change > 0
    vectors, oracle_rows = model.support_vectors_, oracle.rows
    assert_allclose(vectors, oracle_rows[np.argsort(oracle.labels, kind="stable")])
    assert_allclose(
        model.decision_function(X[-99:]), oracle.decision_function(X[-99:]), atol=1e-6
    )


def test_deferred_rows_and_rows_that_are_not_offered_a_slot():
    X, y = ring(1500, rate=0.4)
    y[::3] = 1 - y[::3]
    model, oracle = both(X, y, budget=5)
    assert oracle.evidence[0] > 500
    assert_agree(model, oracle, X[:99])


def test_nan_without_scaling():
    X, y = ring(150)
    X[::7, 1] = np.nan
    assert_agree(*both(X, y, scale=False), X)


@pytest.mark.parametrize("kernel", ["multiscale", "laplacian"])
def test_sparse_rows(kernel):
    X, y = wide(150, n_features=70)
    X[::9, 5] = np.nan
    assert_agree(*both(X, y, convert=csr_array, kernel=kernel), X[:99])


def test_dense_rows_of_mostly_zeros():
    X, y = wide(150, n_features=20)
    X[::9, 5] = np.nan
    assert_agree(*both(X, y, budget=25), X[:99])


def test_a_full_row_among_wide_ones_of_mostly_zeros():
    X, y = wide(20, n_features=600)
    X[17] = 1.0
    assert_agree(*both(X, y), X)


def test_weights_and_easy_rows():
    X, y = ring(900, rate=0.05)
    X[y == 1] += 2
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 4], len(y))
    assert_agree(*both(X, y, weights, budget={-1: 15, 1: 6}), X[:99])


def test_an_unlimited_budget_grows():
    X, y = ring(270, n_features=2, rate=0.5)
    model, oracle = both(X, y, budget={-1: None, 1: 140}, scale=False, kernel="linear")
    assert model.n_support_.sum() > 256
    assert_agree(model, oracle, X[:20])


def test_a_policy_sees_what_the_oracle_shows():
    class Mixed(Policy):
        def evict(self, view):
            value = np.abs(view.weights) + view.removal_costs() + view.vectors[:, 0]
            return int(
                np.argmin(value - view.similarities(2) - view.ages / view.n_seen)
            )

    X, y = ring(200)
    assert_agree(*both(X, y, policy=Mixed()), X)


@pytest.mark.parametrize("make", [untidy, wide, ring])
def test_a_merged_model_and_its_next_rows(make):
    X, y = make(300)
    convert = csr_array if make is wide else np.asarray
    params = {"convert": convert, "scale": make is not ring}
    first, second = both(X[:90], y[:90], **params), both(X[250:], y[250:], **params)
    model, oracle = koil.merge([first[0], second[0]]), first[1].merged(second[1])
    assert_agree(model, oracle, X[:99])
    rest = X[90:250], 2 * y[90:250] - 1
    assert_agree(model.partial_fit(*rest), oracle.fit(*rest), X[:99])


@pytest.mark.parametrize("path", simd.supported_paths())
def test_every_vector_path(path):
    X, y = ring(200)
    usual = simd.current_path()
    simd.use_path(path)
    try:
        assert_agree(*both(X, y, budget=21), X)
    finally:
        simd.use_path(usual)


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_the_similarities_to_a_raw_row(convert):
    X, y = wide(100, n_features=70)
    model, oracle = both(X, y, convert=convert)
    arrivals, sides, similarities = learner_of(model).similar(as_one_row(X[3]))
    order = np.argsort(arrivals)
    assert_array_equal(arrivals[order], oracle.arrivals)
    assert_array_equal(sides[order], y[oracle.arrivals])
    expected = oracle.kernel(oracle.scaled(X[3:4]), oracle.scaled(oracle.rows))
    assert_allclose(similarities[order], expected[0])
