"""A learner at work: its compiled core, kept in step with its settings."""

import hashlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.learner import BayesianLearner, Uncertainty
from koil._core.ensemble import EnsembleLearner
from koil._core.kernel import likeness
from koil._core.learner import Learner
from koil._core.pairwise import PairwiseLearner
from koil._core.scaling.changes import ColumnChange
from koil._core.state import State
from koil._learners.averaging import average_ensembles, average_pairwise
from koil._learners.spec import AUTO_BUDGET, LearnerSpec, check_n_jobs, make_rng
from koil._learners.weights import WEIGHT_TOLERANCE, blame_weights, describe_stray_mean
from koil._matrices import Matrix, blocks, stack, widened
from koil._parameters import (
    ParameterError,
    check_choice,
    check_flag,
    check_integer,
    check_real,
)
from koil._plugins import KernelFunction, make_kernel, make_policy
from koil.kernels import Gaussian, Polynomial

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Labels = NDArray[Any]
Core = TypeVar("Core", bound=Learner, covariant=True)
# The number of rows in each stretch of a learner's past, by its digest.
Stretches = dict[int, int]

# Enough rows to tell a blind kernel, or stray weights, from an unlucky start.
_ROWS_TO_JUDGE = 64
# Fewer rows than this do not pay for a thread.
_MIN_ROWS_PER_THREAD = 2048
_MOST_COLUMNS_NAMED = 20

_FIELDS = {
    "class": str,
    "parameters": dict,
    "settings": dict,
    "classes": np.ndarray,
    "n_features": int,
    "feature_names": list | None,
    "sparse": bool,
    "changed": bool,
    "kernel_judged": bool,
    "state": dict,
    "history": dict,
}


class ColumnChangeWarning(UserWarning):
    """A column has changed its units, or has begun to vary. The model has adapted."""


class OnlineLearner(ABC, Generic[Core]):
    """Learns and scores checked rows, whose classes are sides: 0 or 1.

    Attributes
    ----------
    spec : LearnerSpec
    core : Learner
        The compiled part. `adjust` and `restore` replace it.
    classes : ndarray of shape (2,)
        The labels of the sides.
    feature_names : list of str or None
        Those of the rows that it was given, if they had any.
    shown_names : sequence or None
        What warnings call each feature instead, with None for one to keep quiet on.
    """

    accepts_nan: ClassVar[bool] = False
    # Whether it takes raw columns; its scores are then probits too.
    scales_itself: ClassVar[bool] = False

    core: Core

    def __init__(
        self, spec: LearnerSpec, classes: Labels, feature_names: list[str] | None
    ) -> None:
        self.spec, self.classes, self.feature_names = spec, classes, feature_names
        self.shown_names: Sequence[str | None] | None = None
        self.kernel_judged = self.weights_judged = False
        self._earlier: Stretches = {}

    @staticmethod
    def start(
        spec: LearnerSpec,
        *,
        n_features: int,
        sparse: bool,
        classes: Labels | None = None,
        rng: np.random.Generator | None = None,
    ) -> "AnyLearner":
        """A learner that has learned nothing, by default of the classes 0 and 1."""
        check_flag("shuffle", spec.parameters["shuffle"])
        check_n_jobs(spec.parameters["n_jobs"])
        self = _KINDS[spec.kind](
            spec, np.arange(2) if classes is None else classes, None
        )
        rng = rng or make_rng(spec.parameters["random_state"])
        origin = rng.bit_generator.state, [*map(_plain, spec.settings.values())]
        self.core = self.new_core(spec.settings, n_features, sparse, rng)
        self.core.set_trail(new_history({}, origin))
        return self

    @property
    def kind(self) -> str:
        return self.spec.kind

    @property
    def settings(self) -> State:
        return self.spec.settings

    @property
    def n_rows(self) -> int:
        """The rows learned, without those of weight 0."""
        return self.core.n_rows

    @property
    def n_features(self) -> int:
        return self.core.n_features

    @property
    def sparse(self) -> bool:
        return self.core.sparse

    @property
    def n_vectors(self) -> int:
        return len(self.stored()[0])

    def new_core(
        self, settings: State, n_features: int, sparse: bool, rng: np.random.Generator
    ) -> Core:
        """A compiled learner of this kind that has learned nothing."""
        shared = {"n_features": n_features, "sparse": sparse, "rng": rng}
        shared["policy"] = make_policy(settings["policy"])
        shared["budgets"] = _budgets(settings["budget"], self.classes)
        return self._new_core(settings, shared)

    @abstractmethod
    def _new_core(self, settings: State, shared: State) -> Core: ...

    @abstractmethod
    def stored(self) -> tuple[Integers, Flags]:
        """For each stored vector, the rows learned before it and if it is positive."""

    @abstractmethod
    def similar(self, row: Matrix) -> tuple[Integers, Flags, Floats]:
        """`stored` without repeats, and each one's likeness to a matrix of one row."""

    @abstractmethod
    def pooled_state(self, states: Sequence[State]) -> State:
        """One core's state from those of several, within this learner's budgets.

        The states are private copies, and each has learned at least one row.
        """

    def feature_weights(self) -> Floats:
        """Each feature's share in the distance between rows."""
        return np.full(self.n_features, 1 / self.n_features)

    # Learning and scoring

    def learn(
        self,
        X: Matrix,
        sides: NDArray[np.uint8],
        weights: Floats | None = None,
        *,
        scores: Floats | None = None,
        order: NDArray[np.intp] | None = None,
        on_start: Callable[[], None] | None = None,
    ) -> None:
        """Learn the rows, in this `order`; first write each one's score, if asked.

        `on_start` is called when other threads are already shut out.
        """
        if order is not None:
            sides, weights = sides[order], None if weights is None else weights[order]
        parts = blocks(X, sparse=self.sparse, rows=order)
        try:
            self.core.learn(parts, sides, weights, scores, on_start)
        except ValueError as error:
            blame_weights(error, weights)

    def score(
        self, X: Matrix, *, n_jobs: int | None = None, through: Learner | None = None
    ) -> Floats:
        """Score the rows with the core, or `through` what stands in front of it."""
        core, scores = through or self.core, np.empty(X.shape[0])
        n_threads = min(n_jobs or 1, len(scores) // _MIN_ROWS_PER_THREAD)
        if n_threads < 0:
            from joblib import effective_n_jobs

            n_threads = min(
                effective_n_jobs(n_jobs), len(scores) // _MIN_ROWS_PER_THREAD
            )

        def score(start: int, stop: int) -> None:
            parts = blocks(X, sparse=core.sparse, rows=range(start, stop))
            core.score_rows(parts, scores[start:stop])

        with core:
            if n_threads <= 1:
                score(0, len(scores))
            else:
                from concurrent.futures import ThreadPoolExecutor

                # Several parts a thread even out their speeds, and let Ctrl-C in.
                n_parts = max(4 * n_threads, len(scores) // 2**16)
                edges = np.linspace(0, len(scores), n_parts + 1, dtype=int)
                with ThreadPoolExecutor(n_threads) as pool:
                    list(pool.map(score, edges[:-1], edges[1:]))
        return scores

    def review(self, *, final: bool = False, stacklevel: int = 3) -> None:
        """Warn of what went amiss in learning. `final` says that no more rows come."""
        if self.core.has_news:
            self._tell_news(stacklevel + 1)
        if self.kernel_judged or self.core.n_rows < (8 if final else _ROWS_TO_JUDGE):
            return
        self.kernel_judged = True
        with self.core as core:
            is_blind = core.is_blind()
        if is_blind:
            warnings.warn(
                "Every similarity between different rows underflows, so scores cannot "
                "rank them. Scale the features, or use a wider kernel (a smaller "
                "gamma).",
                stacklevel=stacklevel,
            )

    def review_weights(self, *, stacklevel: int = 3) -> None:
        """Warn, once, if the weights average far from 1."""
        if self.weights_judged:
            return
        if (mean := self.core.stray_mean_weight(_ROWS_TO_JUDGE, WEIGHT_TOLERANCE)) > 0:
            self.weights_judged = True
            warnings.warn(describe_stray_mean(mean), stacklevel=stacklevel)

    def _tell_news(self, stacklevel: int) -> None:
        """Warn of what the core has to report."""

    # Changing the core

    def adjust(self, **changes: object) -> None:
        """Change settings that are adjustable, from the next row on."""
        spec = self.spec.replace(**changes)
        if self.spec.changes_to(spec):
            with self.core as core:
                self.restore(core.get_state(), settings=spec.settings)
        self.spec = spec

    def widen(self, places: NDArray[np.intp], n_features: int) -> None:
        """Take wider rows from now on, in which feature j is at `places[j]`."""
        with self.core:
            self.restore(self._widened_state(places, n_features))

    def _widened_state(self, places: NDArray[np.intp], n_features: int) -> State:
        state = self.core.get_state()
        for member in state.get("members", [state]):
            buffers, member["anchor"] = member["buffers"], None
            buffers["vectors"] = widened(buffers["vectors"], places, n_features, 0.0)
        return state

    def restore(
        self,
        state: State,
        *,
        history: State | None = None,
        settings: State | None = None,
    ) -> None:
        """Go on from a core's state. The width and form of rows are its vectors'."""
        history = history or self.history()
        vectors = state.get("members", [state])[0]["buffers"]["vectors"]
        self._resume(
            state, history, settings or self.settings, vectors.shape[1], self.sparse
        )

    def _resume(
        self, state: State, history: State, settings: State, width: int, sparse: bool
    ) -> None:
        earlier = history["earlier"]
        if not all(type(n) is int and n >= 0 for item in earlier.items() for n in item):
            raise ValueError("The saved history should hold counts.")
        core = self.new_core(settings, width, sparse, make_rng(0))
        core.set_state(state)
        core.set_trail(history)
        self.core, self._earlier = core, dict(earlier)

    # Its past, so that a merge counts no row twice

    def history(self) -> State:
        """The stretches that it took over in merges, and the digests of its own rows.

        These depend on nothing but the seed, the settings and the rows, so copies have
        their first stretches in common however they were made.
        """
        return {"earlier": self._earlier, **self.core.get_trail()}

    def stretches(self) -> Stretches:
        """Its rows in stretches, each known by a digest of all up to its end."""
        with self.core as core:
            trail = core.get_trail()
        n_rows, digests = trail["n_rows"], trail["digests"].tolist()
        ends = [0, *(2**i for i in range(n_rows.bit_length())), n_rows]
        sizes = (end - start for start, end in pairwise(ends))
        return self._earlier | {d: n for d, n in zip(digests, sizes, strict=True) if n}

    # Saving

    def describe(self) -> State:
        """The "learner" section of a model file. Encode it before learning on."""
        with self.core as core:
            return self.spec.describe() | {
                "settings": self.settings,
                "classes": self.classes,
                "n_features": core.n_features,
                "feature_names": self.feature_names,
                "sparse": core.sparse,
                "changed": False,
                "kernel_judged": self.kernel_judged,
                "state": core.get_state(),
                "history": self.history(),
            }

    @staticmethod
    def rebuild(saved: State) -> "AnyLearner":
        """Undo `describe`. The section comes from a file, and may be damaged.

        "changed" says that the parameters were set after the last row was learned.
        """
        _check_section(saved)
        wanted = LearnerSpec.rebuild(saved)
        settings = LearnerSpec.rebuild(
            saved | {"parameters": saved["settings"]}
        ).settings
        if saved["changed"]:
            settings |= {name: wanted.settings[name] for name in wanted.adjustable}
        spec = wanted.replace(**settings)
        self = _KINDS[spec.kind](spec, saved["classes"], saved["feature_names"])
        shape = saved["n_features"], saved["sparse"]
        self._resume(saved["state"], saved["history"], spec.settings, *shape)
        self.kernel_judged = saved["kernel_judged"]
        return self

    def __getstate__(self) -> State:
        with self.core as core:
            parts = core.get_state(), self.history(), core.n_features, core.sparse
        return vars(self) | {"core": parts}

    def __setstate__(self, attributes: State) -> None:
        vars(self).update(attributes)
        state, history, *shape = attributes["core"]
        self._resume(state, history, self.settings, *shape)


AnyLearner = OnlineLearner[Learner]


class OnlineBayesian(OnlineLearner[BayesianLearner]):
    accepts_nan = scales_itself = True

    def _new_core(self, settings: State, shared: State) -> BayesianLearner:
        half_life = settings["half_life"]
        return BayesianLearner(
            kernel=make_kernel(settings["kernel"]),
            scale=check_flag("scale", settings["scale"]),
            half_life=None if half_life is None else check_real("half_life", half_life),
            **shared,
        )

    def stored(self) -> tuple[Integers, Flags]:
        with self.core as core:
            return core.stored()

    def similar(self, row: Matrix) -> tuple[Integers, Flags, Floats]:
        with self.core as core:
            return *core.stored(), core.similarities(row)

    def feature_weights(self) -> Floats:
        with self.core as core:
            return core.feature_weights()

    def _widened_state(self, places: NDArray[np.intp], n_features: int) -> State:
        return self.core.widened_state(places, n_features)

    def score_with_deviations(self, X: Matrix, n_jobs: int) -> tuple[Floats, Floats]:
        with self.core as core:
            deviations = self.score(X, n_jobs=n_jobs, through=Uncertainty(core))
            return self.score(X, n_jobs=n_jobs), deviations

    def pooled_state(self, states: Sequence[State]) -> State:
        def blank(**changes: None) -> BayesianLearner:
            shape = self.n_features, self.sparse
            return self.new_core(self.settings | changes, *shape, make_rng(0))

        # A state may come from a model with a larger budget.
        merged, parts = blank(), [blank(budget=None) for _ in states]
        for part, state in zip(parts, states, strict=True):
            part.set_state(state)
        merged.merge(parts)
        first, state = self.core.get_state(), merged.get_state()
        state["triage"]["draw"] = first["triage"]["draw"]
        return state | {"policies": first["policies"]}

    def _tell_news(self, stacklevel: int) -> None:
        for changes, n_rows in self.core.take_news():
            names = self.shown_names or self.feature_names
            warn_of_changes(changes, n_rows, names, stacklevel)


class OnlineKOIL(OnlineLearner[PairwiseLearner]):
    def _new_core(self, settings: State, shared: State) -> PairwiseLearner:
        kernel = make_kernel(settings["kernel"])
        return PairwiseLearner(kernel=kernel, **_step_settings(settings), **shared)

    def stored(self) -> tuple[Integers, Flags]:
        with self.core as core:
            return core.buffers.lessons()

    def similar(self, row: Matrix) -> tuple[Integers, Flags, Floats]:
        with self.core as core:
            vectors, positive, arrivals = core.buffers.stored()
            [alike] = likeness([core.buffers.kernel], row, vectors, core.sparse)
        return arrivals, positive, alike

    def pooled_state(self, states: Sequence[State]) -> State:
        return average_pairwise(states, _budgets(self.settings["budget"], self.classes))


class OnlineMKL(OnlineLearner[EnsembleLearner]):
    """Rows that were saved in format 1 have negative numbers: it did not keep them."""

    def _new_core(self, settings: State, shared: State) -> EnsembleLearner:
        combine = check_choice("combine", settings["combine"], ["score", "vote"])
        discount = check_real("discount", settings["discount"], above=-np.inf)
        if discount < 0:
            expected = "a finite number of at least 0"
            raise ParameterError("discount", expected, settings["discount"])
        return EnsembleLearner(
            kernels=_make_kernels(settings["kernels"]),
            discount=discount,
            votes=combine == "vote",
            **_step_settings(settings),
            **shared,
        )

    def kernels(self) -> list[KernelFunction]:
        """Copies of the members' kernels."""
        with self.core as core:
            return [deepcopy(member.buffers.kernel) for member in core.learners]

    def stored(self) -> tuple[Integers, Flags]:
        with self.core as core:
            positive = [member.buffers.lessons()[1] for member in core.learners]
            return np.concatenate(core.arrivals()), np.concatenate(positive)

    def similar(self, row: Matrix) -> tuple[Integers, Flags, Floats]:
        with self.core as core:
            buffers = [member.buffers for member in core.learners]
            held, positive = self.stored()
            arrivals, first = np.unique(held, return_index=True)
            vectors = stack(each.stored()[0] for each in buffers)[first]
            weights = core.weights()
            kernels = [buffers[i].kernel for i in np.flatnonzero(weights)]
            alike = likeness(kernels, row, vectors, core.sparse)
        mean = (weights[weights > 0, None] * alike).sum(axis=0)
        return arrivals, positive[first], mean

    def pooled_state(self, states: Sequence[State]) -> State:
        return average_ensembles(
            states, _budgets(self.settings["budget"], self.classes)
        )

    def _tell_news(self, stacklevel: int) -> None:
        from sklearn.exceptions import ConvergenceWarning

        kernels = self.kernels()
        names = [repr(kernels[i]) for i in self.core.take_news()]
        outcome = (
            "No sound member is left, so scores stay finite but may rank badly."
            if self.core.all_diverged()
            else "Dropped from the ensemble; the other members go on."
        )
        warnings.warn(
            f"Learning diverged with {', '.join(names)}. {outcome} Lower C or eta, "
            "scale the features, or use loss='hinge'.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )


_KINDS: dict[str, type[AnyLearner]] = {
    "BayesianKOILClassifier": OnlineBayesian,
    "KOILClassifier": OnlineKOIL,
    "MKLClassifier": OnlineMKL,
}


# Settings as the cores take them


def _budgets(budget: object, classes: Labels) -> list[int | None]:
    """The budget of each side."""
    labels = classes.tolist()
    if isinstance(budget, str) and budget == "auto":
        budget = AUTO_BUDGET
    by_label = budget if isinstance(budget, Mapping) else dict.fromkeys(labels, budget)
    if by_label.keys() != set(labels):
        raise ParameterError("budget", f"keyed by the classes {labels}", budget)
    sizes = [by_label[label] for label in labels]
    return [None if n is None else check_integer("budget", n) for n in sizes]


def _step_settings(settings: State) -> State:
    loss = check_choice("loss", settings["loss"], ["hinge", "squared_hinge"])
    rate = check_choice(
        "learning_rate", settings["learning_rate"], ["constant", "invscaling"]
    )
    return {
        "n_neighbors": check_integer("n_neighbors", settings["n_neighbors"]),
        "C": check_real("C", settings["C"]),
        "eta": check_real("eta", settings["eta"], at_most=1.0),
        "squared": loss == "squared_hinge",
        "eta_falls": rate == "invscaling",
    }


def _make_kernels(kernels: object) -> list[KernelFunction]:
    if kernels is None:
        sigmas = [2.0**power for power in range(-6, 7)]
        gaussians = [Gaussian(gamma=0.5 / sigma**2) for sigma in sigmas]
        return [Polynomial(1), Polynomial(2), Polynomial(3), *gaussians]
    if not isinstance(kernels, list | tuple) or not kernels:
        expected = "None or a list of one or more kernels"
        raise ParameterError("kernels", expected, kernels)
    return [make_kernel(kernel) for kernel in kernels]


# Histories and saved sections


def new_history(earlier: Stretches, origin: object) -> State:
    """A history whose own rows are yet to come."""
    digests = np.array([digest(origin)], dtype=np.uint64)
    return {"earlier": earlier, "n_rows": 0, "digests": digests}


def digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest())


def _plain(setting: object) -> object:
    if isinstance(setting, np.number):
        return setting.item()
    # The repr of a plug-in or a function may hold its address.
    is_plain = isinstance(setting, str | int | float | dict)
    return setting if is_plain else type(setting).__name__


def _check_section(saved: State) -> None:
    for key, kind in _FIELDS.items():
        if key not in saved or not isinstance(saved[key], kind):
            raise ValueError(f"The field {key!r} is missing or of the wrong type.")
    classes, names = saved["classes"], saved["feature_names"]
    if classes.shape != (2,) or not classes[0] < classes[1]:
        raise ValueError(f"The classes should be two sorted labels, not {classes!r}.")
    if not 0 < saved["n_features"] < 2**31:
        raise ValueError(f"There cannot be {saved['n_features']} features.")
    if names is not None and (
        len(names) != saved["n_features"] or set(map(type, names)) != {str}
    ):
        raise ValueError("There should be one name for each feature.")


# Columns that change


def warn_of_changes(
    changes: Iterable[ColumnChange],
    n_rows: int,
    names: Sequence[str | None] | None,
    stacklevel: int,
) -> None:
    """Warn of changes found after `n_rows`, but for features whose name is None."""
    told: dict[int | str, ColumnChange] = {}
    for change in changes:
        name = change.feature if names is None else names[change.feature]
        if name is not None:
            told.setdefault(name if names is None else repr(str(name)), change)
    if not told:
        return
    parts = [f"column {name} {change}" for name, change in told.items()]
    if len(parts) > (n := _MOST_COLUMNS_NAMED):
        others = ", ".join(map(str, list(told)[n:][: 10 * n]))
        parts[n:] = [f"{len(parts) - n} more changed ({others})"]
    row = max(n_rows - max(change.rows_ago for change in told.values()), 0)
    warnings.warn(
        f"After about {row:,} rows were learned, {'; '.join(parts)}. The model now "
        "reads rows in the new way. If that change was not meant, mend the data.",
        ColumnChangeWarning,
        stacklevel=stacklevel + 1,
    )
