"""`DriftMonitor` names the columns that moved, and no others."""

import numpy as np
import pytest

from koil._detector.drift import DriftMonitor
from koil._records import Field, Role

ROLES = {
    "amount": Role.NUMBER,
    "level": Role.NUMBER,
    "flag": Role.NUMBER,
    "refund": Role.NUMBER,
    "channel": Role.CATEGORY,
    "country": Role.CATEGORY,
    "shop": Role.CATEGORY,
    "port": Role.CODE,
    "serial": Role.CODE,
    "day": Role.CODE,
    "id": Role.CATEGORY,
    "session": Role.CATEGORY,
    "source": Role.CATEGORY,
    "when": Role.CLOCK,
    "note": Role.WORDS,
}
FIELDS = [Field(name, role, j) for j, (name, role) in enumerate(ROLES.items())]


def table(n, seed=0):
    rng, rows = np.random.default_rng(seed), np.arange(n)
    columns = [
        np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(3, 1, n)),
        rng.normal(1e6, 1, n),
        rng.random(n) < 0.02,
        (rng.random(n) < 0.1) * rng.gamma(5, 2, n),
        rng.choice(3, n, p=[0.7, 0.2, 0.1]),
        rng.integers(30, size=n),
        rng.integers(500, size=n),
        rng.choice([22, 80, 443], n),
        rows + rng.integers(20, size=n),
        rows // 100,
        rng.integers(2**52, size=n),
        rows // 40 + rng.integers(3, size=n),
        rows % 5,
        1e9 + 60 * rows,
        rng.zipf(1.3, n),
    ]
    return np.column_stack(columns).astype(float)


def watch(X, n_sample=2000):
    monitor = DriftMonitor(FIELDS, X[:n_sample])
    monitor.update(X)
    return monitor


@pytest.mark.parametrize("n_sample", [1, 150, 2000])
def test_a_steady_stream_with_clocks_and_new_ids_is_no_news(n_sample):
    X = table(40_000, seed=n_sample)
    monitor = DriftMonitor(FIELDS, X[:n_sample])
    for chunk in np.array_split(X, 30):
        assert monitor.moved() == {}
        monitor.update(chunk)


def sometimes(share, value):
    return lambda v: np.where(np.arange(len(v)) * 0.7071 % 1 < share, value, v)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("amount", lambda v: v * 100, "median"),
        ("amount", lambda v: v * 1e302, "median"),
        ("amount", sometimes(0.4, np.nan), "missing in 4"),
        ("amount", np.nan_to_num, "missing in 0%"),
        ("level", lambda v: v + 1, "median 1,000,00"),
        ("level", lambda v: (v - 1e6) * 3 + 1e6, "distance from the median"),
        ("level", sometimes(0.1, -999), "-999 in"),
        ("flag", sometimes(0.17, 1), "1 in"),
        ("refund", lambda v: v * 100, "apart from 0"),
        ("channel", lambda v: 2 - v, "one value"),
        ("channel", sometimes(0.15, 77), "unfamiliar"),
        ("country", lambda v: np.where(v % 2, v, v // 2 * 2 + (v % 10 > 0)), ""),
        ("shop", lambda v: v + 500, "unfamiliar values in 100%"),
        ("port", sometimes(0.1, 81), "81 in"),
        ("when", sometimes(0.2, np.nan), "missing"),
        ("note", sometimes(0.5, np.nan), "missing"),
    ],
)
def test_a_change_is_named_and_described(name, change, words):
    X, j = table(12_000), list(ROLES).index(name)
    X[10_000:, j] = change(X[10_000:, j])
    moved = watch(X).moved()
    assert list(moved) == [name]
    assert words in moved[name]


def test_a_change_is_news_until_it_is_most_of_the_past():
    X = table(100_000)
    X[5000:, 0] *= 100
    assert list(watch(X[:15_000]).moved()) == ["amount"]
    assert watch(X).moved() == {}


def test_any_chunking_and_a_restart_give_the_same_state():
    X, rng = table(9000), np.random.default_rng(0)
    expected = watch(X, 50).get_state()
    monitor = DriftMonitor(FIELDS, X[:50])
    for chunk in np.split(X, np.sort(rng.integers(len(X), size=60))):
        if rng.random() < 0.5:
            monitor.update(chunk)
        else:
            for x in chunk:
                monitor.pending.append(x)
        if rng.random() < 0.3:
            monitor = DriftMonitor.from_state(monitor.get_state())
    np.testing.assert_equal(monitor.get_state(), expected)
    assert len(expected["earlier"]) == len(expected["recent"]) == 400


def test_a_damaged_state_is_refused():
    state = watch(table(500)).get_state()
    with pytest.raises(ValueError, match="'recent' has the wrong shape"):
        DriftMonitor.from_state(state | {"recent": state["recent"][:, 1:]})
