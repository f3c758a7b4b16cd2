"""What a served model has taken since it was last saved, in a file that only grows.

The file is a line that names its format, then entries, each behind its length and
CRC-32. What a kill or a power cut tears off the end was never acknowledged, or not
with `sync`. A database would stall every request while it checkpoints or erases.

A model file is known by its checksum. Before that file is replaced, a mark in the
journal says which entries the new one holds. Whichever file a kill leaves, the journal
thus knows what it lacks, and it knows a stranger when it sees one.
"""

import json
import os
import struct
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from koil._persistence.container import read_checksum
from koil._persistence.disk import sync, sync_folder

SAVE_AT_BYTES = 64 * 2**20  # which keeps a replay short
_TITLE = b"koil journal 2\n"
_SQLITE_TITLE = b"SQLite format 3"  # the first format
_HEAD = struct.Struct("<II")
_MARK, _STRUCK = "model", ""


class Entry(NamedTuple):
    """A request, a batch from Kafka or a file, or a note of the journal's own."""

    kind: str
    body: bytes


class Position(NamedTuple):
    n_entries: int
    n_bytes: int


class Unsaved(NamedTuple):
    """The entries that a model lacks."""

    entries: list[Entry]
    is_foreign: bool = False  # they were taken by another model
    is_restored: bool = False  # by this one, but a copy has since replaced its file


def journal_path(model: Path) -> Path:
    return Path(f"{model.resolve() if model.is_symlink() else model}.journal")


def count_unsaved(model: Path) -> int:
    """How many journalled requests the model lacks. The caller holds its lock."""
    return len(read_unsaved(model).entries)


def read_unsaved(model: Path) -> Unsaved:
    path = journal_path(model)
    entries = list(_read(path)) if path.exists() else []
    checksum = read_checksum(model).hex() if model.exists() else None
    marks = [
        (place - mark["behind"], mark["files"])
        for place, (kind, body) in enumerate(entries)
        if kind == _MARK and (mark := json.loads(body))["checksum"] == checksum
    ]
    start = max((first for first, _ in marks), default=0)
    lacking = [entry for entry in entries[start:] if entry.kind not in (_MARK, _STRUCK)]
    if not marks:
        return Unsaved(lacking, is_foreign=bool(lacking))
    then, now = marks[0][1], _identify(path, model)
    # If the journal is another file too, the two were moved or copied together.
    is_restored = then is not None and then[:2] == now[:2] and then != now
    return Unsaved(lacking, is_restored=is_restored)


class Journal:
    """What is appended survives a kill and, with `is_synced`, a power cut.

    It replaces any earlier journal with one of `entries`, which `model` lacks.
    """

    def __init__(
        self, model: Path, entries: Sequence[Entry], *, is_synced: bool
    ) -> None:
        self.path, self._is_synced = journal_path(model), is_synced
        self._new_path = self.path.with_name(f"{self.path.name}-new")
        tail = b"".join(map(_frame, entries))
        size = self._write_new(model, read_checksum(model), tail, is_synced=True)
        os.replace(self._new_path, self.path)
        sync_folder(str(self.path.parent))
        Path(f"{self.path}-wal").unlink(missing_ok=True)  # of the first format
        self._file, self.end = FileIO(self.path, "r+"), Position(1 + len(entries), size)

    def append(self, entries: Sequence[Entry]) -> None:
        """Write all of them or, with an `OSError`, none."""
        frames, end = b"".join(map(_frame, entries)), self.end
        try:
            self._write(end.n_bytes, frames)
        except OSError:
            with suppress(OSError):
                self._file.truncate(end.n_bytes)
            raise
        self.end = Position(end.n_entries + len(entries), end.n_bytes + len(frames))

    def strike(self, entries: Sequence[Entry], are_bad: Iterable[bool]) -> None:
        """Blank the bad ones among the entries that were appended last."""
        frames = b"".join(
            _frame(Entry(_STRUCK, bytes(len(e.kind) + len(e.body))) if is_bad else e)
            for e, is_bad in zip(entries, are_bad, strict=True)
        )
        self._write(self.end.n_bytes - len(frames), frames)

    def announce(self, checksum: bytes, held: Position) -> None:
        """Mark that a model holds all before `held`. `flush`, then write its file."""
        self.append([_mark(checksum, self.end.n_entries - held.n_entries)])

    def flush(self) -> None:
        """Wait for the disk, on any thread."""
        sync(self._file.fileno())

    def trim(self, model: Path, checksum: bytes, held: Position) -> FileIO:
        """Drop what a model holds, now that its file is in place.

        Returns the old file. Freeing its space takes time, so close it on a thread.
        """
        old, end = self._file, self.end
        with open(self.path, "rb") as reader:
            reader.seek(held.n_bytes)
            tail = reader.read(end.n_bytes - held.n_bytes)
        size = self._write_new(model, checksum, tail, is_synced=self._is_synced)
        if os.name == "nt":  # where an open file cannot be replaced
            old.close()
        try:
            os.replace(self._new_path, self.path)
            self.end = Position(1 + end.n_entries - held.n_entries, size)
        finally:
            self._file = FileIO(self.path, "r+")
        if self._is_synced:
            sync_folder(str(self.path.parent))
        return old

    def close(self) -> None:
        self._file.close()

    def delete(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)

    def _write(self, offset: int, frames: bytes) -> None:
        self._file.seek(offset)
        while frames:  # a write that fills the disk is short, and the next says why
            frames = frames[self._file.write(frames) :]
        if self._is_synced:
            self.flush()

    def _write_new(
        self, model: Path, checksum: bytes, tail: bytes, *, is_synced: bool
    ) -> int:
        """Write the journal that is to take this one's place, and return its size."""
        self._new_path.unlink(missing_ok=True)
        try:
            # It holds raw records, so it is for its owner alone.
            with open(
                self._new_path, "xb", opener=partial(os.open, mode=0o600)
            ) as file:
                mark = _mark(checksum, 0, _identify(self._new_path, model))
                file.writelines([_TITLE, _frame(mark), tail])
                file.flush()
                if is_synced:
                    sync(file.fileno())
                return file.tell()
        except OSError:
            self._new_path.unlink(missing_ok=True)
            raise


def _frame(entry: Entry) -> bytes:
    content = b"%s\n%s" % (entry.kind.encode(), entry.body)
    return _HEAD.pack(len(content), zlib.crc32(content)) + content


def _mark(checksum: bytes, behind: int, files: list[int] | None = None) -> Entry:
    """The model holds every entry before this one, but for the last `behind`."""
    mark = {"checksum": checksum.hex(), "behind": behind, "files": files}
    return Entry(_MARK, json.dumps(mark).encode())


def _identify(journal: Path, model: Path) -> list[int]:
    """Two numbers for each file. The folder's name counts, as inodes are reused."""
    folder, status = zlib.crc32(bytes(journal.parent.resolve())), model.stat()
    return [folder, journal.stat().st_ino, status.st_ino, status.st_mtime_ns]


def _read(path: Path) -> Iterator[Entry]:
    content = path.read_bytes()
    if content.startswith(_SQLITE_TITLE):
        yield from _read_sqlite(path)
    elif content.startswith(_TITLE):
        yield from _read_frames(path, content)
    elif content.strip(b"\0"):  # a power cut may leave a new file empty, or zeros
        raise ValueError(
            f"{path} is not a journal that this release of koil reads. Upgrade koil, "
            "or delete the file to give up what it holds."
        )


def _read_frames(path: Path, content: bytes) -> Iterator[Entry]:
    offset = len(_TITLE)
    while (start := offset + _HEAD.size) <= len(content):
        size, crc = _HEAD.unpack_from(content, offset)
        frame = content[start : start + size]
        if not size or len(frame) < size or zlib.crc32(frame) != crc:
            break
        kind, _, body = frame.partition(b"\n")
        yield Entry(kind.decode(), body)
        offset = start + size
    if offset < len(content):
        warnings.warn(
            f"The last {len(content) - offset:,} bytes of {path} are left out: a kill "
            "or a power cut tore them, or the file is damaged.",
            stacklevel=1,
        )


def _read_sqlite(path: Path) -> Iterator[Entry]:
    import sqlite3  # slow to import, and every `koil train` looks for a journal

    query = """
        SELECT position, 0, route, body FROM requests
        UNION ALL SELECT position, 1, NULL, checksum FROM models ORDER BY 1, 2"""
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")  # needs no more files
            rows = database.execute(query).fetchall()
    except sqlite3.Error as error:
        raise OSError(f"Cannot read {path}: {error}.") from error
    for _, is_mark, route, body in rows:
        yield _mark(body, 0) if is_mark else Entry(route, body)
