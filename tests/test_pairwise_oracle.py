"""The compiled KOIL step against its NumPy version."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse

from koil import KOILClassifier
from koil._core import buffers
from koil._estimators import learner_of
from koil.policies import Policy
from tests.reference.kernels import KERNELS
from tests.reference.pairwise import ReferenceKOIL
from tests.reference.policies import POLICIES
from tests.samples import ring, wide


def assert_agree(X, y, sample_weight=None, convert=np.asarray, **params):
    y = 2 * y - 1
    params = {"budget": 12, "C": 1.0, "random_state": 0} | params
    model = KOILClassifier(**params).fit(convert(X), y, sample_weight)
    oracle = ReferenceKOIL(X.shape[1], **params).fit(X, y, sample_weight)

    vectors = model.support_vectors_
    assert_array_equal(
        vectors.toarray() if issparse(vectors) else vectors,
        np.vstack([buffer.vectors for buffer in oracle.buffers.values()]),
    )
    weights = np.concatenate([buffer.weights for buffer in oracle.buffers.values()])
    assert_allclose(model.dual_coef_[0], weights, rtol=1e-9, atol=1e-12)
    assert_allclose(
        model.decision_function(convert(X)), oracle.decision_function(X), atol=1e-9
    )


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_kernel_and_loss(policy, kernel, loss):
    X, y = ring(250)
    assert_agree(X / 3, y, policy=policy, kernel=kernel, loss=loss)


@pytest.mark.parametrize("policy", ["rs++", "least-loss"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_rows(kernel, policy):
    X, y = wide(200)
    assert_agree(X / 2, y, convert=csr_array, kernel=kernel, policy=policy)


@pytest.mark.parametrize(
    "params",
    [
        {"budget": 1},
        {"budget": 1, "policy": "least-loss"},
        {"budget": {-1: 45, 1: 3}},
        {"budget": {-1: 4, 1: None}, "policy": "least-loss"},
        {"budget": None},
        {"n_neighbors": 1},
        {"n_neighbors": 10**30},
        {"learning_rate": "invscaling", "eta": 1.0},
        {"eta": 0.5},
        {"C": 100.0},
    ],
    ids=str,
)
def test_other_settings(params):
    assert_agree(*ring(450), **params)


def test_sample_weights():
    X, y = ring(300)
    assert_agree(X, y, np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y)))


def test_a_stream_long_enough_to_refresh_the_caches():
    assert_agree(*ring(7500, n_features=2), budget=5)


@pytest.mark.parametrize("policy", ["fifo++", "least-loss"])
def test_buffers_that_grow_and_outgrow_their_gram_matrix(policy, monkeypatch):
    monkeypatch.setattr(buffers, "FIRST_CAPACITY", 4)
    monkeypatch.setattr(buffers, "MAX_GRAM_CAPACITY", 16)
    assert_agree(*ring(300), budget={-1: 7, 1: 30}, policy=policy)


def test_ties_go_to_the_oldest_when_every_similarity_underflows():
    X, y = ring(200)
    with pytest.warns(UserWarning, match="underflows"):
        assert_agree(1e6 * X, y)


class Recorder(Policy):
    views = None

    def evict(self, view):
        fields = [view.size, view.n_seen, view.vectors, view.weights, view.ages]
        fields += [view.similarities(1), view.similarities(view.size)]
        fields += [view.removal_costs(), view.rng.random()]
        Recorder.views.append([np.array(field) for field in fields])
        return view.n_seen % (view.size + 1)

    def heir(self, view, leaver):
        return None if leaver == 2 else (leaver + 1) % (view.size + 1)


def test_a_python_policy_sees_what_the_oracle_shows():
    X, y = ring(120)
    params = {"policy": Recorder(), "budget": 5, "C": 1.0, "random_state": 0}
    Recorder.views = seen = []
    KOILClassifier(**params).fit(X, y)
    Recorder.views = expected = []
    ReferenceKOIL(X.shape[1], **params).fit(X, 2 * y - 1)

    assert len(seen) == len(expected) > 50
    for view, expected_view in zip(seen, expected, strict=True):
        for field, expected_field in zip(view, expected_view, strict=True):
            assert_allclose(field, expected_field, atol=1e-12)


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_a_long_stream_of_mostly_usual_cells(offset):
    """Skipping those cells must not cost digits, wherever the values lie."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2400, 20)) * (rng.random((2400, 20)) < 0.3)
    y = np.where(X[:, :3].sum(axis=1) > 1, 1, -1)
    X[:, 0] += offset
    X[2300:2320, 1] += 1e7
    params = {"budget": 10, "C": 1.0}
    model = KOILClassifier(**params).fit(X[:2200], y[:2200])
    resumed = pickle.loads(pickle.dumps(model))
    assert learner_of(model).core.get_state()["anchor"] is not None
    scores = model.test_then_train(X[2200:2320], y[2200:2320])
    assert (resumed.test_then_train(X[2200:2320], y[2200:2320]) == scores).all()

    def exact(A, B):
        return np.exp(-((A[:, None] - B) ** 2).mean(axis=2))

    expected = exact(X, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    assert model.decision_function(X) == pytest.approx(expected, abs=1e-11)
