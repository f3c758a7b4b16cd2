"""Open an input, and give each of its files to the parser of its format."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from koil._features.names import Names, printable
from koil._features.report import Reporter, listed
from koil.io._arff import ArffTable
from koil.io._csv import CsvTable
from koil.io._jsonl import JsonTable
from koil.io._libsvm import LibsvmTable, looks_like_libsvm, parse_libsvm
from koil.io._lines import Lines
from koil.io._options import Options
from koil.io._parquet import ParquetTable
from koil.io._parts import PartsReporter, list_parts, match_columns, rearranged
from koil.io._rows import Chunk, Expected, Table
from koil.io._source import PathOrFile, Source, Sources, open_source
from koil.io._zeek import ZeekTable


class _Part(NamedTuple):
    source: Source
    format: str
    table: Any  # For JSON Lines just the lines, as its keys are gathered across parts.


class Input:
    """An open input: its `table`, and a `report` that knows where its lines are."""

    def __init__(
        self,
        source: Sources,
        options: Options,
        model: Expected | None,
        closing: ExitStack,
    ) -> None:
        self._options, self._model = options, model
        self._paths = list_parts(source)
        self._closing = closing.enter_context(ExitStack())
        self._n_opened = 0
        self._parts_report = None
        if len(self._paths) > 1:
            self._parts_report = PartsReporter(_name_of(source, self._paths))
            self._parts_report.skips_bad_rows = options.skip_bad_rows
        first = self._open_next(model)
        self.report = self._parts_report or self._part.source.report
        if first is None:
            raise self.report.error("the files are empty.")
        chunks = first.table
        if self._parts_report:
            self._parts_report.unit = first.source.report.unit
            self._parts_report.add_part(first.source.report.name, 0)
            chunks = self._join(first, self._parts_report)

        self.table: Table | LibsvmTable
        if first.format == "jsonl":
            self.table = JsonTable(iter(chunks), self.report, options, model)
        elif first.format == "libsvm":
            self.table = LibsvmTable(iter(chunks), self.report)
        else:
            self.table = _Joined(first.table, chunks)

    @property
    def progress(self) -> float | None:
        """The share that has been read, or None for a pipe."""
        source, format, table = self._part
        share = (table if format == "parquet" else source).progress
        if len(self._paths) == 1:
            return share
        return (self._n_opened - (0 if share is None else 1 - share)) / len(self._paths)

    def _open_next(self, model: Expected | None, earlier: str = "") -> _Part | None:
        """Close the last file, and open the next that is not empty."""
        options = self._options
        while self._n_opened < len(self._paths):
            self._closing.close()
            source = open_source(self._paths[self._n_opened], self._closing)
            self._n_opened += 1
            self._part = _Part(source, "", None)
            source.report.skips_bad_rows = options.skip_bad_rows
            if self._parts_report:
                source.report = self._parts_report.for_part(source.report.name)
            lines = Lines(source, options.encoding)
            # In Parquet a control byte follows; in a CSV file, more of a column's name.
            is_parquet = re.match(rb"PAR1[^\t\n\r -~]", source.head)
            format = options.format or ("parquet" if is_parquet else "")
            if format != "parquet" and not lines.skip_blank() and self._parts_report:
                continue
            format = format or _detect_format(lines, model, options)
            if earlier and format != earlier:
                raise source.report.error(
                    f"this is {format}, but the earlier files are {earlier}."
                )
            table = _parser(format, source, lines, options, model, self._closing)
            self._part = _Part(source, format, table)
            return self._part
        return None

    def _join(self, first: _Part, report: PartsReporter) -> Iterator[Chunk]:
        model = self._model or _expected_after(first)
        part: _Part | None = first
        last_line = 0
        while part is not None:
            offset, places = last_line, None
            if part is not first:
                report.add_part(part.source.report.name, offset)
                if first.format not in ("jsonl", "libsvm"):
                    places = self._match(first.table.header, part, report)
            for chunk in part.table:
                if len(chunk.lines):
                    last_line = offset + int(chunk.lines[-1])
                    chunk = chunk if places is None else rearranged(chunk, places)
                    yield Chunk(chunk.cells, offset + chunk.lines)
            part = self._open_next(model, first.format)

    def _match(self, first: Names, part: _Part, report: Reporter) -> list[int | None]:
        options, model, header = self._options, self._model, part.table.header
        if model is None:
            needed = set(range(len(first.names))) - set(
                map(first.locate, options.ignore)
            )
        else:
            label = None if options.frozen else model.label
            names = filter(None, [*model.needed, label, options.id_column])
            needed = {p for name in names if (p := first.locate(name)) is not None}
        places = match_columns(
            first, header, {first.names[p] for p in needed}, part.source.report
        )
        extra = [
            header.names[p] for p in sorted({*range(len(header.names))} - {*places})
        ]
        if model is None and extra:
            report.warn(
                f"{part.source.report.name} has columns that the first file lacks. "
                f"They are left out: {listed(extra)}.",
                topic="columns of a later part",
            )
        return places


class _Joined:
    """The first file's columns, with the rows of all."""

    def __init__(self, first: Table, chunks: Iterator[Chunk]) -> None:
        self.header, self.has_header = first.header, first.has_header
        self.separator, self.label = first.separator, first.label
        self.declared, self._chunks = first.declared, chunks

    def __iter__(self) -> Iterator[Chunk]:
        return iter(self._chunks)


def _name_of(source: Sources, parts: list[PathOrFile]) -> str:
    if isinstance(source, list | tuple) and len(source) == 1:
        (source,) = source
    if isinstance(source, str | os.PathLike):
        return printable(os.fspath(source))
    first = (
        parts[0] if isinstance(parts[0], str) else getattr(parts[0], "name", "input")
    )
    return f"{printable(str(first))} and {len(parts) - 1} more"


def _expected_after(first: _Part) -> Expected:
    if first.format in ("jsonl", "libsvm"):
        return Expected(is_sparse=first.format == "libsvm")
    table = first.table
    return Expected(
        needed=table.header.names,
        names=table.header.names,
        has_header=table.has_header,
        separator=table.separator,
    )


def _parser(
    format: str,
    source: Source,
    lines: Lines,
    options: Options,
    model: Expected | None,
    closing: ExitStack,
) -> Iterable[Chunk]:
    if format == "libsvm":
        if (model and not model.is_sparse) or isinstance(options.features, list):
            raise source.report.error(
                "this is LIBSVM, but the model reads named columns."
            )
        return parse_libsvm(lines)
    if model and model.is_sparse:
        raise source.report.error("this is a table, but the model reads LIBSVM.")
    if format == "parquet":
        return ParquetTable(source, options, model, closing)
    if format == "jsonl":
        return lines.filled()
    if format == "csv":
        return CsvTable(lines, options, model)
    return ArffTable(lines) if format == "arff" else ZeekTable(lines)


def _detect_format(lines: Lines, model: Expected | None, options: Options) -> str:
    line = lines.peek()
    if re.match(r"\[\s*(\{|$)", line):
        raise lines.report.error(
            "this is a JSON array. Save it as JSON Lines, with one object on each line."
        )
    if re.match(r"#separator |#fields\t", line):
        return "zeek"
    # A comment, a code fence or half an object on top is then named as a bad line.
    if re.match(r'\{\s*(["}]|$)|[^{]*": ?[^{]*\}$', lines.peek(comment="#/`")[:2_000]):
        return "jsonl"
    if re.match(r"(?i)@(relation|attribute)\b", lines.peek(comment="%")):
        return "arff"
    expected = None if model is None else model.is_sparse
    has_columns = options.features == 1 or isinstance(options.features, list)
    if expected is None and (options.label or has_columns):
        expected = False
    return "libsvm" if looks_like_libsvm(lines, expected=expected) else "csv"
