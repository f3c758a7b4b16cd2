"""Locks that a forked child finds free, with their detectors between two steps."""

from __future__ import annotations

import os
import threading
from typing import Self
from weakref import WeakSet

_SAVING_LOCKS: WeakSet[threading.RLock] = WeakSet()
_LOCKS: WeakSet[threading.RLock] = WeakSet()
_REGISTRY_LOCK = threading.RLock()
_taken: list[threading.RLock] = []


class Locked:
    """Has its locks however it is made: scikit-learn allows none in `__init__`."""

    _lock: threading.RLock
    _saving: threading.RLock  # taken first, and held until the file is written

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls)
        self._saving, self._lock = threading.RLock(), threading.RLock()
        with _REGISTRY_LOCK:
            _SAVING_LOCKS.add(self._saving)
            _LOCKS.add(self._lock)
        return self


def _take_all() -> None:
    with _REGISTRY_LOCK:
        locks = [*_SAVING_LOCKS, *_LOCKS]
    # The registry comes last, since a thread may make a lock while it holds another.
    for lock in [*locks, _REGISTRY_LOCK]:
        lock.acquire()
        _taken.append(lock)


def _release_all() -> None:
    for lock in [_taken.pop() for _ in range(len(_taken))]:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_all, after_in_parent=_release_all, after_in_child=_release_all
    )
