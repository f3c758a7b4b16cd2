"""Which columns have moved, from a small sample of recent rows and one of the rest.

A change must be large, and beyond chance at about one in a million, because many
columns are asked about many times. It is then said in plain words.
"""

from collections.abc import Sequence
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State, read_count
from koil._records import Field, Role

Floats = NDArray[np.float64]
Whole = TypeVar("Whole", int, NDArray[np.int64])

N_KEPT = 400  # rows in each of the two samples
STRIDE = 5  # one row in this many is kept, so "recent" is the last 2,000
_MIN_ROWS = 100  # in each sample, to compare them
_BITS = 2**31 - 1

_MIN_VALUES = 15
_HUGE = 1e300  # leaves room to subtract
# For shares: Cohen's h, by which 5% differs from none and 72% from 50%, and its z.
_LEAST_EFFECT, _LEAST_Z = 0.45, 5.0
# For numbers: Kolmogorov's distance, and that times the root of the effective size.
_LEAST_DISTANCE, _LEAST_KOLMOGOROV = 0.2, 2.7
# For a mix of categories: the share of rows that moved, and its chance.
_LEAST_MOVED, _CHANCE = 0.25, 1e-6


class DriftMonitor:
    """Compares the latest rows with an even sample of all that came before them.

    So a lasting change is reported until most of the stream lies after it. Which rows
    are kept depends on their numbers alone, and any chunking gives the same result.

    Parameters
    ----------
    fields : sequence of Field
    sample : ndarray
        The first encoded rows. They may come again through `update`.

    Attributes
    ----------
    pending : list
        Single rows may be appended here, and are taken at the next `settle`.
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
        self.pending: list[Floats] = []
        self._n_rows = self._n_kept = 0

    def update(self, X: Floats) -> None:
        """Take note of encoded rows."""
        self.settle()
        self._keep(X[self._pass(len(X))][:, self._cells])

    def moved(self) -> dict[str, str]:
        """Return how each column that has moved did so, by its name."""
        self.settle()
        if min(len(self._earlier), len(self._recent)) < _MIN_ROWS:
            return {}
        earlier = self._earlier[np.argsort(self._earlier[:, -1], kind="stable")]
        changes: dict[str, str] = {}
        for j, field in enumerate(self._fields):
            if change := describe_change(field.role, earlier[:, j], self._recent[:, j]):
                changes.setdefault(field.name, change)
        return changes

    def grow(self, fields: Sequence[Field]) -> None:
        """Watch the fields that have been added too. Until now they were missing."""
        self.settle()
        places = [len(self._fields)] * (len(fields) - len(self._fields))
        self._earlier = np.insert(self._earlier, places, np.nan, axis=1)
        self._recent = np.insert(self._recent, places, np.nan, axis=1)
        self._fields = list(fields)
        self._cells = np.array([field.start for field in fields], dtype=np.intp)

    def forget(self, x: Floats) -> None:
        """Drop the rows that have any value of `x`."""
        self.settle()
        self._earlier, self._recent = (
            rows[~(rows[:, :-1] == x[self._cells]).any(axis=1)]
            for rows in (self._earlier, self._recent)
        )

    def settle(self) -> None:
        pending, self.pending = self.pending, []
        if pending and (kept := [pending[row] for row in self._pass(len(pending))]):
            self._keep(np.array(kept)[:, self._cells])

    def _pass(self, n_rows: int) -> list[int]:
        """Count so many rows, and return the places among them of those to keep."""
        start, self._n_rows = self._n_rows, self._n_rows + n_rows
        rows = _kept_row(np.arange(self._n_kept, self._n_rows // STRIDE + 1))
        rows = rows[rows < self._n_rows]
        self._n_kept += len(rows)
        return (rows - start).tolist()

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
        is_taken = (slots < N_KEPT) & (offers >= N_KEPT)
        self._earlier[slots[is_taken]] = leavers[is_taken]  # of two, the later stays

    def get_state(self) -> State:
        """Return values that a model file can hold."""
        self.settle()
        return {
            "fields": [[f.name, f.role.value, f.start, f.width] for f in self._fields],
            "earlier": self._earlier.copy(),
            "recent": self._recent.copy(),
            "n_rows": self._n_rows,
            "n_offered": self._n_offered,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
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
        return self


def _draw(numbers: Whole, limit: Whole | int) -> Whole:
    """Hash each number to one below `limit`, alike for an int and for an array."""
    mixed = (numbers & _BITS) * 0x9E3779B9 & _BITS
    mixed = (mixed ^ mixed >> 15) * 0x85EBCA6B & _BITS
    return (mixed >> 7) * limit >> 24


def _kept_row(strides: Whole) -> Whole:
    """The row kept of each stride. It varies, or rows that take turns would fool it."""
    return strides * STRIDE + _draw(strides, STRIDE)


def _read_rows(state: State, key: str, width: int) -> Floats:
    rows = np.array(state[key], dtype=np.float64)
    if rows.ndim != 2 or rows.shape[1] != width or len(rows) > N_KEPT:
        raise ValueError(f"The saved {key!r} has the wrong shape, {rows.shape}.")
    return rows


def describe_change(role: Role, earlier: Floats, recent: Floats) -> str | None:
    """Say how a column has changed, if it has. Each sample is in order of arrival."""
    was, now = np.isnan(earlier), np.isnan(recent)
    if _shares_differ(was.mean(), len(was), now.mean(), len(now)):
        return f"missing in {now.mean():.0%} of recent rows, was {was.mean():.0%}"
    earlier, recent = earlier[~was], recent[~now]
    if role in (Role.TIME, Role.CLOCK) or min(len(earlier), len(recent)) < _MIN_VALUES:
        return None
    if role in (Role.CATEGORY, Role.WORDS):
        return _unseen_values(earlier, recent) or _changed_mix(earlier, recent)
    earlier, recent = earlier.clip(-_HUGE, _HUGE), recent.clip(-_HUGE, _HUGE)
    if _is_counter(earlier) or _is_counter(np.append(earlier, recent)):
        return None
    tests = [_moved_numbers, _changed_value, _moved_exceptions]
    if role is Role.CODE:
        tests += [_unseen_values, _changed_mix]
    return next(filter(None, (test(earlier, recent) for test in tests)), None)


def _moved_numbers(earlier: Floats, recent: Floats) -> str | None:
    was, now = np.median(earlier), np.median(recent)
    distances = np.abs(earlier - was), np.abs(recent - was)
    if not (
        _distributions_differ(earlier, recent) or _distributions_differ(*distances)
    ):
        return None
    spread_was, spread_now = np.median(distances[0]), np.median(np.abs(recent - now))
    if abs(now - was) > 0.5 * max(spread_was, spread_now):
        return f"median {_pair(now, was)}"
    if spread_now != spread_was:
        return f"typical distance from the median {_pair(spread_now, spread_was)}"
    return f"mean {_pair(recent.mean(), earlier.mean())}"


def _moved_exceptions(earlier: Floats, recent: Floats) -> str | None:
    """A column of mostly one value hides a change in its others."""
    usual = np.median(earlier)
    earlier, recent = earlier[earlier != usual], recent[recent != usual]
    if not _distributions_differ(earlier, recent):
        return None
    medians = _pair(np.median(recent), np.median(earlier))
    return f"apart from {usual:.6g}, median {medians}"


def _changed_value(earlier: Floats, recent: Floats) -> str | None:
    """The one number, such as a flag or a sentinel, whose share has changed most."""
    values, was, now = _shares(earlier, recent)
    changed = _shares_differ(was, len(earlier), now, len(recent))
    if not changed.any():
        return None
    i = np.where(changed, now - was, -np.inf).argmax()
    return f"{values[i]:.6g} in {now[i]:.0%} of recent values, was {was[i]:.0%}"


def _unseen_values(earlier: Floats, recent: Floats) -> str | None:
    later = earlier[len(earlier) // 2 :]
    usual, now = _usual_novelty(earlier), np.isin(recent, later, invert=True).mean()
    by_chance = np.isin(earlier[::2], earlier[1::2], invert=True).mean()
    if usual > by_chance + 0.3:  # they have always come and gone
        return None
    if np.isin(recent, earlier, invert=True).mean() < now / 2:
        return None
    if now > usual and _shares_differ(usual, len(later), now, len(recent)):
        return f"unfamiliar values in {now:.0%} of recent rows, was {usual:.0%}"
    return None


def _changed_mix(earlier: Floats, recent: Floats) -> str | None:
    from scipy.special import chdtrc

    _, was, now = _shares(earlier, recent)
    n, m = len(earlier), len(recent)
    changed = _shares_differ(was, n, now, m)
    is_fleeting = _usual_novelty(earlier) > 0.4  # values come and go, as sessions do
    if is_fleeting:
        changed &= (was > 0) & (now > was)
    if changed.any():
        i = np.where(changed, np.abs(now - was), 0).argmax()
        return f"one value in {now[i]:.0%} of recent rows, was {was[i]:.0%}"
    pooled = (n * was + m * now) / (n + m)
    common = pooled * (n + m) >= 8
    gaps = (now - was)[common]
    statistic = (gaps**2 / pooled[common]).sum() * n * m / (n + m)
    moved = np.abs(gaps).sum() / 2
    if is_fleeting or moved < _LEAST_MOVED or chdtrc(len(gaps), statistic) > _CHANCE:
        return None
    return f"the mix of values has changed in {moved:.0%} of rows"


def _usual_novelty(values: Floats) -> float:
    """The share of the later half that the first half lacks; 1 for ever-new IDs."""
    first, later = np.split(values, [len(values) // 2])
    return float(np.isin(later, first, invert=True).mean())


def _is_counter(values: Floats) -> bool:
    """Whether the values nearly always rise or fall, as serial numbers and dates do."""
    third = len(values) // 3
    steps = np.sign(values[third:] - values[:-third])
    # A single jump would move at most half of these pairs.
    return bool(abs(steps.sum()) >= max(0.95 * np.abs(steps).sum(), 0.6 * len(steps)))


def _shares(earlier: Floats, recent: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct values, and the share of each in either sample."""
    values, codes = np.unique(np.append(earlier, recent), return_inverse=True)
    was, now = (
        np.bincount(part, minlength=len(values)) / len(part)
        for part in np.split(codes, [len(earlier)])
    )
    return values, was, now


def _shares_differ(
    was: Floats | float, n: int, now: Floats | float, m: int
) -> NDArray[np.bool_]:
    effect = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(was)))
    return np.asarray(effect > max(_LEAST_EFFECT, _LEAST_Z * np.sqrt(1 / n + 1 / m)))


def _distributions_differ(earlier: Floats, recent: Floats) -> bool:
    n, m = len(earlier), len(recent)
    if min(n, m) < _MIN_VALUES:
        return False
    _, was, now = _shares(earlier, recent)
    least = max(_LEAST_DISTANCE, _LEAST_KOLMOGOROV * np.sqrt(1 / n + 1 / m))
    return bool(np.abs(np.cumsum(now - was)).max() > least)


def _pair(now: float, was: float) -> str:
    """Both numbers, with enough digits to tell them apart."""
    digits = next(
        (d for d in range(3, 17) if f"{now:.{d - 1}g}" != f"{was:.{d - 1}g}"), 3
    )
    return f"{float(f'{now:.{digits}g}'):,.15g}, was {float(f'{was:.{digits}g}'):,.15g}"
