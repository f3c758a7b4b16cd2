"""One line of progress, shown only when standard error is a terminal."""

import shutil
import sys
import time
from contextlib import suppress
from typing import Self

_SECONDS_BETWEEN_DRAWS = 0.1
_ERASE_LINE = "\r\x1b[K"


class Progress:
    """A count that is redrawn in place, and erased when the `with` block ends.

    Parameters
    ----------
    title : str
        What is being done.
    unit : str, default="rows"
        What is being counted.
    total : int, optional
        The final count, if known. It gives a percentage and the time left.
    hidden : bool, default=False
        Show nothing, even on a terminal.
    """

    def __init__(
        self,
        title: str,
        *,
        unit: str = "rows",
        total: int | None = None,
        hidden: bool = False,
    ) -> None:
        self.title = title
        self.unit = unit
        self.total = total
        self.count = 0
        self._shown = not hidden and _on_terminal()
        self._started = time.monotonic()
        self._next_draw = self._started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def advance(
        self, count: int = 1, fraction: float | None = None, *, note: str = ""
    ) -> None:
        """Add to the count. `fraction` is the share done, where no total is known."""
        self.count += count
        now = time.monotonic()
        if not self._shown or now < self._next_draw:
            return
        self._next_draw = now + _SECONDS_BETWEEN_DRAWS
        if self.total:
            fraction = self.count / self.total
        line = self._describe(now - self._started, fraction, note)
        # A line that wraps could not be erased.
        line = line[: shutil.get_terminal_size().columns - 1]
        _draw(line)

    def clear(self) -> None:
        """Erase the line, so that something else can be printed."""
        if self._shown:
            erase_line()

    def _describe(self, seconds: float, fraction: float | None, note: str) -> str:
        of_total = f" of {self.total:,}" if self.total else ""
        parts = [f"{self.title}: {self.count:,}{of_total} {self.unit}"]
        if fraction:
            minutes, rest = divmod(round(seconds * max(1 / fraction - 1, 0)), 60)
            parts.append(f"{fraction:.0%}, {minutes}:{rest:02} left")
        elif seconds >= 1:
            parts.append(f"{self.count / seconds:,.0f} a second")
        return ", ".join([*parts, note] if note else parts)


def erase_line() -> None:
    """Erase whatever progress stands on the terminal."""
    if _on_terminal():
        _draw("")


def _draw(line: str) -> None:
    with suppress(OSError):  # a terminal that has hung up must not stop the work
        print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
