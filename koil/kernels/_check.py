"""A conformance test for users' kernels."""

import numpy as np
from numpy.typing import NDArray

from koil._conformance import (
    blaming,
    check_in_learner,
    check_parameters,
    require,
    sample_rows,
)
from koil._core.kernel import ask_slopes, distance_of
from koil._plugins import Kernel, KernelFunction, make_kernel


def check_kernel(kernel: KernelFunction | str, *, n_features: int = 4) -> None:
    """Test that a kernel keeps the contract that learners rely on.

    It must survive `clone`; return a finite, symmetric, positive semi-definite matrix
    of the right shape, in which a value depends on its two rows alone; agree with its
    own diagonal and slopes; treat sparse rows as dense ones; and survive a pickle in
    mid-stream.

    Parameters
    ----------
    kernel : Kernel, callable or str
        An instance, which is left unchanged, a function or a registered name.
    n_features : int, default=4
        The width of the test rows, whose values lie in [0, 1).

    Raises
    ------
    AssertionError
        Naming the first rule that the kernel breaks.
    """
    instance = make_kernel(kernel)
    check_parameters(instance)
    X, _ = sample_rows(n_features)
    X, Y = X[:45], X[:7]

    with blaming(instance, "must take two matrices"):
        if isinstance(instance, Kernel):
            instance.prepare(n_features)
        block = np.asarray(instance(X, Y))
    require(block.shape == (45, 7), instance, "must return shape (len(X), len(Y))")
    gram = np.asarray(instance(X, X), dtype=np.float64)
    require(np.isfinite(gram).all(), instance, "must return finite values")
    tolerance = 1e-6 * np.abs(gram).max()
    require(np.abs(gram - gram.T).max() <= tolerance, instance, "must be symmetric")
    require(
        max(
            np.abs(gram[:, :7] - block).max(),
            np.abs(gram[3] - np.asarray(instance(X[3:4], X))).max(),
        )
        <= tolerance,
        instance,
        "must give a pair of rows the same value whichever others come with them",
    )
    require(
        np.linalg.eigvalsh(gram).min() >= -len(gram) * tolerance,
        instance,
        "must be positive semi-definite",
    )

    dense, sparse = check_in_learner(instance, kernel=instance, n_features=n_features)
    for learner in (dense, sparse):
        state = learner.get_state()["buffers"]
        vectors = state["vectors"].toarray() if learner.sparse else state["vectors"]
        expected = np.asarray(instance(vectors, vectors))
        require(
            np.abs(state["diagonal"] - expected.diagonal()).max() <= tolerance,
            instance,
            "must have a diagonal that agrees with its rows",
        )
        require(
            np.abs(state["gram"] - expected).max() <= tolerance,
            instance,
            "must give the same values for sparse rows as for dense ones",
        )
    _check_slopes(instance, X)


def _check_slopes(kernel: KernelFunction, X: NDArray[np.float64]) -> None:
    """Stretch each feature a little, and see that k falls as the slopes foretell."""
    from scipy.spatial.distance import cdist

    with blaming(kernel, "must give slopes for the distances"):
        distance = distance_of(kernel)
        if distance is None:
            return
        metric = "sqeuclidean" if distance == "squared" else "cityblock"
        slopes = ask_slopes(kernel, cdist(X, X, metric).ravel()).reshape(len(X), -1)
    stretch = 1e-5 * np.linspace(1, 2, X.shape[1])
    near, far = X * (1 - stretch), X * (1 + stretch)
    fall = np.asarray(kernel(near, near)) - np.asarray(kernel(far, far))
    foretold = slopes * (cdist(far, far, metric) - cdist(near, near, metric))
    require(
        np.abs(fall - foretold).max() <= 1e-3 * np.abs(fall).max() + 1e-12,
        kernel,
        f"must have slopes that are minus its derivative by the {distance} distance",
    )
