"""What the Bayesian learner's budget buys in AUC, and what it costs."""

import argparse
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import report
from benchmarks.data import PAPER_SETS, STREAMS, Split, shuffled, splits
from benchmarks.models import make_learner, pickled_size
from benchmarks.timing import in_turns

BUDGETS = (10, 25, 50, 100, 200)
HEADER = ("`budget`", "AUC, paper's sets", "AUC, streams", "rows a second", "size")


def auc(budget: int, split: Split) -> float:
    model = make_learner("bayes", budget=budget).fit(split.X_train, split.y_train)
    return roc_auc_score(split.y_test, model.decision_function(split.X_test))


def mean_auc(budget: int, names: tuple[str, ...]) -> float:
    by_set = [np.mean([auc(budget, split) for split in splits(name)]) for name in names]
    return float(np.mean(by_set))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()

    X, y, *_ = shuffled("kdd99_r2l_u2r")
    models = [make_learner("bayes", budget=budget) for budget in BUDGETS]
    times = in_turns(*(partial(model.fit, X, y) for model in models), rounds=3)
    rows = [
        [
            str(model.budget),
            f"{mean_auc(model.budget, PAPER_SETS):.3f}",
            f"{mean_auc(model.budget, STREAMS):.3f}",
            f"{round(len(y) / seconds, -3):,.0f}",
            f"{pickled_size(model) / 1e6:.2f} MB",
        ]
        for model, seconds in zip(models, np.median(times, axis=1), strict=True)
    ]
    text = f"{report.table(HEADER, rows)}\n\n{report.machine()}"
    print(text)
    if args.write:
        report.write_section("choosing.md", "budgets", text)


if __name__ == "__main__":
    main()
