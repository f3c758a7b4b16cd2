"""River's dictionaries as raw records, for a Detector or a model from `koil train`."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import checks, compose, evaluate, metrics
from sklearn.datasets import load_svmlight_file

import koil
from koil import Detector
from koil.river import Classifier
from tests.released.make_trained import TRAINED, input_path, run, score
from tests.test_river import run as score_and_learn

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.filterwarnings("ignore::koil.io.InputWarning"),
]

FRAME = pd.read_csv(input_path("next", "csv")).drop(columns="ref")
LABELS = FRAME.pop("outcome").tolist()
RECORDS = FRAME.to_dict("records")


def follow(model, records=RECORDS, labels=LABELS):
    return score_and_learn(model, records, labels)


def test_rivers_checks_that_need_no_long_stream():
    adapter = Classifier(Detector(), seed=0)
    quick = [
        check for check in checks.yield_checks(adapter) if not hasattr(check, "func")
    ]
    assert quick
    for check in quick:
        check(adapter.clone())


def test_the_adapter_is_the_detector():
    adapter = Classifier(Detector(), classes=("ok", "fraud"), seed=0)
    assert adapter.predict_proba_one(RECORDS[0]) == {"ok": 0.5, "fraud": 0.5}
    detector = Detector(positive="fraud", negative="ok", random_state=0)
    assert_array_equal(follow(adapter), follow(detector))
    chances = pd.DataFrame(map(adapter.predict_proba_one, RECORDS))
    assert_allclose(
        chances[["fraud", "ok"]], detector.predict_proba(RECORDS), atol=1e-12
    )
    assert adapter.columns_ == detector.columns_


def test_under_progressive_validation():
    stream = [(x, y == "fraud") for x, y in zip(RECORDS, LABELS, strict=True)]
    adapter = Classifier(Detector(), seed=0)
    assert evaluate.progressive_val_score(stream, adapter, metrics.ROCAUC()).get() > 0.8


def test_a_fitted_detector_is_copied_and_predicts_by_its_threshold():
    detector = Detector(positive="fraud", alert_rate=0.4).fit(FRAME, LABELS)
    adapter = Classifier(detector)
    assert list(map(adapter.predict_one, RECORDS)) == detector.predict(FRAME).tolist()
    adapter.learn_one(RECORDS[0], "ok", w=0)
    adapter.learn_one(RECORDS[0], "ok", w=30)
    assert (adapter.model_.n_samples_seen_, detector.n_samples_seen_) == (201, 200)
    with pytest.raises(ValueError, match="parameter 'classes'"):
        Classifier(detector, classes=("fraud", "ok"))


def test_features_picks_keys():
    adapter = Classifier(Detector(positive="fraud"), features=["amount", "channel"])
    follow(adapter, RECORDS[:20], LABELS[:20])
    assert adapter.columns_.keys() == {"amount", "channel"}


@pytest.fixture(scope="module", params=["csv-bayesian", "csv-koil", "csv-mkl", "new"])
def trained(request, tmp_path_factory):
    if request.param != "new":
        return TRAINED / f"format-1-{request.param}.koil"
    path = tmp_path_factory.mktemp("trained") / "model.koil"
    options = "--label outcome --positive fraud --id ref"
    run("train", input_path("first", "csv"), "-o", path, *options.split())
    return path


def test_a_trained_model_gives_the_commands_scores(trained):
    scores = list(map(Classifier(koil.load(trained)).score_one, RECORDS))
    assert_allclose(scores, score(trained, "csv")["score"], atol=1e-9)


def test_a_trained_model_learns_on_from_its_files_labels(trained, tmp_path):
    model = koil.load(trained)
    adapter = Classifier(model)
    follow(adapter)
    assert adapter.predict_proba_one(RECORDS[0]).keys() == {"ok", "fraud"}
    with pytest.raises(ValueError, match="'unsure'"):
        adapter.learn_one(RECORDS[0], "unsure")

    adapter.model_.save(tmp_path / "model")
    assert koil.load(tmp_path / "model").n_samples_seen_ == model.n_samples_seen_ + 200
    expected = list(map(adapter.score_one, RECORDS))
    assert_allclose(score(tmp_path / "model", "csv")["score"], expected, atol=1e-9)


def test_a_model_of_libsvm_takes_values_by_place():
    path = TRAINED / "format-1-libsvm-koil.koil"
    X, _ = load_svmlight_file(input_path("next", "libsvm"), zero_based=True)
    rows = [dict(zip(x.indices.tolist(), x.data, strict=True)) for x in X]
    scores = list(map(Classifier(koil.load(path)).score_one, rows))
    assert_allclose(scores, score(path, "libsvm")["score"], atol=1e-9)


@pytest.mark.parametrize(
    "model", [Detector(positive="fraud"), koil.BayesianKOILClassifier()]
)
def test_a_clone_has_learned_nothing(model):
    rows = FRAME[["amount"]].assign(amount=range(200))
    adapter = Classifier(model.fit(rows, LABELS))
    follow(adapter, rows.to_dict("records"))
    labels = adapter.predict_proba_one({"amount": 1}).keys()
    for fresh in adapter.clone(), compose.Pipeline(adapter).clone():
        assert fresh.predict_proba_one({"amount": 1}) == dict.fromkeys(labels, 0.5)
        fresh.learn_one({"amount": 1}, "fraud")
