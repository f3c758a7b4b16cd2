"""The compiled memory against its twin in NumPy."""

import numpy as np

from koil._core.memory.hedge import tabulate
from tests.memory.streams import make_ranker, payments
from tests.reference import memory as reference


def compare(n_rows, clock, delay):
    fields, X, y = payments(n_rows, clock=clock)
    X[300:, 3] *= 100
    y[2:] |= (X[2:, 4] == X[1:-1, 4]) & (X[2:, 4] == X[:-2, 4])  # a channel's burst
    weights = np.random.default_rng(0).choice([0.5, 1.0, 3.0], len(y))
    ranker = make_ranker(fields, X, memory_size=10**9)
    twin, traces, expected, signals = reference.Memory(ranker._plan), [], [], []
    for i, x in enumerate(X):
        traces.append(ranker.observe_one(x)[1])
        expected.append(twin.observe(x, traces[i]))
        signals.append(twin.own_signals)
        lessons = [(i - delay, y[i - delay], 1)] * (i >= delay)
        if i % 100 == 0 and i > delay + 20:  # a correction
            j = i - delay - 20
            lessons += [(j, y[j], -1), (j, 1 - y[j], 1)]
        for j, label, sign in lessons:
            ranker.learn_one(traces[j], int(label), sign * weights[j])
            twin.learn(expected[j], int(label), sign * weights[j])
    traces = np.array(traces)
    np.testing.assert_allclose(traces[:, :-1], np.array(expected)[:, :-1], 0, 2e-3)
    cells = np.array([traces[:, ranker._plan.tracks["cell"]], signals], np.int64)
    codes = cells[..., None] >> 8 * np.arange(6) & 255
    # The compiled sketch loses a few pairs to others.
    assert (np.abs(codes[0] - codes[1]) > 1).mean(axis=0).max() < 0.03
    return twin


def test_traces_of_a_long_stream_are_the_twins_with_late_labels_and_a_clock():
    twin = compare(1300, True, 150)
    # The stream reached the parts that come into play late.
    assert any(pair and pair != [0, 1] for pair in twin.scout.seated.values())
    assert any(signal is not None for signal in twin.scout.signals.seated.values())
    assert all(len(seen) == 32 for seen in twin.classes_seen)
    assert not np.array_equal(twin.ranks[0].knots, twin.plan.knots[0])


def test_traces_are_the_twins_with_neither():
    compare(250, False, 0)


def test_no_error_of_a_libm_can_change_the_probit_table():
    rows = np.column_stack(reference.likelihood(reference.GRID))
    for error in -1e-12, 1e-12:
        np.testing.assert_array_equal(
            (rows * (1 + error)).astype("f4"), tabulate()[:-1]
        )
