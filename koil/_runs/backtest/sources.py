"""Where a backtest's events and labels come from: files, frames or arrays."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

import numpy as np

from koil._detector.naming import Data, n_rows_in
from koil._detector.pipeline import Pipeline
from koil._detector.warm_up import SAMPLE_ROWS
from koil._labels import spellings
from koil._matrices import is_sparse
from koil._records import (
    TRUTH,
    InputError,
    Names,
    Reporter,
    Schema,
    Series,
    Table,
    as_series,
    as_table,
    count_texts,
    label_key,
    loose,
    plain_values,
    read_times,
    several,
    shown,
)
from koil._runs.files import FileOptions
from koil.io import Chunk, RawReader, Sources

_NAMED_AS_A_LABEL = re.compile(r"(is|final)? ?(class|fraud|outcome|target|verdict|y)")
_LABEL_NAMES = ("label", "fraud", "is fraud", "isfraud", "chargeback")
_ROWS_PROBED = 64
_MOST_SPELLINGS = 20


class Given(NamedTuple):
    """What stands beside the events: each a column's name or, in memory, its values."""

    label: Data = None
    id_column: Data = None
    label_time: Data = None
    against: Data = None
    amount: Data = None  # the only one that is still a feature


@dataclass(frozen=True)
class LabelFile:
    """A table of labels by ID, and the names of its columns."""

    table: Table
    id: str
    label: str | None
    time: str | None


@dataclass
class PastEvents:
    """Events that can be read again and again, and any labels that come apart.

    Attributes
    ----------
    read : callable
        Yields the chunks. It is told whether to keep quiet, as one pass gives warnings.
    names : dict
        By the field of `Given`, the column's name; and under "events", the file's.
    withheld : list of str
        The columns that the model is not shown.
    """

    read: Callable[[bool], Iterable[Chunk]]
    names: dict[str, str]
    withheld: list[str]
    report: Reporter
    label_file: LabelFile | None = None
    source: Sources | None = None  # if the events are in files
    sparse_schema: Schema | None = None  # of a LIBSVM file


def open_history(
    pipeline: Pipeline,
    events: Sources | Data,
    given: Given,
    options: FileOptions,
    labels: Sources | Data = None,
    label_id: str | None = None,
) -> PastEvents:
    """Find every column that is named, in the events or else in their `labels`."""
    if options.weight is not None:
        raise ValueError("A backtest takes no `weight=`, as the service takes none.")
    if given.label is None:
        given = given._replace(label=options.label)
    if given.id_column is None:
        given = given._replace(id_column=options.id_column)
    label_file, leaks = None, []
    if labels is not None:
        positive = options.positive or pipeline.settings.positive
        label_file = _open_labels(labels, given, label_id, options, positive)
        # The events may have such columns too, and they would give the label away.
        leaks = [name for name in (label_file.label, label_file.time) if name]
        label = None if label_file.label else given.label
        if label is None:
            hints = (pipeline.settings.hints, options.hints)
            kept = [
                n for h in hints for n in several(h.categories) + several(h.numbers)
            ]
            leaks += set(_LABEL_NAMES) - set(map(loose, kept))
        given = given._replace(label=label, label_time=None)
    if is_file(events):
        past = _in_files(pipeline, events, given, options, leaks)
    else:
        past = _in_memory(pipeline, events, given, leaks)
    past.label_file = label_file
    return past


def is_file(source: object) -> TypeGuard[Sources]:
    first = source[0] if isinstance(source, list | tuple) and source else source
    return isinstance(first, str | os.PathLike) or hasattr(type(first), "readinto")


def without_bad_rows(
    step: Callable[[Chunk], None], chunk: Chunk, report: Reporter
) -> None:
    """Call `step`, which changes nothing if it raises, on all that a file may keep."""
    while len(chunk):
        try:
            return step(chunk)
        except InputError as error:
            if error.line is None or error.line not in chunk.lines:
                raise
            report.bad_row(error)
            chunk = chunk[chunk.lines != error.line]
    return None


def _in_files(
    pipeline: Pipeline,
    source: Sources,
    given: Given,
    options: FileOptions,
    leaks: list[str],
) -> PastEvents:
    named = {k: v for k, v in given._asdict().items() if v is not None}
    if not all(isinstance(column, str | int) for column in named.values()):
        raise TypeError("The events are in a file, so give columns by their names.")
    options = replace(options, label=given.label, id_column=given.id_column)
    aside = {key: named[key] for key in ("label_time", "against") if key in named}
    also = {"amount": given.amount}
    if given.against == given.amount:  # the largest amounts first, as a baseline
        also["against"] = aside.pop("against", None)

    first = options.open(source, pipeline, aside=aside, also=also)
    with first:
        names = {key: first.resolve(column, key) for key, column in named.items()}
        leaks = [name for name in first.names if loose(name) in map(loose, leaks)]
        kept = None if first.can_reread else list(first)

    def read(quiet: bool) -> Iterator[Chunk]:
        with options.reader(
            source, pipeline, aside=aside, also=also, quiet=quiet
        ) as reader:
            yield from reader

    def without_leaks(quiet: bool) -> Iterator[Chunk]:
        for chunk in _with_a_whole_head(read(quiet) if kept is None else iter(kept)):
            yield replace(chunk, rows=chunk.rows.without(leaks)) if leaks else chunk

    withheld = [names[key] for key in ("label", *aside) if key in names]
    names["events"] = os.path.basename(first.name.rstrip(os.sep))
    return PastEvents(
        without_leaks,
        names,
        [*withheld, *leaks],
        first.report,
        source=source,
        sparse_schema=first.sparse_schema,
    )


def _with_a_whole_head(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The kinds of the columns are best told from all the first rows together."""
    head: list[Chunk] = []
    for chunk in chunks:
        head.append(chunk)
        if sum(map(len, head)) >= SAMPLE_ROWS:
            break
    if head:
        yield Chunk.concat(head)
    del head
    yield from chunks


def _in_memory(
    pipeline: Pipeline, X: Data, given: Given, leaks: list[str]
) -> PastEvents:
    if np.asarray(given.label_time).dtype.kind == "m":
        raise ValueError(
            "`label_time=` is when each label arrived, and not how long it took. Add "
            "the events' own times to these durations."
        )
    table = None if is_sparse(X) else as_table(X)
    n_rows = n_rows_in(X if table is None else table)
    header, report = Names([] if table is None else table.names), Reporter()
    columns: dict[str, Series] = {}
    names: dict[str, str] = {}
    for key, value in given._asdict().items():
        option = {"label": "y", "id_column": "ids"}.get(key, key)
        if isinstance(value, str):
            names[key] = header.names[header.choose(value, option, report)]
            assert table is not None
            columns[key] = table.column(names[key])
        elif value is not None:
            columns[key] = series = as_series(value)
            if len(series) != n_rows:
                raise ValueError(
                    f"`{option}=` has {len(series):,} values for {n_rows:,} rows."
                )
            if (
                table
                and key != "id_column"
                and (name := _source_of(table, key, value, series))
            ):
                names[key] = name

    withheld = [names[k] for k in ("label", "label_time", "against") if k in names]
    withheld = [name for name in withheld if name != names.get("amount")]
    withheld += [name for name in header.names if loose(name) in map(loose, leaks)]
    # One that the detector ignores by name must be there to be ignored.
    ignored = set(map(loose, several(pipeline.settings.ignore)))
    apart = {
        n for n in [*withheld, names.get("id_column")] if n and loose(n) not in ignored
    }
    if table is not None and apart:
        rows = pipeline.table(table.without(apart))
    else:
        is_read = isinstance(X, Iterator) or hasattr(X, "columns")
        rows = pipeline.table(table if is_read else X)
    labels, ids = columns.pop("label", None), columns.pop("id_column", None)
    chunk = Chunk(rows, np.arange(n_rows), labels, ids, None, columns)
    return PastEvents(lambda quiet: [chunk] if n_rows else [], names, withheld, report)


def _source_of(table: Table, key: str, given: Data, values: Series) -> str | None:
    """The column that these values were taken from, if it is still in the table."""
    name = getattr(given, "name", None)
    if name in table.names and _is_restated(key, table.column(name), values):
        return name
    head, first = table[:_ROWS_PROBED], plain_values(values[:_ROWS_PROBED])
    for name in table.names:
        if plain_values(head.column(name)) == first:
            cells = plain_values(table.column(name))
            if cells == plain_values(values) and len(set(cells)) > 1:
                return name
    return None


def _is_restated(key: str, column: Series, values: Series) -> bool:
    """A frame's column passes its name on to all that is computed from it.

    So `time + delay` is still called "time", and yet the clock must stay.
    """
    if key == "label":
        return len(count_texts(column)) <= _MOST_SPELLINGS
    if key != "label_time":
        return key == "against"
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        ours, theirs = read_times(values), read_times(column)
        is_blank = np.isnan(theirs)  # as no clock is, where no label came
        has_same_gaps = is_blank.any() and np.array_equal(is_blank, np.isnan(ours))
        return bool(has_same_gaps or np.array_equal(ours, theirs))
    return False


def _open_labels(
    source: Sources | Data,
    given: Given,
    id_column: str | None,
    options: FileOptions,
    positive: object,
) -> LabelFile:
    if given.id_column is None:
        raise ValueError("`labels=` are joined by ID. Name that column with `ids=`.")
    if id_column is None and isinstance(given.id_column, str | int):
        id_column = str(given.id_column)
    if id_column is None or not isinstance(given.label_time, str | None):
        raise TypeError("With `labels=`, give `ids=` and `label_time=` by name.")

    if is_file(source):
        # How the events are laid out says nothing of this file; how they spell may.
        dialect = replace(options.dialect, format=None, separator=None, header=None)
        named = [given.label_time or id_column]
        with RawReader(source, dialect, named=named) as reader:
            if reader.is_sparse:
                raise reader.report.error("labels need a table with a column of IDs.")
            chunks = list(reader)
        if not chunks:
            raise reader.report.error("there are no labels.")
        table = Table.concat([chunk.rows for chunk in chunks])
    else:
        table = as_table(source)

    header, report = Names(table.names), table.report
    if header.locate(id_column) is None and len(header.names) > 1:
        raise header.unknown(id_column, "label_id", report)
    found = LabelFile(
        table,
        header.names[header.locate(id_column) or 0],
        _find(header, "label" if given.label is None else given.label),
        given.label_time
        and header.names[header.choose(given.label_time, "label_time", report)],
    )
    if found.label is None and given.label is None:
        _refuse_unnamed_labels(found, spellings(positive))
    return found


def _find(header: Names, column: Data) -> str | None:
    place = header.locate(str(column)) if isinstance(column, str | int) else None
    return None if place is None else header.names[place]


def _refuse_unnamed_labels(file: LabelFile, positives: list[str]) -> None:
    """To take every row as positive would be wrong if some column says otherwise."""
    for name in file.table.names:
        if name in (file.id, file.time):
            continue
        values = set(map(label_key, count_texts(file.table.column(name)))) - {""}
        if len(values) > 1 and (
            set(map(TRUTH.get, values)) == {True, False}
            or values.intersection(map(label_key, positives))
            or _NAMED_AS_A_LABEL.fullmatch(loose(name))
        ):
            raise file.table.report.error(
                f"column {shown(name)} seems to hold labels, and not all positive. "
                "Name it with `label=`, or take it out of the file."
            )
