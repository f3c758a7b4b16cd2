"""The speed of a backtest against that of `fit`, on handbook_transactions."""

import argparse
import warnings
from functools import partial

import numpy as np

from benchmarks import report
from benchmarks.event_tables import load_table
from benchmarks.timing import in_turns, median_ratio
from koil import Detector
from koil.evaluation import backtest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    table = load_table("handbook_transactions")
    X, y, n_rows = table.frame, table.y, len(table.y)
    delays = np.random.default_rng(0).lognormal(np.log(0.02 * n_rows), 1, n_rows)
    reported = np.where(y == 1, np.arange(n_rows) + delays, np.nan)
    ways: dict[str, dict] = {
        "frauds only, each at its own delay": {"label_time": reported},
        "every label, a week late": {"delay": "7d"},
    }

    def replay(way: dict) -> object:
        return backtest(Detector(random_state=0), X, y, progress=False, **way).summary()

    fits, *others = in_turns(
        lambda: Detector(random_state=0).fit(X, y),
        *(partial(replay, way) for way in ways.values()),
        rounds=args.rounds,
    )
    rows = [
        [name, f"{n_rows / np.median(times):,.0f}", f"{median_ratio(fits, times):.2f}"]
        for name, times in zip(ways, others, strict=True)
    ]
    text = report.table(["labels", "events a second", "speed against `fit`"], rows)
    text += f"\n\n{report.machine()}"
    print(text)
    if args.write:
        report.write_section("backtest.md", "speed", text)


if __name__ == "__main__":
    main()
