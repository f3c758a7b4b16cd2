"""`koil demo`: raw payments with late labels, then every learner and policy."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from koil import BayesianKOILClassifier, Detector, KOILClassifier, MKLClassifier
from koil._cli.backtest import check_report
from koil._core.simd import current_path
from koil._core.state import State
from koil._estimators import Estimator
from koil._metrics import Floats, rank
from koil.datasets import make_synthetic, payment_stream
from koil.evaluation import backtest
from koil.kernels import Gaussian

Labels = NDArray[np.integer | np.bool_]

POLICIES = ["rs", "rs++", "fifo", "fifo++", "least-loss", "in-use"]

DESCRIPTION = """\
Backtest simulated payments whose frauds are reported late, against a rule on amounts,
and explain an alert. Then learn two small sets with each learner and policy."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", type=Path, metavar="HTML", help="write the backtest's report"
    )


def run(args: argparse.Namespace) -> int:
    if args.report:
        check_report(args.report, [])
    show_payments(args.report)
    show_learners()
    if args.report:
        print(f"\nThe report is in {args.report}.")
    return 0


def show_payments(report: Path | None) -> None:
    stream = payment_stream(batch_size=90_000, random_state=0)
    records, y = next(stream)
    times = np.array([record["time"] for record in records], "M8[s]")
    hours = np.random.default_rng(0).lognormal(np.log(72), 0.9, len(y))
    reported = times + (3600 * hours).astype("m8[s]")
    # As in an export on the last day, the slower reports of late frauds are not in yet.
    is_reported = (y == 1) & (reported <= times[-1])
    for record in records:
        is_online = record["channel"] == "online"
        record["old rule"] = cast(float, record["amount"]) * (2 if is_online else 1)

    detector = Detector(alert_rate=0.02, random_state=0)
    result = backtest(
        detector,
        records,
        label_time=np.where(is_reported, reported, np.datetime64("NaT", "s")),
        amount="amount",
        against="old rule",
        review="20/day",
    )
    kinds = ", ".join(f"{name} ({kind})" for name, kind in detector.columns_.items())
    print(f"Raw payments, with only the frauds reported, and late\n  columns: {kinds}")
    print(f"\n{result}")
    if report:
        result.to_html(report)

    last_day = records[-1000:]
    suspect = last_day[result.scores[-1000:].argmax()]
    del suspect["old rule"]
    print("\nWhy a payment like the last day's highest would alert:")
    print(detector.explain(suspect, n_similar=0))


def show_learners() -> None:
    from sklearn.model_selection import train_test_split

    print(f"\nOne pass over 70% of the rows, AUC on the rest ({current_path()} path).")
    print("KOILClassifier is given C and a width; the others run at their defaults.")
    for title, X, y, settings in problems():
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=0.3, stratify=y, random_state=0
        )
        print(f"\n{title}: {len(y):,} rows, {(y > 0).sum():,} positive")
        print(f"  {'learner':<24}{'policy':<12}{'AUC':>6}{'rows/s':>12}")
        for model in models(settings):
            seconds = min(time_fit(model, X_train, y_train) for _ in range(3))
            auc = rank(y_test, model.decision_function(X_test)).auc
            print(
                f"  {type(model).__name__:<24}{model.policy:<12}{auc:>6.3f}"
                f"{len(y_train) / seconds:>12,.0f}"
            )


def problems() -> Iterator[tuple[str, Floats, Labels, State]]:
    """Each with settings for the published learner, which needs a fitting width."""
    from sklearn.datasets import load_digits

    X, y = make_synthetic("Syn3", random_state=0)
    yield "Synthetic set Syn3", X, y, {"kernel": Gaussian(gamma=16), "C": 0.125}
    X, digits = load_digits(return_X_y=True)
    settings = {"kernel": Gaussian(gamma=0.25), "C": 32}
    yield "Handwritten digits, 8 against the rest", X / 16, digits == 8, settings


def models(settings: State) -> Iterator[Estimator]:
    yield BayesianKOILClassifier(random_state=0)
    for policy in POLICIES:
        yield KOILClassifier(policy=policy, random_state=0, **settings)
    yield MKLClassifier(random_state=0)


def time_fit(model: Estimator, X: Floats, y: Labels) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start
