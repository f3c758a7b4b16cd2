"""The compiled memory against its twin in NumPy."""

import numpy as np

from koil._core.memory.hedge import tabulate
from tests.memory.streams import make_ranker, payments, replay
from tests.reference import memory as reference


def compare(n_rows, clock, delay):
    fields, X, y = payments(n_rows, clock=clock)
    X[300:, 3] *= 100
    weights = np.random.default_rng(0).choice([0.5, 1.0, 3.0], len(y))
    ranker = make_ranker(fields, X)
    _, traces = replay(ranker, X, y, delay, weights=weights)

    twin, expected = reference.Memory(ranker._plan), []
    for i, x in enumerate(X):
        expected.append(twin.observe(x))
        if i >= delay:
            twin.learn(expected[i - delay], int(y[i - delay]), weights[i - delay])
    np.testing.assert_allclose(traces[:, :-1], np.array(expected)[:, :-1], 0, 2e-3)
    return twin


def test_traces_are_the_twins_with_late_labels_and_a_clock():
    twin = compare(1300, True, 150)
    # The stream reached the parts that come into play late.
    assert any(pair and pair != [0, 1] for pair in twin.scout.seated.values())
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
