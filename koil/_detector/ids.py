"""The IDs of events, as values that compare plainly and that a model file can hold."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from koil._features import InputError

_SINGLE = str, int, bytes, tuple


def to_id(id: Any) -> Hashable:
    """Keep text, whole numbers and tuples; any other, such as a UUID, is its text."""
    if type(id) is str or type(id) is int or id is None:
        return id
    if isinstance(id, tuple):
        return tuple(map(to_id, id))
    if hasattr(id, "as_py") or isinstance(id, np.generic):
        return to_id(id.as_py() if hasattr(id, "as_py") else id.item())
    if isinstance(id, float) and id.is_integer():
        return int(id)
    if is_many(id) or str(id) in ("nan", "<NA>", "NaT"):
        error = InputError(f"An ID must be a text or a whole number, not {id!r:.60}.")
        error.field = "id"
        raise error
    return str(id)


def to_ids(ids: Any, n_rows: int | None = None) -> list[Hashable]:
    """Return an ID for each row; None stands for as many rows without one."""
    if ids is None:
        return [None] * (n_rows or 0)
    if not isinstance(ids, tuple) and not is_many(ids):
        raise ValueError(f"A batch needs an ID for each row, not the one ID {ids!r}.")
    found = list(map(to_id, ids.tolist() if hasattr(ids, "tolist") else ids))
    if n_rows is not None and len(found) != n_rows:
        raise ValueError(f"Got {len(found)} IDs for {n_rows} rows.")
    return found


def is_many(values: Any) -> bool:
    """Whether these are several values. A tuple is one, so that it can be an ID."""
    return not isinstance(values, _SINGLE) and isinstance(values, Iterable)
