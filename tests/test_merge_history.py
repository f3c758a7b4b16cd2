"""Rows that several models learned as one model count once, or the merge is refused."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import koil
from koil import KOILClassifier
from koil._estimators import learner_of
from koil._learners import merging
from koil._persistence import migrations
from tests.learners import each_learner, with_kernel
from tests.samples import ring, wide

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = ring(3000)
TRAINED = Path(__file__).parent / "released" / "trained"
ARCHIVE = Path(__file__).parent / "saving" / "archive"


def new(Learner, budget=10):
    return with_kernel(Learner, "gaussian", budget=budget, random_state=0)


def teach(model, start, stop):
    return model.partial_fit(X[start:stop], y[start:stop], classes=[0, 1])


def assert_refused(*models):
    with pytest.raises(ValueError, match="share a history"):
        koil.merge(models)


@pytest.fixture(params=["deepcopy", "pickle", "file", "refit"])
def duplicate(request, tmp_path):
    def through_a_file(model):
        model.save(tmp_path / "model")
        return koil.load(tmp_path / "model")

    return {
        "deepcopy": copy.deepcopy,
        "pickle": lambda model: pickle.loads(pickle.dumps(model)),
        "file": through_a_file,
        "refit": lambda model: teach(clone(model), 0, model.n_samples_seen_),
    }[request.param]


@each_learner
def test_copies_that_learned_on_are_refused(Learner, duplicate):
    base = teach(new(Learner), 0, 100)
    a, b = teach(duplicate(base), 100, 300), teach(duplicate(base), 300, 500)
    assert_refused(a, b)
    assert_refused(base, a)
    assert_refused(koil.merge([a, teach(new(Learner), 500, 700)]), b)


@each_learner
def test_a_model_and_its_copy_count_once(Learner, duplicate):
    a, b = teach(new(Learner), 0, 100), teach(new(Learner), 100, 200)
    both = koil.merge([a, b])
    for models in ([a, b, duplicate(a)], [both, a], [both, both]):
        merged = koil.merge(models)
        assert merged.n_samples_seen_ == 200
        assert_array_equal(merged.decision_function(X), both.decision_function(X))
    assert koil.merge([a, both]).n_samples_seen_ == 200


@each_learner
def test_rounds_go_well_with_new_models_and_not_with_copies(Learner):
    model = teach(new(Learner, 30), 0, 120)
    for start in range(120, 3000, 240):
        shares = [(at, at + 60) for at in range(start, start + 240, 60)]
        assert_refused(*(teach(copy.deepcopy(model), *share) for share in shares))
        model = koil.merge([model, *(teach(clone(model), *share) for share in shares)])
    assert model.n_samples_seen_ == 3000
    X_new, y_new = ring(seed=1)
    merged, one_pass = (
        roc_auc_score(y_new, m.decision_function(X_new))
        for m in (model, clone(model).fit(X, y))
    )
    assert merged > one_pass - 0.03


def test_a_change_of_parameters_keeps_the_history():
    base = teach(new(KOILClassifier), 0, 100)
    assert_refused(base, teach(copy.deepcopy(base).set_params(C=1), 100, 150))


def test_a_short_common_start_is_let_through():
    def started_on(n_rows):
        base = teach(new(KOILClassifier), 0, n_rows)
        return [teach(copy.deepcopy(base), at, at + 1400) for at in (100, 1500)]

    assert koil.merge(started_on(10)).n_samples_seen_ == 2820
    with pytest.warns(UserWarning, match="some 32 or more of 2,880 rows count again"):
        koil.merge(started_on(40))


@pytest.mark.parametrize("other", [{"random_state": 1}, {"C": 1}, {"policy": "rs"}])
def test_other_models_of_the_same_rows_are_no_copies(other):
    a = new(KOILClassifier)
    models = [teach(model, 0, 100) for model in (a, clone(a).set_params(**other))]
    assert koil.merge(models).n_samples_seen_ == 200


@each_learner
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_file_does_not_depend_on_chunks_or_pauses(Learner, form, tmp_path):
    X, y = wide(150, 70)
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    new(Learner).fit(form(X), y).save(whole)
    new(Learner).partial_fit(form(X[:37]), y[:37], [0, 1]).save(parts)
    model = koil.load(parts).partial_fit(form(X[37:100]), y[37:100])
    for x, label in zip(X[100:], y[100:], strict=True):
        model.learn_one(x, label)
    model.save(parts)
    assert whole.read_bytes() == parts.read_bytes()


def test_a_history_stays_small_however_many_are_merged(monkeypatch):
    monkeypatch.setattr(merging, "_MAX_STRETCHES", 8)
    merged = koil.merge(
        teach(new(KOILClassifier), at, at + 20) for at in range(0, 600, 20)
    )
    assert len(learner_of(merged).history()["earlier"]) == 9
    assert sum(learner_of(merged).history()["earlier"].values()) == 600
    assert_refused(*(teach(copy.deepcopy(merged), at, at + 9) for at in (600, 700)))


@pytest.mark.parametrize(
    "old", sorted(ARCHIVE.glob("format-1-[BM]*.koil")), ids=lambda p: p.stem
)
def test_copies_of_a_model_of_format_1(old):
    a, b = koil.load(old), koil.load(old)
    assert koil.merge([a, b]).n_samples_seen_ == a.n_samples_seen_
    row = np.ones(a.n_features_in_)
    assert_refused(a.learn_one(row, a.classes_[0]), b.learn_one(row, b.classes_[1]))


def test_files_of_format_1_with_a_common_past():
    names = "format-1-csv-checkpoint.koil", "format-1-csv-bayesian.koil"
    assert_refused(*(koil.load(TRAINED / name) for name in names))


@each_learner
@pytest.mark.parametrize("rounding", [8, 0])
def test_stored_rows_do_not_make_independent_models_look_related(Learner, rounding):
    def guessed(rows):
        model = Learner(budget=30, random_state=0).fit(X[rows].round(rounding), y[rows])
        return migrations._guess_history(learner_of(model).core.get_state())["earlier"]

    a, b = guessed(slice(0, 400)), guessed(slice(400, 800))
    assert sum(a.values()) == 400
    assert sum(a[digest] for digest in a.keys() & b.keys()) < 16
