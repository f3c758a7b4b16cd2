"""Replacing a file so that a crash leaves the old contents or the new."""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Write to what `path` leads to, keeping its permissions and, if allowed, owner."""
    path = os.fsdecode(path)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if not os.path.basename(path) or (old and not stat.S_ISREG(old.st_mode)):
        # A pipe or a device must not be replaced, and for a folder this raises.
        with open(path, "wb") as device:
            device.writelines(chunks)
        return
    if old is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    try:
        _replace(os.path.realpath(path), chunks, old)
    except OSError as error:
        if error.errno is None:
            raise
        # The temporary file's name would mean nothing to the caller.
        raise OSError(error.errno, error.strerror, path) from None


def _replace(target: str, chunks: Iterable[bytes], old: os.stat_result | None) -> None:
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".koil-{secrets.token_hex(8)}.tmp")
    # Unlike with tempfile, a new file gets the mode that the umask asks for.
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            file.writelines(chunks)
            file.flush()
            if old is not None:
                _copy_access(old, temporary)
            _sync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_folder(folder)


def _copy_access(old: os.stat_result, path: str) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # members may set the group, only root the owner
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        os.chmod(path, stat.S_IMODE(old.st_mode))


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # There fsync stops at the drive's cache, which a power cut empties.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            # Some file systems, such as network shares, have no such command.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise


def _sync_folder(folder: str) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
