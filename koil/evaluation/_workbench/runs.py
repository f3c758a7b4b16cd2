"""One candidate on one deal of one stream: the job that a worker gets."""

import io
import pickle
import time
import warnings
from dataclasses import dataclass, field
from inspect import isroutine
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import clone

from koil._rankers.scaled import ScaledRanker
from koil.evaluation._ranking import rank
from koil.evaluation._workbench.candidates import Candidate
from koil.evaluation._workbench.streams import Deal, Stream

Floats = NDArray[np.float64]

N_SEGMENTS = 10
_N_SNAPSHOTS = 150
_SAMPLE_ROWS = 1000  # from which the scaling is taken
_KEPT = np.dtype(
    [("n_seen", np.int64), ("row", np.int64), ("positive", bool), ("weight", float)]
)


@dataclass
class Run:
    auc: float
    auc_by_segment: Floats  # NaN where a segment holds one class
    n_rows: int
    seconds: float
    n_bytes: int
    n_vectors: int
    # For a user's data: its rows, and what each adds to the AUC.
    influences: tuple[NDArray[np.intp], Floats] | None
    history: NDArray[Any] | None
    warned: list[str] = field(default_factory=list)


def run(
    candidate: Candidate,
    name: str,
    stream: Stream,
    seed: list[int],
    *,
    scale: bool,
    traced: bool,
) -> Run:
    """Score each row and then learn it. The rows follow from `seed` alone."""
    deal = stream.deal(np.random.default_rng([0, *seed]))
    if deal.positive.all() or not deal.positive.any():
        raise ValueError(
            f"A run of {len(deal.positive):,} rows of {name} holds one class only, so "
            "it has no AUC. Use more rows."
        )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        try:
            ranker = ScaledRanker(
                _seeded(candidate.learner, seed),
                deal.X[:_SAMPLE_ROWS],
                names=stream.feature_names,
                random_state=None,
                scale=scale,
                calibrated=False,
            )
            result = _measure(ranker, deal, traced)
        except ValueError as error:
            raise ValueError(f"{candidate.name} failed on {name}. {error}") from error
        except Exception as error:
            error.add_note(f"This was {candidate.name}, on {name}.")
            raise
    result.warned = [str(warning.message) for warning in caught]
    return result


def _seeded(learner: Any, seed: list[int]) -> Any:
    """A learner with a seed of its own gets a series of its own."""
    own = learner.random_state
    entropy = [1, *seed] + ([1 + own] if isinstance(own, int | np.integer) else [])
    state = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    return clone(learner).set_params(random_state=state)


def _measure(ranker: ScaledRanker, deal: Deal, traced: bool) -> Run:
    X, positive, rows = deal
    scores, sides = np.empty(len(positive)), positive.view(np.uint8)
    seconds, snapshots = 0.0, []
    for part in _parts(len(scores), _N_SNAPSHOTS if traced else 1):
        batch, started = X[part], time.process_time()
        scores[part] = ranker.test_then_train(batch, sides[part], None)[0]
        seconds += time.process_time() - started
        if traced:
            snapshots.append(_snapshot(ranker.learner, part.stop))
    by_segment = np.full(N_SEGMENTS, np.nan)
    for i, part in enumerate(_parts(len(scores), N_SEGMENTS)):
        if 0 < positive[part].sum() < len(positive[part]):
            by_segment[i] = rank(positive[part], scores[part]).auc
    return Run(
        auc=rank(positive, scores).auc,
        auc_by_segment=by_segment,
        n_rows=len(scores),
        seconds=max(seconds, time.get_clock_info("process_time").resolution),
        n_bytes=_size(ranker.learner),
        n_vectors=int(ranker.learner.n_support_.sum()),
        influences=None if rows is None else (rows, _influences(positive, scores)),
        history=np.concatenate(snapshots) if traced else None,
    )


def _parts(n_rows: int, n_parts: int) -> list[slice]:
    edges = np.linspace(0, n_rows, min(n_parts, n_rows) + 1, dtype=int)
    return [slice(*pair) for pair in pairwise(edges.tolist())]


def _influences(positive: NDArray[np.bool_], scores: Floats) -> Floats:
    """The share of the other class that each row is rightly ranked against, less the
    mean. The AUC's variance over samples of rows follows from these (DeLong, 1988)."""
    shares = rankdata(scores)
    for members, sign in [(positive, 1), (~positive, -1)]:
        below = (shares[members] - rankdata(scores[members])) / np.sum(~members)
        shares[members] = sign * (below - below.mean())
    return shares


def _snapshot(model: Any, n_seen: int) -> NDArray[Any]:
    """The rows that a model keeps; of an ensemble, those of its weightiest member."""
    with model._fitted_learner() as learner:
        if hasattr(learner, "learners"):
            learner = learner.learners[int(learner.weights().argmax())]
        buffers, weights = learner.get_state()["buffers"], learner.support()[1]
    order = np.lexsort([buffers["arrivals"], buffers["positive"]])  # as in `support`
    kept = np.empty(len(order), _KEPT)
    kept["n_seen"], kept["weight"] = n_seen, weights
    kept["row"], kept["positive"] = (
        buffers["arrivals"][order],
        buffers["positive"][order],
    )
    return kept


class _StatePickler(pickle.Pickler):
    """Leaves code out, as a model file does; a candidate's may have no name."""

    def persistent_id(self, value: Any) -> str | None:
        return "" if isinstance(value, type) or isroutine(value) else None


def _size(model: Any) -> int:
    file = io.BytesIO()
    _StatePickler(file, pickle.HIGHEST_PROTOCOL).dump(model)
    return file.tell()
