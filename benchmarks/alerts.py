"""The false-positive rate that alerts reach on real streams, when asked for 1%."""

import argparse
from typing import Any

import numpy as np

from benchmarks import data, report
from benchmarks.data import Labels, Rows
from benchmarks.models import LEARNERS, make_learner
from koil._cli.alerting import Alerting
from koil.alerts import AlertThreshold

RATE = 0.01
MIN_ROWS = 40_000
BATCH = 5000


def follow(model: Any, alerting: Alerting, X: Rows, y: Labels) -> None:
    for start in range(0, len(y), BATCH):
        rows, is_positive = X[start : start + BATCH], y[start : start + BATCH] == 1
        labels = is_positive.astype(np.int8)
        alerting.update(rows, labels, model.test_then_train(rows, labels, [0, 1]))


def start(learner: str) -> tuple[Any, Alerting]:
    return make_learner(learner), Alerting(AlertThreshold(false_positive_rate=RATE))


def percent_so_far(alerting: Alerting) -> str:
    return f"{alerting.false_alerts / alerting.threshold.n_counted:.2%}"


def measure(stream: str, learner: str) -> list[str]:
    """One row of the table. The paper's learners get standardised features."""
    split = data.shuffled(stream)
    X, y = data.load(stream)
    if learner != "bayes":
        split = split.standardised()
        X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)

    model, alerting = start(learner)
    follow(model, alerting, split.X_train, split.y_train)
    negatives = model.decision_function(split.X_test[split.y_test != 1])
    saved = alerting.threshold_for(model).update(negatives).mean()
    follow(model, alerting, split.X_test, split.y_test)
    row = [stream, learner, percent_so_far(alerting), f"{saved:.2%}", ""]

    if stream in data.ORDERED_STREAMS:
        model, alerting = start(learner)
        follow(model, alerting, X, y)
        row[-1] = percent_so_far(alerting)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", action="append", choices=LEARNERS)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    streams = [name for name in data.STREAMS if len(data.load(name)[1]) > MIN_ROWS]
    text = report.table(
        ["Stream", "Learner", "Learning, shuffled", "Saved", "Learning, in order"],
        [measure(name, key) for key in args.learner or LEARNERS for name in streams],
    )
    print(text)
    if args.write:
        report.write_section("alerts.md", "alerts", text)


if __name__ == "__main__":
    main()
