"""A model's first state: empty, or read from a file that may be damaged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from koil._core.arrays import check_memory
from koil._core.bayesian.linalg import mirrored
from koil._core.bayesian.rebase import Model
from koil._core.bayesian.scaler import Scaler
from koil._core.bayesian.statistics import Array, Statistics, read_raw_rows
from koil._core.buffers import Buffers
from koil._core.state import read_array

# Beyond this many vectors without a budget, a row takes longer than anyone would wait.
MAX_UNLIMITED_SIZE = 2048
MATRICES_IN_A_REBASE = 16


def new_model(
    kernel: object,
    budgets: Sequence[int | None],
    n_features: int,
    sparse: bool,
    scale: bool,
) -> Model:
    size = sum(budget or 0 for budget in budgets)
    check_memory(8 * MATRICES_IN_A_REBASE * size**2, f"A budget of {size:,} vectors")
    no_rows = csr_array((0, n_features)) if sparse else np.zeros((0, n_features))
    statistics = Statistics(sample=no_rows) if scale else None
    return Model(
        scaler=Scaler(statistics, n_features=n_features, sparse=sparse),
        buffers=Buffers(
            kernel=kernel, budgets=budgets, n_features=n_features, sparse=sparse
        ),
        raw=no_rows,
        a=np.zeros(0),
        S=np.zeros((0, 0)),
        Q=np.zeros((0, 0)),
    )


def check_growth(size: int, budgets: Sequence[int | None]) -> None:
    """Refuse more room to buffers of this size, if that is unlimited and too large."""
    limited = sum(budget or 0 for budget in budgets)
    if None in budgets and size >= max(MAX_UNLIMITED_SIZE, 2 * limited):
        raise MemoryError(
            f"The unlimited budget has reached {size:,} vectors, and this learner's "
            "memory and time a row grow with the square of that. Set a budget."
        )


def read_model(state: Mapping[str, Any], blank: Scaler, buffers: Any) -> Model:
    """The rest of the model whose `buffers` are read, for the settings of `blank`."""
    n, n_features = buffers.size, blank.n_features
    if blank.enabled != (state["statistics"] is not None):
        raise ValueError("The saved 'statistics' do not match the parameter 'scale'.")
    statistics = None
    if blank.enabled:
        statistics = Statistics.from_state(state["statistics"], n_features)
    anchored = state.get("anchor") is not None and not blank.sparse
    Q = _read_symmetric(state, "Q", n)
    if (Q.diagonal() <= 0).any():
        raise ValueError("The saved 'Q' is not the inverse of a covariance.")
    return Model(
        scaler=Scaler(statistics, n_features=n_features, sparse=blank.sparse),
        buffers=buffers,
        raw=read_raw_rows(state, "raw", (n, n_features)),
        a=read_array(state["buffers"], "weights", (n,)),
        S=_read_symmetric(state, "S", n),
        Q=Q,
        anchor=read_array(state, "anchor", (n_features,)) if anchored else None,
    )


def _read_symmetric(state: Mapping[str, Any], key: str, n: int) -> Array:
    """A matrix saved as its lower triangle, row by row."""
    lower = np.zeros((n, n))
    lower[np.tril_indices(n)] = read_array(state, key, (n * (n + 1) // 2,))
    return mirrored(lower)
