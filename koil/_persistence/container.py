"""The outer layout: a preamble, a JSON document, array bytes and a checksum."""

import hashlib
import json
import os
import struct
from collections.abc import Sequence
from typing import BinaryIO

# As in PNG, the odd bytes show up a transfer in text mode.
MAGIC = b"\x89KOIL\r\n\x1a"
FORMAT = 3

_PREAMBLE = struct.Struct("<8sQQQ")  # magic, format, sizes of the document and arrays
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def pack(document: object, arrays: Sequence[bytes]) -> list[bytes]:
    """The chunks of a file, but for their checksum."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode("ascii")
    preamble = _PREAMBLE.pack(MAGIC, FORMAT, len(text), sum(map(len, arrays)))
    return [preamble, text, *arrays]


def checksum_of(chunks: Sequence[bytes]) -> bytes:
    checksum = hashlib.sha256()
    for chunk in chunks:
        checksum.update(chunk)
    return checksum.digest()


def unpack(file: BinaryIO) -> tuple[int, dict[str, object], memoryview]:
    """The format, the document and the array bytes of a file, if it is whole."""
    preamble = file.read(_PREAMBLE.size)
    _check_magic(preamble)
    if len(preamble) < _PREAMBLE.size:
        raise ValueError(f"The file is cut short after {len(preamble)} bytes.")
    _, version, text_size, arrays_size = _PREAMBLE.unpack(preamble)
    if version > FORMAT:
        raise ValueError(
            f"The file is of format {version}, newer than this release of koil, which "
            f"reads up to format {FORMAT}. Upgrade koil."
        )
    if version == 0:
        raise ValueError("The file is corrupt: there is no format 0.")

    rest = memoryview(file.read())  # what is there, whatever size is claimed
    end = text_size + arrays_size
    if len(rest) != end + _CHECKSUM_SIZE:
        fault = "cut short" if len(rest) < end + _CHECKSUM_SIZE else "corrupt"
        raise ValueError(
            f"The file is {fault}: it has {len(preamble) + len(rest):,} bytes, and "
            f"should have {len(preamble) + end + _CHECKSUM_SIZE:,}."
        )
    checksum = hashlib.sha256(preamble)
    checksum.update(rest[:end])
    if checksum.digest() != rest[end:]:
        raise ValueError("The file is corrupt: its checksum does not match.")
    try:
        document = json.loads(str(rest[:text_size], "utf-8"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The file is corrupt: bad JSON ({error}).") from error
    if not isinstance(document, dict):
        raise ValueError("The file is corrupt: its JSON is not an object.")
    return version, document, rest[text_size:end]


def read_checksum(path: str | os.PathLike[str]) -> bytes:
    """The last chunk of a file, which tells it from every other whole model."""
    with open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _CHECKSUM_SIZE, 0))
        return file.read()


def _check_magic(start: bytes) -> None:
    if not start:
        raise ValueError("The file is empty.")
    if MAGIC.startswith(start[: len(MAGIC)]):
        return
    if b"KOIL" in start[: len(MAGIC)]:
        raise ValueError("The file is corrupt, as if it had been copied as text.")
    hint = ""
    if start.startswith(b"\x80"):
        hint = " It looks like a pickle, which koil never reads."
    elif start.startswith(b"version https://git-lfs"):
        hint = " It is a Git LFS pointer; fetch the file itself."
    elif start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"BZh", b"\xfd7zXZ", b"(\xb5/")):
        hint = " It looks compressed; unpack it first."
    raise ValueError(f"The file is not a koil model.{hint}")
