"""The streams on which `koil.evaluation.compare` tries its candidates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from koil._parameters import check_choice, check_integer


class _Recipe(NamedTuple):
    positive_rate: float = 0.05
    rows_to_renew: float = np.inf  # after which no centre says where it was before
    noise: float = 0.0  # the share of the positives that trade labels with negatives


STREAMS = {
    "steady": _Recipe(),
    "drifting": _Recipe(rows_to_renew=10_000),
    "noisy-labels": _Recipe(noise=0.25),
    "very-rare": _Recipe(positive_rate=0.002),
}
_N_FEATURES = 6
_N_NEGATIVE_CLUSTERS, _N_POSITIVE_CLUSTERS = 24, 6
_SPREADS = 0.3, 0.7  # the centres have a spread of 1


def make_stream(
    name: str = "steady",
    *,
    n_rows: int = 20_000,
    random_state: int | np.random.Generator | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Draw a new problem of 24 negative and 6 positive clusters, and rows from it.

    Parameters
    ----------
    name : {"steady", "drifting", "noisy-labels", "very-rare"}, default="steady"
        5% of the rows are positive, or 0.2% if very rare. Drifting clusters glide to
        new places every 10,000 rows. With noisy labels, a quarter of the positive
        labels are wrong, and as many negative ones.
    n_rows : int, default=20_000
    random_state : int, Generator or None, default=None

    Returns
    -------
    X : ndarray of shape (n_rows, 6)
    y : ndarray of shape (n_rows,)
        +1 for the rare class and -1 for the other.
    """
    rate, rows_to_renew, noise = STREAMS[check_choice("name", name, STREAMS)]
    check_integer("n_rows", n_rows)
    problem, rng = np.random.default_rng(random_state).spawn(2)

    shares = np.append(
        (1 - rate) * problem.dirichlet([2.0] * _N_NEGATIVE_CLUSTERS),
        rate * problem.dirichlet([2.0] * _N_POSITIVE_CLUSTERS),
    )
    spreads = problem.uniform(*_SPREADS, (len(shares), _N_FEATURES))
    turns, legs = np.modf(np.arange(n_rows) / rows_to_renew)
    legs, angles = legs.astype(np.intp), np.pi / 2 * turns[:, None]
    centres = problem.standard_normal((legs[-1] + 2, *spreads.shape))

    clusters = rng.choice(len(shares), n_rows, p=shares)
    X = np.cos(angles) * centres[legs, clusters]
    X += np.sin(angles) * centres[legs + 1, clusters]
    X += spreads[clusters] * rng.standard_normal(X.shape)
    positive = clusters >= _N_NEGATIVE_CLUSTERS
    wrong = rng.random(n_rows) < np.where(positive, noise, noise * rate / (1 - rate))
    return X, np.where(positive != wrong, 1, -1)
