import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning

from koil.evaluation import label_average, rank

tied_or_not = st.integers(-2, 2).map(float) | st.floats(-1e100, 1e100)
labelled_scores = st.lists(st.tuples(st.booleans(), tied_or_not), min_size=2).filter(
    lambda rows: len({label for label, _ in rows}) == 2
)


@settings(max_examples=40)
@given(labelled_scores, st.sampled_from([0, 0.1, 0.25, 0.5, 1]))
def test_metrics_agree_with_scikit_learn(rows, rate):
    y, scores = zip(*rows, strict=True)
    ranking = rank(y, scores)
    rates, recall, _ = metrics.roc_curve(y, scores, drop_intermediate=False)
    assert ranking.auc == pytest.approx(metrics.roc_auc_score(y, scores), abs=1e-12)
    assert ranking.average_precision == pytest.approx(
        metrics.average_precision_score(y, scores), abs=1e-12
    )
    assert ranking.recall_at(rate) == recall[rates <= rate].max()
    np.testing.assert_allclose(ranking.roc_curve(), (rates, recall))


def test_scores_close_together_are_told_apart():
    assert rank([0] * 99 + [1], [0.01] * 99 + [0.09]).auc == 1


def test_a_tie_counts_as_half():
    assert rank([0, 1], [0.3, 0.3]).auc == 0.5


@pytest.mark.parametrize("y", [[0, 0], [1, 1], []])
def test_one_class_is_undefined_and_says_so(y):
    ranking = rank(y, np.arange(len(y)))
    assert "undefined" in repr(ranking)
    for metric in (
        lambda: ranking.auc,
        lambda: ranking.average_precision,
        lambda: ranking.recall_at(0.1),
    ):
        with pytest.warns(UndefinedMetricWarning, match="needs both classes"):
            assert np.isnan(metric())
    with pytest.raises(ValueError, match="needs both classes"):
        ranking.roc_curve()


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        ((0, 1), None),
        ((-1, 1), None),
        ((False, True), None),
        (("ok", "fraud"), "fraud"),
    ],
)
def test_any_pair_of_labels_gives_the_same_ranking(labels, positive):
    y = np.array(labels)[[0, 1, 0, 1]]
    ranking = rank(y, [1, 2, 3, 4], positive=positive)
    assert ranking.auc == 0.75
    assert f"label {positive or 1!r}" in repr(ranking)


@pytest.mark.parametrize(
    ("y", "scores", "positive", "message"),
    [
        (["ok", "fraud"], [1, 2], None, "positive="),
        ([1, 2], [1, 2], None, "positive="),
        (["ok", "fraud"], [1, 2], "Fraud", "'ok' and 'fraud'"),
        ([0, 1, -1], [1, 2, 3], None, "0 and -1"),
        ([0, np.nan], [1, 2], None, "row 1 is missing"),
        (["fraud", None], [1, 2], "fraud", "row 1 is missing"),
        ([0, 1], [1, np.nan], None, "row 1 is nan"),
        ([0, 1], [1, 2, 3], None, "2 labels for 3 rows"),
        ([0, 1], [[1, 2], [3, 4]], None, "one score a row"),
    ],
)
def test_bad_input_is_named(y, scores, positive, message):
    with pytest.raises(ValueError, match=message):
        rank(y, scores, positive=positive)


def test_a_percentage_is_not_taken_for_a_rate():
    with pytest.raises(ValueError, match="from 0 to 1"):
        rank([0, 1], [0, 1]).recall_at(5)


def test_label_average_sees_only_earlier_labels():
    assert label_average([1, 0, 1, 1], rate=0.5).tolist() == [0, 0.5, 0.25, 0.625]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_every_kind_of_missing_label_is_named(gap):
    with pytest.raises(ValueError, match="label of row 1 is missing"):
        rank(np.array([1, gap, 0], dtype=object), [0.3, 0.2, 0.1])
