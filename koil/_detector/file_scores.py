"""Scores, alerts and reasons for the rows of a file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr

from koil import io
from koil._detector.explaining import explain_row
from koil._detector.owner import StateOwner
from koil._detector.reasons import Explanation
from koil._detector.recipe import is_sparse
from koil._detector.warm_up import dense_row
from koil._rankers.base import Floats, Rows
from koil._rankers.columns import MissingValueError
from koil.alerts import AlertThreshold


@dataclass(frozen=True)
class ScoredBatch:
    """Consecutive rows of a file. `alerts` is None if there is no threshold."""

    lines: NDArray[np.int64]
    ids: list[str] | None
    scores: Floats
    alerts: NDArray[np.bool_] | None
    batch: io.Batch
    X: Rows

    @property
    def probabilities(self) -> Floats:
        return ndtr(self.scores)


class FileScores:
    """An iterable of `ScoredBatch`, and a context manager. It changes no model.

    A threshold for a rate of all rows goes on following the scores, in a copy. For a
    bare learner, scores rise towards the label `positive` in `options`.
    """

    def __init__(
        self,
        detector: StateOwner,
        source: Any,
        options: Mapping[str, Any],
        *,
        alert_rate: float | None = None,
    ) -> None:
        self._detector, self._state = detector, detector._up_to_date()
        self.stream = self._state.engine.stream
        self.threshold = deepcopy(self.stream.threshold)
        if alert_rate and alert_rate != getattr(self.threshold, "alert_rate", None):
            self.threshold = AlertThreshold(alert_rate=alert_rate)
        self._source, self._options, self._sign = source, dict(options), 1.0
        if self._state.origin == "learner" and "positive" in options:
            self._face(options["positive"])

    def __enter__(self) -> "FileScores":
        state, schema = self._state, self._state.engine.schema
        self._is_by_place = state.names is None and not is_sparse(schema)
        options: dict[str, Any]
        if state.origin == "learner" or self._is_by_place:
            assert state.labelling is not None
            options = {"positive": str(state.labelling.positive)} | self._options
            options["features"] = state.names or state.n_columns
        else:
            options = self._options | {"schema": state.labelled_schema}
        self.reader = io.read(self._source, frozen=True, **options)
        return self

    def __exit__(self, *exception: object) -> None:
        self.reader.close()

    def __iter__(self) -> Iterator[ScoredBatch]:
        state = self._state
        for batch in self.reader:
            X = batch.X
            with self._detector._lock, naming_gaps(self.reader, X, batch.lines):
                if self._is_by_place and state.origin != "learner":
                    X = state.engine.encode(state.to_rows(X), learning=False)
                scores = self._sign * state.engine.stream.ranker.score(X)
            alerts = None if self.threshold is None else self.threshold.update(scores)
            yield ScoredBatch(batch.lines, batch.ids, scores, alerts, batch, X)

    def explain(self, scored: ScoredBatch, rows: NDArray[np.intp]) -> list[Explanation]:
        """Explain these rows of a batch, without their similar cases."""
        records: list[dict[str, Any]] = [{}] * len(rows)
        if not sparse.issparse(scored.X):
            records = scored.batch.records(rows)
        if self._is_by_place:
            names = self._state.engine.schema.names
            records = [dict(zip(names, r.values(), strict=False)) for r in records]
        with self._detector._lock:
            return [
                explain_row(
                    self._state, dense_row(scored.X, row), record, 0, self._sign
                )
                for row, record in zip(rows.tolist(), records, strict=True)
            ]

    def _face(self, positive: Any) -> None:
        assert self._state.labelling is not None
        labels = [str(label) for label in self._state.labelling.pair]
        wanted = [str(label) for label in np.ravel(positive)]
        if wanted not in (labels[:1], labels[1:]):
            named = ", ".join(wanted)
            raise ValueError(f"`positive={named}`: the model's labels are {labels}.")
        self._sign = 1.0 if wanted == labels[1:] else -1.0


@contextmanager
def naming_gaps(reader: io.Reader, X: Rows, lines: NDArray[np.int64]) -> Iterator[None]:
    """Give the line and the column, if a learner refuses a missing value."""
    try:
        yield
    except MissingValueError:
        cells, names = sparse.coo_array(X), reader.schema.feature_names
        first = np.isnan(cells.data).argmax()
        name = names[cells.col[first]] if names else "a value"
        raise io.InputError(
            f"{reader.where(lines[cells.row[first]])}: {name} is missing, which this "
            "model cannot take. Fill it in, or train a model that scales its rows."
        ) from None
