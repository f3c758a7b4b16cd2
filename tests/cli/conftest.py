import csv
import io
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import koil
from koil._cli import main
from koil.datasets import payment_stream


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        rows = list(csv.reader(self.out.splitlines()))
        return pd.DataFrame(rows[1:], columns=rows[0])

    @property
    def scores(self):
        return np.array([float(score) for score in self.table["score"]])


def payments(n_rows, seed=0):
    """Raw units, a text column and gaps; fraud is a band of amounts, mostly online."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(n_rows) < 0.1
    amount = np.where(fraud, rng.normal(5e4, 3e3, n_rows), rng.uniform(0, 1e5, n_rows))
    online = rng.random(n_rows) < np.where(fraud, 0.9, 0.3)
    return pd.DataFrame(
        {
            "amount": amount.round(2),
            "channel": np.where(online, "web", rng.choice(["shop", "phone"], n_rows)),
            "age": np.where(
                rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 80, n_rows)
            ),
            "fraud": np.where(fraud, "yes", "no"),
        }
    )


def log(n_rows, seed=0):
    """Payments in order of time, with IDs, customers and terminals."""
    records, y = next(payment_stream(batch_size=n_rows, random_state=seed))
    return pd.DataFrame(records).assign(ref=[f"P{i}" for i in range(n_rows)], fraud=y)


@pytest.fixture(autouse=True)
def in_folder_with_payments(tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    payments(3000).to_csv("payments.csv", index=False)


@pytest.fixture
def run(capsys):
    """Run a command line in this process."""

    def run(command, expect=0):
        try:
            code = main(shlex.split(command))
        except SystemExit as exit:
            code = exit.code
        outcome = Outcome(code, *capsys.readouterr())
        assert code == expect, outcome.err
        return outcome

    return run


@pytest.fixture
def pipe(monkeypatch):
    """Make a file's bytes the standard input of the next `run`."""

    def pipe(name):
        stdin = io.TextIOWrapper(io.BytesIO(Path(name).read_bytes()))
        monkeypatch.setattr(sys, "stdin", stdin)

    return pipe


@pytest.fixture
def start():
    """Start a command line in a process of its own, with pipes on all three ends."""
    if os.name != "posix":
        pytest.skip("These tests need POSIX signals and pipes")
    started = []

    def start(command):
        process = subprocess.Popen(
            [sys.executable, "-m", "koil", *command.split()],
            env=os.environ | {"PYTHONPATH": koil.get_include()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
