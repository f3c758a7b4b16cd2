"""Compressed streams and archives."""

import bz2
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO, Protocol

import zstandard

from koil._records import Reporter, listed, printable

MAX_WINDOW_BYTES = 2**29  # For xz, whose best preset needs an eighth of it.

DAMAGE = (
    *(EOFError, OSError, lzma.LZMAError, zlib.error, zstandard.ZstdError),
    *(tarfile.TarError, zipfile.BadZipFile),
)


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /) -> bytes: ...


# How to start a stream, and a number of bytes that cannot expand past 100 MB.
_CODECS: dict[str, tuple[Callable[[], _Decompressor], int]] = {
    "gzip": (lambda: zlib.decompressobj(wbits=31), 2**15),
    "bzip2": (bz2.BZ2Decompressor, 2**6),
    "xz": (lambda: lzma.LZMADecompressor(memlimit=MAX_WINDOW_BYTES), 2**12),
    "zstd": (lambda: zstandard.ZstdDecompressor().decompressobj(), 2**10),
}


def decompress(pieces: Iterator[bytes], codec: str, size: int) -> Iterator[bytes]:
    """Yield the text of every stream as it arrives, and pass empty pieces on.

    The libraries' file classes will not do. They keep a pipe's rows waiting, and all
    but gzip's take a damaged or a cut stream for the end of the file.
    """
    (start, bite), stream = _CODECS[codec], None
    for piece in pieces:
        if not piece:
            yield piece
        for data in _cut(piece, bite):
            while data := data if stream else data.lstrip(b"\0"):  # Padding.
                stream = stream or start()
                yield from _cut(stream.decompress(data), size)
                data, stream = (
                    (stream.unused_data, None) if stream.eof else (b"", stream)
                )
    if stream:
        raise EOFError("it ends in the middle of a stream")


def _cut(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


def open_lone_member(
    file: IO[bytes],
    kind: str,
    is_data: Callable[[str], bool],
    report: Reporter,
    closing: ExitStack,
) -> tuple[IO[bytes], str, int]:
    """Return an archive's one data file, with its name and its size."""

    def lone(names: list[str]) -> int:
        if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(names):
            raise report.error("this is a spreadsheet or a document; save it as CSV.")
        places = [place for place, name in enumerate(names) if is_data(name)]
        if len(places or names) != 1:
            raise report.error(
                "an archive must hold one data file, but this holds "
                f"{listed(names) or 'nothing'}. Unpack it."
            )
        return places[0] if places else 0

    try:
        if kind == "zip":
            zipped = closing.enter_context(zipfile.ZipFile(file))
            entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
            entry = entries[lone([e.filename for e in entries])]
            return zipped.open(entry), entry.filename, entry.file_size
        tarred = closing.enter_context(tarfile.TarFile(fileobj=file))
        members = [member for member in tarred if member.isfile()]
        member = members[lone([m.name for m in members])]
        opened = tarred.extractfile(member)
        assert opened is not None
        return opened, member.name, member.size
    # zipfile raises RuntimeError for a password, or for a method that it lacks.
    except (*DAMAGE, RuntimeError, UnicodeError) as error:
        reason = "it is encrypted" if "encrypted" in str(error) else str(error)
        raise report.error(
            f"the {kind} archive cannot be read ({printable(reason)})."
        ) from error
