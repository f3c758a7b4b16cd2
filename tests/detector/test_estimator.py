"""Detector as a scikit-learn classifier, and its labels and parameters."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import koil
from koil import Detector, KOILClassifier
from tests.detector.samples import payments, probe, small, steady, trained
from tests.samples import ring

ONLINE = "an online learner depends on the order of its rows"


@parametrize_with_checks(
    [small()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": ONLINE,
        "check_sample_weight_equivalence_on_sparse_data": ONLINE,
    },
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_searches_and_scorers_take_raw_frames_and_any_positive():
    records, y = payments(0, 3000)
    X, words = pd.DataFrame(records), np.where(y, "fraud", "ok")
    numbers = cross_val_score(small(), X, y, cv=2, scoring="roc_auc")
    assert numbers.min() > 0.6
    search = GridSearchCV(
        Detector(positive="fraud", random_state=0),
        {"learner__budget": [15]},
        cv=2,
        scoring="roc_auc",
    )
    assert search.fit(X, words).best_score_ == pytest.approx(numbers.mean(), abs=0.02)


def test_only_scikit_learns_own_methods_follow_the_sorted_classes():
    records, y = payments(0, 2100)
    detector = small(positive="fraud").fit(records, np.where(y, "fraud", "ok"))
    assert detector.classes_.tolist() == ["fraud", "ok"]
    assert_array_equal(probe(detector), -probe(trained()))
    record = records[y.argmax()]
    score = detector.decision_function([record])[0]
    assert detector.score_one(record) == -score
    assert deepcopy(detector).test_then_train([record], ["ok"]) == pytest.approx(-score)
    assert detector.explain(record).score == pytest.approx(-score)
    probability = detector.predict_proba([record])[0, 0]
    verdict = detector.observe(record, id=1)
    assert verdict == pytest.approx((-score, probability, score < 0))


@pytest.mark.parametrize(
    "labels", [{"negative": "normal"}, {"positive": ["dos", "probe"]}]
)
def test_a_class_may_have_several_labels(labels):
    records, y = payments(0, 2100)
    named = np.where(y, np.resize(["dos", "probe"], len(y)), "normal")
    detector = small(**labels).fit(records, named)
    assert detector.classes_.tolist() == [False, True]
    assert_array_equal(probe(detector), probe(trained()))


def test_an_unusual_label_is_taken_as_the_rarer_with_a_warning():
    records, y = payments(0, 2100)
    with pytest.warns(UserWarning, match="'fraud' is taken"):
        detector = small().fit(records, np.where(y, "fraud", "ok"))
    assert_array_equal(probe(detector), -probe(trained()))
    with pytest.raises(ValueError, match="positive="):
        small().learn_one(records[0], "ok")


def test_a_leak_draws_a_warning():
    records, y = payments(0, 3000)
    with pytest.warns(UserWarning, match="'refunded' alone"):
        small().fit(pd.DataFrame(records).assign(refunded=y), y)


@pytest.mark.parametrize("by", ["time", "terminal", "y"])
def test_rows_are_learned_in_order_of_time_and_scored_in_the_order_given(by):
    records, y = payments(0, 3000)
    frame = pd.DataFrame(records).assign(y=y).drop_duplicates("time")
    given = frame.sort_values(by, ascending=by != "time", kind="stable")
    scores = [
        pd.Series(
            small().test_then_train(f.drop(columns="y"), f.y, delay="1d"), f.index
        )
        for f in (frame, given)
    ]
    assert_array_equal(scores[0], scores[1].sort_index())


def test_rows_sorted_by_class_with_no_time_are_refused_unless_a_bare_matrix():
    records, y = steady(0, 3000)
    frame, order = pd.DataFrame(records), np.argsort(y)
    with pytest.raises(ValueError, match="sorted by class"):
        small().fit(frame.iloc[order], y[order])
    X = frame[["amount"]].to_numpy()
    mean = small().fit(X[order], y[order]).predict_proba(X)[:, 1].mean()
    assert mean == pytest.approx(0.02, rel=0.5)


def test_a_frame_after_an_array_is_taken_by_place_with_a_warning():
    X, y = ring()
    detector = small(random_state=np.int64(3)).fit(X, y)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        scores = detector.decision_function(pd.DataFrame(X).add_prefix("c"))
    assert_array_equal(scores, small(random_state=3).fit(X, y).decision_function(X))


def test_a_learners_parameter_changes_nothing_else():
    records, y = payments(0, 300)
    plain, tuned = Detector(random_state=0), Detector(random_state=0)
    tuned.set_params(learner__half_life=None)
    assert_array_equal(probe(plain.fit(records, y)), probe(tuned.fit(records, y)))


def test_the_memory_can_be_raised_in_mid_stream():
    detector = trained(memory_size=100_000)
    before, full = probe(detector), detector.health()["memory"]["beliefs"]
    detector.set_params(memory_size=10_000_000).predict(payments(0, 1)[0])
    assert_array_equal(probe(detector), before)
    assert detector.health()["memory"]["beliefs"] < full / 20


def test_predict_alerts_at_the_rate_asked_for():
    detector = small(false_positive_rate=0.05).fit(*steady(0, 12_000))
    records, y = steady(12_000, 16_000)
    assert detector.predict(records)[y == 0].mean() == pytest.approx(0.05, rel=0.3)
    above = detector.decision_function(records) > detector.threshold_
    assert (above == detector.predict(records)).all()
    assert small().fit(records, y).threshold_ is None


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_matrices_are_taken_too(convert, tmp_path):
    X, y = ring()
    detector = small().fit(convert(X), y)
    scores = detector.decision_function(convert(X))
    assert roc_auc_score(y, scores) > 0.9
    assert detector.score_one(X[3]) == pytest.approx(scores[3])
    detector.save(tmp_path / "model")
    assert_allclose(koil.load(tmp_path / "model").decision_function(X), scores)


def test_a_users_own_policy_and_kernel_are_used():
    class Oldest(koil.policies.Policy):
        def evict(self, view):
            return 0

    learner = KOILClassifier(policy=Oldest(), kernel=lambda A, B: A @ B.T, budget=5)
    detector = Detector(learner).fit(*payments(0, 200))
    assert type(detector.learner_.policy) is Oldest
    assert not learner.__sklearn_is_fitted__()


def test_some_parameters_change_in_mid_stream_and_others_are_refused():
    detector, batch = trained(300), payments(300, 2500)
    detector.set_params(learner__half_life=5000, alert_rate=0.1).partial_fit(*batch)
    assert detector.learner_.half_life == 5000
    assert detector.health()["alert_rate"] == pytest.approx(0.1, rel=0.4)
    detector.ignore = "note"
    with pytest.raises(ValueError, match="ignore cannot change"):
        detector.partial_fit(*batch)


@pytest.mark.parametrize(
    "wrong",
    [
        {"learner": "forest"},
        {"memory_size": 0},
        {"max_waiting": 0},
        {"negative_after": "soon"},
        {"alert_rate": 2},
        {"let_through": 1.5},
        {"store": 3},
    ],
)
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Detector(**wrong).fit(*payments(0, 300))
