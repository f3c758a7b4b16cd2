"""`metadata_`: the user's entries, and a view of koil's own that they cannot alter.

A learner from `koil train` of format 1 has sections that say how its rows are made.
It keeps them in `_sections`, and shows copies in `metadata_`, where programs look.
"""

import json
import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from koil._persistence.migrations import lift_command_entries

Entries = dict[str, Any]


def split_metadata(model: Any, metadata: object = None) -> tuple[Entries, Entries]:
    """The user's entries and koil's sections, if `metadata` replaced the model's."""
    entries = as_json(
        vars(model).get("metadata_", {}) if metadata is None else metadata
    )
    # A model with none may take them over with the metadata of another.
    sections = vars(model).get("_sections") or lift_command_entries(entries)
    for name, section in sections.items():
        if json.dumps(entries.pop(name, section)) != json.dumps(section):
            warn_of_own_entry(name)
    return entries, sections


def warn_of_own_entry(name: str) -> None:
    warnings.warn(
        f"The metadata entry {name!r} is koil's own, and stays as it was. Keep yours "
        "under another name.",
        stacklevel=4,
    )


def set_metadata(model: Any, entries: Entries, sections: Entries) -> None:
    model._sections = sections
    model.metadata_ = entries | deepcopy(sections)


def as_json(metadata: object) -> Entries:
    """A copy of `metadata` as it will come back from a file."""

    def plain(value: object) -> Any:
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
            return value.tolist()
        raise TypeError(f"it holds a {type(value).__name__}")

    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}.")
    try:
        return json.loads(json.dumps(dict(metadata), default=plain))
    except (TypeError, ValueError) as error:
        raise TypeError(f"metadata cannot be written as JSON: {error}.") from error
