"""Every learner is a scikit-learn classifier."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from koil import KOILClassifier
from koil.kernels import Gaussian
from tests.learners import LEARNERS, each_learner
from tests.samples import ring

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "the order of rows matters"
    for form in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore:The rows are sorted by class")
@parametrize_with_checks(
    [Learner() for Learner in LEARNERS],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@each_learner
def test_column_names_are_checked(Learner):
    check_dataframe_column_names_consistency(Learner.__name__, Learner())


@each_learner
def test_in_a_pipeline_in_a_grid_search(Learner):
    X, y = ring()
    pipeline = make_pipeline(StandardScaler(), Learner(random_state=0))
    grid = {f"{Learner.__name__.lower()}__budget": [1, 50]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3).fit(1e3 * X, y)
    assert list(search.best_params_.values()) == [50]
    assert roc_auc_score(y, search.decision_function(1e3 * X)) > 0.8


def test_a_search_reaches_the_kernel_parameters_in_other_processes():
    X, y = ring()
    model = KOILClassifier(kernel=Gaussian())
    grid = {"kernel__gamma": [0.5, 1e3]}
    search = GridSearchCV(model, grid, scoring="roc_auc", cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"kernel__gamma": 0.5}
    assert model.kernel.gamma is None


@each_learner
def test_a_clone_learns_the_same_model(Learner):
    X, y = ring()
    model = Learner(policy="rs++", budget=20, random_state=3).fit(X, y)
    twin = clone(model).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X), twin.decision_function(X))
