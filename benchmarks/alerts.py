"""The false-positive rate that alerts reach on real streams, when asked for 1%."""

import argparse
import warnings
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from benchmarks import data, report
from benchmarks.data import Labels, Rows
from benchmarks.models import LEARNERS, make_learner
from koil import Detector
from koil.alerts import AlertThreshold

RATE = 0.01
MIN_ROWS = 40_000
DELAY = 5000
RECENT_ROWS = 20_000
BATCH = 250
FEEDS = "late", "frauds only", "alerts only"


def rate_reached(scores: NDArray[np.float64], y: Labels, delay: int = 0) -> str:
    rows = np.arange(len(y) - delay)
    labels = SimpleNamespace(rows=rows, n_scored=rows + delay + 1, y=y[rows] == 1)
    alerts = AlertThreshold(false_positive_rate=RATE).run(scores, labels)
    return f"{alerts[y != 1].mean():.2%}"


def detector_rate(X: Rows, y: Labels, feed: str) -> str:
    """The rate of a Detector, whose model too gets only this feed of late labels."""
    detector = Detector(false_positive_rate=RATE, random_state=0)
    alerts = np.zeros(len(y), dtype=bool)
    is_reported = {"late": np.ones_like(alerts), "frauds only": y == 1}.get(
        feed, alerts
    )
    for start in range(0, len(y), BATCH):
        rows = np.arange(start, min(start + BATCH, len(y)))
        verdicts = detector.observe(X[rows], id=rows.tolist())
        alerts[rows] = [verdict.alert for verdict in verdicts]
        due = rows[rows >= DELAY] - DELAY
        if len(due := due[is_reported[due]]):
            detector.label(due.tolist(), y[due] == 1)
    return f"{alerts[y != 1].mean():.2%}"


def measure(stream: str, learner: str) -> list[str]:
    """One row of the table. The paper's learners get standardised features."""
    split = data.shuffled(stream)
    X, y = data.load(stream)
    if learner != "bayes":
        split = split.standardised()
        X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)

    model = make_learner(learner)
    shuffled = model.test_then_train(split.X_train, split.y_train)
    recent = model.decision_function(split.X_train[-RECENT_ROWS:])
    standing = AlertThreshold(false_positive_rate=RATE)
    standing.update(recent, split.y_train[-RECENT_ROWS:] == 1)
    stopped = standing.update(model.decision_function(split.X_test[split.y_test != 1]))
    row = [stream, rate_reached(shuffled, split.y_train), f"{stopped.mean():.2%}"]
    if stream not in data.ORDERED_STREAMS:
        return row + [""] * (2 + len(FEEDS))
    scores = make_learner(learner).test_then_train(X, y)
    row += [rate_reached(scores, y), rate_reached(scores, y, DELAY)]
    return row + [detector_rate(X, y, feed) for feed in FEEDS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", default="bayes", choices=LEARNERS)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of drift
    streams = [name for name in data.STREAMS if len(data.load(name)[1]) > MIN_ROWS]
    text = report.table(
        ["stream", "shuffled", "stopped", "in order", "late"]
        + [f"Detector, {feed}" for feed in FEEDS],
        [measure(name, args.learner) for name in streams],
    )
    print(text)
    if args.write:
        report.write_section("alerts.md", "alerts", text)


if __name__ == "__main__":
    main()
