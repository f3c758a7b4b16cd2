"""What the first rows show of each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.histories import N_AMOUNTS
from koil._core.state import read_array
from koil._features.fields import Field, Role
from koil._rankers.base import Floats, Integers

_MANY = 50  # values in the sample, beyond which a category names entities
_USUAL_SHARE = 0.9
_TWINS_SHARE = 0.3
_LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Survey:
    """All that a `Plan` is made from.

    Attributes
    ----------
    n_values : ndarray
        How many distinct values each field has.
    usual : ndarray
        The value that a field has in nearly all rows, or NaN.
    is_name : ndarray
        Whether a field names entities.
    amounts : ndarray
        The fields to compare with an entity's usual values.
    twins : ndarray
        Two fields that name the same entities, as payer and payee do; or none.
    """

    fields: tuple[Field, ...]
    n_values: Integers
    usual: Floats
    is_name: NDArray[np.bool_]
    amounts: Integers
    twins: Integers

    @classmethod
    def of(cls, fields: Sequence[Field], sample: Floats) -> Self:
        many = min(_MANY, len(sample) // 4)
        n_values, usual = np.zeros(len(fields), np.int64), np.full(len(fields), np.nan)
        is_name, names, spreads = np.zeros(len(fields), bool), {}, {}
        for i, field in enumerate(fields):
            cells = np.sort(sample[:, field.start])
            cells = cells[np.isfinite(cells)]
            values, counts = np.unique(cells, return_counts=True)
            n_values[i] = len(values)
            # A column that has not varied yet may be about to.
            if len(values) > 1 and counts.max() > _USUAL_SHARE * len(sample):
                usual[i] = values[counts.argmax()]
            if len(values) <= many:
                continue
            if field.role is Role.CATEGORY:
                is_name[i] = True
            elif field.role is Role.CODE:
                is_name[i] = _are_names(cells, counts, many)
            if is_name[i]:
                names[i] = values
            elif field.role in (Role.NUMBER, Role.CODE):
                spreads[i] = _spread(cells)
        amounts = [i for i in spreads if spreads[i] > _LEAST_SPREAD]
        amounts.sort(key=lambda i: (fields[i].role is Role.CODE, -spreads[i]))
        chosen = np.array(amounts[:N_AMOUNTS], np.int64)
        return cls(tuple(fields), n_values, usual, is_name, chosen, _twins(names))

    def get_state(self) -> dict[str, Any]:
        return {
            "fields": [[f.name, f.role.value, f.width] for f in self.fields],
            "starts": np.array([field.start for field in self.fields], np.int64),
            "n_values": self.n_values,
            "usual": np.nan_to_num(self.usual),
            "has_usual": ~np.isnan(self.usual),
            "is_name": self.is_name,
            "amounts": self.amounts,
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
        if not fields or not all(f.start >= 0 and 0 < f.width < 2**12 for f in fields):
            raise ValueError("The saved 'fields' are impossible.")
        usual = read_array(state, "usual", shape)
        usual[~read_array(state, "has_usual", shape, bool)] = np.nan
        is_name = read_array(state, "is_name", shape, bool)
        amounts, twins = (
            read_array(state, key, (len(state[key]),), np.int64)
            for key in ("amounts", "twins")
        )
        numbers = {
            i for i, f in enumerate(fields) if f.role in (Role.NUMBER, Role.CODE)
        }
        if len(amounts) > N_AMOUNTS or not numbers.issuperset(amounts):
            raise ValueError("The saved 'amounts' do not fit the fields.")
        if len(twins) not in (0, 2) or not np.isin(twins, is_name.nonzero()).all():
            raise ValueError("The saved 'twins' do not fit the fields.")
        n_values = read_array(state, "n_values", shape, np.int64)
        return cls(fields, n_values, usual, is_name, amounts, twins)


def _are_names(ordered: Floats, counts: Integers, many: int) -> bool:
    """Whether whole numbers look more like names than like counts or sizes."""
    # A size is about as frequent as the next one; a name may be far more popular.
    sums, gaps = counts[1:] + counts[:-1], np.diff(counts)
    roughness = np.minimum(gaps**2 // sums, 10)[sums >= 4]
    if len(roughness) >= 10 and roughness.mean() > 2.5:
        return True
    # Otherwise names are many, and spread over their range, where sizes have a tail.
    low, middle, high = ordered[np.array([0, 10, 19]) * len(ordered) // 20]
    return len(counts) > 4 * many and bool(middle - low > 0.15 * (high - low))


def _spread(ordered: Floats) -> float:
    """Near 0 for the likes of a latitude, and near 1 for a long tail."""
    middle, high = ordered[np.array([5, 9]) * len(ordered) // 10] / 2
    return float((high - middle) / (abs(high) + abs(middle))) if middle else 0.0


def _twins(names: Mapping[int, Floats]) -> Integers:
    def overlap(pair: tuple[int, int]) -> float:
        first, second = names[pair[0]], names[pair[1]]
        shared = np.intersect1d(first, second, assume_unique=True)
        return len(shared) / max(len(first), len(second))

    best = max(combinations(list(names)[:12], 2), key=overlap, default=None)
    return np.array(best if best and overlap(best) > _TWINS_SHARE else [], np.int64)
