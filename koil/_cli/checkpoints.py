"""Saving as training goes, and stopping only between batches."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM came, and no batch was left half learned."""

    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number


class Checkpoints:
    """Call `save` every so many seconds, if a `step` has changed anything since.

    The clock runs in a thread, so that rows are saved even when the pipe that they
    came from falls silent. Inside the `with` block, Ctrl-C and SIGTERM raise
    `Stopped`, once the current step is over; a second one does not wait.
    """

    def __init__(self, save: Callable[[], None], seconds: float) -> None:
        self._save = save
        self._seconds = min(seconds, threading.TIMEOUT_MAX)
        self._lock = threading.Lock()
        self._finished = threading.Event()
        self._clock = threading.Thread(target=self._save_regularly, daemon=True)
        self._unsaved = self._overdue = self._in_step = False
        self._signal: int | None = None
        self._failure: Exception | None = None
        self._earlier_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._earlier_handlers[number] = signal.signal(number, self._on_signal)
        self._clock.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.finish()
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)

    @contextmanager
    def step(self) -> Iterator[None]:
        """Guard a change to the model: no checkpoint or signal cuts into it."""
        if self._failure is not None:
            raise self._failure
        self._in_step = True
        with self._lock:
            self._unsaved = False  # A step that fails leaves nothing fit to save.
            yield
            self._unsaved = True
            if self._overdue:
                self._save_if_changed()
        self._in_step = False
        if self._signal is not None:
            raise Stopped(self._signal)

    def finish(self) -> None:
        """Stop the clock, and let the rest of the block run past a first signal."""
        self._in_step = True
        self._finished.set()
        self._clock.join()

    def _on_signal(self, number: int, frame: object) -> None:
        if self._signal is not None:
            raise KeyboardInterrupt
        self._signal = number
        if not self._in_step:
            raise Stopped(number)

    def _save_regularly(self) -> None:
        while not self._finished.wait(self._seconds):
            # Locks are not fair: if the next step wins this one, it does the saving.
            self._overdue = True
            with self._lock:
                try:
                    self._save_if_changed()
                except Exception as error:
                    self._failure = error
                    return

    def _save_if_changed(self) -> None:
        if self._unsaved:
            self._save()
        self._unsaved = self._overdue = False
