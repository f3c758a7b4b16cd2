from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import koil
from koil._learners import LEARNER_NAMES as LEARNERS
from tests.cli.conftest import payments

EVALUATE = "evaluate payments.csv --label fraud"


def test_results_are_those_of_test_then_train(run):
    X = pd.read_csv("payments.csv")
    y = X.pop("fraud") == "yes"
    detector = koil.Detector(random_state=0).partial_fit(X[:2000], y[:2000])
    scores = detector.test_then_train(X[2000:], y[2000:])
    outcome = run(f"{EVALUATE} --json --window 500")
    results = outcome.json
    assert results["recent"]["average_precision"] == pytest.approx(
        average_precision_score(y[-500:], scores[-500:])
    )
    assert results["recent"]["auc"] == pytest.approx(
        roc_auc_score(y[-500:], scores[-500:])
    )
    assert (results["rows"], results["positives"]) == (3000, y.sum())
    assert results["control_auc"] == pytest.approx(0.5, abs=0.06)
    assert outcome.err == ""


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_takes_raw_units_and_gaps(run, learner):
    assert run(f"{EVALUATE} --json --learner {learner}").json["auc"] > 0.8


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_format_and_its_batches_change_nothing(run, learner):
    pd.read_csv("payments.csv").to_parquet("payments.parquet", row_group_size=700)
    csv, parquet = (
        run(f"evaluate {file} --label fraud --json --learner {learner} --alert-rate 2%")
        for file in ("payments.csv", "payments.parquet")
    )
    assert csv.json | {"file": ""} == parquet.json | {"file": ""}


def test_a_label_that_is_not_conventional_is_asked_for_and_stated(run):
    table = payments(3000).replace({"yes": "fraud", "no": "ok"})
    table.to_csv("words.csv", index=False)
    assert "--positive" in run("evaluate words.csv --label fraud", expect=1).err
    words = run("evaluate words.csv --label fraud --positive fraud").out
    assert "fraud = fraud" in words
    assert f"{run(f'{EVALUATE} --json').json['auc']:.4f}" in words


def test_late_labels_cost_something(run):
    late = run(f"{EVALUATE} --json --delay 1000").json["auc"]
    assert 0.5 < late < run(f"{EVALUATE} --json").json["auc"]


def test_a_saved_model_has_a_head_start_and_is_left_alone(run):
    payments(3000, seed=1).to_csv("earlier.csv", index=False)
    run("train earlier.csv --label fraud -o model")
    before = Path("model").read_bytes()
    warm = run("evaluate payments.csv --model model --json").json["auc"]
    assert warm > run(f"{EVALUATE} --json").json["auc"]
    assert Path("model").read_bytes() == before


def test_one_class_is_undefined(run):
    payments(500).query("fraud == 'no'").to_csv("clean.csv", index=False)
    assert "undefined" in run("evaluate clean.csv --label fraud", expect=3).out
    assert run("evaluate clean.csv --label fraud --json", expect=3).json["auc"] is None


def test_plot_is_written(run):
    pytest.importorskip("matplotlib")
    run(f"{EVALUATE} --plot curves.svg")
    assert "False-positive rate" in Path("curves.svg").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate absent.csv --label fraud", "absent.csv"),
        ("evaluate payments.csv", "--label"),
        ("evaluate payments.csv --label frod", "'fraud'"),
        (f"{EVALUATE} --policy newest", "'least-loss'"),
        (f"{EVALUATE} --kernel sigmoid", "'gaussian'"),
        (f"{EVALUATE} --set kernel=linear", "Use --kernel"),
        (f"{EVALUATE} --set colour=1", "half_life"),
        (f"{EVALUATE} --learner koil --set C=-1", "'C'"),
        (f"{EVALUATE} --model payments.csv", "Cannot load"),
        (f"{EVALUATE} --plot curves.txt", ".png"),
    ],
)
def test_an_error_is_one_line_that_names_the_cause(run, command, message):
    outcome = run(command, expect=1)
    assert outcome.out == ""
    assert message in outcome.err
    assert outcome.err.startswith("koil: error: ")
    assert outcome.err.count("\n") == 1


@pytest.mark.parametrize(
    "options",
    [
        "--budget 0",
        "--alert-rate 5",
        "--alert-rate nan",
        "--alert-rate 1% --false-positive-rate 1%",
        "--set C",
        "--delay -1",
    ],
)
def test_a_wrong_command_line_exits_with_2(run, options):
    assert options.split()[0] in run(f"{EVALUATE} {options}", expect=2).err


@pytest.mark.parametrize(
    ("file", "options", "floor"),
    [
        ("bank.csv", "--label y", 0.85),
        ("HTRU_2.csv", "--label class", 0.96),
        ("w8a_half.libsvm", "--shuffle", 0.9),
    ],
)
def test_real_files(run, data_folder, file, options, floor):
    Path(file).symlink_to(data_folder / "files" / file)
    assert run(f"evaluate {file} {options} --json").json["auc"] > floor


def test_rows_without_a_label_are_counted_or_taken_as_negative(run):
    table = payments(3000)
    table.replace({"fraud": {"no": ""}}).to_csv("marked.csv", index=False)
    n_blank = (table["fraud"] == "no").sum()
    marked = "evaluate marked.csv --label fraud"
    assert f"{n_blank:,} skipped" in run(marked, expect=3).out
    auc = run(f"{marked} --blank-is-negative --json").json["auc"]
    assert auc == run(f"{EVALUATE} --json").json["auc"]


def test_a_file_that_is_not_there(run):
    error = run("evaluate absent.csv --label y", expect=1).err
    assert error == "koil: error: absent.csv: No such file or directory.\n"


def test_the_figures_say_when_labels_were_taken_to_be_instant(run):
    assert "instant" in run(EVALUATE).out
    assert "instant" not in run(f"{EVALUATE} --delay 10").out
    assert run(f"{EVALUATE} --json").json["instant_labels"] is True
    assert run(f"{EVALUATE} --json --delay 10").json["instant_labels"] is False


def test_a_model_is_not_measured_on_rows_that_it_has_learned(run):
    run("train payments.csv --label fraud -o model")
    assert "flatter" in run("evaluate payments.csv --model model", expect=1).err
    assert (
        run("evaluate payments.csv --model model --skip 0 --json").json["rows"] == 3000
    )
