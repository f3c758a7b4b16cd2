"""Run fifty million rows at 1:10,000 through each learner."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil
from sklearn.metrics import roc_auc_score

from benchmarks import report
from benchmarks.data import CLASSES, Rows
from benchmarks.models import LEARNERS, learner_title, make_learner
from koil.datasets import synthetic_stream

RATIO = 10_000
BATCH = 50_000
# The AUC is of every positive and one row in this many, which keeps memory flat.
THINNING = 1000
HEADER = (
    "",
    "AUC along the way",
    "AUC at the end",
    "µs a row, first tenth",
    "last tenth",
)


class Record(NamedTuple):
    n_not_finite: int
    running_auc: float
    final_auc: float
    microseconds: tuple[float, float]  # in the first and the last tenth
    megabytes: tuple[float, float]

    def cells(self) -> list[str]:
        return [
            *(f"{auc:.3f}" for auc in (self.running_auc, self.final_auc)),
            *(f"{each:.2f}" for each in self.microseconds),
        ]


def endure(learner: str, n_rows: int) -> Record:
    model, process = make_learner(learner), psutil.Process()
    X_test, y_test = next(synthetic_stream(ratio=1, batch_size=20_000, random_state=1))
    stream = synthetic_stream(ratio=RATIO, batch_size=BATCH, random_state=0)

    def scaled(X: Rows) -> Rows:
        # The stream's own mean and deviation; the Bayesian learner finds them itself.
        return X if learner == "bayes" else (X - 0.5) / 0.256

    n_not_finite, sample, microseconds, megabytes = 0, [], [], []
    for X, y in islice(stream, n_rows // BATCH):
        X = scaled(X)
        start = time.process_time()
        scores = model.test_then_train(X, y, CLASSES)
        microseconds.append(1e6 * (time.process_time() - start) / BATCH)
        megabytes.append(process.memory_info().rss / 1e6)
        n_not_finite += int(np.sum(~np.isfinite(scores)))
        kept = (y == 1) | (np.arange(BATCH) % THINNING == 0)
        sample.append([y[kept], np.nan_to_num(scores[kept])])

    tenth = len(sample) // 10
    return Record(
        n_not_finite,
        roc_auc_score(*np.hstack(sample)),
        roc_auc_score(y_test, model.decision_function(scaled(X_test))),
        (median(microseconds[:tenth]), median(microseconds[-tenth:])),
        (max(megabytes[:tenth]), max(megabytes[-tenth:])),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=LEARNERS)
    parser.add_argument("--millions", type=int, help="of rows; 50 by default")
    parser.add_argument("--jobs", type=int, default=2, help="learners run at once")
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if args.write and (args.only or args.millions):
        parser.error("--write needs a full run")

    learners = args.only or list(LEARNERS)
    run = partial(endure, n_rows=(args.millions or 50) * 10**6)
    # A new process for each learner, so that each has its own memory. The slowest,
    # which is the last, starts first.
    with ProcessPoolExecutor(args.jobs, max_tasks_per_child=1) as pool:
        futures = {key: pool.submit(run, key) for key in reversed(learners)}
        records = {key: futures[key].result() for key in learners}

    rows = ([learner_title(key), *record.cells()] for key, record in records.items())
    text = f"{report.table(HEADER, rows)}\n\n{report.machine()}"
    print(text)
    if args.write:
        report.write_section("performance.md", "endurance", text)
    for key, record in records.items():
        if record.n_not_finite or record.megabytes[1] > 1.05 * record.megabytes[0]:
            raise SystemExit(f"{key}: a score was not finite, or its memory grew.")


if __name__ == "__main__":
    main()
