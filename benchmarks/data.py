"""The data sets, and the protocols that split them. Labels are +1 (rare) and -1."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

Rows = NDArray[np.float64]
Labels = NDArray[np.int64]

CLASSES = [-1, 1]
PAPER_SETS = (
    "sonar",
    "australian",
    "heart",
    "ionosphere",
    "diabetes",
    "glass",
    "german",
    "svmguide2",
    "segment",
    "satimage",
    "vowel",
    "letter",
    "poker",
    "shuttle",
)
STREAMS = (
    "mammography",
    "htru2",
    "bank_marketing",
    "w8a",
    "kdd99_r2l_u2r",
    "covtype",
    "kdd99_http",
)
# The streams whose stored order is not an artefact, such as a sort by class.
ORDERED_STREAMS = ("bank_marketing", "kdd99_r2l_u2r", "covtype", "kdd99_http")
# Where the classes overlap, many rows cause an update; on the easy sets almost none do.
HARD_SETS = ("bank_marketing", "give_me_credit", "w8a", "htru2", "mammography")
EASY_SETS = ("kdd99_r2l_u2r", "covtype", "kdd99_http")
SPEED_SETS = HARD_SETS + EASY_SETS
PROTOCOLS = {"paper": PAPER_SETS, "shuffled": STREAMS, "in_order": ORDERED_STREAMS}


class MissingData(SystemExit):
    """Ends a script with its message; the asv suite skips the benchmark instead."""


class Split(NamedTuple):
    X_train: Rows
    y_train: Labels
    X_test: Rows
    y_test: Labels

    def standardised(self, n_rows: int | None = None) -> "Split":
        """With the mean and deviation of the training rows, or of their first few."""
        scale = StandardScaler().fit(self.X_train[:n_rows]).transform
        return self._replace(X_train=scale(self.X_train), X_test=scale(self.X_test))

    def head(self, n_rows: int | None) -> "Split":
        """At most `n_rows` to train on, and as many to test."""
        return Split._make(part[:n_rows] for part in self)


def data_folder() -> Path:
    folder = os.environ.get("KOIL_DATA")
    if not folder or not Path(folder).is_dir():
        raise MissingData("KOIL_DATA does not name the folder of benchmark data.")
    return Path(folder)


def _path(name: str) -> Path:
    if name in PAPER_SETS + STREAMS:
        folder = "paper" if name in PAPER_SETS else "streams"
        path = data_folder() / folder / f"{name}.npz"
    else:
        path = data_folder() / "events" / f"{name}.parquet"
    if not path.is_file():
        raise MissingData(f"The data set {path} is missing.")
    return path


def load(name: str) -> tuple[Rows, Labels]:
    """A whole set, in its stored order and units."""
    if _path(name).suffix == ".parquet":
        return _load_table(_path(name))
    with np.load(_path(name)) as arrays:
        X = np.ascontiguousarray(arrays["X"], dtype=np.float64)
        return X, arrays["y"].astype(np.int64)


def _load_table(path: Path) -> tuple[Rows, Labels]:
    """A table of numbers, with each gap filled by its column's median."""
    import pandas as pd

    table = pd.read_parquet(path)
    y = np.where(table.pop("label"), 1, -1)
    return np.ascontiguousarray(table.fillna(table.median()), dtype=np.float64), y


def folds(name: str, n_columns: int = 1) -> Iterator[Split]:
    """The paper's protocol: five folds for each of up to four stored partitions."""
    X, y = load(name)
    with np.load(_path(name)) as arrays:
        columns = arrays["folds"].T[:n_columns]
    for column in columns:
        for test in (column == fold for fold in range(5)):
            yield Split(X[~test], y[~test], X[test], y[test])


def shuffled(name: str) -> Split:
    """The shuffled protocol: one fixed permutation, of which 70% is trained on."""
    X, y = load(name)
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.split(order, [int(0.7 * len(y))])
    return Split(X[train], y[train], X[test], y[test])


def splits(name: str) -> list[Split]:
    """The folds of one of the paper's sets, or the one split of a stream."""
    return list(folds(name)) if name in PAPER_SETS else [shuffled(name)]


def generated(n_rows: int, n_features: int, *, positive_rate: float = 0.05) -> Split:
    """A nonlinear problem of any size, with `n_rows` in each half and unit variance.

    The features are noisy mixtures of four hidden ones, so that the problem is about
    as hard at any width. Positives lie in a small cloud inside the negatives' cloud.
    """
    rng = np.random.default_rng(0)
    y = np.where(rng.random(2 * n_rows) < positive_rate, 1, -1)
    hidden = rng.standard_normal((2 * n_rows, 4))
    hidden[y == 1] = 0.4 * hidden[y == 1] + 0.6
    mixing = np.random.default_rng(1).standard_normal((4, n_features))
    X = hidden @ (0.98 * mixing / np.linalg.norm(mixing, axis=0))
    X += 0.2 * rng.standard_normal(X.shape)
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])
