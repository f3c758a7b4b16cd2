"""Files that outlive a crash: replaced whole, by one writer at a time."""

import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from glob import escape, glob

if sys.platform != "win32":
    import fcntl

FilePath = str | os.PathLike[str]

_PRIVATE = 0o600  # a model holds rows of its data
_TEMPORARY = ".koil-{}.tmp"
_SECONDS_TO_CLAIM = 60  # after which a temporary file that nobody holds is dead
_WAITS_FOR_READERS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class ModelInUseError(OSError):
    """Another trainer or server will save over this model."""


@contextmanager
def exclusive(path: FilePath) -> Iterator[None]:
    """Hold the right to replace the model at `path`, which need not exist yet.

    Raises `ModelInUseError` at once if it is held, by this process or another.
    Reading the model needs no lock. The system lets go when the process ends, so the
    empty lock file that stays beside the model stops nobody.
    """
    from filelock import FileLock, Timeout  # slow to import, and readers need none

    path = os.fsdecode(path)
    folder, name = os.path.split(os.path.realpath(path))
    if len(os.fsencode(name)) > 200:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    # A lock on the model itself would go with it at each save.
    lock_path, model = os.path.join(folder, f".{name}.lock"), _status(path)
    mode = _PRIVATE | (model.st_mode & 0o666 if model else 0)
    lock = FileLock(lock_path, timeout=0, mode=mode, thread_local=False)
    try:
        os.stat(folder)  # filelock would make it, and so hide a misspelling
        held = lock.acquire()
    except Timeout:
        raise ModelInUseError(
            f"{path} is in use by another trainer or server, and each would erase what "
            "the other learns. Wait for it to end, or work on a copy."
        ) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    with held:
        if model:
            _copy_owner(model, lock_path)  # or a run as root would lock the owner out
        _remove_leftovers(folder)
        yield


def write_atomically(path: FilePath, chunks: Iterable[bytes]) -> None:
    """Write to what `path` leads to, so that a crash leaves the old or the new.

    A new file is its owner's alone. An old one keeps its permissions and, if that is
    allowed, its owner.
    """
    path = os.fsdecode(path)
    old = _status(path)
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


def sync(descriptor: int) -> None:
    """Return once what was written to a file would outlive a power cut."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        # There fsync stops at the drive's cache.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            # Some file systems, such as network shares, have no such command.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise


def sync_folder(folder: FilePath) -> None:
    """`sync` for the names in a folder."""
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _replace(target: str, chunks: Iterable[bytes], old: os.stat_result | None) -> None:
    folder = os.path.dirname(target)
    _remove_leftovers(folder)
    temporary = os.path.join(folder, _TEMPORARY.format(os.urandom(8).hex()))
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=_PRIVATE)) as file:
            if sys.platform != "win32":
                with suppress(OSError):  # where there are no locks, none is removed
                    fcntl.flock(file, fcntl.LOCK_EX)
            file.writelines(chunks)
            file.flush()
            if old is not None:
                _copy_owner(old, temporary)
                with suppress(OSError):  # some file systems have no modes
                    os.chmod(temporary, stat.S_IMODE(old.st_mode))
            sync(file.fileno())
            if sys.platform == "win32":
                file.close()
                _replace_between_readers(temporary, target)
            else:
                os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    sync_folder(folder)


def _replace_between_readers(source: str, target: str) -> None:
    """Windows refuses to replace a file that is open, as it is while it is loaded."""
    for seconds in _WAITS_FOR_READERS:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    return os.replace(source, target)


def _remove_leftovers(folder: str) -> None:
    """Delete the temporary files of writers that were killed."""
    for path in glob(os.path.join(escape(folder), _TEMPORARY.format("[0-9a-f]" * 16))):
        with suppress(OSError):  # it is held, or gone, or another user's
            status = os.lstat(path)
            is_old = time.time() - status.st_mtime > _SECONDS_TO_CLAIM
            if sys.platform == "win32":
                if is_old:
                    os.unlink(path)  # which is refused while it is open
            # A writer locks its file before the first byte, and until it has its name.
            elif stat.S_ISREG(status.st_mode) and (status.st_size or is_old):
                with open(path, "r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.unlink(path)


def _copy_owner(old: os.stat_result, path: str) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # members may set the group, only root the owner
            os.chown(path, -1, old.st_gid, follow_symlinks=False)
            os.chown(path, old.st_uid, -1, follow_symlinks=False)
