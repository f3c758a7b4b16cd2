"""Markdown tables, and the marked sections of the docs that hold them."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from koil._core.simd import current_path
from koil._markdown import table

__all__ = ["DOCS", "machine", "table", "write_section"]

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


def write_section(page: str, name: str, text: str) -> None:
    """Replace what stands between `<!-- begin name -->` and `<!-- end name -->`."""
    path = find_page(page)
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = path.read_text("utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{path} lacks the markers {begin} and {end}.")
    path.write_text(f"{before}{begin}\n\n{text}\n\n{end}{after}", "utf-8")
