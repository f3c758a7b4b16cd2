"""JSON Lines: an object on each line, which is read as the same dict would be.

Python reads the first records, and any block that holds a surprise. pyarrow reads the
blocks whose keys and types have been seen before.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.json

from koil._records import (
    MAX_COLUMNS,
    InputError,
    Names,
    RecordTable,
    Series,
    as_series,
    flatten,
    loose,
    shown,
)
from koil.io._chunks import (
    SAMPLE_BYTES,
    SAMPLE_ROWS,
    Chunk,
    Expected,
    Parser,
    flat_columns,
    without_bad_rows,
)
from koil.io._lines import SAVE_AS_JSON_LINES, Lines, line_ends

_FILLED_LINE = re.compile(rb"[^ \t\n].*\n")
_FEW_LINES = 100  # Python is done with these before pyarrow has started.
_MAX_CELLS = 2**22  # Of a block that is laid out by column.


class JsonParser(Parser):
    """`header` has the keys of the first records; others may come at any time."""

    is_ragged = True

    def __init__(self, lines: Lines, expected: Expected) -> None:
        self._lines, self._report = lines, lines.report
        self._needed = set(map(loose, expected.needed))
        self._types: pa.Schema | None = None
        self._first = self._read_sample(1 if expected.is_live else SAMPLE_ROWS)
        records = [record for chunk in self._first for record in _records_of(chunk)]
        keys = list(dict.fromkeys(chain.from_iterable(records)))
        self.header = Names(keys[:MAX_COLUMNS])
        if records:
            self.late = self.header.names[len(records[0]) :]
            self._check_not_wrapped(records[0], expected)
        if len(records) == 1 and not expected.is_live:
            self._check_not_a_table(records[0], expected.label)

    def __iter__(self) -> Iterator[Chunk]:
        while self._first:
            yield self._first.pop(0)
        for block, first in self._lines:
            chunk = None
            with suppress(pa.ArrowInvalid):
                chunk = self._parse_as_before(block, first)
            yield from [chunk] if chunk else self._parse(block, first)

    def _read_sample(self, n_lines: int) -> list[Chunk]:
        chunks: list[Chunk] = []
        room, n_read = SAMPLE_BYTES, 0
        while n_read < n_lines and room > 0 and self._lines.skip_blank():
            block, first = self._lines.take()
            for found in islice(_FILLED_LINE.finditer(block), n_lines - n_read):
                end, room, n_read = found.end(), room - len(found[0]), n_read + 1
                if room <= 0:
                    break
            self._lines.put_back(block[end:])
            chunks += filter(len, self._parse(block[:end], first))
            if n_read == n_lines and not chunks:  # All were bad, and skipped.
                n_lines *= 2
        return chunks

    def _parse(self, block: bytes, first: int) -> Iterator[Chunk]:
        records, lines, faults = [], [], {}
        for line, text in enumerate(block.decode().split("\n"), first):
            if text := text.strip(" \t\v\f"):
                try:
                    records.append(_read_record(text))
                    lines.append(line)
                except ValueError as error:
                    faults[line] = str(error)[0].lower() + str(error)[1:]
                    if line == 1 and "over the limit" in faults[line]:
                        faults[line] += f" If it is a whole table, {SAVE_AS_JSON_LINES}"
                    if not self._report.skips_bad_rows:
                        break
        table = RecordTable(records)
        if len(records) >= _FEW_LINES and not faults:
            self._learn_types(block, table)
        chunk = Chunk(table, np.array(lines, np.int64))
        return without_bad_rows(chunk, faults, self._report)

    def _learn_types(self, block: bytes, table: RecordTable) -> None:
        """Let pyarrow look at a block that Python has found to be of a sane shape."""
        earlier, self._types = self._types, None
        n_cells = len(set(chain.from_iterable(table.records))) * len(table)
        if n_cells > min(_MAX_CELLS, 20 * sum(map(len, table.records))):
            return  # Keys that are data would make columns of next to nothing.
        if any(_holds_objects(value) for r in table.records for value in r.values()):
            return  # Their keys have not been counted.
        with suppress(pa.ArrowException):
            fields = _read_by_arrow(block, None).schema
            self._types = pa.schema(_as_written(pa.struct(fields)))
            if earlier is not None and len(earlier) + len(fields) < 1_000:
                both = [earlier, self._types]
                self._types = pa.unify_schemas(both, promote_options="permissive")

    def _parse_as_before(self, block: bytes, first: int) -> Chunk | None:
        """Return None if pyarrow might not read these lines as Python does."""
        if self._types is None:
            return None
        codes, stops = np.frombuffer(block, np.uint8), line_ends(block)
        starts = np.append(0, stops[:-1] + 1)
        filled = np.flatnonzero(stops > starts)
        is_object = (codes[starts] == ord("{")) & (codes[stops - 1] == ord("}"))
        n_cells = len(filled) * _count_fields(pa.struct(self._types))
        if (
            len(filled) < _FEW_LINES
            or n_cells > _MAX_CELLS
            or not is_object[filled].all()
        ):
            return None
        table = _read_by_arrow(block, self._types)
        table.validate(full=True)
        if len(table) != len(filled):
            return None
        columns: dict[str, Series] = {}
        is_each_of_use = not self._needed  # Python must refuse a record of other keys.
        for key, values in zip(table.column_names, table.columns, strict=True):
            for name, cells in flat_columns(key, values.chunk(0)):
                if pa.types.is_list(cells.type):
                    continue
                series = as_series(cells)
                # So large a number may have been whole, and have lost digits.
                is_rounded = (
                    pa.types.is_floating(cells.type)
                    and (abs(np.asarray(series)) >= 2**53).any()
                )
                if is_rounded or name in columns:
                    return None
                columns[name] = series
                is_each_of_use |= not cells.null_count and loose(name) in self._needed
        has_two_spellings = len(set(map(loose, columns))) < len(columns)
        if has_two_spellings or not is_each_of_use:
            return None
        return Chunk.of(columns, first + filled)

    def _check_not_a_table(self, lone: dict[str, object], label: str | None) -> None:
        """pandas writes a whole frame as one object, unless it is told otherwise."""
        is_nested = any("." in key or type(v) is list for key, v in lone.items())
        if is_nested and label and self.header.locate(label) is None:
            raise self._report.error(
                f"this is one JSON document, with no key {shown(label)}. If it holds a "
                f"table, {SAVE_AS_JSON_LINES}"
            )

    def _check_not_wrapped(self, record: dict[str, object], expected: Expected) -> None:
        wanted = [*filter(None, [expected.label]), *expected.needed]
        if any(self.header.find(name) is not None for name in wanted):
            return
        for key, value in record.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                inner = {loose(name) for name in value[0]}
                if len(self.header.names) == 1 or any(
                    loose(name.partition(".")[0]) in inner for name in wanted
                ):
                    raise self._report.error(
                        f"the records are inside the array {shown(key)}. To read them, "
                        f"{SAVE_AS_JSON_LINES}"
                    )


def _records_of(chunk: Chunk) -> list[dict[str, object]]:
    assert isinstance(chunk.rows, RecordTable)
    return chunk.rows.records


def _refuse_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(record := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {shown(key)} is there twice.")
    return record


_decode = json.JSONDecoder(object_pairs_hook=_refuse_repeats).decode


def _read_record(text: str) -> dict[str, object]:
    """Return a line's values under dotted names, or raise a ValueError."""
    try:
        record = _decode(text)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        reason = (
            f"this is not a whole JSON object ({error.msg}: character {error.colno})."
        )
        if text[-1] in "{[,":
            reason += f" If the file is one JSON document, {SAVE_AS_JSON_LINES}"
        raise ValueError(reason) from None
    except (RecursionError, ValueError):
        raise ValueError(
            "the JSON is nested too deeply, or a number is too long."
        ) from None
    if type(record) is not dict:
        raise ValueError(f"expected a JSON object, but found {shown(text)}.")
    return flatten(record)


def _holds_objects(value: object) -> bool:
    return type(value) is list and not {dict, list}.isdisjoint(map(type, value))


def _read_by_arrow(block: bytes, types: pa.Schema | None) -> pa.Table:
    return pa.json.read_json(
        pa.BufferReader(block),
        pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        pa.json.ParseOptions(types, False, "infer" if types is None else "error"),
    )


def _as_written(kind: pa.DataType) -> pa.DataType:
    """Undo pyarrow's guess that a text is a time."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _as_written(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_as_written(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _count_fields(kind: pa.DataType) -> int:
    return 1 + sum(_count_fields(kind.field(i).type) for i in range(kind.num_fields))
