"""What the memory can learn that a few stored vectors cannot."""

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from koil._model.remembering import RememberingRanker
from tests.memory.streams import draw, make_ranker, payments, replay, table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shortfall(rng, chances, *, delay=50, **columns):
    """How far the last quarter's AUC is below that of the true chances."""
    y, last = draw(rng, chances), slice(-len(chances) // 4, None)
    fields, X = table(noise=("number", rng.normal(size=len(y))), **columns)
    scores, _ = replay(make_ranker(fields, X), X, y, delay)
    return roc_auc_score(y[last], chances[last]) - roc_auc_score(y[last], scores[last])


@pytest.mark.parametrize("role", ["category", "code"])
def test_bad_entities_among_many(rng, role):
    who = rng.integers(500, size=12_000)
    assert shortfall(rng, np.where(who % 17 == 3, 0.6, 0.01), who=(role, who)) < 0.035


@pytest.mark.parametrize("at_first", [0, np.nan])
def test_a_column_that_comes_alive_after_the_sample_gets_histories(rng, at_first):
    who = rng.integers(3000, size=12_000).astype(float)
    is_stranger = rng.random(len(who)) < 0.1
    who[is_stranger] = 10**6 + np.arange(is_stranger.sum())
    who[~is_stranger] %= 300
    who[:2500] = at_first
    chances = np.where(who >= 10**6, 0.5, 0.01)
    assert shortfall(rng, chances, who=("category", who)) < 0.03


def test_an_amount_against_the_entitys_usual_one(rng):
    who, is_odd = rng.integers(200, size=10_000), rng.random(10_000) < 0.04
    amount = rng.lognormal(0, 2, 200)[who] * rng.lognormal(1.6 * is_odd, 0.2)
    columns = {"who": ("category", who), "amount": ("number", amount)}
    assert shortfall(rng, np.where(is_odd, 0.9, 0.002), **columns) < 0.03


def test_one_pair_among_many_columns(rng):
    cells = rng.integers(8, size=(20, 8000))
    chances = np.where(cells[5] == cells[16], 0.4, 0.03)
    columns = {f"c{j}": ("category", column) for j, column in enumerate(cells)}
    assert shortfall(rng, chances, **columns) < 0.03


def test_an_answer_to_what_passed_the_other_way(rng):
    source, target = rng.integers(300, size=(2, 8000))
    replies = np.flatnonzero(rng.random(8000) < 0.1)
    source[replies], target[replies] = target[replies - 1], source[replies - 1]
    chances = np.where(np.isin(np.arange(8000), replies), 0.6, 0.02)
    columns = {"source": ("category", source), "target": ("category", target)}
    assert shortfall(rng, chances, **columns) < 0.08


def test_words(rng):
    words = rng.integers(100, size=(8000, 5)) * 5 + np.arange(5)
    chances = np.where((words % 97 == 0).any(axis=1), 0.6, 0.02)
    assert shortfall(rng, chances, text=("words", words)) < 0.03


def test_a_sentinel_is_not_taken_for_a_size(rng):
    x = rng.normal(size=8000)
    x[rng.random(len(x)) < 0.05] = -999
    chances = np.where(x == -999, 0.7, 0.3 * ndtr(2 * x - 2))
    assert shortfall(rng, chances, x=("number", x), c=("category", x * 0)) < 0.02


@pytest.mark.filterwarnings("ignore::koil.ColumnChangeWarning")
@pytest.mark.parametrize(("factor", "shift"), [(1000, 0), (0.001, 0), (1.8, 32)])
def test_new_units_are_relearned_within_5000_rows(rng, factor, shift):
    x = rng.lognormal(size=20_000)
    chances = np.where((x > 1.5) & (x < 2.5), 0.5, 0.02)
    x[10_000:] = x[10_000:] * factor + shift
    assert shortfall(rng, chances, x=("number", x), c=("category", x * 0)) < 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_far_values_get_the_score_of_their_own_edge(rng, sign):
    x = rng.gamma(2, 25, 20_000)
    fields, X = table(x=("number", sign * x), c=("category", x * 0))
    ranker = make_ranker(fields, X)
    ranker.test_then_train(X, draw(rng, np.where(x > 200, 0.9, 0.01)), None)
    # The first cell of a trace is the memory's own score.
    usual, edge, far, other_side = (
        ranker.trace_of(np.array([sign * value, 0]))[0]
        for value in (50, 230, 1e12, -1e12)
    )
    assert far > edge - 0.3 > usual + 1.5
    assert other_side < usual + 1


def test_a_flood_of_strangers_does_not_push_out_those_that_matter(rng):
    who = rng.integers(60, size=3000)
    fields, X = table(who=("category", who))
    ranker = make_ranker(fields, X, memory_size=100_000)
    ranker.test_then_train(X, draw(rng, np.where(who < 10, 0.7, 0.02)), None)
    before = ranker.get_state()["memory"]
    flood = 1000.0 + np.arange(40_000)[:, None]
    ranker.test_then_train(flood, draw(rng, np.full(len(flood), 0.02)), None)

    fullness, after = ranker.fullness, ranker.get_state()["memory"]
    assert fullness["beliefs"] == fullness["histories"] == 1
    assert min(fullness["evicted_beliefs"], fullness["evicted_histories"]) > 10_000
    for name in "beliefs", "histories":
        proven = before[name]["keys"][before[name]["worth"] > 100]
        assert len(proven) >= 10
        assert np.isin(proven, after[name]["keys"]).all()
    scores = ranker.score(np.arange(60.0)[:, None])
    assert scores[:10].min() > scores[10:].max()


def test_a_table_full_of_old_friends_makes_room_for_new_ones(rng):
    who = rng.integers(200, size=20_000) + 200 * (np.arange(20_000) // 2500)
    fields, X = table(who=("category", who))
    y = draw(rng, np.where(who % 10 == 0, 0.7, 0.02))
    ranker = make_ranker(fields, X, memory_size=100_000)
    crowded, roomy = (
        roc_auc_score(y[-1500:], one.test_then_train(X, y, None)[0][-1500:])
        for one in (ranker, make_ranker(fields, X))
    )
    assert ranker.fullness["evicted_histories"] > 500
    assert crowded > roomy - 0.02


def test_probabilities_hold_for_rows_that_are_only_scored():
    fields, X, y = payments(16_000)
    ranker = make_ranker(fields, X[8000:])
    ranker.test_then_train(X[8000:13_000], y[8000:13_000], None)
    scores, y = ranker.score(X[13_000:]), y[13_000:]
    assert roc_auc_score(y, scores) > 0.85
    assert ndtr(scores).mean() == pytest.approx(y.mean(), rel=0.2)


def test_shards_from_different_samples_merge(rng):
    who, x = rng.integers(1500, size=24_000), rng.normal(size=24_000)
    y = draw(rng, ndtr(0.5 * x - 1.5 + 2 * (who % 7 == 0)))
    fields, X = table(who=("category", who), x=("number", x))

    def fitted(rows):
        ranker = make_ranker(fields, X[rows])
        ranker.test_then_train(X[rows], y[rows], None)
        return ranker

    parts = [fitted(slice(shard, 16_000, 8)) for shard in range(8)]
    merged, whole = RememberingRanker.merge(parts), fitted(slice(16_000))
    one, both, best = (
        roc_auc_score(y[16_000:], ranker.score(X[16_000:]))
        for ranker in (parts[0], merged, whole)
    )
    assert both > max(one + 0.05, best - 0.015)
    counts = merged.get_state()["memory"]["histories"]["count"]
    assert len(counts) == len(np.unique(who[:16_000]))


def test_shards_that_read_a_column_differently_are_refused(rng):
    cells = rng.integers(5, size=10)
    code, number, category = (
        make_ranker(*table(size=(role, cells)))
        for role in ("code", "number", "category")
    )
    code.test_then_train(cells[:, None], (cells > 2).astype(np.uint8), None)
    assert RememberingRanker.merge([number, code]).n_columns == 1
    with pytest.raises(ValueError, match=r"'size' as a number .* 'size' as a category"):
        RememberingRanker.merge([code, category])
