"""The estimator contract, written once for all learners."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from typing import ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from koil._core.state import State
from koil._estimators import inputs
from koil._labels import Label, check_labels, is_sorted_by_class
from koil._learners import (
    LearnerSpec,
    OnlineLearner,
    Seed,
    check_n_jobs,
    check_weights,
    make_rng,
    merge_learners,
    same_setting,
)
from koil._learners.learner import (
    AnyLearner,
    Floats,
    Labels,
    OnlineBayesian,
    OnlineKOIL,
)
from koil._learners.weights import blame_weights, within_reason
from koil._matrices import Matrix, stays_sparse
from koil._parameters import as_json
from koil._persistence.disk import write_atomically
from koil._persistence.sections import TooNewError, encode_sections
from koil._plugins import make_kernel, make_policy

Wrapped = TypeVar("Wrapped", bound=AnyLearner, covariant=True)
Single = TypeVar("Single", bound=OnlineBayesian | OnlineKOIL)

_NUMBER = float, int, np.floating, np.integer


class StreamClassifier(ClassifierMixin, BaseEstimator, Generic[Wrapped]):
    """Validates input and hands it to an `OnlineLearner` of the subclass's kind."""

    _accepts_nan: ClassVar[bool] = False

    shuffle: bool
    random_state: Seed
    n_jobs: int | None
    classes_: Labels
    metadata_: State
    _learner: Wrapped
    _changed = False  # whether the learner is yet to hear of new parameters

    def set_params(self, **params: object) -> Self:
        """Set parameters, as for any scikit-learn estimator.

        In mid-stream, those that steer the step apply from the next row learned. Those
        that shape the model, such as the kernel and the budget, need a new `fit`.
        `kernel__gamma` and the like turn a plug-in given by name into an instance.
        """
        for kind, make in [("kernel", make_kernel), ("policy", make_policy)]:
            plugin = params.get(kind, getattr(self, kind, None))
            reached = any(key.startswith(f"{kind}__") for key in params)
            if reached and isinstance(plugin, str):
                params[kind] = make(plugin)
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            self._changed = True
        return self

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if self.__sklearn_is_fitted__() and name in self._learner.settings:
            self._changed = True  # as by `model.eta /= 2`

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Forget what was learned, and learn the rows in one pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Taken in the order given, unless `shuffle` is set or that is by class.
        y : array-like of shape (n_samples,)
            Labels of two classes.
        sample_weight : array-like of shape (n_samples,), optional
            Scales each row's step; 0 skips the row. If they average far from 1, they
            are divided by their mean.
        """
        matrix, y, weights = self._check_batch(X, y, sample_weight, min_rows=1)
        if weights is not None and not weights.any():
            raise ValueError("Every sample weight is zero: there is nothing to learn.")
        classes = inputs.find_classes(y, "y")
        sides = inputs.to_sides(y, classes)
        rng, order = make_rng(self.random_state), None
        learner, adopt = self._begin(X, matrix, classes, rng)
        is_sorted = not self.shuffle and is_sorted_by_class(sides)
        if self.shuffle or is_sorted:
            order = rng.permutation(len(sides))
        if is_sorted:
            warnings.warn(
                "The rows are sorted by class, which an online learner cannot learn "
                "well from, so fit takes them in random order. Pass shuffle=True to "
                "say so, or call partial_fit to keep their order.",
                stacklevel=2,
            )
        weights = None if weights is None else within_reason(weights)
        learner.learn(matrix, sides, weights, order=order, on_start=adopt)
        learner.review(final=True)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows, in the order given. Any chunking gives the bits of `fit`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            A batch may hold one class only.
        classes : array-like of shape (2,), optional
            Both labels; needed on the first call.
        sample_weight : array-like of shape (n_samples,), optional
            Scales each row's step, so should average 1; 0 skips the row.
        """
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError(
                "classes must be passed on the first call that learns, for example "
                "classes=[0, 1]."
            )
        self._continue(X, y, classes, sample_weight, scored=False)
        return self

    def test_then_train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Floats:
        """Score each row and then learn it; return the scores.

        Takes the arguments of `partial_fit`, except that a first batch that holds both
        classes need not name them.
        """
        return self._continue(X, y, classes, sample_weight, scored=True)

    def learn_one(
        self,
        x: ArrayLike,
        y: Label,
        classes: Sequence[Label] | Labels | None = None,
        sample_weight: float = 1.0,
    ) -> Self:
        """Learn one row, as `partial_fit` would but with next to no overhead."""
        try:
            plain = classes is None or {*self._sides} == {*classes}
            side = self._sides[y] if plain and not self._changed else None
        except (AttributeError, KeyError, TypeError):
            side = None  # partial_fit starts the model, or says what is wrong
        try:
            learned = (
                side is not None
                and isinstance(sample_weight, _NUMBER)
                and sample_weight >= 0
                and self._learner.core.learn_one(x, side, sample_weight)
            )
        except ValueError as error:
            blame_weights(error, sample_weight)
        if not learned:
            return self.partial_fit(inputs.as_one_row(x), [y], classes, sample_weight)
        if sample_weight != 1.0:
            self._learner.review_weights()
        self._learner.review()
        return self

    def score_one(self, x: ArrayLike) -> float:
        """Score one row with next to no overhead; 0.0 if nothing is learned yet."""
        try:
            core = self._learner.core
        except AttributeError:
            self._check_features(inputs.as_one_row(x))
            return 0.0
        score = core.score_one(x)
        if score is None:
            return float(self.decision_function(inputs.as_one_row(x))[0])
        return score

    def decision_function(self, X: ArrayLike) -> Floats:
        """Score each row; scores rise towards `classes_[1]`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        """
        matrix = self._check_scored(X)
        return self._learner.score(matrix, n_jobs=effective_n_jobs(self.n_jobs))

    def predict(self, X: ArrayLike) -> Labels:
        """Return `classes_[1]` where the score is above 0, else `classes_[0]`."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(np.intp)]

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Write the model to a file, from which `koil.load` resumes to the same bits.

        The file is replaced in one step: whatever goes wrong, `path` holds either the
        old contents or the new.

        Parameters
        ----------
        path : str or path-like
        metadata : dict, optional
            Anything that `json.dumps` takes; it becomes `metadata_`, here and in the
            loaded model. By default the present `metadata_` is kept.

        Raises
        ------
        TypeError
            If a plug-in has no registered name, or holds what a file cannot.
        """
        learner = self._fitted()
        if type(self) is not _estimator_class(learner.kind):
            raise TypeError(
                f"Cannot save {type(self).__name__}: koil.load imports nothing, so it "
                "could not restore a subclass. Use pickle."
            )
        check_n_jobs(self.n_jobs)
        kept = vars(self).get("metadata_", {})
        entries = as_json(kept if metadata is None else metadata)
        own = {"parameters": self.get_params(deep=False), "changed": self._changed}
        with learner.core:
            sections = {"learner": learner.describe() | own, "metadata": entries}
            chunks = encode_sections(sections)
        write_atomically(path, chunks)
        if metadata is not None:
            self.metadata_ = entries

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learned, without those of weight 0."""
        return self._fitted().n_rows

    def _fitted(self) -> Wrapped:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._learner

    def _wrap(self, learner: AnyLearner) -> None:
        self.classes_, self.n_features_in_ = learner.classes, learner.n_features
        if learner.feature_names is not None:
            self.feature_names_in_ = np.array(learner.feature_names, dtype=object)
        self._sides = {label: side for side, label in enumerate(self.classes_.tolist())}
        self._learner, self._changed = cast(Wrapped, learner), False

    def _begin(
        self, X: ArrayLike, matrix: Matrix, classes: Labels, rng: np.random.Generator
    ) -> tuple[AnyLearner, Callable[[], None]]:
        """A new learner, and the call that puts it in place of the old one.

        That call waits for the learner's lock, so no other thread meets it empty.
        """
        learner = OnlineLearner.start(
            LearnerSpec.of(self),
            n_features=matrix.shape[1],
            sparse=stays_sparse(matrix),
            classes=classes,
            rng=rng,
        )

        def adopt() -> None:
            self.__dict__.pop("feature_names_in_", None)
            if not inputs.is_plain(X):
                validate_data(self, X, reset=True, skip_check_array=True)
            if hasattr(self, "feature_names_in_"):
                learner.feature_names = [str(name) for name in self.feature_names_in_]
            self._wrap(learner)
            self.__dict__.pop("metadata_", None)  # it spoke of the old model

        return learner, adopt

    def _continue(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        scored: bool,
    ) -> Floats:
        started = self.__sklearn_is_fitted__()
        if started:
            self._check_columns(X)
        matrix, y, weights = self._check_batch(X, y, sample_weight, min_rows=0)
        if classes is not None:
            pair = inputs.find_classes(np.ravel(classes), "classes")
        else:
            pair = self.classes_ if started else inputs.find_classes(y, "y")
        if started and pair.tolist() != self.classes_.tolist():
            raise ValueError(
                f"classes={pair.tolist()} is not the same as on the first call, "
                f"{self.classes_.tolist()}."
            )
        sides = inputs.to_sides(y, pair)
        if started and self._changed:
            changes = self._learner.spec.changes_to(LearnerSpec.of(self))
            self._learner.adjust(**changes)
            self._changed = False
        learner: AnyLearner
        if started:
            learner, adopt = self._learner, None
        else:
            learner, adopt = self._begin(X, matrix, pair, make_rng(self.random_state))

        scores = np.empty(len(sides) if scored else 0)
        learner.learn(
            matrix, sides, weights, scores=scores if scored else None, on_start=adopt
        )
        if weights is not None:
            learner.review_weights(stacklevel=4)
        learner.review(stacklevel=4)
        return scores

    def _check_features(self, X: ArrayLike, min_rows: int = 0) -> Matrix:
        return inputs.check_features(
            X, estimator=self, allow_nan=self._accepts_nan, min_rows=min_rows
        )

    def _check_scored(self, X: ArrayLike) -> Matrix:
        self._fitted()
        self._check_columns(X)
        return self._check_features(X)

    def _check_columns(self, X: ArrayLike) -> None:
        if len(getattr(X, "shape", ())) != 2:
            X = self._check_features(X)  # says what is wrong with the shape
        is_as_fitted = (
            inputs.is_plain(X)
            and np.shape(X)[1] == self.n_features_in_
            and not hasattr(self, "feature_names_in_")
        )
        if not is_as_fitted:
            validate_data(self, X, reset=False, skip_check_array=True)

    def _check_batch(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, min_rows: int
    ) -> tuple[Matrix, Labels, Floats | None]:
        matrix = self._check_features(X, min_rows)
        n_rows = matrix.shape[0]
        return matrix, check_labels(y, n_rows), check_weights(weights, n_rows)

    def __sklearn_is_fitted__(self) -> bool:
        return "_learner" in vars(self)

    def __getstate__(self) -> State:
        state = dict(super().__getstate__())
        if "_learner" in state:  # or a shallow copy would learn what this is taught
            state["_learner"] = copy(self._learner)
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._accepts_nan
        return tags


class SingleKernelClassifier(StreamClassifier[Single]):
    """Its attributes are copies out of the learner, shaped as in `sklearn.svm.SVC`."""

    @property
    def support_vectors_(self) -> Matrix:
        """The stored rows: those of `classes_[0]` first, each class oldest first."""
        with self._fitted().core as core:
            return core.support()[0]

    @property
    def dual_coef_(self) -> Floats:
        """The weights of the stored rows, of shape (1, n_vectors)."""
        with self._fitted().core as core:
            return core.support()[1].reshape(1, -1)

    @property
    def n_support_(self) -> NDArray[np.int32]:
        """The number of stored rows of each class."""
        with self._fitted().core as core:
            return np.array(core.support()[2], dtype=np.int32)

    @property
    def intercept_(self) -> Floats:
        """The constant in the score, of shape (1,)."""
        with self._fitted().core as core:
            return np.array([core.intercept()])


Estimator = StreamClassifier[AnyLearner]


def learner_of(estimator: StreamClassifier[Wrapped]) -> Wrapped:
    """The learner inside a fitted estimator."""
    return estimator._fitted()


def estimator_for(spec: LearnerSpec) -> Estimator:
    """An unfitted estimator with these parameters."""
    return _estimator_class(spec.kind)(**spec.parameters | deepcopy(spec.settings))


def estimator_around(learner: AnyLearner) -> Estimator:
    """A fitted estimator that shares this learner."""
    estimator = estimator_for(learner.spec)
    estimator._wrap(learner)
    return estimator


def estimator_from_sections(sections: Mapping[str, State]) -> Estimator:
    """Undo `save`. The sections come from a file, and may be damaged."""
    if unknown := sections.keys() - {"learner", "metadata"}:
        raise TooNewError(f"the section {min(unknown)!r}")
    saved = sections["learner"]
    # Parameters that are new, and may be wrong, wait for the next row as they did.
    is_changed = saved.get("changed") is True
    learner = OnlineLearner.rebuild(saved | {"changed": False} if is_changed else saved)
    estimator = estimator_for(LearnerSpec.rebuild(saved))
    estimator._wrap(learner)
    estimator._changed, estimator.metadata_ = is_changed, as_json(sections["metadata"])
    return estimator


def merge_estimators(
    models: Sequence[object], *, same_settings: bool = False
) -> Estimator:
    """`koil.merge` for learners. A caller may know their settings to be the same."""
    if not models:
        raise ValueError("merge needs at least one model.")
    estimators = [_mergeable(model, i) for i, model in enumerate(models)]
    learner = merge_learners(
        [*map(learner_of, estimators)], same_settings=same_settings
    )
    merged = clone(estimators[0])
    merged._wrap(learner)
    merged._changed = estimators[0]._changed
    if any(hasattr(model, "metadata_") for model in models):
        merged.metadata_ = shared_metadata(
            [getattr(m, "metadata_", {}) for m in models]
        )
    return merged


def shared_metadata(entries: Sequence[State]) -> State:
    """The entries in which the models of a merge agree; warns of the others."""
    differing = {
        key
        for entry in entries
        for key in entry
        if not all(key in e and same_setting(e[key], entry[key]) for e in entries)
    }
    if differing:
        warnings.warn(
            f"The models' metadata differ in {sorted(differing)}, so the merged model "
            "goes without those entries.",
            stacklevel=4,
        )
    return deepcopy({k: v for k, v in entries[0].items() if k not in differing})


def _mergeable(model: object, place: int) -> Estimator:
    if not isinstance(model, StreamClassifier):
        raise TypeError(
            f"merge takes koil's models, but models[{place}] is of type "
            f"{type(model).__name__}."
        )
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(f"Cannot merge models[{place}]: it is not fitted.")
    return model


def _estimator_class(kind: str) -> type[Estimator]:
    from koil import _estimators

    return getattr(_estimators, kind)
