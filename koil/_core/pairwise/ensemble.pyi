from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from koil._core.learner import Learner
from koil._core.pairwise.learner import PairwiseLearner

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
        **step: Any,
    ) -> None: ...
    @property
    def learners(self) -> tuple[PairwiseLearner, ...]: ...
    @property
    def has_news(self) -> bool: ...
    def take_news(self) -> list[int]: ...
    def weights(self) -> NDArray[np.float64]: ...
    def arrivals(self) -> list[NDArray[np.int64]]: ...
    def all_diverged(self) -> bool: ...
