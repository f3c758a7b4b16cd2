"""What holds for any stream under the KOIL step."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

from koil import KOILClassifier
from koil.kernels import Gaussian
from tests.reference.policies import POLICIES
from tests.samples import ring

seeds = st.integers(0, 2**32 - 1)
budgets = st.integers(1, 50)
quick = settings(max_examples=25)


@quick
@given(seeds, budgets, budgets, st.sampled_from(list(POLICIES)))
def test_no_buffer_exceeds_its_budget(seed, negatives, positives, policy):
    X, y = ring(400, seed=seed)
    budget = {0: negatives, 1: positives}
    model = KOILClassifier(budget=budget, policy=policy, C=0.01, random_state=seed)
    for stop in range(50, 401, 50):
        model.partial_fit(X[stop - 50 : stop], y[stop - 50 : stop], classes=[0, 1])
        # So small a C makes every row a violator, and so a candidate.
        seen = np.bincount(y[:stop], minlength=2)
        assert_array_equal(model.n_support_, np.minimum(seen, [negatives, positives]))


@quick
@given(seeds, budgets, st.sampled_from(["rs++", "fifo++", "least-loss"]))
def test_compensation_conserves_weight(seed, budget, policy):
    # A step adds as much weight as it takes, so only the start-up's is left to decay.
    X, y = ring(200, seed=seed)
    y[:2] = 0, 1
    model = KOILClassifier(budget=budget, policy=policy, random_state=seed)
    start = model.fit(X[:2], y[:2]).dual_coef_.sum()
    total = model.partial_fit(X[2:], y[2:]).dual_coef_.sum()
    assert_allclose(total, start * 0.99**198, atol=1e-10)


def test_without_compensation_weight_is_lost():
    X, y = ring(200)
    y[:2] = 0, 1
    lossy, conserving = (
        KOILClassifier(budget=10, policy=policy).fit(X, y).dual_coef_.sum()
        for policy in ("fifo", "fifo++")
    )
    assert abs(lossy - conserving) > 0.1


@pytest.mark.parametrize("policy", ["rs", "rs++"])
def test_the_reservoir_is_a_uniform_sample(policy):
    X, y = np.arange(40.0).reshape(-1, 1), np.zeros(40, dtype=int)
    kept = np.zeros(40)
    for seed in range(400):
        model = KOILClassifier(policy=policy, budget=8, random_state=seed)
        model.partial_fit(X, y, classes=[0, 1])
        kept[model.support_vectors_[:, 0].astype(int)] += 1
    assert kept.sum() == 400 * 8
    assert chisquare(kept).pvalue > 0.01


@quick
@given(seeds, st.floats(0.01, 100), st.integers(1, 8), st.floats(0.001, 0.5))
def test_the_norm_is_bounded(seed, C, n_neighbors, eta):
    X, y = ring(200, seed=seed)
    y[:2] = 0, 1
    kernel = Gaussian(gamma=0.05)
    c = np.sqrt(2 - 2 * kernel(X, X).min())

    def norm(model):
        vectors, weights = model.support_vectors_, model.dual_coef_[0]
        return np.sqrt(weights @ kernel(vectors, vectors) @ weights)

    model = KOILClassifier(
        kernel=kernel, budget=None, C=C, n_neighbors=n_neighbors, eta=eta
    )
    start = norm(model.fit(X[:2], y[:2]))
    for t in range(22, 199, 22):
        model.partial_fit(X[t - 20 : t + 2], y[t - 20 : t + 2])
        bound = C * n_neighbors * c + (1 - eta) ** t * start
        assert norm(model) <= bound
        shortfall = 1 + np.ptp(model.decision_function(X))
        assert shortfall <= 1 + bound * c


def test_the_attributes_give_the_score():
    X, y = ring()
    model = KOILClassifier(budget=30).fit(X, y)
    f = Gaussian()(X, model.support_vectors_) @ model.dual_coef_[0]
    assert model.dual_coef_.shape == (1, 60)
    assert_allclose(model.decision_function(X), f + model.intercept_, atol=1e-10)
    on_vectors = model.decision_function(model.support_vectors_)
    assert_allclose(on_vectors[:30].mean(), -on_vectors[30:].mean())


def test_cached_values_do_not_drift_on_a_long_stream():
    X, y = ring(60_000, rate=0.01)
    model = KOILClassifier(budget=20).fit(X, y)
    on_vectors = model.decision_function(model.support_vectors_)
    assert abs(on_vectors[:20].mean() + on_vectors[20:].mean()) < 1e-12
    weights = np.abs(model.dual_coef_)
    assert not ((weights > 0) & (weights < np.finfo(float).tiny)).any()


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_divergence_is_an_error_that_leaves_a_usable_model(kernel):
    X, y = ring()
    model = KOILClassifier(kernel=kernel, loss="squared_hinge", C=1e4)
    with pytest.raises(ValueError, match=r"diverged after \d+ rows.*Lower C or eta"):
        model.fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    n = model.n_samples_seen_
    before = KOILClassifier(**model.get_params())
    before.partial_fit(X[:n], y[:n], classes=[0, 1])
    assert_array_equal(model.decision_function(X), before.decision_function(X))
    assert model.set_params(loss="hinge").partial_fit(X, y).n_samples_seen_ == n + 600


@pytest.mark.parametrize("C", [1e200, 1e308])
def test_weights_that_overflow_are_divergence(C):
    X, y = ring()
    model = KOILClassifier(C=C)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_a_kernel_that_overflows_is_named():
    X, y = ring()
    model = KOILClassifier(kernel="polynomial").fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=r"Polynomial.*overflowed"):
        model.decision_function(1e200 * X)
    with pytest.raises(ValueError, match=r"Polynomial.*overflowed"):
        model.partial_fit(1e200 * X, y)
    assert_array_equal(model.decision_function(X), before)


def test_step_parameters_can_change_in_mid_stream():
    X, y = ring()
    changed = KOILClassifier().fit(X[:300], y[:300]).set_params(C=16.0)
    changed.partial_fit(X[300:], y[300:])
    weighted = KOILClassifier().fit(X, y, np.repeat([1, 0.5], 300))
    assert_array_equal(changed.decision_function(X), weighted.decision_function(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("C", 0),
        ("C", np.inf),
        ("C", np.nan),
        ("C", "1"),
        ("eta", 0),
        ("eta", 1.5),
        ("n_neighbors", 0),
        ("n_neighbors", 2.5),
        ("loss", "log"),
        ("learning_rate", "optimal"),
        ("kernel", "rbf?"),
        ("kernel", Gaussian),
        ("kernel", 3),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"parameter '{name}' must be"):
        KOILClassifier(**{name: value}).fit(*ring(50))
