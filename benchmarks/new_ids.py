"""Millions of IDs: a small memory stays flat, and a large one holds them all."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import psutil
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from benchmarks import report
from koil import Detector

BATCH = 50_000
N_TERMINALS = 5000
HEADER = ("memory", "entities", "us a row", "MB added", "evicted", "AUC")


def batch(index: int) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    """Each session is new. One terminal in fifty is bad."""
    rng = np.random.default_rng(index)
    terminals = rng.integers(N_TERMINALS, size=BATCH)
    sessions = index * BATCH + rng.permutation(BATCH)
    frame = pd.DataFrame(
        {
            "session": pd.Series(sessions).astype(str).radd("s"),
            "terminal": pd.Series(terminals).astype(str).radd("t"),
            "amount": rng.lognormal(3, 1, BATCH),
        }
    )
    return frame, rng.random(BATCH) < np.where(terminals % 50 == 0, 0.5, 0.002)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    detectors = {
        "default": Detector(categories=["session"], random_state=0),
        "1 GB": Detector(categories=["session"], memory_size=10**9, random_state=0),
    }
    seconds, added, aucs = np.zeros((3, len(detectors)))
    process, n_batches = psutil.Process(), max(args.rows // BATCH, 1)
    for index in range(n_batches):
        frame, y = batch(index)
        for i, detector in enumerate(detectors.values()):
            start, resident = time.process_time(), process.memory_info().rss
            scores = detector.test_then_train(frame, y)
            seconds[i] += time.process_time() - start
            added[i] += process.memory_info().rss - resident
            aucs[i] += roc_auc_score(y, scores) / n_batches
    rows = [
        [
            name,
            f"{n_batches * BATCH:,}",
            f"{1e6 * seconds[i] / n_batches / BATCH:.1f}",
            f"{added[i] / 1e6:.0f}",
            f"{detector.health()['memory']['evicted_histories']:,}",
            f"{aucs[i]:.3f}",
        ]
        for i, (name, detector) in enumerate(detectors.items())
    ]
    text = f"{report.table(HEADER, rows)}\n\n{report.machine()}"
    print(text)
    if args.write:
        report.write_section("memory.md", "new-ids", text)


if __name__ == "__main__":
    main()
