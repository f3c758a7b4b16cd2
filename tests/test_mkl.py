"""What MKLClassifier has beyond the contract that all learners share."""

import pickle
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from koil import MKLClassifier
from koil._estimators import learner_of
from koil.datasets import make_synthetic
from koil.kernels import Gaussian, Linear, Polynomial
from tests.samples import ring

POLYNOMIALS = [Polynomial(degree) for degree in (1, 2, 3)]
calls = Counter()


def counted_linear(X, Y):
    calls["linear"] += len(Y) > 1  # a row of similarities, not the diagonal
    return X @ Y.T


def touchy_linear(X, Y):
    if X[0, 0] == 7.0:
        raise KeyError("a fault of the kernel")
    return X @ Y.T


def test_the_default_pool_is_the_papers():
    kernels = MKLClassifier().fit(*ring(50)).kernels_
    assert [kernel.degree for kernel in kernels[:3]] == [1, 2, 3]
    sigmas = [(2 * kernel.gamma) ** -0.5 for kernel in kernels[3:]]
    assert_allclose(np.log2(sigmas), range(-6, 7))


@pytest.mark.parametrize("combine", ["score", "vote"])
def test_the_weights_show_the_kernel_that_fits(combine):
    X, y = make_synthetic("Syn1", random_state=0)
    kernels = ["linear", Gaussian(gamma=32), Gaussian(gamma=1e-3)]
    model = MKLClassifier(kernels=kernels, C=4, combine=combine, random_state=0)
    weights = model.fit(X, y).weights_
    assert weights.argmax() == 1
    assert weights.sum() == pytest.approx(1)


def test_the_score_ranks_better_than_the_vote_and_decides_well():
    model = MKLClassifier(random_state=0).fit(*make_synthetic("Syn2", random_state=0))
    X, y = make_synthetic("Syn4", random_state=1)
    scores = model.decision_function(X)
    assert np.abs(scores).max() < 1
    assert balanced_accuracy_score(y, model.predict(X)) > 0.85
    votes = model.set_params(combine="vote").decision_function(X)
    assert roc_auc_score(y, scores) > max(0.95, roc_auc_score(y, votes))


@pytest.mark.parametrize("combine", ["score", "vote"])
def test_a_row_is_scored_alike_in_and_out_of_a_step(combine):
    X, y = ring(150)
    model = MKLClassifier(budget=10, combine=combine, random_state=0).fit(
        X[:50], y[:50]
    )
    for x, label in zip(X[50:], y[50:], strict=True):
        assert model.score_one(x) == model.test_then_train([x], [label])[0]


def test_a_member_that_loses_is_seldom_trained_and_never_scored():
    X, _ = ring(1000)
    y = (X**2).sum(axis=1) < 1
    model = MKLClassifier(kernels=["gaussian", counted_linear], C=4, random_state=0)
    calls.clear()
    model.fit(X, y)
    assert 0 < calls["linear"] < len(y) / 2
    calls.clear()
    model.decision_function(X)
    assert model.weights_.tolist() == [1, 0]
    assert not calls


def test_a_fault_in_one_member_leaves_all_as_they_were():
    X, y = ring(200)
    model = MKLClassifier(kernels=["gaussian", touchy_linear], C=1, discount=0)
    before = pickle.dumps(model.fit(X, y))
    with pytest.raises(KeyError, match="a fault of the kernel"):
        model.learn_one([7.0, 0, 0, 0], 1)
    assert pickle.dumps(model) == before


def test_a_member_that_diverges_is_dropped_with_one_warning(recwarn):
    X, y = ring()
    model = MKLClassifier(
        kernels=[Polynomial(3), "gaussian"], loss="squared_hinge", C=2, discount=0
    )
    with pytest.warns(ConvergenceWarning, match=r"with Polynomial\(\)\. Dropped"):
        model.fit(X, y)
    model = pickle.loads(pickle.dumps(model)).partial_fit(X, y)
    assert not recwarn
    assert roc_auc_score(y, model.decision_function(X)) > 0.85
    for combine in ("score", "vote"):
        assert model.set_params(combine=combine).weights_.tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:Learning diverged")
@pytest.mark.parametrize("combine", ["score", "vote"])
@pytest.mark.parametrize("kernels", [POLYNOMIALS, None], ids=["polynomials", "all"])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_scores_stay_finite_under_the_harshest_settings(unit, kernels, combine):
    X, y = ring(3000)
    model = MKLClassifier(
        kernels=kernels, loss="squared_hinge", C=1024, combine=combine, random_state=0
    )
    assert np.isfinite(model.test_then_train(unit * X, y)).all()
    assert np.isfinite(model.decision_function(unit * X)).all()
    assert model.weights_.sum() == pytest.approx(1)
    pickle.loads(pickle.dumps(model)).partial_fit(X, y)


def test_the_warning_says_when_no_member_is_sound():
    model = MKLClassifier(kernels=POLYNOMIALS, loss="squared_hinge", C=1024, discount=0)
    with pytest.warns(ConvergenceWarning, match="No sound member"):
        model.fit(*ring())
    assert sorted(model.weights_) == [0, 0, 1]


def test_a_kernel_that_overflows_abstains_unless_all_do():
    X, y = ring(200)
    huge = np.full((1, 4), 1e200)
    model = MKLClassifier(kernels=[Polynomial(2), "gaussian"], C=1, discount=0).fit(
        X, y
    )
    assert model.weights_.all()
    assert np.isfinite(model.decision_function(huge)).all()
    with pytest.warns(ConvergenceWarning, match="Polynomial"):
        model.partial_fit(huge, [1])

    model = MKLClassifier(kernels=POLYNOMIALS[1:], C=1, discount=0).fit(X, y)
    scores = model.decision_function(X)
    with pytest.raises(ValueError, match="overflowed"):
        model.decision_function(huge)
    with pytest.raises(ValueError, match="overflowed"):
        model.partial_fit(huge, [1])
    assert_array_equal(model.decision_function(X), scores)


def test_the_fitted_attributes():
    X, y = ring(300)
    model = MKLClassifier(kernels=[Linear(), "gaussian"], budget={0: 7, 1: 3})
    for name in ("kernels_", "weights_", "support_vectors_", "intercept_"):
        with pytest.raises(NotFittedError):
            getattr(model, name)
    model.fit(X, y)
    assert model.n_support_.tolist() == [14, 6]
    rows = (model.support_vectors_[:, None] == X).all(axis=2).argmax(axis=1)
    assert y[rows].tolist() == [0] * 14 + [1] * 6
    assert model.intercept_.tolist() == [0.0]
    assert not hasattr(model, "dual_coef_")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kernels", []),
        ("kernels", "gaussian"),
        ("kernels", Gaussian()),
        ("discount", -0.1),
        ("discount", np.nan),
        ("combine", "mean"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        MKLClassifier(**{name: value}).fit(*ring(50))


def test_a_member_that_is_seldom_trained_keeps_its_record_fresh():
    X, y = ring(3000)
    model = MKLClassifier(
        kernels=["gaussian", Polynomial(3)], discount=1, random_state=0
    )
    state = learner_of(model.fit(X, y)).core.get_state()
    assert state["members"][1]["buffers"]["n_seen"].min() < 128
    assert [len(side) for side in state["readings"][1]] == [128, 128]


def test_scores_follow_a_rising_rate_of_positives():
    rng = np.random.default_rng(0)
    y = rng.random(12_000) < np.repeat([0.03, 0.1, 0.4], 4000)
    noise = rng.standard_normal((len(y), 3))
    scores = MKLClassifier(budget=20, random_state=0).test_then_train(noise, y)
    assert roc_auc_score(y, scores) > 0.65
    assert np.abs(scores).max() < 1
