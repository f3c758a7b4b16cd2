"""`koil compare`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import koil
from koil._cli.plugins import REGISTRIES

QUICK = "--runs 2 --rows 600 --budget 8 --jobs 1"
SOURCE = """
from koil.policies import Policy

class Nth(Policy):
    def __init__(self, n=0):
        self.n = n

    def evict(self, view):
        return min(self.n, view.size)
"""


@pytest.fixture(autouse=True)
def plugin(in_folder_with_payments, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("koil.evaluation._workbench.runs._N_SNAPSHOTS", 3)
    Path("nth.py").write_text(SOURCE)


def test_the_table_on_the_bundled_streams(run):
    out = run(f"compare --policy rs --policy rs --policy fifo {QUICK} --rows 3000").out
    for word in ("baseline", "identical", "95% interval", "rows/s", "noisy-labels"):
        assert word in out


@pytest.mark.parametrize("order", ["--shuffle", "--no-shuffle"])
def test_raw_files_and_a_policy_from_a_file(run, order):
    Path("copy.csv").write_text(Path("payments.csv").read_text())
    fifo, zeroth, third = run(
        f"compare payments.csv copy.csv --label fraud {order} {QUICK} --json "
        "--policy fifo++ --policy nth.py:Nth --set policy__n=0 --set policy__n=3"
    ).json
    assert (fifo["name"], third["name"]) == ("fifo++", "nth.py:Nth policy__n=3")
    assert fifo["auc"] == zeroth["auc"] != third["auc"]
    assert third["difference"] == pytest.approx(third["auc"] - fifo["auc"])
    assert list(third["streams"]) == ["payments.csv", "copy.csv"]


def test_the_table_says_that_a_file_was_shuffled(run):
    command = f"compare payments.csv --label fraud {QUICK}"
    assert "--no-shuffle keeps their order" in run(command).out
    assert "shuffled" not in run(f"{command} --no-shuffle").out


def test_a_model_needs_its_plugin_and_says_so(run):
    with REGISTRIES["policy"].unchanged():
        policy = "--policy nth.py:Nth --set policy__n=2"
        run(f"train payments.csv --label fraud --budget 8 {policy} -o model.koil")
    with REGISTRIES["policy"].unchanged():
        refused = run("score model.koil payments.csv", expect=1)
        assert "Pass --plugin nth.py:Nth" in refused.err
        assert (
            len(run("score model.koil payments.csv --plugin nth.py:Nth").scores) == 3000
        )
        assert "Nth(n=2)" in run("inspect model.koil --plugin nth.py").out


def test_kernels_and_budgets(run):
    results = run(
        "compare payments.csv --label fraud --kernel gaussian --kernel linear "
        "--budget 4 --budget 50 --runs 2 --jobs 1 --json"
    ).json
    assert [(r["name"], r["n_vectors"]) for r in results[:2]] == [
        ("gaussian budget=4", 8),
        ("gaussian budget=50", 100),
    ]
    assert results[1]["auc"] > max(0.85, results[3]["auc"])


def test_plots(run):
    pytest.importorskip("matplotlib")
    run(f"compare steady --policy rs {QUICK} --plot auc.svg --plot-buffers kept.png")
    assert "Budget" in Path("auc.svg").read_text("utf-8")
    assert Path("kept.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --label y", "absent.csv"),
        ("payments.csv", "--label"),
        ("--label y", "no file to read with --label"),
        ("--policy rs --set policy__n=1", "No candidate has the parameter"),
        ("--set budget=3", "Use --budget"),
        ("--policy nth.py:Mth", "It defines Nth"),
        ("--plot nowhere/a.png", "folder"),
        ("--plot a.txt", "must end as an image"),
    ],
)
def test_errors(run, arguments, message):
    assert message in run(f"compare {arguments}", expect=1).err


def test_workers_need_no_extra_and_give_the_same_figures(run):
    command = f"compare steady --policy rs++ --policy nth.py:Nth {QUICK} --json"
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['matplotlib', 'pandas', 'pyarrow']))\n"
        "from koil._cli import main\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *command.split(), "--jobs", "2"],
        env=os.environ | {"PYTHONPATH": koil.get_include()},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    for candidate in run(command).json:
        assert f'"auc": {candidate["auc"]!r}' in result.stdout
