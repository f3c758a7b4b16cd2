"""The class that kernels derive from, and their registry."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from numpy.typing import ArrayLike

from koil._core.kernel import CompiledKernel
from koil._parameters import ParameterError, check_real
from koil._plugins import Plugin, Registered, Registry

KernelFunction = Callable[[Any, Any], ArrayLike]


class Kernel(Plugin, CompiledKernel):
    """Base class of kernels.

    Override `__call__(X, Y)` to return the matrix of k(X[i], Y[j]). Parameters follow
    scikit-learn's rule: `__init__` stores each under its own name, and a grid search
    reaches them as `kernel__name`. A model works on its own copy.

    A function of one distance may also define `slopes(distances)`, minus its derivative
    at each, from which the Bayesian learner finds the features that matter together.
    The attribute `distance` says which: "squared", the default, or "manhattan".
    """


registry = Registry("kernel", CompiledKernel, group="koil.kernels")


def register_kernel(name: str) -> Callable[[Registered], Registered]:
    """Return a class decorator that makes a kernel available as `kernel=name`.

    A model can be saved only if its kernel has a name.
    """
    return registry.register(name)


def make_kernel(kernel: object) -> KernelFunction:
    """A new kernel, from a name or as a copy of an instance or callable."""
    if isinstance(kernel, str):
        return registry.find(kernel)()
    if callable(kernel) and not isinstance(kernel, type):
        return deepcopy(kernel)
    expected = "a registered name, an instance of Kernel or a function of two matrices"
    raise ParameterError("kernel", expected, kernel)


def resolve_gamma(gamma: object, n_features: int) -> float:
    """Return `gamma` as a float above 0; None means 1 / n_features."""
    return 1.0 / n_features if gamma is None else check_real("gamma", gamma)
