"""Running the code on a page of Markdown."""

import contextlib
import io
import re
import shlex
import sys
from pathlib import Path

import joblib

from koil import tuning
from koil._cli import main

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_page(page, monkeypatch):
    """Run Python blocks as one module, and each `$ ` line that calls koil."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    # Searches are spared most of their grid, and the start of worker processes.
    monkeypatch.setattr(tuning, "_PAPER_RANGE", (1.0, 8.0))
    module = type(sys)(f"page_{page.stem}")  # so that its classes can be pickled
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with joblib.parallel_config("sequential"):
        for language, block in BLOCK.findall(page.read_text("utf-8")):
            if language == "python":
                exec(compile(block, page.name, "exec"), vars(module))
                continue
            for line in block.replace("\\\n", "").splitlines():
                assert not re.match(r"\$ .*\| *koil ", line), f"Cannot run: {line}"
                if line.startswith("$ koil "):
                    run_here(line.removeprefix("$ koil "))


def run_here(line):
    """In this process, to spare the imports."""
    command, _, target = line.partition(" > ")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(shlex.split(command)) == 0, line
    if target:
        Path(target).write_text(printed.getvalue())
