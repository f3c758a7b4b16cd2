"""Events now, labels later."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from koil import Detector, EventWarning
from tests.detector.samples import (
    assert_same_model,
    payments,
    probe,
    small,
    steady,
    trained,
)

pytestmark = pytest.mark.filterwarnings("error::koil.EventWarning")


def live(detector, records, y, delay):
    verdicts = []
    for i, record in enumerate(records):
        verdicts.append(detector.observe(record, id=i))
        if i >= delay:
            assert detector.label(i - delay, y[i - delay]) == "learned"
    return verdicts


@pytest.mark.parametrize(
    ("learner", "delay"), [("bayesian", 0), ("bayesian", 150), ("koil", 7), ("mkl", 7)]
)
def test_observing_and_labelling_is_test_then_train(learner, delay):
    records, y = payments(0, 2400)
    one, other = (small(false_positive_rate=0.05) for _ in range(2))
    if learner != "bayesian":
        one.learner = other.learner = learner
    verdicts = live(one, records, y, delay)
    scores = [
        other.test_then_train(records[a:b], y[a:b], delay=delay)
        for a, b in [(0, 90), (90, 2100), (2100, 2101), (2101, 2400)]
    ]
    assert_array_equal([v.score for v in verdicts], np.concatenate(scores))
    assert_same_model(one, other)
    assert one.health() == other.health()


def test_a_duration_is_counted_on_the_records_clock():
    records, y = payments(0, 2600)
    detector, scores, n_known = small(), [], 0
    for i, record in enumerate(records):
        while records[n_known]["time"] + timedelta(days=2) <= record["time"]:
            detector.label(n_known, y[n_known])
            n_known += 1
        scores.append(detector.observe(record, id=i).score)
    assert_array_equal(small().test_then_train(records, y, delay="2d"), scores)
    with pytest.raises(ValueError, match="`time=`"):
        small(ignore="time").test_then_train(records, y, delay="2d")


@pytest.mark.parametrize("delay", [300, "36h"])
def test_labels_that_have_not_come_change_no_score(delay):
    records, y = payments(0, 2600)
    changed = np.append(y[:-180], 1 - y[-180:])
    scores = [small().test_then_train(records, v, delay=delay) for v in (y, changed)]
    assert_array_equal(*scores)


def test_a_replays_last_labels_are_learned_when_due_whatever_comes_next():
    one, other = trained(), trained()
    for detector in (one, other):
        detector.test_then_train(*payments(2100, 2300), delay=250)
        detector.test_then_train(*payments(2300, 2400), delay="1d")
    records, y = payments(2400, 2800)
    one.partial_fit(records, y)
    for record, label in zip(records, y, strict=True):
        other.learn_one(record, label)
    assert one.n_samples_seen_ == 2800
    assert_same_model(one, other)


@pytest.mark.parametrize("wait", [300, "36h"])
def test_an_event_that_nobody_reports_is_learned_as_negative(wait):
    records, y = payments(2100, 3600)
    detector = trained(negative_after=wait)
    for i, record in enumerate(records):
        detector.observe(record, id=i)
        if i >= 20 and y[i - 20]:
            detector.label(i - 20, 1)
    health = detector.health()
    assert 250 < health["waiting"] < 370
    assert health["learned"] + health["waiting"] == 3600
    judged = slice(health["judged_from_row"], health["judged_to_row"] + 1)
    assert health["positive_rate"] == pytest.approx(payments(0, 3600)[1][judged].mean())
    assert detector.label(int(y.argmin()), 1) == "learned"
    assert detector.n_samples_seen_ == health["learned"]


@pytest.mark.parametrize("half_life", [None, 20_000])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(("n_before", "share"), [(0, 1.0), (5000, 1.0), (5000, 0.8)])
def test_labels_grouped_by_class_keep_the_probabilities(
    half_life, first, n_before, share
):
    detector, rng = small(half_life=half_life), np.random.default_rng(0)
    if n_before:
        detector.fit(*steady(0, n_before))
    for start in (5000, 9000):
        records, y = steady(start, start + 4000)
        detector.observe(records, id=range(start, start + 4000))
        is_told = rng.random(4000) < share
        for label in (first, 1 - first):
            for row in rng.permutation(np.flatnonzero(is_told & (y == label))):
                detector.label(start + row, label)
        mean = detector.predict_proba(steady(1, 2000)[0])[:, 1].mean()
        assert y.mean() / 1.5 < mean < y.mean() * 1.5
    detector.observe(records[0])
    assert detector.n_samples_seen_ > n_before + 0.95 * share * 8000


def test_a_batch_of_labels_is_taken_in_the_order_of_its_events():
    records, y = payments(2100, 2600)
    one, other = trained(), trained()
    batch = one.observe(records, id=range(500))
    assert batch == [other.observe(r, id=i) for i, r in enumerate(records)]
    order = np.argsort(y, kind="stable")
    assert set(one.label(order, y[order])) == {"learned"}
    other.label(list(range(500)), y.tolist())
    assert_same_model(one, other)


def test_labels_in_any_order_are_learned():
    records, y = payments(0, 6000)
    detector = small()
    detector.observe(records, id=range(6000))
    for id in np.random.default_rng(0).permutation(6000)[:4000]:
        detector.label(id, y[id])
    assert detector.n_samples_seen_ > 3400
    records, y = payments(6000, 8000)
    assert roc_auc_score(y, detector.decision_function(records)) > 0.7


@pytest.mark.parametrize("n_rows", [250, 2100])
def test_repeats_and_strays_are_said_and_harm_nothing(n_rows):
    records, _ = payments(3000, 3020)
    detector, clean = trained(n_rows), trained(n_rows)
    verdicts = detector.observe(records, id=[f"tx-{i}" for i in range(20)])
    clean.observe(records, id=range(20))
    clean.label(0, 1), detector.label("tx-0", 1)
    for i in (0, 3):
        with pytest.warns(EventWarning, match=f"'tx-{i}' was observed before"):
            assert detector.observe(records[i], id=f"tx-{i}") == verdicts[i]
    for batch, ids in [(records[:2], ["new", "tx-3"]), (records[:2], ["new", "new"])]:
        with pytest.raises(ValueError, match=f"ID '{ids[1]}' is waiting"):
            detector.observe(batch, id=ids)
    for id, label, outcome in [
        ("tx-0", 1, "repeated"),
        ("new", 1, "unknown"),
    ]:
        with pytest.warns(EventWarning, match=id):
            assert detector.label(id, label) == outcome
        assert detector.health()[outcome.replace(" ", "_")] == 1
    assert_same_model(detector, clean)
    with pytest.warns(EventWarning, match="replaces"):
        assert detector.label("tx-0", 0) == "corrected"


def test_an_event_without_an_id_is_given_one():
    detector, (records, _) = trained(), payments(2100, 2103)
    verdicts = [
        detector.observe(records[0]),
        *detector.observe(records[1:], id=[None, 7]),
    ]
    assert len({verdict.id for verdict in verdicts}) == 3
    assert pickle.loads(pickle.dumps(verdicts[2])).id == 7
    assert not any(verdict.let_through for verdict in verdicts)
    assert detector.label([verdict.id for verdict in verdicts], 0) == ["learned"] * 3


@pytest.mark.parametrize("id", [17, "17", 17.0, Decimal(17), b"17", np.int32(17)])
def test_an_id_matches_whatever_its_type(id):
    detector = trained(300)
    detector.observe(payments(300, 301)[0][0], id=17)
    assert detector.label(id, 0, at="2024-03-01") == "learned"


def test_a_held_label_can_be_corrected():
    detector = trained()
    detector.observe(payments(2100, 2130)[0], id=range(30))
    assert detector.label(list(range(10, 30)), 1)[-1] == "held"
    with pytest.warns(EventWarning, match="replaces"):
        assert detector.label(29, 0) == "corrected"
    detector.label(list(range(10)), 0)
    detector.partial_fit(*payments(2130, 2630))
    assert (detector.n_samples_seen_, detector.health()["held"]) == (2630, 0)


@pytest.mark.parametrize(("wait", "n_learned"), [(None, 0), (1000, 50)])
def test_a_full_store_lets_the_oldest_go_and_says_so(wait, n_learned):
    detector = trained(max_waiting=100, negative_after=wait)
    with pytest.warns(EventWarning, match="max_waiting"):
        detector.observe(payments(2100, 2250)[0], id=range(150))
    health = detector.health()
    assert (health["waiting"], health["expired"]) == (100, 50)
    assert health["learned"] == 2100 + n_learned


def test_one_time_far_ahead_expires_nothing():
    records, _ = payments(2100, 2200)
    records[30]["time"], records[31]["time"] = records[31]["time"], records[30]["time"]
    records[50]["time"] += timedelta(days=3650)
    detector = trained(negative_after="3d")
    detector.observe(records, id=range(100))
    health = detector.health()
    assert (health["waiting"], health["out_of_order"]) == (100, 2)


@pytest.mark.parametrize("n_rows", [40, 2100])
def test_waiting_events_are_saved_with_the_model(n_rows, tmp_path):
    records, _ = payments(2100, 2700)
    detector = small(negative_after="1d", alert_rate=0.1)
    detector.test_then_train(*payments(2100 - n_rows, 2100), delay=400)
    detector.observe(records[:100], id=[("tx", i) for i in range(100)])
    detector.label([("tx", i) for i in range(70, 90)], 1)
    detector.save(tmp_path / "model")
    twin = Detector.load(tmp_path / "model")
    assert twin.health() == detector.health()
    assert twin.label(("tx", 95), 1) == detector.label(("tx", 95), 1)
    assert twin.observe(records, id=range(600)) == detector.observe(
        records, id=range(600)
    )
    assert_same_model(twin, detector)


def test_similar_cases_are_named_by_id():
    records, y = payments(0, 2600)
    detector = small().fit(records[:2000], y[:2000], ids=[f"{i}" for i in range(2000)])
    detector.observe(records[2000:], id=[f"{i}" for i in range(2000, 2600)])
    detector.label([f"{i}" for i in range(2000, 2600)], y[2000:])
    similar = detector.explain(records[-1], n_similar=100).similar
    assert len(similar) == 30
    assert [case.label for case in similar] == [y[int(case.id)] for case in similar]
    assert (
        pickle.loads(pickle.dumps(detector)).explain(records[-1]).similar == similar[:5]
    )


def test_health_measures_recent_events_and_names_what_moved():
    detector = trained(6000, alert_rate=0.05)
    health = detector.health()
    assert health["auc"] > 0.7
    assert health["moved"] == {}
    assert health["alert_rate"] == pytest.approx(0.05, rel=0.3)
    assert health["mean_probability"] == pytest.approx(health["positive_rate"], rel=0.5)
    records, _ = payments(6000, 9000)
    detector.observe([r | {"amount": 100 * r["amount"], "note": None} for r in records])
    assert detector.health()["moved"].keys() == {"amount", "note"}


def test_threads_share_one_detector(tmp_path):
    records, y = payments(1800, 2600)
    detector = trained(1800)

    def work(i):
        detector.observe(records[i], id=i)
        detector.decision_function(records[:3])
        detector.label(i, y[i])
        if i % 100 == 0:
            detector.explain(records[i]), deepcopy(detector)
            detector.save(tmp_path / "model")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(800)))
    assert detector.n_samples_seen_ == 2600


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_while_a_thread_scores_can_learn():
    detector, (records, y) = trained(), payments(2100, 9000)
    with ThreadPoolExecutor(1) as pool:
        scoring = pool.map(detector.decision_function, [records] * 3)
        if not (child := os.fork()):
            detector.learn_one(records[0], y[0])
            os._exit(int(not np.isfinite(probe(detector)).all()))
        list(scoring)
    assert os.waitpid(child, 0)[1] == 0
