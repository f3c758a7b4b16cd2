"""Writes docs/reference/api.md from the docstrings: python docs/make_api.py"""

import importlib
import inspect
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docstring_parser import Docstring, DocstringStyle, parse

from koil import Detector

PAGE = Path(__file__).parent / "reference" / "api.md"
MODULES = [
    "koil",
    "koil.policies",
    "koil.kernels",
    "koil.tuning",
    "koil.datasets",
    "koil.evaluation",
    "koil.alerts",
    "koil.io",
    "koil.plot",
    "koil.dask",
    "koil.river",
]
INTRODUCTION = """\
# API reference

Made by `docs/make_api.py`. What classes and functions share is described where it first
appears. `help()` gives each docstring whole, with details, types, results and errors.
"""


def render() -> str:
    contents = ", ".join(f"[`{name}`](#{name.replace('.', '')})" for name in MODULES)
    blocks = [INTRODUCTION.strip(), contents]
    seen: set[object] = set()
    for module in map(importlib.import_module, MODULES):
        blocks.append(f"## {module.__name__}")
        public = {name: getattr(module, name) for name in module.__all__}
        for name, member in sorted(public.items(), key=lambda item: place(item[1])):
            if not inspect.ismodule(member):
                blocks += describe(name, member, seen)
    return "\n\n".join(filter(None, blocks)) + "\n"


def describe(name: str, member: Any, seen: set[object]) -> list[str]:
    """The paragraphs on a class or function, less whatever has been `seen`."""
    doc = parse(member.__doc__ or "", DocstringStyle.NUMPYDOC)
    call = f"`{name}{signature(member)}`"
    if member in seen:
        return [f"{call} is as above."]
    seen.add(member)
    is_class = inspect.isclass(member)
    bullets = [*entries(doc, seen), *(members(member, seen) if is_class else [])]
    return [
        f"### {name}",
        call if signature(member) else "",
        doc.short_description or "",
        "\n".join(bullets),
    ]


def place(member: object) -> float:
    """Puts `Detector` first, base classes before their heirs, and functions last."""
    if member is Detector:
        return -1
    if not inspect.isclass(member):
        return math.inf
    return sum(map(is_public, member.__mro__[1:]))


def is_public(cls: type) -> bool:
    modules = map(importlib.import_module, MODULES)
    return any(cls.__name__ in module.__all__ for module in modules)


def entries(doc: Docstring, seen: set[object]) -> Iterator[str]:
    """In brief, the parameters and attributes with something new to say."""
    for entry in doc.params:
        dot = "." if entry.args[0] == "attribute" else ""
        choices = re.match(r"\{.*\}", entry.type_name or "")
        text = re.split(r"(?<=\.) (?=[A-Z`\"])", one_line(entry.description or ""))[0]
        line = f"- `{dot}{entry.arg_name}`"
        line += f" ({choices[0][1:-1]})" if choices else ""
        line += f": {text}" if text else ""
        if (text or choices) and line not in seen:
            seen.add(line)
            yield line


def members(cls: type, seen: set[object]) -> Iterator[str]:
    """koil's own public methods and properties, without their parameters."""
    shared = []
    for name, _, owner, member in inspect.classify_class_attrs(cls):
        member = getattr(member, "__func__", member)
        ours = owner.__module__.startswith("koil")
        documented = isinstance(member, property) or inspect.isroutine(member)
        if name.startswith("_") or not (ours and documented and member.__doc__):
            continue
        added_by_sklearn = name.startswith("set_") and name.endswith("_request")
        if added_by_sklearn or f"\n{name} :" in inspect.cleandoc(cls.__doc__ or ""):
            continue
        if ":meta private:" in member.__doc__:
            continue
        text = parse(member.__doc__, DocstringStyle.NUMPYDOC).short_description
        line = f"- `.{name}{signature(member) if callable(member) else ''}`: {text}"
        if line in seen:
            shared.append(f"`.{name}`")
        else:
            seen.add(line)
            yield line
    if shared:
        yield f"- {', '.join(shared)}: as above."


def one_line(text: str) -> str:
    return " ".join(text.split())


def signature(function: Any) -> str:
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # exceptions, and compiled classes with no parameters
        return ""
    kept = [
        p.replace(annotation=p.empty)
        for p in found
        if p.name not in ("self", "cls") and not p.name.startswith("_")
    ]
    return str(inspect.Signature(kept))


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
