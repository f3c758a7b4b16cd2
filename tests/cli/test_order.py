"""Files whose rows are not in order of time."""

import pytest
from numpy.testing import assert_array_equal

from koil import Detector
from tests.cli.conftest import log, payments

OPTIONS = "--label fraud --id ref --delay 1d --budget 10 --json"
ORDERS = {
    "backwards": lambda table: table[::-1],
    "by terminal": lambda table: table.sort_values("terminal", kind="stable"),
    "by class": lambda table: table.sort_values("fraud", kind="stable"),
}


@pytest.fixture(scope="module")
def table():
    return log(5000).drop_duplicates("time")


@pytest.fixture
def long_files(monkeypatch):
    """Make a few thousand rows more than is judged at first."""
    monkeypatch.setattr("koil._runs.history._HEAD_ROWS", 500)
    monkeypatch.setattr("koil._events.order._ROWS_IN_OUTLINE", 1024)


def write_parts(table, folder):
    folder.mkdir()
    for start in range(0, len(table), 500):
        table[start : start + 500].to_parquet(folder / f"{start}.parquet", index=False)


@pytest.mark.parametrize("order", ORDERS)
def test_a_file_is_learned_in_order_of_time(run, table, order, long_files, tmp_path):
    table.to_csv("ordered.csv", index=False)
    write_parts(ORDERS[order](table), tmp_path / "parts")
    expected = run(f"train ordered.csv -o expected {OPTIONS}").json
    results = run(f"train parts -o model {OPTIONS}").json
    assert (results["sorted_by"], expected["sorted_by"]) == ("time", None)
    assert results["auc"] == expected["auc"]
    scores = [Detector.load(m).score_file("parts") for m in ("model", "expected")]
    assert_array_equal(*scores)


@pytest.mark.parametrize("order", ORDERS)
def test_a_pipe_cannot_be_sorted(run, pipe, table, order, tmp_path):
    ORDERS[order](table).to_csv("rows.csv", index=False)
    pipe("rows.csv")
    assert "Sort them by 'time'" in run(f"train - -o model {OPTIONS}", expect=1).err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("n_groups", [2, 1500])
def test_an_unstable_sort_is_no_shuffle(
    run, pipe, table, n_groups, long_files, tmp_path
):
    table = table.assign(branch=[f"b{i % n_groups}" for i in range(len(table))])
    table.to_csv("ordered.csv", index=False)
    grouped = table.sample(frac=1, random_state=0).sort_values("branch")
    write_parts(grouped, tmp_path / "parts")
    results = run(f"evaluate parts {OPTIONS}").json
    assert results["sorted_by"] == "time"
    assert results["auc"] == run(f"evaluate ordered.csv {OPTIONS}").json["auc"]
    grouped.to_csv("rows.csv", index=False)
    pipe("rows.csv")
    assert "sorted by 'branch'" in run("evaluate - --label fraud", expect=1).err


def test_too_large_a_file_is_refused(run, table, long_files, monkeypatch, tmp_path):
    monkeypatch.setattr("koil._runs.history._MOST_CELLS", 10_000)
    write_parts(table[::-1], tmp_path / "parts")
    assert "too many to sort" in run(f"evaluate parts {OPTIONS}", expect=1).err
    assert run(f"evaluate parts {OPTIONS} --keep-order").json["rows"] == len(table)


def test_a_shuffled_file_is_taken_as_it_comes(run, pipe, table, long_files):
    table.sample(frac=1, random_state=0).to_csv("rows.csv", index=False)
    results = run("evaluate rows.csv --label fraud --id ref --json").json
    pipe("rows.csv")
    assert results["sorted_by"] is None
    assert results["auc"] == run("evaluate - --label fraud --id ref --json").json["auc"]


def test_a_file_sorted_by_class_with_no_time_needs_a_shuffle(run, long_files, tmp_path):
    write_parts(payments(3000).sort_values("fraud"), tmp_path / "parts")
    error = run("evaluate parts --label fraud", expect=1).err
    assert "sorted by class" in error
    assert "--shuffle" in error
    shuffled = run("evaluate parts --label fraud --shuffle --json")
    assert shuffled.err == ""
    assert shuffled.json["auc"] > 0.9 > 0.6 > shuffled.json["control_auc"]
