"""Values as warehouses, spreadsheets and logs write them give the right cells."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from koil import Detector
from koil._records import InputError, Schema, as_table
from tests.records.encoding import assert_equal, cells, encode, records, schema_of

RNG = np.random.default_rng(0)
N = 120
CARDS = RNG.choice(RNG.integers(10**18, 2 * 10**18, 30), N).tolist()
SHORT_CARDS = RNG.choice(RNG.integers(4 * 10**15, 5 * 10**15, 30), N).tolist()
SIZES = RNG.integers(1000, 900_000, N).tolist()
START = datetime(2025, 2, 14, tzinfo=UTC)
TIMES = [START + timedelta(minutes=23 * i) for i in range(N)]


def column(values, **hints):
    return cells(list(values), **hints).ravel().tolist()


@pytest.mark.parametrize("numbers", [CARDS, SHORT_CARDS, SIZES])
def test_whole_numbers_are_the_same_in_any_type(numbers):
    decimals = [Decimal(number) for number in numbers]
    forms = [
        records(x=decimals),
        records(x=map(str, numbers)),
        pd.DataFrame({"x": decimals}),
        pd.DataFrame({"x": pd.Categorical(numbers)}),
        pa.table({"x": pa.array(decimals, pa.decimal128(38, 0))}),
        pa.table({"x": pa.array(decimals, pa.decimal128(38, 9))}),
        pa.table({"x": pa.array([str(n).encode() for n in numbers], pa.binary())}),
        pl.DataFrame({"x": pl.Series(decimals, dtype=pl.Decimal(38, 0))}),
        pl.DataFrame({"x": pl.Series(numbers, dtype=getattr(pl, "Int128", pl.UInt64))}),
    ]
    for form in forms:
        assert schema_of(form) == schema_of(records(x=numbers))
        assert_equal(encode(form), cells(numbers))


@pytest.mark.parametrize("spell", [float, "{:.5E}".format, "{:.15e}".format])
def test_long_ids_that_lost_digits_are_refused(spell):
    rounded = records(card_no=[spell(card) for card in CARDS])
    with pytest.raises(InputError, match=r"Row 0: .*'card_no' has lost digits"):
        encode(rounded, schema_of(records(card_no=CARDS)))
    with pytest.raises(InputError, match="'card_no' has lost digits"):
        encode(rounded)


def test_ids_that_a_float32_has_rounded_are_refused():
    ids = pa.array([123_456_789 + 1_001 * (i % 50) for i in range(N)])
    exact = pa.table({"customer": ids})
    rounded = pa.table({"customer": ids.cast("float32", safe=False)})
    for schema in (None, schema_of(exact)):
        with pytest.raises(InputError, match="'customer' has lost digits"):
            encode(rounded, schema)
    assert_equal(encode(pa.table({"customer": ids.cast("float64")})), encode(exact))


def test_ids_that_happen_to_fit_a_float32_are_read():
    ids = [40_000_000 + 1_000 * (i % 50) for i in range(N)]
    frame = pa.table({"customer": pa.array(map(float, ids), pa.float32())})
    assert_equal(encode(frame), encode(records(customer=ids)))


def test_sixteen_digits_survive_a_float_but_not_a_spreadsheet():
    schema = schema_of(records(x=SHORT_CARDS))
    assert_equal(encode(records(x=map(float, SHORT_CARDS)), schema), cells(SHORT_CARDS))
    with pytest.raises(InputError, match="'x' has lost digits"):
        encode(records(x=[f"{SHORT_CARDS[0]:.5E}"]), schema)


def test_an_id_with_an_exponent_and_all_its_digits_is_that_id():
    first, *others = column(
        [12345678901, "1.2345678901e+10", 1.2345678901e10], categories="x"
    )
    assert others == [first, first]


def test_huge_measurements_stay_numbers():
    masses = RNG.uniform(1e18, 9e18, N).tolist()
    assert column(masses) == masses


@pytest.mark.parametrize(
    "form", ["$({})", "(${})", "$ ( {} )", "-${}", "$-{}", "({}) €", "USD ({})", "{}-"]
)
def test_ways_to_write_a_negative_amount(form):
    assert column([form.format("1,236.61"), form.format("0.5")]) == [-1236.61, -0.5]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["4.1 M", "915250", "2 K"], [4_100_000, 915_250, 2000]),
        (["4.1M", "1.2k", "3.5B", "7"], [4_100_000, 1200, 3.5e9, 7]),
        (["4,1 M", "12,5"], [4_100_000, 12.5]),
        (["$4.1m", "$2bn", "($1.5K)", "$12"], [4_100_000, 2e9, -1500, 12]),
        (["4.1 M", "2.2 M"], [4_100_000, 2_200_000]),
        (["512 B", "1.5 KB", "2 MiB", "3 GB"], [512, 1500, 2 * 2**20, 3e9]),
        (["5 m", "7.5 m"], [5, 7.5]),
    ],
)
def test_scaled_numbers(texts, numbers):
    assert column(texts * 3) == column(texts * 3, numbers="x") == numbers * 3


def test_a_scale_that_first_comes_late():
    assert encode(records(x=["4.1 M"]), schema_of(records(x=SIZES))).item() == 4_100_000


@pytest.mark.parametrize(
    "units", [["kg", "lb"], ["ms", "s", "min"], ["m", ""], ["€", "$"]]
)
def test_mixed_units_are_refused(units):
    texts = [f"{size / 10} {units[i % len(units)]}" for i, size in enumerate(SIZES)]
    with pytest.raises(
        InputError, match=r"'x' has numbers in mixed units.*`categories=`"
    ):
        column(texts)
    assert len(set(column(texts, categories="x"))) == N


def test_a_stray_unit_is_refused_with_advice():
    with pytest.raises(InputError, match=r"Row 120: .* the unit 'lb'.*Convert"):
        column([*SIZES, "4.1 lb"])


FORMS = [
    "%d/%b/%Y:%H:%M:%S +0000",
    "[%d/%b/%Y:%H:%M:%S +0000]",
    "%Y-%m-%d-%H.%M.%S.%f",
    "%a %b %d %H:%M:%S %Y",
    "%a %b %d %H:%M:%S UTC %Y",
    "%b %d, %Y @ %H:%M:%S.000",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%A, %B %d, %Y %I:%M %p",
    "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
    "%d-%b-%y %I.%M.%S.000000000 %p",
    "%d%b%Y:%H:%M:%S",
    "%Y%m%dT%H%M%SZ",
    "%Y-%m-%d %H:%M:%S +0000 UTC",
    "%Y-%m-%dT%H:%M:%S+00:00[Europe/London]",
    "[%a %b %d %H:%M:%S.%f %Y]",
    "%m/%d/%Y-%H:%M:%S.%f",
    "[%Y-%m-%d %H:%M:%S]",
    "%b %d %Y %I:%M:%S:000%p",
    "%Y%m%d %H%M%S",
    "%Y%m%d%H%M%S",
]


@pytest.mark.parametrize("form", FORMS)
def test_times_as_logs_write_them(form):
    data = records(x=[time.strftime(form) for time in TIMES])
    schema = Schema.from_dict(schema_of(data).to_dict())
    assert schema.kinds == {"x": "clock"}
    assert_equal(encode(data, schema), cells(TIMES))
    assert_equal(encode(records(x=TIMES), schema), cells(TIMES))


@pytest.mark.parametrize(
    "text", ["14/Feb/2025:01:00:00 +0100", "Fri Feb 14 2025 01:00:00 GMT+0100 (CET)"]
)
def test_a_logs_offset_counts(text):
    assert column([text]) == [START.timestamp()]


# Over the nights on which the clocks of America and then of Europe go forward.
SPRING = [datetime(2025, 3, 8, tzinfo=UTC) + timedelta(hours=5 * i) for i in range(N)]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M %Z",
        "%Y-%m-%d %H:%M:%S.%f (%Z)",
        "%a %b %d %H:%M:%S %Z %Y",
        "%d/%m/%Y %I:%M %p %Z",
        "%A, %B %d, %Y %H:%M %Z",
        "%Y-%m-%d %H:%M:%S.000 {city}",
        "%Y-%m-%d %H:%M:%S %z %Z",
        "%Y-%m-%d %H:%M:%S{hours:+03}:00 %Z",
        "%b %d, %Y, %I:%M:%S %p GMT{hours:+}",
        "%a %b %d %H:%M:%S GMT{hours:+03}:00 %Y",
    ],
)
def test_the_name_of_a_zone_counts(form, zone):
    local = (time.astimezone(ZoneInfo(zone)) for time in SPRING)
    texts = [
        f"{time:{form}}".format(city=zone, hours=time.utcoffset() // timedelta(hours=1))
        for time in local
    ]
    assert schema_of(records(x=texts)).kinds == {"x": "clock"}
    assert column(texts) == column(SPRING)


@pytest.mark.parametrize(
    ("zone", "form", "given"),
    [
        ("America/Chicago", "%Y-%m-%d %H:%M %Z", "CST=-06:00"),
        ("Asia/Kolkata", "%a %b %d %H:%M:%S %Z %Y", "IST=+05:30"),
        ("America/New_York", "%Y-%m-%d %H:%M ET", "ET=America/New_York"),
        ("Asia/Shanghai", "%Y|%j %H:%M %Z", "%Y|%j %H:%M %Z, CST=+08:00"),
    ],
)
def test_an_ambiguous_zone_must_be_explained(zone, form, given):
    data = records(x=[f"{time.astimezone(ZoneInfo(zone)):{form}}" for time in SPRING])
    with pytest.raises(InputError, match=r'Row 0: .*time zone .*`time_format="\w+='):
        encode(data, schema_of(data, time_format=given.rpartition(",")[0]))
    schema = Schema.from_dict(schema_of(data, time_format=given).to_dict())
    assert_equal(encode(data, schema), cells(SPRING))


@pytest.mark.parametrize("name", ["Order Date", "time", "createdAt"])
@pytest.mark.parametrize("spell", [float, str, lambda d: f"{d:.6f}".replace(".", ",")])
def test_a_spreadsheets_serial_dates(name, spell):
    days = [45_702 + (time - START) / timedelta(days=1) for time in TIMES]
    data = records(**{name: map(spell, days)})
    schema = schema_of(data)
    assert schema.kinds == {name: "clock"}
    assert_equal(encode(data, schema), cells(TIMES))
    assert_equal(encode(records(**{name: TIMES}), schema), cells(TIMES))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Time", [40_000 + i + i % 2 * 3 for i in range(N)]),
        ("response_time", [40_000.5 + i * 37 % 101 for i in range(N)]),
        ("sales_to_date", [40_000.5 + i + i % 2 * 3 for i in range(N)]),
    ],
)
def test_numbers_that_only_look_like_serial_dates(name, values):
    assert encode(records(**{name: values})).ravel().tolist() == values


@pytest.mark.parametrize("name", ["time", "timestamp"])
@pytest.mark.parametrize("decimals", [2, 3, 6])
@pytest.mark.parametrize("is_named", [False, True])
def test_seconds_since_midnight_are_not_taken_for_days(name, decimals, is_named):
    steps = np.random.default_rng(0).exponential(1, N)
    seconds = (40_000 + steps.cumsum()).round(decimals).tolist()
    with pytest.raises(InputError, match="a spreadsheet's days, or seconds"):
        schema_of(records(**{name: seconds}), time=name if is_named else None)
    data = records(seconds=seconds)
    schema = schema_of(data, time="seconds")
    assert_equal(encode(data, schema).ravel(), np.floor(seconds))


@pytest.mark.filterwarnings("ignore::koil.ColumnChangeWarning")
@pytest.mark.parametrize("time", [None, "time"])
def test_a_count_of_seconds_may_run_on_through_the_range_of_serial_dates(time):
    detector = Detector(time=time, random_state=0)
    jitter = np.random.default_rng(0).random(2000) * (100 if time is None else 0)
    for start in (0, 40_000):
        rows = records(time=[start + i / 70 + jitter.item(i) for i in range(2000)])
        detector.partial_fit(rows, [i % 9 == 0 for i in range(2000)])
    assert detector.n_samples_seen_ == 4000


def test_syslog_times_run_on_through_new_year():
    times = [datetime(2022, 12, 30) + timedelta(hours=i) for i in range(N)]
    data = records(x=[time.ctime()[4:-5] for time in times])
    assert schema_of(data).kinds == {"x": "clock"}
    assert (np.diff(encode(data).ravel()) == 3600).all()


@pytest.mark.parametrize("form", ["%Y|%j|%H%M", "%Y%m%d%H%M%S", "%Y-%d-%m %H:%M"])
@pytest.mark.parametrize("time", [None, "x"])
def test_time_format_names_any_other(form, time):
    texts = [moment.strftime(form) for moment in TIMES]
    assert column(texts, time=time, time_format=form) == column(TIMES)


@pytest.mark.parametrize("rest", ["", "%M", "%M%S", "%M%S000"])
def test_times_packed_into_digits(rest):
    packed = [int(f"{time:%Y%m%d%H{rest}}") for time in SPRING]
    assert_equal(encode(records(created_at=packed)), cells(SPRING))
    assert column(packed, time="x") == column(SPRING)


@pytest.mark.parametrize(
    "form",
    ["%a %d/%m/%Y %H:%M", "%H:%M %m/%d/%Y", "%H:%M %Y-%m-%d", "%d.%m.%Y - %H:%M"],
)
def test_the_order_of_day_and_month_is_settled_in_any_form(form):
    data = records(x=[f"{time:{form}}" for time in SPRING])
    assert schema_of(data).kinds == {"x": "clock"}
    assert_equal(encode(data), cells(SPRING))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["CAD -5.25", "CAD 1,200.50"], [-5.25, 1200.5]),
        (["-5.25 zł", "7.50 zł"], [-5.25, 7.5]),
        (["-5.25 kr.", "7.50 kr."], [-5.25, 7.5]),
        (["5.25-", "7.50+"], [-5.25, 7.5]),
        (["\u20135.25", "7.50"], [-5.25, 7.5]),
        ([" $ (5.25)", " $ -   ", " $ 7.50 "], [-5.25, 0, 7.5]),
        (["12ms", "7.5ms"], [12, 7.5]),
        (["4.1 Million", "7.5"], [4_100_000, 7.5]),
        (["1 days 00:01:00.5", "-1 days +23:00:00"], [86_460.5, -3600]),
        (["PT86460.5S", "-PT3600S", "P0D", "P1DT1H0M1S"], [86_460.5, -3600, 0, 90_001]),
    ],
)
def test_more_ways_to_write_a_size(texts, values):
    assert column(texts) == values


@pytest.mark.parametrize("units", [("ms", "s"), ("k", "m", "bn"), ("", " CR")])
def test_suffixes_that_change_a_size_are_not_dropped(units):
    with pytest.raises(InputError, match="mixed units"):
        column([f"{i * 37 % 101}.5{units[i % len(units)]}" for i in range(N)])


@pytest.mark.parametrize("mark", ",. ")
def test_whole_numbers_in_groups_are_still_whole(mark):
    counts = [i * 37 % 101 * 12_345 for i in range(N)]
    data = records(x=[f"{count:,}".replace(",", mark) for count in counts])
    assert schema_of(data).kinds == {"x": "code"}
    assert encode(data).ravel().tolist() == counts


def test_a_long_id_with_zero_decimals_has_kept_its_digits():
    ids = [4 * 10**18 + i % 30 * 100_003 for i in range(N)]
    assert column([f"{id}.00" for id in ids]) == column(ids)


@pytest.mark.parametrize("mark", ".,")
def test_rounded_ids_are_refused_in_a_first_batch_of_dicts(mark):
    texts = [f"4{mark}{10 + i % 30}E+18" for i in range(N)]
    with pytest.raises(InputError, match="has lost digits"):
        Detector().partial_fit(records(x=texts), [i % 2 for i in range(N)])


def test_a_time_format_that_fits_nothing_is_refused():
    with pytest.raises(InputError, match="No column holds times as `time_format=`"):
        column(["a", "b"], time_format="%Y|%j")
    with pytest.raises(
        InputError, match=r"as in '2025\|045'\. Name their `time_format=`"
    ):
        column(["2025|045"], time="x")


@pytest.mark.parametrize(
    "texts",
    [
        ["may 5", "march 3"],
        ["1.20.30", "2.10.11"],
        ["12:34:56:78:9a:bc"],
        ["room 2:15"],
    ],
)
def test_what_only_looks_like_a_date(texts):
    assert schema_of(records(x=texts)).kinds == {"x": "category"}


def test_the_ends_of_time():
    last = datetime.max.replace(microsecond=0, tzinfo=UTC).timestamp()
    west, east = (timezone(timedelta(hours=hours)) for hours in (-5, 5))
    far = [datetime.max.replace(tzinfo=zone) for zone in (None, UTC, west)]
    assert column([START, *far])[1:] == [last] * 3
    assert column([START, datetime.min.replace(tzinfo=east)])[1] == -62_135_596_800
    table = pa.table({"x": pa.array([2**62, 0], pa.timestamp("us", "UTC"))})
    assert encode(table).ravel().tolist() == [last, 0]


def test_periods_are_read_as_they_print():
    frame = pd.DataFrame({"x": pd.period_range("2025-02-14", periods=3, freq="D")})
    expected = records(x=["2025-02-14", "2025-02-15", "2025-02-16"])
    assert as_table(frame).to_records() == expected
    assert as_table(pa.Table.from_pandas(frame)).to_records() == expected


def test_the_end_of_the_day():
    assert column(["09:30", "24:00:00"]) == [9.5, 0]


@pytest.mark.parametrize("hints", [{}, {"categories": "x"}])
def test_na_among_text_is_a_value(hints):
    found = column(["ZA", "NA", "None", "", None, "N/A", "NULL"], **hints)
    assert np.isnan(found).tolist() == [False] * 3 + [True] * 4
    assert len(set(found[:3])) == 3
    assert np.isnan(column(["ZA", "NA"], missing="NA", **hints)[1])


@pytest.mark.parametrize("others", [["1.5", "2"], ["yes", "no"], ["2024-01-31"]])
def test_na_among_other_kinds_is_missing(others):
    assert np.isnan(column([*others, "NA"])[-1])


def test_ids_that_differ_only_in_case_stay_apart():
    ids = [f"{letters}{i}" for i in range(30) for letters in ("ab", "Ab", "aB")]
    assert len(set(column(ids))) == len(ids)
    assert len(set(column(["Sh", "sH", "S"] * 20))) == 3
    tokens = ["".join(RNG.choice(list("abcXYZ19"), 12)) for _ in range(N)]
    later = encode(records(x=["aB3x", "Ab3X"]), schema_of(records(x=tokens)))
    assert later[0] != later[1]


def test_a_word_is_one_in_any_case_unless_asked():
    words = ["Web", "web", "WEB", "shop"] * 20
    assert len(set(column(words))) == 2
    assert (
        len(set(column(words, keep_case="x")))
        == len(set(column(words, keep_case=True)))
        == 4
    )
    towns = [
        f"{first}{last}" for first in "BDFGHK" for last in ["ath", "ull", "ow", "ent"]
    ]
    assert len(set(column([*towns, *map(str.upper, towns)]))) == len(towns)


@pytest.mark.parametrize("other", ["dev-07", "Dev 07", "DEV_07"])
def test_numbered_names_match_whatever_joins_them(other):
    schema = schema_of([{"dev_07": 0.5}])
    assert encode([{other: 1.5}], schema).item() == 1.5
