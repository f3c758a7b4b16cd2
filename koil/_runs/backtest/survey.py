"""The first pass over a history: its times and IDs, and which label is whose."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from koil._detector.pipeline import Pipeline
from koil._detector.warm_up import SAMPLE_ROWS
from koil._events.lessons import Flags, Floats, Integers
from koil._events.order import find_disorder
from koil._labels import (
    UNLABELLED,
    LabelEncoder,
    Labelling,
    identities,
    ids_of,
    infer_classes,
    spellings,
    warn_if_mostly_positive,
)
from koil._records import (
    MISSING,
    ColumnTable,
    Encoder,
    InputError,
    Series,
    SideColumn,
    Table,
    count_texts,
    infer_schema,
    label_key,
    listed,
    plain_values,
    time_readers,
    warn_of_leaks,
)
from koil._runs.backtest.sources import LabelFile, PastEvents, without_bad_rows
from koil._runs.files import FileOptions
from koil.io import Chunk

Codes = NDArray[np.int8]

_MOST_REPEATS = 0.2
_N_EXAMPLES = 3
_ROWS_CHECKED_FOR_LEAKS = 10_000


class Truth(IntEnum):
    """What is known of an event in the end."""

    POSITIVE = 1
    NEGATIVE = 0
    BLANK = UNLABELLED  # its report has no label, as for a blocked event
    SILENT = -2  # it has no label at all
    UNPLAYED = -3  # it repeats an ID, or is a bad row that was skipped


@dataclass
class Arrivals:
    """Labels: the row of each one's event, its `Truth`, and when it came, if ever."""

    rows: Integers
    sides: Codes
    due: Floats

    def __getitem__(self, chosen: Flags | Integers) -> "Arrivals":
        return Arrivals(self.rows[chosen], self.sides[chosen], self.due[chosen])


class FirstPass:
    """Gathers what stands beside the events, chunk by chunk."""

    def __init__(
        self, pipeline: Pipeline, past: PastEvents, options: FileOptions
    ) -> None:
        self._pipeline, self._past, self._file = pipeline, past, past.label_file
        self.n_rows = 0
        self._parts: dict[object, list[NDArray[np.generic]]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = {}
        self.sides = _Sides(pipeline, options)
        name = (self._file and self._file.time) or past.names.get("label_time")
        self._label_times = SideColumn(
            name or "label_time",
            is_time=True,
            time_format=pipeline.settings.time_format,
        )
        self._readers = {"label_time": self._label_times} | {
            key: SideColumn(past.names.get(key, key), is_time=False)
            for key in ("amount", "against")
        }
        self._sample: Table | None = None
        self._clocks: dict[str, Callable[[Table], Floats]] = {}
        self._index: dict[str | None, int] = {}  # of the labels' IDs: the event's row
        self._filed: tuple[list[str | None], Codes, Floats]
        self._filed = [], np.empty(0, np.int8), np.empty(0)
        if self._file is not None:
            table = self._file.table
            lines = np.arange(len(table)) if table.lines is None else table.lines
            without_bad_rows(self._take_labels, Chunk(table, lines), table.report)

    @property
    def has_label_times(self) -> bool:
        return self.has("label_time") or bool(self._file and self._file.time)

    @property
    def has_label_dates(self) -> bool:
        return self._label_times.holds_plain_numbers is False

    def has(self, key: str) -> bool:
        return key in self._parts

    def column(self, key: object) -> NDArray:
        return np.concatenate(self._parts[key])

    def take(self, chunk: Chunk) -> None:
        table = table_of(chunk)
        found: dict[object, NDArray[np.generic]] = {"lines": chunk.lines}
        for key, cells in chunk.columns.items():
            found[key] = self._readers[key].read(table, _without_infinities(cells))
        if chunk.labels is not None:
            found["label"] = self.sides.read(chunk.labels, table, is_by_event=True)
        ids = None if chunk.ids is None else ids_of(chunk.ids, table)

        if self._sample is None and table.names:
            self._sample, pipeline = table[:_ROWS_CHECKED_FOR_LEAKS], self._pipeline
            schema = pipeline.schema if pipeline.is_started else None
            self._clocks = time_readers(table, pipeline.settings.hints, schema)
        found |= {("time", name): read(table) for name, read in self._clocks.items()}
        if ids is not None:
            found["hash"] = self._take_ids(ids)
        for part, values in found.items():
            self._parts[part].append(values)
        self.n_rows += len(chunk)

    def finish(self) -> tuple[Arrivals, Integers | None, Labelling]:
        """Return the labels, the first row with each row's ID, and the labelling."""
        if not self.n_rows:
            raise self._past.report.error("there are no events to replay.")
        firsts, labels = self._find_firsts(), self._find_labels()
        if firsts is not None:
            labels.rows = firsts[labels.rows]
        self._is_case = np.zeros(self.n_rows, np.uint8)
        self._is_case[labels.rows] = labels.sides == Truth.POSITIVE
        self._clock = self._pipeline.schema.clock if self._pipeline.is_started else None
        if self._sample is not None and not self._pipeline.is_started:
            self._preview(self._sample)
        return labels, firsts, self.sides.finish(int(self._is_case.sum()), self.n_rows)

    def _preview(self, sample: Table) -> None:
        """See which clock the model will choose, and if a column tells the label."""
        with warnings.catch_warnings(action="ignore"):  # the replay will give them
            hints = self._pipeline.settings.hints
            schema = infer_schema(sample[:SAMPLE_ROWS], hints)
            X = Encoder(schema).encode(sample, lenient=True)
        self._clock = schema.clock
        warn_of_leaks(
            schema, X, self._is_case[: len(X)].view(np.int8), self._past.report
        )

    def _take_labels(self, chunk: Chunk) -> None:
        file, table = self._file, chunk.table
        assert file is not None
        ids = ids_of(table.column(file.id), table, file.id)
        sides, due = np.ones(len(ids), np.int8), np.full(len(ids), np.nan)
        if file.label is not None:
            sides = self.sides.read(table.column(file.label), table, is_by_event=False)
        if file.time is not None:
            due = self._label_times.read(table)
        self._filed = ids, sides, due
        self._index = dict.fromkeys(filter(None, ids), -1)

    def _take_ids(self, ids: list[str | None]) -> Integers:
        """Match them to the labels. Their hashes will show which ones repeat."""
        hashes, index = np.fromiter(map(hash, ids), np.int64, len(ids)), self._index
        if index:
            for row in [row for row, id in enumerate(ids) if id in index]:
                if index[ids[row]] < 0:
                    index[ids[row]] = self.n_rows + row
        if None in ids:
            blanks = np.flatnonzero([id is None for id in ids])
            hashes[blanks] = self.n_rows + blanks
            self.counts["missing_ids"] += len(blanks) * (self._file is not None)
        return hashes

    def _find_firsts(self) -> Integers | None:
        """The first row with each one's ID; None if no ID repeats."""
        if not self.has("hash"):
            return None
        hashes = self.column("hash")
        _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
        self.counts["repeated_ids"] = n_repeats = len(hashes) - len(firsts)
        if n_repeats > _MOST_REPEATS * len(hashes):
            raise self._past.report.error(
                f"{n_repeats:,} of {len(hashes):,} events repeat an earlier ID. `ids=` "
                "must name the column that tells each event from all the others."
            )
        return firsts[groups] if n_repeats else None

    def _find_labels(self) -> Arrivals:
        """Every label that has an event, whether it came or not."""
        sides = self.column("label") if self.has("label") else None
        if self._file is not None:
            rows, sides_in_file, due = self._join(self._file)
            if sides is None or self._file.label is not None:
                return Arrivals(rows, sides_in_file, due)
            # The events say what they are, and the file says when that became known.
            times = np.full(self.n_rows, np.nan)
            np.fmin.at(times, rows, due)
        elif self.has("label_time"):
            times = self.column("label_time")
        elif sides is not None:
            times = np.full(self.n_rows, np.nan)
        else:
            raise ValueError(
                "There are no labels. Name their column with `label=`, or a second "
                "table of them with `labels=`."
            )
        is_reported = ~np.isnan(times)
        if sides is None:
            sides = np.where(is_reported, Truth.POSITIVE, Truth.BLANK).astype(np.int8)
        rows = np.flatnonzero(is_reported | (sides != Truth.BLANK))
        return Arrivals(rows, sides[rows], times[rows])

    def _join(self, file: LabelFile) -> tuple[Integers, Codes, Floats]:
        table, (ids, sides, due) = file.table, self._filed
        rows = np.array([self._index.get(id, -1) for id in ids], np.int64)
        is_matched = rows >= 0
        strangers = [ids[place] or "" for place in np.flatnonzero(~is_matched)]
        self.counts["unmatched"] = len(strangers)
        self.examples["unmatched"] = [id[:40] for id in strangers[:_N_EXAMPLES]]
        if not is_matched.any():
            raise table.report.error(
                f"none of the {len(ids):,} labels has the ID of an event. Theirs are "
                f"such as {listed(self.examples['unmatched'])}. Check `ids=`, and that "
                "both tables write IDs alike."
            )
        return rows[is_matched], sides[is_matched], due[is_matched]

    def find_times(self, is_wanted: bool) -> tuple[Floats | None, bool]:
        """Return the likeliest column of times, and if it is surely the clock."""
        times = {name: self.column(("time", name)) for name in self._clocks}
        times = {name: t for name, t in times.items() if not np.isnan(t).all()}
        disorder = find_disorder(times, self._is_case)
        if disorder is not None and disorder.column is None:
            raise self._past.report.error(f"the rows {disorder.cause}.")
        name = disorder.column if disorder else self._clock
        if name is None and is_wanted and len(times) == 1:
            (name,) = times
        if name not in times:
            return None, False
        is_known = ~np.isnan(times[name])  # a row with none goes with the one before
        rows = np.where(is_known, np.arange(self.n_rows), is_known.argmax())
        is_sure = bool(is_wanted or disorder or self._pipeline.settings.time)
        return times[name][np.maximum.accumulate(rows)], is_sure


class _Sides:
    """Reads labels as 1, 0 and blank, once some have shown which is the positive."""

    def __init__(self, pipeline: Pipeline, options: FileOptions) -> None:
        self._settings, self._options = pipeline.settings, options
        self._known = pipeline.labelling if pipeline.is_started else None
        self._labelling: Labelling | None = None
        self._examples: dict[int, object] = {}

    def read(self, cells: Series, table: Table, *, is_by_event: bool) -> Codes:
        if self._labelling is None:
            texts = {label_key(text): text for text in count_texts(cells)}
            present = [text for key, text in texts.items() if key not in MISSING]
            if not present and not self._options.blank_is_negative:
                return np.full(len(cells), UNLABELLED, np.int8)
            self._start(cells, present, table, is_by_event)
        sides = self._encoder.encode(cells, table.lines)
        for side in {0, 1} - self._examples.keys():
            if len(rows := np.flatnonzero(sides == side)):
                self._examples[side] = plain_values(cells[rows[:1]])[0]
        return sides

    def spell(self, labelling: Labelling) -> list[object]:
        """A label of each class: in the model's own type, if the class has just one."""
        named = labelling.classes.negatives, labelling.classes.positives
        labels: list[object] = [labelling.negative, labelling.positive]
        for side, texts in enumerate(named):
            if not identities(spellings(labels[side])) <= identities(texts):
                known = [self._examples.get(side), *texts, labels[side]]
                labels[side] = next(label for label in known if label is not None)
        return labels

    def _start(
        self, cells: Series, present: list[str], table: Table, is_by_event: bool
    ) -> None:
        settings, options = self._settings, self._options
        missing = options.hints.missing_keys
        try:
            labelling = deepcopy(self._known) or Labelling(
                infer_classes(
                    cells,
                    positive=settings.positive,
                    negative=settings.negative,
                    one_vs_rest=options.one_vs_rest,
                    blank_is_negative=options.blank_is_negative,
                    missing=missing,
                    report=table.report,
                )
            )
        except InputError:
            if len(present) == 1 and not is_by_event:  # such as "fraud", in each report
                labelling = Labelling(infer_classes(cells, positive=present))
            elif is_by_event and table.origin is None:  # as `fit` would take them
                labelling = Labelling.infer(
                    np.array(plain_values(cells), object), None, None
                )
            else:
                raise
        self._labelling = labelling
        self._encoder = LabelEncoder(labelling.classes, missing, table.report)

    def finish(self, n_positive: int, n_events: int) -> Labelling:
        if self._labelling is None:  # no label is spelled out
            positive, negative = self._settings.positive, self._settings.negative
            return self._known or Labelling(
                infer_classes([1], positive=positive, negative=negative)
            )
        warn_if_mostly_positive(self._labelling.classes, n_positive, n_events)
        self._labelling.arrange()
        return self._labelling


def table_of(chunk: Chunk) -> Table:
    """Its rows or, for a sparse matrix, a table that only knows their lines."""
    if isinstance(chunk.rows, Table):
        return chunk.rows
    return ColumnTable({}, len(chunk), None, chunk.lines)


def _without_infinities(cells: Series) -> Series:
    if isinstance(cells, np.ndarray) and cells.dtype == np.float64:
        return np.where(np.isinf(cells), np.nan, cells)
    return cells
