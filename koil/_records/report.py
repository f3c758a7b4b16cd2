"""Errors and warnings that say where in the data they arose."""

import inspect
import warnings
from collections.abc import Sequence

_BAD_ROWS_SHOWN = 20


class InputError(ValueError):
    """A file, a frame or a record is broken or ambiguous.

    Attributes
    ----------
    line : int or None
        The line at fault (the row, in Parquet), counted from 1, if there is one.
    row : int or None
        The row at fault in a frame or a list of records, counted from 0.
    field : str or None
        The column at fault.
    """

    line: int | None = None
    row: int | None = None
    field: str | None = None


class InputWarning(UserWarning):
    """Data can be read, but perhaps not as its owner expects."""


class Reporter:
    """Words the errors and warnings about one file or, with no name, Python's data."""

    def __init__(self, name: str | None = None) -> None:
        self.is_file = name is not None
        self.name = name or ""
        self.unit = "line"
        self.skips_bad_rows = False
        self.n_bad_rows = 0
        self._topics: set[str] = set()

    def where(self, line: int | None) -> str:
        return self.name if line is None else f"{self.name}, {self.unit} {line}"

    def error(
        self, reason: str, line: int | None = None, *, field: str | None = None
    ) -> InputError:
        """In Python's data, a row's place stands in for its `line`."""
        error = InputError(self._worded(reason, line))
        error.field = field
        if line is not None:
            setattr(error, "line" if self.is_file else "row", int(line))
        return error

    def placed(self, error: InputError, line: int | None) -> InputError:
        """Return an error that was raised with no place in sight, with its place."""
        reason = str(error)
        return self.error(reason[0].lower() + reason[1:], line, field=error.field)

    def warn(self, text: str, line: int | None = None, *, topic: str = "") -> None:
        """Warn, but only once on each topic."""
        topic = topic or text
        if topic not in self._topics:
            self._topics.add(topic)
            self.warn_again(text, line)

    def warn_again(self, text: str, line: int | None = None) -> None:
        """Warn, and leave it to Python's filters how often that is shown."""
        warnings.warn(
            self._worded(text, line), InputWarning, stacklevel=first_outsider()
        )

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

    def _worded(self, text: str, line: int | None) -> str:
        if not self.is_file:
            return text[0].upper() + text[1:] if line is None else f"Row {line}: {text}"
        return f"{self.where(line)}: {text}"


class QuietReporter(Reporter):
    """Words errors as another reporter does, and gives no warnings."""

    def __init__(self, other: Reporter) -> None:
        super().__init__(other.name if other.is_file else None)
        self.unit = other.unit

    def warn_again(self, text: str, line: int | None = None) -> None:
        pass


def first_outsider() -> int:
    """Return the stack level at which a warning points to the code that called koil."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("koil."):
        frame, level = frame.f_back, level + 1
    return level


def shown(text: str) -> str:
    """Quote a file's text for a message: short, and without control characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listed(texts: Sequence[str], limit: int = 20) -> str:
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(map(shown, texts[:limit])) + rest
