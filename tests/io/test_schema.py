"""The schema as saved with a model, and reading other files by it."""

import copy
import json

import numpy as np
import pytest

from koil._records import Classes, Encoder, as_table, infer_schema
from koil.io import Schema
from tests.io.files import Result, assert_same, read, refused

HEADER = "price;city;when;y\n"
ROWS = [
    f"{i},5 €;{city};{20 + i}/01/2024;{i % 2}\n" for i, city in enumerate("ababcdce")
]
TEXT = HEADER + "".join(ROWS)

# As version 1 wrote it. Every later release must read this to the same features.
VERSION_1 = {
    "version": 1,
    "kind": "table",
    "layout": {
        "label": "y",
        "columns": [
            {
                "name": name,
                "kind": kind,
                "style": style,
                "unit": unit,
                "categories": [*categories],
                "n_one_hot": n_one_hot,
            }
            for name, kind, style, unit, categories, n_one_hot in [
                ("price", "number", ",", "€", "", 0),
                ("city", "text", None, "", "abcde", 2),
                ("when", "date", "day-first", "", "", 0),
            ]
        ],
        "names": ["price", "city", "when", "y"],
        "has_header": True,
        "separator": ";",
    },
    "classes": {
        "positive": "1",
        "negative": "0",
        "one_vs_rest": False,
        "blank_is_negative": False,
    },
    "missing": [],
}


@pytest.fixture
def schema():
    return Schema.from_dict(VERSION_1)


def through_json(schema):
    return Schema.from_dict(json.loads(json.dumps(schema.to_dict())))


def test_version_1(schema, short_sample):
    learned = read(TEXT, label="y").schema.to_dict()
    assert learned | {"layout": 0} == VERSION_1 | {"layout": 0}
    assert learned["layout"].items() >= VERSION_1["layout"].items()
    result = read(HEADER + "1,250;d;02/01/1970;1\n", schema=schema, frozen=True)
    assert result.X.tolist() == [[1.25, 0, 0, 0, 1, 0, 1, 4]]
    assert schema.describe()[0] == "price: number in €"


def test_resuming_gives_the_rows_of_one_pass(short_sample):
    first = read(HEADER + "".join(ROWS[:5]), label="y")
    second = read(HEADER + "".join(ROWS[5:]), schema=through_json(first.schema))
    whole = read(TEXT, label="y")
    np.testing.assert_array_equal(np.vstack([first.X, second.X]), whole.X)
    assert second.schema == whole.schema


def test_columns_are_matched_by_name(schema):
    other = read(
        "Note,WHEN,City ,price\nhi,2024-01-21,B,1.5\n", schema=schema, frozen=True
    )
    np.testing.assert_array_equal(other.X, read(HEADER + ROWS[1], schema=schema).X)
    assert other.batches[0].y is None
    refused("price,when\n1,2024-01-21\n", "lacks: 'city'", schema=schema, frozen=True)
    refused("price,city,when\n1,a,2024-01-21\n", "lacks: 'y'", schema=schema)


def test_words_in_a_name_may_be_joined_in_another_way():
    first = read("card_age,is_fraud\n7,0\n", label="Is Fraud")
    assert_same(read("is-fraud,Card Age\n0,7\n", schema=first.schema), first)


def test_an_unusual_separator_is_remembered():
    first = read("a^y\n1^0\n", label="y", separator="^")
    assert_same(read("y^a\n0^1\n", schema=first.schema), first)


def test_a_frozen_schema_does_not_change(schema):
    result = read(HEADER + "1;new;2024-01-21;0\n", schema=schema, frozen=True)
    assert not result.X[0, 1:6].any()
    assert "'new' in column 'city' is new to the model" in result.warnings[0]
    assert schema.to_dict() == VERSION_1


def test_options_must_agree_with_a_schema(schema):
    again = {"label": "Y", "positive": "+1", "categories": "city", "ignore": "note"}
    assert_same(read(TEXT, schema=schema, **again), read(TEXT, schema=schema))
    for name, value in {"label": "city", "positive": 0, "ignore": "price"}.items():
        with pytest.raises(ValueError, match=f"`{name}=` differs"):
            read(TEXT, schema=schema, **{name: value})


def test_a_schema_fits_one_kind_of_file(schema):
    refused("1 1:2\n", "is LIBSVM, but the model reads named columns", schema=schema)
    refused(TEXT, "the model reads LIBSVM", schema=read("1 1:2\n").schema)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("B,note,a\n2,hi,1\n", {"features": ["a", "b"]}),
        ("Export of May\nref,p,q\nT1,1,2\n", {"features": 2, "id_column": "ref"}),
        ("1;2\n", {"features": 2}),
        ("1,2,0\n", {"features": 2, "label": -1}),
        ("0,1,y\n1,2,0\n", {"features": 2, "label": "y"}),
        ("0 1:1 2:2\n", {"features": 2}),
        ("0 0:1 1:2\n", {"features": 2}),
    ],
)
def test_models_fitted_in_python(text, options):
    result = read(text, frozen=True, **options)
    assert result.X.tolist() == [[1, 2]]
    assert_same(read(text, schema=through_json(result.schema), frozen=True), result)


def test_a_count_of_features_must_be_met():
    refused("a,b,y\n1,2,0\n", "takes 2 columns.*label", features=2, frozen=True)


def places(data, path=()):
    yield path
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield from places(data[key], (*path, key))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TEXT, {"label": "y"}),
        (TEXT, {"label": "y", "hashed": True, "words": "city", "negative": [0, 2]}),
        ("1 1:2\n0 2:1\n", {}),
    ],
    ids=["one-hot", "hashed", "libsvm"],
)
def test_a_damaged_schema_is_refused_or_harmless(text, options):
    sound = {"root": read(text, **options).schema.to_dict()}
    n_refused = 0
    for *path, last in list(places(sound))[1:]:
        for junk in (None, True, -1, 10**30, 1.5, "", "text", [], [[]], {}):
            data = holder = copy.deepcopy(sound)
            for key in path:
                holder = holder[key]
            holder[last] = junk
            try:
                schema = Schema.from_dict(data["root"])
            except ValueError:
                n_refused += 1
            else:
                batches = Result(text, schema=schema, frozen=True).batches
                assert all(b.X.shape[1] == schema.n_features for b in batches)
    assert n_refused > 100


def test_a_newer_schema_says_so():
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        Schema.from_dict(VERSION_1 | {"version": 3, "more": 1})


def test_a_schema_from_python_resumes_from_a_file():
    rows = [{"price": 0.5, "city": "a"}, {"price": 1.5, "city": "b"}]
    schema = infer_schema(as_table(rows))
    expected = Encoder(schema).encode(as_table(rows), learning=True)
    text = "City,note,Price,y\nA,,0.5,ok\nb,,1.5,bad\n"
    np.testing.assert_array_equal(read(text, schema=schema, frozen=True).X, expected)
    with pytest.raises(ValueError, match=r"no label column.*`label=`"):
        read(text, schema=schema)
    for known in (schema, schema.with_label(None, Classes(["bad"]))):
        result = read(text, schema=through_json(known), label="y", positive="bad")
        np.testing.assert_array_equal(result.X, expected)
        assert (result.y, result.schema.label) == ([0, 1], "y")
    with pytest.raises(ValueError, match="'City', is one of the features"):
        read(text, schema=schema, label="city", positive="a")
