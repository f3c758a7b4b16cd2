"""One writer at a time for a model that is loaded, taught and saved again."""

import errno
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# What the system answers if another holds the lock; EDEADLK is Windows' word for it.
_TAKEN = {errno.EACCES, errno.EAGAIN, errno.EDEADLK}


class ModelInUseError(OSError):
    """Another trainer or server will save over this model."""


@contextmanager
def exclusive(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold the right to replace the model at `path`, which need not exist yet.

    Raises `ModelInUseError` at once if it is held, by this process or another.
    Reading the model needs no lock. The system lets go when the process ends, so a
    lock file that a kill leaves behind stops nobody.
    """
    path = os.fsdecode(path)
    lock_path = _lock_path(path)
    try:
        descriptor = _acquire(lock_path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    if descriptor is None:
        raise ModelInUseError(
            f"{path} is in use by another trainer or server, and each would erase what "
            "the other learns. Wait for it to end, or work on a copy."
        )
    holder = os.getpid()
    try:
        yield
    finally:
        if os.getpid() == holder:  # and not a forked child that is leaving
            _release(descriptor, lock_path)


def _lock_path(path: str) -> str:
    """A file beside the model: a lock on the model would go with it at each save."""
    folder, name = os.path.split(os.path.realpath(path))
    if len(os.fsencode(name)) > 200:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return os.path.join(folder, f".{name}.lock")


def _acquire(lock_path: str) -> int | None:
    while True:
        descriptor, held = _open(lock_path), False
        try:
            if not _try_to_lock(descriptor):
                return None
            # The last holder may have deleted the file since it was opened here.
            with suppress(FileNotFoundError):
                held = os.path.samestat(os.fstat(descriptor), os.stat(lock_path))
            if held:
                return descriptor
        finally:
            if not held:
                os.close(descriptor)


def _open(lock_path: str) -> int:
    try:
        return os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not os.path.exists(lock_path):
            raise
        return os.open(lock_path, os.O_RDONLY)  # another user made it


def _try_to_lock(descriptor: int) -> bool:
    try:
        _lock(descriptor)
    except OSError as error:
        if error.errno not in _TAKEN:
            raise
        return False
    return True


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release(descriptor: int, lock_path: str) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
        os.close(descriptor)
        with suppress(OSError):  # refused if the next holder has it open already
            os.unlink(lock_path)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(descriptor: int, lock_path: str) -> None:
        with suppress(OSError):  # first, while nobody else can hold this file
            os.unlink(lock_path)
        os.close(descriptor)
