"""How well the Bayesian learner ranks at its defaults, on clean and on untidy data."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks import report
from benchmarks.data import (
    CLASSES,
    STREAMS,
    Rows,
    Split,
    shuffled,
)
from benchmarks.models import make_learner
from benchmarks.other_tables import other_tables
from koil.datasets import synthetic_stream

SPOILT_SETS = ("satimage", "letter", "mammography", "htru2")
HALF_LIVES = (None, 300_000, 70_000, 20_000, 5_000)
CHANGE = 200_000  # the row at which a drifting stream changes


def auc(split: Split, model: Any = None) -> float:
    X, y = split.X_train, split.y_train
    # `fit` would shuffle rows that are sorted by class.
    fitted = (
        model.fit(X, y)
        if model is not None
        else make_learner("bayes").partial_fit(X, y, CLASSES)
    )
    return roc_auc_score(split.y_test, fitted.decision_function(split.X_test))


def figures(*values: SupportsFloat) -> list[str]:
    return [f"{float(value):.3f}" for value in values]


def streams() -> str:
    rows, aucs = [], []
    for name in STREAMS:
        X, y, X_test, y_test = shuffled(name)
        probabilities = make_learner("bayes").fit(X, y).predict_proba(X_test)[:, 1]
        aucs.append(roc_auc_score(y_test, probabilities))
        ratio = probabilities.sum() / np.sum(y_test == 1)
        rows.append([name, *figures(aucs[-1]), f"{ratio:.2f}"])
    rows.append(["**mean**", *figures(np.mean(aucs)), ""])
    return report.table(("stream", "AUC", "predicted / actual"), rows)


def all_rows(change: Callable[[Rows], Rows]) -> Callable[[Split], Split]:
    def spoil(split: Split) -> Split:
        X = change(np.vstack([split.X_train, split.X_test]))
        n = len(split.y_train)
        return split._replace(X_train=X[:n], X_test=X[n:])

    return spoil


def some_cells(X: Rows, share: float, value: float) -> Rows:
    return np.where(np.random.default_rng(0).random(X.shape) < share, value, X)


def with_noise(X: Rows, n_columns: int) -> Rows:
    return np.c_[X, np.random.default_rng(0).standard_normal((len(X), n_columns))]


def with_huge_row(X: Rows, row: int) -> Rows:
    return np.where(np.arange(len(X))[:, None] == row, 1e12, X)


def reordered(split: Split, rows: NDArray[np.intp]) -> Split:
    return split._replace(X_train=split.X_train[rows], y_train=split.y_train[rows])


SPOILERS: dict[str, Callable[[Split], Split]] = {
    "clean": lambda split: split,
    "10 constant columns": all_rows(lambda X: np.c_[X, np.full((len(X), 10), 0.1)]),
    "every row twice": lambda s: reordered(s, np.arange(len(s.y_train)).repeat(2)),
    "columns times 1e6 and 1e-6": all_rows(
        lambda X: X * np.resize([1e6, 1e-6], len(X.T))
    ),
    "the first row at 1e12": all_rows(partial(with_huge_row, row=0)),
    "row 1,000 at 1e12": all_rows(partial(with_huge_row, row=1000)),
    "a row-number column": all_rows(lambda X: np.c_[X, np.arange(len(X))]),
    "50 columns of noise": all_rows(partial(with_noise, n_columns=50)),
    "500 columns of noise": all_rows(partial(with_noise, n_columns=500)),
    "1% of cells at 1e12": all_rows(partial(some_cells, share=0.01, value=1e12)),
    "10% of cells at -99999": all_rows(partial(some_cells, share=0.1, value=-99999)),
    "10% of cells NaN": all_rows(partial(some_cells, share=0.1, value=np.nan)),
    "all positives first": lambda s: reordered(
        s, np.argsort(-s.y_train, kind="stable")
    ),
}


def untidy() -> str:
    splits, rows = list(map(shuffled, SPOILT_SETS)), []
    for name, spoil in SPOILERS.items():
        rows.append([name, *figures(np.mean([auc(spoil(split)) for split in splits]))])
    return report.table(("data", "mean AUC"), rows)


def others() -> str:
    linear = LogisticRegression(max_iter=1000)
    boosting = HistGradientBoostingClassifier(random_state=0)
    aucs = {
        name: [auc(split), auc(split.standardised(), linear), auc(split, boosting)]
        for name, split in other_tables()
    }
    aucs["**mean**"] = np.mean(list(aucs.values()), axis=0).tolist()
    header = "problem", "one pass", "batch logistic", "batch boosting"
    return report.table(header, [[name, *figures(*a)] for name, a in aucs.items()])


def drift() -> str:
    n_rows = CHANGE + 40_000
    stream = partial(synthetic_stream, batch_size=n_rows, random_state=0)
    X, y = next(stream(ratio=100, swap_every=CHANGE))
    # Positives stand out in the first three of 20 columns, and later in the next three.
    wide = np.random.default_rng(0).standard_normal((n_rows, 20))
    wide[:CHANGE, :3] += 1.6 * (y[:CHANGE, None] == 1)
    wide[CHANGE:, 3:6] += 1.6 * (y[CHANGE:, None] == 1)
    thinner = next(stream(ratio=1000, random_state=1))

    rows = []
    for half_life in HALF_LIVES:
        learner = partial(make_learner, "bayes", half_life=half_life)
        row = [f"{half_life:,}" if half_life else "None"]
        for features in (X, wide):
            scores = learner().test_then_train(features, y)
            spans = slice(CHANGE - 40_000, CHANGE), slice(CHANGE + 20_000, None)
            aucs = [roc_auc_score(y[span], scores[span]) for span in spans]
            row.append(" → ".join(figures(*aucs)))
        scores = learner().fit(X[:CHANGE], y[:CHANGE]).test_then_train(*thinner)
        rows.append([*row, f"{1001 * ndtr(scores[20_000:]).mean():.2f}"])
    header = "`half_life`", "clusters swap", "other columns matter", "rate falls"
    return report.table(header, rows)


SECTIONS = {f.__name__: f for f in (streams, untidy, others, drift)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if unknown := set(args.only) - set(SECTIONS):
        parser.error(f"{min(unknown)!r} is not one of: {', '.join(SECTIONS)}")
    for name in args.only or SECTIONS:
        text = SECTIONS[name]()
        print(text, end="\n\n", flush=True)
        if args.write:
            report.write_section("bayesian.md", name, text)


if __name__ == "__main__":
    main()
