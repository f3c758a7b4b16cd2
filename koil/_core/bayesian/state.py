"""A model's state: empty at first, saved, and read from a file that may be damaged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from koil._core.arrays import check_memory
from koil._core.bayesian.model import Model
from koil._core.bayesian.records import read_raw_rows
from koil._core.bayesian.scaler import ColumnScaler
from koil._core.bayesian.schedule import Schedule
from koil._core.bayesian.statistics import Statistics
from koil._core.bayesian.symmetric import SymmetricMatrix, read_symmetric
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
    schedule: Schedule,
) -> Model:
    size = sum(budget or 0 for budget in budgets)
    check_memory(8 * MATRICES_IN_A_REBASE * size**2, f"A budget of {size:,} vectors")
    no_rows = csr_array((0, n_features)) if sparse else np.zeros((0, n_features))
    statistics = Statistics(sample=no_rows) if scale else None
    buffers = Buffers(
        kernel=kernel, budgets=budgets, n_features=n_features, sparse=sparse
    )
    return Model(
        scaler=ColumnScaler(statistics, n_features=n_features, sparse=sparse),
        buffers=buffers,
        raw=no_rows,
        a=np.zeros(0),
        C=SymmetricMatrix(np.zeros((0, 0)), buffers.capacity + 1),
        Q=SymmetricMatrix(np.zeros((0, 0)), buffers.capacity + 1),
        schedule=schedule,
    )


def check_growth(size: int, budgets: Sequence[int | None]) -> None:
    """Refuse more room to buffers of this size, if that is unlimited and too large."""
    limited = sum(budget or 0 for budget in budgets)
    if None in budgets and size >= max(MAX_UNLIMITED_SIZE, 2 * limited):
        raise MemoryError(
            f"The unlimited budget has reached {size:,} vectors, and this learner's "
            "memory and time a row grow with the square of that. Set a budget."
        )


def model_state(model: Model) -> dict[str, Any]:
    statistics = model.scaler.statistics()
    return {
        "buffers": model.buffers.get_state(),
        "raw": model.raw_rows(),
        "C": model.posterior.C.get_state(),
        "Q": model.posterior.Q.get_state(),
        "deferred": model.posterior.get_deferred(),
        "statistics": statistics and statistics.to_state(),
        "anchor": model.anchor(),
    } | model.schedule.get_state()


def read_model(state: Mapping[str, Any], blank: Model) -> Model:
    """Undo `model_state`, with the settings and the buffers of a new model."""
    buffers, n_features, sparse = (
        blank.buffers,
        blank.scaler.n_features,
        blank.scaler.sparse,
    )
    buffers.set_state(state["buffers"])
    n = buffers.size
    if blank.scaler.enabled != (state["statistics"] is not None):
        raise ValueError("The saved 'statistics' do not match the parameter 'scale'.")
    statistics = None
    if blank.scaler.enabled:
        statistics = Statistics.from_state(state["statistics"], n_features)
    anchored = state.get("anchor") is not None and not sparse
    C, Q = (read_symmetric(state, key, n, buffers.capacity + 1) for key in "CQ")
    if (Q.to_array().diagonal() <= 0).any():
        raise ValueError("The saved 'Q' is not the inverse of a covariance.")
    model = Model(
        scaler=ColumnScaler(statistics, n_features=n_features, sparse=sparse),
        buffers=buffers,
        raw=read_raw_rows(state, "raw", (n, n_features)),
        a=read_array(state["buffers"], "weights", (n,)),
        C=C,
        Q=Q,
        schedule=blank.schedule.resumed(state, blank.rows_seen().sum()),
        anchor=read_array(state, "anchor", (n_features,)) if anchored else None,
    )
    model.posterior.set_deferred(state["deferred"])
    return model
