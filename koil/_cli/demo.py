"""`koil demo`: raw payments with late labels, then every learner and policy."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from koil import BayesianKOILClassifier, Detector, KOILClassifier, MKLClassifier
from koil._core.simd import current_path
from koil.datasets import make_synthetic, payment_stream
from koil.evaluation import precision_at_k, rank
from koil.kernels import Gaussian

POLICIES = ["rs", "rs++", "fifo", "fifo++", "least-loss", "in-use"]


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="learn some generated problems and print AUC and speed",
        description="Replay simulated payments with labels a week late, and explain an "
        "alert. Then learn two small sets with each learner and policy.",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    show_payments()
    show_learners()
    return 0


def show_payments() -> None:
    stream = payment_stream(batch_size=60_000, random_state=0)
    records, y = next(stream)
    detector = Detector(alert_rate=0.01, random_state=0)
    start = time.perf_counter()
    scores = detector.test_then_train(records, y, delay="7d")
    speed = len(y) / (time.perf_counter() - start)

    half = slice(len(y) // 2, None)
    ranking = rank(y[half], scores[half])
    days = [record["time"] for record in records[half]]
    precision = precision_at_k(y[half], scores[half], k=10, periods=days)
    kinds = ", ".join(f"{name} ({kind})" for name, kind in detector.columns_.items())
    print(f"Raw payments, labels a week late: {len(y):,} rows, {y.sum():,} fraud")
    print(f"  columns: {kinds}")
    print(
        f"  second month: AUC {ranking.auc:.3f}, average precision "
        f"{ranking.average_precision:.3f}, {precision:.0%} fraud in each day's top 10"
    )
    print(f"  {speed:,.0f} records a second")

    next_day = next(stream)[0][:1000]
    suspect = next_day[detector.decision_function(next_day).argmax()]
    print("\nWhy the next day's highest score is so high:")
    print(detector.explain(suspect, n_similar=0))


def show_learners() -> None:
    from sklearn.metrics import roc_auc_score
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
            auc = roc_auc_score(y_test, model.decision_function(X_test))
            print(
                f"  {type(model).__name__:<24}{model.policy:<12}{auc:>6.3f}"
                f"{len(y_train) / seconds:>12,.0f}"
            )


def problems() -> Iterator[tuple[str, NDArray[Any], NDArray[Any], dict[str, Any]]]:
    """Each with settings for the published learner, which needs a fitting width."""
    from sklearn.datasets import load_digits

    X, y = make_synthetic("Syn3", random_state=0)
    yield "Synthetic set Syn3", X, y, {"kernel": Gaussian(gamma=16), "C": 0.125}
    X, digits = load_digits(return_X_y=True)
    settings = {"kernel": Gaussian(gamma=0.25), "C": 32}
    yield "Handwritten digits, 8 against the rest", X / 16, digits == 8, settings


def models(settings: dict[str, Any]) -> Iterator[Any]:
    yield BayesianKOILClassifier(random_state=0)
    for policy in POLICIES:
        yield KOILClassifier(policy=policy, random_state=0, **settings)
    yield MKLClassifier(random_state=0)


def time_fit(model: Any, X: NDArray[Any], y: NDArray[Any]) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start
