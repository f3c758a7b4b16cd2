"""Saving as training goes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self


class Checkpoints:
    """Call `save` every so many seconds, if a `step` has changed anything since.

    The clock runs in a thread, so that rows are saved even when the pipe that they
    came from falls silent.
    """

    def __init__(self, save: Callable[[], None], seconds: float) -> None:
        self._save = save
        self._seconds = min(seconds, threading.TIMEOUT_MAX)
        self._lock = threading.Lock()
        self._finished = threading.Event()
        self._clock = threading.Thread(target=self._save_regularly, daemon=True)
        self._unsaved = self._overdue = False
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._clock.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        self._clock.join()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Guard a change to the model, so that no checkpoint cuts into it."""
        if self._failure is not None:
            raise self._failure
        with self._lock:
            self._unsaved = False  # A step that fails leaves nothing fit to save.
            yield
            self._unsaved = True
            if self._overdue:
                self._save_if_changed()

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
