"""JSON Lines: an object on each line, with nested objects as dotted names.

Python reads the first records, which settle the columns, and any block that holds a
surprise. pyarrow reads the blocks whose keys and types have been seen before.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from koil._features.infer import lasting_names
from koil._features.names import Names, check_width
from koil._features.report import Reporter, listed, shown
from koil.io._json_values import (
    Path,
    Record,
    as_column,
    nested_schema,
    next_type,
    read_record,
)
from koil.io._limits import BATCH_CELLS, SAMPLE_BYTES, SAMPLE_CELLS, SAMPLE_ROWS
from koil.io._lines import text_of
from koil.io._options import Options
from koil.io._rows import Chunk, Expected, LineNumbers, named_columns, without_bad_rows

_SPARE_KEYS = 100  # Besides the columns, so many are parsed by pyarrow and dropped.
_ARRAY = pa.list_(pa.null())


class _Surprise(Exception):
    """pyarrow might not read these lines as Python does."""


class JsonTable:
    """A key that a record lacks is missing there."""

    has_header = True
    separator: str | None = None
    label: str | None = None

    def __init__(
        self,
        texts: Iterator[Chunk],
        report: Reporter,
        options: Options,
        model: Expected | None,
    ) -> None:
        self._texts, self._report = texts, report
        self._is_training = model is None and options.features is None
        self._types: dict[Path, pa.DataType] = {}
        self._places: dict[Path, int | None] = {}
        self._mixed: set[int] = set()

        n_rows = 1 if model or options.frozen else SAMPLE_ROWS
        records, lines, is_all = self._read_sample(n_rows)
        named = named_columns(options, model)
        label = (model and model.label) or options.label
        if model:
            names = [*model.names]
        else:
            names = [*options.features] if isinstance(options.features, list) else []
            counts = Counter(".".join(path) for record in records for path in record)
            longest = max(map(len, records), default=0)
            keys = lasting_names(counts, longest, [*named, label or ""], report)
            names = _extended(names, keys)
        if n_rows == 1 or not is_all:  # A key that is asked for may yet come.
            late = [*named, *options.ignore, *[label] * bool(label and n_rows == 1)]
            known = Names(names)
            names = _extended(names, [n for n in late if n and known.locate(n) is None])
        if not names:
            raise report.error("there are no rows, or none with a key.")
        self.header = Names(names)
        self._awaited = {self.header.locate(name) for name in named} - {None}
        self._unused = self._find_unused(records, [*named, label or ""], model)
        self._first = self._tabulate(records, lines)
        kinds = enumerate(self._first.cells.schema.types)
        texts_only = {p for p, kind in kinds if kind == pa.string()} - self._mixed
        self.declared: Collection[int] = texts_only

    def __iter__(self) -> Iterator[Chunk]:
        yield self._first
        step = BATCH_CELLS // (len(self.header.names) + _SPARE_KEYS)
        for texts in self._texts:
            for start in range(0, len(texts.lines), step):
                yield from self._parse(texts.part(start, start + step))
        if self._awaited and len(self._first.lines):
            absent = [n for p, n in enumerate(self.header.names) if p in self._awaited]
            self._report.warn(f"no record has the keys {listed(absent)}.")

    def _find_unused(
        self, records: list[Record], named: list[str], model: Expected | None
    ) -> set[int | None]:
        """Return the columns that a model does not read, or that hold only arrays."""
        if model:
            return {*range(len(self.header.names))} - {*map(self.header.locate, named)}
        kinds = defaultdict(set)
        for path, value in chain.from_iterable(map(dict.items, records)):
            if value is not None:
                kinds[path].add(type(value))
        return {self._place(path) for path in kinds if kinds[path] == {list}}

    def _read_sample(self, n_rows: int) -> tuple[list[Record], list[int], bool]:
        """Return the first records, their lines, and whether there are no more."""
        records, lines, n_bytes = [], [], 0
        paths: set[Path] = set()
        for texts in self._texts:
            for index, line in enumerate(texts.lines.tolist()):
                text = texts.cells[0][index].as_py()
                try:
                    record = read_record(text)
                except ValueError as error:
                    self._report.bad_row(self._report.error(str(error), line))
                    continue
                records.append(record)
                lines.append(line)
                paths.update(record)
                check_width(len(paths), self._report, line)
                n_bytes += len(text)
                if (
                    len(records) >= min(n_rows, SAMPLE_CELLS // max(len(paths), 1))
                    or n_bytes >= SAMPLE_BYTES
                ):
                    rest = texts.part(index + 1, len(texts.lines))
                    self._texts = chain([rest], self._texts)
                    return records, lines, False
        return records, lines, True

    def _parse(self, texts: Chunk) -> Iterator[Chunk]:
        with suppress(pa.ArrowInvalid, _Surprise):
            return iter([self._parse_as_before(texts)])
        records, lines, faults = [], [], {}
        for text, line in zip(
            texts.cells[0].to_pylist(), texts.lines.tolist(), strict=True
        ):
            try:
                records.append(read_record(text))
                lines.append(line)
            except ValueError as error:
                faults[line] = str(error)
        return without_bad_rows(self._tabulate(records, lines), faults, self._report)

    def _parse_as_before(self, texts: Chunk) -> Chunk:
        lines = texts.cells[0]
        is_object = pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))
        if self._schema is None or is_object.false_count:
            raise _Surprise
        data = text_of(pc.binary_join_element_wise(lines, "", "\n"))
        table = pa.json.read_json(
            pa.BufferReader(data),
            pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pa.json.ParseOptions(self._schema, unexpected_field_behavior="error"),
        )
        if len(table) != len(lines):
            raise _Surprise
        table.validate(full=True)
        columns = {}
        for path, place in self._places.items():
            if place is not None and self._types[path] != pa.null():
                cells = table[path[0]].combine_chunks()
                for key in path[1:]:
                    cells = pc.struct_field(cells, [cells.type.get_field_index(key)])
                if place not in self._unused:
                    _check_plain(cells)
                    columns[place] = cells
        return self._rows(columns, texts.lines)

    def _tabulate(self, records: list[Record], lines: list[int]) -> Chunk:
        values: dict[int, list[Any]] = defaultdict(lambda: [None] * len(records))
        unknown: dict[str, int] = {}
        for row, record in enumerate(records):
            for path, value in record.items():
                place = self._learn(path, value)
                if value is None or (place is not None and place in self._unused):
                    continue
                if place is None:
                    unknown.setdefault(".".join(path), lines[row])
                elif type(value) is list:
                    name = shown(self.header.names[place])
                    text = f"an array in column {name} counts as a missing value."
                    self._report.warn(text, lines[row])
                elif values[place][row] is None or self._is_exact(path, place):
                    values[place][row] = value
        if unknown:
            self._warn_of_unknown(unknown)
        self._schema = self._schema_so_far()
        columns = {}
        for place, cells in values.items():
            columns[place], is_mixed = as_column(cells)
            if is_mixed:
                self._mixed.add(place)
        return self._rows(columns, np.array(lines, np.int64))

    def _place(self, path: Path) -> int | None:
        return self.header.find(".".join(path).strip())

    def _is_exact(self, path: Path, place: int) -> bool:
        return ".".join(path) == self.header.names[place]

    def _learn(self, path: Path, value: Any) -> int | None:
        """Note a value's type for pyarrow, and return the place of its column."""
        if path not in self._places:
            place = self._place(path)
            self._awaited.discard(place)
            if len(self._places) > len(self.header.names) + _SPARE_KEYS:
                return place
            self._places[path], self._types[path] = place, pa.null()
        self._types[path] = next_type(self._types[path], value)
        return self._places[path]

    def _schema_so_far(self) -> pa.Schema | None:
        places = [place for place in self._places.values() if place is not None]
        has_two_spellings = len(places) > len(set(places))
        return None if has_two_spellings else nested_schema(self._types)

    def _rows(self, columns: dict[int, pa.Array], lines: LineNumbers) -> Chunk:
        if all(cells.null_count for cells in columns.values()):
            is_empty = np.ones(len(lines), bool)
            for cells in columns.values():
                is_empty &= cells.is_null().to_numpy(zero_copy_only=False)
            if is_empty.any():
                text = "this record has a value for none of the columns."
                self._report.warn(text, lines[np.argmax(is_empty)])
        absent, unused = pa.nulls(len(lines)), pa.nulls(len(lines), _ARRAY)
        cells = [
            columns.get(place, unused if place in self._unused else absent)
            for place in range(len(self.header.names))
        ]
        return Chunk.of(cells, lines)

    def _warn_of_unknown(self, lines: dict[str, int]) -> None:
        text = f"keys that are not among the model's are left out: {listed([*lines])}."
        if self._is_training:
            text = (
                f"keys that the first rows lack are left out: {listed([*lines])}. To "
                "use one, name it with `numeric=` or `text=`."
            )
        self._report.warn(text, min(lines.values()), topic="unknown keys")


def _extended(names: list[str], more: list[str]) -> list[str]:
    known = Names(names)
    return names + [name for name in dict.fromkeys(more) if known.find(name) is None]


def _check_plain(cells: pa.Array) -> None:
    is_float = pa.types.is_floating(cells.type)
    # So large a number may have been whole, and have lost digits.
    if is_float and (pc.max(pc.abs(cells)).as_py() or 0) >= 2**53:
        raise _Surprise
    if pa.types.is_nested(cells.type):
        raise _Surprise
