"""Checked reading of a saved Bayesian model, which may come from a damaged file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from koil._core.bayesian.linalg import mirrored
from koil._core.bayesian.rebase import Model
from koil._core.bayesian.scaler import Scaler
from koil._core.bayesian.statistics import Array, Statistics, read_raw_rows
from koil._core.state import read_array


def read_model(state: Mapping[str, Any], blank: Scaler, buffers: Any) -> Model:
    """The rest of the model whose `buffers` are read, for the settings of `blank`."""
    n, n_features = buffers.size, blank.n_features
    if blank.enabled != (state["statistics"] is not None):
        raise ValueError("The saved 'statistics' do not match the parameter 'scale'.")
    statistics = features = None
    if blank.enabled:
        statistics = Statistics.from_state(state["statistics"], n_features)
        features = statistics.features
    Q = _read_symmetric(state, "Q", n)
    if (Q.diagonal() <= 0).any():
        raise ValueError("The saved 'Q' is not the inverse of a covariance.")
    return Model(
        scaler=Scaler(statistics, n_features=n_features, sparse=blank.sparse),
        buffers=buffers,
        raw=read_raw_rows(state, "raw", (n, n_features), features),
        a=read_array(state["buffers"], "weights", (n,)),
        S=_read_symmetric(state, "S", n),
        Q=Q,
    )


def _read_symmetric(state: Mapping[str, Any], key: str, n: int) -> Array:
    """A matrix saved as its lower triangle, row by row."""
    lower = np.zeros((n, n))
    lower[np.tril_indices(n)] = read_array(state, key, (n * (n + 1) // 2,))
    return mirrored(lower)
