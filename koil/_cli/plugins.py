"""Policies and kernels named on the command line: NAME, file.py:Class or module:Class.

Only what the user types is ever imported, never what a model file names.
"""

import importlib
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from koil._plugins import MissingPluginError, Registry
from koil._plugins import kernel_registry as kernels
from koil._plugins import policy_registry as policies

REGISTRIES: dict[str, Registry[Any]] = {"kernel": kernels, "policy": policies}


def load_plugins(specs: Iterable[str]) -> None:
    """Register the class that each names, or else all that its module defines."""
    for spec in specs:
        source, class_name = _split(spec)
        for registry, cls in _classes(
            _import(source), source, class_name, list(REGISTRIES)
        ):
            registry.adopt(cls)


def make_plugin(kind: str, spec: str) -> Any:
    """Return a "policy" or "kernel" that can be saved, and sent to other processes."""
    registry = REGISTRIES[kind]
    if _is_name(registry, spec):
        return _instance(registry.find(spec))
    cls = _one_class(kind, spec, _import(_split(spec)[0]))
    registry.adopt(cls)
    return _instance(cls)


def make_rival(kind: str, spec: str) -> Any:
    """As `make_plugin`, but taking no name: copies of a file register the same ones."""
    if _is_name(REGISTRIES[kind], spec):
        return make_plugin(kind, spec)
    with ExitStack() as stack:
        for registry in REGISTRIES.values():
            stack.enter_context(registry.unchanged())
        module = _import(_split(spec)[0], afresh=True)
    return _instance(_one_class(kind, spec, module))


def plugin_advice(error: BaseException | None) -> str:
    """The sentence to add to an error, if it comes of a plug-in that a model needs."""
    while error is not None and not isinstance(error, MissingPluginError):
        error = error.__cause__
    if error is None:
        return ""
    module, colon, cls = error.name.partition(":")
    if colon and "." in module:
        return f" Pass --plugin {module}:{cls}."
    if colon:
        return f" Pass --plugin {module}.py:{cls}, with the path to that file."
    return " Pass its file or module, as in --plugin file.py or --plugin module:Class."


def _is_name(registry: Registry[Any], spec: str) -> bool:
    return ":" not in spec and (spec in registry.names() or not _is_file(spec))


def _is_file(source: str) -> bool:
    return source.lower().endswith((".py", ".pyx")) or "/" in source or "\\" in source


def _split(spec: str) -> tuple[str, str | None]:
    """The file or module, and the class if one is named. C:\\mine.py names none."""
    source, _, class_name = spec.rpartition(":")
    return (
        (source, class_name) if source and class_name.isidentifier() else (spec, None)
    )


def _one_class(kind: str, spec: str, module: ModuleType) -> type:
    source, class_name = _split(spec)
    found = [cls for _, cls in _classes(module, source, class_name, [kind])]
    if len(found) > 1:
        raise ValueError(
            f"{source} defines {', '.join(cls.__name__ for cls in found)}. Name one, "
            f"as in {source}:{found[-1].__name__}."
        )
    return found[0]


def _classes(
    module: ModuleType, source: str, class_name: str | None, kinds: list[str]
) -> list[tuple[Registry[Any], type]]:
    """The plug-ins of these kinds: the one named, or else the module's own."""
    plugins = {
        name: (REGISTRIES[kind], cls)
        for name, cls in vars(module).items()
        for kind in kinds
        if isinstance(cls, type) and issubclass(cls, REGISTRIES[kind].base)
    }
    own = {
        name: plugin
        for name, plugin in plugins.items()
        if f"{plugin[1].__module__}.".startswith(f"{module.__name__}.")
        and not name.startswith("_")
    }
    if class_name in plugins:
        return [plugins[class_name]]
    if class_name is None and own:
        return list(dict.fromkeys(own.values()))

    what = " or ".join(kinds)
    if class_name in vars(module):
        bases = " or ".join(kind.capitalize() for kind in kinds)
        problem = f"{class_name} in {source} is no {what}: it must subclass {bases}."
    else:
        problem = f"{source} has no {what}{f' {class_name}' if class_name else ''}."
    raise ValueError(problem + (f" It defines {', '.join(own)}." if own else ""))


def _instance(cls: type) -> Any:
    try:
        return cls()
    except TypeError as error:
        raise ValueError(
            f"{cls.__name__} needs a default for each of its parameters: {error}."
        ) from error


def _import(source: str, *, afresh: bool = False) -> ModuleType:
    if not _is_file(source):
        _look_in(os.getcwd())
        with _blaming(source):
            return importlib.import_module(source)
    path = Path(source).expanduser()
    if path.suffix.lower() != ".py":
        raise ValueError(
            f"{source} is no .py file. Build a compiled plug-in, and then name it as "
            "module:Class."
        )
    code = path.read_bytes()
    with _blaming(source):
        return (_run.__wrapped__ if afresh else _run)(path.resolve(), code)


@cache
def _run(path: Path, code: bytes) -> ModuleType:
    """Run a file as a module that no one can import.

    joblib and Dask then send its classes to their workers whole, and not by name.
    """
    _look_in(str(path.parent))
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    shadowed = sys.modules.get(path.stem)
    if getattr(shadowed, "__file__", None) == str(path):
        return sys.modules[path.stem]  # another plug-in has imported it
    sys.modules.setdefault(path.stem, module)  # dataclasses look for it there
    try:
        exec(compile(code, path, "exec"), vars(module))
    finally:
        if shadowed is None:
            del sys.modules[path.stem]
    return module


def _look_in(folder: str) -> None:
    # Last, so that no file of the user's hides an installed package.
    if folder not in sys.path:
        sys.path.append(folder)


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    """Report what the user's code raises in one line, with its place."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame for frame in frames if frame.name == "<module>"]
        place = f" ({lines[-1].filename}, line {lines[-1].lineno})" if lines else ""
        raise ImportError(
            f"Cannot load the plug-in {source}. {type(error).__name__}: {error}{place}."
        ) from error
