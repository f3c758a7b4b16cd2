"""Telling whether a checkpoint was made from this very input."""

import hashlib
import os
from pathlib import Path
from typing import Any

_BYTES_AT_EACH_END = 1 << 16


def paths_in(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def fingerprint(source: Any, shuffle_seed: int | None) -> str | None:
    """Identify files by their sizes and both their ends; a pipe has no identity."""
    files: list[Path] = []
    for part in paths_in(source):
        if not isinstance(part, str | os.PathLike) or part == "-":
            return None
        if os.path.isdir(part):
            files += sorted(path for path in Path(part).rglob("*") if path.is_file())
        elif os.path.isfile(part):
            files.append(Path(part))
        else:
            return None
    size, digest = 0, hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(file.read(_BYTES_AT_EACH_END))
            size += (end := file.seek(0, os.SEEK_END))
            file.seek(max(end - _BYTES_AT_EACH_END, 0))
            digest.update(file.read(_BYTES_AT_EACH_END))
    order = "" if shuffle_seed is None else f":shuffled by seed {shuffle_seed}"
    return f"{size}:{digest.hexdigest()}{order}"
