"""Every way in gives the same schema and the same cells."""

import io
import json
import subprocess
import sys
from collections import OrderedDict
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from types import MappingProxyType
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyarrow import csv

import koil.io
from koil._records import (
    Classes,
    Encoder,
    Hints,
    InputError,
    as_record,
    as_table,
    infer_one_hot,
)
from tests.records.encoding import assert_equal, encode, records, schema_of

ROW = {
    "amount": st.floats(-1e9, 1e9),
    "count": st.integers(-5, 10**6),
    "account": st.integers(2**60, 2**60 + 3),
    "shop": st.text("aBé 1,", max_size=14),
    "note": st.text("ab ÉЖ中!", max_size=30),
    "online": st.booleans(),
    "at": st.datetimes(datetime(1960, 1, 1), datetime(2090, 1, 1)),
    "born": st.dates(date(1900, 1, 1), date(2020, 1, 1)),
}
FIRST = {
    "amount": 0.5,
    "count": 7,
    "account": 2**60,
    "shop": "a",
    "note": "b a",
    "online": True,
    "at": datetime(2024, 1, 31, 9, 30),
    "born": date(1980, 5, 6),
}
HINTS = {"words": "note", "categories": "shop"}
QUICK = settings(phases=[Phase.generate])  # Shrinking these takes minutes.
ROWS = st.lists(
    st.fixed_dictionaries({name: st.none() | value for name, value in ROW.items()}),
    max_size=5,
).map(lambda rows: [FIRST, *rows])


def frames(rows):
    table = pa.Table.from_pylist(rows)
    in_pandas = table.to_pandas(integer_object_nulls=True)
    yield table
    yield table.to_batches()[0]
    yield pa.concat_tables([table[:1], table[1:]])
    yield in_pandas
    yield in_pandas.astype({"shop": "category", "online": "boolean", "count": "Int64"})
    yield table.to_pandas(types_mapper=pd.ArrowDtype)
    yield pl.from_arrow(table)
    yield pl.from_arrow(table).cast({"shop": pl.Categorical})
    yield [dict(reversed(row.items())) for row in rows]
    yield [row for _, row in in_pandas.iterrows()]


def files(rows):
    table = pa.Table.from_pylist([row | {"y": i % 2} for i, row in enumerate(rows)])
    for write in (csv.write_csv, pq.write_table):
        write(table, file := io.BytesIO())
        yield file.getvalue()
    yield "\n".join(json.dumps(row, default=str) for row in table.to_pylist()).encode()


@settings(QUICK, max_examples=8)
@given(ROWS)
def test_every_representation_gives_the_same_cells(rows):
    schema = schema_of(rows, **HINTS)
    expected, encoder = encode(rows, schema), Encoder(schema)
    for frame in frames(rows):
        assert_equal(encode(frame, schema), expected)
        assert schema_of(frame, **HINTS).columns == schema.columns
        kept = as_table(frame).to_records()
        assert_equal(encode(kept, schema), expected)
        assert schema_of(kept, **HINTS) == schema_of(frame, **HINTS)
        json.dumps(kept)
    labelled = schema.with_label("y", Classes(["1"]))
    for data in files(rows):
        found = koil.io.load(io.BytesIO(data), schema=labelled, frozen=True)[0]
        assert_equal(found, expected)
    for row, cells in zip(rows, expected, strict=True):
        sparse = {name: value for name, value in row.items() if value is not None}
        assert_equal(encoder.encode_one(sparse or row, learning=False), cells)


@settings(QUICK, max_examples=5)
@given(ROWS)
def test_a_one_hot_schema_reads_frames_as_it_reads_files(rows):
    data = next(files(rows))
    schema = infer_one_hot(
        as_table(rows), Hints(categories=["shop", "note", "account"])
    )
    schema = schema.with_label("y", Classes(["1"]))
    expected = koil.io.load(io.BytesIO(data), schema=schema)[0]
    for frame in frames(rows):
        assert_equal(encode(frame, schema), expected)
    assert_equal(Encoder(schema).encode_one(rows[-1], learning=False), expected[-1])


MOMENT = datetime(2024, 1, 31, 9, 30, tzinfo=UTC)
INDIA = timezone(timedelta(hours=5, minutes=30))


@pytest.mark.parametrize(
    "spellings",
    [
        [12.5, "12.5", " 12,5 ", Decimal("12.50"), np.float32(12.5), "1.25e1"],
        [1.5, timedelta(seconds=1.5), np.timedelta64(1500, "ms"), pd.Timedelta("1.5s")],
        [443, 443.0, "443", "0x01bb", np.uint16(443), Decimal(443), np.array(443)],
        [True, "yes", "TRUE", 1, 1.0, np.True_],
        ["yes", True, "Y", 1],
        ["12", 12, 12.0, "12.0", "+12", np.int8(12), Decimal("12.00")],
        ["Café", " CAFE\u0301. ", "Café".encode(), np.str_("café")],
        [str(UUID(int=7)), UUID(int=7)],
        ["09:30", time(9, 30), "9:30 am"],
        [
            MOMENT,
            MOMENT.astimezone(INDIA),
            MOMENT.replace(tzinfo=None, microsecond=999),
            pd.Timestamp(MOMENT).tz_convert("Asia/Tokyo"),
            np.datetime64("2024-01-31T09:30:00.5"),
            "2024-01-31T15:00+05:30",
            "31 Jan 2024 09:30",
            MOMENT.timestamp(),
            int(MOMENT.timestamp()) * 1000,
        ],
    ],
    ids=lambda spellings: str(spellings[0]),
)
def test_spellings_of_one_value(spellings):
    schema = schema_of(records(x=spellings[:1]))
    found = encode(records(x=spellings), schema)
    assert not np.isnan(found).any()
    assert (found == found[0]).all()
    assert_equal(encode(as_table(records(x=spellings)).to_records(), schema), found)
    missing = [
        None,
        np.nan,
        pd.NA,
        pd.NaT,
        np.datetime64("NaT"),
        Decimal("NaN"),
        "",
        "N/A",
    ]
    assert np.isnan(encode(records(x=missing), schema)).all()


def test_text_is_read_by_its_columns_style():
    schema = schema_of(records(x=["1,5 EUR", "2 EUR"]), numbers="x")
    found = encode(records(x=["1,250 EUR", "1.250", 1.25, "1.25"]), schema)
    assert found.ravel().tolist() == [1.25, 1250, 1.25, 1.25]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([MOMENT, None], pa.timestamp("ns", "CET")), "2024-01-31 09:30:00"),
        (pa.array([date(2024, 1, 31), None]), "2024-01-31"),
        (pa.array([time(9, 30), None]), "09:30:00"),
        (pa.array([timedelta(minutes=2), None]), 120),
        (pa.array([Decimal("0.10"), None]), 0.1),
        (pa.array([2**64 - 1, None], pa.uint64()), 2**64 - 1),
        (pa.array([2**53 + 1, None]), 2**53 + 1),
        (pa.array([False, None]), False),
        (pa.array(["skip", "a text too long to be inline", None])[1:], None),
        (pa.array(["x"] * 9 + ["short", None], pa.string_view())[9:], "short"),
        (pa.array(["b", None]).dictionary_encode(), "b"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_types_of_column(column, expected):
    table = pa.table({"x": column})
    expected = records(x=[column[0].as_py() if expected is None else expected, None])
    assert as_table(table).to_records() == expected
    assert as_table(pl.from_arrow(table)).to_records() == expected
    assert (
        as_table(table.to_pandas(types_mapper=pd.ArrowDtype)).to_records() == expected
    )


def test_types_that_only_pandas_has():
    frame = pd.DataFrame(
        {
            0: pd.Series([MOMENT, None]).dt.tz_convert("Asia/Tokyo"),
            1.5: pd.Categorical([7, None]),
            ("a", "b"): pd.array([2**53 + 1, None], "Int64"),
            "float": pd.array([0.5, None], "Float64"),
            "mixed": [1, "one"],
            "python": pd.array(["a", None], "string[python]"),
            "sparse": pd.arrays.SparseArray([2.5, np.nan]),
            "band": pd.cut([1, 9], [0, 5]),
        }
    ).set_axis([5, 5])
    first, second = as_table(frame).to_records()
    assert first == {
        "0": "2024-01-31 09:30:00",
        "1.5": 7,
        "a.b": 2**53 + 1,
        "float": 0.5,
        "mixed": 1,
        "python": "a",
        "sparse": 2.5,
        "band": "(0.0, 5.0]",
    }
    assert second == dict.fromkeys(first) | {"mixed": "one"}


def test_a_stream_of_batches():
    assert as_table(pa.table({"a": [1]}).to_reader()).to_records() == [{"a": 1}]


@pytest.mark.skipif(not hasattr(pl, "Int128"), reason="needs a later polars")
def test_very_wide_integers():
    frame = pl.DataFrame({"a": pl.Series([2**100], dtype=pl.Int128)})
    assert as_table(frame).to_records() == [{"a": 2**100}]


def test_nested_fields_become_dotted_names():
    rows = [{"n": 0.5, "card": {"bank": {"name": "a"}}}, {"n": 1.5, "card": None}]
    schema = schema_of(rows)
    assert [field.name for field in schema.fields] == ["card.bank.name", "n"]
    expected = encode(records(**{"card.bank.name": ["a", None], "n": [0.5, 1.5]}))
    for data in (
        rows,
        pd.DataFrame(rows),
        pl.DataFrame(rows),
        pa.Table.from_pylist(rows),
    ):
        assert_equal(encode(data), expected)
        assert_equal(encode(rows, schema_of(data)), expected)
    for kind in (OrderedDict, MappingProxyType, pd.Series):
        assert as_record(kind(rows[0])) == {"n": 0.5, "card.bank.name": "a"}


def test_arrays_have_numbered_columns():
    X = np.random.default_rng(0).normal(size=(5, 12))
    assert schema_of(X).feature_names == [f"x{i}" for i in range(12)]
    for data in (X, np.asfortranarray(X), X.tolist()):
        assert_equal(encode(data), X)
    assert_equal(encode(np.ma.masked_less(X, -1)), np.where(X < -1, np.nan, X))
    assert schema_of(X, ignore=0).kinds["x0"] == "ignored"


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame([[1, 2]], columns=["a", "a"]),
        pd.DataFrame([[1, 2]], columns=[1, "1"]),
        pa.table([[1], [2]], names=["a", "a"]),
        [{"a": {"b": 1}, "a.b": 2}],
    ],
)
def test_repeated_names_are_refused(data):
    with pytest.raises(InputError, match=r"ore than one .* is called"):
        schema_of(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"a": 1}, "one dict"),
        (np.zeros(3), "Reshape"),
        (pd.Series([1, 2]), "Reshape"),
        (pl.LazyFrame({"a": [1]}), "collected"),
        ([{"a": 0.5}, 7], "not int"),
        ([], "no rows"),
        (np.ones((2, 2), complex), "Complex"),
    ],
)
def test_what_is_no_table(data, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        schema_of(data)


def test_it_needs_neither_pyarrow_nor_pandas():
    script = (
        "import sys; sys.modules.update(pyarrow=None, pandas=None)\n"
        "import datetime, polars\n"
        "from koil._records import *\n"
        "rows = [dict(a='b', n=1, t=datetime.date.today(), f=True), dict(a=None)]\n"
        "table = as_table(polars.DataFrame(rows))\n"
        "print(Encoder(infer_schema(table)).encode(table, learning=True).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"(2, 4)"
