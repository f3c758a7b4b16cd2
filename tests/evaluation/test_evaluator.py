import pickle

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from koil.evaluation import DelayedEvaluator, Evaluator, rank


def labelled_scores(n, share=0.1):
    rng = np.random.default_rng(0)
    y = rng.random(n) < share
    return y, rng.normal(size=n) + 2 * y


def evaluate(y, scores, chunk=1000, **options):
    evaluator = Evaluator(**options)
    for start in range(0, len(y), chunk):
        evaluator.update(y[start : start + chunk], scores[start : start + chunk])
    return evaluator


def test_overall_and_window_are_exact():
    y, scores = labelled_scores(2345)
    scores = scores.round(1)
    evaluator = evaluate(y, scores, window=500)
    assert evaluator.overall().auc == pytest.approx(roc_auc_score(y, scores))
    assert evaluator.overall().auc_error == 0
    assert evaluator.recent().auc == rank(y[-500:], scores[-500:]).auc


def test_history_is_short_and_each_point_is_its_windows_auc():
    y, scores = labelled_scores(30_001, share=0.02)
    rows, auc = evaluate(y, scores, window=100).auc_over_time()
    assert 100 <= len(rows) <= 200
    assert rows[-1] == len(y)
    windows = [rank(y[end - 100 : end], scores[end - 100 : end]) for end in rows]
    np.testing.assert_equal(auc, [w.auc if w.is_defined else np.nan for w in windows])
    assert np.isnan(auc).any()


@pytest.mark.parametrize("chunk", [1, 7])
def test_chunking_changes_nothing(chunk):
    y, scores = labelled_scores(1500)
    parts = evaluate(y, scores, chunk, window=300, exact_up_to=100)
    whole = evaluate(y, scores, len(y), window=300, exact_up_to=100)
    assert parts.overall().auc == whole.overall().auc
    np.testing.assert_equal(parts.auc_over_time(), whole.auc_over_time())


DISTORTIONS = {
    "plain": lambda s: s,
    "tiny": lambda s: 1 + s * 1e-12,
    "huge": lambda s: np.exp(80 * s),
    "tied": np.round,
    "drifting": lambda s: s + np.linspace(0, 30, len(s)),
    "shrinking": lambda s: s * np.geomspace(1, 1e-30, len(s)),
}


@pytest.mark.parametrize("in_score_order", [False, True])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_bounded_form_keeps_its_stated_error(distortion, in_score_order):
    k = 1000
    y, scores = labelled_scores(100_000)
    scores = DISTORTIONS[distortion](scores)
    if in_score_order:
        y, scores = y[scores.argsort()], np.sort(scores)
    exact, bounded = rank(y, scores), evaluate(y, scores, exact_up_to=k).overall()

    counts = np.array([exact.n_positives, exact.n_negatives])
    levels = np.log2(counts / k) + 2
    assert [bounded.n_positives, bounded.n_negatives] == counts.tolist()
    assert len(bounded.thresholds) <= k * levels.sum()
    assert abs(bounded.auc - exact.auc) <= bounded.auc_error <= levels.sum() / k
    assert bounded.average_precision == pytest.approx(exact.average_precision, abs=1e-3)
    error = bounded.auc_error
    low, high = exact.recall_at(0.1 - error), exact.recall_at(0.1 + error)
    assert low - error <= bounded.recall_at(0.1) <= high + error


def test_bounded_form_is_exact_up_to_its_limit():
    y, scores = np.arange(200) % 2, labelled_scores(200)[1]
    ranking = evaluate(y, scores, exact_up_to=100).overall()
    assert (ranking.auc, ranking.auc_error) == (rank(y, scores).auc, 0)


def test_memory_is_as_stated():
    y, scores = labelled_scores(500_000)
    assert len(pickle.dumps(evaluate(y, scores))) < 8.01 * len(y)
    assert len(pickle.dumps(evaluate(y, scores, exact_up_to=1000))) < 8 * 1000 * 19


def test_a_refused_batch_changes_nothing():
    evaluator = Evaluator(window=10)
    evaluator.update([0, 1], [0, 1])
    with pytest.raises(ValueError, match="row 1"):
        evaluator.update([1, 0], [-1, np.nan])
    assert (evaluator.n_rows, evaluator.overall().auc) == (2, 1)


def test_window_must_be_asked_for():
    with pytest.raises(ValueError, match="window="):
        Evaluator().recent()


def test_late_labels_meet_the_score_given_on_arrival():
    y, scores = labelled_scores(1000)
    evaluator = DelayedEvaluator()
    evaluator.record(np.arange(1000), scores)
    for ids in np.split(np.random.default_rng(1).permutation(1000), 10):
        evaluator.resolve(ids, y[ids])
    assert evaluator.overall().auc == rank(y, scores).auc
    assert evaluator.n_waiting == 0


def test_oldest_scores_expire_and_stray_labels_are_counted():
    evaluator = DelayedEvaluator(max_waiting=2, positive="fraud")
    for name, score in [("first", 5.0), ("second", 1.0), (("shop", 3), 2.0)]:
        evaluator.record(name, score)
    evaluator.resolve(("shop", 3), "fraud")
    evaluator.resolve(["first", "second", "second"], ["ok", "ok", "fraud"])
    assert (evaluator.n_expired, evaluator.n_unmatched) == (1, 2)
    assert evaluator.overall().auc == 1


@pytest.mark.parametrize("ids", [["b", "a"], ["b", "b"]])
def test_an_id_cannot_wait_twice(ids):
    evaluator = DelayedEvaluator()
    evaluator.record("a", 1.0)
    with pytest.raises(ValueError, match=f"ID {ids[1]!r}"):
        evaluator.record(ids, [2.0, 3.0])
    assert evaluator.n_waiting == 1
