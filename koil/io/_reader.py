"""Any source as one stream of raw rows, with the label and its like set apart."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from koil._extras import require
from koil._records import (
    ColumnTable,
    InputError,
    Names,
    Origin,
    RecordTable,
    Reporter,
    Schema,
    SideColumn,
    Table,
    Texts,
    check_width,
    listed,
    loose,
    several,
    shown,
)
from koil.io._chunks import Chunk, Dialect, Expected, Parser, without_bad_rows
from koil.io._source import (
    PathOrFile,
    Source,
    Sources,
    as_list,
    folder_keys,
    folders_in,
    is_on_disk,
    list_parts,
    name_of,
    open_source,
)

if TYPE_CHECKING:
    from koil.io._lines import Lines

ColumnName: TypeAlias = str | int  # A name, or a number: 1 is the first, -1 the last.
Result = TypeVar("Result")

_CHUNKS_AHEAD = 3
_AFTER_A_BAD_ROW = 64  # Rows to try next, as bad rows come in runs.
_OWN_FIELDS = ("label", "id_column", "weight")
_FAR = 1e30  # What an infinity is read as.


class RawReader:
    """One pass over a source, as an iterable of `Chunk` and a context manager.

    It decides no kinds and encodes nothing. Chunks are never empty, and their columns
    may differ: a later part, or a later JSON record, can bring new ones.

    Parameters
    ----------
    label, id_column, weight : column, optional
        Taken out of the features, and given as `Chunk.labels`, `ids` and `weights`.
    aside, also : dict of option to column
        Given in `Chunk.columns`. Those under `also` remain features.
    named : columns
        Others that options mention.
    ignore, only : columns
        Those to leave out of the rows, or the only ones to keep.
    missing : collection of str
        More spellings of a missing value, for the rows' `Origin`.
    schema : Schema, optional
        What was learned from. Its columns must be there, though its label need not.
    features : int or list of str, optional
        For a model fitted on numbers: how many columns it takes, or their names.
    is_table : bool
        Whether it is known to be no LIBSVM file. It may then have just one column.
    live : bool
        Wait for no more rows than the first, as scoring a pipe calls for.
    whole : bool
        Read all of a LIBSVM file first, so as to give it exactly its width.
    is_kept : bool
        Whether the latest rows will be kept, which limits how large they may be.
    read_ahead : bool
        Parse files on disk on a second thread.
    quiet : bool
        Give no warnings.
    should_stop : callable, optional
        Once it returns True, a silent pipe ends with the whole rows that did arrive.

    Attributes
    ----------
    label : str or None
        The label's name in the file.
    picked : dict
        The name of the column for each option that asks for one.
    sparse_schema : Schema or None
        The base and the width of a LIBSVM file's rows.
    can_reread : bool
        Whether a new reader of the same source would give the same rows.
    """

    def __init__(
        self,
        source: Sources,
        dialect: Dialect | None = None,
        *,
        label: ColumnName | None = None,
        id_column: ColumnName | None = None,
        weight: ColumnName | None = None,
        aside: Mapping[str, ColumnName | None] | None = None,
        also: Mapping[str, ColumnName | None] | None = None,
        named: Iterable[ColumnName] = (),
        ignore: Iterable[ColumnName] = (),
        only: Iterable[ColumnName] | None = None,
        missing: Sequence[str] = (),
        schema: Schema | None = None,
        features: int | Sequence[str] | None = None,
        is_table: bool = False,
        live: bool = False,
        whole: bool = False,
        is_kept: bool = True,
        read_ahead: bool = True,
        quiet: bool = False,
        should_stop: Callable[[], bool] | None = None,
    ) -> None:
        if not find_spec("pyarrow"):
            require("pyarrow", extra="files")
        dialect = dialect or Dialect()
        options = {
            "id_column": id_column,
            "weight": weight,
            **(aside or {}),
            **(also or {}),
        }
        asked = {option: str(c) for option, c in options.items() if c is not None}
        expected = Expected(
            label=None if label is None else str(label),
            named=[*asked.values(), *several(named)],
            ignored=several(ignore),
            only=None if only is None else several(only),
            is_sparse=False if is_table else None,
            is_live=live or schema is not None,
        )
        expected = _expected(expected, schema, features)
        with ExitStack() as closing:
            parts = _Parts(source, dialect, expected, closing, quiet, should_stop)
            self._parts, self.report, self.name = parts, parts.report, parts.report.name
            self.can_reread = parts.can_reread
            self.is_sparse = parts.first.format == "libsvm"
            self.label: str | None = None
            self.picked: dict[str, str] = {}
            self.sparse_schema: Schema | None = None
            if self.is_sparse:
                chunks = self._as_matrices(schema, whole, is_kept and not live)
            else:
                picker = _Picker(parts, asked, also or (), schema, features, missing)
                self.picked, self.label = picker.picked, picker.picked.get("label")
                self.origin, self.feature_names = picker.origin, picker.feature_names
                chunks = picker.set_apart()
            if read_ahead and self.can_reread:
                chunks = _read_ahead(chunks, closing)
            self._chunks, self._closing = chunks, closing.pop_all()

    @property
    def names(self) -> list[str]:
        """All the columns so far."""
        return self._parts.header.names

    @property
    def n_skipped(self) -> int:
        return self.report.n_bad_rows

    @property
    def progress(self) -> float | None:
        """The share that has been read, or None for a pipe."""
        return self._parts.progress

    def where(self, line: int) -> str:
        return self.report.where(line)

    def resolve(self, column: ColumnName, option: str) -> str:
        """Return the name of the column that an option names or numbers."""
        return self._parts.resolve(str(column), option)

    def __iter__(self) -> Iterator[Chunk]:
        try:
            for chunk in self._chunks:  # noqa: UP028, as a pause must not close them.
                yield chunk
        except Exception:
            self.close()
            raise
        self.close()

    def apply(self, step: Callable[[Chunk], Result], chunk: Chunk) -> Iterator[Result]:
        """Yield what `step` makes of a chunk, in parts if it finds a bad row.

        The rows before that one are taken first, so it makes no difference where chunks
        end. `step` must change nothing when it raises.
        """
        start, size = 0, len(chunk)
        while start < len(chunk):
            part = (
                chunk
                if size == len(chunk) and not start
                else chunk[start : start + size]
            )
            try:
                result = step(part)
            except InputError as error:
                if error.line is None and error.row is None:
                    raise
                fault = self._with_line(error, part)
                n_before = int(np.argmax(part.lines == fault.line))
                yield from self.apply(step, part[:n_before])
                self.report.bad_row(fault)
                start, size = start + n_before + 1, _AFTER_A_BAD_ROW
            else:
                yield result
                start, size = start + size, 2 * size

    @cached_property
    def _weights(self) -> SideColumn:
        return SideColumn(self.picked["weight"], is_time=False)

    def read_weights(self, chunk: Chunk) -> NDArray[np.float64] | None:
        if chunk.weights is None:
            return None
        weights = self._weights.read(chunk.table, chunk.weights)
        if not (is_good := (weights >= 0) & (weights < _FAR)).all():
            name = self._weights.name
            raise self.report.error(
                f"the weight in column {shown(name)} is missing, infinite or negative.",
                chunk.lines[np.argmin(is_good)],
                field=name,
            )
        return weights

    def close(self) -> None:
        """Close the file, unless it was handed over already open."""
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _with_line(self, error: InputError, chunk: Chunk) -> InputError:
        if error.row is None or error.line is not None:
            return error
        reason = str(error).removeprefix(f"Row {error.row}: ")
        return self.report.error(reason, chunk.lines[error.row], field=error.field)

    def _as_matrices(
        self, schema: Schema | None, whole: bool, is_kept: bool
    ) -> Iterator[Chunk]:
        from koil.io._libsvm import find_width, light_enough, within

        parts, report = self._parts, self.report
        if parts.expected.named or parts.expected.ignored:
            raise report.error("a LIBSVM file has no named columns to choose from.")
        chunks, is_guess = iter(parts), False
        if schema is None or not schema.is_sparse:
            again = (
                (part.parser for part in parts.reopened()) if self.can_reread else None
            )
            schema, is_guess, chunks = find_width(
                chunks, again, parts.dialect, parts.expected, report, whole=whole
            )
        self.sparse_schema = schema
        chunks = light_enough(chunks, report) if is_kept else chunks
        return within(chunks, schema, parts.dialect, report, is_guess=is_guess)


def _expected(
    asked: Expected, schema: Schema | None, features: int | Sequence[str] | None
) -> Expected:
    """Add what a model knows of its columns to what the options ask for."""
    if isinstance(features, int):
        return replace(asked, n_columns=features)
    if features is not None:
        return replace(asked, needed=list(features), is_sparse=False)
    if schema is None:
        return asked
    if schema.is_sparse:
        return replace(asked, is_sparse=True)
    label = asked.label
    if schema.label is not None:
        known = Names(schema.header)
        if label is None or known.locate(label) == known.find(schema.label):
            label = schema.label
    return replace(
        asked,
        label=label,
        needed=schema.used_names,
        order=schema.header,
        is_sparse=False,
        has_numbers=schema.has_numbers,
        has_header=schema.has_header,
        separator=schema.separator,
    )


def _read_ahead(chunks: Iterator[Chunk], closing: ExitStack) -> Iterator[Chunk]:
    """Make the next chunks on a second thread. The parsers mostly release the GIL."""
    worker = ThreadPoolExecutor(1, "koil-reader")
    closing.callback(worker.shutdown, cancel_futures=True)

    def in_order() -> Iterator[Chunk]:
        coming = deque(worker.submit(next, chunks, None) for _ in range(_CHUNKS_AHEAD))
        while (chunk := coming.popleft().result()) is not None:
            coming.append(worker.submit(next, chunks, None))
            yield chunk

    return in_order()


# From files to one stream


class _FileReporter(Reporter):
    """Lines are counted on through the parts, and messages name the part's own."""

    def __init__(self, name: str, quiet: bool, whole: Reporter | None = None) -> None:
        super().__init__(name)
        self._quiet, self._whole = quiet, whole
        self._parts: list[tuple[int, str]] = []

    def for_part(self, name: str) -> Reporter:
        """Return the reporter for one part's parser. Its bad rows are counted here."""
        report = _FileReporter(name, self._quiet, self)
        report.skips_bad_rows = self.skips_bad_rows
        return report

    def add_part(self, part: Reporter, n_lines_before: int) -> None:
        self.unit = part.unit
        self._parts.append((n_lines_before, part.name))

    def where(self, line: int | None) -> str:
        if line is None or not self._parts:
            return super().where(line)
        offset, name = self._parts[max(bisect_left(self._parts, (line, "")) - 1, 0)]
        return f"{name}, {self.unit} {line - offset}"

    def bad_row(self, error: InputError) -> None:
        if self._whole is not None:
            self._whole.bad_row(error)
        elif self._quiet and self.skips_bad_rows:
            self.n_bad_rows += 1
        else:
            super().bad_row(error)

    def warn_again(self, text: str, line: int | None = None) -> None:
        if not self._quiet:
            super().warn_again(text, line)


class _Part(NamedTuple):
    source: Source
    format: str
    parser: Parser
    keys: dict[str, str]  # Columns that are in the names of its folders.

    @property
    def header(self) -> Names:
        own = self.parser.header
        return Names([*own.names, *self.keys]) if self.keys else own


class _Parts:
    """The files of a source, opened in turn, with their columns matched by name.

    Attributes
    ----------
    header : Names
        All the columns so far.
    required : set of str
        Those that no later part may lack.
    """

    def __init__(
        self,
        source: Sources,
        dialect: Dialect,
        expected: Expected,
        closing: ExitStack,
        quiet: bool,
        should_stop: Callable[[], bool] | None,
    ) -> None:
        self.dialect, self.expected, self._should_stop = dialect, expected, should_stop
        given, self._paths = as_list(source), list_parts(source)
        self._folders = folders_in(source)
        self._closing, self._n_opened = closing.enter_context(ExitStack()), 0
        self.can_reread = all(map(is_on_disk, self._paths))
        self.report = _FileReporter(name_of(given[0]), quiet)
        self.report.skips_bad_rows = dialect.skip_bad_rows
        if (first := self._open_next(expected)) is None:
            raise self.report.error("the files are empty.")
        if len(self._paths) == 1:
            self.report.name = first.source.report.name
        elif len(given) > 1:
            self.report.name = (
                f"{name_of(self._paths[0])} and {len(self._paths) - 1} more"
            )
        self.report.add_part(first.source.report, 0)
        self.first, self.header, self.required = first, first.header, set[str]()

    @property
    def progress(self) -> float | None:
        share = getattr(self._part.parser, "progress", self._part.source.progress)
        if len(self._paths) == 1:
            return share
        return (self._n_opened - (0 if share is None else 1 - share)) / len(self._paths)

    def resolve(self, column: str, option: str) -> str:
        place = self.first.header.locate(column)  # A number counts in the first file.
        if place is None:
            place = self.header.choose(column, option, self.report)
        return self.header.names[place]

    def add_columns(self, names: Iterable[str]) -> None:
        self.header = Names(list(dict.fromkeys([*self.header.names, *names])))

    def reopened(self, step: int = 1) -> Iterator[_Part]:
        """Open each part once more, to look ahead."""
        quiet = _FileReporter("", quiet=True)
        quiet.skips_bad_rows = self.report.skips_bad_rows
        for path in self._paths[::step]:
            with ExitStack() as closing:
                if part := self._open(path, self._expected_later(), closing, quiet):
                    yield part

    def last_header(self) -> Names:
        if len(self._paths) == 1 or not self.can_reread:
            return self.header
        return next(self.reopened(-1)).header

    def __iter__(self) -> Iterator[Chunk]:
        first, last_line = self.first, 0
        part: _Part | None = first
        seen, renamed = first.parser.header, {}
        while part is not None:
            offset, report = last_line, part.source.report
            if part.format != first.format:
                raise report.error(
                    f"this is {part.format}, but the earlier files are {first.format}."
                )
            if part is not first:
                self.report.add_part(report, offset)
            for chunk in filter(len, part.parser):
                if part.parser.header is not seen and not part.parser.is_ragged:
                    seen, renamed = part.parser.header, self._align(part.header, report)
                rows = _with_keys(chunk.table, part.keys) if part.keys else chunk.rows
                if renamed and isinstance(rows, ColumnTable):
                    columns = {renamed[n]: cells for n, cells in rows.columns.items()}
                    rows = ColumnTable(columns, len(rows))
                last_line = offset + int(chunk.lines[-1])
                yield replace(chunk, rows=rows, lines=offset + chunk.lines)
            part = self._open_next(self._expected_later())

    def _expected_later(self) -> Expected:
        """Where no model says how to find a later part's header, the first one does."""
        first, expected = self.first, replace(self.expected, is_live=True)
        if expected.needed or first.parser.is_ragged:
            return expected
        return replace(
            expected,
            n_columns=None,
            order=first.parser.header.names,
            is_sparse=first.format == "libsvm",
            has_header=first.parser.has_header,
            separator=first.parser.separator,
        )

    def _align(self, header: Names, report: Reporter) -> dict[str, str]:
        """Return the name so far of each of these columns, and take in the new ones."""
        renamed = {name: name for name in header.names}
        for place, name in enumerate(header.names):
            if (found := self.header.find(name)) is not None:
                known = self.header.names[found]
                # "Age" must not stand in for "age" too.
                renamed[name] = known if header.find(known) == place else name
        if absent := self.required.difference(renamed.values()):
            raise report.error(
                "the earlier rows have columns that these lack: "
                f"{listed(sorted(absent))}."
            )
        self.add_columns(renamed.values())
        check_width(len(self.header.names), report)
        return renamed

    def _open_next(self, expected: Expected) -> _Part | None:
        """Close the last file, and open the next that is not empty."""
        while self._n_opened < len(self._paths):
            self._closing.close()
            path, self._n_opened = self._paths[self._n_opened], self._n_opened + 1
            if part := self._open(path, expected, self._closing, self.report):
                self._part = part
                return part
        return None

    def _open(
        self,
        path: PathOrFile,
        expected: Expected,
        closing: ExitStack,
        report: _FileReporter,
    ) -> _Part | None:
        source = open_source(path, closing, report.for_part, self._should_stop)
        # In Parquet a control byte follows; in a CSV file, more of a column's name.
        is_parquet = re.match(rb"PAR1[^\t\n\r -~]", source.head)
        format = self.dialect.format or ("parquet" if is_parquet else "")
        if format == "parquet":
            from koil.io._parquet import ParquetParser

            _check_shape(format, expected, source.report)
            parser: Parser = ParquetParser(source, expected, closing)
        else:
            from koil.io._lines import Lines

            lines = Lines(source, self.dialect.encoding)
            if not lines.skip_blank() and len(self._paths) > 1:
                return None
            format = format or _text_format(lines, expected)
            _check_shape(format, expected, source.report)
            parser = _text_parser(format, lines, self.dialect, expected)
        keys = {}
        if parser.has_header:
            asked = [*expected.needed, *expected.named, expected.label or ""]
            found = folder_keys(path, self._folders, asked).items()
            keys = {key: text for key, text in found if parser.header.find(key) is None}
        return _Part(source, format, parser, keys)


def _with_keys(table: Table, keys: dict[str, str]) -> Table:
    if isinstance(table, RecordTable):
        values = {name: text or None for name, text in keys.items()}
        return RecordTable([record | values for record in table.records])
    columns = {name: table.column(name) for name in table.names}
    starts = np.zeros(len(table), np.int64)
    for name, text in keys.items():
        data = text.encode(errors="replace")
        columns[name] = Texts(data, starts, starts + len(data))
    return ColumnTable(columns, len(table))


def _check_shape(format: str, expected: Expected, report: Reporter) -> None:
    if format == "libsvm" and expected.is_sparse is False:
        raise report.error("this is LIBSVM, but the model reads named columns.")
    if format != "libsvm" and expected.is_sparse:
        raise report.error("this is a table, but the model reads LIBSVM.")


def _text_format(lines: Lines, expected: Expected) -> str:
    from koil.io._lines import NUMBER, SAVE_AS_JSON_LINES

    line = lines.peek()
    if re.match(r"\[\s*(\{|$)", line):
        raise lines.report.error(
            f"this is a JSON array. To read it, {SAVE_AS_JSON_LINES}"
        )
    if re.match(r"#separator |#fields\t", line):
        return "zeek"
    # A comment, a code fence or half an object on top is then named as a bad line.
    if re.match(r'\{\s*(["}]|$)|[^{]*": ?[^{]*\}$', lines.peek(comment="#/`")[:2_000]):
        return "jsonl"
    if re.match(r"(?i)@(relation|attribute)\b", lines.peek(comment="%")):
        return "arff"

    # What is left is CSV or LIBSVM. In doubt, it is what the caller expects.
    is_sparse = expected.is_sparse
    if is_sparse is None and (
        expected.label or expected.named or expected.n_columns == 1
    ):
        is_sparse = False
    words = lines.peek(comment="#")[:2_000].partition("#")[0].split()
    first, second = [*words, "", ""][:2]
    is_number = bool(re.fullmatch(f"([0-9]+:)?{NUMBER}", first))
    if is_sparse and not re.search("[,;|]", first):
        return "libsvm"
    if not second:
        is_label = is_sparse is None and (is_number or first.isalnum())
        return "libsvm" if is_label else "csv"
    is_pair = re.match(r"(qid|-?[0-9]+):[^,;]*$", second) and not re.search(
        "[;|]", first
    )
    return "libsvm" if is_pair and (is_number or is_sparse is not False) else "csv"


def _text_parser(
    format: str, lines: Lines, dialect: Dialect, expected: Expected
) -> Parser:
    # Each is imported only now: a command on a small file is mostly start-up.
    if format == "csv":
        from koil.io._csv import CsvParser

        return CsvParser(lines, dialect, expected)
    if format == "jsonl":
        from koil.io._jsonl import JsonParser

        return JsonParser(lines, expected)
    if format == "libsvm":
        from koil.io._libsvm import LibsvmParser

        return LibsvmParser(lines)
    from koil.io._declared import ArffParser, ZeekParser

    return ArffParser(lines) if format == "arff" else ZeekParser(lines)


# From all columns to the features and the rest


class _Picker:
    """Finds the columns that are asked for, and takes them out of each chunk.

    Attributes
    ----------
    picked : dict
        The name of the column for each option that asks for one.
    """

    def __init__(
        self,
        parts: _Parts,
        asked: Mapping[str, str],
        still_features: Collection[str],
        schema: Schema | None,
        features: int | Sequence[str] | None,
        missing: Sequence[str],
    ) -> None:
        self._parts, self._report = parts, parts.report
        expected, first = parts.expected, parts.first
        late = set(schema.late_names if schema else ())
        self._await_columns(late, has_schema=schema is not None)
        self.picked = {option: parts.resolve(c, option) for option, c in asked.items()}
        if label := self._find_label(schema):
            self.picked["label"] = label
        needed = self._find_all(expected.needed)
        if label in needed:
            raise ValueError(f"The label column, {label!r}, is one of the features.")
        ignored = {parts.resolve(name, "ignore") for name in expected.ignored}
        apart = {n for option, n in self.picked.items() if option not in still_features}
        self._apart = (apart | ignored) - set(needed)

        # If only some columns are wanted: the file's name for each.
        self._kept: dict[str, str] | None = None
        free = [name for name in parts.header.names if name not in self._apart]
        if expected.only is not None:
            self._kept = {name: name for name in self._find_all(expected.only)}
        elif features is not None:
            self._kept = self._for_numbers(needed or free, features, schema)
        self._is_by_numbers = features is not None and expected.only is None
        self.feature_names = list(self._kept or free)
        # The rows always have these, even where a part or a record does not.
        hinted = [n for n in self._find_all(expected.named) if n not in self._apart]
        self._always = {loose(name): name for name in [*hinted, *needed]}

        wanted = {*self.picked.values(), *(needed or free)}
        wanted -= {*self._find_all(late), label if expected.is_live else None}
        parts.required = wanted.intersection(first.header.names)
        self.origin = self._origin(missing)

    def set_apart(self) -> Iterator[Chunk]:
        has_rows = False
        for chunk in self._parts:
            table = chunk.table
            if self._parts.first.parser.is_ragged:
                table = self._tidied(table, is_first=not has_rows)
            cells = {option: table.column(name) for option, name in self.picked.items()}
            labels, ids, weights = (cells.pop(option, None) for option in _OWN_FIELDS)
            rows = self._features(table, chunk)
            ready = Chunk(rows, chunk.lines, labels, ids, weights, cells)
            faults = self._strangers(table, chunk) if self._is_by_numbers else {}
            yield from filter(len, without_bad_rows(ready, faults, self._report))
            has_rows = True
        if self._awaited and has_rows:
            self._report.warn(f"no record has the keys {listed(self._awaited)}.")

    def _await_columns(self, late: set[str], *, has_schema: bool) -> None:
        """A column that is asked for may yet come, in a JSON record or a later part."""
        parts, expected = self._parts, self._parts.expected
        header, is_ragged = parts.header, parts.first.parser.is_ragged
        asked = [*expected.needed, *expected.named, *expected.ignored]
        if expected.label and (expected.is_live or not is_ragged):
            asked.append(expected.label)
        absent = [name for name in asked if header.locate(name) is None]
        # What a model did not learn from, or only late, need not be there at all.
        optional = late.union(expected.ignored if has_schema else ())
        self._awaited = [
            name
            for name in absent
            if is_ragged and name not in (*optional, *expected.ignored, expected.label)
        ]
        if absent and not is_ragged:
            last = parts.last_header()
            absent = [n for n in absent if n in optional or last.find(n) is not None]
        parts.add_columns({loose(name): name for name in absent}.values())
        if not parts.header.names:
            raise self._report.error("there are no rows, or none with a key.")
        if not is_ragged:
            coming = set(absent)
            header.match([n for n in expected.needed if n not in coming], self._report)
        for name in parts.first.parser.header.repeated:
            if (
                name in self._find_all(expected.needed)
                and f"{name} (2)" not in expected.order
            ):
                raise self._report.error(
                    f"more than one column is called {shown(name)}."
                )

    def _find_label(self, schema: Schema | None) -> str | None:
        parts, parser = self._parts, self._parts.first.parser
        given = parts.expected.label or parser.label
        is_optional = schema is not None and given == schema.label
        if given is None or (is_optional and parts.header.find(given) is None):
            return None
        if (label := parts.resolve(given, "label")) in parser.header.repeated:
            raise self._report.error(
                f"more than one column is called {shown(label)}, so the label is "
                "ambiguous. Rename one."
            )
        return label

    def _find_all(self, names: Iterable[str]) -> list[str]:
        header = self._parts.header
        return [header.names[p] for p in map(header.find, names) if p is not None]

    def _for_numbers(
        self, names: list[str], features: int | Sequence[str], schema: Schema | None
    ) -> dict[str, str]:
        if isinstance(features, int) and len(names) != features:
            raise self._report.error(
                f"the model takes {features} columns by their order, but there are "
                f"{len(names)}. Name any others with `label=`, `id_column=` or "
                "`ignore=`."
            )
        known = schema.used_names if schema else []
        return dict(
            zip(known if len(known) == len(names) else names, names, strict=True)
        )

    def _origin(self, missing: Sequence[str]) -> Origin:
        parts, parser = self._parts, self._parts.first.parser
        own = parser.header
        if own.repeated and not parts.expected.needed:
            self._report.warn(
                f"more than one column is called {listed(sorted(own.repeated))}. They "
                "are told apart by their order."
            )
        # To a schema, a name in the header that its first rows lack is no feature.
        early = {*parts.first.header.names}.difference(parser.late) | self._apart
        return Origin(
            self._report,
            header=[name for name in parts.header.names if name in early],
            has_header=parser.has_header,
            separator=parser.separator,
            decimal=parts.dialect.decimal,
            dates=parts.dialect.dates,
            missing=missing,
            declared=parser.declared,
            unnamed={own.names[place] for place in own.unnamed if parser.has_header},
        )

    def _tidied(self, table: Table, *, is_first: bool) -> Table:
        """Give the keys that are asked for one spelling, as each record has its own."""
        spellings = {name: loose(name) for name in table.names}
        present = set(spellings.values())
        self._awaited = [name for name in self._awaited if loose(name) not in present]
        asked = {*self.picked.values(), *self._apart, *(self._kept or {}).values()}
        right = {loose(name): name for name in asked}
        others = {
            n: right[k] for n, k in spellings.items() if k in right and n not in asked
        }
        if isinstance(table, ColumnTable):
            columns = {others.get(n, n): cells for n, cells in table.columns.items()}
            return ColumnTable(columns, len(table))
        assert isinstance(table, RecordTable)
        records = table.records
        for record in records if others else ():
            for other in others.keys() & record:
                if others[other] not in record:
                    record[others[other]] = record.pop(other)
        label = self.picked.get("label")
        for record in records:  # With its nulls left out, a row may be just a label.
            if label in record and record.keys() <= self._apart:
                record.update(dict.fromkeys(self.feature_names[:1]))
        if is_first and not self._parts.expected.needed:
            records[0].update(dict.fromkeys(self._absent_from(records[0])))
        return RecordTable(records)

    def _strangers(self, table: Table, chunk: Chunk) -> dict[int, str]:
        """Laid out by column, a record of other keys would pass for one of blanks."""
        if not isinstance(table, RecordTable) or self._kept is None:
            return {}
        names = set(self._kept.values())
        reason = (
            f"this record has none of the model's columns, {listed(sorted(names))}."
        )
        pairs = zip(chunk.lines.tolist(), table.records, strict=True)
        return {line: reason for line, record in pairs if names.isdisjoint(record)}

    def _absent_from(self, names: Iterable[str]) -> list[str]:
        present = set(map(loose, names)) if self._always else set()
        return [name for key, name in self._always.items() if key not in present]

    def _features(self, table: Table, chunk: Chunk) -> Table:
        if self._kept is not None:
            columns = {new: table.column(name) for new, name in self._kept.items()}
            return ColumnTable(columns, len(chunk), self.origin, chunk.lines)
        table = table.without(self._apart)
        if isinstance(table, RecordTable):
            return RecordTable(table.records, self.origin, chunk.lines)
        names = [*table.names, *self._absent_from(table.names)]
        columns = {name: table.column(name) for name in names}
        return ColumnTable(columns, len(chunk), self.origin, chunk.lines)
