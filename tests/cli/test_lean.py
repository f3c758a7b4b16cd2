"""A command imports and runs only what it needs."""

import json
import os
import subprocess
import sys

import pytest

import koil
from tests.cli.conftest import log

WATCH = """
import contextlib, json, sys, threading

files = set()

def watch(frame, event, argument):
    code = frame.f_code
    is_function = code.co_flags & 1  # and no body of a module or a class
    if event == "call" and is_function and not is_importing(frame, code.co_filename):
        files.add(code.co_filename)

def is_importing(frame, filename):
    if filename in files or not filename.startswith(PACKAGE):
        return True
    while frame and "importlib" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None

import koil
from koil._cli import main

PACKAGE = koil.__path__[0]
if "train" in sys.argv:
    threading.setprofile(watch)
    sys.setprofile(watch)
with contextlib.redirect_stdout(None if "--version" in sys.argv else sys.stderr):
    with contextlib.suppress(SystemExit):
        assert main(sys.argv[1:]) == 0
sys.setprofile(None)
print(json.dumps([sorted(files), [name.partition(".")[0] for name in sys.modules]]))
"""


def watch(command):
    """Return the files of koil whose functions ran, and the packages imported."""
    process = subprocess.run(
        [sys.executable, "-c", WATCH, *command.split()],
        env=os.environ | {"PYTHONPATH": koil.get_include()},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    files, packages = json.loads(process.stdout)
    return files, set(packages)


def test_the_version_needs_no_numpy_in_a_new_process():
    assert "numpy" not in watch("--version")[1]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_train_and_score_are_lean_in_a_new_process(format):
    getattr(log(3000), f"to_{format}")("rows", index=False)
    files, packages = watch("train rows --label fraud --id ref -o model")
    packages |= watch("score model rows --id ref --probability")[1]
    assert not packages & {"sklearn", "pandas", "scipy", "narwhals"}
    assert format != "parquet" or 20 < len(files) <= 55, files


def test_every_public_name_can_be_imported():
    assert all(getattr(koil, name) for name in koil.__all__)
    assert set(koil.__all__) <= set(dir(koil))
    assert not hasattr(koil, "absent")
