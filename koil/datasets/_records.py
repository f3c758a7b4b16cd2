"""What the streams of raw records share: a calendar, and batches of any size."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray

Value = datetime | str | float
Record = dict[str, Value]
Batch = tuple[list[Record], NDArray[np.int64]]
Period = tuple[Mapping[str, Sequence[Value]], NDArray[np.bool_]]  # columns and labels

HOUR, DAY = 3600, 86_400
_START = np.datetime64("2024-01-01T00:00:00")


def to_times(seconds: NDArray[np.float64]) -> list[datetime]:
    return (_START + seconds.astype("timedelta64[s]")).tolist()


def in_batches(periods: Iterable[Period], size: int) -> Iterator[Batch]:
    """Cut endless periods into batches, so that no row depends on their size."""
    rows = chain.from_iterable(map(_labelled_records, periods))

    def batch(_: int) -> Batch:
        records, labels = zip(*islice(rows, size), strict=True)
        return list(records), np.array(labels, dtype=np.int64)

    return map(batch, count())


def _labelled_records(period: Period) -> Iterator[tuple[Record, bool]]:
    columns, labels = period
    rows = zip(*columns.values(), strict=True)
    records = (dict(zip(columns, row, strict=True)) for row in rows)
    return zip(records, labels.tolist(), strict=True)
