"""Files, pipes, compression and archives."""

import bz2
import gzip
import io
import os
import tarfile
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import koil.io
from tests.io.files import (
    COMPRESS,
    CSV,
    LIBSVM,
    PARQUET,
    Result,
    assert_same,
    parsed,
    read,
    refused,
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


def packer(compression):
    if compression != "flushed":
        return COMPRESS.get(compression, bytes)
    stream = zlib.compressobj(wbits=31)
    return lambda data: stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize("compression", [None, "flushed", *COMPRESS])
@pytest.mark.parametrize("unfinished", [b"7.5,s1,", b'7.5,"s1\n'])
def test_a_stalled_pipe_can_be_ended_with_its_whole_rows(compression, unfinished):
    out, into = os.pipe()
    with open(out, "rb") as pipe, open(into, "wb", 0) as writer:
        writer.write(packer(compression)(CSV + unfinished))
        assert parsed(pipe, should_stop=lambda: True) == parsed(CSV)


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz"])
def test_streams_may_be_padded(compression):
    first, second = map(COMPRESS[compression], [CSV[:50], CSV[50:]])
    assert parsed(first + bytes(8) + second + bytes(512)) == parsed(CSV)


@pytest.mark.parametrize("compression", COMPRESS)
def test_output_larger_than_a_block(compression, monkeypatch):
    expected = parsed(CSV)
    monkeypatch.setattr("koil.io._source.BLOCK_BYTES", 50)
    first, second = map(COMPRESS[compression], [CSV[:100], CSV[100:]])
    assert parsed(first + second) == expected


@pytest.mark.parametrize("compression", COMPRESS)
def test_damage_in_a_later_stream_loses_no_row_silently(compression):
    middle = CSV.index(b"\n", 400) + 1
    first, second = map(COMPRESS[compression], [CSV[:middle], CSV[middle:]])
    refused(first + b"junk" * 9, f"{compression} data is cut", label="y")
    # Past its header, zstd has a checksum only if its writer chose to add one.
    for place in range(5) if compression == "zstd" else range(0, len(second), 5):
        damaged = second[:place] + bytes([second[place] ^ 0x10]) + second[place + 1 :]
        result = Result(first + damaged, label="y")
        assert result.error or len(result.y) == 99


def test_absurd_expansion_is_refused(monkeypatch):
    data = bz2.compress(CSV + b"\n" * 10**6)
    assert len(read(data, label="y").y) == 99
    monkeypatch.setattr("koil.io._source.FREE_EXPANSION_BYTES", 1000)
    refused(data, "limit of 2,000 times its size", label="y")


def archive(kind, members):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, data in members.items():
                packed.writestr(name, data)
    else:
        with tarfile.open(fileobj=file, mode=f"w:{kind[4:]}") as packed:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                packed.addfile(member, io.BytesIO(data))
    return file.getvalue()


@pytest.mark.parametrize("size", [None, 100])
@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
def test_a_lone_data_file_in_an_archive(kind, size):
    others = {"README.txt": b"Hello", "__MACOSX/._a": b"\0", "./d/.DS_Store": b"\0"}
    for data in (CSV, gzip.compress(CSV), PARQUET):
        result = read(archive(kind, others | {"./d/a": data}), size, label="y")
        assert_same(result, read(CSV, label="y"))
        assert result.reader.name.endswith("/d/a")


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
def test_archives_that_are_refused(kind):
    refused(archive(kind, {"a.csv": CSV, "b.csv": CSV}), "'a.csv', 'b.csv'", label="y")
    refused(archive(kind, {"[Content_Types].xml": b"<"}), "spreadsheet", label="y")
    whole = archive(kind, {"a.csv": CSV})
    refused(archive(kind, {"inner": whole}), "archive in an archive", label="y")
    refused(
        whole[: 900 if kind == "tar" else -30], "cannot be read|cut short", label="y"
    )


def test_a_damaged_member_of_a_zip():
    data = bytearray(archive("zip", {"a.csv": CSV}))
    data[90] ^= 1
    refused(bytes(data), "cut short or damaged", label="y")


def test_control_characters_in_a_name_stay_text():
    for data in (b"x,y\n1\n", archive("zip", {"\x1b[2J\u202e": b"x,y\n1\n"})):
        file = io.BytesIO(data)
        file.name = "a\x1b]0;title\x07\x9b\udcff.csv"
        with pytest.raises(koil.io.InputError, match=r"a\\x1b]0;title") as caught:
            koil.io.load(file, label="y")
        assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("training", "start", "row"),
    [
        (CSV, b"Title\nx,shop\n", b"1,s1\n"),
        (CSV, b"x,shop\r", b"1,s1\r"),
        (CSV, b'"x";"shop"\r\n', b'1;"s1\n"\r\n'),
        (b"x,y\n1,0\n", b"x\n", b"1\n"),
        (LIBSVM, b"", b"1:1\n"),
        (LIBSVM, b"", b"0 1:1\r"),
        (CSV, b"", b'{"x": 1, "shop": "s1"}\n'),
        (CSV, b"@attribute x real\n@attribute shop string\n@data\n", b"1,s1\n"),
        (CSV, b"#fields\tx\tshop\n", b"1\ts1\n"),
    ],
    ids=[
        "title",
        "cr",
        "quoted",
        "tiny",
        "libsvm",
        "libsvm cr",
        "json",
        "arff",
        "zeek",
    ],
)
@pytest.mark.parametrize("compression", [None, "flushed", *COMPRESS])
def test_a_pipe_is_answered_row_by_row(training, start, row, compression):
    pack = packer(compression)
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
        writer.write(pack(start))
        for _ in range(3):
            writer.write(pack(row))
            assert pool.submit(next, stream).result(timeout=10).X.sum() >= 1


@pytest.mark.filterwarnings("ignore:.*gives away the label")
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
