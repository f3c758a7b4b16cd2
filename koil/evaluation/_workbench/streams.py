"""The rows of each run: drawn anew, or dealt from a user's data."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from koil import io
from koil._core.state import State
from koil._detector.naming import Data, n_rows_in
from koil._detector.pipeline import Pipeline, Rows
from koil._detector.settings import Settings
from koil._detector.warm_up import SAMPLE_ROWS
from koil._events.order import training_order
from koil._labels import Labelling, check_labels, is_sorted_by_class
from koil._metrics import Flags
from koil._parameters import ParameterError
from koil._records import Table, as_table, infer_schema
from koil._runs.files import FileOptions
from koil._runs.history import History
from koil.datasets._mixtures import STREAMS, make_stream

_GENERATED_ROWS = 20_000
# Runs in a fixed order would all be one run if each did not leave out a few rows.
_SHARE_KEPT_IN_ORDER = 0.9
_FEWEST_OF_A_CLASS = 5


class Deal(NamedTuple):
    X: Rows
    positive: Flags
    rows: NDArray[np.intp] | None  # where they are in the user's data


@dataclass(frozen=True)
class Loaded:
    """A user's rows: a raw table, or a matrix.

    `hints` are the `Settings` that came with a file, which say how to read its columns.
    """

    X: Rows
    positive: Flags
    feature_names: Sequence[str] | None = None
    hints: State = field(default_factory=dict)


@dataclass(frozen=True)
class Generated:
    recipe: str
    n_rows: int

    @property
    def key(self) -> int:
        """Seeds its runs, whichever other streams come with it."""
        return list(STREAMS).index(self.recipe)

    def deal(self, rng: np.random.Generator) -> Deal:
        X, y = make_stream(self.recipe, n_rows=self.n_rows, random_state=rng)
        return Deal(X, y > 0, None)


@dataclass(frozen=True)
class Recorded:
    data: Loaded
    shuffle: bool
    n_rows: int

    @property
    def key(self) -> int:
        return len(self.data.positive)

    def deal(self, rng: np.random.Generator) -> Deal:
        if self.shuffle:
            rows = rng.permutation(len(self.data.positive))[: self.n_rows]
        else:
            rows = rng.permutation(self.n_rows)
            rows = np.sort(rows[: round(_SHARE_KEPT_IN_ORDER * self.n_rows)])
        return Deal(self.data.X[rows], self.data.positive[rows], rows)


Stream = Generated | Recorded


def load_streams(
    sources: Data, settings: Settings, options: State, *, raw: bool
) -> dict[str, Loaded | str]:
    """Name and read every source but a bundled one. Tables stay tables if `raw`.

    `settings` say which label is positive and which column is the clock.
    """
    loaded: dict[str, Loaded | str] = {}
    n_files = 0
    for name, source in _named(sources):
        if name in loaded:
            raise ValueError(f"The stream {name} is given twice.")
        if isinstance(source, Loaded) or _is_bundled(source):
            loaded[name] = source
        elif _is_data(source):
            loaded[name] = _from_memory(source, settings, options, raw)
        else:
            loaded[name] = _from_file(source, settings, options, raw)
            n_files += 1
    if not n_files and (unused := options.keys() - {"positive", "negative"}):
        raise ValueError(f"There is no file to read with `{min(unused)}=`.")
    return loaded


def open_stream(
    name: str,
    source: Loaded | str,
    n_rows: int | None,
    shuffle: bool | None,
    settings: Settings,
) -> Stream:
    """Unless `shuffle` decides, a table with a clock keeps its order."""
    if isinstance(source, str):
        return Generated(source, n_rows or _GENERATED_ROWS)
    positive = source.positive
    if shuffle is None:
        shuffle = not _has_clock(source, settings)
    n_rows = min(n_rows or len(positive), len(positive))
    if not shuffle:
        positive = positive[:n_rows]
    n_rarer = np.bincount(positive, minlength=2).min() * n_rows // max(len(positive), 1)
    if n_rarer < _FEWEST_OF_A_CLASS:
        raise ValueError(
            f"{name} has {n_rarer} of its rarer class in {n_rows:,} rows, which is too "
            "few to tell candidates apart."
        )
    if not shuffle and is_sorted_by_class(positive.view(np.uint8)):
        raise ValueError(
            f"{name} is sorted by class, so in its order the AUC says nothing. Pass "
            "`shuffle=True`."
        )
    return Recorded(replace(source, positive=positive), shuffle, n_rows)


def _named(sources: Data) -> list[tuple[str, Data]]:
    if sources is None:
        sources = list(STREAMS)
    elif isinstance(sources, str | os.PathLike) or _is_data(sources):
        sources = [sources]
    each = sources.values() if isinstance(sources, Mapping) else sources
    if not (
        isinstance(sources, Mapping | list | tuple)
        and sources
        and all(isinstance(s, str | os.PathLike | Loaded) or _is_data(s) for s in each)
    ):
        expected = "one or more paths, pairs (X, y) or names of bundled streams"
        raise ParameterError("streams", expected, sources)
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    return [
        (os.fsdecode(s) if isinstance(s, str | os.PathLike) else f"stream {i}", s)
        for i, s in enumerate(sources, 1)
    ]


def _is_bundled(source: object) -> bool:
    return isinstance(source, str) and source in STREAMS and not os.path.isfile(source)


def _is_data(source: object) -> bool:
    """Whether this is (X, y), or (X, y, schema) as `koil.io.load` returns it."""
    return (
        isinstance(source, tuple | list)
        and len(source) in (2, 3)
        and not isinstance(source[0], str | os.PathLike | tuple)
        and (isinstance(source, tuple) or hasattr(source[0], "shape"))
    )


def _from_file(
    source: io.Sources, settings: Settings, options: State, raw: bool
) -> Loaded:
    if not raw:
        X, y, schema = io.load(source, **options)
        if y is None:
            raise ValueError(
                f"{source} has no labels. Name their column with `label=`."
            )
        return Loaded(X, y == 1, schema.feature_names)
    pipeline = Pipeline(settings)
    with History(
        pipeline, source, FileOptions.of(**options), keep_order=True
    ) as history:
        chunks = list(history)
    if not chunks:
        raise ValueError(f"{source} has no labelled rows.")
    whole = io.Chunk.concat(chunks)
    before, after = asdict(settings.hints), asdict(pipeline.settings.hints)
    hints = {
        name: getattr(pipeline.settings, name)
        for name in after
        if after[name] != before[name]
    }
    return _in_order(
        Loaded(whole.rows, np.asarray(whole.labels) == 1, None, hints), settings
    )


def _from_memory(data: Data, settings: Settings, options: State, raw: bool) -> Loaded:
    X, y, *schema = data
    is_table = hasattr(X, "columns") or (isinstance(X, list) and hasattr(X[0], "items"))
    if raw and is_table:
        X = as_table(X)
    else:
        X = check_array(
            X, accept_sparse="csr", dtype=np.float64, order="C", ensure_all_finite=False
        )
    labels = check_labels(y, n_rows_in(X))
    named = (
        options.get(key, getattr(settings, key)) for key in ("positive", "negative")
    )
    sides = Labelling.infer(labels, *named).after(labels)[1]
    names = schema[0].feature_names if schema else None
    return _in_order(Loaded(X, sides.view(bool), names), settings)


def _in_order(data: Loaded, settings: Settings) -> Loaded:
    """A table whose time runs backwards, or in groups, is sorted as for training."""
    if not isinstance(data.X, Table):
        return data
    sides, hints = data.positive.view(np.uint8), replace(settings, **data.hints).hints
    order = training_order(data.X, hints, sides, is_whole=False)
    if order is None:
        return data
    return replace(data, X=data.X[order], positive=data.positive[order])


def _has_clock(data: Loaded, settings: Settings) -> bool:
    if not isinstance(data.X, Table):
        return False
    hints = replace(settings, **data.hints).hints
    with warnings.catch_warnings(action="ignore"):  # the runs will give them
        return infer_schema(data.X[:SAMPLE_ROWS], hints).clock is not None
