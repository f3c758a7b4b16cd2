"""Turns what a scaler has gathered into the next scaling."""

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.changes import renew_history
from koil._core.bayesian.moments import review_moments
from koil._core.bayesian.relevance import weigh_columns
from koil._core.bayesian.statistics import Statistics
from koil._matrices import Matrix


def review(
    statistics: Statistics, stored: Matrix, positive: NDArray[np.bool_] | None = None
) -> bool:
    """Write a new scaling into settled statistics, for a model with these raw rows.

    Returns whether a column has had to start again, so that the next review is urgent.
    """
    statistics.prune()
    restarted = review_moments(statistics, stored, positive)
    weigh_columns(statistics)
    renew_history(statistics)
    return restarted
