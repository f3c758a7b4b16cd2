"""What each kind of token is first thought to be worth, and how soon it fades.

Every lane learns its priors from here on, and the lanes are weighed by their record,
so these only have to differ enough. The first five lanes forget only the mood.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import Self


@dataclass(frozen=True)
class Prior:
    """For each lane a variance, and the rows over which a belief fades."""

    variances: tuple[float, ...]
    spans: tuple[float, ...] = (inf, inf, inf, inf, inf, 200_000, 30_000, 3_000)

    def times(self, factor: float) -> Self:
        return replace(self, variances=tuple(factor * v for v in self.variances))


BIAS = Prior((4.0,) * 8, (inf,) * 8)
# The rate of positives drifts, which is no entity's doing.
MOOD = Prior((1e-4, 0.03, 1e-4, 1e-4, 0.03, 0.03, 0.1, 0.3), (1_000,) * 8)
CATEGORY = Prior((0.01, 0.05, 0.3, 0.02, 0.05, 0.1, 0.1, 0.05))
# Two lanes leave names to their histories, which know how late their labels are.
NAME = Prior(
    (0.01, 0.05, 0.3, 1e-6, 1e-6, 0.3, 0.3, 0.05),
    (inf, inf, inf, inf, inf, 100_000, 10_000, 3_000),
)
HISTORY = Prior((0.003, 0.01, 0.05, 0.003, 0.02, 0.02, 0.05, 0.01))
PAIR = Prior((0.003, 0.01, 0.2, 0.003, 0.01, 0.05, 0.03, 0.01))
PAIR_WITH_NAME = Prior((0.003, 0.01, 0.2, 1e-6, 1e-6, 0.05, 0.03, 0.01))
NUMBER = Prior((0.003, 0.01, 0.03, 0.01, 0.005, 0.02, 0.01, 0.01))
WORD = Prior((0.3, 1.0, 3.0, 0.3, 1.0, 1.0, 1.0, 1.0))
