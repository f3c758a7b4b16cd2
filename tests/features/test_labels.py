"""Labels from Python, and the warnings about them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from koil._features import (
    Classes,
    InputError,
    LabelEncoder,
    infer_classes,
    warn_if_mostly_positive,
    warn_of_leaks,
)
from tests.features.encoding import encode, records, schema_of, warnings_of


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, None],
        np.array([1, 0, np.nan]),
        ["1", "-1", ""],
        pd.array([True, False, None], "boolean"),
        pd.Series(["yes", "no", None], dtype="category"),
        pl.Series([1, 0, None]),
        pa.array(["true", "false", None]),
    ],
)
def test_labels_of_any_type_agree(labels):
    for classes in (infer_classes(labels), Classes(["1"]), Classes(["True"])):
        encoder = LabelEncoder(classes)
        assert encoder.encode(labels).tolist() == [1, 0, -1]
        assert [encoder.encode_one(y) for y in (1, 1.0, "1", True, np.int8(1))] == [
            1
        ] * 5
        assert encoder.encode_one(pd.NA) == -1


@pytest.mark.parametrize(
    "named",
    [
        {"negative": "normal"},
        {"positive": ["dos", 7]},
        {"positive": ("DoS", 7.0), "negative": ["normal", "ok"]},
    ],
)
def test_several_labels_on_a_side(named):
    encoder = LabelEncoder(infer_classes([], **named))
    assert encoder.encode(["Normal", "dos", 7, None]).tolist() == [0, 1, 1, -1]


def test_a_third_label_changes_nothing():
    encoder = LabelEncoder(classes := Classes(["fraud"]))
    with pytest.raises(InputError, match="Row 2: the label 'ok' is neither") as caught:
        encoder.encode(["fruad", "fraud", "ok"])
    assert (caught.value.row, classes) == (2, Classes(["fraud"]))
    assert encoder.encode(["ok", "fraud"]).tolist() == [0, 1]
    with pytest.raises(InputError, match="The label 'fruad'"):
        encoder.encode_one("fruad")


def test_classes_that_cannot_be():
    with pytest.raises(ValueError, match="named by both"):
        infer_classes([], positive=True, negative=[0, 1.0])
    with pytest.raises(InputError, match=r"positive one.*`negative=`"):
        infer_classes(["a", "b", "c"])


@pytest.mark.parametrize(
    ("n_positive", "n_rows", "warns"), [(254, 300, 1), (160, 300, 0), (5, 6, 0)]
)
def test_a_positive_class_that_is_most_rows(n_positive, n_rows, warns):
    found = warnings_of(warn_if_mostly_positive, Classes(["a"]), n_positive, n_rows)
    assert len(found) == warns


RNG = np.random.default_rng(0)
Y = (RNG.random(1000) < 0.1).astype(np.int8)
NOISE = RNG.normal(size=1000)
COLUMNS = {
    "a copy": (Y, True),
    "a copy but for one row": (np.r_[1 - Y[0], Y[1:]], True),
    "there only for positives": (np.where(Y, NOISE, np.nan), True),
    "an amount refunded": (Y * np.exp(NOISE), True),
    "below zero": (np.abs(NOISE) * (1 - 2 * Y), True),
    "a status": ([f"s{y}{i % 3}" for i, y in enumerate(Y)], True),
    "a remark": ([f"it was sent back as case {i}" * y for i, y in enumerate(Y)], True),
    "a strong feature": (NOISE + 4 * Y, False),
    "an ID": ([f"T{i}" for i in range(1000)], False),
    "a seldom repeated ID": ([f"T{i}" for i in RNG.integers(50_000, size=1000)], False),
    "a constant": (0 * Y, False),
}


@pytest.mark.parametrize(("values", "is_leak"), COLUMNS.values(), ids=COLUMNS)
def test_a_column_that_gives_the_label_away(values, is_leak):
    data = records(noise=NOISE, suspect=values)
    found = warnings_of(warn_of_leaks, schema_of(data), encode(data), Y)
    assert ["'suspect' alone gives away" in text for text in found] == [True] * is_leak


def test_rows_sorted_by_label_show_no_leak():
    data = records(noise=NOISE, month=np.repeat(["may", "june"], [900, 100]))
    y = np.repeat([0, 1], [900, 100])
    assert not warnings_of(warn_of_leaks, schema_of(data), encode(data), y)
