"""Seeded damage to each text format: no crash, and the same rows however it is cut."""

import csv
import io
import json
import random
import warnings

import pytest

from koil._records import text_of
from koil.io import InputError, InputWarning
from tests.io.files import raw
from tests.io.test_declared import KEEL, WEKA, ZEEK

RECORDS = [
    {"n": i, "x": i / 4, "t": f"2024-01-0{i + 1}", "o": {"k": i % 2 == 0}, "v": [i]}
    for i in range(8)
]
SAMPLES = {
    "csv": 'a,t,y\n1,b,0\n2.5,"c, ""d""",1\n\n3,"e\nf",0\n4,,1\n',
    "semicolons": 'Title\n"a";"t";"y"\r\n1,5;"b";0\r\n2;"c";1\r\n3;"d";1\r\n',
    "spaces": 'a   t  y\n 1  b  0\n22 "c d" 1\n3 e 0\n',
    "jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "weka": WEKA,
    "keel": KEEL,
    "zeek": ZEEK + ZEEK,
}
PIECES = [
    *",,;\"\"''\\\n\n\r\t \0.-019xé#%@{}[]:?",
    *("\r\n", '", "', "null", "true", "1e999", "NaN", "9" * 20, "\\ud800", '"N": 1, '),
]


def mutated(text, rng, start=0):
    for _ in range(rng.randint(1, 4)):
        place = rng.randrange(start, len(text) + 1)
        stop = place + rng.choice([0, 0, 1, 1, 4])
        text = text[:place] + rng.choice([*PIECES, ""]) + text[stop:]
    return text


def outcome(data, size=None, **options):
    """Each row's line and filled cells, the count of bad rows, and any error."""
    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        try:
            reader = raw(data, size, is_table=True, **options)
            for chunk in reader:
                records = map(filled_cells, chunk.table.to_records())
                rows += zip(chunk.lines.tolist(), records, strict=True)
        except InputError as error:
            return rows, None, str(error)
    return rows, reader.n_skipped, None


def filled_cells(record):
    texts = {n: text_of(v).strip() for n, v in record.items() if type(v) is not list}
    return {name: text for name, text in texts.items() if text}


@pytest.mark.parametrize("skip_bad_rows", [False, True])
@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "jsonl"])
def test_the_same_however_it_is_cut(name, skip_bad_rows):
    rng, errors = random.Random(skip_bad_rows), set()
    for _ in range(40):
        text = mutated(SAMPLES[name], rng)
        options = {"skip_bad_rows": skip_bad_rows}
        if name == "csv":
            options["escape"] = rng.choice([None, "backslash"])
        whole = outcome(text, **options)
        assert outcome(text, rng.choice([3, 20]), **options) == whole, repr(text)
        errors.add(whole[2] is None and not whole[1])
    assert errors == {False, True}


@pytest.mark.parametrize("escape", [None, "backslash"])
def test_pyarrow_splits_csv_as_python_does(escape, monkeypatch):
    rng = random.Random(0)
    regular = 'a,t,y\n1,b,0\n2,"c, d",1\n3,"e\ne",0\n4,"f",1\n'
    texts = [mutated(regular, rng, start=12) for _ in range(150)]
    fast = [outcome(text, label="y", escape=escape) for text in texts]
    monkeypatch.setattr("koil.io._csv.CsvParser._split_regular", lambda *_: None)
    for text, expected in zip(texts, fast, strict=True):
        assert outcome(text, label="y", escape=escape) == expected, repr(text)


def test_pyarrow_reads_json_as_python_does(monkeypatch):
    rng, sample = random.Random(0), SAMPLES["jsonl"]
    texts = [mutated(sample, rng, start=len(sample) - 150) for _ in range(200)]
    slow = [outcome(text) for text in texts]
    monkeypatch.setattr("koil.io._jsonl.SAMPLE_ROWS", 3)
    monkeypatch.setattr("koil.io._jsonl._FEW_LINES", 1)
    for text, (rows, _, error) in zip(texts, slow, strict=True):
        fast = outcome(text)
        assert fast[2] == error, repr(text)
        assert error or fast[0] == rows, repr(text)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_a_csv_writer_wrote_comes_back(separator, quoting):
    rng = random.Random(0)
    pieces = [*",;|\"'\\\n\t é", "ab", "1"]
    for _ in range(10):
        notes = ["z" + "".join(rng.choices(pieces, k=4)) + "z" for _ in range(6)]
        file = io.StringIO()
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerows([["x", "note", "y"], *([1, note, 0] for note in notes)])
        rows, _, error = outcome(file.getvalue(), label="y")
        assert ([cells["note"] for _, cells in rows], error) == (notes, None)


@pytest.mark.parametrize("name", SAMPLES)
def test_any_bytes(name):
    rng, n_read = random.Random(0), 0
    for _ in range(40):
        data = bytearray(SAMPLES[name].encode())
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        rows, _, error = outcome(data)
        lines = [line for line, _ in rows]
        assert lines == sorted(set(lines)), data
        assert error is None or error.isprintable(), data
        n_read += bool(rows)
    assert n_read
