"""JSON Lines."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.io.files import CSV, Result, assert_same, column, parsed, read, refused


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


RECORDS = [{"x": i % 50 + 0.5, "shop": f"s{i % 3}", "y": i % 2} for i in range(99)]


@pytest.fixture
def sample_of_three(monkeypatch):
    """And let pyarrow have any block that it can take, however short."""
    monkeypatch.setattr("koil.io._jsonl.SAMPLE_ROWS", 3)
    monkeypatch.setattr("koil.io._batches.SAMPLE_ROWS", 3)
    monkeypatch.setattr("koil.io._jsonl._FEW_LINES", 1)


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
    assert parsed(text, size)["fee.net"] == [None] * 5 + [2, None]
    (warning,) = read(text, size, label="y").warnings
    assert "'fee.net'" in warning
    result = read(text, size, label="y", numbers="fee.net")
    fees = result.X[:, result.schema.feature_names.index("fee.net")]
    np.testing.assert_array_equal(fees, [np.nan] * 5 + [2, np.nan])


def test_a_model_reads_an_absent_key_as_missing_and_warns_of_strange_ones():
    schema = read("a,b,y\n1.5,2.5,0\n", label="y").schema
    result = read('{"a": 1}\n{"a": 2, "b": 3}\n', schema=schema, frozen=True)
    np.testing.assert_array_equal(result.X, [[1, np.nan], [2, 3]])
    assert not result.warnings
    result = read('{"a": 1}\n{"a": 2, "c": 2}\n', schema=schema, frozen=True)
    for text in ("'c'", "has the keys 'b'"):
        assert text in " ".join(result.warnings)
    refused('{"a": 1}\n{"c": 2}\n', "line 2: .*none of", schema=schema, frozen=True)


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
        ('{"x":' * 60 + "1" + "}" * 60, "over 50 levels"),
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


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.usefixtures("sample_of_three")
def test_a_late_array_among_numbers_is_refused(size):
    text = jsonl([*RECORDS[:4], *[RECORDS[4] | {"x": [1]}] * 2])
    refused(text, "line 5: .*column 'x' is not one number", size=size, label="y")


@pytest.mark.parametrize("size", [None, 30])
@pytest.mark.usefixtures("sample_of_three")
def test_each_record_may_spell_the_label_its_own_way(size):
    records = [{"x": 0.5, "yY"[i // 4 % 2]: i % 2} for i in range(20)]
    result = read(jsonl(records), size, label="y")
    assert (result.y, result.schema.names) == ([0, 1] * 10, ["x"])


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.parametrize("n_before", [0, 5])
@pytest.mark.usefixtures("sample_of_three")
def test_a_record_of_other_keys_is_never_scored(n_before, size):
    good, envelope = {"x": 1.5}, {"id": 1, "record": {"x": 5}}
    text = jsonl([good] * n_before + [envelope, good] * 3)
    schema = read("x,y\n0.5,0\n", label="y").schema
    for model in ({"schema": schema}, {"features": ["x"]}):
        cause = f"line {n_before + 1}: .*none of the model's"
        refused(text, cause, size=size, frozen=True, **model)
        result = read(text, size, frozen=True, skip_bad_rows=True, **model)
        assert result.X.ravel().tolist() == [1.5] * (n_before + 3)


def test_a_row_may_be_nothing_but_its_label():
    result = read('{"x": 0.5, "y": 0}\n{"y": 1}\n', label="y")
    assert_same(result, read("x,y\n0.5,0\n,1\n", label="y"))


def test_numbers_in_quotes_are_read_as_in_csv():
    cents = [3661 + 97 * i % 1000 for i in range(60)]
    text = jsonl({"x": str(x), "y": i % 2} for i, x in enumerate(cents))
    for hashed in (False, True):
        expected = read(column(cents), label="y", hashed=hashed)
        assert_same(read(text, label="y", hashed=hashed), expected)
        assert expected.X[:, 0].tolist() == cents


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"Records": RECORDS}),
        json.dumps({"count": 99, "data": {"items": RECORDS}}),
        json.dumps({"Records": RECORDS}, indent=2),
        '{"Records": [\n' + ",\n".join(map(json.dumps, RECORDS)) + "]}",
        json.dumps({"Records": RECORDS})[:-2] + " " * 2**22 + "]}",
        json.dumps(RECORDS)[:-1] + " " * 2**22 + "]",
        json.dumps(RECORDS, indent=2),
    ],
    ids=range(7),
)
def test_records_inside_one_document(text):
    refused(text, "save the array as JSON Lines", label="y")
    refused(text, "save the array as JSON Lines", schema=read(CSV, label="y").schema)


def test_a_record_may_hold_an_array_of_objects():
    records = [record | {"items": [{"x": 1}]} for record in RECORDS]
    assert_same(read(jsonl(records), label="y"), read(CSV, label="y"))


@pytest.mark.parametrize("top", ["// Events", "```json", '5, "y": 0}'])
def test_a_bad_first_line_does_not_make_it_csv(top):
    refused(f"{top}\n{jsonl(RECORDS)}", "line 1: .*JSON object", label="y")


def test_too_many_keys():
    result = Result(jsonl([{f"k{i}": 1 for i in range(10_001)}]), label="k0")
    assert "limit of 10,000 fields" in str(result.error)


def test_ever_new_keys_make_no_columns():
    text = jsonl(record | {f"seen {i}": 1} for i, record in enumerate(RECORDS))
    result = read(text, label="y", hashed=True, numbers="Seen 7")
    assert result.schema.used_names == ["seen 7", "shop", "x"]
    assert "98 fields are each in too few" in result.warnings[0]


@pytest.mark.parametrize("n_copies", [1, 40])
@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_a_frame_saved_as_one_document(orient, n_copies):
    text = pd.DataFrame(RECORDS * n_copies).to_json(orient=orient)
    refused(text, "as JSON Lines", label="y")
