"""Numbers, dates, flags, text and IDs."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from koil.io import Schema
from tests.io.files import Result, assert_same, column, read, refused

NAN = np.nan


def values(cells, separator=";", **options):
    return read(column(cells, separator), label="y", **options).X[:, 0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+1", "1e3", ".5", "5.", "1.5E-1"], [1, 1000, 0.5, 5, 0.15]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5", "12,34,567"], [1234, 2.5, 1234567]),
        (["1.234", "1.234.567", "1\u202f234,5"], [1234, 1234567, 1234.5]),
        (["1'234.50", "1 000"], [1234.5, 1000]),
        (["\u22125", "(5)", "5-", "\uff15"], [-5, -5, -5, 5]),
        (["$5", "-$1,200.50", "7"], [5, -1200.5, 7]),
        (["5,5 €", "7€"], [5.5, 7]),
        (["36 months", "60 Months"], [36, 60]),
        (["50%", "2.5 %"], [0.5, 0.025]),
        (
            ["1", "", "NA", "n/a", "NULL", "None", "?", "-", "\\N", "#DIV/0!"],
            [1] + [NAN] * 9,
        ),
        (["", ""], [NAN, NAN]),
        (["Yes", "no ", "", "TRUE"], [1, 0, NAN, 1]),
    ],
)
def test_spellings_of_numbers(cells, expected):
    np.testing.assert_array_equal(values(cells), expected)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["7", "1,234"], "line 3: '1,234'.*two ways.*`decimal="),
        (["7", "1.234"], "line 3: '1.234'.*two ways"),
        (["1.5", "2,5", "3.5"], "line 3: '2,5'.*decimal point"),
        (["1", "2", "1.2.3"], "line 4: .*not a number"),
        (["1", "2", "3 kg"], "line 4: .*unit 'kg'"),
        (["$1", "$2", "€3"], "line 4: .*unit '€'"),
        (["01/02/2024", "02/03/2024"], "line 2: .*two ways.*`dates="),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "line 4: .*day-first dates"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], "line 4: .*not a date"),
        (["2024-02-28", "2024-02-29", "0000-01-01"], "line 4: .*not a date"),
        (["2024-02-28", "2024-02-29", "2024-03-01 10"], "line 4: .*not a date"),
    ],
)
def test_ambiguous_and_broken_cells(cells, cause):
    refused(column(cells), cause, label="y")


def test_what_settles_an_ambiguous_number():
    assert values(["1,234"], decimal=",") == 1.234
    assert values(["1,234"], decimal=".") == 1234
    assert values(["1.234"], separator=",") == 1.234
    beside = read("x;z;y\n1,234;0,5;1\n", label="y")
    assert beside.X[0, 0] == 1.234
    trained = read("x;z;y\n1,234;7;1\n", schema=beside.schema, frozen=True)
    assert trained.X[0, 0] == 1.234


@pytest.mark.parametrize("size", [None, 3])
def test_whole_numbers_may_gain_decimals_far_down(size, short_sample):
    result = read(column([1, 2, 3, 4, 5, "6,5", "7,125", 8]), size, label="y")
    assert result.X[:, 0].tolist() == [1, 2, 3, 4, 5, 6.5, 7.125, 8]


def test_numbers_that_turn_to_text_far_down():
    text = column([7, 8] * 1500 + ["K1A"])
    refused(
        text, "line 3002: 'K1A' in column 'x' is not a number.*`categories=`", label="y"
    )
    assert read(text, label="y", categories="x").X[-1].tolist() == [0, 0, 1, 0, 0]
    assert np.isnan(read(text, label="y", missing="k1a").X[-1, 0])


def test_own_spellings_of_missing():
    found = values(["-999", "-999.0", "inf", "1"], missing=[-999, "inf"])
    np.testing.assert_array_equal(found, [NAN, NAN, NAN, 1])


@settings(max_examples=40)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8)
)
def test_every_route_gives_the_same_bits(numbers):
    plain = [repr(number) for number in numbers]
    commas = [text.replace(".", ",") for text in plain]
    assert values(plain, decimal=".").tolist() == numbers
    assert values(commas, decimal=",").tolist() == numbers
    assert values([f"${text}" for text in plain], decimal=".").tolist() == numbers


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M+00:00",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y, %H:%M UTC",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M",
    ],
)
def test_dates_become_days_weekday_and_hour(form):
    moments = [datetime(2024, 2, 1, 18, 0), datetime(1969, 12, 31, 0, 45)]
    result = read(column([m.strftime(form) for m in moments] + [""]), label="y")
    expected = [[19754.75, 3, 18], [-1 + 0.75 / 24, 2, 0.75], [NAN] * 3]
    np.testing.assert_allclose(result.X, expected)
    assert result.schema.feature_names == ["x:days", "x:weekday", "x:hour"]


def test_dates_with_an_order_or_an_offset():
    assert values(["01/02/1970"], dates="day-first") == 31
    assert values(["01/02/1970"], dates="month-first") == 1
    offsets = ["1970-01-02T05:30+05:30", "1970-01-01 20:30 -0330"]
    assert values(offsets).tolist() == [1, 1]
    assert values(offsets[:1]).tolist() == [1]


def test_times_of_day_become_hours():
    found = values(["09:30", "18:45:00.5", "6:15 pm", "12:00 AM", "NA"])
    np.testing.assert_array_equal(found, [9.5, 18.75, 18.25, 0, NAN])


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize(
    ("late", "expected"),
    [(["2,5 €", "", "7"], [2.5, NAN, 7]), (["lost", "", "7", "Lost"], [1, NAN, 2, 1])],
)
def test_an_empty_column_waits_for_its_first_value(late, expected, size, short_sample):
    text = column([""] * 5 + late)
    result = read(text, size, label="y")
    np.testing.assert_array_equal(result.X[:, 0], [NAN] * 5 + expected)
    saved = Schema.from_dict(result.schema.to_dict())
    assert_same(read(text, schema=saved, frozen=True), result)


def test_a_third_value_in_a_flag_is_missing_with_a_warning(short_sample):
    result = read(column(["yes", "no"] * 2 + ["unknown"]), label="y")
    assert np.isnan(result.X[-1, 0])
    assert re.search("line 6: 'unknown'.*`categories=`", result.warnings[0])


def test_late_categories_stay_apart_up_to_the_bound(short_sample):
    late = [f"c{i}" for i in range(30)]
    result = read(column(["a", "b", "a", "b", *late, *late]), label="y")
    assert result.X.shape == (64, 5)
    assert len(np.unique(result.X[:30], axis=0)) == 28
    assert not result.X[30:34].any()
    np.testing.assert_array_equal(result.X[4:34], result.X[34:])
    (warning,) = result.warnings
    assert re.search("line 32: 'c26'.*bound of 28", warning)


def test_the_commonest_categories_get_their_own_features():
    result = read(column([*"abbccc"]), label="y", max_categories=2)
    assert result.schema.feature_names[:3] == ["x=b", "x=c", "x:late1"]


def test_ever_new_categories_do_not_grow_the_schema():
    tail = [f"Shop {i}" if i % 2 else " A" for i in range(3000)]
    text = column(["a", "b"] * 1000 + tail + ["x" * 5000])
    result = read(text, 20_000, label="y")
    assert_same(result, read(text, 900, label="y"))
    assert result.X[2000:5000:2, 0].all()
    assert len(str(result.schema.to_dict())) < 1000


def table(name, cells):
    return f"{name},x,y\n" + "".join(f"{c},0.5,{i % 2}\n" for i, c in enumerate(cells))


@pytest.mark.parametrize(
    ("name", "cells", "verdict"),
    [
        ("id", range(3), "is left out"),
        ("TransactionID", range(900, 0, -9), "is left out"),
        ("reference", [f"T{i}" for i in range(60)], "is left out"),
        ("step", range(60), "is used"),
        ("customer_id", [5, 5, 8, 9], "is used"),
        ("paid", [i * i % 997 for i in range(60)], None),
        ("price", [i * 7 % 60 + 0.5 for i in range(60)], None),
        ("city", ["Oslo", "Rome"], None),
    ],
)
def test_columns_that_look_like_ids(name, cells, verdict):
    result = read(table(name, cells), label="y")
    assert (result.schema.n_features == 1) == (verdict == "is left out")
    assert len(result.warnings) == bool(verdict)
    if verdict:
        assert re.search(f"'{name}' looks like an ID.*{verdict}", result.warnings[0])


@pytest.mark.parametrize(
    ("option", "width"), [("id_column", 1), ("ignore", 1), ("numbers", 2)]
)
def test_naming_an_id_settles_it(option, width):
    result = read(table("id", range(3)), label="y", **{option: "id"})
    assert (result.schema.n_features, result.warnings) == (width, [])


def test_ids_are_carried_as_text():
    ids = ["007", "NA", "", "1e5", "12345678901234567890"]
    assert read(table("ref", ids), label="y", id_column="REF").ids == ids


def test_messages_do_not_pass_on_control_characters():
    error = Result(column([1, 2, "\x1b]0;x\x07" + "z" * 500]), label="y").error
    assert str(error).isprintable()
    assert len(str(error)) < 300


def moments(seconds, pattern):
    return [
        f"{datetime(2024, 1, 20) + timedelta(seconds=int(s)):{pattern}}"
        for s in seconds
    ]


IN_ORDER = 5000 * np.arange(200)
JITTER = np.random.default_rng(0).integers(30_000, size=200)


@pytest.mark.parametrize(
    "seconds", [IN_ORDER, IN_ORDER[::-1], IN_ORDER + JITTER, JITTER]
)
@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d %b %Y", "%m/%d/%Y"])
def test_the_date_that_a_file_is_in_order_of_gives_no_days(seconds, pattern):
    result = read(column(moments(seconds, pattern)), label="y")
    assert result.schema.feature_names == ["x:weekday"]
    assert result.X[:, 0].tolist() == ((5 + seconds // 86_400) % 7).tolist()


def test_a_clock_reads_the_same_a_year_later():
    pattern = "%d/%m/%Y %H:%M"
    first = read(column(moments(IN_ORDER, pattern)), label="y")
    assert first.schema.feature_names == ["x:weekday", "x:hour"]
    later = column(moments(IN_ORDER + 364 * 86_400, pattern))
    assert_same(read(later, schema=Schema.from_dict(first.schema.to_dict())), first)


def test_dates_in_no_order_keep_their_days():
    seconds = np.random.default_rng(0).permutation(IN_ORDER)
    schema = read(column(moments(seconds, "%Y-%m-%d")), label="y").schema
    assert schema.feature_names == ["x:days", "x:weekday"]


@pytest.mark.parametrize("cells", [np.arange(99) // 3, np.arange(99) / 4])
def test_a_number_that_only_rises_draws_a_warning(cells):
    assert re.search(
        "'x' only rises.*`ignore=`", *read(column(cells), label="y").warnings
    )
    assert read(column(cells), label="y", numbers="x").warnings == []


def test_a_list_of_columns_in_one_option():
    refused(
        "a,b,c,y\n1,2,3,0\n", "`ignore=` each column apart", label="y", ignore="a,b"
    )


def test_grades_are_text_but_a_stray_word_is_a_fault():
    grades = column(["1", "2", "3", "4+"] * 15)
    assert read(grades, label="y").schema.feature_names[:4] == [
        "x=1",
        "x=2",
        "x=3",
        "x=4+",
    ]
    refused(grades, r"line 5: '4\+' .* is not a number", label="y", numbers="x")
    refused(column(["1", "2", "3"] * 20 + ["4+"]), "line 62: ", label="y")
    amounts = column([*range(99, 0, -2), *["void"] * 15])
    refused(amounts, "'void' .* is not a number", label="y")


BOTH = pytest.mark.parametrize("hashed", [False, True])


@BOTH
def test_addresses_are_categories(hashed):
    text = column([f"172.131.100.{110 + i % 5}" for i in range(60)], ",")
    first = read(text, label="y", hashed=hashed)
    assert first.schema.kinds == {"x": "category"}
    later = read(
        "x\n172.131.100.110\n172.131.100.7\n", schema=first.schema, frozen=True
    )
    np.testing.assert_array_equal(later.X[0], first.X[0])
    assert values(["1.234.567.890", "2.100.200.100", "5.000.999.000"])[0] == 1234567890


@BOTH
def test_hexadecimal_among_numbers(hashed):
    cells = ["80", "0x01bb", "22"] * 20
    assert values(cells, hashed=hashed)[:3].tolist() == [80, 443, 22]
    flags = read(column(["0x18", "0x02", "0x02"]), label="y", hashed=hashed)
    assert flags.schema.kinds == {"x": "category"}


@pytest.mark.parametrize(("hashed", "far"), [(False, NAN), (True, 1e30)])
def test_infinities_draw_one_warning(hashed, far):
    text = column(["1.5", "Infinity", "-inf", "1e999"])
    result = read(text, label="y", hashed=hashed)
    np.testing.assert_array_equal(result.X[:, 0], [1.5, far, -far, far])
    (warning,) = result.warnings
    assert "line 3: 'Infinity' in column 'x' is infinite" in warning


@BOTH
def test_case_matters_on_request(hashed):
    text = column(["Sh", "sH", "sH"] * 10)
    kept = read(text, label="y", hashed=hashed, keep_case="x")
    assert (len(np.unique(kept.X, axis=0)), kept.warnings) == (2, [])
    saved = Schema.from_dict(kept.schema.to_dict())
    assert_same(read(text, schema=saved, keep_case="x"), kept)


@BOTH
def test_a_unix_time_that_is_nearly_in_order_is_the_clock(hashed):
    result = read(column(1_700_000_000 + IN_ORDER + JITTER), label="y", hashed=hashed)
    assert (result.schema.kinds, result.warnings) == ({"x": "clock"}, [])
    as_dates = moments(1_700_000_000 - 1_705_708_800 + IN_ORDER + JITTER, "%FT%T")
    assert_same(read(column(as_dates), label="y", hashed=hashed), result)


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_advice_on_mangled_decimals_works(decimal):
    text = "x;z;y\n9376.25;1;0\n6.697.323;7;1\n6409.25;3;0\n"
    error = refused(
        text, "column 'x' does not fit.*`ignore=`", label="y", decimal=decimal
    )
    assert "`decimal=" not in str(error)
    assert read(text, label="y", decimal=decimal, ignore="x").y == [0, 1, 0]


def test_a_guessed_decimal_mark_points_to_the_option(short_sample):
    text = column([7, 7, 7, 7, '"1,234"', '"2,5"'], ",")
    refused(text, "line 7: .*does not fit.*`decimal=", label="y")
    assert values([7, 7, 7, 7, '"1,234"', '"2,5"'], ",", decimal=",")[-1] == 2.5


@pytest.mark.parametrize(("hashed", "day"), [(False, 1), (True, 86_400)])
def test_dates_in_a_column_that_was_empty(hashed, day, short_sample):
    text = column([""] * 5 + moments(86_400 * np.arange(40), "%F"))
    result = read(text, label="y", hashed=hashed)
    assert (np.diff(result.X[5:, 0]).tolist(), result.warnings) == ([day] * 39, [])
    assert_same(read(text, schema=Schema.from_dict(result.schema.to_dict())), result)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([5, 17, 5, 3], "code"),
        ([5, "17", "1,5"], "number"),
        ([2**60, 2**60 + 9], "category"),
        ([*range(99, 0, -1), "V45", "E909"], "mixed"),
        (["1", "2", "3", "4+"] * 15, "mixed"),
    ],
)
def test_digits_under_a_hashed_schema(cells, kind):
    result = read(column(cells), label="y", hashed=True, max_categories=1)
    assert result.schema.kinds == {"x": kind}


def test_words_need_a_hashed_schema():
    text = column(["a b", "c"])
    assert read(text, label="y", words="x", hashed=True).schema.kinds == {"x": "words"}
    with pytest.raises(ValueError, match="`hashed=True`"):
        read(text, label="y", words="x")


def test_weights():
    text = "x;w;y\n0.5;1,5;0\n0.5;;\n0.7;2;1\n"
    result = read(text, label="y", weight="w")
    assert np.concatenate([b.weights for b in result.batches]).tolist() == [1.5, 2]
    assert result.schema.kinds == {"x": "number", "w": "ignored"}
    for bad in ("", "-1", "heavy", "inf"):
        refused(f"{text}0.5;{bad};0\n", "line 5: .*column 'w'", label="y", weight="w")


def test_a_batch_keeps_its_values():
    (batch,) = read("x;shop;y\n1,5 €;A;0\n;b;1\n", label="y").batches
    assert batch.records() == [{"x": "1,5 €", "shop": "A"}, {"x": None, "shop": "b"}]
    assert batch.records([1]) == batch.records()[1:]


@BOTH
@pytest.mark.parametrize("size", [None, 40])
def test_bad_rows_can_be_skipped(hashed, size, short_sample):
    good = [f"s{i % 7},{i * 7 % 11}.5,{i % 2}\n" for i in range(150)]
    bad = {9: "new,many,0\n", 10: "new,1\n", 11: "new,1,maybe\n", 140: "new,1.2.3,1\n"}
    rows = good.copy()
    for place, row in bad.items():
        rows.insert(place, row)
    options = {"label": "y", "hashed": hashed}
    result = read("shop,x,y\n" + "".join(rows), size, skip_bad_rows=True, **options)
    expected = read("shop,x,y\n" + "".join(good), **options)
    assert_same(result, expected)
    assert (result.schema, result.reader.n_skipped) == (expected.schema, 4)
    lines = [int(re.search(r"line (\d+).*skipped", w)[1]) for w in result.warnings]
    assert sorted(lines) == [place + 2 for place in bad]
