import re

import pytest

from koil.io import Schema
from tests.io.files import read, refused


def labelled(labels):
    return "x,y\n" + "".join(f"0.5,{label}\n" for label in labels)


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("0", "1"),
        ("-1", "+1"),
        ("0.0", "1.0"),
        ("-1.000000e+00", "1.000000e+00"),
        ("No", "Yes"),
        ("FALSE", "TRUE"),
        ("n", "y"),
    ],
)
def test_conventional_labels_are_inferred(negative, positive):
    result = read(labelled([negative, positive]), label="y")
    assert result.y == [0, 1]
    assert (result.schema.negative, result.schema.positive) == (negative, positive)


@pytest.mark.parametrize(
    "labels", [("ok", "fraud"), (1, 2), ("ok", "ok"), ("n", "f"), (0, -1)]
)
def test_other_labels_are_asked_for(labels):
    refused(labelled(labels), "positive one.*`positive=`", label="y")


def test_a_named_positive_ignores_spaces_and_case():
    result = read(
        labelled(["ok", " Fraud", "OK ", "FRAUD"]), label="y", positive="fraud"
    )
    assert result.y == [0, 1, 0, 1]
    assert read(labelled([0, 1]), label="y", positive=0).y == [1, 0]
    assert read(labelled("nf"), label="y", positive="f").y == [0, 1]
    assert read(labelled(["none", "dos"]), label="y", positive="dos").y == [0, 1]


def test_the_first_positive_may_come_late(short_sample):
    result = read(labelled(["no"] * 9 + ["YES"]), label="y")
    assert (result.schema.positive, result.y[-1]) == ("yes", 1)


@pytest.mark.parametrize(
    "labels", [[0, 1, 0, 2], [0, 1, 0, -1], ["no", "yes", "no", "yse"]]
)
def test_a_third_label_is_refused_with_its_line(labels):
    refused(labelled(labels), "line 5: the label .* is neither", label="y")


def test_a_misspelt_positive_is_noticed():
    text = labelled(["ok", "fraud"])
    refused(text, "line 3: .*positive 'fruad'", label="y", positive="fruad")
    result = read(text, label="y", positive="fruad", one_vs_rest=True)
    assert "no row has the positive label 'fruad'" in result.warnings[0]


def test_one_against_the_rest():
    result = read(labelled("fntf"), label="y", positive="t", one_vs_rest=True)
    assert result.y == [0, 0, 1, 0]


def test_rows_without_a_label_are_skipped_unless_frozen():
    text = labelled([0, "", 1, "NA"])
    result = read(text, label="y")
    assert (result.lines, result.reader.n_unlabelled) == ([2, 4], 2)
    assert re.search("line 3: .*no label", *result.warnings)
    assert read(text, schema=result.schema, frozen=True).y == [0, -1, 1, -1]


def test_another_file_may_use_another_convention():
    schema = read(labelled([-1, 1]), label="y").schema
    assert read(labelled([0, 1, "True", "no"]), schema=schema).y == [0, 1, 1, 0]
    frozen = read(labelled(["pending"]), schema=schema, frozen=True)
    assert frozen.y == [-1]
    assert "counts as no label" in frozen.warnings[0]


@pytest.mark.parametrize("n_before", [1, 6])
@pytest.mark.parametrize(("mark", "positive"), [("1", None), ("Y", None), ("X", "x")])
def test_a_file_may_mark_only_its_positives(mark, positive, n_before, short_sample):
    text = labelled([""] * n_before + [mark, "NULL"])
    first = read(text, label="y", positive=positive, blank_is_negative=True)
    assert (first.y, first.warnings) == ([0] * n_before + [1, 0], [])
    assert read(text, schema=Schema.from_dict(first.schema.to_dict())).y == first.y


def test_blank_labels_point_to_the_option(short_sample):
    assert (
        "`blank_is_negative=True`" in read(labelled(["1", ""]), label="y").warnings[0]
    )
    refused(labelled([""] * 6 + ["1"]), "`blank_is_negative=True`", label="y")
    refused(labelled(["ok"] * 6 + ["fraud"]), "'ok'.*comes later", label="y")


ATTACKS = labelled(["normal"] * 40 + ["flood", "guess", "sweep"] * 2)


@pytest.mark.parametrize(
    "named", [{"positive": ["flood", "guess", "sweep"]}, {"negative": "Normal"}]
)
def test_many_kinds_of_attack(named):
    result = read(ATTACKS, label="y", **named)
    assert (result.y, result.warnings) == ([0] * 40 + [1] * 6, [])
    saved = Schema.from_dict(result.schema.to_dict())
    assert read(ATTACKS, schema=saved, **named).y == result.y
    with pytest.raises(ValueError, match="`positive=` differs"):
        read(ATTACKS, schema=saved, positive="flood")


def test_a_positive_label_on_most_rows_draws_a_warning():
    result = read(ATTACKS, label="y", positive="normal", one_vs_rest=True)
    assert re.search("87% of the rows.*`negative=`", *result.warnings)


@pytest.mark.parametrize("hashed", [False, True])
def test_a_column_that_gives_the_label_away(hashed):
    rows = [
        f"{i * 7 % 13}.5,{'ab'[i % 2] * (i % 5 < 1)},{i % 5 < 1}\n" for i in range(200)
    ]
    text = "x,kind,y\n" + "".join(rows)
    (warning,) = read(text, 500, label="y", hashed=hashed).warnings
    assert re.search("'kind' alone gives away the label.*`ignore=`", warning)
    assert not read(text, label="y", hashed=hashed, ignore="kind").warnings
