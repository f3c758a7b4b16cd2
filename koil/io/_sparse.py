"""From the rows of a LIBSVM file to sparse batches."""

import sys
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from koil._estimators.features import MAX_DENSIFIED_FEATURES
from koil._features.labels import LabelEncoder
from koil._features.layouts import SparseLayout
from koil._features.limits import MAX_INDEX
from koil._features.schema import Schema
from koil.io._batches import Batch, encode_in_order
from koil.io._infer import classes_of
from koil.io._libsvm import LibsvmTable
from koil.io._limits import MAX_RECENT_VALUES, RECENT_ROWS, SAMPLE_CELLS, SAMPLE_ROWS
from koil.io._options import Options
from koil.io._rows import Chunk, is_heavy, peek


class LibsvmBatches:
    """Encodes a LIBSVM file by a schema, which it learns first if there is none."""

    def __init__(
        self,
        table: LibsvmTable,
        schema: Schema | None,
        options: Options,
        *,
        whole: bool,
    ) -> None:
        self._report = report = table.report
        named = [*options.ignore, *options.text, *options.numeric, *options.words]
        if named or options.id_column or options.weight or options.time:
            raise report.error("a LIBSVM file has no named columns to choose from.")
        self._rows = iter(table)
        if schema is None:
            schema = self._infer_schema(options, whole)
        elif schema._classes is None:  # It is from a matrix, in Python.
            sample, self._rows = peek(self._rows, 1 if options.frozen else SAMPLE_ROWS)
            labels = [] if sample is None else sample.cells["label"]
            schema = schema.with_label(None, classes_of(labels, options, report))
        assert isinstance(schema._layout, SparseLayout)
        assert schema._classes is not None
        self.schema, self._layout = schema, schema._layout
        self.n_unlabelled = 0
        self._is_limited = options.hashed and not options.frozen
        self._recent = np.zeros(RECENT_ROWS, np.int64)  # Values in each row.
        self._labels = LabelEncoder(
            schema._classes, schema._missing, report, frozen=options.frozen
        )

    def __iter__(self) -> Iterator[Batch]:
        for rows in self._rows:
            n_light = (
                self._n_within_limit(rows) if self._is_limited else len(rows.lines)
            )
            yield from encode_in_order(
                self._encode, rows.part(0, n_light), self._report
            )
            if n_light < len(rows.lines):
                raise self._report.error(
                    f"there are more than the limit of {MAX_RECENT_VALUES:,} values "
                    f"in {RECENT_ROWS} rows, which is too many to keep. Select or hash "
                    "the features first.",
                    rows.lines[n_light],
                )

    def _n_within_limit(self, rows: Chunk) -> int:
        sizes = np.concatenate([self._recent, np.diff(rows.cells["indices"].offsets)])
        self._recent, totals = sizes[-RECENT_ROWS:], np.cumsum(sizes)
        is_over = totals[RECENT_ROWS:] - totals[:-RECENT_ROWS] > MAX_RECENT_VALUES
        return int(is_over.argmax()) if is_over.any() else len(is_over)

    def _infer_schema(self, options: Options, whole: bool) -> Schema:
        first, self._rows = peek(self._rows, 1)
        if first is None:
            raise self._report.error("there are no rows.")
        n_pairs = len(first.cells["indices"].flatten())
        n_rows = min(SAMPLE_ROWS, SAMPLE_CELLS // (n_pairs + 1) + 1)
        n_rows = sys.maxsize if whole else 1 if options.frozen else n_rows
        sample, self._rows = peek(self._rows, n_rows)
        assert sample is not None
        layout = _infer_layout(
            sample,
            options,
            whole or (len(sample.lines) < n_rows and not is_heavy(sample)),
        )
        classes = classes_of(sample.cells["label"], options, self._report)
        return Schema(layout, classes, options.missing_keys)

    def _encode(self, rows: Chunk) -> Batch:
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
            "The model counts from 1; does this file count from 0 (`index_base=0`)?"
            if index < base
            else "To use them, train a new model with a larger `n_features=`."
        )
        self._report.warn(
            f"index {index} is outside the model's {base} to {base + width - 1}. Such "
            f"features are left out. {advice}",
            line,
            topic=advice,
        )


def _infer_layout(sample: Chunk, options: Options, is_whole: bool) -> SparseLayout:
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
