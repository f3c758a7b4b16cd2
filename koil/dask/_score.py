"""Lazy scoring, partition by partition."""

from copy import deepcopy

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from koil._detector.detector import Detector
from koil._estimators import (
    Estimator,
    StreamClassifier,
    estimator_around,
    learner_of,
)
from koil._matrices import Matrix
from koil.dask._partitions import Collection, check_table, with_structs

Model = Estimator | Detector


def decision_function(model: Model, X: Collection) -> Collection:
    """Score each row, lazily, with the model as it is now.

    Parameters
    ----------
    model : a fitted Detector or learner
    X : Dask array or DataFrame of shape (n_samples, n_features)

    Returns
    -------
    scores : Dask array or Series of shape (n_samples,)
        With the partitions, and for a DataFrame the index, of `X`.
    """
    return _map_method(model, "decision_function", X)


def predict(model: Model, X: Collection) -> Collection:
    """Predict each row's label, lazily; otherwise as `decision_function`."""
    return _map_method(model, "predict", X)


def predict_proba(model: Model, X: Collection) -> Collection:
    """Give each row's probabilities, lazily, in a column for each class.

    Only for a model that has `predict_proba`; otherwise as `decision_function`.
    """
    return _map_method(model, "predict_proba", X)


def _map_method(model: Model, method: str, X: Collection) -> Collection:
    if not isinstance(model, StreamClassifier | Detector):
        raise TypeError(f"Expected one of koil's models, not {type(model).__name__}.")
    X = check_table(X)
    is_array = isinstance(X, da.Array)
    # A call on no rows finds a wrong model or wrong columns now, and gives the type.
    no_rows = np.empty((0, X.shape[1])) if is_array else X._meta
    snapshot = _snapshot(model)
    if isinstance(snapshot, Detector) and not is_array:
        no_rows = _with_fields(no_rows, list(snapshot.columns_))
    meta = score_partition(no_rows, snapshot, method)

    shared = dask.delayed(snapshot, traverse=False)
    if not is_array:
        from koil.dask._frames import Probabilities

        answer = X.map_partitions(score_partition, shared, method, meta=meta)
        return Probabilities(answer.expr) if meta.ndim == 2 else answer
    shape = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (X.chunks[0], (2,))}
    return X.map_blocks(
        score_partition, shared, method, dtype=meta.dtype, meta=meta, **shape
    )


def _with_fields(no_rows: Matrix, known: list[str]) -> Matrix:
    """An empty frame cannot show the fields of its structs, so take the model's."""
    names: list[object] = []
    for name in no_rows.columns:
        fields = [field for field in known if field.startswith(f"{name}.")]
        names += [name] if name in known or not fields else fields
    return no_rows.reindex(columns=list(dict.fromkeys(names)))


def _snapshot(model: Model) -> Model:
    """A copy that needs no plug-in to be registered where it goes."""
    check_is_fitted(model)
    if isinstance(model, Detector):
        snapshot = deepcopy(model)
        with snapshot.pipeline() as pipeline:
            learner = pipeline.model.learner
    else:
        learner = deepcopy(learner_of(model))
    learner.spec = learner.spec.portable().replace(n_jobs=None)  # Dask has the cores
    return snapshot if isinstance(model, Detector) else estimator_around(learner)


def score_partition(X: Matrix, model: Model, method: str) -> Matrix:
    rows = with_structs(X, model.columns_) if isinstance(model, Detector) else X
    answer = getattr(model, method)(rows)
    if not hasattr(X, "columns"):
        return answer
    import pandas as pd

    if answer.ndim == 2:
        return pd.DataFrame(answer, index=X.index, columns=model.classes_)
    return pd.Series(
        answer, index=X.index, name="label" if method == "predict" else "score"
    )
