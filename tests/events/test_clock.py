"""The clock follows the bulk of the events."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from koil._events.clock import Clock

DAY = 86_400.0


def steady(n, step=60.0):
    return 1.7e9 + np.cumsum(np.random.default_rng(0).exponential(step, n))


@pytest.mark.parametrize("step", [0.01, 60, 3600])
def test_it_keeps_up_with_rows_in_order(step):
    times = steady(5000, step)
    assert_array_equal(Clock().ticks(times), times - times[0])


@pytest.mark.parametrize("ahead", [0.5, 6, 365, -400])
@pytest.mark.parametrize("n_strays", [1, 2, 10])
def test_a_handful_of_stray_times_move_nothing(ahead, n_strays):
    times, strays = steady(2000), slice(1000, 1000 + n_strays)
    expected = times - times[0]
    expected[strays] = expected[999]
    times[strays] += ahead * DAY
    assert_array_equal(Clock().ticks(times), expected)


def test_a_real_pause_counts():
    times = steady(2000)
    times[1000:] += 200 * DAY
    assert_array_equal(Clock().ticks(times)[1020:], times[1020:] - times[0])


def test_it_follows_dates_without_hours_and_sparse_events():
    for times in (np.arange(3000) // 300 * DAY, np.arange(300) * 5 * DAY):
        assert_array_equal(Clock().ticks(times)[-50:], times[-50:])


def test_it_recovers_from_a_stray_first_row():
    times = steady(2000)
    times[0] += 365 * DAY
    ticks = Clock().ticks(times)
    assert ticks[-1] - ticks[100] == pytest.approx(times[-1] - times[100])
    assert (np.diff(ticks) >= 0).all()


def test_gaps_and_saving_change_nothing():
    times = steady(600)
    times[[0, 50]], times[299:302] = np.nan, times[299] + 30 * DAY
    first, second = Clock(), Clock()
    ticks = first.ticks(times[:300])
    second.set_state(first.get_state())
    assert_array_equal([*ticks, *second.ticks(times[300:])], Clock().ticks(times))
