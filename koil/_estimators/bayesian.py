"""The learner that needs no tuning."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from koil._core.bayesian.learner import BayesianLearner
from koil._core.bayesian.uncertainty import Uncertainty
from koil._estimators.base import StreamClassifier
from koil._estimators.column_changes import warn_of_changes
from koil._estimators.features import as_one_row
from koil._estimators.settings import Budget, Seed, make_rng
from koil._estimators.support import SupportVectorsMixin
from koil._parameters import check_flag, check_real
from koil.kernels._base import KernelFunction, make_kernel
from koil.policies import Policy


class BayesianKOILClassifier(SupportVectorsMixin, StreamClassifier):
    """An online Gaussian-process classifier on KOIL's buffers; it needs no tuning.

    It takes raw features, missing values (NaN) included, and learns on the way how to
    scale them and which of them matter. It is this project's addition to the paper.

    Parameters
    ----------
    kernel : str, Kernel or callable, default="multiscale"
        A registered name, an instance, or a function from two matrices to their Gram
        matrix. It must be positive definite, and sees the scaled features.
    policy : str or Policy, default="least-loss"
        Decides who leaves a full buffer. A leaver's weight is always projected onto
        all remaining vectors, so a policy's `heir` is never called.
    budget : int, dict or None, default=100
        The most vectors kept of each class, or `{label: n}`. Memory and the time of an
        update grow with its square, so None, for no limit, ends in a MemoryError
        beyond 2,048 vectors.
    scale : bool, default=True
        Whether to learn the scaling and the weights of the features. If False, the
        kernel sees them as they are, with 0 for NaN.
    half_life : float or None, default=None
        For streams that drift: the number of rows after which half of the certainty
        about a score is lost, unless new rows renew it. A good start is 700 times the
        rows between two of the rare class. None forgets nothing.
    shuffle : bool, default=False
        Whether `fit` takes the rows in random order. Other methods never do.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffle, the policy, and the choice of easy rows to update on.
    n_jobs : int or None, default=None
        The threads that score a batch; -1 means all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. Scores rise towards the second.
    support_vectors_ : ndarray or sparse array of shape (n_vectors, n_features)
        In the units they came in.
    dual_coef_ : ndarray of shape (1, n_vectors)
        The weights of the kernel's values between scaled rows.
    feature_importances_ : ndarray of shape (n_features,)
        The learned weights of the features; 0 for one that has not varied.
    intercept_ : ndarray of shape (1,)
    n_support_ : ndarray of shape (2,)
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the first batch had column names.

    Examples
    --------
    >>> from koil import BayesianKOILClassifier
    >>> from koil.datasets import make_synthetic
    >>> X, y = make_synthetic("Syn2", random_state=0)
    >>> model = BayesianKOILClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0.5, 0.5], [0.1, 0.5]]).tolist()
    [1, -1]
    """

    _adjustable = frozenset({"half_life"})
    _accepts_nan = True
    # A wrapper's name for each feature in warnings, or None for one to keep quiet on.
    _column_names: Sequence[str | None] | None = None

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "multiscale",
        policy: str | Policy = "least-loss",
        budget: Budget = 100,
        scale: bool = True,
        half_life: float | None = None,
        shuffle: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.policy = policy
        self.budget = budget
        self.scale = scale
        self.half_life = half_life
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _make_learner(
        self, settings: Mapping[str, Any], **shared: Any
    ) -> BayesianLearner:
        half_life = settings["half_life"]
        return BayesianLearner(
            kernel=make_kernel(settings["kernel"]),
            scale=check_flag("scale", settings["scale"]),
            half_life=None if half_life is None else check_real("half_life", half_life),
            **shared,
        )

    def _merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        # A state may come from a model with a larger budget.
        merged, parts = self._blank(), [self._blank(budget=None) for _ in states]
        for part, state in zip(parts, states, strict=True):
            part.set_state(state)
        merged.merge(parts)
        first, state = self._learner.get_state(), merged.get_state()
        state["triage"]["draw"] = first["triage"]["draw"]
        return state | {"policies": first["policies"]}

    def _blank(self, **changes: Any) -> Any:
        return self._new_learner(
            self._settings | changes,
            self.classes_,
            self.n_features_in_,
            self._learner.sparse,
            make_rng(0),
        )

    def _review(self, final: bool = False) -> None:
        learner: Any = self._learner
        while learner.news:
            names = self._column_names
            if names is None:
                names = getattr(self, "feature_names_in_", None)
            changes, n_rows = learner.news.pop(0)
            warn_of_changes(changes, n_rows, names, stacklevel=4 - final)
        super()._review(final)

    def _similar(
        self, x: ArrayLike
    ) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.float64]]:
        """For each stored vector: the rows learned before it, its side, and k(v, x)."""
        matrix = as_one_row(x)
        with self._fitted_learner() as learner:
            return learner.similar(matrix)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's weight in the distance between rows; the weights sum to 1."""
        with self._fitted_learner() as learner:
            return learner.feature_weights()

    def decision_function(self, X: ArrayLike, *, return_std: bool = False) -> Any:
        """Score each row; scores rise towards `classes_[1]`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        return_std : bool, default=False
            Whether to return the uncertainty of each score too, at several times the
            cost.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The posterior mean of the probit of the probability of `classes_[1]`.
        std : ndarray of shape (n_samples,)
            Its posterior standard deviation; only with `return_std`.
        """
        if not return_std:
            return super().decision_function(X)
        matrix = self._check_scored(X)
        with self._fitted_learner() as learner:
            return self._score(matrix, learner), self._score(
                matrix, Uncertainty(learner)
            )

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the probability of each class, of shape (n_samples, 2).

        That of `classes_[1]` is the standard normal distribution function of the score.
        """
        scores = self.decision_function(X)
        return ndtr(np.column_stack([-scores, scores]))
