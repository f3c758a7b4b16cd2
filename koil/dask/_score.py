"""Lazy scoring, partition by partition."""

from copy import deepcopy
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from koil._detector.detector import Detector
from koil._detector.trained import copy_trained, is_trained
from koil._estimators.base import StreamClassifier
from koil._estimators.settings import with_plugins_made
from koil.dask._partitions import check_table

Model = StreamClassifier | Detector


def decision_function(model: Model, X: Any) -> Any:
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


def predict(model: Model, X: Any) -> Any:
    """Predict each row's label, lazily; otherwise as `decision_function`."""
    return _map_method(model, "predict", X)


def predict_proba(model: Model, X: Any) -> Any:
    """Give each row's probabilities, lazily, in a column for each class.

    Only for a model that has `predict_proba`; otherwise as `decision_function`.
    """
    return _map_method(model, "predict_proba", X)


def _map_method(model: Model, method: str, X: Any) -> Any:
    if not isinstance(model, Model):
        raise TypeError(f"Expected one of koil's models, not {type(model).__name__}.")
    X = check_table(X)
    is_array = isinstance(X, da.Array)
    # A call on no rows finds a wrong model or wrong columns now, and gives the type.
    no_rows = np.empty((0, X.shape[1])) if is_array else X._meta
    snapshot = _snapshot(model)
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


def _snapshot(model: Model) -> Any:
    """A copy that needs no plug-in to be registered where it goes."""
    snapshot: Any = copy_trained(model) if is_trained(model) else deepcopy(model)
    check_is_fitted(snapshot)
    learner = getattr(getattr(snapshot, "detector", snapshot), "learner_", snapshot)
    learner.n_jobs = None  # Dask has the cores
    learner._settings = with_plugins_made(learner._settings)
    return snapshot


def score_partition(X: Any, model: Model, method: str) -> Any:
    answer = getattr(model, method)(X)
    if not hasattr(X, "columns"):
        return answer
    import pandas as pd

    if answer.ndim == 2:
        return pd.DataFrame(answer, index=X.index, columns=model.classes_)
    return pd.Series(
        answer, index=X.index, name="label" if method == "predict" else "score"
    )
