"""Decompress every stream of a file, in bounded pieces and as soon as bytes arrive.

The standard library's file classes will not do: they wait to fill a buffer, and those
for xz and bzip2 take padding or a damaged stream for the end of the file.
"""

import bz2
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from koil.io._limits import MAX_WINDOW_BYTES

DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error)

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: zlib.decompressobj(wbits=31),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=MAX_WINDOW_BYTES),
}
_BITE = 2**15  # What follows a stream is copied, so many small ones need small bites.
_ZSTD_LOOKAHEAD = 2**18  # Beyond its size, a read takes no more of the input than this.


def find_compression(head: bytes) -> str | None:
    return next((name for name, s in _SIGNATURES.items() if re.match(s, head)), None)


def decompress(
    blocks: Iterator[bytes], name: str, size: int, is_ready: Callable[[], bool]
) -> Iterator[bytes]:
    """Yield about `size` bytes at a time; less only before waiting for a block."""
    if name == "zstd":
        yield from _unzstd(_Queue(blocks, is_ready), size)
        return
    stream, text = None, bytearray()
    for block in blocks:
        for start in range(0, len(block), _BITE):
            data, is_full = block[start : start + _BITE], False
            while data or is_full:
                if stream is None:
                    if not (data := data.lstrip(b"\0")):  # Padding.
                        break
                    stream = _DECOMPRESSORS[name]()
                text += stream.decompress(data, size - len(text))
                data = getattr(stream, "unconsumed_tail", b"")
                if stream.eof:
                    data, stream = stream.unused_data, None
                if is_full := len(text) == size:
                    yield bytes(text)
                    text.clear()
        if text:
            yield bytes(text)
            text.clear()
    if stream is not None:
        raise EOFError("it ends in the middle of a stream")


class _Queue(io.RawIOBase):
    """Blocks as a file, read ahead as far as they have arrived."""

    def __init__(self, blocks: Iterator[bytes], is_ready: Callable[[], bool]) -> None:
        self._blocks, self._is_ready = blocks, is_ready
        self._held, self._has_ended = bytearray(), False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not self._held:
            self._pull()
        data = bytes(self._held[:size])
        del self._held[:size]
        return data

    def can_give(self, size: int) -> bool:
        """Whether reading so much would not wait."""
        while len(self._held) < size and not self._has_ended and self._is_ready():
            self._pull()
        return self._has_ended or len(self._held) >= size

    def _pull(self) -> None:
        block = next(self._blocks, b"")
        self._held += block
        self._has_ended = not block


def _unzstd(queue: _Queue, size: int) -> Iterator[bytes]:
    # pyarrow's reads wait until they are full, so near a pause each takes one byte.
    with pa.CompressedInputStream(queue, "zstd") as stream:
        while True:
            if queue.can_give(size + _ZSTD_LOOKAHEAD):
                text = stream.read(size)
            else:
                text = bytearray()
                while len(text) < _BITE and (byte := stream.read(1)):
                    text += byte
                    if byte in b"\r\n":
                        break
            if not text:
                return
            yield bytes(text)
