"""Ten million payments with IDs that never return: time, memory and AUC stay flat."""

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
HEADER = ("rows so far", "us a row", "resident MB", "evictions", "AUC")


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
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    detector = Detector(categories=["session"], random_state=0)
    per_tenth, rows = max(args.rows // BATCH // 10, 1), []
    for tenth in range(10):
        seconds, aucs = 0.0, []
        for index in range(tenth * per_tenth, (tenth + 1) * per_tenth):
            frame, y = batch(index)
            start = time.process_time()
            scores = detector.test_then_train(frame, y)
            seconds += time.process_time() - start
            aucs.append(roc_auc_score(y, scores))
        fullness = detector.health()["memory"]
        rows.append(
            [
                f"{(tenth + 1) * per_tenth * BATCH:,}",
                f"{1e6 * seconds / per_tenth / BATCH:.1f}",
                f"{psutil.Process().memory_info().rss / 1e6:.0f}",
                f"{fullness['evicted_beliefs'] + fullness['evicted_histories']:,}",
                f"{np.mean(aucs):.3f}",
            ]
        )
        print(*rows[-1], sep="\t", flush=True)
    if args.write:
        text = report.table(HEADER, [rows[0], rows[-1]])
        report.write_section("memory.md", "new-ids", f"{text}\n\n{report.machine()}")


if __name__ == "__main__":
    main()
