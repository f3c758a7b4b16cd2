"""Which columns have moved, from a small sample of recent rows and one of the rest."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from koil._core.state import read_count
from koil._detector.changes import describe_change
from koil._features.fields import Field, Role

Floats = NDArray[np.float64]

N_KEPT = 400  # rows in each of the two samples
STRIDE = 5  # one row in this many is kept, so "recent" is the last 2,000
_MIN_ROWS = 100  # in each sample, to compare them
_MOST_PENDING = 128
_BITS = 2**31 - 1


class DriftMonitor:
    """Compares the latest rows with an even sample of all that came before them.

    So a lasting change is reported until most of the stream lies after it. Which rows
    are kept depends on their numbers alone, and any chunking gives the same result.

    Parameters
    ----------
    fields : sequence of Field
    sample : ndarray
        The first encoded rows. They may come again through `update`.
    """

    def __init__(self, fields: Sequence[Field], sample: Floats) -> None:
        self._fields = list(fields)
        # A text is judged by one of its words.
        self._cells = np.array([field.start for field in fields], dtype=np.intp)
        n = min(len(sample), N_KEPT)
        step = len(sample) // max(n, 1)
        rows = np.arange(n) * len(sample) // max(n, 1) + _draw(np.arange(n), step)
        # The last column holds each row's place in the stream, in strides.
        self._earlier = np.column_stack([sample[rows][:, self._cells], rows / STRIDE])
        self._recent = self._earlier[:0]
        self._n_offered = n  # to `_earlier`, which is a reservoir
        self._pending: list[Floats] = []
        self._n_rows = self._n_kept = 0
        self._next = _kept_row(0)

    def update(self, X: Floats) -> None:
        """Take note of encoded rows."""
        self._settle()
        start, self._n_rows = self._n_rows, self._n_rows + len(X)
        rows = _kept_row(np.arange(self._n_kept, self._n_rows // STRIDE + 1))
        rows = rows[rows < self._n_rows]
        self._n_kept += len(rows)
        self._next = _kept_row(self._n_kept)
        self._keep(X[np.ix_(rows - start, self._cells)])

    def update_one(self, x: Floats) -> None:
        """`update` for one row, with little overhead."""
        if self._n_rows == self._next:
            self._pending.append(x.take(self._cells))
            self._n_kept += 1
            self._next = _kept_row(self._n_kept)
            if len(self._pending) >= _MOST_PENDING:
                self._settle()
        self._n_rows += 1

    def moved(self) -> dict[str, str]:
        """Return how each column that has moved did so, by its name."""
        self._settle()
        if min(len(self._earlier), len(self._recent)) < _MIN_ROWS:
            return {}
        earlier = self._earlier[np.argsort(self._earlier[:, -1], kind="stable")]
        changes: dict[str, str] = {}
        for j, field in enumerate(self._fields):
            if change := describe_change(field.role, earlier[:, j], self._recent[:, j]):
                changes.setdefault(field.name, change)
        return changes

    def _settle(self) -> None:
        if self._pending:
            rows, self._pending = np.array(self._pending), []
            self._keep(rows)

    def _keep(self, rows: Floats) -> None:
        if not len(rows):
            return
        places = np.arange(self._n_kept - len(rows), self._n_kept)
        recent = np.vstack([self._recent, np.column_stack([rows, places])])
        leavers, self._recent = recent[:-N_KEPT], recent[-N_KEPT:].copy()

        room = N_KEPT - len(self._earlier)
        if room:
            self._earlier = np.vstack([self._earlier, leavers[:room]])
        offers = self._n_offered + np.arange(len(leavers))
        slots = _draw(offers, offers + 1)
        self._n_offered += len(leavers)
        for i in np.flatnonzero((slots < N_KEPT) & (offers >= N_KEPT)):
            self._earlier[slots[i]] = leavers[i]

    def get_state(self) -> dict[str, Any]:
        """Return values that a model file can hold."""
        self._settle()
        return {
            "fields": [[f.name, f.role.value, f.start, f.width] for f in self._fields],
            "earlier": self._earlier.copy(),
            "recent": self._recent.copy(),
            "n_rows": self._n_rows,
            "n_offered": self._n_offered,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Undo `get_state`. The state comes from a file, and may be damaged."""
        fields = [
            Field(name, Role(role), int(start), int(width))
            for name, role, start, width in state["fields"]
        ]
        width = max((field.start + 1 for field in fields), default=0)
        self = cls(fields, np.empty((0, width)))
        self._earlier = _read_rows(state, "earlier", len(fields) + 1)
        self._recent = _read_rows(state, "recent", len(fields) + 1)
        self._n_offered = read_count(state, "n_offered")
        self._n_rows = read_count(state, "n_rows")
        stride = self._n_rows // STRIDE
        self._n_kept = stride + (_kept_row(stride) < self._n_rows)
        self._next = _kept_row(self._n_kept)
        return self


def _draw(numbers: Any, limit: Any) -> Any:
    """Hash each number to one below `limit`, alike for an int and for an array."""
    mixed = (numbers & _BITS) * 0x9E3779B9 & _BITS
    mixed = (mixed ^ mixed >> 15) * 0x85EBCA6B & _BITS
    return (mixed >> 7) * limit >> 24


def _kept_row(strides: Any) -> Any:
    """The row kept of each stride. It varies, or rows that take turns would fool it."""
    return strides * STRIDE + _draw(strides, STRIDE)


def _read_rows(state: Mapping[str, Any], key: str, width: int) -> Floats:
    rows = np.array(state[key], dtype=np.float64)
    if rows.ndim != 2 or rows.shape[1] != width or len(rows) > N_KEPT:
        raise ValueError(f"The saved {key!r} has the wrong shape, {rows.shape}.")
    return rows
