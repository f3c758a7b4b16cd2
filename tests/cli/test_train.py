import signal
from pathlib import Path

import numpy as np
import pytest

import koil
from koil import Detector
from koil._learners import LEARNER_NAMES as LEARNERS
from koil._runs.files import Checkpoints
from koil._runs.train import Tally, Training
from tests.cli.conftest import log, payments, wait_until

TRAIN = "train payments.csv --label fraud"


def rows_in(model):
    return koil.load(model).n_samples_seen_ if Path(model).exists() else 0


def assert_same_scores(run, model, other):
    np.testing.assert_array_equal(
        run(f"score {model} payments.csv").scores,
        run(f"score {other} payments.csv").scores,
    )


@pytest.fixture
def interrupt(monkeypatch):
    """Make the next run start with a batch of 2,000 rows, with Ctrl-C inside it."""
    add = Tally.add

    def add_and_be_interrupted(self, verdicts):
        monkeypatch.setattr(Tally, "add", add)
        signal.raise_signal(signal.SIGINT)
        add(self, verdicts)

    def interrupt():
        monkeypatch.setattr("koil._runs.history._SORTED_CHUNK_ROWS", 1000)
        monkeypatch.setattr("koil._runs.train._FIRST_ROWS", 2000)
        monkeypatch.setattr(Tally, "add", add_and_be_interrupted)

    return interrupt


def test_train_reports_what_evaluate_does(run):
    trained = run(f"{TRAIN} -o model --json").json
    evaluated = run("evaluate payments.csv --label fraud --json").json
    assert trained == evaluated | {"model": "model"}
    assert isinstance(koil.load("model").learner_, koil.BayesianKOILClassifier)


def test_a_long_file_is_measured_within_a_stated_error_or_exactly(run):
    payments(70_000).to_csv("payments.csv", index=False)
    command = f"{TRAIN} -o model --learner koil --budget 5 --json"
    bounded, exact = run(command).json, run(f"{command} --exact").json
    assert exact["auc_error"] == 0 < bounded["auc_error"] < 1e-4
    assert bounded["auc"] == pytest.approx(exact["auc"], abs=bounded["auc_error"])


def test_flags_choose_the_learner(run):
    run(
        f"{TRAIN} -o model --learner koil --policy rs++ --kernel laplacian --budget 20 "
        "--set C=4 --set kernel__gamma=0.5 --set loss=squared_hinge"
    )
    model = koil.load("model").learner_
    assert isinstance(model, koil.KOILClassifier)
    assert (model.policy, model.C, model.loss) == ("rs++", 4, "squared_hinge")
    assert repr(model.kernel) == "Laplacian(gamma=0.5)"
    assert model.n_support_.tolist() == [20, 20]


@pytest.mark.parametrize("learner", LEARNERS)
def test_resuming_on_the_rest_gives_the_model_of_one_run(run, learner):
    table = payments(3000)
    table[:2345].to_csv("first.csv", index=False)
    table[2345:][table.columns[::-1]].to_csv("rest.csv", index=False, sep=";")
    run(f"{TRAIN} -o whole --learner {learner}")
    run(f"train first.csv --label fraud -o parts --learner {learner}")
    run("train rest.csv -o parts --resume")
    assert_same_scores(run, "whole", "parts")


@pytest.mark.parametrize(
    "options", ["", "--learner koil --kernel gaussian --budget 30"]
)
def test_ctrl_c_saves_and_the_same_command_resumes(run, interrupt, options):
    command = f"{TRAIN} --shuffle --false-positive-rate 5% {options}"
    run(f"{command} -o whole")
    interrupt()
    assert "--resume" in run(f"{command} -o parts", expect=130).err
    assert rows_in("parts") == 2000
    assert "checkpoint, 2,000 rows" in run("inspect parts").out
    assert run(f"{command} -o parts --resume --json").json["rows"] == 1000
    assert_same_scores(run, "whole", "parts")


def test_an_unfinished_run_does_not_replace_a_finished_model(run, interrupt):
    run(f"{TRAIN} -o model")
    finished = Path("model").read_bytes()
    interrupt()
    run(f"{TRAIN} -o model --shuffle --budget 10", expect=130)
    assert Path("model").read_bytes() == finished

    assert "aside" in run(f"{TRAIN} -o model --resume").err
    assert rows_in("model") == 3000

    run(f"{TRAIN} -o model --shuffle --resume")
    assert (rows_in("model"), koil.load("model").learner_.budget) == (3000, 10)
    assert not Path("model.partial").exists()


def test_resume_learns_all_of_another_file(run, interrupt):
    payments(500, seed=1).to_csv("more.csv", index=False)
    interrupt()
    run(f"{TRAIN} -o model --shuffle", expect=130)
    assert "2,000 rows of other input" in run("train more.csv -o model --resume").err
    assert rows_in("model") == 2500
    run("train more.csv -o model --resume --skip 400")
    assert rows_in("model") == 2600


@pytest.mark.parametrize(
    ("number", "code"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)]
)
def test_rows_from_a_silent_pipe_survive_a_signal(run, start, number, code):
    process = start("train - --label fraud -o model --checkpoint-every 0.05")
    process.stdin.write(Path("payments.csv").read_text())
    process.stdin.flush()
    wait_until(lambda: rows_in("model") == 3000)
    process.send_signal(getattr(signal, number))
    assert process.wait(60) == code
    assert "Traceback" not in process.stderr.read()
    run(f"{TRAIN} -o whole")
    assert_same_scores(run, "whole", "model")


def test_ctrl_c_after_the_last_row_loses_nothing(run, monkeypatch):
    def interrupted_results(self, results=Training.finish):
        signal.raise_signal(signal.SIGINT)
        return results(self)

    monkeypatch.setattr(Training, "finish", interrupted_results)
    run(f"{TRAIN} -o model")
    assert rows_in("model") == 3000


def test_a_broken_file_leaves_the_model_as_it_was(run):
    run(f"{TRAIN} -o model")
    before = Path("model").read_bytes()
    rows = payments(3000, seed=1).to_csv(index=False)
    Path("broken.csv").write_text(rows + "1,web,3,maybe\n")
    for options in ("--resume", "--label fraud"):
        outcome = run(f"train broken.csv -o model {options}", expect=1)
        assert "line 3002" in outcome.err
        assert Path("model").read_bytes() == before


def test_a_checkpoint_that_cannot_be_saved_stops_the_training():
    def save():
        raise OSError("No space left on device")

    def step():
        with checkpoints.step():
            return False

    with (
        pytest.raises(OSError, match="No space"),
        Checkpoints(save, 0.01) as checkpoints,
    ):
        wait_until(step)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o absent --resume", "no absent to resume"),
        ("-o model --resume --learner koil", "BayesianKOILClassifier"),
        ("-o model --resume --budget 7", "cannot change"),
        ("-o model --resume --ignore age", "--ignore"),
        ("-o payments.csv", "overwrite the data"),
        ("-o absent/model", "folder"),
        ("-o .", "name a file"),
        ("-o other --skip 3000", "no labelled rows"),
    ],
)
def test_refusals(run, options, message):
    run(f"{TRAIN} -o model")
    assert message in run(f"{TRAIN} {options}", expect=1).err
    assert rows_in("model") == 3000


def test_one_class_and_too_few_rows_for_alerts_are_said(run):
    payments(50).query("fraud == 'no'").to_csv("clean.csv", index=False)
    err = run("train clean.csv --label fraud -o model --alert-rate 1%").err
    assert "one class" in err
    assert "too few rows" in err


@pytest.mark.parametrize("learner", LEARNERS)
def test_inspect_describes_the_model(run, learner):
    trained = run(f"{TRAIN} -o model --learner {learner} --alert-rate 2% --json").json
    text, facts = run("inspect model").out, run("inspect model --json").json
    for part in (
        type(koil.load("model").learner_).__name__,
        "fraud = yes",
        "channel: category",
        "2% of rows",
    ):
        assert part in text
    assert f"{trained['auc']:.4f}" in text
    assert (facts["rows"], facts["last_run"]["auc"]) == (3000, trained["auc"])


def test_names_from_a_file_cannot_steer_the_terminal(run):
    table = payments(300).rename(columns={"fraud": "fraud\x1b[2J"})
    table.to_parquet("odd.parquet")
    assert "\x1b" not in run("train odd.parquet --label 4 -o model").out
    assert "\x1b" not in run("inspect model").out


def test_models_of_two_files_merge_into_one_that_scores_files(run):
    payments(2500, seed=1).to_csv("more.csv", index=False)
    run(f"{TRAIN} -o a")
    run("train more.csv --label fraud -o b")
    koil.merge([koil.load("a"), koil.load("b")]).save("both")
    scores = [run(f"score {model} payments.csv").scores for model in ("a", "both")]
    assert np.corrcoef(scores)[0, 1] > 0.9
    payments(2500, seed=2).to_csv("later.csv", index=False)
    run("train later.csv --resume -o both")
    assert rows_in("both") == 8000
    run("train more.csv --resume -o both")
    assert rows_in("both") == 8000


def test_the_index_base_is_kept_with_the_model(run):
    Path("rows.svm").write_text("1 1:1\n-1 2:1\n")
    run("train rows.svm -o model --index-base 0")
    assert "indices 0 to 2" in run("inspect model").out
    assert "differs" in run("train rows.svm -o model --resume --index-base 1", 1).err


def test_the_kernels_of_an_ensemble_get_the_width_of_a_single_one(run):
    run(f"{TRAIN} -o single --learner koil")
    ensemble = f"{TRAIN} -o ensemble --learner mkl --kernel gaussian,linear"
    run(ensemble)
    single, several = (koil.load(name).learner_ for name in ("single", "ensemble"))
    assert several.kernels[0].gamma == single.kernel.gamma
    run(f"{ensemble} --resume")
    assert "cannot change" in run(f"{ensemble},laplacian --resume", expect=1).err


def test_metadata_stays_with_a_resumed_model(run):
    run(f"{TRAIN} -o model")
    Detector.load("model").save("model", metadata={"owner": "risk"})
    payments(100, seed=1).to_csv("more.csv", index=False)
    run("train more.csv -o model --resume")
    assert Detector.load("model").metadata_ == {"owner": "risk"}


def test_a_setting_changes_itself_and_nothing_else(run):
    run(f"{TRAIN} -o plain")
    run(f"{TRAIN} -o same --set half_life=None")
    assert_same_scores(run, "plain", "same")


def test_settings_for_live_use_are_saved_and_can_be_changed(run):
    run(f"{TRAIN} -o model --negative-after never --let-through 2% --alert-rate 1%")
    detector = Detector.load("model")
    assert (detector.negative_after, detector.let_through) == (None, 0.02)
    run(f"{TRAIN} -o model --resume --negative-after 500 --false-positive-rate 3%")
    detector = Detector.load("model")
    assert (detector.negative_after, detector.let_through) == (500, 0.02)
    assert (detector.alert_rate, detector.false_positive_rate) == (None, 0.03)


def test_a_partial_model_does_not_replace_events_that_came_meanwhile(run, interrupt):
    run(f"{TRAIN} -o model")
    interrupt()
    run(f"{TRAIN} -o model --shuffle", expect=130)
    payments(5).to_csv("live.csv", index=False)
    run("score model live.csv --observe")
    assert "5 events" in run(f"{TRAIN} -o model --shuffle --resume", expect=1).err
    assert (
        run(f"{TRAIN} -o model --shuffle --resume --force --json").json["rows"] == 1000
    )


def test_a_stopped_run_over_a_backward_file_resumes_to_the_same_bits(run, interrupt):
    log(3000).drop(columns="ref")[::-1].to_csv("payments.csv", index=False)
    run(f"{TRAIN} -o whole --delay 1d")
    interrupt()
    run(f"{TRAIN} -o parts --delay 1d", expect=130)
    assert run(f"{TRAIN} -o parts --delay 1d --resume --json").json["rows"] == 1000
    assert_same_scores(run, "whole", "parts")


@pytest.mark.parametrize("learner", LEARNERS)
def test_threads_change_no_bit_of_the_model_or_the_figures(run, learner):
    log(9000).to_csv("log.csv", index=False)
    train = f"train log.csv --label fraud --learner {learner} --json -o model --threads"
    alone = run(f"{train} 1").out, Path("model").read_bytes()
    assert (run(f"{train} 3").out, Path("model").read_bytes()) == alone
