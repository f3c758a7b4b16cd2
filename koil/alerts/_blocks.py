"""Scores with tie-breakers, and the highest of them in runs of rows."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from koil._labels import check_scores

# A key is a score with its tie-breaker as the imaginary part: NumPy orders complex
# numbers by the real part first.
Keys = NDArray[np.complex128]
ABOVE_ALL = complex(math.inf, 0)

# Multiples of the golden ratio, modulo 1, stay evenly spread at any length.
_GOLDEN = 0x9E3779B97F4A7C15
_MAX_UNSORTED = 256


def make_keys(scores: NDArray[np.float64], first_row: int) -> Keys:
    rows = np.arange(first_row, first_row + len(scores)).astype(np.uint64)
    return scores + 1j * (rows * np.uint64(_GOLDEN) / 2.0**64)


def make_key(score: float, row: int) -> complex:
    return complex(score + 0.0, row * _GOLDEN % 2**64 / 2.0**64)


def is_above(key: complex, other: complex) -> bool:
    return key.real > other.real or (key.real == other.real and key.imag > other.imag)


class Block:
    """A run of counted rows, of which the `n_kept` highest keys are kept."""

    def __init__(self, n_kept: int) -> None:
        self.n_rows = 0
        self.n_alerts = 0
        self._n_kept = n_kept
        self._highest: Keys = np.empty(0, dtype=np.complex128)
        self._unsorted: list[complex] = []  # spares single rows a call of NumPy

    @property
    def keys(self) -> Keys:
        if self._unsorted:
            self._sort_in()
        return self._highest

    def add(self, keys: Keys, n_alerts: int) -> None:
        self.n_rows += len(keys)
        self.n_alerts += n_alerts
        self._sort_in(keys)

    def add_one(self, key: complex, alerts: bool) -> None:
        self.n_rows += 1
        self.n_alerts += alerts
        self._unsorted.append(key)
        if len(self._unsorted) == _MAX_UNSORTED:
            self._sort_in()

    def _sort_in(self, *more: Keys) -> None:
        keys, n = np.concatenate([self._highest, self._unsorted, *more]), self._n_kept
        self._highest = np.partition(keys, -n)[-n:].copy() if len(keys) > n else keys
        self._unsorted = []

    def to_dict(self) -> dict[str, Any]:
        keys = np.sort(self.keys)
        return {
            "n_rows": self.n_rows,
            "n_alerts": self.n_alerts,
            "scores": keys.real.tolist(),
            "tie_breakers": keys.imag.tolist(),
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any], n_kept: int) -> Self:
        self = cls(n_kept)
        self.n_rows = int(state["n_rows"])
        self.n_alerts = int(state["n_alerts"])
        self._sort_in(
            check_scores(state["scores"]) + 1j * np.array(state["tie_breakers"])
        )
        return self


def quantile(blocks: Sequence[Block], share: float) -> complex:
    """The key that this share of rows like those of `blocks` will be above."""
    if not blocks:
        return ABOVE_ALL
    keys = np.concatenate([block.keys for block in blocks])
    n_rows = sum(block.n_rows for block in blocks)
    # A new row beats the k-th highest of n with probability k / (n + 1).
    k = min(max(round(share * (n_rows + 1)), 1), len(keys))
    return complex(np.partition(keys, -k)[-k])
