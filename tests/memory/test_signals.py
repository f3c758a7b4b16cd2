"""Bursts, spread and trends are found from raw columns, and told in words."""

import re

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from koil._model.remembering import RememberingRanker
from tests.memory.streams import make_ranker, payments, reopened, replay, table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def precision(fields, X, y, delay=100):
    """The last third's average precision, the ranker, and that third's traces."""
    ranker, last = make_ranker(fields, X), slice(-len(y) // 3, None)
    scores, traces = replay(ranker, X, y.astype(np.uint8), delay)
    return average_precision_score(y[last], scores[last]), ranker, traces[last]


def sessions(rng, n_hosts, role="category"):
    """Bursts of 30 flows in a minute. One in four tries a new port each time."""
    sizes = np.where(rng.random(5000) < 0.03, 30, 1)
    session = np.repeat(np.arange(len(sizes)), sizes)
    times = 1.7e9 + 4 * session + rng.uniform(0, 60, len(session))
    is_scan = ((sizes > 1) & (rng.random(len(sizes)) < 0.25))[session]
    ports = rng.integers(1000, size=len(sizes))[session]
    ports[is_scan] = rng.integers(1000, size=is_scan.sum())
    hosts, order = rng.integers(n_hosts, size=len(sizes))[session], np.argsort(times)
    fields, X = table(time=("clock", times), host=(role, hosts), port=(role, ports))
    return fields, X[order], is_scan[order]


@pytest.mark.parametrize("role", ["category", "code"])
@pytest.mark.parametrize("n_hosts", [20, 2000])
def test_scans_stand_out_from_honest_bursts(rng, n_hosts, role):
    assert precision(*sessions(rng, n_hosts, role))[0] > 0.8


def test_a_scan_is_told_in_words_with_its_figures(rng):
    fields, X, y = sessions(rng, 2000)
    _, ranker, traces = precision(fields, X, y)
    told = ranker.facts(traces[traces[:, 0].argmax()])["host"]
    found = re.search(r"(\d+) different ports in about \d+ \w+; usually (\d+)", told)
    assert 4 <= int(found[1]) <= 35
    assert int(found[2]) <= 3
    quiet = np.array([X[-1, 0], 5000, 1])
    assert "different" not in ranker.facts(ranker.trace_of(quiet)).get("host", "")


@pytest.mark.parametrize("n_machines", [20, 200])
def test_one_creeping_reading_among_many(rng, n_machines):
    n_steps = 12_000 // n_machines
    readings = rng.normal(size=(n_steps, n_machines, 12))
    readings += rng.normal(100, 10, (n_machines, 12))
    y = np.zeros((n_steps, n_machines), bool)
    starts = rng.integers(8, n_steps - 10, 50)
    for start, machine in zip(starts, rng.integers(n_machines, size=50), strict=True):
        readings[start : start + 10, machine, 9] += np.linspace(1, 6, 10)
        y[start + 3 : start + 10, machine] = True
    columns = {f"s{j}": ("number", readings[..., j].ravel()) for j in range(12)}
    machines = np.tile(np.arange(n_machines), n_steps)
    fields, X = table(machine=("category", machines), **columns)
    found, ranker, traces = precision(fields, X, y.ravel())
    assert found > 0.6
    told = ranker.facts(traces[traces[:, 0].argmax()])["machine"]
    now, usual = re.search(r"s9 is ([\d.]+).*?usual\w* ([\d.]+)", told).groups()
    assert 2 < float(now) - float(usual) < 9


def test_many_small_amounts_that_add_up(rng):
    who, amount = rng.integers(100, size=12_000), rng.lognormal(size=12_000)
    spent, y = np.zeros(100), np.zeros(len(who), bool)
    for i in range(len(who)):
        spent *= 1 - 1 / 300
        y[i] = spent[who[i]] > 15
        spent[who[i]] += amount[i]
    fields, X = table(who=("category", who), amount=("number", amount))
    assert precision(fields, X, y, delay=2000)[0] > 0.7


@pytest.mark.parametrize("days", [365, -365])
def test_a_stray_time_leaves_the_histories_alone(rng, days):
    fields, X, y = sessions(rng, 20)
    stray = X.copy()
    stray[[3000, 3001, 4000], 0] += 86_400 * days
    ranker = make_ranker(fields, X)
    calm, upset = (
        replay(reopened(ranker), x, y.astype(np.uint8), 100)[1] for x in (X, stray)
    )
    # The long counts would start again, and the score-only rows would be a year on.
    cells = ranker._plan.tracks["cell"][ranker._plan.tracks["kind"] == 0]
    longest = [
        traces[4001:, cells].astype(np.int64) >> 40 & 255 for traces in (calm, upset)
    ]
    assert np.abs(longest[0] - longest[1]).max() <= 1


def test_a_real_pause_counts(rng):
    fields, X, _ = sessions(rng, 20)
    X[3000:, 0] += 86_400 * 365
    ranker = make_ranker(fields, X)
    traces = np.array([ranker.observe_one(x)[1] for x in X[:3020]])
    assert traces[-1, ranker._plan.clock_cell] == X[3019, 0]


def test_a_merge_adds_up_what_an_entity_did_in_each_shard():
    fields, X, y = payments(3000)
    parts = [make_ranker(fields, X) for _ in range(3)]
    for part, rows in zip(parts, np.s_[0::2, 1::2, :], strict=True):
        part.test_then_train(X[rows], y[rows], None)
    merged, whole = reopened(RememberingRanker.merge(parts[:2])), parts[2]
    cells = whole._plan.tracks["cell"][whole._plan.tracks["kind"] == 0]
    counts = [
        r.trace_of(X[-1])[cells].astype(np.int64) >> 40 & 255 for r in (merged, whole)
    ]
    assert counts[1].max() > 100
    np.testing.assert_allclose(*counts, atol=1)


@pytest.mark.parametrize(("n_shops", "skew"), [(12, 0), (150, 0), (600, 0), (600, 0.8)])
def test_small_whole_numbers_rank_as_text_does(rng, n_shops, skew):
    popularity = np.arange(1.0, n_shops + 1) ** -skew
    shop = rng.choice(n_shops, 12_000, p=popularity / popularity.sum())
    amount = rng.normal(size=len(shop))
    y = (
        rng.logistic(size=len(shop))
        > 3.3 - 1.2 * rng.normal(size=n_shops)[shop] - 0.4 * amount
    )
    aucs = []
    for role in "category", "code":
        fields, X = table(shop=(role, shop), amount=("number", amount))
        ranker = RememberingRanker(fields, X[:2000], "bayesian", random_state=0)
        scores, _ = ranker.test_then_train(X, y.astype(np.uint8), None)
        aucs.append(roc_auc_score(y[6000:], scores[6000:]))
    assert aucs[1] > aucs[0] - 0.01
