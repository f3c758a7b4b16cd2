import json
import pickle

import numpy as np
import pytest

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
