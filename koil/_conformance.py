"""The checks that `check_policy` and `check_kernel` share."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
from numpy.typing import NDArray

from koil._core.pairwise import PairwiseLearner
from koil._core.policy import CompiledPolicy
from koil._core.state import State


def require(holds: object, plugin: object, rule: str) -> None:
    if not holds:
        raise AssertionError(f"{_name(plugin)} {rule}.")


@contextmanager
def blaming(plugin: object, rule: str) -> Iterator[None]:
    """Report any error as a breach of `rule`."""
    try:
        yield
    except Exception as error:
        raise AssertionError(
            f"{_name(plugin)} {rule}, but: {type(error).__name__}: {error}"
        ) from error


def _name(plugin: object) -> str:
    return getattr(plugin, "__name__", type(plugin).__name__)


def sample_rows(n_features: int) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """Noisy rows in [0, 1), with zeros and duplicates among them."""
    rng = np.random.default_rng(0)
    X = rng.random((300, n_features))
    X[:, 1:] *= rng.random((300, n_features - 1)) < 0.7
    X[100:140] = X[100]
    return X, (rng.random(300) < 0.2 + 0.3 * X[:, 0]).astype(np.uint8)


def check_parameters(plugin: object) -> None:
    from sklearn.base import clone

    if hasattr(plugin, "get_params"):
        with blaming(plugin, "must store each parameter, unchanged, under its name"):
            clone(plugin)


def check_in_learner(
    plugin: object,
    *,
    kernel: object = None,
    policy: object = None,
    budget: int = 10,
    n_features: int = 4,
) -> list[PairwiseLearner]:
    """Learn with `plugin` as the kernel or the policy; return the learners."""
    X, sides = sample_rows(n_features)

    def learn(sparse: bool, pause_at: int | None = None) -> PairwiseLearner:
        settings: State = {
            "n_features": n_features,
            "sparse": sparse,
            "kernel": kernel or _gaussian,
            "policy": policy or _Oldest(),
            "budgets": (budget, budget),
            "n_neighbors": 3,
            "C": 1.0,
            "eta": 0.01,
            "squared": False,
        }
        learner = PairwiseLearner(rng=np.random.default_rng(0), **deepcopy(settings))
        learner.learn([X[:pause_at]], sides[:pause_at])
        if pause_at is not None:
            state = _round_trip(learner.get_state())
            learner = PairwiseLearner(rng=np.random.default_rng(), **settings)
            learner.set_state(state)
            learner.learn([X[pause_at:]], sides[pause_at:])
        return learner

    with blaming(plugin, f"must work in a learner with a budget of {budget}"):
        dense, again, sparse = learn(False), learn(False), learn(True)
        resumed = [learn(False, pause_at) for pause_at in (61, 137, 222)]
    require(
        _same_model(dense, again),
        plugin,
        "must give the same model for the same seed (draw only from view.rng)",
    )
    require(
        all(_same_model(dense, model) for model in resumed),
        plugin,
        "must keep its state when pickled",
    )
    return [dense, sparse]


def _round_trip(state: State) -> State:
    try:
        return pickle.loads(pickle.dumps(state))
    except (pickle.PicklingError, AttributeError):
        # Lambdas and local classes have no importable name, which is no fault of
        # their state; a deep copy takes the same route but for that.
        return deepcopy(state)


def _same_model(a: PairwiseLearner, b: PairwiseLearner) -> bool:
    return all(map(np.array_equal, a.support(), b.support()))


def _gaussian(X: NDArray[np.float64], Y: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-((X[:, None] - Y) ** 2).sum(axis=2))


class _Oldest(CompiledPolicy):
    def evict(self, view: object) -> int:
        return 0
