"""Taking lessons back, erasing stored cases, and gaining features in mid-stream."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from koil import BayesianKOILClassifier, KOILClassifier
from koil._estimators import learner_of
from koil._learners import LEARNER_NAMES, LearnerSpec
from koil._matrices import dense
from koil._model.base import HISTORIES, Lessons
from koil._model.scaled import ScaledRanker
from tests.reference.bayesian import ReferenceBayesian
from tests.reference.pairwise import ReferenceKOIL

each_learner = pytest.mark.parametrize("learner", LEARNER_NAMES)
each_form = pytest.mark.parametrize("convert", [np.asarray, csr_array])


def stream(n_rows, seed=0):
    """Three columns tell, each a little; about one row in 16 is positive."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 4))
    signal = X[:, 0] + X[:, 1] ** 2 / 2 + X[:, 3] + rng.standard_normal(n_rows)
    return X * [1, 10, 100, 0.1], (signal > 3.4).astype(np.uint8)


def padded(X, convert):
    """Wide enough to stay sparse."""
    return X if convert is np.asarray else convert(np.c_[X, np.zeros((len(X), 70))])


def new(learner, X):
    spec = LearnerSpec.of(learner).replace(budget=30)
    return ScaledRanker(spec, X[:50], names=None, random_state=0)


def teach(ranker, X, y, weights):
    n = len(y)
    lessons = Lessons(X, np.arange(n), np.zeros(n, np.int64), y, weights * np.ones(n))
    ranker.run(ranker.current(X[:0]), lessons)


def with_presumed_negatives(X, y):
    """Half of the positives come as negatives, and are put right 300 rows later."""
    wrong = np.flatnonzero(y)[::2]
    times = np.r_[np.arange(len(y)), wrong + 300.1, wrong + 300.2]
    first = y.copy()
    first[wrong] = 0
    labels = np.r_[first, 0 * y[wrong], y[wrong]]
    weights = np.r_[np.ones(len(y)), -np.ones(len(wrong)), np.ones(len(wrong))]
    order = times.argsort()
    return (
        X[np.r_[np.arange(len(y)), wrong, wrong][order]],
        labels[order],
        weights[order],
    )


@pytest.mark.parametrize(
    ("Learner", "Twin"),
    [(BayesianKOILClassifier, ReferenceBayesian), (KOILClassifier, ReferenceKOIL)],
)
def test_taking_back_agrees_with_the_numpy_version(Learner, Twin):
    X, y = stream(400)
    X /= X.std(axis=0)
    params = {"budget": 12, "policy": "least-loss", "random_state": 0}
    model, twin = Learner(**params).fit(X[:100], y[:100]), Twin(4, **params)
    labels, core = 2 * y.astype(int) - 1, learner_of(model).core
    twin.fit(X[:100], labels[:100])
    for i in range(100, 400):
        core.learn_one(X[i], y[i], 1.0)
        twin.step(X[i], labels[i])
        if i % 7 == 0:
            old = core.get_state()["buffers"]["arrivals"][i % 5] if i % 2 else i - 30
            core.learn_one(X[old], y[old], -0.5)
            twin.take_back(X[old], labels[old], 0.5)
    assert_allclose(model.decision_function(X), twin.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("weight", [0.5, 1.0, 3.0])
def test_the_bayesian_learner_undoes_its_last_lesson(weight):
    X, y = stream(700)
    ranker = new(BayesianKOILClassifier(), X)
    teach(ranker, X, y, 1.0)
    row = X[ranker.score(X).argsort()[-60]] + 0.01
    ranker.learn_one(X[0], 0, -1e-12)  # which takes up what was deferred
    before = ranker.score(X)
    ranker.learn_one(row, 1, weight)
    moved = np.abs(ranker.score(X) - before).max()
    ranker.learn_one(row, 1, -weight)
    assert moved > 0.05
    assert np.abs(ranker.score(X) - before).mean() < 0.03 * moved


@each_learner
def test_presumed_negatives_that_are_taken_back_leave_little_trace(learner):
    (X, y), (X_test, y_test) = stream(8000), stream(5000, seed=1)
    clean, mended = new(learner, X), new(learner, X)
    teach(clean, X, y, 1.0)
    teach(mended, *with_presumed_negatives(X, y))
    best, scores = clean.score(X_test), mended.score(X_test)
    assert roc_auc_score(y_test, scores) > roc_auc_score(y_test, best) - 0.01
    assert ndtr(scores).mean() == pytest.approx(ndtr(best).mean(), rel=0.12)


@each_learner
@each_form
def test_a_case_that_is_taken_back_goes_and_the_rest_keep_numbers(learner, convert):
    X, y = stream(600)
    rows = padded(X, convert)
    ranker = new(learner, rows)
    teach(ranker, rows, y, 1.0)
    stored = ranker.stored_lessons()
    gone, kept = stored[::3], np.setdiff1d(stored, stored[::3])
    teach(ranker, rows[gone], y[gone], -1.0)
    assert ranker.learner.n_rows == 600
    assert_array_equal(ranker.stored_lessons(), kept)
    for lesson in kept[-5:]:
        numbers, labels, alike = ranker.similar(rows[[lesson]], 1)
        assert (numbers[0], labels[0]) == (lesson, y[lesson])
        assert alike[0] == pytest.approx(1)


@each_learner
def test_taking_back_gives_the_same_bits_singly_and_across_copies(learner):
    X, y, weights = with_presumed_negatives(*stream(1200))
    whole, single = new(learner, X), new(learner, X)
    teach(whole, X, y, weights)
    for i, lesson in enumerate(zip(X, y, weights, strict=True)):
        single.learn_one(*lesson)
        single = deepcopy(single) if i % 101 == 0 else single
    assert_array_equal(single.score(X), whole.score(X))


@each_learner
def test_taking_back_what_was_never_learned_leaves_a_model_that_learns(learner):
    (X, y), (other, _) = stream(6000), stream(1500, seed=2)
    ranker = new(learner, X)
    teach(ranker, other[:5], y[:5], -1.0)
    teach(ranker, X[:500], y[:500], 1.0)
    teach(ranker, other, y[:1500], -1.0)
    scores = ranker.test_then_train(X, y, None)[0]
    assert np.isfinite(scores).all()
    assert roc_auc_score(y[3000:], scores[3000:]) > 0.85


def test_a_lesson_for_the_histories_alone_is_not_learned():
    X, y = stream(100)
    ranker = new("bayesian", X)
    ranker.learn_one(X[0], 1, 1.0, HISTORIES)
    parts = np.full(100, HISTORIES, np.uint8)
    ranker.run(
        X[:0], Lessons(X, np.arange(100), np.zeros(100, int), y, np.ones(100), parts)
    )
    assert ranker.learner.n_rows == 0


@each_learner
@each_form
def test_an_erased_case_is_in_no_state_and_costs_little(learner, convert):
    X, y = stream(3000)
    rows = padded(X, convert)
    ranker = new(learner, rows)
    teach(ranker, rows, y, 1.0)
    before, stored = ranker.score(rows), ranker.stored_lessons()
    ranker.forget(None, stored[-3:])
    assert_array_equal(ranker.stored_lessons(), stored[:-3])
    saved = ranker.get_state()["scaling"] or ranker.learner.describe()["state"]
    assert not np.isin(X[stored[-3:], 0], dense(saved["raw"])).any()
    assert roc_auc_score(y, ranker.score(rows)) > roc_auc_score(y, before) - 0.01
    twin = deepcopy(ranker)
    assert_array_equal(*[r.test_then_train(rows, y, None)[0] for r in (ranker, twin)])


def test_a_row_mentions_a_value_only_if_all_its_columns_cells_agree():
    X = np.array([[1, 0, 0, 7], [0, 1, 0, 8], [0, 0, 1, 9.0]])
    ranker = ScaledRanker("koil", X, names=[*["shop"] * 3, "card"], random_state=0)
    assert ranker.mentions(X, np.array([0, 1, 0, np.nan])).tolist() == [0, 1, 0]
    assert ranker.mentions(X, np.array([0, 1, 0, 9])).tolist() == [0, 1, 1]


@pytest.mark.filterwarnings("error")
@each_learner
@each_form
@pytest.mark.parametrize("places", [[0, 1, 2], [3, 0, 1]])
def test_a_feature_that_is_gained_is_learned(learner, convert, places):
    X, y = stream(9000)
    [late] = {0, 1, 2, 3} - {*places}
    wide = np.empty_like(X)
    wide[:, [*places, late]] = X
    narrow, wide = padded(X[:, :3], convert), padded(wide, convert)
    ranker = new(learner, narrow)
    teach(ranker, narrow[:3000], y[:3000], 1.0)
    without, stored = deepcopy(ranker), ranker.stored_lessons()

    ranker.widen(None, wide[:1], np.r_[places, np.arange(4, wide.shape[1])])
    assert_array_equal(ranker.stored_lessons(), stored)
    assert np.corrcoef(ranker.score(wide), without.score(narrow))[0, 1] > 0.95
    twin = deepcopy(ranker)
    scores = ranker.test_then_train(wide[3000:], y[3000:], None)[0]
    assert_array_equal(twin.test_then_train(wide[3000:], y[3000:], None)[0], scores)
    worse = without.test_then_train(narrow[3000:], y[3000:], None)[0]
    aucs = [roc_auc_score(y[6000:], each[3000:]) for each in (scores, worse)]
    assert aucs[0] > aucs[1] + 0.02


@each_learner
@pytest.mark.parametrize("n_learned", [0, 2, 300])
def test_a_trace_from_before_a_new_feature_is_learned_with_a_gap(learner, n_learned):
    X, y = stream(400)
    ranker = new(learner, X[:, :3])
    teach(ranker, X[:n_learned, :3], y[:n_learned], 1.0)
    ranker.widen(list("abcd"), np.full((1, 4), np.nan))
    twin, gappy = deepcopy(ranker), np.c_[X[:, :3], np.full(400, np.nan)]
    ranker.learn_one(X[0, :3].copy(), y[0], 1.0)
    teach(ranker, X[1:, :3], y[1:], 1.0)
    teach(twin, gappy, y, 1.0)
    assert_allclose(ranker.score(X), twin.score(X), rtol=0, atol=0)
