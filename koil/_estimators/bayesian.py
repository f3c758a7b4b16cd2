"""The learner that needs no tuning."""

from typing import Literal, overload

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy.special import ndtr

from koil._estimators.base import SingleKernelClassifier
from koil._learners.learner import Floats, OnlineBayesian
from koil._learners.spec import Budget, Seed
from koil._plugins import KernelFunction
from koil.policies import Policy


class BayesianKOILClassifier(SingleKernelClassifier[OnlineBayesian]):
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
    budget : int, dict, "auto" or None, default=100
        The most vectors kept of each class, or `{label: n}`. Memory and the time of an
        update grow with its square, so None, for no limit, ends in a MemoryError
        beyond 2,048 vectors. "auto" is 100, or in a `Detector` perhaps less.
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

    _accepts_nan = True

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

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's weight in the distance between rows; the weights sum to 1."""
        return self._fitted().feature_weights()

    @overload
    def decision_function(
        self, X: ArrayLike, *, return_std: Literal[False] = False
    ) -> Floats: ...

    @overload
    def decision_function(
        self, X: ArrayLike, *, return_std: Literal[True]
    ) -> tuple[Floats, Floats]: ...

    def decision_function(
        self, X: ArrayLike, *, return_std: bool = False
    ) -> Floats | tuple[Floats, Floats]:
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
        n_jobs = effective_n_jobs(self.n_jobs)
        return self._learner.score_with_deviations(matrix, n_jobs)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probability of each class, of shape (n_samples, 2).

        That of `classes_[1]` is the standard normal distribution function of the score.
        """
        scores = self.decision_function(X)
        return ndtr(np.column_stack([-scores, scores]))
