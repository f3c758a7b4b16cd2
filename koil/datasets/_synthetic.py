"""The synthetic problem of the KOIL paper, as fixed sets and as an endless stream.

Positives (+1) are a Gaussian at the centre of the unit square. Negatives (-1) are an
even mixture of four such Gaussians around it.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from koil._parameters import check_choice, check_integer, check_real

_Batch = tuple[NDArray[np.float64], NDArray[np.int64]]
_Seed = int | np.random.Generator | None

# The first cluster is the positive one.
_CENTRES = np.array([[3, 3], [1, 3], [3, 1], [3, 5], [5, 3]]) / 6
_SPREAD = 0.1
_SIZES = {
    "Syn1": (200, 800),
    "Syn2": (100, 1_000),
    "Syn3": (100, 5_000),
    "Syn4": (100, 10_000),
}


def make_synthetic(name: str = "Syn1", *, random_state: _Seed = None) -> _Batch:
    """Draw one of the paper's four synthetic sets, in random order.

    Parameters
    ----------
    name : {"Syn1", "Syn2", "Syn3", "Syn4"}, default="Syn1"
        With 200 positives and 800 negatives, 100 and 1,000, 100 and 5,000, or 100 and
        10,000. Letter case does not matter.
    random_state : int, Generator or None, default=None

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
    y : ndarray of shape (n_samples,)
        +1 for the rare class and -1 for the other.
    """
    name = name.capitalize() if isinstance(name, str) else name
    n_positive, n_negative = _SIZES[check_choice("name", name, _SIZES)]
    rng = np.random.default_rng(random_state)
    clusters = np.append(np.zeros(n_positive, int), 1 + np.arange(n_negative) % 4)
    rng.shuffle(clusters)
    X = rng.normal(_CENTRES[clusters], _SPREAD)
    return X, np.where(clusters == 0, 1, -1)


def synthetic_stream(
    *,
    ratio: float = 100,
    batch_size: int = 1000,
    drift: float = 0.0,
    swap_every: int | None = None,
    random_state: _Seed = None,
) -> Iterator[_Batch]:
    """Yield batches of the synthetic problem for ever.

    The rows do not depend on `batch_size`.

    Parameters
    ----------
    ratio : float, default=100
        Negatives for each positive, on average.
    batch_size : int, default=1000
    drift : float, default=0.0
        Gradual drift: how far all clusters move along the first feature with each row.
        Neighbouring clusters are 1/3 apart.
    swap_every : int, optional
        Sudden drift: after each run of this many rows, the positive cluster trades
        places with one of the negative ones, and back again.
    random_state : int, Generator or None, default=None

    Yields
    ------
    X : ndarray of shape (batch_size, 2)
    y : ndarray of shape (batch_size,)
        +1 for the rare class and -1 for the other.
    """
    positive_rate = 1 / (1 + check_real("ratio", ratio))
    check_integer("batch_size", batch_size)
    check_real("drift", drift, above=-np.inf)
    if swap_every is not None:
        check_integer("swap_every", swap_every)
    cluster_rng, noise_rng = np.random.default_rng(random_state).spawn(2)
    shares = [positive_rate] + 4 * [(1 - positive_rate) / 4]

    def batch(start: int) -> _Batch:
        rows = np.arange(start, start + batch_size)
        clusters = cluster_rng.choice(5, batch_size, p=shares)
        y = np.where(clusters == 0, 1, -1)
        if swap_every is not None:
            swapped = (rows // swap_every % 2 == 1) & (clusters < 2)
            clusters[swapped] = 1 - clusters[swapped]
        X = _CENTRES[clusters] + _SPREAD * noise_rng.standard_normal((batch_size, 2))
        X[:, 0] += drift * rows
        return X, y

    return map(batch, count(0, batch_size))
