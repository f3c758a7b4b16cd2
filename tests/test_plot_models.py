"""The plots of a model and of AUC against a setting."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

from koil import KOILClassifier, plot
from koil.evaluation import Evaluator
from tests.learners import each_learner
from tests.samples import ring

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def ax():
    return Figure().subplots()


@each_learner
def test_the_boundary_is_where_the_score_is_zero(Learner, ax):
    X, y = ring(300, n_features=2)
    model = Learner(budget=20, random_state=0).fit(X, y)
    _, line, negatives, positives, vectors = plot.decision_boundary(
        model, X, y, ax=ax
    ).collections
    on_line = model.decision_function(line.get_paths()[0].vertices)
    assert np.median(np.abs(on_line)) < 0.02 * model.decision_function(X).std()
    assert_array_equal(negatives.get_offsets(), X[y == 0])
    assert_array_equal(positives.get_offsets(), X[y == 1])
    assert_array_equal(vectors.get_offsets(), model.support_vectors_)


def test_a_data_frame_names_the_axes_and_labels_the_classes(ax):
    X, y = ring(100, n_features=2)
    X, y = pd.DataFrame(X, columns=["age", "spend"]), np.where(y, "fraud", "ok")
    plot.decision_boundary(KOILClassifier().fit(X, y), X, y, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "spend")
    assert ax.get_legend_handles_labels()[1][:2] == ["class fraud", "class ok"]


def test_a_boundary_needs_two_features(ax):
    X, y = ring(100)
    with pytest.raises(ValueError, match="two features"):
        plot.decision_boundary(KOILClassifier().fit(X, y), X, y, ax=ax)


def test_the_line_is_the_mean_and_the_band_its_standard_error(ax):
    plot.auc_against([1, 10], [[0.6, 0.8], [0.9, 0.9]], log_scale=True, ax=ax)
    plot.auc_against([1, 10], [0.5, 0.6], label="one run", ax=ax)
    assert_allclose([line.get_ydata() for line in ax.lines], [[0.7, 0.9], [0.5, 0.6]])
    (band,) = ax.collections
    assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), [0.6, 0.8, 0.9])
    assert ax.get_xscale() == "log"


def test_auc_needs_a_row_for_each_value(ax):
    with pytest.raises(ValueError, match="a row for each value"):
        plot.auc_against([1, 2, 3], np.ones((2, 3)), ax=ax)


@pytest.mark.parametrize("name", ["fee_$_per_$", "$5 to $9"])
def test_names_stay_text(name):
    X, y = ring(100, n_features=2)
    frame, labels = pd.DataFrame(X, columns=[name, f"{name}2"]), np.where(y, name, "no")
    evaluator = Evaluator(window=20)
    evaluator.update(y, X[:, 0])
    figure = Figure()
    axes = figure.subplots(5)
    model = KOILClassifier(budget=5).fit(frame, labels)
    plot.decision_boundary(model, frame, labels, ax=axes[0])
    plot.auc_against([1, 2], [0.5, 0.6], xlabel=name, label=name, ax=axes[1])
    plot.auc_over_time(evaluator, label=name, ax=axes[2])
    plot.roc(evaluator.overall(), label=name, ax=axes[3])
    plot.precision_recall(evaluator.overall(), label=name, ax=axes[4])
    figure.draw_without_rendering()
    named = [text for text in figure.findobj(Text) if name in text.get_text()]
    assert len(named) == 8
    assert not any(text.get_parse_math() for text in named)
