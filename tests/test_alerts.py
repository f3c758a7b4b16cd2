import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logit, ndtr

from koil import BayesianKOILClassifier
from koil.alerts import AlertThreshold

N = 100_000
ROW = np.arange(N)
NOISE = np.random.default_rng(0).normal(size=N)
IS_POSITIVE = np.random.default_rng(1).random(N) < 0.05
STREAMS = {
    "steady": NOISE,
    "constant": np.zeros(N),
    "few values": NOISE.round(),
    "one value but for a few": np.where(NOISE > 3, NOISE, 0),
    "rising": NOISE + ROW / 10_000,
    "falling": NOISE - ROW / 10_000,
    "jump up": NOISE + 10 * (ROW > N // 2),
    "jump down": NOISE - 10 * (ROW > N // 2),
    "waves": NOISE + 2 * np.sin(ROW / 3000),
    "shrinking": NOISE * np.geomspace(1, 1e-4, N),
}


@pytest.mark.parametrize("rate", [0.01, 0.2])
@pytest.mark.parametrize("stream", STREAMS)
def test_alert_rate_is_held(stream, rate):
    alerts = AlertThreshold(alert_rate=rate).update(STREAMS[stream])
    assert alerts.mean() == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize("stream", STREAMS)
def test_false_positive_rate_is_held_and_positives_alert(stream):
    threshold = AlertThreshold(false_positive_rate=0.01)
    alerts = threshold.update(STREAMS[stream] + 20 * IS_POSITIVE, IS_POSITIVE)
    assert alerts[~IS_POSITIVE].mean() == pytest.approx(0.01, rel=0.2)
    assert alerts[IS_POSITIVE].mean() > 0.95
    assert threshold.n_alerts == alerts[~IS_POSITIVE].sum()
    assert threshold.n_counted == (~IS_POSITIVE).sum()


@pytest.mark.parametrize("period", [6000, 19_000, 60_000])
@pytest.mark.parametrize("height", [1, 2, 4])
def test_scores_that_cycle_leave_no_long_silence(period, height):
    scores = NOISE + height * np.sin(2 * np.pi * ROW / period)
    alerts = AlertThreshold(alert_rate=0.01).update(scores)
    assert alerts.mean() == pytest.approx(0.01, rel=0.2)
    assert np.diff(np.flatnonzero(alerts), append=N).max() < 4000


def late_labels(delay, n=N):
    """Each row's label, `delay` rows after it or at the end; some never come."""
    rows = np.flatnonzero(ROW[:n] % 50)
    due = np.minimum(rows + 1 + np.broadcast_to(delay, n)[rows], n)
    order = np.argsort(due, kind="stable")
    return SimpleNamespace(
        rows=rows[order], n_scored=due[order], y=IS_POSITIVE[rows[order]]
    )


@pytest.mark.parametrize("delay", [300, 5000, 20_000])
def test_late_labels_hold_the_rate_without_swinging(delay):
    threshold = AlertThreshold(false_positive_rate=0.01)
    alerts = threshold.run(NOISE, late_labels(delay))
    by_period = alerts[30_000:].reshape(-1, 10_000).mean(axis=1)
    assert by_period == pytest.approx(0.01, rel=0.35)
    assert alerts[30_000:].mean() == pytest.approx(0.01, rel=0.2)
    assert threshold.n_alerts == alerts[~IS_POSITIVE & (ROW % 50 > 0)].sum()


def test_scores_that_are_no_probits_wait_for_their_labels():
    for scores in (NOISE + 20 * IS_POSITIVE, NOISE + 20 * IS_POSITIVE - 30):
        threshold = AlertThreshold(false_positive_rate=0.01)
        alerts, y = (
            threshold.run(scores, late_labels(5000))[30_000:],
            IS_POSITIVE[30_000:],
        )
        assert alerts[~y].mean() == pytest.approx(0.01, rel=0.2)
        assert alerts[y].all()


def test_a_flood_ends_before_its_labels_come_and_is_not_followed_by_silence():
    scores = NOISE + 10 * (ROW > 20_000)
    alerts = AlertThreshold(false_positive_rate=0.01).run(scores, late_labels(5000))
    assert alerts[20_001:21_000].all()  # it may be an attack
    assert alerts[21_000:25_000].sum() < 200
    assert alerts[30_000:40_000].mean() > 0.001
    assert alerts[50_000:].mean() == pytest.approx(0.01, rel=0.3)


def calibrated_stream():
    """Probits that drift and leap, with an attack, and labels drawn from them."""
    scores = 0.6 * NOISE - 2.5 + 0.4 * np.sin(ROW / 5000) + 0.8 * (ROW > 70_000)
    scores[40_000:41_000] = 3
    return scores, np.random.default_rng(3).normal(size=N) < scores


def reports_alone(y, n=N):
    """Each row is presumed negative after a wait, and a later report takes it back."""
    wait, delay = 1 + np.random.default_rng(4).lognormal(7, 1, (2, n)).astype(int)
    y, rows = y[:n], ROW[:n]
    presumed = rows[~y | (wait < delay)]
    wrong, reported = presumed[y[presumed]], rows[y]
    sizes = len(presumed), len(wrong), len(reported)
    rows = np.concatenate([presumed, wrong, reported])
    due = rows + np.concatenate([wait[presumed], delay[wrong], delay[reported]])
    order = np.argsort(due, kind="stable")[: np.count_nonzero(due <= n)]
    return SimpleNamespace(
        rows=rows[order],
        n_scored=due[order],
        y=np.repeat([0, 0, 1], sizes)[order],
        weights=np.repeat([1, -1, 1], sizes)[order],
    )


@pytest.mark.parametrize(
    ("feed", "probit"),
    [("late", True), ("late", False), ("reports", True), ("alerts", True)],
)
def test_any_feed_of_labels_holds_the_rate_and_an_attack_alerts(feed, probit):
    scores, y = calibrated_stream()
    threshold = AlertThreshold(false_positive_rate=0.01, probit=probit)
    if feed == "reports":
        alerts = threshold.run(scores, reports_alone(y), earlier_ages=())
    else:
        alerts = np.zeros(N, dtype=bool)
        for row in range(N):
            alerts[row], old = threshold.decide(scores[row]), row - 5000
            if old >= 0 and (feed == "late" or alerts[old]):
                threshold.count(scores[old], alerts[old], y[old], age=5000)
    assert alerts[~y].mean() == pytest.approx(0.01, rel=0.2)
    assert alerts[70_000:80_000][~y[70_000:80_000]].mean() < 0.02
    assert alerts[40_000:41_000].mean() > 0.99


@pytest.mark.parametrize("form", [ndtr, lambda scores: logit(ndtr(scores))])
def test_probabilities_and_log_odds_count_before_their_labels_come(form):
    scores, y = calibrated_stream()
    labels = SimpleNamespace(rows=ROW[:-5000], n_scored=ROW[5000:] + 1, y=y[:-5000])
    threshold = AlertThreshold(false_positive_rate=0.01)
    alerts = threshold.run(form(scores), labels, earlier_ages=())
    assert alerts[70_000:75_000][~y[70_000:75_000]].mean() < 0.025  # as they leap
    assert alerts[40_000:41_000].mean() > 0.99
    saved = AlertThreshold.from_dict(json.loads(json.dumps(threshold.to_dict())))
    later = form(scores[:5000])
    assert [*map(saved.decide, later)] == [*map(threshold.decide, later)]


def test_probabilities_hold_the_rate_with_no_label_at_all():
    scores, y = calibrated_stream()
    threshold = AlertThreshold(false_positive_rate=0.01, probit=True)
    alerts = np.array([threshold.decide(score) for score in scores])
    assert alerts[~y].mean() == pytest.approx(0.01, rel=0.15)


def test_labels_put_false_probabilities_right():
    scores, y = calibrated_stream()
    threshold = AlertThreshold(false_positive_rate=0.01, probit=True)
    labels = SimpleNamespace(rows=ROW[:-500], n_scored=ROW[500:] + 1, y=y[:-500])
    alerts = threshold.run(scores + 1, labels, earlier_ages=())
    assert alerts[~y].mean() == pytest.approx(0.01, rel=0.3)


def test_a_label_taken_back_leaves_no_trace():
    scores, _ = calibrated_stream()
    threshold = AlertThreshold(false_positive_rate=0.01, probit=True)
    alerts = [threshold.decide(score) for score in scores[:30_000]]
    untouched = pickle.loads(pickle.dumps(threshold))
    for weight in (1, -1):
        for row in np.flatnonzero(alerts[:-1]):
            threshold.count(scores[row], True, row % 2, 29_999 - row, weight)
    assert threshold.n_counted == threshold.n_alerts == 0
    later = scores[30_000:60_000]
    assert [*map(threshold.decide, later)] == [*map(untouched.decide, later)]


@pytest.mark.parametrize("probit", [True, False])
def test_ages_and_corrections_in_batches_are_those_of_single_calls(probit):
    n, chunk = 12_000, 700
    scores, y = calibrated_stream()
    scores, labels = scores[:n].round(1), reports_alone(y, n)
    single, batch = (
        AlertThreshold(false_positive_rate=0.02, probit=probit) for _ in range(2)
    )
    expected, alerts = [], []
    for row, n_scored, y, weight in zip(*vars(labels).values(), strict=True):
        expected.extend(map(single.decide, scores[len(expected) : n_scored]))
        single.count(scores[row], expected[row], y, n_scored - 1 - row, weight)
    expected.extend(map(single.decide, scores[len(expected) :]))
    for start in range(0, n, chunk):
        due = (labels.n_scored > start) & (labels.n_scored <= start + chunk)
        part = SimpleNamespace(**{key: v[due] for key, v in vars(labels).items()})
        part.n_scored -= start
        earlier = scores[:start], alerts, ROW[:start][::-1]
        alerts.extend(batch.run(scores[start:][:chunk], part, *earlier))
        batch = AlertThreshold.from_dict(json.loads(json.dumps(batch.to_dict())))
    assert alerts == expected
    assert batch.to_dict() == single.to_dict()


def test_labels_of_rows_from_before_the_threshold_are_passed_over():
    threshold = AlertThreshold(false_positive_rate=0.01)
    threshold.decide(0.0)
    before = threshold.to_dict()
    threshold.count(5.0, True, 0, age=1)
    assert threshold.to_dict() == before


def test_rows_that_were_decided_elsewhere_can_be_counted():
    threshold = AlertThreshold(false_positive_rate=0.01)
    for score in NOISE[:20_000]:
        threshold.count(score, threshold.exceeds(score), 0)
    assert threshold.threshold == pytest.approx(2.326, abs=0.1)


def test_late_labels_hold_the_rate_on_scores_that_cycle():
    scores = NOISE + np.sin(ROW / 3000)
    alerts = AlertThreshold(false_positive_rate=0.01).run(scores, late_labels(5000))
    assert alerts.mean() == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("kind", ["alert_rate", "false_positive_rate"])
def test_single_rows_get_the_decisions_of_a_batch(kind):
    n = 8000
    scores = (NOISE[:n] + 4 * np.sin(ROW[:n] / 500)).round()
    single, batch = (AlertThreshold(**{kind: 0.02}) for _ in range(2))
    alerts = []
    for score, y in zip(scores, IS_POSITIVE, strict=False):
        alerts.append(single.decide(score))
        single.count(score, alerts[-1], y)
    np.testing.assert_array_equal(alerts, batch.update(scores, IS_POSITIVE[:n]))
    assert single.to_dict() == batch.to_dict()


@pytest.mark.parametrize("chunk", [13, 8000])
def test_a_run_is_its_decisions_and_counts_in_order(chunk):
    n = 8000
    scores = (NOISE[:n] + 4 * np.sin(ROW[:n] / 500)).round()
    labels = late_labels(np.random.default_rng(2).integers(900, size=n), n)
    single, batch = (AlertThreshold(false_positive_rate=0.02) for _ in range(2))
    expected, alerts = [], []
    for row, n_scored, y in zip(labels.rows, labels.n_scored, labels.y, strict=True):
        expected.extend(map(single.decide, scores[len(expected) : n_scored]))
        single.count(scores[row], expected[row], y)
    for start in range(0, n, chunk):
        due = (labels.n_scored > start) & (labels.n_scored <= start + chunk)
        part = SimpleNamespace(
            rows=labels.rows[due],
            n_scored=labels.n_scored[due] - start,
            y=labels.y[due],
        )
        alerts.extend(batch.run(scores[start:][:chunk], part, scores[:start], alerts))
        batch = AlertThreshold.from_dict(batch.to_dict())
    assert alerts == expected
    assert batch.to_dict() == single.to_dict()


def test_comparing_and_refusing_change_nothing():
    threshold = AlertThreshold(false_positive_rate=0.01)
    threshold.update(NOISE, IS_POSITIVE)
    before, level = threshold.to_dict(), threshold.threshold
    np.testing.assert_array_equal(threshold.exceeds(NOISE), level < NOISE)
    assert (threshold.exceeds(level), threshold.exceeds(9)) == (False, True)
    too_soon = SimpleNamespace(rows=[1], n_scored=[1], y=[0])
    for refused, reason in [
        (lambda: threshold.decide(np.nan), "not finite"),
        (lambda: threshold.count(0.0, False, None), "missing"),
        (lambda: threshold.count(0.0, False, 2), "positive="),
        (lambda: threshold.run([0.0, 1.0], too_soon), "after the score"),
    ]:
        with pytest.raises(ValueError, match=reason):
            refused()
    assert threshold.to_dict() == before


def test_scores_that_only_rise_cannot_flood():
    alerts = AlertThreshold(alert_rate=0.01).update(ROW)
    assert alerts.sum() <= 0.01 * N + 230


def test_only_the_order_of_scores_matters():
    plain, stretched = (
        AlertThreshold(alert_rate=0.01).update(scores)
        for scores in (NOISE, 1e-200 * np.exp(50 * NOISE))
    )
    np.testing.assert_array_equal(plain, stretched)


@pytest.mark.parametrize("chunk", [1, 7, 1500])
@pytest.mark.parametrize("kind", ["alert_rate", "false_positive_rate"])
def test_neither_chunking_nor_saving_changes_a_decision(kind, chunk):
    n = 5000
    scores = (NOISE[:n] + 4 * np.sin(ROW[:n] / 500)).round(1)
    whole, parts = (AlertThreshold(**{kind: 0.02}) for _ in range(2))
    alerts = []
    for start in range(0, n, chunk):
        rows = slice(start, min(start + chunk, n))
        alerts.extend(parts.update(scores[rows], IS_POSITIVE[rows]))
        if start % 300 == 0:
            parts = AlertThreshold.from_dict(json.loads(json.dumps(parts.to_dict())))
    np.testing.assert_array_equal(alerts, whole.update(scores, IS_POSITIVE[:n]))
    assert parts.to_dict() == whole.to_dict()


def test_without_labels_the_threshold_stands_still():
    threshold = AlertThreshold(false_positive_rate=0.01, positive="fraud")
    assert threshold.update(1e9) is False
    threshold.update(NOISE, np.where(IS_POSITIVE, "fraud", "ok"))
    level = threshold.threshold
    assert level == pytest.approx(2.326, abs=0.1)
    np.testing.assert_array_equal(threshold.update(NOISE + 1), level < NOISE + 1)
    assert threshold.threshold == level


@pytest.mark.parametrize("rate", [0.01, 1e-4])
def test_memory_is_fixed(rate):
    threshold = AlertThreshold(alert_rate=rate)
    for _ in range(25):
        threshold.update(NOISE)
    assert len(pickle.dumps(threshold)) < 40_000


def test_a_refused_batch_changes_nothing():
    threshold = AlertThreshold(false_positive_rate=0.1)
    threshold.update(NOISE[:100], IS_POSITIVE[:100])
    before = threshold.to_dict()
    for scores, y in [([0, np.nan], [0, 0]), ([0, 1], ["a", "b"])]:
        with pytest.raises(ValueError, match=r"row 1|positive="):
            threshold.update(scores, y)
    assert threshold.to_dict() == before


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alert_rate": 0.1, "false_positive_rate": 0.1},
        {"alert_rate": 0},
        {"alert_rate": np.nan},
        {"false_positive_rate": 1},
        {"false_positive_rate": "1%"},
    ],
)
def test_bad_rates_are_refused(options):
    with pytest.raises(ValueError, match="_rate"):
        AlertThreshold(**options)


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 2},
        {"blocks": []},
        {"blocks": [{}]},
        {"excess": None},
        {"excess": -1e9},
        {"n_rows": -1},
        {"n_waiting": 1},
        {"late_excess": float("nan")},
        {"hurried_blocks": -1},
        {"link": 4},
        {
            "blocks": [
                {"n_rows": 10**6, "n_alerts": 0, "scores": [], "tie_breakers": []}
            ]
        },
    ],
)
def test_damaged_state_is_refused(damage):
    state = AlertThreshold(alert_rate=0.1).to_dict()
    with pytest.raises(ValueError, match="Cannot read this alert state"):
        AlertThreshold.from_dict(state | damage)


@pytest.mark.parametrize("stream", ["bank_marketing", "kdd99_http"])
def test_a_real_learner_on_a_real_stream(data_folder, stream):
    with np.load(data_folder / "streams" / f"{stream}.npz") as arrays:
        rows = np.random.default_rng(0).permutation(len(arrays["y"]))[:60_000]
        X, y = arrays["X"][rows], arrays["y"][rows]
    scores = BayesianKOILClassifier(random_state=0).test_then_train(X, y)
    alerts = AlertThreshold(false_positive_rate=0.01).update(scores, y)
    assert 0.007 < alerts[y == -1].mean() < 0.013


@pytest.mark.parametrize("stream", ["bank_marketing", "kdd99_r2l_u2r"])
def test_a_real_stream_in_order_with_late_labels(data_folder, stream):
    with np.load(data_folder / "streams" / f"{stream}.npz") as arrays:
        X, y = arrays["X"], arrays["y"]
    scores = BayesianKOILClassifier(random_state=0).test_then_train(X, y)
    rows = np.arange(len(y) - 5000)
    labels = SimpleNamespace(rows=rows, n_scored=rows + 5001, y=y[rows])
    for given in (scores, ndtr(scores)):
        alerts = AlertThreshold(false_positive_rate=0.01).run(given, labels)
        assert 0.007 < alerts[y == -1].mean() < 0.015


def test_a_state_of_the_last_release_goes_on_as_it_did():
    stored = json.loads(Path(__file__).with_name("alerts-0.2.0.json").read_text())
    threshold = AlertThreshold.from_dict(stored["state"])
    assert threshold.threshold == stored["threshold"]
    alerts = threshold.update(STREAMS["waves"][1500:9000], IS_POSITIVE[1500:9000])
    assert np.flatnonzero(alerts).tolist() == stored["next alerts"]
