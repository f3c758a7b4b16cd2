"""Forgetting an entity, growing, resizing, and merging shards that differ."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from koil._model.remembering import RememberingRanker
from tests.memory.streams import draw, make_ranker, payments, reopened, table

NO_LESSONS = np.zeros(0, np.int64)


def taught(fields, X, y, **options):
    ranker = make_ranker(fields, X, **options)
    return ranker, ranker.test_then_train(X, y, None)[1]


def keys(ranker, name):
    return set(ranker.get_state()["memory"][name]["keys"].tolist())


def test_a_forgotten_entity_leaves_no_key_and_takes_no_other():
    fields, X, y = payments(4000)
    X[:, 7] = np.nan  # the device would follow the payer
    name, other = 123_456_789.0, 987_654_321.0
    rankers = []
    for alias in name, other:
        rows = X.copy()
        rows[2000:, 1:3] = np.where(X[2000:, 1:3] == 10, alias, X[2000:, 1:3])
        rankers.append(taught(fields, rows, y))
    (ranker, traces), (twin, _) = rankers
    x = np.full(X.shape[1], np.nan)
    x[1] = name
    expected = np.r_[np.zeros(2000, bool), (X[2000:, 1:3] == 10).any(axis=1)]
    np.testing.assert_array_equal(ranker.mentions(traces, x), expected)

    before = {table: keys(ranker, table) for table in ("beliefs", "histories")}
    ranker.forget(x, NO_LESSONS)
    # Under another name, it has other keys, and everyone else has the same.
    assert keys(ranker, "histories") == before["histories"] & keys(twin, "histories")
    erased = before["beliefs"] - keys(ranker, "beliefs")
    assert len(erased) > 10
    assert not erased & keys(twin, "beliefs")
    assert name not in ranker.get_state()["memory"]["typical"]
    for cell in 1, 2:
        rows = X[[-1, -1]]
        rows[:, cell] = name, other
        assert ranker.score(rows[:1]) == ranker.score(rows[1:])


@pytest.fixture
def late():
    """Only the fields after the first two tell anything."""
    rng, n = np.random.default_rng(0), 14_000
    who, size = rng.integers(400, size=n), rng.lognormal(size=n)
    words = rng.integers(40, size=(n, 2)) * 2 + np.arange(2)
    chances = 0.01 + 0.3 * (who % 20 == 0) + 0.3 * (size > 5) + 0.3 * (words[:, 0] == 4)
    fields, X = table(
        noise=("number", rng.normal(size=n)),
        more=("code", rng.integers(9, size=n)),
        who=("category", who),
        size=("number", size),
        text=("words", words),
    )
    y = draw(rng, chances)
    return fields, X, y, roc_auc_score(y[-4000:], chances[-4000:])


def test_later_fields_are_learned_and_older_traces_stay_learnable(late):
    fields, X, y, best = late
    ranker, old = taught(fields[:2], X[:2000, :2], y[:2000])
    ranker.grow(fields[:3], X[2000:2001, :3])
    _, newer = ranker.test_then_train(X[2000:2100, :3], y[2000:2100], None)
    ranker.grow(fields, X[2100:2101])
    ranker = reopened(ranker)
    padded = np.r_[old[0], np.full(newer.shape[1] - old.shape[1], np.nan)]
    np.testing.assert_array_equal(ranker.current(padded), ranker.current(old)[0])
    for trace in old[0], padded, newer[0]:
        ranker.learn_one(trace, 0, 1.0)
    scores, _ = ranker.test_then_train(X[2100:], y[2100:], None)
    assert roc_auc_score(y[-4000:], scores[-4000:]) > best - 0.03
    assert ranker.fullness["histories"] > 0
    with pytest.raises(ValueError, match="never made a trace"):
        ranker.current(old[:, :-1])


def test_shards_that_grew_differently_merge(late):
    fields, X, y, best = late
    first, _ = taught(fields[:2], X[:500, :2], y[:500])
    first.grow(fields[:3], X[500:501, :3])
    first.test_then_train(X[500:4000, :3], y[500:4000], None)
    order = [0, 1, 4, 5, 3, 2]
    moved = [replace(f, start=order.index(f.start)) for f in fields]
    moved.sort(key=lambda field: field.start)
    second, traces = taught(moved, X[4000:10_000, order], y[4000:10_000])
    merged = RememberingRanker.merge([first, second])
    rows = X[-4000:, [0, 1, 2, 4, 5, 3]]
    assert roc_auc_score(y[-4000:], merged.score(rows)) > best - 0.04
    x = np.r_[np.nan, np.nan, 20, np.nan, np.nan, np.nan]
    traces = merged.current(traces, second)
    np.testing.assert_array_equal(merged.mentions(traces, x), X[4000:10_000, 2] == 20)
    merged.learn_one(traces[0], 1, 1.0)


def test_a_larger_memory_keeps_all_and_a_smaller_one_the_worthiest():
    fields, X, y = payments(3000)
    ranker, _ = taught(fields, X[:2000], y[:2000], memory_size=50_000)
    before, evicted = ranker.score(X[2000:]), ranker.fullness["evicted_beliefs"]
    ranker.resize(10**7)
    np.testing.assert_array_equal(reopened(ranker).score(X[2000:]), before)
    ranker.test_then_train(X[2000:], y[2000:], None)
    assert ranker.fullness["evicted_beliefs"] == evicted > 0
    ranker.resize(50_000)
    assert ranker.fullness["beliefs"] == 1
    assert roc_auc_score(y, reopened(ranker).score(X)) > 0.7
