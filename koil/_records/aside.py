"""Columns that are read beside the features: times of labels, amounts, old scores."""

from dataclasses import replace

import numpy as np

from koil._records.encoder import Encoder, column_encoder
from koil._records.inference import FirstRows
from koil._records.kinds import are_times, hashed_column
from koil._records.names import Hints
from koil._records.report import InputError
from koil._records.schema import DAYS, Column, Schema
from koil._records.tables import (
    ColumnTable,
    Floats,
    Series,
    Table,
    as_series,
)


class SideColumn:
    """Reads one column as numbers, or as times, from table after table.

    Its unit, style and format are chosen once, by the first table that fills it.
    """

    def __init__(self, name: str, *, is_time: bool, time_format: str | None = None):
        self.name, self._is_time, self._format = name, is_time, time_format or ""
        self._encoder: Encoder | None = None
        self.holds_plain_numbers: bool | None = None  # Such as a row's, and no dates.

    def read(self, table: Table, values: Series | None = None) -> Floats:
        """Return the column's numbers or seconds from 1970, and NaN for a blank.

        `values` are the table's rows of a column that it does not hold itself.
        """
        series = table.column(self.name) if values is None else values
        rows = ColumnTable({self.name: series}, len(series), table.origin, table.lines)
        if self._encoder is None:
            hints = Hints(time_format=self._format)
            hints = replace(
                hints, **{"time" if self._is_time else "numbers": self.name}
            )
            if not self._start(rows, hints):
                return np.full(len(series), np.nan)
        assert self._encoder is not None
        return self._encoder.encode(rows)[:, 0]

    def _start(self, rows: Table, hints: Hints) -> bool:
        if not len(rows):
            return False
        first = FirstRows.of(rows, hints, None, provisional=True)
        sample = next(first.samples(), None)
        if sample is None:
            raise rows.report.error(
                f"column {self.name!r} holds lists.", field=self.name
            )
        if not len(sample.present):
            return False
        try:
            column = hashed_column(sample, first.report)
        except InputError:  # Its reader names the first cell that is no time.
            column = Column(self.name, "clock")
        assert column is not None
        numbers = sample.numbers
        self.holds_plain_numbers = not (
            numbers is None
            or column.time_format
            or column.unit == DAYS
            or are_times("time", numbers)
        )
        self._encoder = Encoder(first.schema([(column, sample)], version=2))
        return True


def read_times(
    values: object, schema: Schema | None = None, name: str = "at"
) -> Floats:
    """Return seconds from 1970, or NaN, for times in the form of a schema's clock.

    Datetimes, ISO text and Unix times are always taken. `values` is a sequence, a
    column, or a table that has the column `name`.
    """
    if isinstance(values, Table):
        series = values.column(name)
        table = ColumnTable({name: series}, len(series), values.origin, values.lines)
    else:
        series = as_series(values)
        table = ColumnTable({name: series}, len(series))
    if schema is None or (clock := schema.clock_column) is None:
        return SideColumn(name, is_time=True).read(table)
    return column_encoder(replace(clock, name=name), schema).encode(table)[:, 0]
