"""What each kind of token is first thought to be worth, and how soon it fades.

Every lane learns its priors from here on, and the lanes are weighed by their record,
so these only have to differ enough. By lane:

    0, 1, 2   small, middling and large effects, which never fade
    3, 4      names are left to their histories, which know how late their labels are
    5, 6, 7   all fades, ever faster
"""

from math import inf
from typing import NamedTuple


class Prior(NamedTuple):
    """For each lane a variance, and the rows over which a belief fades."""

    variances: tuple[float, ...]
    spans: tuple[float, ...]


class Priors(NamedTuple):
    mood: Prior  # the rate of positives drifts, which is no entity's doing
    category: Prior
    code: Prior  # the exact value of a whole number that looks like a size
    name: Prior
    history: Prior
    signal: Prior
    pair: Prior
    pair_with_name: Prior
    number: Prior
    word: Prior
    hedge_rate: float  # how fast weight moves among the lanes
    eagerness: float  # times its surprise, the share of such labels that is learned


BIAS = Prior((4.0,) * 8, (inf,) * 8)

_SPANS = (inf, inf, inf, inf, inf, 200_000, 30_000, 3_000)
PRIORS = Priors(
    mood=Prior(
        (1e-4, 0.03, 1e-4, 0.03, 0.03, 0.03, 0.03, 0.1),
        (1000, 1000, 1000, 1000, 1000, 5000, 1000, 1000),
    ),
    category=Prior((0.01, 0.05, 0.3, 0.02, 0.05, 0.1, 0.1, 0.05), _SPANS),
    code=Prior((5e-4, 0.05, 0.3, 1e-3, 2.5e-3, 0.1, 5e-3, 2.5e-3), _SPANS),
    name=Prior(
        (0.01, 0.05, 0.3, 1e-6, 1e-6, 0.15, 0.15, 0.05),
        (inf, inf, inf, inf, inf, 100_000, 10_000, 3_000),
    ),
    history=Prior((0.003, 0.01, 0.05, 0.003, 0.02, 0.02, 0.05, 0.01), _SPANS),
    signal=Prior((0.006, 0.02, 0.06, 0.006, 0.02, 0.006, 0.01, 0.02), _SPANS),
    pair=Prior(
        (0.003, 0.01, 0.2, 0.003, 0.01, 0.05, 0.03, 0.01),
        (inf, inf, inf, 30_000, inf, 20_000, 20_000, 5_000),
    ),
    pair_with_name=Prior(
        (0.003, 0.01, 0.2, 1e-6, 1e-6, 0.05, 0.03, 0.01),
        (inf, inf, inf, inf, inf, 50_000, 20_000, 5_000),
    ),
    number=Prior((0.003, 0.01, 0.03, 0.01, 0.005, 0.02, 0.01, 0.01), _SPANS),
    word=Prior((0.3, 1.0, 3.0, 0.3, 1.0, 1.0, 1.0, 1.0), _SPANS),
    hedge_rate=0.02,
    eagerness=6,
)

# A model of format 2 goes on with the lanes that it began with.
FORMAT_2_PRIORS = PRIORS._replace(
    mood=Prior((1e-4, 0.03, 1e-4, 1e-4, 0.03, 0.03, 0.1, 0.3), (1_000,) * 8),
    code=Prior(tuple(0.05 * v for v in PRIORS.category.variances), _SPANS),
    name=Prior((0.01, 0.05, 0.3, 1e-6, 1e-6, 0.3, 0.3, 0.05), PRIORS.name.spans),
    pair=Prior(PRIORS.pair.variances, _SPANS),
    pair_with_name=Prior(PRIORS.pair_with_name.variances, _SPANS),
    hedge_rate=0.05,
    eagerness=20,
)
