"""What the first rows show of each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np

from koil._core.state import read_array
from koil._features.fields import Field, Role
from koil._rankers.base import Floats, Integers

# A column with more values than this in the sample names entities.
_MANY = 50
_MOST_TWINS = 1


@dataclass(frozen=True)
class Survey:
    """All that a `Plan` is made from.

    Attributes
    ----------
    n_rows : int
    n_values : ndarray
        Each field's distinct values.
    twins : ndarray of shape (n, 2)
        Fields that name the same entities, as payer and payee do.
    """

    fields: tuple[Field, ...]
    n_rows: int
    n_values: Integers
    twins: Integers

    @classmethod
    def of(cls, fields: Sequence[Field], sample: Floats) -> Self:
        cells = np.sort(sample[:, [field.start for field in fields]].T)
        is_new = ~np.isnan(cells)
        is_new[:, 1:] &= cells[:, 1:] != cells[:, :-1]
        n_values = is_new.sum(axis=1)
        names = {
            i: cells[i, is_new[i]]
            for i, field in enumerate(fields)
            if field.role is Role.CATEGORY and n_values[i] > _MANY
        }
        overlaps = {
            (i, j): _overlap(names[i], names[j])
            for i, j in combinations(list(names)[:16], 2)
        }
        twins = sorted(overlaps, key=overlaps.__getitem__, reverse=True)[:_MOST_TWINS]
        twins = [pair for pair in twins if overlaps[pair] > 0.3]
        pairs = np.array(twins, np.int64).reshape(-1, 2)
        return cls(tuple(fields), len(sample), n_values, pairs)

    def has_many(self, index: int, least: int = _MANY) -> bool:
        """Whether a field has over `least` values, or is heading for it."""
        return bool(self.n_values[index] > min(least, self.n_rows // 4))

    def get_state(self) -> dict[str, Any]:
        fields = [[f.name, f.role.value, f.width] for f in self.fields]
        return {
            "fields": fields,
            "starts": np.array([field.start for field in self.fields], np.int64),
            "n_rows": self.n_rows,
            "n_values": self.n_values,
            "twins": self.twins,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        shape = (len(state["fields"]),)
        starts = read_array(state, "starts", shape, np.int64).tolist()
        fields = tuple(
            Field(str(name), Role(role), start, int(width))
            for (name, role, width), start in zip(state["fields"], starts, strict=True)
        )
        twins = read_array(state, "twins", (len(state["twins"]), 2), np.int64)
        if not fields or not all(f.start >= 0 and 0 < f.width < 2**16 for f in fields):
            raise ValueError("The saved 'fields' are impossible.")
        if len(twins) > _MOST_TWINS or ((twins < 0) | (twins >= len(fields))).any():
            raise ValueError("The saved 'twins' do not fit the fields.")
        n_values = read_array(state, "n_values", shape, np.int64)
        return cls(fields, int(state["n_rows"]), n_values, twins)


def _overlap(first: Floats, second: Floats) -> float:
    shared = np.intersect1d(first, second, assume_unique=True)
    return len(shared) / min(len(first), len(second))
