"""Files, pipes, compression and Parquet."""

import bz2
import gzip
import io
import lzma
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import koil.io
from tests.io.files import Result, assert_same, read, refused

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


@pytest.mark.parametrize("size", [None, 7])
@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize(
    "data", [CSV, LIBSVM, PARQUET], ids=["csv", "libsvm", "parquet"]
)
def test_compression_is_found_by_content(data, compression, size):
    compress, label = COMPRESS[compression], None if data is LIBSVM else "y"
    joined = compress(data[:50]) + compress(data[50:])
    assert_same(read(joined, size, label=label), read(data, label=label))


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize("end", [12, -5])
def test_cut_compressed_data(compression, end):
    refused(COMPRESS[compression](CSV)[:end], f"{compression} data is cut", label="y")


@pytest.mark.parametrize(
    "data", [CSV, gzip.compress(CSV), PARQUET], ids=["csv", "gzip", "parquet"]
)
def test_paths_and_standard_input(data, tmp_path, monkeypatch):
    expected = read(CSV, label="y").X
    path = tmp_path / "misnamed.xz"
    path.write_bytes(data)
    reader = koil.io.read(path, label="y")
    np.testing.assert_array_equal(np.vstack([batch.X for batch in reader]), expected)
    assert reader.progress == 1
    assert reader.where(3) == f"{path}, {'row' if data is PARQUET else 'line'} 3"
    with path.open("rb") as file:
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=file))
        np.testing.assert_array_equal(koil.io.load("-", label="y")[0], expected)
        assert not file.closed


@pytest.mark.parametrize(
    ("training", "start", "row"),
    [
        (CSV, b"Title\nx,shop\n", b"1,s1\n"),
        (CSV, b"x,shop\r", b"1,s1\r"),
        (CSV, b'"x";"shop"\r\n', b'1;"s1\n"\r\n'),
        (b"x,y\n1,0\n", b"x\n", b"1\n"),
        (LIBSVM, b"", b"1:1\n"),
        (LIBSVM, b"", b"0 1:1\r"),
    ],
    ids=["title", "cr", "quoted", "tiny", "libsvm", "libsvm cr"],
)
def test_a_pipe_is_answered_row_by_row(training, start, row):
    schema = read(training, label=None if training is LIBSVM else "y").schema
    out, into = os.pipe()
    # The writer closes first, which frees a reader that is wrongly kept waiting.
    with (
        open(out, "rb") as pipe,
        ThreadPoolExecutor(1) as pool,
        open(into, "wb", 0) as writer,
    ):

        def batches():
            yield from koil.io.read(pipe, schema=schema, frozen=True)

        stream = batches()
        writer.write(start)
        for _ in range(3):
            writer.write(row)
            assert pool.submit(next, stream).result(timeout=10).X.sum() >= 1


def test_memory_does_not_grow_with_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("koil.io._source.BLOCK_BYTES", 2**15)
    peaks = []
    for n_copies in (200, 2000):
        path = tmp_path / "rows.csv"
        path.write_bytes(CSV + CSV.partition(b"\n")[2] * n_copies)
        tracemalloc.start()
        in_arrow = [pa.total_allocated_bytes() for _ in koil.io.read(path, label="y")]
        peaks.append(tracemalloc.get_traced_memory()[1] + max(in_arrow))
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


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
    refused(parquet({"x": [1, np.inf], "y": [0, 1]}), "row 2: .*not finite", label="y")
    refused(PARQUET[:-20], "Parquet data is cut short", label="y")
    rng = np.random.default_rng(0)
    n_refused = 0
    for place in rng.integers(5, len(PARQUET), 100):
        damaged = PARQUET[:place] + rng.bytes(2) + PARQUET[place + 2 :]
        n_refused += Result(damaged, label="y").error is not None
    assert n_refused > 20


def test_a_column_called_par1_is_not_parquet():
    assert read("PAR1,y\n5,1\n", label="y").y == [1]


@pytest.mark.parametrize(
    "options",
    [
        {"format": "xlsx"},
        {"separator": "ab"},
        {"decimal": ";"},
        {"dates": "iso"},
        {"encoding": "rot13"},
        {"max_categories": 0},
        {"n_features": 2**40},
        {"frozen": True},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read(CSV, label="y", **options)


def test_a_text_file_object_is_refused():
    with pytest.raises(TypeError, match="binary mode"):
        koil.io.read(io.StringIO("x,y\n"), label="y")


@pytest.mark.parametrize(
    ("name", "label", "shape", "n_positive"),
    [
        ("bank.csv", "y", (4521, 66), 521),
        ("HTRU_2.csv", "class", (17898, 8), 1639),
        ("w8a_half.libsvm", None, (24875, 300), 740),
    ],
)
@pytest.mark.filterwarnings("error")
def test_real_files(data_folder, name, label, shape, n_positive):
    X, y, _ = koil.io.load(data_folder / "files" / name, label=label)
    assert (X.shape, y.sum()) == (shape, n_positive)
