"""AUC and size on each protocol, kept in a file; and speed, always timed afresh."""

import csv
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from benchmarks import data
from benchmarks.peers.contestants import CONTESTANTS, Contestant
from benchmarks.timing import Job, in_turns

SPEED_ROWS = 30_000


class Run(NamedTuple):
    contestant: str
    protocol: str
    data: str


class Result(NamedTuple):
    auc: float
    n_bytes: int


class Speed(NamedTuple):
    """Rows a second."""

    learning: float
    scoring: float


Results = dict[Run, Result]


def read_results(path: Path) -> Results:
    if not path.exists():
        return {}
    with path.open(newline="") as file:
        _, *lines = csv.reader(file)
    return {Run(*run): Result(float(auc), int(size)) for *run, auc, size in lines}


def write_results(path: Path, results: Results) -> None:
    draft = path.with_suffix(".part")  # so that an interruption loses nothing
    with draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Run._fields + Result._fields)
        writer.writerows(run + result for run, result in sorted(results.items()))
    draft.replace(path)


def all_runs() -> list[Run]:
    return [
        Run(name, protocol, data_set)
        for name, make in CONTESTANTS.items()
        for protocol, data_sets in data.PROTOCOLS.items()
        for data_set in data_sets
        if protocol != "in_order" or make().online
    ]


def evaluate(run: Run) -> Result:
    contestant = CONTESTANTS[run.contestant]()
    if run.protocol == "in_order":
        X, y = data.load(run.data)
        rows = contestant.prepare(scale(X) if contestant.standardised else X, y)
        aucs = [roc_auc_score(y, contestant.test_then_train(rows))]
    else:
        aucs = [held_out_auc(contestant, split) for split in data.splits(run.data)]
    return Result(round(float(np.mean(aucs)), 5), contestant.size())


def held_out_auc(contestant: Contestant, split: data.Split) -> float:
    fit, score = _jobs(contestant, split)
    fit()
    return roc_auc_score(split.y_test, score())


def time_all(names: Iterable[str], rounds: int = 3) -> dict[str, Speed]:
    """The geometric mean over the sets of each contestant's median speed."""
    contestants = {name: CONTESTANTS[name]() for name in names}
    rates = []
    for data_set in data.SPEED_SETS:
        split = data.shuffled(data_set).head(SPEED_ROWS)
        jobs = [job for each in contestants.values() for job in _jobs(each, split)]
        seconds = np.median(in_turns(*jobs, rounds=rounds), axis=1).reshape(-1, 2)
        rates.append([len(split.y_train), len(split.y_test)] / seconds)
    means = np.exp(np.log(rates).mean(axis=0))
    return dict(zip(contestants, map(Speed._make, means), strict=True))


def _jobs(contestant: Contestant, split: data.Split) -> tuple[Job, Job]:
    if contestant.standardised:
        split = split.standardised(contestant.rows_for_scaling)
    return (
        partial(contestant.fit, contestant.prepare(split.X_train, split.y_train)),
        partial(contestant.score, contestant.prepare(split.X_test, split.y_test)),
    )
