"""`backtest`: the same path as the service's, and no look ahead."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import koil
from koil.evaluation import backtest
from tests.evaluation.histories import FEATURES, detector, payments, served
from tests.samples import ring

DAY = pd.Timedelta(days=1)
seeded = settings(max_examples=4, deadline=None, derandomize=True)


def scores_of(frame, y="fraud", **options):
    options = {"label_time": "reported"} | options
    unused = {"ref", "old", "fraud", "reported"} - {y, *map(str, options.values())}
    return backtest(detector(), frame.drop(columns=list(unused)), y, **options).scores


@pytest.fixture(scope="module")
def plain():
    return scores_of(payments(1000))


@seeded
@given(st.integers(0, 99), st.floats(0, 1), st.sampled_from([600, 2400]))
def test_the_verdicts_are_those_of_observe_and_label(seed, share_cleared, n_rows):
    frame, rng = payments(n_rows, seed), np.random.default_rng(seed)
    frauds = frame[frame["fraud"] == 1]
    reports = list(zip(frauds["reported"], frauds["ref"], frauds["fraud"], strict=True))
    for _, event in frame[rng.random(n_rows) < share_cleared].iterrows():
        wait = pd.Timedelta(seconds=int(rng.integers(1, 300_000)))
        reports.append(
            (event["time"] + wait, event["ref"], rng.choice([0, 0, 0, None]))
        )
    expected = served(detector(alert_rate=0.05), frame, reports)

    result = backtest(
        detector(alert_rate=0.05),
        frame[[*FEATURES, "ref"]],
        ids="ref",
        labels=pd.DataFrame(reports, columns=["at", "ref", "label"]),
        label_time="at",
    )
    scores, probabilities, alerts = zip(*expected, strict=True)
    assert_array_equal(result.scores, scores)
    assert_array_equal(result.probabilities, probabilities)
    assert_array_equal(result.alerts, alerts)


@seeded
@given(st.integers(0, 99), st.integers(100, 2400))
def test_nothing_looks_ahead(seed, n_past):
    frame, rng = payments(2500, seed), np.random.default_rng(seed)
    now, other = frame["time"][n_past - 1], frame.copy()
    other.loc[n_past:, "amount"] *= 50
    other.loc[n_past:, "customer"] = "someone new"
    is_open = ~(frame["reported"] < now)
    other.loc[is_open, "fraud"] = (rng.random(is_open.sum()) < 0.2).astype(int)
    other.loc[is_open, "reported"] = frame["time"].clip(lower=now)
    ours, theirs = scores_of(frame), scores_of(other)
    assert_array_equal(ours[:n_past], theirs[:n_past])
    assert (ours[n_past:] != theirs[n_past:]).any()


@pytest.mark.parametrize("has_clock", [True, False])
def test_a_row_number_means_after_that_row(has_clock):
    frame = payments(500)
    X, y = frame[FEATURES[not has_clock :]], frame["fraud"].to_numpy()
    model, expected = detector(), []
    for row, record in enumerate(X.to_dict("records")):
        expected.append(model.observe(record, id=row).score)
        if row >= 20 and y[row - 20]:
            model.label(row - 20, 1)
    for never in (np.nan, -1, 2**40):
        rows = np.where(y, np.arange(500) + 20, never)
        assert_array_equal(backtest(detector(), X, y, label_time=rows).scores, expected)
    assert_array_equal(
        backtest(detector(), X, y * 1.0 / np.where(y, 1, np.nan), delay=20).scores,
        expected,
    )


def test_what_gives_the_label_away_is_never_a_feature(plain):
    frame = payments(1000).drop(columns="ref")
    for take in (str, frame.get, lambda name: frame[name].to_numpy()):
        model = detector()
        y, times, old = map(take, ["fraud", "reported", "old"])
        result = backtest(
            model, frame, y, label_time=times, against=old, amount="amount"
        )
        assert list(model.columns_) == FEATURES
        assert_array_equal(result.scores, plain)
    ignoring = detector(ignore=["old", "fraud"])
    result = backtest(ignoring, frame, "fraud", label_time="reported")
    assert_array_equal(result.scores, plain)


def test_a_column_is_withheld_if_restated_but_not_for_its_name_alone():
    frame = payments(300).drop(columns="ref").astype({"reported": "string"})
    y, old = frame["fraud"].map({0: "no", 1: "yes"}), -frame["old"]
    model = detector()
    backtest(model, frame, y, label_time=pd.to_datetime(frame["reported"]), against=old)
    assert list(model.columns_) == FEATURES

    X, model = frame[FEATURES], detector()
    backtest(model, X, X["amount"] > 100, label_time=X["time"] + DAY)
    assert list(model.columns_) == FEATURES


def test_a_column_that_tells_the_reports_is_withheld_or_warned_of(plain):
    frame = payments(1000).drop(columns="old")
    options = {"ids": "ref", "label_time": "reported"}
    options["labels"] = frame.loc[frame["fraud"] == 1, ["ref", "reported"]]
    assert_array_equal(backtest(detector(), frame, **options).scores, plain)
    with pytest.warns(UserWarning, match="'refunded' alone gives away"):
        backtest(detector(), frame.rename(columns={"fraud": "refunded"}), **options)


def test_labels_may_be_on_a_clock_of_plain_numbers():
    frame = payments(1000)
    start = frame["time"][0]
    times = {n: (frame[n] - start).dt.total_seconds() for n in ("time", "reported")}
    X = frame[FEATURES].assign(**times)
    summary = backtest(detector(time="time"), X, label_time="reported").summary()
    assert summary["labels"]["delay_unit"] == "seconds"
    assert 20_000 < summary["labels"]["median_delay"] < 60_000


def test_of_two_events_with_one_id_the_earlier_is_replayed(plain):
    frame = payments(1000)
    late = frame[10:11].assign(time=frame["time"].max() + DAY)
    scores = scores_of(pd.concat([frame, late])[::-1], ids="ref")
    assert_array_equal(scores[::-1], [*plain, plain[10]])


def test_every_form_of_the_same_history_gives_the_same_scores(plain):
    frame = payments(1000)
    X, y, times = frame[FEATURES], frame["fraud"], frame["reported"]
    reports = frame.loc[y == 1, ["ref", "reported"]].sample(frac=1, random_state=0)
    seconds = (times - pd.Timestamp(0)).dt.total_seconds()
    for result in [
        backtest(detector(), X.to_dict("records"), list(y), label_time=list(times)),
        backtest(detector(), X, label_time=times.dt.strftime("%Y-%m-%d %H:%M:%S")),
        backtest(detector(), X, y == 1, label_time=seconds),
        backtest(detector(), X, label_time=times.fillna(pd.Timestamp("2200-01-01"))),
        backtest(
            detector(positive="bad"), X, y.map({0: "ok", 1: "bad"}), label_time=times
        ),
    ]:
        assert_array_equal(result.scores, plain)
        assert result.summary()["labels"]["undated"] == 0
    joined = scores_of(frame, None, ids="ref", labels=reports)
    assert_array_equal(joined, plain)
    assert_array_equal(scores_of(frame, ids="ref", labels=reports), plain)


@pytest.mark.parametrize("how", ["newest first", "by terminal", "shuffled"])
def test_events_are_replayed_by_time_and_returned_as_given(plain, how):
    frame = payments(1000)
    mixed = {
        "newest first": frame[::-1],
        "by terminal": frame.sort_values(["terminal", "time"]),
        "shuffled": frame.sample(frac=1, random_state=0),
    }[how]
    assert frame["time"].is_unique
    assert_array_equal(scores_of(mixed), plain[mixed.index])


def test_a_stray_time_releases_no_label_early():
    frame = payments(1000)
    frame.loc[300, "time"] += 3650 * DAY
    frame.loc[400, "time"] -= 3650 * DAY
    other = frame.copy()
    other.loc[other["reported"] > frame["time"][700], "fraud"] = 0
    ours, theirs = scores_of(frame), scores_of(other)
    assert_array_equal(ours[:700], theirs[:700])
    assert (ours[800:] != theirs[800:]).any()


def test_a_date_alone_means_the_end_of_that_day():
    frame = payments(1000)
    days = frame["reported"].dt.floor("D")
    late = scores_of(frame.assign(reported=days + DAY - pd.Timedelta(seconds=1)))
    dated = scores_of(frame.assign(reported=days.dt.strftime("%Y-%m-%d")))
    np.testing.assert_allclose(dated, late, atol=1e-3)


def test_odd_reports_are_counted_and_the_last_is_the_truth():
    frame = payments(1000)
    frauds = frame[frame["fraud"] == 1]
    time, (first, second, third) = frame["time"], frauds.index[-12:-9]
    odd = [
        ("nobody", time[5], "fraud"),
        (f"P{first}", time.iloc[-1] + 5 * DAY, "fraud"),
        (f"P{second}", time.iloc[-1] + 6 * DAY, "ok"),
        ("P600", time[500], "fraud"),
        ("P601", pd.NaT, "fraud"),
        ("P602", time[610], None),
    ]
    assert not frame["fraud"][600:603].any()
    reports = frauds[["ref", "reported"]].assign(outcome="fraud")
    reports = pd.concat([reports, pd.DataFrame(odd, columns=reports.columns)])
    events = pd.concat([frame[: third + 1], frame[third:]])[[*FEATURES, "ref"]]
    options = {"ids": "ref", "label_time": "reported", "labels": reports, "warm_up": 0}
    result = backtest(detector(positive="fraud"), events, "outcome", **options)

    summary = result.summary()
    keys = (
        "unmatched",
        "repeated",
        "corrected",
        "before_event",
        "undated",
        "repeated_ids",
    )
    assert [summary["labels"][key] for key in keys] == [1] * 6
    assert "1 label matched no event's ID (such as 'nobody')." in summary["notes"]
    assert result.scores[third + 1] == result.scores[third]
    assert not result.judged[[602, third + 1]].any()
    truth = events["ref"].isin({*frauds["ref"], "P600", "P601"} - {f"P{second}"})
    assert summary["positives"] == truth[result.judged].sum()


def test_the_model_is_ready_to_serve(tmp_path):
    frame, model = payments(3000), detector()
    frame.loc[frame["reported"] > frame["time"].max(), ["fraud", "reported"]] = (
        0,
        pd.NaT,
    )
    backtest(
        model, frame.drop(columns="old"), "fraud", label_time="reported", ids="ref"
    )
    model.save(tmp_path / "model.koil")
    model = koil.load(tmp_path / "model.koil")
    assert model.label("P2999", 1) in ("learned", "held")
    assert model.observe(frame[FEATURES].iloc[-1].to_dict(), id="new").probability > 0


def test_the_first_rows_settle_the_kinds_of_columns_together():
    frame = payments(1000)
    cars = np.where(np.arange(1000) % 200 > 150, "3 to 4", "1 vehicle")
    model = detector()
    backtest(model, frame[FEATURES].assign(cars=cars), frame["fraud"], delay=5)
    assert (
        model.columns_
        == detector().fit(frame[FEATURES].assign(cars=cars), frame["fraud"]).columns_
    )


@pytest.mark.parametrize("named", [{"positive": "fraud"}, {"negative": "ok"}])
def test_the_model_keeps_the_callers_labels(named):
    frame, model = payments(300), detector(**named)
    backtest(model, frame[FEATURES], frame["fraud"].map({0: "ok", 1: "fraud"}), delay=3)
    assert list(model.classes_) == ["fraud", "ok"]


def test_a_trained_model_goes_on_with_no_warm_up():
    frame = payments(3000)
    X, y = frame[FEATURES], frame["fraud"]
    model = detector().fit(X[:2200], y[:2200])
    summary = backtest(model, X[2200:], y[2200:], delay="1d").summary()
    assert (summary["left_out"]["warm_up"], model.health()["observed"]) == (0, 3000)
    assert summary["auc"] > 0.8


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_matrices_need_no_names(convert):
    X, y = ring(1500)
    summary = backtest(detector(), convert(X), y, delay=30, review="5%").summary()
    assert summary["auc"] > 0.8
    assert summary["review"] == "50 per 1,000 events"
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_a_file_is_never_held_whole(tmp_path):
    pytest.importorskip("pyarrow")
    frame = payments(1000)[["time", "amount", "fraud"]]
    for part in range(30):
        moved = frame.assign(time=frame["time"] + 11 * part * DAY, blob="x" * 2000)
        moved.to_csv(tmp_path / f"{part:02}.csv", index=False)
    tracemalloc.start()
    backtest(
        detector(memory_size=10**6, categories="blob"), tmp_path, "fraud", delay="1d"
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45e6  # the text alone has 60 MB


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label_time": np.full(600, 7)}, "not how long it took"),
        ({"label_time": 45_294 + np.arange(600) // 100}, "as a spreadsheet counts"),
        ({"label_time": np.full(600, 7, "m8[D]")}, "not how long it took"),
        ({"label_time": np.arange(5)}, "5 values for 600 rows"),
        ({"label_time": "reprted"}, "Did you mean 'reported'"),
        ({"label_time": "note"}, "'note'"),
        ({"against": "channel"}, "'channel'"),
        ({"delay": "7d"}, "not both"),
        ({"y": None, "label_time": None}, "There are no labels"),
        ({"review": "lots"}, "200/day"),
        ({"ids": "channel"}, "repeat an earlier ID"),
        ({"labels": pd.DataFrame({"ref": ["P1"]})}, "joined by ID"),
        (
            {"labels": pd.DataFrame({"ref": ["1"]}), "ids": "ref", "label_time": None},
            "has the ID of an event",
        ),
        (
            {"labels": pd.DataFrame({"ref": ["P1", "P2"], "upheld": ["yes", "no"]})}
            | {"ids": "ref", "y": None, "label_time": None},
            "'upheld' seems to hold labels",
        ),
        ({"X": payments(600).drop(columns="time")}, "events' own times"),
        (
            {
                "X": payments(600)[["amount", "fraud"]],
                "label_time": None,
                "review": 200,
            },
            "20/1000rows",
        ),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, message):
    model = detector()
    options = {"X": payments(600), "y": "fraud", "label_time": "reported"} | change
    with pytest.raises(ValueError, match=message):
        backtest(model, **options)
    assert not hasattr(model, "columns_")
