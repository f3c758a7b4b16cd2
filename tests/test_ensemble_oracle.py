"""The compiled ensemble against its NumPy version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse

from koil import MKLClassifier
from tests.reference.ensemble import ReferenceMKL
from tests.reference.kernels import KERNELS
from tests.reference.policies import POLICIES
from tests.samples import ring, wide

SETTINGS = {
    "kernels": list(KERNELS),
    "budget": 12,
    "C": 1.0,
    "discount": 0.01,
    "random_state": 0,
}


def assert_agree(X, y, sample_weight=None, convert=np.asarray, **params):
    y, params = 2 * y - 1, SETTINGS | params
    model = MKLClassifier(**params).fit(convert(X), y, sample_weight)
    oracle = ReferenceMKL(X.shape[1], **params).fit(X, y, sample_weight)

    vectors = model.support_vectors_
    buffers = [m.learner.buffers[side] for side in (-1, 1) for m in oracle.members]
    assert_array_equal(
        vectors.toarray() if issparse(vectors) else vectors,
        np.vstack([buffer.vectors for buffer in buffers]),
    )
    for combine in ("score", "vote"):
        oracle.combine = combine
        model.set_params(combine=combine)
        assert_allclose(model.weights_, oracle.weights(), atol=1e-12)
        scores = model.decision_function(convert(X))
        assert_allclose(scores, oracle.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_and_loss(policy, loss):
    X, y = ring(250)
    assert_agree(X / 3, y, policy=policy, loss=loss)


def test_sparse_rows():
    X, y = wide(200)
    assert_agree(X / 2, y, convert=csr_array, policy="rs++")


@pytest.mark.parametrize(
    "params",
    [
        {"kernels": ["gaussian"]},
        {"budget": {-1: 4, 1: None}},
        {"discount": 0},
        {"discount": 1.0},
        {"learning_rate": "invscaling", "eta": 1.0},
        {"n_neighbors": 1, "C": 30.0},
    ],
    ids=str,
)
def test_other_settings(params):
    X, y = ring(600)
    assert_agree(X / 2, y, **params)


def test_sample_weights():
    X, y = ring(300)
    assert_agree(X / 3, y, np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y)))


def test_a_long_start_with_one_class():
    X, y = ring(400)
    y[:150] = 0
    assert_agree(X / 3, y)
