"""LIBSVM (SVMlight) files: ``label [qid:n] index:value ... [# comment]``."""

import re
import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from koil._estimators.features import MAX_DENSIFIED_FEATURES
from koil.io._cells import key
from koil.io._labels import LabelEncoder, infer_classes
from koil.io._limits import MAX_INDEX, SAMPLE_CELLS, SAMPLE_ROWS
from koil.io._lines import Lines, split_lines
from koil.io._options import Options
from koil.io._report import Report, shown
from koil.io._rows import Batch, Rows, encode_until_error, matches, peek
from koil.io._schema import Schema, SparseLayout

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


class LibsvmBatches:
    """Encodes a LIBSVM file by a schema, which it learns first if there is none."""

    def __init__(
        self, lines: Lines, schema: Schema | None, options: Options, *, whole: bool
    ) -> None:
        self._report = report = lines.report
        if options.id_column or options.ignore or options.text or options.numeric:
            raise report.error("a LIBSVM file has no named columns to choose from.")
        self._rows = _parse(lines)
        if schema is None:
            schema = self._infer_schema(options, whole)
        assert isinstance(schema._layout, SparseLayout)
        self.schema, self._layout = schema, schema._layout
        self.n_unlabelled = 0
        self._frozen = options.frozen
        self._labels = LabelEncoder(
            schema._classes, schema._missing, report, frozen=options.frozen
        )

    def __iter__(self) -> Iterator[Batch]:
        for rows in self._rows:
            yield from encode_until_error(self._encode, rows)

    def _infer_schema(self, options: Options, whole: bool) -> Schema:
        first, self._rows = peek(self._rows, 1)
        if first is None:
            raise self._report.error("there are no rows.")
        n_pairs = len(first.cells["indices"].flatten())
        n_rows = min(SAMPLE_ROWS, SAMPLE_CELLS // (n_pairs + 1) + 1)
        n_rows = sys.maxsize if whole else 1 if options.frozen else n_rows
        sample, self._rows = peek(self._rows, n_rows)
        assert sample is not None
        layout = _infer_layout(sample, options, len(sample.lines) < n_rows)
        classes = infer_classes(sample.cells["label"], options, self._report)
        return Schema(layout, classes, sorted({key(text) for text in options.missing}))

    def _encode(self, rows: Rows) -> Batch:
        y = self._labels.encode(rows.cells["label"], rows.lines)
        keep = self._labels.keep(y, rows.lines)
        rows, y = rows.where(keep), y[keep]
        self.n_unlabelled += len(keep) - len(y)

        offsets = rows.cells["indices"].offsets.to_numpy()
        offsets = offsets - offsets[0]
        columns = rows.cells["indices"].flatten().to_numpy() - self._layout.base
        values = rows.cells["values"].flatten().to_numpy()
        inside = (columns >= 0) & (columns < self._layout.width)
        if not inside.all():
            place = np.argmin(inside)
            line = rows.lines[np.searchsorted(offsets, place, side="right") - 1]
            self._warn_outside(columns[place] + self._layout.base, line)
        stored = inside & (values != 0)
        offsets = np.concatenate([[0], np.cumsum(stored)])[offsets]
        shape = (len(y), self._layout.width)
        X = sparse.csr_matrix((values[stored], columns[stored], offsets), shape)
        return Batch(X, y, rows.lines)

    def _warn_outside(self, index: int, line: int) -> None:
        base, width = self._layout.base, self._layout.width
        advice = (
            "The model counts from 1; does this file count from 0 (--index-base)?"
            if index < base
            else "To use them, train a new model with a larger --n-features."
        )
        self._report.warn(
            f"index {index} is outside the model's {base} to {base + width - 1}. Such "
            f"features are left out. {advice}",
            line,
            topic=advice,
        )


def _infer_layout(sample: Rows, options: Options, is_whole: bool) -> SparseLayout:
    indices = sample.cells["indices"].flatten().to_numpy()
    fitted_width = options.features if isinstance(options.features, int) else None
    base = options.index_base
    if base is None:
        # Until the end an index 0 may yet come, and a feature for it costs little.
        base = int((is_whole or bool(fitted_width)) and not (indices == 0).any())
    seen = max(int(indices.max(initial=0)) + 1 - base, 1)
    if fitted_width:
        width = fitted_width
    elif options.n_features is not None:
        base_is_guess = options.index_base is None and not is_whole
        width = min(options.n_features + base_is_guess, MAX_INDEX + 1)
    elif is_whole or len(indices) >= 0.9 * len(sample.lines) * max(seen - 1, 1):
        width = seen  # All is known, or the rows are dense and so show every index.
    elif seen <= MAX_DENSIFIED_FEATURES - 8:
        width = (
            MAX_DENSIFIED_FEATURES  # Any wider, and learners would hold it sparsely.
        )
    else:
        width = min(1 << (16 * seen - 1).bit_length(), MAX_INDEX + 1)
    return SparseLayout(int(base), width)


def _parse(lines: Lines) -> Iterator[Rows]:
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
            yield Rows(cells[:n_good], numbers[:n_good])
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


def _explain(text: str, line: int, report: Report) -> ValueError:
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
