"""Writes docs/reference/api.md from the docstrings: python docs/make_api.py"""

import importlib
import inspect
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docstring_parser import DocstringStyle, parse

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
SECTIONS = {
    "param": "Parameters",
    "attribute": "Attributes",
    "returns": "Returns",
    "yields": "Yields",
    "raises": "Raises",
}


def render() -> str:
    lines = [
        "# API reference",
        "",
        "Made from the docstrings by `docs/make_api.py`.",
        "",
    ]
    lines += [f"- [`{name}`](#{name.replace('.', '')})" for name in MODULES] + [""]
    described: dict[object, str] = {}
    for module in map(importlib.import_module, MODULES):
        lines += [f"## {module.__name__}", "", *prose(module)]
        public = {name: getattr(module, name) for name in module.__all__}
        for name, member in sorted(public.items(), key=lambda item: depth(item[1])):
            if not inspect.ismodule(member):
                lines += [f"### {module.__name__}.{name}", ""]
                lines += [f"`{name}{signature(member)}`", "", *prose(member)]
                lines += members(member, described) if inspect.isclass(member) else []
    return "\n".join(lines)


def depth(member: object) -> float:
    """Puts base classes before those derived from them, and functions last."""
    if not inspect.isclass(member):
        return math.inf
    return sum(map(is_public, member.__mro__[1:]))


def is_public(cls: type) -> bool:
    modules = map(importlib.import_module, MODULES)
    return any(cls.__name__ in module.__all__ for module in modules)


def members(cls: type, described: dict[object, str]) -> Iterator[str]:
    """koil's own public methods and properties; inherited ones are described once."""
    shared: dict[str, list[str]] = {}
    for name, _, owner, member in inspect.classify_class_attrs(cls):
        member = getattr(member, "__func__", member)
        ours = owner.__module__.startswith("koil")
        documented = isinstance(member, property) or inspect.isroutine(member)
        if name.startswith("_") or not (ours and documented and member.__doc__):
            continue
        added_by_sklearn = name.startswith("set_") and name.endswith("_request")
        if added_by_sklearn or f"\n{name} :" in inspect.cleandoc(cls.__doc__ or ""):
            continue
        if member in described:
            shared.setdefault(described[member], []).append(f"`{name}`")
            continue
        described[member] = cls.__name__
        call = signature(member) if callable(member) else ""
        yield from [f"#### `{cls.__name__}.{name}{call}`", "", *prose(member)]
    for other, names in shared.items():
        yield from [f"As in `{other}`: {', '.join(names)}.", ""]


def signature(function: Any) -> str:
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # exceptions, and compiled classes with no parameters
        return ""
    kept = [
        p.replace(annotation=p.empty) for p in found if p.name not in ("self", "cls")
    ]
    return str(inspect.Signature(kept))


def prose(thing: object) -> Iterator[str]:
    doc = parse(thing.__doc__ or "", DocstringStyle.NUMPYDOC)
    for paragraph in (doc.short_description, doc.long_description):
        yield from [paragraph, ""] if paragraph else []
    for key, title in SECTIONS.items():
        if entries := [entry for entry in doc.meta if entry.args[0] == key]:
            yield from [f"**{title}**", "", *map(bullet, entries), ""]
    for entry in doc.meta:
        if entry.args[0] == "notes":
            yield from [entry.description or "", ""]


def bullet(entry: Any) -> str:
    name = getattr(entry, "arg_name", None) or getattr(entry, "return_name", None)
    kind = re.sub(r",? *default.*", "", entry.type_name or "")
    head = f"`{name}`" + (f" ({kind})" if kind else "") if name else f"`{kind}`"
    text = " ".join((entry.description or "").split())
    return f"- {head}: {text}" if text else f"- {head}"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
