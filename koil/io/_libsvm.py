"""LIBSVM (SVMlight) files: ``label [qid:n] index:value ... [# comment]``."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from koil._features.limits import MAX_INDEX
from koil._features.report import Reporter, shown
from koil.io._lines import Lines
from koil.io._rows import Chunk, matches, without_bad_rows
from koil.io._typed import NUMBER

# These patterns are read by both Python's engine and pyarrow's.
_PAIR = rf"[0-9]+:{NUMBER}"
_LABEL = r"[^ \t\n\v\f\r:]+"
_LINE = rf"^(?:{_LABEL}|{_PAIR})(?:[ \t]+{_PAIR})*$"

_COMMENT = re.compile(rb"#[^\n]*")
_QUERY_ID = re.compile(rb"(?<![^ \t\n])qid:[^ \t\n:]+(?=[ \t\n])")


def looks_like_libsvm(lines: Lines, *, expected: bool | None) -> bool:
    """Judge by the first line that is not blank or a comment, and put all back.

    In doubt, the answer is the one `expected`, if the caller has an expectation.
    """
    words = lines.peek(comment="#").partition("#")[0].split()
    if not words:
        return bool(expected)
    first, *rest = words
    numbered = bool(re.fullmatch(f"{NUMBER}|{_PAIR}", first))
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

    def __init__(self, chunks: Iterator[Chunk], report: Reporter) -> None:
        self._chunks, self.report = chunks, report

    def __iter__(self) -> Iterator[Chunk]:
        return self._chunks


def parse_libsvm(lines: Lines) -> Iterator[Chunk]:
    for chunk in lines.filled(clean=_without_extras):
        texts = chunk.cells[0]
        well_formed = matches(texts, _LINE)
        cells, bad_rows = _parse_lines(chunk.where(well_formed).cells[0])
        bad = np.append(
            np.flatnonzero(~well_formed), np.flatnonzero(well_formed)[bad_rows]
        )
        bad = np.unique(bad)[: None if lines.report.skips_bad_rows else 1]
        faults = {int(chunk.lines[i]): _explain(texts[i].as_py()) for i in bad}
        rows = Chunk(cells, chunk.lines[well_formed])
        yield from without_bad_rows(rows, faults, lines.report)


def _without_extras(block: bytes) -> bytes:
    if b"#" in block:
        block = _COMMENT.sub(b"", block)
    return _QUERY_ID.sub(b"", block) if b"qid:" in block else block


def _parse_lines(texts: pa.Array) -> tuple[pa.RecordBatch, NDArray[np.int64]]:
    """Parse well-formed lines, and say which of them hold what they may not."""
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
    return cells, rows[bad]


def _explain(text: str) -> str:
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
        elif not re.fullmatch(NUMBER, value) or np.isinf(float(value)):
            fault = "has a value that is not a finite number"
        elif float(index) in seen:
            fault = "repeats an index of this row"
        else:
            seen.add(float(index))
            continue
        return f"{shown(word)} {fault}."
    raise AssertionError(f"No fault in {text!r}.")
