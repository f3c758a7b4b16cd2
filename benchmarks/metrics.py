"""Time, memory and error of each form of `koil.evaluation.Evaluator`."""

import argparse
from functools import partial

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import report, timing
from benchmarks.data import Labels, Rows
from benchmarks.models import pickled_size
from koil.evaluation import Evaluator

BATCH = 10_000
FORMS: list[dict[str, int]] = [
    {},
    {"exact_up_to": 100_000},
    {"exact_up_to": 1000},
    {"exact_up_to": 100_000, "window": 10_000},
]


def evaluate(y: Labels, scores: Rows, options: dict[str, int]) -> Evaluator:
    evaluator = Evaluator(**options)
    for start in range(0, len(y), BATCH):
        evaluator.update(y[start : start + BATCH], scores[start : start + BATCH])
    return evaluator


def measure(n_rows: int) -> str:
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < 0.01).astype(np.int64)
    scores = rng.standard_normal(n_rows) + 2 * y
    auc, precision = roc_auc_score(y, scores), average_precision_score(y, scores)

    def streamed_auc(options: dict[str, int]) -> float:
        return evaluate(y, scores, options).overall().auc

    peer, *times = timing.in_turns(
        partial(roc_auc_score, y, scores),
        *(partial(streamed_auc, options) for options in FORMS),
        rounds=3,
    )
    rows = []
    for options, seconds in zip(FORMS, times, strict=True):
        evaluator = evaluate(y, scores, options)
        ranking = evaluator.overall()
        rows.append(
            [
                ", ".join(f"`{k}={v:_}`" for k, v in options.items()) or "exact",
                f"{pickled_size(evaluator) / 1e6:.2f}",
                f"{abs(ranking.auc - auc):.0e}",
                f"{ranking.auc_error:.0e}",
                f"{abs(ranking.average_precision - precision):.0e}",
                f"{np.median(seconds) / n_rows * 1e9:.0f}",
                f"{timing.median_ratio(peer, seconds):.1f}x",
            ]
        )
    header = ["Form", "MB", "AUC error", "Its bound", "Average precision error"]
    header += ["ns a row", "Speed against `roc_auc_score`"]
    setting = f"{n_rows:,} rows, 1% positive, in batches of {BATCH:,}."
    return f"{report.table(header, rows)}\n\n{setting} {report.machine()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    text = measure(args.rows)
    print(text)
    if args.write:
        report.write_section("evaluation.md", "metrics", text)


if __name__ == "__main__":
    main()
