"""One Dask worker against two on a Parquet folder, and one scoring thread against two.

Times are wall-clock, so run it on a machine that is otherwise idle.
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import koil.dask
from benchmarks import report
from benchmarks.data import CLASSES, generated
from benchmarks.models import LEARNERS, make_learner
from benchmarks.timing import in_turns, median_ratio

N_FEATURES = 16
ROWS_PER_FILE = 250_000
ROWS_TO_SCORE = 400_000


def write_parquet(folder: Path, n_rows: int) -> None:
    """Each file is its own noisy draw from one pool of rows."""
    rng = np.random.default_rng(0)
    X, y, *_ = generated(4 * ROWS_PER_FILE, N_FEATURES, positive_rate=0.01)
    for start in range(0, n_rows, ROWS_PER_FILE):
        rows = rng.integers(len(y), size=min(ROWS_PER_FILE, n_rows - start))
        noisy = X[rows] + 0.05 * rng.standard_normal((len(rows), N_FEATURES))
        frame = pd.DataFrame(noisy.astype(np.float32)).add_prefix("x")
        frame.assign(label=y[rows]).to_parquet(folder / f"{start:012}.parquet")


@contextmanager
def local_client(n_workers: int) -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def watching_memory(client: Client) -> Iterator[list[list[int]]]:
    """Gathers the resident bytes of each worker, ten times a second."""
    workers = [psutil.Process(p) for p in client.run(os.getpid).values()]
    samples: list[list[int]] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            samples.append([worker.memory_info().rss for worker in workers])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def fit(client: Client, learner: str, files: list[Path]) -> None:
    frame = dd.read_parquet(files)
    X, y = frame.drop(columns="label"), frame["label"]
    with dask.config.set(scheduler=client):
        koil.dask.fit(make_learner(learner), X, y, classes=CLASSES)


def peak_memory(client: Client, learner: str, files: list[Path]) -> str:
    with watching_memory(client) as samples:
        fit(client, learner, files)
    return " and ".join(f"{peak / 2**20:.0f}" for peak in np.max(samples, axis=0))


def race_workers(learner: str, n_rows: int, rounds: int, folder: Path) -> str:
    write_parquet(folder, n_rows)
    files = sorted(folder.iterdir())
    few = files[: max(len(files) // 10, 2)]
    with local_client(1) as one, local_client(2) as two:
        clients = one, two
        # These runs also start the workers up, before any is timed.
        small = [peak_memory(client, learner, few) for client in clients]
        large = [peak_memory(client, learner, files) for client in clients]
        jobs = [partial(fit, client, learner, files) for client in clients]
        times = in_turns(*jobs, rounds=rounds, clock=time.perf_counter)
    speedups = "1", f"{median_ratio(*times):.2f}"
    header = ["workers", f"seconds for {n_rows:,} rows", "speed-up"]
    header += [f"peak MiB a worker, {n} files" for n in (len(few), len(files))]
    seconds = [f"{s:.1f}" for s in np.median(times, axis=1)]
    return report.table(
        header, zip((1, 2), seconds, speedups, small, large, strict=True)
    )


def race_threads(n_rows: int, rounds: int) -> str:
    X, y, X_test, _ = generated(n_rows, N_FEATURES)
    rows = []
    for learner, cls in LEARNERS.items():
        models = [
            make_learner(learner, n_jobs=n).fit(X[:20_000], y[:20_000]) for n in (1, 2)
        ]
        jobs = [partial(model.decision_function, X_test) for model in models]
        times = in_turns(*jobs, rounds=rounds, clock=time.perf_counter)
        costs = [f"{1e6 * s / n_rows:.2f}" for s in np.median(times, axis=1)]
        rows.append([f"`{cls.__name__}`", *costs, f"{median_ratio(*times):.2f}"])
    return report.table(
        ["scoring", "µs a row, 1 thread", "2 threads", "speed-up"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--learner", choices=LEARNERS, default="bayes")
    parser.add_argument("--folder", help="where to put the files, 100 bytes a row")
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        workers = race_workers(args.learner, args.rows, args.rounds, Path(folder))
    threads = race_threads(min(args.rows, ROWS_TO_SCORE), 3 * args.rounds)
    text = f"{workers}\n\n{threads}\n\n{report.machine('dask')}"
    print(text)
    if args.write:
        report.write_section("scaling.md", "scaling", text)


if __name__ == "__main__":
    main()
