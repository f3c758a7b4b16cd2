from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from koil.evaluation import precision_at_k

Y, SCORES = [1, 0, 0, 1, 1, 0], [0.9, 0.8, 0.1, 0.7, 0.6, 0.2]
TIMES = [datetime(2024, 1, day, hour) for day in (1, 2) for hour in (3, 9, 23)]


@pytest.mark.parametrize(
    "periods",
    [
        list("aaabbb"),
        TIMES,
        np.array(TIMES, "datetime64[s]"),
        pd.Series(TIMES).dt.tz_localize("Asia/Tokyo"),
    ],
)
def test_each_day_has_its_own_top(periods):
    assert precision_at_k(Y, SCORES, k=2, periods=periods) == 0.75


def test_an_entity_counts_once_and_is_left_out_when_found():
    cards = ["a", "a", "b", "a", "c", "d"]
    assert precision_at_k(Y, SCORES, k=2, periods=TIMES, entities=cards) == 0.5


def test_ties_count_by_their_share_and_short_days_whole():
    assert precision_at_k([1, 0, 0, 0], [1] * 4, k=1, periods=[0] * 4) == 0.25
    assert precision_at_k([1, 0], [1, 2], k=100, periods=[0, 0]) == 0.5


@pytest.mark.parametrize("periods", [[1, 2], [1, 1, None, 2, 2, 2]])
def test_bad_periods_are_named(periods):
    with pytest.raises(ValueError, match="periods"):
        precision_at_k(Y, SCORES, k=1, periods=periods)
