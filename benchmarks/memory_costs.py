"""The AUC that a `Detector` loses to shards, to numeric codes and on plain numbers."""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

import koil
from benchmarks import report
from benchmarks.data import PAPER_SETS, STREAMS, splits
from benchmarks.event_tables import live_scores, load_table, table_names

Row = tuple[str, str, float, float]
N_SHARDS = 8


def shards() -> Iterator[Row]:
    aucs = {}
    for name in table_names():
        frame, y, delay = table = load_table(name)
        if delay is not None:
            continue
        rows = [slice(i, table.first_judged, N_SHARDS) for i in range(N_SHARDS)]
        merged = koil.merge(
            [koil.Detector(random_state=r.start).fit(frame[r], y[r]) for r in rows]
        )
        scores = merged.decision_function(frame[table.first_judged :])
        aucs[name] = table.judge(scores)[0], table.judge(live_scores(table))[0]
        print(name, np.round(aucs[name], 4), flush=True)
    worst = min(aucs, key=lambda name: np.subtract(*aucs[name]))
    sharded, whole = np.mean(list(aucs.values()), axis=0)
    yield f"{N_SHARDS} merged shards, shuffled tables", "one pass", sharded, whole
    yield f"the worst of them, {worst}", "one pass", *aucs[worst]


def codes() -> Iterator[Row]:
    table = load_table("amazon_access")
    whole, text = (
        table.judge(live_scores(table, **hints))[0]
        for hints in ({}, {"categories": list(table.frame)})
    )
    yield "amazon_access as whole numbers", "as categories", whole, text


def numbers() -> Iterator[Row]:
    def aucs(name: str) -> np.ndarray:
        models = (
            koil.Detector(random_state=0),
            koil.BayesianKOILClassifier(random_state=0),
        )
        runs = [
            [roc_auc_score(y2, m.fit(X1, y1).decision_function(X2)) for m in models]
            for X1, y1, X2, y2 in splits(name)
        ]
        return np.mean(runs, axis=0)

    for suite, names in ("the paper's sets", PAPER_SETS), ("the streams", STREAMS):
        behind_memory, alone = np.mean([aucs(name) for name in names], axis=0)
        yield suite, "the learner alone", behind_memory, alone


def main() -> None:
    checks = {check.__name__: check for check in (shards, codes, numbers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if args.write and args.only:
        parser.error("--write needs a full run")
    warnings.simplefilter("ignore")

    rows = [
        [what, f"{auc:.4f}", against, f"{other:.4f}"]
        for name in ([args.only] if args.only else checks)
        for what, against, auc, other in checks[name]()
    ]
    text = report.table(("", "AUC", "against", "AUC"), rows)
    print(text)
    if args.write:
        report.write_section("memory.md", "costs", text)


if __name__ == "__main__":
    main()
