"""Bad cells, unknown fields, and what an encoder may change."""

import copy
import io
import json
import pickle
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import koil.io
from koil._records import (
    Classes,
    Encoder,
    Field,
    InputError,
    InputWarning,
    Role,
    Schema,
    as_table,
)
from tests.records.encoding import (
    assert_equal,
    encode,
    records,
    schema_of,
    warnings_of,
)

GOOD = {"amount": 0.5, "Card Type": "a", "when": "2024-01-31", "ref": "T1"}


@pytest.fixture
def encoder():
    return Encoder(schema_of([GOOD], ignore="ref").with_label("y", Classes(["1"])))


@pytest.fixture
def one_hot():
    data = b"shop,late,amount,y\na,,0.5,0\nb,,1.5,1\n"
    return koil.io.load(io.BytesIO(data), label="y")[2]


@pytest.mark.parametrize("as_data", [list, pd.DataFrame])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("amount", "many"),
        ("amount", "5 kg"),
        ("amount", 1j),
        ("Card Type", ["a"]),
        ("when", "2024-02-30"),
        ("when", "01/02/2024"),
        ("when", 5),
    ],
)
def test_a_bad_cell_names_its_field_and_row(encoder, as_data, field, value):
    rows = [GOOD] * 3 + [GOOD | {field: value}, GOOD | {"amount": "bad too"}]
    with pytest.raises(InputError, match=f"Row 3: .* in column '{field}'") as caught:
        encoder.encode(as_table(as_data(rows)), learning=True)
    assert (caught.value.field, caught.value.row) == (field, 3)
    with pytest.raises(InputError, match=f"in column '{field}'") as caught:
        encoder.encode_one(rows[3], learning=True)
    assert pickle.loads(pickle.dumps(caught.value)).field == field


def test_rows_are_counted_across_blocks(encoder):
    with pytest.raises(InputError, match="Row 50000: "):
        encoder.encode(as_table([GOOD] * 50_000 + [{"amount": "x"}]), learning=True)


def test_an_infinity_is_far_out(encoder):
    rows = as_table(records(amount=[np.inf, "-Infinity", 10**400]))
    with pytest.warns(InputWarning, match="'amount' is infinite") as caught:
        found = encoder.encode(rows, learning=True)[:, 0]
    assert found.tolist() == [1e30, -1e30, 1e30]
    assert [warning.filename for warning in caught] == [__file__]


def test_names_are_matched_as_in_files(encoder):
    expected = encoder.encode_one(GOOD, learning=False)
    other = {" AMOUNT": 0.5, "card_type": "a", "when": "2024-01-31", "Y": 1}
    assert_equal(encoder.encode_one(other, learning=False), expected)
    assert_equal(encode(pd.DataFrame([other]), encoder.schema)[0], expected)
    for both in ({"Amount": 9} | GOOD, GOOD | {"Amount": 9}):
        assert_equal(encoder.encode_one(both, learning=False), expected)


def test_unknown_and_absent_fields_draw_warnings(encoder):
    def warned(record):
        return " ".join(warnings_of(encoder.encode_one, record, learning=False))

    assert warned(GOOD | {"y": 1}) == warned({"amount": None}) == ""
    assert re.search("does not know.*'amont'", warned(GOOD | {"amont": 1}))
    assert warned(GOOD | {"amont": 1}) == ""
    assert "'amount.euros'" in warned(GOOD | {"amount": {"euros": 1}})
    frame = as_table(pd.DataFrame([GOOD]).drop(columns=["when", "ref"]))
    with pytest.warns(InputWarning, match=r"absent.*: 'when'\.$"):
        assert np.isnan(encoder.encode(frame, learning=False)[0, 2])


@pytest.mark.parametrize("record", [{}, {"ref": "T2"}, {"id": 1, "record": GOOD}])
def test_a_record_with_none_of_the_columns_is_refused(encoder, record):
    cause = "none of the model's columns, which are 'amount'"
    with pytest.raises(InputError, match=cause):
        encoder.encode_one(record)
    with pytest.raises(InputError, match=f"Row 1: .*{cause}"):
        encoder.encode(as_table([GOOD, record]))
    with pytest.raises(InputError, match=cause):
        Encoder(encoder.schema).encode(as_table(pd.DataFrame([record])))


def test_a_lenient_reading_refuses_nothing(encoder):
    rows = as_table([{}, GOOD | {"amount": "many"}])
    with pytest.warns(InputWarning, match="Row 1: 'many'.*counts as missing"):
        found = encoder.encode(rows, lenient=True)
    assert np.isnan(found).tolist() == [[True] * 3, [True, False, False]]


def test_ever_new_keys_and_values_take_no_room(encoder):
    before = encoder.schema.to_dict()
    rows = [GOOD | {f"key{i}": 1, "Card Type": f"é{i}"} for i in range(2500)]
    assert len(warnings_of(encoder.encode, as_table(rows), learning=True)) == 10
    assert encoder.schema.to_dict() == before
    tracemalloc.start()
    rows = [GOOD | {f"more{i}": 1, "Card Type": f"è{i}"} for i in range(6000)]
    encoder.encode(as_table(rows))
    del rows
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 500_000


def test_one_hot_categories_grow_only_while_learning(one_hot):
    encoder, before = Encoder(one_hot), copy.deepcopy(one_hot)
    new = {"shop": "c", "late": "x", "amount": 1}
    with pytest.warns(InputWarning, match="'c' in column 'shop' is new"):
        assert not encoder.encode_one(new, learning=False)[:5].any()
    assert one_hot == before
    assert encoder.encode_one(new, learning=True).tolist() == [0, 0, 1, 0, 0, 1, 1]
    assert_equal(encode([new], one_hot)[0], encoder.encode_one(new, learning=False))


@pytest.mark.parametrize("as_data", [list, pd.DataFrame])
def test_a_bad_cell_adds_no_category(one_hot, as_data):
    encoder, before = Encoder(one_hot), copy.deepcopy(one_hot)
    rows = records(shop="cd", late=["5 kg", "6"], amount=[1, "many"])
    with pytest.raises(InputError):
        encoder.encode(as_table(as_data(rows)), learning=True)
    with pytest.raises(InputError):
        encoder.encode_one(rows[1], learning=True)
    assert one_hot == before
    after = records(shop="dc", late="xy", amount=[1, 2])
    found = encoder.encode(as_table(after), learning=True)
    assert_equal(found, encode(after, before, learning=True))


def test_fields_of_a_one_hot_schema(one_hot):
    assert one_hot.fields == [
        Field("shop", Role.NUMBER, 0, 5),
        Field("late", Role.NUMBER, 5),
        Field("amount", Role.NUMBER, 6),
    ]
    assert one_hot.kinds == {"shop": "category", "late": "empty", "amount": "number"}


def test_an_encoder_can_be_copied(encoder):
    for other in (copy.deepcopy(encoder), pickle.loads(pickle.dumps(encoder))):
        assert_equal(
            other.encode_one(GOOD, learning=False), encode([GOOD], other.schema)[0]
        )


STORED = Path(__file__).with_name("stored_cells.jsonl").read_text().splitlines()


@pytest.mark.parametrize("stored", list(map(json.loads, STORED)))
def test_a_stored_schema_gives_the_cells_that_its_release_gave(stored):
    schema = Schema.from_dict(stored["schema"])
    assert schema.to_dict() == stored["schema"]
    for value, cells in stored["cells"]:
        assert_equal(Encoder(schema).encode_one({"x": value}), np.array(cells, float))
