"""Which rows of a file are to be learned, and in which order.

`History` gives the labelled rows by time, and `Bookmark` leaves out those that a model
has already learned.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State
from koil._detector.pipeline import Pipeline
from koil._detector.warm_up import SAMPLE_ROWS
from koil._events.order import (
    Disorder,
    Outline,
    Sides,
    Times,
    find_disorder,
    names_time,
    spread,
)
from koil._labels import LabelEncoder, Labelling, infer_classes, spellings
from koil._records import (
    InputError,
    Origin,
    Record,
    RecordTable,
    Table,
    listed,
    time_readers,
)
from koil._runs.files import FileOptions
from koil.io import Chunk, Sources, list_parts, peek

# The rows of a file that are judged before any is learned, if they are narrow.
_HEAD_ROWS, _HEAD_CELLS = 20_000, 1_000_000
# To be sorted, rows are held in memory, at about 25 bytes a cell and twice over.
_MOST_CELLS = 40_000_000
_SORTED_CHUNK_ROWS = 8192
_SKETCH_CELLS = 200_000
_AS_THEY_ARE = "If this is the order in which they happened, pass `keep_order=True`."

_BYTES_AT_EACH_END = 1 << 16
_FIRST_ROWS = 200
_LAST_ROWS = 16
_CHARACTERS_OF_A_CELL = 200
_FEWEST_ROWS = 10  # Fewer may well come twice by chance.
_MOST_RUNS = 2000

TimeReaders = Mapping[str, Callable[[Table], Times]]


class History:
    """A context manager, and an iterable of chunks whose `labels` are 1 and 0.

    Rows whose time runs backwards or in groups are sorted, unless `keep_order`. Where
    that cannot be done it raises `InputError`; a pipe's fault may show only at its end.

    Attributes
    ----------
    labelling : Labelling
        From the first chunk on.
    sorted_by : str or None
    n_unlabelled : int
        The rows left out so far for want of a label.
    """

    labelling: Labelling

    def __init__(
        self,
        pipeline: Pipeline,
        source: Sources,
        options: FileOptions,
        *,
        shuffle_seed: int | None = None,
        keep_order: bool = False,
        should_stop: Callable[[], bool] = bool,
    ) -> None:
        self._pipeline, self._source, self._options = pipeline, source, options
        self._shuffle_seed, self._keep_order = shuffle_seed, keep_order
        self._should_stop = should_stop
        self.sorted_by: str | None = None
        self.n_unlabelled = 0
        self._share_yielded: float | None = None
        self.reader = options.open(source, pipeline, should_stop=should_stop)
        self._schema = pipeline.schema if pipeline.is_started else None
        self._is_named = names_time(pipeline.settings.hints, self._schema)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reader.close()

    @property
    def progress(self) -> float | None:
        """The share that has been yielded, or None for a pipe."""
        return self._share_yielded or self.reader.progress

    def __iter__(self) -> Iterator[Chunk]:
        chunks = self._labelled()
        if self._shuffle_seed is not None:
            return self._shuffled(chunks, self._shuffle_seed)
        if self._keep_order:
            return chunks
        if self.reader.can_reread:
            return self._by_time(chunks)
        return self._watched(chunks)

    # Labels

    def _labelled(self) -> Iterator[Chunk]:
        reader, pipeline, options = self.reader, self._pipeline, self._options
        if reader.label is None and not reader.is_sparse:
            raise reader.report.error(
                "name the label column with `label=`. The columns are "
                f"{listed(reader.names)}."
            )
        chunks, missing = iter(reader), options.hints.missing_keys
        if pipeline.is_started and pipeline.labelling is not None:
            self.labelling, missing = pipeline.labelling, pipeline.schema.missing
        else:
            sample, chunks = peek(chunks, SAMPLE_ROWS)
            if sample is None:
                return
            classes = infer_classes(
                sample.labels,
                positive=spellings(options.positive) or pipeline.settings.positive,
                negative=spellings(options.negative) or pipeline.settings.negative,
                one_vs_rest=options.one_vs_rest,
                blank_is_negative=options.blank_is_negative,
                missing=missing,
                report=reader.report,
            )
            self.labelling = Labelling(classes)
        self._missing = missing
        encoder = LabelEncoder(
            self.labelling.classes, missing, reader.report, name=reader.label
        )

        def with_sides(chunk: Chunk) -> Chunk:
            y = encoder.encode(chunk.labels, chunk.lines)
            is_kept = encoder.keep(y, chunk.lines)
            chunk = replace(chunk, labels=y.astype(np.int64))
            self.n_unlabelled += len(y) - int(is_kept.sum())
            return chunk if is_kept.all() else chunk[is_kept]

        for chunk in chunks:
            yield from filter(len, reader.apply(with_sides, chunk))

    # Order

    def _shuffled(self, chunks: Iterator[Chunk], seed: int) -> Iterator[Chunk]:
        if parts := list(chunks):
            whole = Chunk.concat(parts)
            del parts
            order = np.random.default_rng(seed).permutation(len(whole))
            yield from self._in_order(whole, order)

    def _in_order(self, whole: Chunk, order: NDArray[np.intp]) -> Iterator[Chunk]:
        for start in range(0, len(order), _SORTED_CHUNK_ROWS):
            self._share_yielded = min((start + _SORTED_CHUNK_ROWS) / len(order), 1)
            yield whole[order[start : start + _SORTED_CHUNK_ROWS]]

    def _by_time(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Judge the first rows and, if they show no fault, an outline of them all."""
        held, is_whole = hold(chunks, _HEAD_CELLS, _HEAD_ROWS)
        if not held:
            return
        head = Chunk.concat(held)
        readers = self._time_readers(head)
        disorder = self._judge(head, readers)
        if not is_whole and (disorder is None or disorder.column is None):
            disorder = self._judge_outline(head, readers)
        del head
        if disorder is not None and disorder.column is not None:
            more, is_whole = hold(chunks, _MOST_CELLS)
            held += more
            if is_whole:
                whole = Chunk.concat(held)
                del held, more
                yield from self._sorted(whole)
                return
            disorder = self._judge_outline(held[0], readers) or disorder
        self._refuse(disorder, "there are too many to sort in memory")
        while held:
            yield held.pop(0)
        yield from chunks

    def _sorted(self, whole: Chunk) -> Iterator[Chunk]:
        order, readers = np.arange(len(whole)), self._time_readers(whole)
        disorder = self._judge(whole, readers)
        if disorder is not None and disorder.column is not None:
            self.sorted_by = disorder.column
            order = disorder.order(_times(whole, readers)[disorder.column])
        return self._in_order(whole, order)

    def _judge(self, chunk: Chunk, readers: TimeReaders) -> Disorder | None:
        table = chunk.rows if isinstance(chunk.rows, Table) else None
        times = _times(chunk, readers)
        return find_disorder(times, sides_of(chunk), table, is_named=self._is_named)

    def _judge_outline(self, head: Chunk, readers: TimeReaders) -> Disorder | None:
        """Read the times and labels once more, as far as they can still matter."""
        if not readers and np.count_nonzero(np.diff(sides_of(head))) > 1:
            return None  # There is no time, and the classes are mixed.
        # Where time falls so often it may be shuffled, and any column may show groups.
        falls = (np.diff(times) < 0 for times in _times(head, readers).values())
        is_jumbled = any(10 * f.sum() > len(f) for f in falls)
        outline = _Sketch(readers, keeps_rows=is_jumbled)
        only = {} if self.reader.is_sparse or is_jumbled else {"only": [*readers]}
        classes = self.labelling.classes
        # A bad row is left for the real pass to report, once it gets there.
        with (
            suppress(InputError),
            self._options.reader(
                self._source, self._pipeline, quiet=True, **only
            ) as reader,
        ):
            encoder = LabelEncoder(classes, self._missing, reader.report, frozen=True)
            for chunk in reader:
                y = encoder.encode(chunk.labels, chunk.lines)
                chunk = replace(chunk, labels=y)
                outline.add(chunk if (y >= 0).all() else chunk[y >= 0])
                if self._should_stop() or outline.is_settled:
                    break
        return outline.disorder(is_named=self._is_named)

    def _watched(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Pass a pipe's rows on as they come, and judge them whenever they double."""
        why = "those of a pipe cannot be sorted"
        outline, next_look = _Sketch({}), SAMPLE_ROWS
        if not self._pipeline.is_started:
            held, _ = hold(chunks, _HEAD_CELLS, SAMPLE_ROWS)
            chunks = chain([Chunk.concat(held)] if held else [], chunks)
        for chunk in chunks:
            if not outline.n_rows:
                outline = _Sketch(self._time_readers(chunk), keeps_rows=True)
            outline.add(chunk)
            if outline.n_rows >= next_look:
                next_look = 2 * outline.n_rows
                disorder = outline.disorder(is_named=self._is_named)
                # Classes may yet mix, and a few rows may be one burst from each source.
                is_sure = outline.n_rows >= _HEAD_ROWS
                if disorder and disorder.column and (is_sure or disorder.is_backwards):
                    self._refuse(disorder, why)
            yield chunk
        if not self._should_stop():
            self._refuse(outline.disorder(is_named=self._is_named), why)

    def _time_readers(self, head: Chunk) -> TimeReaders:
        if not isinstance(head.rows, Table):
            return {}
        hints = self._pipeline.settings.hints
        return time_readers(spread(head.rows), hints, self._schema)

    def _refuse(self, disorder: Disorder | None, why: str) -> None:
        if disorder is None or disorder.is_local:
            return
        advice = f"but {why}. Sort them by {disorder.column!r} first"
        if disorder.column is None:
            advice = (
                "so the model would remember only the last class. Name their time with "
                "`time=`, or pass `shuffle=True`"
            )
        raise self.reader.report.error(
            f"the rows {disorder.cause}, {advice}. {_AS_THEY_ARE}"
        )


class _Sketch:
    """An `Outline` of chunks and, if it `keeps_rows`, a few rows that show groups.

    An unstable sort by some column leaves no trace in the times, which look shuffled.
    The first rows show small groups, and rows from all over show large ones.
    """

    def __init__(self, readers: TimeReaders, *, keeps_rows: bool = False) -> None:
        self._readers, self._keeps_rows = readers, keeps_rows and bool(readers)
        self._outline, self._step = Outline(), 1
        self._first: list[Record] = []
        self._spread: list[Record] = []
        self._origin: Origin | None = None

    @property
    def n_rows(self) -> int:
        return self._outline.n_rows

    @property
    def is_settled(self) -> bool:
        return not self._readers and self._outline.are_classes_mixed

    def add(self, chunk: Chunk) -> None:
        if self._keeps_rows:
            table, self._origin = chunk.table, chunk.table.origin
            room = min(SAMPLE_ROWS, _SKETCH_CELLS // (len(table.names) + 1))
            while self.n_rows + len(table) > self._step * room:
                self._step, self._spread = 2 * self._step, self._spread[::2]
            self._spread += _shortened(table[-self.n_rows % self._step :: self._step])
            self._first += _shortened(table[: max(room - self.n_rows, 0)])
        self._outline.add(_times(chunk, self._readers), sides_of(chunk))

    def disorder(self, *, is_named: bool) -> Disorder | None:
        found = self._outline.disorder(is_named=is_named)
        if found or not self._first:
            return found
        later = self._spread[-(-len(self._first) // self._step) :]
        rows = RecordTable([*self._first, *later], self._origin)
        times = {name: read(rows) for name, read in self._readers.items()}
        sides = np.zeros(len(rows), np.uint8)
        found = find_disorder(times, sides, rows, is_named=is_named)
        # The outline is the better judge of all that shows in the times alone.
        return (
            found if found != find_disorder(times, sides, is_named=is_named) else None
        )


def _shortened(table: Table) -> list[Record]:
    return [
        {n: v[:_CHARACTERS_OF_A_CELL] if type(v) is str else v for n, v in r.items()}
        for r in table.to_records()
    ]


def sides_of(chunk: Chunk) -> Sides:
    return np.asarray(chunk.labels).astype(np.uint8)


def hold(
    chunks: Iterator[Chunk], most_cells: int, most_rows: float = np.inf
) -> tuple[list[Chunk], bool]:
    """Take chunks until they reach either limit, and say if there were no more."""
    held, n_rows, n_cells = [], 0, 0
    for chunk in chunks:
        held.append(chunk)
        n_rows += len(chunk)
        n_cells += int(chunk.row_sizes().sum()) // 25
        if isinstance(chunk.rows, Table):
            n_cells += len(chunk) * (len(chunk.rows.names) + 1)
        if n_rows >= most_rows or n_cells >= most_cells:
            return held, False
    return held, True


def _times(chunk: Chunk, readers: TimeReaders) -> dict[str, Times]:
    return {name: read(chunk.table) for name, read in readers.items()}


def fingerprint(source: Sources, shuffle_seed: int | None = None) -> str | None:
    """Identify files by their sizes and both their ends; a pipe has no identity."""
    files: list[Path] = []
    for part in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(part, str | os.PathLike) or part == "-":
            return None
        if os.path.isdir(part):
            files += sorted(path for path in Path(part).rglob("*") if path.is_file())
        elif os.path.isfile(part):
            files.append(Path(part))
        else:
            return None
    size, digest = 0, hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(file.read(_BYTES_AT_EACH_END))
            size += (end := file.seek(0, os.SEEK_END))
            file.seek(max(end - _BYTES_AT_EACH_END, 0))
            digest.update(file.read(_BYTES_AT_EACH_END))
    order = "" if shuffle_seed is None else f":shuffled by seed {shuffle_seed}"
    return f"{size}:{digest.hexdigest()}{order}"


class Bookmark:
    """The place of one run in its input, so that no row is learned twice.

    A file is known by its size and its ends. A stream of rows is known by its first
    rows and by those at which a run ended, so it is known again when it is piped, has
    grown or has been mended further on.

    It keeps two of a pipeline's bookmarks. "unfinished" has the fingerprint of the
    "file" in which a run stopped, and the "rows" taken from it. "runs" has for each run
    the "files" that it finished, its "rows", and digests of the first and last of them.

    Attributes
    ----------
    source : Sources or None
        What is left to read, or None if every file has been learned.
    n_files, n_rows : int
        The whole files, and then the rows, that were passed over.
    was_sorted : bool or None
        If a run stopped in this very input, whether it had sorted the rows.
    """

    def __init__(
        self,
        bookmarks: State,
        source: Sources,
        shuffle_seed: int | None,
        skip: int | None,
    ) -> None:
        self._bookmarks, self._skip = bookmarks, skip
        self._runs: list[State] = list(bookmarks.get("runs", ()))
        self._fingerprint = fingerprint(source, shuffle_seed)
        self.was_sorted: bool | None = None
        stop = bookmarks.get("unfinished")
        if stop and self._fingerprint and stop["file"] == self._fingerprint:
            self.was_sorted = stop.get("is_sorted", False)
            self._skip = stop["rows"] if skip is None else skip

        parts = list_parts(source) if self._fingerprint else []
        self._files = {str(part): _short(fingerprint(part)) for part in parts}
        self.source: Sources | None = source
        self.n_files = self.n_rows = self._position = 0
        if skip is None and (learned := self._learned_files()):
            self._files = {p: f for p, f in self._files.items() if f not in learned}
            self.source = list(self._files) or None
            self.n_files = len(parts) - len(self._files)
        self._first: list[str] = []  # a digest for each row
        self._last: list[str] = []

    def _learned_files(self) -> set[str]:
        here = set(self._files.values())
        names = {_short(os.path.basename(path)) for path in self._files}
        learned = set()
        for run in self._runs:
            # If a run's last file has grown, only its rows can tell how much is new.
            if run["files"] and (run["files"][-1] in here or run["name"] not in names):
                learned |= here.intersection(run["files"])
        return learned

    def new_rows(self, chunks: Iterator[Chunk], name: str) -> Iterator[Chunk]:
        """Pass over the rows that were learned; the caller will `advance` by others."""
        if self._skip is not None:
            chunks = self._pass(chunks, self._skip)
        while self._skip is None:
            run, chunks = self._find_run(chunks)
            if run is None:
                break
            end = self._position + run["rows"]
            chunks = self._pass(chunks, run["rows"])
            last = _short(self._last[-run["rows"] :])
            if self._position == end and last != run["last"]:
                raise InputError(
                    f"{name} begins with rows that the model has learned, but then "
                    "differs. Say how many rows to pass over with `skip=`."
                )
        self.n_rows = self._position
        return chunks

    def _find_run(
        self, chunks: Iterator[Chunk]
    ) -> tuple[State | None, Iterator[Chunk]]:
        """Find the longest run that began with the next rows."""
        held = list(islice(chunks, 1 if self._runs else 0))
        if not held:
            return None, chunks
        # One row is compared first, so that a slow pipe of new rows need not wait.
        opening = _digests(held[0][:1])[0][:4]
        runs = [run for run in self._runs if run["opening"] == opening]
        if runs and len(held[0]) < _FIRST_ROWS:
            held += hold(chunks, _HEAD_CELLS, _FIRST_ROWS - len(held[0]))[0]
        first = (
            [d for chunk in held for d in _digests(chunk[:_FIRST_ROWS])] if runs else []
        )
        runs = [
            run
            for run in runs
            if run["rows"] >= _FEWEST_ROWS
            and run["first"] == _short(first[: min(run["rows"], _FIRST_ROWS)])
        ]
        return max(runs, key=lambda run: run["rows"], default=None), chain(held, chunks)

    def _pass(self, chunks: Iterator[Chunk], n_rows: int) -> Iterator[Chunk]:
        while n_rows and (chunk := next(chunks, None)) is not None:
            self.advance(chunk[:n_rows])
            if n_rows < len(chunk):
                return chain([chunk[n_rows:]], chunks)
            n_rows -= len(chunk)
        return chunks

    def advance(self, chunk: Chunk) -> None:
        if self._position < _FIRST_ROWS:
            self._first += _digests(chunk[: _FIRST_ROWS - self._position])
        self._last = [*self._last, *_digests(chunk[-_LAST_ROWS:])][-_LAST_ROWS:]
        self._position += len(chunk)

    def write(self, *, is_sorted: bool, is_finished: bool) -> None:
        """Bring the pipeline's bookmarks up to date."""
        if not self._position:
            return
        if self._position == self.n_rows and not is_finished:
            return
        run = {
            "files": list(self._files.values()) if is_finished else [],
            "name": _short(os.path.basename(next(reversed(self._files), ""))),
            "rows": self._position,
            "opening": self._first[0][:4],
            "first": _short(self._first),
            "last": _short(self._last),
        }
        others = [other for other in self._runs if other != run]
        self._bookmarks["runs"] = [*others, run][-_MOST_RUNS:]
        stop = {
            "file": self._fingerprint,
            "rows": self._position,
            "is_sorted": is_sorted,
        }
        self._bookmarks["unfinished"] = None if is_finished else stop


def _short(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _digests(chunk: Chunk) -> list[str]:
    """Identify each row by its cells and class, whatever the order of the columns."""
    rows = chunk.rows
    cells: Sequence[object]
    if isinstance(rows, Table):
        cells = [
            sorted(item for item in record.items() if item[1] is not None)
            for record in _shortened(rows)
        ]
    else:
        cells = [
            (rows.indices[start:stop].tolist(), rows.data[start:stop].tolist())
            for start, stop in pairwise(rows.indptr)
        ]
    return list(map(_short, zip(cells, sides_of(chunk).tolist(), strict=True)))
