"""The data sets of a reproduction, each with its folds."""

import csv
import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import maxabs_scale, minmax_scale

from koil._matrices import Matrix
from koil.datasets import make_synthetic

Folds = NDArray[np.integer]
Split = tuple[NDArray[np.intp], NDArray[np.intp]]

SYNTHETIC = ("Syn1", "Syn2", "Syn3", "Syn4")
N_FOLDS, N_REPEATS = 5, 4
# A wider LIBSVM file stays sparse.
MAX_DENSE_FEATURES = 1000

_NAME_A_CLASS = "Name the class to rank with --positive NAME=LABEL."
# Also the names on the LIBSVM site: heart, sonar_scale, german.numer_scale, poker.bz2.
_DATA_FILE = re.compile(
    r"(?!README|LICEN[CS]E|SOURCES)(?P<name>[^.]+?)(\.numer)?([._]scale)?"
    r"(\.(npz|libsvm|svmlight|svm|txt))?(\.(bz2|gz|xz|zst))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DataSet:
    name: str
    X: Matrix
    y: NDArray[np.bool_]
    folds: Folds  # a column for each repeat, holding each row's fold
    synthetic: bool = False

    @property
    def budget(self) -> int:
        return 50 if self.synthetic else 100

    def splits(self, repeat: int | None = None) -> list[Split]:
        """The training and test rows of each run, of one repeat or of all."""
        columns = self.folds.T if repeat is None else [self.folds[:, repeat]]
        return [
            (np.flatnonzero(column != fold), np.flatnonzero(column == fold))
            for column in columns
            for fold in np.unique(column)
        ]


def find_sets(
    folder: Path | None, names: Collection[str], positives: Mapping[str, str]
) -> list[DataSet]:
    """The synthetic sets and those in `folder`; with `names`, only those."""
    files = {} if folder is None else _find_files(folder)
    known = [*SYNTHETIC, *files]
    for name in (*names, *positives):
        if name not in known:
            raise ValueError(f"There is no data set {name!r} among {', '.join(known)}.")
    sets = [
        _read(name, files[name], positives.get(name)) if name in files else _draw(name)
        for name in known
        if name in names or not names
    ]
    return sorted(sets, key=lambda data: (not data.synthetic, len(data.y)))


def _find_files(folder: Path) -> dict[str, Path]:
    if (folder / "paper").is_dir():
        folder /= "paper"
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and (match := _DATA_FILE.fullmatch(path.name)):
            if match["name"] in (*SYNTHETIC, *files):
                raise ValueError(f"{path} is a second data set named {match['name']}.")
            files[match["name"]] = path
    if not files:
        raise ValueError(f"{folder} holds no .npz or LIBSVM files.")
    return files


def _draw(name: str) -> DataSet:
    X, y = make_synthetic(name, random_state=0)
    return DataSet(name, X, y > 0, _make_folds(y > 0), synthetic=True)


def _read(name: str, path: Path, positive: str | None) -> DataSet:
    is_npz = path.suffix.lower() == ".npz"
    X, y, folds = (_read_npz if is_npz else _read_libsvm)(path, positive)
    if folds is None:
        if min(y.sum(), (~y).sum()) < N_FOLDS:
            raise ValueError(f"{path} needs at least {N_FOLDS} rows of each class.")
        order = np.random.default_rng(0).permutation(len(y))  # files come sorted
        X, y, folds = X[order], y[order], _make_folds(y[order])
    data = DataSet(name, X, y, folds)
    if any(len(np.unique(y[rows])) < 2 for split in data.splits() for rows in split):
        raise ValueError(f"{path} has a fold that lacks a class, so it has no AUC.")
    return data


def _read_npz(
    path: Path, positive: str | None
) -> tuple[Matrix, NDArray[np.bool_], Folds | None]:
    try:
        with np.load(path) as arrays:
            X, y = arrays["X"].astype(np.float64), arrays["y"]
            folds = arrays.get("folds")
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not an archive of X and y: {error}") from error
    if X.ndim != 2 or y.shape != X.shape[:1] or not np.isfinite(X).all():
        raise ValueError(f"{path} needs a finite matrix X, and a label y for each row.")
    if folds is not None and (folds.ndim != 2 or len(folds) != len(y)):
        raise ValueError(f"The folds of {path} need a row for each row of X.")
    labels = np.unique(y)
    if positive is not None:
        return X, y == (positive if y.dtype.kind == "U" else float(positive)), folds
    if len(labels) != 2:
        raise ValueError(f"{path} has {len(labels)} classes. {_NAME_A_CLASS}")
    return X, y == labels[1], folds


def _read_libsvm(
    path: Path, positive: str | None
) -> tuple[Matrix, NDArray[np.bool_], None]:
    from koil.io import InputError, load  # an extra, which .npz files do not need

    X: Matrix
    y: Matrix
    try:
        X, y, _ = load(
            path, format="libsvm", positive=positive, one_vs_rest=positive is not None
        )
    except InputError as error:
        # The reader's advice on labels is for one file, and here there are many.
        problem, _, advice = str(error).rpartition(". ")
        if not re.search("`(positive|one_vs_rest)=", advice):
            raise
        raise ValueError(f"{problem}. {_NAME_A_CLASS}") from error
    if X.shape[1] <= MAX_DENSE_FEATURES:
        return minmax_scale(X.toarray()), y == 1, None
    return maxabs_scale(X), y == 1, None


def _make_folds(y: NDArray[np.bool_]) -> NDArray[np.int8]:
    folds = np.empty((len(y), N_REPEATS), dtype=np.int8)
    for repeat in range(N_REPEATS):
        splitter = StratifiedKFold(N_FOLDS, shuffle=True, random_state=repeat)
        for fold, (_, test) in enumerate(splitter.split(y, y)):
            folds[test, repeat] = fold
    return folds


@dataclass(frozen=True)
class Published:
    """The paper's own figures, read from beside the data where they are present."""

    # (data set, method) -> the mean AUC and its standard deviation
    auc: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    # (data set,) -> log2 of C and of gamma
    settings: dict[tuple[str, ...], list[float]] = field(default_factory=dict)


def read_published(folder: Path | None) -> Published:
    if folder is None:
        return Published()
    return Published(
        _read_table(folder, "published_auc.csv", ["data", "method"], ["mean", "std"]),
        _read_table(
            folder, "published_settings.csv", ["data"], ["log2_C", "log2_gamma"]
        ),
    )


def _read_table(
    folder: Path, name: str, keys: Sequence[str], values: Sequence[str]
) -> dict[tuple[str, ...], list[float]]:
    """The table of this name in the folder or in the one above it; else nothing."""
    paths = [place / name for place in (folder, folder.resolve().parent)]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        return {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        try:
            return {
                tuple(row[key] for key in keys): [float(row[v]) for v in values]
                for row in reader
            }
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path}, line {reader.line_num}: expected the columns "
                f"{', '.join(keys)} and numbers under {', '.join(values)}."
            ) from error
