"""The one writer of a served model: journal a request, act on it, and save at times."""

import asyncio
import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

from koil._detector.pipeline import Pipeline
from koil._detector.saving import Snapshot, load_pipeline
from koil._persistence.container import read_checksum
from koil._persistence.disk import exclusive
from koil._serve.answers import answer
from koil._serve.journal import (
    SAVE_AT_BYTES,
    Entry,
    Journal,
    journal_path,
    read_unsaved,
)
from koil._serve.messages import ITEMS, Answer, Refusal, Request, read_request
from koil._serve.monitoring import Notices, log
from koil._serve.scribe import ROWS, redo_rows

# The model is saved early once the journal holds so much, which keeps a replay short.
SAVE_AT_ITEMS = 200_000
# While saving fails, the journal may grow to this.
MAX_JOURNAL_BYTES = 512 * 2**20
_SECONDS_TO_RETRY = 5.0
# How long a save waits for a relay: in mid-stream, and at the start or the end.
_BRIEFLY, _PATIENTLY = 1.0, 10.0
_MOST_STEPS_AHEAD = 32  # or a quick feed would put the save off for ever
_PARTIAL = "?partial"

# An answer and the warnings that it drew, or what went wrong.
Reply = tuple[Answer | Sequence[Answer], Sequence[str]] | Exception
Send = Callable[[Reply], None]


class Relay(Protocol):
    """A driver with entries of its own, whose answers leave some time after."""

    def redo(self, pipeline: Pipeline, entry: Entry) -> int:
        """Act on an entry again, and return the number of its items."""

    def settle(self, seconds: float) -> bool:
        """Wait for the answers so far to be delivered, and say whether they were."""


@dataclass(frozen=True)
class Upkeep:
    """How a model is kept. `settings` change those that it was saved with."""

    settings: Mapping[str, object] = field(default_factory=dict)
    save_every: float = 60.0
    is_synced: bool = False
    replay: Literal["all", "events"] | None = None


@contextmanager
def keep(path: Path, upkeep: Upkeep, relay: Relay | None = None) -> Iterator["Keeper"]:
    """Lock the model and bring it up to date; on leaving, save it."""
    read_checksum(path)  # a missing file is the first thing to say
    with exclusive(path):
        if not os.access(path, os.W_OK):
            raise ValueError(
                f"{path} is write-protected, so nothing learned could be saved. "
                "Serve a copy, or pass `read_only=True`."
            )
        pipeline, metadata = load_pipeline(path)
        if not pipeline.ledger.is_missing:
            pipeline.ledger.open()  # or the first request would wait for its index
        entries = _choose_entries(path, upkeep.replay, relay)
        with closing(Journal(path, entries, is_synced=upkeep.is_synced)) as journal:
            keeper = Keeper(path, pipeline, metadata, journal, upkeep, relay)
            keeper.replay(entries)
            try:
                keeper.adopt(upkeep.settings)
                yield keeper
                if keeper.n_unsaved:
                    keeper.save_now()
                    log.info(f"saved {keeper.path}")
            finally:
                if not keeper.n_unsaved:
                    journal.delete()


def _choose_entries(path: Path, replay: str | None, relay: Relay | None) -> list[Entry]:
    """What to replay. If the model has been replaced, only the user can say."""
    entries, is_foreign, is_restored = read_unsaved(path)
    routes = [entry.kind.removesuffix(_PARTIAL) for entry in entries]
    if relay is None and not is_foreign and not {*ITEMS, ROWS} >= set(routes):
        raise ValueError(
            f"{journal_path(path)} holds messages from Kafka, whose verdicts may not "
            "have been delivered. Start `koil stream` on this model and stop it."
        )
    if replay is None and (is_foreign or (is_restored and "labels" in routes)):
        whose = "for another model than" if is_foreign else "before a copy became"
        raise ValueError(
            f"{journal_path(path)} holds {len(entries):,} requests that were "
            f"acknowledged {whose} the one now in {path}. To replay them without "
            "their labels, pass --replay events; with them, --replay all. Or delete "
            "the journal to give them up."
        )
    return [
        entry
        for entry, route in zip(entries, routes, strict=True)
        # Another model has offsets of its own, and encodes rows in its own way.
        if (route in ITEMS or not is_foreign)
        and (route, replay) != ("labels", "events")
    ]


class Keeper:
    """Used from the thread of the event loop alone."""

    is_read_only = False

    def __init__(
        self,
        path: Path,
        pipeline: Pipeline,
        metadata: Mapping[str, object],
        journal: Journal,
        upkeep: Upkeep,
        relay: Relay | None,
    ) -> None:
        self.path, self.pipeline, self.notices = path, pipeline, Notices()
        self.n_unsaved = self.n_saves = 0
        self._metadata, self._journal, self._relay = metadata, journal, relay
        self._save_every, self._checksum = upkeep.save_every, read_checksum(path)
        self._last_try = time.monotonic()
        self._queue: list[tuple[Request, Entry, Send]] = []
        self._is_save_urgent = False
        self._awaiting_save: list[tuple[Send, Reply]] = []
        self._save_fault: str | None = None
        self._journal_fault: str | None = None

    @property
    def fault(self) -> str | None:
        return self._journal_fault or self._save_fault

    def submit(self, request: Request, body: bytes, send: Send) -> None:
        """Requests that come in one turn of the event loop share one write."""
        if not self._queue:
            asyncio.get_running_loop().call_soon(self._commit)
        entry = Entry(request.route + _PARTIAL * request.is_partial, body)
        self._queue.append((request, entry, send))

    def record(self, entries: Sequence[Entry], n_items: int = 0) -> None:
        """Journal what is about to be acted on, or raise a `Refusal`."""
        try:
            if self._journal.end.n_bytes > MAX_JOURNAL_BYTES:
                raise OSError(f"The journal is full. {self._save_fault or ''}")
            self.pipeline.ledger.make_room()  # while failing still changes nothing
            self._journal.append(entries)
        except OSError as error:
            self._journal_fault = f"Nothing can be stored; is the disk full? {error}"
            self.notices.tell(self._journal_fault, error)
            raise Refusal(507, self._journal_fault) from None
        self._journal_fault = None
        self.n_unsaved += n_items

    async def tend(self) -> None:
        """Save the model if that is due. Requests wait only while it is copied."""
        if not self._is_save_due():
            return
        awaiting, self._awaiting_save = self._awaiting_save, []
        try:
            await self._save(_BRIEFLY)
        except Exception as error:
            self._save_fault = f"The model cannot be saved: {error}"
            self.notices.tell(self._save_fault, error)
        else:
            self._save_fault = self._journal_fault = None
        self._last_try = time.monotonic()
        for send, reply in awaiting:
            fault = f"It is done, but not yet on disk: ask again. {self._save_fault}"
            send(Refusal(507, fault) if self._save_fault else reply)

    def save_now(self) -> None:
        """Save while no event loop runs."""
        try:
            asyncio.run(self._save(_PATIENTLY))
        except OSError as error:
            raise OSError(
                f"The model cannot be saved: {str(error).rstrip('.')}. Nothing is "
                f"lost: the next start replays {self._journal.path}."
            ) from error

    def replay(self, entries: Sequence[Entry]) -> None:
        with warnings.catch_warnings(action="ignore"):  # they have been given once
            for entry in entries:
                self._redo(entry)
        if self.n_unsaved:
            log.info(f"replayed {self.n_unsaved:,} events and labels from the journal")

    def adopt(self, settings: Mapping[str, object]) -> None:
        """After the replay, which needs the old settings, and before any request."""
        wanted = replace(self.pipeline.settings, **settings)  # type: ignore[arg-type]
        if wanted != self.pipeline.settings:
            self.pipeline.configure(wanted)
            self.save_now()

    def _commit(self) -> None:
        queue, self._queue = self._queue, []
        entries = [entry for _, entry, _ in queue]
        results: list[Reply]
        try:
            self.record(entries)
        except Refusal as refusal:
            results = [Refusal(507, str(refusal)) for _ in queue]
        else:
            results = [self._act(request) for request, _, _ in queue]
            if any(are_bad := [type(result) is Refusal for result in results]):
                with suppress(OSError):  # a replay would refuse them again
                    self._journal.strike(entries, are_bad)
        for (request, _, send), reply in zip(queue, results, strict=True):
            if request.route == "forget" and not isinstance(reply, Exception):
                self._awaiting_save.append((send, reply))  # for it to be gone from disk
            else:
                send(reply)

    def _act(self, request: Request) -> Reply:
        result: Reply
        try:
            result = answer(self.pipeline, request), self.notices.take()
        except Exception as error:
            self.notices.take()
            if isinstance(error, Refusal):
                return error
            result = error  # it may have got halfway, and so stays in the journal
        self.n_unsaved += len(request.items) or 1
        self._is_save_urgent |= request.route == "forget"
        return result

    def _redo(self, entry: Entry) -> None:
        route = entry.kind.removesuffix(_PARTIAL)
        if route == ROWS:
            self.n_unsaved += redo_rows(self.pipeline, entry)
            return
        if route not in ITEMS and self._relay is not None:
            self.n_unsaved += self._relay.redo(self.pipeline, entry)
            return
        try:
            request = read_request(route, entry.body, is_partial=route != entry.kind)
        except Refusal as refusal:  # an earlier release may have had wider limits
            result: Reply = refusal
        else:
            result = self._act(request)
        if isinstance(result, MemoryError | OSError):
            raise result
        if isinstance(result, Exception):
            self.notices.tell(f"A request in the journal failed: {result}")

    def _is_save_due(self) -> bool:
        waited = time.monotonic() - self._last_try
        if self._awaiting_save:
            return True
        if self.fault:  # a save shows when it has passed, though no request comes
            return waited >= min(self._save_every, _SECONDS_TO_RETRY)
        return (
            self._is_save_urgent
            or self.n_unsaved >= SAVE_AT_ITEMS
            or self._journal.end.n_bytes >= SAVE_AT_BYTES
            or (self.n_unsaved > 0 and waited >= self._save_every)
        )

    async def _save(self, patience: float) -> None:
        # Between requests, so that the snapshot has little left to compress.
        for _ in range(_MOST_STEPS_AHEAD):
            if not self.pipeline.ledger.flush_one():
                break
            await asyncio.sleep(0)
        # A saved model cannot give its answers again, so they must have left first.
        if self._relay is not None and not self._relay.settle(patience):
            raise OSError("Kafka has not yet acknowledged every verdict.")
        self._step_aside_if_replaced()
        journal, held, n_items = self._journal, self._journal.end, self.n_unsaved
        snapshot = Snapshot(self.pipeline, self.path, self._metadata)
        self._is_save_urgent = False
        checksum = await asyncio.to_thread(lambda: snapshot.checksum)
        journal.announce(checksum, held)
        # After a power cut too, the model must not be ahead of the journal.
        await asyncio.to_thread(journal.flush)
        await asyncio.to_thread(snapshot.write)
        self._checksum = checksum
        old_file = journal.trim(self.path, checksum, held)
        await asyncio.to_thread(old_file.close)
        self.n_unsaved -= n_items
        self.n_saves += 1

    def _step_aside_if_replaced(self) -> None:
        if self.path.exists() and read_checksum(self.path) != self._checksum:
            aside = Path(f"{self.path}.served-{time.strftime('%Y%m%d-%H%M%S')}")
            log.warning(
                f"Another model has been put in {self.path}. It is left alone, and "
                f"the one being served is saved as {aside} from now on."
            )
            self.path = aside
