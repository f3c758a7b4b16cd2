"""Late labels from the shell: score --observe, label, withdraw, forget and --force."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from koil import Detector
from koil._persistence.disk import exclusive
from koil._serve.journal import Entry, Journal
from tests.cli.conftest import log

TRAIN = "train history.csv --label fraud --id ref -o model --budget 10"
OBSERVE = "score model today.csv --id ref --observe"
AMENDMENTS = [
    OBSERVE,
    "label model reports.csv",
    "forget model customer=C1",
    "withdraw model --since 2024-01-01",
    f"{TRAIN} --resume",
]


@pytest.fixture(scope="module")
def table():
    return log(2600)


@pytest.fixture(autouse=True)
def today(in_folder_with_payments, run, table):
    table[:2400].to_csv("history.csv", index=False)
    today = table[2400:].drop(columns="fraud")
    today.to_csv("today.csv", index=False)
    Path("reports.csv").write_text("ref\nP2400\nP2401\n")
    run(f"{TRAIN} --delay 1d --alert-rate 5% --negative-after never")
    return today


def label(run, text, options="", expect=0):
    Path("labels").write_text(text)
    outcome = run(f"label model labels --json {options}", expect)
    return outcome.err if expect else {k: n for k, n in outcome.json.items() if n}


def assert_scores_as(twin, today):
    records = today.drop(columns="ref")
    assert_array_equal(
        Detector.load("model").decision_function(records),
        twin.decision_function(records),
    )


def test_observed_rows_and_their_reports_do_what_they_do_in_python(run, today):
    twin = Detector.load("model")
    verdicts = twin.observe(today.drop(columns="ref"), today["ref"])
    printed = run(f"{OBSERVE} --reasons 1")
    assert_array_equal(printed.scores, [verdict.score for verdict in verdicts])
    assert printed.table["ref"].tolist() == today["ref"].tolist()
    assert Detector.load("model").health()["waiting"] == 200

    run("label model reports.csv")
    twin.label(["P2400", "P2401"], [1, 1])
    assert_scores_as(twin, today)
    assert Detector.load("model").classes_.tolist() == [0, 1]


def test_rows_observed_without_ids_are_given_some(run):
    (id, *_) = run("score model today.csv --observe").table["id"]
    assert "unknown" not in label(run, f"id\n{id}\n")


def test_rows_before_a_bad_one_have_been_answered_and_so_are_kept(run, today):
    today.astype({"amount": str}).assign(
        amount=lambda t: t["amount"].mask(t["ref"] == "P2450", "lots")
    ).to_csv("today.csv", index=False)
    assert len(run(OBSERVE, expect=1).table) == 50
    assert Detector.load("model").health()["waiting"] == 50


def observe_and_kill(start, rows, options=""):
    """Pipe the rows in, in two parts, and kill the command once all are answered."""
    process = start(f"score model - --observe --checkpoint-every 1000 {options}")
    lines = rows.to_csv(index=False).splitlines(keepends=True)
    answers = []
    for part in lines[:120], lines[120:]:
        process.stdin.writelines(part)
        process.stdin.flush()
        answers += [process.stdout.readline() for _ in part]
    process.kill()
    process.wait()
    return [answer.split(",")[0] for answer in answers[1:]]


@pytest.mark.parametrize("change", ["none", "a new rate", "a new column", "young"])
def test_a_kill_loses_no_row_that_was_answered(run, start, table, today, change):
    if change == "young":
        table[2000:2400].to_csv("history.csv", index=False)
        run(TRAIN)
    twin, rows = Detector.load("model"), today.drop(columns="ref")
    if change == "a new column":
        rows = rows.assign(device=[None] * 150 + ["phone", "tablet"] * 25)
    if change == "a new rate":
        twin.set_params(alert_rate=0.2)
    ids = observe_and_kill(start, rows, "--alert-rate 0.2" * (change == "a new rate"))
    assert ids == [verdict.id for verdict in twin.observe(rows)]

    assert label(run, f"id\n{ids[-1]}\n").keys() <= {"rows", "learned", "held"}
    twin.label([ids[-1]], [1])
    assert not Path("model.journal").exists()
    assert_scores_as(twin, today)
    record = rows.iloc[0].to_dict()
    ours, theirs = Detector.load("model").observe(record), twin.observe(record)
    assert (ours, ours.id) == (theirs, theirs.id)
    assert Detector.load("model").threshold_ == twin.threshold_


def test_a_server_takes_in_the_rows_of_a_killed_command(start, today):
    pytest.importorskip("msgspec")
    pytest.importorskip("prometheus_client")
    from koil._serve.keeper import Upkeep, keep

    observe_and_kill(start, today, "--id ref")
    assert Detector.load("model").health()["waiting"] == 0
    with keep(Path("model"), Upkeep()):
        pass
    assert Detector.load("model").health()["waiting"] == 200


def test_a_history_with_ids_stays_open_to_reports(run, table):
    recent = table[:2400].query("fraud == 0")["ref"].iloc[-1]
    assert label(run, f"ref\n{recent}\n") == {"rows": 1, "learned": 1}
    assert label(run, f"ref\n{recent}\n") == {"rows": 1, "repeated": 1}


def test_corrections_count_in_order_of_their_times(run):
    run(OBSERVE)
    newest_first = "ref,fraud,when\nP2400,0,2024-02-02\nP2400,1,2024-02-01\n"
    assert label(run, newest_first, "--id ref --label-time when")["corrected"] == 1
    assert label(run, "id,label\nP2400,0\n") == {"rows": 1, "repeated": 1}


def test_blanks_are_skipped_unless_they_are_said_to_be_blocks(run):
    run(OBSERVE)
    message = json.dumps({"id": "P2400", "label": None}) + "\n"
    assert label(run, message) == {"rows": 1, "blank": 1}
    assert label(run, message, "--block") == {"rows": 1, "blocked": 1}
    assert label(run, "id\nP2401\n", "--block") == {"rows": 1, "blocked": 1}
    assert Detector.load("model").health()["blocked"] == 2


def test_a_label_waits_for_its_event(run):
    assert label(run, "id\nP2400\n") == {"rows": 1, "unknown": 1}
    assert "if its event comes" in run("label model labels").err
    run(OBSERVE)
    assert label(run, "id\nP2400\n") == {"rows": 1, "repeated": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,outcome\nP1,1\nP2,0\n", "--label"),
        ("ref,amount\nP1,5\n", "--id"),
        ("id,label\nP1,1\nP2,maybe\n", "line 3"),
        ("id,label\nP1,1\n,1\n", "no ID"),
        ("id,at\nP1,2024-02-01\nP2,2024-02-01\nP3,soon\n", "line 4"),
    ],
)
def test_a_doubtful_file_of_labels_changes_nothing(run, text, cause):
    before = Path("model").read_bytes()
    assert cause in label(run, text, expect=1)
    assert Path("model").read_bytes() == before


def test_a_faulty_feed_can_be_withdrawn(run, today):
    run(OBSERVE)
    label(run, today[["ref"]].to_csv(index=False))
    since = today["time"].iloc[100]
    assert "200 labels" in run(f"withdraw model --since '{since}'").out
    assert Detector.load("model").health()["waiting"] == 200


def test_an_entity_is_erased_with_its_events(run, table):
    run(OBSERVE)
    customer = table["customer"].iloc[-1]
    n_events = (table["customer"] == customer).sum()
    assert f" {n_events} kept events" in run(f"forget model customer={customer}").out
    assert label(run, "id\nP2599\n") == {"rows": 1, "unknown": 1}
    assert "customer" in run("forget model client=C1", expect=1).err


def test_waiting_events_are_given_up_only_by_force(run):
    run(OBSERVE)
    before = Path("model").read_bytes()
    assert "200 events" in run(TRAIN, expect=1).err
    assert Path("model").read_bytes() == before
    run(f"{TRAIN} --force")
    assert Detector.load("model").health()["waiting"] == 0
    assert not list(Path().glob("model.partial*"))


def test_another_kind_of_file_is_not_overwritten(run):
    assert "--force" in run(f"{TRAIN} -o today.csv", expect=1).err
    assert len(pd.read_csv("today.csv")) == 200


def test_no_command_changes_a_model_that_is_in_use(run):
    with exclusive("model"):
        for command in [*AMENDMENTS, f"{TRAIN} --force"]:
            assert "in use" in run(command, expect=1).err


def test_no_command_goes_past_a_journal_that_is_not_replayed(run):
    Journal(Path("model"), [Entry("events", b"[]")] * 7, is_synced=False).close()
    for command in [*AMENDMENTS, TRAIN]:
        assert "7 requests" in run(command, expect=1).err
    run(f"{TRAIN} --force")
    assert not Path("model.journal").exists()


def test_a_history_alone_may_be_trained_over(run):
    run(f"{TRAIN} --delay 1d")
    run(TRAIN)
    assert Detector.load("model").n_samples_seen_ == 2400


@pytest.mark.parametrize("folder", ["model.ledger", "elsewhere"])
def test_a_checkpoint_goes_with_its_ledger(run, folder):
    store = "" if folder == "model.ledger" else f"--store {folder}"
    run(f"{TRAIN} {store} --checkpoint-every 0.0001")
    assert not list(Path().glob("model.partial*"))
    assert len(list(Path(folder).glob("*.sqlite"))) == 1


def test_ids_match_although_a_frame_made_floats_of_them(run, today):
    today.assign(ref=range(200)).to_csv("today.csv", index=False)
    run(OBSERVE)
    assert "unknown" not in label(run, "id,amount\n17.0,5\n120.0,7\n")
