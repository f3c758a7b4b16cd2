import io
import random
import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import koil.io
from koil._records import MAX_INDEX
from tests.io.files import Result, as_file, assert_same, read, refused

UNTIDY = (
    "# made by hand\n\n+1 qid:7 3:0.5\t1:2 # unsorted\r\n-1\n  \n"
    "-1\t2:1e1  \n1.0 qid:8\n-1 1:0 2:NaN"
)


@pytest.mark.parametrize("size", [None, 1])
def test_untidy_lines(size):
    result = read(UNTIDY, size)
    expected = [[2, 0, 0.5], [0, 0, 0], [0, 10, 0], [0, 0, 0], [0, np.nan, 0]]
    np.testing.assert_array_equal(result.X, expected)
    assert (result.y, result.lines) == ([1, 0, 0, 1, 0], [3, 4, 6, 7, 8])
    assert all(batch.X.has_canonical_format for batch in result.batches)


@pytest.mark.parametrize("zero_based", [False, True])
def test_reads_what_scikit_learn_writes(zero_based):
    X = sparse.random(3000, 40, 0.1, "csr", random_state=0).astype(np.float32)
    y, file = np.arange(3000) % 2, io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based, comment="hi", query_id=y)
    loaded, labels, _ = koil.io.load(as_file(file.getvalue()))
    np.testing.assert_allclose(loaded.toarray(), X.toarray(), rtol=1e-14)
    np.testing.assert_array_equal(labels, y)


def test_the_base_is_fixed_at_training():
    from_zero = read("1 0:5 2:6\n0 1:1\n").schema
    assert read("1 1:7\n", schema=from_zero, frozen=True).X.tolist() == [[0, 7, 0]]
    from_one = read("1 1:5 2:6\n").schema
    text = "1 1:2\n1 0:3 1:7\n"
    refused(text, "line 2: .*from 0.*`index_base=1`", schema=from_one, frozen=True)
    result = read(text, schema=from_one, frozen=True, index_base=1)
    assert result.X.tolist() == [[2, 0], [7, 0]]


def test_an_index_wider_than_the_model_is_left_out_with_a_warning():
    result = read("0 1:1\n1 2:7 9:1\n", schema=read("1 2:6\n").schema, frozen=True)
    assert result.X.tolist() == [[1, 0], [0, 7]]
    assert re.search("line 2: index 9 is outside.*`n_features=`", *result.warnings)


@pytest.mark.parametrize(("early", "late"), [(9, 63), (300, 4000)])
def test_there_is_room_for_late_indices(early, late, short_sample):
    result = read(f"0 {early}:1\n" * 5 + f"1 0:2 {late}:3\n")
    assert (result.X[-1, 0], result.X[-1, late], result.warnings) == (2, 3, [])


def test_no_late_index_is_lost_in_training(short_sample, tmp_path):
    dense = "0 1:1 2:1\n" * 5
    assert read(dense).schema.n_features == 3
    text, path = dense + "1 qid:7 1000000:3 # 2000000:1\n", tmp_path / "late.svm"
    path.write_text(text)
    for result in (read(path), read(text, n_features=10**6)):
        assert result.schema.n_features == 10**6 + 1
        assert result.batches[-1].X[-1, 10**6] == 3
    refused(text, "line 6: index 1000000 .*`n_features=`")


def test_labels_may_be_words_or_absent():
    schema = read("ham 1:1\nspam 2:1\n", positive="spam").schema
    assert read("2:1\nSpam\n", schema=schema, frozen=True).y == [-1, 1]
    refused("2 1:1\n4 1:2\n", "`positive=`")


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("7", "not index:value"),
        ("-1:2", "not index:value"),
        ("1.5:2", "not index:value"),
        ("0x2:1", "not index:value"),
        ("\u0663:1", "not index:value"),
        (":2", "not index:value"),
        ("qid:", "not index:value"),
        ("2:", "not a finite number"),
        ("2:1,5", "not a finite number"),
        ("2:3:4", "not a finite number"),
        ("2:inf", "not a finite number"),
        ("2:1e999", "not a finite number"),
        ("2:1\x0b3:1", "not a finite number"),
        ("2:1\0", "not a finite number"),
        ("01:5", "repeats an index"),
        (f"{MAX_INDEX + 1}:1", "past the limit"),
        pytest.param("9" * 5000 + ":1", "past the limit", id="5000 digits"),
    ],
)
def test_a_bad_pair_is_named_with_its_line(word, cause):
    refused(f"0 1:1\n\n1 1:1 {word}\n0 x\n", f"line 3: .*{cause}")


def reference(text):
    """Return the rows before the first bad line, and that line, the slow way."""
    rows = []
    for number, line in enumerate(re.split("\r\n|\r|\n", text), 1):
        words = re.findall("[^ \t]+", line.partition("#")[0])
        words = [word for word in words if not re.fullmatch("qid:[^:]+", word)]
        if not words:
            continue
        row = {}
        for word in words[":" not in words[0] :]:
            try:
                index, value = word.split(":")
                assert index.isdigit() and int(index) not in row
                assert int(index) <= MAX_INDEX and abs(float(value)) != np.inf
            except (AssertionError, ValueError):
                return rows, number
            row[int(index)] = float(value)
        rows.append((number, row))
    return rows, None


def mutate(text, rng):
    pieces = [*"0123456789::  \t\n\r#.-+e\0é", "qid:", "nan", "inf", "99999999", "\r\n"]
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 5])
        text = text[:start] + rng.choice([*pieces, ""]) + text[stop:]
    return text


@pytest.mark.parametrize("seed", range(4))
def test_fuzz_against_a_slow_reader(seed):
    rng = random.Random(seed)
    schema = read("1 0:1 49:1\n").schema
    outcomes = set()
    for _ in range(150):
        text = mutate(UNTIDY, rng)
        rows, bad_line = reference(text)
        result = Result(text, rng.choice([None, 30]), schema=schema, frozen=True)
        assert getattr(result.error, "line", None) == bad_line, repr(text)
        assert result.lines == [number for number, _ in rows], repr(text)
        expected = [[row.get(index, 0) for index in range(50)] for _, row in rows]
        assert np.array_equal(result.X.ravel(), np.ravel(expected), True), repr(text)
        outcomes.add(bad_line is None)
    assert outcomes == {False, True}


@pytest.mark.parametrize("seed", range(2))
def test_fuzz_with_any_bytes(seed, short_sample):
    rng = random.Random(seed)
    for _ in range(100):
        data = bytearray(UNTIDY.encode())
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        whole, cut = Result(data), Result(data, 17)
        assert_same(cut, whole)
        assert str(cut.error) == str(whole.error), data
        for batch in whole.batches:
            batch.X.check_format()


@pytest.mark.parametrize("table", ["a,b\n1,2\n", "1;2\n", "shop,time\nA,1 09:30\n"])
def test_a_table_is_not_scored_as_labels_alone(table):
    schema = read("1 2:6\n").schema
    refused(table, "is a table, but the model reads LIBSVM", schema=schema, frozen=True)


@pytest.mark.parametrize("size", [None, 20])
def test_rows_too_heavy_for_a_detector_to_keep(size, monkeypatch, short_sample):
    monkeypatch.setattr("koil.io._libsvm.MAX_RECENT_VALUES", 5)
    monkeypatch.setattr("koil.io._libsvm.RECENT_ROWS", 3)
    text = "0 1:1\n1 1:1 2:1\n" * 4 + "0 1:1 2:1 3:1\n"
    result = Result(text, size, hashed=True)
    assert re.search("line 9: .*limit of 5 values in 3 rows", str(result.error))
    assert (len(result.y), len(read(text).y)) == (8, 9)
