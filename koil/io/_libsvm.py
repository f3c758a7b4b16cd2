"""LIBSVM (SVMlight) files: ``label [qid:n] index:value ... [# comment]``."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from koil.io._limits import MAX_INDEX
from koil.io._lines import Lines, split_lines
from koil.io._report import Reporter, shown
from koil.io._rows import Chunk, matches

# These patterns are read by both Python's engine and pyarrow's.
_VALUE = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan))"
_PAIR = rf"[0-9]+:{_VALUE}"
_LABEL = r"[^ \t\n\v\f\r:]+"
_LINE = rf"^(?:{_LABEL}|{_PAIR})(?:[ \t]+{_PAIR})*$"

_COMMENT = re.compile(rb"#[^\n]*")
_QUERY_ID = re.compile(rb"(?<![^ \t\n])qid:[^ \t\n:]+(?=[ \t\n])")


def looks_like_libsvm(lines: Lines, *, expected: bool | None) -> bool:
    """Judge by the first line that is not blank or a comment, and put all back.

    In doubt, the answer is the one `expected`, if the caller has an expectation.
    """
    seen, line = b"", None
    while line is None and len(seen) < 2**24 and (block := lines.take()[0]):
        seen += block
        line = re.search(rb"(?m)^[ \t]*([^#\s][^#\n]*)", block)
    lines.put_back(seen)
    if line is None:
        return bool(expected)
    first, *rest = line[1].decode().split() or [""]
    numbered = bool(re.fullmatch(f"{_VALUE}|{_PAIR}", first))
    if expected and not re.search("[,;|]", first):
        return True
    if not rest:
        return expected is None and (numbered or first.isalnum())
    pairs = re.match(r"(qid|-?[0-9]+):[^,;]*$", rest[0]) and not re.search(
        "[;|]", first
    )
    return bool(pairs) and (numbered or expected is not False)


class LibsvmTable:
    """Rows as three columns: "label", sorted "indices", and "values"."""

    def __init__(self, lines: Lines) -> None:
        self._lines, self.report = lines, lines.report

    def __iter__(self) -> Iterator[Chunk]:
        return _parse(self._lines)


def _parse(lines: Lines) -> Iterator[Chunk]:
    """Yield rows as a label, sorted indices and values, up to the first bad line."""
    while True:
        block, first = lines.take()
        if not block:
            return
        if b"#" in block:
            block = _COMMENT.sub(b"", block)
        if b"qid:" in block:
            block = _QUERY_ID.sub(b"", block)
        texts = pc.ascii_trim_whitespace(split_lines(block))
        filled = pc.binary_length(texts).to_numpy() > 0
        texts, numbers = texts.filter(filled), first + np.flatnonzero(filled)
        cells, n_good = _parse_lines(texts)
        if n_good:
            yield Chunk(cells[:n_good], numbers[:n_good])
        if n_good < len(texts):
            raise _explain(texts[n_good].as_py(), numbers[n_good], lines.report)


def _parse_lines(texts: pa.Array) -> tuple[pa.RecordBatch, int]:
    """Return the parsed lines, and how many come before the first bad one."""
    well_formed = matches(texts, _LINE)
    texts = texts[: len(texts) if well_formed.all() else np.argmin(well_formed)]

    words = pc.ascii_split_whitespace(pc.replace_substring(texts, ":", " "))
    bounds, words = words.offsets.to_numpy(), words.flatten()
    n_pairs, has_label = np.divmod(np.diff(bounds), 2)
    labels = words.take(pa.array(bounds[:-1], mask=has_label == 0))
    in_pair = np.ones(len(words), bool)
    in_pair[bounds[:-1][has_label == 1]] = False
    numbers = words.filter(in_pair).cast(pa.float64()).to_numpy()
    indices, values = numbers[::2], numbers[1::2]

    bad = (indices > MAX_INDEX) | np.isinf(values)
    indices = np.minimum(indices, MAX_INDEX).astype(np.int32)
    rows = np.repeat(np.arange(len(texts), dtype=np.int64), n_pairs)
    places = rows * (MAX_INDEX + 1) + indices
    if (np.diff(places) <= 0).any():
        order = np.argsort(places, kind="stable")
        indices, values = indices[order], values[order]
        bad[1:] |= np.diff(places[order]) == 0

    offsets = np.concatenate([[0], np.cumsum(n_pairs)])
    lists = [pa.LargeListArray.from_arrays(offsets, a) for a in (indices, values)]
    cells = pa.record_batch([labels, *lists], ["label", "indices", "values"])
    return cells, int(rows[np.argmax(bad)]) if bad.any() else len(texts)


def _explain(text: str, line: int, report: Reporter) -> ValueError:
    """Say what is wrong with a line that `_parse_lines` refused."""
    words = re.split("[ \t]+", text)
    if re.fullmatch(_LABEL, words[0]):
        del words[0]
    seen = set()
    for word in words:
        index, _, value = word.partition(":")
        if not re.fullmatch("[0-9]+", index) or ":" not in word:
            fault = "is not index:value, with a whole index of 0 or more"
        elif float(index) > MAX_INDEX:
            fault = f"has an index past the limit of {MAX_INDEX:,}"
        elif not re.fullmatch(_VALUE, value) or np.isinf(float(value)):
            fault = "has a value that is not a finite number"
        elif float(index) in seen:
            fault = "repeats an index of this row"
        else:
            seen.add(float(index))
            continue
        return report.error(f"{shown(word)} {fault}.", line)
    raise AssertionError(f"No fault in {text!r}.")
