"""Signals, progress, and a second trainer on one model."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

from koil import Detector
from koil._cli.console import StopRequest
from koil._persistence.disk import exclusive
from tests.cli.conftest import wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_sent_twice_to_a_stalled_pipe_saves_the_rows_read(start, name):
    process, number = start("train - --label fraud -o model"), getattr(signal, name)
    # More than a pipe holds, so that the write returns once the command is reading.
    header, *rows = Path("payments.csv").read_text().splitlines()
    process.stdin.write("".join(f"{row}{' ' * 400}\n" for row in [header, *rows[:500]]))
    process.stdin.flush()
    process.send_signal(number)
    time.sleep(0.01)
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert Detector.load("model").n_samples_seen_ == 500


def test_a_signal_that_was_ignored_stays_so():
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with StopRequest() as stop:
            signal.raise_signal(signal.SIGINT)
        assert not stop.is_made()
    finally:
        signal.signal(signal.SIGINT, earlier)


def test_a_later_ctrl_c_does_not_wait(monkeypatch):
    monkeypatch.setattr("koil._cli.console._SECONDS_OF_ECHO", 0)
    with StopRequest() as stop:
        signal.raise_signal(signal.SIGINT)
        wait_until(stop.is_made)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_second_trainer_is_refused(run):
    run("train payments.csv --label fraud -o model")
    with exclusive("model"):
        assert "model" in run("train payments.csv -o model --resume", expect=1).err
    assert Detector.load("model").n_samples_seen_ == 3000


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    command = "evaluate payments.csv --label fraud"
    assert run(command).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Evaluating" in run(command).err
