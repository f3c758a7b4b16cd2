"""Rows with named fields, held by column or by record."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil._features.names import check_width
from koil._features.plain import Record, as_record, flatten, name_of
from koil._features.report import Reporter, listed
from koil._features.series import Series, as_series, plain_values


class Table(ABC):
    """What `as_table` returns. Index it by a slice, or an array of rows."""

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice | NDArray[Any]) -> Self: ...

    @abstractmethod
    def column(self, name: str) -> Series: ...

    @abstractmethod
    def to_records(self) -> list[Record]:
        """Return flat dicts of plain values, which are read just as this table is."""


class ColumnTable(Table):
    def __init__(self, columns: dict[str, Series], n_rows: int) -> None:
        self.columns = columns
        self._n_rows = n_rows

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        columns = {name: series[rows] for name, series in self.columns.items()}
        return type(self)(columns, len(np.broadcast_to(0, self._n_rows)[rows]))

    def column(self, name: str) -> Series:
        return self.columns[name]

    def to_records(self) -> list[Record]:
        if not self.columns:
            return [{} for _ in range(len(self))]
        rows = zip(*map(plain_values, self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]


class RecordTable(Table):
    """Never laid out whole by column, since each record may bring new names."""

    def __init__(self, records: list[Any]) -> None:
        self.records = records

    @cached_property
    def flat_records(self) -> list[dict[str, Any]]:
        return [flatten(record) for record in self.records]

    @cached_property
    def name_counts(self) -> Counter[str]:
        return Counter(chain.from_iterable(self.flat_records))

    @property
    def names(self) -> list[str]:
        return list(self.name_counts)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        if isinstance(rows, slice):
            return type(self)(self.records[rows])
        return type(self)([self.records[row] for row in np.arange(len(self))[rows]])

    def column(self, name: str) -> Series:
        return as_series([record.get(name) for record in self.flat_records])

    def to_records(self) -> list[Record]:
        return [as_record(record) for record in self.records]


def as_table(data: Any) -> Table:
    """Take a frame, a list of dicts, or a 2-D array, whose columns are x0, x1, ..."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Iterator) and not hasattr(data, "__arrow_c_stream__"):
        data = list(data)
    if isinstance(data, list | tuple):
        if not data or hasattr(data[0], "items"):
            return RecordTable(list(data))
        return _from_array(np.array(data, object))
    if sparse.issparse(data):
        raise TypeError("Sparse data has no named columns. Give it to a learner.")
    if isinstance(data, Mapping):
        raise TypeError("Expected a frame or a list of dicts, but got one dict.")
    frame = _as_frame(data)
    if frame is None:
        return _from_array(np.asanyarray(data))
    columns = [
        pair
        for series in frame.iter_columns()
        for pair in _flat_columns(name_of(series.name), as_series(series.to_native()))
    ]
    _refuse_repeats([name for name, _ in columns])
    return ColumnTable(dict(columns), len(frame))


def _as_frame(data: Any) -> nw.DataFrame[Any] | None:
    if isinstance(data, np.ndarray):
        return None
    if nw.dependencies.is_pandas_like_dataframe(data):
        _refuse_repeats([name_of(name) for name in data.columns])
    else:
        _refuse_repeats(getattr(data, "column_names", ()))
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("A lazy frame must be collected first.")
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(data, "__arrow_c_stream__") and not isinstance(frame, nw.Series):
        return nw.from_arrow(data, backend="pyarrow")
    return None


def _from_array(array: NDArray[Any]) -> ColumnTable:
    if array.dtype.names and array.ndim == 1:
        columns = {name: as_series(array[name]) for name in array.dtype.names}
        return ColumnTable(columns, len(array))
    if array.ndim != 2:
        raise ValueError(
            "Expected a frame, a list of dicts or a 2D array, got shape "
            f"{array.shape}. Reshape your data to one row for each event."
        )
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    columns = {f"x{place}": as_series(values) for place, values in enumerate(array.T)}
    return ColumnTable(columns, len(array))


def _flat_columns(name: str, series: Series) -> Iterable[tuple[str, Series]]:
    """Give each field of a column of dicts a column of its own."""
    is_objects = isinstance(series, np.ndarray) and series.dtype == object
    if not is_objects or dict not in set(map(type, series.tolist())):
        return [(name, series)]
    table = RecordTable([{} if v is None else {name: v} for v in series.tolist()])
    check_width(len(table.names), Reporter())
    return [(inner, table.column(inner)) for inner in table.names]


def _refuse_repeats(names: Collection[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Reporter().error(
            f"more than one column is called {listed(repeated)}. Rename or drop one.",
            field=repeated[0],
        )
