"""One candidate on one deal of one stream: the job that a worker gets."""

import io
import pickle
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from inspect import isroutine
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.learner import BayesianLearner
from koil._core.ensemble import EnsembleLearner
from koil._core.pairwise import PairwiseLearner
from koil._detector.pipeline import Pipeline, Rows
from koil._detector.warm_up import SAMPLE_ROWS
from koil._events.lessons import Sides
from koil._events.spans import Span
from koil._learners.learner import AnyLearner
from koil._metrics import Floats, rank
from koil._model.scaled import ScaledRanker
from koil.evaluation._workbench.candidates import Candidate
from koil.evaluation._workbench.intervals import find_influences
from koil.evaluation._workbench.streams import Deal, Recorded, Stream

N_SEGMENTS = 10
_N_SNAPSHOTS = 150
_SCALING_ROWS = 1000  # from which a bare learner's scaling is taken
_KEPT = np.dtype(
    [("n_seen", np.int64), ("row", np.int64), ("positive", bool), ("weight", float)]
)


@dataclass
class Run:
    figures: tuple[float, float]  # AUC and average precision
    auc_by_segment: Floats  # NaN where a segment holds one class
    n_rows: int
    seconds: float
    n_bytes: int
    n_vectors: int
    # For a user's data: its rows, and what each adds to the two figures.
    influences: tuple[NDArray[np.intp], Floats] | None
    history: NDArray[np.void] | None
    warned: list[str] = field(default_factory=list)


# Scores rows and then learns them; returns the scores, and the learner as it then is.
Step = Callable[[Rows, Sides], tuple[Floats, AnyLearner]]


def run(
    candidate: Candidate,
    name: str,
    stream: Stream,
    seed: list[int],
    *,
    delay: Span,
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
            state = _own_seed(candidate, seed)
            if candidate.detector is None:
                step = _bare(candidate, stream, deal, state, scale)
            else:
                step = _in_detector(candidate, stream, state, delay)
            # A Detector tells the kinds of the columns from its first rows together.
            result = _measure(
                step, deal, traced, SAMPLE_ROWS if candidate.detector else 0
            )
        except ValueError as error:
            raise ValueError(f"{candidate.name} failed on {name}. {error}") from error
        except Exception as error:
            error.add_note(f"This was {candidate.name}, on {name}.")
            raise
    result.warned = [str(warning.message) for warning in caught]
    return result


def _own_seed(candidate: Candidate, seed: list[int]) -> int:
    """A candidate with a seed of its own gets a series of its own."""
    seeds = [candidate.learner.parameters["random_state"]]
    seeds += [candidate.detector.random_state] if candidate.detector else []
    own = [1 + int(each) for each in seeds if isinstance(each, int | np.integer)]
    return int(np.random.SeedSequence([1, *seed, *own]).generate_state(1)[0])


def _bare(
    candidate: Candidate, stream: Stream, deal: Deal, seed: int, scale: bool
) -> Step:
    ranker = ScaledRanker(
        candidate.learner.replace(random_state=seed),
        deal.X[:_SCALING_ROWS],
        names=stream.data.feature_names if isinstance(stream, Recorded) else None,
        random_state=None,
        scale=scale,
        calibrated=False,
    )
    return lambda X, y: (ranker.test_then_train(X, y, None)[0], ranker.learner)


def _in_detector(candidate: Candidate, stream: Stream, seed: int, delay: Span) -> Step:
    assert candidate.detector is not None
    settings = replace(
        candidate.detector,
        learner=candidate.learner.replace(random_state=None),
        random_state=seed,
        positive=None,  # the labels are 1 and 0 by now
        negative=None,
        store=None,
        **stream.data.hints if isinstance(stream, Recorded) else {},
    )
    pipeline = Pipeline(settings)

    def step(X: Rows, y: Sides) -> tuple[Floats, AnyLearner]:
        verdicts = pipeline.teach(pipeline.table(X), y, delay=delay)
        return verdicts.scores, pipeline.model.learner

    return step


def _measure(step: Step, deal: Deal, traced: bool, n_first: int) -> Run:
    X, positive, rows = deal
    scores, sides = np.empty(len(positive)), positive.view(np.uint8)
    seconds, snapshots = 0.0, []
    for part in _parts(len(scores), _N_SNAPSHOTS if traced else 1, n_first):
        batch, started = X[part], time.process_time()
        scores[part], learner = step(batch, sides[part])
        seconds += time.process_time() - started
        if traced:
            snapshots.append(_snapshot(learner))
    by_segment = np.full(N_SEGMENTS, np.nan)
    for i, part in enumerate(_parts(len(scores), N_SEGMENTS)):
        if 0 < positive[part].sum() < len(positive[part]):
            by_segment[i] = rank(positive[part], scores[part]).auc
    ranking = rank(positive, scores)
    return Run(
        figures=(ranking.auc, ranking.average_precision),
        auc_by_segment=by_segment,
        n_rows=len(scores),
        seconds=max(seconds, time.get_clock_info("process_time").resolution),
        n_bytes=_size(learner),
        n_vectors=learner.n_vectors,
        influences=None if rows is None else (rows, find_influences(positive, scores)),
        history=np.concatenate(snapshots) if traced else None,
    )


def _parts(n_rows: int, n_parts: int, n_first: int = 0) -> list[slice]:
    edges = np.linspace(0, n_rows, min(n_parts, n_rows) + 1, dtype=int)
    inner = [edge for edge in edges[1:-1].tolist() if edge >= n_first]
    return [slice(*pair) for pair in pairwise([0, *inner, n_rows])]


def _snapshot(learner: AnyLearner) -> NDArray[np.void]:
    """The rows that a learner keeps; of an ensemble, those of its weightiest member."""
    with learner.core as core:
        if isinstance(core, EnsembleLearner):
            core = core.learners[int(core.weights().argmax())]
        assert isinstance(core, PairwiseLearner | BayesianLearner)
        buffers, weights = core.get_state()["buffers"], core.support()[1]
    order = np.lexsort([buffers["arrivals"], buffers["positive"]])  # as in `support`
    kept = np.empty(len(order), _KEPT)
    kept["n_seen"], kept["weight"] = learner.n_rows, weights
    kept["row"] = buffers["arrivals"][order]
    kept["positive"] = buffers["positive"][order]
    return kept


class _StatePickler(pickle.Pickler):
    """Leaves code out, as a model file does; a candidate's may have no name."""

    def persistent_id(self, value: object) -> str | None:
        return "" if isinstance(value, type) or isroutine(value) else None


def _size(learner: AnyLearner) -> int:
    file = io.BytesIO()
    _StatePickler(file, pickle.HIGHEST_PROTOCOL).dump(learner)
    return file.tell()
