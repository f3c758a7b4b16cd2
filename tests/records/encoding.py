"""Short ways from values to a schema and to cells."""

import warnings

import numpy as np

from koil._records import Encoder, Hints, as_table, infer_schema


def records(**columns):
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def schema_of(data, **hints):
    return infer_schema(as_table(data), Hints(**hints))


def encode(data, schema=None, *, learning=False):
    return Encoder(schema or schema_of(data)).encode(as_table(data), learning=learning)


def cells(values, **hints):
    """The cells of one column, x, under the schema that it gives."""
    data = records(x=values)
    return encode(data, schema_of(data, **hints))


def warnings_of(function, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args, **options)
    return [str(warning.message) for warning in caught]


def assert_equal(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
