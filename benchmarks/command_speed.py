"""Whole processes: `koil train` against Vowpal Wabbit, and `koil --version`.

koil reads each table as CSV. Vowpal Wabbit's linear model reads it in its own format,
already cut into tokens, and that conversion is not timed.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks import report
from benchmarks.event_tables import load_table
from benchmarks.peers.raw import vowpal_features
from benchmarks.timing import in_turns, median_ratio

TABLES = ("census_kdd", "flights_delay", "handbook_transactions")
KOIL = "-m", "koil"
VOWPAL_WABBIT = "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"


def python(*arguments: object) -> None:
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def train(file: Path, *options: object) -> None:
    with TemporaryDirectory() as folder:  # so that there is no old model to replace
        python(*KOIL, "train", file, "--label", "label", "-o", f"{folder}/m", *options)


def write_files(name: str, folder: Path) -> tuple[Path, Path]:
    table, ours, theirs = load_table(name), folder / "rows.csv", folder / "rows.vw"
    frame = table.frame.assign(label=table.y)
    times = frame.select_dtypes("datetime").astype("datetime64[s]")
    rows = pa.Table.from_pandas(frame.assign(**times), preserve_index=False)
    csv.write_csv(rows, ours)
    lines = np.where(table.y, "1 ", "-1 ") + vowpal_features(table.frame)
    theirs.write_text("\n".join(lines) + "\n", "utf-8")
    os.sync()  # or the first save of a model waits for these
    return ours, theirs


def time_training(rounds: int) -> str:
    rows, speeds = [], []
    for name in TABLES:
        with TemporaryDirectory() as folder:
            ours, theirs = write_files(name, Path(folder))
            *koil, peer = in_turns(
                *(partial(train, ours, "--threads", n) for n in (1, 2, 3)),
                partial(python, *VOWPAL_WABBIT, "-d", theirs, "-f", f"{folder}/vw"),
                rounds=rounds,
                clock=time.perf_counter,
            )
        speeds.append([median_ratio(peer, times) for times in koil])
        cells = [
            f"{np.median(times):.1f} s, {speed:.2f}x"
            for times, speed in zip(koil, speeds[-1], strict=True)
        ]
        rows.append([name, *cells, f"{np.median(peer):.1f} s"])
    means = np.exp(np.log(speeds).mean(axis=0))
    rows.append(["geometric mean", *(f"{mean:.2f}x" for mean in means), ""])
    return report.table(["Table", "One thread", "Two", "Three", "Vowpal Wabbit"], rows)


def time_version() -> str:
    ours, floor = in_turns(
        partial(python, *KOIL, "--version"),
        partial(python, "-c", "import numpy, pyarrow"),
        rounds=9,
        clock=time.perf_counter,
    )
    return (
        f"`koil --version` takes {median_ratio(ours, floor):.2f} of the time of "
        "importing NumPy and pyarrow."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    version = time_version()
    machine = report.machine("pyarrow", "vowpalwabbit")
    text = f"{time_training(args.rounds)}\n\n{version} {machine}"
    print(text)
    if args.write:
        report.write_section("command-line.md", "command_speed", text)


if __name__ == "__main__":
    main()
