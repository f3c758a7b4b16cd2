"""Whether two samples of a column differ, and how, in plain words.

A change must be large, and beyond chance at about one in a million, because many
columns are asked about many times.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from koil._features.fields import Role

Floats = NDArray[np.float64]

_MIN_VALUES = 15
_HUGE = 1e300  # leaves room to subtract
# For shares: Cohen's h, by which 5% differs from none and 72% from 50%, and its z.
_LEAST_EFFECT, _LEAST_Z = 0.45, 5.0
# For numbers: Kolmogorov's distance, and that times the root of the effective size.
_LEAST_DISTANCE, _LEAST_KOLMOGOROV = 0.2, 2.7
# For a mix of categories: the share of rows that moved, and its chance.
_LEAST_MOVED, _CHANCE = 0.25, 1e-6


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
