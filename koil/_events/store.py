"""Where the ledger's blocks are kept: in memory, then in SQLite files.

Blocks that no saved model has are private to the process. A save adds them to a file in
the model's ledger folder, and only then replaces the model, which names that file and
how far it reaches. A block is only ever rewritten to be longer, or to forget an event.
So whenever a save is cut short, the file still holds all that the older model needs.
"""

import hashlib
import os
import secrets
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Self, TypedDict

_BYTES_BUFFERED = 2**21
_BLOCKS_A_COMMIT = 512
_SET_UP = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS blocks (key INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS heads (token TEXT);
"""
_PRIVATE = """
PRAGMA page_size = 8192;
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;
"""
_SHARED = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"


class Place(TypedDict):
    """How a model file names its ledger: the file, and the save that last added."""

    file: str
    token: str


class Database:
    """Blocks by key in one SQLite file. Any thread may use it."""

    def __init__(self, path: Path, script: str, query: str = "mode=rw") -> None:
        self.path, self._lock = path, threading.Lock()
        with self._using():
            uri = f"{path.absolute().as_uri()}?{query}"
            self._sql = sqlite3.connect(uri, 60, check_same_thread=False, uri=True)
            weakref.finalize(self, _close, self._sql, os.getpid())
            self._sql.executescript(script)

    @classmethod
    def private(cls, folder: Path | None) -> Self:
        """A new file that goes with this object, and after a kill with the next."""
        if folder is not None:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            _remove_abandoned(folder)
        descriptor, name = tempfile.mkstemp(".unsaved", "koil-", folder)
        os.close(descriptor)
        self = cls(Path(name), _PRIVATE + _SET_UP)
        weakref.finalize(self, _close, self._sql, os.getpid(), self.path)
        if folder is None:
            _remove(self.path)  # where an open file can do without its name
        return self

    @classmethod
    def for_reading(cls, path: Path) -> Self:
        # Even a reader of a write-ahead log makes files beside it.
        query = "mode=rw" if os.access(path.parent, os.W_OK) else "immutable=1"
        return cls(path, "SELECT count(*) FROM heads;", query)

    def get(self, key: int) -> bytes | None:
        try:  # as `run` does, but this is called for every few labels
            with self._lock:
                query = "SELECT data FROM blocks WHERE key = ?"
                found = self._sql.execute(query, (key,)).fetchall()
        except sqlite3.Error as error:
            raise self._fault(error) from error
        return found[0][0] if found else None

    def keys(self) -> list[int]:
        return [key for (key,) in self.run("SELECT key FROM blocks")]

    def update(self, blocks: Iterable[tuple[int, bytes]]) -> None:
        blocks = iter(blocks)
        while some := list(islice(blocks, _BLOCKS_A_COMMIT)):
            with self._using(), self._sql:
                self._sql.executemany("REPLACE INTO blocks VALUES (?, ?)", some)

    def keep_only(self, extents: Sequence[range]) -> None:
        """Delete the blocks whose keys are in none of these ranges, which ascend."""
        stops = [0, *(extent.stop for extent in extents)]
        starts = [*(extent.start for extent in extents), 2**62]
        for gap in zip(stops, starts, strict=True):
            self.run("DELETE FROM blocks WHERE key >= ? AND key < ?", *gap)

    def run(self, statement: str, *values: int | str) -> list[sqlite3.Row]:
        with self._using(), self._sql:
            return self._sql.execute(statement, values).fetchall()

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise self._fault(error) from error

    def _fault(self, error: sqlite3.Error) -> OSError:
        return OSError(f"Cannot use the ledger {self.path}: {error}.")


Layer = dict[int, bytes] | Database


class Store:
    """Blocks by key. `folder` is the user's choice of place, if there is one."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.place: Place | None = None
        self.expected: Path | None = None  # the folder of a loaded model's ledger
        self._buffer: dict[int, bytes] = {}
        self._n_buffered, self.is_full = 0, False
        self._spill: Database | None = None
        self._frozen: list[Layer] = []  # on their way to `_saved`, the newest first
        self._saved: Database | None = None
        self._process = os.getpid()

    def folder_for(self, model: Path) -> Path:
        return self.folder or Path(f"{os.path.realpath(model)}.ledger")

    def attach(self, model: Path, place: Place) -> bool:
        """Read from the file that a saved model names; say whether it is there."""
        self.place, path = place, self.folder_for(model) / Path(place["file"]).name
        self.expected = path.parent
        if os.path.isfile(path):  # and not another user's
            self._saved = Database.for_reading(path)
        return self._saved is not None

    def get(self, key: int) -> bytes | None:
        return _first(key, [self._buffer, self._spill, *self._frozen, self._saved])

    def put(self, key: int, block: bytes) -> None:
        self._buffer[key] = block
        self._n_buffered += len(block)
        self.is_full = self._n_buffered >= _BYTES_BUFFERED

    def make_room(self, extents: Sequence[range]) -> None:
        """Move a full buffer to disk. If that fails, nothing is lost."""
        if not self.is_full:
            return
        if self._process != os.getpid():  # a child must not write to its parent's file
            self._process = os.getpid()
            self._freeze()
        self._spill = self._spill or Database.private(self.folder)
        self._spill.keep_only(extents)
        self._spill.update(self._buffer.items())
        self._buffer, self._n_buffered, self.is_full = {}, 0, False

    def export(self, extents: Sequence[range]) -> dict[int, bytes]:
        blocks = ((key, self.get(key)) for extent in extents for key in extent)
        return {key: block for key, block in blocks if block is not None}

    def begin_save(self, model: Path, extents: Sequence[range]) -> "LedgerSave":
        """Set aside what there is now, for another thread to write."""
        self._freeze()
        return LedgerSave(self, model, extents, list(self._frozen), self._saved)

    def end_save(self, layers: list[Layer], saved: Database, place: Place) -> None:
        self._saved, self.place = saved, place
        self._frozen = self._frozen[: len(self._frozen) - len(layers)]

    def _freeze(self) -> None:
        self._frozen = [*filter(None, [self._buffer, self._spill]), *self._frozen]
        self._buffer, self._n_buffered, self.is_full = {}, 0, False
        self._spill = None


class LedgerSave:
    """One save of a ledger. `place` goes in the model; it is None with no events."""

    def __init__(
        self,
        store: Store,
        model: Path,
        extents: Sequence[range],
        layers: list[Layer],
        saved: Database | None,
    ) -> None:
        self._store, self._extents = store, extents
        self._layers, self._saved = layers, saved
        self._folder = store.folder_for(model)
        # Several models may share a folder that the user has named.
        owner = os.fsencode(os.path.realpath(model)) if store.folder else b""
        self._prefix = hashlib.sha256(owner).hexdigest()[:8]
        self._last = store.place
        self._is_continued = self._can_continue()
        name = f"{self._prefix}-{secrets.token_hex(8)}.sqlite"
        if self._is_continued and self._last:
            name = self._last["file"]
        self.place = (
            Place(file=name, token=secrets.token_hex(8)) if any(extents) else None
        )

    def write(self, replace_model: Callable[[], None]) -> None:
        """Add the blocks, have the model replaced, and drop what it does not need."""
        if self.place is None:
            replace_model()
            self._remove_others(None)
            return
        from filelock import FileLock

        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        path = self._folder / self.place["file"]
        with FileLock(self._folder / f"{self._prefix}.lock", mode=0o600):
            if self._is_continued and not self._can_continue():
                raise OSError(f"Another program has just saved to {path}. Save again.")
            path.touch(0o600)
            try:
                target = self._add_blocks(path, self.place["token"])
            except BaseException:
                if not self._is_continued:
                    _remove(*self._folder.glob(f"{path.name}*"))
                raise
            replace_model()
            reader = self._saved if self._is_continued else Database.for_reading(path)
            assert reader is not None
            self._store.end_save(self._layers, reader, self.place)
            target.run("DELETE FROM heads WHERE token != ?", self.place["token"])
            target.keep_only(self._extents)
            target.run("PRAGMA wal_checkpoint(TRUNCATE)")  # for what was forgotten
            self._remove_others(path.name)

    def _can_continue(self) -> bool:
        """Whether the file is this model's, and nobody else has added to it."""
        saved, last = self._saved, self._last
        return (
            saved is not None
            and last is not None
            and saved.path.name.startswith(self._prefix)
            and saved.path.exists()
            and saved.path.parent.resolve() == self._folder.resolve()
            and bool(saved.run("SELECT 1 FROM heads WHERE token = ?", last["token"]))
        )

    def _add_blocks(self, path: Path, token: str) -> Database:
        target = Database(path, _SHARED + _SET_UP)
        target.run("INSERT INTO heads VALUES (?)", token)
        keys: Iterable[int] = (key for extent in self._extents for key in extent)
        if self._is_continued:
            keys = sorted({key for layer in self._layers for key in layer.keys()})  # noqa: SIM118
        blocks = ((key, _first(key, [*self._layers, self._saved])) for key in keys)
        target.update((key, block) for key, block in blocks if block is not None)
        return target

    def _remove_others(self, name: str | None) -> None:
        """Remove the files of the models that this one has replaced."""
        for path in self._folder.glob(f"{self._prefix}[-.]*"):
            if name is None or not (
                path.name.startswith(name) or path.suffix == ".lock"
            ):
                _remove(path)
        if name is None and self._store.folder is None:
            with suppress(OSError):
                self._folder.rmdir()


def _first(key: int, layers: Iterable[Layer | None]) -> bytes | None:
    for layer in layers:
        if layer is not None and (block := layer.get(key)) is not None:
            return block
    return None


def _close(connection: sqlite3.Connection, process: int, *paths: Path) -> None:
    if os.getpid() == process:  # and not a forked child that is leaving
        connection.close()
        _remove(*paths)


def _remove(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):  # Windows keeps a file that is open
            path.unlink()


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob("koil-*.unsaved"):
        # One that is in use is locked, or else still empty.
        with suppress(sqlite3.OperationalError, FileNotFoundError):
            if path.stat().st_size:
                with closing(sqlite3.connect(path, timeout=0)) as connection:
                    connection.execute("BEGIN EXCLUSIVE")
                path.unlink()
