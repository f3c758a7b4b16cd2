"""The limits on a name, a cell and a record, and parsers given anything at all."""

import copy
import math
import random
import warnings

import numpy as np
import pandas as pd
import pytest

from koil._records import (
    MAX_COLUMNS,
    MAX_NAME,
    MAX_QUANTITY,
    MAX_RECORD,
    ColumnTable,
    Encoder,
    InputError,
    InputWarning,
    Schema,
    Texts,
    as_table,
    fold,
    infer_one_hot,
)
from tests.records.encoding import assert_equal, encode, records, schema_of

GOOD = {"amount": 0.5, "when": "2024-01-31", "note": "a", "card": {"bank": "b"}}
ACCENTS = "\u0301\u0316"  # Out of order, so they must be sorted.
TOO_MUCH = {
    "a number": ({"amount": "1" + ACCENTS * 40_000}, "200 characters for a number"),
    "a date": ({"when": "2" * (MAX_QUANTITY + 1)}, "200 characters for a date"),
    "a name": ({"k" * 500_000: dict.fromkeys(range(1000))}, "1,000 characters"),
    "a nested name": ({"k" * 600: {"k" * 600: 1}}, "1,000 characters"),
    "fields": (dict.fromkeys(range(MAX_COLUMNS)), "10,000 fields"),
    "empty objects": ({i: {j: {} for j in range(200)} for i in range(200)}, "10,000 f"),
    "text": ({"note": "a" * MAX_RECORD}, "10,000,000 characters"),
}


@pytest.mark.parametrize(("extra", "limit"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_past_a_limit(extra, limit):
    encoder, cause = Encoder(schema_of([GOOD])), f"over the limit of {limit}"
    for read in (encoder.encode_one, encoder.encode_fitting):
        with pytest.raises(InputError, match=cause) as caught:
            read(GOOD | extra)
        assert len(str(caught.value)) < 300
    with pytest.raises(InputError, match=f"Row 1: .*{cause}"):
        encoder.encode_growing(as_table([GOOD, GOOD | extra]))


def test_a_long_name_in_the_first_rows():
    rows = [{"k" * (MAX_NAME + 1): 0.5}]
    for data in (rows, pd.DataFrame(rows)):
        with pytest.raises(InputError, match="over the limit of 1,000"):
            schema_of(data)


def test_at_the_limits():
    padded = " " * 1000 + "0." + "5" * (MAX_QUANTITY - 2)
    found = encode([{"k" * MAX_NAME: padded, "note": "a" + ACCENTS * 40_000}])
    assert found[0, 0] == 5 / 9


def test_long_text_folds_as_short_text_does():
    assert fold("Cafe\u0301 " * 100) == " ".join(["café"] * 100)


def test_a_record_that_holds_itself():
    record = {"amount": 0.5}
    record["again"] = record
    with pytest.raises(InputError, match="nested over 50 levels"):
        Encoder(schema_of([GOOD])).encode_one(record)


PIECES = [
    *"0011223456789..,,--++::// eE$€%()kKMB_@Z#'",
    *[
        "2024",
        "-01-31",
        "Feb",
        "pm",
        "T",
        "kg",
        "KiB",
        "e+18",
        "0x",
        "inf",
        "NA",
        "yes",
    ],
    *["\0", "\t", "\u2212", "\u0663", "\u00b2", "\u0301", "中", "\ud800", "9" * 30],
]
SEEDS = [
    *["12.5", "7", "$(36.61)", "4.1 M", "1,234.5", "5 kg", "C00123", "1.42431E+18"],
    *[
        "2024-01-31T09:30:00+01:00",
        "31/01/2024",
        "9:30 pm",
        "14/Feb/2025:00:00:00 +0000",
    ],
    *["Feb 14 00:23:00", "Friday, February 14, 2025 1:05 PM", "true", "paid in cash"],
]


def mutated(rng, text):
    for _ in range(rng.randrange(4)):
        cut = rng.randrange(len(text) + 1)
        text = text[:cut] + rng.choice([*PIECES, ""]) + text[cut + rng.randrange(3) :]
    return text


def outcome(function, *args):
    try:
        return function(*args)
    except InputError as error:
        return error.field


def as_utf8(text):
    data = text.encode(errors="replace")
    return ColumnTable({"x": Texts(data, np.array([0]), np.array([len(data)]))}, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_text_gives_cells_or_a_clear_error(seed):
    warnings.simplefilter("ignore", InputWarning)
    rng = random.Random(seed)
    encoder = Encoder(schema_of(records(x=[seed] * 3)))
    for text in [mutated(rng, seed) for _ in range(150)]:
        found = outcome(encoder.encode_one, {"x": text})
        assert isinstance(found, str) or not np.isinf(found).any()
        if "\ud800" not in text:
            in_column = outcome(lambda table: encoder.encode(table)[0], as_utf8(text))
            assert_equal(in_column, found)
        outcome(encoder.encode_growing, as_table([{"x": seed, "new": text}] * 2))
    for _ in range(15):
        table = as_table(
            records(x=[mutated(rng, seed) for _ in range(rng.choice([1, 30]))])
        )
        for infer in (schema_of, infer_one_hot):
            if isinstance(schema := outcome(infer, table), Schema):
                assert Schema.from_dict(schema.to_dict()) == schema
                outcome(Encoder(schema).encode_growing, table)


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


def test_a_damaged_schema_is_refused_or_works():
    warnings.simplefilter("ignore", InputWarning)
    rng, later = random.Random(0), as_table([GOOD | {"n": "C1", "memo": "a b"}])
    schema = schema_of([GOOD | {"n": 7, "log": "Feb 14 00:23:00", "memo": None}])
    saved = Encoder(schema).encode_growing(later)[1][-1].schema.to_dict()
    odd = [None, -1, 0, 2**70, math.nan, "", "rest", "words", "%", [], ["n"], {}, True]
    n_refused = 0
    for _ in range(600):
        data = copy.deepcopy(saved)
        node, key = rng.choice(list(places_in(data)))
        node[key] = rng.choice(odd)
        try:
            damaged = Schema.from_dict(data)
        except ValueError:
            n_refused += 1
        else:
            outcome(Encoder(damaged).encode_growing, later)
    assert 300 < n_refused < 600
