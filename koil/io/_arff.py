"""Weka's ARFF, and KEEL's form of it: `@attribute` lines, then `@data`, then rows."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from koil._features.names import Names, check_width
from koil._features.report import shown
from koil.io._lines import Lines
from koil.io._rows import Chunk, matches
from koil.io._typed import split_cells, typed_rows, with_nulls

# These patterns are read by both Python's engine and pyarrow's.
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CELL = rf"""[ \t]*(?:(?:{_QUOTED})[ \t]*|[^,'" \t][^,]*|)"""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(\{{|[a-zA-Z]+)(.*)")
_DATE_CODES = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


class ArffTable:
    """Rows with numbers where attributes are numeric, and text elsewhere."""

    has_header = True
    separator: str | None = None

    def __init__(self, lines: Lines) -> None:
        self._report = lines.report
        self.label: str | None = None
        self._names: list[str] = []
        self._numbers: list[str | None] = []
        self._dates: dict[int, str] = {}
        self._texts = self._read_header(lines.filled(comment="%"))
        self.header = Names(self._names)
        self.declared: Collection[int] = set(range(len(self._names))) - set(self._dates)

    def __iter__(self) -> Iterator[Chunk]:
        for texts in self._texts:
            faults: dict[int, str] = {}
            cells, texts = self._split(texts, faults)
            for rows in typed_rows(cells, texts, self._numbers, faults, self._report):
                columns = rows.cells.columns
                for place, pattern in self._dates.items():
                    columns[place] = _as_times(columns[place], pattern)
                yield Chunk.of(columns, rows.lines)

    def _read_header(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Return the lines after `@data`."""
        for chunk in chunks:
            for index, line in enumerate(chunk.lines):
                text = chunk.cells[0][index].as_py()
                keyword, rest = [*text.split(None, 1), "", ""][:2]
                keyword = keyword.lower()
                if keyword == "@attribute":
                    self._declare(rest, line)
                elif keyword in ("@output", "@outputs"):
                    self.label = None if "," in rest else _unquoted(rest) or None
                elif keyword == "@data" and self._names:
                    return chain([chunk.part(index + 1, len(chunk.lines))], chunks)
                elif keyword not in ("@relation", "@input", "@inputs"):
                    raise self._report.error(
                        f"expected @attribute lines and then @data, not {shown(text)}.",
                        line,
                    )
        raise self._report.error("there is no @data line.")

    def _declare(self, text: str, line: int) -> None:
        found = _ATTRIBUTE.match(text)
        kind = found[2].lower() if found else ""
        is_number = kind in ("numeric", "real", "integer")
        if not found or not (is_number or kind in ("{", "string", "date")):
            raise self._report.error(
                f"the attribute {shown(text)} is not numeric, nominal, a string or a "
                "date. A name with spaces needs quotes.",
                line,
            )
        if kind == "date":
            self._dates[len(self._names)] = _unquoted(found[3].strip())
        self._names.append(_unquoted(found[1]))
        self._numbers.append(self._names[-1] if is_number else None)
        check_width(len(self._names), self._report, line)

    def _split(self, texts: Chunk, faults: dict[int, str]) -> tuple[pa.Array, Chunk]:
        lines, separator = texts.cells[0], ","
        is_plain = not matches(lines, "['\"%{]").any()
        if not is_plain:
            before_comment = rf"""^((?:{_QUOTED}|[^'"])*?)[ \t]%.*"""
            lines = pc.replace_substring_regex(lines, before_comment, r"\1")
            for is_bad, reason in [
                (
                    matches(lines, r"^\{"),
                    "this is sparse ARFF. Save it dense, or as LIBSVM.",
                ),
                (matches(lines, r",\s*\{[^,]*\}$"), "a row's {weight} is not read."),
                (
                    ~matches(lines, f"^{_CELL}(,{_CELL})*$"),
                    "a quote is not closed at the end of its cell.",
                ),
            ]:
                for line in texts.lines[is_bad].tolist():
                    faults.setdefault(line, reason)
            # No line holds a line feed, so that can mark the commas outside quotes.
            separator = "\n"
            lines = pc.binary_join_element_wise(lines, ",", "")
            lines = pc.replace_substring_regex(lines, f"({_CELL}),", "\\1\n")
            lines = pc.utf8_slice_codeunits(lines, 0, -1)
        texts = Chunk.of([lines], texts.lines)
        cells, texts = split_cells(texts, separator, len(self._names), faults)
        cells = with_nulls(pc.ascii_trim_whitespace(cells), ["", "?", "<null>"])
        if not is_plain:
            inside = pc.utf8_slice_codeunits(cells, 1, -1)
            inside = _unescaped(inside)
            cells = pc.if_else(matches(cells, "^['\"]"), inside, cells)
        return cells, texts


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _unescaped(cells: pa.Array) -> pa.Array:
    if not matches(cells, r"\\").any():
        return cells
    controls = {"n": "\n", "r": "\r", "t": "\t"}
    texts = [
        text and re.sub(r"\\(.)", lambda found: controls.get(found[1], found[1]), text)
        for text in cells.to_pylist()
    ]
    return pa.array(texts, pa.string())


def _as_times(cells: pa.Array, java_pattern: str) -> pa.Array:
    """Rewrite dates in ISO order. Any that do not fit the pattern are left alone."""
    pattern = java_pattern.replace("'T'", "T")
    for java, code in _DATE_CODES.items():
        pattern = pattern.replace(java, code)
    if "%d" not in pattern or re.search("(?<!%)[a-zA-SU-Z]", pattern):
        return cells
    times = pc.strptime(cells, pattern, "s", error_is_null=True)
    iso = pc.strftime(times, "%Y-%m-%d %H:%M:%S" if "%H" in pattern else "%Y-%m-%d")
    return pc.coalesce(iso, cells)
