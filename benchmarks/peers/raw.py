"""Boosting, with and without a feature store, and Vowpal Wabbit, by the live protocol.

Results are kept in raw.csv as they come, and only missing ones are computed.
"""

import argparse
import csv
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.event_tables import GENERATED, EventTable, load_table, table_names
from benchmarks.peers.contestants import run_vowpal_wabbit
from benchmarks.peers.feature_store import feature_store

Scores = NDArray[np.float64]
Results = dict[tuple[str, str], tuple[float, float]]  # by table and peer

STORE = Path(__file__).with_name("raw.csv")
RETRAINED_AT = (0.7, 0.8, 0.9)


def without_clock(frame: pd.DataFrame) -> pd.DataFrame:
    """Times give their hour and weekday, and flags become numbers."""
    columns: dict[str, pd.Series] = {}
    for name, column in frame.items():
        name = re.sub(r"\W", "_", str(name))
        if column.dtype.kind == "M":
            columns |= {f"{name}_h": column.dt.hour, f"{name}_d": column.dt.day_of_week}
        else:
            columns[name] = column.astype(int) if column.dtype == bool else column
    return pd.DataFrame(columns)


def text_columns(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number"))


def is_free_text(column: pd.Series) -> bool:
    head = column[:2000].dropna()
    return head.nunique() > len(head) / 2 and head.str.count(" ").mean() >= 1


def for_lightgbm(frame: pd.DataFrame) -> pd.DataFrame:
    frame = without_clock(frame)
    return frame.astype(dict.fromkeys(text_columns(frame), "category"))


def retrained(model: Any, X: pd.DataFrame, table: EventTable) -> Scores:
    """A batch learner's scores, fitted afresh on the labels known at each point."""
    shares = RETRAINED_AT if table.delay else RETRAINED_AT[:1]
    starts, scores = [int(share * len(X)) for share in shares], []
    for start, stop in zip(starts, [*starts[1:], len(X)], strict=True):
        known = slice(start - (table.delay or 0))
        model.fit(X[known], table.y[known])
        scores.append(model.predict_proba(X[start:stop])[:, 1])
    return np.concatenate(scores)


def lightgbm(table: EventTable) -> Scores:
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(
        n_estimators=300,
        learning_rate=0.03,
        num_leaves=15,
        min_child_samples=50,
        reg_lambda=10,
        colsample_bytree=0.7,
        n_jobs=1,
        verbose=-1,
    )
    return retrained(model, for_lightgbm(table.frame), table)


def catboost(table: EventTable) -> Scores:
    from catboost import CatBoostClassifier

    X = without_clock(table.frame)
    texts = text_columns(X)
    words = [name for name in texts if is_free_text(X[name])]
    model = CatBoostClassifier(
        iterations=300,
        cat_features=[name for name in texts if name not in words],
        text_features=words or None,
        thread_count=1,
        allow_writing_files=False,
        verbose=False,
    )
    return retrained(model, X.fillna(dict.fromkeys(texts, "missing")), table)


def vowpal_features(frame: pd.DataFrame) -> pd.Series:
    """Categories and words as tokens, and numbers by rank among the first rows."""
    frame, lines = without_clock(frame), pd.Series("|f", frame.index, dtype=object)
    for j, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "iuf":
            head = np.sort(column[:2000].dropna())
            ranks = np.searchsorted(head, column) / max(len(head), 1)
            bins = pd.Series((16 * ranks).astype(int), frame.index).astype(str)
            tokens = f"{j}=" + bins.where(column.notna(), "missing")
        elif is_free_text(column):
            words = column.fillna("").str.lower().str.replace(r"\W+", " ", regex=True)
            tokens = f"|w{j} " + words + " |f"
        else:
            values = column.fillna("missing").str.replace(r"[\s|:]", "_", regex=True)
            tokens = f"{j}=" + values
        lines += " " + tokens.astype(object)
    return lines


def vowpal_wabbit(table: EventTable) -> Scores:
    features, first = vowpal_features(table.frame).tolist(), table.first_judged
    labels = np.where(table.y, "1 ", "-1 ").tolist()
    lines, is_judged = [], []
    for row, line in enumerate(features):
        if row >= first:  # A row with no label is only scored.
            lines.append(line)
            is_judged.append(True)
        due = row - (table.delay or 0)
        if due >= 0 and (table.delay or row < first):
            lines.append(labels[due] + features[due])
            is_judged.append(False)
    with TemporaryDirectory() as folder:
        rows, scores = Path(folder, "rows"), Path(folder, "scores")
        rows.write_text("\n".join(lines) + "\n", "utf-8")
        options = "--loss_function", "logistic", "-b", 22
        run_vowpal_wabbit("--data", rows, "-p", scores, *options)
        return np.loadtxt(scores)[is_judged]


PEERS: dict[str, Callable[[EventTable], Scores]] = {
    "Vowpal Wabbit": vowpal_wabbit,
    "LightGBM": lightgbm,
    "CatBoost": catboost,
    "feature store": feature_store,
}
# These also run where an entity's course matters. The first sees one row at a time.
ON_SEQUENCES = "LightGBM", "feature store"


def kept_results() -> Results:
    if not STORE.exists():
        return {}
    with STORE.open(newline="") as file:
        _, *lines = csv.reader(file)
    return {(name, peer): (float(auc), float(ap)) for name, peer, auc, ap in lines}


def complete_results(redo: list[str]) -> Results:
    results = {run: r for run, r in kept_results().items() if run[1] not in redo}
    for peer, score in PEERS.items():
        more = [*GENERATED, *table_names("sequences")] if peer in ON_SEQUENCES else []
        for name in [*more, *table_names()]:
            if (name, peer) not in results:
                table = load_table(name)
                results[name, peer] = table.judge(score(table))
                print(name, peer, *results[name, peer], flush=True)
                _keep(results)
    return results


def _keep(results: Results) -> None:
    with STORE.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["table", "peer", "auc", "average_precision"])
        for run, figures in sorted(results.items()):
            writer.writerow([*run, *map(partial(round, ndigits=4), figures)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redo", nargs="*", choices=PEERS, default=[])
    complete_results(parser.parse_args().redo)
