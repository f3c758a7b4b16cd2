"""LIBSVM (SVMlight) files: ``label [qid:n] index:value ... [# comment]``."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from koil._records import MAX_INDEX, Names, Reporter, Schema, as_series, shown
from koil.io._chunks import (
    SAMPLE_BYTES,
    SAMPLE_CELLS,
    SAMPLE_ROWS,
    Chunk,
    Dialect,
    Expected,
    LineNumbers,
    Parser,
    peek,
    without_bad_rows,
)
from koil.io._lines import NUMBER, Lines, matches

# A Detector keeps some hundreds of rows, several times over.
MAX_RECENT_VALUES, RECENT_ROWS = 4_000_000, 500
_NARROW = 64  # Any wider, and learners would hold the rows sparsely.

# These patterns are read by both Python's engine and pyarrow's.
_PAIR = rf"[0-9]+:{NUMBER}"
_LABEL = r"[^ \t\n\v\f\r:]+"
_LINE = rf"^(?:{_LABEL}|{_PAIR})(?:[ \t]+{_PAIR})*$"

_COMMENT = re.compile(rb"#[^\n]*")
_QUERY_ID = re.compile(rb"(?<![^ \t\n])qid:[^ \t\n:]+(?=[ \t\n])")


class LibsvmParser(Parser):
    """Rows in which an index is its own column, until `within` shifts and cuts them."""

    header = Names([])

    def __init__(self, lines: Lines) -> None:
        self._lines, self._report = lines, lines.report

    def __iter__(self) -> Iterator[Chunk]:
        for texts, lines in self._lines.filled(clean=_without_extras):
            well_formed = matches(texts, _LINE)
            chunk, bad_rows = _parse(texts.filter(well_formed), lines[well_formed])
            bad = np.union1d(
                np.flatnonzero(~well_formed), np.flatnonzero(well_formed)[bad_rows]
            )[: None if self._report.skips_bad_rows else 1]
            faults = {int(lines[i]): _explain(texts[i].as_py()) for i in bad}
            yield from without_bad_rows(chunk, faults, self._report)

    def highest_index(self) -> int:
        """Read to the end, for nothing but the digits before each colon."""
        highest = 0
        for block, _ in self._lines:
            codes = np.frombuffer(_without_extras(block), np.uint8)
            colons = np.flatnonzero(codes == ord(":"))
            indices = np.zeros(len(colons), np.int64)
            goes_on = np.ones(len(colons), bool)
            for place in range(len(str(MAX_INDEX))):
                digits = codes.take(colons - place - 1, mode="wrap") - np.uint8(
                    ord("0")
                )
                if not (goes_on := goes_on & (digits < 10)).any():
                    break
                indices += (digits * goes_on).astype(np.int64) * 10**place
            highest = int(indices[indices <= MAX_INDEX].max(initial=highest))
        return highest


def _without_extras(block: bytes) -> bytes:
    if b"#" in block:
        block = _COMMENT.sub(b"", block)
    return _QUERY_ID.sub(b"", block) if b"qid:" in block else block


def _parse(texts: pa.Array, lines: LineNumbers) -> tuple[Chunk, NDArray[np.int64]]:
    """Parse well-formed lines, and say which of them hold what they may not."""
    words = pc.ascii_split_whitespace(pc.replace_substring(texts, ":", " "))
    bounds, words = words.offsets.to_numpy(), words.flatten()
    n_pairs, has_label = np.divmod(np.diff(bounds), 2)
    labels = words.take(pa.array(bounds[:-1], mask=has_label == 0))
    in_pair = np.ones(len(words), bool)
    in_pair[bounds[:-1][has_label == 1]] = False
    numbers = words.filter(in_pair).cast(pa.float64()).to_numpy()
    indices, values = numbers[::2], numbers[1::2].copy()

    bad = (indices > MAX_INDEX) | np.isinf(values)
    indices = np.minimum(indices, MAX_INDEX).astype(np.int32)
    rows = np.repeat(np.arange(len(texts), dtype=np.int64), n_pairs)
    places = rows * (MAX_INDEX + 1) + indices
    if (np.diff(places) <= 0).any():
        order = np.argsort(places, kind="stable")
        indices, values = indices[order], values[order]
        bad[1:] |= np.diff(places[order]) == 0

    offsets = np.append(0, np.cumsum(n_pairs))
    X = sparse.csr_matrix((values, indices, offsets), (len(texts), MAX_INDEX + 1))
    return Chunk(X, lines, as_series(labels)), rows[bad]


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


def find_width(
    chunks: Iterator[Chunk],
    again: Iterator[Parser] | None,
    dialect: Dialect,
    expected: Expected,
    report: Reporter,
    *,
    whole: bool,
) -> tuple[Schema, bool, Iterator[Chunk]]:
    """Return the indices to make room for, whether that is a guess, and all chunks.

    `again` opens the same files once more, if that can be done.
    """
    first, chunks = peek(chunks, 1)
    if first is None:
        raise report.error("there are no rows.")
    if whole:
        sample = Chunk.concat(list(chunks))
        chunks = iter([sample])
    else:
        n_rows = min(SAMPLE_ROWS, SAMPLE_CELLS // (first.matrix.nnz + 1) + 1)
        n_rows = 1 if expected.is_live else n_rows
        found, chunks = peek(chunks, n_rows)
        sample = found or first
        whole = len(sample) < n_rows and sample.row_sizes().sum() < SAMPLE_BYTES
    indices, base = sample.matrix.indices, dialect.index_base
    if base is None:
        # Until the end an index 0 may yet come, and a feature for it costs little.
        base = int((whole or bool(expected.n_columns)) and not (indices == 0).any())
    seen = max(int(indices.max(initial=0)) + 1 - base, 1)
    if expected.n_columns:
        width = expected.n_columns
    elif dialect.n_features is not None:
        width = dialect.n_features + (dialect.index_base is None and not whole)
    elif whole or len(indices) >= 0.9 * len(sample) * max(seen - 1, 1):
        width = seen  # All is known, or the rows are dense and so show every index.
    else:
        width = _NARROW if seen <= _NARROW - 8 else 1 << (16 * seen - 1).bit_length()
    is_guess = not (whole or expected.n_columns or dialect.n_features)
    if is_guess and again is not None:
        found_later = (p.highest_index() for p in again if isinstance(p, LibsvmParser))
        width, is_guess = max(width, max(found_later) + 1 - base), False
    return Schema.sparse(min(int(width), MAX_INDEX + 1), base), is_guess, chunks


def within(
    chunks: Iterator[Chunk],
    schema: Schema,
    dialect: Dialect,
    report: Reporter,
    *,
    is_guess: bool,
) -> Iterator[Chunk]:
    """Give the rows the columns of a schema. If they were guessed, all must fit."""
    base, width = schema.index_base, schema.n_features
    for chunk in chunks:
        offsets, values = chunk.matrix.indptr, chunk.matrix.data
        columns = chunk.matrix.indices - base
        inside = (columns >= 0) & (columns < width)
        if (is_lost := ~inside & (values != 0)).any():
            place = np.argmax(is_lost)
            line = chunk.lines[np.searchsorted(offsets, place, side="right") - 1]
            index, last = columns[place] + base, base + width - 1
            fault = f"index {index} is outside the model's {base} to {last}."
            if (columns < 0).any() and dialect.index_base is None:
                raise report.error(
                    "index 0 is here, but the model counts from 1. If this file counts "
                    "from 0, renumber it. If not, confirm with `index_base=1`.",
                    chunk.lines[
                        np.searchsorted(offsets, columns.argmin(), "right") - 1
                    ],
                )
            if is_guess:
                raise report.error(
                    f"{fault} A pipe cannot be looked through first, so give its "
                    "highest index with `n_features=`.",
                    line,
                )
            report.warn(
                f"{fault} Such features are left out. To use them, train a new model "
                "with a larger `n_features=`.",
                line,
                topic="index",
            )
        stored = inside & (values != 0)
        offsets = np.append(0, np.cumsum(stored))[offsets]
        X = sparse.csr_matrix(
            (values[stored], columns[stored], offsets), (len(chunk), width)
        )
        yield replace(chunk, rows=X)


def light_enough(chunks: Iterator[Chunk], report: Reporter) -> Iterator[Chunk]:
    """Stop at the row from which the latest ones would be too large to keep."""
    recent = np.zeros(RECENT_ROWS, np.int64)
    for chunk in chunks:
        sizes = np.append(recent, np.diff(chunk.matrix.indptr))
        recent, totals = sizes[-RECENT_ROWS:], np.cumsum(sizes)
        is_over = totals[RECENT_ROWS:] - totals[:-RECENT_ROWS] > MAX_RECENT_VALUES
        if not is_over.any():
            yield chunk
            continue
        if n_light := int(is_over.argmax()):
            yield chunk[:n_light]
        raise report.error(
            f"there are more than the limit of {MAX_RECENT_VALUES:,} values in "
            f"{RECENT_ROWS} rows, which is too many to keep. Select or hash the "
            "features first.",
            chunk.lines[n_light],
        )
