"""The published learner."""

from koil._estimators.base import SingleKernelClassifier
from koil._learners.learner import OnlineKOIL
from koil._learners.spec import Budget, Seed
from koil._plugins import KernelFunction
from koil.policies import Policy


class KOILClassifier(SingleKernelClassifier[OnlineKOIL]):
    """Kernelized online imbalanced learning, as Hu and others (2018) published it.

    Each row takes one gradient step on a pairwise ranking loss against the most
    similar stored rows of the other class. It needs scaled features and, to do its
    best, a search over `C` and the kernel's width.

    Parameters
    ----------
    kernel : str, Kernel or callable, default="gaussian"
        A registered name, an instance, or a function from two matrices to their Gram
        matrix.
    policy : str or Policy, default="fifo++"
        Decides who leaves a full buffer: "rs", "rs++", "fifo", "fifo++",
        "least-loss", another registered name, or an instance.
    budget : int, dict or None, default=100
        The most vectors kept of each class, `{label: n}`, or None for no limit.
    n_neighbors : int, default=5
        The most stored vectors that one row is paired with.
    C : float, default=32.0
        The weight of the loss against the norm of the model.
    eta : float, default=0.01
        The learning rate, in (0, 1]. The model remembers about `1 / eta` rows.
    learning_rate : {"constant", "invscaling"}, default="constant"
        With "invscaling", row t is learned at the rate `eta / sqrt(t)`.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        The squared hinge diverges, with a ValueError, if `eta * C` is large.
    shuffle : bool, default=False
        Whether `fit` takes the rows in random order. Other methods never do.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffle and the policy.
    n_jobs : int or None, default=None
        The threads that score a batch; -1 means all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. Scores rise towards the second.
    support_vectors_ : ndarray or sparse array of shape (n_vectors, n_features)
    dual_coef_ : ndarray of shape (1, n_vectors)
    intercept_ : ndarray of shape (1,)
    n_support_ : ndarray of shape (2,)
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the first batch had column names.

    Examples
    --------
    >>> from koil import KOILClassifier
    >>> from koil.datasets import make_synthetic
    >>> from koil.kernels import Gaussian
    >>> X, y = make_synthetic("Syn2", random_state=0)
    >>> model = KOILClassifier(kernel=Gaussian(gamma=32), C=1).fit(X, y)
    >>> model.predict([[0.5, 0.5], [0.1, 0.5]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "gaussian",
        policy: str | Policy = "fifo++",
        budget: Budget = 100,
        n_neighbors: int = 5,
        C: float = 32.0,
        eta: float = 0.01,
        learning_rate: str = "constant",
        loss: str = "hinge",
        shuffle: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.policy = policy
        self.budget = budget
        self.n_neighbors = n_neighbors
        self.C = C
        self.eta = eta
        self.learning_rate = learning_rate
        self.loss = loss
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
