"""`Detector.fit` against one fit of LightGBM."""

import argparse
import warnings
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier
from scipy.stats import gmean

from benchmarks.event_tables import load_table
from benchmarks.peers.raw import for_lightgbm
from benchmarks.report import machine, table, write_section
from benchmarks.timing import in_turns, median_ratio
from koil import Detector

TABLES = (
    *("amazon_access", "diabetes_readmit", "flights_delay"),
    *("give_me_credit", "handbook_transactions"),
)


def measure(rounds: int) -> str:
    """LightGBM is handed its categories ready made; koil gets the raw frame."""
    times, ratios = [], []
    for name in TABLES:
        frame, y, _ = load_table(name)
        ours, theirs = in_turns(
            partial(Detector(random_state=0).fit, frame, y),
            partial(LGBMClassifier(n_jobs=1, verbose=-1).fit, for_lightgbm(frame), y),
            rounds=rounds,
        )
        times.append(np.median(ours) / len(y) * 1e6)
        ratios.append(median_ratio(theirs, ours))
    columns = (
        [*TABLES, "geometric mean"],
        [*times, gmean(times)],
        [*ratios, gmean(ratios)],
    )
    rows = [
        [name, f"{us:.1f}", f"{x:.1f}x"] for name, us, x in zip(*columns, strict=True)
    ]
    header = ["`Detector.fit`", "us a row", "Speed against LightGBM"]
    return f"{table(header, rows)}\n\n{machine('lightgbm')}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(text := measure(args.rounds))
    if args.write:
        write_section("detector-speed.md", "fit", text)
