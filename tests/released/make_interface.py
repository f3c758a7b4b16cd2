"""Record the public names, parameters and flags: they must all go on existing.

Run as `python -m tests.released.make_interface NAME` for a release that adds some.
"""

import argparse
import importlib
import inspect
import json
import sys
from pathlib import Path

from koil._cli import COMMANDS, make_parser

FOLDER = Path(__file__).parent
MODULES = [
    *("koil", "koil.alerts", "koil.dask", "koil.datasets", "koil.evaluation"),
    *("koil.io", "koil.kernels", "koil.plot", "koil.policies", "koil.river"),
    "koil.tuning",
]


def parameters(thing):
    """Names in order, with "*" before the keyword-only and "=" after the optional."""
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        "*" * (p.kind is p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty)
        for p in found
        if p.name != "self" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]


def public_names():
    """Yield each public object by "module:name", and koil's members of classes."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            yield f"{module.__name__}:{name}", thing
            members = (
                inspect.classify_class_attrs(thing) if inspect.isclass(thing) else ()
            )
            for member, _, owner, _ in members:
                ours = owner.__module__.startswith("koil")
                if ours and member[0] != "_" and not member.endswith("_request"):
                    yield f"{module.__name__}:{name}.{member}", getattr(thing, member)


def flags():
    """The options of each command, with their choices as "--flag=choice"."""
    return {name: _flags_of(name) for name in COMMANDS}


def _flags_of(command):
    actions = make_parser(command)._actions
    commands = next(a for a in actions if isinstance(a, argparse._SubParsersAction))
    return [
        flag + suffix
        for action in commands.choices[command]._actions
        for flag in action.option_strings
        for suffix in ["", *(f"={choice}" for choice in action.choices or ())]
    ]


if __name__ == "__main__":
    interface = {
        "names": {name: " ".join(parameters(thing)) for name, thing in public_names()},
        "flags": {command: " ".join(found) for command, found in flags().items()},
    }
    with open(FOLDER / f"interface-{sys.argv[1]}.json", "x") as file:
        print(json.dumps(interface, indent=1), file=file)
