"""`Detector.fit` against LightGBM, and `koil train` against Vowpal Wabbit."""

import argparse
import resource
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.event_tables import load_table, table_names
from benchmarks.peers.raw import for_lightgbm, vowpal_features
from benchmarks.report import machine, table, write_section
from benchmarks.timing import in_turns, median_ratio
from koil import Detector

# Long enough to say more of the work than of starting Python.
TRAINED = ("census_kdd", "flights_delay", "give_me_credit", "handbook_transactions")
N_TRAINED = 1_000_000


def fit_against_lightgbm(rounds: int) -> str:
    """LightGBM is handed its categories ready made; koil gets the raw frame."""
    from lightgbm import LGBMClassifier

    rows, ratios = [], []
    for name in table_names():
        frame, y, _ = load_table(name)
        ours, theirs = in_turns(
            partial(Detector(random_state=0).fit, frame, y),
            partial(LGBMClassifier(n_jobs=1, verbose=-1).fit, for_lightgbm(frame), y),
            rounds=rounds,
        )
        ratios.append(median_ratio(theirs, ours))
        rows.append(
            [name, f"{np.median(ours) / len(y) * 1e6:.1f}", f"{ratios[-1]:.1f}x"]
        )
        print(*rows[-1], file=sys.stderr)
    slowest, *_, fastest = np.argsort(ratios)
    mean = gmean([float(row[1]) for row in rows])
    shown = [
        ["16 tables, geometric mean", f"{mean:.1f}", f"{gmean(ratios):.1f}x"],
        *(rows[i] for i in (slowest, fastest)),
    ]
    return table(["`Detector.fit`", "us a row", "Speed against LightGBM"], shown)


def train_against_vowpal_wabbit(rounds: int) -> str:
    """Whole commands, each from its own text file, on tables repeated to one length."""
    rows = []
    for name in TRAINED:
        frame, y, _ = load_table(name)
        lines = (np.where(y, "1 ", "-1 ") + vowpal_features(frame)).tolist()
        order = np.arange(N_TRAINED) % len(y)
        with TemporaryDirectory() as folder:
            csv, text, model = (Path(folder, n) for n in ("rows.csv", "rows", "model"))
            _repeated(frame.assign(label=y), order).to_csv(csv, index=False)
            text.write_text("".join(f"{lines[row]}\n" for row in order), "utf-8")
            jobs = [
                partial(_run, "koil", "train", csv, "--label", "label", "-o", model),
                partial(
                    _run,
                    *("vowpalwabbit", "--quiet", "--loss_function", "logistic"),
                    *("--data", text, "-f", f"{model}.vw"),
                ),
            ]
            cells = [f"{name}, {len(frame.columns)} columns"]
            for clock in (_processor_time, time.perf_counter):
                ours, theirs = in_turns(*jobs, rounds=rounds, clock=clock)
                cells += [
                    f"{np.median(ours):.1f}",
                    f"{median_ratio(theirs, ours):.2f}x",
                ]
        rows.append(cells)
        print(*cells, file=sys.stderr)
    header = ["CPU seconds", "Speed against VW", "Seconds", "Speed against VW"]
    return table([f"`koil train`, {N_TRAINED:,} rows", *header], rows)


def _repeated(frame: pd.DataFrame, order: np.ndarray) -> pd.DataFrame:
    """Each repeat comes later in time."""
    repeated = frame.iloc[order].reset_index(drop=True)
    for name in frame.select_dtypes("datetime"):
        span = frame[name].max() - frame[name].min()
        repeated[name] += np.arange(len(order)) // len(frame) * span
    return repeated


def _run(module: str, *arguments: object) -> None:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def _processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    races = {"fit": fit_against_lightgbm, "train": train_against_vowpal_wabbit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=races, default=list(races))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for race in args.only:
        peer = "lightgbm" if race == "fit" else "vowpalwabbit"
        text = f"{races[race](args.rounds)}\n\n{machine(peer)}"
        print(text)
        if args.write:
            write_section("detector-speed.md", race, text)
