"""A model from `koil train` as `koil.load` gives it: a learner of encoded matrices."""

import os
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import ndtr

from koil._detector.detector import Detector
from koil._detector.recipe import has_tokens, is_sparse, source_names
from koil._detector.replay import Labels
from koil._detector.state import to_csr
from koil._estimators.features import as_one_row
from koil._estimators.labels import check_labels, to_sides
from koil._estimators.metadata import as_json, warn_of_own_entry
from koil._estimators.weights import check_weights
from koil._features import Role, Schema
from koil._rankers.base import Floats, Rows

_OWN_ENTRIES = ("feature_encoding", "command_line")


class EncodedModel:
    """Takes the matrices that `koil.io.load(schema=...)` makes, with labels 0 and 1.

    Programs written for the learners that `koil train` used to save keep working: it
    passes for its learner, whose other attributes it forwards. Given frames or dicts,
    it scores them as its `detector` does, rising towards the positive label.
    """

    classes_ = np.array([0, 1])
    detector: Detector
    metadata_: dict[str, Any]

    def __init__(self, detector: Detector) -> None:
        state = detector._fitted()
        schema = state.labelled_schema
        state.engine.fix_schema(state.engine.schema)
        threshold = state.engine.stream.threshold
        own = {
            "feature_encoding": {"schema": schema.to_dict(), "scaler": None},
            "command_line": {
                "version": 1,
                "alerts": threshold and threshold.to_dict(),
                "last_run": deepcopy(state.last_run),
                "unfinished": deepcopy(state.unfinished),
            },
        }
        entries = getattr(detector, "metadata_", {})
        vars(self).update(
            detector=detector, metadata_=entries | deepcopy(own), _own=own
        )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.detector.learner_)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "detector":
            raise AttributeError(name)
        if name in ("observe", "label", "explain", "health", "columns_"):
            return getattr(self.detector, name)
        return getattr(self.detector.learner_, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.detector.learner_.get_params(deep=False):
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _unpickle, (self.detector, self.metadata_)

    def __repr__(self) -> str:
        return f"<{self.detector.learner_!r} behind a Detector's encoding>"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return self.detector.__sklearn_tags__()

    @property
    def n_features_in_(self) -> int:
        return self.detector._fitted().engine.schema.n_features

    @property
    def feature_importances_(self) -> Floats:
        """The learner's weights, each on the first feature of its source column."""
        engine = self.detector._fitted().engine
        ranker: Any = engine.stream.ranker
        weights = ranker.learner.feature_importances_
        if not has_tokens(engine.schema):
            return weights
        starts = {field.name: field.start for field in reversed(engine.schema.fields)}
        importances = np.zeros(engine.schema.n_features)
        for weight, names in zip(weights, ranker.feature_sources, strict=True):
            importances[[starts[name] for name in names]] += weight
        return importances / (importances.sum() or 1.0)

    def set_params(self, **params: Any) -> Self:
        self.detector.set_params(**{f"learner__{k}": v for k, v in params.items()})
        self.detector._up_to_date()
        return self

    def decision_function(self, X: Any, *, return_std: bool = False) -> Any:
        with self.detector._lock:
            ranker, rows = self.detector._fitted().engine.stream.ranker, self._rows(X)
            scores = ranker.score(rows)
            if not return_std:
                return scores
            if hasattr(ranker, "learner_row"):
                rows = np.array([ranker.learner_row(x) for x in rows])
            learner: Any = ranker.learner
            return scores, learner.decision_function(rows, return_std=True)[1]

    def predict_proba(self, X: Any) -> Floats:
        self.detector._fitted().engine.stream.require_probabilities()
        scores = self.decision_function(X)
        return ndtr(np.column_stack([-scores, scores]))

    def predict(self, X: Any) -> NDArray[np.int64]:
        return (self.decision_function(X) > 0).astype(np.int64)

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        return float(
            np.average(self.predict(X) == np.asarray(y), weights=sample_weight)
        )

    def score_one(self, x: Any) -> float:
        rows = [x] if isinstance(x, Mapping) else as_one_row(x)
        return float(self.decision_function(rows)[0])

    def test_then_train(
        self, X: Any, y: ArrayLike, classes: Any = None, sample_weight: Any = None
    ) -> Floats:
        """As for a learner; a row of weight 0 is scored, and leaves no trace."""
        with self.detector._lock:
            engine, rows = self.detector._up_to_date().engine, self._rows(X)
            sides = to_sides(check_labels(y, rows.shape[0]), self.classes_)
            weights = check_weights(sample_weight, len(sides))
            is_used = np.ones(len(sides), bool) if weights is None else weights > 0
            edges = np.flatnonzero(np.diff(is_used)) + 1
            scores = np.empty(len(sides))
            for start, stop in zip([0, *edges], [*edges, len(sides)], strict=True):
                run = slice(start, stop)
                if is_used[run].any():
                    labels = Labels(sides, weights)[run]
                    scores[run] = engine.replay(rows[run], labels, causal=True).scores
                else:
                    scores[run] = engine.stream.ranker.score(rows[run])
            return scores

    def partial_fit(
        self, X: Any, y: ArrayLike, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        self.test_then_train(X, y, classes, sample_weight)
        return self

    def learn_one(
        self, x: Any, y: Any, classes: Any = None, sample_weight: float = 1.0
    ) -> Self:
        rows = [x] if isinstance(x, Mapping) else as_one_row(x)
        return self.partial_fit(rows, [y], classes, sample_weight)

    def fit(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn these rows by the same encoding."""
        with self.detector._lock:
            old, rows = self.detector._fitted(), self._rows(X)
            new = self.detector._new_state()
            new.engine.recipe.scale = old.engine.recipe.scale
            new.engine.fix_schema(old.engine.schema)
            new.labelling, new.names, new.origin = old.labelling, old.names, old.origin
            sides = to_sides(check_labels(y, rows.shape[0]), self.classes_)
            labels = Labels(sides, check_weights(sample_weight, len(sides)))
            new.engine.replay(rows, labels, causal=False)
            self.detector._keep(new)
        return self

    def save(
        self, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None
    ) -> None:
        entries = as_json(self.metadata_ if metadata is None else metadata)
        for name in _OWN_ENTRIES:
            if entries.pop(name, self._own[name]) != self._own[name]:
                warn_of_own_entry(name)
        self.detector.save(path, metadata=entries)
        self.metadata_ = entries | deepcopy(self._own)

    def _rows(self, X: Any) -> Rows:
        state = self.detector._fitted()
        schema = state.engine.schema
        is_records = isinstance(X, list) and X and isinstance(X[0], Mapping)
        if is_records or set(getattr(X, "columns", ())) >= set(
            source_names(schema) or "?"
        ):
            return state.engine.encode(state.to_rows(X), learning=False)
        if is_sparse(schema):
            rows = to_csr(X)
        else:
            rows = np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, float)
        if rows.ndim != 2 or rows.shape[1] != schema.n_features:
            raise ValueError(
                f"X has shape {rows.shape}, but the model is expecting "
                f"{schema.n_features} features, as its schema encodes them."
            )
        _check_hashes(schema, rows)
        return rows


def _check_hashes(schema: Schema, X: Rows) -> None:
    """A hash that was scaled, imputed or cast to float32 is another category."""
    for field in schema.fields:
        if field.role in (Role.CATEGORY, Role.WORDS):
            cells = X[:, field.start]
            hashes = cells[~np.isnan(cells)]
            is_rounded = (
                len(hashes) > 1 and np.ptp(hashes) and not (hashes % 2**20).any()
            )
            if is_rounded or (hashes % 1).any():
                raise ValueError(
                    f"The cells of the column {field.name!r} are not the hashes that "
                    "the schema gives. Pass the matrix of koil.io.load unchanged."
                )


def _unpickle(detector: Detector, metadata: dict[str, Any]) -> EncodedModel:
    model = EncodedModel(detector)
    model.metadata_ = metadata
    return model
