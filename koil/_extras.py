"""Optional dependencies, imported where they are used."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or say which of koil's extras provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This part of koil needs {module}. Install koil with its '{extra}' "
            f"extra: pip install '.[{extra}]' in a checkout."
        ) from error
