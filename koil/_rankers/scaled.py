"""A learner for a matrix, with the scaling and the calibration that it lacks."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from koil._core import replay
from koil._core.calibration import Calibration
from koil._core.state import read_array
from koil._estimators.base import StreamClassifier
from koil._estimators.merging import merge_models
from koil._features.scaling import FixedScaling, total_variance
from koil._matrices import stack
from koil._rankers.base import Floats, Integers, Lessons, Ranker, Rows
from koil._rankers.learners import fill_in_gammas, make_learner, scales_itself

__all__ = ["ScaledRanker", "make_learner"]

# Compiled loops return to Python this often, which answers Ctrl-C and bounds memory.
_MOST_AT_ONCE = 1024


class ScaledRanker(Ranker):
    """Ranks the rows of a matrix, dense with NaN or CSR. A row is its own trace.

    Parameters
    ----------
    learner : str or unfitted learner
        An instance is cloned and keeps its settings; only an unset gamma is filled in.
    sample : matrix
        The first rows, of which there must be one or more. They are not learned.
    names : sequence of str or None, or None
        Each feature's source column, for messages; None for a derived feature.
    random_state : int or None
        Seeds a learner that has no seed of its own.
    scale : bool, default=True
        If False, the learner gets the rows as they are.
    calibrated : bool, default=True
        Whether to make probits of the paper's learners' scores.
    """

    def __init__(
        self,
        learner: str | StreamClassifier,
        sample: Rows,
        *,
        names: Sequence[str | None] | None,
        random_state: int | None,
        scale: bool = True,
        calibrated: bool = True,
    ) -> None:
        is_instance = isinstance(learner, StreamClassifier)
        model = clone(learner) if is_instance else make_learner(learner)
        if model.random_state is None:
            model.set_params(random_state=random_state)
        scaling, calibration = None, None
        if not scales_itself(model):
            scaling = FixedScaling.from_sample(sample) if scale else None
            calibration = Calibration() if calibrated else None
        elif not scale:
            model.set_params(scale=False)
        seen = sample if scaling is None else scaling.transform(sample)
        fill_in_gammas(model, 4 * total_variance(seen))
        model.partial_fit(sample[:0], np.zeros(0, np.int64), classes=[0, 1])
        self._assemble(model, names, scaling, calibration, _typical_row(seen))

    def _assemble(
        self,
        learner: StreamClassifier,
        names: Sequence[str | None] | None,
        scaling: FixedScaling | None,
        calibration: Calibration | None,
        typical: Floats | None,
    ) -> Self:
        if names is not None and len(names) != learner.n_features_in_:
            raise ValueError(
                f"There are {len(names)} names for {learner.n_features_in_} features."
            )
        self.learner = learner
        self.names = None if names is None else list(names)
        self._scaling, self._calibration = scaling, calibration
        self._typical = typical  # as the learner sees it; None for a row of zeros
        self._column_of = _source_columns(self.names, learner.n_features_in_)
        self.n_columns = int(self._column_of.max()) + 1
        return self

    @classmethod
    def from_format_1(
        cls,
        learner: StreamClassifier,
        scaler: Mapping[str, Any] | None,
        *,
        names: Sequence[str | None] | None = None,
    ) -> Self:
        """Wrap a fitted learner, and the "scaler" saved with it; keep its scores."""
        n_features = learner.n_features_in_
        scaling = FixedScaling.from_state(scaler, n_features) if scaler else None
        if names is None and hasattr(learner, "feature_names_in_"):
            names = learner.feature_names_in_.tolist()
        typical = _typical_row(learner.support_vectors_[: learner.n_support_[0]])
        return cls.__new__(cls)._assemble(learner, names, scaling, None, typical)

    @property
    def calibrated(self) -> bool:
        """Whether Phi(score) is the probability of a positive."""
        return self._calibration is not None or scales_itself(self.learner)

    def score(self, X: Rows) -> Floats:
        self._check(X)
        return self._score_scaled(self._scaled(X))

    def _score_scaled(self, rows: Rows) -> Floats:
        scores = self.learner._score(rows, self.learner._learner)
        if self._calibration is not None:
            self._calibration.transform(scores)
        return scores

    def score_one(self, x: Floats) -> float:
        row = x if self._scaling is None else self._scaling.transform(x)
        score = replay.score_one(self.learner._learner, self._calibration, row)
        return float(self.score(x[None])[0]) if score is None else score

    def test_then_train(
        self, X: Rows, y: NDArray[np.uint8], weights: Floats | None
    ) -> tuple[Floats, Rows]:
        self._check(X)
        scores = np.empty(X.shape[0])
        weights = np.ones(len(y)) if weights is None else weights
        for start in range(0, len(scores), _MOST_AT_ONCE):
            part = slice(start, start + _MOST_AT_ONCE)
            replay.test_then_train(
                self._pupil(),
                self._calibration,
                self._scaled(X[part]),
                y[part],
                weights[part],
                scores[part],
            )
            self.learner._review()
        return scores, X

    def run(self, X: Rows, lessons: Lessons) -> tuple[Floats, Rows]:
        self._check(X)
        self._check(lessons.earlier)
        scores, n_done = np.empty(X.shape[0]), 0
        for start in range(0, len(lessons.y), _MOST_AT_ONCE):
            part = slice(start, start + _MOST_AT_ONCE)
            n_scored = lessons.n_scored[part]
            scored = slice(n_done, n_scored[-1])
            replay.replay(
                self._pupil(),
                self._calibration,
                self._scaled(X[scored]),
                self._scaled(_take(lessons.earlier, X, lessons.rows[part])),
                n_scored - n_done,
                lessons.y[part],
                lessons.weights[part],
                scores[scored],
            )
            n_done = n_scored[-1]
            self.learner._review()
        scores[n_done:] = self.score(X[n_done:])
        return scores, X

    def observe_one(self, x: Floats) -> tuple[float, Floats]:
        return self.score_one(x), x

    def learn_one(
        self, trace: Floats, y: int, weight: float, noted: bool = False
    ) -> None:
        row = trace if self._scaling is None else self._scaling.transform(trace)
        if replay.learn_one(self._pupil(), self._calibration, row, y, weight):
            self.learner._review()
        else:
            self.test_then_train(
                trace[None], np.array([y], np.uint8), np.array([weight], float)
            )

    def note(self, trace: Floats, y: int) -> None:
        """Do nothing: a matrix has no entities."""

    def rescore(self, traces: Rows) -> Floats:
        return self.score(traces)

    def ablatable(self, x: Rows) -> Integers:
        if self._typical is not None:
            return np.arange(self.n_columns)
        return np.unique(self._column_of[x.nonzero()[-1]])

    def ablate(self, x: Rows, masks: NDArray[np.bool_]) -> Floats:
        row = self._learner_row(x)
        if self._typical is not None:
            row = row.toarray() if sparse.issparse(row) else row
            rows = np.where(masks[:, self._column_of], self._typical, row)
            return self._score_scaled(rows)
        row = sparse.csr_array(row)
        row.eliminate_zeros()
        places = np.searchsorted(self.ablatable(x), self._column_of[row.indices])
        lines, cells = np.nonzero(~masks[:, places])
        parts = row.data[cells], (lines, row.indices[cells])
        return self._score_scaled(sparse.csr_array(parts, (len(masks), row.shape[1])))

    def similar(self, x: Rows, n: int) -> tuple[Integers, Integers, Floats]:
        lessons, sides, similarities = self.learner._similar(self._learner_row(x))
        best = np.argsort(-similarities, kind="stable")[:n]
        return lessons[best], sides[best].astype(np.int64), similarities[best]

    def _learner_row(self, x: Rows) -> Rows:
        """A dense row, or a CSR matrix of one, as a matrix for the learner."""
        X = x.reshape(1, -1)
        if self._typical is None or self.learner._learner.sparse:
            X = sparse.csr_array(X, copy=True)
        self._check(X)
        return self._scaled(X)

    def get_state(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "typical": self._typical,
            "fixed_scaling": self._scaling and self._scaling.get_state(),
            "calibration": self._calibration and self._calibration.get_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], learner: StreamClassifier) -> Self:
        scaling, calibration = state["fixed_scaling"], state["calibration"]
        shape = (learner.n_features_in_,)
        return cls.__new__(cls)._assemble(
            learner,
            state["names"],
            scaling and FixedScaling.from_state(scaling, learner.n_features_in_),
            calibration and Calibration.from_state(calibration),
            None if state["typical"] is None else read_array(state, "typical", shape),
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        learner = merge_models([part.learner for part in parts], same_settings=False)
        return cls.from_state(parts[0].get_state(), learner)

    def _pupil(self) -> Any:
        """The compiled learner, with any change to its parameters applied."""
        if self.learner._changed:
            self.learner._adopt_changes()
        return self.learner._learner

    def _scaled(self, X: Rows) -> Rows:
        return X if self._scaling is None else self._scaling.transform(X)

    def _check(self, X: Rows) -> None:
        """Refuse the cells that would reach the learner and that it cannot take."""
        if self._scaling is not None or not X.shape[0]:
            return
        values = X.data if sparse.issparse(X) else X.ravel()
        bad = np.isinf(values) if self.learner._accepts_nan else ~np.isfinite(values)
        if not bad.any():
            return
        first = int(bad.argmax())
        j = X.indices[first] if sparse.issparse(X) else first % X.shape[1]
        name = self.names and self.names[j]
        column = f"The column {name!r}" if name else f"Feature {j}, counting from 0,"
        if np.isinf(values[first]):
            raise ValueError(
                f"{column} holds an infinity, which is no number to learn."
            )
        raise ValueError(
            f"{column} has a missing value, which this model cannot take, since it was "
            "trained without scaling. Fill the value in, or train a new model."
        )


def _source_columns(names: Sequence[str | None] | None, n_features: int) -> Integers:
    """Each feature's source column. A feature without a name is one of its own."""
    if names is None:
        return np.arange(n_features)
    places: dict[str | int, int] = {}
    keys = [j if name is None else name for j, name in enumerate(names)]
    return np.array([places.setdefault(key, len(places)) for key in keys])


def _typical_row(X: Rows) -> Floats | None:
    if sparse.issparse(X) or not X.shape[0]:
        return None
    return np.ma.median(np.ma.masked_invalid(X), axis=0).filled(0.0)


def _take(earlier: Rows, X: Rows, rows: NDArray[np.int64]) -> Rows:
    """These rows of the two matrices stacked, without stacking them."""
    is_new = rows >= earlier.shape[0]
    if is_new.all():
        return X[rows - earlier.shape[0]]
    parts = earlier[rows[~is_new]], X[rows[is_new] - earlier.shape[0]]
    both = stack(parts)
    return both[np.argsort(np.argsort(is_new, kind="stable"))]
