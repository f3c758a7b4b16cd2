"""The paper's own figures, read from beside the data where they are present."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Published:
    # (data set, method) -> the mean AUC and its standard deviation
    auc: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    # (data set,) -> log2 of C and of gamma
    settings: dict[tuple[str, ...], list[float]] = field(default_factory=dict)


def read_published(folder: Path | None) -> Published:
    if folder is None:
        return Published()
    return Published(
        _read(folder, "published_auc.csv", ["data", "method"], ["mean", "std"]),
        _read(folder, "published_settings.csv", ["data"], ["log2_C", "log2_gamma"]),
    )


def _read(
    folder: Path, name: str, keys: Sequence[str], values: Sequence[str]
) -> dict[tuple[str, ...], list[float]]:
    """The table of this name in the folder or in the one above it; else nothing."""
    paths = [place / name for place in (folder, folder.resolve().parent)]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        return {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        try:
            return {
                tuple(row[key] for key in keys): [float(row[v]) for v in values]
                for row in reader
            }
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path}, line {reader.line_num}: expected the columns "
                f"{', '.join(keys)} and numbers under {', '.join(values)}."
            ) from error
