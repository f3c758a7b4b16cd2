"""The commands over a Detector: raw records, late labels, reasons and plug-ins."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from koil import Detector
from koil._learners import LEARNER_NAMES as LEARNERS
from koil._plugins import policy_registry
from koil.datasets import payment_stream
from tests.cli.conftest import payments

TRAIN = "train payments.csv --label fraud -o model"


def split(table):
    return table.drop(columns="fraud"), table["fraud"]


@pytest.mark.parametrize("n_first", [500, 2300])
def test_a_model_goes_between_python_and_the_shell(run, n_first):
    table = payments(4000)
    whole = Detector(random_state=0).fit(*split(table))
    Detector(random_state=0).fit(*split(table[:n_first])).save("model")
    table[n_first:3000].to_csv("next.csv", index=False)
    run("train next.csv --label fraud -o model --resume")
    resumed = Detector.load("model").partial_fit(*split(table[3000:]))
    assert resumed.classes_.tolist() == ["no", "yes"]
    X, _ = split(table)
    assert_allclose(resumed.decision_function(X), whole.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_trained_model_scores_dicts(run, learner):
    payments(3000).replace({"yes": "fraud", "no": "ok"}).to_csv(
        "words.csv", index=False
    )
    run(f"train words.csv --label fraud --positive fraud -o model --learner {learner}")
    printed = run("score model words.csv --probability")
    detector, records = (
        Detector.load("model"),
        split(payments(3000))[0].to_dict("records"),
    )
    assert detector.classes_.tolist() == ["fraud", "ok"]
    assert_allclose(-detector.decision_function(records), printed.scores, atol=1e-9)
    chances = printed.table["probability"].astype(float)
    assert_allclose(detector.predict_proba(records)[:, 0], chances, atol=1e-9)


def test_learn_file_is_the_command(run):
    trained = run(f"{TRAIN} --json").json
    detector = Detector(random_state=0)
    results = detector.learn_file("payments.csv", label="fraud", checkpoint="mine")
    assert results | {"model": "model"} == trained
    expected = run("score model payments.csv").scores
    assert_array_equal(detector.score_file("payments.csv"), expected)
    assert_array_equal(run("score mine payments.csv").scores, expected)


def test_a_delay_may_be_a_duration(run):
    records, y = next(payment_stream(batch_size=4000, random_state=0))
    pd.DataFrame(records).assign(fraud=y).to_csv("payments.csv", index=False)
    command = "evaluate payments.csv --label fraud --false-positive-rate 5% --json"
    late = run(f"{command} --delay 2d").json
    detector = Detector(random_state=0)
    scores = detector.test_then_train(records, y, delay="2d")
    assert late["delay"] == "2d"
    assert late["auc"] == pytest.approx(roc_auc_score(y, scores), abs=0.03)
    assert run(f"{command} --delay 99d").json["auc"] < late["auc"]
    assert "--time" in run(f"{command} --delay 2d --ignore time", expect=1).err
    run(f"{TRAIN} --delay 2d")
    assert Detector.load("model").n_samples_seen_ == 4000


@pytest.mark.parametrize("labels", ["--negative no", "--positive dos --positive probe"])
def test_a_class_may_have_several_labels(run, labels):
    table = payments(3000)
    table["fraud"] = table["fraud"].where(
        table["fraud"] == "no", ["dos", "probe"] * 1500
    )
    table.to_csv("attacks.csv", index=False)
    named = run(f"evaluate attacks.csv --label fraud --json {labels}").json
    assert named["auc"] == run("evaluate payments.csv --label fraud --json").json["auc"]


def test_weights_are_in_any_unit_and_are_no_feature(run):
    payments(3000).assign(size=1e8).to_csv("weighed.csv", index=False)
    weighed = run("evaluate weighed.csv --label fraud --weight size --json")
    plain = run("evaluate payments.csv --label fraud --json").json
    assert (weighed.json["auc"], weighed.err) == (
        pytest.approx(plain["auc"], abs=1e-3),
        "",
    )


def test_several_files_and_a_folder_are_one_stream(run):
    Path("parts").mkdir()
    for i in range(3):
        payments(3000)[1000 * i : 1000 * (i + 1)].to_csv(f"parts/{i}.csv", index=False)
    aucs = {
        run(f"evaluate {files} --label fraud --json").json["auc"]
        for files in ("payments.csv", "parts", "parts/0.csv parts/1.csv parts/2.csv")
    }
    assert len(aucs) == 1
    assert "outside" in run("train parts --label fraud -o parts/model", expect=1).err


def test_score_passes_over_a_bad_row_when_asked(run):
    run(TRAIN)
    lines = Path("payments.csv").read_text().splitlines()[:6]
    lines[2], lines[4] = "lots,web,30,no", "1,2"
    Path("bad.csv").write_text("\n".join(lines))
    assert "line 3" in run("score model bad.csv", expect=1).err
    outcome = run("score model bad.csv --skip-bad-rows")
    assert outcome.table["line"].tolist() == ["2", "4", "6"]
    assert all(part in outcome.err for part in ("line 3", "line 5", "2 bad rows"))


def test_reasons_come_as_columns_or_as_json_lines(run):
    run(f"{TRAIN} --alert-rate 5%")
    payments(200, seed=1).assign(ref=range(200)).to_csv("new.csv", index=False)
    command = "score model new.csv --id ref --only-alerts --reasons 2"
    table = run(command).table
    rows = [json.loads(line) for line in run(f"{command} --json").out.splitlines()]
    assert [row["ref"] for row in rows] == table["ref"].tolist() != []
    assert set(table["reason_1"]) == {"amount"}
    record = payments(200, seed=1).drop(columns="fraud").iloc[int(rows[0]["ref"])]
    first, second, _ = Detector.load("model").explain(record).reasons
    assert rows[0]["alert"] is True
    assert rows[0]["reasons"][0]["contribution"] == pytest.approx(first.contribution)
    assert table.loc[0, ["reason_2", "value_2"]].tolist() == [
        second.column,
        second.value,
    ]


def test_a_plug_in_is_named_by_its_file_and_never_imported_by_a_model(run):
    Path("mine.py").write_text(
        "from koil.policies import Policy\n"
        "class Nth(Policy):\n"
        "    def __init__(self, n=0): self.n = n\n"
        "    def evict(self, view): return self.n\n"
    )
    with policy_registry.unchanged():
        run(f"{TRAIN} --learner koil --budget 5 --policy mine.py:Nth --set policy__n=2")
        assert "Nth(n=2)" in run("inspect model --plugin mine.py").out
    assert "--plugin mine.py:Nth" in run("score model payments.csv", expect=1).err
