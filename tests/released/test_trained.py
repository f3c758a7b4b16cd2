"""Models from `koil train` of every release still work. If not, mend the loader."""

import json

import pytest
from numpy.testing import assert_allclose

pytest.importorskip("pyarrow")

import koil
import koil.io
from koil._persistence.container import FORMAT
from koil.evaluation import rank
from tests.released.make_trained import (
    MODELS,
    N_FIRST,
    TRAINED,
    copy_model,
    input_path,
    run,
    score,
)

PATHS = sorted(TRAINED.glob("*.koil"))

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
def test_the_command_gives_the_same_scores_and_alerts(old, tmp_path):
    assert_answers_as_it_did(copy_model(old, tmp_path), old)


@each(PATHS)
def test_saving_it_again_from_python_loses_nothing(old, tmp_path):
    koil.load(copy_model(old, tmp_path)).save(tmp_path / "again.koil")
    assert_answers_as_it_did(tmp_path / "again.koil", old)


@each(PATHS)
def test_training_resumes(old, tmp_path):
    kind, path = kind_of(old), copy_model(old, tmp_path)
    n_before = koil.load(path).n_samples_seen_
    run("train", input_path("first", kind), "--resume", "-o", path)
    # A checkpoint finishes its file. Before format 3, a whole model cannot know it.
    is_checkpoint = old.stem.endswith("checkpoint")
    n_passes = 1 if is_checkpoint or old.stem >= "format-3" else 2
    assert (n_before < N_FIRST) == is_checkpoint
    assert koil.load(path).n_samples_seen_ == n_passes * N_FIRST

    answers = score(path, kind)
    assert ("alert" in answers) == ("alert" in expected(old)["columns"])
    labels = {"label": "outcome", "positive": "fraud"} if kind == "csv" else {}
    y = koil.io.load(input_path("next", kind), **labels)[1]
    assert rank(y, answers["score"]).auc > rank(y, expected(old)["resumed"]).auc - 0.02


@each(PATHS)
def test_python_scores_files_with_it(old, tmp_path):
    scores = koil.load(copy_model(old, tmp_path)).score_file(
        input_path("next", kind_of(old))
    )
    assert_allclose(scores, expected(old)["columns"]["score"], atol=1e-9)
