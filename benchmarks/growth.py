"""Measure how cost grows with rows, features and budget, and on wide sparse rows."""

import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from benchmarks import report
from benchmarks.data import CLASSES, Labels, generated
from benchmarks.models import LEARNERS, learner_title, make_learner, pickled_size
from benchmarks.timing import Job, in_turns, median_ratio, peak_allocation

ROUNDS = 3
N_ROWS, N_FEATURES, BUDGET = 50_000, 20, 100
BATCH, N_BATCHES = 1500, 7
NON_ZEROS = 30
SPARSE_WIDTHS = (1_000, 1_000_000)


def steady_learning(
    learner: str, n_features: int, budget: int, *, hard: bool = False
) -> Job:
    """A job that teaches the next batch to a model whose buffers are already full."""
    X, y, *_ = generated(N_BATCHES * BATCH, n_features)
    # Random labels make every row hard, and hard rows are the ones that are stored.
    rng = np.random.default_rng(0)
    noise = rng.choice(CLASSES, 3 * budget)
    model = make_learner(learner, budget=budget).fit(X[-len(noise) :], noise)
    # The Bayesian learner offers a slot to few rows, so it needs more of them.
    while learner == "bayes" and len(model.support_vectors_) < 2 * budget:
        model.partial_fit(X, rng.choice(CLASSES, len(X)))
    y = rng.choice(CLASSES, len(y)) if hard else y
    batches = zip(np.split(X, N_BATCHES), np.split(y, N_BATCHES), strict=True)
    return lambda: model.partial_fit(*next(batches))


def time_factors(learner: str) -> list[str]:
    X, y, *_ = generated(10 * N_ROWS, N_FEATURES)
    fit = make_learner(learner).fit
    short, long = in_turns(
        partial(fit, X[:N_ROWS], y[:N_ROWS]), partial(fit, X, y), rounds=ROUNDS
    )
    usual, wide, large, hard, large_and_hard = in_turns(
        steady_learning(learner, N_FEATURES, BUDGET),
        steady_learning(learner, 10 * N_FEATURES, BUDGET),
        steady_learning(learner, N_FEATURES, 10 * BUDGET),
        steady_learning(learner, N_FEATURES, BUDGET, hard=True),
        steady_learning(learner, N_FEATURES, 10 * BUDGET, hard=True),
        rounds=N_BATCHES,
    )
    pairs = [(long, short), (wide, usual), (large, usual), (large_and_hard, hard)]
    return [f"{median_ratio(*pair):.1f}" for pair in pairs]


def sparse_rows(width: int) -> tuple[csr_array, Labels]:
    """As with words in texts, a few columns are common and the others rare."""
    n_rows, n_common = 20_000, 10
    common, y, *_ = generated(n_rows, n_common)
    rng = np.random.default_rng(0)
    # One column from each of equal stretches, so that they are distinct and sorted.
    edges = np.linspace(n_common, width, NON_ZEROS - n_common + 1, dtype=int)
    rare = rng.integers(edges[:-1], edges[1:], (n_rows, NON_ZEROS - n_common))
    columns = np.hstack([np.tile(np.arange(n_common), (n_rows, 1)), rare])
    values = np.hstack([common, np.full(rare.shape, 0.2)])
    starts = np.arange(n_rows + 1) * NON_ZEROS
    return csr_array((values.ravel(), columns.ravel(), starts), (n_rows, width)), y


def sparse_costs(learner: str) -> list[str]:
    sets = list(map(sparse_rows, SPARSE_WIDTHS))
    jobs = [partial(make_learner(learner).fit, X, y) for X, y in sets]
    seconds = np.median(in_turns(*jobs, rounds=ROUNDS), axis=1)
    return [
        f"{1e6 * each / len(sets[0][1]):.1f} ({megabytes(peak_allocation(job))})"
        for each, job in zip(seconds, jobs, strict=True)
    ]


def memory_against_rows(learner: str) -> list[str]:
    X, y, *_ = generated(1_000_000, N_FEATURES)

    def learn(model: Any, n_rows: int) -> None:
        for start in range(0, n_rows, 1000):
            model.partial_fit(X[start : start + 1000], y[start : start + 1000], CLASSES)

    peaks, sizes = [], []
    for n_rows in (10_000, len(y)):
        model = make_learner(learner)
        peaks.append(peak_allocation(partial(learn, model, n_rows)))
        sizes.append(pickled_size(model))
    pairs = zip(peaks, sizes, strict=True)
    return [f"{megabytes(peak)} ({megabytes(size)})" for peak, size in pairs]


def megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:.2f}"


def tables(learners: list[str]) -> Iterator[tuple[str, str]]:
    sections = {
        "growth": (
            time_factors,
            ["rows", "features", "budget", "budget, with random labels"],
        ),
        "sizes": (
            lambda key: sparse_costs(key) + memory_against_rows(key),
            [f"{width:,} columns" for width in SPARSE_WIDTHS]
            + ["10,000 rows", "1,000,000 rows"],
        ),
    }
    for name, (measure, header) in sections.items():
        rows = [[learner_title(key), *measure(key)] for key in learners]
        yield name, report.table(["", *header], rows)


def publish(sections: Iterable[tuple[str, str]], *, write: bool) -> None:
    for name, text in sections:
        print(f"\n{name}:\n{text}", flush=True)
        if write:
            report.write_section("performance.md", name, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--only", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    scope.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    publish(tables(args.only), write=args.write)


if __name__ == "__main__":
    main()
