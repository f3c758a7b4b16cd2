"""The requests that a server has taken since it last saved its model, in SQLite.

A model file is known by its checksum. Just before the file is replaced, the journal
notes the new checksum with its own position. Whichever file a kill leaves, the journal
thus knows what it lacks; and it knows a stranger when it sees one.
"""

import sqlite3
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from koil._persistence.container import read_checksum

_VERSION = 1
_SET_UP = f"""
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = OFF;
BEGIN;
CREATE TABLE IF NOT EXISTS requests (position INTEGER PRIMARY KEY, route, body);
CREATE TABLE IF NOT EXISTS models (checksum PRIMARY KEY, position);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class JournalError(OSError):
    """The journal cannot be read or written."""


def journal_path(model: Path) -> Path:
    return Path(f"{model.resolve() if model.is_symlink() else model}.journal")


def count_unsaved(model: Path) -> int:
    """How many journalled requests the model lacks. The caller holds its lock."""
    if not journal_path(model).exists():
        return 0
    with closing(Journal(model)) as journal:
        saved = journal.position_of(read_checksum(model)) if model.exists() else None
        return journal.count_after(saved or 0)


class Journal:
    """What is written survives a kill and, with `sync`, a power cut."""

    def __init__(self, model: Path, *, sync: bool = False) -> None:
        self.path = journal_path(model)
        self._synchronous = "FULL" if sync else "NORMAL"
        if not self.path.exists():
            # The log of a journal that was deleted must not come back to life.
            self._log_path.unlink(missing_ok=True)
            # It holds raw records, so it is as private as the model.
            self.path.touch(stat.S_IMODE(model.stat().st_mode) & 0o666 | 0o600)
        with self._errors():
            self._database = sqlite3.connect(self.path, timeout=0)
            try:
                self._set_up()
            except BaseException:
                self._database.close()
                raise

    def append(self, requests: Sequence[tuple[str, bytes]]) -> range:
        """Write routes and their bodies, all or none, and return their positions."""
        positions = range(self.position + 1, self.position + 1 + len(requests))
        rows = [(at, *request) for at, request in zip(positions, requests, strict=True)]
        with self._errors(), self._database as database:
            database.executemany("INSERT INTO requests VALUES (?, ?, ?)", rows)
        self.position += len(requests)
        return positions

    def strike(self, positions: Iterable[int]) -> None:
        """Remove requests that turned out to be bad."""
        with self._errors(), self._database as database:
            database.executemany(
                "DELETE FROM requests WHERE position = ?", zip(positions)
            )

    def after(self, position: int) -> Iterator[tuple[str, bytes]]:
        query = "SELECT route, body FROM requests WHERE position > ? ORDER BY position"
        with self._errors():
            yield from self._database.execute(query, [position])

    def count_after(self, position: int) -> int:
        query = "SELECT count(*) FROM requests WHERE position > ?"
        return self._number(query, position) or 0

    def position_of(self, checksum: bytes) -> int | None:
        """The last request that this model holds; None for an unknown model."""
        return self._number("SELECT position FROM models WHERE checksum = ?", checksum)

    def announce(self, checksum: bytes) -> None:
        """Note that a model holds every request so far, before its file is written."""
        with self._errors():
            # After a power cut too, the file must not be ahead of the journal.
            self._database.execute("PRAGMA synchronous = FULL")
            try:
                with self._database as database:
                    row = checksum, self.position
                    database.execute("REPLACE INTO models VALUES (?, ?)", row)
            finally:
                self._database.execute(f"PRAGMA synchronous = {self._synchronous}")

    def trim(self, checksum: bytes) -> None:
        """Drop what an announced model holds, now that its file is in place."""
        position = self.position_of(checksum)
        with self._errors(), self._database as database:
            database.execute("DELETE FROM requests WHERE position <= ?", [position])
            database.execute("DELETE FROM models WHERE checksum != ?", [checksum])

    def close(self) -> None:
        self._database.close()

    def delete(self) -> None:
        self.close()
        self._log_path.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    @property
    def _log_path(self) -> Path:
        return Path(f"{self.path}-wal")

    def _set_up(self) -> None:
        # With no other process to tell, a commit takes no lock and no shared memory.
        self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
        if (self._number("PRAGMA user_version") or 0) > _VERSION:
            raise JournalError(f"{self.path} is from a newer release. Upgrade koil.")
        self._database.executescript(_SET_UP)
        self._database.execute(f"PRAGMA synchronous = {self._synchronous}")
        self.position = max(
            self._number(f"SELECT max(position) FROM {table}") or 0
            for table in ("requests", "models")
        )

    def _number(self, query: str, *values: object) -> int | None:
        with self._errors():
            rows = self._database.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise JournalError(f"Cannot use {self.path}: {error}.") from error
