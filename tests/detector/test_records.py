"""One model, whatever form the records have and however they are cut up."""

import json
import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import koil
from koil import Detector
from koil._cli import main
from tests.detector.samples import assert_same_model, payments, probe, small, trained


def mixed(start, stop, seed=0):
    """Payments with gaps, flags and whole numbers too."""
    rng = np.random.default_rng(seed)
    records, y = payments(start, stop)
    for record in records:
        record |= {"member": bool(rng.integers(2)), "age": int(rng.integers(18, 80))}
        if rng.random() < 0.3:
            record[rng.choice(["amount", "age", "terminal", "note", "member"])] = None
    return records, y


@pytest.mark.parametrize(("seed", "learner"), [*enumerate(["bayesian", "koil", "mkl"])])
def test_every_form_of_the_same_records_scores_alike(seed, learner, tmp_path, capsys):
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    records, y = mixed(0, 2200, seed)
    detector = Detector(learner, random_state=0).fit(pd.DataFrame(records), y)
    records, _ = mixed(2200, 2300, seed)
    expected, frame = detector.decision_function(records), pd.DataFrame(records)
    rng = np.random.default_rng(seed)
    shuffled = [
        {key: r[key] for key in rng.permutation(list(r)).tolist() if r[key] is not None}
        for r in records
    ]
    typed = frame.convert_dtypes().astype({"terminal": "category"})
    for form in (shuffled, frame, typed, pl.DataFrame(records), pa.table(frame)):
        assert_allclose(detector.decision_function(form), expected, atol=1e-9)
    assert_allclose([detector.score_one(r) for r in shuffled], expected, atol=1e-9)
    assert detector.score_one(typed.iloc[7]) == pytest.approx(expected[7], abs=1e-9)

    detector.save(tmp_path / "model")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet")
    lines = [json.dumps(record, default=str) + "\n" for record in shuffled]
    (tmp_path / "rows.jsonl").write_text("".join(lines))
    for path in tmp_path.glob("rows.*"):
        assert_allclose(detector.score_file(path), expected, atol=1e-9)
        assert main(["score", str(tmp_path / "model"), str(path)]) == 0
        printed = capsys.readouterr().out.split()[1:]
        assert_allclose(np.array(printed, float), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_any_chunking_gives_the_same_model(seed, tmp_path):
    rng = np.random.default_rng(seed)
    records, y = mixed(0, 2300)
    weights = rng.uniform(1, 500, len(y)) if seed % 2 else None
    whole = small(alert_rate=0.05).fit(records, y, weights)
    parts, start = small(alert_rate=0.05), 0
    while start < len(y):
        part = slice(start, start := start + int(rng.choice([1, 1, 3, 40, 700])))
        w = None if weights is None else weights[part]
        if len(y[part]) == 1:
            parts.learn_one(records[part][0], y[part][0], w if w is None else w[0])
        elif rng.random() < 0.5:
            parts.test_then_train(records[part], y[part], sample_weight=w)
        else:
            parts.partial_fit(pd.DataFrame(records[part]), y[part], sample_weight=w)
        if rng.random() < 0.2:
            parts.save(tmp_path / "model")
            parts = Detector.load(tmp_path / "model")
    assert_same_model(whole, parts)
    assert whole.health() == parts.health()


@pytest.mark.parametrize("n_rows", [300, 2100])
@pytest.mark.parametrize("field", ["amount", "time"])
def test_a_bad_record_is_named_and_changes_nothing(n_rows, field):
    detector = trained(n_rows)
    before = pickle.dumps(detector)
    records, y = payments(3000, 3500)
    records[-1][field] = "a lot"
    for call in [
        lambda: detector.partial_fit(records, y),
        lambda: detector.test_then_train(records, y, delay=5),
        lambda: detector.observe(records, id=range(500)),
        lambda: detector.learn_one(records[-1], 0),
        lambda: detector.observe(records[-1], id="x"),
        lambda: detector.decision_function(records),
        lambda: detector.explain(records[-1]),
    ]:
        with pytest.raises(ValueError, match=field):
            call()
    with pytest.raises(ValueError, match="'2'"):
        detector.partial_fit(records[:3], [0, 1, 2])
    with pytest.raises(ValueError, match="missing"):
        detector.learn_one(records[0], None)
    assert pickle.dumps(detector) == before


def test_scoring_and_explaining_change_nothing():
    detector = trained(false_positive_rate=0.05)
    before = pickle.dumps(detector)
    records, _ = payments(3000, 3200)
    detector.predict(records), detector.score_one(records[0])
    detector.explain(records[0]), detector.health()
    assert pickle.dumps(detector) == before


@pytest.mark.filterwarnings("ignore::koil._records.InputWarning")
def test_ever_new_keys_soon_stop_growing_it():
    records, y = payments(0, 3000)
    keyed = [record | {f"key {i}": i} for i, record in enumerate(records)]
    with pytest.warns(UserWarning, match="'key 0'"):
        detector = small().fit(keyed[:2000], y[:2000])
    for record, label in zip(keyed[2000:], y[2000:], strict=True):
        detector.learn_one(record, label)
    assert len(detector.columns_) <= len(records[0]) + 64
    assert np.corrcoef(probe(detector), probe(trained(3000)))[0, 1] > 0.95


def test_a_young_model_changes_its_mind_about_a_column():
    detector = small()
    for i, code in enumerate([7, "A1", "B2", 7, "A1", "C3"] * 5):
        detector.learn_one({"code": code, "size": i / 3}, i % 3 == 0)
    assert detector.columns_["code"] == "category"


def test_hints_overrule_and_wrong_ones_are_named():
    records, y = mixed(0, 300)
    detector = small(categories="age", ignore=["note"], words="channel")
    kinds = detector.fit(records, y).columns_
    assert [kinds[n] for n in ("age", "note", "channel")] == [
        *("category", "ignored", "words")
    ]
    with pytest.raises(ValueError, match="nots"):
        small(ignore="nots").fit(records, y)


@pytest.mark.parametrize("unit", [1e-6, 1e8])
@pytest.mark.filterwarnings("error")
def test_weights_are_in_any_unit(unit):
    records, y = payments(0, 2100)
    weighed = small().fit(records, y, np.full(len(y), unit))
    assert_allclose(probe(weighed), probe(trained()), atol=1e-4)


@pytest.mark.parametrize("copy", [deepcopy, lambda d: pickle.loads(pickle.dumps(d))])
def test_a_copy_is_its_own_model(copy):
    detector = trained(500)
    twin, before = copy(detector), probe(detector)
    twin.partial_fit(*payments(500, 2100))
    assert_array_equal(probe(detector), before)
    assert_same_model(twin, trained())


def test_shards_merge_and_learn_on():
    records, y = payments(0, 9000)
    shards = [small().fit(records[i:7500:3], y[i:7500:3]) for i in range(3)]
    merged = koil.merge(shards)
    aucs = [
        roc_auc_score(y[7500:], model.decision_function(records[7500:]))
        for model in (merged, *shards)
    ]
    assert aucs[0] > np.mean(aucs[1:]) - 0.01
    assert merged.partial_fit(records[7500:], y[7500:]).n_samples_seen_ == 9000
    assert_same_model(koil.merge([shards[0], shards[0]]), shards[0])
    with pytest.raises(ValueError, match="positive label"):
        koil.merge([shards[0], small(positive=0).fit(records[:99], [0, 1, 1] * 33)])
