"""What it costs in AUC to learn random shards apart and merge them."""

import argparse
import warnings

import numpy as np
from sklearn.metrics import roc_auc_score

import koil
from benchmarks import report
from benchmarks.data import CLASSES, Split, splits
from benchmarks.models import LEARNERS, make_learner

DATA_SETS = ("letter", "satimage", "mammography", "htru2", "kdd99_r2l_u2r")
SHARDS = (1, 2, 8, 32)
HEADER = ("learner", "data", "one pass", *(f"{n} shards" for n in SHARDS[1:]))


def merged_auc(learner: str, split: Split, n_shards: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    shard_of = rng.permutation(len(split.y_train)) % n_shards
    models = [
        make_learner(learner)
        .set_params(random_state=rng)
        .partial_fit(split.X_train[rows], split.y_train[rows], CLASSES)
        for rows in (shard_of == shard for shard in range(n_shards))
    ]
    scores = koil.merge(models).decision_function(split.X_test)
    return roc_auc_score(split.y_test, scores)


def mean_aucs(learner: str, data: str, n_seeds: int) -> list[float]:
    """One figure for each number of shards, over the set's splits and the seeds."""
    parts = splits(data)
    if learner != "bayes":
        parts = [split.standardised() for split in parts]
    runs = [(split, seed) for split in parts for seed in range(n_seeds)]
    return [
        float(np.mean([merged_auc(learner, split, n, seed) for split, seed in runs]))
        for n in SHARDS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", choices=LEARNERS, help="only this one")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if args.write and args.learner:
        parser.error("--write needs a full run")
    warnings.simplefilter("ignore")  # members of small shards may diverge

    means = []
    for learner in [args.learner] if args.learner else LEARNERS:
        aucs = {data: mean_aucs(learner, data, args.seeds) for data in DATA_SETS}
        aucs["mean"] = np.mean(list(aucs.values()), axis=0).tolist()
        name = f"`{LEARNERS[learner].__name__}`"
        rows = [[name, data, *(f"{a:.4f}" for a in aucs[data])] for data in aucs]
        print(report.table(HEADER, rows), end="\n\n", flush=True)
        means.append([name, *rows[-1][2:]])
    if args.write:
        table = report.table([HEADER[0], *HEADER[2:]], means)
        report.write_section("scaling.md", "shards", table)


if __name__ == "__main__":
    main()
