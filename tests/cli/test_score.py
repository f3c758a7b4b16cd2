from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

import koil
from koil._learners import LEARNER_NAMES as LEARNERS
from tests.cli.conftest import payments
from tests.samples import ring, wide

TRAIN = "train payments.csv --label fraud -o model"


def test_columns_are_matched_by_name_and_the_label_is_not_needed(run):
    run(TRAIN)
    table = payments(500, seed=1)
    table.to_csv("new.csv", index=False)
    table[["age", "channel", "amount"]].assign(extra=1).to_csv("bare.csv", index=False)
    scores = run("score model new.csv").scores
    assert roc_auc_score(table["fraud"] == "yes", scores) > 0.9
    np.testing.assert_array_equal(run("score model bare.csv").scores, scores)

    table.drop(columns="age").to_csv("short.csv", index=False)
    outcome = run("score model short.csv", expect=1)
    assert "'age'" in outcome.err
    assert outcome.out == ""


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_saved_threshold_holds_its_rate_on_new_rows(run, learner):
    payments(10_000).to_csv("payments.csv", index=False)
    run(f"{TRAIN} --learner {learner} --budget 30 --false-positive-rate 5%")
    table = payments(10_000, seed=1)
    table.to_csv("new.csv", index=False)
    alerts = run("score model new.csv").table["alert"] == "1"
    assert alerts[table["fraud"] == "no"].mean() == pytest.approx(0.05, rel=0.3)


def test_only_alerts_are_named_by_line(run):
    run(TRAIN)
    assert "--alert-rate" in run("score model payments.csv --only-alerts", expect=1).err
    everything = run("score model payments.csv --alert-rate 5%").table
    chosen = run("score model payments.csv --alert-rate 5% --only-alerts").table
    assert len(chosen) == pytest.approx(150, rel=0.3)
    expected = np.flatnonzero(everything["alert"] == "1") + 2
    np.testing.assert_array_equal(chosen["line"].astype(int), expected)


def test_ids_come_through_as_text_and_never_as_formulas(run):
    run(TRAIN)
    table = payments(4).assign(**{"@ref": ["007", "=1+1", "-5", "+cmd"]})
    table.to_csv("new.csv", index=False)
    out = run("score model new.csv --id @ref").table
    assert out["'@ref"].tolist() == ["007", "'=1+1", "-5", "'+cmd"]


@pytest.mark.parametrize("learner", LEARNERS)
def test_probabilities_average_to_the_rate(run, learner):
    run(f"{TRAIN} --learner {learner}")
    table = run("score model payments.csv --probability").table.astype(float)
    assert table["probability"].mean() == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize("learner", LEARNERS)
def test_libsvm_needs_no_flag(run, learner):
    X, y = wide()
    dump_svmlight_file(X[:, :20], y, "rows.libsvm", zero_based=False)
    run(f"train rows.libsvm -o model --learner {learner}")
    assert roc_auc_score(y, run("score model rows.libsvm").scores) > 0.8


def test_a_model_from_python_reads_columns_by_name(run):
    X, y = ring()
    table = pd.DataFrame(X, columns=[*"abcd"])
    model = koil.KOILClassifier().fit(table, np.where(y, "fraud", "ok"))
    model.save("model")
    table[[*"dcba"]].assign(y=y).to_csv("rows.csv", index=False)
    outcome = run("score model rows.csv")
    np.testing.assert_allclose(outcome.scores, model.decision_function(table))
    assert outcome.err == "koil: scores rise towards the label ok (see --positive)\n"
    assert "label = ok" in run("inspect model").out
    assert "from Python" in run("train rows.csv -o model --resume", expect=1).err


def test_a_model_from_python_reads_columns_by_position(run):
    X, y = ring()
    model = koil.KOILClassifier().fit(X, y)
    model.save("model")
    table = pd.DataFrame(X, columns=[*"abcd"]).assign(y=y)
    table.to_csv("rows.csv", index=False)
    scores = run("score model rows.csv --label y").scores
    np.testing.assert_allclose(scores, model.decision_function(X))

    table.loc[7, "c"] = np.nan
    table.to_csv("rows.csv", index=False)
    error = run("score model rows.csv --label y", expect=1).err
    assert "line 9: The column 'x2'" in error


def test_a_pipe_is_answered_row_by_row_until_its_reader_leaves(run, start):
    run(TRAIN)
    expected = run("score model payments.csv").out.splitlines(keepends=True)
    header, *rows = Path("payments.csv").read_text().splitlines(keepends=True)
    process = start("score model -")
    process.stdin.write(header)
    for number, row in enumerate(rows[:3], start=1):
        process.stdin.write(row)
        process.stdin.flush()
        if number == 1:
            assert process.stdout.readline() == expected[0]
        assert float(process.stdout.readline()) == pytest.approx(
            float(expected[number])
        )

    process.stdout.close()
    process.stdin.write(rows[3])
    process.stdin.flush()
    assert process.wait(60) == 141
    assert process.stderr.read() == ""


def test_a_model_from_python_alerts_on_the_label_asked_for(run):
    table = payments(3000)
    X = table[["amount", "age"]].assign(online=table["channel"] == "web")
    y = np.where(table["fraud"] == "yes", "fraud", "ok")
    model = koil.BayesianKOILClassifier().fit(X, y)
    model.save("model")
    X.to_csv("rows.csv", index=False)
    outcome = run("score model rows.csv --positive fraud --probability --alert-rate 5%")
    np.testing.assert_allclose(outcome.scores, -model.decision_function(X))
    chances = outcome.table["probability"].astype(float)
    np.testing.assert_allclose(chances, model.predict_proba(X)[:, 0])
    assert np.mean(y[outcome.table["alert"] == "1"] == "fraud") > 0.5
    assert "['fraud', 'ok']" in run("score model rows.csv --positive 1", expect=1).err


def test_ids_are_written_in_utf_8_whatever_the_locale(run, monkeypatch):
    run(TRAIN)
    payments(1).assign(ref="\u0141\u00f3d\u017a").to_csv("new.csv", index=False)
    with (
        open("out.csv", "w", encoding="cp1252") as file,
        monkeypatch.context() as patch,
    ):
        patch.setattr("sys.stdout", file)
        run("score model new.csv --id ref")
    assert pd.read_csv("out.csv")["ref"].tolist() == ["\u0141\u00f3d\u017a"]


def test_an_id_that_became_a_float_is_written_whole(run):
    run(TRAIN)
    payments(2).assign(ref=[12345678901.0, np.nan]).to_parquet("new.parquet")
    assert run("score model new.parquet --id ref").table["ref"].tolist() == [
        "12345678901",
        "",
    ]


def test_the_services_envelope_is_not_scored_as_an_empty_record(run, pipe):
    run(TRAIN)
    Path("events").write_text('{"id": 1, "record": {"amount": 5, "channel": "web"}}\n')
    pipe("events")
    outcome = run("score model -", expect=1)
    assert outcome.out == ""
    assert "none of the model's columns" in outcome.err


def test_a_file_with_no_rows_gives_a_header(run):
    run(TRAIN)
    payments(0).to_csv("none.csv", index=False)
    assert run("score model none.csv").out == "score\n"
