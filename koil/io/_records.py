"""Split CSV records in Python: for headers, and the odd line that pyarrow misreads."""

import re
from functools import cache

from koil._features.limits import MAX_COLUMNS


class OpenQuote(Exception):
    """The text ends inside quotes."""


class StrayQuote(Exception):
    """A quote spans lines, yet its cell goes on after it: it was a slip."""


def split_record(data: bytes, start: int, separator: str) -> tuple[list[bytes], int]:
    """Return the cells of the record at `start`, and where the next record starts.

    Splitting stops a little past the limit on columns.
    """
    end = data.index(b"\n", start)
    if data.find(b'"', start, end) < 0:
        return data[start:end].split(separator.encode(), MAX_COLUMNS), end + 1
    pattern = _cell_pattern(separator)
    cells: list[bytes] = []
    while len(cells) <= MAX_COLUMNS:
        cell = pattern.match(data, start)
        if cell is None:
            raise OpenQuote
        quoted, bare, ending = cell.groups(b"")
        if b"\n" in quoted and bare.strip():
            raise StrayQuote
        cells.append(quoted.replace(b'""', b'"') + bare)
        start = cell.end()
        if ending == b"\n":
            return cells, start
    return cells, data.index(b"\n", start) + 1


def join_record(cells: list[bytes], separator: str) -> bytes:
    quoted = (b'"' + cell.replace(b'"', b'""') + b'"' for cell in cells)
    return separator.encode().join(quoted) + b"\n"


def squeeze_spaces(block: bytes) -> bytes:
    """Turn columns that are lined up with spaces into ones separated by one space."""
    return re.sub(rb"(?m)^ +| +$| +(?= )", b"", block)


@cache
def _cell_pattern(separator: str) -> re.Pattern[bytes]:
    mark = re.escape(separator)
    spaces = "" if separator == " " else " *+"
    quoted = rf'{spaces}"((?:[^"]++|"")*+)"|(?!{spaces}")'
    return re.compile(rf"(?:{quoted})([^{mark}\n]*+)([{mark}\n])".encode())
