import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from koil import KOILClassifier
from koil.evaluation import ProgressiveValidation, label_average, rank
from tests.learners import each_learner
from tests.samples import ring

X, y = ring(300)
DELAYS = {
    "none": np.zeros(300, dtype=int),
    "fixed": np.full(300, 40),
    "out of order": np.random.default_rng(0).integers(0, 80, 300),
}


def one_row_at_a_time(model, delays):
    scores, averages, average = [], [], 0.0
    due = np.arange(len(y)) + delays
    for now, row in enumerate(X):
        scores.append(model.score_one(row))
        averages.append(average)
        for earlier in np.flatnonzero(due == now):
            model.learn_one(X[earlier], y[earlier], classes=[0, 1])
            average += 0.01 * (y[earlier] - average)
    return scores, averages


@each_learner
@pytest.mark.parametrize("chunk", [7, 300])
@pytest.mark.parametrize("kind", DELAYS)
def test_scores_are_those_given_on_arrival(Learner, kind, chunk):
    delays = DELAYS[kind]
    expected, averages = one_row_at_a_time(Learner(random_state=0), delays)
    validation = ProgressiveValidation(Learner(random_state=0), classes=[0, 1])
    scores = [
        validation.update(
            X[i : i + chunk], y[i : i + chunk], delay=delays[i : i + chunk]
        )
        for i in range(0, len(y), chunk)
    ]
    np.testing.assert_allclose(np.concatenate(scores), expected, atol=1e-9)
    assert validation.learner.overall().auc == rank(y, np.concatenate(scores)).auc
    assert validation.control.overall().auc == pytest.approx(rank(y, averages).auc)


def test_finish_learns_the_rows_that_still_wait():
    validation = ProgressiveValidation(KOILClassifier())
    validation.update(X, y, delay=100)
    assert validation.model.n_samples_seen_ == 200
    validation.finish()
    np.testing.assert_array_equal(
        validation.model.decision_function(X),
        KOILClassifier().fit(X, y).decision_function(X),
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, sparse.coo_array, lambda X: pd.DataFrame(X, columns=[*"abcd"])],
)
def test_rows_of_any_kind_can_wait(convert):
    expected = ProgressiveValidation(KOILClassifier()).update(X, y, delay=30)
    validation = ProgressiveValidation(KOILClassifier())
    validation.update(convert(X[:100]), y[:100], delay=30)
    scores = validation.update(convert(X[100:]), y[100:], delay=30)
    np.testing.assert_allclose(scores, expected[100:])


def test_waiting_rows_are_copies():
    expected = ProgressiveValidation(KOILClassifier()).update(X, y, delay=150)
    validation, reused = ProgressiveValidation(KOILClassifier()), np.empty((100, 4))
    for start in (0, 100, 200):
        reused[:] = X[start : start + 100]
        scores = validation.update(reused, y[start : start + 100], delay=150)
    np.testing.assert_array_equal(scores, expected[200:])


@pytest.mark.parametrize("delay", [0, 20])
def test_a_positive_label_that_sorts_first_ranks_the_same(delay):
    numbers = ProgressiveValidation(KOILClassifier())
    words = ProgressiveValidation(KOILClassifier(), positive="fraud")
    np.testing.assert_allclose(
        words.update(X, np.where(y, "fraud", "ok"), delay=delay),
        numbers.update(X, y, delay=delay),
        atol=1e-9,
    )
    assert words.learner.overall().positive == "fraud"
    assert words.control.overall().auc == numbers.control.overall().auc


def test_the_control_exposes_bursts():
    bursts = np.arange(3000) % 1000 >= 900
    validation = ProgressiveValidation(KOILClassifier())
    validation.update(np.ones((3000, 1)), bursts)
    assert validation.control.overall().auc == rank(bursts, label_average(bursts)).auc
    assert validation.control.overall().auc > 0.9


@pytest.mark.parametrize(
    ("rows", "delay", "message"),
    [
        (X, -1, "0 or more"),
        (X, 1.5, "whole number"),
        (X, [1, 2], "shape"),
        (X[:5], 0, "300 labels for 5 rows"),
        (np.where(X > 2, np.inf, X), 0, "infinity in row"),
        (np.vstack([X[:-1], [np.inf] * 4]), 1000, "infinity in row 299"),
    ],
)
def test_a_refused_batch_changes_nothing(rows, delay, message):
    validation = ProgressiveValidation(KOILClassifier())
    with pytest.raises(ValueError, match=message):
        validation.update(rows, y, delay=delay)
    fresh = ProgressiveValidation(KOILClassifier())
    np.testing.assert_array_equal(validation.update(X, y), fresh.update(X, y))


def test_a_label_that_never_comes_is_never_learned():
    validation = ProgressiveValidation(KOILClassifier())
    assert not validation.update(X, y, delay=np.iinfo(np.int64).max).any()


def test_one_class_at_the_start_needs_classes():
    with pytest.raises(ValueError, match="classes="):
        ProgressiveValidation(KOILClassifier()).update(X, 0 * y)
