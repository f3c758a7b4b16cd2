"""The text formats that declare their columns: ARFF, and Zeek's logs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from koil._records import Names, Reporter, as_series, check_name, check_width, shown
from koil.io._chunks import Chunk, LineNumbers, Parser, without_bad_rows
from koil.io._lines import NUMBER, Lines, matches

_Run: TypeAlias = tuple[pa.Array, LineNumbers]  # The text and the number of each line.
_Faults: TypeAlias = dict[int, str]

# These patterns are read by both Python's engine and pyarrow's.
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CELL = rf"""[ \t]*(?:(?:{_QUOTED})[ \t]*|[^,'" \t][^,]*|)"""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(\{{|[a-zA-Z]+)(.*)")
_ARFF_FAULTS = {
    r"^\{": "this is sparse ARFF. Save it dense, or as LIBSVM.",
    r",\s*\{[^,]*\}$": "a row's {weight} is not read.",
}
# ARFF describes a date with Java's codes.
_DATE_CODES = {
    java: code
    for code, spellings in {
        "%Y": "yyyy", "%y": "yy", "%B": "MMMM", "%b": "MMM", "%m": "MM M", "%d": "dd d",
        "%A": "EEEE", "%a": "EEE", "%H": "HH H", "%I": "hh h", "%p": "a", "%M": "mm",
        "%S": "ss", "%f": "SSS", "%z": "Z X XX XXX",
    }.items()
    for java in spellings.split()
}  # fmt: skip

_ZEEK_NUMBERS = ("count", "int", "double", "interval", "time")  # A port is a category.
_ZEEK_SPACES = "   "  # The labelled logs of IoT-23 set their last columns apart so.


class ArffParser(Parser):
    """`@attribute` lines, then `@data`, then rows."""

    def __init__(self, lines: Lines) -> None:
        self._report = lines.report
        self._names: list[str] = []
        self._kinds: list[str] = []
        self._date_formats: dict[int, str] = {}
        self._runs = self._read_header(lines.filled(comment="%"))
        self.header = Names(self._names)
        pairs = zip(self.header.names, self._kinds, strict=True)
        self.declared = {name for name, kind in pairs if kind == "text"}

    def __iter__(self) -> Iterator[Chunk]:
        for texts, lines in self._runs:
            faults: _Faults = {}
            cells, lines = self._split(texts, lines, faults)
            columns = _deal(cells, lines, self.header, self._kinds, faults)
            for place, pattern in self._date_formats.items():
                columns[place] = _in_iso_order(columns[place], pattern)
            yield from _good_rows(self.header, columns, lines, faults, self._report)

    def _read_header(self, runs: Iterator[_Run]) -> Iterator[_Run]:
        """Return the lines after `@data`."""
        for texts, lines in runs:
            for index, line in enumerate(lines):
                text = texts[index].as_py()
                keyword, rest = [*text.split(None, 1), "", ""][:2]
                keyword = keyword.lower()
                if keyword == "@attribute":
                    self._declare(rest, line)
                elif keyword in ("@output", "@outputs"):
                    self.label = None if "," in rest else _unquoted(rest) or None
                elif keyword == "@data" and self._names:
                    return chain([(texts[index + 1 :], lines[index + 1 :])], runs)
                elif keyword not in ("@relation", "@input", "@inputs"):
                    raise self._report.error(
                        f"expected @attribute lines and then @data, not {shown(text)}.",
                        line,
                    )
        raise self._report.error("there is no @data line.")

    def _declare(self, text: str, line: int) -> None:
        found = _ATTRIBUTE.match(text)
        kinds = dict.fromkeys(["numeric", "real", "integer"], "number")
        kinds |= {"{": "text", "string": "text", "date": "date"}
        if not found or not (kind := kinds.get(found[2].lower())):
            raise self._report.error(
                f"the attribute {shown(text)} is not numeric, nominal, a string or a "
                "date. A name with spaces needs quotes.",
                line,
            )
        if kind == "date" and (
            pattern := _strptime_format(_unquoted(found[3].strip()))
        ):
            self._date_formats[len(self._names)] = pattern
        self._names.append(_unquoted(found[1]))
        self._kinds.append(kind)
        check_name(self._names[-1], self._report, line)
        check_width(len(self._names), self._report, line)

    def _split(self, texts: pa.Array, lines: LineNumbers, faults: _Faults) -> _Run:
        separator, is_plain = ",", not matches(texts, "['\"%{]").any()
        if not is_plain:
            before_comment = rf"""^((?:{_QUOTED}|[^'"])*?)[ \t]%.*"""
            texts = pc.replace_substring_regex(texts, before_comment, r"\1")
            is_open = ~matches(texts, f"^{_CELL}(,{_CELL})*$")
            reason = "a quote is not closed at the end of its cell."
            faults |= dict.fromkeys(lines[is_open].tolist(), reason)
            for pattern, reason in _ARFF_FAULTS.items():
                faults |= dict.fromkeys(lines[matches(texts, pattern)].tolist(), reason)
            # No line holds a line feed, so that can mark the commas outside quotes.
            separator = "\n"
            texts = pc.binary_join_element_wise(texts, ",", "")
            texts = pc.replace_substring_regex(texts, f"({_CELL}),", "\\1\n")
            texts = pc.utf8_slice_codeunits(texts, 0, -1)
        cells, lines = _split_cells(texts, lines, separator, len(self._names), faults)
        cells = _with_nulls(pc.ascii_trim_whitespace(cells), ["", "?", "<null>"])
        if not is_plain:
            inside = pc.utf8_slice_codeunits(cells, 1, -1)
            if matches(inside, r"\\").any():
                inside = pa.array([t and _unescaped(t) for t in inside.to_pylist()])
            cells = pc.if_else(matches(cells, "^['\"]"), inside, cells)
        return cells, lines


def _unquoted(text: str) -> str:
    return _unescaped(text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _unescaped(text: str) -> str:
    controls = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda found: controls.get(found[1], found[1]), text)


def _strptime_format(java: str) -> str | None:
    """Return None if a code has no counterpart, or there is no day."""
    parts = []
    for found in re.finditer(r"'([^']*)'|([a-zA-Z])\2*|.", java[:100]):
        if found[2] and found[0] not in _DATE_CODES:
            return None
        literal = (found[0] if found[1] is None else found[1]).replace("%", "%%")
        parts.append(_DATE_CODES[found[0]] if found[2] else literal)
    codes = [part for part in parts if part in _DATE_CODES.values()]
    return "".join(parts) if "%d" in codes and len({*codes}) == len(codes) else None


def _in_iso_order(cells: pa.Array, pattern: str) -> pa.Array:
    """Any that do not fit are left alone. Arrow's own way needs a database of zones."""

    def rewritten(text: str) -> str:
        with suppress(ValueError):
            moment = datetime.strptime(text, pattern)
            return str(moment if re.search("%[HI]", pattern) else moment.date())
        return text

    coded = cells.dictionary_encode()
    texts = [rewritten(text) for text in coded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(coded.indices)


class ZeekParser(Parser):
    """Rows below `#fields` and `#types`. Logs may be joined end to end."""

    def __init__(self, lines: Lines) -> None:
        self._report = lines.report
        self._separator, self._has_spaces = "\t", False
        self._missing = {"#unset_field": "-", "#empty_field": "(empty)"}
        self._types: list[str] = []
        self.header = Names([])
        runs = self._runs_of_rows(lines.filled(padding=" "))
        first = next(runs, None)
        if not self.header.names:
            raise self._report.error("there is no #fields line above the rows.")
        self._runs = runs if first is None else chain([first], runs)
        pairs = zip(self.header.names, self._types, strict=False)
        self.declared = {name for name, kind in pairs if kind not in _ZEEK_NUMBERS}

    def __iter__(self) -> Iterator[Chunk]:
        for texts, lines in self._runs:
            width = len(self.header.names)
            types = self._types or [""] * width
            if len(types) != width:
                raise self._report.error(
                    f"the log has {width} #fields but {len(types)} #types.", lines[0]
                )
            if self._has_spaces:
                texts = pc.replace_substring(texts, _ZEEK_SPACES, self._separator)
            faults: _Faults = {}
            cells, lines = _split_cells(texts, lines, self._separator, width, faults)
            cells = _with_nulls(cells, ["", *self._missing.values()])
            kinds = ["number" if kind in _ZEEK_NUMBERS else kind for kind in types]
            columns = _deal(cells, lines, self.header, kinds, faults)
            yield from _good_rows(self.header, columns, lines, faults, self._report)

    def _runs_of_rows(self, runs: Iterator[_Run]) -> Iterator[_Run]:
        """Yield the lines between those with a `#`, and heed these on the way."""
        for texts, lines in runs:
            start, end = 0, len(lines)
            for stop in [*np.flatnonzero(matches(texts, "^#")), end]:
                if stop > start:
                    yield texts[start:stop], lines[start:stop]
                if stop < end:
                    self._heed(texts[stop].as_py(), lines[stop])
                start = stop + 1

    def _heed(self, text: str, line: int) -> None:
        if found := re.fullmatch(r"#separator (?:\\x([0-7][0-9a-fA-F])|(.))", text):
            self._separator = found[2] or chr(int(found[1], 16))
            return
        mended = text.replace(_ZEEK_SPACES, self._separator)
        keyword, *values = mended.split(self._separator)
        if keyword == "#fields" and values:
            check_width(len(values), self._report, line)
            check_name(max(values, key=len), self._report, line)
            self.header, self._types = Names(values), []
            self._has_spaces = _ZEEK_SPACES in text
        elif keyword == "#types":
            self._types = values
        elif keyword in self._missing and values:
            self._missing[keyword] = values[0]


def _split_cells(
    texts: pa.Array, lines: LineNumbers, separator: str, width: int, faults: _Faults
) -> _Run:
    """Return the cells of all lines that have `width` of them, and those lines."""
    rows = pc.split_pattern(texts, separator)
    counts = np.diff(rows.offsets.to_numpy())
    fits = counts == width
    for line, count in zip(lines[~fits].tolist(), counts[~fits], strict=True):
        faults.setdefault(line, f"expected {width} cells but found {count}.")
    return (rows if fits.all() else rows.filter(fits)).flatten(), lines[fits]


def _with_nulls(cells: pa.Array, spellings: Sequence[str]) -> pa.Array:
    is_missing = pc.is_in(cells, pa.array(spellings, pa.string()))
    return pc.if_else(is_missing, None, cells) if is_missing.true_count else cells


def _deal(
    cells: pa.Array,
    lines: LineNumbers,
    header: Names,
    kinds: list[str],
    faults: _Faults,
) -> list[pa.Array]:
    """Deal the cells of whole rows into columns, each of its declared kind."""
    columns = []
    for place, (name, kind) in enumerate(zip(header.names, kinds, strict=True)):
        column = cells.take(np.arange(place, len(cells), len(kinds)))
        if kind == "number":
            column = _as_numbers(column, name, lines, faults)
        elif kind == "bool" and not matches(column, "^[^TF]|..").any():
            column = pc.equal(column, "T")  # As the same log has it in JSON.
        columns.append(column)
    return columns


def _as_numbers(
    cells: pa.Array, name: str, lines: LineNumbers, faults: _Faults
) -> pa.Array:
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        good = matches(cells, f"^({NUMBER}|[-+]?(?i:inf|infinity))$")
        bad = ~good & cells.is_valid().to_numpy(zero_copy_only=False)
        reason = f"column {shown(name)} is declared a number, but holds"
        for line, text in zip(lines[bad], cells.filter(bad).to_pylist(), strict=True):
            faults.setdefault(int(line), f"{reason} {shown(text)}.")
        cells = pc.if_else(good, cells, None)
        values = cells.cast(pa.float64())
    if (pc.max(pc.abs(values)).as_py() or 0) >= 2**53:  # An ID must keep every digit.
        for whole in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return cells.cast(whole)
    return values


def _good_rows(
    header: Names,
    columns: list[pa.Array],
    lines: LineNumbers,
    faults: _Faults,
    report: Reporter,
) -> Iterator[Chunk]:
    series = dict(zip(header.names, map(as_series, columns), strict=True))
    return without_bad_rows(Chunk.of(series, lines), faults, report)
