"""Every parser can pass over a bad row, and no sample is larger than its bound."""

import pytest

from koil.io import InputError, InputWarning, peek
from tests.io.files import as_file, raw, read

FORMATS = {
    "csv": ("x,t,y\n", "1,a,0\n", ["1,0", "1,a,b,0", '1,"a,0']),
    "quoted": ("x,t,y\n", '"1","a","0"\n', ['"1","a', '"1","a"']),
    "libsvm": ("", "0 1:1\n", ["0 1:x", "0 2:1 2:1", "0 99999999:1"]),
    "jsonl": ("", '{"x": 1}\n', ['{"x": ', "[1]"]),
    "arff": ("@attribute x real\n@attribute t string\n@data\n", "1,a\n", ["1", "a,a"]),
    "zeek": ("#fields\tx\tt\n#types\tcount\tenum\n", "1\ta\n", ["1", "a\ta"]),
}


def chunks(text, size=None, **options):
    reader = raw(text, size, **options)
    return list(reader), reader.report


def lines_of(parts):
    return [line for chunk in parts for line in chunk.lines]


@pytest.mark.parametrize("size", [None, 4])
@pytest.mark.parametrize("format", FORMATS)
def test_bad_rows_are_named_counted_and_skipped(format, size):
    header, good, bad_rows = FORMATS[format]
    start = header.count("\n")
    for bad in bad_rows:
        text = header + good * 2 + bad + "\n" + good * 2
        with pytest.raises(InputError, match=f"line {start + 3}: "):
            chunks(text, size)
        with pytest.warns(InputWarning, match=f"line {start + 3}: .*skipped"):
            parts, report = chunks(text, size, skip_bad_rows=True)
        assert lines_of(parts) == [start + n for n in (1, 2, 4, 5)]
        assert report.n_bad_rows == 1


@pytest.mark.parametrize("bad", ['1,"a', "1", "1," * 200])
def test_the_first_row_may_be_the_bad_one(bad, monkeypatch):
    monkeypatch.setattr("koil.io._lines.MAX_LINE_BYTES", 100)
    monkeypatch.setattr("koil.io._source.BLOCK_BYTES", 50)
    text = f'x,t,y\n{bad}\n1,"a",0\n2,b,1\n'
    with pytest.warns(InputWarning, match="line 2"):
        parts, _ = chunks(text, 7, label="y", skip_bad_rows=True)
    assert lines_of(parts) == [3, 4]


def test_bad_rows_are_counted_across_parts():
    files = [as_file("x,y\n1,0\n1\n2,1\n") for _ in range(3)]
    with pytest.warns(InputWarning, match="line 3"):
        parts, report = chunks(files, skip_bad_rows=True)
    assert (len(lines_of(parts)), report.n_bad_rows) == (6, 3)


@pytest.mark.parametrize("format", FORMATS)
def test_blank_lines_anywhere(format):
    header, good, _ = FORMATS[format]
    blank = "\n \n" * 500
    parts, _ = chunks(blank + header + good + blank + good + blank, 400)
    start = 1001 + header.count("\n")
    assert lines_of(parts) == [start, start + 1001]


@pytest.mark.parametrize("size", [None, 33])
def test_a_sample_is_bounded_in_bytes(size, monkeypatch):
    monkeypatch.setattr("koil.io._chunks.SAMPLE_BYTES", 500)
    parts, _ = chunks("t,y\n" + ("a" * 99 + ",0\n") * 20, size, label="y")
    sample, stream = peek(iter(parts), 2000)
    assert (len(sample.lines), len(lines_of(stream))) == (6, 20)


def test_a_heavy_libsvm_sample_is_not_taken_for_the_whole_file(monkeypatch):
    monkeypatch.setattr("koil.io._chunks.SAMPLE_BYTES", 50)
    monkeypatch.setattr("koil.io._libsvm.SAMPLE_BYTES", 50)
    result = read("0 1:1 9:1\n" * 5 + "1 0:2 20:3\n")
    assert result.X[-1].sum() == 5
