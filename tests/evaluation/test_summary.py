"""A backtest's figures, against plain sums, and the honesty of their intervals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from koil._events.delays import DelayCurve
from koil.evaluation import backtest
from koil.evaluation._backtest.figures import Scorecard
from koil.evaluation._capacity import Capacity, Places
from tests.evaluation.histories import FEATURES, detector, payments

DAY = pd.Timedelta(days=1)


def run(frame, **options):
    options = {"label_time": frame["reported"], "review": "5/day"} | options
    return backtest(detector(), frame[FEATURES], frame["fraud"], **options)


def as_exported(frame, end):
    """The reports that would have come after `end` are unknown."""
    is_known = frame["reported"] <= end
    return frame.assign(
        fraud=is_known.astype(int), reported=frame["reported"].where(is_known)
    )


def test_the_figures_are_the_plain_sums():
    frame = payments(5000)
    frame["old"] += np.arange(5000) * 1e-9  # no ties
    result = run(frame, amount="amount", against=frame["old"])
    summary, frame = result.summary(), frame.assign(koil=result.scores)
    judged = frame[result.judged]
    cases = judged[judged["fraud"] == 1]
    for name, figures in [("koil", summary), ("old", summary["against"])]:
        is_top = frame.groupby(frame["time"].dt.date)[name].rank(ascending=False) <= 5
        caught = cases[is_top[cases.index]]
        expected = {
            "auc": roc_auc_score(judged["fraud"], judged[name]),
            "average_precision": average_precision_score(judged["fraud"], judged[name]),
            "precision": len(caught) / is_top[judged.index].sum(),
            "recall": len(caught) / len(cases),
            "money_share": caught["amount"].sum() / cases["amount"].sum(),
        }
        for key, value in expected.items():
            low, high = figures["intervals"][key]
            assert figures[key] == pytest.approx(value)
            assert 0 <= low < value < high <= 1
    gain = summary["difference"]
    assert gain["recall"] == pytest.approx(
        summary["recall"] - summary["against"]["recall"]
    )
    assert 0 < gain["intervals"]["recall"][0] < gain["recall"]
    assert "koil catches more" in summary["answer"]
    assert result.summary(review="100/day")["recall"] == 1


def test_the_warm_up_and_the_events_too_recent_are_left_out():
    frame = payments(5000)
    frame["reported"] = (frame["time"] + 7 * DAY).where(frame["fraud"] == 1)
    end = frame["time"].max()
    result = run(as_exported(frame, end))
    summary = result.summary()
    assert summary["left_out"]["warm_up"] == 2000
    assert list(result.judged) == list(
        (frame.index >= 2000) & (frame["time"] <= end - 7 * DAY)
    )
    assert "it takes 7 days for 95% of reports to come" in str(result).replace(
        "\n", " "
    )

    later = run(as_exported(frame, end + 4 * DAY)).summary()
    assert 250 < later["left_out"]["too_recent"] < 450  # three days, at 100 a day
    earlier = run(as_exported(frame, end - 8 * DAY)).summary()
    assert 1450 < earlier["left_out"]["too_recent"] < 1650
    assert "The reports stop before the events do." in earlier["notes"]


def test_instant_labels_are_confessed_in_the_answer():
    frame = payments(1000)
    instant, late = (
        run(frame, label_time=None, delay=d).summary() for d in (None, "2d")
    )
    assert instant["labels"]["instant"]
    assert "instant, which flatters" in instant["answer"]
    assert "instant" not in late["answer"]
    assert late["labels"]["median_delay"] == 2 * 86_400
    assert instant["left_out"]["too_recent"] == 0
    assert late["left_out"]["too_recent"] == pytest.approx(200, abs=3)


def test_reports_that_all_come_too_late_are_confessed():
    frame = payments(1000)
    summary = run(frame, label_time=frame["reported"] + 30 * DAY).summary()
    assert "koil could learn nothing" in summary["answer"]


def test_an_existing_score_may_fall_with_the_risk_and_have_gaps():
    frame = payments(3000)
    frame.loc[::50, "old"] = np.nan
    rising, falling = (run(frame, against=s * frame["old"]).summary() for s in (1, -1))
    assert falling["against"].pop("lower_is_riskier")
    assert not rising["against"].pop("lower_is_riskier")
    assert rising["against"] == falling["against"]


def test_a_constant_score_catches_by_chance():
    summary = run(payments(3000), against=np.ones(3000)).summary()
    assert summary["against"]["recall"] == pytest.approx(0.05)
    assert summary["against"]["auc"] == 0.5


def test_where_most_events_are_labelled_the_rest_are_unknown():
    frame = payments(1000).astype({"fraud": float})
    frame.loc[::10, "fraud"] = np.nan
    result = run(frame, label_time=None, delay=10)
    assert list(result.judged[500:990]) == list(frame["fraud"].notna()[500:990])


def test_no_case_is_said_and_not_measured():
    result = run(payments(600).assign(fraud=0), label_time=None, delay=5)
    assert result.summary()["auc"] is None
    assert "nothing to measure" in str(result)


@pytest.mark.parametrize(
    ("review", "words"),
    [
        (200, "200 a day"),
        ("1,500 per week", "1,500 a week"),
        ("50/h", "50 an hour"),
        ("30/12h", "30 per 12 hours"),
        ("900/month", "900 per 30 days"),
        ("20/1000 rows", "20 per 1,000 events"),
        ("0.25%", "25 per 10,000 events"),
    ],
)
def test_a_capacity_as_people_write_it(review, words):
    assert str(Capacity.parse(review)) == words


@pytest.mark.parametrize(
    "review", ["0/day", "200/", "5/fortnight", "0%", "2.5", "9/0h"]
)
def test_a_capacity_that_means_nothing(review):
    with pytest.raises(ValueError, match="'review'"):
        Capacity.parse(review)


def test_intervals_hold_the_truth_when_cases_come_in_runs():
    """Whole days are easy or hard, which intervals for independent rows would miss."""
    rng, days = np.random.default_rng(0), np.arange(6000) // 100
    figures = []
    for _ in range(200):
        is_case = rng.random(6000) < 0.1
        scores = rng.normal(size=6000) + is_case * rng.normal(1.5, 1.2, 20)[days // 3]
        card = Scorecard(scores, Places.of(scores, days), is_case, None)
        figures.append(card.ranking | card.catch(10).shares)
    for key in figures[0]:
        truth = np.mean([each[key].value for each in figures])
        low, high = np.array([each[key].interval for each in figures]).T
        assert 0.9 <= np.mean((low < truth) & (truth < high)) <= 0.99, key


def test_the_delays_allow_for_reports_that_have_not_come():
    rng = np.random.default_rng(0)
    delays, ages = rng.uniform(0, 60, 5000), rng.uniform(0, 80, 5000)
    seen = delays <= ages
    assert np.median(delays[seen]) < 24
    curve = DelayCurve.estimate(delays[seen], ages[seen])
    assert curve.quantile(0.5) == pytest.approx(30, abs=2)
