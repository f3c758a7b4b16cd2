"""The class that policies derive from, and their registry."""

from collections.abc import Callable
from copy import deepcopy

from koil._core.policy import CompiledPolicy
from koil._parameters import ParameterError
from koil._plugins import Plugin, Registered, Registry


class Policy(Plugin, CompiledPolicy):
    """Base class of buffer policies.

    Override `evict(view)` to say who leaves a full buffer and, if the default of the
    most similar vector does not suit, `heir(view, leaver)` to say who inherits its
    weight. Parameters follow scikit-learn's rule: `__init__` stores each under its own
    name. A model works on its own copies, one for each buffer, so they may keep state.
    """


registry = Registry("policy", CompiledPolicy, group="koil.policies")


def register_policy(name: str) -> Callable[[Registered], Registered]:
    """Return a class decorator that makes a policy available as `policy=name`.

    A model can be saved only if its policy has a name.
    """
    return registry.register(name)


def make_policy(policy: object) -> CompiledPolicy:
    """A new policy, from a name or as a copy of an instance."""
    if isinstance(policy, str):
        return registry.find(policy)()
    if isinstance(policy, CompiledPolicy):
        return deepcopy(policy)
    raise ParameterError("policy", "a registered name or an instance of Policy", policy)
