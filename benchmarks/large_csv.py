"""`koil train` on a large CSV file: is its memory flat, and its time near the floor?

The floor is pyarrow's parsing of the whole file on one thread, plus `fit` on the
array. Each measurement is a process of its own, and times leave out Python's start-up.
Needs a POSIX system.
"""

import argparse
import contextlib
import io
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks import data, report
from benchmarks.models import make_learner
from koil._cli import main as koil_main

N_FEATURES = 20
ROWS_AT_ONCE = 100_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def write_csv(path: Path, n_rows: int) -> None:
    X, y, _, _ = data.generated(min(n_rows, 5 * ROWS_AT_ONCE), N_FEATURES)
    names = [f"x{i}" for i in range(N_FEATURES)] + ["label"]
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, n_rows, ROWS_AT_ONCE):
            # Fresh noise on a pool of rows keeps them distinct in little memory.
            rows = rng.integers(len(y), size=min(ROWS_AT_ONCE, n_rows - start))
            values = X[rows] + 0.05 * rng.standard_normal((len(rows), N_FEATURES))
            table = pa.table([*values.round(4).T, y[rows]], names=names)
            csv.write_csv(table, file, csv.WriteOptions(include_header=start == 0))


def train(path: Path) -> None:
    command = ["train", str(path), "--label", "label", "--false-positive-rate", "1%"]
    with contextlib.redirect_stdout(io.StringIO()):
        if koil_main([*command, "-o", str(path.with_suffix(".koil"))]) != 0:
            raise RuntimeError("koil train failed.")


def parse_and_fit(path: Path) -> None:
    table = csv.read_csv(path, csv.ReadOptions(use_threads=False))
    X = np.asarray(
        table.drop_columns("label").combine_chunks().to_batches()[0].to_tensor()
    )
    make_learner("bayes").fit(X, table["label"].to_numpy())


def _cost_of(job: Callable[..., None], *arguments: object) -> Cost:
    started, cpu_started = time.perf_counter(), time.process_time()
    job(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(
        time.perf_counter() - started,
        time.process_time() - cpu_started,
        peak / (2**20 if sys.platform == "darwin" else 2**10),
    )


def in_new_process(job: Callable[..., None], *arguments: object) -> Cost:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_cost_of, job, *arguments).result()


def measure(folder: Path, n_rows: int, rounds: int) -> str:
    small, large = folder / "small.csv", folder / "large.csv"
    # A child's peak counts its parent's, so the files are not written here.
    in_new_process(write_csv, small, n_rows // 10)
    in_new_process(write_csv, large, n_rows)
    jobs = {
        f"`koil train`, {n_rows // 10:,} rows": (train, small),
        f"`koil train`, {n_rows:,} rows": (train, large),
        f"parse, then `fit`, {n_rows:,} rows": (parse_and_fit, large),
    }
    runs = [[in_new_process(*job) for job in jobs.values()] for _ in range(rounds)]
    tenth, whole, floor = costs = [Cost(*cost) for cost in np.median(runs, axis=0)]
    rows = [
        [name, f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", f"{cost.peak_mb:.0f}"]
        for name, cost in zip(jobs, costs, strict=True)
    ]
    wall, cpu, _ = np.divide(whole, floor)
    return (
        f"{report.table(['Job', 'Seconds', 'CPU seconds', 'Peak MB'], rows)}\n\n"
        f"Ten times the rows take {whole.peak_mb / tenth.peak_mb:.2f} times the "
        f"memory. `koil train` takes {wall:.2f} times as long as "
        f"parsing and fitting ({cpu:.2f} in CPU time). "
        f"The file has {N_FEATURES} numeric columns in "
        f"{large.stat().st_size / 1e6:.0f} MB. {report.machine('pyarrow')}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text = measure(Path(folder), args.rows, args.rounds)
    print(text)
    if args.write:
        report.write_section("command-line.md", "large_csv", text)


if __name__ == "__main__":
    main()
