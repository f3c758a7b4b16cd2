"""The bytes of a file or pipe, unpacked as its first bytes call for."""

import io
import os
import re
import select
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import IO, TypeAlias

from koil._features.names import printable
from koil._features.report import Reporter
from koil.io import _archives
from koil.io._compression import DAMAGE, decompress, find_compression
from koil.io._limits import BLOCK_BYTES, FREE_EXPANSION_BYTES, MAX_EXPANSION

PathOrFile: TypeAlias = str | os.PathLike[str] | IO[bytes]
Sources: TypeAlias = PathOrFile | Sequence[PathOrFile]

_HEAD_BYTES = 512
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    rb"ARROW1\x00": "an Arrow (Feather) file; save it as Parquet",
    rb"SQLite format 3\x00": "an SQLite database; export the table as CSV",
    rb"%PDF-": "a PDF document",
    rb"\x93NUMPY": "a NumPy array; load it in Python",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": "packed by 7-Zip, RAR or LZ4; unpack it",
}

# A pipe is drained into a block while it keeps delivering, within these seconds.
_PAUSE = 0.001
_LONGEST_DRAIN = 0.02
_POLL = 0.1

_should_end: ContextVar[Callable[[], bool] | None] = ContextVar("end", default=None)


@contextmanager
def ending_when(should_end: Callable[[], bool]) -> Iterator[None]:
    """Make a pipe that has nothing to give end, once `should_end` returns True.

    The whole rows that did arrive are then read as if they were all.
    """
    token = _should_end.set(should_end)
    try:
        yield
    finally:
        _should_end.reset(token)


class _Ended(Exception):
    """The wait was given up, so what is cut short is not damaged."""


class Source:
    """An open input.

    Attributes
    ----------
    head : bytes
        The first of what `read` gives.
    was_cut : bool
        Whether it was ended by `ending_when`.
    """

    def __init__(self, file: IO[bytes], name: str, size: int | None) -> None:
        self.report = Reporter(printable(name))
        self.was_cut = False
        self._file, self._size, self._n_read = file, size, 0
        self._block_bytes = BLOCK_BYTES
        self._compression: str | None = None
        self._blocks: Iterator[bytes] = self._read_blocks()
        self._compression = find_compression(self._peek())
        if self._compression:
            self._blocks = self._unpack(self._blocks, self._compression)
        self.head = self._peek()
        for magic, what in _NOT_READ.items():
            if re.match(magic, self.head):
                raise self.report.error(f"this is {what}.")

    @property
    def progress(self) -> float | None:
        return min(self._n_read / self._size, 1.0) if self._size else None

    def read(self, n_blocks: int = 1) -> bytes:
        """Return about so many blocks; less from a pipe; nothing at the end."""
        self._block_bytes = BLOCK_BYTES * n_blocks
        can_join = self._compression and self._size is not None
        try:
            return b"".join(islice(self._blocks, n_blocks if can_join else 1))
        except _Ended:
            self.was_cut = True
            return b""
        except (*DAMAGE, *_archives.DAMAGE) as error:
            if not self._compression and getattr(error, "errno", None):
                raise
            raise self.report.error(
                f"the {self._compression or 'packed'} data is cut short or damaged "
                f"({printable(str(error))})."
            ) from error

    def as_seekable(self, closing: ExitStack) -> IO[bytes]:
        """Return it all as a file, by way of the disk unless it is one already."""
        is_plain = not self._compression and _bytes_left(self._file) is not None
        if is_plain and self._file.tell() == self._n_read:
            file = self._file
        else:
            file = closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(iter(self.read, b""))
        file.seek(0)
        return file

    def _peek(self) -> bytes:
        # No signature holds a line end, and a short line must not be kept waiting.
        head = b""
        while len(head) < _HEAD_BYTES and not (
            re.search(rb"(?s).[\r\n]", head) or find_compression(head)
        ):
            if not (more := self.read()):
                break
            head += more
        self._blocks = chain(filter(None, [head]), self._blocks)
        return head[:_HEAD_BYTES]

    def _read_blocks(self) -> Iterator[bytes]:
        read = getattr(self._file, "read1", self._file.read)
        while True:
            should_end = _should_end.get()
            while should_end and not self._is_ready(_POLL, in_doubt=True):
                if should_end():
                    raise _Ended
            parts = [read(self._block_bytes)]
            room = self._block_bytes - len(parts[0])
            deadline = time.monotonic() + _LONGEST_DRAIN
            while room and parts[-1] and self._is_ready():
                if self._size is None and time.monotonic() > deadline:
                    break
                parts.append(read(room))
                room -= len(parts[-1])
            if block := b"".join(parts):
                self._n_read += len(block)
                yield block
            if not parts[-1]:
                return

    def _unpack(self, blocks: Iterator[bytes], compression: str) -> Iterator[bytes]:
        n_bytes = 0
        for block in decompress(blocks, compression, BLOCK_BYTES, self._is_ready):
            n_bytes += len(block)
            if n_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * self._n_read):
                raise self.report.error(
                    f"the {compression} data expands past the limit of "
                    f"{MAX_EXPANSION:,} times its size. If that is as it should be, "
                    "decompress it first."
                )
            yield block

    def _is_ready(self, seconds: float = _PAUSE, *, in_doubt: bool = False) -> bool:
        if self._size is not None:
            return True
        try:
            return bool(select.select([self._file], [], [], seconds)[0])
        except (AttributeError, OSError, TypeError, ValueError):
            return in_doubt  # No descriptor, or a Windows pipe.


def open_source(source: PathOrFile, closing: ExitStack) -> Source:
    """Open a file, or the data file in an archive. What came open is not closed."""
    file, name = _open(source, closing)
    opened = Source(file, name, _bytes_left(file))
    if kind := _archives.find_archive(opened.head):
        file, member, size = _archives.open_lone_member(
            opened.as_seekable(closing), kind, opened.report, closing
        )
        opened = Source(file, f"{name}/{member}", size)
        if _archives.find_archive(opened.head):
            raise opened.report.error("this is an archive in an archive; unpack it.")
    return opened


def _open(source: PathOrFile, closing: ExitStack) -> tuple[IO[bytes], str]:
    if source == "-":
        return sys.stdin.buffer, "standard input"
    if isinstance(source, str | os.PathLike):
        return closing.enter_context(open(source, "rb")), os.fspath(source)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise TypeError(
            "source must be a path, '-', a file opened in binary mode or a list of "
            f"these, not {type(source).__name__}."
        )
    name = getattr(source, "name", None)
    return source, name if isinstance(name, str) and name else "input"


def _bytes_left(file: IO[bytes]) -> int | None:
    """Return what remains of a file on disk or in memory; None for other streams."""
    if isinstance(file, io.BytesIO):
        return len(file.getvalue()) - file.tell()
    if isinstance(getattr(file, "raw", file), io.FileIO):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_size - file.tell()
    return None
