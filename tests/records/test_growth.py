"""A schema gains fields that come late, and readings for values that break a kind."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from koil import Detector
from koil._records import (
    Encoder,
    Hints,
    InputError,
    InputWarning,
    Role,
    Schema,
    as_table,
)
from tests.records.encoding import assert_equal, encode, schema_of

FIRST = [
    {"amount": i * 7 % 11 + 0.5, "bay": i * 5 % 7, "note": None} for i in range(60)
]
LATER = [
    {"amount": 1.5, "bay": 3},
    {"amount": 1.5, "bay": 3, "wear": None, "tags": ["a"]},
    {"amount": 1.5, "bay": 3, "wear": 5.95, "device": {"os": "ios"}},
    {"amount": 1.5, "bay": "C00123", "note": "ok"},
    {"amount": 1.5, "bay": 4, "note": "paid in cash", "seen": "2024-01-31"},
    {"amount": 1.5, "bay": "guest", "wear": "unknown", "device": {"os": "17.5"}},
    {"amount": 1.5, "bay": 4, "wear": 7.25, "note": "cash"},
]


def grow(rows, schema=None, **hints):
    encoder = Encoder(schema or schema_of(FIRST), Hints(**hints))
    X, growths = encoder.encode_growing(as_table(rows))
    return X, growths, growths[-1].schema if growths else encoder.schema


def roles(schema):
    return [(field.name, field.role.value) for field in schema.fields]


def test_fields_are_only_ever_appended():
    first = schema_of(FIRST)
    before = first.to_dict()
    X, growths, last = grow(LATER, first)
    assert first.to_dict() == before
    assert first.kinds == {"amount": "number", "bay": "code", "note": "empty"}
    assert [growth.row for growth in growths] == [2, 3, 4, 5]
    assert roles(last) == [
        *[("amount", "number"), ("bay", "code")],
        *[("device.os", "category"), ("wear", "number")],
        *[("bay", "category"), ("note", "category")],
        *[("note", "words"), ("seen", "time")],
        *[("device.os", "number"), ("wear", "category")],
    ]
    for old, new in pairwise([first, *(growth.schema for growth in growths)]):
        assert new.fields[: len(old.fields)] == old.fields
    assert np.isnan(X[:2, 2:]).all()
    assert last.kinds["note"] == "words"
    assert Schema.from_dict(json.loads(json.dumps(last.to_dict()))) == last


def test_whole_numbers_keep_their_cell_beside_codes():
    X, _, schema = grow(LATER)
    code, rest = (field.start for field in schema.fields if field.name == "bay")
    assert_equal(X[:, code], np.array([3, 3, 3, np.nan, 4, np.nan, 4]))
    assert np.flatnonzero(~np.isnan(X[:, rest])).tolist() == [3, 5]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_neither_form_nor_chunking_matters(form, size):
    expected, _, last = grow(LATER)
    encoder = Encoder(schema_of(FIRST))
    for start in range(0, len(LATER), size):
        X, growths = encoder.encode_growing(
            as_table(form(LATER[start : start + size])), start
        )
        encoder = growths[-1].encoder if growths else encoder
        assert_equal(X, expected[start : start + size, : X.shape[1]])
    assert encoder.schema == last


def test_one_dict_says_when_it_does_not_fit():
    expected, growths, _ = grow(LATER)
    encoder, grown_at = Encoder(schema_of(FIRST)), []
    for row, record in enumerate(LATER):
        if encoder.encode_fitting(record) is None:
            encoder = encoder.encode_growing(as_table([record]))[1][-1].encoder
            grown_at.append(row)
        x = encoder.encode_fitting(record)
        assert_equal(x, expected[row, : len(x)])
    assert grown_at == [growth.row for growth in growths]


def test_scoring_takes_a_code_as_unseen_and_grows_nothing():
    schema = schema_of(FIRST)
    found = encode([{"amount": 1.5, "bay": "C00123", "note": "a b"}], schema)
    assert_equal(found, np.array([[1.5, np.nan]]))
    assert schema == schema_of(FIRST)


@pytest.mark.parametrize(
    "code", ["C00123", "cust_7", "4711-22", "0b5e-77aa", 2**60 + 1]
)
def test_what_counts_as_a_code(code):
    X, _, schema = grow([{"bay": code}, {"bay": str(code)}])
    assert roles(schema)[-1] == ("bay", "category")
    assert X[0, -1] == X[1, -1]


@pytest.mark.parametrize(
    "fault",
    [{"bay": "many"}, {"bay": "5kg"}, {"bay": "2024-01-31"}, {"amount": "C1"}],
)
def test_a_fault_is_still_refused(fault):
    with pytest.raises(InputError, match="Row 2: ") as caught:
        grow([{"bay": 1}, {"bay": 1, "wear": 2}, fault | {"more": 1}])
    assert caught.value.field == next(iter(fault))


def test_hints_hold_for_late_fields():
    record = {"bay": 1, "Zip": 8001, "ref": "T1", "memo": "rent"}
    schema = grow([record], categories="zip", ignore="ref", words="memo")[2]
    assert roles(schema)[2:] == [("memo", "words"), ("Zip", "category")]


def test_a_column_that_was_left_out_stays_out():
    schema = schema_of(FIRST, ignore="bay").with_label("fraud", None)
    assert not grow([{"amount": 1.5, "bay": 3, "Fraud": 1}], schema)[1]


def test_a_record_of_new_fields_alone_is_refused():
    with pytest.raises(
        InputError, match=r"none of the model's columns.*'record.amount'"
    ):
        grow([{"id": 1, "record": {"amount": 1.5}}])


def test_ever_new_keys_stop_joining():
    rows = [{"amount": 1.5, f"seen_{i}": 1} for i in range(1500)]
    with pytest.warns(InputWarning, match="has no room for") as caught:
        schema = grow([*rows, {"amount": 1.5, "wear": 0.5}])[2]
    assert len(caught) == 10
    assert len(schema.late_names) == 65
    assert schema.late_names[-1] == "wear"


def test_fields_that_come_one_at_a_time_are_not_cut_off(monkeypatch):
    monkeypatch.setattr("koil._records.growth.MOST_STEPS", 4)
    rows = [{"amount": 1.5, f"sensor_{i // 25}": i / 7} for i in range(200)]
    y = np.arange(2000) % 9 == 0
    whole, singly = (Detector().fit((FIRST * 34)[:2000], y) for _ in range(2))
    whole.partial_fit(rows, y[:200])
    for record, label in zip(rows, y, strict=False):
        singly.learn_one(record, label)
    assert whole.columns_ == singly.columns_
    assert [*whole.columns_][3:] == [f"sensor_{i}" for i in range(8)]


def test_ids_as_keys_stop_joining_however_slowly_they_come():
    rows = [{"amount": 1.5, f"seen_{5000 + i // 25}": 1} for i in range(1700)]
    with pytest.warns(InputWarning, match="has no room for"):
        assert len(grow(rows)[2].late_names) == 64


def test_an_empty_column_of_an_older_schema_gains_words():
    older = schema_of([{"note": None}])
    X, growths, schema = grow([{"note": 2.5}, {"note": "paid in cash"}], older)
    assert [field.role for field in schema.fields] == ["number", "category", Role.WORDS]
    assert [growth.row for growth in growths] == [1]
    assert X[0, 0] == 2.5


def test_the_union_of_schemas_that_grew_apart():
    one = grow([{"bay": "C1", "wear": 5, "note": "ok"}])[2]
    rows = [{"amount": 0.5, "wear": 5.5, "fan": "on", "note": "paid in cash"}]
    X, _, other = grow(rows)
    union = one.union(other)
    assert union.fields[: len(one.fields)] == one.fields
    assert roles(union)[len(one.fields) :] == [("fan", "category"), ("note", "words")]
    wide = encode(rows, union)
    starts = {(field.name, field.role): field.start for field in union.fields}
    for name in ("amount", "fan"):
        (field,) = [field for field in other.fields if field.name == name]
        assert_equal(wide[:, starts[name, field.role]], X[:, field.start])
    assert Schema.from_dict(union.to_dict()) == union
    assert union.union(other) == union
    with pytest.raises(ValueError, match="column 'bay' is"):
        one.union(schema_of(FIRST, categories="bay"))


def test_many_empty_columns_take_few_growths():
    names = [f"x{i}" for i in range(200)]
    schema = schema_of([{"amount": 0.5} | dict.fromkeys(names)])
    X, growths, last = grow([{name: 2.5} for name in names], schema)
    assert len(growths) == 65
    assert sorted(last.late_names) == sorted(names)
    assert (X == 2.5).sum(axis=1).tolist() == [1] * 200
