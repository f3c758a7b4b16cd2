"""A learner for a matrix, with the scaling and the calibration that it lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from koil._core.front import Calibration, Front, interleave
from koil._core.learner import Learner
from koil._core.state import State, read_array
from koil._learners import LearnerSpec, OnlineLearner, merge_learners
from koil._learners.learner import AnyLearner, warn_of_changes
from koil._learners.spec import AUTO_BUDGET
from koil._matrices import (
    blocks,
    csr,
    dense,
    first_bad_cell,
    is_sparse,
    no_rows,
    stack,
    stays_sparse,
    total_variance,
    widened,
)
from koil._model.base import BOTH, MODEL, Flags, Floats, Integers, Lessons, Ranker, Rows
from koil._model.rescaling import Rescaling, scaled_variance
from koil._records import Field, InputError

Names = Sequence[str | None] | None

# On long streams the paper's learners rank best with a kernel this much wider.
_WIDENING = 4.0
# `run` returns to Python this often, which answers Ctrl-C and bounds memory.
_LESSONS_AT_ONCE = 2048
_FEW_ROWS = 256  # not worth cutting into blocks, or sharing among threads


class MissingValueError(InputError):
    """A learner with no scaling in front of it was given a gap."""


class ScaledRanker(Ranker):
    """Ranks the rows of a matrix, dense with NaN or CSR. A row is its own trace.

    Parameters
    ----------
    learner : str, unfitted estimator or LearnerSpec
        An instance keeps its settings; only an unset gamma is filled in.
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
        learner: object,
        sample: Rows,
        *,
        names: Names,
        random_state: int | None,
        scale: bool = True,
        calibrated: bool = True,
    ) -> None:
        spec = LearnerSpec.of(learner).with_auto_budget(AUTO_BUDGET)
        if spec.parameters["random_state"] is None:
            spec = spec.replace(random_state=random_state)
        if "scale" in spec.settings:
            spec = spec.replace(scale=scale and spec.settings["scale"])
        elif scale:
            spec = spec.with_gammas_for(_WIDENING * scaled_variance(sample.shape[1]))
        else:
            spec = spec.with_gammas_for(total_variance(sample))
        model = OnlineLearner.start(
            spec, n_features=sample.shape[1], sparse=stays_sparse(sample)
        )
        needs_front = not model.scales_itself
        self._assemble(
            model,
            names,
            typical=None if is_sparse(sample) else _medians(sample),
            calibration=Calibration() if calibrated and needs_front else None,
        )
        if scale and self._front is not None:
            self._rescaling = Rescaling(model, self._front)

    def _assemble(
        self,
        learner: AnyLearner,
        names: Names,
        *,
        typical: Floats | None,
        calibration: Calibration | None = None,
        fixed: State | None = None,
    ) -> None:
        self.learner = learner
        self.names = None if names is None else list(names)
        self._column_of = _source_columns(names, learner.n_features)
        self.n_columns = int(self._column_of.max()) + 1
        self._typical = typical  # after any fixed scaling; None for a row of zeros
        self._calibration = calibration
        self._front = None
        if learner.scales_itself:
            learner.shown_names = self.names
        else:
            self._front = Front(learner.core, calibration)
        self._rescaling = None
        self._fixed = None
        if fixed:
            self._fixed = _FixedScaling.from_state(fixed, learner.n_features)

    @property
    def calibrated(self) -> bool:
        """Whether Phi(score) is the probability of a positive."""
        return self._calibration is not None or self.learner.scales_itself

    def score(self, X: Rows) -> Floats:
        return self._score_prepared(self._prepared(X))

    def score_one(self, x: Floats) -> float:
        row = x if self._fixed is None else self._fixed.transform(x)
        score = (self._core() if self._front else self.learner.core).score_one(row)
        return float(self.score(x.reshape(1, -1))[0]) if score is None else score

    def test_then_train(
        self, X: Rows, y: NDArray[np.uint8], weights: Floats | None
    ) -> tuple[Floats, Rows]:
        rows, core, scores = self._prepared(X), self._core(), np.empty(X.shape[0])
        core.learn(blocks(rows, sparse=core.sparse), y, weights, scores)
        self._warn()
        return scores, X

    def run(self, X: Rows, lessons: Lessons) -> tuple[Floats, Rows]:
        rows, scores, n_done = self._prepared(X), np.empty(X.shape[0]), 0
        weights, earlier = lessons.model_weights, self.current(lessons.earlier)
        for start in range(0, len(lessons.y), _LESSONS_AT_ONCE):
            part = slice(start, start + _LESSONS_AT_ONCE)
            n_scored = lessons.n_scored[part]
            scored = slice(n_done, n_scored[-1])
            interleave(
                self._core(),
                rows[scored],
                self._prepared(_take(earlier, X, lessons.rows[part])),
                n_scored - n_done,
                lessons.y[part],
                weights[part],
                scores[scored],
            )
            n_done = n_scored[-1]
        scores[n_done:] = self._score_prepared(rows[n_done:])
        self._warn()
        return scores, X

    def observe_one(self, x: Floats) -> tuple[float, Floats]:
        return self.score_one(x), x

    def learn_one(
        self, trace: Floats, y: int, weight: float, parts: int = BOTH
    ) -> None:
        if not parts & MODEL:
            return
        row = (
            trace if self._fixed is None else self._fixed.transform(self.current(trace))
        )
        core = self._core() if self._front else self.learner.core
        if not core.learn_one(row, y, weight):
            label, weights = np.array([y], np.uint8), np.array([weight], float)
            self.test_then_train(self.current(trace).reshape(1, -1), label, weights)
        elif self._front or core.has_news or not self.learner.kernel_judged:
            self._warn()

    def current(self, traces: Rows, origin: Self | None = None) -> Rows:
        width, n_features = traces.shape[-1], self.learner.n_features
        if width == n_features:
            return traces
        if not traces.shape[0]:
            return no_rows(n_features, is_sparse(traces))
        fill = np.nan if self._accepts_nan or self._fixed else 0.0
        return widened(traces, np.arange(width), n_features, fill)

    def grow(self, fields: Sequence[Field], sample: Floats) -> None:
        self.widen([field.name for field in fields for _ in range(field.width)], sample)

    def widen(
        self, names: Names, sample: Rows, places: NDArray[np.intp] | None = None
    ) -> None:
        """Take rows as wide as `sample`, with today's feature j at `places[j]`.

        By default they keep their places. Stored rows count as missing in the others.
        """
        n_features, fixed, typical = sample.shape[1], self._fixed, self._typical
        places = np.arange(self.learner.n_features) if places is None else places
        _source_columns(names, n_features)  # refuses before anything has changed
        if typical is not None:
            typical = _medians(dense(sample))
            typical[places] = self._typical
        if fixed is not None:
            fixed = _FixedScaling(
                widened(fixed.centres, places, n_features, 0.0),
                widened(fixed.spreads, places, n_features, 1.0),
            )
        self._warn()
        scaling = self._rescaling and self._rescaling.widened_state(places, n_features)
        self.learner.widen(places, n_features)
        self._assemble(
            self.learner, names, typical=typical, calibration=self._calibration
        )
        self._fixed = fixed
        if scaling and self._front:
            self._rescaling = Rescaling.from_state(scaling, self.learner, self._front)
            self._rescaling.review()

    def mentions(self, traces: Rows, x: Floats) -> Flags:
        traces, named = self.current(traces), np.flatnonzero(~np.isnan(x))
        found = np.zeros(traces.shape[0], bool)
        for column in np.unique(self._column_of[named]):
            cells = named[self._column_of[named] == column]  # several, if one-hot
            found |= (dense(traces[:, cells]) == x[cells]).all(axis=1)
        return found

    def forget(self, x: Floats | None, lessons: Integers) -> None:
        self.learner.core.erase(lessons)
        if self._rescaling is not None:
            self._rescaling.sift()

    def ablatable(self, x: Rows) -> Integers:
        if self._typical is not None:
            return np.arange(self.n_columns)
        return np.unique(self._column_of[x.nonzero()[-1]])

    def ablate(self, x: Rows, masks: Flags) -> Floats:
        row = self._prepared_row(x)
        if self._typical is not None:
            rows = np.where(masks[:, self._column_of], self._typical, dense(row))
        else:
            row.eliminate_zeros()
            places = np.searchsorted(self.ablatable(x), self._column_of[row.indices])
            lines, cells = np.nonzero(~masks[:, places])
            parts = row.data[cells], (lines, row.indices[cells])
            rows = csr(parts, (len(masks), row.shape[1]))
        return self._score_prepared(rows)

    def similar(self, x: Rows, n: int) -> tuple[Integers, Integers, Floats]:
        row = self._prepared_row(x)
        if self._rescaling is not None:
            row = self._rescaling.scaled(row)
        lessons, sides, similarities = self.learner.similar(row)
        best = (-similarities).argsort(kind="stable")[:n]
        return lessons[best], sides[best].astype(np.int64), similarities[best]

    def stored_lessons(self) -> Integers:
        return np.unique(self.learner.stored()[0])

    def get_state(self) -> State:
        return {
            "names": self.names,
            "typical": self._typical,
            "fixed_scaling": self._fixed and self._fixed.get_state(),
            "scaling": self._rescaling and self._rescaling.get_state(),
            "calibration": self._calibration and self._calibration.get_state(),
        }

    @classmethod
    def from_state(cls, state: State, learner: AnyLearner) -> Self:
        """For a learner that was fitted by itself, "names" is all that is needed."""
        self, typical, calibration = cls.__new__(cls), None, state.get("calibration")
        if "typical" not in state:
            typical = _typical_negative(learner)
        elif state["typical"] is not None:
            typical = read_array(state, "typical", (learner.n_features,))
        self._assemble(
            learner,
            state["names"],
            typical=typical,
            calibration=calibration and Calibration.from_state(calibration),
            fixed=state.get("fixed_scaling"),
        )
        if state.get("scaling") and self._front is not None:
            self._rescaling = Rescaling.from_state(
                state["scaling"], learner, self._front
            )
        return self

    def __reduce__(self) -> tuple[object, ...]:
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
            learner = merge_learners([part.learner for part in parts])
        if state["calibration"]:
            taught = [s["calibration"] for s in states if s["calibration"]]
            state["calibration"] = Calibration.pooled(taught).get_state()
        return cls.from_state(state, learner)

    @property
    def _accepts_nan(self) -> bool:
        return self._rescaling is not None or self.learner.accepts_nan

    def _warn(self) -> None:
        """Tell of what went amiss in learning, and of columns that have changed."""
        self.learner.review()
        while self._rescaling is not None and self._rescaling.news:
            warn_of_changes(*self._rescaling.news.pop(0), self.names, stacklevel=3)

    def _core(self) -> Learner:
        """The compiled learner, behind its front if it has one."""
        if self._front is None:
            return self.learner.core
        self._front.inner = self.learner.core  # `adjust` may have replaced it
        return self._front

    def _score_prepared(self, rows: Rows) -> Floats:
        if rows.shape[0] > _FEW_ROWS:
            n_jobs = self.learner.spec.parameters["n_jobs"]
            return self.learner.score(rows, n_jobs=n_jobs, through=self._core())
        scores = np.empty(rows.shape[0])
        self._core().score_rows([rows], scores)
        return scores

    def _prepared(self, X: Rows) -> Rows:
        """The rows as `_core` takes them."""
        if self._fixed is not None:
            return self._fixed.transform(X)
        _check_cells(X, self.names, allow_nan=self._accepts_nan)
        return X

    def _prepared_row(self, x: Rows) -> Rows:
        """A dense row, or a CSR matrix of one, as a matrix."""
        X = self.current(x).reshape(1, -1)
        if self._typical is None:
            X = csr(X, copy=True)
        return self._prepared(X)


def _take(earlier: Rows, X: Rows, rows: Integers) -> Rows:
    """These rows of the two matrices stacked, without stacking all of them."""
    is_new = rows >= earlier.shape[0]
    if is_new.all():
        return X[rows - earlier.shape[0]]
    both = stack([earlier[rows[~is_new]], X[rows[is_new] - earlier.shape[0]]])
    return both[np.argsort(np.argsort(is_new, kind="stable"))]


def _source_columns(names: Names, n_features: int) -> Integers:
    """Each feature's source column. A feature without a name is one of its own."""
    if names is None:
        return np.arange(n_features)
    if len(names) != n_features:
        raise ValueError(f"There are {len(names)} names for {n_features} features.")
    places: dict[str | int, int] = {}
    keys = [j if name is None else name for j, name in enumerate(names)]
    return np.array([places.setdefault(key, len(places)) for key in keys])


def _check_cells(X: Rows, names: Names, *, allow_nan: bool) -> None:
    """Refuse, by its column's name, a cell that the learner could not take."""
    if np.isfinite(X.data if is_sparse(X) else X).all():
        return
    if not (cell := first_bad_cell(X, allow_nan=allow_nan)):
        return
    row, j, value = cell
    name = names[j] if names else None
    column = f"The column {name!r}" if name else f"Feature {j}, counting from 0,"
    error: InputError = MissingValueError(
        f"{column} has a missing value, which this model cannot take, since it was "
        "trained without scaling. Fill the value in, or train a new model."
    )
    if np.isinf(value):
        error = InputError(f"{column} holds an infinity, which cannot be learned.")
    error.row, error.field = row, name or str(j)
    raise error


def _medians(X: Rows) -> Floats:
    """Of each column's values, or 0 if it has none."""
    if not len(X):
        return np.zeros(X.shape[1])
    is_known = np.isfinite(X)
    ordered, n = np.sort(np.where(is_known, X, np.inf), axis=0), is_known.sum(axis=0)
    middle = np.take_along_axis(ordered, np.array([(n - 1) // 2, n // 2]), axis=0)
    return np.where(n > 0, middle.mean(axis=0), 0.0)


def _typical_negative(learner: AnyLearner) -> Floats | None:
    if learner.sparse:
        return None
    supports = [
        core.support() for core in getattr(learner.core, "learners", [learner.core])
    ]
    return _medians(stack(rows[:n] for rows, _, (n, _) in supports))


@dataclass
class _FixedScaling:
    """Of models saved in format 1: asinh((x - centre) / spread), and 0 for NaN."""

    centres: Floats
    spreads: Floats

    def transform(self, X: Rows) -> Rows:
        if is_sparse(X):
            X = X.copy()
            X.data = _squash(X.data, 0.0, self.spreads[X.indices])
            return X
        return _squash(X, self.centres, self.spreads)

    def get_state(self) -> State:
        columns = np.flatnonzero((self.centres != 0) | (self.spreads != 1))
        return {
            "columns": columns.tolist(),
            "centres": self.centres[columns].tolist(),
            "spreads": self.spreads[columns].tolist(),
        }

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        self = cls(np.zeros(n_features), np.ones(n_features))
        columns = state["columns"]
        self.centres[columns] = read_array(state, "centres", (len(columns),))
        self.spreads[columns] = read_array(state, "spreads", (len(columns),))
        return self


def _squash(values: Floats, centres: Floats | float, spreads: Floats) -> Floats:
    with np.errstate(over="ignore"):
        scaled = np.arcsinh((values - centres) / spreads)
    return np.nan_to_num(scaled, copy=False, nan=0.0, posinf=710.0, neginf=-710.0)
