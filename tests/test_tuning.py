"""The search over C and gamma."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from koil import BayesianKOILClassifier, KOILClassifier, MKLClassifier
from koil.kernels import Gaussian, Laplacian
from koil.tuning import KOILSearchCV
from tests.samples import ring

X, y = ring(200)
SMALL = {"Cs": [0.5, 4], "gammas": [0.5, 500]}


def search(estimator, **options):
    return KOILSearchCV(estimator, **{"cv": 2, "n_jobs": 1} | options)


def test_the_default_search_climbs_to_a_peak_in_the_papers_ranges():
    def nearness(model, X, y):
        return -np.hypot(np.log2(model.C) - 10, np.log2(model.kernel.gamma) + 4)

    found = search(KOILClassifier(), scoring=nearness).fit(X, y)
    assert found.best_estimator_.C == 2**10
    assert found.best_estimator_.kernel.gamma == 2**-4
    points = [(p["C"], p["kernel__gamma"]) for p in found.cv_results_["params"]]
    assert len(set(points)) == len(points) < 441 / 5


def test_an_exhaustive_search_is_a_grid_search():
    model, values = KOILClassifier(kernel=Gaussian()), 2.0 ** np.arange(-4, 5)
    ours = search(model, Cs=[1, 8], gammas=values, exhaustive=True).fit(X, y)
    grid = {"C": [1, 8], "kernel__gamma": values}
    theirs = GridSearchCV(model, grid, scoring="roc_auc", cv=2).fit(X, y)
    assert ours.best_params_ == theirs.best_params_
    scores = [found.cv_results_["mean_test_score"].tolist() for found in (ours, theirs)]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("kernel", ["laplacian", Laplacian(gamma=7)], ids=str)
def test_the_kind_of_kernel_is_kept(kernel):
    model = KOILClassifier(kernel=kernel)
    found = search(model, **SMALL).fit(X, y)
    assert repr(found.best_estimator_.kernel) == "Laplacian(gamma=0.5)"
    assert repr(model) == repr(KOILClassifier(kernel=kernel))


@pytest.mark.parametrize(
    "model",
    [MKLClassifier(random_state=0), KOILClassifier(kernel="linear")],
    ids=["mkl", "linear"],
)
def test_without_one_gamma_only_c_is_searched(model):
    found = search(model, Cs=[1, 4]).fit(X, y)
    assert [params["C"] for params in found.cv_results_["params"]] == [1, 4]
    with pytest.raises(ValueError, match="gammas"):
        search(model, **SMALL).fit(X, y)


def test_around_a_pipeline_and_inside_one():
    around = search(make_pipeline(StandardScaler(), make_pipeline(KOILClassifier())))
    around.set_params(**SMALL).fit(1e3 * X, y)
    inside = make_pipeline(StandardScaler(), search(KOILClassifier(), **SMALL))
    inside.fit(1e3 * X, y)
    assert around.best_params_["pipeline__koilclassifier__kernel__gamma"] == 0.5
    for model in (around, pickle.loads(pickle.dumps(inside))):
        assert roc_auc_score(y, model.decision_function(1e3 * X)) > 0.85


def test_processes_find_what_one_does():
    alone = search(KOILClassifier(policy="rs++", budget=10, random_state=0), **SMALL)
    together = clone(alone).set_params(n_jobs=2)
    assert alone.fit(X, y).best_score_ == together.fit(X, y).best_score_


@pytest.mark.filterwarnings("error")
def test_candidates_that_diverge_lose_quietly():
    found = search(KOILClassifier(loss="squared_hinge"), gammas=[0.25]).fit(X, y)
    assert np.isnan(found.cv_results_["mean_test_score"]).any()
    assert found.best_score_ > 0.85


class Brittle(KOILClassifier):
    def fit(self, X, y):
        if self.C > 6:
            raise ValueError("Learning diverged.")
        return super().fit(X, y)


def test_a_round_in_which_all_diverge_ends_the_search():
    # The rounds try 2, 5 and 8; then 1, 3, 4 and 6; then 7 alone.
    found = search(Brittle(), Cs=range(1, 9), gammas=[1], scoring=lambda m, X, y: m.C)
    assert found.fit(X, y).best_params_["C"] == 6
    with pytest.raises(ValueError, match="diverged"):
        found.set_params(Cs=[7, 8]).fit(X, y)


class Fussy(Gaussian):
    def prepare(self, n_features):
        if self.gamma > 1:
            raise KeyError("a fault of the kernel")
        super().prepare(n_features)


def test_other_failures_are_reported():
    with pytest.warns(FitFailedWarning, match="a fault of the kernel"):
        search(KOILClassifier(kernel=Fussy()), **SMALL).fit(X, y)


@pytest.mark.filterwarnings("ignore:Only one class")
def test_a_fold_without_an_auc_is_an_error():
    folds = np.arange(len(y)) % 2
    folds[np.flatnonzero(y == 0)[:5]] = 2
    with pytest.raises(ValueError, match="both classes"):
        search(KOILClassifier(), cv=PredefinedSplit(folds), **SMALL).fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": []}, "Cs"),
        ({"Cs": 3}, "Cs"),
        ({"gammas": [1, -1]}, "gammas"),
        ({"exhaustive": "yes"}, "exhaustive"),
        ({"scoring": ["roc_auc"], "refit": "roc_auc"}, "one metric"),
        ({"estimator": BayesianKOILClassifier()}, "no parameter C"),
        ({"estimator": KOILClassifier(budget=0)}, "budget"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        search(KOILClassifier(), **SMALL).set_params(**options).fit(X, y)
