import numpy as np
import pytest

from koil import plot
from koil.evaluation import Evaluator, rank

pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture
def evaluator():
    pyplot.switch_backend("agg")
    rng = np.random.default_rng(0)
    y = rng.random(1000) < 0.2
    evaluator = Evaluator(window=200)
    evaluator.update(y, (rng.normal(size=1000) + y).round(1))
    yield evaluator
    pyplot.close("all")


def test_auc_over_time_draws_the_history(evaluator):
    line = plot.auc_over_time(evaluator).lines[0]
    np.testing.assert_equal(line.get_data(), evaluator.auc_over_time())


def test_roc_curves_share_axes_and_name_their_auc(evaluator):
    ax = plot.roc(evaluator.overall(), label="all")
    assert plot.roc(evaluator.recent(), label="recent", log_scale=True, ax=ax) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        f"all (AUC {evaluator.overall().auc:.3f})",
        f"recent (AUC {evaluator.recent().auc:.3f})",
    ]
    assert ax.get_xscale() == "log"


def test_area_under_the_precision_steps_is_the_average_precision(evaluator):
    ranking = evaluator.overall()
    recall, precision = plot.precision_recall(ranking).lines[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx(ranking.average_precision)


def test_a_tie_is_bent_on_the_log_scale(evaluator):
    all_tied = rank(np.arange(100) < 10, np.zeros(100))
    rates, recall = plot.roc(all_tied, log_scale=True).lines[0].get_data()
    assert len(rates) > 50
    np.testing.assert_allclose(recall, rates)
