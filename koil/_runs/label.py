"""A file of reports, corrections and blocks, for the events that a pipeline keeps."""

import warnings
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from koil._detector.pipeline import Pipeline
from koil._detector.verdicts import EventWarning, Outcome
from koil._labels import UNLABELLED, LabelEncoder, Labelling, ids_of, infer_classes
from koil._records import (
    Names,
    QuietReporter,
    SideColumn,
    Table,
    listed,
    plain_values,
    shown,
)
from koil._runs.files import FileOptions
from koil.io import Chunk, RawReader, Sources

_ROWS_LOOKED_AT = 2000


class _Row(NamedTuple):
    id: str
    label: object  # None if it is blank
    time: float


def label_file(
    pipeline: Pipeline,
    source: Sources,
    options: FileOptions,
    *,
    time_column: str | None = None,
    block: bool = False,
) -> dict[str, int]:
    """Give the pipeline a file's labels in order of time, and count their outcomes.

    With no label column each row is a positive. A blank label is skipped. With `block`,
    either says that the event was blocked. A fault in the file changes nothing.
    """
    named = [
        c for c in (options.id_column, options.label, time_column) if c is not None
    ]
    with RawReader(source, options.dialect, named=named, is_table=True) as reader:
        chunks = list(reader)
    columns = _Columns(pipeline, reader, options, time_column)
    rows: list[_Row] = []
    if chunks:
        whole = Chunk.concat(chunks)
        if columns.label is None and not block:
            columns.refuse_unnamed_labels(whole[:_ROWS_LOOKED_AT].table)
        for part in reader.apply(lambda chunk: columns.read(chunk.table, block), whole):
            rows += part
    given = [row for row in rows if block or row.label is not None]
    given.sort(key=lambda row: row.time if row.time == row.time else np.inf)

    outcomes = []
    if given:
        ids, labels, times = map(list, zip(*given, strict=True))
        with warnings.catch_warnings(action="ignore", category=EventWarning):
            outcomes = pipeline.label(ids, labels, times if columns.is_timed else None)
    counts = Counter(outcomes)
    return {
        "rows": len(rows),
        **{outcome.replace(" ", "_"): counts[outcome] for outcome in Outcome},
        "blank": len(rows) - len(given),
        "skipped": reader.n_skipped,
    }


class _Columns:
    """Finds the IDs, labels and times: by the options, or as the service names them."""

    def __init__(
        self,
        pipeline: Pipeline,
        reader: RawReader,
        options: FileOptions,
        time_column: str | None,
    ) -> None:
        self._reader, self._has_clock = reader, pipeline.schema.clock is not None
        id_column = self._find(options.id_column, "id_column", ["id"])
        if id_column is None and len(reader.names) > 1:
            raise reader.report.error(
                "name the column of the events' IDs with `id_column=`. The columns are "
                f"{listed(reader.names)}."
            )
        self._id = id_column or reader.names[0]
        if reader.origin.has_header and pipeline.ledger.find(self._id) >= 0:
            raise reader.report.error(
                f"{shown(self._id)} is an event's ID. If no line names the columns, "
                "pass `header=False`."
            )
        self.label = self._find(
            options.label, "label", [pipeline.schema.label, "label"]
        )
        self._time = None
        if name := self._find(time_column, "label_time", ["at"]):
            time_format = options.hints.time_format
            self._time = SideColumn(name, is_time=True, time_format=time_format)
        self._labelling = pipeline.labelling or Labelling(infer_classes(["1"]))
        # Here a blank never means negative, as it must not undo an earlier report.
        self._encoder = LabelEncoder(
            replace(deepcopy(self._labelling.classes), blank_is_negative=False),
            pipeline.schema.missing,
            reader.report,
            name=self.label,
        )

    def _find(
        self, given: str | int | None, option: str, usual: Sequence[str | None]
    ) -> str | None:
        if given is not None:
            return self._reader.resolve(given, option)
        header = Names(self._reader.names)
        places = (header.find(name) for name in usual if name is not None)
        return next((header.names[p] for p in places if p is not None), None)

    @property
    def is_timed(self) -> bool:
        """Whether the model can use the times: with no clock, it takes only rows."""
        return self._time is not None and (
            self._has_clock or bool(self._time.holds_plain_numbers)
        )

    def refuse_unnamed_labels(self, table: Table) -> None:
        """To take every row as positive is wrong if some column says otherwise."""
        classes = self._labelling.classes
        if not (classes.positives and classes.negatives):
            return
        known = replace(classes, one_vs_rest=False, blank_is_negative=False)
        encoder = LabelEncoder(known, (), QuietReporter(table.report), frozen=True)
        for name in set(table.names) - {self._id}:
            cells = plain_values(table.column(name))
            cells = [cell for cell in cells if isinstance(cell, str | int | float)]
            y = encoder.encode(cells)
            if (y == 0).any() and (y != UNLABELLED).all():
                raise table.report.error(
                    f"column {shown(name)} seems to hold labels, and not all positive. "
                    "Name it with `label=`, or take it out of the file."
                )

    def read(self, table: Table, block: bool) -> list[_Row]:
        ids = ids_of(table.column(self._id), table, self._id)
        if None in ids:
            line = table.line(ids.index(None))
            raise table.report.error("this row has no ID.", line, field=self._id)
        times = (
            np.full(len(table), np.nan)
            if self._time is None
            else self._time.read(table)
        )
        cells = zip(
            map(str, ids), self._labels(table, block), times.tolist(), strict=True
        )
        return [_Row(*row) for row in cells]

    def _labels(self, table: Table, block: bool) -> list[object]:
        """Each in the form that the model has for it, as a cell has no type."""
        labelling, classes = self._labelling, self._labelling.classes
        is_pair = len(classes.positives) == len(classes.negatives) == 1
        is_pair &= not classes.one_vs_rest
        if self.label is None:
            positive = labelling.positive if is_pair else [*classes.positives, True][0]
            return [None if block else positive] * len(table)
        column = table.column(self.label)
        sides = self._encoder.encode(column, table.lines).tolist()
        pair = labelling.negative, labelling.positive
        cells = plain_values(column)
        return [
            None if y == UNLABELLED else pair[y] if is_pair else cell
            for y, cell in zip(sides, cells, strict=True)
        ]
