"""Models from `koil train` of every release still work. If not, mend the loader."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("pyarrow")

import koil
import koil.io
from koil._persistence.container import FORMAT
from koil.evaluation import rank
from tests.released.make_trained import MODELS, N_FIRST, TRAINED, input_path, run, score

PATHS = sorted(TRAINED.glob("*.koil"))
BAYESIAN = [path for path in PATHS if not path.stem.endswith(("koil", "mkl"))]

pytestmark = pytest.mark.filterwarnings("ignore::koil.io.InputWarning")


def each(paths):
    return pytest.mark.parametrize("old", paths, ids=lambda path: path.stem)


def kind_of(old):
    return old.stem.split("-")[2]


def expected(old):
    return json.loads(old.with_suffix(".json").read_text())


def assert_answers_as_it_did(path, old):
    columns = expected(old)["columns"]
    answers = score(path, kind_of(old), probability="probability" in columns)
    assert list(answers) == list(columns)
    for name in columns:
        assert_allclose(answers[name], columns[name], atol=1e-9, err_msg=name)


def test_every_model_is_there():
    wanted = {f"format-{n}-{name}" for n in range(1, FORMAT + 1) for name in MODELS}
    assert {path.stem for path in PATHS} == wanted


@each(PATHS)
def test_the_command_gives_the_same_scores_and_alerts(old):
    assert_answers_as_it_did(old, old)


@each(PATHS)
def test_saving_it_again_from_python_loses_nothing(old, tmp_path):
    koil.load(old).save(tmp_path / "again.koil")
    assert_answers_as_it_did(tmp_path / "again.koil", old)


@each(PATHS)
def test_training_resumes(old, tmp_path):
    kind, path = kind_of(old), shutil.copy(old, tmp_path)
    run("train", input_path("first", kind), "--resume", "-o", path)
    # A checkpoint finishes its file, and a whole model learns it again.
    n_passes = 1 if old.stem.endswith("checkpoint") else 2
    assert koil.load(old).n_samples_seen_ < n_passes * N_FIRST
    assert koil.load(path).n_samples_seen_ == n_passes * N_FIRST

    answers = score(path, kind)
    assert ("alert" in answers) == ("alert" in expected(old)["columns"])
    labels = {"label": "outcome", "positive": "fraud"} if kind == "csv" else {}
    y = koil.io.load(input_path("next", kind), **labels)[1]
    assert rank(y, answers["score"]).auc > rank(y, expected(old)["resumed"]).auc - 0.02


@each(BAYESIAN)
def test_python_reads_files_with_the_saved_schema(old):
    model = koil.load(old)
    schema = koil.io.Schema.from_dict(model.metadata_["feature_encoding"]["schema"])
    X, y, _ = koil.io.load(input_path("next", kind_of(old)), schema=schema, frozen=True)
    columns = expected(old)["columns"]
    assert_allclose(model.decision_function(X), columns["score"], atol=1e-9)
    assert_allclose(model.predict_proba(X)[:, 1], columns["probability"], atol=1e-9)

    n_seen = model.n_samples_seen_
    assert np.isfinite(model.test_then_train(X, y)).all()
    assert model.n_samples_seen_ == n_seen + len(y)
