"""Locks that a forked child finds free, with their detectors between two steps."""

from __future__ import annotations

import os
import threading
from weakref import WeakSet

_LOCKS: WeakSet[threading.RLock] = WeakSet()
_REGISTRY_LOCK = threading.RLock()
_taken: list[threading.RLock] = []


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    with _REGISTRY_LOCK:
        _LOCKS.add(lock)
    return lock


def _take_all() -> None:
    with _REGISTRY_LOCK:
        locks = list(_LOCKS)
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
