"""From the cells of a CSV or Parquet file to batches."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from koil.io._cells import MISSING
from koil.io._columns import Column, Encoder, FlagEncoder, TextEncoder
from koil.io._dates import DateEncoder, TimeEncoder
from koil.io._infer import infer_schema, is_flat
from koil.io._labels import LabelEncoder
from koil.io._limits import BATCH_CELLS, SAMPLE_CELLS, SAMPLE_ROWS
from koil.io._names import Names
from koil.io._numbers import FittedEncoder, NumberEncoder, UndecidedEncoder
from koil.io._options import Options
from koil.io._quantities import QuantityEncoder
from koil.io._report import Reporter, shown
from koil.io._rows import Batch, Chunk, Table, as_text, encode_until_error, peek
from koil.io._schema import Schema, TableLayout


class TableBatches:
    """Encodes a table by a schema, which it learns first if there is none."""

    def __init__(
        self, table: Table, schema: Schema | None, options: Options, report: Reporter
    ) -> None:
        self._options, self._report = options, report
        header = table.header
        n_rows = min(SAMPLE_ROWS, SAMPLE_CELLS // len(header.names))
        sample, self._rows = peek(iter(table), 1 if options.frozen else n_rows)
        if schema is None:
            schema = infer_schema(table, sample, options, report)
        assert isinstance(schema._layout, TableLayout)
        self.schema, self._layout = schema, schema._layout
        self.n_unlabelled = 0

        self._places = self._match_columns(header)
        label = self._layout.label
        self._label = None if label is None else header.find(label)
        self._id = None
        if options.id_column is not None:
            self._id = header.choose(options.id_column, "--id", report)
        self._labels = LabelEncoder(
            schema._classes, schema._missing, report, frozen=options.frozen
        )
        self._encoders = [self._encoder(column) for column in self._layout.columns]
        self._starts = np.cumsum([0] + [c.width for c in self._layout.columns])
        if sample is not None:
            for place in [*self._places, self._label, self._id]:
                if place is not None and not is_flat(kind := sample.cells[place].type):
                    raise report.error(
                        f"column {shown(header.names[place])} holds {kind}."
                    )
            self._settle_styles(sample, table.separator)

    def __iter__(self) -> Iterator[Batch]:
        # Wide batches get more cells, as each column of a batch has a fixed cost.
        step = max(BATCH_CELLS // int(self._starts[-1]), 64)
        for rows in self._rows:
            for start in range(0, len(rows.lines), step):
                yield from encode_until_error(
                    self._encode, rows.part(start, start + step)
                )

    def _match_columns(self, header: Names) -> list[int]:
        wanted = [column.name for column in self._layout.columns]
        if not self._options.frozen:
            if self._layout.label is None:
                raise ValueError(
                    "This schema has no label column, so it must be frozen."
                )
            wanted.append(self._layout.label)
        places = header.match(wanted, self._report)
        for name in wanted:
            if name in header.repeated and f"{name} (2)" not in self._layout.names:
                raise self._report.error(
                    f"more than one column is called {shown(name)}."
                )
        return places[: len(self._layout.columns)]

    def _encoder(self, column: Column) -> Encoder:
        options, report = self._options, self._report
        missing = MISSING | set(self.schema._missing)
        if column.kind in ("text", "numbered"):
            return TextEncoder(column, missing, report, frozen=options.frozen)
        if column.kind == "flag":
            return FlagEncoder(column, missing, report)
        if column.kind == "number":
            encoder = NumberEncoder if options.features is None else FittedEncoder
            return encoder(column, missing, report, options.decimal)
        if column.kind == "empty":
            return UndecidedEncoder(
                column, missing, report, options.decimal, frozen=options.frozen
            )
        if column.kind == "time":
            return TimeEncoder(column, missing, report, None)
        return DateEncoder(column, missing, report, options.dates)

    def _settle_styles(self, sample: Chunk, separator: str | None) -> None:
        """Decide how to read 1,234 and 01/02/2024 in each column.

        The option comes first, then the column's other cells, the other columns, the
        training file if it was of the same make, and what the separator implies.
        """
        for kind in (NumberEncoder, DateEncoder):
            evidence: dict[QuantityEncoder, Counter[str]] = {
                encoder: encoder.evidence(sample.cells.column(place))
                for place, encoder in zip(self._places, self._encoders, strict=True)
                if isinstance(encoder, kind)
            }
            in_file = set().union(*evidence.values())
            for encoder, counts in evidence.items():
                if counts and encoder.style is None:
                    encoder.style = counts.most_common(1)[0][0]
                if len(in_file) == 1:
                    encoder.fallback = min(in_file)
                elif encoder.column.style and separator == self._layout.separator:
                    encoder.fallback = encoder.column.style
                elif kind is NumberEncoder and separator in (",", " ", None):
                    encoder.fallback = "."

    def _encode(self, rows: Chunk) -> Batch:
        y, n_rows = None, len(rows.lines)
        if self._label is not None:
            y = self._labels.encode(rows.cells.column(self._label), rows.lines)
            keep = self._labels.keep(y, rows.lines)
            rows, y = rows.where(keep), y[keep]
        X = np.zeros((len(rows.lines), self._starts[-1]))
        if len(X):
            for i, encode in enumerate(self._encoders):
                out = X[:, self._starts[i] : self._starts[i + 1]]
                encode(rows.cells.column(self._places[i]), rows.lines, out)
                if isinstance(encode, QuantityEncoder) and not self._options.frozen:
                    encode.remember_style()
        self.n_unlabelled += n_rows - len(X)
        ids = None if self._id is None else _ids(rows.cells.column(self._id))
        return Batch(X, y, rows.lines, ids)


def _ids(cells: pa.Array) -> list[str]:
    return pc.ascii_trim_whitespace(as_text(cells)).fill_null("").to_pylist()
