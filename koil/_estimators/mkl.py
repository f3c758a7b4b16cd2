"""The published multiple-kernel learner."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from koil._estimators.base import StreamClassifier
from koil._learners.learner import Floats, OnlineMKL
from koil._learners.spec import Budget, Seed
from koil._matrices import Matrix, stack
from koil._plugins import KernelFunction
from koil.policies import Policy


class MKLClassifier(StreamClassifier[OnlineMKL]):
    """One KOIL learner for each of several kernels, weighted as they prove themselves.

    This is the multiple-kernel method of Hu and others (2018). Each row trains a
    random sample of the members, in which those with the least loss so far are the
    likeliest. It needs scaled features and, to do its best, a search over `C`.

    Parameters
    ----------
    kernels : list of str, Kernel or callable, optional
        One for each member, in any form that `KOILClassifier` takes. By default the
        paper's 16: polynomials of degree 1, 2 and 3, then Gaussians with sigma from
        2**-6 to 2**6.
    policy : str or Policy, default="fifo++"
        Decides who leaves a full buffer. Each buffer of each member gets a copy.
    budget : int, dict or None, default=100
        The most vectors that a member keeps of each class, `{label: n}`, or None for
        no limit.
    n_neighbors : int, default=5
        The most stored vectors that a member pairs one row with.
    C : float, default=16.0
        Scales the loss, and with it both the step and the discount.
    eta : float, default=0.01
        The learning rate, in (0, 1]. Members do not forget with time.
    learning_rate : {"constant", "invscaling"}, default="constant"
        With "invscaling", a member learns its t-th row at the rate `eta / sqrt(t)`.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        A member that diverges is dropped, with a warning.
    discount : float, default=0.01
        The paper's lambda: a loss L multiplies a member's chance of being sampled by
        `exp(-discount * L)`. With 0, every member learns every row.
    combine : {"score", "vote"}, default="score"
        "vote" is the paper's weighted sum of signs. "score" ranks better: it averages
        the standardised scores of the members that have ranked unseen rows best.
    shuffle : bool, default=False
        Whether `fit` takes the rows in random order. Other methods never do.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffle, the sampling of members and the policy.
    n_jobs : int or None, default=None
        The threads that score a batch; -1 means all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. Scores rise towards the second.
    kernels_ : list of length n_kernels
    weights_ : ndarray of shape (n_kernels,)
    support_vectors_ : ndarray or sparse array of shape (n_vectors, n_features)
    n_support_ : ndarray of shape (2,)
    intercept_ : ndarray of shape (1,)
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the first batch had column names.

    Examples
    --------
    >>> from koil import MKLClassifier
    >>> from koil.datasets import make_synthetic
    >>> from koil.kernels import Gaussian
    >>> X, y = make_synthetic("Syn2", random_state=0)
    >>> model = MKLClassifier(kernels=["linear", Gaussian(gamma=32)], random_state=0)
    >>> model.fit(X, y).kernels_[model.weights_.argmax()]
    Gaussian(gamma=32)
    """

    def __init__(
        self,
        *,
        kernels: Sequence[str | KernelFunction] | None = None,
        policy: str | Policy = "fifo++",
        budget: Budget = 100,
        n_neighbors: int = 5,
        C: float = 16.0,
        eta: float = 0.01,
        learning_rate: str = "constant",
        loss: str = "hinge",
        discount: float = 0.01,
        combine: str = "score",
        shuffle: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernels = kernels
        self.policy = policy
        self.budget = budget
        self.n_neighbors = n_neighbors
        self.C = C
        self.eta = eta
        self.learning_rate = learning_rate
        self.loss = loss
        self.discount = discount
        self.combine = combine
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs

    def set_params(self, **params: object) -> Self:
        """Set parameters, as for the other learners; `combine` applies at once."""
        if "combine" in params and self.__sklearn_is_fitted__():
            self._learner.adjust(combine=params["combine"])
        return super().set_params(**params)

    @property
    def kernels_(self) -> list[KernelFunction]:
        """Copies of the members' kernels, in the order of `weights_`."""
        return self._fitted().kernels()

    @property
    def weights_(self) -> Floats:
        """Each kernel's share of the output. They sum to 1; a dropped one has 0."""
        with self._fitted().core as ensemble:
            return ensemble.weights()

    @property
    def support_vectors_(self) -> Matrix:
        """The rows that members store: those of `classes_[0]` first, then by member.

        A row that several members hold appears once for each.
        """
        supports = self._supports()
        parts = [vectors[:n_first] for vectors, _, (n_first, _) in supports]
        parts += [vectors[n_first:] for vectors, _, (n_first, _) in supports]
        return stack(parts)

    @property
    def n_support_(self) -> NDArray[np.int32]:
        """The number of rows of each class in `support_vectors_`."""
        return np.sum([counts for *_, counts in self._supports()], 0, dtype=np.int32)

    @property
    def intercept_(self) -> Floats:
        """Zero, of shape (1,): each member is centred before they are combined."""
        self._fitted()
        return np.zeros(1)

    def _supports(self) -> list[tuple[Matrix, Floats, list[int]]]:
        with self._fitted().core as ensemble:
            return [member.support() for member in ensemble.learners]
