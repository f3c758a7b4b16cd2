"""Far values, sentinels, and columns that change in mid-stream."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from koil._core.bayesian.model import Rebase
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

import koil
from koil import BayesianKOILClassifier, ColumnChangeWarning
from koil._model.scaled import ScaledRanker

pytestmark = pytest.mark.filterwarnings("error")


def stream(n_rows, rate=0.05, seed=0):
    """Positives are 1.5 higher in the first two of six standard normal columns."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < rate).astype(int)
    return rng.standard_normal((n_rows, 6)) + np.outer(y, [1.5, 1.5, 0, 0, 0, 0]), y


def learner(**params):
    return BayesianKOILClassifier(**{"budget": 30, "random_state": 0} | params)


def as_sparse(X):
    """Wide enough to stay sparse."""
    return csr_array(np.c_[X, np.zeros((len(X), 64))])


def auc(X, y, convert=np.asarray):
    half = len(y) // 2
    model = learner().fit(convert(X[:half]), y[:half])
    return roc_auc_score(y[half:], model.decision_function(convert(X[half:])))


X, y = stream(12_000)
chances = np.random.default_rng(1).random(X.shape)
chances[:, 2:] = 1  # only the useful columns are spoilt
FORMS = pytest.mark.parametrize("convert", [np.asarray, as_sparse])


@FORMS
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("draw", ["gamma", "uniform", "lognormal", "poisson"])
def test_a_cell_pushed_further_out_never_returns_to_the_mean(draw, sign, convert):
    rng = np.random.default_rng(len(draw))
    shapes = {"gamma": (2, 25), "uniform": (0, 9), "lognormal": (0, 1), "poisson": (9,)}
    amounts = getattr(rng, draw)(*shapes[draw], 6000).astype(float)
    top = np.quantile(amounts, 0.96)
    fraud = rng.random(6000) < np.where(amounts >= top, 0.9, 0.01)
    model = learner().fit(convert(np.c_[sign * amounts, X[:6000, 2:4]]), fraud)

    pushed = [amounts.mean(), *amounts.max() * np.geomspace(1, 1e300, 300)]
    rows = np.c_[sign * np.array(pushed), np.zeros((301, 2))]
    usual, at_the_edge, *far = model.predict_proba(convert(rows))[:, 1]
    assert min(far) > max(at_the_edge / 2, 20 * usual)
    assert np.ptp(far[3:]) == 0


@FORMS
@pytest.mark.parametrize("share", [0.01, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("code", [-99999, 99, -30, 1e300])
def test_a_far_constant_ranks_as_nan_does(code, share, convert):
    with_nan = auc(np.where(chances < share, np.nan, X), y)
    assert auc(np.where(chances < share, code, X), y, convert) > with_nan - 0.015


def test_real_values_are_found_among_99_sentinels_in_100():
    X, y = stream(20_000, rate=0.3)
    known = np.random.default_rng(1).random(len(y)) < 0.01
    model = learner().fit(np.where(known, X[:, 0], -99999)[:, None], y)
    assert roc_auc_score(y, model.decision_function(X[:, :1])) > 0.83


@FORMS
def test_several_sentinels_in_a_column(convert):
    codes = np.random.default_rng(2).choice([-999, -888, 9999, np.nan], X.shape)
    with_nan = auc(np.where(chances < 0.5, np.nan, X), y)
    assert auc(np.where(chances < 0.5, codes, X), y, convert) > with_nan - 0.02


@FORMS
def test_zero_is_a_sentinel_where_no_real_value_is_near_it(convert):
    with_nan = auc(np.where(chances < 0.4, np.nan, X), y)
    assert auc(np.where(chances < 0.4, 0, X + 500), y, convert) > with_nan - 0.015


def test_a_sentinel_among_yes_and_no():
    flags = 1.0 * (X > 0.75)
    with_nan = auc(np.where(chances < 0.3, np.nan, flags), y)
    assert auc(np.where(chances < 0.3, -999, flags), y) > with_nan - 0.015


@pytest.mark.parametrize("values", [1.0, 1e6, 50 * np.exp(X[:, 3]), 100 + 9 * X[:, 3]])
def test_zeros_and_ones_that_matter_only_together_are_no_sentinels(values):
    present = X[:, 4] > 0
    rows = np.c_[present * values, X[:, 5]]
    assert auc(rows, present ^ (X[:, 5] > 0)) > 0.98


@FORMS
@pytest.mark.parametrize("telling", [1e6, -1e6, -88888])
def test_a_repeated_far_value_that_tells_of_the_class_is_learned(telling, convert):
    column = np.where(chances[:, 0] < 0.3, -99999, X[:, 3])
    column = np.where(chances[:, 1] < np.where(y, 0.9, 0.01), telling, column)
    assert auc(np.c_[column, X[:, 4]], y, convert) > 0.92


def test_a_far_value_that_has_come_a_few_times_stays_far():
    rng = np.random.default_rng(0)
    amounts = rng.gamma(2, 25, 20_000)
    amounts[rng.choice(20_000, 10, replace=False)] = 1e6
    fraud = rng.random(20_000) < np.where(amounts > 150, 0.9, 0.01)
    assert learner().fit(amounts[:, None], fraud).predict_proba([[1e6]])[0, 1] > 0.5


def test_merged_models_keep_each_ones_sentinels():
    parts = [
        learner().fit(np.where(chances < 0.5, code, X)[rows], y[rows])
        for code, rows in ((-999, slice(0, 3000)), (9999, slice(3000, 6000)))
    ]
    rows = np.array([[value] * 2 + [0] * 4 for value in (np.nan, -999, 9999)])
    assert np.ptp(koil.merge(parts).decision_function(rows)) < 0.5


AT = 20_100
LONG, labels = stream(AT + 12_000, rate=0.03, seed=3)
CHANGES = {
    "plus 5": (lambda x: x, lambda x: x + 5),
    "times 100": (lambda x: x, lambda x: 100 * x),
    "times 0.01": (lambda x: x, lambda x: 0.01 * x),
    "to Fahrenheit": (lambda x: 15 + 8 * x, lambda x: 32 + 1.8 * (15 + 8 * x)),
    "skewed, to cents": (np.exp, lambda x: 100 * np.exp(x)),
    "whole numbers": (np.round, lambda x: 1000 * np.round(x)),
    "woken from 0": (lambda x: 0 * x, lambda x: x),
    "woken from NaN": (lambda x: np.nan * x, lambda x: x),
    "woken from a code": (lambda x: 0 * x - 999, lambda x: x),
    "a flag woken": (lambda x: 0 * x, lambda x: x > 1),
}


def changed(name, at=AT, columns=slice(0, 2)):
    before, after = CHANGES[name]
    rows = LONG.copy()
    rows[:at, columns] = before(rows[:at, columns])
    rows[at:, columns] = after(rows[at:, columns])
    return rows


@pytest.mark.parametrize(
    ("half_life", "convert"), [(None, np.asarray), (25_000, as_sparse)]
)
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_named_and_learned_within_5000_rows(name, half_life, convert):
    model, late = learner(half_life=half_life), slice(AT + 5000, None)
    unchanged = model.test_then_train(convert(changed(name, at=0)), labels)
    with pytest.warns(
        ColumnChangeWarning, match="column 0 .*; column 1 [^;]*$"
    ) as told:
        scores = learner(half_life=half_life).test_then_train(
            convert(changed(name)), labels
        )
    assert len(told) == 1
    assert told[0].filename == __file__
    best = roc_auc_score(labels[late], unchanged[late])
    assert roc_auc_score(labels[late], scores[late]) > best - 0.02


@pytest.mark.parametrize("name", ["times 100", "woken from 0"])
def test_a_change_in_idle_columns_costs_little(name):
    with pytest.warns(ColumnChangeWarning, match="column 4 "):
        scores = learner().test_then_train(changed(name, columns=slice(4, 6)), labels)
    unchanged = learner().test_then_train(LONG, labels)
    best = roc_auc_score(labels[AT:], unchanged[AT:])
    assert roc_auc_score(labels[AT:], scores[AT:]) > best - 0.015


def test_a_sentinel_that_begins_in_mid_stream_is_no_change_of_units():
    gaps = np.random.default_rng(0).random(LONG.shape) < 0.4
    gaps[:AT] = False
    late = slice(AT + 5000, None)
    with_nan, with_code = (
        learner().test_then_train(np.where(gaps, code, LONG), labels)[late]
        for code in (np.nan, -99999)
    )
    best = roc_auc_score(labels[late], with_nan)
    assert roc_auc_score(labels[late], with_code) > best - 0.015


def test_the_warning_uses_the_names_that_it_is_given():
    frame = pd.DataFrame(changed("plus 5"), columns=list("abcdef"))
    with pytest.warns(ColumnChangeWarning, match=r"'a' moved from .* to [45].*'b'"):
        learner().fit(frame, labels)
    names = [None, "amount", *"cdef"]
    ranker = ScaledRanker(learner(), frame.values, names=names, random_state=0)
    with pytest.warns(ColumnChangeWarning, match="learned, column 'amount' [^;]*$"):
        ranker.test_then_train(frame.values, labels.astype(np.uint8), None)


@FORMS
def test_a_model_resumes_to_the_same_bits_all_through_a_change(convert):
    rows, taught = changed("times 100", at=3000)[:6000], labels[:6000]
    rows[::7, 1] = -1e9
    rows, model, scores = convert(rows), learner(), []
    with pytest.warns(ColumnChangeWarning):
        whole = learner().test_then_train(rows, taught)
    with pytest.warns(ColumnChangeWarning) as told:
        for start in range(0, 6000, 333):
            part = slice(start, start + 333)
            scores.append(model.test_then_train(rows[part], taught[part]))
            model = pickle.loads(pickle.dumps(model))
    assert len(told) == 1
    assert_array_equal(np.concatenate(scores), whole)


def test_dense_and_sparse_rows_follow_a_change_alike():
    rows = as_sparse(np.maximum(changed("times 100", at=3000)[:5000], 0))
    with pytest.warns(ColumnChangeWarning):
        sparse = learner(budget=8).test_then_train(rows, labels[:5000])
    with pytest.warns(ColumnChangeWarning):
        dense = learner(budget=8).test_then_train(rows.toarray(), labels[:5000])
    assert_allclose(sparse, dense, atol=1e-6)


def test_trends_seasons_bursts_and_rare_values_draw_no_warning():
    rng, time = np.random.default_rng(0), np.arange(len(labels))
    burst = (time > AT) & (time < AT + 3000)
    columns = [
        time,
        LONG[:, 2] + time / 4000,
        LONG[:, 3] + 3 * np.sin(time / 700),
        time // 3000 % 7,
        np.exp(3 * LONG[:, 4]),
        rng.standard_cauchy(len(time)),
        LONG[:, 5] + 20 * burst,
        np.full(len(time), 0.1),
        *(rng.random(len(time)) < share for share in np.geomspace(1e-4, 0.1, 30)),
    ]
    with warnings.catch_warnings(record=True, action="always") as told:
        learner().test_then_train(np.column_stack(columns), labels | burst)
    assert not told


def heavy_tails(seed):
    """Some of them are mostly 0."""
    rng, n = np.random.default_rng(seed), len(labels)
    tails = [rng.pareto(0.5, n), rng.lognormal(0, 3, n), rng.zipf(1.5, n)]
    shares = 0.01, 0.03, 0.1, 0.3, 1
    return np.transpose([t * (rng.random(n) < p) for t in tails for p in shares])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_heavy_tails_are_no_change_of_units(seed):
    learner().fit(np.c_[LONG, heavy_tails(seed)], labels)


@pytest.mark.parametrize("share", [0.4, 1])
@pytest.mark.parametrize("factor", [0.01, 100])
def test_amounts_with_a_long_tail_are_seen_to_change_units(share, factor):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(3, 1, len(labels)) * (rng.random(len(labels)) < share)
    amounts[AT:] *= factor
    with pytest.warns(ColumnChangeWarning, match="column 6 moved"):
        learner().fit(np.c_[LONG, amounts], labels)


@pytest.mark.filterwarnings("error")
def test_a_shuffled_real_stream_with_heavy_tails_draws_no_warning(data_folder):
    with np.load(data_folder / "streams" / "kdd99_r2l_u2r.npz") as arrays:
        order = np.random.default_rng(0).permutation(len(arrays["y"]))
        X, y = arrays["X"][order], arrays["y"][order]
    for seed in range(3):
        BayesianKOILClassifier(random_state=seed).fit(X, y)


@pytest.mark.parametrize("name", ["bank_marketing", "kdd99_r2l_u2r", "covtype", "w8a"])
def test_real_streams_in_their_order_draw_no_warning(name, data_folder):
    with np.load(data_folder / "streams" / f"{name}.npz") as arrays:
        X, y = arrays["X"][:100_000], arrays["y"][:100_000]
    with warnings.catch_warnings(record=True, action="always") as told:
        learner(budget=10).test_then_train(X, y)
    assert not told


def test_columns_of_rare_values_bring_on_no_rebases(monkeypatch):
    rare = np.random.default_rng(0).random((len(labels), 60)) < np.geomspace(
        1e-4, 0.02, 60
    )
    counts = []
    monkeypatch.setattr(
        "koil._core.bayesian.learner.Rebase",
        lambda *arguments: counts.append(1) or Rebase(*arguments),
    )
    learner().fit(LONG, labels)
    n_usual = len(counts)
    learner().fit(np.c_[LONG, rare], labels)
    assert 0 < n_usual <= len(counts) - n_usual <= n_usual + 1
