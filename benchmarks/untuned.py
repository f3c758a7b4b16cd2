"""The paper's learners with a Detector's settings: alone, and behind its memory."""

import argparse
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

import koil
from benchmarks import report
from benchmarks.data import PAPER_SETS, STREAMS, Split, splits
from koil._model.scaled import ScaledRanker

Scorer = Callable[[str, Split, int], NDArray[np.float64]]

LEARNERS = ("koil", "mkl")
HEADER = ("sets", '`"koil"`', '`"mkl"`')


def own_scores(learner: str, split: Split, seed: int) -> NDArray[np.float64]:
    X, y = split.X_train, (split.y_train > 0).astype(np.uint8)
    ranker = ScaledRanker(learner, X[:2000], names=None, random_state=seed)
    ranker.test_then_train(X, y, None)
    return ranker.score(split.X_test)


def detector_scores(learner: str, split: Split, seed: int) -> NDArray[np.float64]:
    detector = koil.Detector(learner=learner, random_state=seed)
    return detector.fit(split.X_train, split.y_train).decision_function(split.X_test)


def aucs(name: str, n_seeds: int) -> list[float]:
    """For each learner, the Detector's and then its own."""
    parts = splits(name)

    def mean_auc(scorer: Scorer, learner: str) -> float:
        runs = [(split, seed) for split in parts for seed in range(n_seeds)]
        each = [roc_auc_score(s.y_test, scorer(learner, s, seed)) for s, seed in runs]
        return float(np.mean(each))

    scorers = detector_scores, own_scores
    return [mean_auc(scorer, learner) for learner in LEARNERS for scorer in scorers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--seeds", type=int, default=1, help="for each stream")
    args = parser.parse_args()

    groups = {"streams": (STREAMS, args.seeds), "paper's": (PAPER_SETS, 1)}
    rows = []
    for group, (names, n_seeds) in groups.items():
        each = [aucs(name, n_seeds) for name in names]
        for name, line in zip(names, each, strict=True):
            print(name, np.round(line, 3))
        means = np.mean(each, axis=0).reshape(-1, 2)
        rows.append([group, *(f"{whole:.3f} ({own:.3f})" for whole, own in means)])
    text = report.table(HEADER, rows)
    print(text)
    if args.write:
        report.write_section("tuning.md", "untuned", text)


if __name__ == "__main__":
    main()
