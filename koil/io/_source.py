"""The bytes of a file or pipe, decompressed as its first bytes call for."""

import bz2
import gzip
import io
import lzma
import os
import re
import select
import stat
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import IO, Any, TypeAlias

import pyarrow as pa

from koil.io._limits import BLOCK_BYTES
from koil.io._report import Reporter

PathOrFile: TypeAlias = str | os.PathLike[str] | IO[bytes]
Sources: TypeAlias = PathOrFile | Sequence[PathOrFile]

_MAGIC_BYTES = 10
_DECOMPRESSORS: dict[str, tuple[bytes, Callable[..., Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
    "zstd": (
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        lambda file: pa.CompressedInputStream(file, "zstd"),
    ),
}
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error)
_NOT_READ = {
    rb"PK\x03\x04": "a ZIP archive or a spreadsheet; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    rb"ARROW1\x00": "an Arrow (Feather) file; save it as Parquet",
    rb"SQLite for": "an SQLite database; export the table as CSV",
    rb'\{\s*"|\[\s*\{': "JSON; save it as CSV or Parquet",
    rb"%PDF-": "a PDF document",
    rb"\x93NUMPY": "a NumPy array; load it in Python",
}

# A pipe is drained into a block while it keeps delivering, within these seconds.
_PAUSE = 0.001
_LONGEST_DRAIN = 0.02


class _Peeked(io.RawIOBase):
    """A stream whose first bytes are known, and whose reads do not wait to fill."""

    def __init__(self, file: Any) -> None:
        self._read = getattr(file, "read1", file.read)
        self.head = b""
        # No signature holds a line end, and a short line must not be kept waiting.
        while len(self.head) < _MAGIC_BYTES and not re.search(
            rb"(?s).[\r\n]", self.head
        ):
            if not (more := self._read(_MAGIC_BYTES - len(self.head))):
                break
            self.head += more
        self._unread = self.head
        self.n_read = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        size = BLOCK_BYTES if size < 0 else size
        if self._unread:
            data, self._unread = self._unread[:size], self._unread[size:]
        else:
            data = self._read(size)
        self.n_read += len(data)
        return data


class Source:
    """An open input. It closes only what it opened itself."""

    def __init__(self, source: PathOrFile, closing: ExitStack) -> None:
        self.file, name = _open(source, closing)
        self.report = Reporter(name)
        self.block_bytes = BLOCK_BYTES
        self._size = _bytes_left(self.file)
        self._raw = self._stream = _Peeked(self.file)
        self.compression: str | None = None
        for compression, (magic, decompress) in _DECOMPRESSORS.items():
            if re.match(magic, self._raw.head):
                self.compression = compression
                try:
                    self._stream = _Peeked(closing.enter_context(decompress(self._raw)))
                except _DAMAGE as error:
                    raise self._damaged(error) from error
        self.head = self._stream.head
        for magic, what in _NOT_READ.items():
            if re.match(magic, self.head):
                raise self.report.error(f"this is {what}.")

    @property
    def is_plain_file(self) -> bool:
        """Whether `file` can be read again from its start, in any order."""
        return (
            self.compression is None
            and self._size is not None
            and self.file.tell() == len(self.head)
        )

    @property
    def progress(self) -> float | None:
        return min(self._raw.n_read / self._size, 1.0) if self._size else None

    def read(self) -> bytes:
        """Return about a block; less if a pipe has no more yet; nothing at the end."""
        try:
            parts = [self._stream.read(self.block_bytes)]
            room = self.block_bytes - len(parts[0])
            deadline = time.monotonic() + _LONGEST_DRAIN
            while room and parts[-1] and self._has_more(deadline):
                parts.append(self._stream.read(room))
                room -= len(parts[-1])
        except _DAMAGE as error:
            if self.compression is None:
                raise
            raise self._damaged(error) from error
        return b"".join(parts)

    def _has_more(self, deadline: float) -> bool:
        if self._size is not None:
            return True
        if time.monotonic() > deadline:
            return False
        try:
            return bool(select.select([self.file], [], [], _PAUSE)[0])
        except (OSError, TypeError, ValueError):  # No descriptor, or a Windows pipe.
            return False

    def _damaged(self, error: Exception) -> ValueError:
        return self.report.error(
            f"the {self.compression} data is cut short or damaged ({error})."
        )


def _open(source: PathOrFile, closing: ExitStack) -> tuple[IO[bytes], str]:
    if source == "-":
        return sys.stdin.buffer, "standard input"
    if isinstance(source, str | os.PathLike):
        return closing.enter_context(open(source, "rb")), os.fspath(source)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise TypeError(
            "source must be a path, '-' or a file opened in binary mode, "
            f"not {type(source).__name__}."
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
