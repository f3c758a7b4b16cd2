"""How often an alert's first reason is its planted cause, and what a reason costs."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

import koil
from benchmarks import report
from benchmarks.timing import in_turns, median_ratio

LEARNERS = ("bayesian", "koil", "mkl")
CAUSES = {"shop": "an entity", "amount": "an amount", "memo": "a word"}
ALERT_RATE = 0.015
_VOCABULARY = [a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "lmnrs"]

Record = dict[str, Any]


def planted(
    n_rows: int, cause: str, seed: int = 0
) -> tuple[list[Record], NDArray[np.int64], NDArray[np.bool_]]:
    """Payments, their labels, and which of them have the cause in that column.

    The cause is in 2% of the rows, of which 80% are positive, against 0.3% of the rest.
    """
    rng = np.random.default_rng(seed)
    columns = {
        "customer": [f"c{i}" for i in rng.integers(3000, size=n_rows)],
        "shop": [f"s{i}" for i in rng.integers(500, size=n_rows)],
        "country": [f"k{i}" for i in rng.zipf(2, n_rows) % 20],
        "channel": rng.choice(["web", "app", "till"], n_rows).tolist(),
        "amount": rng.lognormal(3.5, 1, n_rows).round(2).tolist(),
        "balance": rng.normal(1000, 300, n_rows).round(2).tolist(),
        "age": rng.integers(18, 80, n_rows).tolist(),
        "memo": [" ".join(words) for words in rng.choice(_VOCABULARY, (n_rows, 6))],
    }
    has_cause = {
        "shop": np.isin(columns["shop"], [f"s{i}" for i in range(10)]),
        "amount": np.log(columns["amount"]) > 3.5 + 2.05,
        "memo": np.array(["bal" in memo.split() for memo in columns["memo"]]),
    }[cause]
    y = rng.random(n_rows) < np.where(has_cause, 0.8, 0.003)
    rows = zip(*columns.values(), strict=True)
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    return records, y.astype(np.int64), has_cause


def share_right(learner: str, cause: str, n_rows: int, seed: int = 0) -> float:
    """Learn two thirds; of all the alerts in the rest, the share led by the cause."""
    records, y, _ = planted(n_rows, cause, seed)
    n = 2 * n_rows // 3
    detector = koil.Detector(learner=learner, alert_rate=ALERT_RATE, random_state=seed)
    detector.fit(records[:n], y[:n])
    alerts = n + np.flatnonzero(detector.predict(records[n:]))
    firsts = [detector.explain(records[i], n_similar=0).reasons[0] for i in alerts]
    return float(np.mean([reason.column == cause for reason in firsts]))


def costs(learner: str, n_rows: int) -> list[str]:
    """The time for one row without and with similar cases, and against LightGBM's."""
    import lightgbm
    import pandas as pd

    records, y, _ = planted(n_rows, "shop")
    frame = pd.DataFrame(records)
    for name in ("customer", "shop", "country", "channel", "memo"):
        frame[name] = pd.factorize(frame[name])[0]
    X, some = frame.to_numpy(float), range(200)
    peer = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)
    predict = peer.fit(X, y, categorical_feature=[0, 1, 2, 3]).booster_.predict
    explain = koil.Detector(learner=learner, random_state=0).fit(records, y).explain
    theirs, *ours = in_turns(
        lambda: [predict(X[i : i + 1], pred_contrib=True, num_threads=1) for i in some],
        lambda: [explain(records[i], n_similar=0) for i in some],
        lambda: [explain(records[i]) for i in some],
    )
    return [
        f"{1e3 * np.median(t) / len(some):.2f} ms ({median_ratio(t, theirs):.2f})"
        for t in ours
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()

    header = ["learner", *CAUSES.values(), "time", "with cases"]
    rows = [
        [
            learner,
            *(f"{share_right(learner, cause, 45_000):.0%}" for cause in CAUSES),
            *costs(learner, 30_000),
        ]
        for learner in LEARNERS
    ]
    text = f"{report.table(header, rows)}\n\n{report.machine('lightgbm')}"
    print(text)
    if args.write:
        report.write_section("reasons.md", "reasons", text)


if __name__ == "__main__":
    main()
