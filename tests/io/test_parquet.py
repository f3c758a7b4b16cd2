"""Parquet's types, stored indexes, damage and long cells."""

import io
import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from koil.io import InputError
from tests.io.files import (
    PARQUET,
    Result,
    assert_same,
    parquet,
    parsed,
    raw,
    read,
    refused,
)


def test_parquet_types_read_like_their_text():
    data = parquet(
        {
            "small": pa.array([1, None], pa.int8()),
            "money": [Decimal("0.30"), Decimal("19.99")],
            "kind": pa.array(["a", None]).dictionary_encode(),
            "long": pa.array(["p", "q"], pa.large_string()),
            "written": ["1.125", "NA"],
            "flag": [None, True],
            "day": [date(2024, 1, 31), None],
            "at": pa.array(
                [datetime(2024, 1, 1, 9, 30), None], pa.timestamp("ns", "UTC")
            ),
            "tags": [[1], []],
            "y": ["no", "yes"],
        }
    )
    text = (
        "small,money,kind,long,written,flag,day,at,y\n"
        "1,0.3,a,p,1.125,,2024-01-31,2024-01-01 09:30,no\n,19.99,,q,,true,,,yes\n"
    )
    result, expected = read(data, label="y"), read(text, label="y")
    assert_same(result, expected)
    assert "'tags' holds list" in result.warnings[0]
    assert_same(read(data, schema=expected.schema), expected)
    assert_same(read(text, schema=result.schema), expected)
    refused(data, "holds list", label="tags")


def test_faults_in_parquet():
    refused(parquet({"x": [1, 2, 3], "y": [0, 1, 2]}), "row 3: ", label="y", positive=1)
    refused(PARQUET[:-20], "Parquet data is cut short", label="y")
    rng = np.random.default_rng(0)
    n_refused = 0
    for place in rng.integers(5, len(PARQUET), 100):
        damaged = PARQUET[:place] + rng.bytes(2) + PARQUET[place + 2 :]
        n_refused += Result(damaged, label="y").error is not None
    assert n_refused > 20


def test_a_column_called_par1_is_not_parquet():
    assert read("PAR1,y\n5,1\n", label="y").y == [1]


@pytest.mark.parametrize("zone", ["+05:30", "-08:00", "Asia/Kolkata", "No/Such"])
def test_a_time_in_any_zone_is_read_in_utc(zone):
    at = [datetime(2024, 1, 1, 9, 30, tzinfo=UTC), None]
    data = parquet({"at": pa.array(at).cast(pa.timestamp("us", zone)), "y": [0, 1]})
    assert_same(
        read(data, label="y"), read("at,y\n2024-01-01 09:30,0\n,1\n", label="y")
    )


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="cannot write them")
def test_ids_keep_their_text():
    ids = [uuid.UUID(int=2**127 + 255), uuid.UUID(int=1)]
    long = pa.array([Decimal(2**53 + 1), None], pa.decimal128(38, 0))
    columns = {"u": pa.array([i.bytes for i in ids], pa.uuid()), "n": long}
    for store_schema in (True, False):
        data = parquet(
            columns | {"x": [1.5, 2], "y": [0, 1]}, store_schema=store_schema
        )
        assert read(data, label="y", id_column="u").ids == list(map(str, ids))
        assert read(data, label="y", id_column="n").ids == [str(2**53 + 1), ""]


def test_odd_types_are_read_or_left_out_by_name():
    left_out = {
        "image": pa.array([bytes(3000), b"\xff" * 3000]),
        "points": pa.array([[{"x": 1, "z": 2}], None]),
        "pairs": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
    }
    half = pa.array(np.array([0.5, 2.5], np.float16))
    result = read(parquet(left_out | {"point.x": half, "y": [0, 1]}), label="y")
    assert result.X.tolist() == [[0.5], [2.5]]
    assert all(f"'{name}'" in " ".join(result.warnings) for name in left_out)


def test_binary_cells_are_text():
    names = [b"shop", b"phone", None, b"shop"]
    columns = {
        "plain": pa.array(names),
        "coded": pa.array(names).dictionary_encode(),
        "large": pa.array(names, pa.large_binary()),
        "fixed": pa.array([b"CH", b"DE", None, b"CH"], pa.binary(2)),
        "digest": pa.array([b"\xff\x01", b"\xfe\x01", None, b"\xff\x01"]),
        "y": [0, 1, 0, 1],
    }
    result = read(parquet(columns), label="y")
    assert {"plain=phone", "coded=shop", "large=shop", "fixed=de"} < {
        *result.schema.feature_names
    }
    assert result.X[:, -5:-3].tolist() == [[1, 0], [0, 1], [0, 0], [1, 0]]


def test_structs_have_dotted_names_as_in_json():
    records = [
        {
            "after": {"tags": [1], "card": {"age": i * 7 % 5 + 0.5}, "fraud": i % 2},
            "x": 0.5,
        }
        for i in range(20)
    ]
    records[3]["after"]["card"] = None
    text = "".join(json.dumps(record) + "\n" for record in records)
    result = read(parquet(pa.Table.from_pylist(records)), label="after.fraud")
    assert result.schema.feature_names == ["after.card.age", "x"]
    assert_same(result, read(text, label="after.fraud"))


def test_a_file_of_nothing_but_lists():
    with pytest.warns(UserWarning), pytest.raises(InputError, match="no column holds"):
        parsed(parquet({"tags": [[1], [2]]}))


@pytest.mark.parametrize("as_int96", [False, True])
@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
def test_far_dates_are_read_as_written(as_int96, zone):
    times = pa.array([datetime.max, datetime.min, datetime(2024, 1, 31, 9), None])
    data = parquet(
        {"at": times.cast(pa.timestamp("us", zone))},
        use_deprecated_int96_timestamps=as_int96,
    )
    written = ["9999-12-31 23:59:59", "0001-01-01 00:00:00", "2024-01-31 09:00:00"]
    assert parsed(data) == {"at": [*written, None]}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_day_may_end_at_24_hours(unit):
    a_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    is_short = a_second <= 1000
    ticks = [86_400 * a_second, 34_215 * a_second, None]
    cells = pa.array(ticks, pa.int32() if is_short else pa.int64())
    data = parquet({"at": cells.view((pa.time32 if is_short else pa.time64)(unit))})
    assert parsed(data) == {"at": ["24:00:00", "09:30:15", None]}


def test_whole_decimals_keep_every_digit():
    cards = [4 * 10**18 + i % 7 for i in range(60)]
    y = [i % 2 for i in range(60)]
    as_decimals = pa.array(map(Decimal, cards), pa.decimal128(38, 0))
    result = read(parquet({"card": as_decimals, "y": y}), label="y", hashed=True)
    assert_same(result, read(parquet({"card": cards, "y": y}), label="y", hashed=True))
    assert len(np.unique(result.X)) == 7


def test_ids_that_became_floats():
    columns = {"ref": [12345678901.0, None], "x": [0.5, 1.5], "y": [0, 1]}
    assert read(parquet(columns), label="y", id_column="ref").ids == ["12345678901", ""]
    rounded = parquet(columns | {"ref": [1.0, 4e18]})
    refused(rounded, "row 2: .*lost digits", label="y", id_column="ref")


@pytest.mark.parametrize("frequency", ["D", "M", "Q", "W"])
def test_periods_are_read_as_in_a_frame(frequency):
    pd = pytest.importorskip("pandas")
    periods = pd.PeriodIndex(["2024-01-31", None, "2025-06-01"], freq=frequency)
    frame = pd.DataFrame({"p": periods})
    expected = {"p": [str(periods[0]), None, str(periods[2])]}
    assert parsed(frame.to_parquet()) == expected
    # A process in which pandas has written no Parquet sees only a note on the field.
    pa.unregister_extension_type("pandas.period")
    try:
        assert parsed(frame.to_parquet()) == expected
    finally:
        pa.register_extension_type(pa.array(frame["p"]).type)


def test_integers_of_128_bits(monkeypatch):
    pl = pytest.importorskip("polars", "1.30")
    values, file = [2**100 + 1, -2, None], io.BytesIO()
    pl.DataFrame({"x": pl.Series(values, dtype=pl.Int128)}).write_parquet(file)
    assert parsed(file.getvalue()) == {"x": [str(2**100 + 1), "-2", None]}
    monkeypatch.setattr("koil.io._parquet.find_spec", lambda _: None)
    refused(file.getvalue(), "128-bit integers, which only polars", label="x")


def test_a_name_is_refused_before_it_is_joined_to_its_fields():
    fields = pa.array([{f"f{i}": 1 for i in range(100)}])
    refused(parquet({"k" * 2000: fields, "y": [1]}), "limit of 1,000", label="y")


def test_only_an_index_with_a_name_is_a_column():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [1.5, 2.5], "y": [0, 1]})
    for index, extra in [
        (pd.Index([0.5, 0.25]), []),
        (pd.Index([7, 3], name="__null_dask_index__"), []),
        (pd.MultiIndex.from_tuples([(1, "a"), (1, "b")]), []),
        (pd.MultiIndex.from_tuples([(1, "a"), (1, "b")], names=[None, "k"]), ["k"]),
    ]:
        assert list(parsed(frame.set_axis(index).to_parquet())) == ["x", "y", *extra]


def test_an_index_is_kept_for_a_model_that_learned_it():
    schema = read("x,__null_dask_index__,y\n1,0.5,0\n2,0.25,1\n", label="y").schema
    data = parquet({"x": [3], "__null_dask_index__": [0.75]})
    assert read(data, schema=schema, frozen=True).X.tolist() == [[3, 0.75]]


def test_damage_loses_and_invents_no_row():
    x = np.arange(60) + 0.5
    data = parquet(
        {"x": x, "z": -x},
        row_group_size=25,
        compression="none",
        write_page_checksum=True,
        write_statistics=False,
        store_schema=False,
    )
    for place in range(4, len(data), 3):
        damaged = data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]
        try:
            columns = parsed(damaged)
        except InputError:
            continue
        assert list(columns.values()) == [list(x), list(-x)], place


def test_a_type_that_was_changed_in_the_footer():
    data = parquet({"x": [0.5, 1.5]}, store_schema=False)
    double, float_ = (bytes([0x15, code, 0x25, 2, 0x18, 1]) + b"x" for code in (10, 8))
    assert data.count(double) == 1
    refused(data.replace(double, float_), "two types", label="x")


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_batches_of_long_cells_are_short(use_dictionary, monkeypatch):
    monkeypatch.setattr("koil.io._parquet.BATCH_BYTES", 100_000)
    columns = {"note": ["a" * 5_000, "b" * 5_000] * 100}
    chunks = raw(parquet(columns, use_dictionary=use_dictionary))
    sizes = [chunk.row_sizes().sum() for chunk in chunks]
    assert max(sizes) < 110_000 < 1_000_000 <= sum(sizes)


def test_a_page_that_may_be_huge_is_refused(monkeypatch):
    monkeypatch.setattr("koil.io._parquet.MAX_PAGE_BYTES", 10_000)
    data = parquet({"note": ["a" * 9_000, "b" * 9_000], "y": [0, 1]})
    refused(data, "'note' .* limit of 10,000 bytes", label="y")
