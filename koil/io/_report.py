"""Errors and warnings that say where in a file they arose."""

import warnings
from collections.abc import Sequence

_BAD_ROWS_SHOWN = 20


class InputError(ValueError):
    """A file is broken or ambiguous.

    Attributes
    ----------
    line : int or None
        The line at fault (the row, in Parquet), counted from 1, if there is one.
    """

    line: int | None = None


class InputWarning(UserWarning):
    """A file can be read, but perhaps not as its owner expects."""


class Reporter:
    """Words the errors and warnings about one file."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unit = "line"
        self.skips_bad_rows = False
        self.n_bad_rows = 0
        self._topics: set[str] = set()

    def where(self, line: int | None) -> str:
        return self.name if line is None else f"{self.name}, {self.unit} {line}"

    def error(self, reason: str, line: int | None = None) -> InputError:
        error = InputError(f"{self.where(line)}: {reason}")
        error.line = None if line is None else int(line)
        return error

    def warn(self, text: str, line: int | None = None, *, topic: str = "") -> None:
        """Warn, but only once on each topic."""
        topic = topic or text
        if topic not in self._topics:
            self._topics.add(topic)
            warnings.warn(f"{self.where(line)}: {text}", InputWarning, stacklevel=2)

    def bad_row(self, error: InputError) -> None:
        """Raise the error of one row, or else count it and warn of the first few."""
        if not self.skips_bad_rows:
            raise error
        self.n_bad_rows += 1
        if self.n_bad_rows <= _BAD_ROWS_SHOWN:
            is_last = self.n_bad_rows == _BAD_ROWS_SHOWN
            more = " Further ones are only counted." if is_last else ""
            text = f"{error} The row is skipped.{more}"
            warnings.warn(text, InputWarning, stacklevel=2)


def shown(text: str) -> str:
    """Quote a file's text for a message: short, and without control characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], limit: int = 20) -> str:
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(map(shown, texts[:limit])) + rest
