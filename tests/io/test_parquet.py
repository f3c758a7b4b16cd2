"""Parquet's types, stored indexes, damage and long cells."""

import io
import uuid
from contextlib import ExitStack
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from koil.io import InputError
from koil.io._formats import Input
from koil.io._options import Options
from tests.io.files import PARQUET, Result, assert_same, parquet, parsed, read, refused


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
        "raw": pa.array([b"\xff", None]),
        "interval": pa.array([b"\xff" * 12] * 2, pa.binary(12)),
        "coded": pa.array([b"\xff", b"a"]).dictionary_encode(),
        "point": pa.array([{"x": 1}, None]),
        "pairs": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
    }
    half = pa.array(np.array([0.5, 2.5], np.float16))
    result = read(parquet(left_out | {"point.x": half, "y": [0, 1]}), label="y")
    assert result.X.tolist() == [[0.5], [2.5]]
    assert all(f"'{name}'" in " ".join(result.warnings) for name in left_out)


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
    with ExitStack() as closing:
        file = io.BytesIO(parquet(columns, use_dictionary=use_dictionary))
        sizes = [c.cells.nbytes for c in Input(file, Options(), None, closing).table]
    assert max(sizes) < 110_000 < 1_000_000 < sum(sizes)


def test_a_page_that_may_be_huge_is_refused(monkeypatch):
    monkeypatch.setattr("koil.io._parquet.MAX_PAGE_BYTES", 10_000)
    data = parquet({"note": ["a" * 9_000, "b" * 9_000], "y": [0, 1]})
    refused(data, "'note' .* limit of 10,000 bytes", label="y")
