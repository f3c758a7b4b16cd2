"""What each part of an encoded row holds."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """How to understand a field's cells, which are float64 with NaN for missing."""

    NUMBER = "number"  # a magnitude, or yes and no as 1 and 0
    CODE = "code"  # a whole number, which may be a magnitude or a name
    CATEGORY = "category"  # a hash, as a whole number below 2**52
    WORDS = "words"  # the hashes of a text's distinct words, then NaN
    TIME = "time"  # seconds from 1970, UTC
    CLOCK = "clock"  # the time that the rows are in order of; at most one field


@dataclass(frozen=True)
class Field:
    """A run of cells. `name` is the source column, which may have several fields."""

    name: str
    role: Role
    start: int
    width: int = 1
