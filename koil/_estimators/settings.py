"""Turning the parameters that all learners share into what the core takes."""

from collections.abc import Mapping
from functools import partial
from inspect import isroutine
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from koil._parameters import ParameterError, check_choice, check_integer, check_real
from koil.kernels._base import make_kernel
from koil.policies._base import make_policy

Budget = int | Mapping[Any, int | None] | None
Seed = int | np.random.RandomState | np.random.Generator | None


def resolve_budgets(budget: Budget, classes: NDArray[Any]) -> list[int | None]:
    """The budget of each side."""
    labels = classes.tolist()
    if not isinstance(budget, Mapping):
        budget = dict.fromkeys(labels, budget)
    if budget.keys() != set(labels):
        raise ParameterError("budget", f"keyed by the classes {labels}", budget)
    sizes = [budget[label] for label in labels]
    return [None if n is None else check_integer("budget", n) for n in sizes]


def make_rng(random_state: Seed) -> np.random.Generator:
    """The model's own generator; a generator given as the seed is only drawn from."""
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**32, size=4))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        seeds = check_random_state(random_state).randint(2**31 - 1, size=4)
        return np.random.default_rng(seeds)
    if isinstance(random_state, Integral) and random_state >= 0:
        return np.random.default_rng(random_state)
    expected = "None, an integer of at least 0, a RandomState or a Generator"
    raise ParameterError("random_state", expected, random_state)


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ParameterError("n_jobs", "None or an integer other than 0", n_jobs)


def pairwise_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the KOIL step, checked."""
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


def with_plugins_made(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings, with instances in place of the names of plug-ins."""
    made = dict(settings, policy=make_policy(settings["policy"]))
    if isinstance(settings.get("kernel"), str):
        made["kernel"] = make_kernel(settings["kernel"])
    if isinstance(settings.get("kernels"), list | tuple):
        made["kernels"] = [make_kernel(kernel) for kernel in settings["kernels"]]
    return made


def same_setting(a: Any, b: Any) -> bool:
    """Whether two values of a parameter mean the same; plug-ins have no `==`."""
    if hasattr(a, "get_params"):
        return type(a) is type(b) and same_setting(a.get_params(), b.get_params())
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same_setting(a[k], b[k]) for k in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same_setting, a, b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, partial) and isinstance(b, partial):
        return same_setting((a.func, a.args, a.keywords), (b.func, b.args, b.keywords))
    if callable(a) and not isroutine(a):  # an object that is called as a kernel
        return type(a) is type(b) and same_setting(a.__getstate__(), b.__getstate__())
    return bool(a == b)
