"""Folders and lists of files."""

import gzip

import pytest

import koil.io
from tests.io.files import CSV, LIBSVM, assert_same, parquet, parsed, read, refused


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return tmp_path

    return write


def test_parts_are_one_stream_in_name_order(folder):
    header, *rows = CSV.splitlines(keepends=True)
    swapped = [
        b";".join(line.strip().split(b",")[::-1]) for line in [header, *rows[60:]]
    ]
    path = folder(
        {
            "part.10": b"\n".join(swapped).upper().replace(b";S", b";s"),
            "part.0": b"",
            "part.1": header + b"".join(rows[:30]),
            "part.2": header,
            "part.9": gzip.compress(header + b"".join(rows[30:60])),
            "_SUCCESS": b"{}",
        }
    )
    expected = read(CSV, label="y")
    assert_same(read(sorted(path.iterdir()), label="y"), expected)
    folder({".part.1.crc": b"crc\0", "README.md": b"# Parts", "_temporary/a": CSV})
    result = read(path, label="y")
    assert_same(result, expected)
    assert_same(read(path, schema=expected.schema, frozen=True), expected)
    assert not result.warnings
    assert result.reader.progress == 1
    assert result.reader.where(result.lines[29]) == f"{path / 'part.1'}, line 31"
    assert result.reader.where(result.lines[30]) == f"{path / 'part.9'}, line 2"


def test_parts_of_other_formats(folder):
    path = folder(
        {
            "s/a": LIBSVM,
            "s/b": b"1\n" + LIBSVM,
            "j/a": b'{"x": 1}\n',
            "j/b": b'{"z": 2, "x": 3}\n',
            "p/a": parquet({"x": [1], "z": [None]}),
            "p/b": parquet({"z": ["t"], "x": [2.5]}),
            "h/a": b"1,0\n2,1\n",
            "h/b": b"3,0\n",
        }
    )
    assert_same(read(path / "s"), read(LIBSVM + b"1\n" + LIBSVM))
    assert parsed(path / "j") == {"x": [1, 3], "z": [None, 2]}
    assert parsed(path / "p") == {"x": [1, 2.5], "z": [None, "t"]}
    assert read(path / "h", label=2).X.ravel().tolist() == [1, 2, 3]


def test_the_sample_spans_parts_of_different_types(folder):
    parts = [{"x": [None], "y": [0]}, {"x": [1], "y": [1]}, {"x": [2.5], "y": ["0"]}]
    path = folder({str(i): parquet(part) for i, part in enumerate(parts)})
    assert_same(read(path, label="y"), read("x,y\n,0\n1,1\n2.5,0\n", label="y"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"x,shop,y\n1,s1,0\n1,0\n", "b, line 3: expected 3 cells"),
        (b"x,shop,y\n\n1,s1,7\n", "b, line 3: .*'7'"),
        (b"x,y\n1,0\n", "b: .*lack: 'shop'"),
        (b'{"x": 1}\n', "b: this is jsonl, but the earlier files are csv"),
    ],
)
def test_a_fault_names_its_part(folder, data, message):
    refused(folder({"a": CSV, "b": data}), message, label="y", positive=1)


def test_a_later_part_may_bring_a_column(folder, short_sample):
    path = folder({"a": CSV, "b": b"x,fee,shop,y\n1,2.5,s1,0\n", "c": CSV})
    assert parsed(path)["fee"] == [None] * 99 + ["2.5"] + [None] * 99
    (warning,) = read(path, label="y").warnings  # A matrix cannot grow wider.
    assert "'fee'" in warning


def test_options_and_models_may_name_a_later_part_s_column(folder):
    path = folder({"a": CSV, "b": b"x,fee,shop,y\n1,2.5,s1,0\n"})
    first = read(path, label="y", numbers="Fee")
    assert first.X[-1, -1] == 2.5
    assert_same(read(path, schema=first.schema, frozen=True), first)
    refused(path / "a", "lacks: 'Fee'", schema=first.schema, frozen=True)
    assert "fee" not in parsed(path, ignore=["fee"])


@pytest.mark.parametrize(
    "data", [b"x\ty\n1\t0\n", b'{"x": 1, "y": 0}', parquet({"x": [1], "y": [0]})]
)
def test_keys_in_the_names_of_folders_are_columns(folder, data):
    names = ["city=S%C3%A3o%20Paulo", "city=__HIVE_DEFAULT_PARTITION__"]
    path = folder({f"run=1/{name}/part": data for name in names}) / "run=1"
    columns = parsed(path)
    assert (list(columns), columns["city"]) == (["x", "y", "city"], ["São Paulo", None])
    part = path / names[0] / "part"
    assert list(parsed(part)) == ["x", "y"]
    schema = read(path, label="y").schema
    assert read(part, schema=schema).X.tolist() == read(path, label="y").X[:1].tolist()


def test_folders_that_are_refused(folder):
    refused(folder({"_SUCCESS": b""}), "no data file", label="y")
    refused(folder({"a": b"", "b": b"\n"}), "files are empty", label="y")
    refused(folder({"_delta_log/0.json": b"{}"}), "Delta", label="y")
    with pytest.raises(ValueError, match="empty list"):
        koil.io.read([], label="y")
