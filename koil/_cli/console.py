"""A command's side of the terminal: notes, tables, progress and signals."""

import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TYPE_CHECKING = False  # `koil --version` comes through here, and imports little
if TYPE_CHECKING:
    from typing import NoReturn

    from tqdm import tqdm

# The library writes an option as Python does, in backticks: `decimal=","`.
_OPTION = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")
_FLAGS = {
    "categories": "--text",
    "id_column": "--id",
    "ids": "--id",
    "numbers": "--numeric",
    "random_state": "--seed",
    "sample_weight": "--weight",
}
_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP")
    if hasattr(signal, name)
]
# `timeout` and shells send one signal to both a process and its group.
_SECONDS_OF_ECHO = 1.0


def with_flags(message: str) -> str:
    """Turn `one_vs_rest=True` into --one-vs-rest, and so on."""
    return _OPTION.sub(_as_flag, message)


def _as_flag(option: re.Match[str]) -> str:
    name, value = option["name"], option["value"].strip("\"'")
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    if value == "False":
        return "--no-" + flag.removeprefix("--")
    if (name, value) == ("negative_after", "None"):
        value = "never"
    return flag if value in ("", "True") else f"{flag} {value}"


def note(message: str) -> None:
    """Tell the user something that is not a result, above any progress bar."""
    from tqdm import tqdm

    from koil._records import printable

    tqdm.write(f"koil: {printable(message)}", file=sys.stderr)


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    note(f"warning: {with_flags(str(message))}")


def print_table(rows: list[tuple[str, str]]) -> None:
    """Print names and values in two columns."""
    from koil._records import printable

    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        print(f"{name:{width}}  {printable(value)}")


def percent(share: float) -> str:
    """Write a share as a percentage, to three digits."""
    return f"{100 * share:.3g}%"


def progress_bar(
    title: str, *, unit: str = "rows", total: int | None = None, hidden: bool = False
) -> "tqdm[NoReturn]":
    """Return a bar that shows only on a terminal, and is erased when it closes."""
    from tqdm import tqdm

    return tqdm(
        desc=title,
        unit=f" {unit}",
        unit_scale=unit == "rows",
        total=total,
        leave=False,
        disable=hidden or None,
    )


@contextmanager
def file_progress(
    title: str, *, hidden: bool = False
) -> Iterator[Callable[[int, float | None], None]]:
    """Give a function to call with more rows, and the share of their file now read."""
    if hidden or not sys.stderr.isatty():  # and tqdm need not be imported
        yield lambda n_rows, share: None
        return

    def advance(n_rows: int, share: float | None) -> None:
        if share:
            bar.total = round((bar.n + n_rows) / share)
        bar.update(n_rows)

    with progress_bar(title) as bar:
        yield advance


class StopRequest:
    """Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop when it is safe.

    Inside the `with` block a signal is only noted; a later Ctrl-C does not wait.
    """

    def __init__(self) -> None:
        self.exit_code = 0
        self._since = 0.0
        self._earlier_handlers: dict[int, Callable[..., object] | int | None] = {}

    def is_made(self) -> bool:
        return self.exit_code != 0

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                # As under nohup, or in the background of a script.
                if signal.getsignal(number) != signal.SIG_IGN:
                    self._earlier_handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._earlier_handlers.items():
            # An echo must not kill the process on its way out.
            is_leaving = self.is_made() and handler == signal.SIG_DFL
            signal.signal(number, self._pass_echo if is_leaving else handler)

    def _note(self, number: int, frame: object) -> None:
        if not self.is_made():
            self.exit_code, self._since = 128 + number, time.monotonic()
        elif number == signal.SIGINT and not self._is_echo():
            raise KeyboardInterrupt

    def _pass_echo(self, number: int, frame: object) -> None:
        if not self._is_echo():
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def _is_echo(self) -> bool:
        return time.monotonic() - self._since < _SECONDS_OF_ECHO
