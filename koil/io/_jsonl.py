"""JSON Lines: an object on each line, with nested objects as dotted names.

Python reads the first records, which settle the columns, and any block that holds a
surprise. pyarrow reads the blocks whose keys and types have been seen before.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from koil._features.names import Names, check_width
from koil._features.report import Reporter, listed, shown
from koil.io._limits import BATCH_CELLS, SAMPLE_BYTES, SAMPLE_CELLS, SAMPLE_ROWS
from koil.io._lines import text_of
from koil.io._options import Options
from koil.io._rows import Chunk, Expected, named_columns, without_bad_rows

Path = tuple[str, ...]  # The keys that lead to a value.
Record = dict[Path, Any]

_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_MAX_DEPTH = 32
_SPARE_KEYS = 1_000  # How many that are no column are remembered.
_decode = json.JSONDecoder(object_pairs_hook=tuple).decode  # A tuple shows repeats.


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
        self._schema: pa.Schema | None = None
        self._rest: Chunk | None = None

        named = named_columns(options, model)
        is_live = model is not None or options.frozen
        records, lines, is_all = self._read_sample(1 if is_live else SAMPLE_ROWS)
        names = [*model.names] if model else [*named_features(options)]
        if model is None:
            keys = dict.fromkeys(".".join(path) for r in records for path in r)
            given = Names(names)
            names += [key for key in keys if given.find(key) is None]
        if is_live or not is_all:  # A key that is asked for may yet come.
            known = Names(names)
            names += [n for n in dict.fromkeys(named) if known.locate(n) is None]
        if not names:
            raise report.error("there are no rows, or none with a key.")
        self.header = Names(names)
        self._awaited = {self.header.locate(name) for name in named} - {None}
        self._first = self._tabulate(records, lines)
        self.declared: Collection[int] = set(range(len(names))) - self._mixed

    def __iter__(self) -> Iterator[Chunk]:
        yield self._first
        step = max(BATCH_CELLS // (len(self.header.names) + _SPARE_KEYS // 50), 64)
        while (texts := self._rest or next(self._texts, None)) is not None:
            self._rest = None
            for start in range(0, len(texts.lines), step):
                yield from self._parse(texts.part(start, start + step))
        if self._awaited and len(self._first.lines):
            absent = [n for p, n in enumerate(self.header.names) if p in self._awaited]
            self._report.warn(f"no record has the keys {listed(absent)}.")

    def _read_sample(self, n_rows: int) -> tuple[list[Record], list[int], bool]:
        """Return the first records, their lines, and whether there are no more."""
        records, lines, paths, n_bytes = [], [], set(), 0
        for texts in self._texts:
            for index, line in enumerate(texts.lines.tolist()):
                text = texts.cells[0][index].as_py()
                try:
                    record = _read_record(text)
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
                    self._rest = texts.part(index + 1, len(texts.lines))
                    return records, lines, False
        return records, lines, True

    def _parse(self, texts: Chunk) -> Iterator[Chunk]:
        with suppress(pa.ArrowInvalid, _Surprise):
            rows = self._parse_as_before(texts)
            return iter([rows])
        records, lines, faults = [], [], {}
        for text, line in zip(
            texts.cells[0].to_pylist(), texts.lines.tolist(), strict=True
        ):
            try:
                records.append(_read_record(text))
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
        columns = [pa.nulls(len(lines))] * len(self.header.names)
        for path, place in self._places.items():
            if place is not None:
                cells = table[path[0]].combine_chunks()
                for key in path[1:]:
                    cells = pc.struct_field(cells, [cells.type.get_field_index(key)])
                is_float = pa.types.is_floating(cells.type)
                if is_float and (pc.max(pc.abs(cells)).as_py() or 0) >= 2**53:
                    raise _Surprise  # It may have been whole, and lost digits.
                columns[place] = cells
        return self._checked(Chunk.of(columns, texts.lines))

    def _tabulate(self, records: list[Record], lines: list[int]) -> Chunk:
        values: dict[int, list[Any]] = {}
        unknown: dict[str, int] = {}
        for row, record in enumerate(records):
            for path, value in record.items():
                place = self._learn(path, value)
                if place is None:
                    if value is not None:
                        unknown.setdefault(".".join(path), lines[row])
                elif value is not None:
                    if place not in values:
                        values[place] = [None] * len(records)
                    name = self.header.names[place]
                    if values[place][row] is None or ".".join(path) == name:
                        values[place][row] = value
        self._warn_of_unknown(unknown)
        self._schema = self._schema_so_far()
        columns = [pa.nulls(len(records))] * len(self.header.names)
        self._mixed = set()
        for place, cells in values.items():
            columns[place], is_mixed = _column(cells)
            self._mixed.update([place] * is_mixed)
        return self._checked(Chunk.of(columns, np.array(lines, np.int64)))

    def _learn(self, path: Path, value: Any) -> int | None:
        """Note a value's type for pyarrow, and return the place of its column."""
        if path in self._places:
            place = self._places[path]
        else:
            place = self.header.find(".".join(path).strip())
            self._awaited.discard(place)
            if len(self._places) > len(self.header.names) + _SPARE_KEYS:
                return place
            self._places[path], self._types[path] = place, pa.null()
        kind = _type_of(value)
        if value is not None and kind is not self._types[path]:
            is_narrower = value == [] or type(value) is int
            keeps = self._types[path] == pa.float64() or pa.types.is_list(
                self._types[path]
            )
            if not (is_narrower and keeps):
                self._types[path] = kind
        return place

    def _schema_so_far(self) -> pa.Schema | None:
        places = [place for place in self._places.values() if place is not None]
        if len(places) > len(set(places)) or len(self._places) > 2 * len(places) + 50:
            return None
        tree: dict[str, Any] = {}
        for path, kind in self._types.items():
            branch = tree
            for key in path[:-1]:
                if not isinstance(branch.get(key), dict):
                    if branch.get(key, pa.null()) != pa.null():
                        return None  # It is an object here, and a value elsewhere.
                    branch[key] = {}
                branch = branch[key]
            if branch.setdefault(path[-1], kind) is not kind and kind != pa.null():
                return None
        return pa.schema(list(_struct(tree)))

    def _checked(self, rows: Chunk) -> Chunk:
        is_empty = np.ones(len(rows.lines), bool)
        for cells in rows.cells.columns:
            if cells.null_count == 0:
                return rows
            if cells.null_count < len(cells):
                is_empty &= cells.is_null().to_numpy(zero_copy_only=False)
        if is_empty.any():
            line = rows.lines[np.argmax(is_empty)]
            self._report.warn("this record has a value for none of the columns.", line)
        return rows

    def _warn_of_unknown(self, lines: dict[str, int]) -> None:
        if not lines:
            return
        text = f"keys that are not among the model's are left out: {listed([*lines])}."
        if self._is_training:
            text = (
                f"keys that the first rows lack are left out: {listed([*lines])}. To "
                "use one, name it with `numeric=` or `text=`."
            )
        self._report.warn(text, min(lines.values()), topic="unknown keys")


class _Surprise(Exception):
    """pyarrow might not read these lines as Python does."""


def named_features(options: Options) -> list[str]:
    return options.features if isinstance(options.features, list) else []


def _read_record(text: str) -> Record:
    """Return a line's values by their paths, or raise a ValueError with the cause."""
    try:
        pairs = _decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"this is not a whole JSON object ({error.msg}: character {error.colno})."
        ) from None
    except (RecursionError, ValueError):
        raise ValueError(
            "the JSON is nested too deeply, or a number is too long."
        ) from None
    if type(pairs) is not tuple:
        raise ValueError(f"expected a JSON object, but found {shown(text)}.")
    record: Record = {}
    _flatten(pairs, (), record)
    return record


def _flatten(pairs: tuple[tuple[str, Any], ...], above: Path, record: Record) -> None:
    if len(above) > _MAX_DEPTH:
        raise ValueError(f"objects are nested deeper than the limit of {_MAX_DEPTH}.")
    for key, value in pairs:
        path = (*above, key if key.isascii() else _encodable(key))
        if type(value) is tuple:
            _flatten(value, path, record)
        elif path in record:
            raise ValueError(f"the key {shown('.'.join(path))} is there twice.")
        else:  # An array is left out, so only its type is of use.
            record[path] = value[:1] if type(value) is list else value


def _type_of(value: Any) -> pa.DataType:
    if type(value) is list:
        first = type(value[0]) if value else None
        return pa.list_(_TYPES.get(float if first is int else first, pa.null()))
    return _TYPES.get(type(value), pa.null())


def _struct(tree: dict[str, Any]) -> pa.StructType:
    return pa.struct(
        {k: _struct(v) if isinstance(v, dict) else v for k, v in tree.items()}
    )


def _column(values: list[Any]) -> tuple[pa.Array, bool]:
    """Return cells of the one type that holds them exactly, or else text, and which."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        return pa.array([None if v is None else [] for v in values]), False
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowInvalid, OverflowError, UnicodeError):
            return pa.array(
                values, _TYPES[float if float in kinds else min(kinds)]
            ), False
    return pa.array([_as_text(value) for value in values], pa.string()), kinds != {str}


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    if type(value) is str:
        return _encodable(value)
    return "[...]" if type(value) is list else json.dumps(value)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
