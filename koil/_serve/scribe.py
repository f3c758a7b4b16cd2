"""The one writer of a model for a command, which journals the rows that it observes.

They are journalled as they were encoded, since a file's rows may be read by what its
earlier ones showed. Rows that change how the model reads are saved with it at once.
"""

import warnings
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

from koil._detector.pipeline import Encoded, Pipeline, Rows
from koil._detector.saving import Snapshot
from koil._detector.verdicts import Mishaps, Verdicts
from koil._persistence import container
from koil._persistence.sections import encode_sections
from koil._persistence.values import Unpacker
from koil._serve.journal import SAVE_AT_BYTES, Entry, Journal

ROWS = "rows"  # the kind of its entries


def redo_rows(pipeline: Pipeline, entry: Entry) -> int:
    """Observe an entry's rows again, and return their number."""
    _, document, arrays = container.unpack(BytesIO(entry.body))
    saved = Unpacker(arrays).unpack(document)["sections"]
    for ids, X in saved["parts"]:
        pipeline.observe_again(Encoded(ids, X))
    pipeline.n_named, pipeline.mishaps = saved["n_named"], Mishaps(saved["mishaps"])
    return sum(len(ids) for ids, _ in saved["parts"])


class Scribe:
    """The caller holds the model's lock. A kill loses no row that had its verdict."""

    def __init__(
        self, path: Path, pipeline: Pipeline, metadata: Mapping[str, object]
    ) -> None:
        self._path, self.pipeline, self._metadata = path, pipeline, metadata
        self._journal: Journal | None = None
        self._saved_reading = self._reading()

    def recover(self, entries: list[Entry]) -> None:
        """Take in and save the rows that a killed command left in the journal."""
        self._journal = Journal(self._path, entries, is_synced=False)
        with warnings.catch_warnings(action="ignore"):  # they have been given once
            for entry in entries:
                redo_rows(self.pipeline, entry)
        self.save()

    def observe(self, rows: Rows, ids: object) -> Verdicts:
        pipeline, parts = self.pipeline, list[Encoded]()
        is_young = pipeline.warm_up is not None
        verdicts = pipeline.observe(rows, ids, taken=parts)
        if is_young or self._reading() != self._saved_reading:
            self.save()
            return verdicts
        sections = {
            "parts": list(map(list, parts)),
            "n_named": pipeline.n_named,
            "mishaps": dict(pipeline.mishaps),
        }
        self._journal = self._journal or Journal(self._path, [], is_synced=False)
        self._journal.append([Entry(ROWS, b"".join(encode_sections(sections)))])
        if self._journal.end.n_bytes >= SAVE_AT_BYTES:
            self.save()
        return verdicts

    def save(self) -> None:
        snapshot = Snapshot(self.pipeline, self._path, self._metadata)
        if self._journal is not None:
            self._journal.announce(snapshot.checksum, self._journal.end)
            self._journal.flush()
        snapshot.write()
        self._saved_reading = self._reading()
        if self._journal is not None:
            self._journal.delete()
            self._journal = None

    def close(self) -> None:
        """Leave what is unsaved in the journal."""
        if self._journal is not None:
            self._journal.close()

    def _reading(self) -> tuple[object, ...]:
        """What a replay of encoded rows would not bring back."""
        pipeline = self.pipeline
        return pipeline.schema.to_dict(), pipeline.settings, pipeline.ledger.is_missing
