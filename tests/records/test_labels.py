"""Labels from Python, and the warnings about them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict

from koil import Detector
from koil._labels import (
    LabelEncoder,
    Labelling,
    ids_of,
    infer_classes,
    to_id,
    to_ids,
    warn_if_mostly_positive,
)
from koil._records import Classes, InputError, as_table, warn_of_leaks
from tests.records.encoding import encode, records, schema_of, warnings_of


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


def flagged_by(wrapper):
    return lambda model, X, y, rare: wrapper(model).fit(X, y).predict(X) == rare


def cross_validated(model, X, y, rare):
    found = cross_val_predict(model, X, y, cv=2, method="predict_proba")
    return found[:, np.unique(y).tolist().index(rare)] > 0.5


WRAPPERS = {
    "cross_val_predict": cross_validated,
    "voting": flagged_by(lambda model: VotingClassifier([("a", model)])),
    "stacking": flagged_by(lambda model: StackingClassifier([("a", model)], cv=2)),
    "bagging": flagged_by(lambda model: BaggingClassifier(model, 1, random_state=0)),
}


@pytest.mark.parametrize("flag", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(("usual", "rare"), [("ok", "fraud"), (2, 1)])
def test_positive_holds_inside_scikit_learns_wrappers(flag, usual, rare):
    model = Detector(positive=rare, alert_rate=0.1, memory_size=200_000, random_state=0)
    flagged = flag(model, (NOISE + 3 * Y)[:, None], np.where(Y, rare, usual), rare)
    assert (flagged == Y).mean() > 0.9


@pytest.mark.parametrize(
    ("usual", "rare"), [("ok", "fraud"), ("a", "b"), (2, 1), (1, 2), (1, 0), (-1, 1)]
)
@pytest.mark.parametrize(
    "named", [[], ["positive"], ["negative"], ["positive", "negative"]]
)
def test_the_rare_class_survives_recoding(usual, rare, named):
    class Model(DummyClassifier):
        def fit(self, X, y):
            given = {"positive": rare, "negative": usual}
            sides = (given[side] if side in named else None for side in given)
            self.sides_ = Labelling.infer(y, *sides).after(y)[1]
            return super().fit(X, y)

    voters = VotingClassifier([("a", Model())])
    voters.fit(NOISE[:, None], np.where(Y, rare, usual))
    assert voters.estimators_[0].sides_.tolist() == Y.tolist()


def test_elsewhere_the_callers_word_stands():
    assert Labelling.infer(1 - Y, 1, None).after(1 - Y)[1].mean() > 0.8
    with pytest.raises(InputError, match="neither the positive 'fraud'"):
        Labelling.infer(Y, "fraud", "ok").after(Y)


def test_spellings_of_one_id():
    ids = [
        17,
        "17",
        17.0,
        Decimal(17),
        Decimal("17.00"),
        b"17",
        np.uint8(17),
        pa.scalar(17),
    ]
    assert {str(id) for id in to_ids([*ids, np.float32(17), np.str_("17")])} == {"17"}
    assert to_id(Decimal(10**30 + 1)) == 10**30 + 1
    assert to_id(("a", 1.0)) == ("a", 1)


@pytest.mark.parametrize(
    "ids", [[2.0**53], np.array([2**24], np.float32), [np.nan], [pd.NA], [[1, 2]]]
)
def test_what_is_no_id(ids):
    with pytest.raises(InputError, match=r"lost digits|must be a text") as caught:
        to_ids(ids)
    assert caught.value.field == "id"


def test_the_ids_in_a_column():
    table = as_table(
        records(ref=[12345678901.0, "1.2345678901e+10", " T1", None, 1e18])
    )
    found = ids_of(table.column("ref")[:4], table)
    assert found == ["12345678901", "12345678901", "T1", None]
    with pytest.raises(InputError, match=r"Row 4: .*'ref' has lost digits"):
        ids_of(table.column("ref"), table, "ref")
