import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import roc_auc_score

import koil
from koil import KOILClassifier, MKLClassifier
from koil._estimators import learner_of
from koil._learners import averaging
from koil._learners.averaging import _distinct_times
from koil.kernels import Gaussian, Polynomial
from tests.learners import each_learner, with_kernel
from tests.samples import ring, wide

X, y = ring(2400)
X_new, y_new = ring(1500, seed=1)


def shards(make, n, X=X, y=y):
    return [make().partial_fit(X[i::n], y[i::n], classes=[0, 1]) for i in range(n)]


def auc(model):
    return roc_auc_score(y_new, model.decision_function(X_new))


def cauchy(X, Y):
    return 1 / (1 + cdist(X, Y, "sqeuclidean") / 4)


def raw_scores(model):
    return model.decision_function(X_new) - model.intercept_


@each_learner
@pytest.mark.parametrize("n", [2, 7])
def test_merged_shards_rank_like_one_pass_and_learn_on(Learner, n):
    def make():
        return Learner(budget=40, random_state=0)

    merged = koil.merge(iter(shards(make, n)))
    one_pass = auc(make().fit(X, y))
    assert type(merged) is Learner
    assert merged.n_samples_seen_ == len(y)
    assert auc(merged) > one_pass - 0.02
    assert auc(merged.partial_fit(*ring(seed=2))) > one_pass - 0.05


@each_learner
@pytest.mark.parametrize("n", [1, 3])
def test_inputs_are_left_alone_and_the_result_is_repeatable(Learner, n):
    models = shards(lambda: Learner(budget=15, policy="rs++", random_state=0), n)
    before = pickle.dumps(models)
    scores = [koil.merge(models).test_then_train(X_new, y_new) for _ in range(2)]
    assert_array_equal(*scores)
    assert pickle.dumps(models) == before


@each_learner
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_merged_model_saves_and_resumes(Learner, form, tmp_path):
    X, y = wide()
    merged = koil.merge(shards(lambda: Learner(budget=9), 3, form(X), y))
    merged.save(tmp_path / "model")
    resumed = koil.load(tmp_path / "model").test_then_train(form(X), y)
    assert_array_equal(resumed, merged.test_then_train(form(X), y))


@each_learner
def test_the_first_budget_holds(Learner):
    small = with_kernel(Learner, "gaussian", budget={0: 12, 1: 5}).fit(X[:300], y[:300])
    large = with_kernel(Learner, Gaussian(), budget=60, policy="rs").fit(X, y)
    assert koil.merge([small, large]).n_support_.tolist() == [12, 5]
    empty = with_kernel(Learner, "gaussian", budget=3).partial_fit(X[:0], y[:0], [0, 1])
    assert koil.merge([empty, large]).n_support_.tolist() == [3, 3]


@each_learner
def test_shards_of_no_rows_one_row_or_one_class(Learner):
    parts = [np.arange(0), np.arange(1), np.flatnonzero(y), np.flatnonzero(1 - y)]
    models = [Learner(budget=20).partial_fit(X[p], y[p], [0, 1]) for p in parts]
    assert koil.merge(models[:1] * 2).n_samples_seen_ == 0
    assert koil.merge(models[1:2] * 3).n_samples_seen_ == 1
    assert_array_equal(
        koil.merge([models[2], models[0]]).decision_function(X_new),
        models[2].decision_function(X_new),
    )
    merged = koil.merge(models)
    assert merged.n_samples_seen_ == len(y) + 1
    assert np.isfinite(merged.test_then_train(X_new, y_new)).all()


def test_without_a_budget_the_result_is_the_mean_weighted_by_rows():
    a = KOILClassifier(budget=None).fit(X[:100], y[:100])
    b = KOILClassifier(budget=None).fit(X[100:400], y[100:400])
    mean = 0.25 * raw_scores(a) + 0.75 * raw_scores(b)
    assert_allclose(raw_scores(koil.merge([a, b])), mean, atol=1e-10)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "linear", cauchy])
def test_compensation_keeps_each_total_and_stays_near_the_mean(kernel):
    def totals(model):
        return [part.sum() for part in np.split(model.dual_coef_[0], [50])]

    models = shards(
        lambda: KOILClassifier(kernel=kernel, budget=50), 2, X[:600], y[:600]
    )
    merged = koil.merge(models)
    assert merged.n_support_.tolist() == [50, 50]
    assert_allclose(totals(merged), np.mean([totals(m) for m in models], axis=0))
    mean = np.mean([raw_scores(model) for model in models], axis=0)
    assert np.std(raw_scores(merged) - mean) < 0.15 * np.std(mean)


def test_a_model_merged_with_itself_is_the_same_function():
    model = KOILClassifier(budget=20).fit(X, y)
    assert_allclose(
        raw_scores(koil.merge([model, model])), raw_scores(model), atol=1e-9
    )


def test_the_result_does_not_depend_on_keeping_a_gram_matrix(monkeypatch):
    models = shards(lambda: KOILClassifier(budget=20), 2)
    expected = koil.merge(models).test_then_train(X_new, y_new)
    monkeypatch.setattr(averaging, "MAX_GRAM_CAPACITY", 10)
    monkeypatch.setattr(averaging, "_VALUES_PER_BLOCK", 100)
    assert_array_equal(koil.merge(models).test_then_train(X_new, y_new), expected)


def test_members_are_judged_by_the_track_records_of_all_models():
    def make():
        return MKLClassifier(kernels=["linear", "gaussian"], discount=0)

    blank = make().partial_fit(X[:1], y[:1], [0, 1])
    assert blank.weights_.tolist() == [0.5, 0.5]
    taught = make().fit(X, y)
    assert taught.weights_[1] > 0.65
    assert_allclose(koil.merge([blank, taught]).weights_, taught.weights_, atol=0.05)


def test_a_member_that_diverged_in_one_model_comes_from_the_other():
    def make():
        kernels = [Polynomial(3), "gaussian"]
        return MKLClassifier(kernels=kernels, loss="squared_hinge", C=1, discount=0)

    with pytest.warns(ConvergenceWarning):
        wild = make().fit(100 * X, y)
    tame = make().fit(0.1 * X, y)
    merged = koil.merge([wild, tame])
    assert not learner_of(merged).core.get_state()["diverged"].any()
    assert_allclose(
        *[learner_of(m).core.learners[0].support()[1] for m in (merged, tame)]
    )
    assert koil.merge([wild, wild]).weights_.tolist() == [0, 1]


@given(st.lists(st.floats(0, 1, exclude_max=True), max_size=20), st.integers(0, 30))
def test_arrival_times_stay_distinct_ordered_and_in_the_past(progress, spare):
    end = len(progress) + spare
    times = _distinct_times(np.array(progress), end)
    in_order = times[np.argsort(progress, kind="stable")]
    assert (np.diff([-1, *in_order, end]) > 0).all()


@each_learner
def test_errors_say_what_differs(Learner):
    def fitted(X=X[:50], y=y[:50], kernel="gaussian"):
        return with_kernel(Learner, kernel).fit(X, y)

    def named(names):
        return fitted(pd.DataFrame(X[:50], columns=list(names)))

    other = MKLClassifier if Learner is KOILClassifier else KOILClassifier
    rows, labels = wide(50)
    for a, b, message in [
        (fitted(), fitted(X[:50, :3]), r"number of features.* 4 and models\[2\] has 3"),
        (fitted(), fitted(y=2 * y[:50] - 1), r"classes.*\(0, 1\).*\(-1, 1\)"),
        (fitted(), fitted(kernel=Gaussian(3)), r"kernel.*Gaussian\(gamma=3\)"),
        (fitted(), other().fit(X[:50], y[:50]), f"learner.*{other.__name__}"),
        (named("abcd"), named("abdc"), "feature names: at position 2.*'c'.*'d'"),
        (named("abcd"), fitted(), "feature names.*None"),
        (fitted(rows, labels), fitted(csr_array(rows), labels), "dense.*sparse"),
    ]:
        with pytest.raises(ValueError, match=message):
            koil.merge([a, a, b])


def test_what_is_no_list_of_fitted_models():
    model = KOILClassifier().fit(X, y)
    with pytest.raises(ValueError, match="at least one"):
        koil.merge([])
    with pytest.raises(TypeError, match="a list of models"):
        koil.merge(model)
    with pytest.raises(TypeError, match=r"models\[1\] is of type str"):
        koil.merge([model, "model.koil"])
    with pytest.raises(NotFittedError, match=r"models\[1\]"):
        koil.merge([model, KOILClassifier()])


def test_only_shared_metadata_is_kept():
    a, b = shards(KOILClassifier, 2)
    a.metadata_, b.metadata_ = {"site": 1, "unit": "m"}, {"site": 2, "unit": "m"}
    assert koil.merge([a, a]).metadata_ == a.metadata_
    with pytest.warns(UserWarning, match=r"differ in \['site'\]"):
        assert koil.merge([a, b]).metadata_ == {"unit": "m"}
