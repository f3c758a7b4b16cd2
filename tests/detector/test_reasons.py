"""Contributions add up and point at the cause; stored cases are the lessons' own."""

import numpy as np
import pytest
from scipy import sparse

import koil
from benchmarks.reasons import CAUSES, share_right
from koil._detector import reasons
from koil._detector.reasons import Case, Explanation, Reason, contributions
from koil._estimators import estimator_around
from koil._model.scaled import ScaledRanker

LEARNERS = ["bayesian", "koil", "mkl"]


def trained(learner, *, wide=False, names=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5))
    y = (X[:, 2] > 1.6).astype(np.uint8)
    if wide:
        noise = sparse.random_array((len(y), 95), density=0.03, random_state=0)
        X = sparse.hstack([sparse.csr_array(X), noise], "csr")
    else:
        X = X * [1, 10, 100, 1, 1] + 1000
        X[::9, 0] = np.nan
    ranker = ScaledRanker(learner, X[:500], names=names, random_state=0)
    ranker.test_then_train(X, y, None)
    return ranker, X, y


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("learner", LEARNERS)
def test_contributions_add_up_and_the_cause_leads(learner, wide):
    ranker, X, y = trained(learner, wide=wide)
    before = ranker.score(X)
    for i in np.flatnonzero(y)[:10]:
        x = X[[i]].toarray()[0] if wide else X[i]
        baseline, parts = contributions(ranker, x)
        assert baseline + parts.sum() == pytest.approx(before[i], abs=1e-9)
        assert parts.argmax() == 2
        assert not parts[x == 0].any()
        np.testing.assert_array_equal(contributions(ranker, X[[i]])[1], parts)
    np.testing.assert_array_equal(ranker.score(X), before)


def test_an_additive_model_is_taken_apart_exactly():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.normal(size=(200, 4)))
    model = koil.KOILClassifier(kernel="linear")
    options = {"names": list("abac"), "random_state": 0}
    ranker = ScaledRanker(model, X, scale=False, calibrated=False, **options)
    ranker.test_then_train(X, (X.toarray()[:, 0] > 0).astype(np.uint8), None)
    learner = estimator_around(ranker.learner)
    a, b, c, d = (learner.dual_coef_ @ learner.support_vectors_)[0]
    baseline, parts = contributions(ranker, np.array([1.0, 2, 3, 4]))
    assert baseline == pytest.approx(learner.intercept_[0])
    assert parts == pytest.approx([a + 3 * c, 2 * b, 4 * d])


def test_an_empty_row_and_one_of_very_many_values_add_up(monkeypatch):
    ranker, _, _ = trained("koil", wide=True)
    monkeypatch.setattr(reasons, "_MOST_CELLS", 100)
    for x in (np.zeros(100), np.ones(100)):
        baseline, parts = contributions(ranker, x)
        assert baseline + parts.sum() == pytest.approx(ranker.score_one(x), abs=1e-9)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_stored_lesson_is_most_like_itself(learner, wide):
    ranker, X, y = trained(learner, wide=wide)
    stored = ranker.stored_lessons()
    for i in stored[-3:]:
        lessons, labels, similarities = ranker.similar(X[[i]], 4)
        assert lessons[0] == i
        assert set(lessons) <= set(stored)
        assert labels.tolist() == y[lessons].tolist()
        assert similarities.tolist() == sorted(similarities, reverse=True)


WHY = Explanation(
    -2.0,
    (
        Reason("fee_$_per_$", 912.5, 2.5),
        Reason("note", "a\x1b[2J\nb" + "c" * 99, 0.25),
        Reason("shop", None, 0.125),
        Reason("age", 31, -0.5),
    ),
    (Case("tx-1", "fraud", 0.98765),),
)


def test_an_explanation_reads_well():
    assert WHY.score == 0.375
    assert "Reason(column='age', value=31, contribution=-0.5)" in repr(WHY)
    lines = str(WHY).splitlines()
    assert lines[0] == "  +2.500  fee_$_per_$ = 912.5"
    assert lines[1].startswith(r"  +0.250  note = a\x1b[2J\nb")
    assert lines[2] == "  +0.125  shop = missing"
    assert lines[-1] == "like 'tx-1', labelled 'fraud': 0.988"


def test_the_plot_steps_from_the_baseline_to_the_score():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from koil import plot

    ax = plot.reasons(WHY, top=2, ax=figure.subplots())
    figure.draw_without_rendering()  # fails if `$` starts mathematics
    captions = [label.get_text() for label in ax.get_yticklabels()]
    assert captions == ["fee_$_per_$ = 912.5", "age = 31", "2 other columns"]
    first, _, last = ax.patches
    assert last.get_x() == WHY.baseline
    assert first.get_x() + first.get_width() == WHY.score


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_detectors_first_reason_is_the_planted_cause(learner, cause):
    assert share_right(learner, cause, n_rows=6000) >= 0.9
