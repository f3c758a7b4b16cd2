from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score

from koil.datasets import (
    flow_stream,
    make_synthetic,
    payment_stream,
    sensor_stream,
    synthetic_stream,
)


def take(n_batches, **options):
    batches = islice(synthetic_stream(random_state=0, **options), n_batches)
    return map(np.concatenate, zip(*batches, strict=True))


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("Syn1", (200, 800)),
        ("Syn2", (100, 1000)),
        ("syn3", (100, 5000)),
        ("SYN4", (100, 10_000)),
    ],
)
def test_the_papers_sets(name, sizes):
    X, y = make_synthetic(name, random_state=0)
    assert ((y == 1).sum(), (y == -1).sum()) == sizes
    assert_allclose(X[y == 1].mean(axis=0), 0.5, atol=0.03)
    assert_allclose(X[y == 1].std(axis=0), 0.1, atol=0.02)
    assert_allclose(X[y == -1].var(axis=0), 0.01 + 1 / 18, atol=0.006)
    assert 0 < (y[: len(y) // 2] == 1).sum() < sizes[0]
    assert_array_equal(X, make_synthetic(name, random_state=0)[0])


def test_the_stream_has_the_chosen_ratio():
    _, y = take(100, ratio=19)
    assert (y == 1).mean() == pytest.approx(0.05, abs=0.003)


def test_rows_do_not_depend_on_the_batch_size():
    options = {"ratio": 3, "drift": 1e-3, "swap_every": 50}
    small, large = take(30, batch_size=7, **options), take(1, batch_size=210, **options)
    for a, b in zip(small, large, strict=True):
        assert_array_equal(a, b)


def test_drift_moves_the_clusters():
    (X, _), (still, _) = take(2, drift=1e-3), take(2)
    assert_allclose(X[1500] - still[1500], [1.5, 0])


def test_a_swap_moves_the_positives_away_and_back():
    X, y = take(6, ratio=1, swap_every=2000)
    runs = zip(np.split(X, 3), np.split(y, 3), strict=True)
    centres = [rows[labels == 1, 0].mean() for rows, labels in runs]
    assert_allclose(centres, [1 / 2, 1 / 6, 1 / 2], atol=0.02)


@pytest.mark.parametrize(
    "options", [{"ratio": 0}, {"batch_size": 0}, {"drift": np.nan}, {"swap_every": 0}]
)
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        synthetic_stream(**options)


def test_an_unknown_set():
    with pytest.raises(ValueError, match="Syn1"):
        make_synthetic("Syn5")


@pytest.mark.parametrize("stream", [payment_stream, flow_stream, sensor_stream])
def test_records_are_in_order_and_do_not_depend_on_the_batch_size(stream):
    records, y = next(stream(batch_size=2100, random_state=0))
    parts = list(islice(stream(batch_size=700, random_state=0), 3))
    assert pd.DataFrame(records).time.is_monotonic_increasing
    assert [record for part, _ in parts for record in part] == records
    assert np.concatenate([labels for _, labels in parts]).tolist() == y.tolist()


def test_payments_are_in_order_and_their_fraud_moves_on():
    stream = payment_stream(batch_size=20_000, payments_a_day=400, random_state=0)
    rigged = []
    for records, y in islice(stream, 3):
        times = [record["time"] for record in records]
        assert times == sorted(times)
        assert 0.01 < y.mean() < 0.03
        frauds = Counter(records[i]["terminal"] for i in np.flatnonzero(y))
        rigged.append({terminal for terminal, n in frauds.items() if n >= 5})
    assert rigged[0] and rigged[2] and not rigged[0] & rigged[2]


@pytest.mark.parametrize("n_hosts", [20, 2000])
def test_a_scan_shows_in_its_ports_and_not_in_its_haste(n_hosts):
    records, y = next(flow_stream(batch_size=30_000, n_hosts=n_hosts, random_state=0))
    flows = pd.DataFrame(records)
    ports = flows.groupby(["host", flows.time.dt.floor("2min")]).port
    assert 0.015 < y.mean() < 0.045
    assert average_precision_score(y, ports.transform("nunique")) > 0.7
    assert average_precision_score(y, ports.transform("size")) < 0.3


@pytest.mark.parametrize("n_machines", [20, 500])
def test_a_fault_shows_against_the_machines_own_level(n_machines):
    stream = sensor_stream(batch_size=50_000, n_machines=n_machines, random_state=0)
    records, y = next(stream)
    readings = pd.DataFrame(records)
    vibration = np.log(readings.vibration).groupby(readings.machine)
    fast, slow = (vibration.transform(lambda x, n=n: x.ewm(n).mean()) for n in (3, 40))
    assert 0.02 < y.mean() < 0.04
    assert average_precision_score(y, fast - slow) > 0.15
    assert average_precision_score(y, readings.vibration) < 0.06


@pytest.mark.parametrize(
    ("stream", "options"),
    [
        (flow_stream, {"n_hosts": 1, "flows_an_hour": 1}),
        (sensor_stream, {"n_machines": 1}),
    ],
)
def test_the_smallest_worlds(stream, options):
    records, y = next(stream(batch_size=50, random_state=0, **options))
    assert len(records) == len(y) == 50
    for name in options:
        with pytest.raises(ValueError, match=name):
            stream(**{name: 0})
