"""Helpers to read text as a file, whole or a few bytes at a time."""

import bz2
import gzip
import io
import lzma
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import koil.io
from koil._records import plain_values
from koil.io import DIALECT_OPTIONS, Chunk, Dialect, RawReader

CSV = b"x,shop,y\n" + b"".join(
    b"%d.5,s%d,%d\n" % (i % 50, i % 3, i % 2) for i in range(99)
)
LIBSVM = b"".join(b"%d 1:%d\n" % (i % 2, i) for i in range(99))
COMPRESS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


PARQUET = parquet(
    {
        "x": np.arange(99) % 50 + 0.5,
        "shop": [f"s{i % 3}" for i in range(99)],
        "y": np.arange(99) % 2 == 1,
    },
    row_group_size=10,
)


class Trickle:
    """A pipe that delivers `size` bytes at a time."""

    def __init__(self, data, size):
        self.rest, self.size = io.BytesIO(data), size

    def read(self, size):
        return self.rest.read(min(size, self.size))


def as_file(data, size=None):
    if isinstance(data, list | Path | io.IOBase):
        return data
    data = data.encode() if isinstance(data, str) else data
    return io.BytesIO(data) if size is None else Trickle(data, size)


class Result:
    """All that reading gave, up to the end or to an InputError."""

    def __init__(self, data, size=None, **options):
        batches, self.error, self.schema = [], None, None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", koil.io.InputWarning)
            try:
                self.reader = koil.io.read(as_file(data, size), **options)
                self.schema = self.reader.schema
                for batch in self.reader:
                    batches.append(batch)  # One by one, to keep them after an error.
            except koil.io.InputError as error:
                self.error = error
        self.warnings = [str(warning.message) for warning in caught]
        self.batches = batches
        self.y = [int(y) for b in batches if b.y is not None for y in b.y]
        self.lines = [int(line) for b in batches for line in b.lines]
        self.ids = [text for b in batches for text in b.ids or []]

    @property
    def X(self):
        blocks = [b.X.toarray() if sparse.issparse(b.X) else b.X for b in self.batches]
        return np.vstack(blocks) if blocks else np.empty((0, 0))


def read(data, size=None, **options):
    result = Result(data, size, **options)
    if result.error:
        raise result.error
    return result


def refused(data, message, **options):
    with pytest.raises(koil.io.InputError, match=message) as caught:
        read(data, **options)
    return caught.value


def column(cells, separator=";"):
    """A file with these cells in a column x, beside a label y."""
    rows = [f"{cell}{separator}{i % 2}\n" for i, cell in enumerate(cells)]
    return f"x{separator}y\n" + "".join(rows)


def raw(data, size=None, **options):
    """A reader that encodes nothing. It takes the options of a dialect, too."""
    written = {name: options.pop(name) for name in DIALECT_OPTIONS if name in options}
    return RawReader(as_file(data, size), Dialect(**written), **options)


def parsed(data, size=None, **options):
    """The file's columns, as lists by name."""
    rows = Chunk.concat(list(raw(data, size, **options))).rows
    return {name: plain_values(rows.column(name)) for name in rows.names}


def assert_same(result, expected):
    np.testing.assert_array_equal(result.X, expected.X)
    assert result.y == expected.y
