"""What policies and kernels share: parameters, and being found by name."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from sklearn.base import BaseEstimator

from koil._core.plugin import PluginInterface1
from koil._parameters import ParameterError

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


class Plugin(BaseEstimator):
    """Gives a plug-in `get_params`, `clone` and `repr` through its `__init__`."""

    def __init_subclass__(cls, **options: Any) -> None:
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


class Registry(Generic[Base]):
    """The names of one kind of plug-in, registered in code or by entry point."""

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
        before = dict(self._classes)
        try:
            yield
        finally:
            self._classes = before

    def names(self) -> list[str]:
        installed = entry_points(group=self.group).names
        return [*self._classes, *sorted(installed - self._classes.keys())]

    def find(self, name: str) -> type[Base]:
        if name not in self._classes:
            for entry in entry_points(group=self.group, name=name):
                self.register(name)(entry.load())
        if name not in self._classes:
            self._adopt_if_imported(name)
        if name not in self._classes:
            known = ", ".join(map(repr, self.names()))
            raise ParameterError(self.kind, f"a registered name ({known})", name)
        return self._classes[name]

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
        for entry in entry_points(group=self.group):
            if entry.name not in self._classes and entry.attr == cls.__qualname__:
                self.find(entry.name)
                return self.name_of(cls)
        return None


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
