"""The rows of each run: drawn anew, or dealt from a user's data."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from koil._estimators import labels
from koil._parameters import ParameterError
from koil.datasets._mixtures import STREAMS, make_stream

_GENERATED_ROWS = 20_000
# Runs in a fixed order would all be one run if each did not leave out a few rows.
_SHARE_KEPT_IN_ORDER = 0.9
_FEWEST_OF_A_CLASS = 5


class Deal(NamedTuple):
    X: Any
    positive: NDArray[np.bool_]
    rows: NDArray[np.intp] | None  # where they are in the user's data


@dataclass(frozen=True)
class Generated:
    recipe: str
    n_rows: int
    feature_names = None

    @property
    def key(self) -> int:
        """Seeds its runs, whichever other streams come with it."""
        return list(STREAMS).index(self.recipe)

    def deal(self, rng: np.random.Generator) -> Deal:
        X, y = make_stream(self.recipe, n_rows=self.n_rows, random_state=rng)
        return Deal(X, y > 0, None)


@dataclass(frozen=True)
class Given:
    X: Any
    positive: NDArray[np.bool_]
    feature_names: Sequence[str] | None
    shuffle: bool
    n_rows: int

    @property
    def key(self) -> int:
        return len(self.positive)

    def deal(self, rng: np.random.Generator) -> Deal:
        if self.shuffle:
            rows = rng.permutation(len(self.positive))[: self.n_rows]
        else:
            rows = rng.permutation(self.n_rows)
            rows = np.sort(rows[: round(_SHARE_KEPT_IN_ORDER * self.n_rows)])
        return Deal(self.X[rows], self.positive[rows], rows)


Stream = Generated | Given


def open_streams(
    sources: Any, n_rows: int | None, shuffle: bool, options: Mapping[str, Any]
) -> dict[str, Stream]:
    return {
        name: Generated(source, n_rows or _GENERATED_ROWS)
        if isinstance(source, str)
        else _given(name, source, n_rows, shuffle)
        for name, source in read_files(sources, options).items()
    }


def read_files(sources: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Name every source, and put each file's rows in the place of its path."""
    read, n_files = {}, 0
    for name, source in _named(sources):
        if name in read:
            raise ValueError(f"The stream {name} is given twice.")
        is_file = not (_is_bundled(source) or _is_data(source))
        read[name] = _read(name, source, options) if is_file else source
        n_files += is_file
    if options and not n_files:
        raise ValueError(f"There is no file to read with `{min(options)}=`.")
    return read


def _named(sources: Any) -> list[tuple[str, Any]]:
    if sources is None:
        sources = list(STREAMS)
    elif isinstance(sources, str | os.PathLike) or _is_data(sources):
        sources = [sources]
    each = sources.values() if isinstance(sources, Mapping) else sources
    if not (
        isinstance(sources, Mapping | list | tuple)
        and sources
        and all(isinstance(s, str | os.PathLike) or _is_data(s) for s in each)
    ):
        expected = "one or more paths, pairs (X, y) or names of bundled streams"
        raise ParameterError("streams", expected, sources)
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    return [
        (os.fsdecode(s) if isinstance(s, str | os.PathLike) else f"stream {i}", s)
        for i, s in enumerate(sources, 1)
    ]


def _is_bundled(source: Any) -> bool:
    return isinstance(source, str) and source in STREAMS and not os.path.isfile(source)


def _is_data(source: Any) -> bool:
    """Whether this is (X, y), or (X, y, schema) as `koil.io.load` returns it."""
    return (
        isinstance(source, tuple | list)
        and len(source) in (2, 3)
        and not isinstance(source[0], str | os.PathLike | tuple)
        and (isinstance(source, tuple) or hasattr(source[0], "shape"))
    )


def _read(name: str, source: Any, options: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    from koil import io  # which needs an extra

    X, y, schema = io.load(source, **options)
    if y is None:
        raise ValueError(f"{name} has no labels. Name their column with `label=`.")
    return X, y, schema


def _given(name: str, data: Any, n_rows: int | None, shuffle: bool) -> Given:
    X, y, *schema = data
    names = schema[0].feature_names if schema else None
    X = check_array(
        X, accept_sparse="csr", dtype=np.float64, order="C", ensure_all_finite=False
    )
    y = labels.check_labels(y, X.shape[0])
    sides = labels.to_sides(y, labels.find_classes(y, name))
    n_rows = min(n_rows or len(sides), len(sides))
    if not shuffle:
        X, sides = X[:n_rows], sides[:n_rows]
    n_rarer = np.bincount(sides, minlength=2).min() * n_rows // len(sides)
    if n_rarer < _FEWEST_OF_A_CLASS:
        raise ValueError(
            f"{name} has {n_rarer} of its rarer class in {n_rows:,} rows, which is too "
            "few to tell candidates apart."
        )
    if not shuffle and labels.is_sorted_by_class(sides):
        warnings.warn(
            f"{name} is sorted by class, so in its order the AUC says little. Leave "
            "out `shuffle=False`.",
            stacklevel=2,
        )
    return Given(X, sides.astype(bool), names, shuffle, n_rows)
