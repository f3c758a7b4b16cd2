"""`koil backtest`."""

import io
from pathlib import Path

import pytest
from sklearn.datasets import dump_svmlight_file

import koil
from koil.evaluation import backtest, rank
from tests.evaluation.histories import FEATURES, detector, payments
from tests.samples import ring

JOINED = "--id ref --labels reports.csv --label-time reported"


@pytest.fixture
def frame(in_folder_with_payments):
    frame = payments(800)
    frame[[*FEATURES, "ref", "old"]].to_csv("events.csv", index=False)
    frame.loc[frame["fraud"] == 1, ["ref", "reported"]].to_csv(
        "reports.csv", index=False
    )
    return frame


def figures(summary):
    return [summary[key] for key in ("judged", "positives", "auc", "recall")]


def expected(frame):
    X, y, times = frame[FEATURES], frame["fraud"], frame["reported"]
    return figures(backtest(detector(), X, y, label_time=times).summary())


def test_from_two_files_to_a_report_and_a_model(run, frame):
    pytest.importorskip("matplotlib")
    command = f"backtest events.csv {JOINED} --amount amount --against old"
    out = run(f"{command} --review 5/day --report report.html -o model.koil").out
    assert out.startswith("With 5 reviews a day, koil would have caught")
    assert "money share" in out
    assert "The existing score, old," in Path("report.html").read_text("utf-8")
    model = koil.load("model.koil")
    assert [n for n, kind in model.columns_.items() if kind != "ignored"] == FEATURES
    assert model.label("P799", 1) in ("learned", "held")
    scores = run("score model.koil events.csv --id ref").scores
    assert scores == pytest.approx(
        koil.load("model.koil").decision_function(frame[FEATURES])
    )
    assert "--force" in run(f"{command} -o model.koil", expect=1).err


def test_every_layout_gives_the_figures_of_the_frame(run, frame, monkeypatch):
    frame.to_parquet("all.parquet")
    frame[::-1].to_csv("newest_first.csv", index=False)
    frame.to_json("all.jsonl", orient="records", lines=True, date_format="iso")
    reports = frame[frame["fraud"] == 1].rename(columns={"ref": "Payment"})
    reports = reports[["reported", "Payment"]].assign(outcome="fraud")
    reports.to_csv("named.csv", sep=";", index=False, date_format="%d %b %Y %H:%M:%S")
    piped = io.TextIOWrapper(io.BytesIO(Path("events.csv").read_bytes()))
    monkeypatch.setattr("sys.stdin", piped)
    beside, right = "--id ref --label fraud --label-time reported", expected(frame)
    for arguments in [
        f"events.csv {JOINED}",
        f"- {JOINED}",
        f"all.parquet {beside}",
        f"all.jsonl {beside}",
        f"newest_first.csv {beside}",
        f"all.parquet {JOINED} --label fraud",
        "events.csv --id ref --labels named.csv --label-id Payment --label outcome "
        "--label-time reported",
    ]:
        assert figures(run(f"backtest {arguments} --ignore old --json").json) == right


def test_bad_rows_stop_it_or_are_skipped(run, frame):
    frame = payments(2600).astype({"amount": object, "old": object})
    frame.loc[2300, "amount"] = frame.loc[2400, "old"] = "#VALUE?"
    frame.to_csv("bad.csv", index=False)
    command = "backtest bad.csv --id ref --label fraud --label-time reported"
    command += " --numeric amount --against old --json"
    assert "line 2402" in run(command, expect=1).err.replace(",", "")
    summary = run(f"{command} --skip-bad-rows").json
    assert summary["events"] == 2599
    assert "1 event could not be read." in summary["notes"]


def test_libsvm_rows_and_their_model(run):
    X, y = ring(600)
    dump_svmlight_file(X, y, "ring.svm", zero_based=False)
    assert run("backtest ring.svm --delay 10 --json -o model.koil").json["auc"] > 0.8
    assert rank(y, run("score model.koil ring.svm").scores).auc > 0.8


def test_its_file_is_not_learned_again(run):
    run("backtest payments.csv --label fraud --delay 50 -o model.koil")
    run("train payments.csv --resume -o model.koil")
    assert koil.load("model.koil").health()["observed"] == 3000


def test_instant_labels_and_one_class(run):
    assert "instant" in run("backtest payments.csv --label fraud").out
    Path("clean.csv").write_text("amount,fraud\n" + "1,0\n2,0\n" * 30)
    assert "nothing to measure" in run("backtest clean.csv --label fraud", expect=3).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("events.csv", "--labels"),
        ("events.csv --labels reports.csv", "with --id."),
        ("events.csv --id customer --labels reports.csv", "--label-id"),
        (f"events.csv {JOINED}x", "Did you mean 'reported'"),
        (f"events.csv {JOINED} --label upheld", "no column 'upheld'"),
        (f"events.csv {JOINED} --weight amount", "takes no --weight"),
        (f"events.csv {JOINED} --report reports.csv", "would overwrite"),
        (f"events.csv {JOINED} --report nowhere/a.html", "writable folder"),
        (f"events.csv {JOINED} -o reports.csv", "would overwrite the data"),
        ("payments.csv --label fraud --review 200/day", "--review 20/1000rows"),
        ("payments.csv --label fraud --delay 7d", "--time"),
    ],
)
def test_errors(run, frame, arguments, message):
    assert message in run(f"backtest {arguments}", expect=1).err
