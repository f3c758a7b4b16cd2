"""Find a schema's columns in a file, and hand their cells to the encoder."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from koil._features import Encoder, LabelEncoder, Schema
from koil._features.columns import Column
from koil._features.layouts import TableLayout
from koil._features.report import Reporter, shown
from koil._features.series import as_series
from koil._features.tables import ColumnTable
from koil.io._batches import Batch, encode_in_order
from koil.io._infer import classes_of, infer_schema, is_flat
from koil.io._limits import BATCH_CELLS, SAMPLE_CELLS, SAMPLE_ROWS
from koil.io._options import Options
from koil.io._rows import Chunk, Table, as_text, peek


class TableBatches:
    """Encodes a table by a schema, which it learns first if there is none."""

    def __init__(
        self, table: Table, schema: Schema | None, options: Options, report: Reporter
    ) -> None:
        self._frozen, self._report = options.frozen, report
        self._header = header = table.header
        n_rows = min(SAMPLE_ROWS, SAMPLE_CELLS // len(header.names))
        sample, self._rows = peek(iter(table), 1 if options.frozen else n_rows)
        if schema is None:
            schema = infer_schema(table, sample, options, report)
        elif schema.label is None and schema.version > 1:
            schema = self._with_label(
                schema, options.label or table.label, sample, options
            )
        assert isinstance(schema._layout, TableLayout)
        self.schema, self._layout = schema, schema._layout
        self.n_unlabelled = 0

        self._places = self._match_columns()
        self._label = None if schema.label is None else header.find(schema.label)
        self._id = self._choose(options.id_column, "id_column")
        self._weight = self._choose(options.weight, "weight")
        self._encoder = Encoder(schema, report)
        if schema._classes is not None:
            self._labels = LabelEncoder(
                schema._classes,
                schema._missing,
                report,
                frozen=options.frozen,
                name=schema.label,
            )
        encoders = [(self._encoder, self._features)]
        if self._weight is not None:
            column = Column(header.names[self._weight], "number")
            layout = TableLayout(None, [column], [column.name], True, None)
            self._weights = Encoder(Schema(layout, None), report)
            encoders.append((self._weights, self._weight_cells))
        for encoder, cells_of in encoders if sample is not None else ():
            assert sample is not None
            encoder.settle_styles(
                cells_of(sample),
                decimal=options.decimal,
                dates=options.dates,
                separator=table.separator,
                learning=not options.frozen,
            )

    def __iter__(self) -> Iterator[Batch]:
        # Wide batches get more cells, as each column of a batch has a fixed cost.
        step = max(BATCH_CELLS // self.schema.n_features, 64)
        for rows in self._rows:
            for start in range(0, len(rows.lines), step):
                part = rows.part(start, start + step)
                yield from encode_in_order(self._encode, part, self._report)

    def _choose(self, name: str | None, option: str) -> int | None:
        return None if name is None else self._header.choose(name, option, self._report)

    def _with_label(
        self, schema: Schema, label: str | None, sample: Chunk | None, options: Options
    ) -> Schema:
        """A model from Python may not know what its label is called in a file."""
        if (place := self._choose(label, "label")) is None:
            return schema
        labels = pa.nulls(0) if sample is None else self._cells(sample, place)
        classes = schema._classes or classes_of(labels, options, self._report)
        return schema.with_label(self._header.names[place], classes)

    def _match_columns(self) -> list[int]:
        wanted = [column.name for column in self._layout.columns]
        if not self._frozen:
            if self._layout.label is None or self.schema._classes is None:
                advice = "name one with `label=`" if self.schema.version > 1 else ""
                raise ValueError(
                    "This schema has no label column, so "
                    f"{advice or 'it must be frozen'}."
                )
            wanted.append(self._layout.label)
        places = self._header.match(wanted, self._report)
        for name in wanted:
            if (
                name in self._header.repeated
                and f"{name} (2)" not in self._layout.names
            ):
                raise self._report.error(
                    f"more than one column is called {shown(name)}."
                )
        return places[: len(self._layout.columns)]

    def _cells(self, rows: Chunk, place: int) -> pa.Array:
        cells = rows.cells.column(place)
        if cells.type != pa.string() and not is_flat(cells.type):
            name = self._header.names[place]
            raise self._report.error(f"column {shown(name)} holds {cells.type}.")
        return cells

    def _features(self, rows: Chunk) -> ColumnTable:
        columns = {}
        for column, place in zip(self._layout.columns, self._places, strict=True):
            cells = self._cells(rows, place)
            # Version 1 has listed categories as pyarrow spells them.
            is_listed = column.kind in ("text", "numbered")
            columns[column.name] = as_series(as_text(cells) if is_listed else cells)
        return ColumnTable(columns, len(rows.lines))

    def _weight_cells(self, rows: Chunk) -> ColumnTable:
        assert self._weight is not None
        cells = as_series(self._cells(rows, self._weight))
        return ColumnTable({self._header.names[self._weight]: cells}, len(rows.lines))

    def _read_weights(self, rows: Chunk) -> NDArray[np.float64]:
        table = self._weight_cells(rows)
        weights = self._weights.encode(table, learning=False, lines=rows.lines)[:, 0]
        if not (is_good := weights >= 0).all():
            (name,) = table.names
            raise self._report.error(
                f"the weight in column {shown(name)} is missing or negative.",
                rows.lines[np.argmin(is_good)],
                field=name,
            )
        return weights

    def _encode(self, rows: Chunk) -> Batch:
        y, n_rows = None, len(rows.lines)
        if self._label is not None and self.schema._classes is not None:
            y = self._labels.encode(self._cells(rows, self._label), rows.lines)
            keep = self._labels.keep(y, rows.lines)
            rows, y = rows.where(keep), y[keep]
        weights = None if self._weight is None else self._read_weights(rows)
        ids = None
        if self._id is not None:
            texts = pc.ascii_trim_whitespace(as_text(self._cells(rows, self._id)))
            ids = texts.fill_null("").to_pylist()
        features = self._features(rows)
        X = self._encoder.encode(features, learning=not self._frozen, lines=rows.lines)
        self.n_unlabelled += n_rows - len(X)
        return Batch(X, y, rows.lines, ids, weights, features)
