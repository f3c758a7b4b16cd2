"""The reports' delays are learned, although the slow ones have not all come."""

import numpy as np
import pytest

from koil._events.delays import Delays


def heard(rows, delays, until, seconds=lambda row: 0.0):
    found = Delays()
    for i in np.argsort(rows + delays):
        if (arrival := int(rows[i] + delays[i])) < until:
            found.add(rows[i], seconds(rows[i]), arrival + 1, seconds(arrival), np.nan)
    return found


def test_early_reports_do_not_make_the_delays_look_short():
    rng = np.random.default_rng(0)
    rows, delays = np.arange(0, 100_000, 10), rng.uniform(0, 90_000, 10_000)
    found = heard(rows, delays, 100_000)
    assert np.median(delays[rows + delays < 100_000]) < 35_000
    assert found.curve.quantile(0.5) == pytest.approx(45_000, rel=0.1)
    assert not found.is_time


@pytest.mark.parametrize("is_time", [False, True])
def test_delays_are_measured_in_the_unit_in_which_they_are_steadier(is_time):
    pace = np.repeat([1.0, 30.0] * 5, 2000)  # seconds a row
    times, rows = np.cumsum(pace), np.arange(0, 20_000, 20)
    delays = (
        np.searchsorted(times, times[rows] + 3000) - rows if is_time else 0 * rows + 300
    )
    found = heard(rows, delays, 19_000, times.__getitem__)
    assert found.is_time == is_time
    assert found.curve.quantile(0.5) == pytest.approx(
        3000 if is_time else 300, rel=0.05
    )


@pytest.mark.parametrize(
    ("at", "delay"), [(1e6 + 5, 5), (np.nan, 90), (9e9, 90), (7, 90), (1e6 - 3600, 0)]
)
def test_a_reports_own_time_counts_if_it_is_possible(at, delay):
    found = Delays()
    found.add(0, 1e6, 91, 1e6 + 90, at)
    assert found.curve.quantile(0.5) == pytest.approx(delay)
