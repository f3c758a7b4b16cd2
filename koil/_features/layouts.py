"""The two shapes that rows come in."""

from dataclasses import dataclass

from koil._features.columns import Column


@dataclass
class TableLayout:
    """Named columns."""

    label: str | None
    columns: list[Column]
    names: list[str]  # Of every column in the first rows, used or not, in order.
    has_header: bool
    separator: str | None


@dataclass
class SparseLayout:
    """The indices of a LIBSVM file."""

    base: int
    width: int


def can_separate(character: str) -> bool:
    return len(character) == 1 and (
        character.isascii() and not character.isalnum() and character not in '"\r\n\0'
    )
