"""Labels as they really come: only of frauds, late, early, wrong or never."""

import pickle
from datetime import timedelta
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import koil
from koil import Detector
from koil._detector.verdicts import Reports
from koil.datasets import payment_stream
from koil.evaluation import rank
from tests.detector.samples import assert_same_model, payments, small, steady, trained

pytestmark = pytest.mark.filterwarnings("ignore::koil.EventWarning")

A_DAY, N_FITTED, N_ROWS = 250, 2000, 60_000
JUDGED = slice(int(0.7 * N_ROWS), None)


@cache
def history():
    """240 days, with 30% of reports within hours and the rest after 5 to 90 days."""
    options = {"n_customers": 700, "n_terminals": 300, "payments_a_day": A_DAY}
    records, y = next(payment_stream(batch_size=N_ROWS, random_state=0, **options))
    rng = np.random.default_rng(0)
    days = np.where(rng.random(N_ROWS) < 0.3, 0.2, rng.uniform(5, 90, N_ROWS))
    return pd.DataFrame(records), y == 1, np.arange(N_ROWS) + (A_DAY * days).astype(int)


def replay(detector, start, stop, is_told):
    frame, y, due = history()
    ids = np.flatnonzero(is_told & (due > start) & (due <= stop))
    ids = ids[ids >= N_FITTED]
    ids = ids[np.argsort(due[ids], kind="stable")]
    with detector.pipeline() as pipeline:
        reports = Reports(ids, y[ids], due[ids] - start)
        return pipeline.observe(
            pipeline.table(frame[start:stop]), range(start, stop), reports
        )


def fitted(**options):
    frame, y, _ = history()
    return Detector(random_state=0, **options).fit(frame[:N_FITTED], y[:N_FITTED])


@cache
def run(all_labelled=False, **options):
    detector, y = fitted(**options), history()[1]
    verdicts = replay(detector, N_FITTED, N_ROWS, y | all_labelled)
    return detector, verdicts, np.append(np.zeros(N_FITTED), verdicts.scores)


def calibration(verdicts):
    y = history()[1][JUDGED]
    return verdicts.probabilities[-len(y) :].mean() / y.mean()


def test_frauds_alone_rank_nearly_as_well_as_every_label_on_a_long_stream():
    y, (_, verdicts, scores), (_, _, best) = history()[1][JUDGED], run(), run(True)
    assert rank(y, scores[JUDGED]).auc > rank(y, best[JUDGED]).auc - 0.01
    assert set(verdicts.outcomes) <= {"learned", "held"}
    assert 0.7 < calibration(verdicts) < 1.4


def test_a_feed_that_labels_everything_has_next_to_nothing_presumed_on_a_long_stream():
    detector, verdicts, _ = run(True)
    assert 0.7 < calibration(verdicts) < 1.4
    assert detector.health()["presumed"] < 0.01 * N_ROWS


@pytest.mark.parametrize("wait", ["7d", "30d", "90d"])
def test_under_a_fixed_wait_every_report_counts_on_a_long_stream(wait):
    _, verdicts, _ = run(negative_after=wait)
    assert set(verdicts.outcomes) == {"learned", "held"}
    assert 0.5 < calibration(verdicts) < 2


def test_health_judges_events_that_have_had_their_reports_on_a_long_stream():
    detector, _, scores = run()
    health, y = detector.health(), history()[1]
    judged = slice(health["judged_from_row"], health["judged_to_row"] + 1)
    assert health["auc"] == pytest.approx(rank(y[judged], scores[judged]).auc, abs=0.03)
    assert 70 < health["judged_age_seconds"] / 86_400 < 100
    assert health["judged"] == 10_000


def test_a_false_positive_rate_holds_when_only_frauds_are_reported_on_a_long_stream():
    _, verdicts, _ = run(false_positive_rate=0.01)
    assert 0.0075 < verdicts.alerts[~history()[1][N_FITTED:]].mean() < 0.015


@pytest.mark.parametrize("mend", ["correct", "withdraw"])
def test_a_faulty_feed_can_be_undone_on_a_long_stream(mend):
    frame, y, _ = history()
    precisions = []
    for is_faulty in (False, True):
        detector = fitted()
        replay(detector, N_FITTED, 30_000, y)
        if is_faulty:
            ids = 25_000 + np.flatnonzero(~y[25_000:30_000])[:3000]
            detector.label(ids, True)
        replay(detector, 30_000, 30_100, y & False)
        if is_faulty and mend == "correct":
            assert set(detector.label(ids, False)) == {"corrected"}
        elif is_faulty:
            assert 3000 <= detector.withdraw(frame["time"][29_999]) < 3005
        scores = replay(detector, 30_100, 45_000, y).scores
        precisions.append(rank(y[30_100:45_000], scores).average_precision)
    assert precisions[1] > precisions[0] - 0.03


def test_withdrawing_restores_each_label_as_it_was():
    detector = trained(negative_after=None)
    detector.observe(payments(2100, 2104)[0], id=list("abcd"))
    detector.label(["a", "b"], [0, 1])
    detector.observe(payments(2104, 2105)[0][0])
    detector.label(["a", "b", "c", "e"], [1, None, 1, 1])
    assert detector.withdraw(2105) == 4
    assert detector.withdraw(2105) == 0
    outcomes = detector.label(list("abcd"), [0, 1, 0, 0])
    assert outcomes == ["repeated", "repeated", "learned", "learned"]
    assert detector.health()["early"] == 0
    with pytest.raises(ValueError, match="`since=` must be a time"):
        detector.withdraw("yesterday")


@pytest.mark.parametrize("wait", ["auto", 40, "3h"])
@pytest.mark.parametrize("n_fitted", [0, 2100])
def test_a_batch_with_reports_is_observing_and_labelling_in_turn(
    wait, n_fitted, tmp_path
):
    records, y = payments(2100, 4600)
    y[::7], rng = 1, np.random.default_rng(0)
    ids = np.flatnonzero(y | (rng.random(2500) < 0.05))
    due = np.clip(ids + rng.integers(-5, 300, len(ids)), 1, 2500)
    ids, due = ids[np.argsort(due)], np.sort(due)
    labels = [None if id % 11 == 0 else y[id] for id in ids]
    options = {"negative_after": wait, "false_positive_rate": 0.05}
    one, other = (
        trained(**options) if n_fitted else small(**options) for _ in range(2)
    )
    with one.pipeline() as pipeline:
        batch = pipeline.observe(
            pipeline.table(records), range(2500), Reports(ids, labels, due)
        )
    verdicts, outcomes = [], []
    for row, record in enumerate(records):
        verdicts.append(other.observe(record, id=row))
        outcomes += [
            other.label(ids[i], labels[i]) for i in np.flatnonzero(due == row + 1)
        ]
        if row % 900 == 0:
            other.save(tmp_path / "model")
            other = Detector.load(tmp_path / "model")
    assert list(batch) == verdicts
    assert batch.outcomes == outcomes
    assert one.health() == other.health()
    assert one.health()["presumed"] > 1000
    assert_same_model(one, other)


def test_nothing_is_presumed_before_the_first_report():
    detector = trained()
    detector.observe(payments(2100, 5100)[0])
    assert (detector.n_samples_seen_, detector.health()["waiting"]) == (2100, 3000)


def test_the_recent_events_of_a_history_can_still_be_reported(tmp_path):
    records, y = payments(0, 30_000)  # 150 days
    small().fit(records, y, ids=range(30_000)).save(tmp_path / "model")
    detector = Detector.load(tmp_path / "model")
    assert detector.label(int(np.flatnonzero(y == 0)[-20_000]), 1) == "learned"
    assert detector.label(int(np.flatnonzero(y)[-1]), 1) == "repeated"
    assert detector.label(0, 1) == "unknown"
    assert detector.n_samples_seen_ == 30_000


def test_a_real_label_overtakes_that_of_a_replay():
    records, y = payments(2100, 2300)
    detector = trained()
    detector.test_then_train(records[:100], 0 * y[:100], delay=150, ids=range(100))
    assert detector.label(99, 1) == "learned"
    detector.partial_fit(*payments(2300, 2500))
    assert detector.label([98, 99], [0, 1]) == ["repeated"] * 2
    assert detector.n_samples_seen_ == 2400


def test_events_are_kept_for_as_long_as_reports_still_come():
    frame, _, _ = history()
    for age, outcome in [(10, "unknown"), (100, "learned")]:
        detector = fitted()
        detector.observe(frame[2000:30_000], id=range(2000, 30_000))
        detector.label(30_000 - age * A_DAY, True)
        detector.observe(frame[30_000:45_000], id=range(30_000, 45_000))
        assert detector.label(45_000 - 170 * A_DAY, True) == outcome


@pytest.mark.parametrize("ahead", [[6], [365, 365]])
def test_stray_times_lose_no_report(ahead):
    records, _ = payments(2100, 6100)
    for record, days in zip(records[1000:], ahead, strict=False):
        record["time"] += timedelta(days=days)
    detector = trained(negative_after="5d")
    detector.observe(records[:1100], id=range(1100))
    assert detector.health()["waiting"] > 900
    detector.observe(records[1100:], id=range(1100, 4000))
    assert 900 < detector.health()["waiting"] < 1100
    assert detector.label(3, 1) == "learned"


@pytest.mark.parametrize("n_rows", [100, 2100])
def test_a_label_may_come_before_its_event(n_rows, tmp_path):
    early, late, (record,) = trained(n_rows), trained(n_rows), payments(2100, 2101)[0]
    assert early.label("P1", 1) == "unknown"
    early.save(tmp_path / "model")
    early = Detector.load(tmp_path / "model")
    assert early.observe(record, id="P1") == late.observe(record, id="P1")
    late.label("P1", 1)
    assert_same_model(early, late)


@pytest.mark.parametrize("delay", [0, 30])
def test_a_label_may_come_before_the_history_that_has_its_event(delay):
    records, y = payments(0, 3000)
    ids, row = range(2500, 3000), 2600 + int(np.argmin(y[2600:]))
    early, late = (trained(2500) for _ in range(2))
    assert early.label(row, 1) == "unknown"
    early.test_then_train(records[2500:], y[2500:], ids=ids, delay=delay)
    for part in slice(2500, row + 1), slice(row + 1, 3000):
        names = range(part.start, part.stop)
        late.test_then_train(records[part], y[part], ids=names, delay=delay)
        late.label(row, 1)
    assert early.health()["early"] == 0
    assert early.label(row, 1) == "repeated"
    assert_same_model(early, late)


def test_a_label_may_come_before_the_very_first_event():
    records, _ = payments(0, 300)
    detector = small(positive="fraud")
    assert detector.label("P0", "fraud") == "unknown"
    assert detector.label(["P200"], None) == ["unknown"]
    detector = pickle.loads(pickle.dumps(detector))
    detector.observe(records, id=[f"P{i}" for i in range(300)])
    assert detector.label(["P0", "P200"], ["fraud", None]) == ["repeated"] * 2


def test_reports_that_all_precede_their_events_teach_both_classes():
    (records, y), detector = steady(0, 8000), small()
    detector.label(np.flatnonzero(y), 1)
    verdicts = detector.observe(records, id=range(8000))[4000:]
    scores, probabilities, _ = np.array(verdicts).T
    assert 0.7 < probabilities.mean() / y[4000:].mean() < 1.4
    assert rank(y[4000:], scores).auc > 0.85


def test_a_corrected_label_counts_once():
    records, _ = payments(2100, 2110)
    records = [record | {"terminal": "new"} for record in records]
    scores = []
    for labels in ([0], [1], [1, 0], [0, 1], [0, 1, 0, 1]):
        detector = trained()
        detector.observe(records[:9], id=range(9))
        for label in labels:
            detector.label(list(range(4)), label)
        scores.append(detector.score_one(records[9]))
        assert detector.n_samples_seen_ == 2104
    good, bad = scores[:2]
    assert scores[2:] == pytest.approx([good, bad, bad], abs=0.3 * (bad - good))


def test_a_blocked_event_is_never_learned():
    detector = trained(negative_after=5)
    records, _ = payments(2100, 2130)
    detector.observe(records[:3], id=range(3))
    assert detector.label([1, 2], None) == ["blocked"] * 2
    detector.observe(records[3:])
    assert detector.label(0, None) == "blocked"  # though it had been presumed
    health = detector.health()
    assert (health["blocked"], health["learned"] + health["waiting"]) == (3, 2127)


def test_a_model_that_blocks_stays_calibrated_by_letting_some_through():
    records, y = steady(3000, 23_000)
    detector = small(alert_rate=0.04, let_through=0.2)
    detector.fit(*steady(0, 3000))
    n_alerts = n_drawn = 0
    for record, label in zip(records, y, strict=True):
        verdict = detector.observe(record)
        if verdict.let_through or not verdict.alert:
            detector.label(verdict.id, label)
        n_alerts, n_drawn = n_alerts + verdict.alert, n_drawn + verdict.let_through
    assert n_drawn / n_alerts == pytest.approx(0.2, rel=0.25)
    assert detector.health()["blocked"] == n_alerts - n_drawn
    assert detector.predict_proba(records)[:, 1].mean() == pytest.approx(0.02, rel=0.25)


def test_an_old_score_keeps_its_reasons():
    detector, (records, _) = trained(), payments(2100, 2200)
    record = records[0] | {"amount": 9000.0}
    then, verdict = detector.explain(record), detector.observe(record)
    detector.partial_fit(
        [r | {"customer": record["customer"]} for r in records], [0] * 100
    )
    now = detector.explain(record, id=verdict.id)
    assert now.score == pytest.approx(verdict.score)
    assert now.reasons[0].column == then.reasons[0].column
    assert detector.explain(record).score != pytest.approx(verdict.score)


def test_a_merge_keeps_the_waiting_events_of_all():
    records, y = payments(0, 6000)
    shards = [small().fit(records[i:5000:2], y[i:5000:2]) for i in range(2)]
    for i, shard in enumerate(shards):
        shard.observe(records[5000 + i :: 2], id=range(5000 + i, 6000, 2))
    merged = koil.merge(shards)
    assert merged.health()["waiting"] == 1000
    assert set(merged.label(range(5000, 6000), y[5000:])) == {"learned"}
    assert merged.n_samples_seen_ == 6000


def test_an_interrupted_batch_can_be_sent_again():
    class Fragile(koil.policies.Policy):
        fails = False

        def evict(self, view):
            if Fragile.fails:
                raise KeyboardInterrupt
            return 0

    learner = koil.KOILClassifier(policy=Fragile(), budget=5)
    detector = Detector(learner, negative_after=3).fit(*payments(0, 2100))
    records, _ = payments(2100, 2200)
    Fragile.fails = True
    with pytest.raises(KeyboardInterrupt):
        detector.observe(records, id=range(100))
    Fragile.fails = False
    scores = [verdict.score for verdict in detector.observe(records, id=range(100))]
    assert len(set(scores)) > 90
    assert_array_equal(
        [v.score for v in detector.observe(records, id=range(100))], scores
    )


def test_a_first_file_of_reports_is_learned_at_once():
    (frame, y, _), detector = history(), fitted()
    detector.observe(frame[2000:12_000], id=range(2000, 12_000))
    outcomes = detector.label(2000 + np.flatnonzero(y[2000:12_000]), True)
    assert outcomes.count("learned") > 0.7 * len(outcomes)
    mean = detector.predict_proba(frame[12_000:13_500])[:, 1].mean()
    assert 0.5 < mean / y[12_000:13_500].mean() < 2


def test_a_warning_about_a_label_points_at_the_caller():
    detector = Detector(random_state=0)
    detector.observe({"amount": 1.5}, id="P1")
    with pytest.warns(koil.EventWarning) as caught:
        detector.label("P2", 1)
        detector.label(["P3"], [1])
    assert {warning.filename for warning in caught} == {__file__}
