"""Which tables are sorted before they are learned, and which are left alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from koil._events.order import training_order
from koil._records import Hints, InputError, as_table

START = pd.Timestamp("2025-01-01")


def events(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    seconds = np.cumsum(rng.integers(1, 2000, n_rows))
    customer = rng.integers(max(n_rows // 3, 1), size=n_rows)
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(seconds, "s"),
            "terminal": np.char.add("T", rng.integers(30, size=n_rows).astype(str)),
            "customer": customer,
            "channel": rng.choice(["shop", "web"], n_rows, p=[0.9, 0.1]),
            "amount": rng.lognormal(3, 1, n_rows).round(2),
            "y": rng.random(n_rows) < 0.05,
        }
    )


def order_of(frame, **hints):
    sides = frame["y"].to_numpy().astype(np.uint8)
    return training_order(as_table(frame.drop(columns="y")), Hints(**hints), sides)


def stable(*columns, **options):
    return lambda frame: frame.sort_values([*columns], kind="stable", **options)


DISORDERS = {
    "backwards": lambda frame: frame[::-1],
    "by terminal": stable("terminal"),
    "by customer, with three rows each": stable("customer"),
    "by a column of two values": stable("channel"),
    "by class": stable("y"),
    "by class, positives first": stable("y", ascending=False),
    "by terminal, newest first": stable("terminal", "time", ascending=[True, False]),
    "by terminal, unstably": lambda f: stable("terminal")(
        f.sample(frac=1, random_state=0)
    ),
    "by class, unstably": lambda f: stable("y")(f.sample(frac=1, random_state=0)),
    "second half first": lambda f: pd.concat([f[len(f) // 2 :], f[: len(f) // 2]]),
    "daily files, each newest first": lambda frame: frame[::-1].sort_values(
        "time", key=lambda t: t.dt.date, kind="stable"
    ),
}


@pytest.mark.parametrize("n_rows", [600, 20_000])
@pytest.mark.parametrize("name", DISORDERS)
def test_rows_out_of_order_are_put_back(name, n_rows):
    frame = DISORDERS[name](events(n_rows))
    assert_array_equal(frame.index[order_of(frame)], np.arange(n_rows))


def test_rows_of_one_day_are_turned_round_with_the_days():
    frame = events().assign(time=lambda f: f["time"].dt.floor("10D"))[::-1]
    assert_array_equal(frame.index[order_of(frame)], np.arange(len(frame)))


def test_a_row_with_no_time_keeps_its_place_among_the_others():
    frame = events(100)
    frame.loc[[0, 40, 41], "time"] = None
    assert_array_equal(order_of(frame[::-1]), np.arange(100)[::-1])


@pytest.mark.parametrize("n_rows", [12, 100, 5000])
def test_shuffled_rows_are_taken_as_they_come(n_rows):
    frame = events(n_rows)
    for seed in range(15):
        assert order_of(frame.sample(frac=1, random_state=seed), time="time") is None


@pytest.mark.parametrize("jitter", [0, 1, 10, 100])
@pytest.mark.parametrize("stray_share", [0, 0.03])
def test_jitter_and_stray_times_are_no_disorder(jitter, stray_share):
    frame, rng = events(), np.random.default_rng(1)
    seconds = 1000 * jitter * rng.standard_normal(len(frame))
    seconds += (
        3e7 * rng.choice([-1, 1], len(frame)) * (rng.random(len(frame)) < stray_share)
    )
    frame["time"] += pd.to_timedelta(seconds.round(), "s")
    assert order_of(frame) is None


def test_a_customers_own_date_is_not_the_time_of_the_event():
    frame = events()
    frame["signed_up"] = START - pd.to_timedelta(2000 - frame["customer"], "D")
    assert order_of(frame) is None
    by_customer = stable("customer")(frame)
    assert_array_equal(by_customer.index[order_of(by_customer)], frame.index)
    by_month = frame.assign(month=frame["time"].dt.month).drop(columns="time")
    assert order_of(by_month) is None


def test_a_named_or_ignored_time_is_obeyed():
    frame = events()
    frame["shipped"] = frame["time"][::-1].to_numpy()
    assert order_of(frame) is None
    assert_array_equal(order_of(frame, time="shipped"), frame.index[::-1])
    assert order_of(frame.drop(columns="time"), ignore="shipped") is None


def test_classes_in_turn_need_a_time_to_sort_by_or_to_vouch_for_them():
    frame = events().assign(y=np.arange(3000) >= 2900)
    assert order_of(frame) is None
    with pytest.raises(InputError, match="sorted by class"):
        order_of(frame.drop(columns="time"))


def test_a_burst_of_positives_is_not_a_sort_by_class():
    frame = events().drop(columns="time")
    assert order_of(frame.assign(y=np.arange(3000) // 100 == 12)) is None


def test_the_real_tables_are_left_alone(data_folder):
    for path in sorted(data_folder.glob("[es]*/*.parquet")):
        frame = pd.read_parquet(path)[:100_000].rename(columns={"label": "y"})
        assert order_of(frame) is None, path.name


@pytest.mark.parametrize("name", ["valid_to", "DateOfBirth", "last_login"])
def test_another_kind_of_date_sorts_nothing_unless_it_is_named(name):
    frame = stable("terminal")(events()).rename(columns={"time": name})
    assert order_of(frame) is None
    assert order_of(frame, time=name) is not None


def test_a_doubtful_name_will_do_if_it_is_the_only_time():
    frame = events().rename(columns={"time": "opened_at"})[::-1]
    assert_array_equal(frame.index[order_of(frame)], np.arange(len(frame)))
