"""Markdown tables, and the marked sections of the docs that hold them."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from koil._core.simd import current_path
from koil._markdown import table

__all__ = ["DOCS", "cells_of", "machine", "read_table", "table", "write_section"]

DOCS = Path(__file__).parent.parent / "docs"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"^model name\s*: (.*)", info.read_text(), re.M)
    return found[1] if found else platform.processor() or platform.machine()


def machine(*packages: str) -> str:
    """A sentence on the hardware and versions, those of `packages` included."""
    versions = [f"{name} {version(name)}" for name in ("numpy", "scikit-learn")]
    versions += [f"{name} {version(name)}" for name in packages]
    return (
        f"Measured on {processor()} ({os.cpu_count()} cores, {current_path()} path), "
        f"{platform.system()}, Python {platform.python_version()}, "
        f"{', '.join(versions)}."
    )


def find_page(name: str) -> Path:
    """The page with this file name, in whichever folder of the docs it stands."""
    found = sorted(DOCS.rglob(name))
    if len(found) != 1:
        raise ValueError(f"{DOCS} has {len(found)} pages named {name}, not one.")
    return found[0]


def write_section(page: str | Path, name: str, text: str) -> None:
    """Replace what stands between `<!-- begin name -->` and `<!-- end name -->`."""
    path = page if isinstance(page, Path) else find_page(page)
    before, _, after = _split(path, name)
    path.write_text(f"{before}\n\n{text}\n\n{after}", "utf-8")


def read_table(page: str, name: str) -> dict[str, dict[str, str]]:
    """The cells of the table in a marked section, by its first column and header."""
    _, text, _ = _split(find_page(page), name)
    if not (lines := cells_of(text)):
        return {}
    header, *rows = lines
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def cells_of(text: str) -> list[list[str]]:
    """The header and the rows of the table in `text`."""
    lines = [line for line in text.splitlines() if re.match(r"\| (?!---)", line)]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def _split(path: Path, name: str) -> tuple[str, str, str]:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = path.read_text("utf-8").partition(begin)
    inside, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{path} lacks the markers {begin} and {end}.")
    return before + begin, inside, end + after
