"""Turning Ctrl-C, SIGTERM and SIGHUP into a request to stop when it is safe."""

import signal
import threading
import time
from typing import Any, Self

_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP")
    if hasattr(signal, name)
]
# `timeout` and shells send one signal to both a process and its group.
_SECONDS_OF_ECHO = 1.0


class StopRequest:
    """Inside the `with` block a signal is only noted; a later Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.exit_code = 0
        self._since = 0.0
        self._earlier_handlers: dict[int, Any] = {}

    def is_made(self) -> bool:
        return self.exit_code != 0

    def __enter__(self) -> Self:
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
