"""JSON Lines."""

import json

import numpy as np
import pytest

from tests.io.files import CSV, Result, assert_same, parsed, read, refused


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


RECORDS = [{"x": i % 50 + 0.5, "shop": f"s{i % 3}", "y": i % 2} for i in range(99)]


@pytest.fixture
def sample_of_three(monkeypatch):
    monkeypatch.setattr("koil.io._jsonl.SAMPLE_ROWS", 3)


@pytest.mark.parametrize("size", [None, 150])
def test_it_reads_as_the_same_rows_of_csv(size):
    expected = read(CSV, label="y")
    text = "\ufeff\n" + jsonl(RECORDS).replace("\n", " \r\n\r\n")
    assert_same(read(text, size, label="y"), expected)
    respelled = [{"Y": r["y"], "SHOP": r["shop"], "x": r["x"]} for r in RECORDS]
    result = read(jsonl(respelled), size, schema=expected.schema, frozen=True)
    assert_same(result, expected)
    assert not result.warnings


def test_nested_objects_have_dotted_names():
    records = [{"a": {"b": 1, "c": {"d": "x"}}}, {"a.b": 2}, {"a": {}, "e": True}]
    assert parsed(jsonl(records)) == {
        "a.b": [1, 2, None],
        "a.c.d": ["x", None, None],
        "e": [None, None, True],
    }


def test_an_array_is_left_out_by_name():
    result = read(jsonl([r | {"tags": ["a", 1]} for r in RECORDS]), label="y")
    assert_same(result, read(CSV, label="y"))
    assert "'tags'" in result.warnings[0]


@pytest.mark.parametrize("size", [None, 1, 40])
@pytest.mark.usefixtures("sample_of_three")
def test_late_keys_are_named_and_can_be_asked_for(size):
    text = jsonl([*RECORDS[:5], RECORDS[5] | {"fee": {"net": 2}}, RECORDS[6]])
    (warning,) = read(text, size, label="y").warnings
    assert "line 6: keys that the first rows lack are left out: 'fee.net'" in warning
    columns = parsed(text, size, numeric="fee.net")
    assert columns["fee.net"] == [None] * 5 + [2, None]


def test_a_model_reads_an_absent_key_as_missing_and_warns_of_strange_ones():
    schema = read("a,b,y\n1.5,2.5,0\n", label="y").schema
    result = read('{"a": 1}\n{"a": 2, "b": 3}\n', schema=schema, frozen=True)
    np.testing.assert_array_equal(result.X, [[1, np.nan], [2, 3]])
    assert not result.warnings
    result = read('{"a": 1}\n{"c": 2}\n', schema=schema, frozen=True)
    for text in ("left out: 'c'", "line 2: this record has", "has the keys 'b'"):
        assert text in " ".join(result.warnings)


@pytest.mark.parametrize("size", [None, 1, 60])
@pytest.mark.usefixtures("sample_of_three")
def test_late_changes_of_type(size):
    values = [1, 2, 3, 4, 4.5, None, "5.25", "n/a", 6, 7]
    text = jsonl({"x": x, "y": i % 2} for i, x in enumerate(values))
    expected = [1, 2, 3, 4, 4.5, np.nan, 5.25, np.nan, 6, 7]
    np.testing.assert_array_equal(read(text, size, label="y").X.ravel(), expected)
    refused(text + '{"x": "many", "y": 0}', "line 11", size=size, label="y")


@pytest.mark.parametrize("size", [None, 1, 100])
@pytest.mark.usefixtures("sample_of_three")
def test_late_or_early_whole_numbers_keep_every_digit(size):
    ids = [2**53 + 1, 2, 3, 0.5, 2**53 + 3, 2**63 + 1, -(10**30) - 1, 2**53 + 5]
    text = jsonl(r | {"id": i} for r, i in zip(RECORDS, ids, strict=False))
    assert read(text, size, label="y", id_column="id").ids == list(map(str, ids))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": 1, "y": 0', "not a whole JSON object"),
        ('{"x": 1, "y": 0} {"x": 1, "y": 0}', "Extra data"),
        ('{"x": Inf, "y": 0}', "not a whole JSON object"),
        ("null", "expected a JSON object"),
        ('{"x": 1, "x": 2, "y": 0}', "'x' is there twice"),
        ('{"x":' * 40 + "1" + "}" * 40, "limit of 32"),
        ('{"x":' + "[" * 10**5 + "]" * 10**5 + "}", "too deeply"),
    ],
    ids=range(7),
)
@pytest.mark.usefixtures("sample_of_three")
def test_a_late_bad_line(line, message):
    text = jsonl(RECORDS[:5]) + "\n" + line + "\n" + jsonl(RECORDS[:1])
    refused(text, f"line 7: .*{message}", label="y")
    with pytest.warns(UserWarning, match="line 7"):
        assert len(parsed(text, skip_bad_rows=True)["x"]) == 6


@pytest.mark.usefixtures("sample_of_three")
def test_pyarrow_reads_late_lines_as_python_does(monkeypatch):
    rng = np.random.default_rng(0)
    values = [None, 1, 2**60 + 1, 0.1, True, "2024-01-01", "\udc00é", [1], {"k": 2}]
    records = [{"a": 1, "b": {"k": 1}, "a.k": 1}] * 3
    for a, b in rng.integers(len(values), size=(60, 2)):
        records += [{"a": values[a], "b": {"k": values[b]}}] * 3
    with pytest.warns(UserWarning, match="left out|none of|an array"):
        fast = parsed(jsonl(records), 10)
        monkeypatch.setattr("koil.io._jsonl.JsonTable._schema_so_far", lambda _: None)
        slow = parsed(jsonl(records), 10)
    assert fast == slow


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.usefixtures("sample_of_three")
def test_a_late_array_among_numbers_is_missing(size):
    result = read(
        jsonl([*RECORDS[:4], *[RECORDS[4] | {"x": [1]}] * 2]), size, label="y"
    )
    assert np.isnan(result.X[:, result.schema.feature_names.index("x")][4:]).all()
    assert "line 5: an array in column 'x'" in result.warnings[0]


@pytest.mark.parametrize("top", ["// Events", "```json", '5, "y": 0}'])
def test_a_bad_first_line_does_not_make_it_csv(top):
    refused(f"{top}\n{jsonl(RECORDS)}", "line 1: .*JSON object", label="y")


def test_too_many_keys():
    result = Result(jsonl([{f"k{i}": 1 for i in range(10_001)}]), label="k0")
    assert "limit of 10,000 columns" in str(result.error)


def test_ever_new_keys_make_no_columns():
    text = jsonl(record | {f"seen {i}": 1} for i, record in enumerate(RECORDS))
    result = read(text, label="y", hashed=True, numeric="Seen 7")
    assert result.schema.names == ["x", "shop", "seen 7"]
    assert "98 fields are each in too few" in result.warnings[0]
