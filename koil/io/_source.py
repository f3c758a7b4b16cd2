"""From paths, folders, archives and pipes to the bytes of each data file."""

import io
import os
import re
import select
import stat
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import PurePath
from typing import IO, TypeAlias
from urllib.parse import unquote

from koil._records import Reporter, loose, printable

PathOrFile: TypeAlias = str | os.PathLike[str] | IO[bytes]
Sources: TypeAlias = PathOrFile | Sequence[PathOrFile]

BLOCK_BYTES = 2**20
MAX_EXPANSION = 2_000  # Twice what gzip can reach.
FREE_EXPANSION_BYTES = 2**26  # Up to this size, any expansion is allowed.

# A pipe is drained into a block while it keeps delivering, within these seconds.
_PAUSE, _LONGEST_DRAIN = 0.001, 0.02
_SECONDS_BETWEEN_POLLS = 0.1

_HEAD_BYTES = 512
_COMPRESSED = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_ARCHIVES = {"zip": rb"PK(\x03\x04|\x05\x06)", "tar": rb"(?s).{257}ustar(\x00|  \x00)"}
_NOT_READ = {
    "an Excel workbook; save it as CSV": rb"\xd0\xcf\x11\xe0",
    "an Arrow (Feather) file; save it as Parquet": rb"ARROW1\x00",
    "an SQLite database; export the table as CSV": rb"SQLite format 3\x00",
    "a PDF document": rb"%PDF-",
    "a NumPy array; load it in Python": rb"\x93NUMPY",
    "packed by 7-Zip, RAR or LZ4; unpack it": rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18",
}
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_NOTES = re.compile(r"(?i)(readme|licen[cs]e)(\.txt)?|.*\.(md|pdf|names|html?|rst)")
# What a shell's `parts/*` picks up beside the parts.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*")


class Source:
    """The bytes of an open file or pipe, decompressed.

    Attributes
    ----------
    head : bytes
        The first of what `read` gives.
    was_cut : bool
        Whether a silent pipe was given up, because `should_stop` said so.
    """

    def __init__(
        self,
        file: IO[bytes],
        size: int | None,
        report: Reporter,
        should_stop: Callable[[], bool] | None = None,
        damage: tuple[type[Exception], ...] = (),
    ) -> None:
        self.report, self.was_cut = report, False
        self._file, self._size, self._should_stop = file, size, should_stop
        self._damage, self._n_read = damage, 0
        self._codec: str | None = None
        self._pieces = self._read_pieces()  # An empty one says that a wait may follow.
        self.head = self._peek()
        if codec := _which(_COMPRESSED, self.head):
            self._codec, self._pieces = codec, self._decompress(self._pieces, codec)
            self.head = self._peek()
        if what := _which(_NOT_READ, self.head):
            raise report.error(f"this is {what}.")

    @property
    def progress(self) -> float | None:
        return min(self._n_read / self._size, 1.0) if self._size else None

    def read(self, n_blocks: int = 1) -> bytes:
        """Return about so many blocks; what has come, of a pipe; nothing at the end."""
        pieces, size = list[bytes](), n_blocks * BLOCK_BYTES
        deadline = time.monotonic() + _LONGEST_DRAIN
        try:
            for piece in self._pieces:
                if piece:
                    pieces.append(piece)
                    size -= len(piece)
                is_due = self._size is None and time.monotonic() > deadline
                if pieces and (size <= 0 or not piece or is_due):
                    break
        except self._damage as error:
            if not self.was_cut:
                raise self.report.error(
                    f"the {self._codec or 'packed'} data is cut short or damaged "
                    f"({printable(str(error))})."
                ) from error
        return b"".join(pieces)

    def as_seekable(self, closing: ExitStack) -> IO[bytes]:
        """Return it all as a file, by way of the disk unless it is one already."""
        is_plain = not self._codec and _bytes_left(self._file) is not None
        if is_plain and self._file.tell() == self._n_read:
            file = self._file
        else:
            import tempfile

            file = closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(iter(self.read, b""))
        file.seek(0)
        return file

    def _peek(self) -> bytes:
        # No signature holds a line end, and a short line must not be kept waiting.
        head = b""
        while len(head) < _HEAD_BYTES and not re.search(rb"(?s).[\r\n]", head):
            if _which(_COMPRESSED, head) or not (more := self.read(0)):
                break
            head += more
        pause = [b""] if self._size is None else []
        self._pieces = chain([head], pause, self._pieces)
        return head[:_HEAD_BYTES]

    def _read_pieces(self) -> Iterator[bytes]:
        read = getattr(self._file, "read1", self._file.read)
        while True:
            if not self._is_ready(_PAUSE):
                yield b""
                while self._should_stop and not self._is_ready(
                    _SECONDS_BETWEEN_POLLS, in_doubt=True
                ):
                    if self._should_stop():
                        self.was_cut = True
                        return
            if not (piece := read(BLOCK_BYTES)):
                return
            self._n_read += len(piece)
            yield piece

    def _is_ready(self, seconds: float, *, in_doubt: bool = False) -> bool:
        if self._size is not None:
            return True
        try:
            return bool(select.select([self._file], [], [], seconds)[0])
        except (AttributeError, OSError, TypeError, ValueError):
            return in_doubt  # No descriptor, or a Windows pipe.

    def _decompress(self, pieces: Iterator[bytes], codec: str) -> Iterator[bytes]:
        from koil.io._unpacking import DAMAGE, decompress

        self._damage, n_bytes = DAMAGE, 0
        for piece in decompress(pieces, codec, BLOCK_BYTES):
            n_bytes += len(piece)
            if n_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * self._n_read):
                raise self.report.error(
                    f"the {codec} data expands past the limit of {MAX_EXPANSION:,} "
                    "times its size. If that is as it should be, decompress it first."
                )
            yield piece


def _which(signatures: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, s in signatures.items() if re.match(s, head)), None)


def open_source(
    source: PathOrFile,
    closing: ExitStack,
    report_for: Callable[[str], Reporter],
    should_stop: Callable[[], bool] | None,
) -> Source:
    """Open a file, or the data file in an archive. What came open is not closed."""
    name = name_of(source)
    if source == "-":
        file: IO[bytes] = sys.stdin.buffer
    elif isinstance(source, str | os.PathLike):
        file = closing.enter_context(open(source, "rb"))  # noqa: SIM115
    else:
        file = source
    opened = Source(file, _bytes_left(file), report_for(name), should_stop)
    if kind := _which(_ARCHIVES, opened.head):
        from koil.io._unpacking import DAMAGE, open_lone_member

        file, member, size = open_lone_member(
            opened.as_seekable(closing), kind, _is_data, opened.report, closing
        )
        report = report_for(f"{name}/{printable(member)}")
        opened = Source(file, size, report, damage=DAMAGE)
        if _which(_ARCHIVES, opened.head):
            raise report.error("this is an archive in an archive; unpack it.")
    return opened


def name_of(source: PathOrFile) -> str:
    if source == "-":
        return "standard input"
    if isinstance(source, str | os.PathLike):
        return printable(os.fspath(source))
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise TypeError(
            "source must be a path, '-', a file opened in binary mode or a list of "
            f"these, not {type(source).__name__}."
        )
    name = getattr(source, "name", None)
    return printable(name) if isinstance(name, str) and name else "input"


def is_on_disk(source: PathOrFile) -> bool:
    """Whether this names a file that can be opened again, unlike a pipe."""
    return (
        isinstance(source, str | os.PathLike)
        and source != "-"
        and os.path.isfile(source)
    )


def _bytes_left(file: IO[bytes]) -> int | None:
    """Return what remains of a file on disk or in memory; None for other streams."""
    if isinstance(file, io.BytesIO):
        return len(file.getvalue()) - file.tell()
    if isinstance(getattr(file, "raw", file), io.FileIO):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_size - file.tell()
    return None


def as_list(source: Sources) -> list[PathOrFile]:
    if isinstance(source, str | bytes) or not isinstance(source, Sequence):
        return [source]
    if not source:
        raise ValueError("source is an empty list.")
    return list(source)


def list_parts(source: Sources) -> list[PathOrFile]:
    """Return the files of a source. Paths go in name order, with 9 before 10."""
    given = as_list(source)
    names = [os.fspath(p) for p in given if isinstance(p, str | os.PathLike)]
    if len(names) < len(given):
        return given
    paths: list[str] = []
    for path in names:
        if path != "-" and os.path.isdir(path):
            paths += _files_in(path)
        elif not _MARKER.fullmatch(os.path.basename(path)):
            paths.append(path)
    return [*sorted(paths, key=_name_order)] or given


def folders_in(source: Sources) -> list[PurePath]:
    paths = [part for part in as_list(source) if isinstance(part, str | os.PathLike)]
    return [PurePath(path) for path in paths if os.path.isdir(path)]


def folder_keys(
    part: PathOrFile, folders: Sequence[PurePath], asked: Sequence[str]
) -> dict[str, str]:
    """Return the columns that Spark and its like keep in names such as `country=CH/`.

    Above the `folders` that were given, only those count that are `asked` for.
    """
    if not isinstance(part, str) or "=" not in part:
        return {}
    path, wanted = PurePath(part), set(map(loose, asked))
    n_above = min(len(f.parts) for f in [path, *folders] if path.is_relative_to(f))
    keys = {}
    for depth, folder in enumerate(path.parts[:-1]):
        key, equals, text = map(unquote, folder.partition("="))
        if key and equals and (depth >= n_above or loose(key) in wanted):
            keys[key] = "" if text == _NULL_KEY else text
    return keys


def _files_in(folder: str) -> list[str]:
    if paths := list(_walk(folder)):
        return paths
    raise Reporter(printable(folder)).error("this folder holds no data file.")


def _walk(folder: str) -> Iterator[str]:
    names = os.listdir(folder)
    if "_delta_log" in names or ".hoodie" in names:
        raise Reporter(printable(folder)).error(
            "this is a Delta or Hudi table, whose files also hold deleted rows. "
            "Export it as Parquet."
        )
    for name in filter(_is_data, names):
        path = os.path.join(folder, name)
        yield from _walk(path) if os.path.isdir(path) else [path]


def _is_data(name: str) -> bool:
    path = PurePath(name)
    is_hidden = any(p.startswith((".", "_")) and p != ".." for p in path.parts)
    return not is_hidden and not _NOTES.fullmatch(path.name)


def _name_order(path: str) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", path)
    return [int(p) if i % 2 else p for i, p in enumerate(pieces)], path
