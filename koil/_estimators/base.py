"""The estimator contract, written once for all learners."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from koil._core.learner import Learner
from koil._estimators import features, labels
from koil._estimators.owner import LearnerOwner
from koil._estimators.saving import SavingMixin
from koil._estimators.settings import make_rng
from koil._estimators.weights import (
    WEIGHT_TOLERANCE,
    blame_weights,
    check_weights,
    describe_stray_mean,
)
from koil._matrices import Matrix

# Fewer rows than this do not pay for a thread.
_MIN_ROWS_PER_THREAD = 2048
# Enough rows to tell a blind kernel from an unlucky start.
_ROWS_TO_JUDGE_KERNEL = 64
_ROWS_TO_JUDGE_WEIGHTS = 64
_NUMBER = float, int, np.floating, np.integer


class StreamClassifier(SavingMixin, ClassifierMixin, LearnerOwner):
    """Validates input and hands it to the compiled learner that a subclass makes."""

    _accepts_nan: ClassVar[bool] = False

    def _merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """One learner's state from those of several, within this model's budgets.

        The states are private copies, and each has learned at least one row.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot be merged.")

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Forget what was learned, and learn the rows in one pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Taken in the order given, unless `shuffle` is set.
        y : array-like of shape (n_samples,)
            Labels of two classes.
        sample_weight : array-like of shape (n_samples,), optional
            Scales each row's step, so should average 1; 0 skips the row.
        """
        matrix, y, weights = self._check_batch(X, y, sample_weight, min_rows=1)
        if weights is not None and not weights.any():
            raise ValueError("Every sample weight is zero: there is nothing to learn.")
        classes = labels.find_classes(y, "y")
        sides = labels.to_sides(y, classes)
        rng, order = make_rng(self.random_state), None
        learner, adopt = self._begin(X, matrix, classes, rng)
        if self.shuffle:
            order = rng.permutation(len(sides))
            sides, weights = sides[order], None if weights is None else weights[order]
        elif labels.is_sorted_by_class(sides):
            warnings.warn(
                "The rows are sorted by class, which an online learner cannot learn "
                "well from. Pass shuffle=True.",
                stacklevel=2,
            )
        blocks = features.blocks(matrix, sparse=learner.sparse, rows=order)
        try:
            learner.learn(blocks, sides, weights, on_start=adopt)
        except ValueError as error:
            blame_weights(error, weights)
        if weights is not None:
            self._review_weights(min_rows=1)
        self._review(final=True)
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
    ) -> NDArray[np.float64]:
        """Score each row and then learn it; return the scores.

        Takes the arguments of `partial_fit`, except that a first batch that holds both
        classes need not name them.
        """
        return self._continue(X, y, classes, sample_weight, scored=True)

    def learn_one(
        self,
        x: ArrayLike,
        y: Any,
        classes: Sequence[Any] | NDArray[Any] | None = None,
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
                and self._learner.learn_one(x, side, sample_weight)
            )
        except ValueError as error:
            blame_weights(error, sample_weight)
        if not learned:
            return self.partial_fit(features.as_one_row(x), [y], classes, sample_weight)
        if sample_weight != 1.0:
            self._review_weights()
        self._review()
        return self

    def score_one(self, x: ArrayLike) -> float:
        """Score one row with next to no overhead; 0.0 if nothing is learned yet."""
        try:
            learner = self._learner
        except AttributeError:
            self._check_features(features.as_one_row(x))
            return 0.0
        score = learner.score_one(x)
        if score is None:
            return float(self.decision_function(features.as_one_row(x))[0])
        return score

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Score each row; scores rise towards `classes_[1]`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        """
        return self._score(self._check_scored(X), self._learner)

    def _score(self, matrix: Matrix, learner: Learner) -> NDArray[np.float64]:
        scores = np.empty(matrix.shape[0])
        n_threads = min(
            effective_n_jobs(self.n_jobs), len(scores) // _MIN_ROWS_PER_THREAD
        )

        def score(start: int, stop: int) -> None:
            blocks = features.blocks(
                matrix, sparse=learner.sparse, rows=range(start, stop)
            )
            learner.score_rows(blocks, scores[start:stop])

        with learner:
            if n_threads <= 1:
                score(0, len(scores))
            else:
                # Several parts a thread even out their speeds, and let Ctrl-C in.
                n_parts = max(4 * n_threads, len(scores) // 2**16)
                edges = np.linspace(0, len(scores), n_parts + 1, dtype=int)
                with ThreadPoolExecutor(n_threads) as pool:
                    list(pool.map(score, edges[:-1], edges[1:]))
        return scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return `classes_[1]` where the score is above 0, else `classes_[0]`."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(np.intp)]

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learned, without those of weight 0."""
        return self._fitted_learner().n_rows

    def _check_features(self, X: ArrayLike, min_rows: int = 0) -> Matrix:
        return features.check_features(
            X, estimator=self, allow_nan=self._accepts_nan, min_rows=min_rows
        )

    def _check_scored(self, X: ArrayLike) -> Matrix:
        self._fitted_learner()
        self._check_columns(X)
        return self._check_features(X)

    def _check_columns(self, X: Any) -> None:
        if len(getattr(X, "shape", ())) != 2:
            X = self._check_features(X)  # says what is wrong with the shape
        validate_data(self, X, reset=False, skip_check_array=True)

    def _check_batch(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, min_rows: int
    ) -> tuple[Matrix, NDArray[Any], NDArray[np.float64] | None]:
        matrix = self._check_features(X, min_rows)
        n_rows = matrix.shape[0]
        return (
            matrix,
            labels.check_labels(y, n_rows),
            check_weights(weights, n_rows),
        )

    def _continue(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        scored: bool,
    ) -> NDArray[np.float64]:
        started = self.__sklearn_is_fitted__()
        if started:
            self._check_columns(X)
        matrix, y, weights = self._check_batch(X, y, sample_weight, min_rows=0)
        if classes is not None:
            pair = labels.find_classes(np.ravel(classes), "classes")
        else:
            pair = self.classes_ if started else labels.find_classes(y, "y")
        if started and pair.tolist() != self.classes_.tolist():
            raise ValueError(
                f"classes={pair.tolist()} is not the same as on the first call, "
                f"{self.classes_.tolist()}."
            )
        sides = labels.to_sides(y, pair)
        if started and self._changed:
            self._adopt_changes()
        if started:
            learner, adopt = self._learner, None
        else:
            learner, adopt = self._begin(X, matrix, pair, make_rng(self.random_state))

        scores = np.empty(len(sides) if scored else 0)
        blocks = features.blocks(matrix, sparse=learner.sparse)
        try:
            learner.learn(blocks, sides, weights, scores if scored else None, adopt)
        except ValueError as error:
            blame_weights(error, weights)
        if weights is not None:
            self._review_weights(stacklevel=4)
        self._review()
        return scores

    def _review_weights(
        self, min_rows: int = _ROWS_TO_JUDGE_WEIGHTS, stacklevel: int = 3
    ) -> None:
        if self._weights_judged:
            return
        if (mean := self._learner.stray_mean_weight(min_rows, WEIGHT_TOLERANCE)) > 0:
            self._weights_judged = True
            warnings.warn(describe_stray_mean(mean), stacklevel=stacklevel)

    def _review(self, final: bool = False) -> None:
        """Warn of what went amiss in learning. Runs after each row of `learn_one`."""
        if self._kernel_judged:
            return
        if self._learner.n_rows >= (8 if final else _ROWS_TO_JUDGE_KERNEL):
            self._kernel_judged = True
            with self._learner as learner:
                blind = learner.is_blind()
            if blind:
                warnings.warn(
                    "Every similarity between different rows underflows, so scores "
                    "cannot rank them. Scale the features, or use a wider kernel (a "
                    "smaller gamma).",
                    stacklevel=3,
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._accepts_nan
        return tags
