from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

from koil._core.learner import Learner
from koil._core.pairwise import PairwiseLearner

MAX_READINGS: int

@final
class EnsembleLearner(Learner):
    def __init__(
        self,
        *,
        n_features: int,
        sparse: bool,
        rng: np.random.Generator,
        kernels: Sequence[object],
        discount: float,
        votes: bool,
        **step: object,
    ) -> None: ...
    @property
    def learners(self) -> tuple[PairwiseLearner, ...]: ...
    def take_news(self) -> list[int]: ...
    def weights(self) -> NDArray[np.float64]: ...
    def arrivals(self) -> list[NDArray[np.int64]]: ...
    def all_diverged(self) -> bool: ...
