import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import checks, compose, datasets, evaluate, metrics, preprocessing
from sklearn.metrics import roc_auc_score

import koil
from koil import BayesianKOILClassifier, KOILClassifier
from koil.kernels import Gaussian
from koil.river import Classifier
from tests.learners import each_learner, with_kernel
from tests.samples import ring

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = ring(300)
ROWS = [dict(zip("abcd", row, strict=True)) for row in X.tolist()]


def run(adapter, rows=ROWS, labels=y):
    scores = []
    for x, label in zip(rows, labels, strict=True):
        scores.append(adapter.score_one(x))
        adapter.learn_one(x, label)
    return np.array(scores)


@each_learner
def test_rivers_own_checks(Learner):
    assert not Classifier()._unit_test_skips()
    checks.check_estimator(Classifier(Learner(budget=10), max_features=16))


@each_learner
def test_in_a_pipeline_under_progressive_validation(Learner):
    pipeline = preprocessing.StandardScaler() | Classifier(Learner(), seed=0)
    metric = metrics.ROCAUC() + metrics.Accuracy()
    auc, accuracy = evaluate.progressive_val_score(
        datasets.Phishing(), pipeline, metric
    )
    assert auc.get() > 0.9
    assert accuracy.get() > 0.8


def test_text_features_through_an_encoder():
    rows = [
        {"shop": "xyz"[i % 3], "amount": 100.0 * x["a"]} for i, x in enumerate(ROWS)
    ]
    encoder = compose.SelectType(str) | preprocessing.OneHotEncoder()
    pipeline = encoder + compose.SelectType(float) | Classifier(seed=0)
    stream = [(x, x["shop"] == "z") for x in rows]
    assert evaluate.progressive_val_score(stream, pipeline, metrics.F1()).get() > 0.95


@each_learner
@pytest.mark.parametrize("features", [None, ["a", "b", "c"]])
def test_dictionaries_are_zero_filled_rows_in_any_key_order(Learner, features):
    keys = ["ab", "a", "c", "", "ba", "cab"] * 50
    rows = [{key: x[key] for key in some} for x, some in zip(ROWS, keys, strict=True)]
    filled = np.array([[x.get(key, 0.0) for key in "abc"] for x in rows])
    model = with_kernel(Learner, Gaussian(0.4), budget=20, random_state=0)
    scores = run(Classifier(model, features=features), rows)
    backwards = [dict(reversed(x.items())) for x in rows]
    assert_array_equal(run(Classifier(model, features=features), backwards), scores)
    assert_allclose(scores, model.test_then_train(filled, y), atol=1e-9)


@each_learner
def test_spare_columns_change_nothing_at_the_defaults(Learner):
    model = Learner(budget=20, random_state=0)
    assert_allclose(run(Classifier(model)), model.test_then_train(X, y), atol=1e-6)


@each_learner
def test_memory_is_bounded_under_ever_new_keys(Learner):
    adapter = Classifier(Learner(budget=5), max_features=12, seed=0)

    def size_after(start):
        rows = [x | {f"id{start + i}": 1} for i, x in enumerate(ROWS)]
        assert np.isfinite(run(adapter, rows)).all()
        return len(pickle.dumps(adapter))

    with pytest.warns(UserWarning, match="12 columns are taken, so 'id8'") as caught:
        sizes = [size_after(start) for start in range(0, 3000, 300)]
    assert len(caught) == 1
    assert len(adapter.columns_) == 12
    assert sizes[-1] < 1.1 * sizes[4]


@pytest.mark.parametrize(("n_keys", "width"), [(0, 64), (10, 64), (200, 400)])
def test_the_first_row_sets_the_default_width(n_keys, width):
    adapter = Classifier()
    adapter.learn_one(dict.fromkeys(range(n_keys), 1), True)
    adapter.learn_one(dict.fromkeys(range(width), 1), False)
    assert adapter.model_.n_features_in_ == len(adapter.columns_) == width


def test_scoring_and_skipped_rows_change_nothing():
    adapter = Classifier(seed=0)
    adapter.learn_one({"z": 1}, True, w=0)
    assert adapter.predict_proba_one({"z": 1}) == {False: 0.5, True: 0.5}
    assert_array_equal(run(adapter), run(Classifier(seed=0)))
    before = pickle.dumps(adapter)
    adapter.predict_one({"z": 1, ("any", "key"): np.float32(2), 7: np.True_})
    adapter.learn_one({"z": 1}, True, w=0)
    assert pickle.dumps(adapter) == before


@each_learner
def test_the_positive_label_may_sort_first(Learner):
    adapter = Classifier(Learner(), classes=("ok", "fraud"), seed=0)
    scores = run(adapter, labels=np.array(["ok", "fraud"])[y].tolist())
    assert roc_auc_score(y, scores) > 0.8
    centre, far = dict.fromkeys("abcd", 0), dict.fromkeys("abcd", 1.2)
    assert [adapter.predict_one(x) for x in (centre, far)] == ["fraud", "ok"]
    chances = [adapter.predict_proba_one(x)["fraud"] for x in ROWS]
    in_order = np.argsort([adapter.score_one(x) for x in ROWS])
    assert (np.diff(np.array(chances)[in_order]) > 0).all()


def test_a_saved_model_goes_on_with_its_own_probabilities(tmp_path):
    frame = pd.DataFrame(ROWS)
    BayesianKOILClassifier().fit(frame, 2 * y - 1).save(tmp_path / "model")
    model = koil.load(tmp_path / "model")
    adapter = Classifier(model)
    answers = [adapter.predict_proba_one(x | {"note": "ignored"}) for x in ROWS]
    assert_allclose(
        pd.DataFrame(answers)[[-1, 1]], model.predict_proba(frame), atol=1e-15
    )
    scores = run(adapter, labels=2 * y - 1)
    assert_array_equal(scores, model.test_then_train(frame, 2 * y - 1))


def test_none_is_a_missing_value_where_the_learner_takes_them():
    rows = [x | {"b": None} if i % 5 == 0 else x for i, x in enumerate(ROWS)]
    model = BayesianKOILClassifier(random_state=0)
    scores = run(Classifier(model, features=list("abcd")), rows)
    assert_array_equal(scores, model.test_then_train(pd.DataFrame(rows), y))


@pytest.mark.parametrize("n_rows", [0, 20])
@pytest.mark.parametrize(
    ("x", "label", "weight", "message"),
    [
        ({"new": "3.5"}, True, 1, "'new' is '3.5', not a number.*OneHotEncoder"),
        ({"new": 1, "a": None}, True, 1, "'a' is None, which KOILClassifier"),
        ({"new": np.inf}, True, 1, "'new' is inf"),
        ({"new": 1}, -1, 1, r"-1 is neither False nor True.*classes=\("),
        ({"new": 1}, True, -2, "sample_weight must be"),
    ],
)
def test_a_bad_row_is_named_and_loses_nothing(n_rows, x, label, weight, message):
    adapter = Classifier(KOILClassifier())
    run(adapter, ROWS[:n_rows], y[:n_rows])
    before = pickle.dumps(adapter)
    with pytest.raises(ValueError, match=message):
        adapter.learn_one(x, label, weight)
    assert pickle.dumps(adapter) == before


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"model": KOILClassifier}, "model"),
        ({"features": "abc"}, "features"),
        ({"features": ["a", "a"]}, "features"),
        ({"features": []}, "features"),
        ({"max_features": 0}, "max_features"),
        ({"classes": (1, True)}, "classes"),
        ({"model": KOILClassifier().fit(X, y)}, "features"),
    ],
)
def test_bad_parameters(params, name):
    with pytest.raises(ValueError, match=f"parameter '{name}'"):
        Classifier(**params)


def test_a_missing_cell_of_pandas_is_missing():
    adapters = [Classifier(seed=0), Classifier(KOILClassifier())]
    for adapter in adapters:
        run(adapter, ROWS[:99], y[:99])
    scores = [adapters[0].predict_proba_one(ROWS[0] | {"b": v}) for v in (pd.NA, None)]
    assert scores[0] == scores[1]
    with pytest.raises(ValueError, match="'b' is <NA>, which KOILClassifier"):
        adapters[1].learn_one(ROWS[0] | {"b": pd.NA}, 1)
