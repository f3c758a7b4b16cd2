"""Changes the scaling without forgetting; merging two models is the same operation.

Nothing here touches a learner, so an error or Ctrl-C on the way leaves it whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.sparse import issparse

from koil._core.bayesian import prior, relevance
from koil._core.bayesian.anchored_vectors import find_anchor
from koil._core.bayesian.changes import ColumnChange, follow_changes
from koil._core.bayesian.linalg import invert, product, solve
from koil._core.bayesian.model import Model
from koil._core.bayesian.posterior import Posterior
from koil._core.bayesian.records import Array, dense_columns
from koil._core.bayesian.review import review
from koil._core.bayesian.scaler import ColumnScaler
from koil._core.bayesian.schedule import Schedule
from koil._core.bayesian.statistics import Statistics
from koil._core.bayesian.symmetric import SymmetricMatrix
from koil._core.buffers import Buffers
from koil._core.slopes import distance_of
from koil._matrices import Matrix, stack

# The share of its certainty that the posterior keeps when a column has changed.
RETENTION_AT_A_CHANGE = 0.98


@dataclass
class Snapshot:
    """A model's stored rows by slot, its posterior over them, and its statistics."""

    raw: Matrix
    positive: NDArray[np.bool_]
    arrivals: NDArray[np.int64]
    n_seen: NDArray[np.int64]
    a: Array
    S: Array
    covariance: Array  # the prior that `a` and `S` were learned under
    statistics: Statistics | None
    changes: list[ColumnChange] = field(default_factory=list)  # `raw` has followed them

    def joined(self, other: "Snapshot") -> "Snapshot":
        """Both models side by side, as if under priors independent of each other."""
        mine, theirs = self.statistics, other.statistics
        return Snapshot(
            raw=stack([self.raw, other.raw]),
            positive=np.append(self.positive, other.positive),
            arrivals=np.append(self.arrivals, other.arrivals + self.n_seen.sum()),
            n_seen=self.n_seen + other.n_seen,
            a=np.append(self.a, other.a),
            S=block_diag(self.S, other.S),
            covariance=block_diag(self.covariance, other.covariance),
            statistics=mine.pooled(theirs) if mine and theirs else None,
        )


def take_snapshot(model: Model) -> Snapshot:
    """Copy a model, with the lessons of its fresh rows drawn."""
    buffers, raw, changes = model.buffers, model.raw_rows(), list[ColumnChange]()
    vectors, positive, arrivals = buffers.stored()
    n_seen = model.rows_seen()
    a, S = model.posterior.caught_up_weights(), model.posterior.C.to_array()
    S -= model.posterior.Q.to_array()
    statistics = model.scaler.statistics(with_zeros=True)
    if statistics and statistics.n_fresh.any():
        raw, changes = follow_changes(statistics, raw, n_seen.sum() - arrivals)
        if changes:
            a, S = a * RETENTION_AT_A_CHANGE**0.5, S * RETENTION_AT_A_CHANGE
        else:
            _tune(statistics, buffers, raw, vectors, a, S)
        statistics.settle()
    covariance = prior.prior_covariance(buffers)
    return Snapshot(
        raw, positive, arrivals, n_seen, a, S, covariance, statistics, changes
    )


def _tune(
    statistics: Statistics,
    buffers: Any,
    raw: Matrix,
    scaled: Matrix,
    a: Array,
    S: Array,
) -> None:
    has_both_classes = (statistics.n_settled + statistics.n_fresh).all()
    slopes = prior.prior_slopes(buffers) if has_both_classes else None
    if slopes is not None:
        features, lines = statistics.busy(raw)
        vectors = dense_columns(scaled, features)
        manhattan = distance_of(buffers.kernel) == "manhattan"
        relevance.tune_gains(statistics, lines, vectors, slopes, a, S, manhattan)
    relevance.tune_sharpness(statistics)


def rebased(
    old: Snapshot, kernel: object, budgets: Sequence[int | None], schedule: Schedule
) -> Model:
    """The model that the same evidence gives under a new scaling, within budget."""
    statistics = old.statistics if len(old.a) else None
    restarted = statistics is not None and review(statistics, old.raw, old.positive)
    schedule = schedule.after(old.n_seen, restarted or bool(old.changes))
    scaler = _new_scaler(old.statistics, old.raw, schedule.statistics_retention)
    vectors, slots = scaler.scaled(old.raw), np.arange(len(old.a))
    counts = np.bincount(old.positive, minlength=2).tolist()
    pairs = list(zip(budgets, counts, strict=True))
    excess = np.array([max(n - budget, 0) if budget else 0 for budget, n in pairs])
    room = [budget and max(budget, n) for budget, n in pairs]
    buffers = _fill_buffers(old, vectors, slots, kernel, room)

    covariance = prior.prior_covariance(buffers)
    Q = invert(covariance)
    if Q is None:
        raise prior.indefinite_error(kernel)
    a, S = _change_prior(old, covariance)
    C = np.add(S, Q, out=S)
    if not (np.isfinite(a).all() and np.isfinite(C).all()):
        raise prior.overflow_error(kernel)

    if excess.any():
        posterior = Posterior(a, SymmetricMatrix(C, len(a)), SymmetricMatrix(Q, len(a)))
        slots = _trim(posterior, old.positive, excess)
        a, C, Q = a[: len(slots)], posterior.C.to_array(), posterior.Q.to_array()
        buffers = _fill_buffers(old, vectors, slots, kernel, budgets)
    may_anchor = scaler.enabled and not scaler.sparse and len(slots) > 0
    return Model(
        scaler=scaler,
        buffers=buffers,
        raw=old.raw[slots],
        a=a,
        C=SymmetricMatrix(C, buffers.capacity + 1),
        Q=SymmetricMatrix(Q, buffers.capacity + 1),
        schedule=schedule,
        anchor=find_anchor(vectors) if may_anchor else None,
    )


def _new_scaler(
    statistics: Statistics | None, raw: Matrix, retention: float
) -> ColumnScaler:
    n_rows, n_features = raw.shape
    if not statistics or not n_rows:
        return ColumnScaler(statistics, n_features=n_features, sparse=issparse(raw))
    statistics.forget(retention)
    scaler = ColumnScaler(statistics, n_features=n_features, sparse=issparse(raw))
    vectors = scaler.scaled(raw)
    variance = (vectors**2).sum() / n_rows - (vectors.mean(axis=0) ** 2).sum()
    # Kernels set their default width for columns of unit variance.
    wanted = statistics.sharpness * n_features
    scaler.stretch(np.sqrt(wanted / (variance if variance > 1e-9 else 1.0)))
    return scaler


def _fill_buffers(
    old: Snapshot,
    vectors: Matrix,
    slots: NDArray[np.intp],
    kernel: object,
    budgets: Sequence[int | None],
) -> Any:
    n, n_features = len(slots), vectors.shape[1]
    buffers = Buffers(
        kernel=kernel, budgets=budgets, n_features=n_features, sparse=issparse(vectors)
    )
    buffers.set_state(
        {
            "kernel": kernel,
            "vectors": vectors[slots],
            "positive": old.positive[slots],
            "arrivals": old.arrivals[slots],
            "n_seen": old.n_seen,
            "weights": np.zeros(n),
            "diagonal": np.zeros(n),
            "gram": np.zeros((n, n)),
        }
    )
    prior.compute_similarities(buffers)
    return buffers


def _change_prior(old: Snapshot, covariance: Array) -> tuple[Array, Array]:
    """The a and S that have the old model's likelihood and this prior."""
    # In units of each vector's own deviation, if the kernel's values are far apart.
    sd = np.sqrt(covariance.diagonal())
    S, a, change = old.S, old.a, old.covariance - covariance
    if uneven := len(sd) and sd.max() > 2 * sd.min():
        units = np.outer(sd, sd)
        S, a, change = S * units, a * sd, change / units
    system = product(S, change)
    system.flat[:: len(sd) + 1] += 1
    solution = solve(system, np.column_stack([S, a]))
    a, S = solution[:, -1].copy(), solution[:, :-1] + solution[:, :-1].T
    S /= 2
    return (a / sd, S / units) if uneven else (a, S)


def _trim(
    posterior: Posterior, positive: NDArray[np.bool_], excess: Array
) -> NDArray[np.intp]:
    """Remove the cheapest vectors of a class in excess; return who is in each slot."""
    slots, sides = np.arange(len(positive)), positive.astype(np.intp)
    while excess.max() > 0:
        removable = excess[sides[slots]] > 0
        leaver = int(np.where(removable, posterior.removal_costs(), np.inf).argmin())
        posterior.drop(leaver)
        excess[sides[slots[leaver]]] -= 1
        slots[leaver] = slots[-1]
        slots = slots[:-1]
    return slots
