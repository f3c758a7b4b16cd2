"""The one writer of a served model: journal a request, act on it, and save at times."""

import asyncio
import os
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from koil._detector.detector import Detector
from koil._persistence.atomic import write_atomically
from koil._persistence.container import read_checksum
from koil._persistence.lock import exclusive
from koil._serve.answers import answer
from koil._serve.journal import Journal, JournalError
from koil._serve.messages import Message, Refusal, read_message
from koil._serve.notices import Notices, log

# The model is saved early once the journal holds so much, which keeps a replay short.
SAVE_AT_ITEMS = 200_000
SAVE_AT_BYTES = 64 * 2**20
# While saving fails, the journal may grow to this.
MAX_JOURNAL_BYTES = 512 * 2**20
_SECONDS_TO_RETRY = 5.0

Reply = tuple[Any, list[str]]  # an answer, and the warnings that came with it


class Keeper:
    """Used from the thread of the event loop alone."""

    is_read_only = False

    def __init__(
        self, path: Path, detector: Detector, journal: Journal, save_every: float
    ) -> None:
        self.detector, self.notices = detector, Notices()
        self.n_unsaved = self.n_saves = 0
        self._path, self._journal, self._save_every = path, journal, save_every
        self._checksum = read_checksum(path)
        self._n_bytes = 0
        self._last_try = time.monotonic()
        self._queue: list[tuple[Message, asyncio.Future[Reply]]] = []
        self._save_fault: str | None = None
        self._journal_fault: str | None = None

    @classmethod
    @contextmanager
    def open(
        cls, path: Path, settings: Mapping[str, Any], *, save_every: float, sync: bool
    ) -> Iterator["Keeper"]:
        """Lock the model and bring it up to date; on leaving, save it."""
        read_checksum(path)  # a missing file is the first thing to say
        with exclusive(path):
            if not os.access(path, os.W_OK):
                raise ValueError(
                    f"{path} is write-protected, so nothing learned could be saved. "
                    "Serve a copy, or pass `read_only=True`."
                )
            detector = Detector.load(path)
            with closing(Journal(path, sync=sync)) as journal:
                self = cls(path, detector, journal, save_every)
                self._recover()
                try:
                    self._adopt(settings)
                    yield self
                    if self.n_unsaved:
                        self._save_at_the_end()
                finally:
                    if not self.n_unsaved:
                        journal.delete()

    @property
    def fault(self) -> str | None:
        return self._journal_fault or self._save_fault

    def submit(self, message: Message) -> asyncio.Future[Reply]:
        """Requests that come in one turn of the event loop share one commit."""
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._commit)
        self._queue.append((message, reply := loop.create_future()))
        return reply

    async def tend(self) -> None:
        """Save the model if that is due. Requests wait only while it is encoded."""
        if not self._is_save_due():
            return
        n_items, n_bytes = self.n_unsaved, self._n_bytes
        try:
            chunks = self._announce()
            await asyncio.to_thread(self._write, chunks)
            self._journal.trim(self._checksum)
        except Exception as error:
            self._save_fault = f"The model cannot be saved: {error}"
            self.notices.tell(self._save_fault, error)
        else:
            self._save_fault = None
            self.n_unsaved -= n_items
            self._n_bytes -= n_bytes
        self._last_try = time.monotonic()

    def _commit(self) -> None:
        queue, self._queue = self._queue, []
        try:
            if self._n_bytes > MAX_JOURNAL_BYTES:
                raise JournalError(f"The journal is full. {self._save_fault or ''}")
            positions = self._journal.append([message[:2] for message, _ in queue])
        except Exception as error:
            self._journal_fault = f"Nothing can be stored; is the disk full? {error}"
            self.notices.tell(self._journal_fault, error)
            results: list[Any] = [Refusal(507, self._journal_fault) for _ in queue]
        else:
            self._journal_fault = None
            results = [self._act(message) for message, _ in queue]
            pairs = zip(positions, results, strict=True)
            if bad := [at for at, result in pairs if type(result) is Refusal]:
                with suppress(JournalError):  # a replay would refuse them again
                    self._journal.strike(bad)
        for (_, reply), result in zip(queue, results, strict=True):
            if not reply.cancelled():
                is_error = isinstance(result, Exception)
                (reply.set_exception if is_error else reply.set_result)(result)

    def _act(self, message: Message) -> Reply | Exception:
        result: Reply | Exception
        try:
            result = answer(self.detector, message), self.notices.take()
        except Exception as error:
            self.notices.take()
            if isinstance(error, Refusal):
                return error
            result = error  # it may have got halfway, and so stays in the journal
        self.n_unsaved += len(message.items) or 1
        self._n_bytes += len(message.body)
        return result

    def _recover(self) -> None:
        journal = self._journal
        position = journal.position_of(self._checksum)
        if position is None:
            if n_requests := journal.count_after(0):
                raise ValueError(
                    f"{journal.path} holds {n_requests:,} requests that were "
                    f"acknowledged for another model than the one now in {self._path}. "
                    "Put that model back, or delete the journal to give them up."
                )
            journal.announce(self._checksum)
            return
        with warnings.catch_warnings(action="ignore"):  # they have been given once
            for route, body in journal.after(position):
                result = self._act(read_message(route, body))
                if isinstance(result, MemoryError):
                    raise result
                if isinstance(result, Exception):
                    self.notices.tell(f"A request in the journal failed: {result}")
        if self.n_unsaved:
            log.info(f"replayed {self.n_unsaved:,} events and labels from the journal")

    def _adopt(self, settings: Mapping[str, Any]) -> None:
        """After the replay, which needs the old settings, and before any request."""
        if any(getattr(self.detector, k) != value for k, value in settings.items()):
            self.detector.set_params(**settings)._up_to_date()
            self._write(self._announce())
            self._journal.trim(self._checksum)
            self.n_unsaved = self._n_bytes = 0

    def _is_save_due(self) -> bool:
        waited = time.monotonic() - self._last_try
        if self._save_fault:
            return waited >= min(self._save_every, _SECONDS_TO_RETRY)
        if self.n_unsaved >= SAVE_AT_ITEMS or self._n_bytes >= SAVE_AT_BYTES:
            return True
        return self.n_unsaved > 0 and waited >= self._save_every

    def _save_at_the_end(self) -> None:
        try:
            self._write(self._announce())
        except OSError as error:
            raise OSError(
                f"The model cannot be saved: {error} Nothing is lost: the next start "
                f"replays {self._journal.path}."
            ) from error
        self.n_unsaved = 0
        log.info(f"saved {self._path}")

    def _announce(self) -> list[bytes]:
        chunks = self.detector._encode()
        self._journal.announce(chunks[-1])
        return chunks

    def _write(self, chunks: list[bytes]) -> None:
        if self._path.exists() and read_checksum(self._path) != self._checksum:
            aside = Path(f"{self._path}.served-{time.strftime('%Y%m%d-%H%M%S')}")
            log.warning(
                f"Another model has been put in {self._path}. It is left alone, and "
                f"the one being served is saved as {aside} from now on."
            )
            self._path = aside
        write_atomically(self._path, chunks)
        self._checksum = chunks[-1]
        self.n_saves += 1
