"""Archive models made by `koil train`, with what `koil score` answered.

Run as `python -m tests.released.make_trained` when the file format is new. It adds the
models of the koil that it imports, and never replaces a file.
"""

import contextlib
import csv
import gzip
import io
import json
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from koil._cli import main
from koil._persistence.container import FORMAT
from koil._runs.train import Training

TRAINED = Path(__file__).parent / "trained"
N_FIRST, N_NEXT = 2600, 200

TABLE = "--label outcome --positive fraud"
# By name: the kind of input, and the options of `koil train`.
MODELS = {
    "csv-bayesian": ("csv", f"{TABLE} --id ref --false-positive-rate 5%"),
    "csv-koil": ("csv", f"{TABLE} --ignore ref --learner koil --alert-rate 10%"),
    "csv-mkl": ("csv", f"{TABLE} --ignore ref --learner mkl"),
    "csv-checkpoint": ("csv", f"{TABLE} --ignore ref --false-positive-rate 5%"),
    "libsvm-bayesian": ("libsvm", "--alert-rate 10%"),
    "libsvm-koil": ("libsvm", "--learner koil --false-positive-rate 5%"),
    "libsvm-mkl": ("libsvm", "--learner mkl"),
}


def input_path(part, kind):
    return TRAINED / f"{part}.{kind}.gz"


def payment_lines(rows, rng):
    """Text, dates and gaps; kiosks come after the sample, and drones after training."""
    yield "ref,when,amount,age,channel,country,member,outcome"
    for row in rows:
        fraud = rng.random() < 0.12
        channels = ["web", "Shop", "shop ", "phone", ""]
        channels += ["kiosk"] * (row > 2050) + ["drone"] * (row > N_FIRST)
        day = np.datetime64("2024-01-01") + rng.integers(300)
        hour = rng.integers(6) if fraud and rng.random() < 0.6 else rng.integers(24)
        cells = [
            f"P{row}",
            f"{day} {hour:02}:{rng.integers(60):02}:00",
            f"{rng.normal(260, 70) if fraud else rng.gamma(2, 50):.2f}",
            rng.choice(["", "n/a"]) if rng.random() < 0.1 else rng.integers(18, 80),
            "web" if fraud and rng.random() < 0.6 else rng.choice(channels),
            rng.choice(["FR", "DE", "NZ"]),
            rng.choice(["yes", "no"]),
            "fraud" if fraud else "ok",
        ]
        yield ",".join(map(str, cells))


def sparse_lines(rows, rng):
    for _ in rows:
        positive = rng.random() < 0.12
        cells = dict.fromkeys(rng.choice(np.arange(3, 81), 3, replace=False), 1.0)
        cells |= {column: rng.normal(2.0 * positive) for column in (1, 2)}
        pairs = [f"{column}:{cells[column]:.2g}" for column in sorted(cells)]
        yield " ".join(["+1" if positive else "-1", *pairs])


def write_inputs():
    parts = {"first": range(N_FIRST), "next": range(N_FIRST, N_FIRST + N_NEXT)}
    for kind, lines in {"csv": payment_lines, "libsvm": sparse_lines}.items():
        rng = np.random.default_rng(0)
        for part, rows in parts.items():
            text = "".join(f"{line}\n" for line in lines(rows, rng))
            if not input_path(part, kind).exists():
                input_path(part, kind).write_bytes(
                    gzip.compress(text.encode(), mtime=0)
                )


def run(*arguments, expect=0):
    """Run a command in this process, and return what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([str(argument) for argument in arguments]) == expect
    return printed.getvalue()


def score(model, kind, *, probability=False):
    """The columns that `koil score` writes for the next file."""
    options = ["--probability"] if probability else []
    printed = run("score", model, input_path("next", kind), *options)
    names, *rows = csv.reader(printed.splitlines())
    return {name: [float(row[i]) for row in rows] for i, name in enumerate(names)}


def stopping_early():
    """Makes SIGTERM come once the sample is read, and before the end of the file."""
    read = Training._new_chunks

    def read_some(training):
        yield next(read(training))[:2300]  # a file this small is one chunk
        signal.raise_signal(signal.SIGTERM)

    return mock.patch.object(Training, "_new_chunks", read_some)


def copy_model(path, folder):
    """With its ledger, which even a reader would write beside."""
    if (ledger := Path(f"{path}.ledger")).exists():
        shutil.copytree(ledger, folder / ledger.name)
    return Path(shutil.copy(path, folder))


def write_model(name, path):
    kind, options = MODELS[name]
    # A model keeps its file's path as it was typed, so this runs in the folder.
    command = "train", input_path("first", kind).name, "-o", path, "--budget", 12
    if name.endswith("checkpoint"):
        with stopping_early():
            run(*command, *options.split(), expect=128 + signal.SIGTERM)
    else:
        run(*command, *options.split())
    answers = score(path, kind, probability="--learner" not in options)

    with tempfile.TemporaryDirectory() as folder:
        resumed = copy_model(path, Path(folder))
        run("train", input_path("first", kind), "--resume", "-o", resumed)
        expected = {"columns": answers, "resumed": score(resumed, kind)["score"]}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    TRAINED.mkdir(exist_ok=True)
    write_inputs()
    for name in MODELS:
        if not (path := TRAINED / f"format-{FORMAT}-{name}.koil").exists():
            with contextlib.chdir(TRAINED):
                write_model(name, path)
