"""Telling the user that a column has changed under a model."""

import warnings
from collections.abc import Iterable, Sequence

from koil._core.bayesian.changes import ColumnChange

_MOST_NAMED = 20


class ColumnChangeWarning(UserWarning):
    """A column has changed its units, or has begun to vary. The model has adapted."""


def warn_of_changes(
    changes: Iterable[ColumnChange],
    n_rows: int,
    names: Sequence[str | None] | None,
    stacklevel: int,
) -> None:
    """Warn of changes found after `n_rows`, but for features whose name is None."""
    told: dict[int | str, ColumnChange] = {}
    for change in changes:
        name = change.feature if names is None else names[change.feature]
        if name is not None:
            told.setdefault(name if names is None else repr(str(name)), change)
    if not told:
        return
    parts = [f"column {name} {_describe(change)}" for name, change in told.items()]
    if len(parts) > _MOST_NAMED:
        others = ", ".join(map(str, list(told)[_MOST_NAMED:][: 10 * _MOST_NAMED]))
        parts[_MOST_NAMED:] = [f"{len(parts) - _MOST_NAMED} more changed ({others})"]
    row = max(n_rows - max(change.rows_ago for change in told.values()), 0)
    warnings.warn(
        f"After about {row:,} rows were learned, {'; '.join(parts)}. The model now "
        "reads rows in the new way. If that change was not meant, mend the data.",
        ColumnChangeWarning,
        stacklevel=stacklevel + 1,
    )


def _describe(change: ColumnChange) -> str:
    now = f"{change.mean:.4g} ± {change.sd:.3g}"
    if not change.old_sd:
        return f"woke up, from one value or none to {now}"
    return f"moved from {change.old_mean:.4g} ± {change.old_sd:.3g} to {now}"
