"""Which kind a column is taken for."""

import json
import re
from datetime import datetime, timedelta

import numpy as np
import pyarrow.parquet as pq
import pytest

from koil._records import (
    Hints,
    InputError,
    InputWarning,
    Role,
    Schema,
    as_table,
    infer_schema,
    warn_of_leaks,
)
from tests.records.encoding import cells, encode, records, schema_of, warnings_of

RNG = np.random.default_rng(0)
N = 200
IDS = RNG.integers(10**6, size=N)
UNIX = 1_700_000_000 + 600 * np.arange(N)
JITTER = RNG.integers(3000, size=N)
VOCABULARY = np.array([a + b + "t" for a in "bcdfghlmp" for b in "aeiou"])


def sentences(n_words):
    return [" ".join(RNG.choice(VOCABULARY, n_words)) for _ in range(N)]


def dates(seconds):
    return [datetime(1970, 1, 1) + timedelta(seconds=int(s)) for s in seconds]


def roles(values, name="x", **hints):
    schema = schema_of(records(**{name: list(values)}), **hints)
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict()))) == schema
    return " ".join(field.role for field in schema.fields)


KINDS = {
    "fractions": (IDS / 7, "number"),
    "whole numbers": (IDS, "code"),
    "whole floats": ([*IDS.astype(float), np.nan], "code"),
    "ones and zeros": (IDS % 2, "number"),
    "booleans": (IDS % 2 == 0, "number"),
    "digits as text": (map(str, IDS), "code"),
    "yes and no": (["Yes", "no"], "category"),
    "beyond float64": (IDS + 2**60, "category"),
    "huge floats": (IDS * 1e20, "number"),
    "addresses": ([f"172.131.100.{100 + i % 99}" for i in IDS], "category"),
    "long IDs": ([f"{i:08x}-ab{i:04x}-{i * 7:012x}" for i in IDS], "category"),
    "a list of choices": (sentences(8)[:5] * 40, "category"),
    "short text": (sentences(3), "category words"),
    "long text": (sentences(20), "words"),
    "Chinese": ([f"这件商品的质量非常好{i}" for i in IDS], "category words"),
    "paths": ([f"/shop/cart/{i}/pay" for i in IDS], "category words"),
    "tokens": ([f"e{i % 9} e{i % 70} e{i % 13}" for i in IDS], "category words"),
    "dates": (dates(RNG.permutation(UNIX)), "time"),
    "dates in order": (dates(UNIX + JITTER), "clock"),
    "dates as text": ([f"{d:%d/%m/%Y %H:%M}" for d in dates(UNIX)], "clock"),
    "dates backwards": (dates(UNIX[::-1]), "time"),
    "Unix time": (UNIX + JITTER, "clock"),
    "milliseconds": (1000 * (UNIX + JITTER), "clock"),
    "nanoseconds": (10**9 * UNIX, "clock"),
    "Unix time with a stray": ([*UNIX[:90], 0, *UNIX[90:]], "clock"),
    "compact dates": (20240101 + np.arange(N) // 8, "clock"),
    "large, in no order": (RNG.permutation(UNIX), "code"),
    "empty": ([None, "", "n/a"], "number category"),
    "amounts as text": ([f"${v / 7:.2f}" for v in IDS], "number"),
    "one code among numbers": ([*IDS, "C00123"], "number category"),
    "codes among numbers": ([*IDS, *(f"V{i}" for i in range(9))], "category"),
    "graded choices": (["1 car", "2 cars", "1 car", "3 or more"] * 50, "category"),
    "numbers and names": ([*IDS, *["void"] * 30], "number category"),
    "a stray word": ([*IDS / 7, "void"], "number"),
}


@pytest.mark.parametrize(("values", "expected"), KINDS.values(), ids=KINDS)
def test_kinds(values, expected):
    assert roles(values) == expected


def test_names_tell_too():
    assert roles(IDS, "customer_id") == roles(IDS, "TerminalID") == "category"
    assert roles(RNG.permutation(UNIX), "created_at") == "time"
    assert roles(UNIX[:1], "timestamp") == "clock"
    assert roles(UNIX, "order_id") == "category"
    assert roles(IDS, "customer") == roles(IDS, "PatientNbr") == "category"
    assert roles(IDS % 52, "week_number") == roles(IDS, "customers") == "code"


def test_hints_overrule():
    assert roles(IDS, numbers="x") == roles(map(str, IDS), numbers="x") == "number"
    assert roles(IDS / 7, categories=["x"]) == roles(UNIX, categories="X") == "category"
    assert roles(["a", "b"], words="x") == "words"
    assert cells([7.5, 3], time="x").tolist() == [[7], [3]]
    two = records(a=dates(UNIX), b=dates(UNIX + JITTER))
    assert schema_of(two).kinds == {"a": "clock", "b": "time"}
    assert schema_of(two, time="b").kinds == {"a": "time", "b": "clock"}


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"ignore": "amont"}, "no column 'amont' for `ignore=`. Did you mean 'amount'"),
        ({"words": "shop", "categories": "shop"}, "both `categories=` and `words=`"),
        ({"numbers": "amount", "keep_case": "amount"}, "both `numbers=` and `keep_"),
        ({"time": "shop"}, "'shop' is named by `time=`, but"),
        ({"time": ["shop", "amount"]}, "one column"),
        ({"ignore": ["shop", "amount"]}, "no column to learn from"),
    ],
)
def test_bad_hints(hints, cause):
    with pytest.raises(ValueError, match=cause):
        schema_of([{"amount": 0.5, "shop": "a"}], **hints)


def test_a_provisional_schema_is_quiet_and_patient():
    table = as_table(records(step=range(N), tags=[[1]] * N))
    schema = infer_schema(table, Hints(words="later"), provisional=True)
    assert schema.kinds == {"step": "category", "tags": "ignored"}


@pytest.mark.parametrize(
    ("name", "values", "kind", "warning"),
    [
        ("step", np.arange(N), "category", "seems to number the rows"),
        ("step", RNG.permutation(N), "category", "seems to number the rows"),
        ("Unnamed: 0", np.arange(N), "ignored", "numbers the rows, and is left out"),
        ("customer_id", np.arange(N), "category", None),
        ("elapsed", np.arange(N) / 4, "number", "only rises.*`time=`"),
    ],
)
def test_doubtful_columns(name, values, kind, warning):
    data = records(**{name: values, "other": IDS})
    found = warnings_of(schema_of, data)
    assert len(found) == bool(warning)
    assert not warning or re.search(f"'{name}'.*{warning}", found[0])
    assert infer_schema(as_table(data), provisional=True).kinds[name] == kind


def test_whole_numbers_beyond_float64_stay_apart():
    found = cells([2**60, 2**60 + 1, str(2**60 + 1), 2**70, 2**70 + 1]).ravel()
    assert found[1] == found[2]
    assert len(set(found)) == 4


def test_words():
    schema = schema_of(records(x=["a"] * 20), words="x")
    texts = [
        "Très BIEN, très bien!",
        "très",
        "bien",
        ",",
        "!",
        "好«हिंदी»",
        "好",
        "हिंदी",
    ]
    found = encode(records(x=texts), schema)
    assert found[0, :4].tolist() == found[1:5, 0].tolist()
    assert found[5, [0, 2]].tolist() == found[6:, 0].tolist()
    assert (~np.isnan(found)).sum(axis=1).tolist() == [4, 1, 1, 1, 1, 4, 1, 1]
    long, start = encode(
        records(x=[" ".join(VOCABULARY[:n]) for n in (45, 16)]), schema
    )
    assert long.tolist() == start.tolist()


def test_only_the_start_of_a_huge_text_is_split():
    huge = ["a " * 5000 + end for end in ("b", "é", "")]
    assert (~np.isnan(cells(huge, words="x"))).sum(axis=1).tolist() == [1, 1, 1]
    assert len(np.unique(cells(huge, categories="x"))) == 3


def test_words_get_room_to_spare():
    assert np.isnan(cells(sentences(40))[:, -1]).all()


def test_an_empty_column_takes_whatever_comes():
    schema = schema_of(records(x=[None]))
    late = [2.5, 7, "lost", "2024-01-31", True, "172.131.100.112", "3 days", "3 weeks"]
    found = encode(records(x=late), schema)
    numbers = [2.5, 7, np.nan, 1706659200, 1, np.nan, 3, 3]
    np.testing.assert_array_equal(found[:, 0], numbers)
    assert len(set(found[[1, 2, 4, 5, 6, 7], 1])) == 6


def test_ever_new_keys_make_no_columns():
    data = [{"amount": i * 7 % 9 / 2, f"seen_{i}": 1} for i in range(N)]
    with pytest.warns(InputWarning, match=r"200 fields .* are left out"):
        assert schema_of(data).names == ["amount"]
    data = [{"amount": 0.5, f"seen_{i // 2}": 1} for i in range(2000)]
    with pytest.warns(InputWarning, match="left out"):
        assert len(schema_of(data).names) < 300


def test_a_stray_list_is_a_fault():
    with pytest.raises(InputError, match=r"Row 2: .*'x' is not one number"):
        cells([0.5, 1.5, [2]])


def test_public_tables_draw_no_warning(data_folder):
    paths = sorted(data_folder.glob("events/*.parquet"))
    for path in paths or pytest.skip("There are no tables of events."):
        table = next(pq.ParquetFile(path).iter_batches(2000)).to_pandas()
        X = table.drop(columns="label")
        schema = schema_of(X)
        assert "ignored" not in schema.kinds.values()
        assert sum(field.role == Role.CLOCK for field in schema.fields) <= 1
        warn_of_leaks(schema, encode(X, schema), table["label"].to_numpy())
