"""The base classes of policies and kernels, and finding either by name."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from numpy.typing import ArrayLike

from koil._core.kernel import CompiledKernel
from koil._core.plugin import PluginInterface1
from koil._core.policy import CompiledPolicy
from koil._core.state import State
from koil._matrices import Matrix
from koil._parameters import ParameterError, check_real

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

KernelFunction = Callable[[Matrix, Matrix], ArrayLike]
Base = TypeVar("Base")
Registered = TypeVar("Registered", bound=type)


class MissingPluginError(ValueError):
    """A model file names a plug-in that this process does not have."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(kind, name)
        self.kind, self.name = kind, name

    def __str__(self) -> str:
        return (
            f"The model uses the {self.kind} {self.name!r}, which is not registered. "
            "A model file never causes an import, so load the code that defines it."
        )


class Plugin:
    """Gives a plug-in scikit-learn's `get_params`, `set_params`, `clone` and `repr`.

    Deriving from `BaseEstimator` would cost every command a second to import it.
    """

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # Instances get the C methods of the first base alone, and nothing says so.
        ancestors: list[type] = [cls]
        while ancestors[-1].__base__ is not None:
            ancestors.append(ancestors[-1].__base__)
        for base in cls.__mro__:
            compiled = "__pyx_vtable__" in vars(base)
            if (
                compiled
                and issubclass(base, PluginInterface1)
                and base not in ancestors
            ):
                raise TypeError(
                    f"{cls.__name__} must list its compiled base {base.__name__} first."
                )

    def get_params(self, deep: bool = True) -> State:
        """Return the parameters of `__init__`; if `deep`, also those within them."""
        params = {}
        for name in _defaults(type(self)):
            params[name] = value = getattr(self, name)
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{k}": v for k, v in value.get_params().items()}
        return params

    def set_params(self, **params: object) -> Self:
        """Set parameters; `outer__inner` reaches one of a parameter's own."""
        names = list(_defaults(type(self)))
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, inner = key.partition("__")
            if name not in names:
                raise ValueError(
                    f"Invalid parameter {name!r} for {self!r}. Valid parameters are: "
                    f"{names}."
                )
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        given = [
            f"{name}={shown}"
            for name, default in _defaults(type(self)).items()
            if (shown := repr(getattr(self, name, default))) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(given)})"


def _defaults(cls: type[Plugin]) -> dict[str, object]:
    """The parameters of a class's `__init__`, in the order of their names."""
    _, *parameters = inspect.signature(cls.__init__).parameters.values()
    return {
        each.name: each.default
        for each in sorted(parameters, key=lambda each: each.name)
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


class Registry(Generic[Base]):
    """The names of one kind of plug-in, registered in code or by entry point.

    `group` names the entry points, and also the package of the built-in ones.
    """

    def __init__(self, kind: str, base: type[Base], group: str) -> None:
        self.kind, self.base, self.group = kind, base, group
        self._classes: dict[str, type[Base]] = {}

    def register(self, name: str) -> Callable[[Registered], Registered]:
        if not isinstance(name, str) or not name:
            raise TypeError(f"register_{self.kind} takes a name, not {name!r}.")

        def decorate(cls: Registered) -> Registered:
            if self.base not in getattr(cls, "__mro__", ()):
                raise TypeError(
                    f"The {self.kind} {name!r} must be a subclass of "
                    f"{self.base.__name__}, not {cls!r}."
                )
            # The same class may come again: notebook cells are run twice.
            holder = _full_name(self._classes.get(name, cls))
            if holder != _full_name(cls):
                raise ValueError(f"The {self.kind} name {name!r} is taken by {holder}.")
            self._classes[name] = cls
            return cls

        return decorate

    def adopt(self, cls: type) -> str:
        """The name of a class, which is `module:Class` if its author gave it none."""
        name = self.name_of(cls) or f"{cls.__module__}:{cls.__qualname__}"
        self.register(name)(cls)
        return name

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Forget the names that the block registers."""
        import_module(self.group)
        before = dict(self._classes)
        try:
            yield
        finally:
            self._classes = before

    def names(self) -> list[str]:
        import_module(self.group)
        installed = self._installed().names
        return [*self._classes, *sorted(installed - self._classes.keys())]

    def find(self, name: str) -> type[Base]:
        import_module(self.group)
        if name not in self._classes:
            for entry in self._installed().select(name=name):
                self.register(name)(entry.load())
        if name not in self._classes:
            self._adopt_if_imported(name)
        if name not in self._classes:
            known = ", ".join(map(repr, self.names()))
            raise ParameterError(self.kind, f"a registered name ({known})", name)
        return self._classes[name]

    def _installed(self) -> "EntryPoints":
        from importlib.metadata import entry_points  # slow, and seldom needed

        return entry_points(group=self.group)

    def _adopt_if_imported(self, name: str) -> None:
        # Names come from model files too, so this must never import.
        module, _, attribute = name.partition(":")
        cls = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
        if isinstance(cls, type) and issubclass(cls, self.base):
            self.register(name)(cls)

    def name_of(self, cls: type) -> str | None:
        """The name of exactly this class; a subclass does not inherit one."""
        for name, registered in self._classes.items():
            if registered is cls:
                return name
        for entry in self._installed():
            if entry.name not in self._classes and entry.attr == cls.__qualname__:
                self.find(entry.name)
                return self.name_of(cls)
        return None


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


class Policy(Plugin, CompiledPolicy):
    """Base class of buffer policies.

    Override `evict(view)` to say who leaves a full buffer and, if the default of the
    most similar vector does not suit, `heir(view, leaver)` to say who inherits its
    weight. Parameters follow scikit-learn's rule: `__init__` stores each under its own
    name. A model works on its own copies, one for each buffer, so they may keep state.
    """


policy_registry = Registry("policy", CompiledPolicy, group="koil.policies")


def register_policy(name: str) -> Callable[[Registered], Registered]:
    """Return a class decorator that makes a policy available as `policy=name`.

    A model can be saved only if its policy has a name.
    """
    return policy_registry.register(name)


def make_policy(policy: object) -> CompiledPolicy:
    """A new policy, from a name or as a copy of an instance."""
    if isinstance(policy, str):
        return policy_registry.find(policy)()
    if isinstance(policy, CompiledPolicy):
        return deepcopy(policy)
    raise ParameterError("policy", "a registered name or an instance of Policy", policy)


class Kernel(Plugin, CompiledKernel):
    """Base class of kernels.

    Override `__call__(X, Y)` to return the matrix of k(X[i], Y[j]). Parameters follow
    scikit-learn's rule: `__init__` stores each under its own name, and a grid search
    reaches them as `kernel__name`. A model works on its own copy.

    A function of one distance may also define `slopes(distances)`, minus its derivative
    at each, from which the Bayesian learner finds the features that matter together.
    The attribute `distance` says which: "squared", the default, or "manhattan".
    """


kernel_registry = Registry("kernel", CompiledKernel, group="koil.kernels")


def register_kernel(name: str) -> Callable[[Registered], Registered]:
    """Return a class decorator that makes a kernel available as `kernel=name`.

    A model can be saved only if its kernel has a name.
    """
    return kernel_registry.register(name)


def make_kernel(kernel: object) -> KernelFunction:
    """A new kernel, from a name or as a copy of an instance or callable."""
    if isinstance(kernel, str):
        return kernel_registry.find(kernel)()
    if callable(kernel) and not isinstance(kernel, type):
        return deepcopy(kernel)
    expected = "a registered name, an instance of Kernel or a function of two matrices"
    raise ParameterError("kernel", expected, kernel)


def resolve_gamma(gamma: object, n_features: int) -> float:
    """Return `gamma` as a float above 0; None means 1 / n_features."""
    return 1.0 / n_features if gamma is None else check_real("gamma", gamma)
