"""A learner for a matrix, with the scaling and the calibration that it lacks."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil._core.calibration import Calibration
from koil._core.front import Front, interleave
from koil._core.state import read_array
from koil._estimators import features
from koil._estimators.base import StreamClassifier
from koil._estimators.bayesian import BayesianKOILClassifier
from koil._estimators.column_changes import warn_of_changes
from koil._estimators.merging import merge_models
from koil._features.scaling import FixedScaling
from koil._matrices import stack
from koil._rankers.base import Floats, Integers, Lessons, Ranker, Rows
from koil._rankers.columns import Names, check_cells, medians, source_columns
from koil._rankers.learners import make_learner, scales_itself, start_learner
from koil._rankers.rescaling import Rescaling

__all__ = ["ScaledRanker", "make_learner"]

# `run` returns to Python this often, which answers Ctrl-C and bounds memory.
_LESSONS_AT_ONCE = 2048
_FEW_ROWS = 256  # not worth cutting into blocks, or sharing among threads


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

    _rescaling: Rescaling | None

    def __init__(
        self,
        learner: str | StreamClassifier,
        sample: Rows,
        *,
        names: Names,
        random_state: int | None,
        scale: bool = True,
        calibrated: bool = True,
    ) -> None:
        model = start_learner(learner, sample, random_state=random_state, scale=scale)
        needs_front = not scales_itself(model)
        self._assemble(
            model,
            names,
            typical=None if sparse.issparse(sample) else medians(sample),
            calibration=Calibration() if calibrated and needs_front else None,
        )
        if scale and self._front is not None:
            self._rescaling = Rescaling(model, self._front)

    def _assemble(
        self,
        learner: StreamClassifier,
        names: Names,
        *,
        typical: Floats | None,
        calibration: Calibration | None = None,
        fixed: Mapping[str, Any] | None = None,
    ) -> None:
        self.learner = learner
        self.names = None if names is None else list(names)
        self._column_of = source_columns(names, learner.n_features_in_)
        self.n_columns = int(self._column_of.max()) + 1
        self._typical = typical  # after any fixed scaling; None for a row of zeros
        self._calibration = calibration
        self._front = None
        if isinstance(learner, BayesianKOILClassifier):
            learner._column_names = self.names
        else:
            self._front = Front(learner._learner, calibration)
        self._rescaling = None
        self._fixed = None
        if fixed:
            self._fixed = FixedScaling.from_state(fixed, learner.n_features_in_)

    @classmethod
    def from_format_1(
        cls,
        learner: StreamClassifier,
        scaler: Mapping[str, Any] | None,
        *,
        names: Names = None,
    ) -> Self:
        """Wrap a fitted learner, and the "scaler" saved with it; keep its scores."""
        if names is None and hasattr(learner, "feature_names_in_"):
            names = learner.feature_names_in_.tolist()
        model: Any = learner
        negatives = model.support_vectors_[: model.n_support_[0]]
        typical = None if sparse.issparse(negatives) else medians(negatives)
        self = cls.__new__(cls)
        self._assemble(learner, names, typical=typical, fixed=scaler)
        return self

    @property
    def calibrated(self) -> bool:
        """Whether Phi(score) is the probability of a positive."""
        return self._calibration is not None or scales_itself(self.learner)

    def score(self, X: Rows) -> Floats:
        return self._score_prepared(self._prepared(X))

    def score_one(self, x: Floats) -> float:
        row = x if self._fixed is None else self._fixed.transform(x)
        score = self._core().score_one(row)
        return float(self.score(x.reshape(1, -1))[0]) if score is None else score

    def test_then_train(
        self, X: Rows, y: NDArray[np.uint8], weights: Floats | None
    ) -> tuple[Floats, Rows]:
        rows, core, scores = self._prepared(X), self._pupil(), np.empty(X.shape[0])
        core.learn(features.blocks(rows, sparse=core.sparse), y, weights, scores)
        self._warn()
        return scores, X

    def run(self, X: Rows, lessons: Lessons) -> tuple[Floats, Rows]:
        rows, scores, n_done = self._prepared(X), np.empty(X.shape[0]), 0
        for start in range(0, len(lessons.y), _LESSONS_AT_ONCE):
            part = slice(start, start + _LESSONS_AT_ONCE)
            n_scored = lessons.n_scored[part]
            scored = slice(n_done, n_scored[-1])
            interleave(
                self._pupil(),
                rows[scored],
                self._prepared(_take(lessons.earlier, X, lessons.rows[part])),
                n_scored - n_done,
                lessons.y[part],
                lessons.weights[part],
                scores[scored],
            )
            n_done = n_scored[-1]
        scores[n_done:] = self._score_prepared(rows[n_done:])
        self._warn()
        return scores, X

    def observe_one(self, x: Floats) -> tuple[float, Floats]:
        return self.score_one(x), x

    def learn_one(
        self, trace: Floats, y: int, weight: float, noted: bool = False
    ) -> None:
        row = trace if self._fixed is None else self._fixed.transform(trace)
        if self._pupil().learn_one(row, y, weight):
            self._warn()
        else:
            label, weights = np.array([y], np.uint8), np.array([weight], float)
            self.test_then_train(trace.reshape(1, -1), label, weights)

    def note(self, trace: Floats, y: int) -> None:
        """Do nothing: a matrix has no entities."""

    def ablatable(self, x: Rows) -> Integers:
        if self._typical is not None:
            return np.arange(self.n_columns)
        return np.unique(self._column_of[x.nonzero()[-1]])

    def ablate(self, x: Rows, masks: NDArray[np.bool_]) -> Floats:
        row = self._prepared_row(x)
        if self._typical is not None:
            row = row.toarray() if sparse.issparse(row) else row
            rows = np.where(masks[:, self._column_of], self._typical, row)
        else:
            row.eliminate_zeros()
            places = np.searchsorted(self.ablatable(x), self._column_of[row.indices])
            lines, cells = np.nonzero(~masks[:, places])
            parts = row.data[cells], (lines, row.indices[cells])
            rows = sparse.csr_array(parts, (len(masks), row.shape[1]))
        return self._score_prepared(rows)

    def similar(self, x: Rows, n: int) -> tuple[Integers, Integers, Floats]:
        row = self._prepared_row(x)
        if self._rescaling is not None:
            row = self._core().scaler.scaled(row)
        lessons, sides, similarities = self.learner._similar(row)
        best = (-similarities).argsort(kind="stable")[:n]
        return lessons[best], sides[best].astype(np.int64), similarities[best]

    def get_state(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "typical": self._typical,
            "fixed_scaling": self._fixed and self._fixed.get_state(),
            "scaling": self._rescaling and self._rescaling.get_state(),
            "calibration": self._calibration and self._calibration.get_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], learner: StreamClassifier) -> Self:
        self, typical, calibration = cls.__new__(cls), None, state["calibration"]
        if state["typical"] is not None:
            typical = read_array(state, "typical", (learner.n_features_in_,))
        self._assemble(
            learner,
            state["names"],
            typical=typical,
            calibration=calibration and Calibration.from_state(calibration),
            fixed=state["fixed_scaling"],
        )
        if state["scaling"] and self._front is not None:
            self._rescaling = Rescaling.from_state(
                state["scaling"], learner, self._front
            )
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.get_state(), self.learner)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        states = [part.get_state() for part in parts]
        forms = [(s["fixed_scaling"], s["scaling"] is None) for s in states]
        if any(form != forms[0] for form in forms):
            raise ValueError(
                "Cannot merge models that scale their columns differently."
            )
        state = states[0]
        if rescalings := [part._rescaling for part in parts if part._rescaling]:
            learner, state["scaling"] = Rescaling.merge(rescalings)
        else:
            learner = merge_models([p.learner for p in parts], same_settings=False)
        if state["calibration"]:
            taught = [s["calibration"] for s in states if s["calibration"]]
            state["calibration"] = Calibration.pooled(taught).get_state()
        return cls.from_state(state, learner)

    def _warn(self) -> None:
        """Tell of what went amiss in learning, and of columns that have changed."""
        self.learner._review()
        while self._rescaling is not None and self._rescaling.news:
            warn_of_changes(*self._rescaling.news.pop(0), self.names, stacklevel=3)

    def _core(self) -> Any:
        """The compiled learner, behind its front if it has one."""
        if self._front is None:
            return self.learner._learner
        self._front.inner = self.learner._learner  # set_params may have replaced it
        return self._front

    def _pupil(self) -> Any:
        if self.learner._changed:
            self.learner._adopt_changes()
        return self._core()

    def _score_prepared(self, rows: Rows) -> Floats:
        if rows.shape[0] > _FEW_ROWS:
            return self.learner._score(rows, self._core())
        scores = np.empty(rows.shape[0])
        self._core().score_rows([rows], scores)
        return scores

    def _prepared(self, X: Rows) -> Rows:
        """The rows as `_core` takes them."""
        if self._fixed is not None:
            return self._fixed.transform(X)
        allow_nan = self._rescaling is not None or self.learner._accepts_nan
        check_cells(X, self.names, allow_nan=allow_nan)
        return X

    def _prepared_row(self, x: Rows) -> Rows:
        """A dense row, or a CSR matrix of one, as a matrix."""
        X = x.reshape(1, -1)
        if self._typical is None:
            X = sparse.csr_array(X, copy=True)
        return self._prepared(X)


def _take(earlier: Rows, X: Rows, rows: Integers) -> Rows:
    """These rows of the two matrices stacked, without stacking all of them."""
    is_new = rows >= earlier.shape[0]
    if is_new.all():
        return X[rows - earlier.shape[0]]
    both = stack([earlier[rows[~is_new]], X[rows[is_new] - earlier.shape[0]]])
    return both[np.argsort(np.argsort(is_new, kind="stable"))]
