"""The stored rows that the paper's learners offer as precedents for a row."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import cosine_similarity, linear_kernel, rbf_kernel

import koil
from koil import KOILClassifier, MKLClassifier
from koil._estimators import learner_of
from koil._estimators.inputs import as_one_row
from tests.samples import ring, wide
from tests.saving.make_archive import ARCHIVE


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
@pytest.mark.parametrize("policy", ["fifo++", "rs++"])
def test_one_kernel(convert, policy):
    X, y = wide(300)
    model = KOILClassifier(budget=10, policy=policy, random_state=0).fit(convert(X), y)
    arrivals, sides, alike = learner_of(model).similar(as_one_row(convert(X[:1])[0]))
    assert len(arrivals) == 20
    assert_array_equal(sides, y[arrivals])
    assert_allclose(alike, rbf_kernel(X[:1], X[arrivals])[0])


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
@pytest.mark.parametrize("policy", ["fifo++", "rs++"])
def test_an_ensemble_gives_each_row_once(convert, policy):
    X, y = wide(300)
    model = MKLClassifier(
        kernels=["gaussian", linear_kernel], budget=10, policy=policy, random_state=0
    ).fit(convert(X[:150]), y[:150])
    model = pickle.loads(pickle.dumps(model)).partial_fit(convert(X[150:]), y[150:])
    arrivals, sides, alike = learner_of(model).similar(as_one_row(X[0]))
    stored = np.unique(csr_array(model.support_vectors_).toarray(), axis=0)
    assert_array_equal(np.unique(X[arrivals], axis=0), stored)
    assert len(arrivals) == len(stored)
    assert_array_equal(sides, y[arrivals])
    each = [k(X[:1], X[arrivals])[0] for k in (rbf_kernel, cosine_similarity)]
    assert_allclose(alike, model.weights_ @ each, atol=1e-12)


def test_merged_ensembles_count_their_rows_one_after_another():
    X, y = ring(400)
    parts = [slice(150), slice(150, None)]
    model = koil.merge([MKLClassifier(budget=9).fit(X[p], y[p]) for p in parts])
    arrivals, sides, _ = learner_of(model).similar(as_one_row(X[0]))
    stored = np.unique(model.support_vectors_, axis=0)
    assert_array_equal(np.unique(X[arrivals], axis=0), stored)
    assert_array_equal(sides, y[arrivals])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_rows_from_format_1_come_once_with_no_arrival(form):
    model = koil.load(ARCHIVE / f"format-1-MKLClassifier-{form}.koil")
    stored = np.unique(csr_array(model.support_vectors_).toarray(), axis=0)
    arrivals, _, alike = learner_of(model).similar(as_one_row(stored[0]))
    assert len(arrivals) == len(stored)
    assert arrivals.max() < 0
    assert alike.max() == pytest.approx(1)


@pytest.mark.parametrize("Learner", [KOILClassifier, MKLClassifier])
def test_an_empty_model_has_none(Learner):
    model = Learner().partial_fit(np.zeros((0, 2)), [], classes=[0, 1])
    assert [len(part) for part in learner_of(model).similar(np.ones((1, 2)))] == [
        0,
        0,
        0,
    ]
