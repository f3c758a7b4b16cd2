"""The score that looks at past labels only, against which in-order results are read."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg.blas import dtbsv
from sklearn.utils import check_scalar

from koil._labels import find_positives

DEFAULT_RATE = 0.01


def label_average(
    y: ArrayLike, *, rate: float = DEFAULT_RATE, positive: Any = None
) -> NDArray[np.float64]:
    """Score each row by a moving average of the labels before it.

    Where positives come in bursts, this earns a high AUC without any feature. A
    learner that is tested in order has shown skill only as far as it does better.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels, in the order of the stream.
    rate : float, default=0.01
        The weight of the newest label in the average, which starts at 0.
    positive : object, optional
        The positive label. Not needed for booleans, 0 and 1, or -1 and 1.

    Returns
    -------
    ndarray of shape (n_rows,)
        Scores, to be given to `rank`.
    """
    check_scalar(rate, "rate", Real, min_val=0, max_val=1, include_boundaries="right")
    return running_average(find_positives(y, positive), 0.0, rate)[:-1]


def late_average(
    is_positive: NDArray[np.bool_],
    n_scored: NDArray[np.int64],
    n_rows: int,
    start: float,
) -> NDArray[np.float64]:
    """Return the average before each of `n_rows` rows, and after the last.

    Each label comes once its number in `n_scored` of those rows have been scored.
    """
    n_known = np.searchsorted(n_scored, np.arange(n_rows + 1), side="right")
    return running_average(is_positive, start)[n_known]


def running_average(
    is_positive: NDArray[np.bool_], start: float, rate: float = DEFAULT_RATE
) -> NDArray[np.float64]:
    """Return `start`, and then the average after each label."""
    # average[t] - (1 - rate) * average[t - 1] = rate * label[t] is a banded triangular
    # system. scipy.signal.lfilter would do, but takes longer to import than to run.
    terms = np.append(start, rate * is_positive)
    bands = np.full((2, len(terms)), rate - 1.0, order="F")
    return dtbsv(1, bands, terms, lower=True, diag=True, overwrite_x=True)
