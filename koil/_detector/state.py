"""All that a fitted detector holds, and the checks on what callers give it."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from koil._detector.engine import Engine
from koil._detector.labelling import Labelling
from koil._detector.recipe import is_sparse
from koil._estimators.weights import check_weights
from koil._features import Classes, Schema, Table, as_table
from koil._features.layouts import SparseLayout
from koil._features.tables import ColumnTable
from koil._rankers.base import Rows


@dataclass
class Weighing:
    """Divides each weight by the mean so far, since only their ratios should count."""

    total: float = 0.0
    count: int = 0

    def after(self, weights: ArrayLike | None, n: int) -> tuple["Weighing", Any]:
        """Return the weighing once these weights are seen, and their scaled values."""
        checked = check_weights(weights, n)
        if checked is None or not n:
            return self, None
        totals = np.cumsum(np.append(self.total, checked))[1:]
        counts = self.count + np.cumsum(checked > 0)
        if not np.isfinite(totals[-1]):
            raise ValueError("`sample_weight=` is too large: its sum overflows.")
        shares = np.divide(checked, totals, out=np.zeros(n), where=checked > 0)
        return Weighing(float(totals[-1]), int(counts[-1])), shares * counts


@dataclass
class State:
    """An engine, with what translates between it and its caller.

    Attributes
    ----------
    shaping : dict
        The parameters that cannot change in mid-stream, as they were at its start.
    names : list of str or None
        The columns of the first rows, in their order; None if they had no names.
    origin : str
        "command" once `koil train` has taught it, and "learner" if it wraps a bare one.
    last_run : dict
        The results of the last pass that reached the end of its file.
    unfinished : dict or None
        In a checkpoint, the fingerprint of the "file" and the "rows" learned from it.
    """

    engine: Engine
    shaping: dict[str, Any]
    labelling: Labelling | None = None
    weighing: Weighing = field(default_factory=Weighing)
    names: list[str] | None = None
    origin: Literal["python", "command", "learner"] = "python"
    last_run: dict[str, Any] = field(default_factory=dict)
    unfinished: dict[str, Any] | None = None

    @property
    def is_started(self) -> bool:
        return hasattr(self.engine, "stream")

    @property
    def sign(self) -> float:
        """Turns a score for the positive label into one for `classes_[1]`."""
        return 1.0 if self.labelling is None else self.labelling.sign

    @property
    def labelled_schema(self) -> Schema:
        """A copy of the schema, by which a file's labels are read as the caller's."""
        schema = self.engine.schema
        classes = self.labelling.classes if self.labelling else schema._classes
        return schema.with_label(schema.label, classes)

    @property
    def n_rows_before_stop(self) -> int:
        return int(self.unfinished["rows"]) if self.unfinished else 0

    @property
    def n_columns(self) -> int:
        schema = self.engine.schema
        return schema.n_features if is_sparse(schema) else len(self._column_names)

    @property
    def _column_names(self) -> list[str]:
        return self.names or [f"x{j}" for j in range(len(self.engine.schema.names))]

    def stopped_in(self, fingerprint: str | None) -> bool:
        return self.unfinished is not None and self.unfinished["file"] == fingerprint

    def to_rows(self, X: Any) -> Table | Rows:
        """Return a table with the model's names for its columns, or a CSR matrix."""
        if not self.is_started:
            return self._first_rows(X)
        if is_sparse(self.engine.schema):
            matrix = to_csr(X)
            self._check_width(matrix.shape[1])
            return matrix
        table = as_table(X.toarray() if sparse.issparse(X) else X)
        if not isinstance(table, ColumnTable):
            return table
        if self.names is not None and _has_names(X):
            return table
        self._check_width(len(table.names))
        if self.names is not None:
            warnings.warn(
                "X does not have valid feature names, but Detector was fitted with "
                "feature names. Its columns are taken in their order.",
                stacklevel=4,
            )
        columns = zip(self._column_names, table.columns.values(), strict=True)
        return ColumnTable(dict(columns), len(table))

    def to_record(self, x: Any) -> Any:
        """Return a dict or a Series as it is, and give a row of values its names."""
        if type(x) is not dict and _has_names(x) and len(table := as_table(x)) == 1:
            x = table.to_records()[0]
        if hasattr(x, "items"):
            if self.names is None and not self.is_started:
                self.names = []
            return x
        if self.is_started and is_sparse(self.engine.schema):
            return x
        if isinstance(x, str | bytes) or np.ndim(x) != 1 or hasattr(x[0], "items"):
            raise TypeError(f"Expected one record, as a dict, not {type(x).__name__}.")
        if not self.is_started:
            return {f"x{j}": value for j, value in enumerate(x)}
        self._check_width(len(x))
        return dict(zip(self._column_names, x, strict=True))

    def name_columns(self) -> None:
        """Keep `names` in step with a young schema, which may gain and lose fields."""
        if self.names is not None:
            known = self.engine.schema.names
            kept = [name for name in self.names if name in known]
            self.names = list(dict.fromkeys([*kept, *known]))

    def _first_rows(self, X: Any) -> Table | Rows:
        if sparse.issparse(X):
            matrix = to_csr(X)
            layout = SparseLayout(0, matrix.shape[1])
            self.engine.fix_schema(Schema(layout, Classes(["1"])))
            return matrix
        table = as_table(X)
        if not isinstance(table, ColumnTable):
            self.names = []
        elif _has_names(X):
            self.names = table.names
        elif not table.names:
            raise ValueError(
                f"X has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is "
                "required."
            )
        return table

    def _check_width(self, width: int) -> None:
        if width != self.n_columns:
            raise ValueError(
                f"X has {width} features, but Detector is expecting {self.n_columns} "
                "features as input."
            )


def n_rows_in(rows: Table | Rows) -> int:
    return len(rows) if isinstance(rows, Table) else rows.shape[0]


def _has_names(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return bool(X.dtype.names)
    return isinstance(X, Table) or hasattr(type(X), "columns") or _is_arrow(X)


def _is_arrow(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") and getattr(X, "ndim", 2) == 2


def to_csr(X: Any) -> Rows:
    if np.ndim(X) != 2:
        raise ValueError(f"Expected a 2D matrix of numbers, got shape {np.shape(X)}.")
    matrix = sparse.csr_matrix(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix
